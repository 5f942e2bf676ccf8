//! How a run ended. The store holds it as JSON, so its form is a released format.

use std::fmt;

use nodetide_planner::Name;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum Outcome {
    Succeeded,
    /// The first task to fail. `rank` is left out if the job has only one.
    Failed {
        node: Name,
        rank: Option<u32>,
        fault: Fault,
    },
    TimeLimit,
    Cancelled,
    OutputLost {
        error: String,
    },
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum Fault {
    CannotStart {
        program: String,
        error: String,
        not_found: bool,
    },
    Exited {
        code: i32,
    },
    Signalled {
        signal: i32,
        core_dumped: bool,
    },
    OutOfMemory,
    Aborted {
        code: i32,
    },
    /// It broke the PMI protocol, or left others waiting for ever.
    Pmi {
        problem: String,
    },
}

impl Outcome {
    /// As a shell, or `timeout`, would give it.
    pub fn exit_code(&self) -> u8 {
        match self {
            Self::Succeeded => 0,
            Self::TimeLimit => 124,
            Self::Cancelled => 130,
            Self::OutputLost { .. } => 125,
            Self::Failed { fault, .. } => match fault {
                Fault::CannotStart { not_found, .. } => 126 + u8::from(*not_found),
                Fault::Exited { code } | Fault::Aborted { code } => (*code as u8).max(1),
                Fault::Signalled { signal, .. } => 128 | *signal as u8,
                Fault::OutOfMemory => 137,
                Fault::Pmi { .. } => 125,
            },
        }
    }
}

/// Each completes a sentence that starts with the job's name.
impl fmt::Display for Outcome {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Succeeded => f.write_str("succeeded"),
            Self::Failed { node, rank: None, fault } => write!(f, "on node {node} {fault}"),
            Self::Failed { node, rank: Some(rank), fault } => write!(f, "rank {rank} on node {node} {fault}"),
            Self::TimeLimit => f.write_str("reached its time limit"),
            Self::Cancelled => f.write_str("was cancelled"),
            Self::OutputLost { error } => write!(f, "was ended because its output could not be saved: {error}"),
        }
    }
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::CannotStart { program, error, .. } => write!(f, "could not start {program:?}: {error}"),
            Self::Exited { code } => write!(f, "exited with code {code}"),
            Self::Signalled { signal, core_dumped: false } => write!(f, "was killed by signal {signal}"),
            Self::Signalled { signal, core_dumped: true } => write!(f, "was killed by signal {signal} and dumped core"),
            Self::OutOfMemory => f.write_str("ran out of memory. Reserve enough for it with --memory"),
            Self::Aborted { code } => write!(f, "aborted with code {code}"),
            Self::Pmi { problem } => f.write_str(problem),
        }
    }
}
