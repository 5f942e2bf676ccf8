//! Alerts about money: the budget, and nodes that are paid for and do nothing.

use std::time::Duration;

use nodetide_planner::{Money, counted};

use super::Daemon;
use super::alerts::alert;
use super::budget::time_to_spend;
use crate::explain::spoken;
use crate::{Alert, AlertKind, Spending};

impl Daemon {
    pub(super) fn budget_alerts(&mut self) -> Vec<Alert> {
        let Some(Spending { per, spent, committed, budget: Some(budget), .. }) =
            self.settings.oversight.budget.map(|_| self.spending())
        else {
            return Vec::new();
        };
        let amount = budget.amount;
        let mut alerts = Vec::new();
        for percent in self.settings.oversight.budget_percents.clone() {
            let threshold = Money::from_billionths(amount.billionths() / 100) * percent;
            if spent >= threshold {
                let message = format!("{spent:.2} of this {per}'s budget of {amount} is spent");
                alerts.push(alert(AlertKind::BudgetThreshold, format!("{percent}%"), message));
            } else {
                let soonest = time_to_spend(threshold - spent, self.total_price());
                self.wake_at(self.now + soonest.max(Duration::from_secs(1)));
            }
        }
        let figures = format!("{spent:.2} is spent and {committed:.2} committed, of {amount} this {per}");
        if budget.is_limiting {
            alerts.push(alert(AlertKind::BudgetLimiting, "budget", format!("it holds the pool back: {figures}")));
        }
        if budget.overrun > Money::ZERO {
            let message = format!("it is overrun by {:.2}, since no job is killed for it: {figures}", budget.overrun);
            alerts.push(alert(AlertKind::BudgetOverrun, "budget", message));
        }
        alerts
    }

    /// `min_nodes` are meant to idle, and held nodes have their own alert.
    pub(super) fn workless_alert(&mut self) -> Option<Alert> {
        let (mut nodes, mut price) = (0, Money::ZERO);
        for (node, entry) in self.ledger.iter() {
            if node.jobs > 0 {
                nodes = 0;
                break;
            } else if node.price > Money::ZERO && !entry.is_held() {
                (nodes, price) = (nodes + 1, price + node.price);
            }
        }
        if nodes <= self.settings.rules.limits.min_nodes {
            self.workless_since = None;
            return None;
        }
        let since = *self.workless_since.get_or_insert(self.now);
        let due = since + self.settings.oversight.without_work;
        if self.now < due {
            self.wake_at(due);
            return None;
        }
        let (nodes, time) = (counted(nodes, "node"), spoken(self.now - since));
        let message = format!("no job has run for {time}, yet {price} an hour is paid for {nodes}");
        Some(alert(AlertKind::SpendWithoutWork, "pool", message))
    }

    pub(super) fn held_idle_alert(&mut self) -> Option<Alert> {
        let patience = self.settings.oversight.held_idle;
        let held = self.ledger.iter().filter(|(node, entry)| node.jobs == 0 && entry.is_held());
        let (long, short): (Vec<_>, Vec<_>) =
            held.map(|(node, _)| node).partition(|node| self.now >= node.idle_since + patience);
        let next = short.iter().map(|node| node.idle_since + patience).min();
        let alert = long.first().map(|first| {
            let (nodes, price) = (counted(long.len(), "node"), long.iter().map(|node| node.price).sum::<Money>());
            let message =
                format!("{nodes}, such as {}, held idle for over {}, at {price} an hour", first.name, spoken(patience));
            alert(AlertKind::HeldIdle, "pool", message)
        });
        next.into_iter().for_each(|next| self.wake_at(next));
        alert
    }
}
