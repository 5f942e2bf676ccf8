//! The dashboard, in Chromium, over a real Slurm.

#[path = "../web/browser.rs"]
mod browser;

use crate::lab::Lab;

#[test]
#[ignore = "needs root, Slurm and Chromium"]
fn the_dashboard_shows_a_real_job_with_its_cost_and_one_that_can_never_run() {
    let lab = Lab::start("");
    let daemon = lab.daemon(&["LIMITS__MAX_NODES=1"]);
    lab.submit("-c 1", "sleep 600");
    lab.submit("-N 2", "true");
    browser::browse("slurm", &format!("http://{}/", daemon.address()), &lab, |action| panic!("cannot {action}"));
}
