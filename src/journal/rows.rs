//! Records and events as rows.

use nodetide_actors::{Event, EventKind, NodeRecord, NodeState};
use nodetide_planner::{Money, Name, Time};
use rusqlite::types::Type;
use rusqlite::{Connection, Result, Row, params};
use serde::de::value::{Error, StrDeserializer};
use serde::{Deserialize, Serialize};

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
            price: Money::from_billionths(row.get::<_, i64>("price_billionths")?.cast_unsigned()),
            state: state(row)?,
            instance: optional_text(row, "instance")?,
            zone: optional_text(row, "zone")?,
            created: Time::from_millis(row.get::<_, i64>("created_ms")?.cast_unsigned()),
            joined: row.get("joined")?,
            lost: row.get("lost")?,
        })
    })?;
    records.collect()
}

fn text(row: &Row<'_>, column: &str) -> Result<Name> {
    row.get::<_, String>(column).map(Name::from)
}

fn optional_text(row: &Row<'_>, column: &str) -> Result<Option<Name>> {
    Ok(row.get::<_, Option<String>>(column)?.map(Name::from))
}

fn state(row: &Row<'_>) -> Result<NodeState> {
    let column = row.as_ref().column_index("state")?;
    NodeState::deserialize(StrDeserializer::<Error>::new(&text(row, "state")?))
        .map_err(|error| rusqlite::Error::FromSqlConversionFailure(column, Type::Text, error.into()))
}

pub fn save_nodes(connection: &Connection, records: &[NodeRecord]) -> Result<()> {
    let mut save_node = connection.prepare_cached(
        "REPLACE INTO nodes
         (name, owner, cluster, cloud, place, size, price_billionths, state, instance, zone, created_ms, joined, lost)
         VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
    )?;
    for record in records {
        save_node.execute(params![
            record.name.as_str(),
            record.owner.as_str(),
            record.cluster.as_str(),
            record.cloud.as_str(),
            record.place.as_str(),
            record.size.as_str(),
            record.price.billionths().cast_signed(),
            record.state.to_string(),
            record.instance.as_deref(),
            record.zone.as_deref(),
            record.created.as_millis().cast_signed(),
            record.joined,
            record.lost,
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
        let at = event.at.as_millis().cast_signed();
        match &event.kind {
            EventKind::Node { name, cloud, size, price, state, reason } => {
                let price = price.billionths().cast_signed();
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
