//! Nodes that die under their jobs, and a cloud that only says so.

use std::fs;
use std::time::{Duration, Instant};

use crate::lab::{BEGIN, Lab, UNTIL_GO, UNTIL_REQUEUED};
use crate::support::{Daemon, succeeds, wait_until};

/// Slurm by itself would notice no dead node while a test lasts.
const SLOW_SLURM: &str = "SlurmdTimeout=3600\n";

/// Starts so many jobs, each on a node of its own, and returns each with its node.
fn start_jobs<const N: usize>(lab: &Lab, options: &str, script: &str) -> [(String, String); N] {
    let jobs = [(); N].map(|()| lab.submit(&format!("--exclusive {options}"), &format!("{BEGIN}; {script}")));
    lab.wait_for_begun(N);
    jobs.map(|job| (job.clone(), lab.job(&job, "NodeList")))
}

fn drain(lab: &Lab, node: &str) {
    succeeds(&mut lab.nodetide(&["node", "drain", node]));
    wait_until("the drain", || lab.sh(&format!("sinfo -h -n {node} -p cloud -o %T")) == "draining");
}

fn has_alert(daemon: &Daemon, kind: &str) -> bool {
    daemon.status()["alerts"].as_array().unwrap().iter().any(|alert| alert["alert"] == kind)
}

#[test]
#[ignore = "needs root and Slurm"]
fn the_job_of_an_instance_that_the_cloud_took_or_stopped_runs_again() {
    let lab = Lab::start(SLOW_SLURM);
    let _daemon = lab.daemon(&["POLLING__CLOUD=2s"]);
    let [(first, taken), (second, stopped)] = start_jobs(&lab, "", UNTIL_REQUEUED);
    drain(&lab, &stopped);
    lab.reclaim(&taken);
    lab.stop_instance(&stopped);
    [first, second].iter().for_each(|job| lab.wait_for_job(job, "COMPLETED"));
    lab.wait_for_empty_pool();
}

#[test]
#[ignore = "needs root and Slurm"]
fn a_cloud_that_wrongly_denies_its_instances_costs_no_job_and_lifts_no_drain() {
    let lab = Lab::start(SLOW_SLURM);
    let daemon = lab.daemon(&["POLLING__CLOUD=2s"]);
    let jobs @ [_, (_, ours), (_, admins)] = &start_jobs(&lab, "", UNTIL_GO);
    drain(&lab, ours);
    lab.sh(&format!("scontrol update nodename={admins} state=drain reason=debugging"));
    fs::write(lab.join("list-nothing"), "").unwrap();
    wait_until("the alert", || has_alert(&daemon, "instance_missing"));

    // For longer than a node has to answer its ping.
    let denied = Instant::now();
    wait_until("the time to pass", || denied.elapsed() > Duration::from_secs(45));
    assert_eq!(lab.sh("sinfo -h -N -p cloud -o %T | sort | xargs"), "allocated draining draining");
    assert_eq!(lab.sh(&format!("sinfo -h -n {admins} -p cloud -o %E")), "debugging");
    fs::remove_file(lab.join("list-nothing")).unwrap();
    wait_until("the alert to clear", || !has_alert(&daemon, "instance_missing"));
    lab.sh("touch go");
    for (job, _) in jobs {
        lab.wait_for_job(job, "COMPLETED");
        assert_eq!(lab.job(job, "RestartCnt"), "0");
    }
    assert_eq!(lab.bought().len(), 3);
}

#[test]
#[ignore = "needs root and Slurm"]
fn a_node_that_an_admin_drains_and_then_terminates_is_forgotten() {
    let lab = Lab::start("SlurmdTimeout=30\n");
    let daemon = lab.daemon(&["POLLING__CLOUD=2s"]);
    let [(job, node)] = start_jobs(&lab, "", UNTIL_GO);
    lab.sh(&format!("scontrol update nodename={node} state=drain reason=broken; touch go"));
    lab.wait_for_job(&job, "COMPLETED");
    lab.reclaim(&node);
    lab.wait_for_empty_pool();
    wait_until("the alert to clear", || !has_alert(&daemon, "instance_missing"));
}

#[test]
#[ignore = "needs root and Slurm"]
fn one_dead_slurmd_of_two_loses_its_instance_and_is_no_mass_outage() {
    let lab = Lab::start("SlurmdTimeout=45\n");
    let daemon = lab.daemon(&["SCALING__DOWN_TIMEOUT=3s"]);
    let [(lost, dead), (spared, _)] = start_jobs(&lab, "", UNTIL_REQUEUED);
    lab.control("unplug", &[&dead]);
    wait_until("its instance to go", || lab.is_destroyed(&dead));
    wait_until("its job to be requeued", || lab.job(&lost, "RestartCnt") == "1");
    assert_eq!([lab.job(&spared, "State"), lab.job(&spared, "RestartCnt")], ["RUNNING", "0"]);
    assert!(!daemon.log().contains("down together"));
}

#[test]
#[ignore = "needs root and Slurm"]
fn a_spot_nodes_notice_of_eviction_moves_its_job_to_a_new_node() {
    let lab = Lab::start("");
    let _daemon = lab.daemon(&[]);
    let [(job, node)] = start_jobs(&lab, "-p cloud-spot", UNTIL_REQUEUED);
    lab.sh(&format!("scontrol update nodename={node} state=drain reason={}", nodetide_pool::EVICTION_NOTICE));
    lab.wait_for_job(&job, "COMPLETED");
    assert_ne!(lab.job(&job, "NodeList"), node);
    lab.wait_for_empty_pool();
}
