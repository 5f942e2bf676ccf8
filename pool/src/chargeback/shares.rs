//! Shares each node's price among its jobs. Only nodes whose jobs or price have changed are shared out again.

use std::sync::Arc;

use nodetide_planner::{Money, Name, Planner, Resources, Rules, Running};
use rustc_hash::FxHashMap;

use crate::ledger::Ledger;
use crate::node::Node;

/// Shares of a node are counted in so many parts.
const PARTS: f64 = 1e9;

/// By the names of the nodes that have jobs, whether they are ours or not.
#[derive(Default)]
pub(super) struct Shares(FxHashMap<Name, SharedNode>);

#[derive(Default)]
struct SharedNode {
    /// Each with what it pays for this node per hour.
    jobs: Vec<(Arc<Running>, Money)>,
    /// The price and the capacity that were shared out. `None` once the jobs have changed.
    shared: Option<(Money, Option<Resources>)>,
}

impl Shares {
    /// `changed` have started or ended. `on_change` is given a job, an hourly amount that it pays no more, and one
    /// that it pays from now on.
    pub fn update<'a>(
        &mut self,
        changed: impl Iterator<Item = &'a Arc<Running>>,
        ledger: &Ledger,
        planner: &Planner,
        rules: &Rules,
        mut on_change: impl FnMut(&Running, Money, Money),
    ) {
        for name in changed.flat_map(|running| &running.on) {
            self.0.entry(name.clone()).or_default().shared = None;
        }
        self.0.retain(|name, node| {
            let ours = ledger.find(name).map(|id| &ledger[id]);
            let (price, capacity) = ours.map_or((Money::ZERO, None), |ours| (ours.price(), capacity(ours, rules)));
            if node.shared.replace((price, capacity)) != Some((price, capacity)) {
                node.jobs.drain(..).for_each(|(running, rate)| on_change(&running, rate, Money::ZERO));
                let jobs = planner.running_on(name).map_or(&[][..], |tenancy| &tenancy.jobs);
                let weight = |running: &Arc<Running>| u128::from(dominant_share(running.job.shape.need, capacity));
                let load: u128 = jobs.iter().map(weight).sum();
                for running in jobs {
                    let rate = Money::from_billionths((u128::from(price.billionths()) * weight(running) / load) as u64);
                    on_change(running, Money::ZERO, rate);
                    node.jobs.push((running.clone(), rate));
                }
            }
            !node.jobs.is_empty()
        });
    }
}

fn capacity(node: &Node, rules: &Rules) -> Option<Resources> {
    node.size.map(|size| rules.sizes[size].capacity).or(node.in_cluster.allocatable)
}

/// A job's weight among the jobs of one node: the largest share that it takes of the CPUs, the memory or the GPUs.
/// Where the node's capacity is not known, CPUs alone decide.
pub fn dominant_share(need: Resources, capacity: Option<Resources>) -> u64 {
    let of = |capacity: Resources| (capacity.share_taken(capacity - need) * PARTS) as u64;
    capacity.map_or(need.millicpus.into(), of).max(1)
}
