//! Every node that counts against the caps, from before its create is sent until it is confirmed gone.

use nodetide_planner::{Name, Node, NodeReason, Order, Stage, Time};
use rustc_hash::FxHashMap;

use crate::NodeState;
use crate::backoff::Backoff;
use nodetide_pool::ClusterNodeState;

/// After this many failures in a row an operation is called stuck, and alerts.
pub(crate) const STUCK_AFTER: u32 = 5;

/// What the daemon knows of a node beyond what the planner is told.
#[derive(Clone, Debug)]
pub(crate) struct Entry {
    pub state: NodeState,
    pub reason: NodeReason,
    pub size_name: Name,
    pub zone: Option<Name>,
    pub instance: Option<Name>,
    /// The one operation that the node waits for.
    pub task: Option<Task>,
    pub backoff: Backoff,
    pub request: Request,
    /// The last answer to its create, known or unknown: `listing_lag` runs from here.
    pub accepted: Time,
    /// Since when we have watched for it to join: `boot_timeout` runs from here.
    pub since: Time,
    /// This process did not create it, so its boot says nothing of how long boots take.
    pub inherited: bool,
    /// Its boot deadline was put off, because the listing of the nodes was in doubt.
    pub reprieved: bool,
    pub seen_in_cloud: bool,
    /// A listing of its cloud lacked it, and no look-up has answered yet.
    pub missing: bool,
    /// The cloud lists it as stopped or being deleted.
    pub halted: bool,
    pub joined: bool,
    /// In the last listing of the cluster's nodes.
    pub listed: Option<ClusterNodeState>,
    pub outage: Option<Outage>,
    /// See [`NodeRecord::lost`](crate::NodeRecord::lost).
    pub lost: bool,
    pub order: Option<Order>,
    /// Its drain is forced.
    pub evicts: bool,
    /// The budget would not pay for a new job on it, so it is drained.
    pub is_over_budget: bool,
    /// See [`NodeRecord::billed_from`](crate::NodeRecord::billed_from), and the field after it.
    pub billed_from: Option<Time>,
    pub billed_until: Time,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Task {
    pub verb: Verb,
    pub progress: Progress,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Verb {
    Create,
    Open,
    Drain,
    Release,
    Destroy,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Progress {
    /// To be sent once the entry's back-off is over.
    Due,
    InFlight,
    /// Only a listing begun after this says what came of it.
    Answered(Time),
}

/// How a node's create stands.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Request {
    /// Attempts that may have made an instance.
    pub unknown_attempts: u32,
    /// Listings begun after `listing_lag` that lacked it.
    pub absences: u32,
    /// A later attempt was refused, so it is unlikely to come.
    pub refused: bool,
    /// No job counts on it now.
    pub withdrawn: bool,
    /// See [`Batch::together`](nodetide_pool::Batch::together).
    pub together: bool,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Outage {
    pub since: Time,
    pub had_work: bool,
    pub with_others: bool,
}

impl Entry {
    pub fn new(state: NodeState, reason: NodeReason, size_name: Name, now: Time) -> Self {
        Self {
            state,
            reason,
            size_name,
            zone: None,
            instance: None,
            task: None,
            backoff: Backoff::default(),
            request: Request::default(),
            accepted: now,
            since: now,
            inherited: false,
            reprieved: false,
            seen_in_cloud: false,
            missing: false,
            halted: false,
            joined: false,
            listed: None,
            outage: None,
            lost: false,
            order: None,
            evicts: false,
            is_over_budget: false,
            billed_from: None,
            billed_until: now,
        }
    }

    pub fn ask(&mut self, verb: Verb) {
        self.task = Some(Task { verb, progress: Progress::Due });
    }

    pub fn advance(&mut self, progress: Progress) {
        self.task = self.task.map(|task| Task { progress, ..task });
    }

    pub fn progress(&self) -> Option<Progress> {
        self.task.map(|task| task.progress)
    }

    pub fn is_in_flight(&self) -> bool {
        self.progress() == Some(Progress::InFlight)
    }

    pub fn is_stuck(&self) -> bool {
        self.backoff.failures >= STUCK_AFTER
    }

    /// Here or in the scheduler.
    pub fn is_held(&self) -> bool {
        self.order == Some(Order::Hold) || self.listed == Some(ClusterNodeState::Held)
    }

    fn stage(&self) -> Stage {
        match (self.state, self.outage, self.listed, self.task.map(|task| task.verb)) {
            (NodeState::Requested, ..) => Stage::Requested,
            (NodeState::Booting, ..) => Stage::Booting { since: self.since },
            (NodeState::Destroying | NodeState::Gone | NodeState::Failed, ..) => {
                Stage::Leaving { stuck: self.is_stuck() }
            }
            (_, Some(Outage { since, had_work, with_others }), ..) => {
                Stage::Down { since, had_work, alone: !with_others }
            }
            (_, _, Some(ClusterNodeState::Faulty), _) => Stage::Faulty,
            (_, _, Some(ClusterNodeState::Open | ClusterNodeState::Drained), Some(Verb::Open)) => Stage::Open,
            (_, _, Some(ClusterNodeState::Open | ClusterNodeState::Drained), Some(_)) => Stage::Closing,
            (_, _, Some(ClusterNodeState::Open), None) => Stage::Open,
            (_, _, Some(ClusterNodeState::Drained), None) => Stage::Closed,
            (_, _, Some(ClusterNodeState::Held | ClusterNodeState::Down) | None, _) => Stage::Held,
        }
    }
}

/// `nodes` and `entries` run in parallel, oldest first, so that the planner reads the former as it is.
#[derive(Default)]
pub(crate) struct Ledger {
    pub nodes: Vec<Node>,
    pub entries: Vec<Entry>,
    index: FxHashMap<Name, usize>,
    has_ended_nodes: bool,
}

impl Ledger {
    pub fn add(&mut self, node: Node, entry: Entry) -> usize {
        self.index.insert(node.name.clone(), self.nodes.len());
        self.nodes.push(node);
        self.entries.push(entry);
        self.nodes.len() - 1
    }

    pub fn find(&self, name: &str) -> Option<usize> {
        self.index.get(name).copied()
    }

    pub fn len(&self) -> usize {
        self.nodes.len()
    }

    pub fn iter(&self) -> impl Iterator<Item = (&Node, &Entry)> {
        self.nodes.iter().zip(&self.entries)
    }

    /// Takes a node out of reach at once, and out of the lists at the next [`sweep`](Self::sweep).
    pub fn end(&mut self, index: usize) {
        self.index.remove(&self.nodes[index].name);
        self.has_ended_nodes = true;
    }

    /// Drops ended nodes, which moves the others.
    pub fn sweep(&mut self) {
        if !std::mem::take(&mut self.has_ended_nodes) {
            return;
        }
        let lives = |entry: &Entry| !matches!(entry.state, NodeState::Gone | NodeState::Failed);
        let mut kept = 0;
        let moved_to: Vec<usize> = (self.entries.iter())
            .map(|entry| {
                kept += usize::from(lives(entry));
                kept.wrapping_sub(1)
            })
            .collect();
        self.index.values_mut().for_each(|index| *index = moved_to[*index]);
        let mut entries = self.entries.iter();
        self.nodes.retain(|_| entries.next().is_some_and(lives));
        self.entries.retain(lives);
    }

    /// To the planner, the budget's drains are orders like an operator's.
    pub fn derive_orders(&mut self) {
        for (node, entry) in self.nodes.iter_mut().zip(&self.entries) {
            node.order = entry.order.or(entry.is_over_budget.then_some(Order::Drain));
        }
    }

    /// Derives what the planner is told from what is known.
    pub fn derive_stages(&mut self) {
        for (node, entry) in self.nodes.iter_mut().zip(&self.entries) {
            node.stage = entry.stage();
            node.unusable = entry.halted || (entry.state == NodeState::Requested && entry.request.refused);
        }
    }
}
