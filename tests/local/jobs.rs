//! Submitting, and how a job's end is told.

use std::ffi::OsStr;
use std::fs;
use std::io::{BufRead, BufReader};
use std::os::unix::ffi::OsStrExt;
use std::process::{Command, Stdio};

use crate::pool::{Pool, Ran, UNTIL_GO, signal};
use crate::support::{Daemon, Signal, assert_has, nodetide, succeeds, wait_until};

const ONE_NODE: (&str, &str) = ("max_nodes = 2", "max_nodes = 1");

#[test]
fn with_no_config_a_job_runs_and_status_says_what_a_node_is() {
    let folder = tempfile::tempdir().unwrap();
    let _daemon = Daemon::start(nodetide(folder.path()).arg("run"));
    let submit = ["job", "submit", "--cpus", "1", "--memory", "64MiB", "--wait", "--", "echo", "hello"];
    assert_eq!(succeeds(nodetide(folder.path()).args(submit)), "hello\n");
    let status = succeeds(nodetide(folder.path()).arg("status"));
    assert!(status.contains("cgroup v") || status.contains("process groups"), "{status}");
}

#[test]
fn each_way_to_end_has_its_own_words_and_code() {
    let pool = Pool::start("auto");
    pool.run("", "exit 3").failed(3, &["job 1 on node test-", "exited with code 3"]);
    pool.run("", "kill -USR1 $$").failed(138, &["was killed by signal 10"]);
    pool.run("--time-limit 50ms", "sleep 600").failed(124, &["reached its time limit"]);
    pool.ask("submit --wait no-such-program").failed(127, &["\"no-such-program\"", "node test-", "No such file"]);
    pool.ask("submit --wait ./pool.toml").failed(126, &["could not start", "Permission denied"]);
    pool.ask("wait 2 1").failed(138, &["signal 10", "code 3"]);
}

#[test]
#[ignore = "needs root and a memory controller"]
fn running_out_of_memory_and_dumping_core_are_told_from_a_kill() {
    let pool = Pool::start_with("auto", &[("1GiB", "128MiB")]);
    let fill = |mebibytes| format!("dd if=/dev/zero of=/dev/null bs={mebibytes}M count=1");
    pool.run("", &fill(64)).ok();
    pool.run("--memory 32MiB", &fill(64)).failed(137, &["ran out of memory"]);
    pool.run("", &fill(256)).failed(137, &["ran out of memory"]);
    pool.run("", "kill -KILL $$").failed(137, &["was killed by signal 9"]);
    pool.run("", "ulimit -c unlimited; kill -SEGV $$").failed(139, &["signal 11 and dumped core"]);
}

#[test]
#[ignore = "needs root and a memory controller"]
fn a_job_within_its_own_memory_is_not_killed_for_a_neighbour_without_a_reservation() {
    let pool = Pool::start_with("auto", &[ONE_NODE, ("cpus = 1", "cpus = 2"), ("1GiB", "256MiB")]);
    // dd keeps its buffer while the pipe is not read.
    let hold = format!("dd if=/dev/zero bs=150M count=1 | {{ head -c 1 > /dev/null; {UNTIL_GO}; cat > /dev/null; }}");
    let mut submit = pool.job("submit --memory 170MiB -- bash -o pipefail -c");
    let within = succeeds(submit.arg(hold));
    pool.wait_for_starts(1);
    pool.run("", "dd if=/dev/zero of=/dev/null bs=140M count=1").failed(137, &["ran out of memory", "--memory"]);
    pool.touch("go");
    pool.ask(&format!("wait {within}")).ok();
}

#[test]
#[ignore = "needs root and a memory controller"]
fn a_job_without_a_reservation_may_use_the_largest_sizes_memory_on_the_smallest_node() {
    let large = r#"price = 0.1 }, { name = "two", cpus = 2, memory = "512MiB", price = 0.2 }"#;
    let pool = Pool::start_with("auto", &[("1GiB", "64MiB"), ("price = 0.1 }", large)]);
    let fill = |mebibytes| format!("dd if=/dev/zero of=/dev/null bs={mebibytes}M count=1");
    assert!(pool.run("", &format!("{} && cat /proc/self/cgroup", fill(256))).ok().contains("@one/"));
    pool.run("", &fill(600)).failed(137, &["ran out of memory"]);
}

#[test]
fn only_jobs_without_a_reservation_are_the_first_to_die_when_memory_runs_out() {
    let pool = Pool::start("auto");
    let (show, ours) = ("cat /proc/self/oom_score_adj", fs::read_to_string("/proc/self/oom_score_adj").unwrap());
    assert_eq!(pool.run("", show).ok(), "1000\n");
    assert_eq!(pool.run("--memory 64MiB", show).ok(), ours);
    assert_eq!(fs::read_to_string(format!("/proc/{}/oom_score_adj", pool.daemon.id())).unwrap(), ours);
}

#[test]
fn a_finished_jobs_environment_leaves_every_file() {
    let mut pool = Pool::start("auto");
    let is_stored = |pool: &Pool, secret: &str| {
        Command::new("grep").args(["-rqs", secret]).arg(pool.path("state")).status().unwrap().success()
    };
    let waiting = pool.submit("--env TOKEN=first-secret --cpus 64", "true");
    assert!(is_stored(&pool, "first-secret"));
    pool.ask(&format!("cancel {waiting}")).ok();
    wait_until("the cancelled job's environment to go", || !is_stored(&pool, "first-secret"));
    pool.run("--env TOKEN=second-secret", "true").ok();
    wait_until("the finished job's environment to go", || !is_stored(&pool, "second-secret"));
    pool.run("--env TOKEN=third-secret", "true").ok();
    pool.daemon.end_with(Signal::TERM);
    assert!(!is_stored(&pool, "third-secret"));
}

#[test]
fn waiting_arrays_take_no_memory_for_their_runs() {
    let pool = Pool::start("auto");
    let submit = || pool.submit("--array 1000000 --cpus 64", "true");
    submit();
    let before = pool.peak_memory_kib();
    (0..20).for_each(|_| drop(submit()));
    let growth = pool.peak_memory_kib() - before;
    assert!(growth < 32 << 10, "the daemon grew by {growth} KiB");
}

#[test]
fn a_job_gets_its_arguments_environment_and_folder_byte_for_byte() {
    let pool = Pool::start("auto");
    let odd = OsStr::from_bytes(b"caf\xe9 $HOME 'x'");
    fs::create_dir(pool.path("").join(odd)).unwrap();
    let mut submit = pool.job("submit --wait --env SET=a=b --chdir");
    submit.arg(odd).env("INHERITED", odd).args(["sh", "-c", r#"printf '%s|' "$0" "$INHERITED" "$SET" "${PWD##*/}""#]);
    let odd_bytes = odd.as_bytes();
    assert_eq!(submit.arg(odd).output().unwrap().stdout, [odd_bytes, odd_bytes, b"a=b", odd_bytes, b""].join(&b'|'));

    let mut clean = pool.script("--wait --clean-env --env KEPT", r#"echo "$KEPT,$DROPPED,$XDG_STATE_HOME""#);
    assert_eq!(succeeds(clean.env("KEPT", "1").env("DROPPED", "2")), "1,,\n");
}

#[test]
fn a_program_is_found_on_the_jobs_path_and_starts_with_no_signal_ignored_or_blocked() {
    let pool = Pool::start("auto");
    let script = r#"mkdir bin; echo 'echo no shebang "$@"' > bin/tool; chmod +x bin/tool"#;
    pool.run("", script).ok();
    assert_eq!(pool.ask("submit --wait --env PATH=/absent:bin tool a b").ok(), "no shebang a b\n");
    pool.run("", "kill -PIPE $$").failed(141, &["signal 13"]);
    assert_eq!(pool.ask("submit --wait grep SigBlk /proc/self/status").ok(), "SigBlk:\t0000000000000000\n");
}

#[test]
fn bad_requests_are_refused_and_queue_nothing() {
    let pool = Pool::start("auto");
    let cases = [
        ("submit --chdir absent true", 1, "absent"),
        ("submit --chdir pool.toml true", 1, "Not a directory"),
        ("submit --cpus 0 true", 1, "1 to 1000000 CPUs"),
        ("submit --nodes 70000 --tasks-per-node 70000 true", 1, "1 to 4096 tasks"),
        ("submit --array 1000001 true", 1, "array runs"),
        ("submit --memory 512 true", 2, "with its unit"),
        ("submit --env =1 true", 1, "needs a name"),
        ("submit --cpu 2 true", 2, "--cpus"),
        ("cancel 1", 1, "there is no job 1"),
        ("logs 1", 1, "there is no job 1"),
    ];
    for (words, code, message) in cases {
        pool.ask(words).failed(code, &[message]);
    }
}

#[test]
fn jobs_start_by_priority_and_a_folder_that_went_meanwhile_is_an_error() {
    let pool = Pool::start_with("auto", &[ONE_NODE]);
    pool.submit("", UNTIL_GO);
    pool.wait_for_starts(1);
    fs::create_dir(pool.path("brief")).unwrap();
    let homeless = pool.submit("--chdir brief", "true");
    fs::remove_dir(pool.path("brief")).unwrap();
    let ids = [("-1", "d"), ("0", "b"), ("5", "a"), ("0", "c")]
        .map(|(priority, name)| pool.submit(&format!("--priority {priority}"), &format!("printf {name} >> order")));
    pool.touch("go");
    pool.ask(&format!("wait {}", ids.join(" "))).ok();
    assert_eq!(pool.read("order"), "abcd");
    pool.ask(&format!("wait {homeless}")).failed(126, &["working folder", "brief"]);
}

#[test]
fn a_large_job_is_not_starved_by_an_endless_stream_of_small_ones() {
    let pool = Pool::start_with(
        "auto",
        &[ONE_NODE, ("cpus = 1", "cpus = 2"), (r#""1m""#, r#""1m", blocked_timeout = "300ms""#)],
    );
    let stream = pool.submit("--array 100000", "echo >> starts; sleep 0.0$((NODETIDE_ARRAY_INDEX % 7 + 3))");
    pool.wait_for_starts(3);
    pool.submit("--cpus 2 --priority 1", "touch large");
    wait_until("the large job to run", || pool.path("large").exists());
    pool.ask(&format!("cancel {stream}")).ok();
}

#[test]
fn an_array_prints_in_order_and_fails_with_its_first_failure() {
    let script = "echo $NODETIDE_ARRAY_INDEX; case $NODETIDE_ARRAY_INDEX in 5 | 9) exit $NODETIDE_ARRAY_INDEX; esac";
    let ran = Pool::start("auto").run("--array 40", script);
    assert_eq!(ran.out, (0..40).map(|index| format!("{index}\n")).collect::<String>());
    ran.failed(5, &["job 1.5 on node", "job 1.9 on node"]);
}

#[test]
fn cancelling_an_array_drops_the_runs_that_wait() {
    let pool = Pool::start_with("auto", &[ONE_NODE]);
    let id = pool.submit("--array 100000", UNTIL_GO);
    pool.wait_for_starts(1);
    assert_eq!(pool.ask(&format!("logs {id}")).err, "nodetide: job 1 has not finished\n");
    pool.ask(&format!("cancel {id}")).ok();
    let waited = pool.ask(&format!("wait {id}"));
    assert_eq!((waited.code, waited.err.as_str()), (130, "nodetide: job 1 was cancelled\n"));
    assert_eq!(pool.ask(&format!("logs {id}")).ok(), "begun\n");
    pool.ask(&format!("resume {id}")).failed(1, &["has finished"]);
}

#[test]
fn a_job_that_no_size_fits_waits_with_its_reason_until_ctrl_c_cancels_it() {
    let pool = Pool::start("auto");
    let mut submit = pool.job("submit --wait --cpus 64 true").stderr(Stdio::piped()).spawn().unwrap();
    let reason = BufReader::new(submit.stderr.as_mut().unwrap()).lines().next().unwrap().unwrap();
    assert_has(&reason, &["job 1 waits", "no size", "64 CPUs"]);
    pool.run("", "true").ok();
    signal(&submit, Signal::INT);
    assert_eq!(submit.wait().unwrap().code(), Some(130));
    pool.ask("wait 1").failed(130, &["was cancelled"]);
}

#[test]
fn a_finished_job_and_its_logs_go_after_the_stated_time() {
    let keep = (r#"cluster = { driver = "local" }"#, r#"cluster = { driver = "local", keep_finished = "2s" }"#);
    let pool = Pool::start_with("auto", &[keep]);
    let (unfinished, finished) = (pool.submit("", UNTIL_GO), pool.submit("", "echo kept"));
    wait_until("the job to expire", || Ran::of(&mut pool.job(&format!("logs {finished}"))).err.contains("no job"));
    assert!(!pool.path("state/jobs").join(finished).exists());
    wait_until("the other's log", || pool.ask(&format!("logs {unfinished}")).ok() == "begun\n");
}
