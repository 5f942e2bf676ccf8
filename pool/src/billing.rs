//! Spend: each node's cost is charged to its size, day by day, and shared out among the groups of its jobs.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use nodetide_planner::{CloudTerms, Money, Name, Running, Time};
use rustc_hash::FxHashMap;
use slotmap::SecondaryMap;

use crate::ledger::Ledger;
use crate::node::{Node, NodeId};
use crate::recorder::Recorder;
use crate::running_jobs::RunningJobs;
use crate::state::State;
use crate::{Settings, SpendBucket, is_day_within};

/// The journal's spend is at most this far behind while rounds happen. Booking never causes a round.
pub(crate) const BOOKING_GAP: Duration = Duration::from_mins(1);

/// Is charged for busy nodes while the scheduler lists no running jobs.
const UNKNOWN_GROUP: &str = "(not known)";

pub(crate) struct Billing {
    /// The budget's, or without one the month.
    pub period: Range<Time>,
    /// Billionths charged to sizes, by the start of the day.
    days: BTreeMap<Time, i64>,
    /// What each group's jobs cost per hour.
    rates: FxHashMap<Option<Name>, Money>,
    /// The queue's last change and the pool's size when `rates` was worked out, and the busy nodes if no job is listed.
    rated: Option<(Time, usize, Option<usize>)>,
    started: Time,
    /// Since `started`.
    spent_on_gone: Money,
}

/// One instance's bill. A billing period is charged as it begins.
pub(crate) struct Meter<'a> {
    from: Time,
    price: Money,
    terms: &'a CloudTerms,
}

impl<'a> Meter<'a> {
    /// A node whose create is not answered may be billed from its request.
    pub fn of(node: &Node, settings: &'a Settings) -> Self {
        let from = node.record.billed_from.unwrap_or(node.record.created);
        Self { from, price: node.price(), terms: &settings.rules.clouds[node.cloud] }
    }

    pub fn at(&self, time: Time) -> Money {
        if time > self.from { self.price.over(self.terms.billed(time - self.from)) } else { Money::ZERO }
    }

    fn between(&self, span: Range<Time>) -> Money {
        self.at(span.end) - self.at(span.start)
    }
}

fn signed(amount: Money) -> i64 {
    amount.billionths().try_into().unwrap_or(i64::MAX)
}

impl Billing {
    pub fn new(settings: &Settings, days: Vec<(Time, i64)>, now: Time) -> Self {
        Self {
            period: settings.spend.calendar.period(now),
            days: days.into_iter().collect(),
            rates: FxHashMap::default(),
            rated: None,
            started: now,
            spent_on_gone: Money::ZERO,
        }
    }

    pub fn book(&mut self, ledger: &Ledger, settings: &Settings, recorder: &mut Recorder, now: Time) {
        let (old, new) = (recorder.pool.booked_until, now.max(recorder.pool.booked_until));
        ledger.nodes().for_each(|node| self.charge(node, node.record.billed_from, [old, new], settings, recorder));
        recorder.pool.booked_until = new;
        if self.rated.is_some() {
            self.charge_groups(settings, recorder, now);
        }
        recorder.write_charges_soon();
        self.period = settings.spend.calendar.period(now);
        // A reload may make the period longer.
        self.days = self.days.split_off(&(self.period.start - Duration::from_hours(31 * 24)));
    }

    /// Starts a node's bill, or corrects a start that was `old`.
    pub fn move_start(&mut self, node: &Node, old: Option<Time>, settings: &Settings, recorder: &mut Recorder) {
        let booked_until = recorder.pool.booked_until;
        self.charge(node, old, [booked_until, Time::default()], settings, recorder);
        self.charge(node, node.record.billed_from, [Time::default(), booked_until], settings, recorder);
    }

    pub fn close(&mut self, node: &Node, end: Time, settings: &Settings, recorder: &mut Recorder) {
        let meter = Meter::of(node, settings);
        let end = end.max(meter.from.just_after());
        self.spent_on_gone += meter.between(self.started..end);
        self.charge(node, node.record.billed_from, [recorder.pool.booked_until, end], settings, recorder);
    }

    /// Moves the point up to which a bill that starts at `from` is charged. Moving it back takes charges back.
    fn charge(
        &mut self,
        node: &Node,
        from: Option<Time>,
        [old, new]: [Time; 2],
        settings: &Settings,
        recorder: &mut Recorder,
    ) {
        let Some(from) = from else { return };
        let meter = Meter { from, ..Meter::of(node, settings) };
        for (day, part) in settings.spend.calendar.days(old.min(new).max(from)..old.max(new)) {
            let amount = signed(meter.between(part)) * if new < old { -1 } else { 1 };
            let total = self.days.entry(day).or_default();
            *total = total.saturating_add(amount);
            let bucket = SpendBucket::Size { cloud: node.record.cloud.clone(), size: node.record.size.clone() };
            recorder.charge(day, bucket, amount);
        }
    }

    fn charge_groups(&self, settings: &Settings, recorder: &mut Recorder, now: Time) {
        let since = std::mem::replace(&mut recorder.pool.shared_until, now);
        for (day, part) in settings.spend.calendar.days(since..now) {
            for (group, rate) in &self.rates {
                recorder.charge(day, SpendBucket::Group(group.clone()), signed(rate.over(part.end - part.start)));
            }
        }
    }
}

/// Books what is due, at the start of each round.
pub(crate) fn keep_up(state: &mut State) {
    let keeps_history = state.recorder.keeps_history();
    let is_due = keeps_history && state.now >= state.recorder.pool.booked_until + BOOKING_GAP;
    if is_due || state.now >= state.billing.period.end {
        state.book();
    }
    if !keeps_history || state.sources.queue.began.is_none() {
        return;
    }
    let is_unlisted = state.running_jobs == RunningJobs::Unlisted;
    let busy = is_unlisted.then(|| state.ledger.nodes().filter(|node| node.jobs() > 0).count());
    let basis = Some((state.sources.queue_changed, state.ledger.len(), busy));
    if state.billing.rated != basis {
        rate_groups(state);
        state.billing.rated = basis;
    }
}

/// Up to now.
pub(crate) fn spent_in_period(state: &State) -> Money {
    let days = state.billing.days.iter().filter(|(day, _)| is_day_within(**day, &state.billing.period));
    let booked = days.fold(0i64, |sum, (_, &amount)| sum.saturating_add(amount));
    let unbooked = spent_on_living(state, state.recorder.pool.booked_until);
    Money::from_billionths(booked.saturating_add(signed(unbooked)).max(0).cast_unsigned())
}

pub(crate) fn spent_since_start(state: &State) -> Money {
    state.billing.spent_on_gone + spent_on_living(state, state.started)
}

fn spent_on_living(state: &State, since: Time) -> Money {
    let billed = state.ledger.nodes().filter(|node| node.record.billed_from.is_some());
    billed.map(|node| Meter::of(node, &state.settings).between(since..state.now)).sum()
}

fn rate_groups(State { billing, recorder, ledger, queue, running_jobs, settings, now, .. }: &mut State) {
    let shares = || queue.running.iter().zip(shares(ledger, &queue.running)).filter(|(_, rate)| *rate > Money::ZERO);
    if billing.rated.is_none() {
        // Of the jobs that ran while no daemon did, those that still run are known.
        for (running, rate) in shares() {
            for (day, part) in settings.spend.calendar.days(running.started.max(recorder.pool.shared_until)..*now) {
                let bucket = SpendBucket::Group(running.job.group.clone());
                recorder.charge(day, bucket, signed(rate.over(part.end - part.start)));
            }
        }
    }
    billing.charge_groups(settings, recorder, *now);
    billing.rates.clear();
    shares().for_each(|(running, rate)| *billing.rates.entry(running.job.group.clone()).or_default() += rate);
    if *running_jobs == RunningJobs::Unlisted {
        let busy = ledger.nodes().filter(|node| node.jobs() > 0).map(Node::price);
        billing.rates.extend(busy.reduce(|sum, price| sum + price).map(|rate| (Some(UNKNOWN_GROUP.into()), rate)));
    }
}

/// What each job costs per hour: a node's whole price is shared among its jobs, by their CPUs.
fn shares(ledger: &Ledger, jobs: &[Arc<Running>]) -> Vec<Money> {
    let mut seats = Vec::with_capacity(jobs.len());
    let mut loads: SecondaryMap<NodeId, u128> = ledger.iter().map(|(id, _)| (id, 0)).collect();
    for (job, running) in jobs.iter().enumerate() {
        let weight = u128::from(running.job.shape.need.millicpus.max(1));
        for node in running.on.iter().filter_map(|name| ledger.find(name)) {
            loads[node] += weight;
            seats.push((job, node, weight));
        }
    }
    let mut shares = vec![Money::ZERO; jobs.len()];
    for (job, node, weight) in seats {
        let price = u128::from(ledger[node].price().billionths());
        shares[job] += Money::from_billionths((price * weight / loads[node]) as u64);
    }
    shares
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fixtures::*;

    #[test]
    fn a_vanished_node_is_charged_once_whenever_the_books_were_kept() {
        let mut state = state();
        let node = ready(&mut state, "a");
        for _ in 0..3 {
            pass(&mut state, HOUR);
            keep_up(&mut state);
        }
        pass(&mut state, HOUR);
        state.change(node, |node| {
            node.on_cluster_listing(None, START);
            node.on_looked_up(false, true);
        });
        pass(&mut state, HOUR);
        assert_eq!([spent_in_period(&state), spent_since_start(&state)], [money(4); 2]);
    }

    #[test]
    fn a_node_is_shared_evenly_by_like_jobs() {
        let mut state = state();
        ready(&mut state, "a");
        let jobs = [running("1", "a", None), running("2", "a", None), running("3", "foreign", None)];
        let half = money(1).over(HOUR / 2);
        assert_eq!(shares(&state.ledger, &jobs), [half, half, Money::ZERO]);
    }
}
