//! The keys that the `local` driver adds to `[[cloud]]` and `[cluster]`.

use std::num::NonZeroU32;
use std::time::Duration;

use serde::Deserialize;

#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct LocalCloudSettings {
    /// What each node runs in place of our own launcher.
    pub command: Vec<String>,
    pub isolation: Isolation,
    /// Processes and threads on one node.
    pub max_processes: Option<NonZeroU32>,
    /// What the cloud's largest size has. It is not a key of the config.
    #[serde(skip)]
    pub most_memory_mib: u32,
}

/// What holds a node's processes together.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Isolation {
    /// The first of the others that works here.
    #[default]
    Auto,
    CgroupV2,
    CgroupV1,
    ProcessGroups,
}

#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct LocalQueueSettings {
    /// How long a finished job's result and logs are kept.
    #[serde(with = "humantime_serde")]
    pub keep_finished: Duration,
}

impl Default for LocalQueueSettings {
    fn default() -> Self {
        Self { keep_finished: Duration::from_hours(7 * 24) }
    }
}

/// Whether a driver may change anything.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Access {
    /// The caller holds the state folder's lock.
    Owner,
    /// For dry runs, which may look at the folder of a running daemon.
    ReadOnly,
}
