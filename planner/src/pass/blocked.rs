//! The jobs that have been the most urgent one that a cap blocked, and how long nodes have been drained for them.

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

    pub fn observe(&mut self, queue: &Queue) {
        let still_waiting = queue
            .waiting
            .iter()
            .filter_map(|job| Some((job.id.clone(), *self.0.get(&job.id).filter(|block| block.count <= job.count)?)));
        self.0 = still_waiting.take(self.0.len()).collect();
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
