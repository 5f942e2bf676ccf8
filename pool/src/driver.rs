//! What clouds and clusters have in common.

use std::time::Duration;

use futures_util::stream::{self, LocalBoxStream};
use futures_util::{FutureExt, StreamExt};

/// A call whose outcome is not known. The message names the place, and never holds a secret.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub struct DriverError {
    pub message: String,
    /// When the service asked to be called again.
    pub retry_after: Option<Duration>,
}

impl DriverError {
    pub fn new(message: impl Into<String>) -> Self {
        Self { message: message.into(), retry_after: None }
    }
}

pub type DriverResult<T> = Result<T, DriverError>;

/// What a driver can tell its poller about changes.
#[derive(Default)]
pub enum Changes {
    #[default]
    Unannounced,
    /// A change wakes the poller.
    Watched(Signal),
    /// For simulations: polls keep their times, but those that could see no change are skipped.
    Foreseen(Signal),
}

/// Fires whenever a listing may differ.
pub struct Signal(LocalBoxStream<'static, ()>);

impl Signal {
    /// `changed` waits on `receiver` for the next change, and returns false if none can come.
    pub fn new<R: 'static>(receiver: R, changed: impl AsyncFn(&mut R) -> bool + 'static) -> Self {
        let changes = stream::unfold((receiver, changed), |(mut receiver, changed)| async move {
            changed(&mut receiver).await.then_some(((), (receiver, changed)))
        });
        Self(changes.chain(stream::pending()).boxed_local())
    }
}

impl Changes {
    pub fn mark_seen(&mut self) {
        while self.next().now_or_never().is_some() {}
    }

    pub async fn next(&mut self) {
        match self {
            Self::Watched(signal) | Self::Foreseen(signal) => signal.0.next().map(drop).await,
            Self::Unannounced => std::future::pending().await,
        }
    }
}
