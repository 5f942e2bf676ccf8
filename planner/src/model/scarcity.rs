//! How near the caps are: the shadow price of a node slot, and the pressure to count on empty room being filled.

use serde::{Deserialize, Serialize};

use super::Forecast;
use crate::demand::Demand;
use crate::learn::share_left;
use crate::market::Market;
use crate::usage::{Limit, Usage};
use crate::{Money, Time, Tuning, World};

/// The most that jobs have used lately, as the price of the room that they took.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Peak {
    recent: f64,
    /// The mean of `recent` over a memory as long as its own. Demand far above this is growing fast.
    usual: f64,
    updated: Time,
}

impl Peak {
    fn observe(&mut self, demand: f64, now: Time, tuning: &Tuning) {
        let left = share_left(now - self.updated, tuning.peak_memory);
        self.usual = self.recent + (self.usual - self.recent) * left;
        (self.recent, self.updated) = ((self.recent * left).max(demand), now);
    }
}

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Scarcity {
    /// From 0 to 1. Near a cap, jobs will wait for any room there is, so a node is judged as if it were full.
    pub pressure: f64,
    /// What the slots that are left must provide for, times [`Tuning::slot_price`].
    for_slots: f64,
    /// The most nodes that the caps on counts allow together.
    slots: u32,
    /// The worth of the jobs that wait and could run.
    waiting: f64,
}

impl Scarcity {
    pub fn assess(
        usage: &Usage<'_>,
        world: &World<'_>,
        demand: &Demand,
        market: &Market,
        forecast: &Forecast,
        peak: &mut Peak,
    ) -> Self {
        let rules = usage.rules;
        let (tuning, max_price) = (&rules.scaling.tuning, rules.limits.max_total_price.as_f64());
        let slots = Usage::empty(rules).free_slots().max(1);
        if (slots, rules.limits.max_total_price) == (u32::MAX, Money::UNLIMITED) {
            return Self { slots, ..Self::default() };
        }
        let in_use = world.nodes.iter().filter(|node| node.jobs > 0).map(|node| {
            node.price.as_f64() * node.size.map_or(1.0, |size| market.size(size).capacity.share_taken(node.free))
        });
        let in_use: f64 = in_use.chain(world.full.iter().map(|&(kind, count)| (kind.price * count).as_f64())).sum();
        peak.observe(in_use, world.now, tuning);
        let waiting = demand.rows_and_copies().filter_map(|(row, copies)| {
            let (prices, nodes) = (market.prices(demand.shape(row))?, market.shape(demand.shape(row)).nodes);
            let could_run = nodes <= slots && prices.alone * f64::from(nodes) <= max_price;
            could_run.then(|| prices.packed * f64::from(nodes) * f64::from(copies))
        });
        let waiting: f64 = waiting.sum();

        // Demand can grow until every slot holds the largest node that suits the jobs.
        let first_waiting = demand.rows_and_copies().find_map(|(row, _)| market.prices(demand.shape(row)));
        let typical = first_waiting.or(forecast.expected.first().map(|flow| flow.prices));
        let ceiling = max_price.min(f64::from(slots) * typical.map_or(0.0, |prices| prices.largest));
        let demand = peak.recent.max(in_use + waiting).min(max_price).max(f64::MIN_POSITIVE);
        let heading_for: f64 = forecast.expected.iter().map(|flow| flow.heading_for * flow.prices.packed).sum();
        let foreseen = demand.max(heading_for.min(max_price));
        let growth = (foreseen / peak.usual).min(ceiling / foreseen).max(1.0);
        let occupied = f64::from(usage.nodes()) / f64::from(slots);
        let of_price = tuning.price_pressure * (demand / max_price).powi(2);
        Self {
            pressure: of_price.max(tuning.slot_pressure * (2.0 * occupied).min(1.0)).min(1.0),
            for_slots: tuning.slot_price * foreseen * (1.0 + growth.ln()).powi(3),
            slots,
            waiting,
        }
    }

    /// For when the queue has turned out to need more than `limit` allows. `headroom` is the price that may be added.
    pub fn when_stopped_by(self, limit: Limit, headroom: Money) -> Self {
        match limit {
            Limit::Nodes => {
                Self { pressure: 1.0, for_slots: self.for_slots.max(self.waiting.min(headroom.as_f64())), ..self }
            }
            _ => Self { pressure: 1.0, ..self },
        }
    }

    /// For when jobs worth `waiting` need more than the `left` slots of their partition. The pool has `used` nodes.
    pub fn out_of_own_slots(self, used: u32, left: u32, waiting: f64) -> Self {
        Self { pressure: 1.0, for_slots: self.for_slots.max(waiting), slots: used.saturating_add(left), ..self }
    }

    /// What it costs, an hour, that one more slot is taken where `used` are.
    pub fn slot_price(&self, used: u32) -> f64 {
        let occupied = (f64::from(used) + 1.0) / f64::from(self.slots);
        self.for_slots * occupied.sqrt() / (f64::from(self.slots.saturating_sub(used)) + 1.0)
    }
}
