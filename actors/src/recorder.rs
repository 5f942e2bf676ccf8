//! Carries events to the log, the subscribers and the journal, and node records to the journal.

use std::collections::BTreeMap;
use std::time::Duration;

use nodetide_planner::{Name, Time};
use tokio::sync::broadcast;

use crate::backoff::{Backoff, FIRST_RETRY};
use crate::{Event, EventKind, Journal, JournalEntry, NodeRecord};

/// While the journal fails, older events than these are in the log only.
const MOST_UNWRITTEN_EVENTS: usize = 100_000;
const LONGEST_RETRY: Duration = Duration::from_secs(30);

pub(crate) struct Recorder {
    journal: Box<dyn Journal>,
    subscribers: broadcast::Sender<Event>,
    /// `None` removes the record.
    records: BTreeMap<Name, Option<NodeRecord>>,
    events: Vec<Event>,
    backoff: Backoff,
    failure: Option<String>,
}

impl Recorder {
    pub fn new(journal: Box<dyn Journal>, subscribers: broadcast::Sender<Event>) -> Self {
        Self {
            journal,
            subscribers,
            records: BTreeMap::new(),
            events: Vec::new(),
            backoff: Backoff::default(),
            failure: None,
        }
    }

    pub fn save(&mut self, record: NodeRecord) {
        self.records.insert(record.name.clone(), Some(record));
    }

    pub fn remove(&mut self, name: Name) {
        self.records.insert(name, None);
    }

    pub fn announce(&mut self, at: Time, kind: EventKind) {
        log(&kind);
        let event = Event { at, kind };
        if self.subscribers.receiver_count() > 0 {
            let _ = self.subscribers.send(event.clone());
        }
        self.events.push(event);
    }

    /// Why the last write failed. Nothing may be bought until one succeeds.
    pub fn failure(&self) -> Option<&str> {
        self.failure.as_deref()
    }

    /// Writes what has piled up, and returns when to try again if that fails.
    pub fn flush(&mut self, now: Time) -> Time {
        if self.records.is_empty() && self.events.is_empty() {
            return Time::NEVER;
        }
        if now < self.backoff.until {
            return self.backoff.until;
        }
        let saved: Vec<NodeRecord> = self.records.values().flatten().cloned().collect();
        let removed: Vec<Name> =
            self.records.iter().filter(|(_, record)| record.is_none()).map(|(name, _)| name.clone()).collect();
        self.failure = self
            .journal
            .write(&JournalEntry { saved: &saved, removed: &removed, events: &self.events })
            .err()
            .map(|error| error.to_string());
        if self.failure.is_some() {
            self.events.drain(..self.events.len().saturating_sub(MOST_UNWRITTEN_EVENTS));
            self.backoff.fail(now, FIRST_RETRY, LONGEST_RETRY);
            return self.backoff.until;
        }
        self.records.clear();
        self.events.clear();
        self.backoff = Backoff::default();
        Time::NEVER
    }
}

fn log(event: &EventKind) {
    match event {
        EventKind::Node { name, cloud, size, price, state, reason } => {
            tracing::info!(node = %name, %cloud, %size, %price, "{state}: {reason}");
        }
        EventKind::AlertRaised(alert) => tracing::warn!(subject = %alert.subject, "alert: {}", alert.message),
        EventKind::AlertCleared(alert) => tracing::info!(subject = %alert.subject, "alert over: {}", alert.message),
        EventKind::PollerReplaced { source, cause } => tracing::warn!(%source, "poller replaced: {cause}"),
    }
}
