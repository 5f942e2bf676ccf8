//! The pool over time.

use std::ops::RangeInclusive;
use std::time::Duration;

use axum::Json;
use axum::extract::{Query, State};
use axum::http::StatusCode;
use axum::response::Response;
use jiff::Timestamp;
use nodetide_planner::Money;
use nodetide_pool::Sample;
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use crate::http::backend::{Backend, Board, Problem, timestamp};

const SPANS_S: RangeInclusive<u64> = 60..=366 * 86_400;

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub(in crate::http) struct Span {
    /// How far back to look.
    #[param(minimum = 60, maximum = 31622400, default = 3600)]
    span_s: Option<u64>,
}

impl Span {
    pub fn length(&self) -> Result<Duration, Problem> {
        let refusal = || format!("span_s must be from {} to {}", SPANS_S.start(), SPANS_S.end());
        let seconds = Some(self.span_s.unwrap_or(3600)).filter(|seconds| SPANS_S.contains(seconds));
        seconds.map(Duration::from_secs).ok_or_else(|| Problem(StatusCode::BAD_REQUEST, refusal()))
    }
}

#[derive(Serialize, ToSchema)]
struct History {
    /// Each holds until the next, and has the peaks of its step. `null` is unknown.
    samples: Vec<SampleRow>,
}

#[derive(Serialize, ToSchema)]
struct SampleRow {
    #[schema(value_type = String, format = DateTime)]
    at: Timestamp,
    nodes: Option<u32>,
    nodes_booting: Option<u32>,
    nodes_idle: Option<u32>,
    nodes_busy: Option<u32>,
    nodes_other: Option<u32>,
    jobs_waiting: Option<u32>,
    jobs_running: Option<u32>,
    /// Per hour.
    #[schema(value_type = Option<f64>)]
    total_price: Option<Money>,
}

/// The pool, the queue and the price over time.
#[utoipa::path(get, path = "/api/v1/history", tag = "reading", params(Span), responses((status = 200, body = History)))]
pub(super) async fn history(State(backend): State<Backend>, Query(span): Query<Span>) -> Result<Response, Problem> {
    let span = span.length()?;
    let read = move |board: &Board| {
        let now = board.clock.now();
        let samples = board.recall(|journal| journal.history(now - span, now))?;
        Ok(Json(History { samples: samples.iter().map(SampleRow::new).collect() }))
    };
    backend.answer(read).await
}

impl SampleRow {
    fn new(sample: &Sample) -> Self {
        Self {
            at: timestamp(sample.at),
            nodes: sample.nodes,
            nodes_booting: sample.booting,
            nodes_idle: sample.idle,
            nodes_busy: sample.busy,
            nodes_other: sample.other,
            jobs_waiting: sample.waiting,
            jobs_running: sample.running,
            total_price: sample.price,
        }
    }
}
