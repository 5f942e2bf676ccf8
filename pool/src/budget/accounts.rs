//! Which waiting jobs their accounts can pay for.
//!
//! An account owns no nodes, so its budget cannot close them as the pool's does. It decides what is bought. A job that is
//! alone on a node pays for all of it, so that is what is set aside.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::time::Duration;

use nodetide_planner::{Job, JobReason, Money, Name, Shape, Size, Stage, Time};
use rustc_hash::FxHashMap;

use super::fits;
use super::funds::PeriodAmounts;
use crate::Budget;
use crate::node::NodeId;
use crate::state::State;

const MOST_REMEMBERED_SHAPES: usize = 4096;
/// Of one account. With more, its withheld jobs are taken to fit every node.
const MOST_WITHHELD_SHAPES: usize = 16;

/// One account's money while the queue is gone through.
pub(super) struct Purse<'a> {
    /// As reasons name it.
    payer: Name,
    budget: Budget,
    period_ends: [Time; 2],
    left: PeriodAmounts,
    /// What its running jobs may still cost in this period.
    pub committed: Money,
    /// Room on the nodes that its earlier jobs have paid for.
    paid_seats: FxHashMap<(&'a Shape, Option<Duration>), u64>,
    paid_nodes: u64,
    withheld_shapes: Vec<&'a Shape>,
}

#[derive(Default)]
pub(super) struct Accounts {
    /// For each shape, the price of the cheapest size that fits it, and how many such jobs that holds.
    cheapest: FxHashMap<Shape, Option<(Money, u64)>>,
    /// As [`World::withheld`](nodetide_planner::World::withheld).
    pub withheld: BTreeMap<Name, (u32, JobReason)>,
    /// Nodes that only a withheld job would keep alive, each with its payer.
    pub closed: FxHashMap<NodeId, Name>,
}

impl Purse<'_> {
    pub fn new(payer: Name, budget: Budget, spent: Money, period_ends: [Time; 2]) -> Self {
        Self {
            payer,
            budget,
            period_ends,
            left: PeriodAmounts([budget.amount - spent, budget.amount]),
            committed: Money::ZERO,
            paid_seats: FxHashMap::default(),
            paid_nodes: 0,
            withheld_shapes: Vec::new(),
        }
    }

    pub fn is_limiting(&self) -> bool {
        !self.withheld_shapes.is_empty()
    }

    /// It can pay for none of its waiting jobs, or for nothing at all.
    pub fn is_empty(&self) -> bool {
        self.left.0[0] == Money::ZERO || (self.is_limiting() && self.paid_nodes == 0)
    }

    fn length_of(&self, job: &Job) -> Duration {
        job.limit.unwrap_or(self.budget.length_without_limit())
    }

    fn cost(&self, price: Money, now: Time, until: Time) -> PeriodAmounts {
        let [first, both] = self.period_ends.map(|end| price.over(until.min(end) - now));
        PeriodAmounts([first, both - first])
    }

    fn could_land_on(&self, size: &Size) -> bool {
        self.withheld_shapes.len() > MOST_WITHHELD_SHAPES
            || self.withheld_shapes.iter().any(|shape| fits(size, &[], shape))
    }
}

impl Accounts {
    /// `purses` are by the names of their accounts.
    pub fn review<'a>(&mut self, state: &'a State, purses: &mut FxHashMap<&'a Name, Purse<'a>>) {
        let tenants = commit_running(state, purses);
        self.withheld.clear();
        let is_guarded =
            |job: &&Job| job.held.is_none() && job.account.as_ref().is_some_and(|own| purses.contains_key(own));
        let mut waiting: Vec<&Job> = state.queue.waiting.iter().filter(is_guarded).collect();
        waiting.sort_by_key(|job| Reverse(job.priority));
        for job in waiting {
            if let Some(purse) = job.account.as_ref().and_then(|account| purses.get_mut(account)) {
                self.pay_for(job, purse, state);
            }
        }
        self.close_nodes(state, tenants, purses);
    }

    fn pay_for<'a>(&mut self, job: &'a Job, purse: &mut Purse<'a>, state: &State) {
        let Some((price, slots)) = self.cheapest(&job.shape, state) else { return };
        let each = purse.cost(price * job.shape.nodes, state.now, state.now + purse.length_of(job));
        let affordable = purse.left.0[0].buys(each.0[0]).min(purse.left.0[1].buys(each.0[1]));
        let (count, seats) = (u64::from(job.count), purse.paid_seats.entry((&job.shape, job.limit)).or_default());
        let rounds = count.saturating_sub(*seats).div_ceil(slots).min(affordable);
        let copies = count.min(*seats + rounds * slots);
        *seats = *seats + rounds * slots - copies;
        purse.left = purse.left.minus(PeriodAmounts(each.0.map(|cost| cost * rounds as u32)));
        purse.paid_nodes += rounds * u64::from(job.shape.nodes);
        if copies < count {
            self.withheld.insert(job.id.clone(), (copies as u32, JobReason::OutOfMoney { payer: purse.payer.clone() }));
            if purse.withheld_shapes.len() <= MOST_WITHHELD_SHAPES && !purse.withheld_shapes.contains(&&job.shape) {
                purse.withheld_shapes.push(&job.shape);
            }
        }
    }

    fn cheapest(&mut self, shape: &Shape, state: &State) -> Option<(Money, u64)> {
        if let Some(&known) = self.cheapest.get(shape) {
            return known;
        }
        if self.cheapest.len() > MOST_REMEMBERED_SHAPES {
            self.cheapest.clear();
        }
        let fitting =
            state.settings.rules.sizes.iter().filter(|size| (shape.spot || !size.spot) && fits(size, &[], shape));
        let slots = |size: &Size| if shape.exclusive || shape.apart { 1 } else { size.capacity.slots(shape.need) };
        let cheapest = fitting.min_by_key(|size| size.price).map(|size| (size.price, u64::from(slots(size))));
        self.cheapest.insert(shape.clone(), cheapest);
        cheapest
    }

    /// Otherwise the scheduler would start one withheld job after another there. As many stay open as are paid for.
    fn close_nodes(&mut self, state: &State, tenants: Tenants<'_>, purses: &FxHashMap<&Name, Purse<'_>>) {
        let (mut candidates, mut kept) = (Vec::new(), FxHashMap::<&Name, u64>::default());
        for (id, node) in state.ledger.iter() {
            let Some(&Some(account)) = tenants.get(&id) else { continue };
            let Some(purse) = purses.get(account).filter(|purse| purse.is_limiting()) else { continue };
            if node.size.is_none_or(|size| purse.could_land_on(&state.settings.rules.sizes[size])) {
                candidates.push((node.stage() != Stage::Open, id, account, purse));
            }
        }
        candidates.sort_by_key(|(is_closed, ..)| *is_closed);
        self.closed.clear();
        for (_, id, account, purse) in candidates {
            let kept = kept.entry(account).or_default();
            *kept += 1;
            if *kept > purse.paid_nodes {
                self.closed.insert(id, purse.payer.clone());
            }
        }
    }
}

/// For each node with jobs, their account if they all have the same.
type Tenants<'a> = FxHashMap<NodeId, Option<&'a Name>>;

/// Sets aside the price of each node until an account's last job there has reached its limit.
fn commit_running<'a>(state: &'a State, purses: &mut FxHashMap<&'a Name, Purse<'a>>) -> Tenants<'a> {
    let (mut tenants, mut ends) = (Tenants::default(), FxHashMap::<(&Name, NodeId), Time>::default());
    for running in &state.queue.running {
        let account = running.job.account.as_ref();
        for id in running.on.iter().filter_map(|name| state.ledger.find(name)) {
            tenants.entry(id).and_modify(|sole| *sole = sole.filter(|_| *sole == account)).or_insert(account);
            if let Some((&account, purse)) = account.and_then(|account| purses.get_key_value(account)) {
                let end = running.started.min(state.now) + purse.length_of(&running.job);
                let end = if running.job.limit.is_none() && end < state.now { Time::NEVER } else { end };
                ends.entry((account, id)).and_modify(|last| *last = end.max(*last)).or_insert(end);
            }
        }
    }
    for ((account, id), end) in ends {
        if let Some(purse) = purses.get_mut(account) {
            let cost = purse.cost(state.ledger[id].price(), state.now, end);
            (purse.left, purse.committed) = (purse.left.minus(cost), purse.committed + cost.0[0]);
        }
    }
    tenants
}
