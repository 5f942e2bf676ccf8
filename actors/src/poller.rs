//! One generic actor that lists something again and again, with one request in flight.

use std::cell::{Cell, RefCell};
use std::future::pending;
use std::pin::{Pin, pin};
use std::rc::Rc;
use std::time::Duration;

use actix::{Actor, AsyncContext, Context, WrapFuture};
use nodetide_planner::Time;
use nodetide_pool::{Cadence, Changes, DriverError, DriverResult, DutyCycle, Listing, PollRequest, SourceStatus};
use tokio::sync::Notify;
use tokio::task::JoinHandle;

use crate::{Clock, within};

const LONGEST_HOLD_UP: Duration = Duration::from_secs(10);

pub(crate) type Request<T> = Pin<Box<dyn Future<Output = DriverResult<T>>>>;

/// The latest listing that the daemon has not taken yet.
pub(crate) type Slot<T> = Cell<Option<Listing<T>>>;

/// What a poller shares with the daemon and the watchdog. It outlives any one poller.
pub(crate) struct Control {
    pub status: RefCell<SourceStatus>,
    request: RefCell<PollRequest>,
    request_changed: Notify,
}

impl Control {
    pub fn new(status: SourceStatus) -> Self {
        let request = PollRequest { needed_after: Time::NEVER, cadence: Cadence::Fixed(Duration::from_secs(1)) };
        Self { status: status.into(), request: request.into(), request_changed: Notify::new() }
    }

    pub fn ask(&self, request: PollRequest) {
        if *self.request.borrow() != request {
            self.request.replace(request);
            self.request_changed.notify_one();
        }
    }

    fn succeed(&self, began: Time, now: Time) {
        let mut status = self.status.borrow_mut();
        if status.error.is_some() {
            tracing::info!(source = %status.name, "listing works again");
        }
        status.succeed(began, now);
    }

    /// The same error is logged once, however often it repeats.
    pub fn fail(&self, error: &DriverError, now: Time) {
        let mut status = self.status.borrow_mut();
        if status.error.as_deref() != Some(&error.message) {
            tracing::warn!(source = %status.name, "listing failed: {error}");
        }
        status.fail(error, self.request.borrow().cadence.base(), now);
    }
}

/// All that is needed to start a poller, and its successors.
pub(crate) struct Source<T> {
    pub control: Rc<Control>,
    pub slot: Rc<Slot<T>>,
    pub list: Box<dyn Fn() -> Request<T>>,
    pub timeout: Duration,
    pub changes: Box<dyn Fn() -> Changes>,
    pub clock: Clock,
    /// Tells the daemon to look at the slot and the status.
    pub announce: Box<dyn Fn()>,
}

/// A source, whatever it lists.
pub(crate) trait Pollable {
    fn control(&self) -> &Control;

    /// Aborting the task drops the poller with its request, and awaiting it tells a panic from that.
    fn spawn(self: Rc<Self>) -> JoinHandle<()>;
}

impl<T: 'static> Pollable for Source<T> {
    fn control(&self) -> &Control {
        &self.control
    }

    fn spawn(self: Rc<Self>) -> JoinHandle<()> {
        tokio::task::spawn_local(Context::new().into_future(Poller(self)))
    }
}

struct Poller<T>(Rc<Source<T>>);

impl<T: 'static> Actor for Poller<T> {
    type Context = Context<Self>;

    fn started(&mut self, context: &mut Context<Self>) {
        let source = self.0.clone();
        context.spawn(async move { source.run().await }.into_actor(self));
    }
}

/// The last poll of this poller.
#[derive(Clone, Copy)]
struct Last {
    due: Time,
    began: Time,
}

impl<T> Source<T> {
    async fn run(&self) {
        let mut changes = (self.changes)();
        let (mut last, mut duty) = (None, DutyCycle::default());
        loop {
            let due = self.wait(last, duty, &mut changes).await;
            changes.mark_seen();
            let began = self.clock.now();
            self.poll(due, began).await;
            duty.spend(began, self.clock.now());
            last = Some(Last { due, began });
            (self.announce)();
        }
    }

    /// Returns when a poll is due, with the time that it was due.
    async fn wait(&self, last: Option<Last>, duty: DutyCycle, changes: &mut Changes) -> Time {
        let mut changed_at = None;
        loop {
            let now = self.clock.now();
            let due = self.next_due(last, duty, changes, changed_at).max(now);
            self.control.status.borrow_mut().due = due;
            tokio::select! {
                biased;
                () = self.control.request_changed.notified() => {}
                () = changes.next(), if changed_at.is_none() => changed_at = Some(self.clock.now()),
                () = self.clock.sleep_until(due) => return due,
            }
            if self.clock.now() > due {
                return due;
            }
        }
    }

    fn next_due(&self, last: Option<Last>, duty: DutyCycle, changes: &Changes, changed_at: Option<Time>) -> Time {
        let status = self.control.status.borrow();
        let Some(last) = last.filter(|_| !status.has_failed()) else { return status.retry_at() };
        let PollRequest { needed_after, cadence } = &*self.control.request.borrow();
        let regular = match (changes, changed_at) {
            (Changes::Foreseen(_), None) => Time::NEVER,
            (Changes::Foreseen(_), Some(change)) => cadence.next(last.due, change),
            (Changes::Watched(_), _) => last.due + cadence.longest(),
            (Changes::Unannounced, _) => cadence.next(last.due, last.due),
        };
        let woken = changed_at.filter(|_| matches!(changes, Changes::Watched(_))).unwrap_or(Time::NEVER);
        let early = if *needed_after > last.began { woken.min(*needed_after) } else { woken };
        match cadence {
            Cadence::Fixed(_) => regular.min(early.max(duty.earliest())),
            Cadence::Around { .. } => regular.min(early).max(duty.earliest()),
        }
    }

    async fn poll(&self, due: Time, began: Time) {
        let control = &self.control;
        control.status.borrow_mut().begin(due, began);
        let stale_at = control.status.borrow().stale_at();
        let announce_staleness = async {
            self.clock.sleep_until(stale_at).await;
            (self.announce)();
            pending().await
        };
        let outcome = tokio::select! {
            biased;
            outcome = within(self.timeout, (self.list)()) => outcome,
            never = pin!(announce_staleness) => never,
        };
        let now = self.clock.now();
        match outcome {
            Ok(_) if now > began + self.timeout + LONGEST_HOLD_UP => {
                control.fail(&DriverError::new("the process was held up, so the listing is too old to use"), now);
            }
            Ok(value) => {
                control.succeed(began, now);
                self.slot.set(Some(Listing { began, value }));
            }
            Err(error) => control.fail(&error, now),
        }
    }
}
