//! The embedded cloud and queue: nodes and jobs on this machine.

mod machine;
mod pending;
mod settings;

pub use machine::Machine;
pub use pending::{LocalCloud, LocalQueue};
pub use settings::{Access, Isolation, LocalCloudSettings, LocalQueueSettings};
