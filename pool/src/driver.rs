//! What clouds and clusters have in common.

use std::time::Duration;

use tokio::sync::watch;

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

/// What a driver can tell its poller about changes. The receiver is marked changed whenever a listing may differ.
#[derive(Clone, Debug, Default)]
pub enum Changes {
    #[default]
    Unannounced,
    /// A change wakes the poller.
    Watched(watch::Receiver<()>),
    /// For simulations: polls keep their times, but those that could see no change are skipped.
    Foreseen(watch::Receiver<()>),
}

impl Changes {
    pub fn mark_seen(&mut self) {
        if let Self::Watched(receiver) | Self::Foreseen(receiver) = self {
            receiver.mark_unchanged();
        }
    }

    pub async fn next(&mut self) {
        if let Self::Watched(receiver) | Self::Foreseen(receiver) = self
            && receiver.changed().await.is_ok()
        {
            return;
        }
        std::future::pending().await
    }
}

/// Drops `call` a little after `timeout`, so that a driver that keeps its own time can say more about what hung.
pub async fn within<T>(timeout: Duration, call: impl Future<Output = DriverResult<T>>) -> DriverResult<T> {
    let late = |_| Err(DriverError::new(format!("no answer within {timeout:?}")));
    tokio::time::timeout(timeout.saturating_add(Duration::from_millis(250)), call).await.unwrap_or_else(late)
}
