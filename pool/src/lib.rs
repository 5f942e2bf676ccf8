//! The state of a pool of nodes, and the traits through which it reaches its clouds, its cluster and its journal.
//!
//! Nothing here does I/O or reads a clock. Listings, answers, orders and the time go into a [`Pool`]; journal entries,
//! calls, polls and the next wake-up come out. `node/transitions.rs` has all that can happen to a node.

mod activity;
mod admission;
mod backoff;
mod batches;
mod billing;
mod brakes;
mod budget;
mod calendar;
mod calls;
mod chargeback;
mod cloud;
mod cluster;
mod driver;
mod event;
#[cfg(test)]
mod fixtures;
mod journal;
mod ledger;
mod listings;
pub mod naming;
mod node;
mod outages;
mod pairing;
mod planning;
mod pool;
mod recorder;
mod refusals;
mod report;
mod running_jobs;
mod settings;
mod snapshot;
mod sources;
mod spot;
mod state;
mod steer;
mod text;
mod timetable;
mod tombstones;
pub mod user_data;

pub use brakes::{JobClass, JobTag};
pub use budget::quote_within_budgets;
pub use calendar::{Calendar, Per};
pub use calls::{Answer, Operation, Reply};
pub use chargeback::dominant_share;
pub use cloud::*;
pub use cluster::*;
pub use driver::{Changes, DriverError, DriverResult, Signal};
pub use event::{Alert, AlertKind, Event, EventKind, NodeState};
pub use journal::*;
pub use listings::{Listing, NodeListing};
pub use pool::{Effects, Pool};
pub use recorder::WriteNumber;
pub use settings::*;
pub use snapshot::*;
pub use sources::{Cadence, DutyCycle, PollRequest, SourceStatus};
pub use steer::{Mode, Steer, SteerError};
pub use text::{is_unprintable, printable};
pub use timetable::{Schedule, WarmOrder};

#[derive(Clone, Debug, thiserror::Error)]
pub enum DaemonError {
    #[error(transparent)]
    Journal(#[from] JournalError),
    #[error("{0}")]
    Refused(String),
    #[error("the daemon has stopped")]
    Stopped,
}

#[cfg(test)]
fn seeded() -> proptest::test_runner::Config {
    let rng_seed = proptest::test_runner::RngSeed::Fixed(1);
    proptest::test_runner::Config { rng_seed, failure_persistence: None, ..Default::default() }
}
