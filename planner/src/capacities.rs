//! What sizes really offer, where their nodes show less than the config says. Without this, a job that fits a size only
//! on paper would have one node after another bought for it.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::{Name, Node, Resources, Rules, Size, Stage, Time, World};

/// How long that is believed after the last such node has gone. Then the image may have been mended.
const MEMORY: Duration = Duration::from_hours(1);

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct RealCapacity {
    cloud: Name,
    size: Name,
    offered: Resources,
    until: Time,
}

/// By size.
#[derive(Default)]
pub(crate) struct Capacities(BTreeMap<usize, RealCapacity>);

impl Capacities {
    /// Sizes are found by name, since a reload may have moved them.
    pub fn restore(stored: Vec<RealCapacity>, rules: &Rules) -> Self {
        let placed = |real: RealCapacity| {
            let is_meant = |size: &Size| size.name == real.size && rules.clouds[size.cloud].name == real.cloud;
            let copies = rules.sizes.iter().enumerate().filter(|(_, size)| is_meant(size));
            copies.map(|(index, _)| (index, real.clone())).collect::<Vec<_>>()
        };
        Self(stored.into_iter().flat_map(placed).collect())
    }

    pub fn stored(&self) -> Vec<RealCapacity> {
        self.0.values().cloned().collect()
    }

    pub fn of(&self, size: usize, rules: &Rules) -> Resources {
        let configured = rules.sizes[size].capacity;
        self.0.get(&size).map_or(configured, |real| real.offered.min(configured))
    }

    /// Returns whether any capacity has changed.
    pub fn update(&mut self, rules: &Rules, world: &World<'_>) -> bool {
        let mut has_changed = self.0.extract_if(.., |_, real| real.until <= world.now).count() > 0;
        let offers = world.nodes.iter().filter_map(|node| Some((node.size?, offer_of(node)?)));
        let offers = offers.chain(world.full.iter().filter_map(|(kind, _)| Some((kind.size?, kind.allocatable?))));
        if self.0.is_empty() && offers.clone().all(|(size, offer)| offer.holds(rules.sizes[size].capacity)) {
            return has_changed;
        }
        let mut most: BTreeMap<usize, Resources> = BTreeMap::new();
        for (size, offer) in offers {
            most.entry(size).and_modify(|most| *most = most.max(offer)).or_insert(offer);
        }
        for (index, offer) in most {
            let size = &rules.sizes[index];
            let offered = offer.min(size.capacity);
            has_changed |= self.of(index, rules) != offered;
            if offered == size.capacity {
                self.0.remove(&index);
            } else {
                let (cloud, size) = (rules.clouds[size.cloud].name.clone(), size.name.clone());
                self.0.insert(index, RealCapacity { cloud, size, offered, until: world.now + MEMORY });
            }
        }
        has_changed
    }
}

/// Where the scheduler does not say, the free room of an idle node tells, unless a reservation has taken it.
fn offer_of(node: &Node) -> Option<Resources> {
    let is_plainly_idle = node.idle_listings >= 2 && !node.named;
    let offer = node.allocatable.or(is_plainly_idle.then_some(node.free));
    offer.filter(|offer| node.stage == Stage::Open && offer.millicpus > 0)
}
