//! First fit, indexed so that a pass looks only at what could have changed.

mod line;
mod rooms;

use std::cmp::Reverse;
use std::collections::{BTreeSet, BinaryHeap};
use std::sync::Arc;

use nodetide_planner::{Money, Resources, Shape, Size, Time};
use rustc_hash::FxHashMap;

use line::Line;
use rooms::Rooms;

/// A job's place in the queue: its priority, then when it was submitted, then its index.
pub type Turn = (Reverse<i64>, Time, usize);
const FIRST_TURN: Turn = (Reverse(i64::MAX), Time::from_millis(0), 0);

pub struct Host {
    size: Arc<Size>,
    /// Which of equally priced sizes is filled first.
    rank: usize,
    slot: usize,
    is_open: bool,
    pub free: Resources,
    pub jobs: u32,
}

#[derive(Default)]
pub struct Scheduler {
    hosts: Hosts,
    /// By shape, with the memory left out.
    lines: FxHashMap<Shape, Waiting>,
    /// Hosts that gained room since the last pass.
    gained: Vec<usize>,
    has_arrivals: bool,
}

#[derive(Default)]
struct Waiting {
    line: Line,
    /// The most memory that a job asks for which has come since the last pass.
    arrived: Option<u32>,
}

#[derive(Default)]
struct Hosts {
    all: Vec<Host>,
    by_rank: FxHashMap<usize, (Arc<Size>, Rooms)>,
    /// The price and rank of each size that has an open host with a CPU to spare.
    roomy: BTreeSet<(Money, usize)>,
}

fn with_memory(shape: &Shape, memory_mib: u32) -> Shape {
    Shape { need: Resources { memory_mib, ..shape.need }, ..shape.clone() }
}

impl Scheduler {
    pub fn add_host(&mut self, size: Arc<Size>, rank: usize) {
        let Hosts { all, by_rank, .. } = &mut self.hosts;
        let slot = by_rank.entry(rank).or_insert_with(|| (size.clone(), Rooms::default())).1.add(all.len());
        all.push(Host { free: size.capacity, size, rank, slot, is_open: false, jobs: 0 });
    }

    pub fn host(&self, host: usize) -> &Host {
        &self.hosts.all[host]
    }

    pub fn set_open(&mut self, host: usize, is_open: bool) {
        self.hosts.edit(host, |host| host.is_open = is_open);
        self.gained.extend(is_open.then_some(host));
    }

    /// The job must ask for some CPU.
    pub fn enqueue(&mut self, turn: Turn, shape: &Shape) {
        let waiting = self.lines.entry(with_memory(shape, 0)).or_default();
        waiting.line.insert(turn, shape.need.memory_mib);
        waiting.arrived = waiting.arrived.max(Some(shape.need.memory_mib));
        self.has_arrivals = true;
    }

    pub fn vacate(&mut self, index: usize, shape: &Shape) {
        self.hosts.edit(index, |host| {
            host.jobs -= 1;
            host.free = if host.jobs == 0 { host.size.capacity } else { host.free + shape.need };
        });
        self.gained.push(index);
    }

    /// The jobs that start now, each with its hosts.
    pub fn pass(&mut self) -> Vec<(Turn, Vec<usize>)> {
        if self.gained.is_empty() && !self.has_arrivals {
            return Vec::new();
        }
        // A job that found no room before can start only on a host that has gained some.
        let gained = || self.gained.iter().map(|&host| &self.hosts.all[host]).filter(|host| host.is_open);
        let mut hopeful: Vec<(&Shape, &mut Line, u32)> = Vec::new();
        for (shape, Waiting { line, arrived }) in &mut self.lines {
            let suited = gained().filter(|host| host.free.holds(shape.need) && !(shape.exclusive && host.jobs > 0));
            let most_memory = suited.map(|host| host.free.memory_mib).max().max(arrived.take());
            hopeful.extend(most_memory.map(|most| (shape, line, most)));
        }
        let head = |line: &Line, most: u32, place: usize| Some(Reverse((line.first_within(most)?, place)));
        let mut heads: BinaryHeap<_> =
            hopeful.iter().enumerate().filter_map(|(place, (_, line, most))| head(line, *most, place)).collect();
        let mut started = Vec::new();
        while let Some(Reverse(((turn, memory), place))) = heads.pop() {
            let (shape, line, most) = &mut hopeful[place];
            match self.hosts.take_room(&with_memory(shape, memory)) {
                Some(hosts) => {
                    line.remove(turn, memory);
                    started.push((turn, hosts));
                }
                None if memory == 0 => continue,
                // Room only shrinks during a pass, so no job of this line that asks for as much will start.
                None => *most = memory - 1,
            }
            heads.extend(head(line, *most, place));
        }
        self.lines.retain(|_, waiting| !waiting.line.is_empty());
        self.gained.clear();
        self.has_arrivals = false;
        started
    }
}

impl Hosts {
    fn take_room(&mut self, shape: &Shape) -> Option<Vec<usize>> {
        let (mut found, wanted) = (Vec::new(), shape.nodes as usize);
        let sizes = self.roomy.iter().map(|(_, rank)| &self.by_rank[rank]);
        sizes.filter(|(size, _)| size.fits(shape)).find(|(size, rooms)| {
            rooms.find(if shape.exclusive { size.capacity } else { shape.need }, wanted, &mut found);
            found.len() == wanted
        })?;
        for &index in &found {
            self.edit(index, |host| {
                host.jobs += 1;
                host.free = if shape.exclusive { Resources::NONE } else { host.free - shape.need };
            });
        }
        Some(found)
    }

    fn edit(&mut self, index: usize, edit: impl FnOnce(&mut Host)) {
        let host = &mut self.all[index];
        edit(host);
        let Some((size, rooms)) = self.by_rank.get_mut(&host.rank) else { return };
        rooms.set(host.slot, if host.is_open && host.free.millicpus > 0 { host.free } else { Resources::NONE });
        if rooms.has_room() {
            self.roomy.insert((size.price, host.rank));
        } else {
            self.roomy.remove(&(size.price, host.rank));
        }
    }
}
