//! `[[account]]`, and the budgets of partitions.

use std::time::Duration;

use nodetide_planner::Name;
use nodetide_pool::{Budget, Payer, SpendSettings, TeamBudget};
use rustc_hash::FxHashSet;
use serde::Deserialize;

use super::document::{Problem, require};
use super::partitions::PartitionTable;
use super::spend::time_zone;
use super::tables::BudgetTable;

const MOST_ACCOUNTS: usize = 10_000;

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "a table")]
pub struct AccountTable {
    name: Name,
    budget: Option<BudgetTable>,
}

/// Spend is booked by the day, so all budgets share one time zone. `names_zone` says that the pool's has one.
pub fn add_budgets(
    spend: &mut SpendSettings,
    mut names_zone: bool,
    accounts: &[AccountTable],
    partitions: &[PartitionTable],
) -> Result<(), Problem> {
    require(accounts.len() <= MOST_ACCOUNTS, "account", format_args!("there may be at most {MOST_ACCOUNTS} accounts"))?;
    let (mut names, mut tables) = (FxHashSet::default(), Vec::new());
    for (index, AccountTable { name, budget }) in accounts.iter().enumerate() {
        let key = format!("account[{index}]");
        require(
            !name.is_empty() && name.trim() == name,
            format!("{key}.name"),
            "must not be empty, or begin or end in a space",
        )?;
        require(names.insert(name), format!("{key}.name"), format_args!("another account is named {name:?} already"))?;
        tables.extend(budget.as_ref().map(|table| (key, Payer::Account(name.clone()), table)));
    }
    for (index, PartitionTable { name, budget, .. }) in partitions.iter().enumerate() {
        tables.extend(
            budget.as_ref().map(|table| (format!("partition[{index}]"), Payer::Partition(name.clone()), table)),
        );
    }
    let usual_length = spend.budget.map_or(Duration::ZERO, |budget| budget.longest_job);
    for (key, payer, table) in tables {
        if let Some(name) = &table.time_zone {
            let key = format!("{key}.budget.time_zone");
            let own = time_zone(name, &key)?;
            let is_same = !names_zone || own.iana_name() == spend.calendar.time_zone.iana_name();
            require(is_same, key, "another budget has another time zone, and all must have the same")?;
            (spend.calendar.time_zone, names_zone) = (own, true);
        }
        let budget =
            Budget { amount: table.amount, longest_job: table.longest_job.map_or(usual_length, |span| span.0) };
        spend.teams.push(TeamBudget { payer, budget, per: table.per.0 });
    }
    Ok(())
}
