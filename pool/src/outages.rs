//! Nodes that are down or have not joined, and whether the cluster's listing is the more likely fault.

use nodetide_planner::{Name, Queue, Time};
use rustc_hash::FxHashSet;

use crate::listings::Paired;
use crate::node::{Life, Node, NodeId, Outage};
use crate::state::State;

/// This many nodes down together point to the controller or the network. So do two that are half of the pool.
const MANY: usize = 3;
/// In `down_timeout`s: nodes went down together if that was first seen within this time of each other.
const TOGETHER: u32 = 3;
/// In `down_timeout`s: the longest that the suspicion keeps a node on which the scheduler lists no job.
const LONGEST_SUSPICION: u32 = 36;

/// Further boot timeouts for instances that may have joined while no daemon watched, when the cluster shows none of ours.
/// They may never have joined, or they may be at work behind a faulty listing.
const BOOT_EXTENSION: u32 = 5;

/// The nodes on which the queue shows running jobs.
fn hosts(queue: &Queue) -> FxHashSet<&Name> {
    queue.running.iter().flat_map(|job| &job.on).collect()
}

#[derive(Default)]
pub(crate) struct Outages {
    /// When the newest node that has run a job was created. An outage that began before is not the controller's.
    newest_worker: Time,
    /// Jobs wait for room under a cap.
    pub is_cap_binding: bool,
}

impl Outages {
    /// Takes in a node that a listing has just told of.
    pub fn note(&mut self, node: &Node) {
        if node.trial.has_had_job {
            self.newest_worker = self.newest_worker.max(node.record.created);
        }
    }

    pub fn review(&mut self, state: &mut State, has_one_recovered: bool) {
        let outages = state.ledger.eventful().filter_map(|(id, node)| Some((node.outage()?.seen, id, node.outage()?)));
        let mut down: Vec<(Time, NodeId, Outage)> = outages.collect();
        if down.is_empty() {
            return;
        }
        down.sort_by_key(|(seen, ..)| *seen);
        let (queue, now) = (state.queue.clone(), state.now);
        let (hosts, window) = (hosts(&queue), state.settings.rules.scaling.down_timeout.saturating_mul(TOGETHER));
        let pool = state.ledger.nodes().filter(|node| matches!(node.life, Life::InService { .. })).count();
        // If dead nodes fill a cap, no node can join to refute the suspicion unless one of them goes.
        let mut needs_room = self.is_cap_binding && pool == state.ledger.len();
        for &(seen, id, mut outage) in &down {
            let before = |time: Time| down.partition_point(|(other, ..)| *other < time);
            let together = before(seen + window) - before(seen - window);
            if together >= MANY || (together >= 2 && 2 * together >= pool) {
                outage.with_others = true;
            } else if outage.with_others && has_one_recovered {
                (outage.since, outage.with_others) = (now, false);
            }
            let node = &state.ledger[id];
            let has_job = node.live_jobs() > 0 || (hosts.contains(node.name()) && !node.in_cluster.jobs_have_ended);
            let is_refuted = node.record.down.is_some_and(|down| self.newest_worker > down.began);
            let is_too_long =
                now >= outage.since + state.settings.rules.scaling.down_timeout.saturating_mul(LONGEST_SUSPICION);
            outage.is_suspect =
                outage.with_others && (has_job || !(is_refuted || is_too_long || std::mem::take(&mut needs_room)));
            state.change(id, |node| {
                node.set_outage(Some(outage));
                if has_job {
                    node.note_work_while_down();
                }
            });
        }
    }
}

/// A listing that lacks a node at its boot deadline may be the one at fault.
pub(crate) fn doubt_failed_boots(state: &mut State, paired: &Paired<'_>, began: Time) {
    let timeout = state.settings.rules.scaling.boot_timeout;
    let is_overdue = |&(id, node): &(NodeId, &Node)| {
        matches!(node.life, Life::Booting { since, .. } if began >= since + timeout) && !paired.is_up(id)
    };
    let overdue: Vec<NodeId> = state.ledger.eventful().filter(is_overdue).map(|(id, _)| id).collect();
    if overdue.is_empty() {
        return;
    }
    let queue = state.queue.clone();
    let hosts = hosts(&queue);
    let is_listing_suspect = !paired.is_any_up();
    for id in overdue {
        let node = &state.ledger[id];
        if hosts.contains(node.name()) {
            state.change(id, |node| node.join_by_queue());
        } else if is_listing_suspect && node.may_work_unseen(timeout) {
            state.change(id, |node| node.extend_boot_deadline(timeout.saturating_mul(BOOT_EXTENSION)));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::ClusterNodeState;
    use crate::fixtures::*;

    #[test]
    fn one_node_of_two_is_not_many() {
        let mut state = state();
        let [node, _] = ["a", "b"].map(|name| ready(&mut state, name));
        show(&mut state, node, ClusterNodeState::Down, 1);
        Outages::default().review(&mut state, false);
        assert!(!state.ledger[node].outage().unwrap().is_suspect);
    }

    #[test]
    fn three_nodes_down_are_a_mass_outage_and_two_of_eight_are_not() {
        let mut state = state();
        let nodes = ["a", "b", "c", "d", "e", "f", "g", "h"].map(|name| ready(&mut state, name));
        for (count, &node) in (1..=3).zip(&nodes) {
            show(&mut state, node, ClusterNodeState::Down, 1);
            Outages::default().review(&mut state, false);
            assert_eq!(state.ledger[nodes[0]].outage().unwrap().with_others, count == 3);
        }
    }
}
