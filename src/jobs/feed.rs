//! The stream for a client that watches a job: why the job waits, what it prints, and how it ends.

use std::mem::{Discriminant, discriminant};
use std::time::Duration;

use nodetide_actors::Handle;
use nodetide_local::{Follower, JobError, JobEvent, JobId, LocalQueue, Stream};
use nodetide_planner::JobReason;
use serde::{Deserialize, Serialize};
use tokio::time::{Instant, timeout_at};

use super::Frame;

/// A wait shorter than this is not explained.
const FIRST_EXPLANATION: Duration = Duration::from_millis(500);
const LATER_EXPLANATIONS: Duration = Duration::from_secs(1);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum View {
    /// Until the job has finished.
    Results,
    LogsAndResults,
    /// Ends at once.
    LogsSoFar,
}

pub struct Feed {
    id: JobId,
    view: View,
    follower: Follower,
    queue: LocalQueue,
    daemon: Handle,
    explain_at: Instant,
    /// The kind of reason that was sent last. It is not sent again when only its figures change.
    told: Option<Discriminant<JobReason>>,
    has_ended: bool,
}

impl Feed {
    pub async fn new(queue: LocalQueue, daemon: Handle, id: JobId, view: View) -> Result<Self, JobError> {
        let follower = queue.follow(id, view != View::Results).await?;
        let explain_at = Instant::now() + FIRST_EXPLANATION;
        Ok(Self { id, view, follower, queue, daemon, explain_at, told: None, has_ended: false })
    }

    /// Waits for more, and gives `None` after the last frame.
    pub async fn next(&mut self) -> Option<Vec<Frame>> {
        if self.has_ended {
            return None;
        }
        let frames = self.wait_for_frames().await.unwrap_or_else(|error| vec![Frame::Broken(error.to_string())]);
        self.has_ended = matches!(frames.last(), Some(Frame::End { .. } | Frame::Broken(_)));
        Some(frames)
    }

    async fn wait_for_frames(&mut self) -> Result<Vec<Frame>, JobError> {
        loop {
            let events = self.follower.read().await?;
            if !events.is_empty() {
                return Ok(events.into_iter().map(|event| self.frame(event)).collect());
            }
            if self.view == View::LogsSoFar {
                if self.follower.skip() {
                    continue;
                }
                return Ok(vec![Frame::Note(format!("job {} has not finished", self.id)), Frame::End { exit_code: 0 }]);
            }
            while timeout_at(self.explain_at, self.follower.changed()).await.is_err() {
                self.explain_at = Instant::now() + LATER_EXPLANATIONS;
                if let Some(reason) = self.new_reason().await {
                    return Ok(vec![Frame::Note(format!("job {} waits: {reason}", self.id))]);
                }
            }
        }
    }

    async fn new_reason(&mut self) -> Option<JobReason> {
        if !self.queue.is_waiting(self.id) {
            return None;
        }
        let (snapshot, id) = (self.daemon.snapshots().borrow().clone(), self.id.to_string());
        let place = snapshot.quote.queue.waiting.iter().position(|job| job.id == id)?;
        let reason = snapshot.quote.reasons.get(place)?;
        (self.told.replace(discriminant(reason)) != Some(discriminant(reason))).then(|| reason.clone())
    }

    fn frame(&self, event: JobEvent) -> Frame {
        match event {
            JobEvent::Printed(Stream::Output, bytes) => Frame::Output(bytes),
            JobEvent::Printed(Stream::Error, bytes) => Frame::Error(bytes),
            JobEvent::Failed { run: None, outcome } => Frame::Note(format!("job {} {outcome}", self.id)),
            JobEvent::Failed { run: Some(run), outcome } => Frame::Note(format!("job {}.{run} {outcome}", self.id)),
            JobEvent::Finished { exit_code } => Frame::End { exit_code },
        }
    }
}
