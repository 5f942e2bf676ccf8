//! Nodes that no waiting job counts on: which stay, and for how long.

use std::time::Duration;

use super::{Pass, close, open, retire};
use crate::{Action, Node, NodeReason, Stage, Time, Verdict, windows};

/// Idle listings that follow each other faster than this would say no more than one.
const IDLE_LISTING_GAP: Duration = Duration::from_millis(500);
/// The share of the billing minimum or period that is set aside for the teardown, and the most that is.
const TEARDOWN_SHARE: u32 = 12;
const LONGEST_TEARDOWN: Duration = Duration::from_mins(2);

impl Pass<'_> {
    /// `min_nodes` counts busy nodes too. The cheapest idle ones make up the number, and then the cheapest size.
    pub(super) fn keep_minimum(&mut self) {
        if self.rules.limits.min_nodes == 0 {
            return;
        }
        let stays = |(node, verdict): (&Node, &Option<Verdict>)| match verdict {
            Some(verdict) => {
                matches!(verdict.reason, NodeReason::ForJob { .. } | NodeReason::AwaitsPeers { .. } | NodeReason::Held)
            }
            None => node.jobs > 0 || node.named,
        };
        let staying = self.world.nodes.iter().zip(&self.verdicts).filter(|&pair| stays(pair)).count();
        let mut missing = (self.rules.limits.min_nodes as usize).saturating_sub(staying + self.plan.creates.len());
        let mut idle: Vec<_> =
            self.unsettled().filter(|(_, node)| node.jobs == 0 && !node.named && !node.unusable).collect();
        idle.sort_by_key(|(_, node)| (node.price, node.stage != Stage::Open));
        for (index, node) in idle.into_iter().take(missing) {
            self.settle(index, open(node, NodeReason::MinNodes));
            missing -= 1;
        }
        if self.world.why_not_buy().is_some() || self.contention.keeps_headroom() {
            return;
        }
        let (spot, steady): (Vec<_>, Vec<_>) =
            self.market.sizes_on_sale().partition(|&size| self.market.size(size).spot);
        for size in if steady.is_empty() { spot } else { steady } {
            let count = missing.min(self.usage.allows(size).0 as usize);
            self.usage.buy(size, count as u32);
            missing -= count;
            for _ in 0..count {
                self.create(size, NodeReason::MinNodes);
            }
        }
    }

    pub(super) fn settle_unclaimed(&mut self, listed: Time) {
        for (index, node) in self.world.nodes.iter().enumerate() {
            if self.verdicts[index].is_none() {
                self.verdicts[index] = Some(self.judge_unclaimed(node, listed));
            }
        }
    }

    fn judge_unclaimed(&mut self, node: &Node, listed: Time) -> Verdict {
        match node.stage {
            Stage::Requested => Verdict::act(Action::Withdraw, NodeReason::Unwanted),
            Stage::Booting { .. } => Verdict::keep(NodeReason::Booting),
            _ if node.named => open(node, NodeReason::Named),
            _ if node.jobs > 0 && self.is_guarded(node) => close(node, NodeReason::Guarded { jobs: node.jobs }),
            _ if node.jobs > 0 => open(node, NodeReason::Busy { jobs: node.jobs }),
            _ => self.judge_idle(node, listed),
        }
    }

    fn judge_idle(&mut self, node: &Node, listed: Time) -> Verdict {
        let (scaling, now) = (&self.rules.scaling, self.world.now);
        let (until, reason) = match scaling.idle_timeout {
            Some(timeout) => (node.idle_since + timeout, NodeReason::IdleKept),
            None => {
                let (kept, paid) = (node.idle_since + self.idle_time(node), self.paid_until(node));
                if paid > kept { (paid, NodeReason::PaidFor) } else { (kept, NodeReason::IdleKept) }
            }
        };
        if now < until {
            self.revisit_at(until);
            return if self.is_guarded(node) { close(node, reason) } else { Verdict::keep(reason) };
        }
        let closed_for = windows::until_open(&scaling.shutdown_windows, now - node.created);
        if !closed_for.is_zero() {
            self.revisit_at(now + closed_for);
            return Verdict::keep(NodeReason::WindowClosed);
        }
        if node.idle_listings < scaling.consecutive_idle_count {
            self.relist_at(listed + IDLE_LISTING_GAP);
            return Verdict::keep(NodeReason::IdleKept);
        }
        retire(node, NodeReason::Idle)
    }

    /// Bridging a gap saves a boot and a wait.
    fn idle_time(&self, node: &Node) -> Duration {
        let history = &self.planner.history;
        let boot_cost = (node.price.as_f64() * history.boot_hours()).max(f64::MIN_POSITIVE);
        let prize = 1.0 + self.planner.forecast.wait_value / boot_cost;
        let boots = node.size.map_or(0.0, |size| history.vacancies.best_idle_time(size, prize));
        history.boot.unwrap_or_default().mul_f64(boots)
    }

    /// The last moment to begin a teardown that ends within the time paid for. Retiring sooner would save nothing.
    fn paid_until(&self, node: &Node) -> Time {
        let terms = &self.rules.clouds[node.cloud];
        let step = if self.world.now - node.created < terms.billing_minimum {
            terms.billing_minimum
        } else {
            terms.billing_period
        };
        if step <= Duration::from_secs(1) {
            return Time::default();
        }
        node.created + terms.billed(self.world.now - node.created) - (step / TEARDOWN_SHARE).min(LONGEST_TEARDOWN)
    }
}
