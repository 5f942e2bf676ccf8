//! What the daemon asks of a cluster's scheduler.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use nodetide_planner::{Money, Name, Queue, Resources, Rules};

use crate::{Changes, DriverError, DriverResult, Snapshot};

/// How the [reason](ClusterNode::reason) ends when a spot node has drained itself, because its cloud told only the node
/// that it will be evicted.
pub const EVICTION_NOTICE: &str = "spot-eviction";

/// The daemon passes only names of nodes that pair with its own instances, as the cluster has listed them.
///
/// Calls run concurrently on one thread and must not block it. Any of them may be dropped half way. After an error
/// the daemon looks at the nodes again and repeats what is still needed.
#[async_trait(?Send)]
pub trait Cluster {
    /// What tells this cluster from any other. It goes into every instance's tags.
    async fn identity(&self) -> DriverResult<Name>;

    /// The whole queue, or an error. Returning the same `Arc` again says cheaply that nothing changed.
    async fn queue(&self) -> DriverResult<Arc<Queue>>;

    /// Every node, ours or not, or an error. Pairing is quickest when the order is stable.
    async fn nodes(&self) -> DriverResult<Arc<Vec<ClusterNode>>>;

    /// Lets jobs onto nodes that we drained, or that joined drained. A multi-node job's nodes come in one call.
    async fn open(&self, nodes: &[Opening]) -> DriverResult<()>;

    /// Called once for nodes that joined open, for schedulers that must be told of them as `open` does.
    async fn greet(&self, _nodes: &[Opening]) -> DriverResult<()> {
        Ok(())
    }

    /// The cloud says that these nodes' instances are stopped or gone, but the scheduler shows them alive. A scheduler
    /// that would take minutes to notice by itself is made to ask them now. Later listings show the outcome.
    async fn ping(&self, _names: &[Name]) -> DriverResult<()> {
        Ok(())
    }

    /// Stops new jobs landing, with a mark that tells our drain from a person's.
    async fn drain(&self, names: &[Name]) -> DriverResult<()>;

    /// The scheduler's last word on nodes that a listing showed drained and empty: those returned are destroyed.
    /// It may take them out of the cluster. A node that is out already is returned.
    async fn release(&self, names: &[Name]) -> DriverResult<Vec<Name>> {
        Ok(names.to_vec())
    }

    /// Removes the records of nodes whose instances are confirmed gone; absent already is success. `lost` says that
    /// they did not leave drained and empty, so their jobs should be requeued.
    async fn forget(&self, names: &[Name], lost: bool) -> DriverResult<()>;

    /// Asks the work on drained nodes to leave. Only an operator's forced drain does this, and it first passes no
    /// names, to learn whether the scheduler can.
    async fn evict(&self, _names: &[Name]) -> DriverResult<()> {
        Err(DriverError::new("this scheduler cannot evict jobs"))
    }

    /// Acts on the pool's decisions at the driver's own pace, such as by showing its reasons where the scheduler's users
    /// look. It is called once, and may run for as long as the daemon does. `latest` is cheap.
    async fn follow(&self, _latest: &dyn Fn() -> Arc<Snapshot>) {}

    /// Each setting or missing right that would stop nodetide working with up to `max_nodes`, with its fix.
    async fn check(&self, _max_nodes: u32) -> DriverResult<Vec<String>> {
        Ok(Vec::new())
    }

    /// After a reload, which may have changed the sizes and zones.
    fn set_rules(&self, _rules: &Rules) {}

    /// What each configured size, in their order, really offers to jobs, if the scheduler knows better than the config.
    /// Read with each listing: the same `Arc` says that nothing changed.
    fn capacities(&self) -> Option<Arc<[Resources]>> {
        None
    }

    /// What nodes have taught it about the [`capacities`](Self::capacities), in a form of its own. It is stored in the
    /// journal whenever those change.
    fn learnt(&self) -> Option<String> {
        None
    }

    /// Before the first listing: what [`learnt`](Self::learnt) last said.
    fn recall(&self, _learnt: &str) {}

    /// How long one call may take before the daemon drops it.
    fn timeout(&self) -> Duration;

    /// Covers both the queue and the nodes.
    fn changes(&self) -> Changes {
        Changes::Unannounced
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ClusterNode {
    pub name: Name,
    pub state: ClusterNodeState,
    /// It does not respond. The state of a node that a person holds does not show that.
    pub is_silent: bool,
    /// Work of any kind: running, suspended or completing. At least 1 if there is any.
    pub jobs: u32,
    /// All of `jobs` are over and only their clean-up is left, so a destroy would kill none.
    pub jobs_have_ended: bool,
    /// How long a [release](Cluster::release) would still have to wait for its drain to be safe.
    pub release_delay: Duration,
    /// A scheduler that does not count scratch reports `u32::MAX` of it.
    pub free: Resources,
    /// Beyond those of its size, if it is ours. The room on nodes that are not ours counts too.
    pub features: Option<Arc<[Name]>>,
    /// A waiting job or a reservation names it, so it stays open.
    pub named: bool,
    /// It is `named` because a person asked to keep it, so it may stay idle without a deadline.
    pub is_protected: bool,
    /// What it offers to jobs when it is empty, if the scheduler says. A reservation takes `free` away, but not this.
    pub allocatable: Option<Resources>,
    /// The id or name of its instance, by which it is paired when its own name is not one of ours.
    pub instance: Option<Name>,
    /// It carries this pool's labels. If it matches none of our instances, that is a fault, and it may be any of them.
    pub is_marked_ours: bool,
    /// The scheduler's or a person's words for why it is held, faulty or down.
    pub reason: Option<Name>,
}

impl ClusterNode {
    pub fn new(name: Name, state: ClusterNodeState, jobs: u32, free: Resources) -> Self {
        Self {
            name,
            state,
            is_silent: false,
            jobs,
            jobs_have_ended: false,
            release_delay: Duration::ZERO,
            free,
            features: None,
            named: false,
            is_protected: false,
            allocatable: None,
            instance: None,
            is_marked_ours: false,
            reason: None,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ClusterNodeState {
    Open,
    /// By us, or since it joined.
    Drained,
    /// By a person. It is left alone.
    Held,
    /// The scheduler itself took it out for a fault. It is retired once empty.
    Faulty,
    /// Not responding.
    Down,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Opening {
    pub name: Name,
    pub instance: Name,
    /// For schedulers that can prefer cheap nodes.
    pub price: Money,
}
