//! What is new in a listing of the cluster's nodes. A node that works and is listed as before needs no second look.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use crate::ledger::Ledger;
use crate::node::NodeId;
use crate::{ClusterNode, ClusterNodeState};

/// The last listing, and our node for each of its entries.
#[derive(Default)]
pub(super) struct LastListing {
    nodes: Arc<Vec<ClusterNode>>,
    ids: Vec<Option<NodeId>>,
}

/// A listing, paired with the ledger.
#[derive(Default)]
pub(crate) struct Paired<'a> {
    /// Our nodes that it may have news of, oldest first.
    pub to_review: Vec<NodeId>,
    /// Its entries for those. The rest of them are missing from it.
    entries: FxHashMap<NodeId, &'a ClusterNode>,
    /// Its entries that are no node of ours.
    pub others: Vec<&'a ClusterNode>,
    has_unchanged: bool,
}

impl LastListing {
    /// It is one scan where the entries keep their order, and new ones come last.
    pub fn pair<'a>(&mut self, listing: &'a Arc<Vec<ClusterNode>>, ledger: &Ledger) -> Paired<'a> {
        let (activity, mut paired) = (ledger.activity(), Paired::default());
        let mut before = self.nodes.iter().zip(self.ids.iter().map(|id| id.filter(|&id| activity.is_working(id))));
        let mut ids = Vec::with_capacity(listing.len());
        for entry in listing.iter() {
            let unchanged = loop {
                let Some((old, working)) = before.next() else { break None };
                if working.is_some() && old == entry {
                    break working;
                }
                paired.to_review.extend(working);
                if old.name == entry.name {
                    break None;
                }
            };
            paired.has_unchanged |= unchanged.is_some();
            ids.push(unchanged.or_else(|| paired.add(entry, ledger)));
        }
        paired.to_review.extend(before.filter_map(|(_, working)| working).chain(activity.eventful()));
        activity.sort_oldest_first(&mut paired.to_review);
        paired.to_review.dedup();
        *self = Self { nodes: listing.clone(), ids };
        paired
    }
}

impl<'a> Paired<'a> {
    fn add(&mut self, entry: &'a ClusterNode, ledger: &Ledger) -> Option<NodeId> {
        let id = ledger.find(&entry.name);
        match id {
            Some(id) => drop(self.entries.insert(id, entry)),
            None => self.others.push(entry),
        }
        id
    }

    pub fn entry(&self, id: NodeId) -> Option<&'a ClusterNode> {
        self.entries.get(&id).copied()
    }

    /// Of a node that is to be reviewed.
    pub fn is_up(&self, id: NodeId) -> bool {
        self.entry(id).is_some_and(|entry| entry.state != ClusterNodeState::Down)
    }

    pub fn is_any_up(&self) -> bool {
        self.has_unchanged || self.entries.keys().any(|&id| self.is_up(id))
    }
}

#[cfg(test)]
mod tests {
    use nodetide_planner::Resources;

    use super::*;
    use crate::fixtures::*;

    #[test]
    fn working_nodes_are_reviewed_when_they_change_move_or_go_missing() {
        let (mut state, mut last) = (state(), LastListing::default());
        let [a, b, c] = ["a", "b", "c"].map(|name| ready(&mut state, name));
        for id in [a, b, c] {
            show(&mut state, id, ClusterNodeState::Open, 1);
            state.change(id, |node| node.note_jobs(Vec::new()));
        }
        let mut review = |entries: &[(&str, u32)]| {
            let entry = |&(name, jobs): &(&str, u32)| {
                ClusterNode::new(name.into(), ClusterNodeState::Open, jobs, Resources::NONE)
            };
            let listing = Arc::new(entries.iter().map(entry).collect());
            let paired = last.pair(&listing, &state.ledger);
            paired.to_review.iter().map(|&id| (id, paired.entry(id).map(|entry| entry.jobs))).collect::<Vec<_>>()
        };
        review(&[("a", 1), ("b", 1), ("c", 1)]);
        assert_eq!(review(&[("a", 1), ("b", 1), ("c", 1)]), []);
        assert_eq!(review(&[("a", 1), ("b", 2), ("c", 1)]), [(b, Some(2))]);
        assert_eq!(review(&[("b", 2), ("a", 1)]), [(a, Some(1)), (c, None)]);
    }
}
