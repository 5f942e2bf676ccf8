//! What `/status.json` says.

use std::collections::BTreeMap;

use jiff::Timestamp;
use nodetide_actors::{Alert, NodeState, NodeView, Snapshot, SourceHealth};
use nodetide_planner::{Job, JobReason, Money, Name, Time};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::Board;

#[derive(Serialize, Deserialize)]
pub struct Status {
    #[serde(rename = "Version")]
    pub version: String,
    pub name: Name,
    pub phase: Value,
    pub dry_run: bool,
    pub config_max_nodes: u32,
    pub config_min_nodes: u32,
    pub node_quota: u32,
    pub nodes_wish: u32,
    pub nodes_booting: u32,
    pub nodes_unpaired: u32,
    pub nodes_idle: u32,
    pub nodes_busy: u32,
    pub nodes_down: u32,
    pub nodes_fail: u32,
    pub nodes_shutdown: u32,
    pub jobs_waiting: u64,
    pub total_price: Money,
    pub max_total_price: Money,
    pub spent: Money,
    pub idle_times: BTreeMap<Name, u64>,
    pub list_nodes_errors: u64,
    pub create_node_errors: u64,
    pub destroy_node_errors: u64,
    pub cloud_errors: u64,
    pub boot_failures: u64,
    pub actor_exceptions: u64,
    pub poller_restarts: u64,
    pub sources: Vec<SourceRow>,
    pub alerts: Vec<Alert>,
    pub reload_error: Option<String>,
    pub isolation: BTreeMap<Name, String>,
}

#[derive(Serialize, Deserialize)]
pub struct SourceRow {
    pub name: Name,
    pub age_s: Option<u64>,
    pub stale: bool,
    pub error: Option<String>,
    pub restarts: u64,
}

/// The status with the first nodes and waiting jobs.
#[derive(Serialize, Deserialize)]
pub struct Detail {
    #[serde(flatten)]
    pub status: Status,
    pub nodes: Vec<NodeRow>,
    pub nodes_omitted: usize,
    pub jobs: Vec<JobRow>,
    pub jobs_omitted: usize,
}

#[derive(Serialize, Deserialize)]
pub struct NodeRow {
    pub name: Name,
    pub cloud: Name,
    pub size: Name,
    pub price: Money,
    pub instance: Option<Name>,
    pub state: NodeState,
    pub created: Timestamp,
    pub age_s: u64,
    pub jobs: u32,
    pub reason: String,
    pub cause: Value,
}

#[derive(Serialize, Deserialize)]
pub struct JobRow {
    pub id: Name,
    pub count: u32,
    pub nodes: u32,
    pub needs: String,
    pub priority: i64,
    pub reason: String,
    pub cause: Value,
}

impl Status {
    pub(super) fn new(board: &Board, snapshot: &Snapshot) -> Self {
        let Snapshot { counts, counters, limits, .. } = snapshot;
        let now = board.clock.now();
        let idle_time = |node: &NodeView| Some((node.name.clone(), (now - node.idle_since?).as_secs()));
        Self {
            version: env!("CARGO_PKG_VERSION").to_owned(),
            name: board.owner.clone(),
            phase: json!(snapshot.phase),
            dry_run: board.dry_run,
            config_max_nodes: limits.max_nodes,
            config_min_nodes: limits.min_nodes,
            node_quota: snapshot.node_quota,
            nodes_wish: snapshot.nodes_wish,
            nodes_booting: counts.booting,
            nodes_unpaired: counts.unpaired,
            nodes_idle: counts.idle,
            nodes_busy: counts.busy,
            nodes_down: counts.down,
            nodes_fail: counts.fail,
            nodes_shutdown: counts.shutdown,
            jobs_waiting: jobs_waiting(&snapshot.quote.queue.waiting),
            total_price: snapshot.total_price,
            max_total_price: limits.max_total_price,
            spent: snapshot.spent + snapshot.total_price.over(now - snapshot.at),
            idle_times: snapshot.nodes.iter().filter_map(idle_time).collect(),
            list_nodes_errors: counters.list_nodes_errors,
            create_node_errors: counters.create_node_errors,
            destroy_node_errors: counters.destroy_node_errors,
            cloud_errors: counters.cloud_errors,
            boot_failures: counters.boot_failures,
            actor_exceptions: counters.actor_exceptions,
            poller_restarts: counters.poller_restarts,
            sources: snapshot.sources.iter().map(|source| SourceRow::new(source, now)).collect(),
            alerts: snapshot.alerts.clone(),
            reload_error: board.reload_error.borrow().clone(),
            isolation: board.isolation.clone(),
        }
    }
}

/// Neighbours that share an id are one job.
fn jobs_waiting(waiting: &[Job]) -> u64 {
    waiting.chunk_by(|part, next| part.id == next.id).map(|parts| u64::from(parts[0].count)).sum()
}

impl Detail {
    pub(super) fn new(board: &Board, snapshot: &Snapshot, rows: usize) -> Self {
        let now = board.clock.now();
        let waiting = &snapshot.quote.queue.waiting;
        Self {
            status: Status::new(board, snapshot),
            nodes: snapshot.nodes.iter().take(rows).map(|node| NodeRow::new(node, now)).collect(),
            nodes_omitted: snapshot.nodes.len().saturating_sub(rows),
            jobs: waiting.iter().zip(&snapshot.quote.reasons).take(rows).map(JobRow::new).collect(),
            jobs_omitted: waiting.len().saturating_sub(rows),
        }
    }
}

impl SourceRow {
    fn new(source: &SourceHealth, now: Time) -> Self {
        Self {
            name: source.name.clone(),
            age_s: source.listed.map(|listed| (now - listed).as_secs()),
            stale: source.stale,
            error: source.error.clone(),
            restarts: source.restarts,
        }
    }
}

impl NodeRow {
    fn new(node: &NodeView, now: Time) -> Self {
        Self {
            name: node.name.clone(),
            cloud: node.cloud.clone(),
            size: node.size.clone(),
            price: node.price,
            instance: node.instance.clone(),
            state: node.state,
            created: Timestamp::from_millisecond(node.created.as_millis().cast_signed()).unwrap_or_default(),
            age_s: (now - node.created).as_secs(),
            jobs: node.jobs,
            reason: node.reason.to_string(),
            cause: json!(node.reason),
        }
    }
}

impl JobRow {
    fn new((job, reason): (&Job, &JobReason)) -> Self {
        Self {
            id: job.id.clone(),
            count: job.count,
            nodes: job.shape.nodes,
            needs: job.shape.need.to_string(),
            priority: job.priority,
            reason: reason.to_string(),
            cause: json!(reason),
        }
    }
}
