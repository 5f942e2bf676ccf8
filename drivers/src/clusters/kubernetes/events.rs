//! The daemon's reasons, as events on pods, gangs and nodes.

use std::hash::{BuildHasher, Hash};
use std::mem::discriminant;
use std::time::Duration;

use http::Method;
use jiff::Timestamp;
use nodetide_planner::{JobReason, Name, NodeReason};
use nodetide_pool::{NodeState, NodeView, Snapshot};
use rustc_hash::{FxBuildHasher, FxHashMap};
use serde::de::IgnoredAny;
use serde_json::{Value, json};
use tokio::time::Instant;

use super::api::failure::TOO_MANY_REQUESTS;
use super::api::{Failure, MANAGER};
use super::objects::ById;
use super::objects::gang::GangId;
use super::objects::node::Node;
use super::sources::{PODS, REQUESTS, Source};
use super::store::Store;

/// Events go to etcd, so a deep queue is told slowly. A reason that passes before its turn is never told.
const EVENTS_PER_ROUND: usize = 20;
/// Kubernetes drops an event after an hour.
const RETELL_AFTER: Duration = Duration::from_mins(50);

struct Notice {
    subject: Value,
    title: &'static str,
    is_warning: bool,
    message: String,
}

pub struct Events<'a> {
    store: &'a Store,
    /// What was last said of each pod, gang and node, and when.
    told: FxHashMap<Name, (u64, Instant)>,
}

/// Finds the Node of one of the daemon's nodes, whose name it need not have.
pub struct NodeFinder<'a> {
    by_name: &'a ById<Node>,
    by_instance: FxHashMap<&'a str, &'a Node>,
}

impl<'a> NodeFinder<'a> {
    pub fn new(by_name: &'a ById<Node>) -> Self {
        let by_instance = by_name.values().filter_map(|node| Some((node.instance.as_deref()?, node))).collect();
        Self { by_name, by_instance }
    }

    pub fn find(&self, node: &NodeView) -> Option<&'a Node> {
        let by_id = || self.by_instance.get(node.instance.as_ref()?.rsplit('/').next()?);
        self.by_name.get(&node.name).or_else(|| self.by_instance.get(&*node.name).or_else(by_id).copied())
    }
}

/// Figures in a reason change all the time, so only its kind counts as news.
fn gist(parts: impl Hash) -> u64 {
    FxBuildHasher.hash_one(parts)
}

impl<'a> Events<'a> {
    pub fn new(store: &'a Store) -> Self {
        Self { store, told: FxHashMap::default() }
    }

    /// One round. An event that the server refuses, as in a namespace that is being deleted, does not hold up the rest.
    pub async fn post_news(&mut self, snapshot: &Snapshot) -> Result<(), Failure> {
        self.told.retain(|_, (_, when)| when.elapsed() <= RETELL_AFTER);
        let mut outcome = Ok(());
        for (id, gist, notice) in self.notices(snapshot) {
            match self.post(notice).await {
                Err(failure) if failure.code.is_none_or(|code| code >= TOO_MANY_REQUESTS) => return Err(failure),
                reply => outcome = outcome.and(reply.map(drop)),
            }
            self.told.insert(id, (gist, Instant::now()));
        }
        outcome
    }

    fn is_news(&self, id: &Name, gist: u64) -> bool {
        self.told.get(id).is_none_or(|(told, _)| *told != gist)
    }

    /// Nodes first, then what a person must mend, then the rest.
    fn notices(&self, snapshot: &Snapshot) -> Vec<(Name, u64, Notice)> {
        let (view, listed) = (self.store.view.borrow(), self.store.nodes.items());
        let finder = NodeFinder::new(&listed);
        let nodes = snapshot.nodes.iter().filter_map(|node| {
            let listed = finder.find(node)?;
            let lack = view.starting.get(&listed.name);
            let gist = gist((discriminant(&node.state), discriminant(&node.reason), lack));
            self.is_news(&node.name, gist).then(|| (node.name.clone(), gist, Self::about_node(node, listed, lack)))
        });
        let jobs = |warnings: bool| {
            let rows = snapshot.quote.queue.waiting.iter().zip(snapshot.quote.reasons.iter());
            rows.filter(move |(_, reason)| is_stuck(reason) == warnings).filter_map(|(job, reason)| {
                let gist = gist((title(reason)?, &job.held, (!reason.has_place()).then(|| discriminant(reason))));
                let notice = self.is_news(&job.id, gist).then(|| self.about_job(&job.id, reason))??;
                Some((job.id.clone(), gist, notice))
            })
        };
        let mut notices: Vec<_> = nodes.chain(jobs(true)).chain(jobs(false)).take(EVENTS_PER_ROUND).collect();
        notices.dedup_by(|a, b| a.0 == b.0);
        notices
    }

    fn about_node(node: &NodeView, listed: &Node, lack: Option<&String>) -> Notice {
        let reason = lack.cloned().unwrap_or_else(|| node.reason.to_string());
        Notice {
            subject: json!({ "apiVersion": "v1", "kind": "Node", "name": listed.name, "uid": listed.uid }),
            title: match node.state {
                NodeState::Requested | NodeState::Booting => "Starting",
                NodeState::Ready => "Kept",
                NodeState::Draining => "Draining",
                NodeState::Destroying | NodeState::Gone | NodeState::Failed => "Destroying",
            },
            is_warning: matches!(
                node.reason,
                NodeReason::Faulty | NodeReason::Down | NodeReason::DownWithOthers | NodeReason::DownTooLong
            ),
            message: format!("{} at {} an hour: {reason}", node.size, node.price),
        }
    }

    /// The object that a row of the queue stands for: its source, id and UID.
    fn subject(&self, row: &Name) -> Option<(&'static Source, Name, Name)> {
        let [namespace, _, name] = row.split('/').collect::<Vec<_>>()[..] else {
            return Some((PODS, row.clone(), Name::from(&*self.store.pods.items().get(row)?.uid)));
        };
        let id = Name::from(format!("{namespace}/{name}"));
        let gangs =
            self.store.gangs.iter().filter_map(|gangs| Some((gangs.source(), gangs.items().get(&id)?.uid.clone())));
        let request = self.store.requests.items().get(&id).map(|request| (REQUESTS, request.uid.clone()));
        let (source, uid) =
            gangs.chain(request).find(|(source, _)| GangId { source, id: id.clone() }.in_queue() == *row)?;
        Some((source, id, uid))
    }

    fn about_job(&self, row: &Name, reason: &JobReason) -> Option<Notice> {
        let (Source { api_version, kind, .. }, id, uid) = self.subject(row)?;
        let (namespace, name) = id.split_once('/')?;
        Some(Notice {
            subject: json!({ "apiVersion": api_version, "kind": kind, "namespace": namespace, "name": name, "uid": uid }),
            title: title(reason)?,
            is_warning: is_stuck(reason),
            message: match reason {
                JobReason::Held { why } => why.to_string(),
                reason => reason.to_string(),
            },
        })
    }

    async fn post(&self, notice: Notice) -> Result<IgnoredAny, Failure> {
        let path = format!("/api/v1/namespaces/{}/events", notice.subject["namespace"].as_str().unwrap_or("default"));
        let now = Timestamp::now();
        let event = json!({
            "metadata": { "generateName": "nodetide-" },
            "involvedObject": notice.subject,
            "type": if notice.is_warning { "Warning" } else { "Normal" },
            "reason": notice.title,
            "message": notice.message,
            "source": { "component": MANAGER },
            "firstTimestamp": now,
            "lastTimestamp": now,
            "count": 1,
        });
        self.store.link.api.call(Method::POST, &path, Some(event)).await
    }
}

fn is_stuck(reason: &JobReason) -> bool {
    reason.is_hopeless() || matches!(reason, JobReason::Held { .. } | JobReason::Stalled)
}

/// `None` where the scheduler is about to speak for itself.
fn title(reason: &JobReason) -> Option<&'static str> {
    match reason {
        JobReason::HasRoom => None,
        JobReason::Opening | JobReason::Booting | JobReason::Buying => Some("NodeOnItsWay"),
        _ if is_stuck(reason) => Some("NoNodeWouldHelp"),
        _ => Some("WaitingForNode"),
    }
}
