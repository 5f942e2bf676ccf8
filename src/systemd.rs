//! What a unit of `Type=notify` hears from us. Outside one, all of this does nothing.

use std::sync::Arc;

use nodetide_pool::{Phase, Snapshot};
use sd_notify::NotifyState;
use tokio::sync::watch;

const FEEDS_PER_WATCHDOG: u32 = 4;

fn notify(states: &[NotifyState<'_>]) {
    sd_notify::notify(states).unwrap_or_else(|error| tracing::warn!(%error, "cannot notify systemd"));
}

pub fn say_ready(status: &str) {
    notify(&[NotifyState::Ready, NotifyState::Status(status)]);
}

/// Ready means what it does for `/readyz`.
pub async fn tell_phases(mut snapshots: watch::Receiver<Arc<Snapshot>>) {
    if snapshots.wait_for(|snapshot| snapshot.phase != Phase::Starting).await.is_ok() {
        say_ready("running");
    }
    if snapshots.wait_for(|snapshot| snapshot.phase != Phase::Running).await.is_ok() {
        notify(&[NotifyState::Stopping, NotifyState::Status("stopping")]);
    }
}

/// Run it on the daemon's thread, so that it falls silent when that is stuck.
pub async fn feed_watchdog() {
    let Some(limit) = sd_notify::watchdog_enabled() else { return };
    loop {
        notify(&[NotifyState::Watchdog]);
        tokio::time::sleep(limit / FEEDS_PER_WATCHDOG).await;
    }
}
