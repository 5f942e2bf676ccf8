//! Nodes for which no job waits: those that `min_nodes` asks for, and spare room for the jobs that are expected.

use std::time::Duration;

use rustc_hash::FxHashSet;

use super::minimum::{Kept, keep_minimums};
use super::seating::Use;
use super::serve::Service;
use super::{Context, Due};
use crate::model::{Choice, Expected};
use crate::room::{Readiness, Room};
use crate::{Host, Name, Node, NodeReason, Site, Stage, Time};

/// The case for spare room fades with the silence since the last arrival, so it is reviewed ever more rarely.
const SHORTEST_REVIEW: Duration = Duration::from_secs(20);
const REVIEWS_PER_SILENCE: u32 = 4;
/// No size is sought for a flow whose next spare slot would earn less than this share of its worth.
const LEAST_RETURN: f64 = 0.3;
const LONGEST_BACKOFF: Duration = Duration::from_hours(6);

pub(super) struct Reserve {
    /// For each of our nodes.
    pub kept: Vec<Option<Kept>>,
    pub is_budget_limiting: bool,
}

/// How spare nodes have fared, so that no misjudgement can buy them in a loop.
#[derive(Default)]
pub(super) struct SpareRecord {
    /// Only arrivals after this lead to more.
    last_bought: Time,
    /// They were spare while they booted, and have had no job yet.
    untried: FxHashSet<Name>,
    /// Times in a row that such nodes went unused. Each doubles the pause before the next is bought.
    misses: u32,
    paused_until: Time,
}

pub(super) fn reserve<'a>(
    cx: &Context<'a>,
    service: &mut Service<'a>,
    may_trade: bool,
    record: &mut SpareRecord,
    due: &mut Due,
) -> Reserve {
    let mut reserve = Reserve { kept: vec![None; cx.world.nodes.len()], is_budget_limiting: false };
    if cx.world.nodes_listed.is_some() {
        reserve.is_budget_limiting = keep_minimums(cx, service, &mut reserve.kept);
        record.review(cx);
    }
    let may_stock = may_trade && !cx.world.forbids_spares && cx.world.nodes_listed.is_some();
    let flows = cx.forecast.expected.iter().filter(|flow| may_stock && flow.hit_rates.is_some());
    let mut stocks = Stocks { cx, slots: flows.map(|flow| (flow, 0)).collect() };
    if !stocks.slots.is_empty() {
        stocks.keep(service, &mut reserve, record, due);
        if cx.pause.is_none() && cx.world.now >= record.paused_until && stocks.buy(service, record.last_bought) {
            record.last_bought = cx.world.now;
        }
    }
    reserve
}

/// The expected flows, each with the slots that there are for it.
struct Stocks<'a, 'p> {
    cx: &'p Context<'a>,
    slots: Vec<(&'a Expected, u32)>,
}

impl<'a> Stocks<'a, '_> {
    fn keep(&mut self, service: &Service<'a>, reserve: &mut Reserve, record: &mut SpareRecord, due: &mut Due) {
        let (cx, uses, mut empty) = (self.cx, &service.seating.uses, Vec::new());
        for room in service.seating.rooms.iter() {
            let Host::Ours(index) = room.host else {
                self.add(room);
                continue;
            };
            let (index, node) = (index as usize, &cx.world.nodes[index as usize]);
            if node.jobs == 0 && uses[index].is_free() && reserve.kept[index].is_none() {
                empty.push((index, node, room));
            } else if uses[index] != Use::Guarded {
                self.add(room);
            }
        }
        // A node that has just been decided on is judged as it was then: before the others.
        empty.sort_by_key(|(_, node, _)| (node.stage != Stage::Requested, node.price, node.is_on_its_way()));
        for (index, node, room) in empty {
            let is_kept = self.returns(room) >= cx.tuning().return_to_keep;
            if is_kept || node.is_on_its_way() {
                self.add(room);
            }
            if is_kept {
                reserve.kept[index] = Some(Kept::AsSpare);
                record.untried.extend(node.is_on_its_way().then(|| node.name.clone()));
                let silence = self.slots.iter().map(|(flow, _)| cx.world.now - flow.last_arrival).min();
                let review = (silence.unwrap_or_default() / REVIEWS_PER_SILENCE).max(SHORTEST_REVIEW);
                due.revisit_at(cx.world.now + review);
            }
        }
    }

    /// Returns whether it bought any.
    fn buy(&mut self, service: &mut Service<'a>, last_bought: Time) -> bool {
        let before = service.cart.creates.len();
        while let Some((size, site)) = self.best_purchase(service, last_bought) {
            self.add(&service.cart.add(size, site, NodeReason::Spare));
        }
        service.cart.creates.len() > before
    }

    fn best_purchase(&self, service: &Service<'a>, last_bought: Time) -> Option<(usize, Site)> {
        let (cx, sizer) = (self.cx, self.cx.sizer());
        let is_short = |&&(flow, stock): &&(&Expected, u32)| {
            let saved = || hits(flow, 1, stock) * cx.tradeoffs().wait_cost(flow.prices.alone);
            flow.is_buyable && flow.last_arrival > last_bought && saved() >= LEAST_RETURN * flow.prices.packed
        };
        let choose = |flow: &Expected| {
            let class = &cx.history.flow(cx.market.shape(flow.shape))?.class;
            let lead = sizer.group_of_class(class, flow.shape, 1, None)?;
            let Choice { size, site, .. } =
                sizer.choose(&lead, [].iter(), 1, &service.cart.usage, &service.cart.spot)?;
            Some((size, site))
        };
        let if_good = |(size, site)| {
            let returns = self.returns(&Room::for_new(cx.market, size, site, 0));
            (returns >= cx.tuning().return_to_buy).then_some((returns, size, site))
        };
        // Choosing is costly, and seldom ends in a purchase. So it is done again only if the last choice would pay.
        let offers = self.slots.iter().filter(is_short).filter_map(|&(flow, _)| {
            if_good((*flow.spare_size.get_or_init(|| choose(flow)))?)?;
            if_good(choose(flow)?)
        });
        offers.max_by(|a, b| a.0.total_cmp(&b.0)).map(|(_, size, site)| (size, site))
    }

    fn slots_in(&self, room: &Room<'_>, flow: &Expected) -> u32 {
        let shape = self.cx.market.shape(flow.shape);
        if room.accepts(shape) { room.slots(shape) } else { 0 }
    }

    fn add(&mut self, room: &Room<'_>) {
        for place in 0..self.slots.len() {
            let (flow, stock) = self.slots[place];
            self.slots[place].1 = stock.saturating_add(self.slots_in(room, flow));
        }
    }

    /// What an empty node would earn, over its price, from the arrivals that the stocks would not hold.
    fn returns(&self, room: &Room<'_>) -> f64 {
        let (Some(size), tradeoffs) = (room.size, self.cx.tradeoffs()) else { return 0.0 };
        let earnings = |&(flow, stock): &(&Expected, u32)| match self.slots_in(room, flow) {
            0 => 0.0,
            slots => {
                // A node bought ahead is booted all the same.
                let boot = if room.readiness == Readiness::New { tradeoffs.boot_cost(flow.prices.alone) } else { 0.0 };
                hits(flow, slots, stock) * (tradeoffs.gain_of_arrival(flow, size, 0.0) - boot).max(0.0)
            }
        };
        // A free node earns nothing by this measure, or there would be no end of them. A fixed idle time means no spares.
        let is_never_spare = size.price.billionths() == 0 || self.cx.rules.idle_timeout(size.partition).is_some();
        if is_never_spare { 0.0 } else { self.slots.iter().map(earnings).sum::<f64>() / size.cost() }
    }
}

fn hits(flow: &Expected, slots: u32, stock: u32) -> f64 {
    flow.hit_rates.as_ref().map_or(0.0, |rates| rates.of(slots, stock))
}

impl SpareRecord {
    fn review(&mut self, cx: &Context<'_>) {
        if self.untried.is_empty() {
            return;
        }
        let tracked: Vec<&Node> = cx.world.nodes.iter().filter(|node| self.untried.contains(&node.name)).collect();
        if tracked.iter().any(|node| node.jobs > 0) {
            (self.misses, self.paused_until) = (0, Time::default());
        } else if tracked.len() < self.untried.len() && cx.world.now >= self.paused_until {
            self.misses = (self.misses + 1).min(20);
            let pause = cx.history.boot_or_guess().max(SHORTEST_REVIEW) * ((1 << self.misses) - 2);
            self.paused_until = cx.world.now + pause.min(LONGEST_BACKOFF);
        }
        self.untried = tracked.into_iter().filter(|node| node.jobs == 0).map(|node| node.name.clone()).collect();
    }
}
