//! A daemon put together from a config: its drivers, journal, lock and HTTP server.

mod adapters;
mod drivers;
mod dry_run;
mod lock;
mod log_queue;
mod logs;
mod reload;
mod supervision;
mod webhook;

use std::path::Path;
use std::sync::Arc;

use anyhow::{Result, bail};
use nodetide_actors::{Clock, Handle, Parts};
use nodetide_drivers::clusters::kubernetes::Tenure;
use nodetide_local::{Access, LocalQueue};
use nodetide_pool::{Journal, Phase, Snapshot};
use tokio::signal::unix::{Signal, SignalKind, signal};
use tokio::sync::{oneshot, watch};

use crate::http::{Board, Listeners, Server, Tokens};
use crate::jobs;
use crate::journal::{JournalReader, SqliteJournal};
use crate::lease::Candidate;
use crate::settings::Config;
use crate::systemd;
pub use drivers::Drivers;
use dry_run::DryRunJournal;
pub(crate) use lock::{StateLock, make_state_dir};
use logs::Logs;
use supervision::StopSignals;
pub use webhook::Webhook;

/// Those that stop, and the one that reloads.
type Signals = (StopSignals, Signal);

/// Runs `work` as the actors need it: on this thread, within a `LocalSet`.
pub fn block_on<T>(work: impl Future<Output = Result<T>>) -> Result<T> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let outcome = tokio::task::LocalSet::new().block_on(&runtime, work);
    // Dropping it would wait for a blocking task that hangs.
    runtime.shutdown_background();
    outcome
}

/// Runs `config` as this process's one job, with its logs and signals, until it is stopped. A dry run writes
/// the jobs that end to `trace`.
pub async fn run(config: Config, trace: Option<&Path>) -> Result<()> {
    let signals = (StopSignals::install()?, signal(SignalKind::hangup())?);
    let logs = Logs::install(&config.log)?;
    tokio::task::spawn_local(systemd::feed_watchdog());
    let outcome = match Candidate::new(&config) {
        Ok(Some(candidate)) => serve_under_lease(candidate, config, signals, &logs).await,
        Ok(None) => serve(config, None, trace, signals, &logs).await,
        Err(error) => Err(error),
    };
    outcome.inspect(|()| tracing::info!("stopped")).inspect_err(|error| logs.record_fatal(error))
}

/// After a failure the Lease is left to run out, since operations may still be in flight.
async fn serve_under_lease(mut candidate: Candidate, config: Config, mut signals: Signals, logs: &Logs) -> Result<()> {
    let tenure = tokio::select! {
        tenure = candidate.win(&config) => Some(tenure?),
        () = signals.0.next() => None,
    };
    if tenure.is_some() {
        tokio::select! {
            lost = candidate.keep() => return Err(lost),
            outcome = serve(config, tenure, None, signals, logs) => outcome?,
        }
    }
    candidate.give_up().await;
    Ok(())
}

async fn serve(
    config: Config,
    tenure: Option<Tenure>,
    trace: Option<&Path>,
    (stop_signals, hangups): Signals,
    logs: &Logs,
) -> Result<()> {
    let service = Service::start_within(config, tenure, trace)?;
    let second_signal = service.supervise(stop_signals)?;
    let embedded = service.drivers.embedded.clone();
    tokio::select! {
        biased;
        Ok(()) = second_signal => embedded.abandon().await,
        outcome = service.reload_until_ended(hangups, logs) => return outcome,
    }
    bail!(supervision::SECOND_SIGNAL)
}

/// What a dry run sees once every source has answered. It fails if one cannot.
pub async fn look(mut config: Config) -> Result<Arc<Snapshot>> {
    config.settings.dry_run = true;
    let drivers = Drivers::new(&config, Access::ReadOnly)?;
    let handle = start_actors(&config, &drivers, Box::new(DryRunJournal::new(&config, None)?), Clock::system())?;
    let mut snapshots = handle.snapshots();
    let snapshot = tokio::select! {
        Ok(snapshot) = snapshots.wait_for(|snapshot| snapshot.phase == Phase::Running) => Arc::clone(&snapshot),
        ended = handle.ended() => return Err(ended.err().unwrap_or(nodetide_pool::DaemonError::Stopped).into()),
    };
    handle.stop();
    if let Some(source) = snapshot.sources.iter().find(|source| source.listed.is_none()) {
        bail!("{}: {}", source.name, source.error.as_deref().unwrap_or("no answer"));
    }
    Ok(snapshot)
}

/// A running daemon. It installs no logger and handles no signal. Use it within [`block_on`].
pub struct Service {
    config: Config,
    handle: Handle,
    drivers: Drivers,
    board: Arc<Board>,
    server: Server,
    webhook: watch::Sender<Option<Webhook>>,
    lock: Option<StateLock>,
}

impl Service {
    pub fn start(config: Config) -> Result<Self> {
        Self::start_within(config, None, None)
    }

    fn start_within(config: Config, tenure: Option<Tenure>, trace: Option<&Path>) -> Result<Self> {
        let dry_run = config.settings.dry_run;
        let tokens = Tokens::read(&config.http)?;
        let webhook = watch::Sender::new(Webhook::read(config.webhook_file.as_ref())?);
        let lock = (!dry_run).then(|| StateLock::take(&config.state_dir)).transpose()?;
        let journal: Box<dyn Journal> = if dry_run {
            Box::new(DryRunJournal::new(&config, trace)?)
        } else {
            Box::new(SqliteJournal::open(&config.state_dir)?)
        };
        let reader = (!dry_run).then(|| JournalReader::open(&config.state_dir)).transpose()?;
        let listeners = listen(&config)?;
        let drivers =
            Drivers::fenced(&config, if dry_run { Access::ReadOnly } else { Access::Owner }, tenure.as_ref())?;
        let clock = Clock::system();
        let handle = start_actors(&config, &drivers, journal, clock).inspect_err(|_| drivers.embedded.close())?;
        let board = Arc::new(Board {
            owner: config.settings.owner.clone(),
            dry_run,
            clock,
            isolation: drivers.embedded.isolation(),
            daemon: handle.clone(),
            snapshots: handle.snapshots(),
            journal: reader,
            tokens: watch::Sender::new(tokens),
            reload_error: watch::Sender::new(None),
            is_stalled: false.into(),
        });
        let job_routes = drivers.embedded.queue.clone().map(|queue| jobs::routes(queue, handle.clone()));
        let server = Server::start(listeners, board.clone(), job_routes.unwrap_or_else(jobs::no_routes))?;
        if !dry_run {
            server.spawn(webhook::forward(config.settings.owner.clone(), handle.snapshots(), webhook.subscribe()));
        }
        announce(&config, "started");
        Ok(Self { config, handle, drivers, board, server, webhook, lock })
    }

    /// Its `stop` begins the end that [`ended`](Self::ended) waits for.
    pub fn handle(&self) -> &Handle {
        &self.handle
    }

    pub fn queue(&self) -> Option<&LocalQueue> {
        self.drivers.embedded.queue.as_ref()
    }

    /// Waits for the daemon to end and for the embedded queue's running jobs, and then tidies up.
    pub async fn ended(self) -> Result<()> {
        let outcome = self.handle.ended().await;
        match outcome {
            Ok(()) => self.drivers.embedded.finish_jobs().await,
            Err(_) => self.drivers.embedded.abandon().await,
        }
        self.server.stop().await;
        self.drivers.embedded.close();
        Ok(outcome?)
    }

    /// Returns what tells of a second signal.
    fn supervise(&self, signals: StopSignals) -> Result<oneshot::Receiver<()>> {
        let (handle, embedded) = (&self.handle, &self.drivers.embedded);
        let watchdog = self.config.settings.polling.watchdog;
        let (tell, second_signal) = oneshot::channel();
        self.server.spawn(signals.obey(handle.clone(), embedded.clone(), tell));
        self.server.spawn(supervision::watch_progress(handle.clone(), embedded.clone(), self.board.clone(), watchdog));
        self.server.spawn(systemd::tell_phases(handle.snapshots()));
        let (cluster, snapshots) = (self.drivers.cluster.clone(), handle.snapshots());
        tokio::task::spawn_local(async move { cluster.follow(&|| snapshots.borrow().clone()).await });
        if let Some(lock) = &self.lock {
            self.server.spawn(supervision::exit_on_lost_lock(lock.until_lost()?, embedded.clone()));
        }
        Ok(second_signal)
    }
}

fn listen(config: &Config) -> Result<Listeners> {
    let mut listeners = Listeners::default();
    match config.http.listen.map(|address| listeners.bind_tcp(address)) {
        Some(Ok(address)) => tracing::info!(%address, "listening"),
        // A dry run may stand beside the real daemon, and the embedded pool is used through its socket.
        Some(Err(error)) if config.file.is_none() || config.settings.dry_run => {
            tracing::warn!("{error:#}; going on without it");
        }
        Some(Err(error)) => return Err(error),
        None => {}
    }
    if !config.settings.dry_run {
        listeners.bind_socket(&config.state_dir)?;
    }
    Ok(listeners)
}

fn start_actors(config: &Config, drivers: &Drivers, journal: Box<dyn Journal>, clock: Clock) -> Result<Handle> {
    let (cluster, clouds) = (drivers.cluster.clone(), drivers.clouds.clone());
    let parts = Parts { cluster, clouds, journal, clock, seed: fresh_seed() };
    Ok(nodetide_actors::start(config.settings.clone(), parts)?)
}

/// The standard hasher's keys come from the operating system's random source.
pub(crate) fn fresh_seed() -> u64 {
    std::hash::BuildHasher::hash_one(&std::hash::RandomState::new(), ())
}

fn announce(config: &Config, what: &str) {
    let (name, limits) = (&config.settings.owner, config.settings.rules.limits);
    tracing::info!(
        %name,
        version = env!("CARGO_PKG_VERSION"),
        max_nodes = limits.max_nodes,
        max_total_price = limits.max_total_price.as_f64(),
        state_dir = %config.state_dir.display(),
        dry_run = config.settings.dry_run,
        "{what}"
    );
    config.warnings.iter().for_each(|warning| tracing::warn!("{warning}"));
}
