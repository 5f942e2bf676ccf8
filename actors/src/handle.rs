//! Starting the actors, and reaching them from any thread.

use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use actix::{Addr, AsyncContext, Context};
use tokio::sync::{OnceCell, broadcast, watch};

use crate::daemon::{Daemon, Feed, Feeds, Heard, Outlets, Ping, Publish, Reload, Roster, Stop, first_snapshot};
use crate::operation::Drivers;
use crate::poller::{Pollable, Request, Source};
use crate::recorder::Recorder;
use crate::watchdog::Watchdog;
use crate::{Clock, Event, Journal, JournalError, Settings, Snapshot, Steer, SteerError};
use nodetide_pool::{Changes, Cloud, Cluster};

/// A subscriber that falls further behind than this is told that it missed some.
const EVENT_BACKLOG: usize = 256;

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

#[derive(Clone, Debug, thiserror::Error)]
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
pub fn start(settings: Settings, parts: Parts) -> Result<Handle, DaemonError> {
    let Parts { cluster, clouds, mut journal, clock, seed } = parts;
    let (recollection, now) = (journal.load()?, clock.now());
    let drivers = Drivers { cluster, clouds: clouds.into() };
    let feeds = Feeds {
        queue: Feed::new("queue", &settings, now),
        nodes: Feed::new("nodes", &settings, now),
        clouds: settings
            .rules
            .clouds
            .iter()
            .map(|cloud| Feed::new(&format!("cloud:{}", cloud.name), &settings, now))
            .collect(),
    };
    let (daemon_context, watchdog_context) = (Context::<Daemon>::new(), Context::<Watchdog>::new());
    let address = daemon_context.address();
    let sources = Wiring { daemon: &address, clock }.sources(&settings, &drivers, &feeds);

    let events = broadcast::Sender::new(EVENT_BACKLOG);
    let snapshots = watch::Sender::new(Arc::new(first_snapshot(&settings.rules, now)));
    let (ended_sender, ended) = watch::channel(None);
    let recorder = Recorder::new(journal, events.clone());
    let outlets = Outlets { recorder, snapshots: snapshots.clone(), ended: ended_sender };
    let mut daemon = Daemon::new(settings, drivers, feeds, outlets, watchdog_context.address(), clock, seed);
    daemon.recall(recollection)?;

    daemon_context.run(daemon);
    watchdog_context.run(Watchdog::new(sources, address.clone().recipient(), clock));
    Ok(Handle { daemon: address, snapshots, events, ended })
}

struct Wiring<'a> {
    daemon: &'a Addr<Daemon>,
    clock: Clock,
}

impl Wiring<'_> {
    fn sources(&self, settings: &Settings, drivers: &Drivers, feeds: &Feeds) -> Vec<Rc<dyn Pollable>> {
        let cluster = &drivers.cluster;
        let queue = self.source(&feeds.queue, cluster.clone(), cluster.timeout(), cluster.changes(), |cluster| {
            Box::pin(async move { cluster.queue().await })
        });
        let with_identity = (cluster.clone(), Rc::new(OnceCell::new()));
        let nodes =
            self.source(&feeds.nodes, with_identity, cluster.timeout(), cluster.changes(), |(cluster, identity)| {
                Box::pin(async move {
                    let identity = identity.get_or_try_init(|| cluster.identity()).await?.clone();
                    Ok(Roster { identity, nodes: cluster.nodes().await? })
                })
            });
        let clouds = drivers.clouds.iter().zip(&feeds.clouds).map(|(cloud, feed)| {
            self.source(
                feed,
                (cloud.clone(), settings.owner.clone()),
                cloud.timeout(),
                cloud.changes(),
                |(cloud, owner)| Box::pin(async move { cloud.list(&owner).await }),
            )
        });
        [queue, nodes].into_iter().chain(clouds).collect()
    }

    fn source<T: 'static, D: Clone + 'static>(
        &self,
        feed: &Feed<T>,
        driver: D,
        timeout: Duration,
        changes: Changes,
        list: fn(D) -> Request<T>,
    ) -> Rc<dyn Pollable> {
        let daemon = self.daemon.clone();
        Rc::new(Source {
            post: feed.post.clone(),
            slot: feed.slot.clone(),
            list: Box::new(move || list(driver.clone())),
            timeout,
            changes,
            clock: self.clock,
            announce: Box::new(move || daemon.do_send(Heard)),
        })
    }
}

/// `Send` and `Sync`.
#[derive(Clone)]
pub struct Handle {
    daemon: Addr<Daemon>,
    snapshots: watch::Sender<Arc<Snapshot>>,
    events: broadcast::Sender<Event>,
    ended: watch::Receiver<Option<Result<(), DaemonError>>>,
}

impl Handle {
    /// Snapshots are made only while a receiver lives; a fresh one follows this call.
    pub fn snapshots(&self) -> watch::Receiver<Arc<Snapshot>> {
        let receiver = self.snapshots.subscribe();
        self.daemon.do_send(Publish);
        receiver
    }

    pub fn events(&self) -> broadcast::Receiver<Event> {
        self.events.subscribe()
    }

    /// Returns once the daemon has handled a message, which shows that it makes progress.
    pub async fn ping(&self) -> Result<(), DaemonError> {
        self.daemon.send(Ping).await.map_err(|_| DaemonError::Stopped)
    }

    /// Takes new limits, sizes, paces and concurrency. The owner and the clouds must stay as they are.
    pub async fn reload(&self, settings: Settings) -> Result<(), DaemonError> {
        self.daemon.send(Reload(settings)).await.unwrap_or(Err(DaemonError::Stopped))
    }

    /// Returns a sentence for the operator, once the order is in the journal and in the snapshot.
    pub async fn steer(&self, steer: Steer) -> Result<String, SteerError> {
        self.daemon.send(steer).await.unwrap_or(Err(SteerError::Stopped))
    }

    /// Stops the watchdog and all deciding. Operations in flight get up to 25 s; nodes are left running.
    pub fn stop(&self) {
        self.daemon.do_send(Stop);
    }

    /// Returns when the daemon has ended: `Ok` after [`stop`](Self::stop), else with what ended it.
    pub async fn ended(&self) -> Result<(), DaemonError> {
        let mut ended = self.ended.clone();
        let outcome = ended.wait_for(Option::is_some).await;
        outcome.ok().and_then(|outcome| outcome.clone()).unwrap_or(Err(DaemonError::Stopped))
    }
}
