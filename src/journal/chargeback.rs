//! Who is to pay: the record of each job, and spend by account and partition.

use std::ops::Range;
use std::time::Duration;

use nodetide_planner::{Money, Name, Resources, Time};
use nodetide_pool::{Charge, JobCharge, SPEND_KEPT, SpendBucket};
use rusqlite::{Connection, Result, params};
use serde::{Deserialize, Serialize};

use super::rows::{billionths, millis, money, time};

/// A job has a row for each day on which it ran.
pub const JOB_ROWS_KEPT: i64 = 1_000_000;
/// The longest period of a budget, and a day for time zones.
const SHARES_LOADED: Duration = Duration::from_hours(32 * 24);
pub const ACCOUNT: &str = "account";
pub const PARTITION: &str = "partition";
/// For jobs that have none.
const NO_ACCOUNT: &str = "(no account)";

/// It is stored whole. A field that is added needs a default.
#[derive(Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct JobRecord {
    pub account: Option<Name>,
    pub group: Option<Name>,
    pub partition: Option<Name>,
    pub submitted: Time,
    pub nodes: u32,
    pub need: Resources,
    pub spot: bool,
    pub limit_s: Option<u64>,
}

#[derive(Debug)]
pub struct FinishedJob {
    pub id: String,
    pub record: JobRecord,
    pub started: Time,
    pub ended: Time,
    pub cost: Money,
}

pub fn add_shares(connection: &Connection, charges: &[Charge]) -> Result<()> {
    let Some(latest) = charges.iter().map(|charge| charge.day).max() else { return Ok(()) };
    let mut add = connection.prepare_cached(
        "INSERT INTO shares VALUES (?1, ?2, ?3, ?4) ON CONFLICT DO UPDATE SET billionths = billionths + ?4",
    )?;
    for Charge { day, bucket, billionths } in charges {
        let (kind, name) = match bucket {
            SpendBucket::Account(name) => (ACCOUNT, name.as_deref().unwrap_or(NO_ACCOUNT)),
            SpendBucket::Partition(name) => (PARTITION, name.as_str()),
            SpendBucket::Size { .. } | SpendBucket::Group(_) => continue,
        };
        add.execute(params![kind, millis(*day), name, billionths])?;
    }
    let mut forget = connection.prepare_cached("DELETE FROM shares WHERE kind IN (?, ?) AND day_ms < ?")?;
    forget.execute(params![ACCOUNT, PARTITION, millis(latest - SPEND_KEPT)]).map(drop)
}

pub fn load_shares(connection: &Connection) -> Result<Vec<Charge>> {
    let mut rows = connection.prepare_cached(
        "SELECT * FROM shares WHERE kind IN (?1, ?2) AND day_ms >= (SELECT max(day_ms) FROM spend) - ?3",
    )?;
    let rows = rows.query_map(params![ACCOUNT, PARTITION, SHARES_LOADED.as_millis() as i64], |row| {
        let name = Name::from(row.get::<_, String>("name")?);
        let is_account = row.get::<_, String>("kind")? == ACCOUNT;
        let bucket = if is_account { SpendBucket::Account(Some(name)) } else { SpendBucket::Partition(name) };
        Ok(Charge { day: time(row, "day_ms")?, bucket, billionths: row.get("billionths")? })
    })?;
    rows.collect()
}

pub fn add_jobs(connection: &Connection, charges: &[JobCharge], rows_kept: i64) -> Result<()> {
    let Some(latest) = charges.iter().map(|charge| charge.day).max() else { return Ok(()) };
    let mut add_to = connection.prepare_cached(
        "UPDATE jobs SET billionths = billionths + ?4, ended_ms = ?5 WHERE day_ms = ?1 AND started_ms = ?2 AND job = ?3",
    )?;
    let mut insert = connection.prepare_cached("INSERT INTO jobs VALUES (?, ?, ?, ?, ?, ?)")?;
    for charge @ JobCharge { run, .. } in charges {
        let (day, started, id) = (millis(charge.day), millis(run.started), run.job.id.as_str());
        let (cost, ended) = (billionths(charge.cost), charge.ended.map(millis));
        if add_to.execute(params![day, started, id, cost, ended])? == 0 {
            let record = serde_json::to_string(&JobRecord::of(charge)).expect("a record is plain data");
            insert.execute(params![day, started, id, cost, ended, record])?;
        }
    }
    connection
        .prepare_cached("DELETE FROM jobs WHERE rowid <= (SELECT max(rowid) FROM jobs) - ?")?
        .execute([rows_kept])?;
    connection.prepare_cached("DELETE FROM jobs WHERE day_ms < ?")?.execute([millis(latest - SPEND_KEPT)]).map(drop)
}

/// Those that ended on the days that start within `days`, by their starts. A cost is of those days only.
pub fn finished_jobs(connection: &Connection, days: Range<Time>) -> Result<Vec<FinishedJob>> {
    // Beside `min`, SQLite takes `record` from the row of the first day, which knows best when it was submitted.
    let mut rows = connection.prepare_cached(
        "SELECT job, started_ms, min(day_ms), record, sum(billionths) AS cost, sum(ended_ms) / count(ended_ms) AS ended
         FROM jobs WHERE day_ms >= ? AND day_ms < ? GROUP BY started_ms, job HAVING ended NOT NULL ORDER BY started_ms, job",
    )?;
    let rows = rows.query_map([days.start, days.end].map(millis), |row| {
        let unreadable = |error: serde_json::Error| {
            rusqlite::Error::FromSqlConversionFailure(3, rusqlite::types::Type::Text, Box::new(error))
        };
        Ok(FinishedJob {
            id: row.get("job")?,
            record: serde_json::from_str(&row.get::<_, String>("record")?).map_err(unreadable)?,
            started: time(row, "started_ms")?,
            ended: time(row, "ended")?,
            cost: money(row, "cost")?,
        })
    })?;
    rows.collect()
}

impl JobRecord {
    pub fn of(JobCharge { run, submitted, partition, .. }: &JobCharge) -> Self {
        Self {
            account: run.job.account.clone(),
            group: run.job.group.clone(),
            partition: partition.clone(),
            submitted: *submitted,
            nodes: run.job.shape.nodes,
            need: run.job.shape.need,
            spot: run.job.shape.spot,
            limit_s: run.job.limit.map(|limit| limit.as_secs()),
        }
    }
}
