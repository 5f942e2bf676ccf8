//! Journals as releases wrote them, each with what that release read from it. Every later release must read the same,
//! so these files never change. For a release that changes the format, add the pair that this writes:
//!
//!     NODETIDE_KEEP_JOURNAL=src/journal/released/VERSION cargo test --workspace --lib journal::released

mod story;

use std::fs;

use nodetide_pool::PoolRecord;
use serde_json::{Value, json};
use tempfile::{TempDir, tempdir};

use super::simulated::{HOUR, MARCH};
use super::*;

pub const FIRST: &[u8] = include_bytes!("0.1.0.sqlite");
pub const NEWEST: &[u8] = include_bytes!("0.2.0.sqlite");
const ALL: [(&[u8], &str); 2] = [(FIRST, include_str!("0.1.0.json")), (NEWEST, include_str!("0.2.0.json"))];

pub fn folder_with(journal: &[u8]) -> TempDir {
    let folder = tempdir().unwrap();
    fs::write(folder.path().join(FILE_NAME), journal).unwrap();
    folder
}

/// All that the daemon and the readers get from it.
fn read_whole(folder: &Path) -> Value {
    let StoredState { nodes, pool, days, .. } = SqliteJournal::open(folder).unwrap().load().unwrap();
    let PoolRecord { mode, counted_since, booked_until, shared_until, .. } = pool.unwrap();
    let reader = JournalReader::open(folder).unwrap();
    // One for each length of step.
    let histories = [3, 30, 300, 3000].map(|hours| {
        // The first release read only the last sample of each 1,500th of the span.
        let slot = |at: Time| (at - MARCH).as_millis().div_ceil((HOUR * hours / 1500).as_millis());
        let samples = reader.history(MARCH, MARCH + HOUR * hours).unwrap();
        samples.chunk_by(|one, next| slot(one.at) == slot(next.at)).map(|run| run[run.len() - 1]).collect::<Vec<_>>()
    });
    json!({
        "nodes": nodes,
        "pool": [mode, counted_since, booked_until, shared_until],
        "days": days,
        "events": reader.events(EventQuery { limit: u32::MAX, ..EventQuery::default() }).unwrap(),
        "spend": reader.spend(Time::default(), Time::NEVER).unwrap(),
        "histories": histories,
    })
}

/// A later release may read more fields.
fn covers(read: &Value, kept: &Value) -> bool {
    match (read, kept) {
        (Value::Object(_), Value::Object(kept)) => kept.iter().all(|(key, kept)| covers(&read[key], kept)),
        (Value::Array(read), Value::Array(kept)) => {
            read.len() == kept.len() && read.iter().zip(kept).all(|(read, kept)| covers(read, kept))
        }
        // Through text once, as the kept one was.
        _ => read.to_string().parse::<Value>().unwrap() == *kept,
    }
}

#[test]
fn every_released_journal_opens_whole_and_takes_writes() {
    for (journal, kept) in ALL {
        let (folder, mut kept) = (folder_with(journal), kept.parse::<Value>().unwrap());
        // 0.1.0 also kept the longest limit of all jobs, which nothing uses any more.
        if let Some(memo) = kept.as_object_mut().unwrap().remove("memo") {
            kept["pool"] = memo.as_array().unwrap()[..4].into();
        }
        assert!(covers(&read_whole(folder.path()), &kept), "{}", read_whole(folder.path()));

        let mut journal = SqliteJournal::open(folder.path()).unwrap();
        let StoredState { nodes, pool, .. } = journal.load().unwrap();
        journal.commit(&JournalEntry { saved: nodes, pool: pool.unwrap(), ..Default::default() }).unwrap();
        assert!(covers(&read_whole(folder.path()), &kept));
    }
}

#[test]
fn the_newest_of_them_has_todays_format_with_every_column_and_kind_of_row_in_use() {
    let folder = folder_with(NEWEST);
    let (kept, fresh) = (Connection::open(folder.path().join(FILE_NAME)).unwrap(), tempdir().unwrap());
    let text = |file: &Connection, sql: &str| file.query_row(sql, [], |row| row.get::<_, String>(0)).unwrap();
    let columns = "SELECT group_concat(t.name || '.' || c.name) FROM sqlite_schema t, pragma_table_info(t.name) c";
    assert_eq!(text(&kept, columns), text(&SqliteJournal::open(fresh.path()).unwrap().connection(), columns));

    let values = |column: &str| {
        let (table, column) = column.split_once('.').unwrap();
        text(&kept, &format!("SELECT coalesce(group_concat(DISTINCT {column} ORDER BY {column}), '0') FROM {table}"))
    };
    let unused: Vec<_> = text(&kept, columns).split(',').filter(|own| values(own) == "0").map(str::to_owned).collect();
    assert_eq!(unused, [""; 0]);
    assert_eq!(values("nodes.record ->> 'state'"), "booting,destroying,draining,gone,ready,requested");
    assert_eq!(values("nodes.record ->> 'order'"), "destroy,drain,hold");
    assert_eq!(values("events.kind"), "alert_cleared,alert_raised,node,poller_replaced,steered");
    assert_eq!(values("events.state"), "booting,destroying,draining,failed,gone,ready,requested");
    assert_eq!(values("samples.step_ms"), "10000,60000,600000,3600000");
}

#[test]
fn a_journal_of_this_version_opens_after_a_crash_and_is_kept_if_asked() {
    let folder = story::live_through();
    let whole = read_whole(folder.path());
    assert_eq!(whole["pool"][0], "paused");
    if let Ok(name) = std::env::var("NODETIDE_KEEP_JOURNAL") {
        // Opening it once more moves the write-ahead log into the file.
        drop(SqliteJournal::open(folder.path()));
        fs::copy(folder.path().join(FILE_NAME), format!("{name}.sqlite")).unwrap();
        fs::write(format!("{name}.json"), format!("{whole}\n").replace("},{", "},\n{")).unwrap();
    }
}
