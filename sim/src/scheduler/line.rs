//! Waiting jobs that differ only in memory, in which real jobs differ most.

use std::collections::BTreeSet;

use super::Turn;

/// Finds the first job that asks for at most some amount of memory, without passing those that ask for more.
#[derive(Default)]
pub struct Line {
    jobs: BTreeSet<(u32, Turn)>,
    /// A binary trie over the bits of the memory, with its root first. Each node knows the first job beneath it.
    trie: Vec<Node>,
}

#[derive(Clone, Copy, Default)]
struct Node {
    first: Option<(Turn, u32)>,
    /// Zero for none.
    children: [u32; 2],
}

const BITS: usize = u32::BITS as usize;

fn bit(memory: u32, depth: usize) -> usize {
    (memory >> (BITS - 1 - depth)) as usize & 1
}

fn earlier(one: Option<(Turn, u32)>, other: Option<(Turn, u32)>) -> Option<(Turn, u32)> {
    one.into_iter().chain(other).min()
}

impl Line {
    pub fn is_empty(&self) -> bool {
        self.jobs.is_empty()
    }

    pub fn insert(&mut self, turn: Turn, memory: u32) {
        self.jobs.insert((memory, turn));
        self.refresh(memory);
    }

    pub fn remove(&mut self, turn: Turn, memory: u32) {
        self.jobs.remove(&(memory, turn));
        self.refresh(memory);
    }

    /// With its memory.
    pub fn first_within(&self, most: u32) -> Option<(Turn, u32)> {
        let (mut node, mut found) = (self.trie.first()?, None);
        for depth in 0..BITS {
            if node.first.is_none_or(|(_, memory)| memory <= most) {
                break;
            }
            if bit(most, depth) == 1 {
                found = earlier(found, self.child(node, 0).and_then(|less| less.first));
            }
            let Some(next) = self.child(node, bit(most, depth)) else { return found };
            node = next;
        }
        earlier(found, node.first)
    }

    fn child(&self, node: &Node, side: usize) -> Option<&Node> {
        (node.children[side] > 0).then(|| &self.trie[node.children[side] as usize])
    }

    fn refresh(&mut self, memory: u32) {
        if self.trie.is_empty() {
            self.trie.push(Node::default());
        }
        let mut path = [0; BITS + 1];
        for depth in 0..BITS {
            if self.trie[path[depth]].children[bit(memory, depth)] == 0 {
                self.trie[path[depth]].children[bit(memory, depth)] = self.trie.len() as u32;
                self.trie.push(Node::default());
            }
            path[depth + 1] = self.trie[path[depth]].children[bit(memory, depth)] as usize;
        }
        let head = self.jobs.range((memory, super::FIRST_TURN)..).next().filter(|(own, _)| *own == memory);
        let mut first = head.map(|&(_, turn)| (turn, memory));
        for depth in (0..=BITS).rev() {
            if std::mem::replace(&mut self.trie[path[depth]].first, first) == first || depth == 0 {
                return;
            }
            let sibling = self.child(&self.trie[path[depth - 1]], 1 - bit(memory, depth - 1));
            first = earlier(first, sibling.and_then(|sibling| sibling.first));
        }
    }
}
