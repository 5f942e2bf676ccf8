//! Nodes that are down or have not joined, and whether the cluster's listing is the more likely fault.

use nodetide_planner::{Name, Queue, Time};
use rustc_hash::FxHashSet;
use slotmap::SecondaryMap;

use crate::node::{Life, NodeId, Outage};
use crate::state::State;
use crate::{ClusterNode, ClusterNodeState};

/// This many nodes down at once point to the controller or the network. So does half of a pool of two or more.
const MANY: usize = 3;

/// Further boot timeouts for instances that were found long after their create, when the cluster shows none of ours.
/// They may never have joined, or they may be at work behind a faulty listing.
const BOOT_EXTENSION: u32 = 5;

/// The nodes on which the queue shows running jobs.
fn hosts(queue: &Queue) -> FxHashSet<&Name> {
    queue.running.iter().flat_map(|job| &job.on).collect()
}

/// The cause of a mass outage may last for as long as no node that went down in it has come back.
pub(crate) fn review(state: &mut State, has_one_recovered: bool) {
    let down = state.ledger.select(|node| node.outage().is_some());
    if down.is_empty() {
        return;
    }
    let queue = state.queue.clone();
    let hosts = hosts(&queue);
    let pool = state.ledger.nodes().filter(|node| matches!(node.life, Life::InService { .. })).count();
    let are_many = down.len() >= MANY || (pool >= 2 && 2 * down.len() >= pool);
    for id in down {
        let Some(mut outage) = state.ledger[id].outage() else { continue };
        outage.had_work |= hosts.contains(state.ledger[id].name());
        if are_many {
            outage.with_others = true;
        } else if outage.with_others && has_one_recovered {
            outage = Outage { since: state.now, with_others: false, ..outage };
        }
        state.change(id, |node| node.set_outage(Some(outage)));
    }
}

/// A listing that lacks a node at its boot deadline may be the one at fault.
pub(crate) fn doubt_failed_boots(state: &mut State, paired: &SecondaryMap<NodeId, &ClusterNode>, began: Time) {
    let timeout = state.settings.rules.scaling.boot_timeout;
    let is_up = |listed: &&ClusterNode| listed.state != ClusterNodeState::Down;
    let mut overdue =
        state.ledger.select(|node| matches!(node.life, Life::Booting { since, .. } if began >= since + timeout));
    overdue.retain(|&id| !paired.get(id).is_some_and(is_up));
    if overdue.is_empty() {
        return;
    }
    let queue = state.queue.clone();
    let hosts = hosts(&queue);
    let is_listing_suspect = overdue.len() >= 2 && !paired.values().any(is_up);
    for id in overdue {
        let node = &state.ledger[id];
        if hosts.contains(node.name()) {
            state.change(id, |node| node.join_by_queue());
        } else if is_listing_suspect && node.inherited && node.accepted > node.record.created + timeout {
            state.change(id, |node| node.extend_boot_deadline(timeout.saturating_mul(BOOT_EXTENSION)));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fixtures::*;

    #[test]
    fn three_nodes_down_are_a_mass_outage_and_two_of_eight_are_not() {
        let mut state = state();
        let nodes = ["a", "b", "c", "d", "e", "f", "g", "h"].map(|name| ready(&mut state, name));
        for (count, &node) in (1..=3).zip(&nodes) {
            show(&mut state, node, ClusterNodeState::Down, 1);
            review(&mut state, false);
            assert_eq!(state.ledger[nodes[0]].outage().unwrap().with_others, count == 3);
        }
    }
}
