//! The bill for some days, in lines that add up to it exactly.

use std::ops::Range;

use nodetide_planner::Time;
use rusqlite::{Connection, Result};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::chargeback::{ACCOUNT, PARTITION};
use super::rows::millis;

pub const IDLE: &str = "(idle and boot)";
pub const NO_PARTITION: &str = "(no partition)";
/// Jobs ran for this money, but their records are too old, or from before accounts were recorded.
const NOT_RECORDED: &str = "(not recorded)";
const OTHERS: &str = "(others)";

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum Grouping {
    Account,
    Group,
    Partition,
    Size,
    Cloud,
    Day,
    Job,
}

/// A name, with billionths. Idle time can be negative, where an hour is billed on one day and used on the next.
pub type Line = (String, i64);

/// Of the days that start within `days`: the dearest first, or days in order and named by their starts in milliseconds.
/// Lines beyond `most` become one.
pub fn lines(connection: &Connection, by: Grouping, days: Range<Time>, most: usize) -> Result<Vec<Line>> {
    let days = [days.start, days.end].map(millis);
    let within = "day_ms >= ? AND day_ms < ?";
    let total = |table: &str| {
        let sql = format!("SELECT coalesce(sum(billionths), 0) FROM {table} WHERE {within}");
        connection.query_row(&sql, days, |row| row.get::<_, i64>(0))
    };
    let (table, name, filter) = match by {
        Grouping::Account => ("shares", "name", format!("kind = '{ACCOUNT}'")),
        Grouping::Partition => ("shares", "name", format!("kind = '{PARTITION}'")),
        Grouping::Group => ("group_spend", "job_group", "true".to_owned()),
        Grouping::Size => ("spend", "size", "true".to_owned()),
        Grouping::Cloud => ("spend", "cloud", "true".to_owned()),
        Grouping::Day => ("spend", "CAST(day_ms AS TEXT)", "true".to_owned()),
        Grouping::Job => ("jobs", "job", "true".to_owned()),
    };
    let mut rows = connection.prepare_cached(&format!(
        "SELECT {name}, sum(billionths) AS total FROM {table} WHERE {filter} AND {within} GROUP BY 1 HAVING total != 0"
    ))?;
    let mut lines: Vec<Line> = rows.query_map(days, |row| Ok((row.get(0)?, row.get(1)?)))?.collect::<Result<_>>()?;
    if by != Grouping::Day {
        lines.sort_by_key(|(_, amount)| -amount);
    }
    let (bill, worked, listed) = (total("spend")?, total("group_spend")?, lines.iter().map(|line| line.1).sum::<i64>());
    let others = lines.drain(most.min(lines.len())..).map(|line| line.1).sum::<i64>();
    let rest = match by {
        Grouping::Account | Grouping::Group | Grouping::Job => {
            vec![(NOT_RECORDED, worked - listed), (IDLE, bill - worked)]
        }
        Grouping::Partition => vec![(NO_PARTITION, bill - listed)],
        Grouping::Size | Grouping::Cloud | Grouping::Day => Vec::new(),
    };
    let rest = [(OTHERS, others)].into_iter().chain(rest).filter(|&(name, amount)| amount != 0 || name == IDLE);
    lines.extend(rest.map(|(name, amount)| (name.to_owned(), amount)));
    Ok(lines)
}
