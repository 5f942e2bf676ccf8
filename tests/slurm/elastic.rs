//! The daemon, a real Slurm, and a cloud whose instances boot with the real script.

use std::time::{Duration, Instant};

use nodetide_planner::Money;

use crate::lab::{BEGIN, Lab, STATIC_NODE, UNTIL_GO};
use crate::support::{Daemon, Signal, assert_has, succeeds, wait_until};

#[track_caller]
fn assert_all_completed_in_one_run(lab: &Lab, jobs: usize) {
    assert_eq!(lab.sh("squeue -h -r -t all -O State:/,RestartCnt: | uniq -c | xargs"), format!("{jobs} COMPLETED/0"));
}

#[test]
#[ignore = "needs root and Slurm"]
fn forty_mixed_jobs_complete_under_the_caps_and_the_pool_returns_to_zero() {
    let lab = Lab::start("");
    let _daemon = lab.daemon(&["LIMITS__MAX_NODES=4", "LIMITS__MAX_TOTAL_PRICE=2.3", "SCALING__BLOCKED_TIMEOUT=20s"]);
    let kinds =
        ["-c1", "-c2 --mem=3G", "-N2", "-c8 --mem=20G", "-c1", "--exclusive", "-N2 -n4", "-c4 -G1", "-n3", "-c2"];
    for options in kinds.iter().cycle().take(40) {
        lab.submit(options, "srun sleep 1");
    }
    lab.wait_for_empty_queue();
    assert_all_completed_in_one_run(&lab, 40);
    lab.wait_for_empty_pool();

    let (sizes, mut living) = (lab.sizes(), Vec::new());
    for change in lab.cloud_log() {
        living.retain(|(name, _)| *name != change.name);
        if change.is_create {
            living.push((change.name, sizes.iter().find(|size| size.name == change.size).unwrap().price));
        }
        let price: Money = living.iter().map(|(_, price)| *price).sum();
        assert!(living.len() <= 4 && price <= "2.3".parse().unwrap(), "{living:?}");
    }
    assert!(!lab.bought().contains(&"fleeting".into()), "no job opted in to spot");
}

#[test]
#[ignore = "needs root and Slurm"]
fn slurm_starts_each_kind_of_job_on_what_was_bought_for_it() {
    let cases: [(&str, &[&str]); 11] = [
        ("-C instancetype=m7g.large", &["m7g.large"]),
        ("-p cloud,cloud-spot", &["fleeting"]),
        ("--mem=0 -a 1-4%2", &["small", "small"]),
        ("--exclusive --mem-per-cpu=3G", &["m7g.large"]),
        ("--tmp=1G", &["m7g.large"]),
        ("-n20", &["m7g.large", "m7g.large"]),
        ("-N2-4", &["small", "small"]),
        ("--gpus=t4:6 --cpus-per-gpu=2 --mem-per-gpu=8G", &["gpu", "gpu"]),
        ("-N2 -C '[arm*1&x86*1]'", &["m7g.large", "small"]),
        ("-n4 --ntasks-per-gpu=2", &["gpu"]),
        ("-c2 : -c4 -G1", &["gpu", "small"]),
    ];
    let try_at_once = |cases: &[(&str, &[&str])]| {
        std::thread::scope(|scope| {
            for &(options, sizes) in cases {
                scope.spawn(move || {
                    // Only backfill starts heterogeneous jobs.
                    let lab = Lab::start("SchedulerParameters=bf_interval=2\n");
                    let _daemon = lab.daemon(&["SCALING__IDLE_TIMEOUT=1h", "SCALING__STALL_TIMEOUT=1h"]);
                    // None ends: while an array's task cleans up, the next may rightly get a node of its own.
                    lab.submit(options, &format!("{BEGIN}; sleep 900"));
                    lab.wait_for_first_instance();
                    lab.wait_for_begun(if options.contains("%2") { 2 } else { 1 });
                    assert_eq!(lab.bought(), sizes, "{options}");
                });
            }
        })
    };
    cases.chunks(4).for_each(try_at_once);
}

#[test]
#[ignore = "needs root and Slurm"]
fn a_dry_run_says_what_it_would_buy_and_buys_nothing() {
    let lab = Lab::start("");
    lab.submit("-c8", "true");
    lab.submit("--hold", "true");
    assert_has(&succeeds(&mut lab.nodetide(&["plan"])), &["m7g.large", "JobHeldUser"]);
    let daemon = Daemon::start(&mut lab.nodetide(&["run", "--dry-run"]));
    daemon.wait_for_log("m7g.large");
    assert!(lab.bought().is_empty());
}

#[test]
#[ignore = "needs root and Slurm"]
fn a_jobs_nodes_stay_closed_until_all_are_up() {
    let lab = Lab::start("");
    lab.install("image/nodetide-health-check", &format!("cd {}/work; mkdir first || {UNTIL_GO}", lab.display()));
    let wide = lab.submit("-N2 --exclusive", "srun hostname");
    let daemon = lab.daemon(&["LIMITS__MAX_NODES=2"]);
    daemon.wait_for_status("one node to join", |status| status["nodes_booting"] == 1 && lab.bought().len() == 2);
    let narrow = lab.submit("", "true");
    wait_until("Slurm to try it", || lab.job(&narrow, "Reason") != "None");
    assert_eq!(lab.job(&narrow, "State"), "PENDING");
    let reason = format!("nodetide: starting: it waits for the other nodes of job {wide}");
    wait_until("the first node's reason", || lab.sh("sinfo -h -R -o %E") == reason);
    lab.sh("touch go");
    lab.wait_for_empty_queue();
    assert!(lab.job(&wide, "StartTime") <= lab.job(&narrow, "StartTime"));
}

#[test]
#[ignore = "needs root and Slurm"]
fn the_clusters_own_room_is_used_first_and_its_nodes_are_left_alone() {
    let lab = Lab::start(STATIC_NODE);
    lab.boot_static();
    let _daemon = lab.daemon(&[]);
    lab.wait_for_job(&lab.submit("-p both -c32", UNTIL_GO), "RUNNING");
    lab.submit("-p campus -c16", "true");
    lab.wait_for_job(&lab.submit("-p campus,cloud", "true"), "COMPLETED");
    lab.sh("touch go");
    lab.wait_for_empty_queue();
    lab.wait_for_job(&lab.submit("", "true"), "COMPLETED");
    lab.wait_for_empty_pool();
    assert!(lab.bought().iter().all(|size| size == "small"), "{:?}", lab.bought());
    assert_eq!(lab.sh("sinfo -h -p campus -o %T/%w"), "idle/1");
}

#[test]
#[ignore = "needs root and Slurm"]
fn buying_stops_for_a_job_that_will_not_start_on_its_node() {
    // Each node joins the wrong partition, which nothing in the queue can tell.
    let lab = Lab::start("");
    lab.sh("sed -i 's/Feature=$pool/Feature=nodetide-spot/' ../boot.sh");
    let _daemon = lab.daemon(&["SCALING__STALL_TIMEOUT=15s"]);
    let job = lab.submit("", "true");
    wait_until("its reason", || succeeds(&mut lab.nodetide(&["status"])).contains("buying for it has stopped"));
    wait_until("its node to go", || lab.cloud_log().iter().any(|change| !change.is_create));
    let creates: Vec<f64> = lab.cloud_log().iter().filter(|change| change.is_create).map(|it| it.time).collect();
    assert!(creates[1..].iter().all(|retry| retry - creates[0] > 5.0 * 15.0), "{creates:?}");
    assert_eq!(lab.job(&job, "State"), "PENDING");
}

#[test]
#[ignore = "needs root and Slurm"]
fn an_idle_node_waits_for_its_shutdown_window() {
    let lab = Lab::start("");
    lab.edit_config("[scaling]", "[scaling]\nshutdown_windows = [\"25s\", \"1h\"]");
    let _daemon = lab.daemon(&[]);
    let submitted = Instant::now();
    lab.wait_for_job(&lab.submit("", "true"), "COMPLETED");
    lab.wait_for_empty_pool();
    assert!(submitted.elapsed() >= Duration::from_secs(25), "{:?}", submitted.elapsed());
}

#[test]
#[ignore = "needs root and Slurm"]
fn restarts_of_the_controller_and_of_the_daemon_cost_no_job_and_leak_no_node() {
    let lab = Lab::start("");
    let overrides = ["POLLING__MAX_BACKOFF=2s"];
    let mut daemon = lab.daemon(&overrides);
    lab.submit("-a 1-3 --exclusive", &format!("{BEGIN}; {UNTIL_GO}"));
    lab.wait_for_begun(3);
    for signal in ["TERM", "KILL"] {
        lab.control("halt", &[signal]);
        daemon.wait_for_status("a poll to fail", |status| status["sources"].to_string().contains("Unable to contact"));
        lab.control("revive", &[]);
        daemon.wait_for_status("polls to work", |status| !status["sources"].to_string().contains("Unable to contact"));
    }
    daemon.end_with(Signal::KILL);
    let _daemon = lab.daemon(&overrides);
    assert_eq!(lab.cloud_log().len(), 3);
    lab.sh("touch go");
    lab.wait_for_empty_queue();
    assert_all_completed_in_one_run(&lab, 3);

    // Killed as the nodes go, it forgets that they were deleted.
    wait_until("an instance to go", || lab.cloud_log().len() > 3);
    lab.control("halt", &["KILL"]);
    lab.control("revive", &[]);
    lab.wait_for_empty_pool();
}
