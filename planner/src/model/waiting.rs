//! Where a job's waiting is traded against money.

use std::time::Duration;

use super::{Expected, Forecast};
use crate::learn::{History, JobClass, hours};
use crate::market::{Fit, Market, ShapeId};
use crate::room::Room;
use crate::{BarCause, Job, Node, Size, Time, Tuning};

/// Other jobs come and go too, so a node lives this many times as long as its present jobs need it.
const LIFE_BEYOND_TENANTS: f64 = 2.0;
/// However promising the turnover, a job that has waited this many boots gets a node.
const LONGEST_TURNOVER_WAIT: f64 = 1.4;
/// The ends of jobs that run for more boots than this are too uncertain to wait for.
const LONGEST_TURN: f64 = 10.0;
/// No job waits longer for a cheaper size to be on sale again.
const LONGEST_SHORTAGE_WAIT: Duration = Duration::from_hours(1);

#[derive(Clone, Copy)]
pub(crate) struct Tradeoffs<'a> {
    pub market: &'a Market,
    pub history: &'a History,
    pub forecast: &'a Forecast,
    pub tuning: &'a Tuning,
    pub now: Time,
}

impl<'a> Tradeoffs<'a> {
    fn boot_hours(&self) -> f64 {
        hours(self.history.boot_or_guess()).max(1e-9)
    }

    /// What it costs to boot a node of price `alone`, or to have a job of that price wait as long.
    pub fn boot_cost(&self, alone: f64) -> f64 {
        alone * self.boot_hours()
    }

    pub fn wait_cost(&self, alone: f64) -> f64 {
        self.boot_cost(alone) + self.forecast.wait_cost
    }

    pub fn hours_until_empty(&self, node: &Node) -> f64 {
        self.history.hours_until_empty(node, self.now, self.tuning)
    }

    /// What is gained if a job runs on a node that exists, and not on a new one of its own. It pays `share` of the
    /// node's price for the time by which it outlives the jobs that are there, which need it for `life` hours.
    fn gain(&self, alone: f64, run: f64, share: f64, life: f64) -> f64 {
        let extension = run * run / (run + life * LIFE_BEYOND_TENANTS);
        self.wait_cost(alone) + self.boot_cost(alone) + alone * run - share.max(alone) * extension
    }

    /// The same for the next job of a flow.
    pub fn gain_of_arrival(&self, flow: &Expected, size: &Size, life: f64) -> f64 {
        let sharers = flow.sharers(size.capacity.slots(self.market.shape(flow.shape).need));
        self.gain(flow.prices.alone, flow.hours, size.cost() / sharers, life)
    }

    /// Whether the jobs that the scheduler is likely to put into a node's `room` would cost more than they save.
    pub fn would_be_wasted(&self, node: &Node, room: &Room<'_>) -> bool {
        let Some(size) = room.size else { return false };
        let comers = self.forecast.expected.iter().filter(|flow| room.accepts(self.market.shape(flow.shape)));
        let gain = |life| comers.clone().map(|flow| flow.rate * self.gain_of_arrival(flow, size, life)).sum::<f64>();
        // The first test is far cheaper, and settles it for most nodes.
        gain(0.0) < 0.0 && gain(self.hours_until_empty(node)) < 0.0
    }

    /// Whether `waiting` jobs like `job` are better off in a guarded node's `room` than on new nodes.
    pub fn is_worth_opening(&self, node: &Node, room: &Room<'_>, job: &Job, shape: ShapeId, waiting: u64) -> bool {
        let (Some(size), Some(prices)) = (room.size, self.market.prices(shape)) else { return true };
        let needs = self.market.shape(shape);
        let later = self.forecast.of(shape).map_or(1.0, |flow| flow.sharers(size.capacity.slots(needs.need)));
        let sharers = later.max(waiting.min(room.slots(needs).into()) as f64);
        let run = self.history.expected_hours(&JobClass::of(job), self.now, self.tuning);
        self.gain(prices.alone, run, size.cost() / sharers, self.hours_until_empty(node)) >= 0.0
    }

    /// How many of the newest waiting jobs like `job` had better wait for others to end than for a boot.
    pub fn turnover(&self, job: &Job, shape: ShapeId) -> Option<u32> {
        let (runs, flow) = (self.history.runs(&JobClass::of(job))?, self.history.flow(&job.shape)?);
        let (turn, alone) = (runs.turn()? / self.boot_hours(), self.market.prices(shape)?.alone);
        // m nodes for n jobs cost m boots, and n x n x turn / 2m of waiting, which is least at this share of n.
        let with_nodes = (self.tuning.turns * turn * self.wait_cost(alone) / self.boot_cost(alone)).sqrt().min(1.0);
        let followers = f64::from(flow.waiting) * (1.0 - with_nodes);
        // In a steady flow the running jobs are half way on average. Those of a fresh burst are not about to end.
        let ripeness = (2.0 * runs.mean_age(self.now) / self.boot_hours() / turn).min(1.0);
        let ending = f64::from(runs.running) * ripeness * self.tuning.ending_within / turn;
        let new_enough = flow.arrived_since(self.now - self.history.boot?.mul_f64(LONGEST_TURNOVER_WAIT));
        Some(new_enough.min(followers as u32 + if turn < LONGEST_TURN { ending as u32 } else { 0 }))
    }

    /// If the usual size for `waiting` jobs like `job` is sold out and the rest are far dearer: that size, and until
    /// when they wait for it, which is until the waiting has cost as much as the dearer node would.
    pub fn awaited_size(&self, job: &Job, shape: ShapeId, waiting: u64) -> Option<(&'a Size, Time)> {
        // Spot sizes sell out all the time, and those who use them expect the list price then.
        let usual = self.market.fits(shape).iter().find(|fit| !self.market.size(fit.size).spot)?.size;
        self.market.bar(usual).filter(|&cause| cause == BarCause::Capacity)?;
        let usual = self.market.size(usual);
        let each = |fit: &Fit| self.market.size(fit.size).cost() / waiting.min(fit.slots.into()) as f64;
        let fallback = self.market.on_sale(shape, None).map(each).reduce(f64::min)?;
        let run = self.history.expected_hours(&JobClass::of(job), self.now, self.tuning);
        let surcharge = (fallback - usual.cost() * self.tuning.fair_fallback) * run;
        let patience = surcharge / self.wait_cost(usual.cost()) * self.boot_hours();
        let patience = Duration::from_secs_f64(patience.clamp(0.0, hours(LONGEST_SHORTAGE_WAIT)) * 3600.0);
        let until = self.history.flow(&job.shape)?.waiting_since + patience;
        (self.now < until).then_some((usual, until))
    }
}

/// Jobs that arrive in quick succession, and are sized together.
#[derive(Default)]
pub(crate) struct Burst {
    last_arrival: Time,
    /// When its second job arrived.
    began: Time,
    until: Time,
}

impl Burst {
    pub fn observe(&mut self, arrived: u32, now: Time, pause: Duration) {
        if arrived == 0 {
            return;
        }
        if arrived > 1 || now <= self.last_arrival + pause {
            self.began = if now < self.until { self.began } else { now };
            self.until = (now + pause).min(self.began + pause * 2);
        }
        self.last_arrival = now;
    }

    /// When it is to be sized, if that is later.
    pub fn gathers_until(&self, now: Time) -> Option<Time> {
        (now < self.until).then_some(self.until)
    }
}
