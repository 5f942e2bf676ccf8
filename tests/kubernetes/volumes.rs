//! Pods with volumes get a node where their volumes are, once the scheduler can use these.

use serde_json::{Value, json};

use crate::lab::Lab;
use crate::lab::api::*;
use crate::lab::cloud::ZONE;
use crate::support::wait_until;

/// With a claim of its own name.
fn mounting(lab: &Lab, pod: Value, mut claim: Value) -> Value {
    (claim["accessModes"], claim["resources"]) =
        (json!(["ReadWriteOnce"]), json!({ "requests": { "storage": "1Gi" } }));
    lab.api.create(CLAIMS, &json!({ "metadata": { "name": name(&pod) }, "spec": claim }));
    let claim = name(&pod).to_owned();
    using_claim(pod, &claim)
}

fn disk(name: &str, zone: &str) -> Value {
    let spec = json!({
        "capacity": { "storage": "1Gi" }, "accessModes": ["ReadWriteOnce"],
        "csi": { "driver": "disks.lab.invalid", "volumeHandle": name },
        "nodeAffinity": { "required": nodes_where(ZONE, "In", &[zone]) },
    });
    json!({ "metadata": { "name": name }, "spec": spec })
}

fn claiming_its_disk(lab: &Lab, pod: Value) -> Value {
    let claim = json!({ "volumeName": name(&pod), "storageClassName": "" });
    mounting(lab, pod, claim)
}

fn with_disk_in(lab: &Lab, zone: &str, pod: Value) -> Value {
    lab.api.create(VOLUMES, &disk(name(&pod), zone));
    claiming_its_disk(lab, pod)
}

/// Its volumes are made where the scheduler puts their first pod, in one of `zones`.
fn create_class(lab: &Lab, zones: &[&str]) {
    let class = json!({
        "metadata": { "name": "disks" }, "provisioner": "disks.lab.invalid", "volumeBindingMode": "WaitForFirstConsumer",
        "allowedTopologies": [{ "matchLabelExpressions": [{ "key": ZONE, "values": zones }] }],
    });
    lab.api.create(STORAGE_CLASSES, &class);
}

/// Plays the storage driver until `count` pods are bound: each claim whose pod has been given a node gets a disk there.
fn provision_until_bound(lab: &Lab, count: usize) {
    wait_until(&format!("{count} bound pods"), || {
        let volumes = lab.api.list(VOLUMES);
        for claim in lab.api.list(CLAIMS).iter().filter(|claim| volumes.iter().all(|made| name(made) != name(claim))) {
            let Some(node) = claim["metadata"]["annotations"]["volume.kubernetes.io/selected-node"].as_str() else {
                continue;
            };
            let node = lab.api.get(&format!("{NODES}/{node}"));
            let mut disk = disk(name(claim), node["metadata"]["labels"][ZONE].as_str().unwrap());
            disk["spec"]["storageClassName"] = json!("disks");
            disk["spec"]["claimRef"] =
                json!({ "namespace": "default", "name": name(claim), "uid": claim["metadata"]["uid"] });
            lab.api.create(VOLUMES, &disk);
        }
        lab.api.bound().len() == count
    });
}

fn using_claim(pod: Value, claim: &str) -> Value {
    with(pod, "volumes", json!([{ "name": "data", "persistentVolumeClaim": { "claimName": claim } }]))
}

#[test]
#[ignore = "needs a Kubernetes control plane"]
fn selectors_volumes_and_storage_classes_choose_the_zone() {
    let lab = Lab::new();
    let _daemon = lab.start(&[]);
    let big = |name| pod(name, json!({ "cpu": "1500m" }));
    let picky = requiring(big("picky"), nodes_where(ZONE, "NotIn", &["a", "b"]));
    lab.api.submit([picky, with_disk_in(&lab, "b", big("second-step"))]);
    lab.wait_for_bound(2);
    assert_eq!(lab.cloud.zones_bought(), ["b", "c"]);

    create_class(&lab, &["b"]);
    lab.api.submit([mounting(&lab, big("first-step"), json!({ "storageClassName": "disks" }))]);
    provision_until_bound(&lab, 3);
    lab.run_to_the_end(3);
    assert_eq!(lab.cloud.zones_bought(), ["b", "b", "c"]);
}

#[test]
#[ignore = "needs a Kubernetes control plane"]
fn pods_past_the_attach_limit_get_further_nodes() {
    let lab = Lab::new();
    lab.cloud.books().attach_limit = Some(3);
    let _daemon = lab.start(&[]);
    let pods: Vec<_> = pods("writer", 9, "100m").map(|pod| with_disk_in(&lab, "a", pod)).collect();
    wait_until("the claims to be bound", || {
        lab.api.list(CLAIMS).iter().all(|claim| claim["status"]["phase"] == "Bound")
    });
    lab.api.submit(pods);
    lab.api.finish(&lab.wait_for_bound(9));
    lab.wait_for_empty_pool();
    assert_eq!(lab.cloud.bought(), ["small"; 3]);
}

/// With no node in the cluster, the scheduler says only that there is none.
#[test]
#[ignore = "needs a Kubernetes control plane"]
fn a_pod_gets_no_node_until_its_claim_is_bound() {
    let lab = Lab::new();
    let _daemon = lab.start(&[]);
    lab.api.create(VOLUMES, &disk("early", "b"));
    let volume = format!("{VOLUMES}/early");
    lab.api.patch(&volume, &json!({ "spec": { "storageClassName": "another" } }));
    lab.api.submit([claiming_its_disk(&lab, pod("early", json!({ "cpu": "1" })))]);
    lab.wait_for_event("early", "its volume claim default/early is not bound yet");
    assert_eq!(lab.cloud.bought().len(), 0);
    lab.api.patch(&volume, &json!({ "spec": { "storageClassName": null } }));
    lab.api.finish(&lab.wait_for_bound(1));
    lab.wait_for_empty_pool();
    assert_eq!(lab.cloud.zones_bought(), ["b"]);
}

#[test]
#[ignore = "needs a Kubernetes control plane"]
fn the_second_step_of_a_workflow_follows_the_volume_that_its_first_step_left() {
    let lab = Lab::new();
    let _daemon = lab.start(&[]);
    create_class(&lab, &["a", "b", "c"]);
    let first = with(pod("first-step", json!({ "cpu": "1" })), "nodeSelector", json!({ ZONE: "c" }));
    lab.api.submit([mounting(&lab, first, json!({ "storageClassName": "disks" }))]);
    provision_until_bound(&lab, 1);
    lab.run_to_the_end(1);
    lab.api.submit([using_claim(pod("second-step", json!({ "cpu": "1" })), "first-step")]);
    lab.run_to_the_end(1);
    assert_eq!(lab.cloud.zones_bought(), ["c", "c"]);
}

/// Spark's driver makes each executor's claim after its pod.
#[test]
#[ignore = "needs a Kubernetes control plane"]
fn executors_whose_claims_come_after_them_share_one_node() {
    let lab = Lab::new();
    create_class(&lab, &["a", "b", "c"]);
    let executors: Vec<_> = pods("executor", 10, "100m").collect();
    let _daemon = lab.start_with_waiting(executors.iter().map(|pod| using_claim(pod.clone(), name(pod))));
    lab.wait_for_event("executor-9", "volume claim default/executor-9 is missing");
    assert_eq!(lab.cloud.bought().len(), 0);
    executors.into_iter().for_each(|pod| drop(mounting(&lab, pod, json!({ "storageClassName": "disks" }))));
    provision_until_bound(&lab, 10);
    assert_eq!(lab.run_to_the_end(10), ["small"]);
}

#[test]
#[ignore = "needs a Kubernetes control plane"]
fn a_generic_ephemeral_volume_gets_a_node_in_a_zone_of_its_class() {
    let lab = Lab::new();
    let _daemon = lab.start(&[]);
    create_class(&lab, &["b"]);
    let claim = json!({
        "storageClassName": "disks", "accessModes": ["ReadWriteOnce"], "resources": { "requests": { "storage": "1Gi" } },
    });
    let volumes = json!([{ "name": "scratch", "ephemeral": { "volumeClaimTemplate": { "spec": claim } } }]);
    lab.api.submit([with(pod("task", json!({ "cpu": "1" })), "volumes", volumes)]);
    provision_until_bound(&lab, 1);
    lab.run_to_the_end(1);
    assert_eq!(lab.cloud.zones_bought(), ["b"]);
}

/// As Nextflow's tasks do.
#[test]
#[ignore = "needs a Kubernetes control plane"]
fn tasks_of_whole_cpus_that_share_a_file_system_get_no_node_that_runs_nothing() {
    let lab = Lab::new();
    let (modes, size) = (json!(["ReadWriteMany"]), json!({ "storage": "1Gi" }));
    let share = json!({ "capacity": size, "accessModes": modes, "csi": { "driver": "files.lab.invalid", "volumeHandle": "work" } });
    lab.api.create(VOLUMES, &json!({ "metadata": { "name": "work" }, "spec": share }));
    let claim = json!({ "accessModes": modes, "resources": { "requests": size } });
    lab.api.create(CLAIMS, &json!({ "metadata": { "name": "work" }, "spec": claim }));
    let _daemon = lab.start_with_waiting(pods("task", 6, "2").map(|pod| using_claim(pod, "work")));
    assert_eq!(lab.run_to_the_end(6), ["large"]);
}
