//! An unfinished job, as the board, its runs and its followers share it.

use std::os::fd::OwnedFd;
use std::path::PathBuf;
use std::sync::Mutex;

use nodetide_planner::Shape;
use tokio::sync::watch;

use super::{JobId, JobSpec};

pub struct Job {
    pub id: JobId,
    pub spec: JobSpec,
    pub files: JobFiles,
    /// What its runs are to do.
    pub order: watch::Sender<Order>,
    /// Marked when a run prints, freezes, thaws or ends.
    pub progress: watch::Sender<()>,
    /// The ends of the pipe to rank 0, until the first run and the submitter take them.
    pub input_reader: Mutex<Option<OwnedFd>>,
    pub input_writer: Mutex<Option<OwnedFd>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Order {
    Run,
    Suspend,
    Cancel,
    /// End now, to run again after the next start.
    Yield,
}

impl Job {
    pub fn new(id: JobId, spec: JobSpec, files: JobFiles, order: Order) -> Self {
        let (order, progress) = (watch::Sender::new(order), watch::Sender::new(()));
        Self { id, spec, files, order, progress, input_reader: Mutex::default(), input_writer: Mutex::default() }
    }

    pub fn order(&self) -> Order {
        *self.order.borrow()
    }

    /// `count` of its runs, as the planner sees them.
    pub fn listed(&self, count: u32) -> nodetide_planner::Job {
        nodetide_planner::Job {
            count,
            priority: self.spec.priority,
            limit: self.spec.time_limit,
            held: (self.order() == Order::Suspend).then(|| "suspended".into()),
            ..nodetide_planner::Job::new(self.id.to_string(), Shape::new(self.spec.need(), self.spec.nodes))
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stream {
    Output,
    Error,
}

/// A job's folder, which is made only when there is something to put in it.
#[derive(Clone)]
pub struct JobFiles(pub PathBuf);

impl JobFiles {
    pub fn log(&self, run: u32, stream: Stream) -> PathBuf {
        self.0.join(match stream {
            Stream::Output => format!("{run}.out"),
            Stream::Error => format!("{run}.err"),
        })
    }

    pub fn whole_input(&self) -> PathBuf {
        self.0.join("input")
    }

    pub fn partial_input(&self) -> PathBuf {
        self.0.join("input.part")
    }
}
