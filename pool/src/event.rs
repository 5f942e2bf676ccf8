//! The one stream that logs, history and readers all consume.

use std::fmt;

use nodetide_planner::{Money, Name, Time};
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum NodeState {
    /// Reserved under the caps; the cloud has not said yes or no.
    Requested,
    Booting,
    Ready,
    Draining,
    Destroying,
    /// Confirmed gone, and no longer counted.
    Gone,
    /// Refused or withdrawn: there never was an instance.
    Failed,
}

impl fmt::Display for NodeState {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Event {
    pub at: Time,
    #[serde(flatten)]
    pub kind: EventKind,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum EventKind {
    Node {
        name: Name,
        cloud: Name,
        size: Name,
        price: Money,
        state: NodeState,
        reason: String,
    },
    AlertRaised(Alert),
    AlertCleared(Alert),
    PollerReplaced {
        source: Name,
        cause: String,
    },
    Steered {
        subject: Name,
        message: String,
    },
    /// Of the daemon, and only where history is kept.
    Started,
    Stopped,
}

/// Something that lasts and that a person should look at.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Alert {
    pub alert: AlertKind,
    /// The source, cloud, size or node that it is about.
    pub subject: Name,
    pub message: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum AlertKind {
    StaleSource,
    ManyNodesDown,
    BreakerOpen,
    InstanceMissing,
    InstanceUnpaired,
    CreateRefused,
    CreateUnsettled,
    InstanceWillNotDie,
    DrainStuck,
    OtherClustersInstances,
    JournalFailing,
    PlanRejected,
    BudgetThreshold,
    BudgetLimiting,
    BudgetOverrun,
    SpendWithoutWork,
    HeldIdle,
    UnpairedNode,
}
