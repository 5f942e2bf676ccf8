//! Takes in the cluster's queue and nodes, and pairs the nodes with the ledger.

use std::time::Duration;

use nodetide_planner::{ForeignNode, Queue, Time};

use super::Daemon;
use crate::ledger::{Progress, Task, Verb};
use crate::{DaemonError, NodeState, naming};
use nodetide_pool::{ClusterNode, ClusterNodeState, Opening};

/// The queue and the nodes are two listings, not one picture. Bought on a mismatch, a node is wasted: a job that has
/// started may still be listed as waiting, or the room that a job has left may not be listed yet. So a change in one
/// is followed by a look at the other, and nothing is bought in between.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Agreement {
    Reached,
    /// For a listing begun at or after this.
    AwaitsNodes(Time),
    AwaitsQueue(Time),
}

impl Agreement {
    /// Other decisions wait this long too, which saves a pass on half of the picture.
    const PATIENCE: Duration = Duration::from_secs(1);

    pub fn holds_passes_until(self) -> Option<Time> {
        match self {
            Self::Reached => None,
            Self::AwaitsNodes(since) | Self::AwaitsQueue(since) => Some(since + Self::PATIENCE),
        }
    }
}

impl Daemon {
    /// Returns whether there is anything new to think about.
    pub(super) fn take_queue(&mut self) -> bool {
        let is_first = self.feeds.queue.began.is_none();
        let Some((began, queue)) = self.feeds.queue.take() else { return false };
        let has_changed = is_first || queue != *self.planner.queue();
        let was_awaited = matches!(self.agreement, Agreement::AwaitsQueue(since) if began >= since);
        if was_awaited {
            self.agreement = Agreement::Reached;
        }
        if has_changed {
            let is_worth_a_look = !queue.waiting.is_empty() || self.settings.polling.nodes.is_none();
            if !is_first || *queue != Queue::default() {
                self.queue_changed = self.now;
            }
            self.planner.observe_queue(queue, self.now);
            if was_awaited {
                self.feeds.nodes.want_at(self.now.just_after());
            } else if is_worth_a_look {
                self.await_nodes();
            }
        }
        has_changed || was_awaited
    }

    pub(super) fn await_nodes(&mut self) {
        self.feeds.nodes.want_at(self.now.just_after());
        if self.agreement == Agreement::Reached {
            self.agreement = Agreement::AwaitsNodes(self.now.just_after());
        }
    }

    pub(super) fn take_nodes(&mut self) -> Result<bool, DaemonError> {
        // On a busy cluster every listing of the nodes is news, and would put off the agreement for ever.
        if let Agreement::AwaitsQueue(since) = self.agreement
            && self.feeds.queue.post.in_flight.get().is_some_and(|began| began >= since)
            && !self.feeds.queue.post.has_failed()
        {
            return Ok(false);
        }
        let is_first = self.feeds.nodes.began.is_none();
        let Some((began, roster)) = self.feeds.nodes.take() else { return Ok(false) };
        self.take_identity(roster.identity)?;
        if self.feeds.nodes.post.take_lapse() {
            self.restart_watches();
        }
        let has_room_shrunk = self.pair(&roster.nodes, began);
        if is_first && self.has_strays {
            (0..self.clouds.len()).for_each(|cloud| self.wait_out_lag(cloud));
        }
        for name in self.tombs.take_expired(self.now) {
            self.outlets.recorder.remove(name);
        }
        match self.agreement {
            Agreement::AwaitsNodes(since) if began < since => {}
            _ if has_room_shrunk && !self.planner.queue().waiting.is_empty() => {
                self.agreement = Agreement::AwaitsQueue(self.now.just_after());
            }
            Agreement::AwaitsNodes(_) => self.agreement = Agreement::Reached,
            Agreement::AwaitsQueue(_) | Agreement::Reached => {}
        }
        self.room_shrank_unseen |= has_room_shrunk && matches!(self.agreement, Agreement::AwaitsNodes(_));
        Ok(true)
    }

    /// Returns whether jobs may have started since the last listing.
    fn pair(&mut self, listing: &[ClusterNode], began: Time) -> bool {
        let mut has_room_shrunk = std::mem::take(&mut self.room_shrank_unseen);
        let mut paired: Vec<Option<&ClusterNode>> = vec![None; self.ledger.len()];
        let mut foreign = Vec::new();
        self.has_strays = false;
        for node in listing {
            if let Some(index) = self.ledger.find(&node.name) {
                paired[index] = Some(node);
            } else if !self.tombs.haunts(&node.name, began, self.now) {
                self.has_strays |=
                    node.state != ClusterNodeState::Down && naming::is_named_for(&self.settings.owner, &node.name);
                if node.state == ClusterNodeState::Open {
                    let ClusterNode { name, jobs, free, features, .. } = node.clone();
                    foreign.push(ForeignNode { name, jobs, free, features });
                }
            }
        }
        has_room_shrunk |= foreign != self.foreign;
        self.foreign = foreign;
        self.doubt_failed_boots(&paired, began);
        for (index, listed) in paired.iter().enumerate() {
            has_room_shrunk |= self.update_member(index, *listed, began);
        }
        self.keep_twins(listing);
        self.review_outages();
        has_room_shrunk
    }

    /// Either of two instances with one name may be the node, so the second lives for as long as that name works.
    fn keep_twins(&mut self, listing: &[ClusterNode]) {
        for (node, entry) in self.ledger.nodes.iter().zip(&mut self.ledger.entries) {
            if entry.state == NodeState::Booting
                && let Some(original) = naming::twin_of(&node.name)
                && listing.iter().any(|listed| listed.name == original && listed.state != ClusterNodeState::Down)
            {
                entry.since = self.now;
            }
        }
    }

    fn update_member(&mut self, index: usize, listed: Option<&ClusterNode>, began: Time) -> bool {
        let entry = &mut self.ledger.entries[index];
        entry.listed = listed.map(|listed| listed.state);
        let living = listed.filter(|listed| listed.state != ClusterNodeState::Down);
        match (entry.state, living) {
            (NodeState::Booting, _) if living.is_some() || listed.is_some_and(|listed| listed.jobs > 0) => {
                self.join(index, began)
            }
            (NodeState::Ready | NodeState::Draining, _) => {}
            (NodeState::Destroying, Some(living)) if self.spare_from_teardown(index, living) => {}
            // The scheduler may yet refuse to release it, and then its room counts again.
            (NodeState::Destroying, Some(living)) => return self.update_load(index, living),
            _ => return false,
        }
        self.confirm_gate(index, began);
        match living {
            Some(living) => self.update_load(index, living),
            None => self.note_outage(index, listed.map_or(0, |listed| listed.jobs)),
        }
    }

    fn join(&mut self, index: usize, began: Time) {
        let (created, entry) = (self.ledger.nodes[index].created, &mut self.ledger.entries[index]);
        entry.joined = true;
        let (listed, inherited) = (entry.listed, entry.inherited);
        self.ledger.nodes[index].idle_since = self.now;
        if listed == Some(ClusterNodeState::Faulty) {
            self.note_boot_failure(index);
        } else if !inherited {
            self.planner.observe_boot(began - created);
            self.supply.boot_succeeded(self.size_key(index), created);
        }
        if !self.ledger.entries[index].seen_in_cloud {
            // Only an instance that has been listed can be seen to go within `listing_lag`.
            let (cloud, accepted) = (self.ledger.nodes[index].cloud, self.ledger.entries[index].accepted);
            if self.now < accepted + self.settings.clouds[cloud].listing_lag {
                self.feeds.clouds[cloud].want_at(self.now);
            }
        }
        if listed == Some(ClusterNodeState::Open) && !inherited {
            self.to_greet.push(self.opening(index));
        }
        self.enter(index, NodeState::Ready, "it has joined the cluster");
    }

    pub(super) fn opening(&self, index: usize) -> Opening {
        let (node, entry) = (&self.ledger.nodes[index], &self.ledger.entries[index]);
        Opening { name: node.name.clone(), instance: entry.instance.clone().unwrap_or_default(), price: node.price }
    }

    /// A listing begun after an open or a drain was answered is the truth. If it did not take, the planner asks again.
    fn confirm_gate(&mut self, index: usize, began: Time) {
        let entry = &mut self.ledger.entries[index];
        let is_ours_to_change = matches!(entry.listed, Some(ClusterNodeState::Open | ClusterNodeState::Drained));
        match entry.task {
            Some(Task { verb, progress: Progress::Answered(at) }) if began > at => {
                let asked = if verb == Verb::Open { ClusterNodeState::Open } else { ClusterNodeState::Drained };
                entry.task = None;
                if entry.listed == Some(asked) {
                    entry.backoff = Default::default();
                } else {
                    self.back_off(index, None);
                }
            }
            Some(Task { progress: Progress::Due, .. }) if !is_ours_to_change => entry.task = None,
            _ => {}
        }
        let entry = &self.ledger.entries[index];
        if entry.state == NodeState::Draining
            && entry.task.is_none()
            && entry.listed == Some(ClusterNodeState::Open)
            && entry.backoff.failures == 0
        {
            self.enter(index, NodeState::Ready, "the cluster shows it open again");
        }
    }

    fn update_load(&mut self, index: usize, listed: &ClusterNode) -> bool {
        let (node, entry) = (&mut self.ledger.nodes[index], &mut self.ledger.entries[index]);
        let has_room_shrunk = listed.jobs > node.jobs || (listed.jobs > 0 && !listed.free.holds(node.free));
        if node.jobs > 0 || entry.outage.is_some() {
            node.idle_since = self.now;
        }
        node.idle_listings = if listed.jobs == 0 { node.idle_listings.saturating_add(1) } else { 0 };
        (node.jobs, node.free, node.named) = (listed.jobs, listed.free, listed.named);
        node.untried &= listed.jobs == 0 && listed.state != ClusterNodeState::Open;
        node.features.clone_from(&listed.features);
        self.has_outage_ended |= entry.outage.take().is_some();
        has_room_shrunk
    }
}
