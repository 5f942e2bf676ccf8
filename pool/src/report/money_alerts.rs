//! Alerts about money: the budget, and nodes that are paid for and do nothing.

use std::time::Duration;

use humantime::format_duration;
use nodetide_planner::{Money, Order, Time, counted};

use super::alerts::alert;
use crate::budget::time_to_spend;
use crate::node::{Life, Node};
use crate::planning::Planning;
use crate::state::State;
use crate::timetable::nodes_meant_to_idle;
use crate::{Alert, AlertKind, Spending, TeamSpending};

pub(super) fn of_budget(state: &State, planning: &Planning) -> Vec<Alert> {
    let Some(Spending { per, spent, committed, budget: Some(budget), .. }) =
        state.settings.spend.budget.map(|_| planning.spending(state))
    else {
        return Vec::new();
    };
    let amount = budget.amount;
    let mut alerts = Vec::new();
    for &percent in &state.settings.spend.budget_percents {
        let threshold = Money::from_billionths(amount.billionths() / 100) * percent;
        if spent >= threshold {
            let message = format!("{spent:.2} of this {per}'s budget of {amount} is spent");
            alerts.push(alert(AlertKind::BudgetThreshold, format!("{percent}%"), message));
        } else {
            let soonest = time_to_spend(threshold - spent, state.ledger.total_price());
            state.wake_at(state.now + soonest.max(Duration::from_secs(1)));
        }
    }
    let figures = format!("{spent:.2} is spent and {committed:.2} committed, of {amount} this {per}");
    if budget.is_limiting {
        let job = budget.longest_job.as_ref().map_or_else(String::new, |job| match job.is_endless {
            true => format!(
                ". Job {} counts as running through this {per} and the next: set limits.budget.longest_job",
                job.id
            ),
            false => format!(". The longest job to pay for is {}", job.id),
        });
        alerts.push(alert(AlertKind::BudgetLimiting, "budget", format!("it holds the pool back: {figures}{job}")));
    }
    if budget.overrun > Money::ZERO {
        let message = format!("it is overrun by {:.2}, since no job is killed for it: {figures}", budget.overrun);
        alerts.push(alert(AlertKind::BudgetOverrun, "budget", message));
    }
    alerts
}

/// For each account and partition, only the highest share that it has passed stands.
pub(super) fn of_teams(state: &State, teams: &[TeamSpending]) -> Vec<Alert> {
    let mut alerts = Vec::new();
    for TeamSpending { payer, amount, per, spent, committed, is_limiting, .. } in teams {
        let threshold = |percent: u32| Money::from_billionths(amount.billionths() / 100) * percent;
        let percents = &state.settings.spend.budget_percents;
        let (passed, ahead) = percents.split_at(percents.partition_point(|&percent| *spent >= threshold(percent)));
        let figures = || format!("{spent:.2} is spent and {committed:.2} committed, of {amount} this {per}");
        if let Some(percent) = passed.last() {
            alerts.push(alert(AlertKind::BudgetThreshold, format!("{payer} {percent}%"), figures()));
        }
        if let Some(&next) = ahead.first() {
            let soonest = time_to_spend(threshold(next) - *spent, state.ledger.total_price());
            state.wake_at(state.now + soonest.max(Duration::from_secs(1)));
        }
        if *is_limiting {
            let message = format!("its budget holds jobs back: {}", figures());
            alerts.push(alert(AlertKind::BudgetLimiting, payer.to_string(), message));
        }
        if spent > amount {
            let message = format!("its budget is overrun by {:.2}, since no job is killed for it", *spent - *amount);
            alerts.push(alert(AlertKind::BudgetOverrun, payer.to_string(), message));
        }
    }
    alerts
}

/// `min_nodes` are meant to idle, and held nodes have their own alert.
pub(super) fn of_workless_pool(state: &State, since: &mut Option<Time>) -> Option<Alert> {
    let paid = || state.ledger.nodes().filter(|node| node.price() > Money::ZERO && !node.is_held());
    if state.ledger.has_busy_node() || paid().count() <= nodes_meant_to_idle(state) {
        *since = None;
        return None;
    }
    let patience = state.settings.spend.without_work;
    let due = *since.get_or_insert(state.now) + patience;
    if state.now < due {
        state.wake_at(due);
        return None;
    }
    let (nodes, price) = (counted(paid().count(), "node"), paid().map(Node::price).sum::<Money>());
    let message =
        format!("no job has run for over {}, yet {price} an hour is paid for {nodes}", format_duration(patience));
    Some(alert(AlertKind::SpendWithoutWork, "pool", message))
}

/// Nodes without work that a person holds, or that the scheduler still claims.
pub(super) fn of_held_nodes(state: &State) -> Option<Alert> {
    let patience = state.settings.spend.held_idle;
    let mut long = Vec::new();
    for node in state.ledger.eventful_nodes().filter(|node| !matches!(node.life, Life::Destroying(_))) {
        let held_since = (node.jobs() == 0 && node.is_held()).then_some(node.in_cluster.idle_since);
        let Some(since) = held_since.or(node.in_cluster.pinned_since) else { continue };
        let deadlines = [since + patience, node.pinned_until(&state.settings)];
        deadlines.into_iter().filter(|&due| due > state.now).for_each(|due| state.wake_at(due));
        long.extend((state.now >= since + patience).then_some(node));
    }
    let first = long.first()?;
    let cause = match (first.record.order, &first.in_cluster.reason) {
        (Some(Order::Hold), _) => "an operator holds it, until `nodetide node release`",
        (_, Some(words)) => words,
        _ if first.is_held() => "it is closed in the scheduler",
        _ => "a job or a reservation names it",
    };
    let end = if first.pinned_until(&state.settings) < Time::NEVER { ". It goes after twice that time" } else { "" };
    let (nodes, price) = (counted(long.len(), "node"), long.iter().map(|node| node.price()).sum::<Money>());
    let (first, patience) = (first.name(), format_duration(patience));
    let message = format!("{nodes} held idle for over {patience}, at {price} an hour, such as {first}: {cause}{end}");
    Some(alert(AlertKind::HeldIdle, "pool", message))
}
