//! Which calls go wrong and how, and the log of all calls.

use std::cell::{Ref, RefCell};
use std::rc::Rc;
use std::time::Duration;

use nodetide_actors::{Batch, DriverError, DriverResult, Instance, RefusalKind};
use nodetide_planner::{Name, Time};

use super::Outside;

pub const ALWAYS: usize = usize::MAX;

/// A number is the cloud's.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Call {
    List(usize),
    LookUp(usize),
    Create(usize),
    Destroy(usize),
    Sweep(usize),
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

#[derive(Clone)]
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
    Before(Rc<dyn Fn(&Outside)>),
    /// A listing leaves these out.
    Hide(Vec<Name>),
    /// A cloud's listing leaves out instances younger than this.
    Lag(Duration),
    /// A cloud's listing shows each instance as this leaves it.
    Show(fn(&mut Instance)),
    /// A create fails, and takes effect this much later all the same.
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
    /// Nodes of this size never join.
    FailBoot(&'static str),
}

impl Fault {
    pub fn refuse(kind: RefusalKind) -> Self {
        Self::Refuse { kind, size: None, retry_after: None }
    }
}

#[derive(Clone, Debug)]
pub struct Logged {
    pub at: Time,
    pub call: Call,
    pub names: Vec<Name>,
}

#[derive(Default)]
pub struct Script {
    faults: RefCell<Vec<(Call, Fault, usize)>>,
    log: RefCell<Vec<Logged>>,
    pub late_creates: RefCell<Vec<(Time, Batch)>>,
}

impl Script {
    pub fn inject(&self, call: Call, fault: Fault, times: usize) {
        self.faults.borrow_mut().push((call, fault, times));
    }

    pub fn heal(&self) {
        self.faults.borrow_mut().clear();
    }

    pub fn log(&self) -> Ref<'_, Vec<Logged>> {
        self.log.borrow()
    }
}

impl Outside {
    pub(super) fn note(&self, call: Call, names: &[Name]) {
        self.script.log.borrow_mut().push(Logged { at: self.clock.now(), call, names: names.to_vec() });
    }

    /// Makes a call under the faults that any call can have. `effect` is told of the fault, for the others.
    pub(super) async fn call<T: Default>(
        &self,
        call: Call,
        names: &[Name],
        effect: impl AsyncFnOnce(Option<&Fault>) -> DriverResult<T>,
    ) -> DriverResult<T> {
        self.note(call, names);
        let fault = self.next_fault(call);
        match &fault {
            Some(Fault::Fail) => return Err(DriverError::new("it failed")),
            Some(Fault::AskToWait(pause)) => {
                return Err(DriverError { message: "slow down".into(), retry_after: Some(*pause) });
            }
            Some(Fault::Hang) => std::future::pending().await,
            Some(Fault::Panic) => panic!("a panic that the test asked for"),
            Some(Fault::Slow(delay)) => tokio::time::sleep(*delay).await,
            Some(Fault::Empty) => return Ok(T::default()),
            Some(Fault::Before(happen)) => happen(self),
            _ => {}
        }
        let reply = effect(fault.as_ref()).await;
        match fault {
            Some(Fault::LoseReply) => return Err(DriverError::new("the reply was lost")),
            Some(Fault::SlowReply(delay)) => tokio::time::sleep(delay).await,
            _ => {}
        }
        reply
    }

    fn next_fault(&self, call: Call) -> Option<Fault> {
        let mut faults = self.script.faults.borrow_mut();
        let (_, fault, times) = faults.iter_mut().find(|(own, _, times)| *own == call && *times > 0)?;
        *times -= 1;
        Some(fault.clone())
    }
}
