//! What the planner is told about the pool.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::{Job, JobReason, Money, Name, NodeReason, Resources, Time, Warm};

#[derive(Clone, Copy, Debug, Default)]
pub struct World<'a> {
    pub now: Time,
    /// With `full`, everything that counts against the caps. The oldest of each price come first.
    pub nodes: &'a [Node],
    /// Open nodes that are full of jobs, and that a plan has seen so. They are only counted, which keeps the pass short
    /// in a large pool, unless [`Planner::needs_every_node`](crate::Planner::needs_every_node).
    pub full: &'a [(NodeKind, u32)],
    /// Open nodes that are not ours. Their room counts; they are never touched.
    pub foreign: &'a [ForeignNode],
    /// When the last listing of the cluster's nodes began. `None` if it is stale or was never heard.
    pub nodes_listed: Option<Time>,
    pub queue_is_stale: bool,
    /// Clouds that are stale or were never heard.
    pub stale_clouds: &'a [usize],
    /// Sizes that may not be bought now, in the order of the sizes.
    pub bars: &'a [Bar],
    pub warm: &'a [Warm],
    /// Spare room would go to jobs that nobody can pay for.
    pub forbids_spares: bool,
    pub pause: Option<Pause>,
    /// Every node is to be drained and retired. This pauses buying too.
    pub wind_down: Option<Pause>,
    pub full_zones: &'a [FullZone],
    /// The most that the budget lets all nodes cost an hour.
    pub budget_price: Option<Money>,
    /// The same for the nodes of each partition. It is empty if none has a budget.
    pub partition_budget_prices: &'a [Money],
    /// Sorted. Their jobs get the cheapest nodes that fit, since they could not pay for the best.
    pub thrifty_accounts: &'a [Name],
    /// By their ids, jobs of which only so many copies may be given room, with the reason if that is none.
    pub withheld: Option<&'a BTreeMap<Name, (u32, JobReason)>>,
}

/// A zone that has just refused a size for lack of capacity.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct FullZone {
    pub size: usize,
    pub zone: u16,
    pub until: Time,
}

/// A cloud and a zone of it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Site {
    pub cloud: usize,
    pub zone: Option<u16>,
}

/// What an operator has asked for one node.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Order {
    /// Never drain or destroy it.
    Hold,
    /// Retire it once it is empty.
    Drain,
    /// Destroy it now, whatever runs there.
    Destroy,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Node {
    pub name: Name,
    pub cloud: usize,
    /// The place of its zone in its cloud's list.
    pub zone: Option<u16>,
    /// `None` if the config no longer has its size.
    pub size: Option<usize>,
    /// The partition whose caps it counts against.
    pub partition: Option<usize>,
    pub price: Money,
    pub created: Time,
    pub stage: Stage,
    /// It offers no room, whatever its stage: the cloud has stopped it, or may not have made it.
    pub unusable: bool,
    pub jobs: u32,
    pub free: Resources,
    /// What it offers when it is empty, if the scheduler says.
    pub allocatable: Option<Resources>,
    /// Meaningful once it has joined, while `jobs` is 0.
    pub idle_since: Time,
    pub idle_listings: u32,
    /// A waiting job or a reservation names it.
    pub named: bool,
    /// Beyond those of its size.
    pub features: Option<Arc<[Name]>>,
    /// It booted from an image or user data that has since changed.
    pub outdated: bool,
    /// The cloud lists it as stopped, so it runs no job whatever the scheduler believes.
    pub stopped: bool,
    /// It is to be drained and retired, for this reason.
    pub dismissed: Option<NodeReason>,
    /// The budget would not pay for the jobs that it might yet take.
    pub over_budget: bool,
    /// The budget would pay for the waiting jobs on it, but not for any job that may be submitted. So it is open only
    /// while a waiting job counts on it.
    pub guarded_for_budget: bool,
    pub order: Option<Order>,
}

/// All that a plan reads of a node that it leaves alone. [`Node`] explains the fields.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct NodeKind {
    pub site: Site,
    pub size: Option<usize>,
    pub partition: Option<usize>,
    pub price: Money,
    pub allocatable: Option<Resources>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stage {
    /// Its create has not been answered.
    Requested,
    /// Watched for since then.
    Booting {
        since: Time,
    },
    Open,
    /// A drain was asked for, and no listing begun after it has confirmed it.
    Closing,
    /// Drained, by a listing begun after our last word on it.
    Closed,
    /// By a person.
    Held,
    Faulty,
    Down {
        since: Time,
        had_work: bool,
        alone: bool,
    },
    /// Being destroyed. A stuck one is not counted on to go.
    Leaving {
        stuck: bool,
    },
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ForeignNode {
    pub name: Name,
    pub jobs: u32,
    pub free: Resources,
    pub features: Option<Arc<[Name]>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Bar {
    pub size: usize,
    pub cause: BarCause,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, thiserror::Error)]
#[serde(rename_all = "snake_case")]
pub enum BarCause {
    #[error("the account's quota is used up")]
    Quota,
    #[error("the cloud is out of capacity")]
    Capacity,
    #[error("the cloud calls the request invalid")]
    Invalid,
    #[error("the cloud refuses our credentials")]
    Auth,
    #[error("its creates keep failing")]
    CreatesFail,
    #[error("its nodes keep failing")]
    BootsFail,
    #[error("the budget would not pay for a node of it")]
    Budget,
    #[error("its partition's budget would not pay for a node of it")]
    PartitionBudget,
    #[error("its cloud is not answering")]
    CloudStale,
}

/// Why nothing may be bought just now.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, thiserror::Error)]
#[serde(rename_all = "snake_case")]
pub enum Pause {
    #[error("the queue is not answering")]
    QueueStale,
    #[error("the cluster's nodes are not known")]
    NodesStale,
    #[error("fresh listings are on their way")]
    Listing,
    #[error("more jobs are arriving, and all are sized together in a moment")]
    Burst,
    #[error("nodes were found that the journal did not know, and the clouds may not have listed all of them yet")]
    JournalLost,
    #[error("the journal cannot be written")]
    JournalFailing,
    #[error("an operator has paused it")]
    Operator,
    #[error("an operator is taking the pool down")]
    Down,
    #[error("the budget would not last")]
    Budget,
}

impl Pause {
    /// It ends within moments, so nothing that is under way is given up for it.
    pub fn is_brief(self) -> bool {
        matches!(self, Self::Listing | Self::Burst)
    }
}

impl Node {
    /// A node as it is when its create is decided.
    pub fn requested(name: Name, size: Option<usize>, cloud: usize, price: Money, now: Time) -> Self {
        Self {
            name,
            cloud,
            size,
            partition: None,
            price,
            created: now,
            stage: Stage::Requested,
            unusable: false,
            jobs: 0,
            free: Resources::NONE,
            idle_since: now,
            idle_listings: 0,
            allocatable: None,
            over_budget: false,
            guarded_for_budget: false,
            named: false,
            zone: None,
            features: None,
            outdated: false,
            stopped: false,
            dismissed: None,
            order: None,
        }
    }

    /// It has joined, works, and is ours to open and drain.
    pub fn is_in_service(&self) -> bool {
        matches!(self.stage, Stage::Open | Stage::Closing | Stage::Closed)
    }

    pub fn site(&self) -> Site {
        Site { cloud: self.cloud, zone: self.zone }
    }

    pub fn kind(&self) -> NodeKind {
        let Self { size, partition, price, allocatable, .. } = *self;
        NodeKind { site: self.site(), size, partition, price, allocatable }
    }

    pub fn is_on_its_way(&self) -> bool {
        matches!(self.stage, Stage::Requested | Stage::Booting { .. })
    }
}

impl World<'_> {
    /// Every node of ours, the full ones too, as kinds and counts.
    pub fn census(&self) -> impl Iterator<Item = (NodeKind, u32)> {
        self.nodes.iter().map(|node| (node.kind(), 1)).chain(self.full.iter().copied())
    }

    pub fn why_not_buy(&self) -> Option<Pause> {
        self.wind_down.or(self.pause)
    }

    pub(crate) fn is_thrifty(&self, job: &Job) -> bool {
        job.account.as_ref().is_some_and(|account| self.thrifty_accounts.binary_search(account).is_ok())
    }

    pub fn cloud_is_stale(&self, cloud: usize) -> bool {
        self.stale_clouds.contains(&cloud)
    }
}
