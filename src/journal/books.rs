//! Spend and samples as rows, each kept within bounds.

use std::time::Duration;

use nodetide_actors::{Account, Charge, SPEND_KEPT, Sample};
use nodetide_planner::Time;
use rusqlite::{Connection, Result, params};

use super::rows::{millis, time};

const DAY: Duration = Duration::from_hours(24);
/// Lengths of step, each with how long its samples are kept.
pub const STEPS: [(Duration, Duration); 4] = [
    (Duration::from_secs(10), DAY),
    (Duration::from_mins(1), DAY.saturating_mul(2)),
    (Duration::from_mins(10), DAY.saturating_mul(35)),
    (Duration::from_hours(1), SPEND_KEPT),
];
pub const GROUPS_A_DAY: u32 = 500;
const LONGEST_GROUP: usize = 100;
const NO_GROUP: &str = "(no group)";
pub const OTHER_GROUPS: &str = "(other groups)";

pub fn load_days(connection: &Connection) -> Result<Vec<(Time, i64)>> {
    let mut days = connection.prepare("SELECT day_ms, sum(billionths) FROM spend GROUP BY day_ms")?;
    days.query_map([], |row| Ok((time(row, "day_ms")?, row.get(1)?)))?.collect()
}

pub fn add_charges(connection: &Connection, charges: &[Charge]) -> Result<()> {
    let Some(latest) = charges.iter().map(|charge| charge.day).max() else { return Ok(()) };
    let mut to_size = connection.prepare_cached(
        "INSERT INTO spend VALUES (?1, ?2, ?3, ?4) ON CONFLICT DO UPDATE SET billionths = billionths + ?4",
    )?;
    for Charge { day, account, billionths } in charges {
        match account {
            Account::Size { cloud, size } => {
                to_size.execute(params![millis(*day), cloud.as_str(), size.as_str(), billionths])?;
            }
            Account::Group(group) => charge_group(connection, *day, group.as_deref().unwrap_or(NO_GROUP), *billionths)?,
        }
    }
    for forget in ["DELETE FROM spend WHERE day_ms < ?", "DELETE FROM group_spend WHERE day_ms < ?"] {
        connection.prepare_cached(forget)?.execute([millis(latest - SPEND_KEPT)])?;
    }
    Ok(())
}

fn charge_group(connection: &Connection, day: Time, group: &str, billionths: i64) -> Result<()> {
    let group = &group[..group.floor_char_boundary(LONGEST_GROUP)];
    let mut charge = connection.prepare_cached(
        "INSERT INTO group_spend VALUES (?1, CASE
             WHEN EXISTS (SELECT 1 FROM group_spend WHERE day_ms = ?1 AND job_group = ?2) THEN ?2
             WHEN (SELECT count(*) FROM group_spend WHERE day_ms = ?1) < ?4 THEN ?2
             ELSE ?5 END, ?3)
         ON CONFLICT DO UPDATE SET billionths = billionths + ?3",
    )?;
    charge.execute(params![millis(day), group, billionths, GROUPS_A_DAY, OTHER_GROUPS]).map(drop)
}

pub fn add_sample(connection: &Connection, sample: &Sample) -> Result<()> {
    let Sample { at, booting, idle, busy, other, waiting, running, price } = *sample;
    let mut add = connection.prepare_cached("REPLACE INTO samples VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)")?;
    let mut forget = connection.prepare_cached("DELETE FROM samples WHERE step_ms = ? AND at_ms < ?")?;
    for (step, kept) in STEPS {
        let (step, price) = (step.as_millis() as i64, price.billionths().cast_signed());
        add.execute(params![step, millis(at) / step * step, booting, idle, busy, other, waiting, running, price])?;
        forget.execute([step, millis(at - kept)])?;
    }
    Ok(())
}
