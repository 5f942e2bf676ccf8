//! The planner's answer.

use std::sync::Arc;

use serde::Serialize;

use crate::{Money, Name, NodeReason, Queue, Reasons, Rules, Time};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Plan {
    pub queue: Arc<Queue>,
    pub creates: Vec<Create>,
    /// One for each of the world's nodes.
    pub verdicts: Vec<Verdict>,
    pub reasons: Reasons,
    /// Where the waiting jobs are expected to run. The scheduler has the last word.
    pub places: Vec<Place>,
    /// Nodes that would be bought if the caps allowed.
    pub held_back: u32,
    /// More would be bought if the budget allowed.
    pub is_budget_limiting: bool,
    /// Idle nodes of ours, each with a job that has not started there within `stall_timeout`.
    pub ignored: Vec<(Name, Name)>,
    /// When to plan again even if nothing has changed.
    pub revisit: Time,
    /// A decision waits for a listing of the cluster's nodes begun at or after this.
    pub relist: Time,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Create {
    pub size: usize,
    /// A place in its cloud's zones. `None` if the cloud has none.
    pub zone: Option<u16>,
    pub reason: NodeReason,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Verdict {
    pub action: Option<Action>,
    pub reason: NodeReason,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Action {
    #[error("open")]
    Open,
    #[error("drain")]
    Drain,
    #[error("destroy")]
    Destroy,
    /// Stop asking the cloud for it.
    #[error("withdraw")]
    Withdraw,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Place {
    /// A row of `queue.waiting`.
    pub job: u32,
    /// How many of the row's `count`.
    pub copies: u32,
    pub host: Host,
}

/// An index into the world's nodes, its foreign nodes or the plan's creates.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Host {
    Ours(u32),
    Foreign(u32),
    New(u32),
}

/// A node that a plan buys, for people to read.
#[derive(Clone, Debug, Serialize)]
pub struct Purchase {
    pub size: Name,
    pub cloud: Name,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub partition: Option<Name>,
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
    pub reasons: Reasons,
}

impl Verdict {
    pub(crate) fn keep(reason: NodeReason) -> Self {
        Self { action: None, reason }
    }

    pub(crate) fn act(action: Action, reason: NodeReason) -> Self {
        Self { action: Some(action), reason }
    }
}

impl Plan {
    /// The places of jobs that need several nodes at once.
    pub fn wide_places(&self) -> impl Iterator<Item = &Place> {
        let rows = &self.queue.waiting;
        self.places.iter().filter(|place| {
            let (row, job) = (place.job as usize, &rows[place.job as usize]);
            let neighbours = [row.wrapping_sub(1), row + 1].map(|row| rows.get(row));
            job.shape.nodes > 1 || neighbours.iter().flatten().any(|other| other.id == job.id)
        })
    }

    pub fn purchases(&self, rules: &Rules) -> Vec<Purchase> {
        let describe = |create: &Create| {
            let size = &rules.sizes[create.size];
            Purchase {
                size: size.name.clone(),
                cloud: rules.clouds[size.cloud].name.clone(),
                partition: rules.partition_name(size.partition).cloned(),
                price: size.price,
                jobs: Vec::new(),
                reason: create.reason.clone(),
            }
        };
        let mut purchases: Vec<Purchase> = self.creates.iter().map(describe).collect();
        for place in &self.places {
            if let Host::New(index) = place.host {
                let id = &self.queue.waiting[place.job as usize].id;
                purchases[index as usize].jobs.extend(std::iter::repeat_n(id.clone(), place.copies as usize));
            }
        }
        purchases
    }
}
