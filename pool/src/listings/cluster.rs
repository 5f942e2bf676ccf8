//! Takes in the cluster's queue and nodes, and pairs the nodes with the ledger.

use std::sync::Arc;

use nodetide_planner::{ForeignNode, Name, Planner, Queue, Time};

use super::changes::LastListing;
use super::{Listing, NodeListing};
use crate::node::{Life, Node, NodeId};
use crate::outages::Outages;
use crate::pool::would_lose_sight;
use crate::state::State;
use crate::{ClusterNode, ClusterNodeState, DaemonError, Opening, naming, outages};

#[derive(Default)]
pub(crate) struct ClusterListings {
    /// The latest listing of the nodes that is yet to be taken in.
    pub pending: Option<Listing<NodeListing>>,
    /// Open nodes that are not ours.
    pub foreign: Vec<ForeignNode>,
    /// Nodes that joined open, of which the scheduler has yet to be told.
    pub to_greet: Vec<Opening>,
    pub outages: Outages,
    /// As of the last listing that was taken in.
    gaps: u64,
    last: LastListing,
}

/// Returns whether there is anything new to plan for.
pub(crate) fn take_queue(state: &mut State, planner: &mut Planner, listing: Listing<Arc<Queue>>) -> bool {
    let (queue, sources, now) = (state.pairing.rename_queue(listing.value), &mut state.sources, state.now);
    let is_first = sources.queue.take_in(listing.began);
    let was_awaited = sources.sync_queue(listing.began);
    if !is_first && queue == state.queue {
        return was_awaited;
    }
    if queue != state.queue {
        sources.queue_changed = now;
    }
    if was_awaited {
        sources.nodes.need_after(now.just_after());
    } else if !queue.waiting.is_empty() || state.settings.polling.nodes.is_none() {
        sources.await_nodes(now);
    }
    planner.observe_queue(queue.clone(), now);
    state.queue = queue;
    true
}

impl ClusterListings {
    /// Returns whether there was one.
    pub fn take_in(&mut self, state: &mut State, planner: &mut Planner) -> Result<bool, DaemonError> {
        let Some(Listing { began, value }) = self.pending.take_if(|_| !state.sources.defers_nodes()) else {
            return Ok(false);
        };
        let is_first = state.sources.nodes.take_in(began);
        take_identity(state, value.identity)?;
        // Time in which the nodes could not be listed is not time in which we watched one be down or fail to join.
        if std::mem::replace(&mut self.gaps, state.sources.nodes.status.gaps) != self.gaps {
            state.tombstones.restart_deadlines(state.now);
            state.change_all(|_| true, |node| node.restart_deadline());
        }
        let (nodes, are_names_new) =
            state.pairing.rename_nodes(&value.nodes, &state.ledger, &state.tombstones, state.now);
        if are_names_new && !state.queue.running.is_empty() {
            state.queue = state.pairing.rename_queue_again();
            planner.observe_queue(state.queue.clone(), state.now);
        }
        let has_less_room = self.pair(state, planner, &nodes, began);
        if is_first && state.sources.has_strays {
            let lags = state.settings.clouds.iter().map(|cloud| cloud.listing_lag);
            state.sources.wait_out_lag(state.started + lags.max().unwrap_or_default());
        }
        state.tombstones.take_expired(state.now).into_iter().for_each(|name| state.recorder.remove(name));
        state.sources.sync_nodes(began, has_less_room, !state.queue.waiting.is_empty(), state.now);
        Ok(true)
    }

    /// Returns whether jobs may have started since the last listing.
    fn pair(&mut self, state: &mut State, planner: &mut Planner, listing: &Arc<Vec<ClusterNode>>, began: Time) -> bool {
        let (paired, mut foreign) = (self.last.pair(listing, &state.ledger), Vec::new());
        state.sources.has_strays = false;
        for &node in &paired.others {
            if !state.tombstones.reappeared(&node.name, began, state.now) {
                state.sources.has_strays |= node.state != ClusterNodeState::Down
                    && (node.is_marked_ours || naming::is_named_for(&state.settings.owner, &node.name));
                if node.state == ClusterNodeState::Open {
                    let ClusterNode { name, jobs, free, features, .. } = node.clone();
                    foreign.push(ForeignNode { name, jobs, free, features });
                }
            }
        }
        let (mut has_less_room, mut has_one_recovered) = (foreign != self.foreign, false);
        self.foreign = foreign;
        outages::doubt_failed_boots(state, &paired, began);
        for &id in &paired.to_review {
            let sighting = state.change(id, |node| node.on_cluster_listing(paired.entry(id), began));
            self.outages.note(&state.ledger[id]);
            has_less_room |= sighting.has_less_room;
            has_one_recovered |= sighting.has_recovered;
            if sighting.has_joined {
                self.on_joined(state, planner, id, began);
            }
        }
        keep_twins(state, listing);
        keep_for_unpaired(state);
        self.outages.review(state, has_one_recovered);
        has_less_room
    }

    fn on_joined(&mut self, state: &mut State, planner: &mut Planner, id: NodeId, began: Time) {
        let node = &state.ledger[id];
        if node.inherited || node.in_cluster.state == Some(ClusterNodeState::Faulty) {
            return;
        }
        planner.observe_boot(began - node.record.created);
        if node.in_cluster.state == Some(ClusterNodeState::Open) {
            self.to_greet.push(node.opening());
        }
    }
}

fn take_identity(state: &mut State, identity: Name) -> Result<(), DaemonError> {
    if let Some(known) = state.cluster_id.as_ref().filter(|known| **known != identity)
        && let Some(node) = state.ledger.nodes().next()
    {
        return Err(would_lose_sight(node.name(), format_args!("for cluster \"{known}\", not \"{identity}\"")));
    }
    state.cluster_id = Some(identity);
    Ok(())
}

/// Any instance that has not joined, and is older than an unpaired node that works, may be the one behind it.
fn keep_for_unpaired(state: &mut State) {
    let busy = state.pairing.unpaired.values().filter(|unpaired| unpaired.is_busy);
    let Some(latest) = busy.map(|unpaired| unpaired.since).max() else { return };
    let is_kept = |node: &Node| matches!(node.life, Life::Booting { .. }) && node.record.created <= latest;
    state.change_eventful(is_kept, |node| node.restart_deadline());
}

/// Either of two instances with one name may be the node, so the second lives for as long as that name works.
fn keep_twins(state: &mut State, listing: &[ClusterNode]) {
    let works = |name: &str| listing.iter().any(|listed| listed.name == name && listed.state != ClusterNodeState::Down);
    let is_kept =
        |node: &Node| matches!(node.life, Life::Booting { .. }) && naming::twin_of(node.name()).is_some_and(works);
    state.change_eventful(is_kept, |node| node.restart_deadline());
}
