//! Starting the actors, and reaching them from any thread.

use std::rc::Rc;
use std::sync::Arc;

use tokio::sync::{broadcast, watch};

use crate::{Clock, Cloud, Cluster, Event, Journal, JournalError, Settings, Snapshot};

/// The world outside the actors.
pub struct Parts {
    pub cluster: Rc<dyn Cluster>,
    /// One for each of the settings' clouds.
    pub clouds: Vec<Rc<dyn Cloud>>,
    pub journal: Box<dyn Journal>,
    pub clock: Clock,
    /// For batch ids and jitter. Real runs need a fresh one, or names would be reused.
    pub seed: u64,
}

#[derive(Debug, thiserror::Error)]
pub enum DaemonError {
    #[error(transparent)]
    Journal(#[from] JournalError),
    #[error("{0}")]
    Refused(String),
    #[error("the daemon has stopped")]
    Stopped,
}

/// Starts the pollers, the daemon and the watchdog. It must be called within a `tokio::task::LocalSet`, and dropping
/// that set ends them as a crash would.
pub fn start(_settings: Settings, _parts: Parts) -> Result<Handle, DaemonError> {
    unimplemented!()
}

/// `Send` and `Sync`.
#[derive(Clone)]
pub struct Handle {}

impl Handle {
    /// Snapshots are made only while a receiver lives; a fresh one follows this call.
    pub fn snapshots(&self) -> watch::Receiver<Arc<Snapshot>> {
        unimplemented!()
    }

    pub fn events(&self) -> broadcast::Receiver<Event> {
        unimplemented!()
    }

    /// Returns once the daemon has handled a message, which shows that it makes progress.
    pub async fn ping(&self) -> Result<(), DaemonError> {
        unimplemented!()
    }

    /// Takes new limits, sizes, paces and concurrency. The owner and the clouds must stay as they are.
    pub async fn reload(&self, _settings: Settings) -> Result<(), DaemonError> {
        unimplemented!()
    }

    /// Stops the watchdog and all deciding. Operations in flight get up to 25 s; nodes are left running.
    pub fn stop(&self) {
        unimplemented!()
    }

    /// Returns when the daemon has ended: `Ok` after [`stop`](Self::stop), else with what ended it.
    pub async fn ended(&self) -> Result<(), DaemonError> {
        unimplemented!()
    }
}
