//! How jobs of one shape arrive, told as how often each spare slot would have been used.
//!
//! Spare room that is bought again as soon as it is taken is back one boot later. So a job finds room if the number
//! of such jobs has grown by no more than the spare slots within the last boot. That growth is the job's depth.

use std::collections::VecDeque;
use std::time::Duration;

use super::fading::{MEMORY, hours, share_left};
use crate::Time;

/// The depths at which the buckets end: exact at first, then ever coarser.
const EDGES: [u32; 20] = [1, 2, 3, 4, 6, 8, 12, 16, 24, 32, 48, 64, 96, 128, 192, 256, 384, 512, 768, 1024];
/// Jobs come in sessions within busy days, so three memories, in hours, each predict this share of their own rate.
const MEMORIES: [f64; 3] = [4.0 / 60.0, 40.0 / 60.0, MEMORY];
const SHARE_PER_MEMORY: f64 = 0.3;
/// A silence in which this many jobs should have come halves the belief in the flow.
const DOUBTFUL_SILENCE: f64 = 2.0;

#[derive(Default)]
pub(crate) struct Arrivals {
    last: Time,
    /// The fewest jobs present from each time on, within the last boot.
    troughs: VecDeque<(Time, u32)>,
    /// Fading counts of the arrivals in each bucket, as of `last`.
    hits: [[f64; EDGES.len()]; MEMORIES.len()],
}

/// Arrivals an hour that the first so many spare slots would take.
pub(crate) struct Uses {
    up_to_edge: [f64; EDGES.len()],
}

impl Uses {
    pub fn of_first(&self, slots: u32) -> f64 {
        let bucket = EDGES.partition_point(|&edge| edge < slots);
        let (from, below) = bucket.checked_sub(1).map_or((0, 0.0), |before| (EDGES[before], self.up_to_edge[before]));
        let Some(&to) = EDGES.get(bucket) else { return below };
        below + (self.up_to_edge[bucket] - below) * f64::from(slots - from) / f64::from(to - from)
    }

    /// No slot beyond this many is used as often as `rate`.
    pub fn deepest(&self, rate: f64) -> u32 {
        EDGES.iter().rev().copied().find(|&edge| self.of_first(edge) - self.of_first(edge - 1) >= rate).unwrap_or(0)
    }
}

impl Arrivals {
    pub fn last(&self) -> Time {
        self.last
    }

    /// Of the jobs that are `present`, all but those that `stayed` have just arrived.
    pub(super) fn observe(&mut self, stayed: u32, present: u32, now: Time, boot: Duration) {
        while self.troughs.pop_back_if(|(_, level)| *level >= stayed).is_some() {}
        while self.troughs.pop_front_if(|(time, _)| *time + boot < now).is_some() {}
        let trough = self.troughs.front().map_or(stayed, |&(_, level)| level);
        self.troughs.push_back((now, stayed));
        if present == stayed {
            return;
        }
        for (hits, memory) in self.hits.iter_mut().zip(MEMORIES) {
            let (left, mut start) = (share_left(now - self.last, memory), 0);
            for (hit, end) in hits.iter_mut().zip(EDGES) {
                *hit =
                    *hit * left + f64::from((present - trough).min(end).saturating_sub((stayed - trough).max(start)));
                start = end;
            }
        }
        self.last = now;
    }

    pub fn uses(&self, now: Time) -> Uses {
        let weights = MEMORIES.map(|memory| share_left(now - self.last, memory) * SHARE_PER_MEMORY / memory);
        let rate =
            |bucket: usize| self.hits.iter().zip(weights).map(|(hits, weight)| hits[bucket] * weight).sum::<f64>();
        let belief = 1.0 / (1.0 + rate(0) * hours(now - self.last) / DOUBTFUL_SILENCE);
        let mut total = 0.0;
        let up_to_edge = std::array::from_fn(|bucket| {
            total += rate(bucket) * belief;
            total
        });
        Uses { up_to_edge }
    }
}
