//! One generic actor that lists something again and again, with one request in flight.

mod pace;
mod post;

use std::future::pending;
use std::pin::{Pin, pin};
use std::rc::Rc;
use std::time::Duration;

use actix::{Actor, AsyncContext, Context, WrapFuture};
use nodetide_planner::Time;
use tokio::task::JoinHandle;

use self::pace::Duty;
pub(crate) use self::pace::{Rhythm, Wish};
pub(crate) use self::post::{Listing, Post, Slot};
use crate::Clock;
use nodetide_pool::within;
use nodetide_pool::{Changes, DriverError, DriverResult};

const LONGEST_HOLD_UP: Duration = Duration::from_secs(10);

pub(crate) type Request<T> = Pin<Box<dyn Future<Output = DriverResult<T>>>>;

/// All that is needed to start a poller, and its successors.
pub(crate) struct Source<T> {
    pub post: Rc<Post>,
    pub slot: Rc<Slot<T>>,
    pub list: Box<dyn Fn() -> Request<T>>,
    pub timeout: Duration,
    pub changes: Changes,
    pub clock: Clock,
    /// Tells the daemon to look at the slot and the post.
    pub announce: Box<dyn Fn()>,
}

/// A source, whatever it lists.
pub(crate) trait Pollable {
    fn post(&self) -> &Post;

    /// Aborting the task drops the poller with its request, and awaiting it tells a panic from that.
    fn spawn(self: Rc<Self>) -> JoinHandle<()>;
}

impl<T: 'static> Pollable for Source<T> {
    fn post(&self) -> &Post {
        &self.post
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
        let mut changes = self.changes.clone();
        let (mut last, mut duty) = (None, Duty::default());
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
    async fn wait(&self, last: Option<Last>, duty: Duty, changes: &mut Changes) -> Time {
        let mut changed_at = None;
        loop {
            let now = self.clock.now();
            let due = self.next_due(last, duty, changed_at).max(now);
            self.post.due.set(due);
            tokio::select! {
                biased;
                () = self.post.wish_changed.notified() => {}
                () = changes.next(), if changed_at.is_none() => changed_at = Some(self.clock.now()),
                () = self.clock.sleep_until(due) => return due,
            }
            if self.clock.now() > due {
                return due;
            }
        }
    }

    fn next_due(&self, last: Option<Last>, duty: Duty, changed_at: Option<Time>) -> Time {
        let backoff = self.post.backoff.get();
        let Some(last) = last.filter(|_| backoff.failures == 0) else { return backoff.until };
        let wish = self.post.wish.borrow();
        let regular = match (&self.changes, changed_at) {
            (Changes::Foreseen(_), None) => Time::NEVER,
            (Changes::Foreseen(_), Some(change)) => wish.rhythm.next(last.due, change),
            (Changes::Watched(_), _) => last.due + wish.rhythm.longest(),
            (Changes::Unannounced, _) => wish.rhythm.next(last.due, last.due),
        };
        let woken = changed_at.filter(|_| matches!(self.changes, Changes::Watched(_))).unwrap_or(Time::NEVER);
        let early = if wish.firm > last.began { wish.firm.min(woken) } else { woken };
        match wish.rhythm {
            Rhythm::Fixed(_) => regular.min(early.max(duty.earliest())),
            Rhythm::Around { .. } => regular.min(early).max(duty.earliest()),
        }
    }

    async fn poll(&self, due: Time, began: Time) {
        let post = &self.post;
        post.in_flight.set(Some(began));
        post.owed_since.set(post.owed_since.get().or(Some(due)));
        let announce_staleness = async {
            self.clock.sleep_until(post.stale_at()).await;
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
                post.fail(DriverError::new("the process was held up, so the listing is too old to use"), now);
            }
            Ok(value) => {
                post.succeed(began, now);
                self.slot.set(Some(Listing { began, value }));
            }
            Err(error) => post.fail(error, now),
        }
    }
}
