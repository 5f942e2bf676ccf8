//! The figures of one replay, taken from the simulated world's own history.

use std::time::Duration;

use nodetide_planner::{Job, JobReason, Limits, Money, Name, PARTITION_FEATURE, Resources, Time};
use nodetide_pool::{Payer, Settings};
use nodetide_sim::{Ending, JobRun, NodeLife, Replay};
use serde::Serialize;

use super::costs::{Costs, bill_of, life, part_of};
use super::steps::Steps;
use crate::trace::{Assumptions, Trace};

/// A twelfth of a year.
const MONTH: Duration = Duration::from_secs(2_629_800);
/// A shorter history says too little about a month.
const SHORTEST_FOR_A_MONTH: Duration = Duration::from_hours(24);

#[derive(Debug, Serialize)]
pub struct Summary {
    pub max_nodes: Option<u32>,
    pub max_total_price: Option<Money>,
    pub jobs: usize,
    pub jobs_run: usize,
    /// From the first submit until the pool had shrunk again.
    pub span_s: f64,
    pub bill: Money,
    /// `None` for a history of less than a day, and for a pipeline's run.
    pub per_month: Option<Money>,
    /// The time over which the bill would fall due if such work kept coming.
    #[serde(skip)]
    pub paid_span_s: f64,
    pub coverage: Coverage,
    pub nodes_created: usize,
    pub node_hours: f64,
    /// The share of what the nodes offered that jobs held, from 0 to 1.
    #[serde(rename = "use")]
    pub used: Use,
    #[serde(flatten)]
    pub waits: Waits,
    pub peak_nodes: u64,
    pub peak_price: Money,
    #[serde(flatten)]
    pub costs: Costs,
    /// In the config's order.
    pub by_partition: Vec<PartitionSummary>,
    pub evictions: usize,
    /// How often a job lost its node and began again.
    pub restarts: u64,
    pub never_ran: Vec<NeverRan>,
    /// The replay was cut off with jobs that could run still waiting, or nodes still idle.
    pub stalled: bool,
}

#[derive(Debug, Serialize)]
pub struct PartitionSummary {
    pub name: Name,
    pub bill: Money,
    pub jobs_run: usize,
    /// `None` if no job ran there.
    pub waits: Option<Waits>,
    pub peak_nodes: u64,
    pub peak_price: Money,
    pub max_nodes: Option<u32>,
    pub max_total_price: Option<Money>,
}

impl PartitionSummary {
    fn of(replay: &Replay, settings: &Settings, place: usize) -> Self {
        let (history, partition) = (&replay.history, &settings.rules.partitions[place]);
        let is_own = |node: &NodeLife| node.size.partition == Some(place);
        let peak =
            |amount: fn(&NodeLife) -> u64| node_steps(replay, |node| if is_own(node) { amount(node) } else { 0 });
        let jobs =
            history.jobs.iter().filter(|job| job.hosts().first().is_some_and(|&node| is_own(&history.nodes[node])));
        let (jobs_run, (max_nodes, max_total_price)) = (jobs.clone().count(), caps(partition.limits));
        Self {
            name: partition.name.clone(),
            bill: history.nodes.iter().filter(|node| is_own(node)).map(|node| bill_of(replay, node, settings)).sum(),
            jobs_run,
            waits: (jobs_run > 0).then(|| Waits::of(jobs)),
            peak_nodes: peak(|_| 1).peak(),
            peak_price: Money::from_billionths(peak(|node| node.size.price.billionths()).peak()),
            max_nodes,
            max_total_price,
        }
    }
}

fn caps(limits: Limits) -> (Option<u32>, Option<Money>) {
    (
        Some(limits.max_nodes).filter(|cap| *cap < u32::MAX),
        Some(limits.max_total_price).filter(|cap| *cap < Money::UNLIMITED),
    )
}

/// The most that the pool held at once.
#[derive(Debug)]
pub struct Peaks {
    pub nodes: u64,
    pub price: Money,
}

impl Peaks {
    pub fn of(replay: &Replay) -> Self {
        Self { nodes: node_steps(replay, |_| 1).peak(), price: Money::from_billionths(price_steps(replay).peak()) }
    }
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

/// How much of the history the figures miss or guess at, in shares from 0 to 1.
#[derive(Debug, Serialize)]
pub struct Coverage {
    pub cpu_hours_not_run: f64,
    pub gpu_hours_not_run: f64,
    /// Of the file's jobs, those whose rows could not be used.
    pub rows_lost: f64,
    /// Of the jobs.
    pub memory_assumed: f64,
}

#[derive(Debug, Serialize)]
pub struct NeverRan {
    pub id: Name,
    pub reason: String,
}

impl Summary {
    pub fn of(replay: &Replay, settings: &Settings, trace: &Trace) -> Self {
        let (history, (max_nodes, max_total_price)) = (&replay.history, caps(settings.rules.limits));
        let (costs, peaks) = (Costs::of(replay, settings, trace), Peaks::of(replay));
        let (bill, paid_span) = (costs.sizes.iter().map(|size| size.bill).sum(), paid_span(trace));
        let is_recurring = paid_span >= SHORTEST_FOR_A_MONTH && trace.dependencies.is_empty();
        let share = |part: fn(Resources) -> u32| {
            let area = |steps: Steps| steps.mean_within(&(replay.began..replay.ended));
            let offered = area(node_steps(replay, |node| part(node.size.capacity).into()));
            (offered > 0.0).then(|| area(job_steps(replay, part)) / offered)
        };
        let left = replay.left.queue.waiting.iter().zip(replay.left.reasons.iter());
        let left =
            left.map(|(job, reason)| NeverRan { id: job.id.clone(), reason: why_never_ran(job, reason, settings) });
        let blocked = history.jobs.iter().filter(|job| job.submission.at == Time::NEVER).map(|job| NeverRan {
            id: job.submission.job.id.clone(),
            reason: "it comes after a job that never ran".into(),
        });
        Self {
            max_nodes,
            max_total_price,
            jobs: history.jobs.len(),
            jobs_run: history.jobs.iter().filter(|job| job.start.is_some()).count(),
            span_s: (replay.ended - replay.began).as_secs_f64(),
            bill,
            per_month: is_recurring.then(|| part_of(bill, MONTH.div_duration_f64(paid_span))),
            paid_span_s: paid_span.as_secs_f64(),
            coverage: Coverage::of(&history.jobs, trace),
            nodes_created: history.nodes.len(),
            node_hours: costs.sizes.iter().fold(0.0, |hours, size| hours + size.node_hours),
            used: Use {
                cpus: share(|all| all.millicpus),
                memory: share(|all| all.memory_mib),
                gpus: share(|all| all.gpus),
            },
            waits: Waits::of(history.jobs.iter()),
            peak_nodes: peaks.nodes,
            peak_price: peaks.price,
            costs,
            by_partition: (0..settings.rules.partitions.len())
                .map(|place| PartitionSummary::of(replay, settings, place))
                .collect(),
            evictions: history.evictions,
            restarts: history.jobs.iter().map(|job| u64::from(job.kills)).sum(),
            never_ran: left.chain(blocked).collect(),
            stalled: replay.ending == Ending::Stalled,
        }
    }

    /// By what share of `other`'s bill this one is lower. A bill that is lower because jobs never ran is no saving.
    pub fn saving_over(&self, other: &Self) -> Option<f64> {
        let is_same_work = self.never_ran.iter().map(|job| &job.id).eq(other.never_ran.iter().map(|job| &job.id));
        (is_same_work && other.bill > Money::ZERO).then(|| 1.0 - self.bill.as_f64() / other.bill.as_f64())
    }
}

/// From the first submit to the last: if such work kept coming, the next jobs would arrive while the last ones run.
fn paid_span(trace: &Trace) -> Duration {
    trace.jobs[trace.jobs.len() - 1].at - trace.jobs[0].at
}

impl Coverage {
    fn of(jobs: &[JobRun], trace: &Trace) -> Self {
        let not_run = |part: fn(Resources) -> u32| {
            let work = |job: &JobRun| {
                let shape = &job.submission.job.shape;
                f64::from(part(shape.need)) * f64::from(shape.nodes) * job.submission.run.as_secs_f64().max(1.0)
            };
            let missing = jobs.iter().filter(|job| job.start.is_none()).fold(0.0, |sum, job| sum + work(job));
            missing / jobs.iter().map(work).sum::<f64>().max(1.0)
        };
        Self {
            cpu_hours_not_run: not_run(|all| all.millicpus),
            gpu_hours_not_run: not_run(|all| all.gpus),
            rows_lost: trace.lost_rows as f64 / (trace.lost_rows + jobs.len()) as f64,
            memory_assumed: trace.assumed.rows_with(Assumptions::NO_MEMORY) as f64 / jobs.len() as f64,
        }
    }
}

impl Waits {
    fn of<'a>(jobs: impl Iterator<Item = &'a JobRun>) -> Self {
        let mut waits: Vec<f64> = jobs.filter_map(JobRun::wait).map(|wait| wait.as_secs_f64()).collect();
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

pub(super) fn node_steps(replay: &Replay, amount: impl Fn(&NodeLife) -> u64) -> Steps {
    Steps::of(replay.history.nodes.iter().map(|node| (life(replay, node), amount(node))))
}

pub(super) fn price_steps(replay: &Replay) -> Steps {
    node_steps(replay, |node| node.size.price.billionths())
}

/// One `part` of what running jobs hold on all their nodes.
pub(super) fn job_steps(replay: &Replay, part: fn(Resources) -> u32) -> Steps {
    Steps::of(replay.history.jobs.iter().filter_map(|job| {
        let shape = &job.submission.job.shape;
        Some((job.start.as_ref()?.at..job.end()?, u64::from(part(shape.need)) * u64::from(shape.nodes)))
    }))
}

/// `reason` is the one on an empty pool, where only a job that can never run has a reason of its own.
fn why_never_ran(job: &Job, reason: &JobReason, Settings { spend, rules, .. }: &Settings) -> String {
    if reason.is_hopeless() {
        return reason.to_string();
    }
    let pays = |payer: &Payer| match payer {
        Payer::Account(name) => job.account.as_ref() == Some(name),
        Payer::Partition(name) => {
            let feature = format!("{PARTITION_FEATURE}{name}");
            rules.sizes.iter().any(|size| size.has_feature(&feature) && size.fits(&job.shape))
        }
    };
    let of_teams = spend.teams.iter().filter(|team| pays(&team.payer));
    let of_teams = of_teams.map(|team| format!("{}'s budget of {} a {}", team.payer, team.budget.amount, team.per));
    let of_pool = spend.budget.map(|budget| format!("the budget of {} a {}", budget.amount, spend.calendar.per));
    match of_teams.chain(of_pool).collect::<Vec<_>>().join(" or ") {
        budgets if budgets.is_empty() => "sizes and caps allow it, yet it still waited when the replay ended".into(),
        budgets => format!("{budgets} did not pay for it and its time limit, even when a new period began"),
    }
}
