//! `[limits] budget` and `[alerts]`.

use std::time::Duration;

use jiff::tz::TimeZone;
use nodetide_pool::{Budget, Calendar, SpendSettings};

use super::document::{Problem, require};
use super::tables::{AlertsTable, BudgetTable};

const HIGHEST_PERCENT: u32 = 1000;

pub fn read(budget: Option<&BudgetTable>, alerts: &AlertsTable) -> Result<SpendSettings, Problem> {
    let default = SpendSettings::default();
    let mut budget_percents = alerts.budget_percents.clone().unwrap_or(default.budget_percents);
    budget_percents.sort_unstable();
    budget_percents.dedup();
    let are_sensible = budget_percents.iter().all(|percent| (1..=HIGHEST_PERCENT).contains(percent));
    require(are_sensible, "alerts.budget_percents", format_args!("each must be from 1 to {HIGHEST_PERCENT}"))?;
    Ok(SpendSettings {
        budget: budget.map(|table| Budget {
            amount: table.amount,
            longest_job: table.longest_job.map_or(Duration::ZERO, |span| span.0),
        }),
        calendar: budget.map_or(Ok(default.calendar), calendar)?,
        teams: Vec::new(),
        budget_percents,
        without_work: alerts.without_work.map_or(default.without_work, |period| period.0),
        held_idle: alerts.held_idle.map_or(default.held_idle, |period| period.0),
    })
}

fn calendar(table: &BudgetTable) -> Result<Calendar, Problem> {
    let named = |name| time_zone(name, "limits.budget.time_zone");
    Ok(Calendar { per: table.per.0, time_zone: table.time_zone.as_deref().map_or(Ok(TimeZone::UTC), named)? })
}

pub fn time_zone(name: &str, key: &str) -> Result<TimeZone, Problem> {
    let (name, expected) = (name.trim(), r#"expected a name such as "Europe/Berlin" that this machine's tzdata has"#);
    TimeZone::get(name).map_err(|_| Problem::new(key, format_args!("{expected}, found {name:?}")))
}
