//! A damaged file stops the start with a message, and doing what the message says works.

use std::fs;

use crate::pool::Pool;
use crate::support::{Signal, assert_has};

fn stopped_pool() -> Pool {
    let mut pool = Pool::start("auto");
    pool.run("", "true").ok();
    pool.submit("--cpus 64", "true");
    pool.daemon.end_with(Signal::TERM);
    pool
}

#[test]
fn a_damaged_job_store_names_the_way_out() {
    let mut pool = stopped_pool();
    let file = pool.path("state/jobs/jobs.db");
    let is_refused = || assert_has(&pool.refusal_to_start(), &["state/jobs", "is damaged", "move the folder `jobs`"]);
    for damage in ["UPDATE specs SET spec = '{'", "DROP TABLE specs"] {
        rusqlite::Connection::open(&file).unwrap().execute_batch(damage).unwrap();
        is_refused();
    }
    fs::write(&file, "garbage".repeat(1000)).unwrap();
    is_refused();

    fs::rename(pool.path("state/jobs"), pool.path("old-jobs")).unwrap();
    pool.restart();
    assert_eq!(pool.run("", "echo again").ok(), "again\n");
}

#[test]
fn a_damaged_node_record_names_the_way_out() {
    let mut pool = stopped_pool();
    let mut files = fs::read_dir(pool.path("state/local/here")).unwrap().map(|entry| entry.unwrap().path());
    let record = files.find(|file| file.extension().is_some_and(|extension| extension == "json")).unwrap();
    for damage in ["garbage", "{}"] {
        fs::write(&record, damage).unwrap();
        assert_has(&pool.refusal_to_start(), &[".json", "is damaged", "Delete the file"]);
    }
    fs::remove_file(record).unwrap();
    pool.restart();
    assert_eq!(pool.run("", "echo again").ok(), "again\n");
}
