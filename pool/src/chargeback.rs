//! What each running job costs. A node's whole price is shared among its jobs, each by its dominant resource.

use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use nodetide_planner::{Money, Name, Queue, Resources, Rules, Running, Time};
use rustc_hash::FxHashMap;
use slotmap::SecondaryMap;

use crate::billing::signed;
use crate::ledger::Ledger;
use crate::node::{Node, NodeId};
use crate::running_jobs::RunningJobs;
use crate::state::State;
use crate::{JobCharge, Settings, SpendBucket};

/// Shares of a node are counted in so many parts.
const PARTS: f64 = 1e9;
/// The group and the account that pay for busy nodes while the scheduler lists no running jobs.
const NOT_KNOWN: &str = "(not known)";

#[derive(Default)]
pub(crate) struct Chargeback {
    /// By id and start. The parts of one job are one run.
    runs: FxHashMap<(Name, Time), Run>,
    /// They are charged when the nodes next are, so that the jobs' costs never run ahead of the bill.
    ended: Vec<Run>,
    /// The tabs of each account's runs together, which every round asks for.
    of_accounts: FxHashMap<Name, Tab>,
    /// When each waiting job was first listed. It may still hold some that wait no more.
    waiting_since: FxHashMap<Name, Time>,
    /// What the runs have cost since they were last charged is of this day.
    day: Range<Time>,
    /// Of busy nodes whose jobs are not listed.
    unlisted: Tab,
    /// The queue's last change, the pool's size and the price for `unlisted` when the rates were worked out.
    rated: Option<(Time, usize, Money)>,
}

struct Run {
    /// Its day and cost are filled in for the journal.
    charge: JobCharge,
    account: Option<Name>,
    tab: Tab,
    is_listed: bool,
}

/// What has been run up and not charged yet.
#[derive(Default)]
struct Tab {
    /// Per hour.
    rate: Money,
    owed: Money,
    /// `owed` counts up to here.
    since: Time,
}

impl Tab {
    fn owed_at(&self, time: Time) -> Money {
        self.owed + self.rate.over(time - self.since)
    }

    fn set_rate(&mut self, rate: Money, time: Time) {
        *self = Self { rate, owed: self.owed_at(time), since: self.since.max(time) };
    }

    fn take(&mut self, until: Time) -> Money {
        self.set_rate(self.rate, until);
        std::mem::take(&mut self.owed)
    }
}

impl Chargeback {
    pub fn has_ended_jobs(&self) -> bool {
        !self.ended.is_empty()
    }

    pub fn len(&self) -> usize {
        self.runs.len()
    }

    /// What accounts have run up to `now` and not been charged yet.
    pub fn owed(&self, now: Time) -> impl Iterator<Item = (&Name, Money)> {
        self.of_accounts.iter().map(move |(account, tab)| (account, tab.owed_at(now)))
    }

    /// After the runs' tabs have changed.
    fn add_up_accounts(&mut self, now: Time) {
        self.of_accounts.clear();
        for run in self.runs.values().chain(&self.ended) {
            if let Some(account) = &run.account {
                let tab = self.of_accounts.entry(account.clone()).or_default();
                *tab = Tab { rate: tab.rate + run.tab.rate, owed: tab.owed + run.tab.owed_at(now), since: now };
            }
        }
    }

    fn note_waiting(&mut self, queue: &Queue, now: Time) {
        for job in &queue.waiting {
            self.waiting_since.entry(job.id.clone()).or_insert(now);
        }
        if self.waiting_since.len() > queue.waiting.len() * 2 {
            let since = |id: &Name| (id.clone(), self.waiting_since[id]);
            self.waiting_since = queue.waiting.iter().map(|job| since(&job.id)).collect();
        }
    }

    /// The task `7_3` waited as a part of the array `7`.
    fn take_submission(&mut self, running: &Running) -> Time {
        let id = &running.job.id;
        let seen = self.waiting_since.remove(id).or_else(|| self.waiting_since.get(id.split_once('_')?.0).copied());
        seen.map_or(running.started, |seen| seen.min(running.started))
    }
}

/// Takes in a change of the queue or of the pool.
pub(crate) fn follow_queue(state: &mut State) {
    let busy = || state.ledger.nodes().filter(|node| node.jobs() > 0).map(Node::price);
    let unlisted = if state.running_jobs == RunningJobs::Unlisted { busy().sum() } else { Money::ZERO };
    let basis = Some((state.sources.queue_changed, state.ledger.len(), unlisted));
    if state.sources.queue.began.is_none() || state.chargeback.rated == basis {
        return;
    }
    let is_first = state.chargeback.rated.is_none();
    // Of the jobs that ran while no daemon did, those that still run are known.
    let unseen_since = if is_first { state.recorder.pool.shared_until } else { state.now };
    if is_first {
        state.chargeback.day = state.settings.spend.calendar.day(unseen_since);
    } else {
        close_past_days(state);
    }
    let State { chargeback, ledger, queue, settings: Settings { rules, .. }, now, .. } = state;
    chargeback.unlisted.set_rate(unlisted, *now);
    for run in chargeback.runs.values_mut() {
        run.tab.set_rate(Money::ZERO, *now);
        run.is_listed = false;
    }
    for (running, rate) in queue.running.iter().zip(job_prices(ledger, rules, &queue.running)) {
        let key = (running.job.id.clone(), running.started);
        if let Some(run) = chargeback.runs.get_mut(&key) {
            (run.tab.rate, run.is_listed) = (run.tab.rate + rate, true);
            continue;
        }
        let first_node = running.on.iter().find_map(|name| ledger.find(name));
        let charge = JobCharge {
            run: running.clone(),
            submitted: chargeback.take_submission(running),
            partition: first_node.and_then(|node| ledger[node].record.partition.clone()),
            ended: None,
            day: Time::default(),
            cost: Money::ZERO,
        };
        let since = unseen_since.max(running.started).min(*now);
        chargeback.runs.insert(
            key,
            Run {
                charge,
                account: running.job.account.clone(),
                tab: Tab { rate, owed: Money::ZERO, since },
                is_listed: true,
            },
        );
    }
    for (_, mut run) in chargeback.runs.extract_if(|_, run| !run.is_listed) {
        run.charge.ended = Some(*now);
        chargeback.ended.push(run);
    }
    chargeback.note_waiting(queue, *now);
    chargeback.add_up_accounts(*now);
    chargeback.rated = basis;
    close_past_days(state);
}

/// Charges every job up to now.
pub(crate) fn book(state: &mut State) {
    if state.chargeback.rated.is_some() {
        close_past_days(state);
        charge_until(state, state.now);
    }
}

fn close_past_days(state: &mut State) {
    while state.now >= state.chargeback.day.end {
        let midnight = state.chargeback.day.end;
        charge_until(state, midnight);
        let is_quiet = state.chargeback.runs.is_empty() && state.chargeback.unlisted.rate == Money::ZERO;
        let next = if is_quiet { state.now } else { midnight };
        let day = state.settings.spend.calendar.day(next);
        // Beyond the calendar's last year, days no longer follow each other.
        state.chargeback.day = day.start..if day.end > next { day.end } else { Time::NEVER };
    }
}

fn charge_until(State { chargeback, billing, recorder, now, .. }: &mut State, until: Time) {
    let (day, mut ended) = (chargeback.day.start, std::mem::take(&mut chargeback.ended));
    for run in chargeback.runs.values_mut().chain(&mut ended) {
        let (cost, job) = (run.tab.take(until), &run.charge.run.job);
        if cost > Money::ZERO || run.charge.ended.is_some() {
            recorder.charge(day, SpendBucket::Group(job.group.clone()), signed(cost));
            billing.charge_share(day, SpendBucket::Account(job.account.clone()), signed(cost), recorder);
            recorder.charge_job(JobCharge { day, cost, ..run.charge.clone() });
        }
    }
    chargeback.add_up_accounts(*now);
    let unlisted = signed(chargeback.unlisted.take(until));
    recorder.charge(day, SpendBucket::Group(Some(NOT_KNOWN.into())), unlisted);
    recorder.charge(day, SpendBucket::Account(Some(NOT_KNOWN.into())), unlisted);
    recorder.pool.shared_until = until;
}

/// How soon after the last booking jobs that have ended are booked. A large pool is costly to book.
pub(crate) fn gap_after_an_end(state: &State) -> Duration {
    Duration::from_millis(500 + 5 * (state.ledger.len() + state.chargeback.len()) as u64)
}

/// What each job costs per hour.
fn job_prices(ledger: &Ledger, rules: &Rules, jobs: &[Arc<Running>]) -> Vec<Money> {
    let mut seats = Vec::with_capacity(jobs.len());
    let mut loads: SecondaryMap<NodeId, u128> = ledger.iter().map(|(id, _)| (id, 0)).collect();
    for (job, running) in jobs.iter().enumerate() {
        for node in running.on.iter().filter_map(|name| ledger.find(name)) {
            let weight = u128::from(dominant_share(running.job.shape.need, capacity(&ledger[node], rules)));
            loads[node] += weight;
            seats.push((job, node, weight));
        }
    }
    let mut prices = vec![Money::ZERO; jobs.len()];
    for (job, node, weight) in seats {
        let price = u128::from(ledger[node].price().billionths());
        prices[job] += Money::from_billionths((price * weight / loads[node]) as u64);
    }
    prices
}

fn capacity(node: &Node, rules: &Rules) -> Option<Resources> {
    node.size.map(|size| rules.sizes[size].capacity).or(node.in_cluster.allocatable)
}

/// A job's weight among the jobs of one node: the largest share that it takes of the CPUs, the memory or the GPUs.
/// Where the node's capacity is not known, CPUs alone decide.
pub fn dominant_share(need: Resources, capacity: Option<Resources>) -> u64 {
    let of = |capacity: Resources| (capacity.share_taken(capacity - need) * PARTS) as u64;
    capacity.map_or(need.millicpus.into(), of).max(1)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fixtures::*;

    #[test]
    fn a_node_is_shared_by_each_jobs_dominant_resource() {
        let mut state = state();
        state.settings.rules.sizes[0].capacity = Resources::new(8, 8000, 0);
        ready(&mut state, "a");
        let asking = |id, node, cpus, memory_mib| {
            let mut running = Arc::unwrap_or_clone(running(id, node, None));
            running.job.shape.need = Resources::new(cpus, memory_mib, 0);
            Arc::new(running)
        };
        let jobs = [asking("1", "a", 1, 6000), asking("2", "a", 2, 100), asking("3", "foreign", 1, 1)];
        let quarter = money(1).over(HOUR / 4);
        assert_eq!(job_prices(&state.ledger, &state.settings.rules, &jobs), [quarter * 3, quarter, Money::ZERO]);
    }
}
