//! Whether the scheduler lists its running jobs at all. Some exec scripts do not.

use std::time::Duration;

use nodetide_planner::{Queue, Time};

const RECHECK: Duration = Duration::from_secs(1);

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum RunningJobs {
    #[default]
    NoneYet,
    /// Nodes have been busy since then. The queue may only have been listed too early.
    Expected(Time),
    Unlisted,
    Listed,
}

impl RunningJobs {
    /// `listed` is when the queue's listing began, if it is fresh.
    pub fn review(&mut self, queue: &Queue, listed: Option<Time>, is_busy: impl Fn() -> bool, now: Time) {
        *self = match *self {
            Self::Listed => Self::Listed,
            _ if !queue.running.is_empty() => Self::Listed,
            Self::Unlisted => Self::Unlisted,
            _ if listed.is_none() || !is_busy() => Self::NoneYet,
            Self::NoneYet => Self::Expected(now),
            Self::Expected(since) if listed > Some(since) => Self::Unlisted,
            expected => expected,
        };
    }

    /// A listing that shows nothing new causes no round of its own.
    pub fn next_review(self, now: Time) -> Time {
        if matches!(self, Self::Expected(_)) { now + RECHECK } else { Time::NEVER }
    }
}
