//! The embedded cloud and queue: nodes and jobs on this machine.

mod clock;
mod cloud;
mod enclosure;
mod files;
mod machine;
mod node;
mod queue;
mod settings;
mod threads;

pub use cloud::LocalCloud;
pub use machine::Machine;
pub use queue::{Follower, Input, JobAction, JobError, JobEvent, JobId, JobSpec, LocalQueue, OsText, Outcome, Stream};
pub use settings::{Access, Isolation, LocalCloudSettings, LocalQueueSettings};

#[cfg(test)]
use nodetide_fuzz::seeded;
