//! The period's money, as people are shown it.

use std::time::Duration;

use nodetide_planner::{Money, Order, Planner, Stage, Time};

use super::workload::running_by_node;
use super::{BudgetGuard, HOUR, longest_job, price_within, takes_jobs_until, time_to_spend};
use crate::billing::{Meter, spent_in_period};
use crate::state::State;
use crate::{BudgetState, LongestJob, Spending};

impl BudgetGuard {
    pub fn spending(&self, state: &State, planner: &Planner) -> Spending {
        let (now, period, spent) = (state.now, state.billing.period.clone(), spent_in_period(state));
        let (committed, at_worst) = self.commitments_in_period(state, planner);
        let counted_since = state.recorder.pool.counted_since;
        let watched = now - period.start.max(counted_since);
        let pace = if watched < HOUR { state.ledger.total_price() } else { price_within(spent, watched) };
        let longest = self.obstacle.map_or(self.funds.kinds.first(), |kind| self.funds.kinds.get(kind));
        let longest = longest.filter(|kind| kind.length >= longest_job(state));
        Spending {
            per: state.settings.spend.calendar.per,
            from: period.start,
            until: period.end,
            spent,
            committed,
            forecast: spent + pace.over(period.end - now),
            counted_since,
            incomplete: counted_since > period.start,
            budget: state.settings.spend.budget.map(|budget| BudgetState {
                amount: budget.amount,
                reserved: self.reserved,
                overrun: spent + committed - budget.amount,
                worst_overrun: spent + at_worst - budget.amount,
                runs_out: Some(now + time_to_spend(budget.amount - spent, pace))
                    .filter(|&at| at < period.end && spent < budget.amount),
                longest_limit: longest.map_or(budget.longest_job, |kind| kind.length.min(self.period_ends[1] - now)),
                longest_job: longest.map(|kind| LongestJob {
                    id: kind.job.clone(),
                    is_endless: kind.length == Duration::MAX,
                    has_limit: kind.has_limit,
                }),
                lists_running_jobs: !self.commitments.is_blind(now),
                is_limiting: self.is_limiting,
            }),
        }
    }

    /// What the pool costs until the period ends if it is drained now; and the same if the nodes that cannot be drained
    /// or destroyed stay.
    fn commitments_in_period(&self, state: &State, planner: &Planner) -> (Money, Money) {
        let mut commitments = self.commitments.clone();
        commitments.update(state, &state.ledger.select(|_| true), &running_by_node(state, planner), &self.funded);
        let (mut committed, mut at_worst) = (Money::ZERO, Money::ZERO);
        for (id, node) in state.ledger.iter() {
            let meter = Meter::of(node, &state.settings);
            let spent = node.record.billed_from.map_or(Money::ZERO, |_| meter.at(state.now));
            let cost = |until: Time| meter.at(until.min(state.billing.period.end)) - spent;
            let next_job = takes_jobs_until(state, node).filter(|_| node.is_on_its_way());
            let until = match (node.stage(), next_job) {
                (Stage::Leaving { .. }, _) => state.now,
                (_, Some(start)) => start + self.funded.get(&id).copied().unwrap_or_default(),
                _ => commitments.ends.get(&id).copied().unwrap_or(state.now),
            };
            let stays = node.record.order == Some(Order::Hold)
                || matches!(node.stage(), Stage::Held | Stage::Down { .. } | Stage::Leaving { stuck: true });
            let if_drained = cost(until);
            committed += if_drained;
            at_worst += if stays { cost(Time::NEVER) } else { if_drained };
        }
        (committed, at_worst)
    }
}
