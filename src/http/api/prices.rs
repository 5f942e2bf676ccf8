//! What running jobs cost per hour. As in the spend by group, a node's whole price is shared among its jobs by CPUs.

use nodetide_planner::{Money, Running};
use nodetide_pool::Snapshot;
use rustc_hash::FxHashMap;

/// Each node's price, and the thousandths of CPUs that its jobs hold.
pub struct Prices<'a>(FxHashMap<&'a str, (Money, u128)>);

fn weight(running: &Running) -> u128 {
    running.job.shape.need.millicpus.max(1).into()
}

impl<'a> Prices<'a> {
    pub fn of(snapshot: &'a Snapshot) -> Self {
        let mut nodes: FxHashMap<_, _> =
            snapshot.nodes.iter().map(|node| (node.name.as_str(), (node.price, 0))).collect();
        for running in &snapshot.quote.queue.running {
            for name in &running.on {
                if let Some((_, load)) = nodes.get_mut(name.as_str()) {
                    *load += weight(running);
                }
            }
        }
        Self(nodes)
    }

    pub fn of_job(&self, running: &Running) -> Option<Money> {
        let share = |&(price, load): &(Money, u128)| (u128::from(price.billionths()) * weight(running) / load) as u64;
        let shares = running.on.iter().filter_map(|name| self.0.get(name.as_str())).map(share);
        shares.map(Money::from_billionths).reduce(|sum, share| sum + share)
    }
}
