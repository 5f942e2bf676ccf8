//! The nodes, sorted by how much there is to do about them, so that a round costs what is going on and not the pool.

use std::collections::BTreeMap;

use nodetide_planner::{NodeKind, NodeReason, Site};
use slotmap::SecondaryMap;

use crate::ClusterNodeState;
use crate::node::{Life, Node, NodeId};

#[derive(Clone, Copy, PartialEq, Eq)]
enum Activity {
    /// It may have a call due, a deadline or an alert.
    Eventful,
    /// It is open and runs jobs, and nothing else is going on.
    Working,
    /// The same, with no CPU to spare, and a plan has seen it so.
    Full(NodeKind),
}

/// Nodes are keyed by the order in which they came.
#[derive(Default)]
pub(crate) struct ActivityIndex {
    of_node: SecondaryMap<NodeId, (u64, Activity)>,
    eventful: BTreeMap<u64, NodeId>,
    not_full: BTreeMap<u64, NodeId>,
    full: Vec<(NodeKind, u32)>,
    added: u64,
}

impl Activity {
    fn of(node: &Node) -> Self {
        let Node { record, in_cloud, in_cluster, .. } = node;
        let is_in_use = matches!(node.life, Life::InService { is_draining: false, task: None, outage: None })
            && in_cluster.state == Some(ClusterNodeState::Open)
            && in_cluster.jobs > 0
            && !(in_cluster.jobs_have_ended || in_cluster.named);
        let is_doubted = in_cloud.look_up_at.or(in_cloud.disputed_since).or(in_cloud.halted_since).is_some();
        let is_to_go = record.order.is_some() || record.rolled_back || in_cloud.is_outdated || node.is_misplaced;
        let is_watched = node.backoff.failures > 0 || (record.is_on_trial && node.trial.has_new_job);
        if !is_in_use || is_doubted || is_to_go || is_watched {
            Self::Eventful
        } else if in_cluster.free.millicpus > 0 || node.reason != (NodeReason::Busy { jobs: in_cluster.jobs }) {
            Self::Working
        } else {
            let (site, allocatable) = (Site { cloud: node.cloud, zone: node.zone }, in_cluster.allocatable);
            Self::Full(NodeKind { site, size: node.size, partition: node.partition, price: node.price(), allocatable })
        }
    }
}

impl ActivityIndex {
    pub fn add(&mut self, id: NodeId, node: &Node) {
        self.added += 1;
        self.insert(id, self.added, Activity::of(node));
    }

    pub fn update(&mut self, id: NodeId, node: &Node) {
        let ((place, before), activity) = (self.of_node[id], Activity::of(node));
        if activity != before {
            self.remove(id);
            self.insert(id, place, activity);
        }
    }

    fn insert(&mut self, id: NodeId, place: u64, activity: Activity) {
        self.of_node.insert(id, (place, activity));
        self.eventful.extend((activity == Activity::Eventful).then_some((place, id)));
        match activity {
            Activity::Full(kind) => match self.full.iter_mut().find(|(known, _)| *known == kind) {
                Some((_, count)) => *count += 1,
                None => self.full.push((kind, 1)),
            },
            Activity::Eventful | Activity::Working => drop(self.not_full.insert(place, id)),
        }
    }

    pub fn remove(&mut self, id: NodeId) {
        let Some((place, activity)) = self.of_node.remove(id) else { return };
        self.eventful.remove(&place);
        self.not_full.remove(&place);
        if let Activity::Full(kind) = activity {
            self.full.retain_mut(|(known, count)| {
                *count -= u32::from(*known == kind);
                *count > 0
            });
        }
    }

    /// Oldest first.
    pub fn eventful(&self) -> impl ExactSizeIterator<Item = NodeId> {
        self.eventful.values().copied()
    }

    /// Oldest first.
    pub fn not_full(&self) -> impl ExactSizeIterator<Item = NodeId> {
        self.not_full.values().copied()
    }

    pub fn full(&self) -> &[(NodeKind, u32)] {
        &self.full
    }

    /// It is in the ledger, and is not eventful.
    pub fn is_working(&self, id: NodeId) -> bool {
        self.of_node.get(id).is_some_and(|(_, activity)| !matches!(activity, Activity::Eventful))
    }

    pub fn sort_oldest_first(&self, ids: &mut [NodeId]) {
        ids.sort_by_key(|&id| self.of_node[id].0);
    }
}

#[cfg(test)]
mod tests {
    use nodetide_planner::{Order, Resources};

    use super::*;
    use crate::ClusterNode;
    use crate::fixtures::*;

    #[test]
    fn a_full_node_is_only_counted_once_a_plan_has_seen_it_and_until_anything_happens_to_it() {
        let mut state = state();
        let (id, now) = (ready(&mut state, "a"), state.now);
        let full = ClusterNode::new("a".into(), ClusterNodeState::Open, 1, Resources::NONE);
        let counts = |index: &ActivityIndex| (index.eventful().len(), index.not_full().len(), index.full().len());
        state.change(id, |node| (node.on_cluster_listing(Some(&full), now), node.note_jobs(Vec::new())));
        assert_eq!(counts(state.ledger.activity()), (0, 1, 0));
        state.change(id, |node| node.set_reason(NodeReason::Busy { jobs: 1 }));
        assert_eq!(counts(state.ledger.activity()), (0, 0, 1));
        state.change(id, |node| node.order(Some(Order::Drain), false));
        assert_eq!(counts(state.ledger.activity()), (1, 1, 0));
    }
}
