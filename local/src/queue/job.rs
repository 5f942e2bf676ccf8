//! An unfinished job, as the scheduler, its runs and its followers share it.

use std::os::fd::OwnedFd;
use std::path::PathBuf;
use std::sync::Mutex;

use nodetide_planner::Shape;
use serde::{Deserialize, Serialize};
use tokio::sync::watch;

use super::spec::{JobId, JobSpec};

pub struct Job {
    pub id: JobId,
    pub spec: JobSpec,
    pub files: JobFiles,
    /// Its runs watch this, and freeze, thaw or end when it changes.
    pub desired_state: watch::Sender<DesiredState>,
    /// Notified when a run prints, freezes, thaws or ends.
    pub progress: watch::Sender<()>,
    /// The ends of the pipe to rank 0, until the first run and the submitter take them.
    pub input_reader: Mutex<Option<OwnedFd>>,
    pub input_writer: Mutex<Option<OwnedFd>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DesiredState {
    Running,
    Suspended,
    Cancelled,
    /// Killed now, to run again after the daemon's next start.
    Requeued,
}

/// What a user can ask of an unfinished job.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum JobAction {
    Suspend,
    Resume,
    Cancel,
}

impl Job {
    pub fn new(id: JobId, spec: JobSpec, files: JobFiles, desired_state: DesiredState) -> Self {
        let (desired_state, progress) = (watch::Sender::new(desired_state), watch::Sender::new(()));
        Self {
            id,
            spec,
            files,
            desired_state,
            progress,
            input_reader: Mutex::default(),
            input_writer: Mutex::default(),
        }
    }

    pub fn desired_state(&self) -> DesiredState {
        *self.desired_state.borrow()
    }

    /// `count` of its runs, as the planner sees them.
    pub fn listed(&self, count: u32) -> nodetide_planner::Job {
        nodetide_planner::Job {
            count,
            priority: self.spec.priority,
            limit: self.spec.time_limit,
            held: (self.desired_state() == DesiredState::Suspended).then(|| "suspended".into()),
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
