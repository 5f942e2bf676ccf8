//! The figures of one replay, taken from the simulated world's own history.

use std::collections::BTreeMap;
use std::ops::Range;

use nodetide_planner::{JobReason, Money, Name, Resources, Rules, Time};
use nodetide_sim::{Ending, JobRun, NodeLife, Replay};
use serde::Serialize;

use super::steps::Steps;

#[derive(Debug, Serialize)]
pub struct Summary {
    pub max_nodes: Option<u32>,
    pub max_total_price: Option<Money>,
    pub jobs: usize,
    pub jobs_run: usize,
    /// From the first submit until the pool had shrunk again.
    pub span_s: f64,
    pub bill: Money,
    pub nodes_created: usize,
    pub node_hours: f64,
    /// The share of what the nodes offered that jobs held, from 0 to 1.
    #[serde(rename = "use")]
    pub used: Use,
    #[serde(flatten)]
    pub waits: Waits,
    pub peak_nodes: u64,
    pub peak_price: Money,
    /// Dearest first.
    pub sizes: Vec<SizeBill>,
    pub never_ran: Vec<NeverRan>,
    /// The replay was cut off with jobs that could run still waiting, or nodes still idle.
    pub stalled: bool,
}

#[derive(Debug, Serialize)]
pub struct Use {
    pub cpus: Option<f64>,
    pub memory: Option<f64>,
    pub gpus: Option<f64>,
}

#[derive(Debug, Serialize)]
pub struct Waits {
    pub mean_wait_s: f64,
    pub median_wait_s: f64,
    pub p95_wait_s: f64,
    pub max_wait_s: f64,
}

#[derive(Debug, Default, Serialize)]
pub struct SizeBill {
    pub size: Name,
    pub nodes: usize,
    pub node_hours: f64,
    pub bill: Money,
}

#[derive(Debug, Serialize)]
pub struct NeverRan {
    pub id: Name,
    pub reason: String,
}

impl Summary {
    pub fn of(replay: &Replay, rules: &Rules) -> Self {
        let (history, limits) = (&replay.history, rules.limits);
        let sizes = bills_by_size(replay, rules);
        let share = |part: fn(Resources) -> u32| {
            let area = |steps: Steps| steps.mean_within(&(replay.began..replay.ended));
            let offered = area(node_steps(replay, |node| part(node.size.capacity).into()));
            (offered > 0.0).then(|| area(job_steps(replay, part, running)) / offered)
        };
        let left = replay.left.queue.waiting.iter().zip(replay.left.reasons.iter());
        let left = left.map(|(job, reason)| NeverRan { id: job.id.clone(), reason: why_never_ran(reason) });
        let blocked = history.jobs.iter().filter(|job| job.submission.at == Time::NEVER).map(|job| NeverRan {
            id: job.submission.job.id.clone(),
            reason: "it comes after a job that never ran".into(),
        });
        Self {
            max_nodes: Some(limits.max_nodes).filter(|cap| *cap < u32::MAX),
            max_total_price: Some(limits.max_total_price).filter(|cap| *cap < Money::UNLIMITED),
            jobs: history.jobs.len(),
            jobs_run: history.jobs.iter().filter(|job| job.start.is_some()).count(),
            span_s: (replay.ended - replay.began).as_secs_f64(),
            bill: sizes.iter().map(|size| size.bill).sum(),
            nodes_created: history.nodes.len(),
            node_hours: sizes.iter().fold(0.0, |hours, size| hours + size.node_hours),
            used: Use {
                cpus: share(|all| all.millicpus),
                memory: share(|all| all.memory_mib),
                gpus: share(|all| all.gpus),
            },
            waits: Waits::of(&history.jobs),
            peak_nodes: node_steps(replay, |_| 1).peak(),
            peak_price: Money::from_billionths(price_steps(replay).peak()),
            sizes,
            never_ran: left.chain(blocked).collect(),
            stalled: replay.ending == Ending::Stalled,
        }
    }
}

impl Waits {
    fn of(jobs: &[JobRun]) -> Self {
        let mut waits: Vec<f64> = jobs.iter().filter_map(JobRun::wait).map(|wait| wait.as_secs_f64()).collect();
        waits.sort_unstable_by(f64::total_cmp);
        let quantile = |share: f64| {
            let place = share * waits.len().saturating_sub(1) as f64;
            let [below, above] = [place.floor(), place.ceil()].map(|at| waits.get(at as usize).copied().unwrap_or(0.0));
            below + (above - below) * place.fract()
        };
        Self {
            mean_wait_s: waits.iter().fold(0.0, |sum, wait| sum + wait) / waits.len().max(1) as f64,
            median_wait_s: quantile(0.5),
            p95_wait_s: quantile(0.95),
            max_wait_s: quantile(1.0),
        }
    }
}

fn bills_by_size(replay: &Replay, rules: &Rules) -> Vec<SizeBill> {
    let mut sizes: BTreeMap<(&Name, usize), SizeBill> = BTreeMap::new();
    for node in &replay.history.nodes {
        let lived = life(replay, node).end - node.created;
        let size = sizes
            .entry((&node.size.name, node.size.cloud))
            .or_insert(SizeBill { size: node.size.name.clone(), ..SizeBill::default() });
        size.nodes += 1;
        size.node_hours += lived.as_secs_f64() / 3600.0;
        size.bill += node.size.price.over(rules.clouds[node.size.cloud].billed(lived));
    }
    let mut sizes: Vec<_> = sizes.into_values().collect();
    sizes.sort_by_key(|size| std::cmp::Reverse(size.bill));
    sizes
}

fn life(replay: &Replay, node: &NodeLife) -> Range<Time> {
    node.created..node.destroyed.unwrap_or(replay.ended)
}

pub(super) fn running(job: &JobRun) -> Option<Range<Time>> {
    Some(job.start.as_ref()?.at..job.end()?)
}

pub(super) fn node_steps(replay: &Replay, amount: impl Fn(&NodeLife) -> u64) -> Steps {
    Steps::of(replay.history.nodes.iter().map(|node| (life(replay, node), amount(node))))
}

pub(super) fn price_steps(replay: &Replay) -> Steps {
    node_steps(replay, |node| node.size.price.billionths())
}

/// One `part` of what jobs need on all their nodes, each during its `span`.
pub(super) fn job_steps(
    replay: &Replay,
    part: fn(Resources) -> u32,
    span: fn(&JobRun) -> Option<Range<Time>>,
) -> Steps {
    Steps::of(replay.history.jobs.iter().filter_map(|job| {
        let shape = &job.submission.job.shape;
        Some((span(job)?, u64::from(part(shape.need)) * u64::from(shape.nodes)))
    }))
}

/// The reasons are those on an empty pool, and know nothing of a budget.
fn why_never_ran(reason: &JobReason) -> String {
    match reason.has_place() {
        true => {
            "sizes and caps allow it, yet nothing was bought, as when a budget cannot pay for its time limit".into()
        }
        false => reason.to_string(),
    }
}
