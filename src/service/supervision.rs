//! What must work even while the daemon's thread is stuck: signals to stop, and noticing that it is.

use std::io;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use nodetide_actors::Handle;
use tokio::signal::unix::{Signal, SignalKind, signal};
use tokio::sync::oneshot;
use tokio::time::{sleep, timeout};

use super::drivers::Embedded;
use crate::http::Board;

pub const SECOND_SIGNAL: &str = "exiting at once on a second signal";
const TICK: Duration = Duration::from_secs(1);
/// A `watchdog` that suits a quick poller would end the process over one slow write to disk.
const LEAST_PATIENCE: Duration = Duration::from_secs(10);
const LAST_WORDS: Duration = Duration::from_millis(500);

pub struct StopSignals([Signal; 3]);

impl StopSignals {
    pub fn install() -> io::Result<Self> {
        Ok(Self([signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?, signal(SignalKind::quit())?]))
    }

    /// A second signal is passed to the daemon's thread first, which ends the programs that the drivers are running.
    pub async fn obey(mut self, daemon: Handle, embedded: Embedded, second: oneshot::Sender<()>) {
        self.next().await;
        daemon.stop();
        let finishing = embedded.clone();
        tokio::spawn(async move { finishing.finish_jobs().await });
        tracing::info!("stopping; a second signal exits at once");
        self.next().await;
        second.send(()).ok();
        sleep(LAST_WORDS).await;
        exit(SECOND_SIGNAL.to_owned(), &embedded).await;
    }

    pub async fn next(&mut self) {
        let [interrupt, terminate, quit] = &mut self.0;
        tokio::select! {
            _ = interrupt.recv() => {}
            _ = terminate.recv() => {}
            _ = quit.recv() => {}
        }
    }
}

/// Fails `/healthz` after half the patience, and ends the process after all of it.
pub async fn watch_progress(daemon: Handle, embedded: Embedded, board: Arc<Board>, watchdog: Duration) {
    let patience = watchdog.max(LEAST_PATIENCE);
    loop {
        let mut ping = std::pin::pin!(daemon.ping());
        // Counted in ticks, so that time in which the whole process was frozen is not held against the daemon.
        let mut waited = Duration::ZERO;
        while timeout(TICK, &mut ping).await.is_err() {
            waited += TICK;
            board.is_stalled.store(waited >= patience / 2, Ordering::Relaxed);
            if waited >= patience {
                exit(format!("the daemon made no progress for {}", humantime::format_duration(waited)), &embedded)
                    .await;
            }
        }
        board.is_stalled.store(false, Ordering::Relaxed);
        sleep(patience / 10).await;
    }
}

/// A stop would go on writing to a journal that is no longer ours alone.
pub async fn exit_on_lost_lock(lost: impl Future<Output = String>, embedded: Embedded) {
    exit(lost.await, &embedded).await
}

async fn exit(why: String, embedded: &Embedded) -> ! {
    tracing::error!("{why}");
    embedded.abandon().await;
    super::log_queue::drain();
    std::process::exit(1)
}
