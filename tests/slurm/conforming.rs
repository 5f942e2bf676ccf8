//! The conformance suite for cluster drivers, on a real Slurm.

use std::rc::Rc;

use nodetide_pool::Cluster;

use crate::conformance::{Subject, cluster_conformance};
use crate::lab::{Lab, UNTIL_GO};

struct Slurm(Lab);

impl Subject for Slurm {
    fn start() -> Self {
        Self(Lab::start(""))
    }

    fn driver(&self) -> Rc<dyn Cluster> {
        Rc::new(self.0.driver())
    }

    fn boot(&self, name: &str) {
        self.0.boot(name, "small");
    }

    fn unplug(&self, name: &str) {
        self.0.control("unplug", &[name]);
    }

    fn submit(&self, cpus: u32) {
        self.0.submit(&format!("-c{cpus} --mem=300 -t 10 -A vision"), UNTIL_GO);
    }

    fn finish(&self) {
        self.0.sh("touch go");
    }

    fn hold(&self, name: &str, reason: &str) {
        self.0.sh(&format!("scontrol update nodename={name} state=drain reason='{reason}'"));
    }
}

cluster_conformance!(
    #[ignore = "needs root and Slurm"]
    Slurm,
    an_admins_drain_is_left_alone,
    evicted_jobs_wait_again
);
