//! Free room on nodes, in the order in which the scheduler would use it.

use rustc_hash::FxHashMap;

use crate::market::ShapeId;
use crate::room::Room;
use crate::{Resources, Shape, Site};

/// Rooms are skipped this many at a time where none of them is large enough.
const BLOCK: usize = 32;
const MOST_MISSES: usize = 32;

#[derive(Default)]
pub(super) struct Rooms<'a> {
    rooms: Vec<Room<'a>>,
    /// At least the most of each resource in each block.
    ceilings: Vec<Resources>,
    /// No room before this accepts the shape, anywhere or at one site: room only shrinks.
    first_open: FxHashMap<(ShapeId, Option<Site>), usize>,
    /// The smallest needs for which long searches were made. Where nodes have CPUs or memory left but not both, the
    /// ceilings skip nothing, and these spare every larger job the same search.
    misses: Vec<Miss>,
}

/// No room before `until` takes a job that needs this much.
#[derive(Clone, Copy)]
struct Miss {
    need: Resources,
    /// Not even a spot node.
    spot: bool,
    until: usize,
}

impl Miss {
    fn covers(self, need: Resources, spot: bool) -> bool {
        need.holds(self.need) && (self.spot || !spot)
    }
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
        let from = self.first_open.get(&(id, site)).copied().unwrap_or_else(|| {
            let misses = self.misses.iter().filter(|miss| miss.covers(shape.need, shape.spot));
            misses.map(|miss| miss.until).max().unwrap_or(0)
        });
        let found = self.search(from, shape, site);
        let until = found.unwrap_or(self.rooms.len());
        self.first_open.insert((id, site), until);
        if until > from + BLOCK && site.is_none() && shape.constraint.is_none() && !shape.is_solitary() {
            let miss = Miss { need: shape.need, spot: shape.spot, until };
            self.misses.retain(|old| until < old.until || !miss.covers(old.need, old.spot));
            self.misses.extend((self.misses.len() < MOST_MISSES).then_some(miss));
        }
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

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Host;
    use crate::room::Readiness;

    #[test]
    fn the_first_room_is_the_one_that_a_plain_scan_finds() {
        let (mut rooms, need) = (Rooms::default(), |step: u32| Resources::new(1 + step * 7 % 9, step * 131 % 1000, 0));
        for index in 0..500 {
            let free = if index % 2 == 0 { Resources::new(9, index, 0) } else { Resources::new(index / 60, 1000, 0) };
            rooms.push(Room::new(Host::Foreign(index), Readiness::Open, free, 1));
        }
        for step in 0..2000 {
            let shape = Shape::new(need(step), 1);
            let found = rooms.first(ShapeId(step), &shape, None);
            assert_eq!(found, rooms.iter().position(|room| room.accepts(&shape)), "{step}");
            found.inspect(|&room| rooms.take(room, &shape, 1));
        }
    }
}
