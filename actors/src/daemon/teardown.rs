//! A node's end: released by the scheduler, destroyed, confirmed gone, and forgotten by the cluster.

use std::time::Duration;

use nodetide_planner::{Name, NodeReason, Order, Stage, Time};
use rustc_hash::{FxHashMap, FxHashSet};

use super::Daemon;
use crate::NodeState;
use crate::backoff::{Backoff, FIRST_RETRY};
use crate::ledger::{Progress, Task, Verb};
use nodetide_pool::{ClusterNode, ClusterNodeState, DriverResult};

/// A killed controller, or a restarted agent, can bring back the record of a node that has gone.
const TOMB_LIFE: Duration = Duration::from_hours(1);
/// A destroy that was accepted is sent again if the instance is still there after this, then twice as late each time.
const FIRST_REPEAT: Duration = Duration::from_secs(15);

struct Tomb {
    lost: bool,
    gone: Time,
    last_seen: Time,
    /// `None` while the cluster is believed to have forgotten it.
    progress: Option<Progress>,
    backoff: Backoff,
}

/// Nodes whose instances have gone, and which the cluster must not keep.
#[derive(Default)]
pub(super) struct Tombs {
    tombs: FxHashMap<Name, Tomb>,
    due: Vec<Name>,
    next_sweep: Time,
}

impl Tombs {
    pub fn add(&mut self, name: Name, lost: bool, is_in_cluster: bool, now: Time) {
        let progress = is_in_cluster.then_some(Progress::Due);
        self.due.extend(progress.map(|_| name.clone()));
        self.tombs.insert(name, Tomb { lost, gone: now, last_seen: now, progress, backoff: Backoff::default() });
    }

    pub fn remove(&mut self, name: &str) {
        self.tombs.remove(name);
    }

    pub fn went_after(&self, name: &str, began: Time) -> bool {
        self.tombs.get(name).is_some_and(|tomb| tomb.gone >= began)
    }

    /// Whether a listed node is one of these. If so, it is forgotten again.
    pub fn haunts(&mut self, name: &Name, began: Time, now: Time) -> bool {
        let Some(tomb) = self.tombs.get_mut(name) else { return false };
        tomb.last_seen = now;
        if tomb.progress.is_none_or(|progress| matches!(progress, Progress::Answered(at) if began > at)) {
            tomb.progress = Some(Progress::Due);
            self.due.push(name.clone());
        }
        true
    }

    /// The names to forget now, and when more will be due.
    pub fn take_due(&mut self, lost: bool, now: Time) -> (Vec<Name>, Time) {
        let (mut names, mut next) = (Vec::new(), Time::NEVER);
        self.due.retain(|name| match self.tombs.get_mut(name) {
            Some(tomb) if tomb.lost != lost => true,
            Some(tomb) if now < tomb.backoff.until => {
                next = next.min(tomb.backoff.until);
                true
            }
            Some(tomb) => {
                tomb.progress = Some(Progress::InFlight);
                names.push(name.clone());
                false
            }
            None => false,
        });
        (names, next)
    }

    pub fn take_answer(&mut self, names: &[Name], has_failed: bool, now: Time, longest: Duration) {
        for name in names {
            let Some(tomb) = self.tombs.get_mut(name) else { continue };
            tomb.backoff.fail(now, FIRST_RETRY, longest);
            tomb.progress = Some(if has_failed { Progress::Due } else { Progress::Answered(now) });
            self.due.extend(has_failed.then(|| name.clone()));
        }
    }

    pub fn restart_watch(&mut self, now: Time) {
        self.tombs.values_mut().for_each(|tomb| tomb.last_seen = now);
    }

    pub fn take_expired(&mut self, now: Time) -> Vec<Name> {
        if now < self.next_sweep {
            return Vec::new();
        }
        self.next_sweep = now + TOMB_LIFE / 4;
        let is_over = |tomb: &Tomb| now >= tomb.last_seen + TOMB_LIFE && tomb.progress != Some(Progress::Due);
        self.tombs.extract_if(|_, tomb| is_over(tomb)).map(|(name, _)| name).collect()
    }
}

impl Daemon {
    pub(super) fn begin_teardown(&mut self, index: usize, reason: &NodeReason) {
        let stage = self.ledger.nodes[index].stage;
        let is_forced = self.ledger.entries[index].order == Some(Order::Destroy);
        if matches!(stage, Stage::Booting { .. }) && !is_forced {
            self.note_boot_failure(index);
        }
        let entry = &mut self.ledger.entries[index];
        entry.lost = is_forced || !matches!(stage, Stage::Closed | Stage::Faulty);
        entry.billed_until = self.now;
        entry.ask(if entry.lost { Verb::Destroy } else { Verb::Release });
        self.enter(index, NodeState::Destroying, reason);
    }

    /// A node whose destroy has not got through, and that turns out to take or run jobs, goes back into service.
    pub(super) fn spare_from_teardown(&mut self, index: usize, listed: &ClusterNode) -> bool {
        let entry = &mut self.ledger.entries[index];
        let is_in_use = listed.jobs > 0 || matches!(listed.state, ClusterNodeState::Open | ClusterNodeState::Held);
        let is_spared = is_in_use
            && !entry.halted
            && entry.order != Some(Order::Destroy)
            && entry.task.is_some_and(|task| task.progress == Progress::Due || task.verb == Verb::Release);
        if is_spared {
            (entry.task, entry.joined, entry.lost) = (None, true, false);
            self.enter(index, NodeState::Ready, "it is in use after all, so it is not destroyed");
        }
        is_spared
    }

    /// Those of `names` that still wait for the answer to `verb`.
    pub(super) fn awaiting(&self, names: impl IntoIterator<Item = impl AsRef<str>>, verb: Verb) -> Vec<usize> {
        let awaited = Some(Task { verb, progress: Progress::InFlight });
        let indexes = names.into_iter().filter_map(|name| self.ledger.find(name.as_ref()));
        indexes.filter(|&index| self.ledger.entries[index].task == awaited).collect()
    }

    pub(super) fn take_released(&mut self, names: &[Name], reply: DriverResult<&[Name]>) {
        let released: FxHashSet<&Name> = reply.iter().copied().flatten().collect();
        for index in self.awaiting(names, Verb::Release) {
            let entry = &mut self.ledger.entries[index];
            if released.contains(&self.ledger.nodes[index].name) {
                entry.backoff = Backoff::default();
                entry.ask(Verb::Destroy);
                continue;
            }
            match &reply {
                Ok(_) => {
                    entry.task = None;
                    self.enter(index, NodeState::Draining, "the scheduler still has a use for it");
                }
                Err(_) => entry.ask(Verb::Release),
            }
            self.back_off(index, None);
        }
    }

    pub(super) fn take_destroyed(&mut self, names: &[Name], reply: DriverResult<()>) {
        self.counters.destroy_node_errors += u64::from(reply.is_err());
        for index in self.awaiting(names, Verb::Destroy) {
            let entry = &mut self.ledger.entries[index];
            match &reply {
                Ok(()) => {
                    // After a restart, it may have gone long ago.
                    if entry.seen_in_cloud || !entry.inherited {
                        entry.billed_until = self.now;
                    }
                    entry.advance(Progress::Answered(self.now));
                    entry.backoff.fail(self.now, FIRST_REPEAT, self.settings.polling.max_backoff);
                }
                Err(error) => {
                    entry.ask(Verb::Destroy);
                    self.back_off(index, error.retry_after);
                }
            }
            self.feeds.clouds[self.ledger.nodes[index].cloud].want_at(self.now.just_after());
        }
    }

    /// The instance is not known to have gone, though a destroy may have been accepted.
    pub(super) fn repeat_destroy_if_due(&mut self, index: usize) {
        let entry = &mut self.ledger.entries[index];
        if matches!(entry.task, Some(Task { verb: Verb::Destroy, progress: Progress::Answered(_) }))
            && self.now >= entry.backoff.until
        {
            entry.ask(Verb::Destroy);
        }
    }

    /// The instance is missing from a listing, and a look-up agrees.
    pub(super) fn bury(&mut self, index: usize) {
        let state = self.ledger.entries[index].state;
        if state == NodeState::Booting {
            self.note_boot_failure(index);
        }
        self.close_bill(index);
        let (node, entry) = (&self.ledger.nodes[index], &mut self.ledger.entries[index]);
        entry.lost |= state != NodeState::Destroying;
        self.tombs.add(node.name.clone(), entry.lost, entry.joined || entry.listed.is_some(), self.now);
        if !node.rolled_back {
            self.supply.free_quota(node.cloud);
        }
        let reason = if state == NodeState::Destroying { "it was destroyed" } else { "it vanished from the cloud" };
        self.enter(index, NodeState::Gone, reason);
    }
}
