//! What the pool has seen so far: how jobs arrive, how long they run, and how long nodes take to boot.

mod arrivals;
mod evictions;
mod fading;
mod flow;
mod runs;
mod tenants;

use std::cmp::Reverse;
use std::hash::Hash;
use std::sync::Arc;
use std::time::Duration;

use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

pub(crate) use self::arrivals::HitRates;
pub(crate) use self::evictions::{EvictionRates, Evictions, SpotPool, StoredEvictions};
pub(crate) use self::fading::{hours, share_left};
pub(crate) use self::flow::Flow;
pub(crate) use self::runs::Runs;
use self::tenants::Tenants;
pub use self::tenants::{Tenancy, TimeLimits, running_difference};
use crate::demand::Demand;
use crate::{Job, Name, Node, Queue, Resources, Running, Shape, Time, Tuning};

/// Flows, and classes of job, that are remembered. They bound the memory and the stored state.
const MOST_FLOWS: usize = 1024;
const MOST_CLASSES: usize = 4096;
/// A flow or a class without jobs is forgotten after this.
const LIFE: Duration = Duration::from_hours(14 * 24);
/// Until a node has joined.
const ASSUMED_BOOT: Duration = Duration::from_secs(30);
/// Passes are timed in shares of a boot, and would follow each other without end if it took no time.
const SHORTEST_BOOT: Duration = Duration::from_millis(10);
/// Of a node's jobs, the oldest so many stand for all.
const TENANTS_READ: usize = 8;

/// What run times are learnt by. It leaves out where a job may run, which schedulers list only while it waits.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct JobClass {
    pub need: Resources,
    pub nodes: u32,
    group: Option<Name>,
    limit: Option<Duration>,
}

impl JobClass {
    pub fn of(job: &Job) -> Self {
        let (need, nodes) = flow_key(&job.shape);
        Self { need, nodes, group: job.group.clone(), limit: job.limit }
    }
}

type FlowKey = (Resources, u32);

fn flow_key(shape: &Shape) -> FlowKey {
    (shape.least_need(), shape.nodes.max(1))
}

#[derive(Default)]
pub(crate) struct History {
    flows: FxHashMap<FlowKey, Box<Flow>>,
    classes: FxHashMap<JobClass, Runs>,
    /// The prior for a class that is new.
    by_limit: FxHashMap<Option<Duration>, Runs>,
    /// `None` until a node has joined.
    pub boot: Option<Duration>,
    tenants: Tenants,
    /// The flows that had waiting jobs in the last listing. `None` before the first.
    waiting: Option<Vec<FlowKey>>,
}

/// The part of a [`History`] that outlives the daemon.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct StoredHistory {
    flows: Vec<Flow>,
    classes: Vec<(JobClass, Runs)>,
    by_limit: Vec<(Option<Duration>, Runs)>,
    boot: Option<Duration>,
}

impl History {
    pub fn restore(stored: StoredHistory) -> Self {
        let keyed = |flow: Flow| ((flow.class.need, flow.class.nodes), Box::new(flow));
        Self {
            flows: stored.flows.into_iter().map(keyed).collect(),
            classes: stored.classes.into_iter().collect(),
            by_limit: stored.by_limit.into_iter().collect(),
            boot: stored.boot,
            ..Self::default()
        }
    }

    pub fn stored(&self, now: Time, tuning: &Tuning) -> StoredHistory {
        StoredHistory {
            flows: self.flows().map(|flow| flow.without_jobs(now, tuning)).collect(),
            classes: latest(&self.classes),
            by_limit: latest(&self.by_limit),
            boot: self.boot,
        }
    }

    pub fn observe_boot(&mut self, took: Duration) {
        self.boot = Some(self.boot.map_or(took, |usual| (usual * 7 + took) / 8));
    }

    /// Returns how many jobs have arrived.
    pub fn observe_queue(&mut self, before: &Queue, demand: &Demand, now: Time, tuning: &Tuning) -> u32 {
        let boot = self.waiting.is_some().then(|| self.boot_or_guess());
        let mut waiting: FxHashMap<FlowKey, u32> = self.waiting.iter().flatten().map(|&key| (key, 0)).collect();
        let (ended, started) = self.tenants.update(&before.running, &demand.queue.running);
        for Running { job, started, .. } in ended.into_iter().map(Arc::as_ref) {
            self.classes.entry(JobClass::of(job)).or_default().end(*started, now);
            self.by_limit.entry(job.limit).or_default().end(*started, now);
            if let Some(flow) = self.flows.get_mut(&flow_key(&job.shape)) {
                flow.runs.end(*started, now);
                flow.stayed = flow.stayed.saturating_sub(1);
                waiting.entry(flow_key(&job.shape)).or_default();
            }
        }
        for Running { job, started, .. } in started.into_iter().map(Arc::as_ref) {
            self.classes.entry(JobClass::of(job)).or_default().start(*started);
            self.by_limit.entry(job.limit).or_default().start(*started);
            if let Some(flow) = self.flow_of(job, now) {
                flow.runs.start(*started);
                waiting.entry(flow_key(&job.shape)).or_default();
            }
        }
        for (job, copies) in demand.totals() {
            let Some(flow) = self.flow_of(job, now) else { continue };
            flow.shape = Some(job.shape.clone());
            let count = waiting.entry(flow_key(&job.shape)).or_default();
            *count = count.saturating_add(copies);
        }
        self.waiting = Some(waiting.iter().filter(|(_, count)| **count > 0).map(|(key, _)| *key).collect());
        let arrivals = |(key, count)| Some(self.flows.get_mut(&key)?.count_arrivals(count, boot, now, tuning));
        waiting.into_iter().filter_map(arrivals).fold(0, u32::saturating_add)
    }

    fn flow_of(&mut self, job: &Job, now: Time) -> Option<&mut Flow> {
        let key = flow_key(&job.shape);
        if self.flows.len() < MOST_FLOWS {
            self.flows.entry(key).or_insert_with(|| Box::new(Flow::new(JobClass::of(job), now)));
        }
        let flow = self.flows.get_mut(&key)?;
        flow.class = JobClass::of(job);
        Some(flow)
    }

    pub fn forget_old(&mut self, now: Time) {
        let life = if self.flows.len() < MOST_FLOWS { LIFE } else { Duration::from_hours(1) };
        self.flows.retain(|_, flow| flow.present() > 0 || now < flow.arrivals.last + life);
        forget_oldest(&mut self.classes);
        forget_oldest(&mut self.by_limit);
    }

    pub fn flow(&self, shape: &Shape) -> Option<&Flow> {
        self.flows.get(&flow_key(shape)).map(Box::as_ref)
    }

    pub fn flows(&self) -> impl Iterator<Item = &Flow> {
        self.flows.values().map(Box::as_ref)
    }

    pub fn runs(&self, class: &JobClass) -> Option<&Runs> {
        self.classes.get(class)
    }

    pub fn boot_or_guess(&self) -> Duration {
        self.boot.map_or(ASSUMED_BOOT, |boot| boot.max(SHORTEST_BOOT))
    }

    /// How long such a job should run: by its class, else by all jobs with its limit, else by the limit itself.
    pub fn expected_hours(&self, class: &JobClass, now: Time, tuning: &Tuning) -> f64 {
        let limit = class.limit.map(hours);
        let guess = limit.map_or(tuning.unknown_hours, |limit| (limit * tuning.unknown_share_of_limit).min(24.0));
        let levels = [self.by_limit.get(&class.limit), self.runs(class)];
        let mean = levels.into_iter().flatten().fold(guess, |prior, runs| runs.mean(prior, now));
        mean.min(limit.unwrap_or(f64::INFINITY)).max(1e-6)
    }

    pub fn tenants(&self, node: &Node) -> &[Arc<Running>] {
        self.tenancy(&node.name).map_or(&[], |tenancy| &tenancy.jobs)
    }

    pub fn tenancy(&self, node: &Name) -> Option<&Tenancy> {
        self.tenants.of(node)
    }

    /// If it got no more jobs. A job that has outrun its class is expected to run as long again.
    pub fn hours_until_empty(&self, node: &Node, now: Time, tuning: &Tuning) -> f64 {
        let left = self.tenants(node).iter().take(TENANTS_READ).map(|running| {
            let age = hours(now - running.started);
            let left = self.expected_hours(&JobClass::of(&running.job), now, tuning).max(age);
            running.job.limit.map_or(left, |limit| left.min(hours(limit) - age).max(0.0))
        });
        left.reduce(f64::max).unwrap_or(if node.jobs == 0 { 0.0 } else { tuning.unknown_hours })
    }
}

/// Those whose jobs ended last, as they are stored.
fn latest<K: Clone>(runs: &FxHashMap<K, Runs>) -> Vec<(K, Runs)> {
    let mut all: Vec<_> = runs.iter().filter(|(_, runs)| runs.last_end > Time::default()).collect();
    all.sort_by_key(|(_, runs)| Reverse(runs.last_end));
    all.into_iter().take(MOST_CLASSES).map(|(key, runs)| (key.clone(), runs.without_running())).collect()
}

/// Beyond the limit, drops the older half of those without running jobs.
fn forget_oldest<K: Eq + Hash>(runs: &mut FxHashMap<K, Runs>) {
    if runs.len() <= MOST_CLASSES {
        return;
    }
    let mut ends: Vec<Time> = runs.values().filter(|runs| runs.running == 0).map(|runs| runs.last_end).collect();
    if ends.len() > MOST_CLASSES / 2 {
        let middle = ends.len() / 2;
        let cut = *ends.select_nth_unstable(middle).1;
        runs.retain(|_, runs| runs.running > 0 || runs.last_end > cut);
    }
}
