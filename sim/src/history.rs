//! What happened in a simulated world: its own truth, whatever the daemon believed.

use std::sync::Arc;
use std::time::Duration;

use nodetide_planner::{Name, Size, Time};

use super::workload::Submission;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct History {
    /// In the order given.
    pub jobs: Vec<JobRun>,
    /// In order of creation.
    pub nodes: Vec<NodeLife>,
    pub switches: Vec<Switch>,
    /// How many spot nodes the cloud took back.
    pub evictions: usize,
    /// The runs that those evictions cut short.
    pub lost_runs: Vec<LostRun>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct LostRun {
    /// A place in [`History::jobs`].
    pub job: usize,
    pub started: Time,
    pub evicted: Time,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct JobRun {
    /// Its `at` is [`Time::NEVER`] until the jobs that it depends on have ended.
    pub submission: Submission,
    pub start: Option<Start>,
    /// How often it lost a node and was put back in the queue.
    pub kills: u32,
}

impl JobRun {
    pub fn wait(&self) -> Option<Duration> {
        self.start.as_ref().map(|start| start.at - self.submission.at)
    }

    /// Places in [`History::nodes`]; none while it waits.
    pub fn hosts(&self) -> &[usize] {
        self.start.as_ref().map_or(&[], |start| &start.nodes)
    }

    pub fn end(&self) -> Option<Time> {
        self.start.as_ref().map(|start| start.at + self.submission.run)
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Start {
    pub at: Time,
    /// Places in [`History::nodes`].
    pub nodes: Vec<usize>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct NodeLife {
    pub name: Name,
    pub owner: Name,
    pub size: Arc<Size>,
    pub created: Time,
    pub destroyed: Option<Time>,
}

/// A node was opened or drained.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Switch {
    pub node: usize,
    pub at: Time,
    pub open: bool,
}
