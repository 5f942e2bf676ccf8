//! A listing of the queue, grouped into lines of like jobs, so that a pass can deal with the rest of a line at once.

use std::cmp::Reverse;
use std::ops::Range;
use std::sync::Arc;

use rustc_hash::FxHashSet;

use crate::market::{Market, ShapeId};
use crate::reasons::{RowIndex, Spot};
use crate::{Job, JobReason, Queue, Resources};

/// A waiting job that the scheduler does not hold.
#[derive(Clone, Default)]
pub(crate) struct Entry {
    /// Its place in the serving order of the whole queue.
    pub rank: u32,
    /// One row of the queue for each of its parts.
    pub rows: Range<u32>,
}

/// The jobs of one shape, the most urgent first. A job of several parts has a line to itself.
#[derive(Default)]
pub(crate) struct Line {
    /// Its place in [`Demand::entries`].
    jobs: Range<u32>,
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
    /// The jobs of one line after those of another.
    entries: Vec<Entry>,
}

impl Demand {
    /// It reads each row once, since a long queue does not fit the processor's cache.
    pub fn new(queue: Arc<Queue>, market: &mut Market) -> Self {
        let rows = &queue.waiting;
        let mut index = RowIndex { spots: vec![Spot::Held(0); rows.len()], ..RowIndex::default() };
        let (mut shapes, mut jobs) = (Vec::with_capacity(rows.len()), Vec::with_capacity(rows.len()));
        let mut pinned = FxHashSet::default();
        for parts in rows.chunk_by(|a, b| a.id == b.id) {
            let own = shapes.len()..shapes.len() + parts.len();
            for row in own.clone() {
                let as_before = shapes.last().copied().filter(|_| rows[row - 1].shape == rows[row].shape);
                shapes.push(as_before.unwrap_or_else(|| market.intern(&rows[row].shape)));
            }
            index.jobs += u64::from(parts[0].count);
            if let Some(why) = parts.iter().find_map(|part| part.held.as_ref()) {
                let reason = JobReason::Held { why: why.clone() };
                if index.held.last() != Some(&reason) {
                    index.held.push(reason);
                }
                index.spots[own].fill(Spot::Held(index.held.len() as u32 - 1));
                pinned.extend(parts.iter().filter(|part| part.needs_existing_node).map(|part| part.shape.need));
            } else {
                jobs.push((Reverse(parts[0].priority), own.start as u32..own.end as u32, parts[0].count));
            }
        }
        jobs.sort_by_key(|(priority, ..)| *priority);
        let (lines, entries) = line_up(&jobs, &shapes, &mut index.spots);
        Self { queue, lines, index: Arc::new(index), pinned, shapes, entries }
    }

    pub fn jobs_of(&self, line: u32) -> &[Entry] {
        let Range { start, end } = self.lines[line as usize].jobs;
        &self.entries[start as usize..end as usize]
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
            self.entries[line.jobs.end as usize - 1].rows.clone().map(move |row| (row, copies))
        })
    }

    pub fn totals(&self) -> impl Iterator<Item = (&Job, u32)> {
        self.rows_and_copies().map(|(row, copies)| (self.row(row), copies))
    }
}

/// `jobs` are in serving order, each with its rows and its count. Their `spots` are filled in.
fn line_up<P>(jobs: &[(P, Range<u32>, u32)], shapes: &[ShapeId], spots: &mut [Spot]) -> (Vec<Line>, Vec<Entry>) {
    let mut line_of = vec![None; shapes.iter().max().map_or(0, |last| last.0 as usize + 1)];
    let mut lines = Vec::<Line>::new();
    for (_, rows, count) in jobs {
        let (rows, new) = (rows.start as usize..rows.end as usize, lines.len() as u32);
        let place = if rows.len() > 1 { new } else { *line_of[shapes[rows.start].0 as usize].get_or_insert(new) };
        lines.extend((place == new).then(Line::default));
        let line = &mut lines[place as usize];
        spots[rows].fill(Spot::InLine(place, line.jobs.end));
        (line.jobs.end, line.copies) = (line.jobs.end + 1, line.copies + u64::from(*count));
    }
    lines.iter_mut().fold(0, |start, line| {
        line.jobs = start..start + line.jobs.end;
        line.jobs.end
    });
    let mut entries = vec![Entry::default(); jobs.len()];
    for (rank, (_, rows, _)) in (0..).zip(jobs) {
        if let Spot::InLine(line, place) = spots[rows.start as usize] {
            entries[(lines[line as usize].jobs.start + place) as usize] = Entry { rank, rows: rows.clone() };
        }
    }
    (lines, entries)
}
