//! The runs of a job that have yet to start.

use std::collections::BTreeSet;
use std::ops::Range;

/// Runs start in the order of their indexes, so even a huge array is one range and a few runs that were interrupted.
#[derive(Default)]
pub struct PendingRuns {
    /// All are below `unstarted`.
    interrupted: BTreeSet<u32>,
    unstarted: Range<u32>,
}

impl PendingRuns {
    pub fn all(count: u32) -> Self {
        Self { interrupted: BTreeSet::new(), unstarted: 0..count }
    }

    /// Takes out a run that has a result. Call it in the order of the indexes.
    pub fn skip(&mut self, run: u32) {
        if self.unstarted.contains(&run) {
            self.interrupted.extend(self.unstarted.start..run);
            self.unstarted.start = run + 1;
        }
    }

    pub fn take_first(&mut self) -> Option<u32> {
        self.interrupted.pop_first().or_else(|| self.unstarted.next())
    }

    /// `run` must have come from [`take_first`](Self::take_first).
    pub fn put_back(&mut self, run: u32) {
        self.interrupted.insert(run);
    }

    pub fn contains(&self, run: u32) -> bool {
        self.unstarted.contains(&run) || self.interrupted.contains(&run)
    }

    pub fn len(&self) -> u32 {
        (self.interrupted.len() + self.unstarted.len()) as u32
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn it_behaves_as_the_set_of_runs_without_a_result(finished in prop::collection::btree_set(0..30u32, 0..20)) {
            let mut pending = PendingRuns::all(30);
            finished.iter().for_each(|&run| pending.skip(run));
            let expected: Vec<u32> = (0..30).filter(|run| !finished.contains(run)).collect();
            let first = pending.take_first().unwrap();
            prop_assert!(!pending.contains(first));
            pending.put_back(first);
            prop_assert_eq!(pending.len() as usize, expected.len());
            prop_assert!((0..31).all(|run| pending.contains(run) == expected.contains(&run)));
            prop_assert_eq!(Vec::from_iter(std::iter::from_fn(|| pending.take_first())), expected);
        }
    }
}
