//! Spare room: idle nodes are kept, and new ones bought, while the arrivals that they would take are worth their price.

use std::time::Duration;

use super::{Pass, close, open};
use crate::forecast::Expected;
use crate::rooms::{Readiness, Room};
use crate::{Host, NodeReason, Stage};

/// How many times its price a node must be expected to earn to be kept, and to be bought. Between the two, nothing
/// changes, so nodes do not come and go with every arrival.
const RETURN_TO_KEEP: f64 = 1.3;
const RETURN_TO_BUY: f64 = 1.5;
/// The case for spare room fades with the silence since the last arrival, so it is reviewed ever more rarely.
const SHORTEST_REVIEW: Duration = Duration::from_secs(20);
const REVIEWS_PER_SILENCE: u32 = 4;

/// An expected shape, and the slots that there are for it.
type Stock<'a> = (&'a Expected, u32);

impl<'a> Pass<'a> {
    pub(super) fn keep_spare(&mut self) {
        let expected = self.planner.forecast.expected.iter().filter(|expected| expected.deepest > 0);
        let mut stocks: Vec<Stock<'a>> = expected.map(|expected| (expected, 0)).collect();
        let Some(last_arrival) = stocks.iter().map(|(expected, _)| expected.last_arrival).max() else { return };

        let mut idle = Vec::new();
        for room in self.rooms.iter() {
            match room.host {
                Host::Ours(index) if self.is_unclaimed_and_empty(index as usize) => idle.push((index as usize, *room)),
                _ => self.add_to_stocks(room, &mut stocks),
            }
        }
        // A node that has just been decided on is judged as it was then: before the others.
        idle.sort_by_key(|&(index, _)| {
            (self.world.nodes[index].stage != Stage::Requested, self.world.nodes[index].price)
        });
        for (index, room) in idle {
            let node = &self.world.nodes[index];
            let is_kept = self.earnings(&room, node.price.as_f64(), &stocks) >= node.price.as_f64() * RETURN_TO_KEEP;
            if is_kept || node.is_on_its_way() {
                self.add_to_stocks(&room, &mut stocks);
            }
            if is_kept {
                self.settle(index, if self.is_guarded(node) { close } else { open }(node, NodeReason::Spare));
                let silence = self.world.now - last_arrival;
                self.revisit_at(self.world.now + (silence / REVIEWS_PER_SILENCE).max(SHORTEST_REVIEW));
            }
        }
        while self.world.why_not_buy().is_none()
            && let Some(size) = self.best_spare_size(&stocks)
        {
            self.usage.buy(size, 1);
            let room = self.create(size, NodeReason::Spare);
            self.add_to_stocks(&room, &mut stocks);
        }
    }

    fn is_unclaimed_and_empty(&self, index: usize) -> bool {
        self.verdicts[index].is_none() && self.world.nodes[index].jobs == 0
    }

    fn slots_for(&self, room: &Room<'_>, expected: &Expected) -> u32 {
        let shape = self.market.shape(expected.shape);
        if room.accepts(shape) { room.slots(shape) } else { 0 }
    }

    fn add_to_stocks(&self, room: &Room<'_>, stocks: &mut [Stock<'_>]) {
        for (expected, stock) in stocks.iter_mut().filter(|(expected, stock)| *stock < expected.deepest) {
            let slots = self.slots_for(room, expected);
            if slots > 0 && self.is_worth_using(room, expected.shape, 1, || expected.outlook) {
                *stock = stock.saturating_add(slots);
            }
        }
    }

    /// Per hour, from the arrivals that the stocks would not hold. Jobs of different shapes seldom want it at once.
    fn earnings(&self, room: &Room<'_>, price: f64, stocks: &[Stock<'_>]) -> f64 {
        let earnings = |&(expected, stock): &Stock<'_>| match self.slots_for(room, expected) {
            0 => 0.0,
            slots => {
                // A node bought ahead is booted all the same.
                let boot = if room.readiness == Readiness::New {
                    expected.alone * self.planner.history.boot_hours()
                } else {
                    0.0
                };
                let uses = expected.uses.of_first(stock.saturating_add(slots)) - expected.uses.of_first(stock);
                uses * (self.planner.forecast.gain(expected, price, slots) - boot).max(0.0)
            }
        };
        stocks.iter().map(earnings).sum()
    }

    /// Only new arrivals lead to new spare nodes, so no misjudgement can buy in a loop.
    fn best_spare_size(&self, stocks: &[Stock<'_>]) -> Option<usize> {
        let short = stocks
            .iter()
            .filter(|(expected, stock)| *stock < expected.deepest && expected.last_arrival > self.planner.spare_bought);
        let offers = short.filter_map(|(expected, _)| {
            let index = self.size_for_one_more(expected.shape, expected.outlook)?.size;
            let size = self.market.size(index);
            let room = Room::new(Host::New(0), Readiness::New, Some(size), None, size.capacity, 0);
            let price = size.price.as_f64();
            Some((self.earnings(&room, price, stocks) / price, index))
        });
        let good = offers.filter(|&(returns, size)| {
            returns >= RETURN_TO_BUY && returns.is_finite() && self.usage.allows(size).0 > 0
        });
        good.max_by(|a, b| a.0.total_cmp(&b.0)).map(|(_, size)| size)
    }
}
