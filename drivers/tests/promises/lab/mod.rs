//! A daemon and its world, which a test moves through time step by step.

mod faults;
mod faulty;
mod fixtures;
mod fuse;
mod journal;
mod narration;
mod oracle;
mod sabotage;
mod views;

use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

pub use nodetide_actors::{AlertKind, ClusterNodeState, RefusalKind};
use nodetide_actors::{
    Batch, Clock, DaemonError, Event, Handle, OWNER_TAG, Parts, Settings, Snapshot, Steer, SteerError,
};
use nodetide_drivers::sim::{Submission, World};
use nodetide_planner::{Job, Name, Time};
use tokio::runtime::{EnterGuard, Runtime};
use tokio::sync::{broadcast, watch};
use tokio::task::LocalSet;

use faults::Script;
pub use faults::{ALWAYS, Call, Fault};
use faulty::{FaultyCloud, FaultyCluster};
pub use fixtures::*;
use fuse::Fuse;
use journal::MemoryJournal;
use oracle::Oracle;
pub use oracle::Promise;
pub use sabotage::Sabotage;

const BEGINNING: Time = Time::from_millis(1_800_000_000_000);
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
    /// The cluster's driver wakes its pollers.
    pub is_watched: Cell<bool>,
    pub sabotage: Cell<Option<Sabotage>>,
    pub fuse: Rc<Fuse>,
    script: Script,
    oracle: RefCell<Oracle>,
}

struct Process {
    handle: Handle,
    snapshots: watch::Receiver<Arc<Snapshot>>,
    events: RefCell<broadcast::Receiver<Event>>,
    tasks: LocalSet,
}

pub struct Lab {
    process: Option<Process>,
    pub outside: Rc<Outside>,
    pub settings: Settings,
    /// How often conditions are looked at.
    pub stride: Duration,
    /// In milliseconds: how wrong the time of day is for the next start.
    pub clock_error: i64,
    /// Prints what happens, to follow a failure.
    pub is_narrated: bool,
    /// How many calls have been printed.
    narrated: Cell<usize>,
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
        let clock = Clock::starting_at(BEGINNING);
        let (world, fuse) = (World::new(clock, BOOT, &settings.rules.sizes), Rc::<Fuse>::default());
        let outside = Rc::new(Outside {
            clock,
            journal: MemoryJournal::behind(fuse.clone()),
            identity: RefCell::new("production".into()),
            timeout: Cell::new(SECOND * 30),
            is_watched: Cell::new(false),
            sabotage: Cell::new(None),
            fuse,
            script: Script::default(),
            oracle: RefCell::new(Oracle::new(clock, world.clone(), &settings)),
            world,
        });
        Self {
            process: None,
            outside,
            settings,
            stride: SECOND,
            clock_error: 0,
            is_narrated: false,
            narrated: Cell::new(0),
            starts: 0,
            runtime,
            _context: context,
        }
    }

    pub fn start(&mut self) {
        self.try_start().unwrap();
    }

    pub fn try_start(&mut self) -> Result<(), DaemonError> {
        self.crash();
        self.starts += 1;
        self.narrate(|| format!("start, with the clock {} ms wrong and {:?}", self.clock_error, self.settings));
        let outside = &self.outside;
        outside.oracle.borrow_mut().adopt(&self.settings);
        outside.oracle.borrow_mut().note_start(|name| outside.journal.knows(name));
        let parts = Parts {
            cluster: Rc::new(FaultyCluster(outside.clone())),
            clouds: (0..self.settings.clouds.len())
                .map(|index| Rc::new(FaultyCloud(outside.clone(), index)) as _)
                .collect(),
            journal: Box::new(outside.journal.clone()),
            clock: Clock::starting_at(Time::from_millis(
                self.now().as_millis().saturating_add_signed(self.clock_error),
            )),
            seed: self.starts,
        };
        let tasks = LocalSet::new();
        let settings = self.as_given(&self.settings);
        let handle = tasks.block_on(self.runtime, async { nodetide_actors::start(settings, parts) })?;
        self.process =
            Some(Process { snapshots: handle.snapshots(), events: RefCell::new(handle.events()), handle, tasks });
        Ok(())
    }

    /// As `kill -9` does.
    pub fn crash(&mut self) {
        self.narrate(|| "crash".into());
        self.process = None;
        self.outside.fuse.set(None);
    }

    pub fn lose_journal(&mut self) {
        self.crash();
        self.narrate(|| "the journal is lost".into());
        self.outside.journal.lose();
        self.outside.oracle.borrow_mut().note_journal_lost();
    }

    /// As SIGSTOP or a paused machine does: the world goes on, and then all of the daemon's timers are due at once.
    pub fn freeze(&mut self, time: Duration) {
        // What it has decided on is sent first, since no daemon could call that back.
        self.block_on(async {
            for _ in 0..100 {
                tokio::task::yield_now().await;
            }
        });
        self.narrate(|| format!("freeze for {time:?}"));
        let process = self.process.take();
        self.run(time);
        self.process = process;
    }

    fn as_given(&self, settings: &Settings) -> Settings {
        let mut settings = settings.clone();
        self.outside.sabotage.get().inspect(|sabotage| sabotage.settings(&mut settings));
        settings
    }

    pub fn reload(&mut self, edit: impl FnOnce(&mut Settings)) -> Result<(), DaemonError> {
        let mut settings = self.settings.clone();
        edit(&mut settings);
        self.narrate(|| format!("reload {settings:?}"));
        self.outside.oracle.borrow_mut().offer(&settings);
        let outcome = self.block_on(self.handle().reload(self.as_given(&settings)));
        if outcome.is_ok() {
            self.settings = settings;
        }
        self.outside.oracle.borrow_mut().adopt(&self.settings);
        outcome
    }

    pub fn steer(&self, steer: Steer) -> Result<String, SteerError> {
        let oracle = &self.outside.oracle;
        match &steer {
            Steer::Destroy { node, force: true } => oracle.borrow_mut().note_forced(node),
            Steer::Down { force: true } => {
                self.snapshot().nodes.iter().for_each(|node| oracle.borrow_mut().note_forced(&node.name));
            }
            Steer::Release(node) | Steer::Drain { node, .. } | Steer::Destroy { node, .. } => {
                oracle.borrow_mut().note_hold(node, false);
            }
            _ => {}
        }
        let outcome = self.block_on(self.handle().steer(steer.clone()));
        if let (Steer::Hold(node), Ok(_)) = (steer, &outcome) {
            oracle.borrow_mut().note_hold(&node, true);
        }
        outcome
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

    /// For the promises that only time can break.
    #[track_caller]
    pub fn eventually(&self, promise: Promise, what: &str, holds: impl Fn(&Self) -> bool) {
        self.require(promise, self.run_until(PATIENCE, holds), &format!("it never came to pass that {what}"));
    }

    #[track_caller]
    pub fn require(&self, promise: Promise, holds: bool, breach: &str) {
        assert!(holds, "{promise:?}: {breach}\n{}", self.account());
    }

    /// Runs until every job has finished, and nothing of ours is left in the cloud, the cluster or the journal.
    #[track_caller]
    pub fn settle(&self) {
        self.finish_jobs();
        self.eventually(Promise::NothingLeaks, "the pool was empty", |lab| lab.pool().is_empty());
        self.eventually(Promise::NothingLeaks, "the cluster forgot our nodes", |lab| {
            // Without the journal or the instance, nothing shows that a record in the cluster is ours.
            !lab.cluster_nodes()
                .iter()
                .any(|node| is_ours(&node.name) && lab.outside.oracle.borrow().can_be_known(&node.name))
        });
        self.eventually(Promise::NothingLeaks, "the daemon forgot them", |lab| {
            lab.snapshot().nodes.is_empty() && lab.outside.journal.is_empty()
        });
    }

    #[track_caller]
    pub fn finish_jobs(&self) {
        let finished = |lab: &Self| lab.outside.world.look(|state| state.finished_jobs());
        while !self.all_finished() {
            let before = finished(self);
            self.eventually(Promise::NoJobStarves, "another job finished", |lab| finished(lab) > before);
        }
    }

    #[track_caller]
    fn run_until(&self, limit: Duration, holds: impl Fn(&Self) -> bool) -> bool {
        let deadline = self.now() + limit;
        loop {
            self.narrate_news();
            if let Some((promise, breach)) = self.outside.oracle.borrow().first_breach() {
                self.require(promise, false, &breach);
            }
            assert!(self.process.is_none() || !self.alerts(AlertKind::PlanRejected), "{}", self.account());
            if holds(self) || self.now() >= deadline {
                return holds(self);
            }
            self.block_on(async {
                self.outside.world.step(deadline.min(self.now() + self.stride)).await;
                self.outside.deliver_late_effects().await;
            });
        }
    }

    pub fn submit(&self, job: Job, run: Duration) {
        self.narrate(|| {
            format!("a job of {run:?}: {} x {}, priority {}", job.shape.nodes, job.shape.need, job.priority)
        });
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
        self.narrate(|| format!("{names:?} are {condition:?}"));
        self.outside.world.act(|state| names.iter().for_each(|name| state.set_condition(name, condition)));
    }

    /// The next `times` such calls go wrong.
    pub fn inject(&self, call: Call, fault: Fault, times: usize) {
        self.outside.script.inject(call, fault, times, Time::NEVER);
    }

    /// All such calls go wrong for a while.
    pub fn inject_for(&self, call: Call, fault: Fault, time: Duration) {
        self.outside.script.inject(call, fault, ALWAYS, self.now() + time);
    }

    pub fn heal(&self) {
        self.outside.script.heal();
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
