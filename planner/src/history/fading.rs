//! Sums in which the past counts less and less.

use std::time::Duration;

use crate::Time;

/// Hours after which a third is left: long enough to span a night, and short enough to follow a change of work.
pub(super) const MEMORY: f64 = 12.0;

pub(crate) fn hours(span: Duration) -> f64 {
    span.as_secs_f64() / 3600.0
}

/// What is left of a sum with this `memory`, in hours, after `span`.
pub(super) fn share_left(span: Duration, memory: f64) -> f64 {
    (-hours(span) / memory).exp()
}

#[derive(Clone, Copy, Default)]
pub(crate) struct Fading {
    sum: f64,
    /// Added per hour since `updated`.
    rate: f64,
    updated: Time,
}

impl Fading {
    pub fn at(&self, now: Time) -> f64 {
        let left = share_left(now - self.updated, MEMORY);
        self.sum * left + self.rate * MEMORY * (1.0 - left)
    }

    pub fn add(&mut self, amount: f64, now: Time) {
        (self.sum, self.updated) = (self.at(now) + amount, now);
    }

    pub fn set_rate(&mut self, rate: f64, now: Time) {
        if rate != self.rate {
            self.add(0.0, now);
            self.rate = rate;
        }
    }
}
