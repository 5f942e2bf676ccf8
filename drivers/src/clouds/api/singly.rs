//! For clouds that take one request for each instance, and may still fail it after saying yes.

use std::cell::{OnceCell, RefCell};

use futures_util::{StreamExt, stream};
use nodetide_planner::Name;
use nodetide_pool::{Batch, Cloud, Created, DriverResult, Instance, InstanceRef, InstanceState, RefusalKind};
use reqwest::Url;
use rustc_hash::FxHashMap;
use tokio::time::{Instant, timeout_at};

use super::{Fault, Step, follow, outcomes};
use crate::wording::fit_to_show;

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
pub struct Ticket {
    pub id: Name,
    pub operation: Option<Url>,
}

pub enum Progress {
    Going,
    Ready,
    Failed(Fault),
}

pub(crate) trait Singly: Cloud {
    /// Whether a look-up finds an instance as soon as its request is accepted.
    const EXISTS_AT_ONCE: bool;

    /// The batch's instances, as far as a listing shows them.
    async fn survey(&self, batch: &Batch) -> Result<Vec<Instance>, Fault>;

    async fn progress(&self, ticket: &Ticket) -> Result<Progress, Fault>;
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
enum Fate {
    Going(Ticket),
    Ready(Name),
    /// It is refused once it is known to have gone, since a refusal frees its share of the caps.
    Doomed {
        id: Name,
        why: Fault,
    },
    Absent(Fault),
}

struct Flight<'a, C> {
    cloud: &'a C,
    batch: &'a Batch,
    deadlines: Deadlines,
    fates: Vec<(&'a Name, RefCell<Fate>)>,
}

/// Sends each name, follows it until it runs, and removes those that fail. Sending stops at the first fault.
///
/// Part of a batch that is wanted together is left to the daemon, which drains first: a node may have a job by now.
pub(crate) async fn create_singly(
    cloud: &impl Singly,
    batch: &Batch,
    deadlines: Deadlines,
    send: impl AsyncFn(&Name) -> Result<Ticket, Fault>,
) -> DriverResult<Vec<Created>> {
    let first_fault = OnceCell::new();
    let attempt = async |name| {
        if let Some(fault) = first_fault.get() {
            return Err(Fault::clone(fault));
        } else if Instant::now() >= deadlines.sending {
            return Err(Fault::refused(RefusalKind::Throttled, "the rates left no time to send it"));
        }
        let sent = timeout_at(deadlines.waiting, send(name)).await;
        sent.unwrap_or_else(|_| Err(Fault::unknown("no answer in time"))).inspect_err(|fault| {
            first_fault.get_or_init(|| fault.clone());
        })
    };
    let fates = each(&batch.names, async |name| {
        (name, RefCell::new(attempt(name).await.map_or_else(Fate::Absent, Fate::Going)))
    });
    let flight = Flight { cloud, batch, deadlines, fates: fates.await };
    follow(deadlines.removing, || flight.look()).await?;
    flight.report()
}

impl<C: Singly> Flight<'_, C> {
    /// A question that fails is asked again at the next look.
    async fn look(&self) -> Result<Step<()>, Fault> {
        if self.is_waiting() {
            self.watch().await;
        }
        self.remove().await;
        let is_removing = self.fates().any(|fate| matches!(*fate.borrow(), Fate::Doomed { .. }));
        Ok(if is_removing || self.is_waiting() { Step::Going(None) } else { Step::Done(()) })
    }

    fn fates(&self) -> impl Iterator<Item = &RefCell<Fate>> {
        self.fates.iter().map(|(_, fate)| fate)
    }

    fn is_waiting(&self) -> bool {
        Instant::now() < self.deadlines.waiting && self.fates().any(|fate| matches!(*fate.borrow(), Fate::Going(_)))
    }

    async fn watch(&self) {
        let ticket = |fate: &RefCell<Fate>| match &*fate.borrow() {
            Fate::Going(ticket) => Some(ticket.clone()),
            _ => None,
        };
        let going: Vec<_> = self.fates().filter_map(|fate| Some((fate, ticket(fate)?))).collect();
        let Ok(listed) = self.listed(going.len()).await else { return };
        each(going, async |(fate, ticket)| {
            let progress = match listed.get(&ticket.id) {
                Some(InstanceState::Pending) => Ok(Progress::Going),
                Some(InstanceState::Running) => Ok(Progress::Ready),
                _ => self.cloud.progress(&ticket).await,
            };
            fate.replace(match progress {
                Ok(Progress::Going) | Err(_) => return,
                Ok(Progress::Ready) => Fate::Ready(ticket.id),
                Ok(Progress::Failed(why)) => Fate::Doomed { id: ticket.id, why: late(why) },
            });
        })
        .await;
    }

    async fn listed(&self, wanted: usize) -> Result<FxHashMap<Name, InstanceState>, Fault> {
        let listed = if wanted > FEW { self.cloud.survey(self.batch).await? } else { Vec::new() };
        Ok(listed.into_iter().map(|instance| (instance.id, instance.state)).collect())
    }

    async fn remove(&self) {
        let doomed = self.fates.iter().filter_map(|(name, fate)| match fate.borrow().clone() {
            Fate::Doomed { id, why } => Some((InstanceRef { id, name: Name::clone(name) }, why, fate)),
            _ => None,
        });
        let doomed: Vec<_> = doomed.collect();
        let listed = self.listed(doomed.len()).await.unwrap_or_default();
        each(doomed, async |(instance, why, fate)| {
            let state = match listed.get(&instance.id) {
                Some(&state) => Ok(Some(state)),
                None => self.state_of(&instance.id).await,
            };
            match state {
                Ok(None) => drop(fate.replace(Fate::Absent(why))),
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

    /// One that could not be removed in time exists, so it is accepted. The daemon sees that it is dead.
    fn report(self) -> DriverResult<Vec<Created>> {
        outcomes(self.fates.into_iter().map(|(name, fate)| {
            let outcome = match fate.into_inner() {
                Fate::Ready(id) | Fate::Doomed { id, .. } => Ok(id),
                Fate::Going(ticket) if C::EXISTS_AT_ONCE => Ok(ticket.id),
                Fate::Going(_) => Err(Fault::unknown("the cloud is still at it")),
                Fate::Absent(fault) => Err(fault),
            };
            (name.clone(), outcome)
        }))
    }
}

/// The name is spent, so whatever the cause was, the next try needs a new one, and best another zone.
pub fn late(fault: Fault) -> Fault {
    let is_final = fault.refusal.is_some_and(|kind| kind != RefusalKind::Throttled);
    let refusal = if is_final { fault.refusal } else { Some(RefusalKind::Capacity) };
    Fault { refusal, message: fit_to_show(&fault.message, &[]), ..fault }
}
