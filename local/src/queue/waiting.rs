//! The jobs with pending runs. They are kept by shape, so that thousands that do not fit cost as little as one.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use nodetide_planner::Resources;
use rustc_hash::FxHashMap;

use super::job::Job;
use super::spec::JobId;

/// What a job needs on each node, and on how many.
type Shape = (Resources, u32);
/// By priority, then in the order of submission.
type Position = (Reverse<i64>, JobId);

#[derive(Default)]
pub struct WaitingJobs(FxHashMap<Shape, BTreeSet<Position>>);

impl WaitingJobs {
    pub fn insert(&mut self, job: &Job) {
        let (shape, position) = key_of(job);
        self.0.entry(shape).or_default().insert(position);
    }

    pub fn remove(&mut self, job: &Job) {
        let (shape, position) = key_of(job);
        if self.0.get_mut(&shape).is_some_and(|positions| positions.remove(&position) && positions.is_empty()) {
            self.0.remove(&shape);
        }
    }

    pub fn first(&self, fits: impl Fn(Resources, u32) -> bool, is_ready: impl Fn(JobId) -> bool) -> Option<JobId> {
        let fitting = self.0.iter().filter(|((need, nodes), _)| fits(*need, *nodes));
        fitting.filter_map(|(_, positions)| positions.iter().find(|(_, id)| is_ready(*id))).min().map(|&(_, id)| id)
    }

    pub fn in_order(&self) -> impl Iterator<Item = JobId> {
        let mut positions: Vec<&Position> = self.0.values().flatten().collect();
        positions.sort();
        positions.into_iter().map(|&(_, id)| id)
    }
}

fn key_of(job: &Job) -> (Shape, Position) {
    ((job.spec.need(), job.spec.nodes), (Reverse(job.spec.priority), job.id))
}
