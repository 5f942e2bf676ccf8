//! `check --launch`, whose node joins the real control plane.

use crate::lab::Lab;
use crate::support::{assert_has, fails, succeeds};

#[test]
#[ignore = "needs a Kubernetes control plane"]
fn a_trial_node_joins_under_its_clouds_name_and_leaves_nothing() {
    let lab = Lab::new();
    let report = succeeds(lab.command("check", &[]).arg("--launch"));
    assert_has(&report, &["buying one small", "it has joined the cluster", "no instance and no node is left"]);
    assert_eq!((lab.cloud.books().instances.len(), lab.node_names().len()), (0, 0));
    lab.wait_for_empty_pool();
    assert_eq!(lab.cloud.bought(), ["small"]);
}

#[test]
#[ignore = "needs a Kubernetes control plane"]
fn a_trial_node_that_lacks_its_gpus_fails_with_the_cause_and_leaves_nothing() {
    let lab = Lab::new();
    lab.cloud.books().allocatable.insert("nvidia.com/gpu", "0");
    let mut check = lab.command("check", &["SCALING__BOOT_TIMEOUT=8s"]);
    assert_has(&fails(check.args(["--launch", "--size=gpu"])), &["did not join within 8s: it offers 0 of its 4 GPUs"]);
    assert_eq!((lab.cloud.books().instances.len(), lab.node_names().len()), (0, 0));
}

#[test]
#[ignore = "needs a Kubernetes control plane"]
fn no_trial_runs_while_a_daemon_elsewhere_holds_the_lease() {
    let lab = Lab::new();
    let _daemon = lab.start(&["STATE_DIR=elsewhere"]);
    assert_has(&fails(lab.command("check", &[]).arg("--launch")), &["Lease"]);
    assert_eq!(lab.cloud.bought().len(), 0);
}
