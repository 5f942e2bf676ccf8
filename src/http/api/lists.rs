//! Nodes and jobs, with their reasons.

use std::io;

use axum::Json;
use axum::extract::{Query, State};
use axum::http::StatusCode;
use axum::response::Response;
use jiff::Timestamp;
use nodetide_actors::{NodeState, NodeView};
use nodetide_planner::{Job, JobReason, Money, NodeReason, Order, Running, Time};
use serde::{Deserialize, Serialize};
use serde_json::value::{RawValue, to_raw_value};
use utoipa::{IntoParams, ToSchema};

use super::pages::{Page, Paging};
use super::row_limit;
use super::search::Search;
use crate::http::backend::{Backend, Board, Problem, timestamp};

#[derive(Serialize, Deserialize, ToSchema)]
pub struct NodeRow {
    pub name: String,
    pub cloud: String,
    pub size: String,
    /// Per hour.
    #[schema(value_type = f64)]
    pub price: Money,
    pub instance: Option<String>,
    /// `requested`, `booting`, `ready`, `draining` or `destroying`.
    #[schema(value_type = String)]
    pub state: NodeState,
    /// What an operator has asked for: `hold`, `drain` or `destroy`.
    #[schema(value_type = Option<String>)]
    pub order: Option<Order>,
    #[schema(value_type = String, format = DateTime)]
    pub created: Timestamp,
    pub age_s: u64,
    pub idle_s: Option<u64>,
    pub jobs: u32,
    /// Why it lives, or goes.
    pub reason: String,
    /// The reason as data: its `kind`, and that kind's figures.
    #[schema(value_type = Object)]
    pub cause: Box<RawValue>,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum JobState {
    Waiting,
    Running,
}

#[derive(Serialize, Deserialize, ToSchema)]
pub struct JobRow {
    pub id: String,
    pub state: JobState,
    pub group: Option<String>,
    /// How many such jobs there are: the tasks of an array.
    pub count: u32,
    pub nodes: u32,
    /// On each node.
    pub needs: String,
    pub priority: i64,
    pub limit_s: Option<u64>,
    #[schema(value_type = Option<String>, format = DateTime)]
    pub started: Option<Timestamp>,
    /// The nodes that it runs on.
    pub on: Vec<String>,
    /// Why it waits.
    pub reason: Option<String>,
    /// The reason as data: its `kind`, and that kind's figures.
    #[schema(value_type = Option<Object>)]
    pub cause: Option<Box<RawValue>>,
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub(super) struct JobFilter {
    #[param(inline)]
    state: Option<JobState>,
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub(super) struct Subject {
    /// A job's id, a node's name or its instance's id.
    id: String,
}

#[derive(Serialize, Deserialize, ToSchema)]
pub struct Explanation {
    pub id: String,
    pub text: String,
}

/// The nodes, the oldest first.
#[utoipa::path(get, path = "/api/v1/nodes", tag = "reading", params(Paging), responses((status = 200, body = Page<NodeRow>)))]
pub(super) async fn nodes(State(backend): State<Backend>, Query(paging): Query<Paging>) -> Result<Response, Problem> {
    let limit = row_limit(&backend, paging.limit)?;
    let list = move |board: &Board, out: &mut dyn io::Write| {
        let (snapshot, now) = (board.snapshot(), board.clock.now());
        let mut search = Search::new(paging.q.as_deref());
        let found = snapshot.nodes.iter().filter(|NodeView { name, cloud, size, state, instance, reason, .. }| {
            search
                .finds(&[name, cloud, size, &state.to_string(), instance.as_deref().unwrap_or_default()], Some(reason))
        });
        let mut nodes: Vec<&NodeView> = found.collect();
        nodes.sort_unstable_by_key(|node| (node.created, node.name.len(), &node.name));
        paging.write(out, nodes.into_iter(), limit, |node| NodeRow::new(node, now))
    };
    backend.answer_in_json(limit, list).await
}

/// The waiting jobs in the queue's order, and then the running.
#[utoipa::path(
    get, path = "/api/v1/jobs", tag = "reading", params(JobFilter, Paging), responses((status = 200, body = Page<JobRow>))
)]
pub(super) async fn jobs(
    State(backend): State<Backend>,
    Query(JobFilter { state }): Query<JobFilter>,
    Query(paging): Query<Paging>,
) -> Result<Response, Problem> {
    let limit = row_limit(&backend, paging.limit)?;
    let list = move |board: &Board, out: &mut dyn io::Write| {
        let quote = &board.snapshot().quote;
        let waiting = if state == Some(JobState::Running) { &[][..] } else { &quote.queue.waiting };
        let running = if state == Some(JobState::Waiting) { &[][..] } else { &quote.queue.running };
        let waiting = waiting.iter().zip(quote.reasons.iter()).map(|(job, why)| Listed(job, Some(why), None));
        let jobs = waiting.chain(running.iter().map(|run| Listed(&run.job, None, Some(run))));
        let mut search = Search::new(paging.q.as_deref());
        if search.is_for_all() {
            return paging.write(out, jobs, limit, JobRow::new);
        }
        let found =
            jobs.filter(|&Listed(job, why, _)| search.finds(&[&job.id, job.group.as_deref().unwrap_or_default()], why));
        paging.write(out, found, limit, JobRow::new)
    };
    backend.answer_in_json(limit, list).await
}

/// Why a job waits or a node lives, and what would change that.
#[utoipa::path(
    get, path = "/api/v1/explain", tag = "reading", params(Subject),
    responses((status = 200, body = Explanation), (status = 404, description = "No such job or node", body = String))
)]
pub(super) async fn explain(
    State(backend): State<Backend>,
    Query(Subject { id }): Query<Subject>,
) -> Result<Response, Problem> {
    let find = move |board: &Board| match crate::explain::explain(&board.snapshot(), &id, board.clock.now()) {
        Some(text) => Ok(Json(Explanation { id, text })),
        None => Err(Problem(StatusCode::NOT_FOUND, format!("no node and no waiting or running job is called `{id}`"))),
    };
    backend.answer(find).await
}

/// A job with why it waits, or with where it runs.
struct Listed<'a>(&'a Job, Option<&'a JobReason>, Option<&'a Running>);

fn cause(reason: &impl Serialize) -> Box<RawValue> {
    to_raw_value(reason).expect("a reason holds only names and figures")
}

impl NodeRow {
    /// Here or in the scheduler.
    pub fn is_held(&self) -> bool {
        self.order == Some(Order::Hold) || self.cause.get() == cause(&NodeReason::Held).get()
    }

    fn new(node: &NodeView, now: Time) -> Self {
        Self {
            name: node.name.to_string(),
            cloud: node.cloud.to_string(),
            size: node.size.to_string(),
            price: node.price,
            instance: node.instance.as_deref().map(str::to_owned),
            state: node.state,
            order: node.order,
            created: timestamp(node.created),
            age_s: (now - node.created).as_secs(),
            idle_s: node.idle_since.map(|since| (now - since).as_secs()),
            jobs: node.jobs,
            reason: node.reason.to_string(),
            cause: cause(&node.reason),
        }
    }
}

impl JobRow {
    fn new(&Listed(job, reason, running): &Listed<'_>) -> Self {
        Self {
            id: job.id.to_string(),
            state: if running.is_some() { JobState::Running } else { JobState::Waiting },
            group: job.group.as_deref().map(str::to_owned),
            count: job.count,
            nodes: job.shape.nodes,
            needs: job.shape.need.to_string(),
            priority: job.priority,
            limit_s: job.limit.map(|limit| limit.as_secs()),
            started: running.map(|running| timestamp(running.started)),
            on: running.iter().flat_map(|running| &running.on).map(ToString::to_string).collect(),
            reason: reason.map(ToString::to_string),
            cause: reason.map(cause),
        }
    }
}
