//! The driver by itself, under the suite that every cluster driver must pass.

use std::rc::Rc;

use nodetide_drivers::clusters::kubernetes::{KubernetesCluster, KubernetesSettings};
use nodetide_planner::{Resources, Size};
use nodetide_pool::Cluster;
use serde_json::json;

use crate::conformance::{NODE_CPUS, Subject, cluster_conformance};
use crate::lab::api::{NODES, pod};
use crate::lab::{JOBS, Lab, cloud};

impl Subject for Lab {
    fn start() -> Self {
        Self::new()
    }

    fn driver(&self) -> Rc<dyn Cluster> {
        let settings = KubernetesSettings { kubeconfig: Some(self.kubeconfig()), ..KubernetesSettings::default() };
        let size = Size { capacity: Resources { pods: 110, ..Resources::new(NODE_CPUS, 4096, 0) }, ..Size::default() };
        Rc::new(KubernetesCluster::new(settings, "lab", &[size], &[]))
    }

    fn boot(&self, name: &str) {
        let mut node = cloud::plain_node(name, NODE_CPUS);
        node["metadata"]["labels"]["nodetide/pool"] = json!("lab");
        node["status"]["allocatable"]["cpu"] = json!(NODE_CPUS.to_string());
        self.api.create(NODES, &node);
    }

    /// No kubelet runs that could be stopped.
    fn unplug(&self, _: &str) {}

    fn submit(&self, cpus: u32) {
        let mut spec = pod("", json!({ "cpu": cpus.to_string(), "memory": "64Mi" }))["spec"].take();
        spec["activeDeadlineSeconds"] = json!(3600);
        self.api
            .create(JOBS, &json!({ "metadata": { "generateName": "job-" }, "spec": { "template": { "spec": spec } } }));
    }

    fn finish(&self) {
        self.api.finish(&self.api.bound());
    }

    fn hold(&self, name: &str, _: &str) {
        self.api.cordon_as_a_person(name, true);
    }

    fn tick(&self) {
        self.api.play_kubelets();
    }
}

cluster_conformance!(
    #[ignore = "needs a Kubernetes control plane"]
    Lab,
    an_admins_drain_is_left_alone,
    evicted_jobs_wait_again
);
