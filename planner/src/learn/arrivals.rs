//! How often each spare slot would have been used by the jobs of one flow.
//!
//! Spare room that is bought again as soon as it is taken is back one boot later. So a job finds room if the number
//! of such jobs has grown by no more than the spare slots within the last boot. That growth is the job's depth.

use std::collections::VecDeque;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::fading::{hours, share_left};
use crate::{Time, Tuning};

/// The depths at which the buckets end: exact at first, then ever coarser.
const EDGES: [u32; 16] = [1, 2, 3, 4, 6, 8, 12, 16, 24, 32, 48, 64, 96, 128, 256, 512];
/// A silence in which this many jobs should have come halves the belief in the flow.
const DOUBTFUL_SILENCE: f64 = 2.0;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Arrivals {
    pub last: Time,
    /// For each memory, fading counts of the arrivals in each bucket, as of `last`.
    hits: [[f32; EDGES.len()]; 3],
    /// The fewest jobs present from each time on, within the last boot.
    #[serde(skip)]
    troughs: VecDeque<(Time, u32)>,
}

/// Arrivals an hour that spare slots would take.
#[derive(Default)]
pub(crate) struct HitRates {
    up_to_edge: [f64; EDGES.len()],
}

impl HitRates {
    fn of_first(&self, slots: u32) -> f64 {
        let bucket = EDGES.partition_point(|&edge| edge < slots);
        let (from, below) = bucket.checked_sub(1).map_or((0, 0.0), |before| (EDGES[before], self.up_to_edge[before]));
        let Some(&to) = EDGES.get(bucket) else { return below };
        below + (self.up_to_edge[bucket] - below) * f64::from(slots - from) / f64::from(to - from)
    }

    /// For `slots` more, where `stock` are spare already.
    pub fn of(&self, slots: u32, stock: u32) -> f64 {
        self.of_first(stock.saturating_add(slots)) - self.of_first(stock)
    }
}

impl Arrivals {
    /// Of the jobs that are `present`, all but those that `stayed` have just arrived.
    pub(super) fn observe(&mut self, stayed: u32, present: u32, now: Time, boot: Duration, tuning: &Tuning) {
        while self.troughs.pop_back_if(|(_, level)| *level >= stayed).is_some() {}
        while self.troughs.pop_front_if(|(time, _)| *time + boot < now).is_some() {}
        let trough = self.troughs.front().map_or(stayed, |&(_, level)| level);
        self.troughs.push_back((now, stayed));
        for (hits, memory) in self.hits.iter_mut().zip(tuning.memories) {
            let (left, mut start) = (share_left(now - self.last, memory) as f32, 0);
            for (hit, end) in hits.iter_mut().zip(EDGES) {
                *hit = *hit * left + (present - trough).min(end).saturating_sub((stayed - trough).max(start)) as f32;
                start = end;
            }
        }
        self.last = now;
    }

    /// Over the middle memory.
    pub(super) fn recent_count(&self, now: Time, tuning: &Tuning) -> f64 {
        f64::from(self.hits[1].iter().sum::<f32>()) * share_left(now - self.last, tuning.memories[1])
    }

    /// The mean over the memories, doubted as the silence since the last arrival grows.
    pub fn hit_rates(&self, now: Time, tuning: &Tuning) -> HitRates {
        let weights = tuning.memories.map(|memory| share_left(now - self.last, memory) / memory / 3.0);
        let rate = |bucket: usize| -> f64 {
            self.hits.iter().zip(weights).map(|(hits, weight)| f64::from(hits[bucket]) * weight).sum()
        };
        let belief = 1.0 / (1.0 + rate(0) * hours(now - self.last) / DOUBTFUL_SILENCE);
        let mut total = 0.0;
        let up_to_edge = std::array::from_fn(|bucket| {
            total += rate(bucket) * belief;
            total
        });
        HitRates { up_to_edge }
    }
}
