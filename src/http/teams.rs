//! Partitions, warm nodes and the budgets of teams, as the status has them.

use jiff::Timestamp;
use nodetide_planner::{Money, Name, Partition};
use nodetide_pool::{Payer, Snapshot, TeamSpending, WarmOrder};
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::backend::timestamp;

/// Its limits are those that the schedules give now.
#[derive(Serialize, Deserialize, ToSchema)]
pub struct PartitionRow {
    pub name: String,
    pub nodes: u32,
    pub min_nodes: u32,
    /// `null` if only the pool's binds.
    pub max_nodes: Option<u32>,
    /// Per hour.
    #[schema(value_type = f64)]
    pub total_price: Money,
    #[schema(value_type = Option<f64>)]
    pub max_total_price: Option<Money>,
}

/// An order to keep nodes ready.
#[derive(Serialize, Deserialize, ToSchema)]
pub struct WarmRow {
    pub count: u32,
    #[schema(value_type = Option<String>)]
    pub size: Option<Name>,
    #[schema(value_type = Option<String>)]
    pub partition: Option<Name>,
    #[schema(value_type = String, format = DateTime)]
    pub until: Timestamp,
}

/// The present period of an account's or a partition's budget.
#[derive(Serialize, Deserialize, ToSchema)]
pub struct BudgetRow {
    /// `account` or `partition`.
    pub kind: String,
    pub name: String,
    #[schema(value_type = f64)]
    pub amount: Money,
    /// `day`, `week` or `month`.
    pub per: String,
    #[schema(value_type = String, format = DateTime)]
    pub until: Timestamp,
    #[schema(value_type = f64)]
    pub spent: Money,
    /// What its running jobs may still cost in this period.
    #[schema(value_type = f64)]
    pub committed: Money,
    /// It holds jobs back now.
    pub is_limiting: bool,
}

impl BudgetRow {
    pub(super) fn new(team: &TeamSpending) -> Self {
        let (kind, name) = match &team.payer {
            Payer::Account(name) => ("account", name),
            Payer::Partition(name) => ("partition", name),
        };
        Self {
            kind: kind.to_owned(),
            name: name.to_string(),
            amount: team.amount,
            per: team.per.to_string(),
            until: timestamp(team.until),
            spent: team.spent,
            committed: team.committed,
            is_limiting: team.is_limiting,
        }
    }
}

impl PartitionRow {
    pub(super) fn all(snapshot: &Snapshot) -> Vec<Self> {
        let mut used: FxHashMap<&Name, (u32, Money)> = FxHashMap::default();
        for (partition, price) in snapshot.nodes.iter().filter_map(|node| Some((node.partition.as_ref()?, node.price)))
        {
            let own = used.entry(partition).or_default();
            *own = (own.0 + 1, own.1 + price);
        }
        let row = |Partition { name, limits, .. }: &Partition| {
            let (nodes, total_price) = used.get(name).copied().unwrap_or_default();
            Self {
                name: name.to_string(),
                nodes,
                min_nodes: limits.min_nodes,
                max_nodes: Some(limits.max_nodes).filter(|&max| max < u32::MAX),
                total_price,
                max_total_price: Some(limits.max_total_price).filter(|&max| max < Money::UNLIMITED),
            }
        };
        snapshot.rules.partitions.iter().map(row).collect()
    }
}

impl WarmRow {
    pub(super) fn new(WarmOrder { nodes, until, .. }: &WarmOrder) -> Self {
        Self {
            count: nodes.count,
            size: nodes.size.clone(),
            partition: nodes.partition.clone(),
            until: timestamp(*until),
        }
    }
}
