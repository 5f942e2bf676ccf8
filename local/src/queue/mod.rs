//! The embedded queue: it places jobs on the local clouds' nodes and runs them, on a thread of its own.

mod board;
mod engine;
mod follower;
mod input;
mod job;
mod launch;
mod line;
mod orphans;
mod outcome;
mod output;
mod pmi;
mod run;
mod spec;
mod store;

use std::fs::DirBuilder;
use std::os::unix::fs::DirBuilderExt;
use std::path::Path;
use std::sync::{Arc, Mutex};
use std::time::Duration;
use std::{io, thread};

use async_trait::async_trait;
use nodetide_planner::{Name, Queue};
use nodetide_pool::{Changes, Cluster, ClusterNode, DriverError, DriverResult, Opening};
use serde::{Deserialize, Serialize};
use tokio::sync::{oneshot, watch};
use tokio::time::timeout;

use self::board::{Board, Phase};
use self::engine::Engine;
pub use self::follower::{Follower, Piece};
pub use self::input::Input;
use self::job::Order;
pub use self::job::Stream;
pub use self::outcome::Outcome;
pub use self::spec::{JobId, JobSpec, OsText};
use self::store::Store;
use super::{Access, LocalCloud, LocalQueueSettings, blocking, lock};

/// A little longer than a freeze or a teardown tries.
const STEER_TIMEOUT: Duration = Duration::from_secs(65);
const END_TIMEOUT: Duration = Duration::from_secs(5);
/// Each running task has a thread that waits for it.
const MOST_THREADS: usize = 1 << 16;

#[derive(Clone)]
pub struct LocalQueue {
    engine: Arc<Engine>,
    /// The queue's thread ends when the last clone drops this.
    _alive: Arc<oneshot::Sender<()>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Steer {
    Suspend,
    Resume,
    Cancel,
}

#[derive(Debug, thiserror::Error)]
pub enum JobError {
    #[error("{0}")]
    Invalid(String),
    #[error("there is no job {0}: it was never submitted, or finished longer ago than `keep_finished`")]
    Unknown(JobId),
    #[error("job {0} has finished")]
    Finished(JobId),
    #[error("some processes of job {0} have not obeyed yet; see the daemon's log")]
    Stuck(JobId),
    #[error("the daemon has stopped, and job {0} runs after its next start")]
    Stopped(JobId),
    #[error("job store: {0}")]
    Storage(String),
    #[error("job store: {0}")]
    Sqlite(#[from] rusqlite::Error),
    #[error("job store: {0}")]
    Json(#[from] serde_json::Error),
    #[error(transparent)]
    Io(#[from] io::Error),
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
            engine.update(|board| board.set_nodes(cloud.launchers()));
            engine.runtime.spawn(engine.clone().follow_nodes(cloud, changes));
        }
        if access == Access::Owner {
            engine.runtime.spawn(engine.clone().expire_finished(settings.keep_finished));
            engine.runtime.spawn(orphans::adopt_and_reap());
        }
        Ok(queue)
    }

    fn start(folder: &Path, access: Access) -> Result<Self, JobError> {
        let mut board = Board::default();
        match access {
            Access::Owner => DirBuilder::new().recursive(true).mode(0o700).create(folder)?,
            Access::ReadOnly => board.phase = Phase::Stopped,
        }
        let store = Store::open(&folder.join(store::FILE), access)?;
        let runtime =
            tokio::runtime::Builder::new_current_thread().enable_all().max_blocking_threads(MOST_THREADS).build()?;
        let engine = Arc::new(Engine {
            store: Mutex::new(store),
            board: Mutex::new(board),
            changed: watch::Sender::new(()),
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

    /// Returns once every process of the job has obeyed.
    pub async fn steer(&self, id: JobId, steer: Steer) -> Result<(), JobError> {
        let Some(job) = self.durably(move |engine| engine.steer(id, steer)).await? else { return Ok(()) };
        let obeyed = self.until(job.progress.subscribe(), |board| board.has_obeyed(&job));
        timeout(STEER_TIMEOUT, obeyed).await.map_err(|_| JobError::Stuck(id))
    }

    pub async fn follow(&self, id: JobId, with_logs: bool) -> Result<Follower, JobError> {
        let engine = self.engine.clone();
        blocking(move || Follower::new(engine, id, with_logs)).await
    }

    /// Only a job that was submitted with `has_input` has one, and only once.
    pub fn input(&self, id: JobId) -> Option<Input> {
        let job = lock(&self.engine.board).job(id)?;
        Input::claim(job)
    }

    pub fn is_waiting(&self, id: JobId) -> bool {
        lock(&self.engine.board).is_waiting(id)
    }

    /// Starts no more jobs, and returns when none is running.
    pub async fn finish_running(&self) {
        let was_serving = lock(&self.engine.board).stop_starting();
        let (running, suspended) = lock(&self.engine.board).run_counts();
        if was_serving && running > 0 {
            tracing::warn!(
                running,
                suspended,
                "waiting for the running jobs to finish; a second signal ends them, and they run again after the next start"
            );
        }
        self.until(self.engine.changed.subscribe(), |board| board.run_counts().0 == 0).await;
        self.mark_stopped();
    }

    /// Ends the running jobs, which then run again after the next start.
    pub async fn end_running(&self) {
        self.engine.update(|board| {
            board.stop_starting();
            for job in board.jobs().filter(|job| job.order() != Order::Cancel) {
                job.order.send_replace(Order::Yield);
            }
        });
        let ended = self.until(self.engine.changed.subscribe(), |board| board.run_counts().0 == 0);
        if timeout(END_TIMEOUT, ended).await.is_err() {
            tracing::error!("some processes of jobs are still there; the next start clears them");
        }
        self.mark_stopped();
    }

    /// For what a user is told has been done.
    async fn durably<T: Send + 'static>(
        &self,
        change: impl FnOnce(&Arc<Engine>) -> Result<T, JobError> + Send + 'static,
    ) -> Result<T, JobError> {
        let engine = self.engine.clone();
        blocking(move || change(&engine).and_then(|value| store::sync(&engine.logs).map(|()| value))).await
    }

    fn mark_stopped(&self) {
        let mut board = lock(&self.engine.board);
        board.phase = Phase::Stopped;
        board.jobs().for_each(|job| job.progress.send_replace(()));
    }

    async fn until(&self, mut changes: watch::Receiver<()>, is_so: impl Fn(&Board) -> bool) {
        while !is_so(&lock(&self.engine.board)) && changes.changed().await.is_ok() {}
    }
}

#[async_trait(?Send)]
impl Cluster for LocalQueue {
    /// Its nodes are found only through its own state folder, so no other cluster's can be taken for them.
    async fn identity(&self) -> DriverResult<Name> {
        Ok("local".into())
    }

    async fn queue(&self) -> DriverResult<Arc<Queue>> {
        Ok(Arc::new(lock(&self.engine.board).queue()))
    }

    async fn nodes(&self) -> DriverResult<Arc<Vec<ClusterNode>>> {
        Ok(Arc::new(lock(&self.engine.board).nodes()))
    }

    async fn open(&self, nodes: &[Opening]) -> DriverResult<()> {
        let names: Vec<Name> = nodes.iter().map(|node| node.name.clone()).collect();
        self.engine.update(|board| board.set_open(&names, true));
        Ok(())
    }

    async fn drain(&self, names: &[Name]) -> DriverResult<()> {
        self.engine.update(|board| board.set_open(names, false));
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
        Changes::Watched(self.engine.changed.subscribe())
    }
}
