//! The embedded queue: it places jobs on the local clouds' nodes and runs them, on a thread of its own.

mod disk;
mod engine;
mod error;
mod follower;
mod input;
mod job;
mod launch;
mod lifeline;
mod orphans;
mod outcome;
mod output;
mod pending;
mod pmi;
mod run;
mod scheduler;
mod spec;
mod store;
mod waiting;

use std::fs::DirBuilder;
use std::os::unix::fs::DirBuilderExt;
use std::path::Path;
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::Duration;

use async_trait::async_trait;
use nodetide_planner::{Name, Queue};
use nodetide_pool::{Changes, Cluster, ClusterNode, DriverError, DriverResult, Opening, Signal};
use tokio::sync::{Notify, oneshot, watch};
use tokio::time::timeout;

use self::engine::Engine;
pub use self::error::JobError;
pub use self::follower::{Follower, JobEvent};
pub use self::input::Input;
use self::job::DesiredState;
pub use self::job::{JobAction, Stream};
pub use self::outcome::Outcome;
use self::scheduler::{Phase, Scheduler};
pub use self::spec::{JobId, JobSpec, OsText};
use self::store::Store;
use crate::cloud::LocalCloud;
use crate::settings::{Access, LocalQueueSettings};
use crate::threads::{blocking, lock};

/// A little longer than a freeze or a teardown takes to give up.
const ACTION_TIMEOUT: Duration = Duration::from_secs(65);
const END_TIMEOUT: Duration = Duration::from_secs(5);
/// Each running task has a thread that waits for it.
const MAX_THREADS: usize = 1 << 16;

#[derive(Clone)]
pub struct LocalQueue {
    engine: Arc<Engine>,
    /// The queue's thread ends when the last clone drops this.
    _alive: Arc<oneshot::Sender<()>>,
}

impl LocalQueue {
    /// The jobs that had not finished when the last daemon stopped wait again.
    pub fn new(
        settings: LocalQueueSettings,
        state_dir: &Path,
        clouds: Vec<LocalCloud>,
        access: Access,
    ) -> DriverResult<Self> {
        if clouds.iter().any(LocalCloud::runs_a_command) {
            return Err(DriverError::new("nodes with a `command` of their own cannot serve the `local` cluster"));
        }
        let folder = state_dir.join("jobs");
        let queue = Self::start(&folder, access);
        let queue = queue.map_err(|error| DriverError::new(format!("{}: {error}", folder.display())))?;
        let engine = &queue.engine;
        for cloud in clouds {
            let changes = cloud.subscribe();
            engine.update(|scheduler| scheduler.set_nodes(cloud.queue_nodes()));
            engine.runtime.spawn(engine.clone().follow_nodes(cloud, changes));
        }
        if access == Access::Owner {
            engine.runtime.spawn(engine.clone().expire_finished(settings.keep_finished));
            engine.runtime.spawn(engine.clone().keep_erasing_specs());
            engine.runtime.spawn(orphans::adopt_and_reap());
        }
        Ok(queue)
    }

    fn start(folder: &Path, access: Access) -> Result<Self, JobError> {
        let mut scheduler = Scheduler::default();
        match access {
            Access::Owner => DirBuilder::new().recursive(true).mode(0o700).create(folder)?,
            Access::ReadOnly => scheduler.phase = Phase::Stopped,
        }
        let store = Store::open(&folder.join(store::FILE), access)?;
        let runtime =
            tokio::runtime::Builder::new_current_thread().enable_all().max_blocking_threads(MAX_THREADS).build()?;
        let engine = Arc::new(Engine {
            store: Mutex::new(store),
            scheduler: Mutex::new(scheduler),
            changed: watch::Sender::new(()),
            job_finished: Notify::new(),
            runtime: runtime.handle().clone(),
            logs: folder.to_owned(),
        });
        let (alive, dropped) = oneshot::channel();
        thread::Builder::new().name("jobs".into()).spawn(move || {
            let _ = runtime.block_on(dropped);
            runtime.shutdown_background();
        })?;
        engine.load()?;
        Ok(Self { engine, _alive: Arc::new(alive) })
    }

    /// On return the job is on disk.
    pub async fn submit(&self, spec: JobSpec) -> Result<JobId, JobError> {
        self.durably(move |engine| engine.submit(spec)).await
    }

    /// Returns once every process of the job is frozen, thawed or gone.
    pub async fn act(&self, id: JobId, action: JobAction) -> Result<(), JobError> {
        let Some(job) = self.durably(move |engine| engine.act(id, action)).await? else { return Ok(()) };
        let done = self.until(job.progress.subscribe(), |scheduler| scheduler.is_in_desired_state(&job));
        timeout(ACTION_TIMEOUT, done).await.map_err(|_| JobError::Stuck(id))
    }

    pub async fn follow(&self, id: JobId, with_logs: bool) -> Result<Follower, JobError> {
        let engine = self.engine.clone();
        blocking(move || Follower::new(engine, id, with_logs)).await
    }

    /// The job's standard input. Only the first caller gets it, and only if the job was submitted with `has_input`.
    pub fn input(&self, id: JobId) -> Option<Input> {
        let job = lock(&self.engine.scheduler).job(id)?;
        Input::claim(job)
    }

    pub fn is_waiting(&self, id: JobId) -> bool {
        lock(&self.engine.scheduler).is_waiting(id)
    }

    /// Starts no more jobs, and returns when none is running.
    pub async fn finish_running(&self) {
        let was_serving = lock(&self.engine.scheduler).stop_starting();
        let (running, suspended) = lock(&self.engine.scheduler).run_counts();
        if was_serving && running > 0 {
            tracing::warn!(
                running,
                suspended,
                "waiting for the running jobs to finish; a second signal ends them, and they run again after the next start"
            );
        }
        self.until(self.engine.changed.subscribe(), |scheduler| scheduler.run_counts().0 == 0).await;
        self.mark_stopped().await;
    }

    /// Ends the running jobs, which then run again after the next start.
    pub async fn end_running(&self) {
        self.engine.update(|scheduler| {
            scheduler.stop_starting();
            for job in scheduler.jobs().filter(|job| job.desired_state() != DesiredState::Cancelled) {
                job.desired_state.send_replace(DesiredState::Requeued);
            }
        });
        let ended = self.until(self.engine.changed.subscribe(), |scheduler| scheduler.run_counts().0 == 0);
        if timeout(END_TIMEOUT, ended).await.is_err() {
            tracing::error!("some processes of jobs are still there; the next start clears them");
        }
        self.mark_stopped().await;
    }

    /// Makes a change and waits for the disk, so that a power cut cannot undo what a user was told has been done.
    async fn durably<T: Send + 'static>(
        &self,
        change: impl FnOnce(&Arc<Engine>) -> Result<T, JobError> + Send + 'static,
    ) -> Result<T, JobError> {
        let engine = self.engine.clone();
        blocking(move || change(&engine).and_then(|value| store::sync(&engine.logs).map(|()| value))).await
    }

    async fn mark_stopped(&self) {
        // The phase is `Stopped` from the start in a dry run, which may not write.
        if lock(&self.engine.scheduler).phase != Phase::Stopped {
            self.engine.erase_specs().await;
        }
        let mut scheduler = lock(&self.engine.scheduler);
        scheduler.phase = Phase::Stopped;
        scheduler.jobs().for_each(|job| job.progress.send_replace(()));
    }

    async fn until(&self, mut changes: watch::Receiver<()>, holds: impl Fn(&Scheduler) -> bool) {
        while !holds(&lock(&self.engine.scheduler)) && changes.changed().await.is_ok() {}
    }
}

#[async_trait(?Send)]
impl Cluster for LocalQueue {
    /// Its nodes are found only through its own state folder, so no other cluster's can be taken for them.
    async fn identity(&self) -> DriverResult<Name> {
        Ok("local".into())
    }

    async fn queue(&self) -> DriverResult<Arc<Queue>> {
        Ok(Arc::new(lock(&self.engine.scheduler).queue()))
    }

    async fn nodes(&self) -> DriverResult<Arc<Vec<ClusterNode>>> {
        Ok(Arc::new(lock(&self.engine.scheduler).nodes()))
    }

    async fn open(&self, nodes: &[Opening]) -> DriverResult<()> {
        let names: Vec<Name> = nodes.iter().map(|node| node.name.clone()).collect();
        self.engine.update(|scheduler| scheduler.set_open(&names, true));
        Ok(())
    }

    async fn drain(&self, names: &[Name]) -> DriverResult<()> {
        self.engine.update(|scheduler| scheduler.set_open(names, false));
        Ok(())
    }

    /// A node leaves by itself when its destruction begins, and a run that dies with it waits again.
    async fn forget(&self, _names: &[Name], _lost: bool) -> DriverResult<()> {
        Ok(())
    }

    fn timeout(&self) -> Duration {
        Duration::from_secs(30)
    }

    fn changes(&self) -> Changes {
        Changes::Watched(Signal::new(self.engine.changed.subscribe(), async |changes| changes.changed().await.is_ok()))
    }
}
