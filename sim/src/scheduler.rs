//! First fit, indexed so that a pass looks only at what could have changed.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet, BinaryHeap};
use std::sync::Arc;

use nodetide_planner::{Money, Resources, Shape, Size, Time};
use rustc_hash::FxHashMap;

/// A job's place in the queue: its priority, then when it was submitted, then its index.
pub type Turn = (Reverse<i64>, Time, usize);

/// Hosts are filled by price, and then by their size's rank.
type Tier = (Money, usize);

pub struct Host {
    size: Arc<Size>,
    /// Which of equally priced sizes is filled first.
    rank: usize,
    is_open: bool,
    pub free: Resources,
    pub jobs: u32,
}

impl Host {
    fn tier(&self) -> Tier {
        (self.size.price, self.rank)
    }

    fn takes(&self, shape: &Shape) -> bool {
        self.free.holds(shape.need) && !(shape.exclusive && self.jobs > 0)
    }
}

#[derive(Default)]
struct Line {
    turns: BTreeSet<Turn>,
    /// The last pass found no room for this shape.
    is_stuck: bool,
}

#[derive(Default)]
pub struct Scheduler {
    hosts: Vec<Host>,
    /// Open hosts with a CPU to spare, size by size from the cheapest.
    roomy: BTreeMap<Tier, BTreeSet<usize>>,
    /// Hosts that gained room since the last pass.
    gained: Vec<usize>,
    lines: FxHashMap<Shape, Line>,
    has_new_line: bool,
}

impl Scheduler {
    pub fn add_host(&mut self, size: Arc<Size>, rank: usize) {
        self.hosts.push(Host { free: size.capacity, size, rank, is_open: false, jobs: 0 });
    }

    pub fn host(&self, host: usize) -> &Host {
        &self.hosts[host]
    }

    pub fn set_open(&mut self, host: usize, is_open: bool) {
        self.hosts[host].is_open = is_open;
        self.index(host);
        self.gained.push(host);
    }

    pub fn enqueue(&mut self, turn: Turn, shape: &Shape) {
        let line = self.lines.entry(shape.clone()).or_default();
        line.turns.insert(turn);
        self.has_new_line |= !line.is_stuck;
    }

    pub fn vacate(&mut self, index: usize, shape: &Shape) {
        let host = &mut self.hosts[index];
        host.jobs -= 1;
        host.free = if host.jobs == 0 { host.size.capacity } else { host.free + shape.need };
        self.index(index);
        self.gained.push(index);
    }

    /// The jobs that start now, each with its hosts.
    pub fn pass(&mut self) -> Vec<(Turn, Vec<usize>)> {
        if self.gained.is_empty() && !self.has_new_line {
            return Vec::new();
        }
        let mut lines = std::mem::take(&mut self.lines);
        let mut hopeful: Vec<_> =
            lines.iter_mut().filter(|(shape, line)| !line.is_stuck || self.has_gained(shape)).collect();
        let first = |line: &Line, place| line.turns.first().map(|&turn| Reverse((turn, place)));
        let mut heads: BinaryHeap<_> =
            hopeful.iter().enumerate().filter_map(|(place, (_, line))| first(line, place)).collect();
        // Room only shrinks during a pass, so each line searches on from where it last found some.
        let (mut started, mut resume) = (Vec::new(), vec![(Tier::default(), 0); hopeful.len()]);
        while let Some(Reverse((turn, place))) = heads.pop() {
            let (shape, line) = &mut hopeful[place];
            match self.take_room(shape, resume[place]) {
                Some(hosts) => {
                    resume[place] = (self.hosts[hosts[0]].tier(), hosts[0]);
                    line.turns.pop_first();
                    heads.extend(first(line, place));
                    started.push((turn, hosts));
                }
                None => line.is_stuck = true,
            }
        }
        lines.retain(|_, line| !line.turns.is_empty());
        self.lines = lines;
        self.gained.clear();
        self.has_new_line = false;
        started
    }

    fn has_gained(&self, shape: &Shape) -> bool {
        self.gained.iter().any(|&host| self.hosts[host].is_open && self.hosts[host].takes(shape))
    }

    fn take_room(&mut self, shape: &Shape, (first_tier, first_host): (Tier, usize)) -> Option<Vec<usize>> {
        let is_suited = |hosts: &BTreeSet<usize>| hosts.first().is_some_and(|&host| self.hosts[host].size.fits(shape));
        let tiers = self.roomy.range(first_tier..).filter(|(_, hosts)| is_suited(hosts));
        let candidates =
            tiers.flat_map(|(tier, hosts)| hosts.range(if *tier == first_tier { first_host } else { 0 }..)).copied();
        let hosts: Vec<usize> =
            candidates.filter(|&host| self.hosts[host].takes(shape)).take(shape.nodes as usize).collect();
        if hosts.len() < shape.nodes as usize {
            return None;
        }
        for &index in &hosts {
            let host = &mut self.hosts[index];
            host.jobs += 1;
            host.free = if shape.exclusive { Resources::NONE } else { host.free - shape.need };
            self.index(index);
        }
        Some(hosts)
    }

    fn index(&mut self, index: usize) {
        let host = &self.hosts[index];
        let key = host.tier();
        let peers = self.roomy.entry(key).or_default();
        if host.is_open && host.free.millicpus > 0 {
            peers.insert(index);
        } else {
            peers.remove(&index);
        }
        if peers.is_empty() {
            self.roomy.remove(&key);
        }
    }
}
