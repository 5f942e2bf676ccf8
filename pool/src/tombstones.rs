//! Nodes whose instances have gone, and which the cluster must forget.

use std::time::Duration;

use nodetide_planner::{Name, Time};
use rustc_hash::FxHashMap;

use crate::backoff::{Backoff, FIRST_RETRY};
use crate::node::Progress;

/// A killed controller, or a restarted agent, can bring back the record of a node that has gone.
const LIFETIME: Duration = Duration::from_hours(1);

struct Tombstone {
    instance: Option<Name>,
    lost: bool,
    gone: Time,
    last_seen: Time,
    /// `None` while the cluster is believed to have forgotten it.
    progress: Option<Progress>,
    backoff: Backoff,
}

#[derive(Default)]
pub(crate) struct Tombstones {
    by_name: FxHashMap<Name, Tombstone>,
    due: Vec<Name>,
    next_sweep: Time,
}

impl Tombstones {
    pub fn add(&mut self, name: Name, instance: Option<Name>, lost: bool, is_in_cluster: bool, now: Time) {
        let progress = is_in_cluster.then_some(Progress::Due);
        self.due.extend(progress.map(|_| name.clone()));
        self.by_name.insert(
            name,
            Tombstone { instance, lost, gone: now, last_seen: now, progress, backoff: Backoff::default() },
        );
    }

    pub fn remove(&mut self, name: &str) {
        self.by_name.remove(name);
    }

    pub fn contains(&self, name: &str) -> bool {
        self.by_name.contains_key(name)
    }

    /// Each node's name, with the id that its instance had.
    pub fn instances(&self) -> impl Iterator<Item = (&Name, Option<&Name>)> {
        self.by_name.iter().map(|(name, tombstone)| (name, tombstone.instance.as_ref()))
    }

    pub fn gone_since(&self, name: &str, began: Time) -> bool {
        self.by_name.get(name).is_some_and(|tombstone| tombstone.gone >= began)
    }

    /// Whether a listed node is one of these. If so, it is forgotten again.
    pub fn reappeared(&mut self, name: &Name, began: Time, now: Time) -> bool {
        let Some(tombstone) = self.by_name.get_mut(name) else { return false };
        tombstone.last_seen = now;
        if tombstone.progress.is_none_or(|progress| matches!(progress, Progress::Answered(at) if began > at)) {
            tombstone.progress = Some(Progress::Due);
            self.due.push(name.clone());
        }
        true
    }

    /// The names to forget now, and when more will be due.
    pub fn take_due(&mut self, lost: bool, now: Time) -> (Vec<Name>, Time) {
        let (mut names, mut next) = (Vec::new(), Time::NEVER);
        self.due.retain(|name| match self.by_name.get_mut(name) {
            Some(tombstone) if tombstone.lost != lost => true,
            Some(tombstone) if now < tombstone.backoff.until => {
                next = next.min(tombstone.backoff.until);
                true
            }
            Some(tombstone) => {
                tombstone.progress = Some(Progress::InFlight);
                names.push(name.clone());
                false
            }
            None => false,
        });
        (names, next)
    }

    pub fn take_answer(&mut self, names: &[Name], has_failed: bool, now: Time, longest: Duration) {
        for name in names {
            let Some(tombstone) = self.by_name.get_mut(name) else { continue };
            tombstone.backoff.fail(now, FIRST_RETRY, longest);
            tombstone.progress = Some(if has_failed { Progress::Due } else { Progress::Answered(now) });
            self.due.extend(has_failed.then(|| name.clone()));
        }
    }

    pub fn restart_deadlines(&mut self, now: Time) {
        self.by_name.values_mut().for_each(|tombstone| tombstone.last_seen = now);
    }

    pub fn take_expired(&mut self, now: Time) -> Vec<Name> {
        if now < self.next_sweep {
            return Vec::new();
        }
        self.next_sweep = now + LIFETIME / 4;
        let is_over =
            |tombstone: &Tombstone| now >= tombstone.last_seen + LIFETIME && tombstone.progress != Some(Progress::Due);
        self.by_name.extract_if(|_, tombstone| is_over(tombstone)).map(|(name, _)| name).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fixtures::*;

    #[test]
    fn a_node_that_comes_back_is_forgotten_again() {
        let (mut tombstones, name, later) = (Tombstones::default(), Name::from("a"), START + MINUTE);
        tombstones.add(name.clone(), None, true, true, START);
        let (due, _) = tombstones.take_due(true, START);
        tombstones.take_answer(&due, false, START, HOUR);
        assert!(tombstones.take_due(true, later).0.is_empty());
        assert!(tombstones.reappeared(&name, later, later));
        assert_eq!(tombstones.take_due(true, later).0, due);
        assert_eq!(tombstones.take_expired(later + LIFETIME), [name]);
    }
}
