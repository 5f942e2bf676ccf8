//! A small pool for unit tests: one cloud, and one size at 1.00 an hour.

use std::sync::Arc;
use std::time::Duration;

use nodetide_planner::{CloudTerms, Job, Limits, Money, NodeReason, Resources, Rules, Running, Shape, Size, Time};

use crate::node::{Node, NodeId};
use crate::state::State;
use crate::{CloudSettings, ClusterNode, ClusterNodeState, Instance, InstanceState, PoolRecord, Settings};

pub const SECOND: Duration = Duration::from_secs(1);
pub const MINUTE: Duration = Duration::from_mins(1);
pub const HOUR: Duration = Duration::from_hours(1);
/// 2027-01-15, 08:00 UTC.
pub const START: Time = Time::from_millis(1_800_000_000_000);
const CAPACITY: Resources = Resources { millicpus: 2000, ..Resources::NONE };

pub fn money(units: u64) -> Money {
    Money::from_billionths(units * 1_000_000_000)
}

pub fn settings() -> Settings {
    let sizes = vec![Size { name: "small".into(), capacity: CAPACITY, price: money(1), ..Size::default() }];
    Settings {
        owner: "test".into(),
        rules: Rules {
            limits: Limits::UNCAPPED,
            scaling: Default::default(),
            clouds: vec![CloudTerms::new("sky")],
            sizes,
            partitions: Vec::new(),
        },
        clouds: vec![CloudSettings::default()],
        polling: Default::default(),
        spend: Default::default(),
        dry_run: false,
        schedules: Vec::new(),
    }
}

/// Every source has just answered.
pub fn state() -> State {
    let pool = PoolRecord { booked_until: START, ..PoolRecord::default() };
    let mut state = State::new(settings(), pool, Vec::new(), true, START);
    state.cluster_id = Some("cluster".into());
    pass(&mut state, Duration::ZERO);
    state
}

/// The sources keep answering meanwhile.
pub fn pass(state: &mut State, time: Duration) {
    state.now = state.now + time;
    let sources = &mut state.sources;
    for source in [&mut sources.queue, &mut sources.nodes].into_iter().chain(&mut sources.clouds) {
        source.status.due = state.now;
        source.status.succeed(state.now, state.now);
        source.take_in(state.now);
    }
}

pub fn instance(name: &str) -> Instance {
    let (id, size, owner) = (format!("i-{name}").into(), "small".into(), "test".into());
    Instance {
        id,
        name: name.into(),
        size,
        owner,
        state: InstanceState::Running,
        created: START,
        tags: None,
        failure: None,
    }
}

pub fn running(id: &str, node: &str, limit: Option<Duration>) -> Arc<Running> {
    let job = Job { limit, ..Job::new(id, Shape::new(CAPACITY, 1)) };
    Arc::new(Running { job, started: START, on: vec![node.into()] })
}

pub fn request(state: &mut State, name: &str) -> NodeId {
    let record = state.new_record(name.into(), 0, "small".into(), money(1));
    let id = state.ledger.add(Node::requested(record, 0, NodeReason::MinNodes, &state.settings));
    state.change(id, |node| node.introduce("a test needs it"));
    id
}

pub fn ready(state: &mut State, name: &str) -> NodeId {
    let id = request(state, name);
    state.change(id, |node| node.on_listed(&instance(name)));
    show(state, id, ClusterNodeState::Open, 0);
    id
}

/// A listing of the cluster shows the node so.
pub fn show(state: &mut State, id: NodeId, shown: ClusterNodeState, jobs: u32) {
    let (listed, now) = (ClusterNode::new(state.ledger[id].name().clone(), shown, jobs, CAPACITY), state.now);
    state.change(id, |node| node.on_cluster_listing(Some(&listed), now));
}

/// It has seen the state's queue.
pub fn planner(state: &State) -> nodetide_planner::Planner {
    let mut planner = nodetide_planner::Planner::new(state.settings.rules.clone());
    planner.observe_queue(state.queue.clone(), state.now);
    planner
}
