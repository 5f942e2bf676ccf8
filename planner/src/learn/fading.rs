//! Sums in which the past counts exponentially less.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::Time;

pub(crate) fn hours(span: Duration) -> f64 {
    span.as_secs_f64() / 3600.0
}

/// What is left of a weight after `span`. `memory` is in hours.
pub(crate) fn share_left(span: Duration, memory: f64) -> f64 {
    (-hours(span) / memory).exp()
}

/// It grows by single amounts, and at a rate per hour.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Fading {
    sum: f64,
    rate: f64,
    updated: Time,
}

impl Fading {
    pub fn at(&self, now: Time, memory: f64) -> f64 {
        let left = share_left(now - self.updated, memory);
        self.sum * left + self.rate * memory * (1.0 - left)
    }

    pub fn add(&mut self, amount: f64, now: Time, memory: f64) {
        (self.sum, self.updated) = (self.at(now, memory) + amount, now);
    }

    pub fn set_rate(&mut self, rate: f64, now: Time, memory: f64) {
        if rate != self.rate {
            self.add(0.0, now, memory);
            self.rate = rate;
        }
    }
}
