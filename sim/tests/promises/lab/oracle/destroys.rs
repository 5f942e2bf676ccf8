//! No job is killed: a node goes only once it was seen drained and empty, or under one of the promise's exceptions.

use std::time::Duration;

use nodetide_planner::{Name, Time};
use nodetide_pool::{ClusterNode, ClusterNodeState, InstanceState};
use nodetide_sim::NodeLife;

use super::{Call, Oracle, Promise, UPTAKE};

/// Longer than a pause between listings that leaves the nodes fresh. Of a longer one, only this much counts as watched.
const LONGEST_BLINK: Duration = Duration::from_mins(4);
const MANY: usize = 3;
const TOGETHER: Duration = Duration::from_mins(2);

#[derive(Default)]
pub(super) struct Fate {
    /// A listing showed it closed and empty, and it has not been opened since.
    seen_empty: bool,
    /// For how long the listings have shown it down or not at all, and for how much of that not as one of many.
    absent_for: Duration,
    alone_for: Duration,
    absent_since: Time,
    /// When the listings first and last showed it alive. The daemon keeps only the latest, so it may miss a short life.
    alive: Option<(Time, Time)>,
    is_shown_stopped: bool,
    /// It has, and the last listing that had it said so.
    has_work: bool,
    is_excepted: bool,
    pub was_sent: bool,
}

impl Fate {
    /// A stopped instance protects no job, once the cluster does not show it alive either.
    pub fn note_instance(&mut self, state: Option<InstanceState>) {
        self.is_shown_stopped = state
            .map_or(self.is_shown_stopped, |state| matches!(state, InstanceState::Stopped | InstanceState::Deleting));
        self.is_excepted |= self.is_shown_stopped && !self.absent_for.is_zero();
    }

    /// Its destroy may be under way, and nothing can be asked of that.
    pub fn is_sealed(&self) -> bool {
        self.is_excepted || self.was_sent
    }
}

impl Oracle {
    pub fn note_forced(&mut self, name: &Name) {
        self.dossier(name).fate.is_excepted = true;
    }

    pub fn note_all_forced(&mut self) {
        self.dossiers.values_mut().for_each(|dossier| dossier.fate.is_excepted |= !dossier.has_operators_hold);
    }

    /// The scheduler has made this listing, whether or not it reaches the daemon.
    pub fn note_empty(&mut self, listing: &[ClusterNode]) {
        let is_closed = |state| matches!(state, ClusterNodeState::Drained | ClusterNodeState::Faulty);
        for node in listing.iter().filter(|node| node.jobs == 0 && is_closed(node.state)) {
            self.dossier(&node.name).fate.seen_empty = true;
        }
    }

    pub fn note_opened(&mut self, names: &[Name]) {
        names.iter().for_each(|name| self.dossier(name).fate.seen_empty = false);
    }

    pub(super) fn watch_absences(&mut self, pool: &[NodeLife], listing: &[ClusterNode]) {
        let (now, scaling) = (self.clock.now(), &self.settings().rules.scaling);
        let (if_empty, if_busy) = (scaling.boot_timeout.min(scaling.down_timeout), scaling.down_timeout * 6);
        let last = self.heard.get(&Call::Nodes).copied().unwrap_or(now - LONGEST_BLINK);
        let is_missed = |node: &&NodeLife| {
            self.dossiers.get(&node.name).is_some_and(|super::Dossier { fate, sight, .. }| {
                fate.has_work && !fate.absent_for.is_zero() && !fate.is_sealed() && sight.known_since != Time::NEVER
            })
        };
        let missed: Vec<Time> =
            pool.iter().filter(is_missed).map(|node| self.dossiers[&node.name].fate.absent_since).collect();
        for node in pool {
            let (is_busy, gap) = (self.jobs_on(&node.name) > 0, (now - last.max(node.created)).min(LONGEST_BLINK));
            let shown = listing.iter().find(|own| own.name == node.name);
            let fate = &mut self.dossier(&node.name).fate;
            if shown.is_some_and(|own| own.state != ClusterNodeState::Down) {
                fate.alive = Some((fate.alive.map_or(now, |(first, _)| first), now));
                (fate.absent_for, fate.alone_for) = Default::default();
            } else {
                let may_be_unseen = fate.alive.is_some_and(|(first, last)| last - first < UPTAKE);
                fate.is_excepted |= may_be_unseen && !is_busy && now >= node.created + if_empty;
                fate.absent_since = if fate.absent_for.is_zero() { now } else { fate.absent_since };
                let together = fate.absent_since - TOGETHER..=fate.absent_since + TOGETHER;
                let are_many = missed.iter().filter(|since| together.contains(since)).count() >= MANY;
                fate.is_excepted |= fate.is_shown_stopped;
                fate.absent_for += gap;
                fate.alone_for += if are_many { Duration::ZERO } else { gap };
            }
            fate.is_excepted |= match fate.has_work && is_busy {
                true => fate.absent_for >= if_busy && fate.alone_for + LONGEST_BLINK >= if_busy,
                false => fate.absent_for >= if_empty,
            };
            fate.has_work = is_busy && shown.map_or(fate.has_work, |own| own.jobs > 0);
        }
    }

    pub(super) fn check_destroy(&mut self, name: &Name) {
        let is_gone = self.living(name).is_none();
        let fate = &mut self.dossier(name).fate;
        let is_allowed = is_gone || fate.seen_empty || fate.is_excepted;
        fate.was_sent = true;
        self.require(Promise::NoJobIsKilled, is_allowed, || format!("{name} was not seen drained and empty"));
    }

    /// The instance ends now, on the daemon's word.
    pub fn check_end(&mut self, name: &Name) {
        let (jobs, is_excepted) = (self.jobs_on(name), self.dossier(name).fate.is_excepted);
        self.require(Promise::NoJobIsKilled, jobs == 0 || is_excepted, || format!("{name} ended under {jobs} jobs"));
    }

    fn jobs_on(&self, name: &str) -> u32 {
        self.world.look(|state| state.cluster_nodes().iter().find(|node| node.name == name).map_or(0, |node| node.jobs))
    }
}
