//! The Lease that lets one daemon of several act. Only elapsed time is compared, so clocks need not agree.

use std::time::Duration;

use http::Method;
use jiff::Timestamp;
use nodetide_planner::Name;
use nodetide_pool::{DriverError, DriverResult};
use serde::de::IgnoredAny;
use serde_json::json;
use tokio::sync::watch;
use tokio::time::{Instant, sleep_until, timeout};

use super::failure::{CONFLICT, Failure, NOT_FOUND, unless};
use super::requests::Api;
use crate::clusters::kubernetes::settings::KubernetesSettings;
use crate::clusters::kubernetes::wire::{LeaseSpec, Object};

/// A holder renews this many times in one duration, and the others look as often.
const ATTEMPTS_PER_DURATION: u32 = 10;

type Record = Object<LeaseSpec, IgnoredAny>;

/// Until when this process may act. It ends a third of the duration before any other can take the Lease.
#[derive(Clone)]
pub struct Tenure(watch::Receiver<Instant>);

impl Tenure {
    /// Starts `action` only while the Lease is held, and drops it the moment that is no longer sure.
    pub async fn guard<T>(&self, action: impl Future<Output = DriverResult<T>>) -> DriverResult<T> {
        let mut action = std::pin::pin!(action);
        // A timer may fire late, as after a freeze, so the clock is read before every step.
        let mut steps = std::future::poll_fn(|context| match self.has_lapsed() {
            true => std::task::Poll::Ready(Err(DriverError::new("the Lease could not be renewed in time"))),
            false => action.as_mut().poll(context),
        });
        loop {
            let until = *self.0.borrow();
            if let Ok(outcome) = tokio::time::timeout_at(until, &mut steps).await {
                return outcome;
            }
        }
    }

    fn has_lapsed(&self) -> bool {
        Instant::now() >= *self.0.borrow()
    }
}

pub struct Lease {
    api: Api,
    name: String,
    duration: Duration,
    /// Unique to this process.
    holder: Name,
    until: watch::Sender<Instant>,
    /// The version last seen of another's record, when it was first seen, and how long it lasts.
    seen: Option<(Name, Instant, Duration)>,
    /// The state folder of the last daemon that acted.
    state: Option<Name>,
    next_attempt: Instant,
}

/// The outcome of one attempt.
#[derive(Debug, PartialEq, Eq)]
pub enum Standing {
    Ours,
    Anothers(Name),
}

impl Lease {
    pub fn new(settings: &KubernetesSettings, owner: &str, holder: Name) -> Self {
        Self {
            api: Api::new(settings.clone()),
            name: name_for(owner),
            duration: settings.lease_duration,
            holder,
            until: watch::Sender::new(Instant::now()),
            seen: None,
            state: None,
            next_attempt: Instant::now(),
        }
    }

    pub fn tenure(&self) -> Tenure {
        Tenure(self.until.subscribe())
    }

    /// Which state folder the last daemon to act had, as of the last attempt.
    pub fn last_state(&self) -> Option<&Name> {
        self.state.as_ref()
    }

    /// Takes the Lease if it is free or has run out, and records `state` if given. It keeps its own pace.
    pub async fn take(&mut self, state: Option<&Name>) -> DriverResult<Standing> {
        self.attempt(state, true).await
    }

    /// Unlike [`take`](Self::take), it fails for good if another has held the Lease since.
    pub async fn renew(&mut self, state: &Name) -> DriverResult<Standing> {
        self.attempt(Some(state), false).await
    }

    /// Lets the next daemon start at once. This one must have stopped acting.
    pub async fn give_up(&mut self) -> DriverResult<()> {
        self.until.send_replace(Instant::now());
        let clear = async {
            match self.read().await? {
                Some(record) if record.spec.holder_identity == self.holder => self.write(Some(&record), "", None).await,
                _ => Ok(false),
            }
        };
        timeout(self.duration / 3, clear).await.map_err(|_| late())?.map(drop).map_err(DriverError::from)
    }

    async fn attempt(&mut self, state: Option<&Name>, may_take: bool) -> DriverResult<Standing> {
        sleep_until(self.next_attempt).await;
        let began = Instant::now();
        let outcome = timeout(self.duration / 3, self.contend(state, may_take)).await;
        // A first success is followed at once by the write that records the state folder.
        let is_urgent = matches!(outcome, Ok(Ok(Standing::Ours))) && state.is_none() && *self.until.borrow() <= began;
        self.next_attempt = if is_urgent { began } else { began + self.duration / ATTEMPTS_PER_DURATION };
        let standing = outcome.map_err(|_| late())??;
        self.until.send_replace(if standing == Standing::Ours { began + self.duration * 2 / 3 } else { began });
        Ok(standing)
    }

    async fn contend(&mut self, state: Option<&Name>, may_take: bool) -> Result<Standing, Failure> {
        loop {
            let record = self.read().await?;
            let holder = record.as_ref().map(|record| record.spec.holder_identity.clone());
            let is_free = match &record {
                Some(record) if record.spec.holder_identity == self.holder => true,
                Some(record) => may_take && (record.spec.holder_identity.is_empty() || self.has_run_out(record)),
                // Whoever held a Lease that was deleted under it may still be acting.
                None => self.seen.as_ref().is_none_or(|(_, since, lasts)| since.elapsed() > *lasts),
            };
            if !is_free {
                return Ok(Standing::Anothers(holder.unwrap_or_default()));
            }
            if self.write(record.as_ref(), &self.holder, state).await? {
                self.state = state.cloned().or_else(|| record?.metadata.annotations.state);
                self.seen = None;
                return Ok(Standing::Ours);
            }
        }
    }

    fn has_run_out(&mut self, record: &Record) -> bool {
        let version = &record.metadata.resource_version;
        self.seen.take_if(|(seen, ..)| seen != version);
        let lasts = Duration::from_secs(record.spec.lease_duration_seconds);
        self.seen.get_or_insert_with(|| (version.clone(), Instant::now(), lasts)).1.elapsed() > lasts
    }

    async fn collection(&self) -> Result<String, Failure> {
        let namespace = self.api.lease_namespace().await?;
        Ok(format!("/apis/coordination.k8s.io/v1/namespaces/{namespace}/leases"))
    }

    async fn read(&self) -> Result<Option<Record>, Failure> {
        unless(&[NOT_FOUND], self.api.get(&format!("{}/{}", self.collection().await?, self.name)).await)
    }

    /// Returns false if another wrote first.
    async fn write(&self, old: Option<&Record>, holder: &str, state: Option<&Name>) -> Result<bool, Failure> {
        let now = Name::from(format!("{:.6}", Timestamp::now()));
        let kept = old.map(|old| &old.spec).filter(|old| old.holder_identity == self.holder);
        let transitions = old.map_or(0, |old| old.spec.lease_transitions.saturating_add(kept.is_none().into()));
        let state = state.or_else(|| old?.metadata.annotations.state.as_ref());
        let record = json!({
            "metadata": {
                "name": self.name,
                "resourceVersion": old.map(|old| &old.metadata.resource_version),
                "annotations": state.map(|state| json!({ "nodetide/state": state })),
            },
            "spec": {
                "holderIdentity": holder,
                "leaseDurationSeconds": self.duration.as_millis().div_ceil(1000) as u64,
                "leaseTransitions": transitions,
                "acquireTime": kept.and_then(|kept| kept.acquire_time.as_ref()).unwrap_or(&now),
                "renewTime": now,
            },
        });
        let (method, path) = match (old, self.collection().await?) {
            (Some(_), collection) => (Method::PUT, format!("{collection}/{}", self.name)),
            (None, collection) => (Method::POST, collection),
        };
        Ok(unless(&[CONFLICT], self.api.call::<IgnoredAny>(method, &path, Some(record)).await)?.is_some())
    }
}

pub fn name_for(owner: &str) -> String {
    format!("nodetide-{owner}")
}

fn late() -> DriverError {
    DriverError::new("Kubernetes: no answer about the Lease in time")
}

#[cfg(test)]
mod tests {
    use std::cell::Cell;

    use tokio::time::sleep;

    use super::*;

    #[tokio::test(start_paused = true)]
    async fn an_action_lasts_only_while_the_lease_is_renewed() {
        let (began, second) = (Instant::now(), Duration::from_secs(1));
        let until = watch::Sender::new(began + 10 * second);
        let (tenure, steps) = (Tenure(until.subscribe()), Cell::new(0));
        let work = async || -> DriverResult<()> {
            loop {
                steps.set(steps.get() + 1);
                sleep(3 * second).await;
            }
        };
        let renew_once = async {
            sleep(5 * second).await;
            until.send_replace(began + 14 * second);
        };
        let (outcome, ()) = tokio::join!(tenure.guard(work()), renew_once);
        assert_eq!((outcome.is_err(), began.elapsed().as_secs(), steps.get()), (true, 14, 5));
        assert!(tenure.guard(work()).await.is_err());
        assert_eq!(steps.get(), 5);
    }
}
