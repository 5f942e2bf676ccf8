//! Free room on nodes, in the order in which the scheduler would use it.

use rustc_hash::FxHashMap;

use crate::market::ShapeId;
use crate::room::Room;
use crate::{Resources, Shape, Site};

/// Rooms are skipped this many at a time where none of them is large enough.
const BLOCK: usize = 32;

#[derive(Default)]
pub(super) struct Rooms<'a> {
    rooms: Vec<Room<'a>>,
    /// At least the most of each resource in each block.
    ceilings: Vec<Resources>,
    /// No room before this accepts the shape, anywhere or at one site: room only shrinks.
    first_open: FxHashMap<(ShapeId, Option<Site>), usize>,
}

impl<'a> Rooms<'a> {
    pub fn push(&mut self, room: Room<'a>) -> usize {
        let block = self.rooms.len() / BLOCK;
        self.ceilings.resize(block + 1, Resources::NONE);
        self.ceilings[block] = self.ceilings[block].max(room.free);
        self.rooms.push(room);
        self.rooms.len() - 1
    }

    pub fn iter(&self) -> impl Iterator<Item = &Room<'a>> {
        self.rooms.iter()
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

    pub fn first(&mut self, id: ShapeId, shape: &Shape, site: Option<Site>) -> Option<usize> {
        if self.rooms.is_empty() {
            return None;
        }
        let found = self.search(self.first_open.get(&(id, site)).copied().unwrap_or(0), shape, site);
        self.first_open.insert((id, site), found.unwrap_or(self.rooms.len()));
        found
    }

    pub fn search(&mut self, mut from: usize, shape: &Shape, site: Option<Site>) -> Option<usize> {
        let will_do = |room: &Room<'_>| (site.is_none() || room.site == site) && room.accepts(shape);
        while from < self.rooms.len() {
            let block = from / BLOCK;
            let end = self.rooms.len().min((block + 1) * BLOCK);
            if self.ceilings[block].holds(shape.need) {
                if let Some(offset) = self.rooms[from..end].iter().position(will_do) {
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
