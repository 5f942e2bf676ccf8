//! Listings that cost as much as what changed, not as much as what they hold.
//!
//! The daemon still has the last listing when it asks for the next, so that one cannot be patched. A few copies take
//! turns instead, and each catches up on the changes it missed.

use std::collections::BTreeMap;
use std::ops::{Range, RangeInclusive};
use std::sync::Arc;

/// One held by the daemon, one on its way there, one to write.
const COPIES: usize = 3;
/// Each patch shifts all that follows it, so past this many it is quicker to copy everything.
const MAX_PATCHES: usize = 64;
/// Changes with no more entries between them make one patch.
const NEARBY: usize = 32;

/// Entries in the order of their keys.
pub struct Entries<K, T> {
    now: BTreeMap<K, T>,
    copies: [Lag<K>; COPIES],
}

struct Lag<K> {
    keys: Vec<K>,
    /// `None` if so much has changed that all is to be copied.
    missed: Option<Vec<K>>,
}

impl<K, T> Default for Entries<K, T> {
    fn default() -> Self {
        Self {
            now: BTreeMap::new(),
            copies: std::array::from_fn(|_| Lag { keys: Vec::new(), missed: Some(Vec::new()) }),
        }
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
        for Lag { keys, missed } in &mut self.copies {
            missed.take_if(|missed| missed.len() > keys.len());
            missed.iter_mut().for_each(|missed| missed.push(key));
        }
    }

    pub fn is_behind(&self, copy: usize) -> bool {
        self.copies[copy].missed.as_ref().is_none_or(|missed| !missed.is_empty())
    }

    pub fn catch_up(&mut self, copy: usize, list: &mut Vec<T>) {
        let Lag { keys, missed } = &mut self.copies[copy];
        let patches = missed.replace(Vec::new()).map(|missed| patches(keys, missed));
        let Some(patches) = patches.filter(|patches| patches.len() <= MAX_PATCHES) else {
            (*keys, *list) = self.now.iter().map(|(key, entry)| (*key, entry.clone())).unzip();
            return;
        };
        for (places, changed) in patches.into_iter().rev() {
            let entries: Vec<_> = self.now.range(changed).collect();
            keys.splice(places.clone(), entries.iter().map(|(key, _)| **key));
            list.splice(places, entries.iter().map(|(_, entry)| T::clone(entry)));
        }
    }
}

/// Places in `keys`, each with the keys that are to replace them.
fn patches<K: Ord + Copy>(keys: &[K], mut missed: Vec<K>) -> Vec<(Range<usize>, RangeInclusive<K>)> {
    missed.sort_unstable();
    let mut patches: Vec<(Range<usize>, RangeInclusive<K>)> = Vec::new();
    for key in missed {
        let own = keys.binary_search(&key).map_or_else(|place| place..place, |place| place..place + 1);
        let patch = patches.pop_if(|(places, _)| own.start <= places.end + NEARBY);
        patches.push(patch.map_or((own.clone(), key..=key), |(places, of)| (places.start..own.end, *of.start()..=key)));
    }
    patches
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_copy_catches_up_after_few_changes_and_after_many() {
        let (mut random, mut entries) = (fastrand::Rng::with_seed(1), Entries::default());
        let mut lists: [Vec<u32>; COPIES] = Default::default();
        for turn in 0..200 {
            for _ in 0..[1, 5, 40, 3000][random.usize(..4)] {
                entries.set(random.u32(..8000), random.bool().then(|| random.u32(..)));
            }
            entries.catch_up(turn % COPIES, &mut lists[turn % COPIES]);
            assert!(lists[turn % COPIES].iter().eq(entries.now.values()), "{turn}");
        }
    }
}
