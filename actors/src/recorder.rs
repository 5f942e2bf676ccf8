//! Carries events to the log, the subscribers and the journal, and all else that must last to the journal.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::time::Duration;

use nodetide_planner::{Name, Time};
use tokio::sync::broadcast;

use crate::backoff::{Backoff, FIRST_RETRY};
use crate::{Account, Alert, Charge, Event, EventKind, Journal, JournalEntry, Memo, NodeRecord, Sample};

/// While the journal fails, older events than these are in the log only.
const MOST_UNWRITTEN_EVENTS: usize = 100_000;
const LONGEST_RETRY: Duration = Duration::from_secs(30);

pub(crate) struct Recorder {
    journal: Box<dyn Journal>,
    subscribers: broadcast::Sender<Event>,
    /// `None` removes the record.
    records: BTreeMap<Name, Option<NodeRecord>>,
    events: Vec<Event>,
    /// How many of `events` the subscribers have had.
    told: usize,
    /// This and the charges go with every write, and cause none.
    pub memo: Memo,
    charges: BTreeMap<(Time, Account), i64>,
    are_charges_due: bool,
    sample: Option<Sample>,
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
            told: 0,
            memo: Memo::default(),
            charges: BTreeMap::new(),
            are_charges_due: false,
            sample: None,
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
        self.events.push(Event { at, kind });
    }

    pub fn charge(&mut self, day: Time, account: Account, billionths: i64) {
        if billionths != 0 && self.keeps_history() {
            let total = self.charges.entry((day, account)).or_default();
            *total = total.saturating_add(billionths);
        }
    }

    pub fn write_charges_soon(&mut self) {
        self.are_charges_due = !self.charges.is_empty();
    }

    pub fn sample(&mut self, sample: Sample) {
        self.sample = Some(sample);
    }

    pub fn keeps_history(&self) -> bool {
        self.journal.keeps_history()
    }

    /// Why the last write failed. Nothing may be bought until one succeeds.
    pub fn failure(&self) -> Option<&str> {
        self.failure.as_deref()
    }

    /// Writes what has piled up, and returns when to try again if that fails. Subscribers hear of events after the
    /// attempt, so that they find them in the journal.
    pub fn flush(&mut self, now: Time) -> Time {
        if self.records.is_empty() && self.events.is_empty() && !self.are_charges_due && self.sample.is_none() {
            return Time::NEVER;
        }
        if now >= self.backoff.until {
            self.write(now);
        }
        if self.subscribers.receiver_count() > 0 {
            self.events[self.told..].iter().for_each(|event| drop(self.subscribers.send(event.clone())));
        }
        let kept = if self.failure.is_some() { MOST_UNWRITTEN_EVENTS } else { 0 };
        self.events.drain(..self.events.len().saturating_sub(kept));
        self.told = self.events.len();
        if self.failure.is_some() { self.backoff.until } else { Time::NEVER }
    }

    fn write(&mut self, now: Time) {
        let saved: Vec<NodeRecord> = self.records.values().flatten().cloned().collect();
        let removed: Vec<Name> =
            self.records.iter().filter(|(_, record)| record.is_none()).map(|(name, _)| name.clone()).collect();
        let charges: Vec<Charge> = (self.charges.iter())
            .map(|((day, account), &billionths)| Charge { day: *day, account: account.clone(), billionths })
            .collect();
        let (events, memo, sample) = (&self.events, self.memo, self.sample);
        let entry = JournalEntry { saved: &saved, removed: &removed, events, memo, charges: &charges, sample };
        self.failure = self.journal.write(&entry).err().map(|error| error.to_string());
        if self.failure.is_some() {
            return self.backoff.fail(now, FIRST_RETRY, LONGEST_RETRY);
        }
        self.records.clear();
        self.charges.clear();
        (self.are_charges_due, self.sample, self.backoff) = (false, None, Backoff::default());
    }
}

/// `text` with its control characters replaced, so that it cannot steer a terminal or forge a line.
pub fn printable(text: &str) -> Cow<'_, str> {
    if text.contains(char::is_control) { text.replace(char::is_control, "\u{fffd}").into() } else { text.into() }
}

fn log(event: &EventKind) {
    match event {
        EventKind::Node { name, cloud, size, price, state, reason } => {
            tracing::info!(node = %printable(name), %cloud, size = %printable(size), %price, "{state}: {}", printable(reason));
        }
        EventKind::AlertRaised(Alert { subject, message, .. }) => {
            tracing::warn!(subject = %printable(subject), "alert: {}", printable(message));
        }
        EventKind::AlertCleared(Alert { subject, message, .. }) => {
            tracing::info!(subject = %printable(subject), "alert over: {}", printable(message));
        }
        EventKind::PollerReplaced { source, cause } => tracing::warn!(%source, "poller replaced: {}", printable(cause)),
        EventKind::Steered { subject, message } => {
            tracing::info!(subject = %printable(subject), "on an operator's order: {}", printable(message));
        }
    }
}
