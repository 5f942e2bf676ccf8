//! Signals, crashes and the next start.

use std::fs;
use std::io::{Read, Write};
use std::process::{Command, Stdio};

use crate::pool::{Pool, Ran, UNTIL_GO, on_every_kind_of_node};
use crate::support::{Daemon, Signal, nodetide, succeeds, wait_until};

fn end_with_two_signals(pool: &mut Pool) {
    pool.daemon.signal(Signal::TERM);
    pool.daemon.wait_for_log("waiting for the running jobs");
    assert!(!pool.daemon.end_with(Signal::TERM).success());
}

#[test]
fn the_first_signal_waits_for_running_jobs_and_the_rest_outlasts_the_restart() {
    let mut pool = Pool::start_with("auto", &[("max_nodes = 2", "max_nodes = 1")]);
    let running = pool.submit("", &format!("{UNTIL_GO}; exit 4"));
    pool.wait_for_starts(1);
    let [waiting, held] = ["waiting", "held"].map(|name| pool.submit("", &format!("echo {name} >> later")));
    pool.ask(&format!("suspend {held}")).ok();
    pool.daemon.signal(Signal::INT);
    pool.daemon.wait_for_log("waiting for the running jobs");
    assert!(pool.has_survivors());
    pool.touch("go");
    assert!(pool.daemon.wait().success());
    assert_eq!(pool.read("later"), "");

    pool.restart();
    pool.ask(&format!("wait {running} {waiting}")).failed(4, &["exited with code 4"]);
    assert_eq!(pool.ask(&format!("logs {running}")).ok(), "begun\n");
    pool.run("", "echo newer >> later").ok();
    pool.ask(&format!("resume {held}")).ok();
    pool.ask(&format!("wait {held}")).ok();
    assert_eq!((pool.read("starts").as_str(), pool.read("later").as_str()), ("\n", "waiting\nnewer\nheld\n"));
}

on_every_kind_of_node!(the_second_signal_ends_jobs_and_they_run_again);
fn the_second_signal_ends_jobs_and_they_run_again(isolation: &str) {
    let mut pool = Pool::start(isolation);
    let mut submit = pool.script("--wait", UNTIL_GO).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    submit.stdout.as_mut().unwrap().read_exact(&mut [0]).unwrap();
    pool.wait_for_starts(1);
    end_with_two_signals(&mut pool);
    assert!(!pool.has_survivors() && pool.node_folders().iter().all(|node| !node.exists()));
    Ran::from(submit.wait_with_output().unwrap()).failed(1, &["next start"]);

    pool.touch("go");
    pool.restart();
    assert_eq!(pool.ask("logs --follow 1").ok(), "begun\n");
    assert_eq!(pool.read("starts"), "\n\n");
}

on_every_kind_of_node!(after_a_crash_the_next_start_clears_what_was_left);
fn after_a_crash_the_next_start_clears_what_was_left(isolation: &str) {
    let mut pool = Pool::start(isolation);
    // The second run can take the lock only if every process of the first has gone.
    let script = "exec 9>alive; flock -n 9 || exit 1; [ -e go ] && exit; \
                  setsid sh -c 'echo begun; sleep 120' & exec env -i sleep 120";
    let id = pool.submit("", script);
    // The daemon saves what a job prints only once it has written down the job's process.
    wait_until("the job's log", || pool.ask(&format!("logs {id}")).out == "begun\n");
    pool.daemon.end_with(Signal::KILL);
    assert!(pool.has_survivors());
    pool.touch("go");
    pool.restart();
    pool.ask(&format!("wait {id}")).ok();
}

on_every_kind_of_node!(a_crash_ends_the_jobs_so_that_none_finishes_twice);
fn a_crash_ends_the_jobs_so_that_none_finishes_twice(isolation: &str) {
    let mut pool = Pool::start(isolation);
    let id = pool.submit("", &format!("{UNTIL_GO}; echo >> finishes"));
    wait_until("the job's log", || pool.ask(&format!("logs {id}")).out == "begun\n");
    pool.daemon.end_with(Signal::KILL);
    wait_until("the job to die with the daemon", || !pool.has_survivors());
    pool.touch("go");
    pool.restart();
    pool.ask(&format!("wait {id}")).ok();
    assert_eq!(pool.read("finishes"), "\n");
}

on_every_kind_of_node!(a_crash_that_also_loses_the_state_folder_leaks_nothing);
fn a_crash_that_also_loses_the_state_folder_leaks_nothing(isolation: &str) {
    let mut pool = Pool::start(isolation);
    pool.submit("", &format!("setsid sh -c '{UNTIL_GO}' & wait"));
    pool.wait_for_starts(1);
    pool.ask("suspend 1").ok();
    pool.daemon.end_with(Signal::KILL);
    let nodes = pool.node_folders();
    fs::remove_dir_all(pool.path("state")).unwrap();
    pool.restart();
    assert!(!pool.has_survivors() && nodes.iter().all(|node| !node.exists()));
}

on_every_kind_of_node!(a_daemon_on_a_copy_of_the_state_leaves_the_originals_jobs_alone);
fn a_daemon_on_a_copy_of_the_state_leaves_the_originals_jobs_alone(isolation: &str) {
    let pool = Pool::start(isolation);
    let id = pool.submit("", UNTIL_GO);
    pool.wait_for_starts(1);
    fs::create_dir_all(pool.path("copy/state")).unwrap();
    succeeds(Command::new("cp").current_dir(pool.path("")).args(["-r", "state/local", "copy/state"]));
    fs::copy(pool.path("pool.toml"), pool.path("copy/pool.toml")).unwrap();
    drop(Daemon::start(nodetide(&pool.path("copy")).args(["run", "--config", "pool.toml"])));
    pool.touch("go");
    pool.ask(&format!("wait {id}")).ok();
}

#[test]
fn a_repeated_run_gets_all_its_input_again_or_fails() {
    let mut pool = Pool::start("auto");
    let start = |read: &str| {
        let script = format!("{read}; echo >> starts; until [ -e go ]; do sleep 0.02; done");
        let mut submit = pool.script("--wait", &script);
        let mut submit = submit.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
        submit.stdin.as_mut().unwrap().write_all(b"data\n").unwrap();
        submit
    };
    let mut whole = start("cat");
    whole.stdin = None;
    pool.wait_for_starts(1);
    let partial = start("read -r line");
    pool.wait_for_starts(2);
    pool.daemon.end_with(Signal::KILL);
    for mut submit in [whole, partial] {
        submit.wait().unwrap();
    }

    pool.touch("go");
    pool.restart();
    assert_eq!(pool.ask("logs --follow 1").ok(), "data\n");
    pool.ask("wait 2").failed(126, &["not all of its standard input"]);
}
