//! Starting the actors, and reaching them from any thread.

use std::rc::Rc;
use std::sync::Arc;

use actix::{Addr, AsyncContext, Context};
use nodetide_planner::Name;
use nodetide_pool::{
    Cloud, Cluster, DaemonError, Event, Journal, NodeListing, Pool, Settings, Snapshot, Steer, SteerError,
};
use tokio::sync::{OnceCell, broadcast, oneshot, watch};

use crate::Clock;
use crate::daemon::{Daemon, Inputs, ListingReady, Obey, Outputs, Ping, Publish, Reload, Stop};
use crate::operation::Drivers;
use crate::poller::{Control, Pollable, Request, Slot, Source};
use crate::watchdog::Watchdog;

/// A subscriber that falls further behind than this is told that it missed some.
const EVENT_BACKLOG: usize = 256;

/// The world outside the actors.
pub struct Parts {
    pub cluster: Rc<dyn Cluster>,
    /// One for each of the settings' clouds.
    pub clouds: Vec<Rc<dyn Cloud>>,
    pub journal: Box<dyn Journal>,
    pub clock: Clock,
    /// For batch ids. Real runs need a fresh one, or names would be reused.
    pub seed: u64,
}

/// Starts the pollers, the daemon and the watchdog. It must be called within a `tokio::task::LocalSet`, and dropping
/// that set ends them as a crash would.
pub fn start(settings: Settings, parts: Parts) -> Result<Handle, DaemonError> {
    let Parts { cluster, clouds, mut journal, clock, seed } = parts;
    let stored = journal.load()?;
    stored.learnt_by_cluster().inspect(|learnt| cluster.recall(learnt));
    let mut pool = Pool::new(settings, stored, journal.keeps_history(), seed, clock.now())?;
    let inputs = Inputs {
        controls: pool.sources().map(|status| Rc::new(Control::new(status.clone()))).collect(),
        queue: Rc::default(),
        nodes: Rc::default(),
        clouds: clouds.iter().map(|_| Rc::default()).collect(),
    };
    let drivers = Drivers { cluster, clouds: clouds.into() };
    let (daemon_context, watchdog_context) = (Context::<Daemon>::new(), Context::<Watchdog>::new());
    let daemon = daemon_context.address();
    let sources = Wiring { daemon: &daemon, drivers: &drivers, inputs: &inputs, clock }.sources(&pool.settings().owner);

    let events = broadcast::Sender::new(EVENT_BACKLOG);
    let snapshots = watch::Sender::new(Arc::new(pool.snapshot()));
    let (ended_sender, ended) = watch::channel(None);
    let outputs =
        Outputs { drivers, journal, events: events.clone(), snapshots: snapshots.clone(), ended: ended_sender };
    daemon_context.run(Daemon::new(pool, inputs, outputs, watchdog_context.address(), clock));
    watchdog_context.run(Watchdog::new(sources, daemon.clone().recipient(), clock));
    Ok(Handle { daemon, snapshots, events, ended })
}

struct Wiring<'a> {
    daemon: &'a Addr<Daemon>,
    drivers: &'a Drivers,
    inputs: &'a Inputs,
    clock: Clock,
}

impl Wiring<'_> {
    fn sources(&self, owner: &Name) -> Vec<Rc<dyn Pollable>> {
        let cluster = self.drivers.cluster.clone();
        let queue = self.source(0, None, &self.inputs.queue, cluster.clone(), |cluster| {
            Box::pin(async move { cluster.queue().await })
        });
        let nodes =
            self.source(1, None, &self.inputs.nodes, (cluster, Rc::new(OnceCell::new())), |(cluster, identity)| {
                Box::pin(async move {
                    let identity = identity.get_or_try_init(|| cluster.identity()).await?.clone();
                    Ok(NodeListing { identity, nodes: cluster.nodes().await? })
                })
            });
        let clouds = self.drivers.clouds.iter().zip(&self.inputs.clouds).enumerate().map(|(index, (cloud, slot))| {
            self.source(2 + index, Some(cloud.clone()), slot, (cloud.clone(), owner.clone()), |(cloud, owner)| {
                Box::pin(async move { cloud.list(&owner).await })
            })
        });
        [queue, nodes].into_iter().chain(clouds).collect()
    }

    /// `place` is among the pool's sources. Without a `cloud`, it is the cluster that is listed.
    fn source<T: 'static, A: Clone + 'static>(
        &self,
        place: usize,
        cloud: Option<Rc<dyn Cloud>>,
        slot: &Rc<Slot<T>>,
        argument: A,
        list: fn(A) -> Request<T>,
    ) -> Rc<dyn Pollable> {
        let (daemon, cluster) = (self.daemon.clone(), self.drivers.cluster.clone());
        Rc::new(Source {
            control: self.inputs.controls[place].clone(),
            slot: slot.clone(),
            list: Box::new(move || list(argument.clone())),
            timeout: cloud.as_ref().map_or(cluster.timeout(), |cloud| cloud.timeout()),
            changes: Box::new(move || cloud.as_ref().map_or_else(|| cluster.changes(), |cloud| cloud.changes())),
            clock: self.clock,
            announce: Box::new(move || daemon.do_send(ListingReady)),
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
        let (reply, answer) = oneshot::channel();
        self.daemon.do_send(Obey(steer, reply));
        answer.await.unwrap_or(Err(SteerError::Stopped))
    }

    /// Stops the watchdog and all deciding. Operations in flight get up to 22 s; nodes are left running.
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
