//! What is expected of a kind of job, and so how well such jobs would use a shared node.

use crate::history::History;
use crate::market::ShapeId;
use crate::{Job, Time};

/// Even jobs that seem alike end at different times, so sharing must save a little to be chosen.
const LEAST_SPREAD: f64 = 0.03;
/// The share of the spread between jobs that strands a node. Later jobs refill the rest.
const STRANDING_SHARE: f64 = 0.5;
/// A flow of long jobs strands its nodes when it ebbs: by this much at most, and by half of it for jobs of these hours.
const GREATEST_EBB: f64 = 0.15;
const HALF_EBB_HOURS: f64 = 2.0;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Outlook {
    /// The expected run time.
    pub hours: f64,
    /// How much longer than they need it a node lives for k jobs that start together, per ln(k).
    spread: f64,
    /// The same for a node that a flow keeps refilling.
    ebb: f64,
    steady_load: f64,
}

impl Outlook {
    pub fn of(job: &Job, shape: ShapeId, history: &History, now: Time) -> Self {
        let hours = history.expected_hours(job, shape, now);
        let Some(flow) = history.flow(shape) else {
            return Self { hours, spread: LEAST_SPREAD, ebb: 0.0, steady_load: 0.0 };
        };
        let spread = flow.runs_of(job).and_then(|runs| runs.spread()).or_else(|| flow.runs.spread());
        let usual_hours = flow.runs.mean(1.0, now);
        Self {
            hours,
            spread: LEAST_SPREAD + spread.unwrap_or(0.0) * STRANDING_SHARE,
            ebb: GREATEST_EBB * usual_hours / (usual_hours + HALF_EBB_HOURS),
            steady_load: flow.steady_load(now),
        }
    }

    /// The share of its life for which `jobs` that start together keep a node as busy as at first.
    pub fn use_at_once(&self, jobs: u32) -> f64 {
        1.0 / (1.0 + self.spread * f64::from(jobs).ln())
    }

    /// How many of a node's `slots` the jobs that keep arriving would fill, on average over its life.
    pub fn seats_refilled(&self, slots: u32) -> f64 {
        let slots = f64::from(slots);
        slots * self.steady_load / (self.steady_load + slots - 1.0).max(1.0) / (1.0 + self.ebb * slots.ln())
    }

    /// The price of an hour of one job on a node of `slots` that begins with `jobs`.
    pub fn seat_price(&self, price: f64, slots: u32, jobs: u32) -> f64 {
        let jobs = jobs.clamp(1, slots.max(1));
        price / (f64::from(jobs) * self.use_at_once(jobs)).max(self.seats_refilled(slots.max(1)))
    }

    pub fn is_steady(&self) -> bool {
        self.steady_load >= 1.0
    }
}
