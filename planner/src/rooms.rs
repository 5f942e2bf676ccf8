//! Free room on nodes, in the order in which the scheduler would use it.

use rustc_hash::FxHashMap;

use crate::market::{ShapeId, suits};
use crate::{Host, Name, Resources, Shape, Size};

/// Rooms are skipped this many at a time where none of them is large enough.
const BLOCK: usize = 32;

/// How soon a room can take a job.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Readiness {
    Open,
    Closed,
    Booting,
    New,
}

/// What a room offers besides resources.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Kind<'a> {
    Sized(&'a Size),
    Featured(&'a [Name]),
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Room<'a> {
    pub host: Host,
    pub readiness: Readiness,
    pub kind: Kind<'a>,
    pub free: Resources,
    pub is_empty: bool,
}

impl Room<'_> {
    fn accepts(&self, shape: &Shape) -> bool {
        self.free.holds(shape.need)
            && (self.is_empty || !shape.exclusive)
            && match self.kind {
                Kind::Sized(size) => suits(size, shape),
                Kind::Featured(features) => (shape.constraint.as_ref())
                    .is_none_or(|constraint| constraint.is_met(&|wanted| features.iter().any(|own| own == wanted))),
            }
    }

    pub fn slots(&self, shape: &Shape) -> u32 {
        if shape.exclusive { 1 } else { self.free.slots(shape.need) }
    }

    pub fn take(&mut self, shape: &Shape, copies: u32) {
        self.free = if shape.exclusive { Resources::NONE } else { self.free - shape.need * copies };
        self.is_empty = false;
    }
}

#[derive(Clone, Default)]
pub(crate) struct Rooms<'a> {
    rooms: Vec<Room<'a>>,
    /// At least the most of each resource in each block.
    ceilings: Vec<Resources>,
    /// No room before this accepts the shape: room only shrinks.
    first_open: FxHashMap<ShapeId, usize>,
}

impl<'a> Rooms<'a> {
    pub fn push(&mut self, room: Room<'a>) -> usize {
        let block = self.rooms.len() / BLOCK;
        self.ceilings.resize(block + 1, Resources::NONE);
        self.ceilings[block] = self.ceilings[block].max(room.free);
        self.rooms.push(room);
        self.rooms.len() - 1
    }

    pub fn get(&self, index: usize) -> &Room<'a> {
        &self.rooms[index]
    }

    pub fn take(&mut self, index: usize, shape: &Shape, copies: u32) {
        self.rooms[index].take(shape, copies);
    }

    pub fn withdraw(&mut self, index: usize) {
        self.rooms[index].free = Resources::NONE;
    }

    /// Puts a room back as it was before a `take`.
    pub fn restore(&mut self, index: usize, free: Resources, is_empty: bool) {
        self.rooms[index] = Room { free, is_empty, ..self.rooms[index] };
        self.ceilings[index / BLOCK] = self.ceilings[index / BLOCK].max(free);
        if !self.first_open.is_empty() {
            self.first_open = FxHashMap::default();
        }
    }

    pub fn first(&mut self, id: ShapeId, shape: &Shape) -> Option<usize> {
        if self.rooms.is_empty() {
            return None;
        }
        let found = self.search(self.first_open.get(&id).copied().unwrap_or(0), shape);
        self.first_open.insert(id, found.unwrap_or(self.rooms.len()));
        found
    }

    pub fn after(&mut self, index: usize, shape: &Shape) -> Option<usize> {
        self.search(index + 1, shape)
    }

    fn search(&mut self, mut from: usize, shape: &Shape) -> Option<usize> {
        while from < self.rooms.len() {
            let block = from / BLOCK;
            let end = self.rooms.len().min((block + 1) * BLOCK);
            if self.ceilings[block].holds(shape.need) {
                if let Some(offset) = self.rooms[from..end].iter().position(|room| room.accepts(shape)) {
                    return Some(from + offset);
                }
                let rooms = &self.rooms[block * BLOCK..end];
                self.ceilings[block] = rooms.iter().fold(Resources::NONE, |most, room| most.max(room.free));
            }
            from = end;
        }
        None
    }
}
