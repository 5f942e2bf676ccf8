//! Where a replay's bill went: by size, by day, and by who submitted the jobs.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::ops::Range;

use nodetide_planner::{Job, Money, Name, Resources, Time};
use nodetide_pool::{Calendar, Per, Settings};
use nodetide_sim::{JobRun, NodeLife, Replay};
use serde::Serialize;

use super::format::zoned;
use crate::trace::Trace;

/// Each list but those of time has the dearest first.
#[derive(Debug, Serialize)]
pub struct Costs {
    pub sizes: Vec<SizeBill>,
    /// Named by date, or `day 1` and on if the trace has no dates.
    pub by_day: Vec<Share>,
    /// Empty if the trace has no dates.
    pub by_month: Vec<Share>,
    /// With `without_jobs`, each of these two adds up to the bill. Jobs that name none are under an empty name.
    pub by_group: Vec<Share>,
    pub by_account: Vec<Share>,
    /// Of the nodes on which no job finished.
    pub without_jobs: Money,
    /// From the start of the first day to the end of the last.
    #[serde(skip)]
    pub days: Range<Time>,
}

#[derive(Debug, Default, Serialize)]
pub struct SizeBill {
    pub size: Name,
    pub cloud: Name,
    pub nodes: usize,
    pub node_hours: f64,
    pub bill: Money,
}

#[derive(Debug, Serialize)]
pub struct Share {
    pub name: Name,
    pub bill: Money,
}

pub fn life(replay: &Replay, node: &NodeLife) -> Range<Time> {
    node.created..node.destroyed.unwrap_or(replay.ended)
}

pub fn bill_of(replay: &Replay, node: &NodeLife, settings: &Settings) -> Money {
    node.size.price.over(settings.rules.clouds[node.size.cloud].billed(life(replay, node).end - node.created))
}

pub fn part_of(amount: Money, share: f64) -> Money {
    Money::from_billionths((amount.billionths() as f64 * share).round() as u64)
}

impl Costs {
    pub fn of(replay: &Replay, settings: &Settings, trace: &Trace) -> Self {
        let (nodes, zone) = (&replay.history.nodes, &settings.spend.calendar.time_zone);
        let bills: Vec<Money> = nodes.iter().map(|node| bill_of(replay, node, settings)).collect();
        let (midnights, daily) = by_day(replay, &bills, &Calendar { per: Per::Day, time_zone: zone.clone() });
        let dated = |format: &str| {
            let mut bills: BTreeMap<Name, Money> = BTreeMap::new();
            for (start, bill) in midnights.iter().zip(&daily).filter(|_| trace.is_dated) {
                *bills.entry(zoned(*start, zone).strftime(format).to_string().into()).or_default() += *bill;
            }
            bills.into_iter().map(|(name, bill)| Share { name, bill }).collect()
        };
        let numbered = |(day, &bill)| Share { name: format!("day {day}").into(), bill };
        let (of_jobs, without_jobs) = by_job(replay, &bills);
        Self {
            sizes: by_size(replay, &bills, settings),
            by_day: if trace.is_dated { dated("%F") } else { (1..).zip(&daily).map(numbered).collect() },
            by_month: dated("%Y-%m"),
            by_group: by_name(replay, &of_jobs, |job| &job.group),
            by_account: by_name(replay, &of_jobs, |job| &job.account),
            without_jobs,
            days: midnights[0]..midnights[daily.len()],
        }
    }
}

fn by_size(replay: &Replay, bills: &[Money], settings: &Settings) -> Vec<SizeBill> {
    let mut sizes: BTreeMap<(&Name, usize), SizeBill> = BTreeMap::new();
    for (node, bill) in replay.history.nodes.iter().zip(bills) {
        let size = sizes.entry((&node.size.name, node.size.cloud)).or_insert_with(|| {
            let cloud = settings.rules.clouds[node.size.cloud].name.clone();
            SizeBill { size: node.size.name.clone(), cloud, ..SizeBill::default() }
        });
        size.nodes += 1;
        size.node_hours += (life(replay, node).end - node.created).as_secs_f64() / 3600.0;
        size.bill += *bill;
    }
    let mut sizes: Vec<_> = sizes.into_values().collect();
    sizes.sort_by_key(|size| Reverse(size.bill));
    sizes
}

/// The midnights around the replay, and the bill between each two.
fn by_day(replay: &Replay, bills: &[Money], calendar: &Calendar) -> (Vec<Time>, Vec<Money>) {
    let first = calendar.period(replay.began);
    let later =
        std::iter::successors(Some(first.end), |&last| (last <= replay.ended).then(|| calendar.period(last).end));
    let midnights: Vec<Time> = [first.start].into_iter().chain(later).collect();
    let mut daily = vec![Money::ZERO; midnights.len() - 1];
    for (node, &bill) in replay.history.nodes.iter().zip(bills) {
        let (life, mut paid) = (life(replay, node), Money::ZERO);
        for day in midnights.partition_point(|&midnight| midnight <= life.start) - 1..daily.len() {
            let (end, length) = (midnights[day + 1], life.end - life.start);
            let due = if end < life.end { part_of(bill, (end - life.start).div_duration_f64(length)) } else { bill };
            daily[day] += due - std::mem::replace(&mut paid, due);
            if end >= life.end {
                break;
            }
        }
    }
    (midnights, daily)
}

/// A node's whole bill is shared among its jobs, by their time and by the largest part of it that each held.
fn by_job(replay: &Replay, bills: &[Money]) -> (Vec<Money>, Money) {
    let history = &replay.history;
    let hosts = |job| JobRun::hosts(job).iter().copied();
    let weight = |job: &JobRun, node: usize| {
        let (need, capacity) = (job.submission.job.shape.need, history.nodes[node].size.capacity);
        let parts: [fn(Resources) -> u32; 3] = [|all| all.millicpus, |all| all.memory_mib, |all| all.gpus];
        let largest = parts.map(|part| f64::from(part(need)) / f64::from(part(capacity).max(1)));
        largest.into_iter().fold(0.0, f64::max) * job.submission.run.as_secs_f64().max(1.0)
    };
    let mut totals = vec![0.0; bills.len()];
    history.jobs.iter().for_each(|job| hosts(job).for_each(|node| totals[node] += weight(job, node)));
    let cost = |job| hosts(job).map(|node| part_of(bills[node], weight(job, node) / totals[node])).sum();
    let unused = bills.iter().zip(&totals).filter(|(_, total)| **total == 0.0).map(|(bill, _)| *bill);
    (history.jobs.iter().map(cost).collect(), unused.sum())
}

fn by_name(replay: &Replay, of_jobs: &[Money], name: fn(&Job) -> &Option<Name>) -> Vec<Share> {
    let mut bills: BTreeMap<&str, Money> = BTreeMap::new();
    for (job, bill) in replay.history.jobs.iter().zip(of_jobs).filter(|(job, _)| job.start.is_some()) {
        *bills.entry(name(&job.submission.job).as_deref().unwrap_or_default()).or_default() += *bill;
    }
    let mut shares: Vec<Share> = bills.into_iter().map(|(name, bill)| Share { name: name.into(), bill }).collect();
    shares.sort_by_key(|share| Reverse(share.bill));
    shares
}
