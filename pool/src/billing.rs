//! Spend: each node's cost is charged to its size and its partition, day by day.

use std::collections::BTreeMap;
use std::ops::Range;
use std::time::Duration;

use nodetide_planner::{CloudTerms, Money, Planner, Time};
use rustc_hash::FxHashMap;

use crate::ledger::Ledger;
use crate::node::Node;
use crate::recorder::Recorder;
use crate::state::State;
use crate::{Charge, Settings, SpendBucket, chargeback, is_day_within};

/// The journal's spend is at most this far behind while rounds happen. Only a job's end causes a round for booking.
pub(crate) const BOOKING_GAP: Duration = Duration::from_mins(1);

pub(crate) struct Billing {
    /// The budget's, or without one the month.
    pub period: Range<Time>,
    /// Billionths charged to sizes, by the start of the day.
    days: BTreeMap<Time, i64>,
    /// The same for each account and partition.
    shares: FxHashMap<SpendBucket, BTreeMap<Time, i64>>,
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

pub(crate) fn signed(amount: Money) -> i64 {
    amount.billionths().try_into().unwrap_or(i64::MAX)
}

impl Billing {
    pub fn new(settings: &Settings, days: Vec<(Time, i64)>, now: Time) -> Self {
        Self {
            period: settings.spend.calendar.period(now),
            days: days.into_iter().collect(),
            shares: FxHashMap::default(),
            started: now,
            spent_on_gone: Money::ZERO,
        }
    }

    pub fn book(&mut self, ledger: &Ledger, settings: &Settings, recorder: &mut Recorder, now: Time) {
        let (old, new) = (recorder.pool.booked_until, now.max(recorder.pool.booked_until));
        ledger.nodes().for_each(|node| self.charge(node, node.record.billed_from, [old, new], settings, recorder));
        recorder.pool.booked_until = new;
        recorder.write_charges_soon();
        self.period = settings.spend.calendar.period(now);
        // A reload may make the period longer.
        let oldest = self.period.start - Duration::from_hours(31 * 24);
        self.days = self.days.split_off(&oldest);
        self.shares.retain(|_, days| {
            *days = days.split_off(&oldest);
            !days.is_empty()
        });
    }

    /// Starts a node's bill, or corrects a start that was `old`.
    pub fn move_start(
        &mut self,
        node: &Node,
        old: Option<Time>,
        new: Time,
        settings: &Settings,
        recorder: &mut Recorder,
    ) {
        let booked_until = recorder.pool.booked_until;
        self.charge(node, old, [booked_until, Time::default()], settings, recorder);
        self.charge(node, Some(new), [Time::default(), booked_until], settings, recorder);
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
            if let Some(partition) = node.record.partition.clone() {
                self.charge_share(day, SpendBucket::Partition(partition), amount, recorder);
            }
        }
    }

    /// To an account or a partition.
    pub fn charge_share(&mut self, day: Time, bucket: SpendBucket, amount: i64, recorder: &mut Recorder) {
        self.count_share(Charge { day, bucket: bucket.clone(), billionths: amount });
        recorder.charge(day, bucket, amount);
    }

    /// For what the journal has already.
    pub fn count_share(&mut self, Charge { day, bucket, billionths }: Charge) {
        let total = self.shares.entry(bucket).or_default().entry(day).or_default();
        *total = total.saturating_add(billionths);
    }

    /// Of an account or a partition.
    pub fn booked_to(&self, bucket: &SpendBucket, period: &Range<Time>) -> Money {
        let days = self.shares.get(bucket).into_iter().flatten().filter(|(day, _)| is_day_within(**day, period));
        Money::from_billionths(days.fold(0i64, |sum, (_, &amount)| sum.saturating_add(amount)).max(0).cast_unsigned())
    }
}

/// Books what is due, at the start of each round.
pub(crate) fn keep_up(state: &mut State, planner: &Planner) {
    let keeps_books = state.recorder.keeps_history() || !state.settings.spend.teams.is_empty();
    if keeps_books {
        chargeback::follow_queue(state, planner);
    }
    let has_ended_jobs = state.chargeback.has_ended_jobs();
    let gap = if has_ended_jobs { chargeback::gap_after_an_end(state).min(BOOKING_GAP) } else { BOOKING_GAP };
    let due = state.recorder.pool.booked_until + gap;
    if (keeps_books && state.now >= due) || state.now >= state.billing.period.end {
        state.book();
    } else if has_ended_jobs {
        state.wake_at(due);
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

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fixtures::*;

    #[test]
    fn an_instance_that_came_long_after_its_unanswered_create_is_charged_from_its_own_start() {
        let mut state = state();
        let node = request(&mut state, "a");
        state.change(node, |node| node.on_create_unanswered(None));
        pass(&mut state, HOUR * 3);
        state.book();
        let instance = crate::Instance { created: START + HOUR, ..instance("a") };
        state.change(node, |node| node.on_listed(&instance));
        assert_eq!(spent_in_period(&state), money(2));
    }

    #[test]
    fn a_vanished_node_is_charged_once_whenever_the_books_were_kept() {
        let mut state = state();
        let node = ready(&mut state, "a");
        for _ in 0..3 {
            pass(&mut state, HOUR);
            let planner = planner(&state);
            keep_up(&mut state, &planner);
        }
        pass(&mut state, HOUR);
        state.change(node, |node| {
            node.on_cluster_listing(None, START);
            node.on_looked_up(false, true);
        });
        pass(&mut state, HOUR);
        assert_eq!([spent_in_period(&state), spent_since_start(&state)], [money(4); 2]);
    }
}
