//! Reads history beside the daemon, which it never holds up.

use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};

use jiff::Timestamp;
use nodetide_planner::{Money, Time};
use nodetide_pool::{JournalError, Sample, StoredState, is_day_within};
use rusqlite::{Connection, OpenFlags, Result, Row, params};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::books::{DAY, STEPS, load_days};
use super::rows::{millis, money, optional, time, unsigned};
use super::{FILE_NAME, FinishedJob, Grouping, Line, chargeback, failure, statement};

/// A history is read at the longest step that gives so many, or else at the shortest that is kept.
const FEWEST_POINTS: u32 = 1500;

pub struct JournalReader {
    connection: Mutex<Connection>,
    path: PathBuf,
}

/// With `after`, the first `limit` events after that id; else the last `limit`. Both bounds are exclusive.
#[derive(Clone, Copy, Debug, Default)]
pub struct EventQuery {
    pub after: Option<u64>,
    pub before: Option<u64>,
    pub limit: u32,
}

#[derive(Serialize, Deserialize, ToSchema)]
pub struct EventRow {
    /// Grows with each event, also across restarts.
    pub id: u64,
    #[schema(value_type = String, format = DateTime)]
    pub at: Timestamp,
    /// `node`, `alert_raised`, `alert_cleared`, `poller_replaced`, `steered`, `started` or `stopped`.
    pub kind: String,
    pub subject: String,
    pub message: String,
    pub alert: Option<String>,
    /// The state that the node has entered.
    pub state: Option<String>,
    pub cloud: Option<String>,
    pub size: Option<String>,
    #[schema(value_type = Option<f64>)]
    pub price: Option<Money>,
}

/// The lists by name have the dearest first.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
pub struct SpendReport {
    pub total: Money,
    /// What `by_group` lacks of the total: boots, idle time, and jobs that ended while no daemon ran.
    pub without_jobs: Money,
    pub by_cloud: Vec<(String, Money)>,
    pub by_size: Vec<(String, Money)>,
    pub by_group: Vec<(String, Money)>,
    pub by_day: Vec<(Time, Money)>,
}

impl JournalReader {
    pub fn is_in(state_dir: &Path) -> bool {
        // A folder that may not be entered counts as having one.
        state_dir.join(FILE_NAME).try_exists().unwrap_or(true)
    }

    /// Of a journal that has been opened for writing before.
    pub fn open(state_dir: &Path) -> Result<Self, JournalError> {
        let path = state_dir.join(FILE_NAME);
        let connection = Connection::open_with_flags(&path, OpenFlags::SQLITE_OPEN_READ_ONLY);
        Ok(Self { connection: Mutex::new(connection.map_err(|error| failure(&path, &error))?), path })
    }

    fn read<T>(&self, read: impl FnOnce(&Connection) -> Result<T>) -> Result<T, JournalError> {
        let mut connection = self.connection.lock().unwrap_or_else(PoisonError::into_inner);
        connection.transaction().and_then(|view| read(&view)).map_err(|error| failure(&self.path, &error))
    }

    /// What a daemon would start from.
    pub fn stored(&self) -> Result<StoredState, JournalError> {
        self.read(super::read)
    }

    /// Oldest first.
    pub fn events(&self, EventQuery { after, before, limit }: EventQuery) -> Result<Vec<EventRow>, JournalError> {
        let order = if after.is_some() { "ASC" } else { "DESC" };
        let sql = format!("SELECT * FROM events WHERE id > ? AND id < ? ORDER BY id {order} LIMIT ?");
        let [after, before] =
            [after.unwrap_or(0), before.unwrap_or(u64::MAX)].map(|id| id.try_into().unwrap_or(i64::MAX));
        let mut events: Vec<EventRow> = self.read(|connection| {
            connection.prepare_cached(&sql)?.query_map(params![after, before, limit], event)?.collect()
        })?;
        events.sort_by_key(|event| event.id);
        Ok(events)
    }

    /// Of the whole days between the two.
    pub fn spend(&self, from: Time, until: Time) -> Result<SpendReport, JournalError> {
        self.read(|connection| {
            let days = load_days(connection, from - DAY..until)?.into_iter();
            let by_day: Vec<(Time, Money)> = days
                .filter(|(day, _)| is_day_within(*day, &(from..until)))
                .map(|(day, sum)| (day, amount(sum)))
                .collect();
            let (Some((first, _)), Some((last, _))) = (by_day.first(), by_day.last()) else {
                return Ok(SpendReport::default());
            };
            let by = |table, column| dearest(connection, table, column, [*first, *last]);
            let (by_cloud, by_size, by_group) =
                (by("spend", "cloud")?, by("spend", "size")?, by("group_spend", "job_group")?);
            let [total, worked] =
                [&by_cloud, &by_group].map(|rows| rows.iter().map(|(_, amount)| *amount).sum::<Money>());
            Ok(SpendReport { total, without_jobs: total - worked, by_cloud, by_size, by_group, by_day })
        })
    }

    /// Of the whole days between the two.
    pub fn statement(&self, by: Grouping, from: Time, until: Time, most: usize) -> Result<Vec<Line>, JournalError> {
        self.read(|connection| statement::lines(connection, by, days_between(from, until), most))
    }

    pub fn finished_jobs(&self, from: Time, until: Time) -> Result<Vec<FinishedJob>, JournalError> {
        self.read(|connection| chargeback::finished_jobs(connection, days_between(from, until)))
    }

    /// Each sample holds until the next. The first is the one in force at `from`, if there is one.
    pub fn history(&self, from: Time, until: Time) -> Result<Vec<Sample>, JournalError> {
        let wanted = (until - from) / FEWEST_POINTS;
        let rows: Vec<Sample> = self.read(|connection| {
            let latest = "SELECT coalesce(max(at_ms), 0) AS at_ms FROM samples WHERE step_ms = ?";
            let latest = connection.query_row(latest, [STEPS[0].0.as_millis() as i64], |row| time(row, "at_ms"))?;
            let mut usable = STEPS.into_iter().filter(|(_, kept)| from + *kept >= latest).map(|(step, _)| step);
            let finest = usable.next().unwrap_or(STEPS[STEPS.len() - 1].0);
            let step = usable.rfind(|&step| step <= wanted).unwrap_or(finest).as_millis() as i64;
            let mut samples = connection.prepare_cached(
                "SELECT * FROM samples WHERE step_ms = ?1 AND at_ms <= ?3
                 AND at_ms >= coalesce((SELECT max(at_ms) FROM samples WHERE step_ms = ?1 AND at_ms <= ?2), 0)
                 ORDER BY at_ms",
            )?;
            samples.query_map([step, millis(from), millis(until)], sample)?.collect()
        })?;
        Ok(rows.into_iter().map(|sample| Sample { at: sample.at.max(from), ..sample }).collect())
    }
}

/// The starts of the days for which [`is_day_within`] holds.
fn days_between(from: Time, until: Time) -> Range<Time> {
    from - DAY / 2..until - DAY / 2
}

fn amount(billionths: i64) -> Money {
    Money::from_billionths(billionths.try_into().unwrap_or(0))
}

fn dearest(connection: &Connection, table: &str, column: &str, days: [Time; 2]) -> Result<Vec<(String, Money)>> {
    let mut rows = connection.prepare_cached(&format!(
        "SELECT {column}, sum(billionths) AS total FROM {table} WHERE day_ms BETWEEN ? AND ?
         GROUP BY {column} HAVING total > 0 ORDER BY total DESC, {column}"
    ))?;
    rows.query_map(days.map(millis), |row| Ok((row.get(0)?, amount(row.get(1)?))))?.collect()
}

fn event(row: &Row<'_>) -> Result<EventRow> {
    Ok(EventRow {
        id: unsigned(row, "id")?,
        at: Timestamp::from_millisecond(row.get("at_ms")?).unwrap_or_default(),
        kind: row.get("kind")?,
        subject: row.get("subject")?,
        message: row.get("message")?,
        alert: row.get("alert")?,
        state: row.get("state")?,
        cloud: row.get("cloud")?,
        size: row.get("size")?,
        price: optional(row, "price_billionths", money)?,
    })
}

fn sample(row: &Row<'_>) -> Result<Sample> {
    Ok(Sample {
        at: time(row, "at_ms")?,
        nodes: row.get("nodes")?,
        booting: row.get("booting")?,
        idle: row.get("idle")?,
        busy: row.get("busy")?,
        other: row.get("other")?,
        waiting: row.get("waiting")?,
        running: row.get("running")?,
        price: optional(row, "price_billionths", money)?,
    })
}
