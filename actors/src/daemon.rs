//! The daemon: it passes each message to the pool, and carries out the effects. It never waits.

use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use actix::{
    Actor, ActorContext, ActorFutureExt, Addr, AsyncContext, Context, Handler, Message, SpawnHandle, WrapFuture,
};
use futures_util::FutureExt;
use nodetide_planner::{Queue, Time};
use nodetide_pool::{
    DaemonError, Effects, Event, Instance, Journal, NodeListing, Phase, Pool, Settings, Snapshot, Steer, SteerError,
    WriteNumber, printable,
};
use tokio::sync::{broadcast, oneshot, watch};

use crate::operation::{self, Answered, Drivers, within};
use crate::poller::{Control, Slot};
use crate::watchdog::{Replaced, StandDown, Watchdog};
use crate::{Clock, log};

/// How long a stop waits for calls in flight, and for the journal's last write. A stop is promised within 25 s.
const CALLS_DEADLINE: Duration = Duration::from_secs(22);
const WRITE_DEADLINE: Duration = Duration::from_millis(24_500);
/// Copying a large pool for readers should take a small share of the time, so each row puts off the next copy.
const GAP_PER_ROW: Duration = Duration::from_micros(2);

/// A poller has a listing, has failed or has gone stale.
#[derive(Message)]
#[rtype("()")]
pub(crate) struct ListingReady;

#[derive(Message)]
#[rtype("()")]
pub(crate) struct Ping;

/// Someone has begun to read snapshots.
#[derive(Message)]
#[rtype("()")]
pub(crate) struct Publish;

#[derive(Message)]
#[rtype("Result<(), DaemonError>")]
pub(crate) struct Reload(pub Settings);

#[derive(Message)]
#[rtype("()")]
pub(crate) struct Obey(pub Steer, pub SteerReply);

type SteerReply = oneshot::Sender<Result<String, SteerError>>;

#[derive(Message)]
#[rtype("()")]
pub(crate) struct Stop;

/// Goes to the back of the mailbox, so that one round serves all the answers that have piled up.
#[derive(Message)]
#[rtype("()")]
struct Reconcile;

/// The daemon's end of the pollers.
pub(crate) struct Inputs {
    /// One for each of [`Pool::sources`].
    pub controls: Vec<Rc<Control>>,
    pub queue: Rc<Slot<Arc<Queue>>>,
    pub nodes: Rc<Slot<NodeListing>>,
    pub clouds: Vec<Rc<Slot<Vec<Instance>>>>,
}

pub(crate) struct Outputs {
    pub drivers: Drivers,
    pub journal: Box<dyn Journal>,
    pub events: broadcast::Sender<Event>,
    pub snapshots: watch::Sender<Arc<Snapshot>>,
    pub ended: watch::Sender<Option<Result<(), DaemonError>>>,
}

pub(crate) struct Daemon {
    pool: Pool,
    inputs: Inputs,
    outputs: Outputs,
    watchdog: Addr<Watchdog>,
    clock: Clock,
    is_round_queued: bool,
    timer: Option<(Time, SpawnHandle)>,
    published: Time,
    /// Operators' orders that are in force, and are answered once the journal has them.
    unconfirmed: Vec<(String, WriteNumber, SteerReply)>,
    /// Told once the last write has ended.
    outcome: Result<(), DaemonError>,
}

impl Daemon {
    pub fn new(pool: Pool, inputs: Inputs, outputs: Outputs, watchdog: Addr<Watchdog>, clock: Clock) -> Self {
        Self {
            pool,
            inputs,
            outputs,
            watchdog,
            clock,
            is_round_queued: false,
            timer: None,
            published: Time::default(),
            unconfirmed: Vec::new(),
            outcome: Ok(()),
        }
    }

    /// The pool, told the time and how its sources stand.
    fn pool_now(&mut self) -> &mut Pool {
        self.pool
            .set_time(self.clock.now(), self.inputs.controls.iter().map(|control| control.status.borrow().clone()));
        &mut self.pool
    }

    fn reconcile(&mut self, context: &mut Context<Self>) {
        if self.pool_now().phase() != Phase::Stopped {
            self.pool.decide(&*self.outputs.drivers.cluster);
        }
        self.carry_out(context);
        if self.pool.is_ready_to_finish() {
            self.finish(context);
        }
    }

    fn queue_round(&mut self, context: &mut Context<Self>) {
        if !std::mem::replace(&mut self.is_round_queued, true) {
            context.address().do_send(Reconcile);
        }
    }

    fn carry_out(&mut self, context: &mut Context<Self>) {
        self.write_journal(context);
        let Effects { events, dry_run, operations, polls, wake_at } = self.pool.effects();
        for event in events {
            log::event(&event.kind);
            self.outputs.events.send(event).ok();
        }
        dry_run.iter().for_each(|line| tracing::info!("dry run: {}", printable(line)));
        for operation in operations {
            operation::start(operation, &self.outputs.drivers, context.address().recipient());
        }
        self.inputs.controls.iter().zip(polls).for_each(|(control, request)| control.ask(request));
        self.confirm_orders(context);
        if self.pool.phase() != Phase::Stopped {
            let next_snapshot = self.publish_if_due();
            self.set_timer(wake_at.min(next_snapshot), context);
        } else if !self.pool.is_writing() {
            self.end(context);
        }
    }

    fn write_journal(&mut self, context: &mut Context<Self>) {
        let Some(entry) = self.pool.begin_write() else { return };
        let mut write = self.outputs.journal.write(entry);
        match (&mut write).now_or_never() {
            Some(outcome) => self.pool.end_write(outcome),
            None => drop(context.spawn(write.into_actor(self).map(|outcome, daemon, context| {
                daemon.pool_now().end_write(outcome);
                daemon.carry_out(context);
            }))),
        }
    }

    /// The plan that follows an order comes after the answer, so that nobody waits for it.
    fn confirm_orders(&mut self, context: &mut Context<Self>) {
        for (message, write, reply) in std::mem::take(&mut self.unconfirmed) {
            match self.pool.outcome_of(write).map(|outcome| outcome.map_err(str::to_owned)) {
                Some(outcome) => {
                    self.publish();
                    reply.send(outcome.map(|()| message).map_err(SteerError::NotRecorded)).ok();
                    self.queue_round(context);
                }
                None => self.unconfirmed.push((message, write, reply)),
            }
        }
    }

    /// Returns when a snapshot that was put off is due. It waits for a plan that is about to follow.
    fn publish_if_due(&mut self) -> Time {
        if self.outputs.snapshots.receiver_count() > 0 {
            let due = self.published + GAP_PER_ROW * self.pool.snapshot_rows() as u32;
            let due = due.max(self.pool.holds_plans_until().unwrap_or_default());
            if self.clock.now() < due {
                return due;
            }
            self.publish();
        }
        Time::NEVER
    }

    fn publish(&mut self) {
        let snapshot = self.pool.snapshot();
        self.published = snapshot.at;
        self.outputs.snapshots.send_replace(Arc::new(snapshot));
    }

    /// A timer that is early only costs a round, so it is left alone.
    fn set_timer(&mut self, at: Time, context: &mut Context<Self>) {
        if at == Time::NEVER || self.timer.is_some_and(|(set, _)| set <= at) {
            return;
        }
        let wait = (at - self.clock.now()).min(Duration::from_hours(24));
        let handle = context.run_later(wait, |daemon, context| {
            daemon.timer = None;
            daemon.reconcile(context);
        });
        if let Some((_, later)) = self.timer.replace((at, handle)) {
            context.cancel_future(later);
        }
    }

    fn finish(&mut self, context: &mut Context<Self>) {
        self.pool_now().finish();
        self.carry_out(context);
    }

    fn end(&mut self, context: &mut Context<Self>) {
        self.publish();
        self.outputs.ended.send_replace(Some(self.outcome.clone()));
        context.stop();
    }
}

impl Actor for Daemon {
    type Context = Context<Self>;

    fn started(&mut self, context: &mut Context<Self>) {
        self.reconcile(context);
    }

    fn stopped(&mut self, _: &mut Context<Self>) {
        self.watchdog.do_send(StandDown);
    }
}

impl Handler<Reconcile> for Daemon {
    type Result = ();

    fn handle(&mut self, _: Reconcile, context: &mut Context<Self>) {
        self.is_round_queued = false;
        self.reconcile(context);
    }
}

impl Handler<ListingReady> for Daemon {
    type Result = ();

    /// A round follows each listing at once: a later listing could otherwise undo the agreement that it brought.
    fn handle(&mut self, _: ListingReady, context: &mut Context<Self>) {
        if !self.pool_now().is_deciding() {
            return;
        }
        if self.inputs.queue.take().is_some_and(|queue| self.pool.take_queue(queue)) {
            self.reconcile(context);
        }
        let clouds = self.inputs.clouds.iter().map(|slot| slot.take());
        match self.pool.take_nodes_and_instances(self.inputs.nodes.take(), clouds) {
            Ok(true) => self.reconcile(context),
            Ok(false) => {}
            Err(error) => {
                self.outcome = Err(error);
                context.run_later(WRITE_DEADLINE, Self::end);
                self.finish(context);
            }
        }
    }
}

impl Handler<Answered> for Daemon {
    type Result = ();

    fn handle(&mut self, Answered(answer): Answered, context: &mut Context<Self>) {
        self.pool_now().take_answer(answer);
        self.queue_round(context);
    }
}

impl Handler<Replaced> for Daemon {
    type Result = ();

    fn handle(&mut self, Replaced { source, cause, panicked }: Replaced, context: &mut Context<Self>) {
        self.pool_now().note_poller_replaced(source, cause, panicked);
        Handler::<ListingReady>::handle(self, ListingReady, context);
    }
}

impl Handler<Ping> for Daemon {
    type Result = ();

    fn handle(&mut self, _: Ping, _: &mut Context<Self>) {}
}

impl Handler<Publish> for Daemon {
    type Result = ();

    fn handle(&mut self, _: Publish, _: &mut Context<Self>) {
        self.pool_now();
        self.publish();
    }
}

impl Handler<Reload> for Daemon {
    type Result = Result<(), DaemonError>;

    fn handle(&mut self, Reload(settings): Reload, context: &mut Context<Self>) -> Self::Result {
        let polling = settings.polling;
        self.pool_now().reload(settings)?;
        self.inputs.controls.iter().for_each(|control| control.status.borrow_mut().polling = polling);
        self.reconcile(context);
        Ok(())
    }
}

impl Handler<Obey> for Daemon {
    type Result = ();

    /// A forced drain first asks whether the scheduler can evict at all.
    fn handle(&mut self, Obey(steer, reply): Obey, context: &mut Context<Self>) {
        let cluster = self.outputs.drivers.cluster.clone();
        let evicts = matches!(steer, Steer::Drain { force: true, .. }) && !self.pool.settings().dry_run;
        let probe = async move { if evicts { within(cluster.timeout(), cluster.evict(&[])).await } else { Ok(()) } };
        context.spawn(probe.into_actor(self).map(|can_evict, daemon, context| {
            let can_evict = can_evict.map_err(|error| SteerError::CannotEvict(error.message));
            match can_evict.and_then(|()| daemon.pool_now().steer(steer)) {
                Ok((message, write)) => {
                    daemon.unconfirmed.push((message, write, reply));
                    daemon.carry_out(context);
                }
                Err(error) => drop(reply.send(Err(error))),
            }
        }));
    }
}

impl Handler<Stop> for Daemon {
    type Result = ();

    fn handle(&mut self, _: Stop, context: &mut Context<Self>) {
        if self.pool_now().is_deciding() {
            self.pool.begin_stop();
            self.watchdog.do_send(StandDown);
            context.run_later(CALLS_DEADLINE, Self::finish);
            context.run_later(WRITE_DEADLINE, Self::end);
            self.publish();
            self.reconcile(context);
        }
    }
}
