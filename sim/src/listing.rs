//! Listings that cost as much as what changed, not as much as what they hold.
//!
//! The daemon still has the last listing when it asks for the next, so that one cannot be patched. A few copies take
//! turns instead, and each catches up on the changes it missed.

use std::collections::BTreeMap;
use std::sync::Arc;

/// One held by the daemon, one on its way there, one to write.
const COPIES: usize = 3;
/// Past this, copying everything is quicker than shifting entries for each change.
const MAX_PATCHES: usize = 64;

/// Entries in the order of their keys.
pub struct Entries<K, T> {
    now: BTreeMap<K, T>,
    copies: [Lag<K>; COPIES],
}

struct Lag<K> {
    keys: Vec<K>,
    missed: Vec<K>,
}

impl<K, T> Default for Entries<K, T> {
    fn default() -> Self {
        Self { now: BTreeMap::new(), copies: std::array::from_fn(|_| Lag { keys: Vec::new(), missed: Vec::new() }) }
    }
}

impl<K: Ord + Copy, T: Clone> Entries<K, T> {
    pub fn len(&self) -> usize {
        self.now.len()
    }

    pub fn set(&mut self, key: K, entry: Option<T>) {
        match entry {
            Some(entry) => self.now.insert(key, entry),
            None => self.now.remove(&key),
        };
        for lag in self.copies.iter_mut().filter(|lag| lag.missed.len() <= MAX_PATCHES) {
            lag.missed.push(key);
        }
    }

    pub fn is_behind(&self, copy: usize) -> bool {
        !self.copies[copy].missed.is_empty()
    }

    pub fn catch_up(&mut self, copy: usize, list: &mut Vec<T>) {
        let Lag { keys, missed } = &mut self.copies[copy];
        if missed.len() > MAX_PATCHES {
            (*keys, *list) = self.now.iter().map(|(key, entry)| (*key, entry.clone())).unzip();
            missed.clear();
        }
        for key in missed.drain(..) {
            match (keys.binary_search(&key), self.now.get(&key)) {
                (Ok(place), Some(entry)) => list[place].clone_from(entry),
                (Ok(place), None) => {
                    keys.remove(place);
                    list.remove(place);
                }
                (Err(place), Some(entry)) => {
                    keys.insert(place, key);
                    list.insert(place, entry.clone());
                }
                (Err(_), None) => {}
            }
        }
    }
}

#[derive(Default)]
pub struct Copies<L> {
    copies: [Arc<L>; COPIES],
    pub latest: usize,
}

impl<L: Clone> Copies<L> {
    pub fn write_next(&mut self, catch_up: impl FnOnce(usize, &mut L)) {
        self.latest = (self.latest + 1) % COPIES;
        catch_up(self.latest, Arc::make_mut(&mut self.copies[self.latest]));
    }

    pub fn share(&self) -> Arc<L> {
        Arc::clone(&self.copies[self.latest])
    }
}
