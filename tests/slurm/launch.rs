//! `check --launch`, with the real boot script.

use crate::lab::Lab;
use crate::support::{assert_has, succeeds};

#[track_caller]
fn assert_one_node_came_and_went(lab: &Lab, size: &str) {
    assert_eq!((lab.bought(), lab.cloud_log().len()), (vec![size.to_owned()], 2));
    assert_eq!(lab.sh("sinfo -h -N"), "");
}

#[test]
#[ignore = "needs root and Slurm"]
fn a_trial_node_joins_takes_no_job_and_leaves_nothing() {
    let lab = Lab::start("");
    let job = lab.submit("-G1", "true");
    let said = succeeds(&mut lab.nodetide(&["check", "--launch", "--size", "gpu"]));
    assert_has(&said, &["it has joined the cluster, with 16 CPUs", "4 GPUs", "no instance and no node is left"]);
    assert_one_node_came_and_went(&lab, "gpu");
    assert_eq!([lab.job(&job, "State"), lab.job(&job, "RestartCnt")], ["PENDING", "0"]);
}

#[test]
#[ignore = "needs root and Slurm"]
fn a_trial_node_that_slurm_refuses_fails_the_check_in_slurms_words_and_leaves_nothing() {
    let lab = Lab::start("");
    lab.overstate_memory();
    let output = lab.nodetide(&["check", "--launch"]).output().unwrap();
    let said = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
    assert!(!output.status.success(), "{said}");
    assert_has(&said, &["the scheduler finds it faulty", lab.words_for_low_memory()]);
    assert_one_node_came_and_went(&lab, "fleeting");
}
