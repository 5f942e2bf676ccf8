//! A listing of the queue, grouped into lines of like jobs, so that a pass can deal with the rest of a line at once.

use std::cmp::Reverse;
use std::ops::Range;
use std::sync::Arc;

use rustc_hash::{FxHashMap, FxHashSet};

use crate::market::{Market, ShapeId};
use crate::reasons::{RowIndex, Spot};
use crate::{Job, JobReason, Queue, Resources};

/// A waiting job that the scheduler does not hold.
pub(crate) struct Entry {
    /// Its place in the serving order of the whole queue.
    pub rank: u32,
    /// One row of the queue for each of its parts.
    pub rows: Range<u32>,
}

/// The jobs of one shape, the most urgent first. A job of several parts has a line to itself.
#[derive(Default)]
pub(crate) struct Line {
    pub jobs: Vec<Entry>,
    /// The sum of their counts.
    pub copies: u64,
}

#[derive(Default)]
pub(crate) struct Demand {
    pub queue: Arc<Queue>,
    /// In the order of their first jobs.
    pub lines: Vec<Line>,
    pub index: Arc<RowIndex>,
    /// The needs of held jobs that only a node that exists could take.
    pub pinned: FxHashSet<Resources>,
    shapes: Vec<ShapeId>,
}

impl Demand {
    pub fn new(queue: Arc<Queue>, market: &mut Market) -> Self {
        let rows = &queue.waiting;
        let mut shapes = Vec::with_capacity(rows.len());
        for run in rows.chunk_by(|a, b| a.shape == b.shape) {
            shapes.extend(std::iter::repeat_n(market.intern(&run[0].shape), run.len()));
        }
        let mut index = RowIndex { spots: vec![Spot::Held(0); rows.len()], ..RowIndex::default() };
        let (mut jobs, mut pinned, mut start) = (Vec::with_capacity(rows.len()), FxHashSet::default(), 0);
        for parts in rows.chunk_by(|a, b| a.id == b.id) {
            let end = start + parts.len();
            index.jobs += u64::from(parts[0].count);
            if let Some(why) = parts.iter().find_map(|part| part.held.clone()) {
                let reason = JobReason::Held { why };
                if index.held.last() != Some(&reason) {
                    index.held.push(reason);
                }
                index.spots[start..end].fill(Spot::Held(index.held.len() as u32 - 1));
                pinned.extend(parts.iter().filter(|part| part.needs_existing_node).map(|part| part.shape.need));
            } else {
                jobs.push((Reverse(parts[0].priority), start as u32..end as u32));
            }
            start = end;
        }
        jobs.sort_by_key(|(priority, _)| *priority);
        let (mut lines, mut line_of) = (Vec::<Line>::new(), FxHashMap::<ShapeId, usize>::default());
        for (rank, (_, parts)) in (0..).zip(jobs) {
            let first = parts.start as usize;
            let place =
                if parts.len() > 1 { lines.len() } else { *line_of.entry(shapes[first]).or_insert(lines.len()) };
            if place == lines.len() {
                lines.push(Line::default());
            }
            let line = &mut lines[place];
            index.spots[first..parts.end as usize].fill(Spot::InLine(place as u32, line.jobs.len() as u32));
            line.copies += u64::from(rows[first].count);
            line.jobs.push(Entry { rank, rows: parts });
        }
        Self { queue, lines, index: Arc::new(index), pinned, shapes }
    }

    pub fn row(&self, row: u32) -> &Job {
        &self.queue.waiting[row as usize]
    }

    pub fn shape(&self, row: u32) -> ShapeId {
        self.shapes[row as usize]
    }

    /// Whether the job of these rows needs several nodes at once.
    pub fn is_wide(&self, rows: &Range<u32>) -> bool {
        rows.len() > 1 || self.row(rows.start).shape.nodes > 1
    }

    /// For each line and part, the row of its last job, and how many copies wait in all.
    pub fn rows_and_copies(&self) -> impl Iterator<Item = (u32, u32)> {
        self.lines.iter().flat_map(|line| {
            let copies = line.copies.try_into().unwrap_or(u32::MAX);
            line.jobs[line.jobs.len() - 1].rows.clone().map(move |row| (row, copies))
        })
    }

    pub fn totals(&self) -> impl Iterator<Item = (&Job, u32)> {
        self.rows_and_copies().map(|(row, copies)| (self.row(row), copies))
    }
}
