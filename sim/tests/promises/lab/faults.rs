//! Which calls go wrong and how, and the log of all calls.

use std::cell::{Cell, Ref, RefCell};
use std::time::Duration;

use nodetide_planner::{Name, Time};
use nodetide_pool::{Batch, DriverError, DriverResult, Instance, RefusalKind};

use super::Outside;
use super::oracle::{Promise, Ticket};

pub const ALWAYS: usize = usize::MAX;
/// Virtual time stands still under a daemon that never rests.
const MOST_CALLS_AT_ONCE: usize = 10_000;

/// A number is the cloud's.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Call {
    List(usize),
    LookUp(usize),
    Create(usize),
    Destroy(usize),
    Sweep(usize),
    EvictionNotices(usize),
    Console(usize),
    Queue,
    Nodes,
    Open,
    Drain,
    Release,
    /// It has no effect.
    Evict,
    Forget,
    /// In the log only: a `Forget` that asks for the nodes' jobs to be requeued.
    ForgetLost,
}

#[derive(Clone, Debug)]
pub enum Fault {
    /// An error, and no effect.
    Fail,
    /// An error that asks for a pause.
    AskToWait(Duration),
    /// The effect, and then an error.
    LoseReply,
    Hang,
    Panic,
    /// The call takes effect only after a while.
    Slow(Duration),
    /// The call takes effect at once, and the reply is late.
    SlowReply(Duration),
    /// Success, with no effect or an empty answer.
    Empty,
    /// Something else happens just before.
    Before(fn(&Outside)),
    /// A listing leaves these out.
    Hide(Vec<Name>),
    /// A cloud's listing leaves out instances younger than this.
    Lag(Duration),
    /// A cloud's listing shows each instance as this leaves it.
    Show(fn(&mut Instance)),
    /// It takes effect this much later. A create fails meanwhile, and a destroy succeeds.
    Late(Duration),
    /// A create is refused, if it is for this size or none is named.
    Refuse {
        kind: RefusalKind,
        size: Option<&'static str>,
        retry_after: Option<Duration>,
    },
    /// A create is refused for all beyond this many instances.
    Quota(usize),
    /// In this zone, a create is refused for all beyond this many instances.
    RoomInZone(&'static str, usize),
    /// The cloud is about to take back the spot instance with this id.
    Notice(Name),
    /// Nodes of this size never join.
    FailBoot(&'static str),
}

impl Fault {
    pub fn refuse(kind: RefusalKind) -> Self {
        Self::Refuse { kind, size: None, retry_after: None }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Logged {
    pub at: Time,
    pub call: Call,
    pub names: Vec<Name>,
    pub fault: Option<String>,
}

pub enum LateEffect {
    Create(Ticket, Box<Batch>),
    Destroy(Vec<Name>),
}

struct Injection {
    call: Call,
    fault: Fault,
    times: usize,
    until: Time,
}

#[derive(Default)]
pub struct Script {
    faults: RefCell<Vec<Injection>>,
    log: RefCell<Vec<Logged>>,
    pub late: RefCell<Vec<(Time, LateEffect)>>,
    /// The time of the daemon's last round, and how many it has had at that time.
    rounds: Cell<(Time, usize)>,
}

impl Script {
    pub fn inject(&self, call: Call, fault: Fault, times: usize, until: Time) {
        self.faults.borrow_mut().push(Injection { call, fault, times, until });
    }

    pub fn heal(&self) {
        self.faults.borrow_mut().clear();
    }

    pub fn log(&self) -> Ref<'_, Vec<Logged>> {
        self.log.borrow()
    }
}

impl Outside {
    pub(super) fn note(&self, call: Call, names: &[Name], fault: Option<&Fault>) {
        let (mut log, at) = (self.script.log.borrow_mut(), self.clock.now());
        let is_spinning = log.len().checked_sub(MOST_CALLS_AT_ONCE).is_some_and(|earlier| log[earlier].at == at);
        if is_spinning {
            self.oracle.borrow().require(Promise::NoJobStarves, false, || "the daemon goes round in circles".into());
            self.fuse.set(Some(0));
        }
        log.push(Logged { at, call, names: names.to_vec(), fault: fault.map(|fault| format!("{fault:?}")) });
    }

    /// A daemon can also go round in circles without a call. Then only its end lets time pass.
    pub(super) fn note_round(&self) {
        let ((at, rounds), now) = (self.script.rounds.get(), self.clock.now());
        self.script.rounds.set((now, if at == now { rounds + 1 } else { 1 }));
        if at == now && rounds >= MOST_CALLS_AT_ONCE {
            self.oracle.borrow().require(Promise::NoJobStarves, false, || "the daemon plans without end".into());
            std::panic::resume_unwind(Box::new(()));
        }
    }

    /// Makes a call under the faults that any call can have. `effect` is told of the fault, for the others.
    pub(super) async fn call<T: Default>(
        &self,
        call: Call,
        names: &[Name],
        effect: impl AsyncFnOnce(Option<&Fault>) -> DriverResult<T>,
    ) -> DriverResult<T> {
        self.fuse.halt_if_blown().await;
        let fault = self.next_fault(call);
        self.note(call, names, fault.as_ref());
        self.oracle.borrow_mut().check_call(call, names);
        match &fault {
            Some(Fault::Fail) => return Err(DriverError::new("it failed")),
            Some(Fault::AskToWait(pause)) => {
                return Err(DriverError { message: "slow down".into(), retry_after: Some(*pause) });
            }
            Some(Fault::Hang) => std::future::pending().await,
            Some(Fault::Panic) => std::panic::resume_unwind(Box::new("a panic that the test asked for")),
            Some(Fault::Slow(delay)) => tokio::time::sleep(*delay).await,
            Some(Fault::Empty) => return Ok(T::default()),
            Some(Fault::Before(happen)) => happen(self),
            _ => {}
        }
        self.fuse.halt_if_blown().await;
        let reply = effect(fault.as_ref()).await;
        if !names.is_empty() {
            self.fuse.step();
        }
        match fault {
            Some(Fault::LoseReply) => return Err(DriverError::new("the reply was lost")),
            Some(Fault::SlowReply(delay)) => tokio::time::sleep(delay).await,
            _ => {}
        }
        self.fuse.halt_if_blown().await;
        reply
    }

    fn next_fault(&self, call: Call) -> Option<Fault> {
        let mut faults = self.script.faults.borrow_mut();
        faults.retain(|injection| injection.times > 0 && self.clock.now() < injection.until);
        let injection = faults.iter_mut().find(|injection| injection.call == call)?;
        injection.times -= 1;
        Some(injection.fault.clone())
    }
}
