//! A partition: which sizes would join it, and which jobs it would start.

use std::time::Duration;

use nodetide_planner::{Name, Size};
use rustc_hash::FxHashSet;

use super::features;
use super::node::Node;
use super::request::Request;
use super::text::{self, Config, Record};

#[derive(Debug, PartialEq, Eq)]
pub struct Partition {
    pub name: Name,
    /// For each size, whether its nodes would join.
    pub joined_by: Vec<bool>,
    /// It holds a node that is not ours.
    pub has_others: bool,
    /// No node that is not ours lies outside it.
    pub has_all_others: bool,
    /// Of our sizes it holds only spot ones, so choosing it is how a job opts in to them.
    pub is_spot: bool,
    /// It outranks a job's own priority.
    pub tier: u16,
    pub qos: Name,
    pub counts_memory: bool,
    pub min_nodes: u32,
    /// Since 25.05 it can name a topology other than the cluster's.
    pub has_own_topology: bool,
    starts_jobs: bool,
    max_time: Option<Duration>,
    max_nodes: Option<u32>,
    max_cpus_per_node: Option<u32>,
}

impl Partition {
    pub fn new(record: Record, config: &Config, nodes: &[Node], sizes: &[Size]) -> Self {
        let name = Name::from(record.get("PartitionName"));
        let (inside, outside): (Vec<_>, Vec<_>) = nodes.iter().partition(|node| node.partitions.contains(&name));
        let joined_by = joined_by(record, &inside, &outside, sizes);
        let has_size = |spot| sizes.iter().zip(&joined_by).any(|(size, &joins)| joins && size.spot == spot);
        let selection = match record.get("SelectTypeParameters") {
            "" | "NONE" => config.get("SelectTypeParameters"),
            own => own,
        };
        Self {
            has_others: !inside.iter().all(|node| node.is_ours()),
            has_all_others: outside.iter().all(|node| node.is_ours()),
            has_own_topology: !record.get("Topology").is_empty(),
            is_spot: has_size(true) && !has_size(false),
            tier: record.number("PriorityTier").unwrap_or(1),
            qos: record.get("QoS").into(),
            counts_memory: selection.to_uppercase().contains("MEMORY"),
            min_nodes: record.number("MinNodes").unwrap_or(0),
            // A draining partition takes no new jobs, but starts those it has.
            starts_jobs: matches!(record.get("State"), "UP" | "DRAIN"),
            max_time: text::duration(record.get("MaxTime")),
            max_nodes: record.number("MaxNodes"),
            max_cpus_per_node: record.number("MaxCPUsPerNode"),
            name,
            joined_by,
        }
    }

    /// On one node.
    pub fn allows_cpus(&self, cpus: u32) -> bool {
        self.max_cpus_per_node.is_none_or(|most| cpus <= most)
    }

    /// Why it would not start `request` with `cpus` on each of `nodes`.
    pub fn refusal(&self, request: &Request, nodes: u32, cpus: u32) -> Option<Name> {
        let why = if !self.starts_jobs {
            "is not up"
        } else if request.least_limit().zip(self.max_time).is_some_and(|(asked, most)| asked > most) {
            "allows less time (MaxTime)"
        } else if self.max_nodes.is_some_and(|most| nodes > most) {
            "allows fewer nodes (MaxNodes)"
        } else if !self.allows_cpus(cpus) {
            "allows fewer CPUs on a node (MaxCPUsPerNode)"
        } else {
            return None;
        };
        Some(format!("partition {} {why}", self.name).into())
    }
}

/// A new node joins a partition through `Nodes=ALL` or through a node set's feature. Slurm does not show that feature,
/// but the placeholders give it away: it is one that they have inside the partition and no node has outside it.
fn joined_by(record: Record, inside: &[&Node], outside: &[&Node], sizes: &[Size]) -> Vec<bool> {
    // A dynamic node that is outside proves nothing: 22.05 drops some from their partitions when it is reconfigured.
    let outside: Vec<_> = outside.iter().filter(|node| node.is_placeholder() || !node.is_dynamic()).collect();
    // 22.05 shows `Nodes=ALL` as a list of names, which is also how it shows a list of all the cluster's own nodes.
    let holds_all = outside.is_empty() && inside.iter().any(|node| node.is_ours());
    match record.get("NodeSets") {
        "ALL" => return vec![true; sizes.len()],
        sets if holds_all || sets.is_empty() => return vec![holds_all; sizes.len()],
        _ => {}
    }
    let mut keys: FxHashSet<_> =
        inside.iter().filter(|node| node.is_placeholder()).flat_map(|node| &node.features).collect();
    for feature in outside.iter().flat_map(|node| &node.features) {
        keys.remove(feature);
    }
    sizes.iter().map(|size| features::in_slurm(size).iter().any(|feature| keys.contains(feature))).collect()
}
