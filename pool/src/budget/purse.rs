//! One account's money, while its waiting jobs are gone through by priority.

use std::collections::BTreeMap;
use std::time::Duration;

use nodetide_planner::{Job, Money, Name, Planner, Shape, ShapeId, Size, Stage, Time};
use rustc_hash::FxHashMap;

use super::fits;
use super::funds::PeriodAmounts;
use crate::Budget;
use crate::node::{Node, NodeId};
use crate::state::State;

/// With more, the withheld jobs are taken to fit every node.
const MOST_WITHHELD_SHAPES: usize = 16;

#[derive(Clone, Copy)]
pub(super) struct Waiting<'a> {
    pub job: &'a Job,
    pub shape: ShapeId,
    /// The job's, so that sorting a long queue does not read it again.
    pub priority: i64,
}

#[derive(Clone, Copy)]
pub(super) struct Balance {
    budget: Budget,
    period_ends: [Time; 2],
    pub left: PeriodAmounts,
}

pub(super) struct Purse<'a> {
    /// As reasons name it.
    pub payer: Name,
    pub balance: Balance,
    /// Before the waiting jobs for which the planner may buy a node.
    pub for_purchases: Balance,
    /// What its running jobs may still cost in this period.
    pub committed: Money,
    /// Room on the nodes that are paid for. A job takes one seat on each of its nodes.
    seats: FxHashMap<(ShapeId, Option<Duration>), u64>,
    /// The nodes that it has to itself, and on which no next job is paid for yet.
    own_nodes: BTreeMap<NodeKind, OwnNodes>,
    has_paid_for_a_job: bool,
    withheld_shapes: Vec<&'a Shape>,
}

/// They sort in the order in which jobs would come to them.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct NodeKind {
    is_busy: bool,
    is_drained: bool,
    price: Money,
    size: Option<usize>,
}

#[derive(Default)]
struct OwnNodes {
    ids: Vec<NodeId>,
    /// A waiting job fits them, and the money would not pay for it there.
    is_too_dear: bool,
}

impl Balance {
    pub fn length_of(&self, job: &Job) -> Duration {
        job.limit.unwrap_or(self.budget.length_without_limit())
    }

    pub fn cost(&self, price: Money, now: Time, until: Time) -> PeriodAmounts {
        let [first, both] = self.period_ends.map(|end| price.over(until.min(end) - now));
        PeriodAmounts([first, both - first])
    }

    fn buys(&self, each: PeriodAmounts) -> u64 {
        self.left.0[0].buys(each.0[0]).min(self.left.0[1].buys(each.0[1]))
    }

    fn spend(&mut self, each: PeriodAmounts, times: u64) {
        self.left = self.left.minus(PeriodAmounts(each.0.map(|cost| cost * times.try_into().unwrap_or(u32::MAX))));
    }
}

impl<'a> Purse<'a> {
    pub fn new(payer: Name, budget: Budget, spent: Money, period_ends: [Time; 2]) -> Self {
        let balance = Balance { budget, period_ends, left: PeriodAmounts([budget.amount - spent, budget.amount]) };
        Self {
            payer,
            balance,
            for_purchases: balance,
            committed: Money::ZERO,
            seats: FxHashMap::default(),
            own_nodes: BTreeMap::new(),
            has_paid_for_a_job: false,
            withheld_shapes: Vec::new(),
        }
    }

    pub fn is_limiting(&self) -> bool {
        !self.withheld_shapes.is_empty()
    }

    /// It can pay for none of its waiting jobs, or for nothing at all.
    pub fn is_empty(&self) -> bool {
        self.balance.left.0[0] == Money::ZERO || (self.is_limiting() && !self.has_paid_for_a_job)
    }

    /// Sets a node's price aside, even if less is left.
    pub fn commit(&mut self, price: Money, now: Time, until: Time) -> PeriodAmounts {
        let cost = self.balance.cost(price, now, until);
        self.balance.spend(cost, 1);
        self.for_purchases.spend(cost, 1);
        cost
    }

    pub fn commit_new_node(&mut self, Waiting { job, shape, .. }: Waiting<'_>, size: &Size, price: Money, now: Time) {
        self.commit(price, now, now + self.balance.length_of(job));
        *self.seats.entry((shape, job.limit)).or_default() += seats_on(size, &job.shape);
    }

    pub fn add_own_node(&mut self, id: NodeId, node: &Node, is_busy: bool) {
        let is_drained = match node.stage() {
            Stage::Requested | Stage::Booting { .. } | Stage::Open => false,
            Stage::Closing | Stage::Closed => true,
            Stage::Held | Stage::Faulty | Stage::Down { .. } | Stage::Leaving { .. } => return,
        };
        let kind = NodeKind { is_busy, is_drained, price: node.price(), size: node.size };
        self.own_nodes.entry(kind).or_default().ids.push(id);
    }

    /// Returns how many of its copies are paid for: on the account's own nodes at their prices, and then on the
    /// cheapest size that fits.
    pub fn pay_for(
        &mut self,
        Waiting { job, shape, .. }: Waiting<'a>,
        may_buy: bool,
        state: &State,
        planner: &Planner,
    ) -> u32 {
        let sizes = &state.settings.rules.sizes;
        let Some(cheapest) = planner.sizes_for(shape).next().map(|size| &sizes[size]) else { return job.count };
        let (now, width) = (state.now, u64::from(job.shape.nodes.max(1)));
        let (until, wanted) = (now + self.balance.length_of(job), u64::from(job.count) * width);
        let at_least = self.balance.cost(cheapest.price, now, until);
        let mut seats = self.seats.remove(&(shape, job.limit)).unwrap_or(0);
        if seats.saturating_add(self.balance.buys(at_least)) >= width {
            for (kind, nodes) in &mut self.own_nodes {
                // The planner would buy for a job that counts on a busy node.
                if seats >= wanted || (kind.is_busy && !may_buy) {
                    break;
                }
                let size = kind.size.map_or(cheapest, |size| &sizes[size]);
                if !nodes.ids.is_empty() && fits(size, &[], &job.shape) {
                    let (each, held) = (self.balance.cost(kind.price, now, until), seats_on(size, &job.shape));
                    let needed = (wanted - seats).div_ceil(held).min(nodes.ids.len() as u64);
                    let paid = needed.min(self.balance.buys(each));
                    nodes.ids.truncate(nodes.ids.len() - paid as usize);
                    nodes.is_too_dear |= paid < needed;
                    self.balance.spend(each, paid);
                    self.for_purchases.spend(each, if kind.is_busy { 0 } else { paid });
                    seats += paid * held;
                }
            }
        }
        if may_buy {
            let held = seats_on(cheapest, &job.shape);
            let within_reach = seats.saturating_add(self.balance.buys(at_least).saturating_mul(held)).min(wanted);
            let paid = (within_reach / width * width).saturating_sub(seats).div_ceil(held);
            self.balance.spend(at_least, paid);
            seats += paid * held;
        }
        let copies = seats.min(wanted) / width;
        if seats > copies * width {
            self.seats.insert((shape, job.limit), seats - copies * width);
        }
        self.has_paid_for_a_job |= copies > 0;
        let is_noted =
            || self.withheld_shapes.len() > MOST_WITHHELD_SHAPES || self.withheld_shapes.contains(&&job.shape);
        if seats < wanted && !is_noted() {
            self.withheld_shapes.push(&job.shape);
        }
        copies as u32
    }

    /// Otherwise the scheduler would start one job after another there, with nothing to pay for them.
    pub fn nodes_to_close(&self, state: &State) -> impl Iterator<Item = NodeId> {
        let fits_withheld_job = |size: Option<usize>| {
            let fits = |shape: &&Shape| size.is_none_or(|size| fits(&state.settings.rules.sizes[size], &[], shape));
            self.withheld_shapes.len() > MOST_WITHHELD_SHAPES || self.withheld_shapes.iter().any(fits)
        };
        let unpaid = self.own_nodes.iter().filter(move |(kind, nodes)| {
            kind.price > Money::ZERO && (nodes.is_too_dear || fits_withheld_job(kind.size))
        });
        unpaid.flat_map(|(_, nodes)| nodes.ids.iter().copied())
    }
}

/// Jobs of several nodes are not counted on to share them.
fn seats_on(size: &Size, shape: &Shape) -> u64 {
    if shape.exclusive || shape.apart || shape.nodes > 1 { 1 } else { size.capacity.slots(shape.need).max(1).into() }
}
