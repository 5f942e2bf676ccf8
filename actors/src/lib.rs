//! The pollers, the daemon, its operations and the watchdog, and the traits through which they reach the world.

mod backoff;
mod clock;
mod cloud;
mod cluster;
mod daemon;
mod driver;
mod event;
mod handle;
mod journal;
mod ledger;
mod naming;
mod operation;
mod poller;
mod recorder;
mod settings;
mod snapshot;
mod supply;
mod watchdog;

pub use clock::Clock;
pub use cloud::*;
pub use cluster::{Cluster, ClusterNode, ClusterNodeState, Opening};
pub use driver::{Changes, DriverError, DriverResult};
pub use event::{Alert, AlertKind, Event, EventKind, NodeState};
pub use handle::{DaemonError, Handle, Parts, start};
pub use journal::{Journal, JournalEntry, JournalError, NoJournal, NodeRecord};
pub use settings::{CloudSettings, Polling, Settings};
pub use snapshot::{Counters, NodeCounts, NodeView, Phase, Snapshot, SourceHealth};
