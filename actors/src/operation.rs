//! Calls that change the cloud or the cluster. Each runs as its own task, and its answer comes back as a message.

use std::rc::Rc;

use actix::{Message, Recipient};
use nodetide_planner::Name;

use crate::ledger::Verb;
use crate::watchdog::panic_message;
use nodetide_pool::within;
use nodetide_pool::{Batch, Cloud, Cluster, Created, DriverError, DriverResult, Instance, InstanceRef, Opening};

pub(crate) enum Operation {
    Create { cloud: usize, batch: Box<Batch> },
    Destroy { cloud: usize, names: Vec<Name>, instances: Vec<InstanceRef> },
    LookUp { cloud: usize, owner: Name, ids: Vec<Name> },
    Sweep { cloud: usize, owner: Name, cluster: Name },
    Open(Vec<Opening>),
    Greet(Vec<Opening>),
    Drain(Vec<Name>),
    Release(Vec<Name>),
    Evict(Vec<Name>),
    Forget { names: Vec<Name>, lost: bool },
}

/// What a successful call returned. Most return nothing.
#[derive(Default)]
pub(crate) struct Reply {
    pub created: Vec<Created>,
    pub found: Vec<Instance>,
    pub released: Vec<Name>,
}

#[derive(Message)]
#[rtype("()")]
pub(crate) struct Answer {
    pub operation: Operation,
    pub reply: DriverResult<Reply>,
    pub panicked: bool,
}

/// Operations of one lane share a limit on calls in flight, so that a stuck create never delays a destroy.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Lane {
    Nodes(NodeLane),
    Sweep(usize),
    Greet,
    Evict,
    Forget,
}

/// The calls that a node in the ledger can wait for. A number is the cloud's.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum NodeLane {
    Create(usize),
    Destroy(usize),
    LookUp(usize),
    Open,
    Drain,
    Release,
}

impl NodeLane {
    pub fn of(verb: Verb, cloud: usize) -> Self {
        match verb {
            Verb::Create => Self::Create(cloud),
            Verb::Destroy => Self::Destroy(cloud),
            Verb::Open => Self::Open,
            Verb::Drain => Self::Drain,
            Verb::Release => Self::Release,
        }
    }
}

#[derive(Clone)]
pub(crate) struct Drivers {
    pub cluster: Rc<dyn Cluster>,
    pub clouds: Rc<[Rc<dyn Cloud>]>,
}

impl Operation {
    pub fn lane(&self) -> Lane {
        match self {
            Self::Create { cloud, .. } => Lane::Nodes(NodeLane::Create(*cloud)),
            Self::Destroy { cloud, .. } => Lane::Nodes(NodeLane::Destroy(*cloud)),
            Self::LookUp { cloud, .. } => Lane::Nodes(NodeLane::LookUp(*cloud)),
            Self::Sweep { cloud, .. } => Lane::Sweep(*cloud),
            Self::Open(_) => Lane::Nodes(NodeLane::Open),
            Self::Drain(_) => Lane::Nodes(NodeLane::Drain),
            Self::Release(_) => Lane::Nodes(NodeLane::Release),
            Self::Greet(_) => Lane::Greet,
            Self::Evict(_) => Lane::Evict,
            Self::Forget { .. } => Lane::Forget,
        }
    }

    pub fn cloud(&self) -> Option<usize> {
        match *self {
            Self::Create { cloud, .. }
            | Self::Destroy { cloud, .. }
            | Self::LookUp { cloud, .. }
            | Self::Sweep { cloud, .. } => Some(cloud),
            _ => None,
        }
    }

    pub fn name(&self) -> &'static str {
        match self {
            Self::Create { .. } => "create",
            Self::Destroy { .. } => "destroy",
            Self::LookUp { .. } => "look-up",
            Self::Open(_) | Self::Greet(_) => "open",
            Self::Sweep { .. } => "sweep",
            Self::Drain(_) => "drain",
            Self::Release(_) => "release",
            Self::Evict(_) => "evict",
            Self::Forget { .. } => "forget",
        }
    }

    /// A driver that panics or hangs has given an unknown outcome, like any other error.
    pub fn start(self, drivers: &Drivers, daemon: Recipient<Answer>) {
        let (operation, drivers) = (Rc::new(self), drivers.clone());
        let shared = operation.clone();
        let call = tokio::task::spawn_local(async move {
            let timeout = shared.cloud().map_or(drivers.cluster.timeout(), |cloud| drivers.clouds[cloud].timeout());
            within(timeout, shared.call(&drivers)).await
        });
        tokio::task::spawn_local(async move {
            let ended = call.await;
            let panicked = ended.is_err();
            let reply = ended.unwrap_or_else(|error| {
                Err(DriverError::new(format!("the driver panicked: {}", panic_message(error).unwrap_or_default())))
            });
            if let Some(operation) = Rc::into_inner(operation) {
                daemon.do_send(Answer { operation, reply, panicked });
            }
        });
    }

    async fn call(&self, Drivers { cluster, clouds }: &Drivers) -> DriverResult<Reply> {
        let mut reply = Reply::default();
        match self {
            Self::Create { cloud, batch } => reply.created = clouds[*cloud].create(batch).await?,
            Self::Destroy { cloud, instances, .. } => clouds[*cloud].destroy(instances).await?,
            Self::LookUp { cloud, owner, ids } => reply.found = clouds[*cloud].look_up(owner, ids).await?,
            Self::Sweep { cloud, owner, cluster } => clouds[*cloud].sweep(owner, cluster).await?,
            Self::Open(nodes) => cluster.open(nodes).await?,
            Self::Greet(nodes) => cluster.greet(nodes).await?,
            Self::Evict(names) => cluster.evict(names).await?,
            Self::Drain(names) => cluster.drain(names).await?,
            Self::Release(names) => reply.released = cluster.release(names).await?,
            Self::Forget { names, lost } => cluster.forget(names, *lost).await?,
        }
        Ok(reply)
    }
}
