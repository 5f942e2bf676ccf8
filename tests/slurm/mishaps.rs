//! An admin's bad day, under the default policy and polling, with boots that take seconds.

use std::thread;

use crate::lab::{BEGIN, Lab};
use crate::support::{Daemon, Signal, wait_for, wait_until};

/// The rough run pays for the work that was lost, for new nodes, and for the time that nothing could be scheduled.
const MARGIN: f64 = 2.0;

/// Notes in `runs/` where each run began, and removes the note if it reaches its end. While `linger` exists, the last
/// task of the first array does not, so that it is still there for its node to die under it.
const WORK: &str = "run=runs/${SLURM_ARRAY_JOB_ID-}_${SLURM_ARRAY_TASK_ID-}.$SLURM_JOB_ID.${SLURM_RESTART_COUNT-0}
    scontrol show hostnames >$run; sleep 16
    while [ -e linger ] && [ $run = runs/1_9.$SLURM_JOB_ID.0 ]; do sleep 1; done; rm $run";

const LOAD: [&str; 7] = ["--exclusive -a 1-9%3", "-N2", "-c1 -a 1-6", "-c2 --mem=3G", "-N2 -n4", "-c1", "-c1"];
const JOBS: usize = 20;

fn start_load() -> (Lab, Daemon) {
    // The cloud is listed only every few minutes, so this shortens the wait for the dead node to be missed.
    let lab = Lab::start_as_users_do("SlurmdTimeout=90");
    lab.edit_config("max_total_price = 20.0", "max_total_price = 0.65");
    let daemon = lab.daemon(&[]);
    lab.sh("mkdir runs");
    for options in LOAD {
        lab.submit(options, &format!("{BEGIN}; {WORK}"));
    }
    (lab, daemon)
}

/// Waits for the end, and returns what the instances cost.
fn finish(lab: &Lab) -> f64 {
    lab.wait_for_empty_queue();
    assert_eq!(lab.sh("squeue -h -r -t all -O State: | uniq -c | xargs"), format!("{JOBS} COMPLETED"));
    lab.wait_for_empty_pool();
    lab.bill(|_| true)
}

/// One of the running tasks of `job`, and its node.
fn running_task(lab: &Lab, job: &str) -> (String, String) {
    wait_for("a task to run", || {
        let listed = lab.sh(&format!("squeue -h -t running -j {job} -o '%i %N' | tail -n 1"));
        listed.split_once(' ').map(|(task, node)| (task.to_owned(), node.to_owned()))
    })
}

fn rough_run() -> f64 {
    let (lab, mut daemon) = start_load();
    lab.sh("touch linger");
    lab.wait_for_begun(3);
    lab.sh("scontrol hold 1_9; scontrol reconfigure");

    let (requeued, rebooted) = running_task(&lab, "1");
    lab.sh(&format!("scontrol reboot asap nextstate=resume {rebooted}; scontrol requeue {requeued}"));
    wait_until("the task to wait", || lab.job(&requeued, "State") == "PENDING");
    lab.sh(&format!("scontrol update jobid={requeued} starttime=now"));

    lab.control("halt", &["TERM"]);
    lab.control("revive", &[]);
    daemon.end_with(Signal::KILL);
    let _daemon = lab.daemon(&[]);

    lab.sh("scontrol release 1_9");
    let (_, dead) = running_task(&lab, "1_9");
    lab.reclaim(&dead);
    wait_until("the dead node to be forgotten", || !lab.sh("scontrol -o show nodes").contains(&format!("={dead} ")));
    lab.sh("scontrol reconfigure");

    let bill = finish(&lab);
    let cut_short = lab.sh(&format!("grep -rLx {dead} runs | grep -v '/{requeued}\\..*\\.0$' || true"));
    assert_eq!(cut_short, "", "these runs were neither requeued by the admin nor on the dead node");
    bill
}

#[test]
#[ignore = "needs root and Slurm"]
fn a_mixed_load_survives_a_rough_day_at_a_bounded_cost() {
    let calm_run = thread::spawn(|| {
        let (lab, _daemon) = start_load();
        let bill = finish(&lab);
        assert_eq!(lab.sh("ls runs"), "");
        bill
    });
    let (rough, calm) = (rough_run(), calm_run.join().unwrap());
    println!("measured: the calm run cost {calm:.4}, and the rough one {rough:.4}");
    assert!(rough <= MARGIN * calm, "{rough} against {calm}");
}
