//! Keeps the pool within the budget without killing a job.
//!
//! Running jobs are paid for up to their limits. The scheduler may start a waiting job on any open node that fits it,
//! so a node stays open, and a new one is bought, only while what is left would also pay for that. It may also start
//! a job that no listing has shown yet, so a node is open to those only while the rest would pay for one of any length.

mod accounts;
mod commitments;
mod funds;
mod purse;
mod quote;
mod report;
mod teams;
mod workload;

use std::sync::{Arc, Weak};
use std::time::Duration;

use nodetide_planner::{
    Bar, BarCause, CloudTerms, Money, Name, Order, Plan, Queue, Shape, Size, Stage, Time, ZONE_FEATURE,
};
use rustc_hash::{FxHashMap, FxHashSet};

pub(crate) use self::accounts::NewNode;
use self::commitments::Commitments;
use self::funds::{Claim, Funds, Kind, PeriodAmounts, kinds_of};
pub use self::quote::quote_within_budgets;
pub(crate) use self::teams::TeamBudgets;
use self::workload::Scope;
pub(crate) use self::workload::Workload;
use crate::Budget;
use crate::billing::{Meter, spent_in_period};
use crate::node::{Node, NodeId};
use crate::state::State;

const HOUR: Duration = Duration::from_hours(1);

#[derive(Clone, Default)]
pub(crate) struct BudgetGuard {
    /// It guards only the nodes of this one. `None` is the whole pool.
    partition: Option<usize>,
    longest_job: Duration,
    commitments: Commitments,
    /// Of the waiting jobs, for this queue and whether running jobs were listed.
    kinds: (Vec<Kind>, Weak<Queue>, bool),
    /// What the nodes there are have left for new ones.
    funds: Funds,
    /// Of this period and the next.
    period_ends: [Time; 2],
    /// The longest job that each node that can take jobs is ready for.
    funded: FxHashMap<NodeId, Duration>,
    /// Nodes on which the budget would not pay for a new job, so they are drained.
    unfunded: FxHashSet<NodeId>,
    /// As [`Node::guarded_for_budget`](nodetide_planner::Node::guarded_for_budget).
    guarded: FxHashSet<NodeId>,
    /// Jobs whose nodes were affordable one by one but not together, with what they would cost.
    too_dear: FxHashMap<Name, PeriodAmounts>,
    /// The job length that a node without a history of its own is ready for.
    usual_length: Duration,
    /// The longest kind of job that some node could not be funded for.
    obstacle: Option<usize>,
    reserved: Money,
    bars_every_size: bool,
    is_limiting: bool,
}

/// What the planner may buy.
#[derive(Default)]
pub(crate) struct Allowance {
    /// The most that the budget's nodes may cost an hour.
    pub price: Option<Money>,
    /// Sizes of which not even one node could be paid for.
    pub bars: Vec<Bar>,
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

    pub fn is_guarded(&self, node: NodeId) -> bool {
        self.guarded.contains(&node)
    }

    pub fn too_dear(&self) -> impl Iterator<Item = &Name> {
        self.too_dear.keys()
    }

    /// Decides which nodes stay open, before each plan.
    pub fn apply(&mut self, state: &mut State, workload: &Workload) -> Allowance {
        let Some(budget) = state.settings.spend.budget else { return Allowance::default() };
        let period_end = state.billing.period.end;
        let period_ends = [period_end, state.settings.spend.calendar.period(period_end).end];
        let spent = spent_in_period(state);
        self.keep_within(state, workload, budget, spent, period_ends)
    }

    fn keep_within(
        &mut self,
        state: &mut State,
        workload: &Workload,
        budget: Budget,
        spent: Money,
        period_ends: [Time; 2],
    ) -> Allowance {
        (self.longest_job, self.period_ends, self.commitments.budget) = (budget.longest_job, period_ends, Some(budget));
        let scope = workload.scope(self.partition);
        for (id, length) in self.commitments.update(state, &scope.nodes, &workload.running, &self.funded) {
            state.change(id, |node| node.note_job_length(length));
        }
        state.wake_at(period_ends[0]);
        self.read_queue(state, scope);
        let left = PeriodAmounts([budget.amount - spent, budget.amount]);
        (self.funds, self.obstacle) = (Funds { left, kinds: self.kinds.0.clone() }, None);
        let is_short = self.fund_nodes(state, scope);
        self.guard_nodes(state, scope);
        let price: Money = scope.nodes.iter().map(|&id| state.ledger[id].price()).sum();

        // What is left shrinks no faster than the pool is billed, which happens a billing period at a time.
        if !self.funded.is_empty() {
            let step = state.settings.rules.clouds.iter().map(|terms| terms.billing_period.max(terms.billing_minimum));
            let lasts = time_to_spend(self.funds.left.0[0].min(self.funds.left.0[1]), price);
            state.wake_at(state.now + lasts.saturating_sub(step.max().unwrap_or_default()).max(margin(state) / 4));
        }
        let is_still_open = |&id: &NodeId| matches!(state.ledger[id].stage(), Stage::Open | Stage::Closing);
        if is_short || self.unfunded.iter().any(is_still_open) {
            self.funds.left = PeriodAmounts::default();
        }
        self.too_dear.retain(|_, cost| !self.funds.left.covers(*cost));
        self.allowance(state, scope, price)
    }

    fn read_queue(&mut self, state: &State, scope: &Scope) {
        let is_blind = self.commitments.is_blind(state.now);
        if self.kinds.1.as_ptr() != Arc::as_ptr(&state.queue) || self.kinds.2 != is_blind {
            let jobs = scope.waiting.iter().map(|&(row, seats)| (&state.queue.waiting[row], seats));
            let jobs = jobs.map(|(job, seats)| (job, self.commitments.length_of(job, state), seats));
            self.kinds = (kinds_of(jobs.collect()), Arc::downgrade(&state.queue), is_blind);
            let waiting: FxHashSet<&Name> =
                state.queue.waiting.iter().map(|job| &job.id).take_while(|_| !self.too_dear.is_empty()).collect();
            self.too_dear.retain(|job, _| waiting.contains(job));
        }
        let lengths = scope.nodes.iter().map(|&id| state.ledger[id].record.longest_job);
        let mut lengths: Vec<Duration> = lengths.filter(|length| !length.is_zero()).collect();
        let middle = lengths.len().saturating_sub(1) / 2;
        self.usual_length = if lengths.is_empty() { Duration::ZERO } else { *lengths.select_nth_unstable(middle).1 };
    }

    /// Returns whether more is committed than is left.
    fn fund_nodes(&mut self, state: &State, scope: &Scope) -> bool {
        let (before, margin, mut is_short) = (std::mem::take(&mut self.unfunded), margin(state), false);
        let mut claimants = Vec::new();
        for (id, node) in scope.nodes.iter().map(|&id| (id, &state.ledger[id])) {
            let committed = self.cost_until(state, node, self.committed_until(state, id) + margin);
            is_short |= !self.funds.left.covers(committed);
            self.funds.left = self.funds.left.minus(committed);
            claimants.extend(takes_jobs_until(state, node).map(|until| (id, node, until, committed)));
        }
        // First those that cannot be closed, then those that are open, the busy and the cheap.
        claimants
            .sort_by_key(|(id, node, ..)| (can_be_closed(node), before.contains(id), node.jobs() == 0, node.price()));
        let funded_before = std::mem::take(&mut self.funded);
        self.reserved = Money::ZERO;
        for (id, node, until, committed) in claimants {
            let own = if node.record.bought_for.is_some() { Duration::ZERO } else { self.usual_length };
            let floor = node.record.longest_job.max(own).max(self.longest_job);
            let size = node.size.map(|size| &state.settings.rules.sizes[size]);
            let features = node.in_cluster.features.as_deref().unwrap_or_default();
            let cost = |length| self.cost_until(state, node, until + length + margin).minus(committed);
            let claim = self.funds.claim(floor, |shape| size.is_none_or(|size| fits(size, features, shape)), cost);
            // A drain is taken back only with room to spare, or the node would flap.
            let spare = if before.contains(&id) { node.price().over(margin * 2) } else { Money::ZERO };
            let is_affordable = !is_short && self.funds.left.covers(claim.cost.plus(PeriodAmounts([spare; 2])));
            if !is_affordable && node.record.order.is_none() {
                self.unfunded.insert(id);
                self.note_obstacle(claim);
            }
            if is_affordable || !can_be_closed(node) {
                self.reserved +=
                    if node.is_on_its_way() { Money::ZERO } else { claim.cost.0[0].min(self.funds.left.0[0]) };
                self.funds.pay(claim);
                self.funded.insert(id, claim.length);
            }
            if let Some(&length) = funded_before.get(&id).filter(|_| self.commitments.has_unlisted_job(id)) {
                self.funded.insert(id, length.max(claim.length));
            }
        }
        is_short
    }

    /// Without `longest_job`, a job that is submitted now may run through this period and the next. What is left
    /// covers that on as many nodes as it can. It is not set aside, since waiting jobs come first.
    fn guard_nodes(&mut self, state: &State, scope: &Scope) {
        let before = std::mem::take(&mut self.guarded);
        let is_exposed = |id: &NodeId| {
            let node = &state.ledger[*id];
            self.longest_job.is_zero()
                && self.funded.contains_key(id)
                && can_be_closed(node)
                && !self.is_taken(state, node)
        };
        let mut exposed: Vec<NodeId> = scope.nodes.iter().copied().filter(is_exposed).collect();
        exposed.sort_by_key(|id| (before.contains(id), state.ledger[*id].price()));
        let mut left = self.funds.left;
        for id in exposed {
            let node = &state.ledger[id];
            let paid_until = self.committed_until(state, id).max(state.now + self.funded[&id]);
            let cost = self.cost_until(state, node, Time::NEVER).minus(self.cost_until(state, node, paid_until));
            // It is opened again only with room to spare, or it would flap.
            if left.covers(if before.contains(&id) { cost.plus(cost) } else { cost }) {
                left = left.minus(cost);
            } else {
                self.guarded.insert(id);
            }
        }
    }

    /// It is full, and a job that waits already would take the room that comes free.
    fn is_taken(&self, state: &State, node: &Node) -> bool {
        let is_awaited = |size: usize| self.funds.kinds.iter().any(|kind| kind.fits(&state.settings.rules.sizes[size]));
        node.in_cluster.free.millicpus == 0 && node.jobs() > 0 && node.size.is_some_and(is_awaited)
    }

    fn note_obstacle(&mut self, claim: Claim) {
        self.obstacle = self.obstacle.into_iter().chain(claim.kind).min();
    }

    fn allowance(&mut self, state: &State, scope: &Scope, price: Money) -> Allowance {
        let (rules, mut bars) = (&state.settings.rules, Vec::new());
        for &index in &scope.sizes {
            let claim = self.claim_of_new(state, &rules.sizes[index], Duration::ZERO);
            if !self.funds.left.covers(claim.cost) {
                bars.push(Bar { size: index, cause: BarCause::Budget });
                self.note_obstacle(claim);
            }
        }
        self.bars_every_size = bars.len() == rules.sizes.len();
        let shortest = self.funds.kinds.last().map_or(Duration::ZERO, |kind| kind.length).max(self.longest_job);
        let affordable = |terms: &CloudTerms| {
            let times = self.billed_time(state, terms, state.settings.rules.scaling.boot_timeout, shortest);
            price_within(self.funds.left.0[0], times[0]).min(price_within(self.funds.left.0[1], times[1]))
        };
        let price = price + rules.clouds.iter().map(affordable).max().unwrap_or_default();
        Allowance { price: (price < rules.limits.max_total_price).then_some(price), bars }
    }

    /// Pays for new nodes, all or none. They are for `job`, or else for whatever comes.
    pub fn admit<'a>(
        &mut self,
        state: &State,
        job: Option<&Name>,
        sizes: impl ExactSizeIterator<Item = &'a Size>,
    ) -> bool {
        if self.partition.is_none() && state.settings.spend.budget.is_none() {
            return true;
        }
        let (floor, is_wide) = (if job.is_some() { Duration::ZERO } else { self.usual_length }, sizes.len() > 1);
        let (before, mut cost) = (is_wide.then(|| self.funds.clone()), PeriodAmounts::default());
        let left = self.funds.left;
        for size in sizes {
            let claim = self.claim_of_new(state, size, floor);
            cost = cost.plus(claim.cost);
            if left.covers(cost) { self.funds.pay(claim) } else { self.note_obstacle(claim) }
        }
        if let Some(before) = before.filter(|_| !left.covers(cost)) {
            self.funds = before;
            self.too_dear.extend(job.map(|job| (job.clone(), cost)));
        }
        self.is_limiting |= job.is_some() && !left.covers(cost);
        left.covers(cost)
    }

    pub fn note_plan(&mut self, state: &State, plan: &Plan) {
        let lacks_minimum = state.ledger.len() + plan.creates.len() < state.settings.rules.limits.min_nodes as usize;
        self.is_limiting = plan.is_budget_limiting
            || (lacks_minimum && self.bars_every_size)
            || !self.unfunded.is_empty()
            || !self.too_dear.is_empty();
    }

    /// A new node may take as long as it is allowed to boot.
    fn claim_of_new(&self, state: &State, size: &Size, floor: Duration) -> Claim {
        let rules = &state.settings.rules;
        let boot = size.boot_timeout.unwrap_or(rules.scaling.boot_timeout);
        let cost = |length| {
            PeriodAmounts(
                self.billed_time(state, &rules.clouds[size.cloud], boot, length).map(|time| size.price.over(time)),
            )
        };
        self.funds.claim(floor.max(self.longest_job), |shape| fits(size, &[], shape), cost)
    }

    /// Of a node that is bought now, in each period.
    fn billed_time(&self, state: &State, terms: &CloudTerms, boot: Duration, length: Duration) -> [Duration; 2] {
        let until = state.now + boot + length + margin(state) * 2;
        let [first, both] = self.period_ends.map(|end| terms.billed(until.min(end) - state.now));
        [first, both - first]
    }

    /// If it took no further job.
    fn committed_until(&self, state: &State, id: NodeId) -> Time {
        let is_leaving = matches!(state.ledger[id].stage(), Stage::Leaving { .. });
        self.commitments.ends.get(&id).copied().filter(|_| !is_leaving).unwrap_or(state.now)
    }

    /// Beyond what counts as spent already.
    fn cost_until(&self, state: &State, node: &Node, until: Time) -> PeriodAmounts {
        let meter = Meter::of(node, &state.settings);
        let spent = node.record.billed_from.map_or(Money::ZERO, |_| meter.at(state.now));
        let [first, both] = self.period_ends.map(|end| meter.at(until.min(end)));
        PeriodAmounts([first - spent, both - first])
    }
}

/// For noticing, draining and tearing down. A cloud that boots quickly does those quickly too.
fn margin(state: &State) -> Duration {
    (state.settings.rules.scaling.boot_timeout / 3).clamp(Duration::from_secs(4), Duration::from_mins(5))
}

fn longest_job(state: &State) -> Duration {
    state.settings.spend.budget.map_or(Duration::ZERO, |budget| budget.longest_job)
}

/// In any zone. `features` are a node's own.
fn fits(size: &Size, features: &[Name], shape: &Shape) -> bool {
    let has = |feature: &str| {
        size.has_feature(feature) || feature.starts_with(ZONE_FEATURE) || features.iter().any(|own| own == feature)
    };
    size.capacity.holds(shape.need) && shape.constraint.as_ref().is_none_or(|constraint| constraint.is_met(&has))
}

/// The last moment at which a job could land on it, if it were closed now. A node may join open, and take a job
/// before any drain can reach it.
fn takes_jobs_until(state: &State, node: &Node) -> Option<Time> {
    let timeout = node.boot_timeout(&state.settings);
    match (node.stage(), node.record.order) {
        _ if node.price() == Money::ZERO => None,
        (Stage::Requested, _) => Some(state.now + timeout),
        (Stage::Booting { since }, _) => Some(state.now.max(since + timeout)),
        (Stage::Open | Stage::Closing | Stage::Closed, None | Some(Order::Hold)) => Some(state.now),
        _ => None,
    }
}

fn can_be_closed(node: &Node) -> bool {
    !node.is_on_its_way() && node.record.order.is_none()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fixtures::{money, planner, ready, running, state};

    fn apply(state: &mut State) -> (BudgetGuard, Allowance) {
        let (mut guard, mut workload) = (BudgetGuard::default(), Workload::default());
        workload.update(state, &planner(state));
        let allowance = guard.apply(state, &workload);
        (guard, allowance)
    }

    #[test]
    fn only_as_many_nodes_are_open_to_new_jobs_as_could_run_through_the_next_period() {
        let mut state = state();
        // February has 672 hours.
        state.settings.spend.budget = Some(Budget { amount: money(1400), longest_job: Duration::ZERO });
        let nodes = ["a", "b", "c"].map(|name| ready(&mut state, name));
        let (guard, _) = apply(&mut state);
        assert_eq!(nodes.map(|node| guard.is_guarded(node)), [false, false, true]);
    }

    #[test]
    fn nodes_stay_open_only_while_the_budget_would_pay_for_the_longest_job_on_them() {
        let mut state = state();
        state.settings.spend.budget = Some(Budget { amount: money(5), longest_job: HOUR * 2 });
        let nodes = ["a", "b", "c"].map(|name| ready(&mut state, name));
        let (guard, allowance) = apply(&mut state);
        assert_eq!(allowance.bars, [Bar { size: 0, cause: BarCause::Budget }]);
        assert_eq!(nodes.map(|node| guard.is_unfunded(node)), [false, false, true]);
    }

    #[test]
    fn a_job_without_a_limit_is_committed_through_the_period() {
        let mut state = state();
        state.settings.spend.budget = Some(Budget { amount: money(1000), longest_job: Duration::ZERO });
        ready(&mut state, "a");
        state.queue = Arc::new(Queue { waiting: Vec::new(), running: vec![running("1", "a", None)] });
        let (guard, _) = apply(&mut state);
        // From 08:00 on 15 January.
        assert_eq!(guard.spending(&state, &planner(&state)).committed, money(16 * 24 + 16));
    }
}
