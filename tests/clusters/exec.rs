//! The exec driver, on a small scheduler that follows docs/exec.md. The protocol has no verb for evicting.

use std::fs;
use std::process::Command;
use std::rc::Rc;
use std::time::Duration;

use nodetide_drivers::exec::{ExecCluster, ExecSettings};
use nodetide_pool::Cluster;
use tempfile::TempDir;

use crate::conformance::{NODE_CPUS, Subject, cluster_conformance};
use crate::support::succeeds;

struct Scheduler(TempDir);

impl Scheduler {
    fn tell(&self, words: &[&str]) {
        succeeds(Command::new("sh").arg("scheduler.sh").args(words).current_dir(&self.0));
    }
}

impl Subject for Scheduler {
    fn start() -> Self {
        let folder = TempDir::new().unwrap();
        fs::write(folder.path().join("scheduler.sh"), include_str!("scheduler.sh")).unwrap();
        Self(folder)
    }

    fn driver(&self) -> Rc<dyn Cluster> {
        Rc::new(ExecCluster::new(ExecSettings {
            program: "sh".into(),
            arguments: vec!["scheduler.sh".into()],
            folder: self.0.path().into(),
            timeout: Duration::from_secs(90),
        }))
    }

    fn boot(&self, name: &str) {
        self.tell(&["boot", name, &NODE_CPUS.to_string()]);
    }

    fn unplug(&self, name: &str) {
        self.tell(&["unplug", name]);
    }

    fn submit(&self, cpus: u32) {
        self.tell(&["submit", &cpus.to_string()]);
    }

    fn finish(&self) {
        self.tell(&["finish"]);
    }

    fn hold(&self, name: &str, reason: &str) {
        self.tell(&["hold", name, reason]);
    }
}

cluster_conformance!(Scheduler, an_admins_drain_is_left_alone);
