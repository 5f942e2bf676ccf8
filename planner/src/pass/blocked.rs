//! The jobs that have been the most urgent one that a cap blocked, and how long nodes have been drained for them.

use std::time::Duration;

use rustc_hash::FxHashMap;

use super::Context;
use super::make_room::Contention;
use crate::{Job, Name, Queue, Time};

#[derive(Default)]
pub(super) struct Blocked(FxHashMap<Name, Block>);

#[derive(Clone, Copy)]
pub(super) struct Block {
    pub since: Time,
    /// When a drain for it is next weighed. That reads every node, so it is not done in each pass.
    pub next_review: Time,
    /// Of the job. Once a copy has started, the next begins its own wait.
    count: u32,
    /// When busy nodes were first drained for it, which is not to be undone by second thoughts.
    pub drain_began: Option<Time>,
}

impl Blocked {
    pub fn get(&self, job: &Job) -> Option<Block> {
        self.0.get(&job.id).copied()
    }

    pub fn is_review_due(&self, now: Time) -> bool {
        self.0.values().any(|block| now >= block.next_review)
    }

    /// For a new `blocked_timeout`. A drain that has begun goes on.
    pub fn reschedule(&mut self, timeout: Duration) {
        for block in self.0.values_mut().filter(|block| block.drain_began.is_none()) {
            block.next_review = block.since + timeout;
        }
    }

    pub fn observe(&mut self, queue: &Queue) {
        let mut before = std::mem::take(&mut self.0);
        // They are the most urgent, so the search seldom goes far.
        for job in &queue.waiting {
            if before.is_empty() {
                break;
            }
            self.0.extend(before.remove_entry(&job.id).filter(|(_, block)| block.count <= job.count));
        }
    }

    pub fn note(&mut self, cx: &Context<'_>, contention: &Contention) {
        let now = cx.world.now;
        for &(row, next_review) in &contention.blocked {
            let job = cx.demand.row(row);
            let new = Block { since: now, next_review, count: job.count, drain_began: None };
            let block = self.0.entry(job.id.clone()).or_insert(new);
            block.next_review = next_review;
            block.drain_began = block.drain_began.or(contention.draining.contains(&row).then_some(now));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Resources, Shape};

    #[test]
    fn a_job_behind_one_of_several_parts_keeps_its_wait() {
        let job = |id: &str| Job::new(id, Shape::new(Resources::new(1, 100, 0), 1));
        let block = Block { since: Time::default(), next_review: Time::default(), count: 1, drain_began: None };
        let mut blocked = Blocked(["parts", "later"].map(|id| (id.into(), block)).into_iter().collect());
        blocked.observe(&Queue { waiting: ["parts", "parts", "later"].map(job).into(), running: Vec::new() });
        assert!(blocked.get(&job("later")).is_some());
    }
}
