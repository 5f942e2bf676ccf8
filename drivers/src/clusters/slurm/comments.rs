//! nodetide's reasons in the jobs' `AdminComment`, where `squeue` can show them. Users cannot write that field.
//!
//! Each comment costs the controller a request, so few are written at a time, and only for the head of the queue.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::mem::Discriminant;
use std::rc::Rc;
use std::time::Duration;

use nodetide_planner::{JobReason, Name};
use rustc_hash::FxHashMap;
use tokio::time::Instant;

use super::needs::Needs;
use super::rows::Row;
use super::text::OUR_MARK;
use super::tools::Tools;

const JOBS_PER_ROUND: usize = 10;
const HEAD_OF_QUEUE: usize = 1000;
/// A comment whose figures change, while its kind does not, is rewritten no sooner than this.
const REWRITE_AFTER: Duration = Duration::from_mins(1);
/// An array whose tasks take more text to list gets no comment.
const LONGEST_SELECTOR: usize = 4096;

/// A job whose comment is empty or ours.
pub struct Commentable {
    pub name: Name,
    selector: String,
    /// The job to ask Slurm about first, if a comment might harm it.
    to_check: Option<String>,
    pub has_comment: bool,
    /// Otherwise it has started, or Slurm's own reason says it all, and our comment should go.
    deserves_comment: bool,
}

impl Commentable {
    /// The most urgent first. `now` is in seconds since the epoch.
    pub fn among(jobs: &[(&Row, &Needs)], now: u64) -> Rc<[Self]> {
        // Any change to a job blanks its reason for a while, and a job that Slurm blocks would then be bought for.
        let rows = jobs.iter().filter(|(row, _)| !row.has_blocking_reason() && !row.is_completing());
        let (mut deserving, others): (Vec<_>, Vec<_>) = rows
            .filter(|(row, _)| row.admin_comment.is_empty() || row.admin_comment.starts_with(OUR_MARK))
            .partition(|(row, needs)| row.is_waiting() && !needs.is_for_own_nodes && row.own_hold(now).is_none());
        deserving.sort_by_key(|(row, needs)| Reverse((needs.tier, row.priority)));
        let behind = deserving.split_off(deserving.len().min(HEAD_OF_QUEUE));
        let stale = behind.into_iter().chain(others).filter(|(row, _)| !row.admin_comment.is_empty());
        let all = deserving.into_iter().map(|job| (job, true)).chain(stale.map(|job| (job, false)));
        let all = all.map(|((row, _), deserves_comment): ((&Row, &Needs), _)| Self {
            name: row.name(),
            selector: row.selector(),
            to_check: (row.is_waiting() && row.may_have_tasks_per_gpu()).then(|| row.first_job()),
            has_comment: !row.admin_comment.is_empty(),
            deserves_comment,
        });
        all.filter(|job| job.selector.len() <= LONGEST_SELECTOR).collect()
    }
}

#[derive(Clone, Default, PartialEq, Eq)]
pub struct Comment {
    /// None for the empty comment.
    pub kind: Option<Discriminant<JobReason>>,
    pub text: String,
}

/// What was last written for each job, and when.
#[derive(Default)]
pub struct Comments(FxHashMap<Name, (Comment, Instant)>);

impl Comments {
    /// One round. A job for which `comment_for` has nothing is left as it is.
    pub async fn write(
        &mut self,
        tools: &Tools,
        jobs: &[Commentable],
        comment_for: impl Fn(&Commentable) -> Option<Comment>,
    ) {
        let mut before = std::mem::take(&mut self.0);
        self.0.extend(jobs.iter().filter_map(|job| before.remove_entry(&job.name)));
        let due = jobs.iter().filter_map(|job| {
            let comment = if job.deserves_comment { comment_for(job)? } else { Comment::default() };
            let is_due = self.0.get(&job.name).is_none_or(|(written, when)| {
                written.kind != comment.kind || (*written != comment && when.elapsed() > REWRITE_AFTER)
            });
            is_due.then_some((job, comment))
        });
        let mut by_text: BTreeMap<String, Vec<_>> = BTreeMap::new();
        for (job, comment) in due.take(JOBS_PER_ROUND).collect::<Vec<_>>() {
            if let Some(id) = &job.to_check
                && !tools.is_safe_to_update(id).await
            {
                self.0.insert(job.name.clone(), (comment, Instant::now()));
                continue;
            }
            by_text.entry(comment.text.clone()).or_default().push((job, comment));
        }
        for (text, jobs) in by_text {
            let setting = if text.is_empty() { text } else { format!("{OUR_MARK} {text}") };
            let selectors: Vec<_> = jobs.iter().map(|(job, _)| &job.selector).collect();
            let outcome =
                tools.change_each("update", "jobid=", &selectors, &[&format!("admincomment={setting}")]).await;
            for (job, mut comment) in jobs {
                // Most often a job has just ended. With text that no comment has, one that has not is tried again.
                if let Err(error) = &outcome {
                    tracing::debug!("no comment for job {}: {error}", job.name);
                    comment.text.push('?');
                }
                self.0.insert(job.name.clone(), (comment, Instant::now()));
            }
        }
    }
}
