//! Turns the ids that jobs follow into places, and dates those jobs.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::time::Duration;

use anyhow::{Result, bail};
use nodetide_planner::{Name, Time};
use nodetide_sim::{Blocked, Dependency, Submission, Workload};

use super::row::Usage;
use crate::table::excerpt;

/// A [`Dependency`] as a row gives it.
pub struct Link {
    pub job: usize,
    pub after: Vec<Name>,
    pub delay: Duration,
}

impl Link {
    /// `rows_with` gives the first job with an id, and how many have it.
    pub fn resolve(self, jobs: &[Submission], rows_with: impl Fn(&Name) -> Option<(usize, u32)>) -> Result<Dependency> {
        let place = |id: &Name| match rows_with(id) {
            Some((place, 1)) => Ok(place),
            found => {
                let fault = if found.is_some() { "several jobs have" } else { "no job that could be read has" };
                bail!("job {} comes after {}, but {fault} that id", excerpt(&jobs[self.job].job.id), excerpt(id))
            }
        };
        Ok(Dependency { job: self.job, after: self.after.iter().map(place).collect::<Result<_>>()?, delay: self.delay })
    }
}

/// Puts the jobs, and what each used, in the order in which they would be submitted if none ever waited.
pub fn put_in_submit_order(workload: &mut Workload, usage: &mut Vec<Usage>) -> Result<()> {
    let Workload { jobs, dependencies } = workload;
    if !dependencies.is_empty() {
        date_dependents(jobs, dependencies)?;
    }
    let mut order: Vec<usize> = (0..jobs.len()).collect();
    order.sort_by_key(|&job| jobs[job].at);
    let mut places = vec![0; jobs.len()];
    order.iter().enumerate().for_each(|(place, &job)| places[job] = place);
    for Dependency { job, after, .. } in dependencies {
        after.iter_mut().chain([job]).for_each(|job| *job = places[*job]);
    }
    *usage = order.iter().map(|&job| usage[job]).collect();
    // This sort is stable too, and needs no second copy of the jobs.
    jobs.sort_by_cached_key(|job| job.at);
    Ok(())
}

/// For a trace that names no dependencies: each job follows the last one that had ended when it was submitted.
/// `ends` has the time at which each job really ended.
pub fn infer(jobs: &[Submission], ends: &[Time]) -> Vec<Dependency> {
    let mut by_end: Vec<usize> = (0..jobs.len()).collect();
    by_end.sort_by_key(|&job| ends[job]);
    let dependency = |(job, submission): (usize, &Submission)| {
        let earlier = *by_end[..by_end.partition_point(|&other| ends[other] < submission.at)].last()?;
        Some(Dependency { job, after: vec![earlier], delay: submission.at - ends[earlier] })
    };
    jobs.iter().enumerate().filter_map(dependency).collect()
}

fn date_dependents(jobs: &mut [Submission], dependencies: &[Dependency]) -> Result<()> {
    let mut blocked = Blocked::default();
    dependencies.iter().for_each(|dependency| blocked.add(dependency));
    let end = |job: &Submission| Reverse(job.at + job.run);
    let free = (0..jobs.len()).filter(|&job| !blocked.contains(job));
    let mut ends: BinaryHeap<_> = free.map(|job| (end(&jobs[job]), job)).collect();
    while let Some((Reverse(now), ended)) = ends.pop() {
        for (job, delay) in blocked.release(ended) {
            jobs[job].at = now + delay;
            ends.push((end(&jobs[job]), job));
        }
    }
    match dependencies.iter().find(|dependency| blocked.contains(dependency.job)) {
        Some(stuck) => {
            bail!("job {} would never be submitted: `after` forms a circle", excerpt(&jobs[stuck.job].job.id))
        }
        None => Ok(()),
    }
}
