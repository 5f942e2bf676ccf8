//! What a test may ask about the world and the daemon.

use std::sync::Arc;
use std::time::Duration;

use nodetide_planner::{JobReason, Money, Name, Size};
use nodetide_pool::{AlertKind, ClusterNode, ClusterNodeState};
use nodetide_sim::{JobRun, NodeLife};

use super::faults::Logged;
use super::{BEGINNING, Call, Lab, is_ours};

impl Lab {
    /// Every instance of ours that there has been, oldest first.
    pub fn bought(&self) -> Vec<NodeLife> {
        self.outside
            .world
            .look(|state| state.history().nodes.iter().filter(|node| is_ours(&node.name)).cloned().collect())
    }

    /// What the cloud charges for them, up to now.
    pub fn bill(&self) -> Money {
        self.bill_of(|_| true)
    }

    pub fn bill_of(&self, is_counted: impl Fn(&Size) -> bool) -> Money {
        let life = |node: &NodeLife| node.destroyed.unwrap_or(self.now()) - node.created;
        let cost =
            |node: &NodeLife| node.size.price.over(self.settings.rules.clouds[node.size.cloud].billed(life(node)));
        self.bought().iter().filter(|node| is_counted(&node.size)).map(cost).sum()
    }

    pub fn bought_sizes(&self) -> Vec<Name> {
        let mut sizes: Vec<Name> = self.bought().iter().map(|node| node.size.name.clone()).collect();
        sizes.sort();
        sizes
    }

    /// Our instances that exist, oldest first.
    pub fn pool(&self) -> Vec<Name> {
        self.outside
            .world
            .look(|state| state.living().map(|node| node.name.clone()).filter(|name| is_ours(name)).collect())
    }

    pub fn exists(&self, name: &str) -> bool {
        self.outside.world.look(|state| state.living().any(|node| node.name == name))
    }

    pub fn cluster_nodes(&self) -> Arc<Vec<ClusterNode>> {
        self.outside.world.look(|state| state.cluster_nodes())
    }

    pub fn state_of(&self, name: &str) -> Option<ClusterNodeState> {
        self.cluster_nodes().iter().find(|node| node.name == name).map(|node| node.state)
    }

    /// By the order of submission.
    pub fn job(&self, index: usize) -> JobRun {
        self.outside.world.look(|state| state.history().jobs[index].clone())
    }

    pub fn has_started(&self, index: usize) -> bool {
        self.job(index).start.is_some()
    }

    pub fn running(&self) -> usize {
        self.outside.world.look(|state| state.queue().running.len())
    }

    pub fn all_finished(&self) -> bool {
        self.outside.world.look(|state| state.finished_jobs() == state.history().jobs.len())
    }

    pub fn reason_for(&self, index: usize) -> Option<JobReason> {
        let quote = &self.snapshot().quote;
        let place = quote.queue.waiting.iter().position(|job| job.id == index.to_string())?;
        Some(quote.reasons[place].clone())
    }

    pub fn alerts(&self, kind: AlertKind) -> bool {
        self.snapshot().alerts.iter().any(|alert| alert.alert == kind)
    }

    pub fn is_stale(&self, source: &str) -> bool {
        self.snapshot().sources.iter().any(|own| own.name == source && own.stale)
    }

    pub fn calls(&self, call: Call) -> Vec<Logged> {
        self.outside.script.log().iter().filter(|logged| logged.call == call).cloned().collect()
    }

    /// The time from each such call to the next.
    pub fn gaps(&self, call: Call) -> Vec<Duration> {
        self.calls(call).windows(2).map(|pair| pair[1].at - pair[0].at).collect()
    }

    pub fn all_calls(&self) -> Vec<Logged> {
        self.outside.script.log().clone()
    }

    pub fn age(&self) -> Duration {
        self.now() - BEGINNING
    }
}
