//! The running jobs: which have started and ended since the last listing, and which run on each node.

use std::hash::Hash;
use std::sync::Arc;
use std::time::Duration;

use rustc_hash::{FxHashMap, FxHashSet};

use crate::{Name, Resources, Running, Time};

type Jobs<'a> = Vec<&'a Arc<Running>>;

#[derive(Default)]
pub(super) struct Tenants(FxHashMap<Name, Tenancy>);

/// The jobs that run on one node.
#[derive(Default)]
pub struct Tenancy {
    /// In the order in which they were first listed.
    pub jobs: Vec<Arc<Running>>,
    pub limits: TimeLimits,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct TimeLimits {
    pub longest: Duration,
    /// When the last job that has a limit reaches it.
    pub last_end: Time,
    /// Of the jobs without a limit, the first start and the last.
    pub unlimited_starts: Option<[Time; 2]>,
}

impl TimeLimits {
    fn with(self, running: &Arc<Running>) -> Self {
        let Self { longest, last_end, unlimited_starts } = self;
        let started = running.started;
        let [first, last] = unlimited_starts.unwrap_or([started; 2]);
        match running.job.limit {
            Some(limit) => Self { longest: longest.max(limit), last_end: last_end.max(started + limit), ..self },
            None => Self { unlimited_starts: Some([first.min(started), last.max(started)]), ..self },
        }
    }
}

impl Tenants {
    pub fn of(&self, node: &Name) -> Option<&Tenancy> {
        self.0.get(node)
    }

    /// Returns the jobs that have ended, and those that have started.
    pub fn update<'a>(&mut self, before: &'a [Arc<Running>], after: &'a [Arc<Running>]) -> (Jobs<'a>, Jobs<'a>) {
        let (ended, started) = running_difference(before, after);
        let mut leaving = count(ended.iter().flat_map(|running| running.on.iter().map(|node| (node, key(running)))));
        for node in ended.iter().flat_map(|running| &running.on).collect::<FxHashSet<_>>() {
            let Some(Tenancy { jobs, limits }) = self.0.get_mut(node) else { continue };
            jobs.retain(|tenant| !take_one(leaving.get_mut(&(node, key(tenant)))));
            *limits = jobs.iter().fold(TimeLimits::default(), TimeLimits::with);
            if jobs.is_empty() {
                self.0.remove(node);
            }
        }
        for &running in &started {
            for node in &running.on {
                let Tenancy { jobs, limits } = self.0.entry(node.clone()).or_default();
                jobs.push(running.clone());
                *limits = limits.with(running);
            }
        }
        (ended, started)
    }
}

fn key(running: &Running) -> (Time, Name, Resources) {
    (running.started, running.job.id.clone(), running.job.shape.need)
}

/// A listing may have equal rows, of which only some end.
fn count<T: Eq + Hash>(items: impl Iterator<Item = T>) -> FxHashMap<T, u32> {
    let mut counts = FxHashMap::default();
    items.for_each(|item| *counts.entry(item).or_default() += 1);
    counts
}

fn take_one(count: Option<&mut u32>) -> bool {
    count.filter(|left| **left > 0).map(|left| *left -= 1).is_some()
}

/// The jobs that only `before` has, and those that only `after` has. It is one scan if the rest kept their order.
pub fn running_difference<'a>(before: &'a [Arc<Running>], after: &'a [Arc<Running>]) -> (Jobs<'a>, Jobs<'a>) {
    let mut rest = after.iter().peekable();
    let mut gone: Jobs<'a> = before.iter().filter(|old| rest.next_if_eq(old).is_none()).collect();
    let mut come: Jobs<'a> = rest.collect();
    if !gone.is_empty() && !come.is_empty() {
        // A job whose limit or nodes were changed ends and starts again here, which keeps the counts right.
        let mut unmatched = count(gone.iter().copied());
        come.retain(|new| !take_one(unmatched.get_mut(new)));
        gone.retain(|old| take_one(unmatched.get_mut(old)));
    }
    (gone, come)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Job, Shape};

    #[test]
    fn a_nodes_limits_follow_its_jobs_as_they_start_and_end() {
        let hours = |count| Time::default() + Duration::from_hours(count);
        let running = |started, limit: Option<u64>| {
            let job = Job::new("task", Shape::new(Resources::new(1, 0, 0), 1));
            let job = Job { limit: limit.map(Duration::from_hours), ..job };
            Arc::new(Running { job, started: hours(started), on: vec!["a".into()] })
        };
        let (all, mut tenants) = ([running(1, Some(9)), running(2, None), running(3, Some(2))], Tenants::default());
        let mut after = |before, after| {
            tenants.update(before, after);
            tenants.of(&"a".into()).map(|own| (own.limits.last_end, own.limits.unlimited_starts))
        };
        assert_eq!(after(&[], &all), Some((hours(10), Some([hours(2); 2]))));
        assert_eq!(after(&all, &all[2..]), Some((hours(5), None)));
        assert_eq!(after(&all[2..], &[]), None);
    }
}
