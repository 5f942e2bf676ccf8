//! What goes into a job and what comes out.

use std::fs::{self, File};
use std::io::{Read, Write};
use std::process::Stdio;

use crate::pool::{Pool, Ran};

/// Bytes of every value, in a block whose length shares no factor with any buffer's.
fn write_block(pool: &Pool) -> Vec<u8> {
    let mut block = vec![0; 1_000_003];
    fastrand::Rng::with_seed(1).fill(&mut block);
    fs::write(pool.path("block"), &block).unwrap();
    block
}

#[test]
fn a_gigabyte_that_is_not_text_arrives_whole_and_does_not_grow_the_daemon() {
    let pool = Pool::start("auto");
    let block = write_block(&pool);
    pool.run("", "echo warm").ok();
    let before = pool.peak_memory_kib();

    let mut submit = pool.job("submit --wait cat").args(["block"; 1074]).stdout(Stdio::piped()).spawn().unwrap();
    let (mut printed, mut received) = (submit.stdout.take().unwrap(), vec![0; block.len()]);
    for index in 0..1074 {
        printed.read_exact(&mut received).unwrap();
        assert!(received == block, "block {index} differs");
    }
    assert_eq!(printed.read(&mut received).unwrap(), 0);
    assert!(submit.wait().unwrap().success());
    let growth = pool.peak_memory_kib().saturating_sub(before);
    assert!(growth < 32 << 10, "the daemon grew by {growth} KiB");
}

#[test]
fn the_two_streams_stay_apart_and_reopening_one_loses_nothing() {
    let pool = Pool::start("auto");
    let ran = pool.run("", "echo a; echo b >&2; echo c > /dev/stdout; printf d > /dev/stderr");
    for Ran { out, err, .. } in [ran, pool.ask("logs 1")] {
        assert_eq!((out.as_str(), err.rsplit_once("b\n").unwrap().1), ("a\nc\n", "d"));
    }
}

#[test]
fn standard_input_reaches_rank_zero_only() {
    let pool = Pool::start("auto");
    let block = write_block(&pool);
    let mut submit = pool.script("--wait --tasks-per-node 2", "cat > got.$PMI_RANK");
    Ran::of(submit.stdin(File::open(pool.path("block")).unwrap())).ok();
    assert!(fs::read(pool.path("got.0")).unwrap() == block);
    assert_eq!(pool.read("got.1"), "");
}

#[test]
fn a_job_answers_while_its_input_is_open_and_may_leave_some_unread() {
    let pool = Pool::start("auto");
    let mut submit = pool.script("--wait", "read -r a; echo $a; read -r b; exit $b");
    let mut submit = submit.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
    let (mut input, mut answer) = (submit.stdin.take().unwrap(), [0; 5]);
    input.write_all(b"ping\n").unwrap();
    submit.stdout.as_mut().unwrap().read_exact(&mut answer).unwrap();
    assert_eq!(&answer, b"ping\n");
    while input.write_all(&b"6\n".repeat(4096)).is_ok() {}
    assert_eq!(submit.wait().unwrap().code(), Some(6));
}

#[test]
fn a_reader_that_leaves_ends_the_job_as_in_a_pipeline() {
    let pool = Pool::start("auto");
    let mut submit = pool.script("--wait", "while sleep 0.01; do echo more; done");
    let mut submit = submit.stdout(Stdio::piped()).spawn().unwrap();
    submit.stdout.take().unwrap().read_exact(&mut [0]).unwrap();
    assert_eq!(submit.wait().unwrap().code(), Some(141));
    pool.ask("wait 1").failed(130, &["was cancelled"]);
}

#[test]
fn a_job_never_takes_part_of_its_input_for_the_whole() {
    let pool = Pool::start("auto");
    let mut submit = pool.script("--wait", "read -r a; echo > starts; cat").stdin(Stdio::piped()).spawn().unwrap();
    let mut input = submit.stdin.take().unwrap();
    input.write_all(b"first\n").unwrap();
    pool.wait_for_starts(1);
    submit.kill().and_then(|()| submit.wait()).unwrap();
    pool.ask("wait 1").failed(130, &["was cancelled"]);
}
