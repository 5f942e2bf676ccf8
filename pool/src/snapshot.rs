//! What readers see: the daemon publishes it, and nobody asks an actor.

use std::sync::Arc;
use std::time::Duration;

use jiff::tz::TimeZone;
use nodetide_planner::{Limits, Money, Name, NodeReason, Order, Quote, Rules, Time};
use serde::Serialize;

use crate::brakes::Cause;
use crate::{Alert, Mode, NodeState, Payer, Per, TeamBudget, WarmOrder};

#[derive(Clone, Debug)]
pub struct Snapshot {
    pub at: Time,
    pub phase: Phase,
    pub mode: Mode,
    pub known: Known,
    /// Of the days and the budget's periods.
    pub time_zone: TimeZone,
    pub limits: Limits,
    /// With the limits that the schedules give now.
    pub rules: Arc<Rules>,
    pub has_schedules: bool,
    pub warm: Vec<WarmOrder>,
    /// `max_nodes`, or the pool's size while some size is refused for quota.
    pub node_quota: u32,
    /// The nodes that waiting jobs count on and that are not ready yet, with those that a cap holds back.
    pub nodes_wish: u32,
    /// Per hour, of all that counts against the cap.
    pub total_price: Money,
    /// Since this process started, up to `at`.
    pub spent: Money,
    pub spending: Spending,
    pub team_spending: Vec<TeamSpending>,
    /// The tasks of an array count each, and the parts of one job once.
    pub jobs_waiting: u64,
    /// The usual one, once a node has joined.
    pub boot_time: Option<Duration>,
    pub refusals: Vec<RefusalView>,
    pub shortages: Vec<Shortage>,
    pub brakes: Vec<BrakeView>,
    pub counts: NodeCounts,
    pub counters: Counters,
    pub nodes: Vec<NodeView>,
    /// The waiting jobs with their reasons. Purchases are listed in a dry run only: otherwise they become nodes.
    pub quote: Quote,
    pub sources: Vec<SourceHealth>,
    pub alerts: Vec<Alert>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Phase {
    /// Some source has neither answered nor failed yet.
    Starting,
    Running,
    Stopping,
    Stopped,
}

/// Which parts of a snapshot come from fresh listings.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Known {
    pub waiting: bool,
    /// Some schedulers never list their running jobs.
    pub running: bool,
    /// Whether nodes are idle or busy.
    pub nodes: bool,
    pub instances: bool,
}

/// Each node is in exactly one.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
pub struct NodeCounts {
    /// Requested, or created and not yet joined.
    pub booting: u32,
    /// Found in the cloud, and not yet in the cluster.
    pub unpaired: u32,
    pub idle: u32,
    pub busy: u32,
    /// Not responding, or missing from the cluster after it had joined.
    pub down: u32,
    /// Taken out by the scheduler for a fault.
    pub fail: u32,
    /// Drained and empty, or being destroyed.
    pub shutdown: u32,
}

/// Since this process started.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Counters {
    pub list_nodes_errors: u64,
    pub create_node_errors: u64,
    pub destroy_node_errors: u64,
    /// Cloud calls of any kind whose outcome was unknown.
    pub cloud_errors: u64,
    pub boot_failures: u64,
    /// Panics of pollers and operations.
    pub actor_exceptions: u64,
}

#[derive(Clone, Debug, Serialize)]
pub struct NodeView {
    pub name: Name,
    pub cloud: Name,
    pub size: Name,
    /// The one whose caps it counts against.
    pub partition: Option<Name>,
    pub price: Money,
    pub instance: Option<Name>,
    pub state: NodeState,
    pub created: Time,
    pub jobs: u32,
    pub idle_since: Option<Time>,
    pub order: Option<Order>,
    pub reason: NodeReason,
    /// Why its create has had no outcome so far.
    pub error: Option<Name>,
    /// What is wrong with it or keeps it, with what the scheduler and the cloud say.
    pub trouble: Option<String>,
}

#[derive(Clone, Debug, Serialize)]
pub struct SourceHealth {
    /// `queue`, `nodes` or `cloud:NAME`.
    pub name: Name,
    /// When the last whole listing began.
    pub listed: Option<Time>,
    pub stale: bool,
    /// Of the last poll, if it failed.
    pub error: Option<String>,
    pub restarts: u64,
}

/// A size that is not bought for now.
#[derive(Clone, Debug, Serialize)]
pub struct RefusalView {
    pub size: Name,
    /// The cloud's own words.
    pub message: String,
    pub until: Time,
}

/// A size for which a cloud has no capacity just now. That is ordinary, so it is no alert.
#[derive(Clone, Debug)]
pub struct Shortage {
    pub cloud: Name,
    pub size: Name,
    /// `None` for all its zones.
    pub zone: Option<Name>,
    /// The cloud's own words.
    pub message: String,
}

/// Buying for one cause has dropped to a single probe, now and then.
#[derive(Clone, Debug)]
pub struct BrakeView {
    /// A job, a class of jobs, `CLOUD/SIZE` or a cloud.
    pub subject: Name,
    /// At least so many nodes did no useful work.
    pub failures: usize,
    /// What became of the last of them.
    pub evidence: String,
    /// `None` while the last probe is held in the scheduler.
    pub next_probe: Option<Time>,
    pub is_probing: bool,
    pub(crate) cause: Cause,
}

/// The money of one period: the budget's, or without one the month in UTC.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Spending {
    pub per: Per,
    pub from: Time,
    pub until: Time,
    pub spent: Money,
    /// What the pool may still cost in this period if it is drained now and every job runs to its limit.
    pub committed: Money,
    /// For the whole period at the pace so far, whatever the budget.
    pub forecast: Money,
    /// When the journal began.
    pub counted_since: Time,
    /// The journal began within the period, so `spent` lacks whatever had gone by then.
    pub incomplete: bool,
    pub budget: Option<BudgetState>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct BudgetState {
    pub amount: Money,
    /// Set aside for jobs that open nodes may yet take.
    pub reserved: Money,
    /// By how much what is spent and committed exceeds the amount.
    pub overrun: Money,
    /// The same, if nodes that are held, down or will not die last until the period ends.
    pub worst_overrun: Money,
    /// When the money is gone at the pace so far, if that is within the period.
    pub runs_out: Option<Time>,
    /// The longest job that a node must be ready to pay for. If that is a waiting job, `longest_job` is it.
    pub longest_limit: Duration,
    pub longest_job: Option<LongestJob>,
    /// If not, every job counts as one without a limit.
    pub lists_running_jobs: bool,
    /// It keeps nodes from being bought, or has them drained.
    pub is_limiting: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct LongestJob {
    pub id: Name,
    /// It is counted by its own time limit.
    pub has_limit: bool,
    /// It is counted as running through this period and the next.
    pub is_endless: bool,
}

/// The present period of an account's or a partition's budget.
#[derive(Clone, Debug)]
pub struct TeamSpending {
    pub payer: Payer,
    pub amount: Money,
    pub per: Per,
    pub until: Time,
    pub spent: Money,
    /// What its running jobs may still cost in this period.
    pub committed: Money,
    /// It keeps nodes from being bought, or has them drained.
    pub is_limiting: bool,
}

impl TeamSpending {
    pub(crate) fn new(TeamBudget { payer, budget, per }: &TeamBudget) -> Self {
        let (spent, committed, until) = Default::default();
        Self { payer: payer.clone(), amount: budget.amount, per: *per, until, spent, committed, is_limiting: false }
    }
}
