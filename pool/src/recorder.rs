//! What the journal has yet to be told, and the one write that may be under way.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use nodetide_planner::{Name, Time};
use serde::Serialize;

use crate::backoff::{Backoff, FIRST_RETRY};
use crate::{
    Charge, Event, EventKind, JobCharge, JournalEntry, JournalError, NodeRecord, PoolRecord, Sample, SpendBucket,
};

/// While the journal fails, older events than these are in the log only.
const MOST_UNWRITTEN_EVENTS: usize = 100_000;
/// Further jobs are then charged to their accounts and groups only.
const MOST_UNWRITTEN_JOBS: usize = 1_000_000;
const LONGEST_RETRY: Duration = Duration::from_secs(30);
/// A write that takes longer counts as failing until it ends, so that a hung disk holds up no teardown.
const SLOWEST_WRITE: Duration = Duration::from_secs(10);

/// Writes are numbered in the order in which they begin.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct WriteNumber(u64);

#[derive(Default)]
pub(crate) struct Recorder {
    /// This and the charges go with every write, and cause none.
    pub pool: PoolRecord,
    charges: BTreeMap<(Time, SpendBucket), i64>,
    /// By the day, and the job's start and id.
    jobs: BTreeMap<(Time, Time, Name), JobCharge>,
    /// `None` removes the record.
    records: BTreeMap<Name, Option<NodeRecord>>,
    values: BTreeMap<Name, String>,
    events: Vec<Event>,
    sample: Option<Sample>,
    is_write_due: bool,
    keeps_history: bool,
    /// Events that readers get once that write has been tried, so that they find them in the journal.
    unpublished: Vec<(WriteNumber, Event)>,
    in_flight: Option<(Time, Arc<JournalEntry>)>,
    begun: WriteNumber,
    committed: WriteNumber,
    backoff: Backoff,
    failure: Option<String>,
}

impl Recorder {
    pub fn new(pool: PoolRecord, keeps_history: bool) -> Self {
        Self { pool, keeps_history, ..Self::default() }
    }

    pub fn save(&mut self, record: &NodeRecord) {
        self.records.insert(record.name.clone(), Some(record.clone()));
        self.is_write_due = true;
    }

    pub fn remove(&mut self, name: Name) {
        self.records.insert(name, None);
        self.is_write_due = true;
    }

    /// [`StoredState::value`](crate::StoredState::value) has it at the next start. JSON's maps need keys that are text.
    /// Returns its size in bytes.
    pub fn store(&mut self, key: &str, value: &impl Serialize) -> usize {
        if !self.keeps_history {
            return 0;
        }
        let json = serde_json::to_string(value).expect("a stored value is plain data");
        let bytes = json.len();
        self.values.insert(key.into(), json);
        self.is_write_due = true;
        bytes
    }

    pub fn announce(&mut self, at: Time, kind: EventKind) {
        let event = Event { at, kind };
        self.events.extend(self.keeps_history.then(|| event.clone()));
        self.unpublished.push((self.next_write(), event));
        self.is_write_due = true;
    }

    pub fn charge(&mut self, day: Time, bucket: SpendBucket, billionths: i64) {
        if billionths != 0 && self.keeps_history {
            let total = self.charges.entry((day, bucket)).or_default();
            *total = total.saturating_add(billionths);
        }
    }

    pub fn charge_job(&mut self, charge: JobCharge) {
        if self.keeps_history && self.jobs.len() < MOST_UNWRITTEN_JOBS {
            let (cost, ended) = (charge.cost, charge.ended);
            (self.jobs.entry((charge.day, charge.run.started, charge.run.job.id.clone())))
                .and_modify(|own| (own.cost, own.ended) = (own.cost + cost, own.ended.max(ended)))
                .or_insert(charge);
        }
    }

    pub fn write_charges_soon(&mut self) {
        self.is_write_due |= !self.charges.is_empty() || !self.jobs.is_empty();
    }

    pub fn sample(&mut self, sample: Sample) {
        (self.sample, self.is_write_due) = (Some(sample), true);
    }

    pub fn keeps_history(&self) -> bool {
        self.keeps_history
    }

    /// Why the last write failed. Nothing may be bought until one succeeds.
    pub fn failure(&self) -> Option<&str> {
        self.failure.as_deref()
    }

    /// The write that will carry what is recorded now.
    pub fn next_write(&self) -> WriteNumber {
        WriteNumber(self.begun.0 + 1)
    }

    pub fn has_committed(&self, write: WriteNumber) -> bool {
        self.committed >= write
    }

    pub fn is_writing(&self) -> bool {
        self.in_flight.is_some()
    }

    /// Whether the journal has this node's latest record.
    pub fn has_stored(&self, name: &Name) -> bool {
        let is_in = |entry: &JournalEntry| entry.saved.binary_search_by(|record| record.name.cmp(name)).is_ok();
        !self.records.contains_key(name) && !self.in_flight.as_ref().is_some_and(|(_, entry)| is_in(entry))
    }

    /// When there is next something to do, unless a write ends first.
    pub fn next_due(&self) -> Time {
        match (&self.in_flight, &self.failure) {
            (Some((began, _)), None) => *began + SLOWEST_WRITE,
            (None, Some(_)) => self.backoff.until,
            _ => Time::NEVER,
        }
    }

    pub fn notice_slow_write(&mut self, now: Time) {
        if self.is_writing() && now >= self.next_due() {
            self.failure = Some(format!("journal: a write has not ended within {SLOWEST_WRITE:?}"));
        }
    }

    /// Takes all that has piled up, unless a write is under way or has just failed.
    pub fn begin_write(&mut self, now: Time) -> Option<Arc<JournalEntry>> {
        if !self.is_write_due || self.is_writing() || now < self.backoff.until {
            return None;
        }
        let mut entry = JournalEntry {
            events: std::mem::take(&mut self.events),
            pool: self.pool,
            values: std::mem::take(&mut self.values),
            jobs: std::mem::take(&mut self.jobs).into_values().collect(),
            sample: self.sample.take(),
            ..JournalEntry::default()
        };
        for (name, record) in std::mem::take(&mut self.records) {
            match record {
                Some(record) => entry.saved.push(record),
                None => entry.removed.push(name),
            }
        }
        let charges = std::mem::take(&mut self.charges).into_iter();
        entry.charges = charges.map(|((day, bucket), billionths)| Charge { day, bucket, billionths }).collect();
        (self.begun, self.is_write_due) = (self.next_write(), false);
        Some(self.in_flight.insert((now, Arc::new(entry))).1.clone())
    }

    /// What a failed write carried goes into the next one.
    pub fn end_write(&mut self, outcome: Result<(), JournalError>, now: Time) {
        let Some((_, entry)) = self.in_flight.take() else { return };
        self.failure = outcome.err().map(|error| error.to_string());
        if self.failure.is_none() {
            (self.committed, self.backoff) = (self.begun, Backoff::default());
            return;
        }
        let JournalEntry { saved, removed, mut values, mut events, charges, jobs, sample, .. } =
            Arc::unwrap_or_clone(entry);
        let saved = saved.into_iter().map(|record| (record.name.clone(), Some(record)));
        for (name, record) in saved.chain(removed.into_iter().map(|name| (name, None))) {
            self.records.entry(name).or_insert(record);
        }
        charges.into_iter().for_each(|charge| self.charge(charge.day, charge.bucket, charge.billionths));
        jobs.into_iter().for_each(|charge| self.charge_job(charge));
        values.append(&mut self.values);
        self.values = values;
        events.append(&mut self.events);
        (self.events, self.sample, self.is_write_due) = (events, self.sample.or(sample), true);
        self.backoff.fail(now, FIRST_RETRY, LONGEST_RETRY);
    }

    /// For the last write before a stop.
    pub fn skip_backoff(&mut self) {
        self.backoff = Backoff::default();
    }

    /// The events that may be logged and shown now.
    pub fn publish_events(&mut self) -> Vec<Event> {
        self.events.drain(..self.events.len().saturating_sub(MOST_UNWRITTEN_EVENTS));
        let ready = self.unpublished.partition_point(|(write, _)| self.failure.is_some() || *write <= self.committed);
        self.unpublished.drain(..ready).map(|(_, event)| event).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::NodeState;
    use crate::fixtures::*;

    #[test]
    fn a_record_is_stored_and_its_event_published_only_when_its_write_has_ended() {
        let mut state = state();
        request(&mut state, "a");
        let recorder = &mut state.recorder;
        assert!(recorder.begin_write(START).is_some() && recorder.begin_write(START).is_none());
        assert!(!recorder.has_stored(&"a".into()) && recorder.publish_events().is_empty());
        recorder.end_write(Ok(()), START);
        assert!(recorder.has_stored(&"a".into()) && recorder.publish_events().len() == 1);
    }

    #[test]
    fn a_failed_write_is_repeated_without_undoing_newer_records() {
        let mut state = state();
        let [a, _] = ["a", "b"].map(|name| request(&mut state, name));
        state.recorder.store("key", &1);
        state.recorder.begin_write(START);
        state.recorder.store("key", &2);
        state.change(a, |node| node.on_accepted("i-a".into(), "accepted"));
        state.recorder.end_write(Err(JournalError("full".into())), START);
        assert!(state.recorder.begin_write(START).is_none());
        let entry = state.recorder.begin_write(state.recorder.next_due()).unwrap();
        let states: Vec<_> = entry.saved.iter().map(|record| record.state).collect();
        assert_eq!((states, entry.events.len()), (vec![NodeState::Booting, NodeState::Requested], 3));
        assert_eq!(entry.values["key"], "2");
    }

    #[test]
    fn a_write_that_hangs_counts_as_failing_until_it_ends() {
        let mut state = state();
        request(&mut state, "a");
        state.recorder.begin_write(START);
        state.recorder.notice_slow_write(START + SLOWEST_WRITE);
        assert!(state.recorder.failure().is_some());
        state.recorder.end_write(Ok(()), START + MINUTE);
        assert_eq!(state.recorder.failure(), None);
    }
}
