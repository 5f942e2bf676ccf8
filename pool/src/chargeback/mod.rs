//! What each running job costs. A node's whole price is shared among its jobs, each by its dominant resource.

mod shares;
mod submissions;

use std::collections::hash_map::Entry;
use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use nodetide_planner::{Money, Name, Planner, Queue, Running, Time, running_difference};
use rustc_hash::FxHashMap;

use self::shares::Shares;
pub use self::shares::dominant_share;
use self::submissions::Submissions;
use crate::billing::signed;
use crate::node::Node;
use crate::running_jobs::RunningJobs;
use crate::state::State;
use crate::{JobCharge, Settings, SpendBucket};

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
    shares: Shares,
    submissions: Submissions,
    /// What the runs have cost since they were last charged is of this day.
    day: Range<Time>,
    /// Of busy nodes whose jobs are not listed.
    unlisted: Tab,
    /// The queue and the pool's size when the rates were worked out.
    rated: Option<(Arc<Queue>, usize)>,
}

struct Run {
    /// Its day and cost are filled in for the journal.
    charge: JobCharge,
    tab: Tab,
    /// Its rows in the queue.
    parts: u32,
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
            if let Some(account) = &run.charge.run.job.account {
                let tab = self.of_accounts.entry(account.clone()).or_default();
                *tab = Tab { rate: tab.rate + run.tab.rate, owed: tab.owed + run.tab.owed_at(now), since: now };
            }
        }
    }
}

fn run_key(running: &Running) -> (Name, Time) {
    (running.job.id.clone(), running.started)
}

/// Takes in a change of the queue or of the pool. `planner` has seen the queue.
pub(crate) fn follow_queue(state: &mut State, planner: &Planner) {
    let busy = || state.ledger.nodes().filter(|node| node.jobs() > 0).map(Node::price);
    let unlisted = if state.running_jobs == RunningJobs::Unlisted { busy().sum() } else { Money::ZERO };
    let is_rated = |(queue, nodes): &(Arc<Queue>, usize)| {
        Arc::ptr_eq(queue, &state.queue) && *nodes == state.ledger.len() && unlisted == state.chargeback.unlisted.rate
    };
    if state.sources.queue.began.is_none() || state.chargeback.rated.as_ref().is_some_and(is_rated) {
        return;
    }
    let before = state.chargeback.rated.replace((state.queue.clone(), state.ledger.len()));
    if let Some((before, _)) = before {
        close_past_days(state);
        rate_runs(state, planner, &before, state.now);
    } else {
        // Of the jobs that ran while no daemon did, those that still run are known.
        let unseen_since = state.recorder.pool.shared_until;
        state.chargeback.day = state.settings.spend.calendar.day(unseen_since);
        rate_runs(state, planner, &Queue::default(), unseen_since.min(state.now));
        state.chargeback.add_up_accounts(state.now);
    }
    state.chargeback.unlisted.set_rate(unlisted, state.now);
    close_past_days(state);
}

/// The new rates hold from `since`, or from a job's start if that is later.
fn rate_runs(state: &mut State, planner: &Planner, before: &Queue, since: Time) {
    let State { chargeback, ledger, queue, settings: Settings { rules, .. }, now, .. } = state;
    let Chargeback { runs, of_accounts, shares, submissions, .. } = chargeback;
    let (ended, started) = running_difference(&before.running, &queue.running);
    submissions.follow(&before.waiting, &queue.waiting, *now);
    for &running in &started {
        let new = || {
            let first_node = running.on.iter().find_map(|name| ledger.find(name));
            let charge = JobCharge {
                run: running.clone(),
                submitted: submissions.take(running),
                partition: first_node.and_then(|node| ledger[node].record.partition.clone()),
                ended: None,
                day: Time::default(),
                cost: Money::ZERO,
            };
            Run { charge, tab: Tab { since: running.started.clamp(since, *now), ..Tab::default() }, parts: 0 }
        };
        runs.entry(run_key(running)).or_insert_with(new).parts += 1;
    }
    submissions.forget_departed(queue.waiting.len());
    shares.update(ended.iter().chain(&started).copied(), ledger, planner, rules, |running, old, new| {
        let Some(Run { charge, tab, .. }) = runs.get_mut(&run_key(running)) else { return };
        let of_account = charge.run.job.account.clone().map(|account| of_accounts.entry(account).or_default());
        of_account.into_iter().chain([tab]).for_each(|tab| tab.set_rate(tab.rate + new - old, since));
    });
    for running in ended {
        let Entry::Occupied(mut run) = runs.entry(run_key(running)) else { continue };
        run.get_mut().parts -= 1;
        if run.get().parts == 0 {
            run.get_mut().charge.ended = Some(*now);
            chargeback.ended.push(run.remove());
        }
    }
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

#[cfg(test)]
mod tests {
    use nodetide_planner::Resources;

    use super::*;
    use crate::fixtures::*;

    fn asking(id: &str, node: &str, cpus: u32, memory_mib: u32) -> Arc<Running> {
        let mut running = Arc::unwrap_or_clone(running(id, node, None));
        (running.job.shape.need, running.job.account) = (Resources::new(cpus, memory_mib, 0), Some("lab".into()));
        Arc::new(running)
    }

    fn pool_of(nodes: &[&str]) -> (State, Planner) {
        let mut state = state();
        nodes.iter().for_each(|name| _ = ready(&mut state, name));
        let planner = planner(&state);
        (state, planner)
    }

    /// Of each job by its id, and last of their account.
    fn rates_after((state, planner): &mut (State, Planner), running: &[Arc<Running>]) -> Vec<Money> {
        state.sources.queue.take_in(state.now);
        state.queue = Arc::new(Queue { waiting: Vec::new(), running: running.to_vec() });
        planner.observe_queue(state.queue.clone(), state.now);
        follow_queue(state, planner);
        let mut runs: Vec<_> = state.chargeback.runs.iter().map(|(key, run)| (key, run.tab.rate)).collect();
        runs.sort();
        let of_account = state.chargeback.of_accounts.values().map(|tab| tab.rate).sum();
        runs.into_iter().map(|(_, rate)| rate).chain([of_account]).collect()
    }

    #[test]
    fn a_node_is_shared_by_each_jobs_dominant_resource() {
        let (mut pool, quarter) = (pool_of(&["a"]), money(1).over(HOUR / 4));
        pool.0.settings.rules.sizes[0].capacity = Resources::new(8, 8000, 0);
        let jobs = [asking("1", "a", 1, 6000), asking("2", "a", 2, 100), asking("3", "b", 1, 1)];
        assert_eq!(rates_after(&mut pool, &jobs), [3, 1, 0, 4].map(|count| quarter * count));
        ready(&mut pool.0, "b");
        assert_eq!(rates_after(&mut pool, &jobs[1..]), [1, 1, 2].map(money));
    }

    #[test]
    fn rates_that_followed_many_listings_are_those_of_the_last_one_alone() {
        let pool = || pool_of(&["a", "b", "c"]);
        let (mut random, mut followed, mut jobs) = (fastrand::Rng::with_seed(1), pool(), Vec::new());
        for step in 0..500 {
            jobs.retain(|_| random.u8(..5) > 0);
            for _ in 0..random.u8(..5) {
                let node = ["a", "b", "c", "foreign"][random.usize(..4)];
                jobs.push(asking(&random.u8(..6).to_string(), node, random.u32(1..3), 0));
            }
            if random.bool() {
                random.shuffle(&mut jobs);
            }
            assert_eq!(rates_after(&mut followed, &jobs), rates_after(&mut pool(), &jobs), "{step}");
        }
    }
}
