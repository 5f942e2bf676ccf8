//! Sends the tasks that are due, in batches and within each lane's limit, and takes in their answers.

use std::collections::BTreeMap;
use std::time::Duration;

use actix::Recipient;
use nodetide_planner::Name;

use super::{CloudState, Daemon};
use crate::backoff::FIRST_RETRY;
use crate::ledger::{Progress, Task, Verb};
use crate::naming;
use crate::operation::{Answer, Lane, NodeLane, Operation};
use nodetide_pool::InstanceRef;

const CLUSTER_CALLS_PER_LANE: usize = 4;
const SWEEP_PERIOD: Duration = Duration::from_hours(1);
const LARGEST_CLOUD_CALL: usize = 1000;

impl Daemon {
    pub(super) fn dispatch(&mut self, answers: &Recipient<Answer>) {
        for (lane, members) in self.due_by_lane() {
            for call in self.calls(lane, &members) {
                if let Some(operation) = self.has_room(Lane::Nodes(lane)).then(|| self.operation(lane, call)).flatten()
                {
                    self.mark_sent(lane, call);
                    self.send(operation, answers);
                }
            }
        }
        for cloud in 0..self.clouds.len() {
            if self.now >= self.clouds[cloud].next_sweep
                && !self.feeds.clouds[cloud].is_unknown(self.now)
                && let Some(cluster) = self.cluster_id.clone()
            {
                self.clouds[cloud].next_sweep = self.now + SWEEP_PERIOD;
                self.send(Operation::Sweep { cloud, owner: self.settings.owner.clone(), cluster }, answers);
            }
        }
        if !self.to_greet.is_empty() && self.has_room(Lane::Greet) {
            let nodes = std::mem::take(&mut self.to_greet);
            self.send(Operation::Greet(nodes), answers);
        }
        self.dispatch_evictions(answers);
        for lost in [true, false] {
            if self.has_room(Lane::Forget) && !self.feeds.nodes.is_unknown(self.now) {
                let (names, next) = self.tombs.take_due(lost, self.now);
                self.wake_at(next);
                if !names.is_empty() {
                    self.send(Operation::Forget { names, lost }, answers);
                }
            }
        }
    }

    /// Evictions are repeated, ever more rarely, until the nodes are empty.
    fn dispatch_evictions(&mut self, answers: &Recipient<Answer>) {
        let names = self.to_evict();
        if names.is_empty() || !self.has_room(Lane::Evict) || self.feeds.nodes.is_unknown(self.now) {
            return;
        }
        if self.now < self.evictions.until {
            return self.wake_at(self.evictions.until);
        }
        self.send(Operation::Evict(names), answers);
    }

    fn due_by_lane(&mut self) -> BTreeMap<NodeLane, Vec<usize>> {
        let mut due: BTreeMap<NodeLane, Vec<usize>> = BTreeMap::new();
        for index in 0..self.ledger.len() {
            let (cloud, entry) = (self.ledger.nodes[index].cloud, &self.ledger.entries[index]);
            let CloudState { creates, look_ups, .. } = self.clouds[cloud];
            let (lane, at) = match entry.task {
                _ if entry.missing && self.now >= look_ups.until => (NodeLane::LookUp(cloud), self.now),
                Some(task) if self.may_send(index, task) => {
                    let held_until = if task.verb == Verb::Create { creates.until } else { self.now };
                    (NodeLane::of(task.verb, cloud), entry.backoff.until.max(held_until))
                }
                _ if entry.missing => (NodeLane::LookUp(cloud), look_ups.until),
                _ => continue,
            };
            if self.now >= at {
                due.entry(lane).or_default().push(index);
            } else {
                self.wake_at(at);
            }
        }
        due
    }

    /// What was decided on fresh listings may have to wait for the next ones.
    fn may_send(&self, index: usize, Task { verb, progress }: Task) -> bool {
        let (node, entry) = (&self.ledger.nodes[index], &self.ledger.entries[index]);
        let knows_cloud = !self.feeds.clouds[node.cloud].is_unknown(self.now);
        let knows_nodes = !self.feeds.nodes.is_unknown(self.now);
        match (verb, progress) {
            (Verb::Create, Progress::Due) => {
                let is_journalled = self.outlets.recorder.failure().is_none();
                let is_wanted = self.is_plan_fresh && !entry.request.withdrawn && node.size.is_some();
                knows_cloud && knows_nodes && is_journalled && is_wanted
            }
            (Verb::Open, Progress::Due) => knows_nodes,
            (Verb::Drain, Progress::Due) => knows_nodes && knows_cloud,
            (Verb::Release | Verb::Destroy, Progress::Due) => knows_cloud,
            _ => false,
        }
    }

    /// All opens go in one call, since a job's nodes must open together.
    fn calls<'a>(&self, lane: NodeLane, members: &'a [usize]) -> Vec<&'a [usize]> {
        let batch = |index: &usize| naming::batch_id(&self.ledger.nodes[*index].name);
        match lane {
            NodeLane::Create(_) => members.chunk_by(|a, b| batch(a) == batch(b)).collect(),
            NodeLane::Destroy(_) | NodeLane::LookUp(_) => members.chunks(LARGEST_CLOUD_CALL).collect(),
            NodeLane::Open | NodeLane::Drain | NodeLane::Release => vec![members],
        }
    }

    fn has_room(&self, lane: Lane) -> bool {
        let limit = match lane {
            Lane::Nodes(NodeLane::Create(cloud)) => self.settings.clouds[cloud].max_concurrent_creates,
            Lane::Nodes(NodeLane::Destroy(cloud)) => self.settings.clouds[cloud].max_concurrent_destroys,
            Lane::Nodes(NodeLane::LookUp(_)) | Lane::Sweep(_) | Lane::Evict => 1,
            Lane::Nodes(_) | Lane::Greet | Lane::Forget => CLUSTER_CALLS_PER_LANE,
        };
        self.in_flight.get(&lane).copied().unwrap_or(0) < limit
    }

    fn operation(&self, lane: NodeLane, members: &[usize]) -> Option<Operation> {
        let names = || members.iter().map(|&index| self.ledger.nodes[index].name.clone()).collect::<Vec<Name>>();
        let ids = || members.iter().map(|&index| self.ledger.entries[index].instance.clone().unwrap_or_default());
        Some(match lane {
            NodeLane::Create(cloud) => Operation::Create { cloud, batch: self.batch(members)?.into() },
            NodeLane::Destroy(cloud) => {
                let names = names();
                let refer =
                    |(id, name): (Name, &Name)| InstanceRef { id, name: naming::twin_of(name).unwrap_or(name).into() };
                Operation::Destroy { cloud, instances: ids().zip(&names).map(refer).collect(), names }
            }
            NodeLane::LookUp(cloud) => {
                Operation::LookUp { cloud, owner: self.settings.owner.clone(), ids: ids().collect() }
            }
            NodeLane::Open => Operation::Open(members.iter().map(|&index| self.opening(index)).collect()),
            NodeLane::Drain => Operation::Drain(names()),
            NodeLane::Release => Operation::Release(names()),
        })
    }

    /// A look-up goes beside whatever else its nodes wait for.
    fn mark_sent(&mut self, lane: NodeLane, members: &[usize]) {
        if !matches!(lane, NodeLane::LookUp(_)) {
            members.iter().for_each(|&index| self.ledger.entries[index].advance(Progress::InFlight));
        }
    }

    fn send(&mut self, operation: Operation, answers: &Recipient<Answer>) {
        *self.in_flight.entry(operation.lane()).or_default() += 1;
        operation.start(&self.drivers, answers.clone());
    }

    pub(super) fn take_answer(&mut self, Answer { operation, reply, panicked }: Answer) {
        let lane = operation.lane();
        self.in_flight.entry(lane).and_modify(|calls| *calls -= 1);
        self.in_flight.retain(|_, calls| *calls > 0);
        self.counters.actor_exceptions += u64::from(panicked);
        if let Err(error) = &reply {
            tracing::warn!("{} has an unknown outcome: {error}", operation.name());
            self.counters.cloud_errors += u64::from(operation.cloud().is_some());
        }
        let reply = reply.as_ref().map_err(Clone::clone);
        match &operation {
            Operation::Create { cloud, batch } => self.take_created(*cloud, batch, reply.map(|reply| &*reply.created)),
            Operation::Destroy { names, .. } => self.take_destroyed(names, reply.map(drop)),
            Operation::LookUp { cloud, ids, .. } => self.take_look_up(*cloud, ids, reply.map(|reply| &*reply.found)),
            Operation::Open(nodes) => {
                self.await_listing(self.awaiting(nodes.iter().map(|node| &node.name), Verb::Open))
            }
            Operation::Drain(names) => self.await_listing(self.awaiting(names, Verb::Drain)),
            Operation::Release(names) => self.take_released(names, reply.map(|reply| &*reply.released)),
            Operation::Forget { names, .. } => {
                self.tombs.take_answer(names, reply.is_err(), self.now, self.settings.polling.max_backoff);
            }
            Operation::Evict(_) => {
                self.eviction_error = reply.err().map(|error| error.message);
                self.evictions.fail(self.now, FIRST_RETRY, self.settings.polling.max_backoff);
            }
            Operation::Greet(_) | Operation::Sweep { .. } => {}
        }
        self.ledger.sweep();
    }

    /// Whether an open or a drain failed or not, the next listing says how the node stands.
    fn await_listing(&mut self, members: Vec<usize>) {
        members.into_iter().for_each(|index| self.ledger.entries[index].advance(Progress::Answered(self.now)));
    }

    pub(super) fn back_off(&mut self, index: usize, retry_after: Option<Duration>) {
        let backoff = &mut self.ledger.entries[index].backoff;
        backoff.fail(self.now, FIRST_RETRY, self.settings.polling.max_backoff);
        backoff.obey(self.now, retry_after);
    }
}
