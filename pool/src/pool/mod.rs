//! The pool as the daemon sees it: inputs, and the round that follows them.
//!
//! Each input begins with [`Pool::set_time`]. A round is [`Pool::decide`], then the journal's write, then
//! [`Pool::effects`]. Calls that wait for a write come out of `effects` once it has ended.

mod restore;
mod steering;

use std::sync::Arc;

use nodetide_planner::{Name, Queue, Rules, Time};

pub(crate) use self::restore::would_lose_sight;
use crate::calls::Calls;
use crate::listings::{self, CloudListings, ClusterListings};
use crate::planning::Planning;
use crate::report::{Alerts, snapshot};
use crate::sources::schedule;
use crate::state::State;
use crate::{
    Answer, Cluster, DaemonError, Event, EventKind, Instance, JournalEntry, JournalError, Listing, NodeListing,
    Operation, Phase, PollRequest, Sample, Settings, Snapshot, SourceStatus, WriteNumber, billing, timetable,
};

pub struct Pool {
    state: State,
    /// The settings' rules, for snapshots to share.
    rules: Arc<Rules>,
    cluster: ClusterListings,
    clouds: CloudListings,
    planning: Planning,
    calls: Calls,
    alerts: Alerts,
    last_sample: Option<Sample>,
}

/// What the daemon is to do.
pub struct Effects {
    /// To log, and to pass to subscribers.
    pub events: Vec<Event>,
    /// To log: what a dry run would do.
    pub dry_run: Vec<String>,
    /// Each must be answered.
    pub operations: Vec<Operation>,
    /// One for each of [`Pool::sources`].
    pub polls: Vec<PollRequest>,
    /// When to run another round even if nothing happens.
    pub wake_at: Time,
}

impl Pool {
    pub fn settings(&self) -> &Settings {
        &self.state.settings
    }

    pub fn phase(&self) -> Phase {
        self.state.phase
    }

    pub fn is_deciding(&self) -> bool {
        matches!(self.state.phase, Phase::Starting | Phase::Running)
    }

    /// The queue, the cluster's nodes and each cloud, in that order.
    pub fn sources(&self) -> impl Iterator<Item = &SourceStatus> {
        self.state.sources.statuses()
    }

    /// `sources` is how each of [`sources`](Self::sources) stands at `now`.
    pub fn set_time(&mut self, now: Time, sources: impl Iterator<Item = SourceStatus>) {
        self.state.now = now;
        self.state.sources.update(sources);
    }

    /// Returns whether a round should follow.
    pub fn take_queue(&mut self, listing: Listing<Arc<Queue>>) -> bool {
        listings::take_queue(&mut self.state, &mut self.planning.planner, listing)
    }

    /// Returns whether a round should follow. A listing that cannot be used yet is kept for a later call.
    pub fn take_nodes_and_instances(
        &mut self,
        nodes: Option<Listing<NodeListing>>,
        clouds: impl Iterator<Item = Option<Listing<Vec<Instance>>>>,
    ) -> Result<bool, DaemonError> {
        self.cluster.pending = nodes.or(self.cluster.pending.take());
        self.clouds.pending.iter_mut().zip(clouds).for_each(|(old, new)| *old = new.or(old.take()));
        let state = &mut self.state;
        Ok(self.cluster.take_in(state, &mut self.planning.planner)?
            | self.clouds.take_in(state)
            | state.sources.take_trouble_news(state.now))
    }

    /// A round should follow.
    pub fn take_answer(&mut self, mut answer: Answer) {
        self.state.pairing.rename_answer(&mut answer);
        self.planning.has_new_prices |= matches!(answer.operation, Operation::SpotPrices { .. });
        self.calls.take_answer(&mut self.state, answer);
        self.planning.is_plan_fresh = false;
    }

    pub fn note_poller_replaced(&mut self, source: Name, cause: String, panicked: bool) {
        self.state.counters.actor_exceptions += u64::from(panicked);
        self.state.announce(EventKind::PollerReplaced { source, cause });
    }

    /// `cluster` is asked only what it knows already.
    pub fn decide(&mut self, cluster: &dyn Cluster) {
        self.state.next_round.set(Time::NEVER);
        self.state.recorder.notice_slow_write(self.state.now);
        self.state.review_running_jobs();
        billing::keep_up(&mut self.state, &self.planning.planner);
        if self.is_deciding() {
            if timetable::follow(&mut self.state, self.planning.planner.boot_time()) {
                self.planning.planner.set_limits(&self.state.settings.rules);
                self.rules = Arc::new(self.state.settings.rules.clone());
            }
            self.planning.follow_capacities(&mut self.state, cluster);
            self.planning.decide(&mut self.state, &self.cluster.foreign);
            self.cluster.outages.is_cap_binding = self.planning.is_cap_binding();
        }
        self.alerts.review(&mut self.state, &self.planning, &self.calls, &self.clouds.of_other_clusters);
        snapshot::record_sample(&mut self.state, self.planning.last_plan.as_ref(), &mut self.last_sample);
    }

    /// What to write to the journal now. [`end_write`](Self::end_write) must follow.
    pub fn begin_write(&mut self) -> Option<Arc<JournalEntry>> {
        self.state.recorder.begin_write(self.state.now)
    }

    pub fn end_write(&mut self, outcome: Result<(), JournalError>) {
        let was_failing = self.state.recorder.failure().is_some();
        self.state.recorder.end_write(outcome, self.state.now);
        if was_failing != self.state.recorder.failure().is_some() {
            self.state.wake_at(self.state.now);
        }
    }

    /// `None` until that write has ended or the journal fails.
    pub fn outcome_of(&self, write: WriteNumber) -> Option<Result<(), &str>> {
        let recorder = &self.state.recorder;
        if recorder.has_committed(write) { Some(Ok(())) } else { recorder.failure().map(Err) }
    }

    pub fn effects(&mut self) -> Effects {
        let state = &mut self.state;
        let mut operations = match state.phase {
            _ if state.settings.dry_run => Vec::new(),
            Phase::Running => self.calls.take_due(state, self.planning.is_plan_fresh, &mut self.cluster.to_greet),
            Phase::Stopping => self.calls.lift_guards(state),
            Phase::Starting | Phase::Stopped => Vec::new(),
        };
        state.pairing.rename_calls(&mut operations);
        Effects {
            events: state.recorder.publish_events(),
            dry_run: std::mem::take(&mut self.planning.dry_run_news),
            operations,
            polls: schedule::poll_requests(state, &self.planning),
            wake_at: state.next_round.get().min(state.recorder.next_due()),
        }
    }

    pub fn snapshot(&mut self) -> Snapshot {
        if self.state.now >= self.state.billing.period.end {
            self.state.book();
        }
        snapshot::take(&self.state, &self.planning, self.rules.clone(), self.alerts.raised.clone())
    }

    /// At the latest, while plans wait for the queue and the nodes to agree.
    pub fn holds_plans_until(&self) -> Option<Time> {
        self.state.sources.holds_plans_until().filter(|_| self.is_deciding())
    }

    /// The nodes and waiting jobs that a snapshot copies.
    pub fn snapshot_rows(&self) -> usize {
        self.state.ledger.len() + self.state.queue.waiting.len()
    }

    /// Nothing more is decided, and only guarded nodes are still opened.
    pub fn begin_stop(&mut self) {
        self.state.phase = Phase::Stopping;
    }

    pub fn is_ready_to_finish(&self) -> bool {
        self.state.phase == Phase::Stopping && self.calls.has_wound_up(&self.state)
    }

    pub fn is_writing(&self) -> bool {
        self.state.recorder.is_writing()
    }

    /// Drops the creates that were never sent, and readies the last write.
    pub fn finish(&mut self) {
        self.state.phase = Phase::Stopped;
        self.state.change_all(|node| node.request().is_some(), |node| node.withdraw("the daemon is stopping"));
        if self.state.recorder.keeps_history() {
            self.state.recorder.sample(Sample::unknown(self.state.now));
            self.state.announce(EventKind::Stopped);
        }
        self.state.book();
        self.planning.store_learnt(&mut self.state);
        self.state.recorder.skip_backoff();
    }
}
