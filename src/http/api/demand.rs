//! What the waiting jobs would need if nothing held the pool back, and which of them no node can run.

use std::sync::Arc;

use axum::Json;
use axum::extract::State;
use axum::response::Response;
use nodetide_planner::{Job, JobReason, Limits, Money, Queue, Rules, quote};
use nodetide_pool::Snapshot;
use serde::Serialize;
use utoipa::ToSchema;

use crate::http::backend::{Backend, Board, Problem};

/// Bounds the work of one answer.
const MOST_NODES: u32 = 10_000;

#[derive(Serialize, ToSchema)]
struct Demand {
    /// What would be bought for the waiting jobs that have no place yet, without the pool's caps and budget.
    nodes: usize,
    /// Of all those nodes, per hour.
    #[schema(value_type = f64)]
    price: Money,
    /// False if even those would not do: a cloud's, a partition's or a size's own cap binds, or over 10,000 are needed.
    is_complete: bool,
    unrunnable: Option<Unrunnable>,
}

/// Jobs that fit no size, or exceed a cap even on an empty pool.
#[derive(Serialize, ToSchema)]
struct Unrunnable {
    jobs: u64,
    /// The first of them.
    id: String,
    reason: String,
}

/// The nodes that waiting jobs still need, and the jobs that can never run.
#[utoipa::path(get, path = "/api/v1/demand", tag = "reading", responses((status = 200, body = Demand)))]
pub(super) async fn demand(State(backend): State<Backend>) -> Result<Response, Problem> {
    backend.answer(|board: &Board| Ok(Json(Demand::of(&board.snapshot())))).await
}

impl Demand {
    fn of(snapshot: &Snapshot) -> Self {
        let jobs = || snapshot.quote.queue.waiting.iter().zip(snapshot.quote.reasons.iter());
        let is_unserved = |job: &Job, why: &JobReason| !why.has_place() && !why.is_hopeless() && job.held.is_none();
        let waiting = jobs().filter(|(job, why)| is_unserved(job, why)).map(|(job, _)| job.clone()).collect();
        let rules =
            Rules { limits: Limits { max_nodes: MOST_NODES, ..Limits::UNCAPPED }, ..Rules::clone(&snapshot.rules) };
        let plan = quote(rules, Arc::new(Queue { waiting, ..Queue::default() }));
        let mut hopeless: Vec<_> = jobs().filter(|(_, why)| why.is_hopeless()).collect();
        // Neighbours that share an id are one job.
        hopeless.dedup_by_key(|(job, _)| &job.id);
        Self {
            nodes: plan.purchases.len(),
            price: plan.purchases.iter().map(|node| node.price).sum(),
            is_complete: plan.reasons.iter().all(JobReason::has_place),
            unrunnable: hopeless.first().map(|(job, why)| Unrunnable {
                jobs: hopeless.iter().map(|(job, _)| u64::from(job.count)).sum(),
                id: job.id.to_string(),
                reason: why.to_string(),
            }),
        }
    }
}
