//! Reasons as data. `Display` gives an operator's sentence; `Serialize` gives `{"kind": ..., figures}`.

use serde::Serialize;

use crate::{BarCause, Money, Name, Pause, Resources, counted};

/// The limit that stands in the way.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, thiserror::Error)]
#[serde(tag = "limit", rename_all = "snake_case")]
pub enum Cap {
    #[error("max_nodes = {max}")]
    Nodes { max: u32 },
    #[error("max_total_price = {max}")]
    Price { max: Money },
    #[error("max_nodes = {max} of cloud {cloud}")]
    Cloud { cloud: Name, max: u32 },
    #[error("max_nodes = {max} of size {size}")]
    Size { size: Name, max: u32 },
    #[error("max_nodes = {max} of partition {partition}")]
    PartitionNodes { partition: Name, max: u32 },
    #[error("max_total_price = {max} of partition {partition}")]
    PartitionPrice { partition: Name, max: Money },
}

/// Why a job waits.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, thiserror::Error)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum JobReason {
    #[error("there is room for it on a ready node; the scheduler has yet to start it")]
    HasRoom,
    #[error("a drained node is being opened for it")]
    Opening,
    #[error("its nodes are booting")]
    Booting,
    #[error("its nodes are being bought")]
    Buying,
    #[error("running jobs should make room for it sooner than a node would boot")]
    AwaitsFinish,
    #[error("the scheduler holds it: {why}")]
    Held { why: Name },
    #[error("no size offers {need} on one node")]
    NoSizeFits { need: Resources },
    #[error("no size that is large enough has the features it needs: {features}")]
    NoSizeMatches { features: Name },
    #[error("only spot sizes fit it, and it has not opted in to spot")]
    OnlySpotFits,
    #[error("it needs {} at {price} an hour in all, which {cap} does not allow even on an empty pool", counted(*nodes, "node"))]
    BeyondCap { nodes: u32, price: Money, cap: Cap },
    #[error("no size that fits it can be bought now; for {size}, {cause}")]
    SizesBarred { size: Name, cause: BarCause },
    #[error("{size} is sold out, and the other sizes cost so much more that it waits a while for that one")]
    AwaitsCheaperSize { size: Name },
    #[error("it waits for nodes to go, to stay within {cap}")]
    AwaitsTeardown { cap: Cap },
    #[error("buying its nodes would break {cap}")]
    Blocked { cap: Cap },
    #[error("{cap} has blocked it for long, so busy nodes are being drained for it")]
    MakingRoom { cap: Cap },
    #[error("what the caps allow goes first to job {job}")]
    Behind { job: Name },
    #[error("it did not start on a node that sat idle for it, so buying for it has stopped and is retried rarely")]
    Stalled,
    #[error(
        "the nodes that were bought for it, or for jobs like it, did no useful work, so buying for it is retried rarely"
    )]
    Braked,
    #[error("the budget of {payer} would not pay for it")]
    OutOfMoney { payer: Name },
    #[error("buying is paused: {pause}")]
    Paused { pause: Pause },
}

impl JobReason {
    /// It has room on nodes that exist or that this plan buys.
    pub fn has_place(&self) -> bool {
        matches!(self, Self::HasRoom | Self::Opening | Self::Booting | Self::Buying | Self::AwaitsFinish)
    }

    /// No size fits it, or it exceeds a cap even on an empty pool.
    pub fn is_hopeless(&self) -> bool {
        matches!(
            self,
            Self::NoSizeFits { .. } | Self::NoSizeMatches { .. } | Self::OnlySpotFits | Self::BeyondCap { .. }
        )
    }
}

/// Why a node lives, or goes.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, thiserror::Error)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum NodeReason {
    #[error("job {job} counts on it")]
    ForJob { job: Name },
    #[error("it stays drained until the other nodes of job {job} are up")]
    AwaitsPeers { job: Name },
    #[error("min_nodes asks for it")]
    MinNodes,
    #[error("`nodetide warm` asks for it")]
    Warm,
    #[error("it is spare room for jobs that keep arriving")]
    Spare,
    #[error("it is booting, though no job counts on it now")]
    Booting,
    #[error("no job needs it any more")]
    Unwanted,
    #[error("an operator paused buying before the cloud had accepted it")]
    Paused,
    #[error("it runs {}", counted(*jobs, "job"))]
    Busy { jobs: u32 },
    #[error("it runs {}, and is closed to small jobs, which would keep it alive at a loss; it opens for a job that needs it", counted(*jobs, "job"))]
    Guarded { jobs: u32 },
    #[error(
        "it is closed to new jobs, since the budget would not pay for one of any length; it opens for a waiting job that is paid for"
    )]
    GuardedForBudget,
    #[error("a waiting job or a reservation names it")]
    Named,
    #[error("it is idle, and kept for a while in case more jobs come")]
    IdleKept,
    #[error("it is idle, and its time is paid for")]
    PaidFor,
    #[error("it is idle, and its shutdown window is closed")]
    WindowClosed,
    #[error("it is idle")]
    Idle,
    #[error("it makes room under the caps for job {job}")]
    MakesRoom { job: Name },
    #[error("a node of {size} would do more for the jobs that wait under the caps, and takes its place")]
    Replaced { size: Name },
    #[error("the pool is above {cap}")]
    OverCap { cap: Cap },
    #[error("the pool is being emptied: {pause}")]
    WindDown { pause: Pause },
    #[error("the budget of {payer} would not pay for the jobs that could start on it")]
    OutOfMoney { payer: Name },
    #[error("its image, user data or partition has changed")]
    Outdated,
    #[error("the cloud refused the other nodes of its job")]
    RolledBack,
    #[error("an operator has asked for it to go")]
    Ordered,
    #[error("the cloud is about to take this spot node back")]
    SpotEviction,
    #[error("a person holds it")]
    Held,
    #[error("the scheduler took it out for a fault")]
    Faulty,
    #[error("it did not join within boot_timeout")]
    NeverJoined,
    #[error("it is down, and watched until down_timeout")]
    Down,
    #[error(
        "it went down with many others and had work, so it is kept while the controller or the network is the suspect"
    )]
    DownWithOthers,
    #[error("it stayed down past down_timeout")]
    DownTooLong,
    #[error("the cloud lists its instance as stopped")]
    Stopped,
    #[error("its cloud has not listed it for down_timeout")]
    Unlisted,
    #[error("it has had no work for twice held_idle, although the scheduler still claims it")]
    Overstayed,
    #[error("it is being destroyed")]
    Leaving,
    #[error("it is left as it is until its cloud and the cluster answer")]
    Unknown,
}
