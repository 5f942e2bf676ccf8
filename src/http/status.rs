//! What `/status.json` and `/api/v1/status` say.

use jiff::Timestamp;
use nodetide_planner::{Money, Time};
use nodetide_pool::{Alert, BudgetState, Shortage, Snapshot, SourceHealth};
use serde::{Deserialize, Serialize, Serializer};
use std::collections::BTreeMap;
use utoipa::ToSchema;

use super::Board;
use super::backend::timestamp;
use super::teams::{BudgetRow, PartitionRow, WarmRow};

/// Counters and `spent` run from the start of the process. Each node is in one count from `nodes_booting` on.
#[derive(Serialize, Deserialize, ToSchema)]
pub struct Status {
    #[serde(rename = "Version")]
    pub version: String,
    pub name: String,
    /// `starting`, `running`, `stopping` or `stopped`.
    pub phase: String,
    /// `auto`, `paused` or `down`.
    pub mode: String,
    pub dry_run: bool,
    /// An admin token is set, so orders can be given over TCP.
    pub accepts_orders: bool,
    pub known: Known,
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
    /// Of schedulers that list them.
    pub jobs_running: usize,
    /// Per hour.
    #[schema(value_type = f64)]
    pub total_price: Money,
    #[schema(value_type = f64)]
    pub max_total_price: Money,
    #[schema(value_type = f64)]
    pub spent: Money,
    pub spending: Spending,
    pub partitions: Vec<PartitionRow>,
    /// Of accounts and partitions.
    pub budgets: Vec<BudgetRow>,
    pub warm: Vec<WarmRow>,
    pub list_nodes_errors: u64,
    pub create_node_errors: u64,
    pub destroy_node_errors: u64,
    pub cloud_errors: u64,
    pub boot_failures: u64,
    pub actor_exceptions: u64,
    pub poller_restarts: u64,
    pub sources: Vec<SourceRow>,
    pub alerts: Vec<AlertRow>,
    /// The sizes for which a cloud has no capacity just now.
    #[serde(default)]
    pub shortages: Vec<ShortageRow>,
    /// Why the last reload was refused.
    pub reload_error: Option<String>,
    /// For each local cloud, what holds a node's processes together.
    pub isolation: BTreeMap<String, String>,
}

/// Which figures are current. One that is not is the last that was listed, or zero if none ever was.
#[derive(Serialize, Deserialize, ToSchema)]
pub struct Known {
    /// `jobs_waiting`.
    pub waiting: bool,
    /// `jobs_running`.
    pub running: bool,
    /// Which nodes are idle and which busy.
    pub nodes: bool,
    /// Every cloud lists its instances.
    pub instances: bool,
}

/// The budget's period, or without a budget the month in UTC.
#[derive(Serialize, Deserialize, ToSchema)]
pub struct Spending {
    /// `day`, `week` or `month`.
    pub per: String,
    pub time_zone: String,
    #[schema(value_type = String, format = DateTime)]
    pub from: Timestamp,
    #[schema(value_type = String, format = DateTime)]
    pub until: Timestamp,
    #[schema(value_type = f64)]
    pub spent: Money,
    /// What the pool may still cost if it is drained now and every job runs to its limit.
    #[schema(value_type = f64)]
    pub committed: Money,
    /// For the whole period at the pace so far, whatever the budget.
    #[schema(value_type = f64)]
    pub forecast: Money,
    /// When the budget will be spent at the pace so far, if that is within the period.
    #[schema(value_type = Option<String>, format = DateTime)]
    pub runs_out: Option<Timestamp>,
    #[schema(value_type = String, format = DateTime)]
    pub counted_since: Timestamp,
    /// The journal began within the period, so `spent` lacks whatever had gone by `counted_since`.
    pub incomplete: bool,
    pub budget: Option<Budget>,
}

#[derive(Serialize, Deserialize, ToSchema)]
pub struct Budget {
    #[schema(value_type = f64)]
    pub amount: Money,
    /// For jobs that open nodes may yet take.
    #[schema(value_type = f64)]
    pub reserved: Money,
    #[schema(value_type = f64)]
    pub overrun: Money,
    /// If nodes that are held or down last to the period's end.
    #[schema(value_type = f64)]
    pub worst_overrun: Money,
    pub longest_limit_s: u64,
    /// It holds back purchases or drains nodes now.
    pub is_limiting: bool,
}

#[derive(Serialize, Deserialize, ToSchema)]
pub struct SourceRow {
    /// `queue`, `nodes` or `cloud:NAME`.
    pub name: String,
    /// Of the last whole listing.
    pub age_s: Option<u64>,
    pub stale: bool,
    pub error: Option<String>,
    pub restarts: u64,
}

#[derive(Serialize, Deserialize, ToSchema)]
pub struct AlertRow {
    pub alert: String,
    pub subject: String,
    pub message: String,
}

#[derive(Serialize, Deserialize, ToSchema)]
pub struct ShortageRow {
    pub cloud: String,
    pub size: String,
    /// Null for all its zones.
    pub zone: Option<String>,
    /// The cloud's own words.
    pub message: String,
}

/// With the one field of Arvados Node Manager's that grows with the pool, written straight from the snapshot.
#[derive(Serialize)]
pub(super) struct WithIdleTimes<'a> {
    #[serde(flatten)]
    status: Status,
    #[serde(serialize_with = "idle_seconds")]
    idle_times: (&'a Snapshot, Time),
}

impl<'a> WithIdleTimes<'a> {
    pub fn new(board: &Board, snapshot: &'a Snapshot) -> Self {
        Self { status: Status::new(board, snapshot), idle_times: (snapshot, board.clock.now()) }
    }
}

fn idle_seconds<S: Serializer>((snapshot, now): &(&Snapshot, Time), to: S) -> Result<S::Ok, S::Error> {
    to.collect_map(snapshot.nodes.iter().filter_map(|node| Some((&node.name, (*now - node.idle_since?).as_secs()))))
}

/// How JSON spells a variant that holds no data.
pub(crate) fn word(variant: impl Serialize) -> String {
    std::fmt::from_fn(|f| variant.serialize(f)).to_string()
}

impl Status {
    pub(super) fn new(board: &Board, snapshot: &Snapshot) -> Self {
        let Snapshot { counts, counters, limits, .. } = snapshot;
        let (now, nodetide_pool::Known { waiting, running, nodes, instances }) = (board.clock.now(), snapshot.known);
        Self {
            version: env!("CARGO_PKG_VERSION").to_owned(),
            name: board.owner.to_string(),
            phase: word(snapshot.phase),
            mode: word(snapshot.mode),
            dry_run: board.dry_run,
            accepts_orders: board.tokens.borrow().has_admin(),
            known: Known { waiting, running, nodes, instances },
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
            jobs_waiting: snapshot.jobs_waiting,
            jobs_running: snapshot.quote.queue.running.len(),
            total_price: snapshot.total_price,
            max_total_price: limits.max_total_price,
            spent: snapshot.spent + snapshot.total_price.over(now - snapshot.at),
            spending: Spending::new(snapshot),
            partitions: PartitionRow::all(snapshot),
            budgets: snapshot.team_spending.iter().map(BudgetRow::new).collect(),
            warm: snapshot.warm.iter().map(WarmRow::new).collect(),
            list_nodes_errors: counters.list_nodes_errors,
            create_node_errors: counters.create_node_errors,
            destroy_node_errors: counters.destroy_node_errors,
            cloud_errors: counters.cloud_errors,
            boot_failures: counters.boot_failures,
            actor_exceptions: counters.actor_exceptions,
            poller_restarts: snapshot.sources.iter().map(|source| source.restarts).sum(),
            sources: snapshot.sources.iter().map(|source| SourceRow::new(source, now)).collect(),
            alerts: snapshot.alerts.iter().map(AlertRow::new).collect(),
            shortages: snapshot.shortages.iter().map(ShortageRow::new).collect(),
            reload_error: board.reload_error.borrow().clone(),
            isolation: board.isolation.iter().map(|(cloud, how)| (cloud.to_string(), how.clone())).collect(),
        }
    }
}

impl Spending {
    fn new(snapshot @ Snapshot { spending, time_zone, .. }: &Snapshot) -> Self {
        Self {
            per: word(spending.per),
            time_zone: time_zone.iana_name().unwrap_or("UTC").to_owned(),
            runs_out: runs_out(snapshot).map(timestamp),
            from: timestamp(spending.from),
            until: timestamp(spending.until),
            spent: spending.spent,
            committed: spending.committed,
            forecast: spending.forecast,
            counted_since: timestamp(spending.counted_since),
            incomplete: spending.incomplete,
            budget: spending.budget.as_ref().map(Budget::new),
        }
    }
}

pub(super) fn runs_out(snapshot: &Snapshot) -> Option<Time> {
    snapshot.spending.budget.as_ref()?.runs_out
}

impl Budget {
    fn new(
        &BudgetState { amount, reserved, overrun, worst_overrun, longest_limit, is_limiting, .. }: &BudgetState,
    ) -> Self {
        Self { amount, reserved, overrun, worst_overrun, longest_limit_s: longest_limit.as_secs(), is_limiting }
    }
}

impl SourceRow {
    fn new(source: &SourceHealth, now: Time) -> Self {
        Self {
            name: source.name.to_string(),
            age_s: source.listed.map(|listed| (now - listed).as_secs()),
            stale: source.stale,
            error: source.error.clone(),
            restarts: source.restarts,
        }
    }
}

impl ShortageRow {
    fn new(Shortage { cloud, size, zone, message }: &Shortage) -> Self {
        let zone = zone.as_ref().map(ToString::to_string);
        Self { cloud: cloud.to_string(), size: size.to_string(), zone, message: message.clone() }
    }
}

impl AlertRow {
    fn new(alert: &Alert) -> Self {
        Self { alert: word(alert.alert), subject: alert.subject.to_string(), message: alert.message.clone() }
    }
}
