//! The journal's events: by the page, and as they happen.

use std::io;

use axum::Json;
use axum::extract::{Query, State};
use axum::http::{HeaderMap, StatusCode};
use axum::response::sse::{self, KeepAlive, Sse};
use axum::response::{IntoResponse, Response};
use futures_util::{StreamExt, stream};
use nodetide_pool::Event;
use serde::{Deserialize, Serialize};
use tokio::sync::broadcast;
use utoipa::{IntoParams, ToSchema};

use super::{MOST_ROWS, row_limit};
use crate::http::backend::{Backend, Board, Problem};
use crate::journal::{EventQuery, EventRow};

#[derive(Serialize, Deserialize, ToSchema)]
pub struct EventPage {
    pub items: Vec<EventRow>,
    /// The `before` of the next page, if there is one.
    pub next_before: Option<u64>,
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub(super) struct Older {
    /// Only events with a smaller id.
    before: Option<i64>,
    /// The socket takes any number.
    #[param(minimum = 1, maximum = 1000, default = 100)]
    limit: Option<u32>,
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub(super) struct Newer {
    /// Start after the event with this id, and not with the next to happen. `Last-Event-ID` takes precedence.
    after: Option<i64>,
}

/// Events, the newest first.
#[utoipa::path(
    get, path = "/api/v1/events", tag = "reading", operation_id = "events", params(Older),
    responses((status = 200, body = EventPage))
)]
pub(super) async fn list(State(backend): State<Backend>, Query(older): Query<Older>) -> Result<Response, Problem> {
    let limit = row_limit(&backend, older.limit)?;
    let list = move |board: &Board| {
        let mut items = read(
            board,
            EventQuery { after: None, before: older.before.map(event_id), limit: limit.saturating_add(1) },
        )?;
        let has_more = items.len() > limit as usize;
        items.reverse();
        items.truncate(limit as usize);
        Ok(Json(EventPage { next_before: items.last().filter(|_| has_more).map(|oldest| oldest.id), items }))
    };
    backend.answer(list).await
}

/// Server-sent events, each with an `id` and an `EventRow` as its `data`.
#[utoipa::path(
    get, path = "/api/v1/events/stream", tag = "reading", operation_id = "follow", params(Newer),
    responses((status = 200, content_type = "text/event-stream"))
)]
pub(super) async fn stream(
    State(backend): State<Backend>,
    Query(newer): Query<Newer>,
    headers: HeaderMap,
) -> Result<Response, Problem> {
    let (bell, mut tokens) = (backend.board.daemon.events(), backend.board.tokens.subscribe());
    let after = match last_event_id(&headers)?.or(newer.after.map(event_id)) {
        Some(id) => id,
        None => backend.compute(newest_id).await?,
    };
    let is_for_owner = backend.is_for_owner;
    // The client's token may be the one that was replaced, so it has to ask again.
    let readmission = async move { if is_for_owner { std::future::pending().await } else { tokens.changed().await } };
    let batches = stream::unfold(Follower { backend, bell, after }, async |mut follower| {
        let batch = follower.next().await?;
        Some((stream::iter(batch), follower))
    });
    Ok(Sse::new(batches.flatten().take_until(readmission)).keep_alive(KeepAlive::new()).into_response())
}

/// Reads from the journal, so that a client that falls behind misses nothing.
struct Follower {
    backend: Backend,
    bell: broadcast::Receiver<Event>,
    after: u64,
}

impl Follower {
    async fn next(&mut self) -> Option<Vec<Result<sse::Event, axum::BoxError>>> {
        let mut has_ended = false;
        loop {
            self.bell = self.bell.resubscribe();
            let query = EventQuery { after: Some(self.after), before: None, limit: MOST_ROWS };
            let batch = self.backend.compute(move |board| {
                let rows = read(board, query)?;
                let encode = |row: &EventRow| Ok(sse::Event::default().id(row.id.to_string()).json_data(row)?);
                Ok(rows.last().map(|last| (last.id, rows.iter().map(encode).collect())))
            });
            match batch.await {
                Ok(Some((last, events))) => {
                    self.after = last;
                    return Some(events);
                }
                Ok(None) if has_ended => return None,
                Ok(None) => {}
                Err(problem) => return Some(vec![Err(io::Error::other(problem.1).into())]),
            }
            tokio::select! {
                _ = self.bell.recv() => {}
                _ = self.backend.board.daemon.ended() => has_ended = true,
            }
        }
    }
}

/// OpenAPI's widest integer is signed.
fn event_id(parameter: i64) -> u64 {
    parameter.try_into().unwrap_or(0)
}

fn last_event_id(headers: &HeaderMap) -> Result<Option<u64>, Problem> {
    let id = headers.get("last-event-id").map(|id| id.to_str().unwrap_or_default().parse()).transpose();
    id.map_err(|_| Problem(StatusCode::BAD_REQUEST, "Last-Event-ID must be an event's id".to_owned()))
}

fn newest_id(board: &Board) -> Result<u64, Problem> {
    Ok(read(board, EventQuery { after: None, before: None, limit: 1 })?.last().map_or(0, |newest| newest.id))
}

fn read(board: &Board, query: EventQuery) -> Result<Vec<EventRow>, Problem> {
    board.recall(|journal| journal.events(query))
}
