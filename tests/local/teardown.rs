//! Every process of a job is stopped or ended, and nothing of it is left.

use std::fs;

use crate::pool::{Pool, on_every_kind_of_node, subfolders};
use crate::support::{Signal, wait_until};

on_every_kind_of_node!(a_forking_job_leaves_nothing_after_cancel_100_times_of_100);
fn a_forking_job_leaves_nothing_after_cancel_100_times_of_100(isolation: &str) {
    let pool = Pool::start(isolation);
    pool.compile("cc", "forker");
    let job_folders = || pool.node_folders().iter().flat_map(|node| subfolders(node)).count();
    for round in 1..=100 {
        let id = pool.submit("", "exec ./forker");
        pool.wait_for_starts(round);
        assert!(pool.has_survivors() && job_folders() > 0);
        pool.ask(&format!("cancel {id}")).ok();
        assert!(!pool.has_survivors(), "a process outlived round {round}");
        assert_eq!(job_folders(), 0, "in round {round}");
        wait_until("the zombies to be reaped", || !pool.daemon_has_children());
    }
}

on_every_kind_of_node!(strays_do_not_outlive_their_job);
fn strays_do_not_outlive_their_job(isolation: &str) {
    let pool = Pool::start(isolation);
    for stray in ["sleep 120", "setsid sleep 120", "env -i sleep 120", "timeout 120 env -i sleep 120"].repeat(10) {
        pool.run("", &format!("exec 9>alive; flock 9; {stray} &")).ok();
        assert!(!pool.has_survivors(), "{stray}");
    }
}

on_every_kind_of_node!(suspending_stops_every_process_until_it_is_resumed);
fn suspending_stops_every_process_until_it_is_resumed(isolation: &str) {
    let pool = Pool::start(isolation);
    let id = pool.submit("", "exec 9>alive; flock 9; setsid sh -c 'while sleep 0.001; do echo >> starts; done' & wait");
    pool.wait_for_starts(1);
    pool.ask(&format!("suspend {id}")).ok();
    let ticks = pool.read("starts").len();
    pool.run("", "sleep 0.2").ok();
    assert!(pool.read("starts").len() <= ticks + 1, "only a write that the kernel had begun may end");

    pool.ask(&format!("resume {id}")).ok();
    pool.wait_for_starts(ticks + 3);
    pool.ask(&format!("suspend {id}")).ok();
    pool.ask(&format!("cancel {id}")).ok();
    assert!(!pool.has_survivors());
}

on_every_kind_of_node!(an_idle_pool_and_a_stopped_daemon_leave_no_enclosure);
fn an_idle_pool_and_a_stopped_daemon_leave_no_enclosure(isolation: &str) {
    let mut pool = Pool::start_with(isolation, &[(r#""1m""#, r#""200ms""#)]);
    let outermost = |pool: &Pool| {
        let id = pool.submit("", "echo >> starts; until rm go 2>/dev/null; do sleep 0.02; done");
        pool.wait_for_starts(id.parse().unwrap());
        let folders: Vec<_> = pool.node_folders().iter().map(|node| node.parent().unwrap().to_owned()).collect();
        assert!(!folders.is_empty() && folders.iter().all(|folder| folder.exists()));
        folders
    };
    let folders = outermost(&pool);
    pool.touch("go");
    wait_until("the pool to shrink", || fs::read_dir(pool.path("state/local/here")).unwrap().count() == 0);
    assert!(folders.iter().all(|folder| !folder.exists()));

    let folders = outermost(&pool);
    pool.daemon.signal(Signal::TERM);
    pool.touch("go");
    assert!(pool.daemon.wait().success());
    assert!(folders.iter().all(|folder| !folder.exists()));
}

#[test]
#[ignore = "needs root and the cpu, memory and pids controllers"]
fn a_node_lies_beneath_our_own_cgroups_and_has_its_sizes_limits() {
    let pool = Pool::start("auto");
    let inside = pool.run("", "cat /proc/self/cgroup").ok();
    for (own, jobs) in fs::read_to_string("/proc/self/cgroup").unwrap().lines().zip(inside.lines()) {
        assert!(jobs.starts_with(own), "{jobs} is not beneath {own}");
    }
    let files = ["cpu.max", "cpu.cfs_quota_us", "memory.max", "memory.limit_in_bytes", "pids.max"];
    let nodes = pool.node_folders();
    let limits =
        files.iter().flat_map(|file| nodes.iter().filter_map(move |node| fs::read_to_string(node.join(file)).ok()));
    let limits: Vec<u64> = limits.map(|limit| limit.split_whitespace().next().unwrap().parse().unwrap()).collect();
    assert_eq!(limits, [100_000, 972 << 20, 200]);
}
