//! Ties the store, the scheduler and the runs together.
//!
//! Whoever needs both locks takes the store's first. The scheduler's is never held across I/O, so the daemon may take it.

use std::path::PathBuf;
use std::sync::{Arc, Mutex};
use std::time::Duration;
use std::{fs, io};

use nodetide_planner::Time;
use tokio::sync::{Notify, watch};
use tokio::time::sleep;

use super::error::JobError;
use super::job::{DesiredState, Job, JobAction, JobFiles};
use super::outcome::Outcome;
use super::pending::PendingRuns;
use super::scheduler::{Placement, Scheduler};
use super::spec::{JobId, JobSpec};
use super::store::Store;
use super::{input, run};
use crate::clock::now;
use crate::cloud::LocalCloud;
use crate::files::{if_present, with_path};
use crate::threads::{blocking, lock};

/// How long a job's standard input stays open for a submitter that never comes to send it.
const INPUT_CLAIM: Duration = Duration::from_secs(30);
/// Erasing waits for the disk, so jobs that finish in quick succession share one.
const ERASE_INTERVAL: Duration = Duration::from_secs(1);
const STORE_RETRY: Duration = Duration::from_secs(5);

pub struct Engine {
    pub store: Mutex<Store>,
    pub scheduler: Mutex<Scheduler>,
    pub changed: watch::Sender<()>,
    /// Notified when a job finishes, which deletes its spec from the store.
    pub job_finished: Notify,
    pub runtime: tokio::runtime::Handle,
    pub logs: PathBuf,
}

impl Engine {
    pub fn files(&self, id: JobId) -> JobFiles {
        JobFiles(self.logs.join(id.to_string()))
    }

    /// Changes the scheduler, starts what can start now, and announces it.
    pub fn update(self: &Arc<Self>, change: impl FnOnce(&mut Scheduler)) {
        let placed = {
            let mut scheduler = lock(&self.scheduler);
            change(&mut scheduler);
            scheduler.place(now())
        };
        for placement in placed {
            self.runtime.spawn(self.clone().run(Arc::new(placement)));
        }
        self.changed.send_replace(());
    }

    pub fn load(self: &Arc<Self>) -> Result<(), JobError> {
        for stored in lock(&self.store).unfinished()? {
            let desired_state = if stored.suspended { DesiredState::Suspended } else { DesiredState::Running };
            let job = Job::new(stored.id, stored.spec, self.files(stored.id), desired_state);
            lock(&self.scheduler).add(Arc::new(job), stored.pending);
        }
        Ok(())
    }

    pub fn submit(self: &Arc<Self>, spec: JobSpec) -> Result<JobId, JobError> {
        spec.check().map_err(JobError::Invalid)?;
        let input = spec.has_input.then(io::pipe).transpose()?;
        let mut store = lock(&self.store);
        let id = store.add(&spec, now())?;
        // Ids start again if the store was deleted.
        let _ = self.remove_files(id);
        let job = Arc::new(Job::new(id, spec, self.files(id), DesiredState::Running));
        if let Some((reader, writer)) = input {
            *lock(&job.input_reader) = Some(reader.into());
            *lock(&job.input_writer) = Some(writer.into());
            let job = Arc::downgrade(&job);
            self.runtime.spawn(async move {
                sleep(INPUT_CLAIM).await;
                job.upgrade().map(|job| lock(&job.input_writer).take())
            });
        }
        let pending = PendingRuns::all(job.spec.count);
        self.update(|scheduler| scheduler.add(job, pending));
        Ok(id)
    }

    /// Returns the job if the caller must wait for its runs to follow.
    pub fn act(self: &Arc<Self>, id: JobId, action: JobAction) -> Result<Option<Arc<Job>>, JobError> {
        let mut store = lock(&self.store);
        store.runs(id)?;
        let job = lock(&self.scheduler).job(id);
        let Some(job) = job.clone().filter(|job| job.desired_state() != DesiredState::Cancelled) else {
            return if action == JobAction::Cancel { Ok(job) } else { Err(JobError::Finished(id)) };
        };
        let desired_state = match action {
            JobAction::Suspend => store.set_suspended(id, true).map(|()| DesiredState::Suspended),
            JobAction::Resume => store.set_suspended(id, false).map(|()| DesiredState::Running),
            JobAction::Cancel => store.cancel(id, now()).map(|()| DesiredState::Cancelled),
        }?;
        self.update(|scheduler| {
            job.desired_state.send_replace(desired_state);
            if desired_state == DesiredState::Cancelled {
                scheduler.drop_pending(id);
            }
        });
        if desired_state == DesiredState::Cancelled {
            input::discard(&job);
            self.job_finished.notify_one();
        }
        job.progress.send_replace(());
        Ok(Some(job))
    }

    async fn run(self: Arc<Self>, placement: Arc<Placement>) {
        let (job, run) = (&placement.job, placement.run);
        let report_frozen = |is_frozen| {
            lock(&self.scheduler).set_frozen(job.id, run, is_frozen);
            job.progress.send_replace(());
        };
        let outcome = run::run(placement.clone(), report_frozen).await;
        tracing::debug!(job = job.id, run, ?outcome, "a run ended");
        if let Some(lost @ Outcome::OutputLost { .. }) = &outcome {
            tracing::warn!(run, "job {} {lost}", job.id);
        }
        loop {
            let (engine, placement, outcome) = (self.clone(), placement.clone(), outcome.clone());
            let Err(error) = blocking(move || engine.record_and_release(&placement, outcome)).await else { break };
            tracing::error!(job = job.id, %error, "will try again to record the result");
            sleep(STORE_RETRY).await;
        }
    }

    fn record_and_release(self: &Arc<Self>, placement: &Placement, outcome: Option<Outcome>) -> Result<(), JobError> {
        let (mut store, job) = (lock(&self.store), &placement.job);
        let outcome = outcome.or((job.desired_state() == DesiredState::Cancelled).then_some(Outcome::Cancelled));
        if let Some(outcome) = &outcome {
            if store.record(job.id, placement.run, outcome, now())? {
                self.job_finished.notify_one();
            }
            input::discard(job);
        }
        self.update(|scheduler| scheduler.release(placement, outcome.is_none()));
        job.progress.send_replace(());
        Ok(())
    }

    pub async fn follow_nodes(self: Arc<Self>, cloud: LocalCloud, mut changes: watch::Receiver<()>) {
        while changes.changed().await.is_ok() {
            self.update(|scheduler| scheduler.set_nodes(cloud.queue_nodes()));
        }
    }

    /// Erases the environments of finished jobs from the disk, beginning with any that a crash left.
    pub async fn keep_erasing_specs(self: Arc<Self>) {
        loop {
            if self.erase_specs().await {
                sleep(ERASE_INTERVAL).await;
                self.job_finished.notified().await;
            } else {
                sleep(STORE_RETRY).await;
            }
        }
    }

    /// Returns whether it succeeded.
    pub async fn erase_specs(self: &Arc<Self>) -> bool {
        let engine = self.clone();
        let erased = blocking(move || lock(&engine.store).erase_deleted_specs()).await;
        erased
            .inspect_err(|error| tracing::warn!(%error, "could not erase finished jobs' environments"))
            .unwrap_or(false)
    }

    pub async fn expire_finished(self: Arc<Self>, keep: Duration) {
        loop {
            let engine = self.clone();
            if let Err(error) = blocking(move || engine.remove_finished_before(now() - keep)).await {
                tracing::warn!(%error, "could not remove old jobs");
            }
            sleep((keep / 10).clamp(Duration::from_secs(1), Duration::from_hours(1))).await;
        }
    }

    fn remove_finished_before(&self, time: Time) -> Result<(), JobError> {
        let old = lock(&self.store).finished_before(time)?;
        // A cancelled job stays in the scheduler until its last process has gone.
        for id in old.into_iter().filter(|&id| lock(&self.scheduler).job(id).is_none()) {
            self.remove_files(id)?;
            lock(&self.store).remove(id)?;
        }
        Ok(())
    }

    fn remove_files(&self, id: JobId) -> io::Result<()> {
        let JobFiles(folder) = self.files(id);
        if_present(fs::remove_dir_all(&folder)).map(drop).map_err(with_path(&folder))
    }
}
