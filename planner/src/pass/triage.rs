//! Nodes that serve no job whatever the queue holds: the failed, the held, the dismissed, and those above a lowered cap.

use std::cmp::Reverse;

use super::replace::Replacements;
use super::{Context, Due, retire};
use crate::usage::Usage;
use crate::{Action, Node, NodeReason, Order, Pause, Stage, Time, Verdict};

/// A node that had jobs gets this many times `down_timeout` to come back.
const PATIENCE_WITH_WORK: u32 = 6;

pub(super) struct Triage<'a> {
    /// For each node. `None` leaves it to the later phases.
    pub verdicts: Vec<Option<Verdict>>,
    pub usage: Usage<'a>,
    /// What will count against the caps once the teardowns under way have ended.
    pub after_teardowns: Usage<'a>,
}

pub(super) fn triage<'a>(cx: &Context<'a>, replacements: &Replacements, due: &mut Due) -> Triage<'a> {
    let (nodes, usage) = (cx.world.nodes, cx.usage.clone());
    let why_retired = |node| {
        why_dismissed(cx, node)
            .or_else(|| Some(NodeReason::Replaced { size: replacements.successor_of(node)?.clone() }))
    };
    let judge = |node| match cx.world.nodes_listed {
        Some(listed) => judge_fault(cx, node, listed, due).or_else(|| Some(retire(node, why_retired(node)?))),
        None => Some(Verdict::keep(NodeReason::Unknown)),
    };
    let mut triage = Triage { verdicts: nodes.iter().map(judge).collect(), after_teardowns: usage.clone(), usage };
    for (node, verdict) in nodes.iter().zip(&triage.verdicts) {
        let is_destroyed = verdict.as_ref().is_some_and(|verdict| verdict.action == Some(Action::Destroy));
        if is_destroyed || node.stage == (Stage::Leaving { stuck: false }) {
            triage.after_teardowns.release(node);
        }
    }
    if triage.usage.is_over() {
        shed_excess(cx, &mut triage);
    }
    let savings = replacements.savings(triage.usage.headroom());
    triage.usage.set_aside(savings);
    triage.after_teardowns.set_aside(savings);
    triage
}

fn why_dismissed(cx: &Context<'_>, node: &Node) -> Option<NodeReason> {
    match (node.order, cx.world.wind_down) {
        (Some(Order::Hold), _) => None,
        (Some(Order::Drain | Order::Destroy), _) => Some(NodeReason::Ordered),
        (None, _) if node.over_budget => Some(NodeReason::WindDown { pause: Pause::Budget }),
        (None, Some(pause)) => Some(NodeReason::WindDown { pause }),
        (None, None) if node.stage == Stage::Requested && cx.world.pause == Some(Pause::Operator) => {
            Some(NodeReason::Paused)
        }
        (None, None) => node.dismissed.clone().or((node.outdated && !node.named).then_some(NodeReason::Outdated)),
    }
}

fn judge_fault(cx: &Context<'_>, node: &Node, listed: Time, due: &mut Due) -> Option<Verdict> {
    // A deadline passes only with a listing begun after it.
    let mut has_passed = |deadline: Time| {
        if listed < deadline {
            due.relist_at(deadline);
        }
        listed >= deadline
    };
    Some(match node.stage {
        Stage::Requested | Stage::Open | Stage::Closing | Stage::Closed => return None,
        Stage::Booting { .. } | Stage::Down { .. } if node.stopped => {
            Verdict::act(Action::Destroy, NodeReason::Stopped)
        }
        Stage::Booting { since } if has_passed(since + cx.rules.boot_timeout(node)) => {
            Verdict::act(Action::Destroy, NodeReason::NeverJoined)
        }
        Stage::Booting { .. } => return None,
        Stage::Leaving { .. } => Verdict::keep(NodeReason::Leaving),
        Stage::Held => Verdict::keep(NodeReason::Held),
        Stage::Faulty => Verdict { action: (node.jobs == 0).then_some(Action::Destroy), reason: NodeReason::Faulty },
        Stage::Down { had_work: true, alone: false, .. } => Verdict::keep(NodeReason::DownWithOthers),
        Stage::Down { since, had_work, .. } => {
            let patience = cx.rules.scaling.down_timeout.saturating_mul(if had_work { PATIENCE_WITH_WORK } else { 1 });
            match has_passed(since + patience) {
                true => Verdict::act(Action::Destroy, NodeReason::DownTooLong),
                false => Verdict::keep(NodeReason::Down),
            }
        }
    })
}

/// Under a lowered cap the excess is drained, or the scheduler would keep it busy for ever.
fn shed_excess(cx: &Context<'_>, triage: &mut Triage<'_>) {
    let may_go = |(index, node): &(usize, &Node)| triage.verdicts[*index].is_none() && node.order.is_none();
    let mut candidates: Vec<(usize, &Node)> = cx.world.nodes.iter().enumerate().filter(may_go).collect();
    candidates.sort_by_key(|(_, node)| {
        (node.stage != Stage::Requested, node.jobs > 0, node.stage == Stage::Open, node.jobs, Reverse(node.price))
    });
    for (index, node) in candidates {
        // A create may not be sent while the excess is still there, even if that is on its way out.
        let counted = if node.stage == Stage::Requested { &triage.usage } else { &triage.after_teardowns };
        if let Some(cap) = counted.excess_of(node).and_then(|limit| limit.cap(cx.rules)) {
            triage.after_teardowns.release(node);
            triage.verdicts[index] = Some(retire(node, NodeReason::OverCap { cap }));
        }
    }
}
