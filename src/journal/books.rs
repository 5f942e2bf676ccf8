//! Spend and samples as rows, each kept within bounds.

use std::ops::Range;
use std::time::Duration;

use nodetide_planner::{Name, Time};
use nodetide_pool::{Charge, SPEND_KEPT, Sample, SpendBucket};
use rusqlite::{Connection, Result, params};
use rustc_hash::FxHashSet;

use super::rows::{billionths, millis, time};

pub const DAY: Duration = Duration::from_hours(24);
/// Lengths of step, each with how long its samples are kept.
pub const STEPS: [(Duration, Duration); 4] = [
    (Duration::from_secs(10), DAY),
    (Duration::from_mins(1), DAY.saturating_mul(2)),
    (Duration::from_mins(10), DAY.saturating_mul(35)),
    (Duration::from_hours(1), SPEND_KEPT),
];
pub const GROUPS_A_DAY: usize = 500;
const LONGEST_GROUP: usize = 100;
const NO_GROUP: &str = "(no group)";
pub const OTHER_GROUPS: &str = "(other groups)";

/// Those that start within `span`.
pub fn load_days(connection: &Connection, span: Range<Time>) -> Result<Vec<(Time, i64)>> {
    let mut days = connection
        .prepare_cached("SELECT day_ms, sum(billionths) FROM spend WHERE day_ms >= ? AND day_ms < ? GROUP BY day_ms")?;
    days.query_map([span.start, span.end].map(millis), |row| Ok((time(row, "day_ms")?, row.get(1)?)))?.collect()
}

pub fn add_charges(connection: &Connection, charges: &[Charge]) -> Result<()> {
    let Some(latest) = charges.iter().map(|charge| charge.day).max() else { return Ok(()) };
    let mut to_size = connection.prepare_cached(
        "INSERT INTO spend VALUES (?1, ?2, ?3, ?4) ON CONFLICT DO UPDATE SET billionths = billionths + ?4",
    )?;
    let mut to_group = connection.prepare_cached(
        "INSERT INTO group_spend VALUES (?1, ?2, ?3) ON CONFLICT DO UPDATE SET billionths = billionths + ?3",
    )?;
    for of_day in charges.chunk_by(|one, next| one.day == next.day) {
        let day = millis(of_day[0].day);
        let mut groups = connection.prepare_cached("SELECT job_group FROM group_spend WHERE day_ms = ?")?;
        let mut groups = groups.query_map([day], |row| row.get(0))?.collect::<Result<_>>()?;
        for Charge { bucket, billionths, .. } in of_day {
            match bucket {
                SpendBucket::Size { cloud, size } => {
                    to_size.execute(params![day, cloud.as_str(), size.as_str(), billionths])?
                }
                SpendBucket::Account(_) | SpendBucket::Partition(_) => continue,
                SpendBucket::Group(group) => {
                    to_group.execute(params![day, booked_as(group, &mut groups), billionths])?
                }
            };
        }
    }
    for forget in ["DELETE FROM spend WHERE day_ms < ?", "DELETE FROM group_spend WHERE day_ms < ?"] {
        connection.prepare_cached(forget)?.execute([millis(latest - SPEND_KEPT)])?;
    }
    Ok(())
}

/// `known` are the day's groups so far.
fn booked_as<'a>(group: &'a Option<Name>, known: &mut FxHashSet<String>) -> &'a str {
    let group = group.as_deref().map_or(NO_GROUP, |group| &group[..group.floor_char_boundary(LONGEST_GROUP)]);
    if known.len() < GROUPS_A_DAY {
        known.insert(group.to_owned());
    }
    if known.contains(group) { group } else { OTHER_GROUPS }
}

/// A step's row holds its peaks. The sample itself goes into the next step's, since it holds until another comes.
pub fn add_sample(connection: &Connection, sample: &Sample) -> Result<()> {
    let Sample { at, nodes, booting, idle, busy, other, waiting, running, price } = *sample;
    // SQLite's `max` is NULL if any argument is.
    let peaks = ["nodes", "booting", "idle", "busy", "other", "waiting", "running", "price_billionths"]
        .map(|column| format!("{column} = coalesce(max({column}, excluded.{column}), {column}, excluded.{column})"));
    let into = "INTO samples VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)";
    let mut raise =
        connection.prepare_cached(&format!("INSERT {into} ON CONFLICT DO UPDATE SET {}", peaks.join(", ")))?;
    let mut carry = connection.prepare_cached(&format!("REPLACE {into}"))?;
    let mut forget = connection.prepare_cached("DELETE FROM samples WHERE step_ms = ? AND at_ms < ?")?;
    for (step, kept) in STEPS {
        let (step, price) = (step.as_millis() as i64, price.map(billionths));
        let start = millis(at) / step * step;
        for (statement, start) in [(&mut raise, start), (&mut carry, start + step)] {
            statement.execute(params![step, start, nodes, booting, idle, busy, other, waiting, running, price])?;
        }
        forget.execute([step, start + step - kept.as_millis() as i64])?;
    }
    Ok(())
}
