//! How long jobs run, from the last that ended and those that still do. All times are hours.

use std::collections::VecDeque;

use super::fading::hours;
use crate::Time;

const SAMPLES: usize = 32;
const FEWEST_SAMPLES: usize = 3;
/// Run times have long tails, so what is usual always counts for this many jobs and this share of those seen.
const PRIOR_JOBS: f64 = 2.0;
const PRIOR_SHARE: f64 = 0.1;
/// A scheduler needs about this long to put one job in the place of another.
const SHORTEST_TURN: f64 = 5.0 / 3600.0;

#[derive(Default)]
pub(crate) struct Runs {
    /// The oldest first.
    latest: VecDeque<f64>,
    /// The same, the shortest first.
    sorted: Vec<f64>,
    /// Of the running jobs, the oldest first.
    starts: Vec<Time>,
    sum_of_starts: u128,
    ended: f64,
    hours_of_ended: f64,
    pub(super) last_end: Time,
}

impl Runs {
    pub(super) fn start(&mut self, started: Time) {
        self.starts.insert(self.starts.partition_point(|&other| other <= started), started);
        self.sum_of_starts += u128::from(started.as_millis());
    }

    pub(super) fn end(&mut self, started: Time, now: Time) {
        if let Ok(found) = self.starts.binary_search(&started) {
            self.starts.remove(found);
            self.sum_of_starts -= u128::from(started.as_millis());
        }
        let run = hours(now - started);
        self.latest.push_back(run);
        self.sorted.insert(self.shorter_than(run), run);
        if let Some(oldest) = (self.latest.len() > SAMPLES).then(|| self.latest.pop_front()).flatten() {
            self.sorted.remove(self.shorter_than(oldest));
        }
        self.last_end = now;
        self.ended += 1.0;
        self.hours_of_ended += run;
    }

    fn shorter_than(&self, run: f64) -> usize {
        self.sorted.partition_point(|&other| other < run)
    }

    fn is_known(&self) -> bool {
        self.latest.len() >= FEWEST_SAMPLES
    }

    pub fn has_running(&self) -> bool {
        !self.starts.is_empty()
    }

    /// The time of running jobs counts too, or long jobs would be missed until they end.
    pub fn mean(&self, usual: f64, now: Time) -> f64 {
        let ages = (u128::from(now.as_millis()) * self.starts.len() as u128).saturating_sub(self.sum_of_starts);
        let weight = PRIOR_JOBS + PRIOR_SHARE * self.ended;
        (self.hours_of_ended + ages as f64 / 3.6e6 + usual * weight) / (self.ended + weight)
    }

    /// How long a job that is a little longer than most keeps its place from the next. The latest samples may all be
    /// from one unusually quick burst, so it is never less than the mean of all.
    pub fn turn(&self) -> Option<f64> {
        let least = (self.hours_of_ended / self.ended).max(SHORTEST_TURN);
        self.is_known().then(|| self.sorted[self.sorted.len() * 2 / 3].max(least))
    }

    /// How much longer than their mean the longest of k jobs runs, per ln(k). The longest eighth of the samples stand
    /// for the longest of fourteen.
    pub fn spread(&self) -> Option<f64> {
        let mean = |runs: &[f64]| runs.iter().sum::<f64>() / runs.len() as f64 + SHORTEST_TURN;
        let longest = &self.sorted[self.sorted.len() * 7 / 8..];
        self.is_known().then(|| (mean(longest) / mean(&self.sorted) - 1.0) / 14f64.ln())
    }

    pub(super) fn ending_within(&self, horizon: f64, now: Time) -> f64 {
        let (Some(turn), Some(&longest)) = (self.turn(), self.sorted.last()) else { return 0.0 };
        let ages = self.starts.iter().rev().map(|&started| hours(now - started)).take_while(|&age| age <= longest);
        let chance = |age: f64| {
            let outlived = self.shorter_than(age);
            (self.shorter_than(age + horizon) - outlived) as f64 / (self.sorted.len() - outlived + 1) as f64
        };
        ages.map(chance).sum::<f64>() * (horizon / turn).max(1.0)
    }

    /// For a job of this age. One that has outrun all others is taken to be half way.
    pub fn remaining(&self, age: f64, usual: f64) -> f64 {
        let longer = &self.sorted[self.shorter_than(age)..];
        (longer.iter().map(|run| run - age).sum::<f64>() + usual.max(age)) / (longer.len() + 1) as f64
    }
}
