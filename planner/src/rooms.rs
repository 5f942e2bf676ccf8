//! Free room on nodes, in the order in which the scheduler would use it.

use rustc_hash::FxHashMap;

use crate::market::ShapeId;
use crate::{Host, Name, Resources, Shape, Site, Size};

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

#[derive(Clone, Copy, Debug)]
pub(crate) struct Room<'a> {
    pub host: Host,
    pub readiness: Readiness,
    /// `None` if it is not ours.
    pub site: Option<Site>,
    size: Option<&'a Size>,
    features: &'a [Name],
    pub free: Resources,
    is_empty: bool,
    has_job_apart: bool,
}

impl<'a> Room<'a> {
    pub fn new(
        host: Host,
        readiness: Readiness,
        size: Option<&'a Size>,
        features: Option<&'a [Name]>,
        free: Resources,
        jobs: u32,
    ) -> Self {
        Self {
            host,
            readiness,
            site: size.map(|size| Site::undecided(size.cloud)),
            size,
            features: features.unwrap_or_default(),
            free,
            is_empty: jobs == 0,
            has_job_apart: false,
        }
    }

    pub fn accepts(&self, shape: &Shape) -> bool {
        let has = |wanted: &str| {
            self.size.is_some_and(|size| size.has_feature(wanted)) || self.features.iter().any(|own| own == wanted)
        };
        self.free.holds(shape.need)
            && (self.is_empty || !shape.exclusive)
            && !(self.has_job_apart && shape.apart)
            && (shape.spot || self.size.is_none_or(|size| !size.spot))
            && shape.constraint.as_ref().is_none_or(|constraint| constraint.is_met(&has))
    }

    pub fn slots(&self, shape: &Shape) -> u32 {
        if shape.is_solitary() { 1 } else { self.free.slots(shape.need) }
    }

    pub fn take(&mut self, shape: &Shape, copies: u32) {
        self.free = if shape.exclusive { Resources::NONE } else { self.free - shape.need * copies };
        self.is_empty = false;
        self.has_job_apart |= shape.apart;
    }
}

#[derive(Clone, Default)]
pub(crate) struct Rooms<'a> {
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

    /// Puts a room back as it was before a `take`.
    pub fn restore(&mut self, index: usize, room: Room<'a>) {
        self.rooms[index] = room;
        self.ceilings[index / BLOCK] = self.ceilings[index / BLOCK].max(room.free);
        if !self.first_open.is_empty() {
            self.first_open = FxHashMap::default();
        }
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
