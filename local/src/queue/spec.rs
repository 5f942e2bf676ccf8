//! What a job asks for. The store and the socket both carry it as JSON, so its form is a released format.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::Path;
use std::time::Duration;

use nodetide_planner::Resources;
use serde::{Deserialize, Serialize};

const MAX_RUNS: u32 = 1_000_000;
const MAX_TASKS: u32 = 4096;
const MAX_CPUS: u32 = 1_000_000;

pub type JobId = i64;

/// It has no `Debug`: the environment may hold secrets.
#[derive(Clone, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct JobSpec {
    pub command: Vec<OsText>,
    /// The whole of it: nothing is taken from the daemon's.
    pub environment: Vec<(OsText, OsText)>,
    pub folder: OsText,
    /// On each node.
    pub cpus: u32,
    /// On each node. Without it the job reserves none, and may use what its node has.
    pub memory_mib: Option<u32>,
    pub nodes: u32,
    pub tasks_per_node: u32,
    /// Larger is more urgent.
    pub priority: i64,
    #[serde(with = "humantime_serde")]
    pub time_limit: Option<Duration>,
    /// How many runs, each with its own index.
    pub count: u32,
    /// The submitter will send rank 0's standard input.
    pub has_input: bool,
}

impl Default for JobSpec {
    fn default() -> Self {
        Self {
            command: Vec::new(),
            environment: Vec::new(),
            folder: OsText::default(),
            cpus: 1,
            memory_mib: None,
            nodes: 1,
            tasks_per_node: 1,
            priority: 0,
            time_limit: None,
            count: 1,
            has_input: false,
        }
    }
}

impl JobSpec {
    pub(super) fn need(&self) -> Resources {
        Resources::new(self.cpus, self.memory_mib.unwrap_or(0), 0)
    }

    pub(super) fn tasks(&self) -> u32 {
        self.nodes.saturating_mul(self.tasks_per_node)
    }

    pub(super) fn check(&self) -> Result<(), String> {
        let counts = [
            ("CPUs", self.cpus, MAX_CPUS),
            ("tasks (nodes times tasks per node)", self.tasks(), MAX_TASKS),
            ("array runs", self.count, MAX_RUNS),
        ];
        if let Some((what, count, most)) = counts.into_iter().find(|&(_, count, most)| !(1..=most).contains(&count)) {
            return Err(format!("a job may have 1 to {most} {what}, not {count}"));
        }
        let faults = [
            (self.command.is_empty(), "a job needs a command"),
            (self.memory_mib == Some(0), "a job's memory must be more than zero"),
            (self.time_limit == Some(Duration::ZERO), "a job's time limit must be more than zero"),
            (self.has_input && self.count > 1, "the runs of an array have no standard input"),
            (!Path::new(&self.folder).is_absolute(), "the working folder must be an absolute path"),
        ];
        faults.into_iter().find(|(holds, _)| *holds).map_or_else(|| self.check_folder(), |(_, fault)| Err(fault.into()))
    }

    pub(super) fn check_folder(&self) -> Result<(), String> {
        let folder = Path::new(&self.folder);
        // Through `.`, the look also fails for a file and for a folder that may not be entered.
        folder.join(".").metadata().map(drop).map_err(|error| format!("working folder {folder:?}: {error}"))
    }
}

/// An argument, a variable or a path, which need not be UTF-8. In JSON it is a string, or else an array of bytes.
#[derive(Clone, Serialize, Deserialize)]
#[serde(untagged)]
pub enum OsText {
    Text(String),
    Bytes(Vec<u8>),
}

impl Default for OsText {
    fn default() -> Self {
        Self::Text(String::new())
    }
}

impl From<OsString> for OsText {
    fn from(text: OsString) -> Self {
        text.into_string().map_or_else(|bytes| Self::Bytes(bytes.into_vec()), Self::Text)
    }
}

impl AsRef<OsStr> for OsText {
    fn as_ref(&self) -> &OsStr {
        match self {
            Self::Text(text) => text.as_ref(),
            Self::Bytes(bytes) => OsStr::from_bytes(bytes),
        }
    }
}
