//! The job store and the node record of each release open whole.
//!
//! `released/0.1.0` was written by that release, with the config of [`Pool`] and `max_nodes = 1`, and left by `kill -9`.
//! Job 1 failed, job 2 was cancelled, job 3 is an array of three whose second run was under way, and job 4 was
//! suspended before it started.

use std::fs;
use std::path::Path;
use std::process::Command;

use crate::pool::Pool;
use crate::support::{Signal, succeeds};

#[test]
fn the_jobs_and_the_node_of_0_1_0_are_taken_over() {
    let mut pool = Pool::start_with("process-groups", &[("max_nodes = 2", "max_nodes = 1")]);
    pool.daemon.end_with(Signal::TERM);
    fs::remove_dir_all(pool.path("state")).unwrap();
    let released = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/local/released/0.1.0");
    succeeds(Command::new("cp").arg("-r").arg(&released).arg(pool.path("state")));
    pool.restart();

    pool.ask("wait 1").failed(3, &["exited with code 3"]);
    let first_node = pool.ask("logs 1").ok();
    pool.ask("wait 2").failed(130, &["was cancelled"]);
    assert_eq!(pool.ask("logs --follow 3").ok(), "0 before\n1 after\n2 after\n");
    assert_eq!(pool.run("", "echo $NODETIDE_JOB_ID $NODETIDE_NODE").ok(), format!("5 {first_node}"));
    assert_eq!(pool.ask("logs 4").out, "");
    pool.ask("resume 4").ok();
    assert_eq!(pool.ask("logs --follow 4").ok(), "kept\n");
}
