//! How long some jobs run, in hours, from those that have ended and those that still run.

use serde::{Deserialize, Serialize};

use super::fading::hours;
use crate::Time;

/// Each ending makes earlier ones count this much less: for the mean, and for the latest few dozen.
const FADE: f64 = 0.998;
const FADE_OF_LATEST: f64 = 0.95;
/// Run times have long tails, so the prior always counts as this many jobs plus this share of those seen.
const PRIOR_JOBS: f64 = 2.0;
const PRIOR_SHARE: f64 = 0.1;
/// Listings and the scheduler blur run times by about this much.
const BLUR: f64 = 3.0 / 3600.0;

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
struct Moments {
    count: f64,
    sum: f64,
    squares: f64,
}

impl Moments {
    fn add(&mut self, run: f64, fade: f64) {
        *self = Self {
            count: self.count * fade + 1.0,
            sum: self.sum * fade + run,
            squares: self.squares * fade + run * run,
        };
    }

    fn mean(&self) -> f64 {
        self.sum / self.count
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Runs {
    ended: Moments,
    latest: Moments,
    pub(super) last_end: Time,
    #[serde(skip)]
    pub running: u32,
    #[serde(skip)]
    sum_of_starts: u128,
}

impl Runs {
    pub(super) fn start(&mut self, started: Time) {
        self.running += 1;
        self.sum_of_starts += u128::from(started.as_millis());
    }

    pub(super) fn end(&mut self, started: Time, now: Time) {
        self.running = self.running.saturating_sub(1);
        self.sum_of_starts = self.sum_of_starts.saturating_sub(started.as_millis().into());
        self.ended.add(hours(now - started), FADE);
        self.latest.add(hours(now - started), FADE_OF_LATEST);
        self.last_end = now;
    }

    pub(super) fn without_running(&self) -> Self {
        Self { running: 0, sum_of_starts: 0, ..*self }
    }

    fn sum_of_ages(&self, now: Time) -> f64 {
        (u128::from(now.as_millis()) * u128::from(self.running)).saturating_sub(self.sum_of_starts) as f64 / 3.6e6
    }

    /// The time of running jobs counts too, or long jobs would be missed until they end.
    pub fn mean(&self, prior: f64, now: Time) -> f64 {
        let weight = PRIOR_JOBS + PRIOR_SHARE * self.ended.count;
        (self.ended.sum + self.sum_of_ages(now) + prior * weight) / (self.ended.count + weight)
    }

    /// Of the running jobs. Where a few run very long, it is far above the mean run time, and it is they who hold nodes.
    pub fn mean_age(&self, now: Time) -> f64 {
        (self.sum_of_ages(now) + self.ended.sum / (self.ended.count + 1.0)) / f64::from(self.running + 1)
    }

    /// Three jobs have ended.
    fn is_known(&self) -> bool {
        self.ended.count > 2.0
    }

    /// How long one job keeps its place from the next. The latest may all be from one unusually quick burst.
    pub fn turn(&self) -> Option<f64> {
        self.is_known().then(|| self.ended.mean().max(self.latest.mean()) + BLUR)
    }

    /// The standard deviation of the latest run times, over their mean.
    pub fn variation(&self) -> Option<f64> {
        let (Moments { count, squares, .. }, mean) = (self.latest, self.latest.mean());
        self.is_known().then(|| ((squares - count * mean * mean).max(0.0) / (count - 1.0)).sqrt() / (mean + BLUR))
    }
}
