use std::fs;

use nodetide_planner::{Money, Order, Time};
use nodetide_pool::{Alert, AlertKind, Charge, Event, EventKind, NodeRecord, NodeState, Sample, SpendBucket};
use tempfile::{TempDir, tempdir};

use super::*;

fn record(name: &str) -> NodeRecord {
    NodeRecord {
        name: name.into(),
        owner: "lab".into(),
        cluster: "hpc".into(),
        cloud: "main".into(),
        place: "exec".into(),
        size: "m.large".into(),
        partition: Some("cpu".into()),
        price: Money::from_billionths(96_000_000),
        state: NodeState::Draining,
        instance: Some("i-3".into()),
        zone: Some("zone-a".into()),
        created: Time::from_millis(1_800_000_000_000),
        joined: true,
        lost: false,
        order: Some(Order::Drain),
        evicts: true,
        together: true,
        rolled_back: false,
        bought_for: None,
        is_on_trial: true,
        failure: Some("went down".into()),
        down: Some(nodetide_pool::Down { began: Time::from_millis(1_800_000_003_000), had_work: true }),
        longest_job: std::time::Duration::MAX,
        billed_from: Some(Time::from_millis(1_800_000_001_000)),
        billed_until: Time::from_millis(1_800_000_002_000),
    }
}

fn alert(at: u64) -> Event {
    let alert = Alert { alert: AlertKind::StaleSource, subject: "queue".into(), message: "it's late".to_owned() };
    Event { at: Time::from_millis(at), kind: EventKind::AlertRaised(alert) }
}

/// Holds a full journal, after `sql` has changed it.
fn folder_with(sql: &str) -> TempDir {
    let folder = released::folder_with(released::FIRST);
    Connection::open(folder.path().join(FILE_NAME)).unwrap().execute_batch(sql).unwrap();
    folder
}

/// Also checks that the file is left as it was.
fn refusal(folder: &TempDir) -> String {
    let path = folder.path().join(FILE_NAME);
    let before = fs::read(&path).unwrap();
    let error = SqliteJournal::open(folder.path()).and_then(|mut journal| journal.load()).unwrap_err().to_string();
    assert!(fs::read(&path).unwrap() == before && error.contains(path.to_str().unwrap()), "{error}");
    error
}

#[test]
fn records_are_replaced_and_removed_and_outlast_the_process() {
    let folder = tempdir().unwrap();
    let journal = SqliteJournal::open(folder.path()).unwrap();
    let changed = NodeRecord { instance: None, lost: true, ..record("b") };
    journal.commit(&JournalEntry { saved: ["a", "b", "c"].map(record).into(), ..Default::default() }).unwrap();
    journal
        .commit(&JournalEntry { saved: vec![changed.clone()], removed: vec!["c".into()], ..Default::default() })
        .unwrap();
    std::mem::forget(journal);

    let journal = SqliteJournal::open(folder.path()).unwrap();
    assert_eq!(read(&journal.connection()).unwrap().nodes, [record("a"), changed]);
}

#[test]
fn a_stored_value_stays_until_its_key_is_written_again() {
    let folder = tempdir().unwrap();
    let journal = SqliteJournal::open(folder.path()).unwrap();
    for (key, value) in [("a", "1"), ("b", "2"), ("a", "3")] {
        journal.commit(&JournalEntry { values: [(key.into(), value.into())].into(), ..Default::default() }).unwrap();
    }
    let stored = SqliteJournal::open(folder.path()).unwrap().load().unwrap();
    assert_eq!(["a", "b", "c"].map(|key| stored.value::<u32>(key)), [Some(3), Some(2), None]);
}

#[test]
fn an_entry_that_fails_half_way_leaves_nothing() {
    let folder = tempdir().unwrap();
    let journal = SqliteJournal::open(folder.path()).unwrap();
    let fail = "CREATE TRIGGER full BEFORE INSERT ON events BEGIN SELECT RAISE(FAIL, 'no room'); END";
    journal.connection().execute_batch(fail).unwrap();
    let error = journal
        .commit(&JournalEntry { saved: vec![record("a")], events: vec![alert(1)], ..Default::default() })
        .unwrap_err();
    assert!(error.to_string().contains("no room"), "{error}");
    assert_eq!(read(&journal.connection()).unwrap(), StoredState::default());
}

#[test]
fn only_the_newest_events_are_kept() {
    let folder = tempdir().unwrap();
    let journal = SqliteJournal::open(folder.path()).unwrap();
    for events in (1..=9).map(alert).collect::<Vec<_>>().chunks(3) {
        rows::append_events(&journal.connection(), events, 4).unwrap();
    }
    let kept = "SELECT concat_ws(' ', group_concat(at_ms), kind, alert, subject, message) FROM events";
    let kept: String = journal.connection().query_row(kept, [], |row| row.get(0)).unwrap();
    assert_eq!(kept, "6,7,8,9 alert_raised stale_source queue it's late");
}

#[test]
fn a_newer_file_and_another_programs_are_refused() {
    let newer = refusal(&folder_with("PRAGMA user_version = 99"));
    assert!(newer.contains("newer nodetide: its format is 99") && newer.contains("Run the newer one"), "{newer}");
    assert!(refusal(&folder_with("PRAGMA application_id = 7")).contains("another program's"));
}

#[track_caller]
fn assert_damaged(error: impl ToString, how: &str) {
    let error = error.to_string();
    assert!(["is damaged", how, "move it away"].iter().all(|part| error.contains(part)), "{error}");
}

#[test]
fn a_damaged_file_is_refused_with_the_way_out() {
    let damages: [fn(&mut Vec<u8>); 4] = [
        |bytes| bytes[..16].fill(b'x'),
        |bytes| bytes.truncate(5000),
        |bytes| bytes.truncate(bytes.len() - 4096),
        |bytes| bytes[4096..8192].fill(0xff),
    ];
    for damage in damages {
        let mut bytes = released::FIRST.to_vec();
        damage(&mut bytes);
        assert_damaged(refusal(&released::folder_with(&bytes)), "");
    }
}

#[test]
fn a_bad_row_is_refused_and_never_misread() {
    for (sql, how) in [
        ("UPDATE nodes SET state = 'dozing'", "state: unknown variant `dozing`"),
        ("UPDATE nodes SET price_billionths = -1", "is not an amount of money"),
        ("UPDATE memo SET booked_until_ms = -1", "booked_until: invalid value"),
        ("DROP TABLE spend", "no such table: spend"),
    ] {
        assert_damaged(refusal(&folder_with(sql)), how);
    }
}

#[test]
fn damage_that_comes_after_the_start_is_named_by_readers_and_the_writer() {
    let folder = released::folder_with(released::NEWEST);
    let (journal, reader) = (SqliteJournal::open(folder.path()).unwrap(), JournalReader::open(folder.path()).unwrap());
    let mut bytes = released::NEWEST.to_vec();
    bytes[4096..].fill(0xff);
    fs::write(folder.path().join(FILE_NAME), bytes).unwrap();
    journal.connection().execute_batch("PRAGMA shrink_memory").unwrap();
    assert_damaged(reader.spend(Time::default(), Time::NEVER).unwrap_err(), "malformed");
    assert_damaged(
        journal.commit(&JournalEntry { events: vec![alert(1)], ..Default::default() }).unwrap_err(),
        "malformed",
    );
}

#[test]
fn a_full_disk_is_not_called_damage_and_writes_go_on_once_there_is_room() {
    let folder = tempdir().unwrap();
    let journal = SqliteJournal::open(folder.path()).unwrap();
    let entry = JournalEntry { events: vec![alert(1); 1000], ..Default::default() };
    journal.connection().execute_batch("PRAGMA max_page_count = 1").unwrap();
    let error = journal.commit(&entry).unwrap_err().to_string();
    assert!(error.contains("disk is full") && error.contains("has room") && !error.contains("damaged"), "{error}");
    journal.connection().execute_batch("PRAGMA max_page_count = 1000").unwrap();
    journal.commit(&entry).unwrap();
}

#[test]
fn events_are_paged_both_ways_by_ids_that_outlast_pruning() {
    let folder = tempdir().unwrap();
    let journal = SqliteJournal::open(folder.path()).unwrap();
    let reader = JournalReader::open(folder.path()).unwrap();
    rows::append_events(&journal.connection(), &(1..=9).map(alert).collect::<Vec<_>>(), 6).unwrap();
    let ids = |after, before| -> Vec<u64> {
        reader.events(EventQuery { after, before, limit: 2 }).unwrap().iter().map(|event| event.id).collect()
    };
    assert_eq!([ids(None, None), ids(None, Some(8)), ids(Some(0), None)], [[8, 9], [6, 7], [4, 5]]);
    assert_eq!((ids(Some(8), None), ids(Some(u64::MAX), None)), (vec![9], vec![]));
}

#[test]
fn groups_beyond_a_days_share_are_summed_as_one() {
    let folder = tempdir().unwrap();
    let journal = SqliteJournal::open(folder.path()).unwrap();
    let charge = |bucket| Charge { day: Time::default(), bucket, billionths: 1 };
    let mut charges = vec![charge(SpendBucket::Size { cloud: "main".into(), size: "m.large".into() })];
    charges
        .extend((0..books::GROUPS_A_DAY + 7).map(|group| charge(SpendBucket::Group(Some(group.to_string().into())))));
    journal.commit(&JournalEntry { charges, ..Default::default() }).unwrap();
    let groups = JournalReader::open(folder.path()).unwrap().spend(Time::default(), Time::NEVER).unwrap().by_group;
    assert_eq!(groups[0], (books::OTHER_GROUPS.to_owned(), Money::from_billionths(7)));
    assert_eq!(groups.len(), books::GROUPS_A_DAY + 1);
}

#[test]
fn history_keeps_a_short_burst_at_every_span_and_what_is_unknown_stays_so() {
    let folder = tempdir().unwrap();
    let journal = SqliteJournal::open(folder.path()).unwrap();
    let minute = |minute: u32| Time::from_millis(1_800_000_000_000 + u64::from(minute) * 60_000);
    for (at, busy) in [(0, Some(1)), (123, Some(40)), (125, Some(2)), (300, None), (600, Some(3))] {
        books::add_sample(&journal.connection(), &Sample { at: minute(at), busy, ..Sample::default() }).unwrap();
    }
    let reader = JournalReader::open(folder.path()).unwrap();
    for days in [1, 7, 30, 366] {
        let samples = reader.history(minute(700) - books::DAY * days, minute(700)).unwrap();
        let mut levels: Vec<_> = samples.iter().map(|sample| sample.busy).collect();
        levels.dedup();
        assert_eq!(levels, [Some(1), Some(40), Some(2), None, Some(3)], "{days} days");
    }
    let recent = reader.history(minute(200), minute(210)).unwrap();
    assert_eq!(recent, [Sample { at: minute(200), busy: Some(2), ..Sample::default() }]);
}
