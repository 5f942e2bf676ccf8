//! What is expected of a kind of job, and so what a shared node is worth.

/// Without a history, sharing must save a little to be chosen: a shared node lives as long as its longest job.
const UNKNOWN_SPREAD: f64 = 0.03;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Outlook {
    /// How much longer than their mean the longest of k jobs runs, per ln(k).
    pub spread: f64,
}

impl Default for Outlook {
    fn default() -> Self {
        Self { spread: UNKNOWN_SPREAD }
    }
}

impl Outlook {
    /// How much more than a node per job a shared node may cost.
    pub fn surcharge(&self) -> f64 {
        1.0
    }

    /// What the jobs on a node are worth per hour, on average over its life.
    pub fn usefulness(&self, jobs: u32, worth: f64, _seat_worth: f64, _slots: u32) -> f64 {
        worth / (1.0 + self.spread * f64::from(jobs).ln())
    }
}
