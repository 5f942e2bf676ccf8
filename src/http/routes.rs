//! Every path, the guard in front of them, and the few that are answered on the spot.

use std::net::IpAddr;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use axum::extract::{Request, State};
use axum::http::{HeaderMap, HeaderValue, Method, StatusCode, header};
use axum::middleware::{self, Next};
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use axum::{Json, Router};
use nodetide_pool::Phase;
use serde_json::json;

use super::backend::Backend;
use super::limits::{UNREAD_BODY, limit_body};
use super::status::WithIdleTimes;
use super::{Board, api, dashboard, metrics};

pub fn for_owner(board: Arc<Board>) -> Router {
    all(Backend::new(board, true))
}

pub fn guarded(board: Arc<Board>, listens_on: IpAddr) -> Router {
    all(Backend::new(board.clone(), false))
        .layer(middleware::from_fn_with_state((board, listens_on), guard))
        .layer(middleware::map_response(restrain_browsers))
}

fn all(backend: Backend) -> Router {
    Router::new()
        .route("/", get(dashboard::page))
        .route("/charts", get(dashboard::charts))
        .route("/status.json", get(status))
        .route("/metrics", get(metrics::scrape))
        .route("/_health/ping", get(ping))
        .route("/healthz", get(healthz))
        .route("/readyz", get(readyz))
        .nest("/api/v1", api::routes())
        .fallback(async || (StatusCode::NOT_FOUND, "no such path: /api/v1/openapi.json lists the API's"))
        .layer(middleware::from_fn_with_state(UNREAD_BODY, limit_body))
        .with_state(backend)
}

async fn guard(State((board, listens_on)): State<(Arc<Board>, IpAddr)>, request: Request, next: Next) -> Response {
    let verdict = board.tokens.borrow().admit(&request, listens_on);
    match verdict {
        Ok(()) => next.run(request).await,
        // A browser cannot add a token to a typed address, so the refusal is the page, which holds no data and asks.
        Err(denial) if request.method() == Method::GET && request.uri().path() == "/" => {
            (denial.head(), dashboard::page().await).into_response()
        }
        Err(denial) => denial.into_response(),
    }
}

async fn restrain_browsers(mut response: Response) -> Response {
    let headers = [
        (header::CONTENT_SECURITY_POLICY, "default-src 'none'; frame-ancestors 'none'"),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (header::CACHE_CONTROL, "no-store"),
    ];
    for (name, value) in headers {
        response.headers_mut().entry(name).or_insert(HeaderValue::from_static(value));
    }
    response
}

async fn status(State(Backend { board, .. }): State<Backend>) -> Response {
    // Borrowed, because the last holder of a snapshot has all of it to free.
    Json(WithIdleTimes::new(&board, &board.snapshots.borrow())).into_response()
}

async fn ping(State(Backend { board, .. }): State<Backend>, headers: HeaderMap) -> impl IntoResponse {
    board.tokens.borrow().admit_ping(&headers).map(|()| Json(json!({ "health": "OK" })))
}

async fn healthz(State(Backend { board, .. }): State<Backend>) -> (StatusCode, &'static str) {
    if board.is_stalled.load(Ordering::Relaxed) {
        (StatusCode::SERVICE_UNAVAILABLE, "the daemon makes no progress\n")
    } else {
        (StatusCode::OK, "ok\n")
    }
}

async fn readyz(State(Backend { board, .. }): State<Backend>) -> (StatusCode, &'static str) {
    match board.snapshots.borrow().phase {
        Phase::Running => (StatusCode::OK, "ok\n"),
        Phase::Starting => (StatusCode::SERVICE_UNAVAILABLE, "starting\n"),
        Phase::Stopping | Phase::Stopped => (StatusCode::SERVICE_UNAVAILABLE, "stopping\n"),
    }
}
