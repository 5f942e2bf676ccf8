//! Why each waiting job waits, stored once for each run of jobs in a line that share a reason.

use std::ops::Index;
use std::sync::Arc;

use crate::JobReason;

/// Where a row of the queue finds its reason.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Spot {
    /// A line, and a place in it.
    InLine(u32, u32),
    /// A place in [`RowIndex::held`].
    Held(u32),
}

/// Made once for each listing of the queue.
#[derive(Debug, Default, PartialEq, Eq)]
pub(crate) struct RowIndex {
    pub spots: Vec<Spot>,
    pub held: Vec<JobReason>,
    /// With each task of an array.
    pub jobs: u64,
}

/// From this place in this line on, until the next run.
pub(crate) type Run = ((u32, u32), JobReason);

/// One for each of a queue's waiting rows. It is cheap to clone.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Reasons {
    index: Arc<RowIndex>,
    runs: Arc<[Run]>,
}

impl Reasons {
    /// Of two runs with one start, the later holds.
    pub(crate) fn new(index: Arc<RowIndex>, mut runs: Vec<Run>) -> Self {
        runs.sort_by_key(|(start, _)| *start);
        Self { index, runs: runs.into() }
    }

    pub fn len(&self) -> usize {
        self.index.spots.len()
    }

    /// How many jobs wait, with each task of an array.
    pub fn jobs(&self) -> u64 {
        self.index.jobs
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    pub fn get(&self, row: usize) -> Option<&JobReason> {
        (row < self.len()).then(|| &self[row])
    }

    pub fn iter(&self) -> impl ExactSizeIterator<Item = &JobReason> + Clone {
        (0..self.len()).map(|row| &self[row])
    }

    /// Every reason that some job that the scheduler does not hold has, perhaps repeatedly. It is far shorter than
    /// [`iter`](Self::iter).
    pub fn distinct(&self) -> impl Iterator<Item = &JobReason> {
        self.runs.chunk_by(|a, b| a.0 == b.0).map(|same| &same[same.len() - 1].1)
    }
}

impl Index<usize> for Reasons {
    type Output = JobReason;

    fn index(&self, row: usize) -> &JobReason {
        match self.index.spots[row] {
            Spot::Held(place) => &self.index.held[place as usize],
            Spot::InLine(line, place) => {
                let runs_begun = self.runs.partition_point(|(start, _)| *start <= (line, place));
                self.runs[..runs_begun].last().map_or(&JobReason::HasRoom, |(_, reason)| reason)
            }
        }
    }
}

/// For quotes that no planner made.
impl FromIterator<JobReason> for Reasons {
    fn from_iter<I: IntoIterator<Item = JobReason>>(reasons: I) -> Self {
        let runs: Vec<Run> = (0..).zip(reasons).map(|(row, reason)| ((row, 0), reason)).collect();
        let spots = (0..runs.len() as u32).map(|row| Spot::InLine(row, 0)).collect();
        Self::new(Arc::new(RowIndex { spots, held: Vec::new(), jobs: runs.len() as u64 }), runs)
    }
}
