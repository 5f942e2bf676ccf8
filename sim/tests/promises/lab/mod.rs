//! A daemon and its world, which a test moves through time step by step.

mod curses;
mod faults;
mod faulty;
mod fixtures;
mod fuse;
mod journal;
mod narration;
mod oracle;
mod process;
mod sabotage;
mod views;
mod waiting;

use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use nodetide_actors::Clock;
use nodetide_planner::{Job, Name, Time};
pub use nodetide_pool::AlertKind;
use nodetide_pool::{Batch, OWNER_TAG, Settings};
pub use nodetide_pool::{ClusterNodeState, RefusalKind};
use nodetide_sim::{Submission, World};
use tokio::runtime::{EnterGuard, Runtime};

use curses::SharedCurses;
pub use curses::{BadImage, misfit, poison};
use faults::Script;
pub use faults::{ALWAYS, Call, Fault};
pub use fixtures::*;
use fuse::Fuse;
use journal::MemoryJournal;
use oracle::Oracle;
pub use oracle::Promise;
use process::Process;
pub use sabotage::Sabotage;

const BEGINNING: Time = Time::from_millis(1_800_000_000_000);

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
    pub curses: SharedCurses,
    script: Script,
    oracle: RefCell<Oracle>,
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
            curses: SharedCurses::default(),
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

    pub fn now(&self) -> Time {
        self.outside.clock.now()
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
