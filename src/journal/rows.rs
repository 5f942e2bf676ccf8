//! Records and events as rows.

use std::collections::BTreeMap;
use std::fmt::Display;

use nodetide_planner::{Money, Name, Time};
use nodetide_pool::{Event, EventKind, NodeRecord, PoolRecord};
use rusqlite::types::{Type, ValueRef};
use rusqlite::{Connection, OptionalExtension, Result, Row, params};
use serde::Serialize;
use serde::de::DeserializeOwned;

/// The key of the [`PoolRecord`] among the stored values.
const POOL_KEY: &str = "pool";

pub fn load_nodes(connection: &Connection) -> Result<Vec<NodeRecord>> {
    let mut nodes = connection.prepare("SELECT record FROM nodes")?;
    let mut records = nodes.query_map([], |row| json(row, "record"))?.collect::<Result<Vec<NodeRecord>>>()?;
    records.sort_by(|a, b| (a.created, &a.name).cmp(&(b.created, &b.name)));
    Ok(records)
}

pub fn load_pool(connection: &Connection) -> Result<Option<PoolRecord>> {
    connection.query_row("SELECT value FROM state WHERE key = ?", [POOL_KEY], |row| json(row, "value")).optional()
}

pub fn load_values(connection: &Connection) -> Result<BTreeMap<Name, String>> {
    let mut values = connection.prepare("SELECT key, value FROM state WHERE key != ?")?;
    values.query_map([POOL_KEY], |row| Ok((row.get::<_, String>(0)?.into(), row.get(1)?)))?.collect()
}

fn json<T: DeserializeOwned>(row: &Row<'_>, column: &str) -> Result<T> {
    let text: String = row.get(column)?;
    serde_path_to_error::deserialize(&mut serde_json::Deserializer::from_str(&text))
        .map_err(|why| bad_cell(row, column, why))
}

fn to_json(value: &impl Serialize) -> Result<String> {
    serde_json::to_string(value).map_err(|error| rusqlite::Error::ToSqlConversionFailure(error.into()))
}

pub fn optional<T>(row: &Row<'_>, column: &str, read: fn(&Row<'_>, &str) -> Result<T>) -> Result<Option<T>> {
    (row.get_ref(column)? != ValueRef::Null).then(|| read(row, column)).transpose()
}

fn bad_cell(row: &Row<'_>, column: &str, why: impl Display) -> rusqlite::Error {
    let place = row.as_ref().column_index(column).unwrap_or_default();
    rusqlite::Error::FromSqlConversionFailure(place, Type::Text, format!("{column}: {why}").into())
}

pub fn unsigned(row: &Row<'_>, column: &str) -> Result<u64> {
    row.get::<_, i64>(column)?.try_into().map_err(|_| bad_cell(row, column, "it is negative"))
}

pub fn time(row: &Row<'_>, column: &str) -> Result<Time> {
    unsigned(row, column).map(Time::from_millis)
}

pub fn money(row: &Row<'_>, column: &str) -> Result<Money> {
    unsigned(row, column).map(Money::from_billionths)
}

pub fn billionths(money: Money) -> i64 {
    money.billionths().try_into().unwrap_or(i64::MAX)
}

pub fn millis(time: Time) -> i64 {
    time.as_millis().try_into().unwrap_or(i64::MAX)
}

pub fn save_state(connection: &Connection, pool: &PoolRecord, values: &BTreeMap<Name, String>) -> Result<()> {
    let mut save = connection.prepare_cached("REPLACE INTO state VALUES (?, ?)")?;
    save.execute([POOL_KEY, &to_json(pool)?])?;
    values.iter().try_for_each(|(key, value)| save.execute([key.as_str(), value]).map(drop))
}

pub fn save_nodes(connection: &Connection, records: &[NodeRecord]) -> Result<()> {
    let mut save = connection.prepare_cached("REPLACE INTO nodes VALUES (?, ?)")?;
    records.iter().try_for_each(|record| save.execute([record.name.as_str(), &to_json(record)?]).map(drop))
}

pub fn remove_nodes(connection: &Connection, names: &[Name]) -> Result<()> {
    let mut remove = connection.prepare_cached("DELETE FROM nodes WHERE name = ?")?;
    names.iter().try_for_each(|name| remove.execute([name.as_str()]).map(drop))
}

pub fn append_events(connection: &Connection, events: &[Event], kept: i64) -> Result<()> {
    let mut of_node = connection.prepare_cached(
        "INSERT INTO events (at_ms, kind, subject, message, state, cloud, size, price_billionths)
         VALUES (?, 'node', ?, ?, ?, ?, ?, ?)",
    )?;
    let mut other = connection
        .prepare_cached("INSERT INTO events (at_ms, kind, subject, message, alert) VALUES (?, ?, ?, ?, ?)")?;
    for event in events {
        let at = millis(event.at);
        match &event.kind {
            EventKind::Node { name, cloud, size, price, state, reason } => {
                let price = billionths(*price);
                of_node.execute(params![
                    at,
                    name.as_str(),
                    reason,
                    state.to_string(),
                    cloud.as_str(),
                    size.as_str(),
                    price
                ])?
            }
            EventKind::AlertRaised(alert) => {
                other.execute(params![at, "alert_raised", alert.subject.as_str(), alert.message, word(alert.alert)])?
            }
            EventKind::AlertCleared(alert) => {
                other.execute(params![at, "alert_cleared", alert.subject.as_str(), alert.message, word(alert.alert)])?
            }
            EventKind::Steered { subject, message } => {
                other.execute(params![at, "steered", subject.as_str(), message, None::<&str>])?
            }
            EventKind::Started => {
                other.execute(params![at, "started", "daemon", "it has started again", None::<&str>])?
            }
            EventKind::Stopped => other.execute(params![at, "stopped", "daemon", "it has stopped", None::<&str>])?,
            EventKind::PollerReplaced { source, cause } => {
                other.execute(params![at, "poller_replaced", source.as_str(), cause, None::<&str>])?
            }
        };
    }
    connection.prepare_cached("DELETE FROM events WHERE id <= (SELECT max(id) FROM events) - ?")?.execute([kept])?;
    Ok(())
}

/// The name that a variant has in JSON.
fn word(variant: impl Serialize) -> String {
    std::fmt::from_fn(|f| variant.serialize(f)).to_string()
}
