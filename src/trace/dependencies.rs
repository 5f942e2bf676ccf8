//! Turns the ids that jobs follow into places, and dates those jobs.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::time::Duration;

use anyhow::{Result, bail};
use nodetide_planner::Name;
use nodetide_sim::{Blocked, Dependency, Submission, Workload};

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

/// Puts the jobs in the order in which they would be submitted if none ever waited.
pub fn in_submit_order(mut jobs: Vec<Submission>, mut dependencies: Vec<Dependency>) -> Result<Workload> {
    if !dependencies.is_empty() {
        date_dependents(&mut jobs, &dependencies)?;
        let mut order: Vec<usize> = (0..jobs.len()).collect();
        order.sort_by_key(|&job| jobs[job].at);
        let mut places = vec![0; jobs.len()];
        order.iter().enumerate().for_each(|(place, &job)| places[job] = place);
        for Dependency { job, after, .. } in &mut dependencies {
            after.iter_mut().chain([job]).for_each(|job| *job = places[*job]);
        }
    }
    jobs.sort_by_key(|job| job.at);
    Ok(Workload { jobs, dependencies })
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
