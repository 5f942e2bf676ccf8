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

use super::fields::{Amount, Count, Id, Label, distinct};
use super::script::{EmptyReply, Script, read_reply};
use super::settings::ExecSettings;
use crate::{limits, time};

pub struct ExecCluster {
    script: Script,
    /// The last queue and the hash of its reply, so that an unchanged reply is not parsed again.
    last_queue: RefCell<Option<(u64, Arc<Queue>)>>,
}

#[derive(Deserialize)]
pub(super) struct QueueReply {
    jobs: Vec<Waiting>,
    running: Option<Vec<ListedJob>>,
}

/// Converted while parsing, because a `Job` takes less memory than a `ListedJob`.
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
    account: Option<Label>,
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
    free: ListedResources,
    allocatable: Option<ListedResources>,
    instance: Option<Label>,
    reason: Option<Label>,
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
struct ListedResources {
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
            ..Resources::NONE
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
            account: listed.account.and_then(Label::non_empty),
            ..Self::new(listed.id.0, shape)
        }
    }
}

impl From<ListedResources> for Resources {
    fn from(listed: ListedResources) -> Self {
        Self {
            millicpus: listed.cpus.thousandths(),
            memory_mib: listed.memory_mib.rounded_down(),
            gpus: listed.gpus.rounded_down(),
            // The protocol does not count scratch on nodes.
            scratch_mib: u32::MAX,
            ..Resources::NONE
        }
    }
}

impl From<ListedNode> for ClusterNode {
    fn from(listed: ListedNode) -> Self {
        let state = match listed.state {
            ListedState::Open => ClusterNodeState::Open,
            ListedState::Drained => ClusterNodeState::Drained,
            ListedState::Held => ClusterNodeState::Held,
            ListedState::Down => ClusterNodeState::Down,
        };
        Self {
            allocatable: listed.allocatable.map(Resources::from),
            instance: listed.instance.and_then(Label::non_empty),
            reason: listed.reason.and_then(Label::non_empty),
            ..Self::new(listed.name.0, state, listed.jobs, listed.free.into())
        }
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
        let nodes = nodes.into_iter().map(ClusterNode::from).map(|node| {
            let reason = node.reason.as_ref().map(|reason| self.script.secrets.fit_to_show(reason).into());
            ClusterNode { reason, ..node }
        });
        Ok(Arc::new(nodes.collect()))
    }

    async fn open(&self, nodes: &[Opening]) -> DriverResult<()> {
        let names: Vec<&Name> = nodes.iter().map(|node| &node.name).collect();
        self.script.call("open", json!({ "names": names })).await.map(|EmptyReply {}| ())
    }

    async fn drain(&self, names: &[Name]) -> DriverResult<()> {
        self.script.call("drain", json!({ "names": names })).await.map(|EmptyReply {}| ())
    }

    async fn forget(&self, names: &[Name], lost: bool) -> DriverResult<()> {
        self.script.call("forget", json!({ "names": names, "lost": lost })).await.map(|EmptyReply {}| ())
    }

    fn timeout(&self) -> Duration {
        self.script.timeout()
    }
}
