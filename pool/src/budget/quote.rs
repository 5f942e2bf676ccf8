//! What would be bought for a queue on an empty pool, within every budget.

use std::collections::BTreeMap;
use std::sync::Arc;

use nodetide_planner::{Planner, Queue, Quote, Time, World, quote_in};

use super::{BudgetGuard, TeamBudgets, Workload};
use crate::state::State;
use crate::{PoolRecord, Settings};

/// Nothing has been spent yet, and the periods are those of `now`.
pub fn quote_within_budgets(settings: Settings, queue: Arc<Queue>, now: Time) -> Quote {
    let rules = settings.rules.clone();
    let mut state = State::new(settings, PoolRecord::default(), Vec::new(), false, now);
    state.queue = queue.clone();
    let (mut planner, mut workload) = (Planner::new(rules.clone()), Workload::default());
    planner.observe_queue(queue.clone(), now);
    workload.update(&state, &planner);
    let (allowance, mut teams) = (BudgetGuard::default().apply(&mut state, &workload), TeamBudgets::default());
    teams.apply(&mut state, &workload, &planner);
    let mut bars = [allowance.bars, teams.bars.clone()].concat();
    bars.sort_by_key(|bar| bar.size);
    let world = World {
        bars: &bars,
        budget_price: allowance.price,
        partition_budget_prices: &teams.prices,
        withheld: Some(&teams.withheld(BTreeMap::new())),
        ..World::default()
    };
    quote_in(rules, queue, world)
}
