//! What running jobs cost per hour, shared as in the spend.

use nodetide_planner::{Money, Resources, Running};
use nodetide_pool::{Snapshot, dominant_share};
use rustc_hash::FxHashMap;

struct Host {
    price: Money,
    capacity: Option<Resources>,
    /// The sum of its jobs' weights.
    load: u128,
}

pub struct Prices<'a>(FxHashMap<&'a str, Host>);

impl Host {
    fn weight(&self, running: &Running) -> u128 {
        dominant_share(running.job.shape.need, self.capacity).into()
    }
}

impl<'a> Prices<'a> {
    pub fn of(snapshot: &'a Snapshot) -> Self {
        let rules = &snapshot.rules;
        let capacities: FxHashMap<_, _> =
            rules.sizes.iter().map(|size| ((&rules.clouds[size.cloud].name, &size.name), size.capacity)).collect();
        let mut hosts = FxHashMap::default();
        for node in &snapshot.nodes {
            let capacity = capacities.get(&(&node.cloud, &node.size)).copied();
            hosts.insert(node.name.as_str(), Host { price: node.price, capacity, load: 0 });
        }
        for running in &snapshot.quote.queue.running {
            for name in &running.on {
                if let Some(host) = hosts.get_mut(name.as_str()) {
                    host.load += host.weight(running);
                }
            }
        }
        Self(hosts)
    }

    pub fn of_job(&self, running: &Running) -> Option<Money> {
        let share = |host: &Host| (u128::from(host.price.billionths()) * host.weight(running) / host.load) as u64;
        let shares = running.on.iter().filter_map(|name| self.0.get(name.as_str())).map(share);
        shares.map(Money::from_billionths).reduce(|sum, share| sum + share)
    }
}
