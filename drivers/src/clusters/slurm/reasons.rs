//! The daemon's reasons, in the words that go into Slurm: a comment for each waiting job, and a reason for each drain.

use std::mem::discriminant;

use jiff::Timestamp;
use jiff::tz::TimeZone;
use nodetide_planner::{JobReason, Name, NodeReason, Time};
use nodetide_pool::{NodeState, NodeView, Snapshot};
use rustc_hash::{FxHashMap, FxHashSet};

use super::comments::{Comment, Commentable};
use super::text::OUR_MARK;
use crate::wording::fit_to_show;

pub struct JobReasons<'a> {
    snapshot: &'a Snapshot,
    by_job: FxHashMap<&'a Name, &'a JobReason>,
    /// When the last of the booting nodes was bought: for each job that they were bought for, and of them all.
    bought_for: FxHashMap<&'a Name, Time>,
    last_bought: Option<Time>,
}

impl<'a> JobReasons<'a> {
    pub fn new(snapshot: &'a Snapshot, jobs: &[Commentable]) -> Self {
        let names: FxHashSet<_> = jobs.iter().map(|job| &job.name).collect();
        let reasons = snapshot.quote.queue.waiting.iter().map(|job| &job.id).zip(snapshot.quote.reasons.iter());
        let (mut bought_for, mut last_bought) = (FxHashMap::default(), None);
        for node in snapshot.nodes.iter().filter(|node| is_booting(node)) {
            last_bought = last_bought.max(Some(node.created));
            if let NodeReason::ForJob { job } = &node.reason {
                bought_for
                    .entry(job)
                    .and_modify(|last: &mut Time| *last = node.created.max(*last))
                    .or_insert(node.created);
            }
        }
        Self { snapshot, by_job: reasons.filter(|(id, _)| names.contains(id)).collect(), bought_for, last_bought }
    }

    pub fn comment(&self, job: &Commentable) -> Option<Comment> {
        let (reason, text) = match *self.by_job.get(&job.name)? {
            // Most such jobs start within a second.
            JobReason::HasRoom | JobReason::Opening if !job.has_comment => return None,
            JobReason::Paused { pause } if pause.is_brief() => return None,
            // One comment for both saves the controller a request.
            JobReason::Buying | JobReason::Booting => {
                (&JobReason::Booting, format!("{}{}", JobReason::Booting, self.expected_start(&job.name)))
            }
            reason @ JobReason::Held { why } => (reason, why.to_string()),
            reason => (reason, reason.to_string()),
        };
        Some(Comment { kind: Some(discriminant(reason)), text: fit_to_show(&text, &[]) })
    }

    /// Empty until some node has shown how long a boot takes.
    fn expected_start(&self, job: &Name) -> String {
        let bought = self.bought_for.get(job).copied().or(self.last_bought).unwrap_or(self.snapshot.at);
        match self.snapshot.boot_time.map(|boot_time| bought + boot_time) {
            None => String::new(),
            Some(start) if start < self.snapshot.at => ", which is taking longer than usual".to_owned(),
            Some(start) => {
                let start = Timestamp::from_millisecond(start.as_millis() as i64).unwrap_or_default();
                format!(
                    "; it should start at about {}",
                    start.to_zoned_datetime(TimeZone::system()).strftime("%H:%M:%S")
                )
            }
        }
    }
}

fn is_booting(node: &NodeView) -> bool {
    matches!(node.state, NodeState::Requested | NodeState::Booting)
}

/// For the nodes that stay drained for a while. An empty one that is retiring is gone within seconds.
pub fn of_drains(snapshot: &Snapshot) -> FxHashMap<Name, String> {
    let describe = |node: &NodeView| match &node.reason {
        NodeReason::AwaitsPeers { job } => Some(format!("starting: it waits for the other nodes of job {job}")),
        NodeReason::Guarded { .. } => Some("closed to small jobs; it opens for a job that needs it".to_owned()),
        NodeReason::GuardedForBudget => Some("closed for the budget; it opens for a job that is paid for".to_owned()),
        NodeReason::Busy { .. } | NodeReason::Unknown => None,
        reason => (node.state == NodeState::Draining && node.jobs > 0).then(|| format!("retiring: {reason}")),
    };
    let marked = |reason: String| fit_to_show(&format!("{OUR_MARK} {reason}"), &[]);
    snapshot.nodes.iter().filter_map(|node| Some((node.name.clone(), marked(describe(node)?)))).collect()
}
