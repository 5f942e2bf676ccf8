//! The routes that both listeners serve. None of them asks an actor.

use std::collections::BTreeMap;
use std::net::IpAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use axum::extract::{Query, Request, State};
use axum::http::{HeaderMap, StatusCode};
use axum::middleware::{self, Next};
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use axum::{Json, Router};
use nodetide_actors::{Clock, Phase, Snapshot};
use nodetide_planner::Name;
use serde::Deserialize;
use serde_json::json;
use tokio::sync::watch;

use super::{Detail, Status, Tokens};

/// Where the rest of the process posts what HTTP shows.
pub struct Board {
    pub owner: Name,
    pub dry_run: bool,
    pub clock: Clock,
    /// What a node is, for each local cloud.
    pub isolation: BTreeMap<Name, String>,
    pub snapshots: watch::Receiver<Arc<Snapshot>>,
    pub tokens: watch::Sender<Tokens>,
    /// Why the last reload was refused, until one succeeds.
    pub reload_error: watch::Sender<Option<String>>,
    pub is_stalled: AtomicBool,
}

#[derive(Deserialize)]
struct StatusQuery {
    rows: Option<usize>,
}

pub fn common(board: Arc<Board>) -> Router {
    Router::new()
        .route("/status.json", get(status))
        .route("/_health/ping", get(ping))
        .route("/healthz", get(healthz))
        .route("/readyz", get(readyz))
        .with_state(board)
}

pub fn guarded(board: Arc<Board>, listens_on: IpAddr) -> Router {
    common(board.clone()).layer(middleware::from_fn_with_state((board, listens_on), guard))
}

async fn guard(State((board, listens_on)): State<(Arc<Board>, IpAddr)>, request: Request, next: Next) -> Response {
    let verdict = board.tokens.borrow().admit(&request, listens_on);
    match verdict {
        Ok(()) => next.run(request).await,
        Err(denial) => denial.into_response(),
    }
}

async fn status(State(board): State<Arc<Board>>, Query(query): Query<StatusQuery>) -> Response {
    let snapshot = board.snapshots.borrow().clone();
    match query.rows {
        Some(rows) => Json(Detail::new(&board, &snapshot, rows)).into_response(),
        None => Json(Status::new(&board, &snapshot)).into_response(),
    }
}

async fn ping(State(board): State<Arc<Board>>, headers: HeaderMap) -> impl IntoResponse {
    board.tokens.borrow().admit_ping(&headers).map(|()| Json(json!({ "health": "OK" })))
}

async fn healthz(State(board): State<Arc<Board>>) -> (StatusCode, &'static str) {
    if board.is_stalled.load(Ordering::Relaxed) {
        (StatusCode::SERVICE_UNAVAILABLE, "the daemon makes no progress\n")
    } else {
        (StatusCode::OK, "ok\n")
    }
}

async fn readyz(State(board): State<Arc<Board>>) -> (StatusCode, &'static str) {
    match board.snapshots.borrow().phase {
        Phase::Running => (StatusCode::OK, "ok\n"),
        Phase::Starting => (StatusCode::SERVICE_UNAVAILABLE, "starting\n"),
        Phase::Stopping | Phase::Stopped => (StatusCode::SERVICE_UNAVAILABLE, "stopping\n"),
    }
}
