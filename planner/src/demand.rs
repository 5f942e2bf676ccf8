//! A listing of the queue, put in serving order once so that passes need not.

use std::cmp::Reverse;
use std::ops::Range;
use std::sync::Arc;

use crate::market::{Market, ShapeId};
use crate::{Job, Queue};

#[derive(Default)]
pub(crate) struct Demand {
    pub queue: Arc<Queue>,
    /// Each job's rows, the most urgent job first.
    pub jobs: Vec<Range<u32>>,
    shapes: Vec<ShapeId>,
}

impl Demand {
    pub fn new(queue: Arc<Queue>, market: &mut Market) -> Self {
        let mut shapes = Vec::with_capacity(queue.waiting.len());
        for run in queue.waiting.chunk_by(|a, b| a.shape == b.shape) {
            shapes.extend(std::iter::repeat_n(market.intern(&run[0].shape), run.len()));
        }
        let mut jobs = Vec::with_capacity(queue.waiting.len());
        let mut start = 0;
        for parts in queue.waiting.chunk_by(|a, b| a.id == b.id) {
            let end = start + parts.len() as u32;
            jobs.push(start..end);
            start = end;
        }
        jobs.sort_by_cached_key(|rows| Reverse(queue.waiting[rows.start as usize].priority));
        Self { queue, jobs, shapes }
    }

    pub fn row(&self, row: u32) -> &Job {
        &self.queue.waiting[row as usize]
    }

    /// Whether the job of these rows needs several nodes at once.
    pub fn is_wide(&self, rows: &Range<u32>) -> bool {
        rows.len() > 1 || self.row(rows.start).shape.nodes > 1
    }

    pub fn shape(&self, row: u32) -> ShapeId {
        self.shapes[row as usize]
    }
}
