//! Replaces a poller that has panicked or is overdue. actix's `Supervisor` notices neither.

use std::rc::Rc;

use actix::{Actor, ActorContext, ActorFutureExt, AsyncContext, Context, Handler, Message, Recipient, WrapFuture};
use nodetide_planner::Name;
use tokio::task::{AbortHandle, JoinError};

use crate::Clock;
use crate::poller::Pollable;
use nodetide_pool::DriverError;

#[derive(Message)]
#[rtype("()")]
pub(crate) struct Replaced {
    pub source: Name,
    pub cause: String,
    pub panicked: bool,
}

/// Ends the watchdog and the pollers.
#[derive(Message)]
#[rtype("()")]
pub(crate) struct StandDown;

pub(crate) struct Watchdog {
    sources: Vec<Rc<dyn Pollable>>,
    pollers: Vec<Option<AbortHandle>>,
    daemon: Recipient<Replaced>,
    clock: Clock,
}

impl Watchdog {
    pub fn new(sources: Vec<Rc<dyn Pollable>>, daemon: Recipient<Replaced>, clock: Clock) -> Self {
        Self { pollers: vec![None; sources.len()], sources, daemon, clock }
    }

    fn start_poller(&mut self, index: usize, context: &mut Context<Self>) {
        let task = self.sources[index].clone().spawn();
        if let Some(predecessor) = self.pollers[index].replace(task.abort_handle()) {
            predecessor.abort();
        }
        context.spawn(task.into_actor(self).map(move |ended, watchdog, context| {
            if let Some(message) = ended.err().and_then(panic_message) {
                watchdog.replace(index, format!("it panicked: {message}"), true, context);
            }
        }));
    }

    /// The successor backs off as after any failed poll, so one that panics at once cannot spin.
    fn replace(&mut self, index: usize, cause: String, panicked: bool, context: &mut Context<Self>) {
        let control = self.sources[index].control();
        control.status.borrow_mut().restarts += 1;
        control.fail(&DriverError::new(format!("its poller was replaced because {cause}")), self.clock.now());
        self.daemon.do_send(Replaced { source: control.status.borrow().name.clone(), cause, panicked });
        self.start_poller(index, context);
    }

    /// A poll that falls due after this round cannot be overdue before the next.
    fn patrol(&mut self, context: &mut Context<Self>) {
        let now = self.clock.now();
        let mut wait = std::time::Duration::from_hours(1);
        for index in 0..self.sources.len() {
            let status = self.sources[index].control().status.borrow().clone();
            let patience = status.polling.watchdog;
            let deadline = status.due + patience;
            if now >= deadline {
                self.replace(index, format!("its poll was {patience:?} overdue"), false, context);
            } else {
                wait = wait.min(deadline - now);
            }
            wait = wait.min(patience);
        }
        context.run_later(wait, Self::patrol);
    }
}

pub(crate) fn panic_message(error: JoinError) -> Option<String> {
    let panic = error.try_into_panic().ok()?;
    let text = panic.downcast_ref::<&str>().copied().or_else(|| panic.downcast_ref::<String>().map(String::as_str));
    Some(text.unwrap_or("no message").to_owned())
}

impl Actor for Watchdog {
    type Context = Context<Self>;

    fn started(&mut self, context: &mut Context<Self>) {
        for index in 0..self.sources.len() {
            self.start_poller(index, context);
        }
        self.patrol(context);
    }

    fn stopped(&mut self, _: &mut Context<Self>) {
        self.pollers.iter().flatten().for_each(AbortHandle::abort);
    }
}

impl Handler<StandDown> for Watchdog {
    type Result = ();

    fn handle(&mut self, _: StandDown, context: &mut Context<Self>) {
        context.stop();
    }
}
