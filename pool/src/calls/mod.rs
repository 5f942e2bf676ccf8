//! Calls that change a cloud or the cluster: which are due, how many may be in flight, and their answers.

mod answers;
mod operation;

use std::collections::BTreeMap;
use std::time::Duration;

use nodetide_planner::{Name, NodeReason, Stage, Time};
use rustc_hash::FxHashSet;

pub use self::operation::{Answer, Operation, Reply};
use self::operation::{Lane, NodeLane};
use crate::backoff::Backoff;
use crate::node::{Node, NodeId, Progress, Task, Verb};
use crate::spot::SpotPolls;
use crate::state::State;
use crate::{InstanceRef, Opening, batches, naming};

const CLUSTER_CALLS_PER_LANE: usize = 4;
const SWEEP_PERIOD: Duration = Duration::from_hours(1);
const LARGEST_CLOUD_CALL: usize = 1000;

pub(crate) struct Calls {
    in_flight: BTreeMap<Lane, usize>,
    clouds: Vec<CloudPace>,
    pub evictions: Backoff,
    /// The nodes that the back-off is for.
    evicting: FxHashSet<Name>,
    pub eviction_error: Option<String>,
    /// Begun in this round.
    started: Vec<Operation>,
    has_lifted_guards: bool,
}

#[derive(Clone, Copy, Default)]
struct CloudPace {
    /// Holds back every create after throttling, or while one size after another is refused.
    creates: Backoff,
    look_ups: Backoff,
    next_sweep: Time,
    spot: SpotPolls,
}

/// Nodes under a forced drain that no new job can land on, and that still have work.
pub(crate) fn to_evict(state: &State) -> Vec<Name> {
    let is_due = |node: &&Node| node.record.evicts && node.stage() == Stage::Closed && node.jobs() > 0;
    state.ledger.eventful_nodes().filter(is_due).map(|node| node.name().clone()).collect()
}

impl Calls {
    pub fn new(clouds: usize) -> Self {
        Self {
            in_flight: BTreeMap::new(),
            clouds: vec![CloudPace::default(); clouds],
            evictions: Backoff::default(),
            evicting: FxHashSet::default(),
            eviction_error: None,
            started: Vec::new(),
            has_lifted_guards: false,
        }
    }

    pub fn is_idle(&self) -> bool {
        self.in_flight.is_empty()
    }

    /// The calls to make now. A create is made only while a fresh plan stands behind it.
    pub fn take_due(&mut self, state: &mut State, is_plan_fresh: bool, to_greet: &mut Vec<Opening>) -> Vec<Operation> {
        for (lane, members) in self.due_by_lane(state, is_plan_fresh) {
            for call in split(state, lane, &members) {
                if self.has_room(state, Lane::Nodes(lane))
                    && let Some(operation) = operation(state, lane, call)
                {
                    // A look-up goes beside whatever else its nodes wait for.
                    if !matches!(lane, NodeLane::LookUp(_)) {
                        call.iter().for_each(|&id| state.change(id, |node| node.advance(Progress::InFlight)));
                    }
                    self.start(operation);
                } else if let NodeLane::Inspect(_) = lane {
                    // When many nodes fail at once, a few logs say as much as all, and no teardown waits its turn.
                    state.change(call[0], |node| node.on_inspected(None));
                    state.wake_at(state.now);
                }
            }
        }
        self.start_sweeps(state);
        self.start_spot_polls(state);
        if !to_greet.is_empty() && self.has_room(state, Lane::Greet) {
            self.start(Operation::Greet(std::mem::take(to_greet)));
        }
        if state.knows_nodes() {
            if !state.to_ping.is_empty() && self.has_room(state, Lane::Ping) {
                self.start(Operation::Ping(std::mem::take(&mut state.to_ping)));
            }
            self.start_evictions(state);
            self.start_forgetting(state);
        }
        std::mem::take(&mut self.started)
    }

    /// The last call before a stop. It opens the nodes that are drained but not retiring, since nothing would open
    /// them for a job while the daemon is away.
    pub fn lift_guards(&mut self, state: &State) -> Vec<Operation> {
        use NodeReason::{Guarded, GuardedForBudget, IdleKept, PaidFor, Replaced, WindowClosed};
        if self.is_idle() && !std::mem::replace(&mut self.has_lifted_guards, true) && state.knows_nodes() {
            let is_guarded = |node: &&Node| {
                matches!(node.stage(), Stage::Closing | Stage::Closed)
                    && matches!(
                        node.reason,
                        Guarded { .. } | Replaced { .. } | GuardedForBudget | IdleKept | PaidFor | WindowClosed
                    )
            };
            let guarded: Vec<Opening> = state.ledger.nodes().filter(is_guarded).map(Node::opening).collect();
            if !guarded.is_empty() {
                self.start(Operation::Open(guarded));
            }
        }
        std::mem::take(&mut self.started)
    }

    /// Whether a stop has nothing more to wait for.
    pub fn has_wound_up(&self, state: &State) -> bool {
        self.is_idle() && (self.has_lifted_guards || state.settings.dry_run)
    }

    fn start(&mut self, operation: Operation) {
        *self.in_flight.entry(operation.lane()).or_default() += 1;
        self.started.push(operation);
    }

    fn start_sweeps(&mut self, state: &State) {
        for cloud in (0..self.clouds.len()).filter(|&cloud| state.knows_cloud(cloud)) {
            if state.now >= self.clouds[cloud].next_sweep
                && let Some(cluster) = state.cluster_id.clone()
            {
                self.clouds[cloud].next_sweep = state.now + SWEEP_PERIOD;
                self.start(Operation::Sweep { cloud, owner: state.settings.owner.clone(), cluster });
            }
        }
    }

    fn start_spot_polls(&mut self, state: &State) {
        for cloud in 0..self.clouds.len() {
            let [may_ask_notices, may_ask_prices] =
                [Lane::EvictionNotices(cloud), Lane::SpotPrices(cloud)].map(|lane| self.has_room(state, lane));
            let polls = &mut self.clouds[cloud].spot;
            let notices = may_ask_notices.then(|| polls.notices_if_due(state, cloud));
            let prices = may_ask_prices.then(|| polls.prices_if_due(state, cloud));
            [notices, prices].into_iter().flatten().flatten().for_each(|operation| self.start(operation));
        }
    }

    /// The new settings have no spot prices yet.
    pub fn follow_reload(&mut self) {
        self.clouds.iter_mut().for_each(|cloud| cloud.spot = SpotPolls::default());
    }

    /// Evictions are repeated, ever more rarely, until the nodes are empty.
    fn start_evictions(&mut self, state: &State) {
        let names = to_evict(state);
        if names.is_empty() || !self.has_room(state, Lane::Evict) {
            return;
        }
        // A node that is new here may have only seconds left.
        if names.iter().any(|name| !self.evicting.contains(name)) {
            self.evictions = Backoff::default();
        }
        self.evicting = names.iter().cloned().collect();
        if state.now < self.evictions.until {
            state.wake_at(self.evictions.until)
        } else {
            self.start(Operation::Evict(names))
        }
    }

    fn start_forgetting(&mut self, state: &mut State) {
        for lost in [true, false] {
            if self.has_room(state, Lane::Forget) {
                let (names, next) = state.tombstones.take_due(lost, state.now);
                state.wake_at(next);
                if !names.is_empty() {
                    self.start(Operation::Forget { names, lost });
                }
            }
        }
    }

    fn due_by_lane(&self, state: &State, is_plan_fresh: bool) -> BTreeMap<NodeLane, Vec<NodeId>> {
        let mut due: BTreeMap<NodeLane, Vec<NodeId>> = BTreeMap::new();
        for (id, node) in state.ledger.eventful() {
            let CloudPace { creates, look_ups, .. } = self.clouds[node.cloud];
            let look_up = node.in_cloud.look_up_at.map(|at| (NodeLane::LookUp(node.cloud), at.max(look_ups.until)));
            let task = node
                .task()
                .filter(|task| task.progress == Progress::Due && may_send(state, node, task.verb, is_plan_fresh));
            let call = task.map(|Task { verb, .. }| {
                let held_until = if verb == Verb::Create { creates.until } else { state.now };
                (NodeLane::of(verb, node.cloud), node.backoff.until.max(held_until))
            });
            let Some((lane, at)) = look_up.into_iter().chain(call).min_by_key(|(_, at)| state.now.max(*at)) else {
                continue;
            };
            if state.now >= at { due.entry(lane).or_default().push(id) } else { state.wake_at(at) }
        }
        due
    }

    fn has_room(&self, state: &State, lane: Lane) -> bool {
        let limit = match lane {
            Lane::Nodes(NodeLane::Create(cloud)) => state.settings.clouds[cloud].max_concurrent_creates,
            Lane::Nodes(NodeLane::Destroy(cloud)) => state.settings.clouds[cloud].max_concurrent_destroys,
            Lane::Nodes(NodeLane::LookUp(_)) | Lane::Sweep(_) | Lane::Ping | Lane::Evict => 1,
            Lane::EvictionNotices(_) | Lane::SpotPrices(_) => 1,
            Lane::Nodes(_) | Lane::Greet | Lane::Forget => CLUSTER_CALLS_PER_LANE,
        };
        self.in_flight.get(&lane).copied().unwrap_or(0) < limit
    }
}

/// What was decided on fresh listings may have to wait for the next ones, and for the journal. A journal that fails
/// stops creates, but no teardown.
fn may_send(state: &State, node: &Node, verb: Verb, is_plan_fresh: bool) -> bool {
    let (knows_cloud, knows_nodes) = (state.knows_cloud(node.cloud), state.knows_nodes());
    let (is_stored, is_journal_failing) = (state.recorder.has_stored(node.name()), state.recorder.failure().is_some());
    match verb {
        Verb::Create => {
            let is_wanted = is_plan_fresh && node.request().is_some_and(|request| !request.withdrawn);
            knows_cloud && knows_nodes && is_stored && !is_journal_failing && is_wanted && node.size.is_some()
        }
        Verb::Inspect => true,
        Verb::Open => knows_nodes,
        Verb::Drain => knows_nodes && knows_cloud,
        Verb::Release | Verb::Destroy => knows_cloud && (is_stored || is_journal_failing),
    }
}

/// Into calls. All opens go in one, since a job's nodes must open together.
fn split<'a>(state: &State, lane: NodeLane, members: &'a [NodeId]) -> Vec<&'a [NodeId]> {
    let batch = |id: &NodeId| naming::batch_id(state.ledger[*id].name());
    match lane {
        NodeLane::Create(_) => members.chunk_by(|a, b| batch(a) == batch(b)).collect(),
        NodeLane::Destroy(_) | NodeLane::LookUp(_) => members.chunks(LARGEST_CLOUD_CALL).collect(),
        NodeLane::Inspect(_) => members.chunks(1).collect(),
        NodeLane::Open | NodeLane::Drain | NodeLane::Release => vec![members],
    }
}

fn operation(state: &State, lane: NodeLane, members: &[NodeId]) -> Option<Operation> {
    let nodes = || members.iter().map(|&id| &state.ledger[id]);
    let names = || nodes().map(|node| node.name().clone()).collect();
    let instance = |node: &Node| node.record.instance.clone().unwrap_or_default();
    let refer = |node: &Node| InstanceRef {
        id: instance(node),
        name: naming::twin_of(node.name()).unwrap_or(node.name()).into(),
    };
    Some(match lane {
        NodeLane::Create(cloud) => Operation::Create { cloud, batch: batches::describe(state, members)?.into() },
        NodeLane::Inspect(cloud) => {
            Operation::Inspect { cloud, instance: refer(nodes().next()?), name: nodes().next()?.name().clone() }
        }
        NodeLane::Destroy(cloud) => {
            Operation::Destroy { cloud, instances: nodes().map(refer).collect(), names: names() }
        }
        NodeLane::LookUp(cloud) => {
            Operation::LookUp { cloud, owner: state.settings.owner.clone(), ids: nodes().map(instance).collect() }
        }
        NodeLane::Open => Operation::Open(nodes().map(Node::opening).collect()),
        NodeLane::Drain => Operation::Drain(names()),
        NodeLane::Release => Operation::Release(names()),
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fixtures::*;

    fn creates(calls: &mut Calls, state: &mut State) -> usize {
        let due = calls.take_due(state, true, &mut Vec::new());
        due.iter().filter(|operation| matches!(operation, Operation::Create { .. })).count()
    }

    #[test]
    fn creates_wait_for_the_journal_and_then_for_room_in_their_lane() {
        let (mut state, mut calls) = (state(), Calls::new(1));
        for batch in 0..6 {
            request(&mut state, &format!("test-b{batch}-0"));
        }
        state.recorder.begin_write(START);
        assert_eq!(creates(&mut calls, &mut state), 0);
        state.recorder.end_write(Ok(()), START);
        assert_eq!([(); 2].map(|()| creates(&mut calls, &mut state)), [4, 0]);
    }
}
