//! Spot nodes: the notice of an eviction, and what their sizes cost today.

use std::time::Duration;

use nodetide_planner::{Money, Name, Planner, Size, Time};

use crate::node::{Life, Node, NodeId};
use crate::state::State;
use crate::{Operation, Settings};

/// EC2 gives two minutes of notice.
const NOTICE_PERIOD: Duration = Duration::from_secs(15);
const PRICE_PERIOD: Duration = Duration::from_hours(1);

/// When one cloud is next asked.
#[derive(Clone, Copy, Default)]
pub(crate) struct SpotPolls {
    notices: Time,
    prices: Time,
}

pub(crate) fn is_spot(node: &Node, settings: &Settings) -> bool {
    node.size.is_some_and(|size| settings.rules.sizes[size].spot)
}

impl SpotPolls {
    pub fn notices_if_due(&mut self, state: &State, cloud: usize) -> Option<Operation> {
        let is_at_risk = |node: &Node| {
            node.cloud == cloud && is_spot(node, &state.settings) && matches!(node.life, Life::InService { .. })
        };
        let is_wanted = state.settings.clouds[cloud].gives_eviction_notices && state.ledger.nodes().any(is_at_risk);
        (is_wanted && is_due(&mut self.notices, NOTICE_PERIOD, state))
            .then(|| Operation::EvictionNotices { cloud, owner: state.settings.owner.clone() })
    }

    pub fn prices_if_due(&mut self, state: &State, cloud: usize) -> Option<Operation> {
        let sizes = || state.settings.rules.sizes.iter().filter(|size| size.cloud == cloud && size.spot);
        let is_wanted = !state.settings.clouds[cloud].sizes.is_empty() && sizes().next().is_some();
        (is_wanted && is_due(&mut self.prices, PRICE_PERIOD, state))
            .then(|| Operation::SpotPrices { cloud, sizes: sizes().cloned().collect() })
    }

    /// A cloud that does not answer is asked less often.
    pub fn put_off_notices(&mut self, until: Time) {
        self.notices = self.notices.max(until);
    }
}

fn is_due(next: &mut Time, period: Duration, state: &State) -> bool {
    let is_due = state.now >= *next;
    if is_due {
        *next = state.now + period;
    }
    state.wake_at(*next);
    is_due
}

pub(crate) fn noticed_nodes(state: &State, cloud: usize, instances: &[Name]) -> Vec<NodeId> {
    state
        .ledger
        .select(|node| node.cloud == cloud && node.record.instance.as_ref().is_some_and(|id| instances.contains(id)))
}

pub(crate) fn report_evictions(state: &mut State, planner: &mut Planner) {
    for ((cloud, size), zone) in state.evicted.drain(..) {
        if let Some(size) = state.settings.find_size(cloud, &size) {
            planner.observe_eviction(size, state.settings.find_zone(cloud, zone.as_ref()), state.now);
        }
    }
}

/// Sizes are chosen by these, while the caps keep counting each size's maximum.
pub(crate) fn set_prices(sizes: &mut [Size], cloud: usize, prices: Vec<(Name, Money)>) {
    let prices = std::collections::BTreeMap::from_iter(prices);
    for size in sizes.iter_mut().filter(|size| size.cloud == cloud) {
        size.market_price = prices.get(&size.name).map(|&price| price.min(size.price));
    }
}

#[cfg(test)]
mod tests {
    use nodetide_planner::{Action, NodeReason, Resources};

    use crate::calls::to_evict;
    use crate::fixtures::*;
    use crate::{ClusterNode, ClusterNodeState, Instance, InstanceState};

    #[test]
    fn an_eviction_counts_once_however_it_shows_and_our_own_destroy_does_not_count() {
        let halted = Instance { state: InstanceState::Deleting, ..instance("a") };
        for (is_spot, signs, counted) in
            [(true, "nhv", 1), (true, "n", 1), (true, "hh", 1), (true, "v", 1), (true, "dhv", 0), (false, "nhv", 0)]
        {
            let mut state = state();
            state.settings.rules.sizes[0].spot = is_spot;
            let id = ready(&mut state, "a");
            show(&mut state, id, ClusterNodeState::Down, 0);
            for sign in signs.chars() {
                state.change(id, |node| match sign {
                    'n' => node.on_eviction_notice(),
                    'h' => node.on_listed(&halted),
                    'd' => drop(node.act(Action::Destroy, &NodeReason::Ordered)),
                    _ => node.on_looked_up(false, true),
                });
            }
            assert_eq!(state.evicted.len(), counted, "{signs}");
        }
    }

    #[test]
    fn a_spot_node_that_drains_itself_at_a_notice_has_its_jobs_evicted_but_a_persons_hold_stands() {
        for (is_spot, reason, evicted) in [
            (true, "spot-eviction", 1),
            (true, "it was cordoned by spot-eviction", 1),
            (true, "debugging", 0),
            (false, "spot-eviction", 0),
        ] {
            let mut state = state();
            state.settings.rules.sizes[0].spot = is_spot;
            let (id, now) = (ready(&mut state, "a"), state.now);
            let held = ClusterNode::new("a".into(), ClusterNodeState::Held, 1, Resources::NONE);
            let listed = ClusterNode { reason: Some(reason.into()), ..held };
            state.change(id, |node| node.on_cluster_listing(Some(&listed), now));
            assert_eq!(to_evict(&state).len(), evicted, "{reason}");
        }
    }
}
