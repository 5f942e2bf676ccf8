//! A call to a driver, as data.

use nodetide_planner::{Money, Name, Size};

use crate::node::Verb;
use crate::{Batch, Created, DriverResult, Instance, InstanceRef, Opening};

pub enum Operation {
    Create { cloud: usize, batch: Box<Batch> },
    Destroy { cloud: usize, names: Vec<Name>, instances: Vec<InstanceRef> },
    Inspect { cloud: usize, name: Name, instance: InstanceRef },
    LookUp { cloud: usize, owner: Name, ids: Vec<Name> },
    Sweep { cloud: usize, owner: Name, cluster: Name },
    EvictionNotices { cloud: usize, owner: Name },
    SpotPrices { cloud: usize, sizes: Vec<Size> },
    Open(Vec<Opening>),
    Greet(Vec<Opening>),
    Ping(Vec<Name>),
    Drain(Vec<Name>),
    Release(Vec<Name>),
    Evict(Vec<Name>),
    Forget { names: Vec<Name>, lost: bool },
}

/// What a successful call returned. Most return nothing.
#[derive(Default)]
pub struct Reply {
    pub created: Vec<Created>,
    pub found: Vec<Instance>,
    pub released: Vec<Name>,
    /// Ids of instances.
    pub noticed: Vec<Name>,
    pub prices: Vec<(Name, Money)>,
    pub console: Option<String>,
}

pub struct Answer {
    pub operation: Operation,
    pub reply: DriverResult<Reply>,
    pub panicked: bool,
}

/// Operations of one lane share a limit on calls in flight, so that a stuck create never delays a destroy.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Lane {
    Nodes(NodeLane),
    Sweep(usize),
    EvictionNotices(usize),
    SpotPrices(usize),
    Greet,
    Ping,
    Evict,
    Forget,
}

/// The calls that a node in the ledger can wait for. A number is the cloud's.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum NodeLane {
    Create(usize),
    Destroy(usize),
    Inspect(usize),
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
            Verb::Inspect => Self::Inspect(cloud),
            Verb::Open => Self::Open,
            Verb::Drain => Self::Drain,
            Verb::Release => Self::Release,
        }
    }
}

impl Operation {
    pub(crate) fn lane(&self) -> Lane {
        match self {
            Self::Create { cloud, .. } => Lane::Nodes(NodeLane::Create(*cloud)),
            Self::Destroy { cloud, .. } => Lane::Nodes(NodeLane::Destroy(*cloud)),
            Self::Inspect { cloud, .. } => Lane::Nodes(NodeLane::Inspect(*cloud)),
            Self::LookUp { cloud, .. } => Lane::Nodes(NodeLane::LookUp(*cloud)),
            Self::Sweep { cloud, .. } => Lane::Sweep(*cloud),
            Self::EvictionNotices { cloud, .. } => Lane::EvictionNotices(*cloud),
            Self::SpotPrices { cloud, .. } => Lane::SpotPrices(*cloud),
            Self::Open(_) => Lane::Nodes(NodeLane::Open),
            Self::Drain(_) => Lane::Nodes(NodeLane::Drain),
            Self::Release(_) => Lane::Nodes(NodeLane::Release),
            Self::Greet(_) => Lane::Greet,
            Self::Ping(_) => Lane::Ping,
            Self::Evict(_) => Lane::Evict,
            Self::Forget { .. } => Lane::Forget,
        }
    }

    pub fn cloud(&self) -> Option<usize> {
        match *self {
            Self::Create { cloud, .. }
            | Self::Destroy { cloud, .. }
            | Self::Inspect { cloud, .. }
            | Self::LookUp { cloud, .. }
            | Self::EvictionNotices { cloud, .. }
            | Self::SpotPrices { cloud, .. }
            | Self::Sweep { cloud, .. } => Some(cloud),
            _ => None,
        }
    }

    pub fn name(&self) -> &'static str {
        match self {
            Self::Create { .. } => "create",
            Self::Destroy { .. } => "destroy",
            Self::Inspect { .. } => "reading a console log",
            Self::LookUp { .. } => "look-up",
            Self::Open(_) | Self::Greet(_) => "open",
            Self::Sweep { .. } => "sweep",
            Self::EvictionNotices { .. } => "the look for spot eviction notices",
            Self::SpotPrices { .. } => "the look for spot prices",
            Self::Ping(_) => "ping",
            Self::Drain(_) => "drain",
            Self::Release(_) => "release",
            Self::Evict(_) => "evict",
            Self::Forget { .. } => "forget",
        }
    }
}
