//! How a source's polls are going. Its poller keeps this up to date, and it outlives any one poller.

use std::time::Duration;

use nodetide_planner::{Name, Time};

use crate::backoff::Backoff;
use crate::{DriverError, Polling, SourceHealth};

#[derive(Clone, Debug)]
pub struct SourceStatus {
    pub name: Name,
    pub polling: Polling,
    /// When the poll under way was due, or the next one will be.
    pub due: Time,
    /// Of the last poll, if it failed.
    pub error: Option<Name>,
    pub restarts: u64,
    /// When the poll under way began.
    pub(crate) in_flight: Option<Time>,
    /// How many listings came after a time in which the source was unknown.
    pub(crate) gaps: u64,
    pub(crate) failures: u64,
    /// When the first of the polls that have brought no listing was due.
    overdue_since: Option<Time>,
    listed: Option<Time>,
    backoff: Backoff,
}

impl SourceStatus {
    pub(crate) fn new(name: Name, polling: Polling, now: Time) -> Self {
        Self {
            name,
            polling,
            due: now,
            error: None,
            restarts: 0,
            in_flight: None,
            gaps: 0,
            failures: 0,
            overdue_since: Some(now),
            listed: None,
            backoff: Backoff::default(),
        }
    }

    /// A poll that is due counts though it has not begun: the whole process may have been frozen.
    pub fn stale_at(&self) -> Time {
        self.overdue_since.unwrap_or(self.due) + self.polling.stale_after
    }

    /// Stale, or not yet heard.
    pub(crate) fn is_unknown(&self, now: Time) -> bool {
        self.listed.is_none() || now >= self.stale_at()
    }

    /// Whether the last poll that ended did so without a listing.
    pub fn has_failed(&self) -> bool {
        self.backoff.failures > 0
    }

    pub fn retry_at(&self) -> Time {
        self.backoff.until
    }

    pub(crate) fn has_been_tried(&self, now: Time) -> bool {
        self.listed.is_some() || self.failures > 0 || now >= self.stale_at()
    }

    pub fn begin(&mut self, due: Time, now: Time) {
        (self.in_flight, self.overdue_since) = (Some(now), self.overdue_since.or(Some(due)));
    }

    pub fn succeed(&mut self, began: Time, now: Time) {
        self.gaps += u64::from(self.is_unknown(now));
        self.listed = Some(began);
        (self.in_flight, self.overdue_since, self.error, self.backoff) = Default::default();
    }

    /// The back-off doubles `period`.
    pub fn fail(&mut self, error: &DriverError, period: Duration, now: Time) {
        self.backoff.fail(now, period.saturating_mul(2), self.polling.max_backoff.max(period));
        self.backoff.obey(now, error.retry_after);
        self.overdue_since.get_or_insert(now.min(self.due));
        (self.due, self.in_flight, self.error) = (self.backoff.until, None, Some(error.message.as_str().into()));
        self.failures += 1;
    }

    pub(crate) fn health(&self, now: Time) -> SourceHealth {
        SourceHealth {
            name: self.name.clone(),
            listed: self.listed,
            stale: now >= self.stale_at(),
            error: self.error.as_ref().map(Name::to_string),
            restarts: self.restarts,
        }
    }
}

#[cfg(test)]
mod tests {
    use crate::fixtures::*;

    #[test]
    fn a_source_goes_stale_from_its_first_failed_poll_however_often_it_is_tried() {
        let mut status = state().sources.queue.status;
        for now in [START, START + MINUTE] {
            status.begin(now, now);
            status.fail(&crate::DriverError::new("no"), SECOND, now);
        }
        assert_eq!(status.stale_at(), START + status.polling.stale_after);
    }
}
