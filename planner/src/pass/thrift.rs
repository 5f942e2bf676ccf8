//! Guarded nodes: a cheap job that lands on a dear node can keep it alive for days. Such nodes stay drained, and are
//! opened for a moment for jobs that cost less there than on a node bought for them.

use super::Pass;
use crate::market::{Fit, ShapeId};
use crate::outlook::Outlook;
use crate::rooms::{Readiness, Room};
use crate::{Host, Node};

/// Other jobs come and go too, so a node lives this many times as long as its present jobs need it.
const LIFE_BEYOND_TENANTS: f64 = 2.0;

impl Pass<'_> {
    pub(super) fn outlook(&self, row: u32) -> Outlook {
        Outlook::of(self.demand.row(row), self.demand.shape(row), &self.planner.history, self.world.now)
    }

    pub(super) fn is_guarded(&self, node: &Node) -> bool {
        self.is_thrifty && node.size.is_some_and(|size| self.planner.forecast.is_guarded(size, self.market))
    }

    pub(super) fn size_for_one_more(&self, shape: ShapeId, outlook: Outlook) -> Option<&Fit> {
        let priced =
            self.market.on_sale(shape).iter().map(|fit| (outlook.seat_price(fit.price.as_f64(), fit.slots, 1), fit));
        priced.min_by(|a, b| a.0.total_cmp(&b.0)).map(|(_, fit)| fit)
    }

    /// For `jobs` of one shape. Only a guarded node that no job is about to open can be refused.
    pub(super) fn is_worth_using(
        &self,
        room: &Room<'_>,
        shape: ShapeId,
        jobs: u32,
        outlook: impl FnOnce() -> Outlook,
    ) -> bool {
        let Host::Ours(index) = room.host else { return true };
        let node = &self.world.nodes[index as usize];
        // A node that joined drained was counted on while it booted. Refusing it now would buy one after another.
        if room.readiness != Readiness::Closed || node.untried || self.claimed[index as usize] || !self.is_guarded(node)
        {
            return true;
        }
        let Some(alone) = self.market.on_sale(shape).first().map(|fit| fit.price).filter(|&alone| alone < node.price)
        else {
            return true;
        };
        let outlook = outlook();
        if self.size_for_one_more(shape, outlook).is_some_and(|instead| instead.price >= node.price) {
            return true;
        }
        let (history, alone) = (&self.planner.history, alone.as_f64());
        let seat = outlook.seat_price(node.price.as_f64(), room.slots(self.market.shape(shape)), jobs).max(alone);
        // The time by which the job would outlive the node, were both spread exponentially.
        let life = history.hours_until_empty(&node.name, self.world.now) * LIFE_BEYOND_TENANTS;
        let extension = outlook.hours * outlook.hours / (outlook.hours + life).max(f64::MIN_POSITIVE);
        seat * extension <= alone * (outlook.hours + history.boot_hours()) + self.planner.forecast.wait_value
    }
}
