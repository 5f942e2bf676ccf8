//! The jobs that a replay submits: each at its own time, or when the jobs before it have ended.

use std::time::Duration;

use nodetide_planner::{Job, Time};
use rustc_hash::FxHashMap;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Submission {
    pub job: Job,
    pub at: Time,
    pub run: Duration,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Workload {
    /// A dependent job's `at` is when it would come if no job ever waited.
    pub jobs: Vec<Submission>,
    pub dependencies: Vec<Dependency>,
}

impl From<Vec<Submission>> for Workload {
    fn from(jobs: Vec<Submission>) -> Self {
        Self { jobs, dependencies: Vec::new() }
    }
}

/// `job` is submitted `delay` after the last of `after` ends. Both are places in [`Workload::jobs`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Dependency {
    pub job: usize,
    /// Not empty.
    pub after: Vec<usize>,
    pub delay: Duration,
}

/// The dependent jobs that still wait for others to end.
#[derive(Default)]
pub struct Blocked {
    /// Each one's count of jobs that have yet to end, and its delay.
    jobs: FxHashMap<usize, (usize, Duration)>,
    dependents: FxHashMap<usize, Vec<usize>>,
}

impl Blocked {
    pub fn add(&mut self, Dependency { job, after, delay }: &Dependency) {
        self.jobs.insert(*job, (after.len(), *delay));
        after.iter().for_each(|earlier| self.dependents.entry(*earlier).or_default().push(*job));
    }

    pub fn count(&self) -> usize {
        self.jobs.len()
    }

    pub fn contains(&self, job: usize) -> bool {
        self.jobs.contains_key(&job)
    }

    /// The jobs for which `ended` was the last to wait for, each with its delay.
    pub fn release(&mut self, ended: usize) -> Vec<(usize, Duration)> {
        let dependents = self.dependents.remove(&ended).unwrap_or_default();
        let count_down = |job: usize| {
            let (unended, _) = self.jobs.get_mut(&job)?;
            *unended -= 1;
            if *unended > 0 { None } else { self.jobs.remove(&job).map(|(_, delay)| (job, delay)) }
        };
        dependents.into_iter().filter_map(count_down).collect()
    }
}
