//! The queue and the nodes, sorted out once a round for the budgets of the pool and of all partitions.

use std::sync::{Arc, Weak};

use nodetide_planner::{Job, Planner, Queue, TimeLimits};
use rustc_hash::FxHashMap;
use slotmap::SecondaryMap;

use crate::node::{Node, NodeId};
use crate::state::State;

#[derive(Default)]
pub(crate) struct Workload {
    pub(super) running: SecondaryMap<NodeId, TimeLimits>,
    /// Of each partition, and last of the whole pool.
    scopes: Vec<Scope>,
    /// The one that the scopes' waiting jobs are of.
    queue: Weak<Queue>,
}

#[derive(Clone, Default)]
pub(super) struct Scope {
    pub nodes: Vec<NodeId>,
    pub sizes: Vec<usize>,
    /// For each shape and limit that could run here: the first such job's place in the queue, and the nodes that they
    /// all could land on.
    pub waiting: Vec<(usize, u64)>,
}

impl Workload {
    pub(super) fn scope(&self, partition: Option<usize>) -> &Scope {
        &self.scopes[partition.unwrap_or(self.scopes.len() - 1)]
    }

    pub fn update(&mut self, state: &State, planner: &Planner) {
        let (rules, spend) = (&state.settings.rules, &state.settings.spend);
        if spend.budget.is_none() && !spend.teams.iter().any(|team| matches!(team.payer, crate::Payer::Partition(_))) {
            return;
        }
        let pool = rules.partitions.len();
        if self.scopes.is_empty() {
            self.scopes = vec![Scope::default(); pool + 1];
            for (index, size) in rules.sizes.iter().enumerate() {
                size.partition.into_iter().chain([pool]).for_each(|scope| self.scopes[scope].sizes.push(index));
            }
        }
        self.scopes.iter_mut().for_each(|scope| scope.nodes.clear());
        for (id, node) in state.ledger.iter() {
            node.partition.into_iter().chain([pool]).for_each(|scope| self.scopes[scope].nodes.push(id));
        }
        self.running = running_by_node(state, planner);
        if self.queue.as_ptr() != Arc::as_ptr(&state.queue) {
            self.queue = Arc::downgrade(&state.queue);
            self.sort_waiting(state, planner);
        }
    }

    fn sort_waiting(&mut self, state: &State, planner: &Planner) {
        let (mut places, mut alike) = (FxHashMap::default(), Vec::<(usize, u64)>::new());
        let may_start = |(_, job): &(usize, &Job)| job.held.is_none() && job.count > 0;
        for (row, job) in state.queue.waiting.iter().enumerate().filter(may_start) {
            let place = *places.entry((planner.shape_of(row), job.limit)).or_insert(alike.len());
            alike.extend((place == alike.len()).then_some((row, 0)));
            alike[place].1 += u64::from(job.count) * u64::from(job.shape.nodes);
        }
        self.scopes.iter_mut().for_each(|scope| scope.waiting.clear());
        let (rules, pool) = (&state.settings.rules, self.scopes.len() - 1);
        for jobs in alike {
            let shape = &state.queue.waiting[jobs.0].shape;
            let within_caps =
                planner.sizes_for(planner.shape_of(jobs.0)).map(|size| &rules.sizes[size]).filter(|size| {
                    shape.nodes <= rules.limits.max_nodes && size.price * shape.nodes <= rules.limits.max_total_price
                });
            for scope in within_caps.flat_map(|size| size.partition.into_iter().chain([pool])) {
                let waiting = &mut self.scopes[scope].waiting;
                waiting.extend((waiting.last() != Some(&jobs)).then_some(jobs));
            }
        }
    }
}

/// A start that the scheduler's clock puts in the future counts as now.
pub(super) fn running_by_node(state: &State, planner: &Planner) -> SecondaryMap<NodeId, TimeLimits> {
    let of_node = |(id, node): (NodeId, &Node)| {
        let TimeLimits { longest, last_end, unlimited_starts } = planner.running_on(node.name())?.limits;
        let unlimited_starts = unlimited_starts.map(|starts| starts.map(|start| start.min(state.now)));
        Some((id, TimeLimits { longest, last_end: last_end.min(state.now + longest), unlimited_starts }))
    };
    state.ledger.iter().filter_map(of_node).collect()
}
