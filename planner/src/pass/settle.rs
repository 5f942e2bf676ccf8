//! What each node is to be, from what the earlier phases need it for. Of the rest, idle ones go when their time is up.

use std::time::Duration;

use super::guards::{Guards, may_guard};
use super::reserve::Reserve;
use super::seating::{Seating, Use};
use super::triage::Triage;
use super::{Context, Due, drain, open, retire};
use crate::{Action, Node, NodeReason, Order, Stage, Time, Verdict, windows};

/// Idle listings that follow each other faster than this would say no more than one.
const IDLE_LISTING_GAP: Duration = Duration::from_millis(500);
/// The share of the billing minimum or period that is set aside for the teardown, and the most that is.
const TEARDOWN_SHARE: u32 = 12;
const LONGEST_TEARDOWN: Duration = Duration::from_mins(2);

/// What is to become of a node that nothing needs.
enum Idle {
    Stays(NodeReason),
    Goes,
}

pub(super) fn settle(
    cx: &Context<'_>,
    triage: Triage<'_>,
    seating: &Seating<'_>,
    reserve: &Reserve,
    may_trade: bool,
    guards: &mut Guards,
    due: &mut Due,
) -> Vec<Verdict> {
    let (mut guarded, job) = (Vec::new(), |row: u32| cx.demand.row(row).id.clone());
    let mut judge = |index: usize| {
        let node = &cx.world.nodes[index];
        let mut guard = || {
            let is_guarded = may_trade && guards.wants(cx, node, seating.room_of(index));
            guarded.extend(is_guarded.then_some(&node.name));
            is_guarded
        };
        let for_budget = node.guarded_for_budget && !node.named && may_guard(cx, node, seating.room_of(index));
        match (seating.uses[index], reserve.kept[index], node.stage) {
            // Its job's nodes open together, or small jobs would take their room.
            (Use::Claimed { row, awaits_peers: true }, _, Stage::Closing | Stage::Closed) if !node.named => {
                Verdict::keep(NodeReason::AwaitsPeers { job: job(row) })
            }
            (Use::Claimed { row, awaits_peers: true }, ..) if for_budget => {
                drain(node, NodeReason::AwaitsPeers { job: job(row) })
            }
            (Use::Claimed { row, .. }, ..) => open(node, NodeReason::ForJob { job: job(row) }),
            (Use::Cleared { row, is_kept: true }, ..) => drain(node, NodeReason::MakesRoom { job: job(row) }),
            (Use::Cleared { row, is_kept: false }, ..) => retire(node, NodeReason::MakesRoom { job: job(row) }),
            (_, kept, _) if for_budget && (kept.is_some() || node.jobs > 0) => {
                drain(node, NodeReason::GuardedForBudget)
            }
            (_, Some(kept), _) => open(node, kept.reason()),
            (_, _, Stage::Requested) => Verdict::act(Action::Withdraw, NodeReason::Unwanted),
            (_, _, Stage::Booting { .. }) => Verdict::keep(NodeReason::Booting),
            _ if node.named => open(node, NodeReason::Named),
            _ if node.jobs > 0 && guard() => drain(node, NodeReason::Guarded { jobs: node.jobs }),
            _ if node.jobs > 0 => open(node, NodeReason::Busy { jobs: node.jobs }),
            _ => match judge_idle(cx, node, due) {
                Idle::Stays(_) if for_budget => drain(node, NodeReason::GuardedForBudget),
                Idle::Stays(reason) if guard() => drain(node, reason),
                Idle::Stays(reason) => Verdict::keep(reason),
                Idle::Goes => retire(node, NodeReason::Idle),
            },
        }
    };
    let verdicts = triage.verdicts.into_iter().enumerate();
    let verdicts = verdicts.map(|(index, verdict)| overrule(cx, index, verdict.unwrap_or_else(|| judge(index))));
    let verdicts = verdicts.collect();
    guards.update(cx, &guarded);
    verdicts
}

/// An operator's order, and a cloud that does not answer, come before all else.
fn overrule(cx: &Context<'_>, index: usize, verdict: Verdict) -> Verdict {
    let node = &cx.world.nodes[index];
    let takes_away = matches!(verdict.action, Some(Action::Drain | Action::Destroy));
    match node.order {
        Some(Order::Destroy) if !matches!(node.stage, Stage::Requested | Stage::Leaving { .. }) => {
            Verdict::act(Action::Destroy, NodeReason::Ordered)
        }
        Some(Order::Hold) if takes_away || verdict.action.is_none() => Verdict::keep(NodeReason::Held),
        _ if takes_away && cx.world.cloud_is_stale(node.cloud) => Verdict::keep(NodeReason::Unknown),
        _ => verdict,
    }
}

fn judge_idle(cx: &Context<'_>, node: &Node, due: &mut Due) -> Idle {
    let (scaling, now) = (&cx.rules.scaling, cx.world.now);
    let (until, reason) = match cx.rules.idle_timeout(node.partition) {
        Some(timeout) => (node.idle_since + timeout, NodeReason::IdleKept),
        None => {
            let kept = node.idle_since + cx.history.boot.unwrap_or_default().mul_f64(cx.tuning().idle_boots);
            let paid = paid_until(cx, node);
            if paid > kept { (paid, NodeReason::PaidFor) } else { (kept, NodeReason::IdleKept) }
        }
    };
    if now < until {
        due.revisit_at(until);
        return Idle::Stays(reason);
    }
    let closed_for = windows::until_open(&scaling.shutdown_windows, now - node.created);
    if !closed_for.is_zero() {
        due.revisit_at(now + closed_for);
        return Idle::Stays(NodeReason::WindowClosed);
    }
    if node.idle_listings < scaling.consecutive_idle_count {
        due.relist_at(cx.world.nodes_listed.unwrap_or(now) + IDLE_LISTING_GAP);
        return Idle::Stays(NodeReason::IdleKept);
    }
    Idle::Goes
}

/// The last moment to begin a teardown that ends within the time paid for. Retiring sooner would save nothing.
fn paid_until(cx: &Context<'_>, node: &Node) -> Time {
    let (terms, age) = (&cx.rules.clouds[node.cloud], cx.world.now - node.created);
    let step = if age < terms.billing_minimum { terms.billing_minimum } else { terms.billing_period };
    if step <= Duration::from_secs(1) {
        return Time::default();
    }
    node.created + terms.billed(age) - (step / TEARDOWN_SHARE).min(LONGEST_TEARDOWN)
}
