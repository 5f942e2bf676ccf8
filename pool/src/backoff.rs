//! Waiting longer after each failure.

use std::time::Duration;

use nodetide_planner::Time;
use serde::{Deserialize, Serialize};

/// The first wait before an operation is tried again.
pub(crate) const FIRST_RETRY: Duration = Duration::from_secs(1);

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Backoff {
    pub failures: u32,
    pub until: Time,
}

impl Backoff {
    /// Waits `first`, doubled for each earlier failure, up to `longest`.
    pub fn fail(&mut self, now: Time, first: Duration, longest: Duration) {
        self.until = now + first.saturating_mul(1 << self.failures.min(30)).min(longest);
        self.failures = self.failures.saturating_add(1);
    }

    /// The service's own wish replaces ours, within bounds that no reply can turn into a hang or a storm.
    pub fn obey(&mut self, now: Time, retry_after: Option<Duration>) {
        if let Some(wait) = retry_after {
            self.until = now + wait.clamp(Duration::from_millis(100), Duration::from_hours(1));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn waits_double_up_to_the_longest() {
        let mut backoff = Backoff::default();
        let waits = [(); 4].map(|()| {
            backoff.fail(Time::default(), Duration::from_secs(6), Duration::from_secs(14));
            backoff.until.as_millis() / 1000
        });
        assert_eq!(waits, [6, 12, 14, 14]);
    }
}
