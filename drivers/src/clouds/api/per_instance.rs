//! For clouds that take one request for each instance, and may still fail it after saying yes.

use std::cell::{OnceCell, RefCell};

use futures_util::{StreamExt, stream};
use nodetide_planner::Name;
use nodetide_pool::{Batch, Cloud, Created, DriverResult, Instance, InstanceRef, InstanceState, RefusalKind};
use reqwest::Url;
use rustc_hash::FxHashMap;
use tokio::time::{Instant, timeout_at};

use super::{Fault, Step, follow, outcomes};

const REQUESTS_IN_FLIGHT: usize = 48;
/// Up to this many instances are asked about one by one. For more, a listing first says which are worth asking about.
const FEW: usize = 8;

/// Calls `call` for many items at once. The results are in no order.
async fn each<I, F: Future>(items: impl IntoIterator<Item = I>, call: impl FnMut(I) -> F) -> Vec<F::Output> {
    stream::iter(items).map(call).buffer_unordered(REQUESTS_IN_FLIGHT).collect().await
}

/// As [`each`]. One that fails does not keep the others from being tried.
pub async fn try_each<I, T, F>(items: impl IntoIterator<Item = I>, call: impl FnMut(I) -> F) -> Result<Vec<T>, Fault>
where
    F: Future<Output = Result<T, Fault>>,
{
    each(items, call).await.into_iter().collect()
}

/// An accepted request for an instance.
#[derive(Clone)]
pub struct Submitted {
    pub id: Name,
    pub operation: Option<Url>,
}

pub enum Progress {
    Going,
    Ready,
    Failed(Fault),
}

pub(crate) trait PerInstance: Cloud {
    /// Whether a look-up finds an instance as soon as its request is accepted.
    const EXISTS_AT_ONCE: bool;

    /// The batch's instances, as far as a listing shows them.
    async fn list_batch(&self, batch: &Batch) -> Result<Vec<Instance>, Fault>;

    async fn progress(&self, submitted: &Submitted) -> Result<Progress, Fault>;
}

/// The parts of one call's timeout.
#[derive(Clone, Copy)]
pub struct Deadlines {
    sending: Instant,
    pub waiting: Instant,
    removing: Instant,
}

impl Deadlines {
    pub fn from_now(cloud: &impl Cloud) -> Self {
        let after = |share| Instant::now() + cloud.timeout().mul_f64(share);
        Self { sending: after(0.7), waiting: after(0.75), removing: after(0.95) }
    }
}

#[derive(Clone)]
enum Attempt {
    Going(Submitted),
    Ready(Name),
    /// It is refused once it is known to have gone, since a refusal frees its share of the caps.
    FailedPendingDelete {
        id: Name,
        why: Fault,
    },
    Absent(Fault),
}

struct BatchCreate<'a, C> {
    cloud: &'a C,
    batch: &'a Batch,
    deadlines: Deadlines,
    attempts: Vec<(&'a Name, RefCell<Attempt>)>,
}

/// Sends each name, follows it until it runs, and removes those that fail. Sending stops at the first fault.
///
/// Part of a batch that is wanted together is left to the daemon, which drains first: a node may have a job by now.
pub(crate) async fn create_each(
    cloud: &impl PerInstance,
    batch: &Batch,
    deadlines: Deadlines,
    send: impl AsyncFn(&Name) -> Result<Submitted, Fault>,
) -> DriverResult<Vec<Created>> {
    let first_fault = OnceCell::new();
    let submit = async |name| {
        if let Some(fault) = first_fault.get() {
            return Err(Fault::clone(fault));
        } else if Instant::now() >= deadlines.sending {
            return Err(Fault::refused(RefusalKind::Throttled, "the rates left no time to send it"));
        }
        let sent = timeout_at(deadlines.waiting, send(name)).await.map(|sent| sent.map_err(Fault::of_create));
        sent.unwrap_or_else(|_| Err(Fault::unknown("no answer in time"))).inspect_err(|fault| {
            first_fault.get_or_init(|| fault.clone());
        })
    };
    let attempts = each(&batch.names, async |name| {
        (name, RefCell::new(submit(name).await.map_or_else(Attempt::Absent, Attempt::Going)))
    });
    let create = BatchCreate { cloud, batch, deadlines, attempts: attempts.await };
    follow(deadlines.removing, || create.look()).await?;
    create.report()
}

impl<C: PerInstance> BatchCreate<'_, C> {
    /// A question that fails is asked again at the next look.
    async fn look(&self) -> Result<Step<()>, Fault> {
        if self.is_waiting() {
            self.watch().await;
        }
        self.remove().await;
        let is_removing =
            self.attempts().any(|attempt| matches!(*attempt.borrow(), Attempt::FailedPendingDelete { .. }));
        Ok(if is_removing || self.is_waiting() { Step::Going(None) } else { Step::Done(()) })
    }

    fn attempts(&self) -> impl Iterator<Item = &RefCell<Attempt>> {
        self.attempts.iter().map(|(_, attempt)| attempt)
    }

    fn is_waiting(&self) -> bool {
        Instant::now() < self.deadlines.waiting
            && self.attempts().any(|attempt| matches!(*attempt.borrow(), Attempt::Going(_)))
    }

    async fn watch(&self) {
        let submitted = |attempt: &RefCell<Attempt>| match &*attempt.borrow() {
            Attempt::Going(submitted) => Some(submitted.clone()),
            _ => None,
        };
        let going: Vec<_> = self.attempts().filter_map(|attempt| Some((attempt, submitted(attempt)?))).collect();
        let Ok(listed) = self.listed(going.len()).await else { return };
        each(going, async |(attempt, submitted)| {
            let progress = match listed.get(&submitted.id) {
                Some(InstanceState::Pending) => Ok(Progress::Going),
                Some(InstanceState::Running) => Ok(Progress::Ready),
                _ => self.cloud.progress(&submitted).await,
            };
            attempt.replace(match progress {
                Ok(Progress::Going) | Err(_) => return,
                Ok(Progress::Ready) => Attempt::Ready(submitted.id),
                Ok(Progress::Failed(why)) => {
                    Attempt::FailedPendingDelete { id: submitted.id, why: why.as_final_refusal() }
                }
            });
        })
        .await;
    }

    async fn listed(&self, wanted: usize) -> Result<FxHashMap<Name, InstanceState>, Fault> {
        let listed = if wanted > FEW { self.cloud.list_batch(self.batch).await? } else { Vec::new() };
        Ok(listed.into_iter().map(|instance| (instance.id, instance.state)).collect())
    }

    async fn remove(&self) {
        let failed = self.attempts.iter().filter_map(|(name, attempt)| match attempt.borrow().clone() {
            Attempt::FailedPendingDelete { id, why } => {
                Some((InstanceRef { id, name: Name::clone(name) }, why, attempt))
            }
            _ => None,
        });
        let failed: Vec<_> = failed.collect();
        let listed = self.listed(failed.len()).await.unwrap_or_default();
        each(failed, async |(instance, why, attempt)| {
            let state = match listed.get(&instance.id) {
                Some(&state) => Ok(Some(state)),
                None => self.state_of(&instance.id).await,
            };
            match state {
                Ok(None) => drop(attempt.replace(Attempt::Absent(why))),
                Ok(Some(InstanceState::Deleting)) => {}
                _ => drop(self.cloud.destroy(&[instance]).await),
            }
        })
        .await;
    }

    async fn state_of(&self, id: &Name) -> DriverResult<Option<InstanceState>> {
        let found = self.cloud.look_up(&self.batch.owner, std::slice::from_ref(id)).await?;
        Ok(found.first().map(|instance| instance.state))
    }

    /// One that could not be removed in time exists, so it is accepted, with the cause of its failure.
    fn report(self) -> DriverResult<Vec<Created>> {
        let mut failures = FxHashMap::default();
        let mut created = outcomes(self.attempts.into_iter().map(|(name, attempt)| {
            let outcome = match attempt.into_inner() {
                Attempt::Ready(id) => Ok(id),
                Attempt::FailedPendingDelete { id, why } => {
                    failures.insert(name, why);
                    Ok(id)
                }
                Attempt::Going(submitted) if C::EXISTS_AT_ONCE => Ok(submitted.id),
                Attempt::Going(_) => Err(Fault::unknown("the cloud is still creating it")),
                Attempt::Absent(fault) => Err(fault),
            };
            (name.clone(), outcome)
        }))?;
        created.iter_mut().for_each(|it| it.failure = failures.get(&it.name).and_then(Fault::to_refusal));
        Ok(created)
    }
}
