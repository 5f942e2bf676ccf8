//! The embedded cloud and queue: nodes and jobs on this machine.

mod cloud;
mod enclosure;
mod machine;
mod node;
mod queue;
mod settings;

use std::io;
use std::path::Path;
use std::sync::{Mutex, MutexGuard, PoisonError};

pub use cloud::LocalCloud;
pub use machine::Machine;
pub use queue::{Follower, Input, JobError, JobId, JobSpec, LocalQueue, OsText, Outcome, Piece, Steer, Stream};
pub use settings::{Access, Isolation, LocalCloudSettings, LocalQueueSettings};

/// Runs `work` off the async thread. It goes on to its end even if the caller is dropped.
async fn blocking<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> T {
    match tokio::task::spawn_blocking(work).await.map_err(tokio::task::JoinError::try_into_panic) {
        Ok(value) => value,
        Err(Ok(panic)) => std::panic::resume_unwind(panic),
        // The runtime is shutting down, and will drop the caller.
        Err(Err(_)) => std::future::pending().await,
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Puts `path` into an error's message.
fn at(path: &Path) -> impl Fn(io::Error) -> io::Error {
    move |error| io::Error::new(error.kind(), format!("{}: {error}", path.display()))
}

fn if_present<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        other => other.map(Some),
    }
}

/// A name from the config, as one component of a path.
fn file_name(name: &str) -> String {
    name.replace('/', "_")
}

#[cfg(test)]
use nodetide_fuzz::{self as fuzz, seeded};
