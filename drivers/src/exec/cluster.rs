//! The verbs `queue`, `nodes`, `open`, `drain` and `forget`.

use std::cell::RefCell;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use nodetide_planner::{Constraint, Job, Name, Queue, Resources, Running, Shape};
use nodetide_pool::{Cluster, ClusterNode, ClusterNodeState, DriverResult, Opening};
use rustc_hash::FxHashMap;
use serde::Deserialize;
use serde_json::json;

use super::ExecSettings;
use super::fields::{Amount, Count, Id, distinct};
use super::script::{Done, Script, read_reply};
use crate::{limits, time};

pub struct ExecCluster {
    script: Script,
    /// With the hash of the reply that it was read from.
    last_queue: RefCell<Option<(u64, Arc<Queue>)>>,
}

#[derive(Deserialize)]
pub(super) struct QueueReply {
    jobs: Vec<Waiting>,
    running: Option<Vec<ListedJob>>,
}

/// Made as each is read: a job takes less memory than its listing.
#[derive(Deserialize)]
#[serde(from = "ListedJob")]
struct Waiting(Job);

#[derive(Deserialize)]
struct ListedJob {
    id: Id,
    cpus: Amount,
    memory_mib: Amount,
    gpus: Option<Amount>,
    scratch_mib: Option<Amount>,
    nodes: Option<Count<1, { limits::NODES }>>,
    count: Option<Count<0, { limits::COPIES }>>,
    priority: Option<i64>,
    limit_s: Option<Amount>,
    features: Option<Vec<Name>>,
    spot: Option<bool>,
    group: Option<Name>,
    started: Option<jiff::Timestamp>,
    on: Option<Vec<Name>>,
}

#[derive(Deserialize)]
struct NodesReply {
    nodes: Vec<ListedNode>,
}

#[derive(Deserialize)]
pub(super) struct ListedNode {
    name: Id,
    state: ListedState,
    jobs: u32,
    free: Free,
}

#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
enum ListedState {
    Open,
    Drained,
    Held,
    Down,
}

#[derive(Deserialize)]
struct Free {
    cpus: Amount,
    memory_mib: Amount,
    gpus: Amount,
}

impl ExecCluster {
    pub fn new(settings: ExecSettings) -> Self {
        Self { script: Script::new(settings), last_queue: RefCell::default() }
    }
}

impl QueueReply {
    pub(super) fn into_queue(self) -> Result<Queue, String> {
        distinct("jobs", "id", self.jobs.iter().map(|Waiting(job)| &job.id))?;
        let running = self.running.into_iter().flatten().enumerate().map(|(index, mut listed)| {
            let missing = |field| format!("running[{index}]: missing field `{field}`");
            let started = time(listed.started.ok_or_else(|| missing("started"))?);
            let on = listed.on.take().ok_or_else(|| missing("on"))?;
            Ok(Arc::new(Running { job: listed.into(), started, on }))
        });
        let mut waiting: Vec<Job> = self.jobs.into_iter().map(|Waiting(job)| job).filter(|job| job.count > 0).collect();
        waiting.shrink_to_fit();
        let mut shared = FxHashMap::default();
        for constraint in waiting.iter_mut().filter_map(|job| job.shape.constraint.as_mut()) {
            *constraint = Arc::clone(shared.entry(constraint.clone()).or_insert_with(|| constraint.clone()));
        }
        Ok(Queue { waiting, running: running.collect::<Result<_, String>>()? })
    }
}

impl From<ListedJob> for Waiting {
    fn from(listed: ListedJob) -> Self {
        Self(listed.into())
    }
}

impl From<ListedJob> for Job {
    fn from(listed: ListedJob) -> Self {
        let need = Resources {
            millicpus: listed.cpus.thousandths(),
            memory_mib: listed.memory_mib.rounded_up(),
            gpus: listed.gpus.unwrap_or_default().rounded_up(),
            scratch_mib: listed.scratch_mib.unwrap_or_default().rounded_up(),
            pods: 0,
        };
        let shape = Shape {
            constraint: Constraint::all_of(listed.features.unwrap_or_default()),
            spot: listed.spot.unwrap_or(false),
            ..Shape::new(need, listed.nodes.map_or(1, |Count(nodes)| nodes))
        };
        Self {
            count: listed.count.map_or(1, |Count(count)| count),
            priority: listed.priority.unwrap_or(0),
            limit: listed.limit_s.map(Amount::seconds),
            group: listed.group,
            ..Self::new(listed.id.0, shape)
        }
    }
}

impl From<ListedNode> for ClusterNode {
    fn from(ListedNode { name: Id(name), state, jobs, free }: ListedNode) -> Self {
        let state = match state {
            ListedState::Open => ClusterNodeState::Open,
            ListedState::Drained => ClusterNodeState::Drained,
            ListedState::Held => ClusterNodeState::Held,
            ListedState::Down => ClusterNodeState::Down,
        };
        let free = Resources {
            millicpus: free.cpus.thousandths(),
            memory_mib: free.memory_mib.rounded_down(),
            gpus: free.gpus.rounded_down(),
            scratch_mib: u32::MAX,
            pods: 0,
        };
        Self { name, state, jobs, free, features: None, named: false, allocatable: None, instance: None, reason: None }
    }
}

#[async_trait(?Send)]
impl Cluster for ExecCluster {
    async fn identity(&self) -> DriverResult<Name> {
        Ok("exec".into())
    }

    async fn queue(&self) -> DriverResult<Arc<Queue>> {
        let output = self.script.run("queue", json!({})).await?;
        let hash = BuildHasherDefault::<DefaultHasher>::new().hash_one(&output);
        let mut last = self.last_queue.borrow_mut();
        let queue = match last.take().filter(|(last, _)| *last == hash) {
            Some((_, unchanged)) => unchanged,
            None => {
                let queue = read_reply(&output).and_then(QueueReply::into_queue);
                Arc::new(queue.map_err(|problem| self.script.bad_reply("queue", problem))?)
            }
        };
        *last = Some((hash, queue.clone()));
        Ok(queue)
    }

    async fn nodes(&self) -> DriverResult<Arc<Vec<ClusterNode>>> {
        let NodesReply { nodes } = self.script.call("nodes", json!({})).await?;
        distinct("nodes", "name", nodes.iter().map(|node| &node.name.0))
            .map_err(|problem| self.script.bad_reply("nodes", problem))?;
        Ok(Arc::new(nodes.into_iter().map(ClusterNode::from).collect()))
    }

    async fn open(&self, nodes: &[Opening]) -> DriverResult<()> {
        let names: Vec<&Name> = nodes.iter().map(|node| &node.name).collect();
        self.script.call("open", json!({ "names": names })).await.map(|Done {}| ())
    }

    async fn drain(&self, names: &[Name]) -> DriverResult<()> {
        self.script.call("drain", json!({ "names": names })).await.map(|Done {}| ())
    }

    async fn forget(&self, names: &[Name], lost: bool) -> DriverResult<()> {
        self.script.call("forget", json!({ "names": names, "lost": lost })).await.map(|Done {}| ())
    }

    fn timeout(&self) -> Duration {
        self.script.timeout()
    }
}
