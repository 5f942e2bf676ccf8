//! Jobs, as the cluster's queue reports them.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::{Name, Resources, Time};

/// One whole listing of the queue.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Queue {
    /// Of two jobs of equal priority, the earlier here is served first. Neighbours that share an id are the parts of
    /// one job: they get distinct nodes, all or none, and the first part's priority.
    pub waiting: Vec<Job>,
    /// Empty if the driver cannot tell. Comparing listings is quickest when unchanged jobs keep their order and `Arc`.
    pub running: Vec<Arc<Running>>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Job {
    pub id: Name,
    pub shape: Shape,
    /// How many such jobs wait: the tasks of an array that may run now.
    pub count: u32,
    /// Larger is more urgent.
    pub priority: i64,
    pub limit: Option<Duration>,
    /// The user or pipeline step. Run times are learnt per group.
    pub group: Option<Name>,
    /// Who pays: a Slurm account or a Kubernetes namespace.
    pub account: Option<Name>,
    /// Why the scheduler would not start it even on an empty node. Nothing is bought for such a job.
    pub held: Option<Name>,
    /// It is held only because no new node would suit it. A node that exists might, so none is guarded against it.
    pub needs_existing_node: bool,
}

impl Job {
    pub fn new(id: impl Into<Name>, shape: Shape) -> Self {
        Self {
            id: id.into(),
            shape,
            count: 1,
            priority: 0,
            limit: None,
            group: None,
            account: None,
            held: None,
            needs_existing_node: false,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Running {
    pub job: Job,
    pub started: Time,
    pub on: Vec<Name>,
}

/// All that decides where a job can run.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Shape {
    /// On each of its nodes.
    pub need: Resources,
    /// Distinct nodes at once; at least 1.
    pub nodes: u32,
    pub constraint: Option<Arc<Constraint>>,
    /// It accepts nodes that the cloud may take away.
    pub spot: bool,
    /// It shares no node.
    pub exclusive: bool,
    /// It shares no node with another waiting job that has this too: it has a host port or an anti-affinity.
    pub apart: bool,
}

impl Shape {
    pub fn new(need: Resources, nodes: u32) -> Self {
        Self { need, nodes, constraint: None, spot: false, exclusive: false, apart: false }
    }

    /// A job that asks for nothing must still not fit a full node, nor fit any node without end.
    pub(crate) fn least_need(&self) -> Resources {
        Resources { millicpus: self.need.millicpus.max(1), ..self.need }
    }

    /// No two jobs of this shape share a node.
    pub(crate) fn is_solitary(&self) -> bool {
        self.exclusive || self.apart
    }
}

/// A condition on a node's features.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Constraint {
    Has(Name),
    Not(Box<Constraint>),
    All(Vec<Constraint>),
    Any(Vec<Constraint>),
}

impl Constraint {
    /// Requires every one of `features`, which is no constraint if there are none.
    pub fn all_of(features: impl IntoIterator<Item = Name>) -> Option<Arc<Self>> {
        let parts: Vec<Self> = features.into_iter().map(Self::Has).collect();
        (!parts.is_empty()).then(|| Arc::new(Self::All(parts)))
    }

    pub fn is_met(&self, has: &impl Fn(&str) -> bool) -> bool {
        match self {
            Self::Has(feature) => has(feature),
            Self::Not(part) => !part.is_met(has),
            Self::All(parts) => parts.iter().all(|part| part.is_met(has)),
            Self::Any(parts) => parts.iter().any(|part| part.is_met(has)),
        }
    }
}

impl fmt::Display for Constraint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (parts, word) = match self {
            Self::Has(feature) => return f.write_str(feature),
            Self::Not(part) => return write!(f, "not ({part})"),
            Self::All(parts) => (parts, " and "),
            Self::Any(parts) => (parts, " or "),
        };
        for (index, part) in parts.iter().enumerate() {
            f.write_str(if index == 0 { "" } else { word })?;
            match part {
                Self::All(inner) | Self::Any(inner) if inner.len() > 1 => write!(f, "({part})")?,
                _ => part.fmt(f)?,
            }
        }
        Ok(())
    }
}
