//! What a poller shares with the daemon and the watchdog. It outlives any one poller.

use std::cell::{Cell, RefCell};
use std::time::Duration;

use nodetide_planner::{Name, Time};
use tokio::sync::Notify;

use super::pace::{Rhythm, Wish};
use crate::backoff::Backoff;
use crate::{Polling, SourceHealth};
use nodetide_pool::DriverError;

pub(crate) struct Listing<T> {
    /// When its request began: it shows nothing older.
    pub began: Time,
    pub value: T,
}

/// The latest listing that the daemon has not taken yet.
pub(crate) type Slot<T> = Cell<Option<Listing<T>>>;

pub(crate) struct Post {
    pub name: Name,
    pub polling: Cell<Polling>,
    pub(super) wish: RefCell<Wish>,
    pub(super) wish_changed: Notify,
    /// When the poll under way was due, or the next one will be.
    pub due: Cell<Time>,
    /// When the poll under way began.
    pub in_flight: Cell<Option<Time>>,
    /// When the first of the polls that have brought no listing was due.
    pub(super) owed_since: Cell<Option<Time>>,
    pub(super) listed: Cell<Option<Time>>,
    has_lapsed: Cell<bool>,
    pub(super) backoff: Cell<Backoff>,
    pub(super) error: RefCell<Option<String>>,
    pub failures: Cell<u64>,
    pub restarts: Cell<u64>,
}

impl Post {
    pub fn new(name: Name, polling: Polling, now: Time) -> Self {
        Self {
            name,
            polling: Cell::new(polling),
            wish: RefCell::new(Wish { firm: Time::NEVER, rhythm: Rhythm::Fixed(Duration::from_secs(1)) }),
            wish_changed: Notify::new(),
            due: Cell::new(now),
            in_flight: Cell::new(None),
            owed_since: Cell::new(Some(now)),
            listed: Cell::new(None),
            has_lapsed: Cell::new(false),
            backoff: Cell::default(),
            error: RefCell::default(),
            failures: Cell::new(0),
            restarts: Cell::new(0),
        }
    }

    pub fn wish(&self, wish: Wish) {
        if *self.wish.borrow() != wish {
            self.wish.replace(wish);
            self.wish_changed.notify_one();
        }
    }

    /// A poll that is due counts though it has not begun: the whole process may have been frozen.
    pub fn stale_at(&self) -> Time {
        self.owed_since.get().unwrap_or(self.due.get()) + self.polling.get().stale_after
    }

    /// Stale, or not yet heard.
    pub fn is_unknown(&self, now: Time) -> bool {
        self.listed.get().is_none() || now >= self.stale_at()
    }

    /// Whether the last poll that ended did so without a listing.
    pub fn has_failed(&self) -> bool {
        self.backoff.get().failures > 0
    }

    pub fn has_been_tried(&self, now: Time) -> bool {
        self.listed.get().is_some() || self.failures.get() > 0 || now >= self.stale_at()
    }

    /// Whether it was stale, or not yet heard, before some listing since the last call.
    pub fn take_lapse(&self) -> bool {
        self.has_lapsed.take()
    }

    pub(super) fn succeed(&self, began: Time, now: Time) {
        self.has_lapsed.update(|has_lapsed| has_lapsed || self.is_unknown(now));
        if self.error.take().is_some() {
            tracing::info!(source = %self.name, "listing works again");
        }
        self.in_flight.set(None);
        self.owed_since.set(None);
        self.listed.set(Some(began));
        self.backoff.take();
    }

    /// The same error is logged once, however often it repeats.
    pub fn fail(&self, error: DriverError, now: Time) {
        if self.error.borrow().as_ref() != Some(&error.message) {
            tracing::warn!(source = %self.name, "listing failed: {error}");
        }
        let (base, mut backoff) = (self.wish.borrow().rhythm.base(), self.backoff.get());
        backoff.fail(now, base.saturating_mul(2), self.polling.get().max_backoff.max(base));
        backoff.obey(now, error.retry_after);
        self.backoff.set(backoff);
        self.owed_since.set(self.owed_since.get().or(Some(now.min(self.due.get()))));
        self.due.set(backoff.until);
        self.in_flight.set(None);
        self.error.replace(Some(error.message));
        self.failures.set(self.failures.get() + 1);
    }

    pub fn health(&self, now: Time) -> SourceHealth {
        SourceHealth {
            name: self.name.clone(),
            listed: self.listed.get(),
            stale: now >= self.stale_at(),
            error: self.error.borrow().clone(),
            restarts: self.restarts.get(),
        }
    }
}
