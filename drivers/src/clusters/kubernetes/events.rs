//! The daemon's reasons, as events on pods, Jobs and nodes.

use std::hash::{BuildHasher, Hash};
use std::mem::discriminant;
use std::sync::Arc;
use std::time::Duration;

use http::Method;
use jiff::Timestamp;
use nodetide_actors::{NodeState, NodeView, Snapshot};
use nodetide_planner::{JobReason, Name, NodeReason};
use rustc_hash::{FxBuildHasher, FxHashMap};
use serde::de::IgnoredAny;
use serde_json::{Value, json};
use tokio::sync::watch;
use tokio::time::{Instant, sleep_until};

use super::Shared;
use super::api::{Failure, MANAGER, TOO_MANY_REQUESTS};

/// Events go to etcd, so a deep queue is told slowly. A reason that passes before its turn is never told.
const EVENTS_PER_ROUND: usize = 20;
const ROUND: Duration = Duration::from_secs(1);
/// Kubernetes drops an event after an hour.
const RETELL_AFTER: Duration = Duration::from_mins(50);

struct Notice {
    subject: Value,
    title: &'static str,
    is_warning: bool,
    message: String,
}

/// What was last said of each pod, Job and node, and when.
#[derive(Default)]
struct Told(FxHashMap<Name, (u64, Instant)>);

impl Told {
    fn is_news(&self, id: &Name, gist: u64) -> bool {
        self.0.get(id).is_none_or(|(told, when)| *told != gist || when.elapsed() > RETELL_AFTER)
    }
}

/// Figures in a reason change all the time, so only its kind counts as news.
fn gist(parts: impl Hash) -> u64 {
    FxBuildHasher.hash_one(parts)
}

impl Shared {
    pub(super) async fn tell_reasons(&self, snapshots: watch::Receiver<Arc<Snapshot>>) {
        let (mut told, mut is_failing) = (Told::default(), false);
        loop {
            let next_round = Instant::now() + ROUND;
            let snapshot = snapshots.borrow().clone();
            let notices = self.notices(&snapshot, &told);
            drop(snapshot);
            for (id, gist, notice) in notices {
                let failure = self.post(notice).await.err();
                if let Some(failure) = failure.as_ref().filter(|_| !is_failing) {
                    tracing::warn!("{failure}");
                }
                is_failing = failure.is_some();
                // An event that the server refuses, as in a namespace that is being deleted, must not hold up the rest.
                if failure.is_some_and(|failure| failure.code.is_none_or(|code| code >= TOO_MANY_REQUESTS)) {
                    break;
                }
                told.0.insert(id, (gist, Instant::now()));
            }
            told.0.retain(|_, (_, when)| when.elapsed() <= RETELL_AFTER);
            sleep_until(next_round).await;
        }
    }

    /// Nodes first, then what a person must mend, then the rest.
    fn notices(&self, snapshot: &Snapshot, told: &Told) -> Vec<(Name, u64, Notice)> {
        let view = self.view.borrow();
        let nodes = snapshot.nodes.iter().filter_map(|node| {
            let lack = view.starting.get(&node.name);
            let gist = gist((discriminant(&node.state), discriminant(&node.reason), lack));
            let notice = told.is_news(&node.name, gist).then(|| self.about_node(node, lack))??;
            Some((node.name.clone(), gist, notice))
        });
        let jobs = |warnings: bool| {
            let rows = snapshot.quote.queue.waiting.iter().zip(snapshot.quote.reasons.iter());
            rows.filter(move |(_, reason)| is_stuck(reason) == warnings).filter_map(|(job, reason)| {
                let gist = gist((title(reason)?, &job.held, (!reason.has_place()).then(|| discriminant(reason))));
                let notice = told.is_news(&job.id, gist).then(|| self.about_job(&job.id, reason))??;
                Some((job.id.clone(), gist, notice))
            })
        };
        let mut notices: Vec<_> = nodes.chain(jobs(true)).chain(jobs(false)).take(EVENTS_PER_ROUND).collect();
        notices.dedup_by(|a, b| a.0 == b.0);
        notices
    }

    fn about_node(&self, node: &NodeView, lack: Option<&String>) -> Option<Notice> {
        let uid = self.nodes.items().get(&node.name)?.uid.clone();
        let reason = lack.cloned().unwrap_or_else(|| node.reason.to_string());
        Some(Notice {
            subject: json!({ "apiVersion": "v1", "kind": "Node", "name": node.name, "uid": uid }),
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
        })
    }

    fn about_job(&self, id: &str, reason: &JobReason) -> Option<Notice> {
        let (namespace, name) = id.split_once('/')?;
        let (api_version, kind, name, uid) = match name.strip_prefix("job/") {
            Some(name) => {
                ("batch/v1", "Job", name, self.gangs.items().get(&*format!("{namespace}/{name}"))?.uid.clone())
            }
            None => ("v1", "Pod", name, Name::from(&*self.pods.items().get(id)?.uid)),
        };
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
        self.api.call(Method::POST, &path, Some(event)).await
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
