//! Keeps the pool within the budget without killing a job.
//!
//! Running jobs are paid for up to their limits. The scheduler may start a job on an open node at any moment, so a
//! node stays open, and a new one is bought, only while what is left would also pay for the longest job there.

use std::time::Duration;

use nodetide_planner::{CloudTerms, Job, Money, Order, Plan, Stage, Time};
use rustc_hash::FxHashSet;
use slotmap::SecondaryMap;

use crate::billing::{Meter, spent_in_period};
use crate::node::{Node, NodeId};
use crate::state::State;
use crate::{BudgetState, Spending};

/// A job that ran is taken as a sign of jobs to come for between one and two of these.
const LIMIT_MEMORY: Duration = Duration::from_hours(7 * 24);
const HOUR: Duration = Duration::from_hours(1);

/// What the budget made of the last round.
#[derive(Clone, Default)]
pub(crate) struct BudgetGuard {
    /// Nodes on which the budget would not pay for a new job, so they are drained.
    unfunded: FxHashSet<NodeId>,
    reserved: Money,
    is_limiting: bool,
}

/// Money in this period and in the next, since a job may run into that.
#[derive(Clone, Copy, Default)]
struct PeriodAmounts([Money; 2]);

impl PeriodAmounts {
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
pub(crate) fn time_to_spend(amount: Money, price: Money) -> Duration {
    Duration::try_from_secs_f64(amount.as_f64() / price.as_f64() * HOUR.as_secs_f64()).unwrap_or(Duration::MAX)
}

/// The hourly price that comes to `amount` over `time`.
fn price_within(amount: Money, time: Duration) -> Money {
    let price = (u128::from(amount.billionths()) * HOUR.as_millis()).checked_div(time.as_millis());
    price.and_then(|price| price.try_into().ok()).map_or(Money::UNLIMITED, Money::from_billionths)
}

impl BudgetGuard {
    pub fn is_unfunded(&self, node: NodeId) -> bool {
        self.unfunded.contains(&node)
    }

    /// Marks the nodes to drain, and returns the limits that the planner is to keep.
    pub fn apply(&mut self, state: &mut State) -> Option<Money> {
        let budget = state.settings.spend.budget?;
        remember_limits(state);
        let (longest, margin, period_end) = (longest_limit(state), margin(state), state.billing.period.end);
        state.wake_at(period_end);
        let ends = [period_end, state.settings.spend.calendar.period(period_end).end];
        let mut left = PeriodAmounts([budget.amount - spent_in_period(state), budget.amount]);
        let (mut claims, mut is_short, terms) = (Vec::new(), false, terms(state, longest));
        for (id, node) in state.ledger.iter() {
            let committed = cost_until(state, node, terms[id].until + margin, ends);
            is_short |= !left.covers(committed);
            left = left.minus(committed);
            if may_be_drained(node) {
                claims.push((id, cost_until(state, node, state.now + longest + margin, ends).minus(committed)));
            }
        }
        let (before, claimants) = (left, claims.len());
        self.fund(state, claims, &mut left, is_short);
        self.reserved = before.0[0] - left.0[0];
        if self.unfunded.len() < claimants {
            wake_before_the_end_of(state, left);
        }

        let is_closing = |&id: &NodeId| matches!(state.ledger[id].stage(), Stage::Open | Stage::Closing);
        let more = match is_short || self.unfunded.iter().any(is_closing) {
            true => Money::ZERO,
            false => affordable_price(state, left, longest, ends),
        };
        Some(state.ledger.total_price() + more)
    }

    /// Lets nodes stay open while `left` pays for it: first those that are, and of those the cheapest to keep.
    fn fund(
        &mut self,
        state: &State,
        mut claims: Vec<(NodeId, PeriodAmounts)>,
        left: &mut PeriodAmounts,
        is_short: bool,
    ) {
        let before = std::mem::take(&mut self.unfunded);
        claims.sort_by_key(|(id, cost)| (before.contains(id), state.ledger[*id].jobs() == 0, cost.0));
        for (id, cost) in claims {
            // A drain is taken back only with room to spare, or the node would flap.
            let spare =
                if before.contains(&id) { state.ledger[id].price().over(margin(state) * 2) } else { Money::ZERO };
            if !is_short && left.covers(cost.zip(PeriodAmounts([spare; 2]), |cost, spare| cost + spare)) {
                *left = left.minus(cost);
            } else {
                self.unfunded.insert(id);
            }
        }
    }

    pub fn note_plan(&mut self, plan: &Plan) {
        self.is_limiting = plan.is_budget_limiting || !self.unfunded.is_empty();
    }

    pub fn spending(&self, state: &State) -> Spending {
        let (period, longest_limit) = (state.billing.period.clone(), longest_limit(state));
        let cost = |id, until| cost_until(state, &state.ledger[id], until, [period.end; 2]).0[0];
        let (spent, mut committed, mut at_worst) = (spent_in_period(state), Money::ZERO, Money::ZERO);
        for (id, term) in terms(state, longest_limit) {
            committed += cost(id, term.until);
            at_worst += cost(id, if term.is_open_ended { period.end } else { term.until });
        }
        let counted_since = state.recorder.pool.counted_since;
        let watched = state.now - period.start.max(counted_since);
        let pace = if watched < HOUR { state.ledger.total_price() } else { price_within(spent, watched) };
        let budget = state.settings.spend.budget;
        let at_this_pace = spent + pace.over(period.end - state.now);
        Spending {
            per: state.settings.spend.calendar.per,
            from: period.start,
            until: period.end,
            spent,
            committed,
            forecast: at_this_pace.min(budget.map_or(Money::UNLIMITED, |budget| budget.amount)).max(spent + committed),
            counted_since,
            incomplete: counted_since > period.start,
            budget: budget.map(|budget| BudgetState {
                amount: budget.amount,
                reserved: self.reserved,
                overrun: spent + committed - budget.amount,
                worst_overrun: spent + at_worst - budget.amount,
                longest_limit,
                is_limiting: self.is_limiting,
            }),
        }
    }
}

/// For noticing, draining and tearing down. A cloud that boots quickly does those quickly too.
fn margin(state: &State) -> Duration {
    (state.settings.rules.scaling.boot_timeout / 3).clamp(Duration::from_secs(4), Duration::from_mins(5))
}

fn may_be_drained(node: &Node) -> bool {
    let is_in_service = matches!(node.stage(), Stage::Open | Stage::Closing | Stage::Closed);
    node.price() > Money::ZERO && node.record.order.is_none() && (is_in_service || node.is_on_its_way())
}

/// What is left shrinks no faster than the pool is billed, which happens a billing period at a time.
fn wake_before_the_end_of(state: &State, left: PeriodAmounts) {
    let step = state.settings.rules.clouds.iter().map(|terms| terms.billing_period.max(terms.billing_minimum));
    let lasts = time_to_spend(left.0[0].min(left.0[1]), state.ledger.total_price());
    state.wake_at(state.now + lasts.saturating_sub(step.max().unwrap_or_default()).max(margin(state) / 4));
}

/// Of new nodes that take as long as they may to boot, and then run the longest job.
fn affordable_price(state: &State, left: PeriodAmounts, longest: Duration, ends: [Time; 2]) -> Money {
    let until = state.now + state.settings.rules.scaling.boot_timeout + longest + margin(state) * 2;
    let in_cloud = |terms: &CloudTerms| {
        let [first, both] = ends.map(|end| terms.billed(until.min(end) - state.now));
        price_within(left.0[0], first).min(price_within(left.0[1], both - first))
    };
    state.settings.rules.clouds.iter().map(in_cloud).min().unwrap_or_default()
}

/// Beyond what counts as spent already.
fn cost_until(state: &State, node: &Node, until: Time, ends: [Time; 2]) -> PeriodAmounts {
    let meter = Meter::of(node, &state.settings);
    let spent = node.record.billed_from.map_or(Money::ZERO, |_| meter.at(state.now));
    let [first, both] = ends.map(|end| meter.at(until.min(end)));
    PeriodAmounts([first - spent, both - first])
}

fn terms(state: &State, longest: Duration) -> SecondaryMap<NodeId, Term> {
    let now = state.now;
    let mut of_jobs: SecondaryMap<NodeId, Term> = SecondaryMap::new();
    for running in &state.queue.running {
        for id in running.on.iter().filter_map(|name| state.ledger.find(name)) {
            let mut term = of_jobs.get(id).copied().unwrap_or(Term { until: now, is_open_ended: false });
            term.until = term.until.max(running.started + running.job.limit.unwrap_or_default());
            term.is_open_ended |= running.job.limit.is_none();
            of_jobs.insert(id, term);
        }
    }
    let boot_timeout = state.settings.rules.scaling.boot_timeout;
    let term_of = |(id, node): (NodeId, &Node)| {
        let mut term = of_jobs.get(id).copied().unwrap_or(Term { until: now, is_open_ended: false });
        let has_unknown_job = node.jobs() > 0 && !(of_jobs.contains_key(id) && state.knows_queue());
        let (stage, is_held) = (node.stage(), node.record.order == Some(Order::Hold));
        // A node may join open, and take a job before any drain can reach it.
        let takes_jobs_until = match stage {
            Stage::Requested => Some(now + boot_timeout),
            Stage::Booting { since } => Some(now.max(since + boot_timeout)),
            Stage::Leaving { stuck } => return (id, Term { until: now, is_open_ended: stuck }),
            _ if is_held || has_unknown_job => {
                term.is_open_ended = true;
                Some(now)
            }
            _ => None,
        };
        term.until = takes_jobs_until.map_or(term.until, |until| term.until.max(until + longest));
        term.is_open_ended |= is_held || matches!(stage, Stage::Held | Stage::Down { .. });
        (id, term)
    };
    state.ledger.iter().map(term_of).collect()
}

fn remember_limits(state: &mut State) {
    let pool = &mut state.recorder.pool;
    let age = state.now - pool.limits_since;
    if age >= LIMIT_MEMORY {
        let last_week = if age < LIMIT_MEMORY * 2 { pool.longest_limits[0] } else { Duration::ZERO };
        (pool.longest_limits, pool.limits_since) = ([Duration::ZERO, last_week], state.now);
    }
    let ours = state.queue.running.iter().filter_map(|running| {
        let limit = running.job.limit.filter(|&limit| limit > pool.longest_limits[0])?;
        running.on.iter().any(|name| state.ledger.find(name).is_some()).then_some(limit)
    });
    if let Some(limit) = ours.max() {
        pool.longest_limits[0] = limit;
    }
}

/// Of the jobs that wait and could run here, of those that ran lately, and of those that the config foresees.
fn longest_limit(state: &State) -> Duration {
    let could_run = |job: &Job| state.settings.rules.sizes.iter().any(|size| size.capacity.holds(job.shape.need));
    let foreseen = state.settings.spend.budget.map_or(Duration::ZERO, |budget| budget.longest_job);
    let known = state.recorder.pool.longest_limits.into_iter().fold(foreseen, Duration::max);
    let waiting = state.queue.waiting.iter();
    waiting.fold(known, |longest, job| job.limit.filter(|&limit| limit > longest && could_run(job)).unwrap_or(longest))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Budget;
    use crate::fixtures::{money, ready, state};

    #[test]
    fn nodes_stay_open_only_while_the_budget_would_pay_for_the_longest_job_on_them() {
        let mut state = state();
        state.settings.spend.budget = Some(Budget { amount: money(5), longest_job: HOUR * 2 });
        let nodes = ["a", "b", "c"].map(|name| ready(&mut state, name));
        let mut guard = BudgetGuard::default();
        assert_eq!(guard.apply(&mut state), Some(money(3)));
        assert_eq!(nodes.map(|node| guard.is_unfunded(node)), [false, false, true]);
    }
}
