//! The free room on the hosts of one size.

use nodetide_planner::Resources;

/// Finds the oldest hosts with room for a need, and passes over runs of full ones at once.
#[derive(Default)]
pub struct Rooms {
    hosts: Vec<usize>,
    /// A binary heap's layout, with the root at 1. Each entry is the most of each resource that is free beneath it.
    most: Vec<Resources>,
}

impl Rooms {
    /// Returns the host's slot. It has no room yet.
    pub fn add(&mut self, host: usize) -> usize {
        let leaves = self.leaves();
        if self.hosts.len() == leaves {
            let wider = (leaves * 2).max(1);
            let mut most = vec![Resources::NONE; wider * 2];
            most[wider..wider + leaves].copy_from_slice(&self.most[leaves..]);
            (1..wider).rev().for_each(|node| most[node] = most[node * 2].max(most[node * 2 + 1]));
            self.most = most;
        }
        self.hosts.push(host);
        self.hosts.len() - 1
    }

    pub fn set(&mut self, slot: usize, mut room: Resources) {
        let mut node = self.leaves() + slot;
        while node > 0 && std::mem::replace(&mut self.most[node], room) != room {
            room = room.max(self.most[node ^ 1]);
            node /= 2;
        }
    }

    pub fn has_room(&self) -> bool {
        self.most.get(1).is_some_and(|most| most.millicpus > 0)
    }

    /// Adds hosts that hold `need` to `found`, until that has `wanted`.
    pub fn find(&self, need: Resources, wanted: usize, found: &mut Vec<usize>) {
        self.search(1, need, wanted, found);
    }

    fn search(&self, node: usize, need: Resources, wanted: usize, found: &mut Vec<usize>) {
        if found.len() == wanted || !self.most[node].holds(need) {
            return;
        }
        match node.checked_sub(self.leaves()) {
            Some(slot) => found.push(self.hosts[slot]),
            None => [node * 2, node * 2 + 1].into_iter().for_each(|child| self.search(child, need, wanted, found)),
        }
    }

    fn leaves(&self) -> usize {
        self.most.len() / 2
    }
}
