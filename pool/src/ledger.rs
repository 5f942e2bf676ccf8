//! Every node that counts against the caps, from before its create is sent until it is confirmed gone.

use std::ops::Index;
use std::time::Duration;

use nodetide_planner::{Money, Name, Time};
use rustc_hash::FxHashMap;
use slotmap::SlotMap;

use crate::Settings;
use crate::activity::ActivityIndex;
use crate::node::{Node, NodeId, Notice, Transition};

const NODES_PER_SECOND_OF_REST: usize = 50;
const LONGEST_REST: Duration = Duration::from_mins(1);

#[derive(Default)]
pub(crate) struct Ledger {
    nodes: SlotMap<NodeId, Node>,
    /// Oldest first. It may still hold the ids of some that were removed.
    order: Vec<NodeId>,
    by_name: FxHashMap<Name, NodeId>,
    total_price: Money,
    activity: ActivityIndex,
}

impl Ledger {
    pub fn add(&mut self, node: Node) -> NodeId {
        self.total_price += node.price();
        let name = node.name().clone();
        let id = self.nodes.insert(node);
        self.activity.add(id, &self.nodes[id]);
        self.order.push(id);
        self.by_name.insert(name, id);
        id
    }

    pub fn remove(&mut self, id: NodeId) {
        let Some(node) = self.nodes.remove(id) else { return };
        self.total_price -= node.price();
        self.by_name.remove(node.name());
        self.activity.remove(id);
        if self.order.len() > self.nodes.len() + self.nodes.len() / 4 {
            self.order.retain(|&id| self.nodes.contains_key(id));
        }
    }

    /// The only way to change a node.
    pub fn change<T>(
        &mut self,
        id: NodeId,
        now: Time,
        settings: &Settings,
        change: impl FnOnce(&mut Transition<'_>) -> T,
    ) -> (T, Vec<Notice>) {
        let node = &mut self.nodes[id];
        let mut transition = Transition::new(node, now, settings);
        let outcome = (change(&mut transition), transition.notices);
        self.activity.update(id, node);
        outcome
    }

    pub fn activity(&self) -> &ActivityIndex {
        &self.activity
    }

    /// All but the nodes that simply run jobs, oldest first. Work that each round does looks only at these.
    pub fn eventful(&self) -> impl Iterator<Item = (NodeId, &Node)> {
        self.activity.eventful().map(|id| (id, &self.nodes[id]))
    }

    pub fn eventful_nodes(&self) -> impl Iterator<Item = &Node> {
        self.eventful().map(|(_, node)| node)
    }

    pub fn has_busy_node(&self) -> bool {
        self.activity.eventful().len() < self.len() || self.nodes().any(|node| node.jobs() > 0)
    }

    /// The sizes of the nodes that simply run jobs, perhaps repeatedly.
    pub fn working_sizes(&self) -> impl Iterator<Item = usize> {
        let working = self.activity.not_full().filter(|&id| self.activity.is_working(id));
        let full = self.activity.full().iter().map(|(kind, _)| kind.size);
        working.map(|id| self.nodes[id].size).chain(full).flatten()
    }

    pub fn find(&self, name: &str) -> Option<NodeId> {
        self.by_name.get(name).copied()
    }

    pub fn len(&self) -> usize {
        self.nodes.len()
    }

    /// The pause between two runs of work that reads every node and is not urgent. A small pool has none.
    pub fn rest(&self) -> Duration {
        Duration::from_secs((self.len() / NODES_PER_SECOND_OF_REST) as u64).min(LONGEST_REST)
    }

    /// Per hour.
    pub fn total_price(&self) -> Money {
        self.total_price
    }

    /// Oldest first.
    pub fn iter(&self) -> impl Iterator<Item = (NodeId, &Node)> {
        self.order.iter().filter_map(|&id| Some((id, self.nodes.get(id)?)))
    }

    pub fn nodes(&self) -> impl Iterator<Item = &Node> {
        self.iter().map(|(_, node)| node)
    }

    /// For going through nodes while changing them.
    pub fn select(&self, is_wanted: impl Fn(&Node) -> bool) -> Vec<NodeId> {
        self.iter().filter(|(_, node)| is_wanted(node)).map(|(id, _)| id).collect()
    }
}

impl Index<NodeId> for Ledger {
    type Output = Node;

    fn index(&self, id: NodeId) -> &Node {
        &self.nodes[id]
    }
}

#[cfg(test)]
mod tests {
    use crate::fixtures::*;

    #[test]
    fn ids_and_order_outlast_the_removal_of_other_nodes() {
        let mut state = state();
        let [a, b, c] = ["a", "b", "c"].map(|name| request(&mut state, name));
        state.ledger.remove(a);
        let d = request(&mut state, "d");
        assert_eq!(state.ledger.select(|_| true), [b, c, d]);
        assert_eq!((state.ledger.find("a"), state.ledger.find("c")), (None, Some(c)));
        assert_eq!(state.ledger.total_price(), money(3));
    }
}
