//! `/api/v1`, and its OpenAPI document.

mod demand;
pub mod events;
pub mod history;
pub mod lists;
pub mod pages;
mod prices;
mod search;
pub mod spend;
pub mod steering;

use axum::extract::State;
use axum::http::StatusCode;
use axum::routing::{get, post};
use axum::{Json, Router};
use utoipa::openapi::security::{Http, HttpAuthScheme, SecurityRequirement, SecurityScheme};
use utoipa::openapi::{self, ContentBuilder, ResponseBuilder};
use utoipa::{OpenApi, PartialSchema};

use super::Status;
use super::backend::{Backend, Problem};
use super::limits::MOST_ROWS;

const USUAL_ROWS: u32 = 100;

#[derive(OpenApi)]
#[openapi(
    info(description = "Look at and steer a running nodetide. Money is in the catalog's currency."),
    paths(
        status,
        lists::nodes,
        lists::jobs,
        lists::explain,
        demand::demand,
        events::list,
        events::stream,
        history::history,
        spend::spend,
        spend::spend_csv,
        spend::trace_csv,
        steering::hold,
        steering::release,
        steering::drain,
        steering::destroy,
        steering::warm,
        steering::pause,
        steering::resume,
        steering::retry,
        steering::down,
    )
)]
struct Document;

pub fn routes() -> Router<Backend> {
    Router::new()
        .route("/openapi.json", get(async || Json(document())))
        .route("/status", get(status))
        .route("/nodes", get(lists::nodes))
        .route("/jobs", get(lists::jobs))
        .route("/explain", get(lists::explain))
        .route("/demand", get(demand::demand))
        .route("/events", get(events::list))
        .route("/events/stream", get(events::stream))
        .route("/history", get(history::history))
        .route("/spend", get(spend::spend))
        .route("/spend.csv", get(spend::spend_csv))
        .route("/trace.csv", get(spend::trace_csv))
        .route("/nodes/{name}/hold", post(steering::hold))
        .route("/nodes/{name}/release", post(steering::release))
        .route("/nodes/{name}/drain", post(steering::drain))
        .route("/nodes/{name}/destroy", post(steering::destroy))
        .route("/warm", post(steering::warm))
        .route("/pause", post(steering::pause))
        .route("/resume", post(steering::resume))
        .route("/retry", post(steering::retry))
        .route("/down", post(steering::down))
}

/// The pool, the queue, the money and the daemon's health.
#[utoipa::path(get, path = "/api/v1/status", tag = "reading", responses((status = 200, body = Status)))]
async fn status(State(Backend { board, .. }): State<Backend>) -> Json<Status> {
    Json(Status::new(&board, &board.snapshots.borrow()))
}

fn row_limit(backend: &Backend, asked: Option<u32>) -> Result<u32, Problem> {
    let most = if backend.is_for_owner { u32::MAX } else { MOST_ROWS };
    let limit = Some(asked.unwrap_or(USUAL_ROWS)).filter(|limit| (1..=most).contains(limit));
    limit.ok_or_else(|| Problem(StatusCode::BAD_REQUEST, format!("limit must be from 1 to {most}")))
}

/// With the tokens and the refusals, which are the same for all paths.
fn document() -> openapi::OpenApi {
    let mut document = Document::openapi();
    let bearer = || SecurityScheme::Http(Http::new(HttpAuthScheme::Bearer));
    document
        .components
        .get_or_insert_default()
        .add_security_schemes_from_iter([("read", bearer()), ("admin", bearer())]);
    let token = |name| SecurityRequirement::new(name, [""; 0]);
    for item in document.paths.paths.values_mut() {
        if let Some(reading) = &mut item.get {
            reading.security = Some(vec![SecurityRequirement::default(), token("read"), token("admin")]);
            add_refusals(reading, &[]);
        }
        if let Some(change) = &mut item.post {
            change.security = Some(vec![token("admin")]);
            add_refusals(change, &[("404", "No such node"), ("409", "It would kill a job, or cannot be done now")]);
        }
    }
    document
}

fn add_refusals(operation: &mut openapi::path::Operation, own: &[(&str, &str)]) {
    let common = [
        ("400", "A parameter is wrong"),
        ("401", "A token is needed"),
        ("403", "The token is wrong, or none that would do is configured"),
        ("413", "The request has a body"),
        ("503", "The journal is failing, or the daemon has stopped"),
    ];
    for &(code, meaning) in common.iter().chain(own) {
        let sentence = ContentBuilder::new().schema(Some(String::schema())).build();
        let response = ResponseBuilder::new().description(meaning).content("text/plain", sentence);
        operation.responses.responses.insert(code.to_owned(), response.into());
    }
}
