//! What the pool has seen so far: how jobs arrive, how long they run, and how long nodes take to boot.

mod arrivals;
mod fading;
mod flow;
mod gaps;
mod runs;

use std::sync::Arc;
use std::time::Duration;

use rustc_hash::{FxHashMap, FxHashSet};

pub(crate) use self::arrivals::Uses;
use self::fading::Fading;
pub(crate) use self::fading::hours;
use self::flow::Change;
pub(crate) use self::flow::Flow;
use self::gaps::Vacancies;
use self::runs::Runs;
use crate::demand::Demand;
use crate::market::{Market, ShapeId};
use crate::{Job, Money, Name, Queue, Running, Time, World};

/// Beyond this, further shapes are treated as never seen, and limits without running jobs are forgotten.
const MOST_KINDS: usize = 2048;
/// A shape, or a group and limit of it, without jobs is forgotten after this.
const FLOW_LIFE: Duration = Duration::from_hours(7 * 24);
/// Before any job has ended, one is taken to use this share of its limit, or without one to run this many hours.
const USUAL_SHARE_OF_LIMIT: f64 = 0.2;
const USUAL_HOURS: f64 = 0.5;

#[derive(Default)]
pub(crate) struct History {
    flows: FxHashMap<ShapeId, Box<Flow>>,
    /// Shapes that had waiting jobs in the last listing.
    waiting: Vec<ShapeId>,
    /// Over all shapes and groups.
    by_limit: FxHashMap<Option<Duration>, Runs>,
    /// The jobs that run on each node.
    tenants: FxHashMap<Name, Vec<(ShapeId, Arc<Running>)>>,
    pub vacancies: Vacancies,
    /// The pool's price, over time.
    pub spend: Fading,
    /// `None` until a node has joined.
    pub boot: Option<Duration>,
    has_seen_queue: bool,
    last_pass: Time,
}

impl History {
    pub fn observe_boot(&mut self, took: Duration) {
        self.boot = Some(self.boot.map_or(took, |usual| (usual * 7 + took) / 8));
    }

    pub fn observe_pool(&mut self, world: &World<'_>) {
        let mut price = Money::ZERO;
        for node in world.nodes {
            price += node.price;
            if node.idle_since > self.last_pass
                && node.idle_listings > 0
                && let (Some(size), Some(boot)) = (node.size, self.boot)
            {
                self.vacancies.vacate(size, node.idle_since, boot);
            }
        }
        self.spend.set_rate(price.as_f64(), world.now);
        self.last_pass = world.now;
    }

    pub fn observe_queue(&mut self, before: &Queue, demand: &Demand, market: &mut Market, now: Time) {
        let mut changes: FxHashMap<ShapeId, Change> =
            self.waiting.drain(..).map(|shape| (shape, Change::default())).collect();
        for (row, job) in demand.queue.waiting.iter().enumerate().filter(|(_, job)| job.held.is_none()) {
            let waiting = &mut changes.entry(demand.shape(row as u32)).or_default().waiting;
            *waiting = waiting.saturating_add(job.count);
        }
        let (ended, started) = difference(&before.running, &demand.queue.running);
        for running in ended {
            let shape = market.intern(&running.job.shape);
            changes.entry(shape).or_default().ended += 1;
            self.end(shape, running, now);
        }
        for running in started {
            let shape = market.intern(&running.job.shape);
            changes.entry(shape).or_default().started += 1;
            self.start(shape, running, now);
        }
        // The jobs of the first listing did not all arrive just now.
        let are_new = std::mem::replace(&mut self.has_seen_queue, true);
        let boot = self.boot.unwrap_or_default();
        for (shape, change) in changes {
            let first_row = || Job::new("", market.shape(shape).clone());
            let Some(flow) = self.flow_for(shape, first_row, now) else { continue };
            let arrived = flow.apply(change, are_new, now, boot);
            self.waiting.extend((change.waiting > 0).then_some(shape));
            self.vacancies.fill(shape, arrived, market, now, boot);
        }
    }

    fn start(&mut self, shape: ShapeId, running: &Arc<Running>, now: Time) {
        for node in &running.on {
            self.tenants.entry(node.clone()).or_default().push((shape, running.clone()));
        }
        self.by_limit.entry(running.job.limit).or_default().start(running.started);
        if let Some(flow) = self.flow_for(shape, || running.job.clone(), now) {
            flow.start(running);
        }
    }

    fn end(&mut self, shape: ShapeId, running: &Running, now: Time) {
        for node in &running.on {
            let Some(tenants) = self.tenants.get_mut(node) else { continue };
            tenants.retain(|(_, tenant)| tenant.job.id != running.job.id);
            if tenants.is_empty() {
                self.tenants.remove(node);
            }
        }
        self.by_limit.entry(running.job.limit).or_default().end(running.started, now);
        if let Some(flow) = self.flows.get_mut(&shape) {
            flow.end(running, now);
        }
    }

    fn flow_for(&mut self, shape: ShapeId, example: impl FnOnce() -> Job, now: Time) -> Option<&mut Flow> {
        if self.flows.len() < MOST_KINDS && !self.flows.contains_key(&shape) {
            self.flows.insert(shape, Box::new(Flow::new(example(), now)));
        }
        self.flows.get_mut(&shape).map(Box::as_mut)
    }

    pub fn forget_old(&mut self, now: Time) {
        let life = if self.flows.len() < MOST_KINDS { FLOW_LIFE } else { Duration::ZERO };
        self.flows.retain(|_, flow| flow.has_jobs() || now < flow.arrivals.last() + life);
        if self.by_limit.len() > MOST_KINDS {
            self.by_limit.retain(|_, runs| runs.has_running());
        }
    }

    /// After the market has forgotten its shapes.
    pub fn intern_again(&mut self, market: &mut Market) {
        self.flows = self.flows.drain().map(|(_, flow)| (market.intern(&flow.example.shape), flow)).collect();
        self.waiting = self.flows().filter(|(_, flow)| flow.waiting > 0).map(|(shape, _)| shape).collect();
        for (shape, running) in self.tenants.values_mut().flatten() {
            *shape = market.intern(&running.job.shape);
        }
    }

    pub fn flow(&self, shape: ShapeId) -> Option<&Flow> {
        self.flows.get(&shape).map(Box::as_ref)
    }

    pub fn flows(&self) -> impl Iterator<Item = (ShapeId, &Flow)> {
        self.flows.iter().map(|(shape, flow)| (*shape, &**flow))
    }

    pub fn boot_hours(&self) -> f64 {
        hours(self.boot.unwrap_or_default())
    }

    /// Of a job of which only the limit is known.
    fn usual_hours(&self, limit: Option<Duration>, now: Time) -> f64 {
        let guess = limit.map_or(USUAL_HOURS, |limit| (hours(limit) * USUAL_SHARE_OF_LIMIT).min(24.0));
        self.by_limit.get(&limit).map_or(guess, |runs| runs.mean(guess, now))
    }

    pub fn expected_hours(&self, job: &Job, shape: ShapeId, now: Time) -> f64 {
        let usual = self.usual_hours(job.limit, now);
        let mean = self.flow(shape).and_then(|flow| flow.runs_of(job)).map_or(usual, |runs| runs.mean(usual, now));
        job.limit.map_or(mean, |limit| mean.min(hours(limit)))
    }

    pub fn hours_until_empty(&self, node: &Name, now: Time) -> f64 {
        let left = self.tenants.get(node).into_iter().flatten().map(|(shape, running)| {
            let (age, usual) = (hours(now - running.started), self.usual_hours(running.job.limit, now));
            let runs = self.flow(*shape).and_then(|flow| flow.runs_of(&running.job));
            let left = runs.map_or(usual.max(age), |runs| runs.remaining(age, usual));
            running.job.limit.map_or(left, |limit| left.min(hours(limit) - age))
        });
        left.fold(0.0, f64::max)
    }
}

type Jobs<'a> = Vec<&'a Arc<Running>>;

/// The jobs that only `before` has, and those that only `after` has. It is one scan if the rest kept their order.
fn difference<'a>(before: &'a [Arc<Running>], after: &'a [Arc<Running>]) -> (Jobs<'a>, Jobs<'a>) {
    let key = |running: &'a Arc<Running>| (running.started, &running.job.id, running.job.shape.need);
    let (mut gone, mut next) = (Vec::new(), 0);
    for old in before {
        match after.get(next) {
            Some(new) if Arc::ptr_eq(old, new) || old == new => next += 1,
            _ => gone.push(old),
        }
    }
    let mut come: Jobs<'a> = after[next..].iter().collect();
    if !gone.is_empty() && !come.is_empty() {
        // A job whose limit or nodes were changed ends and starts again here, which keeps the books straight.
        let earlier: FxHashMap<_, &Arc<Running>> = gone.iter().map(|&old| (key(old), old)).collect();
        let mut same = FxHashSet::default();
        come.retain(|&new| !(earlier.get(&key(new)) == Some(&new) && same.insert(key(new))));
        gone.retain(|&old| !same.contains(&key(old)));
    }
    (gone, come)
}
