//! How long each node's running jobs may keep it alive.

use std::time::Duration;

use nodetide_planner::{Job, Time, TimeLimits};
use rustc_hash::FxHashMap;
use slotmap::SecondaryMap;

use crate::Budget;
use crate::node::NodeId;
use crate::state::State;

/// A node may show a job that the queue does not list for this long, since the two listings are not one picture.
const LISTING_GRACE: Duration = Duration::from_secs(30);
/// How long a cluster that has listed no running jobs is taken not to list them.
const BLINDNESS_LINGERS: Duration = Duration::from_hours(1);

#[derive(Clone, Default)]
pub(super) struct Commitments {
    /// In place of the pool's.
    pub budget: Option<Budget>,
    /// For each node with jobs: when the last of them ends at the latest.
    pub ends: FxHashMap<NodeId, Time>,
    /// Since when a node has had jobs that the queue does not list, and whether it listed them just before.
    unlisted_since: FxHashMap<NodeId, (Time, bool)>,
    /// Until when running jobs are taken not to be listed, so that their limits cannot be known.
    blind_until: Time,
}

impl Commitments {
    pub fn is_blind(&self, now: Time) -> bool {
        now < self.blind_until
    }

    /// How long a job is counted as running. `Duration::MAX` is through this period and the next.
    pub fn length_of(&self, job: &Job, state: &State) -> Duration {
        match job.limit {
            Some(limit) if self.is_blind(state.now) => limit.max(self.without_limit(state)),
            limit => limit.unwrap_or_else(|| self.without_limit(state)),
        }
    }

    /// `funded` is the longest job that each node was last ready for. Returns those of `nodes` that run a longer one than
    /// their records know of.
    pub fn update(
        &mut self,
        state: &State,
        nodes: &[NodeId],
        running: &SecondaryMap<NodeId, TimeLimits>,
        funded: &FxHashMap<NodeId, Duration>,
    ) -> Vec<(NodeId, Duration)> {
        let (now, mut longer) = (state.now, Vec::new());
        let had_jobs = std::mem::take(&mut self.ends);
        self.ends.reserve(had_jobs.len());
        let guess = self.without_limit(state);
        for (id, jobs) in nodes.iter().filter_map(|&id| Some((id, running.get(id)?))) {
            let (guessed, guessed_end) = match jobs.unlimited_starts {
                Some([first, _]) if first + guess < now => (guess, Time::NEVER),
                Some([_, last]) => (guess, last + guess),
                None => (Duration::ZERO, now),
            };
            self.ends.insert(id, jobs.last_end.max(guessed_end).max(now));
            let length = jobs.longest.max(guessed);
            longer.extend((length > state.ledger[id].record.longest_job).then_some((id, length)));
        }
        if !state.queue.running.is_empty() {
            self.blind_until = Time::default();
        }
        let before = std::mem::take(&mut self.unlisted_since);
        for &id in nodes.iter().filter(|&&id| state.ledger[id].live_jobs() > 0) {
            if self.ends.contains_key(&id) && state.knows_queue() {
                continue;
            }
            let (since, has_just_ended) = before.get(&id).copied().unwrap_or((now, had_jobs.contains_key(&id)));
            let is_lasting = now >= since + LISTING_GRACE.min(super::margin(state));
            let meanwhile = funded.get(&id).copied().or(has_just_ended.then_some(Duration::ZERO));
            let length = meanwhile.filter(|_| !is_lasting).unwrap_or_else(|| self.without_limit(state));
            if is_lasting && state.queue.running.is_empty() && state.knows_queue() {
                self.blind_until = now + BLINDNESS_LINGERS;
            }
            self.unlisted_since.insert(id, (since, has_just_ended));
            self.ends.insert(id, (now + length).max(self.ends.get(&id).copied().unwrap_or(now)));
        }
        longer
    }

    pub fn has_unlisted_job(&self, node: NodeId) -> bool {
        self.unlisted_since.contains_key(&node)
    }

    /// Without a budget nothing is committed to such a job.
    fn without_limit(&self, state: &State) -> Duration {
        self.budget.or(state.settings.spend.budget).map_or(Duration::ZERO, |budget| budget.length_without_limit())
    }
}
