//! The pollers, the daemon, its operations and the watchdog.

mod backoff;
mod calendar;
mod clock;
mod daemon;
mod event;
mod explain;
mod handle;
mod journal;
mod ledger;
mod naming;
mod operation;
mod poller;
mod recorder;
mod settings;
mod snapshot;
mod steer;
mod supply;
mod watchdog;

pub use calendar::{Calendar, Per};
pub use clock::Clock;
pub use event::{Alert, AlertKind, Event, EventKind, NodeState};
pub use explain::{explain, spoken};
pub use handle::{DaemonError, Handle, Parts, start};
pub use journal::*;
pub use recorder::printable;
pub use settings::{Budget, CloudSettings, Oversight, Polling, Settings};
pub use snapshot::*;
pub use steer::{Mode, Steer, SteerError};
