//! The room on all nodes, and which jobs have been given it.

use rustc_hash::FxHashSet;

use super::rooms::Rooms;
use super::triage::Triage;
use super::{Context, Memory};
use crate::room::{Readiness, Room};
use crate::stalls::Offer;
use crate::{Host, Node, Place, Resources, Stage};

/// What the queue needs one of our nodes for. `row` is the job's.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Use {
    /// Triage has settled it.
    Unavailable,
    Unclaimed,
    /// Unclaimed, and drained to keep small jobs off it.
    Guarded,
    Claimed {
        row: u32,
        /// Some of the job's other nodes are not up yet.
        awaits_peers: bool,
    },
    /// It is being emptied for a job that a cap blocks: to take that job, or to give up its share of the caps.
    Cleared {
        row: u32,
        is_kept: bool,
    },
}

impl Use {
    pub fn is_free(self) -> bool {
        matches!(self, Self::Unclaimed | Self::Guarded)
    }
}

pub(super) struct Seating<'a> {
    pub rooms: Rooms<'a>,
    /// For each of our nodes.
    pub uses: Vec<Use>,
    room_of: Vec<Option<u32>>,
    pub places: Vec<Place>,
    /// The places that a job could take at once.
    startable: Vec<Place>,
}

impl<'a> Seating<'a> {
    /// The scheduler fills open nodes at once, the cheapest first, so those come first here too.
    pub fn new(cx: &Context<'a>, triage: &Triage<'_>, memory: &Memory) -> Self {
        let nodes = cx.world.nodes;
        let mut rooms = Rooms::with_capacity(nodes.len() + cx.world.foreign.len());
        for (index, node) in (0..).zip(cx.world.foreign) {
            if node.free.millicpus > 0 && !memory.stalls.shuns(&node.name, node.free) {
                let room = Room::new(Host::Foreign(index), Readiness::Open, node.free, node.jobs);
                rooms.push(Room { features: node.features.as_deref().unwrap_or_default(), ..room });
            }
        }
        let (mut uses, mut ours) = (vec![Use::Unavailable; nodes.len()], Vec::with_capacity(nodes.len()));
        for (index, node) in nodes.iter().enumerate().filter(|(index, _)| triage.verdicts[*index].is_none()) {
            uses[index] = if cx.may_trade && memory.guards.holds(node) { Use::Guarded } else { Use::Unclaimed };
            if !node.unusable && (node.jobs == 0 || has_usable_room(node, memory)) {
                ours.push((readiness(node), node.price, index));
            }
        }
        ours.sort_unstable();
        let mut room_of = vec![None; nodes.len()];
        for (.., index) in ours {
            room_of[index] = Some(rooms.push(room_on(cx, index)) as u32);
        }
        Self { rooms, uses, room_of, places: Vec::new(), startable: Vec::new() }
    }

    /// Gives `copies` of a job's rows the rooms that go with them. `slowest` is of all the job's nodes.
    pub fn claim(&mut self, cx: &Context<'_>, rooms: &[(u32, usize)], copies: u32, slowest: Readiness) {
        for &(row, index) in rooms {
            let place = Place { job: row, copies, host: self.rooms.get(index).host };
            let awaits_peers = slowest > Readiness::Drained;
            if let Host::Ours(node) = place.host {
                let used = &mut self.uses[node as usize];
                if used.is_free() || (awaits_peers && matches!(used, Use::Claimed { awaits_peers: false, .. })) {
                    *used = Use::Claimed { row, awaits_peers };
                }
            }
            self.rooms.take(index, cx.shape(row), copies);
            self.places.push(place);
            self.startable.extend((slowest == Readiness::Open).then_some(place));
        }
    }

    pub fn clear(&mut self, node: usize, row: u32, is_kept: bool) {
        self.uses[node] = Use::Cleared { row, is_kept };
        if let Some(room) = self.room_of[node] {
            self.rooms.withdraw(room as usize);
        }
    }

    /// What is left of it.
    pub fn room_of(&self, node: usize) -> Option<&Room<'a>> {
        Some(self.rooms.get(self.room_of[node]? as usize))
    }

    /// The open nodes on which a job is expected to start at once, each with the first such job.
    pub fn offers(&self, cx: &Context<'a>) -> Vec<Offer<'a>> {
        let mut seen = FxHashSet::default();
        let offer = |place: &Place| {
            let job = cx.demand.row(place.job);
            match place.host {
                Host::Ours(index) => {
                    let node = &cx.world.nodes[index as usize];
                    Some(Offer { node: &node.name, free: node.free, is_ours_and_idle: node.jobs == 0, job })
                }
                Host::Foreign(index) => {
                    let node = &cx.world.foreign[index as usize];
                    Some(Offer { node: &node.name, free: node.free, is_ours_and_idle: false, job })
                }
                Host::New(_) => None,
            }
        };
        self.startable.iter().filter(|place| seen.insert(place.host)).filter_map(offer).collect()
    }
}

fn has_usable_room(node: &Node, memory: &Memory) -> bool {
    node.free.millicpus > 0 && !memory.stalls.shuns(&node.name, node.free)
}

fn readiness(node: &Node) -> Readiness {
    match node.stage {
        Stage::Open => Readiness::Open,
        Stage::Closing | Stage::Closed => Readiness::Drained,
        _ => Readiness::Booting,
    }
}

fn room_on<'a>(cx: &Context<'a>, index: usize) -> Room<'a> {
    let node = &cx.world.nodes[index];
    let size = node.size.map(|size| cx.market.size(size));
    let free = match size {
        Some(size) if node.jobs == 0 && node.stage != Stage::Open => size.capacity,
        // Most schedulers do not count scratch.
        Some(size) => Resources { scratch_mib: node.free.scratch_mib.min(size.capacity.scratch_mib), ..node.free },
        None => node.free,
    };
    Room {
        site: Some(node.site()),
        size,
        zone: cx.market.zone_name(node.site()),
        features: node.features.as_deref().unwrap_or_default(),
        ..Room::new(Host::Ours(index as u32), readiness(node), free, node.jobs)
    }
}
