//! Free room on nodes, in the order in which the scheduler would use it.

use rustc_hash::FxHashMap;

use crate::market::ShapeId;
use crate::partition::PartitionFilter;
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
    /// For each block, whether its ceiling may be too high.
    has_shrunk: Vec<bool>,
    /// For each room. These two are filled in only once a job names a partition.
    partitions: Vec<PartitionFilter>,
    partitions_of_blocks: Vec<PartitionFilter>,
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
    pub fn with_capacity(rooms: usize) -> Self {
        Self { rooms: Vec::with_capacity(rooms), ..Self::default() }
    }

    pub fn push(&mut self, room: Room<'a>) -> usize {
        let block = self.rooms.len() / BLOCK;
        self.ceilings.resize(block + 1, Resources::NONE);
        self.has_shrunk.resize(block + 1, false);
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
        self.has_shrunk[index / BLOCK] = true;
    }

    pub fn withdraw(&mut self, index: usize) {
        self.rooms[index].free = Resources::NONE;
        self.has_shrunk[index / BLOCK] = true;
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
        let wanted = shape.constraint.as_deref().and_then(PartitionFilter::of_constraint);
        if wanted.is_some() {
            self.note_partitions();
        }
        let may_suit =
            |filters: &[PartitionFilter], index: usize| wanted.is_none_or(|own| own.overlaps(filters[index]));
        while from < self.rooms.len() {
            let block = from / BLOCK;
            let end = self.rooms.len().min((block + 1) * BLOCK);
            if self.ceilings[block].holds(shape.need) && may_suit(&self.partitions_of_blocks, block) {
                let will_do = |room: &Room<'_>| (site.is_none() || room.site == site) && room.accepts(shape);
                let found = (from..end).find(|&index| may_suit(&self.partitions, index) && will_do(&self.rooms[index]));
                if found.is_some() {
                    return found;
                }
                if std::mem::take(&mut self.has_shrunk[block]) {
                    let rooms = &self.rooms[block * BLOCK..end];
                    self.ceilings[block] = rooms.iter().fold(Resources::NONE, |most, room| most.max(room.free));
                }
            }
            from = end;
        }
        None
    }

    fn note_partitions(&mut self) {
        for (index, room) in self.rooms.iter().enumerate().skip(self.partitions.len()) {
            let of_size = room.size.into_iter().flat_map(|size| &size.features);
            let filter = PartitionFilter::of_features(of_size.chain(room.features));
            self.partitions.push(filter);
            self.partitions_of_blocks.resize(index / BLOCK + 1, filter);
            self.partitions_of_blocks[index / BLOCK] = self.partitions_of_blocks[index / BLOCK].with(filter);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::room::Readiness;
    use crate::{Constraint, Host, Name, Partition};

    #[test]
    fn no_room_that_meets_a_constraint_on_partitions_is_skipped() {
        let feature = |index: u32| Partition::new(format!("p{}", index % 200)).feature();
        let of_room =
            |index: u32| [feature(index / 3), feature(index * 7), "fast".into()][..index as usize % 4].to_vec();
        let (features, mut rooms): (Vec<Vec<Name>>, _) = ((0..700).map(of_room).collect(), Rooms::default());
        for (index, features) in (0..).zip(&features) {
            let room = Room::new(Host::Foreign(index), Readiness::Open, Resources::new(1, 0, 0), 1);
            rooms.push(Room { features, ..room });
            let [one, other, fast] = [feature(index / 4), feature(index * 7), "fast".into()].map(Constraint::Has);
            for constraint in [
                Constraint::Not(Box::new(one.clone())),
                Constraint::Any(vec![one.clone(), other.clone()]),
                Constraint::Any(vec![one.clone(), fast.clone()]),
                Constraint::All(vec![fast, other, one.clone()]),
                Constraint::All(Vec::new()),
                one,
            ] {
                let shape = Shape { constraint: Some(constraint.into()), ..Shape::new(Resources::new(1, 0, 0), 1) };
                let found = rooms.search(0, &shape, None);
                assert_eq!(found, rooms.iter().position(|room| room.accepts(&shape)), "{shape:?}");
            }
        }
    }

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
