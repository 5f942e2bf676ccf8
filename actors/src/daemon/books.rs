//! Spend: each node's cost is charged to its size, day by day, and shared out among the groups of its jobs.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use nodetide_planner::{CloudTerms, Money, Name, Running, Time};
use rustc_hash::FxHashMap;

use super::Daemon;
use crate::{Account, NodeState, SPEND_KEPT, is_day_within};

/// The journal's spend is at most this far behind while rounds happen. Booking never causes a round.
const BOOKING_GAP: Duration = Duration::from_mins(1);

#[derive(Default)]
pub(super) struct Books {
    pub period: Range<Time>,
    /// Billionths charged to sizes, by the start of the day.
    days: BTreeMap<Time, i64>,
    /// What each group's jobs cost per hour.
    rates: FxHashMap<Option<Name>, Money>,
    /// The queue's last change and the pool's size when `rates` was worked out.
    rated: Option<(Time, usize)>,
}

impl Books {
    pub fn new(days: Vec<(Time, i64)>) -> Self {
        Self { days: days.into_iter().collect(), ..Self::default() }
    }
}

/// One instance's bill. A billing period is charged as it begins.
pub(super) struct Meter<'a> {
    from: Time,
    price: Money,
    terms: &'a CloudTerms,
}

impl Meter<'_> {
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

impl Daemon {
    /// A node whose create is not answered may be billed from its request.
    pub(super) fn meter(&self, index: usize) -> Meter<'_> {
        let node = &self.ledger.nodes[index];
        let from = self.ledger.entries[index].billed_from.unwrap_or(node.created);
        Meter { from, price: node.price, terms: &self.settings.rules.clouds[node.cloud] }
    }

    /// In this period, up to now.
    pub(super) fn spent_in_period(&self) -> Money {
        let days = self.books.days.iter().filter(|(day, _)| is_day_within(**day, &self.books.period));
        let booked = days.fold(0i64, |sum, (_, &amount)| sum.saturating_add(amount));
        let unbooked = self.spent_on_living(self.outlets.recorder.memo.booked_until);
        Money::from_billionths(booked.saturating_add(signed(unbooked)).max(0).cast_unsigned())
    }

    pub(super) fn spent_on_living(&self, since: Time) -> Money {
        let billed = (0..self.ledger.len()).filter(|&index| self.ledger.entries[index].billed_from.is_some());
        billed.map(|index| self.meter(index).between(since..self.now)).sum()
    }

    pub(super) fn keep_books(&mut self) {
        let recorder = &self.outlets.recorder;
        let keeps_history = recorder.keeps_history();
        if self.now >= self.books.period.end || (keeps_history && self.now >= recorder.memo.booked_until + BOOKING_GAP)
        {
            self.book();
        }
        let basis = Some((self.queue_changed, self.ledger.len()));
        if keeps_history && self.feeds.queue.began.is_some() && self.books.rated != basis {
            self.rate_groups();
            self.books.rated = basis;
        }
    }

    /// Brings the journal's spend, and the period, up to now.
    pub(super) fn book(&mut self) {
        let booked_until = self.outlets.recorder.memo.booked_until;
        for index in 0..self.ledger.len() {
            self.charge(index, booked_until, self.now.max(booked_until));
        }
        self.outlets.recorder.memo.booked_until = self.now.max(booked_until);
        if self.books.rated.is_some() {
            self.charge_groups();
        }
        self.outlets.recorder.write_charges_soon();
        self.books.period = self.settings.oversight.calendar.period(self.now);
        // A reload may make the period longer.
        self.books.days = self.books.days.split_off(&(self.books.period.start - Duration::from_hours(31 * 24)));
    }

    /// Moves the point up to which a node is charged. Moving it back takes charges back.
    fn charge(&mut self, index: usize, old: Time, new: Time) {
        let (node, entry) = (&self.ledger.nodes[index], &self.ledger.entries[index]);
        let Some(from) = entry.billed_from else { return };
        let terms = &self.settings.rules.clouds[node.cloud];
        let meter = Meter { from, price: node.price, terms };
        for (day, part) in self.settings.oversight.calendar.days(old.min(new).max(from)..old.max(new)) {
            let amount = signed(meter.between(part)) * if new < old { -1 } else { 1 };
            let total = self.books.days.entry(day).or_default();
            *total = total.saturating_add(amount);
            let account = Account::Size { cloud: terms.name.clone(), size: entry.size_name.clone() };
            self.outlets.recorder.charge(day, account, amount);
        }
    }

    /// Starts a node's bill, or corrects its start. The caller saves its record.
    pub(super) fn bill_from(&mut self, index: usize, from: Time) {
        let booked_until = self.outlets.recorder.memo.booked_until;
        self.charge(index, booked_until, Time::default());
        self.ledger.entries[index].billed_from = Some(from.max(self.now - SPEND_KEPT));
        self.charge(index, Time::default(), booked_until);
    }

    /// Nobody knows when an instance vanished, so such a one is billed until now.
    pub(super) fn close_bill(&mut self, index: usize) {
        let (entry, meter) = (&self.ledger.entries[index], self.meter(index));
        let end = if entry.state == NodeState::Destroying { entry.billed_until } else { self.now };
        let end = end.max(meter.from + Duration::from_millis(1));
        self.spent_on_gone += meter.between(self.started..end);
        self.charge(index, self.outlets.recorder.memo.booked_until, end);
    }

    fn charge_groups(&mut self) {
        let since = std::mem::replace(&mut self.outlets.recorder.memo.shared_until, self.now);
        for (day, part) in self.settings.oversight.calendar.days(since..self.now) {
            for (group, rate) in &self.books.rates {
                let amount = signed(rate.over(part.end - part.start));
                self.outlets.recorder.charge(day, Account::Group(group.clone()), amount);
            }
        }
    }

    fn rate_groups(&mut self) {
        let queue = self.planner.queue().clone();
        let shares = self.shares(&queue.running);
        if self.books.rated.is_none() {
            // Of the jobs that ran while no daemon did, those that still run are known.
            let since = self.outlets.recorder.memo.shared_until;
            for (running, rate) in queue.running.iter().zip(&shares).filter(|(_, rate)| **rate > Money::ZERO) {
                for (day, part) in self.settings.oversight.calendar.days(running.started.max(since)..self.now) {
                    let account = Account::Group(running.job.group.clone());
                    self.outlets.recorder.charge(day, account, signed(rate.over(part.end - part.start)));
                }
            }
        }
        self.charge_groups();
        self.books.rates.clear();
        for (running, rate) in queue.running.iter().zip(shares).filter(|(_, rate)| *rate > Money::ZERO) {
            *self.books.rates.entry(running.job.group.clone()).or_default() += rate;
        }
    }

    /// What each job costs per hour: a node's whole price is shared among its jobs, by their CPUs.
    fn shares(&self, jobs: &[Arc<Running>]) -> Vec<Money> {
        let mut seats = Vec::with_capacity(jobs.len());
        let mut loads = vec![0u128; self.ledger.len()];
        for (job, running) in jobs.iter().enumerate() {
            let weight = u128::from(running.job.shape.need.millicpus.max(1));
            for node in running.on.iter().filter_map(|name| self.ledger.find(name)) {
                loads[node] += weight;
                seats.push((job, node, weight));
            }
        }
        let mut shares = vec![Money::ZERO; jobs.len()];
        for (job, node, weight) in seats {
            let price = u128::from(self.ledger.nodes[node].price.billionths());
            shares[job] += Money::from_billionths((price * weight / loads[node]) as u64);
        }
        shares
    }
}
