//! The daemon's messages, and the round of thinking that follows them.

use std::time::Duration;

use actix::{Actor, ActorContext, AsyncContext, Context, Handler, Message};
use nodetide_planner::Time;

use super::Daemon;
use crate::operation::Answer;
use crate::watchdog::{Replaced, StandDown};
use crate::{DaemonError, EventKind, Phase, Settings};

/// Leaves a second of the promised 25 for the process to exit.
const SETTLING_TIME: Duration = Duration::from_secs(24);

/// A poller has a listing, has failed or has gone stale.
#[derive(Message)]
#[rtype("()")]
pub(crate) struct Heard;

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
pub(crate) struct Stop;

/// Goes to the back of the mailbox, so that one round serves all the messages that have piled up.
#[derive(Message)]
#[rtype("()")]
struct Think;

impl Actor for Daemon {
    type Context = Context<Self>;

    fn started(&mut self, context: &mut Context<Self>) {
        self.think(context);
    }

    fn stopped(&mut self, _: &mut Context<Self>) {
        self.watchdog.do_send(StandDown);
    }
}

impl Daemon {
    fn think_soon(&mut self, context: &mut Context<Self>) {
        if !std::mem::replace(&mut self.is_thinking_soon, true) {
            context.address().do_send(Think);
        }
    }

    pub(super) fn think(&mut self, context: &mut Context<Self>) {
        self.now = self.clock.now();
        self.next_round = Time::NEVER;
        self.keep_books();
        match self.phase {
            Phase::Starting | Phase::Running => self.decide(),
            Phase::Stopping if self.in_flight.is_empty() => return self.end(Ok(()), context),
            Phase::Stopping => {}
            Phase::Stopped => return,
        }
        self.review_alerts();
        self.take_sample();
        let retry = self.outlets.recorder.flush(self.now);
        self.wake_at(retry);
        if self.phase == Phase::Running && !self.settings.dry_run {
            self.dispatch(&context.address().recipient());
        }
        self.send_wishes();
        self.publish();
        self.set_timer(context);
    }

    /// A timer that is early only costs a round, so it is left alone.
    fn set_timer(&mut self, context: &mut Context<Self>) {
        let at = self.next_round;
        if at == Time::NEVER || self.timer.is_some_and(|(set, _)| set <= at) {
            return;
        }
        let wait = (at - self.clock.now()).min(Duration::from_hours(24));
        let handle = context.run_later(wait, |daemon, context| {
            daemon.timer = None;
            daemon.think(context);
        });
        if let Some((_, later)) = self.timer.replace((at, handle)) {
            context.cancel_future(later);
        }
    }

    fn end(&mut self, outcome: Result<(), DaemonError>, context: &mut Context<Self>) {
        self.phase = Phase::Stopped;
        self.now = self.clock.now();
        self.drop_unsent_requests();
        self.book();
        self.outlets.recorder.flush(Time::NEVER);
        self.publish_now();
        self.outlets.ended.send_replace(Some(outcome));
        context.stop();
    }
}

impl Handler<Think> for Daemon {
    type Result = ();

    fn handle(&mut self, _: Think, context: &mut Context<Self>) {
        self.is_thinking_soon = false;
        self.think(context);
    }
}

impl Handler<Heard> for Daemon {
    type Result = ();

    /// A round follows each listing at once: a later listing could otherwise undo the agreement that it brought.
    fn handle(&mut self, _: Heard, context: &mut Context<Self>) {
        if !matches!(self.phase, Phase::Starting | Phase::Running) {
            return;
        }
        self.now = self.clock.now();
        if self.take_queue() {
            self.think(context);
        }
        match self.take_nodes() {
            Ok(has_news) => {
                if self.take_clouds() | has_news | self.has_source_news() {
                    self.think(context);
                }
            }
            Err(error) => self.end(Err(error), context),
        }
    }
}

impl Handler<Answer> for Daemon {
    type Result = ();

    fn handle(&mut self, answer: Answer, context: &mut Context<Self>) {
        self.now = self.clock.now();
        self.take_answer(answer);
        self.think_soon(context);
    }
}

impl Handler<Replaced> for Daemon {
    type Result = ();

    fn handle(&mut self, Replaced { source, cause, panicked }: Replaced, context: &mut Context<Self>) {
        self.counters.actor_exceptions += u64::from(panicked);
        self.outlets.recorder.announce(self.clock.now(), EventKind::PollerReplaced { source, cause });
        Handler::<Heard>::handle(self, Heard, context);
    }
}

impl Handler<Ping> for Daemon {
    type Result = ();

    fn handle(&mut self, _: Ping, _: &mut Context<Self>) {}
}

impl Handler<Publish> for Daemon {
    type Result = ();

    fn handle(&mut self, _: Publish, _: &mut Context<Self>) {
        self.now = self.clock.now();
        self.publish_now();
    }
}

impl Handler<Reload> for Daemon {
    type Result = Result<(), DaemonError>;

    fn handle(&mut self, Reload(settings): Reload, context: &mut Context<Self>) -> Self::Result {
        self.reload(settings)?;
        self.think(context);
        Ok(())
    }
}

impl Handler<Stop> for Daemon {
    type Result = ();

    fn handle(&mut self, _: Stop, context: &mut Context<Self>) {
        if matches!(self.phase, Phase::Starting | Phase::Running) {
            self.phase = Phase::Stopping;
            self.watchdog.do_send(StandDown);
            context.run_later(SETTLING_TIME, |daemon, context| daemon.end(Ok(()), context));
            self.publish_now();
            self.think(context);
        }
    }
}
