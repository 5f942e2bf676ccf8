//! Keeps the pool within the budget without killing a job.
//!
//! Running jobs are paid for up to their limits. The scheduler may start a job on an open node at any moment, so a
//! node stays open, and a new one is bought, only while what is left would also pay for the longest job there.

use std::time::Duration;

use nodetide_planner::{Cap, CloudTerms, Job, JobReason, Limits, Money, Node, Order, Pause, Plan, Stage, Time};

use super::Daemon;
use crate::ledger::Entry;
use crate::{BudgetState, Spending};

/// A job that ran is taken as a sign of jobs to come for between one and two of these.
const LIMIT_MEMORY: Duration = Duration::from_hours(7 * 24);
const HOUR: Duration = Duration::from_hours(1);

/// What the budget made of the last round.
#[derive(Clone, Copy, Default)]
pub(super) struct Rationing {
    /// Below the config's `max_total_price`.
    cap: Option<Money>,
    reserved: Money,
    is_limiting: bool,
}

/// Money in this period and in the next, since a job may run into that.
#[derive(Clone, Copy, Default)]
struct Purse([Money; 2]);

impl Purse {
    fn zip(self, other: Self, with: fn(Money, Money) -> Money) -> Self {
        Self([with(self.0[0], other.0[0]), with(self.0[1], other.0[1])])
    }

    fn minus(self, other: Self) -> Self {
        self.zip(other, |own, other| own - other)
    }

    fn covers(self, cost: Self) -> bool {
        self.0[0] >= cost.0[0] && self.0[1] >= cost.0[1]
    }
}

/// How long a node may yet live if it is drained now.
#[derive(Clone, Copy)]
struct Term {
    until: Time,
    /// A job without a limit, or a hold, may keep it for longer.
    is_open_ended: bool,
}

/// How long `price` an hour takes to come to `amount`.
pub(super) fn time_to_spend(amount: Money, price: Money) -> Duration {
    Duration::try_from_secs_f64(amount.as_f64() / price.as_f64() * HOUR.as_secs_f64()).unwrap_or(Duration::MAX)
}

/// The hourly price that comes to `amount` over `time`.
fn price_within(amount: Money, time: Duration) -> Money {
    let price = (u128::from(amount.billionths()) * HOUR.as_millis()).checked_div(time.as_millis());
    price.and_then(|price| price.try_into().ok()).map_or(Money::UNLIMITED, Money::from_billionths)
}

impl Daemon {
    /// Marks the nodes to drain, and returns the limits that the planner is to keep.
    pub(super) fn ration(&mut self) -> Limits {
        let limits = self.settings.rules.limits;
        let Some(budget) = self.settings.oversight.budget else { return limits };
        self.remember_limits();
        self.wake_at(self.books.period.end);
        let (longest, margin) = (self.longest_limit(), self.margin());
        let ends = [self.books.period.end, self.settings.oversight.calendar.period(self.books.period.end).end];
        let mut left = Purse([budget.amount - self.spent_in_period(), budget.amount]);
        let (mut wishes, mut is_short) = (Vec::with_capacity(self.ledger.len()), false);
        for (index, term) in self.terms(longest).into_iter().enumerate() {
            let committed = self.cost_until(index, term.until + margin, ends);
            is_short |= !left.covers(committed);
            left = left.minus(committed);
            if self.may_be_rationed(index) {
                let if_open = self.cost_until(index, self.now + longest + margin, ends);
                wishes.push((index, if_open.minus(committed)));
            }
        }
        let before = left;
        self.grant(wishes, &mut left, is_short);
        self.ledger.derive_orders();
        self.rationing.reserved = before.0[0] - left.0[0];
        self.wake_before_the_end_of(left);

        let is_closing =
            |(node, entry): (&Node, &Entry)| entry.is_over_budget && matches!(node.stage, Stage::Open | Stage::Closing);
        let more = match is_short || self.ledger.iter().any(is_closing) {
            true => Money::ZERO,
            false => self.affordable_price(left, longest, ends),
        };
        self.rationing.cap = Some(self.total_price() + more).filter(|&cap| cap < limits.max_total_price);
        Limits { max_total_price: self.rationing.cap.unwrap_or(limits.max_total_price), ..limits }
    }

    /// For noticing, draining and tearing down. A cloud that boots quickly does those quickly too.
    fn margin(&self) -> Duration {
        (self.settings.rules.scaling.boot_timeout / 3).clamp(Duration::from_secs(4), Duration::from_mins(5))
    }

    fn may_be_rationed(&self, index: usize) -> bool {
        let (node, entry) = (&self.ledger.nodes[index], &self.ledger.entries[index]);
        node.price > Money::ZERO && entry.order.is_none() && (node.is_in_service() || node.is_on_its_way())
    }

    /// Lets nodes stay open while `left` pays for it: first those that are, and of those the cheapest to keep.
    fn grant(&mut self, mut wishes: Vec<(usize, Purse)>, left: &mut Purse, is_short: bool) {
        let margin = self.margin();
        let was_over: Vec<bool> =
            self.ledger.entries.iter_mut().map(|entry| std::mem::take(&mut entry.is_over_budget)).collect();
        wishes.sort_by_key(|&(index, cost)| (was_over[index], self.ledger.nodes[index].jobs == 0, cost.0));
        for (index, cost) in wishes {
            // A drain is taken back only with room to spare, or the node would flap.
            let spare = if was_over[index] { self.ledger.nodes[index].price.over(margin * 2) } else { Money::ZERO };
            if !is_short && left.covers(cost.zip(Purse([spare; 2]), |cost, spare| cost + spare)) {
                *left = left.minus(cost);
            } else {
                self.ledger.entries[index].is_over_budget = true;
            }
        }
    }

    /// What is left shrinks no faster than the pool is billed, which happens a billing period at a time.
    fn wake_before_the_end_of(&mut self, left: Purse) {
        if (0..self.ledger.len()).any(|index| self.may_be_rationed(index) && !self.ledger.entries[index].is_over_budget)
        {
            let step = self.settings.rules.clouds.iter().map(|terms| terms.billing_period.max(terms.billing_minimum));
            let lasts = time_to_spend(left.0[0].min(left.0[1]), self.total_price());
            self.wake_at(self.now + lasts.saturating_sub(step.max().unwrap_or_default()).max(self.margin() / 4));
        }
    }

    /// Of new nodes that take as long as they may to boot, and then run the longest job.
    fn affordable_price(&self, left: Purse, longest: Duration, ends: [Time; 2]) -> Money {
        let until = self.now + self.settings.rules.scaling.boot_timeout + longest + self.margin() * 2;
        let in_cloud = |terms: &CloudTerms| {
            let [first, both] = ends.map(|end| terms.billed(until.min(end) - self.now));
            price_within(left.0[0], first).min(price_within(left.0[1], both - first))
        };
        self.settings.rules.clouds.iter().map(in_cloud).min().unwrap_or_default()
    }

    /// Beyond what counts as spent already.
    fn cost_until(&self, index: usize, until: Time, ends: [Time; 2]) -> Purse {
        let meter = self.meter(index);
        let spent = self.ledger.entries[index].billed_from.map_or(Money::ZERO, |_| meter.at(self.now));
        let [first, both] = ends.map(|end| meter.at(until.min(end)));
        Purse([first - spent, both - first])
    }

    /// One for each node.
    fn terms(&self, longest: Duration) -> Vec<Term> {
        let mut terms = vec![Term { until: self.now, is_open_ended: false }; self.ledger.len()];
        let is_queue_known = !self.feeds.queue.is_unknown(self.now);
        let mut has_known_job = vec![false; terms.len()];
        for running in &self.planner.queue().running {
            for index in running.on.iter().filter_map(|name| self.ledger.find(name)) {
                let term = &mut terms[index];
                term.until = term.until.max(running.started + running.job.limit.unwrap_or_default());
                term.is_open_ended |= running.job.limit.is_none();
                has_known_job[index] = is_queue_known;
            }
        }
        let boot_timeout = self.settings.rules.scaling.boot_timeout;
        for (((node, entry), term), has_known_job) in self.ledger.iter().zip(&mut terms).zip(has_known_job) {
            let is_held = entry.order == Some(Order::Hold);
            // A node may join open, and take a job before any drain can reach it.
            let takes_jobs_until = match node.stage {
                Stage::Requested => self.now + boot_timeout,
                Stage::Booting { since } => self.now.max(since + boot_timeout),
                Stage::Leaving { stuck } => {
                    *term = Term { until: self.now, is_open_ended: stuck };
                    continue;
                }
                _ if is_held || (node.jobs > 0 && !has_known_job) => {
                    term.is_open_ended = true;
                    self.now
                }
                _ => Time::default(),
            };
            if takes_jobs_until >= self.now {
                term.until = term.until.max(takes_jobs_until + longest);
            }
            term.is_open_ended |= is_held || matches!(node.stage, Stage::Held | Stage::Down { .. });
        }
        terms
    }

    fn remember_limits(&mut self) {
        let memo = &mut self.outlets.recorder.memo;
        let age = self.now - memo.limits_since;
        if age >= LIMIT_MEMORY {
            let last_week = if age < LIMIT_MEMORY * 2 { memo.longest_limits[0] } else { Duration::ZERO };
            (memo.longest_limits, memo.limits_since) = ([Duration::ZERO, last_week], self.now);
        }
        let ours = self.planner.queue().running.iter().filter_map(|running| {
            let limit = running.job.limit.filter(|&limit| limit > memo.longest_limits[0])?;
            running.on.iter().any(|name| self.ledger.find(name).is_some()).then_some(limit)
        });
        if let Some(limit) = ours.max() {
            memo.longest_limits[0] = limit;
        }
    }

    /// Of the jobs that wait and could run here, of those that ran lately, and of those that the config foresees.
    fn longest_limit(&self) -> Duration {
        let rules = &self.settings.rules;
        let could_run = |job: &Job| rules.sizes.iter().any(|size| size.capacity.holds(job.shape.need));
        let foreseen = self.settings.oversight.budget.map_or(Duration::ZERO, |budget| budget.longest_job);
        let known = self.outlets.recorder.memo.longest_limits.into_iter().fold(foreseen, Duration::max);
        let waiting = self.planner.queue().waiting.iter();
        waiting
            .fold(known, |longest, job| job.limit.filter(|&limit| limit > longest && could_run(job)).unwrap_or(longest))
    }

    /// The planner took the budget's cap for the config's.
    pub(super) fn blame_budget(&mut self, plan: &mut Plan, may_buy: bool) {
        let Some(lowered) = self.rationing.cap else {
            self.rationing.is_limiting = self.ledger.entries.iter().any(|entry| entry.is_over_budget);
            return;
        };
        let pool = self.ledger.len() + plan.creates.len();
        let mut is_limiting = self.ledger.entries.iter().any(|entry| entry.is_over_budget)
            || (pool < self.settings.rules.limits.min_nodes as usize && may_buy);
        let configured = self.settings.rules.limits.max_total_price;
        for reason in &mut plan.reasons {
            match reason {
                JobReason::BeyondCap { price, cap: Cap::Price { max }, .. } if *price > configured => *max = configured,
                JobReason::BeyondCap { cap, .. }
                | JobReason::Blocked { cap }
                | JobReason::MakingRoom { cap }
                | JobReason::AwaitsTeardown { cap }
                    if *cap == (Cap::Price { max: lowered }) =>
                {
                    *reason = JobReason::Paused { pause: Pause::Budget };
                    is_limiting = true;
                }
                _ => {}
            }
        }
        self.rationing.is_limiting = is_limiting;
    }

    pub(super) fn spending(&self) -> Spending {
        let (period, longest_limit) = (self.books.period.clone(), self.longest_limit());
        let cost = |index, until| self.cost_until(index, until, [period.end; 2]).0[0];
        let (spent, mut committed, mut at_worst) = (self.spent_in_period(), Money::ZERO, Money::ZERO);
        for (index, term) in self.terms(longest_limit).into_iter().enumerate() {
            committed += cost(index, term.until);
            at_worst += cost(index, if term.is_open_ended { period.end } else { term.until });
        }
        let counted_since = self.outlets.recorder.memo.counted_since;
        let watched = self.now - period.start.max(counted_since);
        let pace = if watched < HOUR { self.total_price() } else { price_within(spent, watched) };
        let budget = self.settings.oversight.budget;
        let at_this_pace = spent + pace.over(period.end - self.now);
        Spending {
            per: self.settings.oversight.calendar.per,
            from: period.start,
            until: period.end,
            spent,
            committed,
            forecast: at_this_pace.min(budget.map_or(Money::UNLIMITED, |budget| budget.amount)).max(spent + committed),
            counted_since,
            incomplete: counted_since > period.start,
            budget: budget.map(|budget| BudgetState {
                amount: budget.amount,
                reserved: self.rationing.reserved,
                overrun: spent + committed - budget.amount,
                worst_overrun: spent + at_worst - budget.amount,
                longest_limit,
                is_limiting: self.rationing.is_limiting,
            }),
        }
    }
}
