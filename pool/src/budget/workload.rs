//! The queue and the nodes, sorted out once a round for the budgets of the pool and of all partitions.

use std::sync::{Arc, Weak};
use std::time::Duration;

use nodetide_planner::{Job, Planner, Queue, Time};
use rustc_hash::FxHashMap;
use slotmap::SecondaryMap;

use crate::node::NodeId;
use crate::state::State;

#[derive(Default)]
pub(crate) struct Workload {
    pub(super) running: SecondaryMap<NodeId, RunningOnNode>,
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

/// The jobs that run on one node.
#[derive(Clone, Copy, Default)]
pub(super) struct RunningOnNode {
    pub longest_limit: Duration,
    /// By their limits.
    pub last_end: Time,
    /// Of those without a limit, the first start and the last.
    pub unlimited_starts: Option<[Time; 2]>,
}

impl Workload {
    pub(super) fn scope(&self, partition: Option<usize>) -> &Scope {
        &self.scopes[partition.unwrap_or(self.scopes.len() - 1)]
    }

    pub fn update(&mut self, state: &State, planner: &mut Planner) {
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
        self.running = running_by_node(state);
        if self.queue.as_ptr() != Arc::as_ptr(&state.queue) {
            self.queue = Arc::downgrade(&state.queue);
            self.sort_waiting(state, planner);
        }
    }

    fn sort_waiting(&mut self, state: &State, planner: &mut Planner) {
        let (mut places, mut alike) = (FxHashMap::default(), Vec::<(usize, u64)>::new());
        let may_start = |(_, job): &(usize, &Job)| job.held.is_none() && job.count > 0;
        for (row, job) in state.queue.waiting.iter().enumerate().filter(may_start) {
            let place = *places.entry((&job.shape, job.limit)).or_insert(alike.len());
            alike.extend((place == alike.len()).then_some((row, 0)));
            alike[place].1 += u64::from(job.count) * u64::from(job.shape.nodes);
        }
        self.scopes.iter_mut().for_each(|scope| scope.waiting.clear());
        let (rules, pool) = (&state.settings.rules, self.scopes.len() - 1);
        for jobs in alike {
            let shape = &state.queue.waiting[jobs.0].shape;
            let within_caps = planner.sizes_for(shape).map(|size| &rules.sizes[size]).filter(|size| {
                shape.nodes <= rules.limits.max_nodes && size.price * shape.nodes <= rules.limits.max_total_price
            });
            for scope in within_caps.flat_map(|size| size.partition.into_iter().chain([pool])) {
                let waiting = &mut self.scopes[scope].waiting;
                waiting.extend((waiting.last() != Some(&jobs)).then_some(jobs));
            }
        }
    }
}

pub(super) fn running_by_node(state: &State) -> SecondaryMap<NodeId, RunningOnNode> {
    let mut nodes = SecondaryMap::<NodeId, RunningOnNode>::new();
    for running in &state.queue.running {
        let started = running.started.min(state.now);
        for id in running.on.iter().filter_map(|name| state.ledger.find(name)) {
            let mut node = nodes.get(id).copied().unwrap_or_default();
            if let Some(limit) = running.job.limit {
                (node.longest_limit, node.last_end) =
                    (node.longest_limit.max(limit), node.last_end.max(started + limit));
            } else {
                let [first, last] = node.unlimited_starts.unwrap_or([started; 2]);
                node.unlimited_starts = Some([first.min(started), last.max(started)]);
            }
            nodes.insert(id, node);
        }
    }
    nodes
}
