//! Nodes that are down or have vanished from the cluster, and whether they went alone.

use nodetide_planner::{Name, Queue, Time};
use rustc_hash::FxHashSet;

use super::Daemon;
use crate::NodeState;
use crate::ledger::Outage;
use nodetide_pool::{ClusterNode, ClusterNodeState};

/// This many nodes down at once point to the controller or the network. So does half of a pool of two or more.
const MANY: usize = 3;

/// Further boot timeouts for instances that were found long after their create, when the cluster shows none of ours.
/// They may never have joined, or they may be at work behind a faulty listing.
const REPRIEVE: u32 = 5;

/// The nodes on which the queue shows running jobs.
fn hosts(queue: &Queue) -> FxHashSet<&Name> {
    queue.running.iter().flat_map(|job| &job.on).collect()
}

impl Daemon {
    /// Returns whether the node has only now gone down, which takes its room away.
    pub(super) fn note_outage(&mut self, index: usize, jobs: u32) -> bool {
        let (node, entry) = (&mut self.ledger.nodes[index], &mut self.ledger.entries[index]);
        let is_new = entry.outage.is_none();
        // Nobody saw what a node did while no daemon ran.
        let was_unwatched = entry.inherited && node.idle_listings == 0;
        let outage = entry.outage.get_or_insert(Outage {
            since: self.now,
            had_work: node.jobs > 0 || was_unwatched,
            with_others: false,
        });
        outage.had_work |= jobs > 0;
        (node.jobs, node.idle_listings) = (jobs, 0);
        if is_new {
            let cloud = node.cloud;
            self.feeds.clouds[cloud].want_at(self.now);
        }
        is_new
    }

    pub(super) fn review_outages(&mut self) {
        let down: Vec<usize> = (0..self.ledger.len()).filter(|&index| self.outage(index).is_some()).collect();
        // The cause may last for as long as no node that went down with them has come back.
        let has_one_recovered = std::mem::take(&mut self.has_outage_ended);
        if down.is_empty() {
            return;
        }
        let hosts = hosts(self.planner.queue());
        let pool =
            self.ledger.entries.iter().filter(|entry| matches!(entry.state, NodeState::Ready | NodeState::Draining));
        let pool = pool.count();
        let are_many = down.len() >= MANY || (pool >= 2 && 2 * down.len() >= pool);
        for index in down {
            let Some(outage) = &mut self.ledger.entries[index].outage else { continue };
            outage.had_work |= hosts.contains(&self.ledger.nodes[index].name);
            if are_many {
                outage.with_others = true;
            } else if outage.with_others && has_one_recovered {
                *outage = Outage { since: self.now, with_others: false, ..*outage };
            }
        }
    }

    /// A listing that lacks a node at its boot deadline may be the one at fault.
    pub(super) fn doubt_failed_boots(&mut self, paired: &[Option<&ClusterNode>], began: Time) {
        let timeout = self.settings.rules.scaling.boot_timeout;
        let is_up = |listed: &Option<&ClusterNode>| listed.is_some_and(|listed| listed.state != ClusterNodeState::Down);
        let is_overdue = |&index: &usize| {
            let entry = &self.ledger.entries[index];
            entry.state == NodeState::Booting && began >= entry.since + timeout && !is_up(&paired[index])
        };
        let overdue: Vec<usize> = (0..paired.len()).filter(is_overdue).collect();
        if overdue.is_empty() {
            return;
        }
        let queue = self.planner.queue().clone();
        let hosts = hosts(&queue);
        let is_listing_suspect = overdue.len() >= 2 && !paired.iter().any(is_up);
        for index in overdue {
            let (node, entry) = (&self.ledger.nodes[index], &mut self.ledger.entries[index]);
            if hosts.contains(&node.name) {
                entry.joined = true;
                self.enter(index, NodeState::Ready, "the queue shows jobs running on it");
            } else if is_listing_suspect
                && entry.inherited
                && entry.accepted > node.created + timeout
                && !entry.reprieved
            {
                (entry.reprieved, entry.since) = (true, entry.since + timeout.saturating_mul(REPRIEVE));
            }
        }
    }

    pub(super) fn outage(&self, index: usize) -> Option<Outage> {
        let entry = &self.ledger.entries[index];
        entry.outage.filter(|_| entry.state != NodeState::Destroying)
    }

    /// Time in which the nodes could not be listed is not time in which we watched one be down or fail to join.
    pub(super) fn restart_watches(&mut self) {
        self.tombs.restart_watch(self.now);
        for entry in &mut self.ledger.entries {
            if let Some(outage) = &mut entry.outage {
                outage.since = self.now;
            } else if entry.state == NodeState::Booting {
                entry.since = entry.since.max(self.now);
            }
        }
    }
}
