//! Every node that counts against the caps, from before its create is sent until it is confirmed gone.

use std::ops::Index;

use nodetide_planner::{Money, Name, Time};
use rustc_hash::FxHashMap;
use slotmap::SlotMap;

use crate::Settings;
use crate::node::{Node, NodeId, Transition};

#[derive(Default)]
pub(crate) struct Ledger {
    nodes: SlotMap<NodeId, Node>,
    /// Oldest first. It may still hold the ids of some that were removed.
    order: Vec<NodeId>,
    by_name: FxHashMap<Name, NodeId>,
    total_price: Money,
}

impl Ledger {
    pub fn add(&mut self, node: Node) -> NodeId {
        self.total_price += node.price();
        let name = node.name().clone();
        let id = self.nodes.insert(node);
        self.order.push(id);
        self.by_name.insert(name, id);
        id
    }

    pub fn remove(&mut self, id: NodeId) {
        let Some(node) = self.nodes.remove(id) else { return };
        self.total_price -= node.price();
        self.by_name.remove(node.name());
        if self.order.len() > self.nodes.len() + self.nodes.len() / 4 {
            self.order.retain(|&id| self.nodes.contains_key(id));
        }
    }

    /// The only way to change a node.
    pub fn transition<'a>(&'a mut self, id: NodeId, now: Time, settings: &'a Settings) -> Transition<'a> {
        Transition::new(&mut self.nodes[id], now, settings)
    }

    pub fn find(&self, name: &str) -> Option<NodeId> {
        self.by_name.get(name).copied()
    }

    pub fn len(&self) -> usize {
        self.nodes.len()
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
