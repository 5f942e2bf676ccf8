//! `nodetide demo`.

use std::fs;
use std::path::Path;
use std::process::{Command, Stdio};

use crate::pool::signal;
use crate::support::{Signal, assert_has, nodetide, succeeds, wait_until};

fn demo(folder: &Path) -> Command {
    let mut command = nodetide(folder);
    command.arg("demo").env("TMPDIR", folder).env("NODETIDE__STATE_DIR", folder.join("not-the-demos"));
    command
}

/// Its jobs work in its temporary folder.
fn has_processes(folder: &Path) -> bool {
    let folders =
        fs::read_dir("/proc").unwrap().flatten().filter_map(|entry| entry.path().join("cwd").read_link().ok());
    folders.into_iter().any(|working| working.starts_with(folder) && working != folder)
}

#[track_caller]
fn assert_nothing_is_left(folder: &Path) {
    assert!(!has_processes(folder));
    assert_eq!(fs::read_dir(folder).unwrap().count(), 0);
}

#[test]
fn it_grows_runs_jobs_shrinks_and_prints_the_cost() {
    let folder = tempfile::tempdir().unwrap();
    let printed = succeeds(&mut demo(folder.path()));
    assert_has(&printed, &["is bought (large", "303 primes from 1 to 2000", "rank 1 of 2", "which leaves 0"]);
    let cost: f64 = printed.rsplit("Total cost: ").next().unwrap().trim().parse().unwrap();
    assert!(cost > 0.0 && cost < 0.40 / 60.0, "{printed}");
    assert_nothing_is_left(folder.path());
}

#[test]
fn ctrl_c_cleans_up_too() {
    let folder = tempfile::tempdir().unwrap();
    let mut running = demo(folder.path()).stdout(Stdio::null()).spawn().unwrap();
    wait_until("a job to run", || has_processes(folder.path()));
    signal(&running, Signal::INT);
    assert_eq!(running.wait().unwrap().code(), Some(130));
    assert_nothing_is_left(folder.path());
}
