//! The planner's answer.

use std::sync::Arc;

use crate::{Money, Name, Queue, Rules};

/// A node that a plan buys, for people to read.
#[derive(Clone, Debug, serde::Serialize)]
pub struct Purchase {
    pub size: Name,
    pub cloud: Name,
    pub price: Money,
    /// A job with a `count` appears once for each of its copies on this node.
    pub jobs: Vec<Name>,
    pub reason: NodeReason,
}

/// What would be bought for a queue, and why each job waits.
#[derive(Clone, Debug, Default)]
pub struct Quote {
    pub queue: Arc<Queue>,
    pub purchases: Vec<Purchase>,
    /// One for each of `queue.waiting`.
    pub reasons: Vec<JobReason>,
}

/// Plans for `queue` on an empty pool.
pub fn quote(_rules: Rules, _queue: Arc<Queue>) -> Quote {
    unimplemented!()
}

/// Why a job waits. `Display` gives a sentence; `Serialize` gives `{"kind": ..., figures}`.
#[derive(Clone, Debug, PartialEq, Eq, serde::Serialize, thiserror::Error)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum JobReason {
    #[error("its nodes are being bought")]
    Buying,
}

impl JobReason {
    /// It has room on nodes that exist or that this plan buys.
    pub fn has_place(&self) -> bool {
        true
    }

    /// No size fits it, or it exceeds a cap even on an empty pool.
    pub fn is_hopeless(&self) -> bool {
        false
    }
}

/// Why a node lives, or goes. `Display` gives a sentence; `Serialize` gives `{"kind": ..., figures}`.
#[derive(Clone, Debug, PartialEq, Eq, serde::Serialize, thiserror::Error)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum NodeReason {
    #[error("kept for min_nodes")]
    MinNodes,
}
