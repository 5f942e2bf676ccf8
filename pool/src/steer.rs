//! What an operator can ask of a running daemon.

use std::time::Duration;

use nodetide_planner::{Name, Warm, counted};
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Steer {
    /// Never drain or destroy it.
    Hold(Name),
    /// Takes back a hold or a drain.
    Release(Name),
    /// Retire it once it is empty. With `force`, the scheduler evicts its jobs.
    Drain {
        node: Name,
        force: bool,
    },
    /// Without `force`, only a node that is seen drained and empty is destroyed.
    Destroy {
        node: Name,
        force: bool,
    },
    /// Keep such nodes for so long, in place of an earlier order for the same size and partition.
    Warm(Warm, Duration),
    Pause,
    Resume,
    /// Takes off the brake with this subject, or every brake. With `keep_failed`, the next node that fails is held.
    Retry {
        subject: Option<Name>,
        keep_failed: bool,
    },
    /// Retire every node that is not held, and buy nothing. With `force`, destroy them now.
    Down {
        force: bool,
    },
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Mode {
    #[default]
    Auto,
    /// Nothing is bought. Idle nodes retire as usual.
    Paused,
    Down,
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum SteerError {
    #[error("there is no node {0} in the pool")]
    NoSuchNode(Name),
    #[error("the config has no {0}")]
    NotConfigured(String),
    /// With no `jobs`, the node may have some that cannot be seen.
    #[error("node {node} {}: drain it, or destroy it with --force", at_risk(*jobs))]
    WouldKill { node: Name, jobs: u32 },
    #[error("no brake is on for {0}: `nodetide status` lists those that are, as `breaker_open`")]
    NoSuchBrake(Name),
    #[error("node {0} is being destroyed already")]
    Leaving(Name),
    #[error("{0}: drain the node without --force, or destroy it")]
    CannotEvict(String),
    #[error("a dry run changes nothing")]
    DryRun,
    #[error("that is in force, but would not survive a restart yet: {0}")]
    NotRecorded(String),
    #[error("the daemon is stopping")]
    Stopped,
}

fn at_risk(jobs: u32) -> String {
    match jobs {
        0 => "is not in service, so it cannot be shown to be empty".to_owned(),
        _ => format!("runs {}, which a destroy would kill", counted(jobs, "job")),
    }
}
