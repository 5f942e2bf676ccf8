//! Nodes that serve no job whatever the queue holds: the failed, the held, the dismissed, and those above a lowered cap.

use std::cmp::Reverse;

use super::{Pass, retire};
use crate::usage::Usage;
use crate::{Action, Node, NodeReason, Order, Pause, Stage, Time, Verdict};

/// A node that had jobs gets this many times `down_timeout` to come back.
pub(crate) const PATIENCE_WITH_WORK: u32 = 6;

impl<'a> Pass<'a> {
    pub(super) fn settle_faults(&mut self, listed: Time) {
        for (index, node) in self.world.nodes.iter().enumerate() {
            self.verdicts[index] =
                self.judge_fault(node, listed).or_else(|| Some(retire(node, self.why_dismissed(node)?)));
        }
    }

    fn why_dismissed(&self, node: &Node) -> Option<NodeReason> {
        match (node.order, self.world.wind_down) {
            (Some(Order::Hold), _) => None,
            (Some(Order::Drain | Order::Destroy), _) => Some(NodeReason::Ordered),
            (None, Some(pause)) => Some(NodeReason::WindDown { pause }),
            (None, None) if node.stage == Stage::Requested && self.world.pause == Some(Pause::Operator) => {
                Some(NodeReason::Paused)
            }
            (None, None) if node.rolled_back => Some(NodeReason::RolledBack),
            (None, None) => (node.outdated && !node.named).then_some(NodeReason::Outdated),
        }
    }

    fn judge_fault(&mut self, node: &Node, listed: Time) -> Option<Verdict> {
        let scaling = &self.rules.scaling;
        Some(match node.stage {
            Stage::Requested | Stage::Open | Stage::Closing | Stage::Closed => return None,
            Stage::Booting { since } if self.has_seen(since + scaling.boot_timeout, listed) => {
                Verdict::act(Action::Destroy, NodeReason::NeverJoined)
            }
            Stage::Booting { .. } => return None,
            Stage::Leaving { .. } => Verdict::keep(NodeReason::Leaving),
            Stage::Held => Verdict::keep(NodeReason::Held),
            Stage::Faulty => {
                Verdict { action: (node.jobs == 0).then_some(Action::Destroy), reason: NodeReason::Faulty }
            }
            Stage::Down { had_work: true, alone: false, .. } => Verdict::keep(NodeReason::DownWithOthers),
            Stage::Down { since, had_work, .. } => {
                let patience = scaling.down_timeout.saturating_mul(if had_work { PATIENCE_WITH_WORK } else { 1 });
                match self.has_seen(since + patience, listed) {
                    true => Verdict::act(Action::Destroy, NodeReason::DownTooLong),
                    false => Verdict::keep(NodeReason::Down),
                }
            }
        })
    }

    /// A deadline passes only with a listing begun after it.
    fn has_seen(&mut self, deadline: Time, listed: Time) -> bool {
        if listed < deadline {
            self.relist_at(deadline);
        }
        listed >= deadline
    }

    /// What counts against the caps once the teardowns under way have ended.
    pub(super) fn usage_after_teardowns(&self) -> Usage<'a> {
        let mut usage = self.usage.clone();
        for (node, verdict) in self.world.nodes.iter().zip(&self.verdicts) {
            let is_shed = verdict.as_ref().is_some_and(|verdict| matches!(verdict.reason, NodeReason::OverCap { .. }));
            let is_destroyed = verdict.as_ref().is_some_and(|verdict| verdict.action == Some(Action::Destroy));
            if is_shed || is_destroyed || node.stage == (Stage::Leaving { stuck: false }) {
                usage.release(node);
            }
        }
        usage
    }

    /// Under a lowered cap the excess is drained, or the scheduler would keep it busy for ever.
    pub(super) fn shed_excess(&mut self) {
        if !self.usage.is_over() {
            return;
        }
        let mut usage = self.usage_after_teardowns();
        let mut candidates: Vec<(usize, &Node)> = self.unsettled().filter(|(_, node)| node.order.is_none()).collect();
        candidates.sort_by_key(|(_, node)| {
            (node.stage != Stage::Requested, node.jobs > 0, node.stage == Stage::Open, node.jobs, Reverse(node.price))
        });
        for (index, node) in candidates {
            // A create may not be sent while the excess is still there, even if that is on its way out.
            let counted = if node.stage == Stage::Requested { &self.usage } else { &usage };
            if let Some(limit) = counted.excess_of(node) {
                usage.release(node);
                self.settle(index, retire(node, NodeReason::OverCap { cap: limit.describe(self.rules) }));
            }
        }
    }
}
