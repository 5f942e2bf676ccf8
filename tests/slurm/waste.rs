//! Nodes that would be paid for and do nothing.

use crate::lab::{BEGIN, Lab, UNTIL_GO};
use crate::support::{Signal, wait_for_output, wait_until};

#[test]
#[ignore = "needs root and Slurm"]
fn a_broken_prolog_puts_a_brake_on_before_it_has_held_the_whole_queue() {
    let lab = Lab::start("Prolog=/bin/false\n");
    let _daemon = lab.daemon(&["LIMITS__MAX_NODES=2"]);
    for _ in 0..10 {
        lab.submit("--exclusive", "true");
    }
    wait_for_output(&mut lab.nodetide(&["status"]), &["do no useful work", "Prolog error"]);
    lab.wait_for_empty_pool();
    // Three failures, and one more node may have been on its way.
    assert!(lab.bought().len() <= 4, "{:?}", lab.bought());
    let held: usize = lab.sh("squeue -h -o %Q | grep -cx 0").parse().unwrap();
    assert!(held <= 4, "{held} jobs are held");
}

#[test]
#[ignore = "needs root and Slurm"]
fn a_job_that_is_stuck_completing_alerts_and_then_loses_its_node() {
    let lab = Lab::start("");
    lab.configure(&format!("Epilog={}", lab.install("epilog", "exec /bin/sleep 900")));
    let daemon = lab.daemon(&["ALERTS__HELD_IDLE=5s"]);
    let job = lab.submit("", "true");
    daemon.wait_for_log(&format!("job {job} is still completing"));
    lab.wait_for_empty_pool();
    lab.wait_for_job(&job, "COMPLETED");
    assert_eq!(lab.bought(), ["small"]);
}

#[test]
#[ignore = "needs root and Slurm"]
fn a_node_that_a_held_job_names_alerts_and_then_goes_and_the_job_runs_elsewhere() {
    let lab = Lab::start("");
    let daemon = lab.daemon(&["ALERTS__HELD_IDLE=5s"]);
    lab.submit("", &format!("{BEGIN}; {UNTIL_GO}"));
    lab.wait_for_begun(1);
    let held = lab.submit(&format!("--hold -w {}", lab.wait_for_first_instance()), "true");
    lab.sh("touch go");
    daemon.wait_for_log(&format!("job {held} names it"));
    lab.wait_for_empty_pool();
    lab.sh(&format!("scontrol release {held}"));
    lab.wait_for_job(&held, "COMPLETED");
}

#[test]
#[ignore = "needs root and Slurm"]
fn a_node_with_too_little_memory_goes_and_its_cause_is_kept() {
    let lab = Lab::start("");
    lab.overstate_memory();
    let _daemon = lab.daemon(&[]);
    lab.submit("", "true");
    let node = lab.wait_for_first_instance();
    wait_until("its instance to go", || lab.is_destroyed(&node));
    wait_for_output(&mut lab.nodetide(&["events"]), &[&node, lab.words_for_low_memory()]);
}

#[test]
#[ignore = "needs root and Slurm"]
fn the_next_step_of_a_pipeline_gets_the_nodes_of_the_last_even_after_a_restart_during_their_boot() {
    let lab = Lab::start_as_users_do("");
    lab.install("image/nodetide-health-check", &format!("until [ -e {}/boot ]; do sleep 0.2; done", lab.display()));
    let first = lab.submit("--exclusive -a 1-3", "sleep 5");
    lab.submit(&format!("--exclusive -a 1-3 -d aftercorr:{first}"), "sleep 5");
    let overrides = ["LIMITS__MAX_TOTAL_PRICE=0.3", "POLLING__QUEUE=1s", "POLLING__NODES=1s"];
    let mut daemon = lab.daemon(&overrides);
    wait_until("the instances", || lab.bought().len() == 3);
    daemon.end_with(Signal::KILL);
    let _daemon = lab.daemon(&overrides);
    lab.sh("touch ../boot");
    lab.wait_for_empty_queue();
    assert_eq!(lab.bought(), ["small"; 3]);
}
