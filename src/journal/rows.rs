//! Records and events as rows.

use std::fmt::Display;

use nodetide_actors::{Event, EventKind, NodeRecord, PoolRecord};
use nodetide_planner::{Money, Name, Time};
use rusqlite::types::{Type, ValueRef};
use rusqlite::{Connection, OptionalExtension, Result, Row, params};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde::de::value::{Error, StrDeserializer};

pub fn load_nodes(connection: &Connection) -> Result<Vec<NodeRecord>> {
    let mut nodes = connection.prepare("SELECT * FROM nodes ORDER BY created_ms, name")?;
    let records = nodes.query_map([], |row| {
        Ok(NodeRecord {
            name: text(row, "name")?,
            owner: text(row, "owner")?,
            cluster: text(row, "cluster")?,
            cloud: text(row, "cloud")?,
            place: text(row, "place")?,
            size: text(row, "size")?,
            price: money(row, "price_billionths")?,
            state: variant(row, "state")?,
            instance: optional(row, "instance", text)?,
            zone: optional(row, "zone", text)?,
            created: time(row, "created_ms")?,
            joined: row.get("joined")?,
            lost: row.get("lost")?,
            order: optional(row, "node_order", variant)?,
            evicts: row.get("evicts")?,
            billed_from: optional(row, "billed_from_ms", time)?,
            billed_until: time(row, "billed_until_ms")?,
        })
    })?;
    records.collect()
}

fn text(row: &Row<'_>, column: &str) -> Result<Name> {
    row.get::<_, String>(column).map(Name::from)
}

pub fn optional<T>(row: &Row<'_>, column: &str, read: fn(&Row<'_>, &str) -> Result<T>) -> Result<Option<T>> {
    (row.get_ref(column)? != ValueRef::Null).then(|| read(row, column)).transpose()
}

fn bad_cell(row: &Row<'_>, column: &str, why: impl Display) -> rusqlite::Error {
    let place = row.as_ref().column_index(column).unwrap_or_default();
    rusqlite::Error::FromSqlConversionFailure(place, Type::Text, format!("{column}: {why}").into())
}

/// The variant that has this name in JSON.
fn variant<T: DeserializeOwned>(row: &Row<'_>, column: &str) -> Result<T> {
    T::deserialize(StrDeserializer::<Error>::new(&text(row, column)?)).map_err(|why| bad_cell(row, column, why))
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

pub fn load_memo(connection: &Connection) -> Result<Option<PoolRecord>> {
    let memo = connection.query_row("SELECT * FROM memo", [], |row| {
        let span = |column| Ok::<_, rusqlite::Error>(time(row, column)? - Time::default());
        Ok(PoolRecord {
            mode: variant(row, "mode")?,
            counted_since: time(row, "counted_since_ms")?,
            booked_until: time(row, "booked_until_ms")?,
            shared_until: time(row, "shared_until_ms")?,
            longest_limits: [span("longest_limit_ms")?, span("earlier_limit_ms")?],
            limits_since: time(row, "limits_since_ms")?,
        })
    });
    memo.optional()
}

pub fn save_memo(connection: &Connection, memo: &PoolRecord) -> Result<()> {
    let [longest, earlier] = memo.longest_limits.map(|limit| millis(Time::default() + limit));
    let [counted, booked, shared, limits] =
        [memo.counted_since, memo.booked_until, memo.shared_until, memo.limits_since].map(millis);
    let mut save = connection.prepare_cached("REPLACE INTO memo VALUES (1, ?, ?, ?, ?, ?, ?, ?)")?;
    save.execute(params![word(memo.mode), counted, booked, shared, longest, earlier, limits]).map(drop)
}

pub fn save_nodes(connection: &Connection, records: &[NodeRecord]) -> Result<()> {
    let mut save_node = connection.prepare_cached(
        "REPLACE INTO nodes
         (name, owner, cluster, cloud, place, size, price_billionths, state, instance, zone, created_ms, joined, lost,
          node_order, evicts, billed_from_ms, billed_until_ms)
         VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
    )?;
    for record in records {
        save_node.execute(params![
            record.name.as_str(),
            record.owner.as_str(),
            record.cluster.as_str(),
            record.cloud.as_str(),
            record.place.as_str(),
            record.size.as_str(),
            billionths(record.price),
            record.state.to_string(),
            record.instance.as_deref(),
            record.zone.as_deref(),
            millis(record.created),
            record.joined,
            record.lost,
            record.order.map(word),
            record.evicts,
            record.billed_from.map(millis),
            millis(record.billed_until),
        ])?;
    }
    Ok(())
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
