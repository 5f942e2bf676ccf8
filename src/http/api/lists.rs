//! Nodes and jobs, with their reasons.

use std::cell::OnceCell;
use std::io;

use axum::Json;
use axum::extract::{Query, State};
use axum::http::StatusCode;
use axum::response::Response;
use jiff::Timestamp;
use nodetide_planner::{Job, JobReason, Money, NodeReason, Order, Running, Time};
use nodetide_pool::{NodeState, NodeView, Snapshot};
use serde::{Deserialize, Serialize};
use serde_json::value::{RawValue, to_raw_value};
use utoipa::{IntoParams, ToSchema};

use super::pages::{Page, Paging};
use super::prices::Prices;
use super::row_limit;
use super::search::Search;
use crate::http::backend::{Backend, Board, Problem, timestamp};

#[derive(Serialize, Deserialize, ToSchema)]
pub struct NodeRow {
    pub name: String,
    pub cloud: String,
    pub size: String,
    pub partition: Option<String>,
    /// Per hour.
    #[schema(value_type = f64)]
    pub price: Money,
    pub instance: Option<String>,
    /// `requested`, `booting`, `ready`, `draining` or `destroying`.
    #[schema(value_type = String)]
    pub state: NodeState,
    /// Of a node that is ready or draining: `busy`, `idle`, or `unknown` while the cluster does not list its nodes.
    pub activity: Option<String>,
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
    /// Why its create fails, while it is `requested`.
    pub error: Option<String>,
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
    pub account: Option<String>,
    /// How many such jobs there are: the tasks of an array.
    pub count: u32,
    pub nodes: u32,
    /// On each node.
    pub needs: String,
    pub priority: i64,
    pub limit_s: Option<u64>,
    #[schema(value_type = Option<String>, format = DateTime)]
    pub started: Option<Timestamp>,
    pub ran_s: Option<u64>,
    /// Per hour: its share of its nodes' prices now. `null` unless it runs on nodes of this pool.
    #[schema(value_type = Option<f64>)]
    pub price: Option<Money>,
    /// So far, as if it had had that share from its start.
    #[schema(value_type = Option<f64>)]
    pub cost: Option<Money>,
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
        let found =
            snapshot.nodes.iter().filter(|node @ NodeView { name, cloud, size, state, instance, reason, .. }| {
                let [instance, partition, activity] =
                    [instance.as_deref(), node.partition.as_deref(), activity(node, &snapshot)]
                        .map(Option::unwrap_or_default);
                search.finds(&[name, cloud, size, partition, &state.to_string(), activity, instance], Some(reason))
            });
        let mut nodes: Vec<&NodeView> = found.collect();
        nodes.sort_unstable_by_key(|node| (node.created, node.name.len(), &node.name));
        paging
            .write(out, (nodes.into_iter(), snapshot.known.instances), limit, |node| NodeRow::new(node, &snapshot, now))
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
        let snapshot = board.snapshot();
        let (quote, prices) = (&snapshot.quote, OnceCell::new());
        let known = if state == Some(JobState::Waiting) { snapshot.known.waiting } else { snapshot.known.running };
        let price = |run: &Running| prices.get_or_init(|| Prices::of(&snapshot)).of_job(run);
        let row = |listed: &Listed<'_>| JobRow::new(listed, listed.2.and_then(price), board);
        let waiting = if state == Some(JobState::Running) { &[][..] } else { &quote.queue.waiting };
        let running = if state == Some(JobState::Waiting) { &[][..] } else { &quote.queue.running };
        let waiting = waiting.iter().zip(quote.reasons.iter()).map(|(job, why)| Listed(job, Some(why), None));
        let jobs = waiting.chain(running.iter().map(|run| Listed(&run.job, None, Some(run))));
        let mut search = Search::new(paging.q.as_deref());
        if search.is_for_all() {
            return paging.write(out, (jobs, known), limit, row);
        }
        let found = jobs.filter(|&Listed(job, why, run)| {
            let [group, account] = [&job.group, &job.account].map(|name| name.as_deref().unwrap_or_default());
            let is_on_it = run.is_some_and(|run| run.on.iter().any(|node| search.finds(&[node], None)));
            is_on_it || search.finds(&[&job.id, group, account], why)
        });
        paging.write(out, (found, known), limit, row)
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

fn activity(node: &NodeView, snapshot: &Snapshot) -> Option<&'static str> {
    let listed = if node.jobs > 0 { "busy" } else { "idle" };
    matches!(node.state, NodeState::Ready | NodeState::Draining).then_some(if snapshot.known.nodes {
        listed
    } else {
        "unknown"
    })
}

fn cause(reason: &impl Serialize) -> Box<RawValue> {
    to_raw_value(reason).expect("a reason holds only names and figures")
}

impl NodeRow {
    /// Here or in the scheduler.
    pub fn is_held(&self) -> bool {
        self.order == Some(Order::Hold) || self.cause.get() == cause(&NodeReason::Held).get()
    }

    fn new(node: &NodeView, snapshot: &Snapshot, now: Time) -> Self {
        Self {
            name: node.name.to_string(),
            cloud: node.cloud.to_string(),
            size: node.size.to_string(),
            partition: node.partition.as_deref().map(str::to_owned),
            price: node.price,
            instance: node.instance.as_deref().map(str::to_owned),
            state: node.state,
            activity: activity(node, snapshot).map(str::to_owned),
            order: node.order,
            created: timestamp(node.created),
            age_s: (now - node.created).as_secs(),
            idle_s: node.idle_since.map(|since| (now - since).as_secs()),
            jobs: node.jobs,
            reason: node.reason.to_string(),
            error: node.error.as_deref().map(str::to_owned),
            cause: cause(&node.reason),
        }
    }
}

impl JobRow {
    fn new(&Listed(job, reason, running): &Listed<'_>, price: Option<Money>, board: &Board) -> Self {
        let ran = running.map(|running| board.clock.now() - running.started);
        let words = |reason: &JobReason| match reason {
            JobReason::Buying if board.dry_run => "its nodes would be bought, but this is a dry run".to_owned(),
            _ => reason.to_string(),
        };
        Self {
            id: job.id.to_string(),
            state: if running.is_some() { JobState::Running } else { JobState::Waiting },
            group: job.group.as_deref().map(str::to_owned),
            account: job.account.as_deref().map(str::to_owned),
            count: job.count,
            nodes: job.shape.nodes,
            needs: job.shape.need.to_string(),
            priority: job.priority,
            limit_s: job.limit.map(|limit| limit.as_secs()),
            started: running.map(|running| timestamp(running.started)),
            ran_s: ran.map(|ran| ran.as_secs()),
            price,
            cost: price.zip(ran).map(|(price, ran)| price.over(ran)),
            on: running.iter().flat_map(|running| &running.on).map(ToString::to_string).collect(),
            reason: reason.map(words),
            cause: reason.map(cause),
        }
    }
}
