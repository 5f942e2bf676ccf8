//! A daemon and its world, which a test moves through time step by step.

mod faults;
mod faulty;
mod fixtures;
mod journal;
mod oracle;
mod views;

use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

pub use nodetide_actors::{AlertKind, ClusterNodeState, RefusalKind};
use nodetide_actors::{Batch, Clock, DaemonError, Handle, OWNER_TAG, Parts, Settings, Snapshot, Steer, SteerError};
use nodetide_drivers::sim::{Submission, World};
use nodetide_planner::{Job, Name, Time};
use tokio::runtime::{EnterGuard, Runtime};
use tokio::sync::watch;
use tokio::task::LocalSet;

use faults::Script;
pub use faults::{ALWAYS, Call, Fault};
use faulty::{FaultyCloud, FaultyCluster};
pub use fixtures::*;
use journal::MemoryJournal;
use oracle::Oracle;

/// Longer than every default deadline put together.
const PATIENCE: Duration = Duration::from_hours(4);

/// What outlives a crash of the daemon.
pub struct Outside {
    pub clock: Clock,
    pub world: Rc<World>,
    pub journal: MemoryJournal,
    pub identity: RefCell<Name>,
    /// Of every driver call.
    pub timeout: Cell<Duration>,
    script: Script,
    oracle: Oracle,
}

struct Process {
    handle: Handle,
    snapshots: watch::Receiver<Arc<Snapshot>>,
    tasks: LocalSet,
}

pub struct Lab {
    process: Option<Process>,
    pub outside: Rc<Outside>,
    pub settings: Settings,
    starts: u64,
    runtime: &'static Runtime,
    _context: EnterGuard<'static>,
}

impl Lab {
    /// A running daemon with [`settings`] as `edit` leaves them.
    pub fn with(edit: impl FnOnce(&mut Settings)) -> Self {
        let mut lab = Self::unstarted(edit);
        lab.start();
        lab
    }

    pub fn new() -> Self {
        Self::with(|_| ())
    }

    pub fn unstarted(edit: impl FnOnce(&mut Settings)) -> Self {
        let mut settings = settings();
        edit(&mut settings);
        let runtime = tokio::runtime::Builder::new_current_thread().enable_time().start_paused(true).build().unwrap();
        let runtime = &*Box::leak(Box::new(runtime));
        let context = runtime.enter();
        let clock = Clock::starting_at(Time::from_millis(1_800_000_000_000));
        let outside = Outside {
            clock,
            world: World::new(clock, BOOT, &settings.rules.sizes),
            journal: MemoryJournal::default(),
            identity: RefCell::new("production".into()),
            timeout: Cell::new(SECOND * 30),
            script: Script::default(),
            oracle: Oracle::new(&settings.rules),
        };
        Self { process: None, outside: Rc::new(outside), settings, starts: 0, runtime, _context: context }
    }

    pub fn start(&mut self) {
        self.try_start().unwrap();
    }

    pub fn try_start(&mut self) -> Result<(), DaemonError> {
        self.crash();
        self.starts += 1;
        let outside = &self.outside;
        outside.oracle.set_rules(&self.settings.rules);
        let parts = Parts {
            cluster: Rc::new(FaultyCluster(outside.clone())),
            clouds: (0..self.settings.clouds.len())
                .map(|index| Rc::new(FaultyCloud(outside.clone(), index)) as _)
                .collect(),
            journal: Box::new(outside.journal.clone()),
            clock: outside.clock,
            seed: self.starts,
        };
        let tasks = LocalSet::new();
        let handle = tasks.block_on(self.runtime, async { nodetide_actors::start(self.settings.clone(), parts) })?;
        self.process = Some(Process { snapshots: handle.snapshots(), handle, tasks });
        Ok(())
    }

    /// As `kill -9` does.
    pub fn crash(&mut self) {
        self.process = None;
    }

    pub fn reload(&mut self, edit: impl FnOnce(&mut Settings)) -> Result<(), DaemonError> {
        let mut settings = self.settings.clone();
        edit(&mut settings);
        // A raised cap may be used before the reply comes.
        self.outside.oracle.set_rules(&settings.rules);
        let outcome = self.block_on(self.handle().reload(settings.clone()));
        if outcome.is_ok() {
            self.settings = settings;
        }
        self.outside.oracle.set_rules(&self.settings.rules);
        outcome
    }

    pub fn steer(&self, steer: Steer) -> Result<String, SteerError> {
        self.block_on(self.handle().steer(steer))
    }

    pub fn handle(&self) -> &Handle {
        &self.process.as_ref().expect("the daemon is not running").handle
    }

    pub fn snapshot(&self) -> Arc<Snapshot> {
        self.process.as_ref().expect("the daemon is not running").snapshots.borrow().clone()
    }

    pub fn block_on<T>(&self, future: impl Future<Output = T>) -> T {
        let bounded = async { tokio::time::timeout(PATIENCE * 6, future).await.expect("it never returned") };
        match &self.process {
            Some(process) => process.tasks.block_on(self.runtime, bounded),
            None => self.runtime.block_on(bounded),
        }
    }

    pub fn now(&self) -> Time {
        self.outside.clock.now()
    }

    #[track_caller]
    pub fn run(&self, time: Duration) {
        self.run_until(time, |_| false);
    }

    /// Returns how long it took.
    #[track_caller]
    pub fn until(&self, what: &str, holds: impl Fn(&Self) -> bool) -> Duration {
        let began = self.now();
        assert!(self.run_until(PATIENCE, holds), "it never came to pass that {what}\n{}", self.account());
        self.now() - began
    }

    /// Runs until every job has finished, and nothing of ours is left in the cloud, the cluster or the journal.
    #[track_caller]
    pub fn settle(&self) {
        self.until("all jobs finished", Self::all_finished);
        self.until("the pool was empty", |lab| lab.pool().is_empty());
        self.until("the cluster forgot our nodes", |lab| !lab.cluster_nodes().iter().any(|node| is_ours(&node.name)));
        self.until("the daemon forgot them", |lab| lab.snapshot().nodes.is_empty() && lab.outside.journal.is_empty());
    }

    #[track_caller]
    fn run_until(&self, limit: Duration, holds: impl Fn(&Self) -> bool) -> bool {
        let deadline = self.now() + limit;
        loop {
            let breaches = self.outside.oracle.breaches(self.process.as_ref().map(|_| self.snapshot()));
            assert!(breaches.is_empty(), "a promise was broken: {breaches:#?}\n{}", self.account());
            if holds(self) || self.now() >= deadline {
                return holds(self);
            }
            self.block_on(async {
                self.outside.clock.sleep_until(deadline.min(self.now() + SECOND)).await;
                self.outside.deliver_late_creates().await;
            });
        }
    }

    pub fn submit(&self, job: Job, run: Duration) {
        self.outside.submit(job, run);
    }

    /// Jobs that each fill a small node.
    pub fn submit_small(&self, jobs: usize, run: Duration) {
        (0..jobs).for_each(|_| self.submit(small_job(), run));
    }

    /// Grows the pool by small nodes with a job each, and returns the whole pool once the daemon has seen it busy.
    #[track_caller]
    pub fn busy_nodes(&self, nodes: usize, run: Duration) -> Vec<Name> {
        let busy = self.running() + nodes;
        self.submit_small(nodes, run);
        self.until("the nodes were busy", |lab| lab.running() == busy && lab.snapshot().counts.busy as usize == busy);
        self.pool()
    }

    /// Like [`busy_nodes`](Self::busy_nodes), but returns once the daemon has seen them idle.
    #[track_caller]
    pub fn idle_nodes(&self, nodes: usize) -> Vec<Name> {
        self.busy_nodes(nodes, MINUTE * 2);
        self.until("the nodes were idle", |lab| lab.snapshot().counts.idle as usize == nodes);
        self.pool()
    }

    /// A small instance that the daemon did not create. It joins the cluster like any other.
    pub fn plant(&self, name: &str, owner: &str) {
        let tags = Arc::new([(OWNER_TAG.into(), owner.into())].into());
        let size = self.settings.rules.sizes[0].clone();
        let batch = Batch {
            owner: owner.into(),
            id: "0".into(),
            size,
            tags,
            names: vec![name.into()],
            zone: None,
            together: false,
        };
        self.block_on(self.outside.world.cloud(0).create(&batch)).unwrap();
    }

    pub fn set_condition(&self, names: &[Name], condition: Option<ClusterNodeState>) {
        self.outside.world.act(|state| names.iter().for_each(|name| state.set_condition(name, condition)));
    }

    /// The next `times` such calls go wrong.
    pub fn inject(&self, call: Call, fault: Fault, times: usize) {
        self.outside.script.inject(call, fault, times);
    }

    pub fn heal(&self) {
        self.outside.script.heal();
    }

    /// For the one exception to the caps.
    pub fn excuse_nodes_up_to(&self, max_nodes: u32) {
        let mut rules = self.settings.rules.clone();
        rules.limits.max_nodes = max_nodes;
        self.outside.oracle.set_rules(&rules);
    }

    /// These nodes come under an exception of the promise to kill no job.
    pub fn excuse(&self, names: &[Name]) {
        self.outside.oracle.excuse(names);
    }
}

impl Outside {
    /// Gives the job an id that is its place in the order of submission.
    pub fn submit(&self, job: Job, run: Duration) {
        self.world.act(|state| {
            let id = state.history().jobs.len().to_string().into();
            state.submit(Submission { job: Job { id, ..job }, at: self.clock.now(), run });
        });
    }
}
