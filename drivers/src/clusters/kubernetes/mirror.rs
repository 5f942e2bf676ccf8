//! A copy of all objects of one kind, kept current by a watch, that says when it cannot be trusted.

use std::cell::{Ref, RefCell};
use std::pin::pin;
use std::time::Duration;

use futures_util::TryStreamExt;
use kube::core::WatchEvent;
use nodetide_planner::Name;
use tokio::sync::watch;
use tokio::time::{Instant, sleep, sleep_until, timeout};

use super::api::{Api, EXPIRED, Failure};
use super::objects::{ById, Context, Kind};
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

pub struct Mirror<K> {
    items: RefCell<ById<K>>,
    health: watch::Sender<Health>,
    changes: watch::Sender<()>,
}

impl<K: Kind> Mirror<K> {
    pub fn new(changes: &watch::Sender<()>) -> Self {
        Self { items: RefCell::default(), health: watch::Sender::new(Health::Listing), changes: changes.clone() }
    }

    pub fn items(&self) -> Ref<'_, ById<K>> {
        self.items.borrow()
    }

    /// Until the next listing.
    pub fn distrust(&self) {
        self.health.send_replace(Health::Listing);
    }

    /// Waits until the copy is whole, and holds every write up to version `least`.
    pub async fn reaches(&self, least: u64) -> Result<(), Failure> {
        let is_decided = |health: &Health| match health {
            Health::Listing => false,
            Health::Current { version } => version.parse().unwrap_or(u64::MAX) >= least,
            Health::Broken(_) => true,
        };
        match self.health.subscribe().wait_for(is_decided).await.as_deref() {
            Ok(Health::Broken(failure)) => Err(failure.clone()),
            _ => Ok(()),
        }
    }

    pub async fn follow(&self, api: &Api, context: &Context) {
        let mut pause = SHORTEST_PAUSE;
        loop {
            let began = Instant::now();
            let Err(failure) = self.list_and_watch(api, context).await;
            tracing::debug!(%failure, "listing anew");
            let has_expired = failure.code == Some(EXPIRED);
            self.health.send_replace(if has_expired { Health::Listing } else { Health::Broken(failure) });
            self.changes.send_replace(());
            pause = if began.elapsed() > WATCH_LIFE { SHORTEST_PAUSE } else { LONGEST_PAUSE.min(2 * pause) };
            sleep(pause.mul_f32(0.5 + fastrand::f32() / 2.0)).await;
        }
    }

    async fn list_and_watch(&self, api: &Api, context: &Context) -> Result<std::convert::Infallible, Failure> {
        let (items, mut version) = api.list("", context).await?;
        self.items.replace(items);
        self.advance(&version, true);
        loop {
            let began = Instant::now();
            let silent = |_| Failure::new(None, &format!("watching {}", K::PATH), "the server fell silent");
            timeout(WATCH_OVERDUE, self.watch(&mut version, api, context)).await.map_err(silent)??;
            sleep_until(began + SHORTEST_PAUSE).await;
        }
    }

    async fn watch(&self, version: &mut Name, api: &Api, context: &Context) -> Result<(), Failure> {
        let mut events = pin!(api.watch::<K>(version, WATCH_LIFE).await?);
        while let Some(event) = events.try_next().await? {
            let is_deleted = matches!(event, WatchEvent::Deleted(_));
            match event {
                WatchEvent::Added(object) | WatchEvent::Modified(object) | WatchEvent::Deleted(object) => {
                    let id = object.metadata.id();
                    *version = object.metadata.resource_version.clone();
                    let digest = if is_deleted { None } else { K::digest(object, context) };
                    self.advance(version, self.store(id, digest));
                    if self.items().len() > limits::ITEMS {
                        return Err(Failure::too_many(K::PATH));
                    }
                }
                WatchEvent::Bookmark(bookmark) => {
                    *version = bookmark.metadata.resource_version.into();
                    self.advance(version, false);
                }
                WatchEvent::Error(status) => {
                    return Err(Failure::new(Some(status.code), &format!("watching {}", K::PATH), &status.message));
                }
            }
        }
        Ok(())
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
            self.changes.send_replace(());
        }
    }
}
