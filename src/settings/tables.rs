//! The config's tables as they are written. A key left out takes the default of the crate that uses it.

use std::collections::BTreeMap;
use std::num::NonZeroU32;
use std::path::PathBuf;

use nodetide_planner::{Money, Name};
use serde::Deserialize;

use super::LogFormat;
use super::accounts::AccountTable;
use super::partitions::PartitionTable;
use super::schedules::ScheduleTable;
use super::values::{AutoOrPeriod, AutoOrSpan, BudgetPeriod, CommandLine, Listen, Mebibytes, Period, Span};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct FileTable {
    pub name: Name,
    pub state_dir: Option<PathBuf>,
    #[serde(default)]
    pub limits: LimitsTable,
    #[serde(default)]
    pub scaling: ScalingTable,
    #[serde(default)]
    pub polling: PollingTable,
    #[serde(default)]
    pub alerts: AlertsTable,
    #[serde(default)]
    pub http: HttpTable,
    #[serde(default)]
    pub log: LogTable,
    /// This and each `cloud` also hold their driver's keys.
    pub cluster: toml::Table,
    #[serde(default)]
    pub cloud: Vec<toml::Table>,
    #[serde(default)]
    pub partition: Vec<PartitionTable>,
    #[serde(default)]
    pub account: Vec<AccountTable>,
    #[serde(default)]
    pub schedule: Vec<ScheduleTable>,
}

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields, expecting = "a table")]
pub struct LimitsTable {
    pub max_nodes: Option<u32>,
    pub max_total_price: Option<Money>,
    #[serde(default)]
    pub min_nodes: u32,
    pub budget: Option<BudgetTable>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = r#"a table such as { amount = 5000, per = "month" }"#)]
pub struct BudgetTable {
    pub amount: Money,
    pub per: BudgetPeriod,
    pub time_zone: Option<String>,
    pub longest_job: Option<Span>,
}

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields, expecting = "a table")]
pub struct AlertsTable {
    pub webhook_file: Option<PathBuf>,
    pub budget_percents: Option<Vec<u32>>,
    pub without_work: Option<Period>,
    pub held_idle: Option<Period>,
}

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields, expecting = "a table")]
pub struct ScalingTable {
    pub node_mem_scaling: Option<f64>,
    pub idle_timeout: Option<AutoOrSpan>,
    pub consecutive_idle_count: Option<NonZeroU32>,
    pub boot_timeout: Option<Period>,
    pub down_timeout: Option<Period>,
    pub blocked_timeout: Option<Period>,
    pub stall_timeout: Option<Period>,
    #[serde(default)]
    pub shutdown_windows: Vec<Span>,
}

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields, expecting = "a table")]
pub struct PollingTable {
    pub queue: Option<AutoOrPeriod>,
    pub nodes: Option<AutoOrPeriod>,
    pub cloud: Option<AutoOrPeriod>,
    pub max_backoff: Option<Period>,
    pub stale_after: Option<Period>,
    pub watchdog: Option<Period>,
}

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields, expecting = "a table")]
pub struct HttpTable {
    pub listen: Option<Listen>,
    pub token_file: Option<PathBuf>,
    pub admin_token_file: Option<PathBuf>,
}

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields, expecting = "a table")]
pub struct LogTable {
    pub level: Option<String>,
    #[serde(default)]
    pub format: LogFormat,
    pub file: Option<PathBuf>,
}

#[derive(Deserialize)]
pub struct ClusterTable {
    pub driver: ClusterKind,
    pub id: Option<Name>,
    #[serde(default)]
    pub spot: bool,
}

#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum ClusterKind {
    Local,
    Slurm,
    Kubernetes,
    Exec,
}

#[derive(Deserialize)]
pub struct CloudTable {
    pub name: Name,
    pub driver: CloudKind,
    pub catalog: Option<PathBuf>,
    #[serde(default)]
    pub size: Vec<SizeTable>,
    pub max_nodes: Option<u32>,
    pub max_concurrent_creates: Option<NonZeroU32>,
    pub max_concurrent_destroys: Option<NonZeroU32>,
    pub max_create_attempts: Option<NonZeroU32>,
    pub listing_lag: Option<Span>,
    pub billing_minimum: Option<Span>,
    pub billing_period: Option<Period>,
    pub user_data: Option<PathBuf>,
}

#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum CloudKind {
    Local,
    Exec,
    Ec2,
    Gce,
    Azure,
    OpenStack,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "a table")]
pub struct SizeTable {
    pub name: Name,
    pub instance_type: Option<Name>,
    pub cpus: NonZeroU32,
    pub memory: Mebibytes,
    pub price: Money,
    #[serde(default)]
    pub gpus: u32,
    pub gpu_type: Option<Name>,
    pub scratch: Option<Mebibytes>,
    #[serde(default)]
    pub features: Vec<Name>,
    #[serde(default)]
    pub labels: BTreeMap<Name, Name>,
    #[serde(default)]
    pub taints: Vec<Name>,
    #[serde(default)]
    pub spot: bool,
    pub max_nodes: Option<u32>,
}

#[derive(Deserialize)]
pub struct ExecCloudTable {
    #[serde(default)]
    pub zones: Vec<Name>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ExecTable {
    pub command: CommandLine,
    pub timeout: Option<Period>,
}
