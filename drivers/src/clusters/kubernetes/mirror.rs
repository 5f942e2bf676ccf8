//! A copy of all objects of one source, kept current by a watch, that says when it cannot be trusted.
//!
//! `kube::runtime::watcher` cannot say so. Against a server that fell silent, version 5.3 reconnected every 35 s for the
//! six minutes measured and yielded no error, so nodes would be removed on the word of a stale copy. This one reports the
//! silence within 45 s. That library would also add 19 crates to the build.

use std::cell::{Cell, Ref, RefCell};
use std::convert::Infallible;
use std::pin::pin;
use std::rc::Rc;
use std::time::Duration;

use futures_util::{Stream, TryStreamExt};
use kube::core::WatchEvent;
use nodetide_planner::Name;
use tokio::sync::watch;
use tokio::task::{JoinHandle, spawn_local};
use tokio::time::{Instant, sleep, sleep_until, timeout};

use super::api::failure::{EXPIRED, FORBIDDEN, NOT_FOUND, TOO_MANY_REQUESTS};
use super::api::{Api, Failure};
use super::objects::{ById, Context, Kind};
use super::sources::Source;
use super::wire::Listed;
use crate::limits;

/// A connection that died silently looks like a quiet cluster, so each watch is short and must end in time.
const WATCH_LIFE: Duration = Duration::from_secs(30);
const WATCH_OVERDUE: Duration = Duration::from_secs(45);
const SHORTEST_PAUSE: Duration = Duration::from_millis(250);
const LONGEST_PAUSE: Duration = Duration::from_secs(10);

#[derive(Clone, PartialEq)]
enum Health {
    Listing,
    Current { version: Name },
    Broken(Failure),
}

/// What all mirrors of one cluster share.
pub struct Link {
    pub api: Api,
    pub context: Context,
    pub changes: watch::Sender<()>,
}

impl Link {
    /// A whole and current listing, with its version.
    pub async fn list<K: Kind>(&self, source: &Source, filter: &str) -> Result<(ById<K>, Name), Failure> {
        let mut items = ById::new();
        let keep = |item: K::Wire| {
            let id = item.metadata().id();
            items.extend(K::digest(item, &self.context).map(|digest| (id, digest)));
        };
        let version = self.api.list(source, filter, keep).await?;
        Ok((items, version))
    }
}

pub struct Mirror<K> {
    follower: Rc<Follower<K>>,
    task: RefCell<Option<JoinHandle<()>>>,
}

struct Follower<K> {
    source: &'static Source,
    link: Rc<Link>,
    items: RefCell<ById<K>>,
    health: watch::Sender<Health>,
    /// The cluster has no such source, or does not let us read it.
    is_unavailable: Cell<bool>,
}

impl<K: Kind> Mirror<K> {
    pub fn new(source: &'static Source, link: &Rc<Link>) -> Self {
        let (health, is_unavailable) = (watch::Sender::new(Health::Listing), Cell::new(false));
        let follower = Follower { source, link: link.clone(), items: RefCell::default(), health, is_unavailable };
        Self { follower: Rc::new(follower), task: RefCell::new(None) }
    }

    pub fn source(&self) -> &'static Source {
        self.follower.source
    }

    pub fn items(&self) -> Ref<'_, ById<K>> {
        self.follower.items.borrow()
    }

    pub fn items_if_available(&self) -> Option<Ref<'_, ById<K>>> {
        (!self.follower.is_unavailable.get()).then(|| self.items())
    }

    /// Waits until the copy is whole, and holds every write up to version `least`.
    pub async fn reaches(&self, least: u64) -> Result<(), Failure> {
        self.start();
        let is_decided = |health: &Health| match health {
            Health::Listing => false,
            Health::Current { version } => version.parse().unwrap_or(u64::MAX) >= least,
            Health::Broken(_) => true,
        };
        match self.follower.health.subscribe().wait_for(is_decided).await.as_deref() {
            Ok(Health::Broken(failure)) => Err(failure.clone()),
            _ => Ok(()),
        }
    }

    /// Starts the watch, or starts it again after a panic.
    fn start(&self) {
        let mut task = self.task.borrow_mut();
        if task.as_ref().is_none_or(JoinHandle::is_finished) {
            let follower = self.follower.clone();
            follower.health.send_replace(Health::Listing);
            *task = Some(spawn_local(async move { follower.follow().await }));
        }
    }
}

impl<K> Drop for Mirror<K> {
    fn drop(&mut self) {
        self.task.take().inspect(JoinHandle::abort);
    }
}

impl<K: Kind> Follower<K> {
    async fn follow(&self) {
        let (mut pause, mut resume_at) = (SHORTEST_PAUSE, None);
        loop {
            let began = Instant::now();
            let Err(failure) = self.list_and_watch(&mut resume_at).await;
            tracing::debug!(%failure, "the watch has ended");
            let was_unavailable =
                self.is_unavailable.replace(matches!(failure.http_status, Some(FORBIDDEN | NOT_FOUND)));
            if failure.code == Some(FORBIDDEN) && !was_unavailable {
                tracing::warn!("{failure}");
            }
            let health = if failure.code == Some(EXPIRED) { Health::Listing } else { Health::Broken(failure) };
            if self.health.send_replace(health.clone()) != health {
                self.link.changes.send_replace(());
            }
            pause = if began.elapsed() > WATCH_LIFE { SHORTEST_PAUSE } else { LONGEST_PAUSE.min(2 * pause) };
            sleep(pause.mul_f32(0.5 + fastrand::f32() / 2.0)).await;
        }
    }

    /// Leaves a version in `resume_at` if the server was only too busy for a watch: a listing would add to its load.
    async fn list_and_watch(&self, resume_at: &mut Option<Name>) -> Result<Infallible, Failure> {
        let mut version = match resume_at.take() {
            Some(version) => version,
            None => {
                let (items, version) = self.link.list(self.source, "").await?;
                self.items.replace(items);
                self.is_unavailable.set(false);
                self.advance(&version, true);
                version
            }
        };
        loop {
            let began = Instant::now();
            let events = self.link.api.watch(self.source, &version, WATCH_LIFE).await.inspect_err(|failure| {
                *resume_at = (failure.http_status == Some(TOO_MANY_REQUESTS)).then(|| version.clone());
            })?;
            let was_broken = matches!(*self.health.borrow(), Health::Broken(_));
            self.advance(&version, was_broken);
            let silent = |_| self.failure(None, "the server fell silent");
            timeout(WATCH_OVERDUE, self.apply(events, &mut version)).await.map_err(silent)??;
            sleep_until(began + SHORTEST_PAUSE).await;
        }
    }

    async fn apply(
        &self,
        events: impl Stream<Item = Result<WatchEvent<K::Wire>, Failure>>,
        version: &mut Name,
    ) -> Result<(), Failure> {
        let mut events = pin!(events);
        while let Some(event) = events.try_next().await? {
            let is_deleted = matches!(event, WatchEvent::Deleted(_));
            match event {
                WatchEvent::Added(object) | WatchEvent::Modified(object) | WatchEvent::Deleted(object) => {
                    let id = object.metadata().id();
                    *version = object.metadata().resource_version.clone();
                    let digest = if is_deleted { None } else { K::digest(object, &self.link.context) };
                    self.advance(version, self.store(id, digest));
                    if self.items.borrow().len() > limits::ITEMS {
                        return Err(Failure::too_many(&self.source.path()));
                    }
                }
                WatchEvent::Bookmark(bookmark) => {
                    *version = bookmark.metadata.resource_version.into();
                    self.advance(version, false);
                }
                WatchEvent::Error(status) => return Err(self.failure(Some(status.code), &status.message)),
            }
        }
        Ok(())
    }

    fn failure(&self, code: Option<u16>, why: &str) -> Failure {
        Failure::new(code, &format!("watching {}", self.source.path()), why)
    }

    /// Returns whether it is news.
    fn store(&self, id: Name, digest: Option<K>) -> bool {
        let mut items = self.items.borrow_mut();
        let is_news = items.get(&id) != digest.as_ref();
        match digest {
            Some(digest) if is_news => drop(items.insert(id, digest)),
            Some(_) => {}
            None => drop(items.remove(&id)),
        }
        is_news
    }

    fn advance(&self, version: &Name, is_news: bool) {
        self.health.send_replace(Health::Current { version: version.clone() });
        if is_news {
            self.link.changes.send_replace(());
        }
    }
}
