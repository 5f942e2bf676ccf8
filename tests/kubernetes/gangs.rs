//! Pods that are of use only together. The operators do not run: the tests make the objects that they would.

use reqwest::Method;
use serde_json::{Value, json};

use crate::lab::api::{POD_TEMPLATES, PODS, name, pod, pods};
use crate::lab::{JOB_SETS, JOBS, Lab, PYTORCH_JOBS, REQUESTS, VOLCANO_GROUPS};
use crate::support::{wait_for, wait_until};

/// `template` has the spec of its pods.
fn submit_job(lab: &Lab, name: &str, pods: u32, template: &Value) {
    let template = json!({ "spec": template["spec"] });
    let spec = json!({ "completionMode": "Indexed", "parallelism": pods, "completions": pods, "template": template });
    let metadata = json!({ "name": name, "labels": { "nodetide/all-or-nothing": "true" } });
    lab.api.create(JOBS, &json!({ "metadata": metadata, "spec": spec }));
}

fn create(lab: &Lab, path: &str, kind: &str, name: &str, spec: Value) -> Value {
    let api_version = path["/apis/".len()..].split("/namespaces").next();
    lab.api
        .create(path, &json!({ "apiVersion": api_version, "kind": kind, "metadata": { "name": name }, "spec": spec }))
}

fn condition(lab: &Lab, request: &str, kind: &str) -> Value {
    let conditions = lab.api.get(&format!("{REQUESTS}/{request}"))["status"]["conditions"].take();
    conditions.as_array().into_iter().flatten().find(|condition| condition["type"] == kind).cloned().unwrap_or_default()
}

#[test]
#[ignore = "needs a Kubernetes control plane"]
fn an_all_or_nothing_job_gets_all_its_nodes_or_none_also_while_it_is_deleted() {
    let lab = Lab::new();
    let _daemon = lab.start(&["LIMITS__MAX_NODES=3"]);
    let template = pod("", json!({ "cpu": "3900m" }));
    submit_job(&lab, "deleted", 13, &template);
    lab.wait_for_event("deleted", "max_nodes = 3 does not allow");
    // No garbage collector runs, so its pods stay for as long as a slow one would leave them.
    lab.api.call(Method::DELETE, &format!("{JOBS}/deleted"), &json!({ "propagationPolicy": "Background" }));

    submit_job(&lab, "too-wide", 13, &template);
    lab.wait_for_event("too-wide", "max_nodes = 3 does not allow");
    assert_eq!(lab.cloud.bought().len(), 0);
    lab.api
        .list(PODS)
        .iter()
        .map(name)
        .filter(|pod| pod.starts_with("deleted"))
        .for_each(|pod| lab.api.delete_pod(pod));
    lab.api.patch(&format!("{JOBS}/too-wide"), &json!({ "spec": { "parallelism": 10 } }));
    lab.wait_for_bound(10);
    let zones = lab.cloud.zones_bought();
    assert_eq!((zones.len(), &zones[0]), (3, &zones[2]));
}

#[test]
#[ignore = "needs a Kubernetes control plane"]
fn two_gated_gangs_under_a_cap_start_one_after_the_other() {
    let lab = Lab::new();
    let _daemon = lab.start(&["LIMITS__MAX_NODES=3"]);
    let mut template = pod("", json!({ "cpu": "15" }));
    template["spec"]["schedulingGates"] = json!([{ "name": "nodetide/gang" }]);
    ["a", "b"].into_iter().for_each(|job| submit_job(&lab, job, 2, &template));
    let job_of = |pod: &Value| pod["metadata"]["labels"]["job-name"].clone();
    for is_first in [true, false] {
        let running = lab.wait_for_bound(2);
        assert_eq!(job_of(&running[0]), job_of(&running[1]));
        assert!(!is_first || lab.cloud.bought().len() == 2, "a node was bought for the gang that has to wait");
        lab.api.finish(&running);
    }
    lab.wait_for_empty_pool();
}

#[test]
#[ignore = "needs a Kubernetes control plane"]
fn a_provisioning_request_is_answered_once_all_its_nodes_are_ready() {
    let lab = Lab::new();
    lab.cloud.books().is_slow = true;
    let _daemon = lab.start(&["LIMITS__MAX_NODES=3"]);
    let template = json!({ "spec": pod("", json!({ "cpu": "15" }))["spec"] });
    lab.api.create(POD_TEMPLATES, &json!({ "metadata": { "name": "main" }, "template": template }));
    for (name, count) in [("first", 2), ("second", 2), ("too-wide", 4)] {
        let spec = json!({
            "provisioningClassName": "best-effort-atomic-scale-up.autoscaling.x-k8s.io",
            "podSets": [{ "count": count, "podTemplateRef": { "name": "main" } }],
        });
        create(&lab, REQUESTS, "ProvisioningRequest", name, spec);
    }
    let holds = |request, kind| condition(&lab, request, kind)["status"] == "True";
    wait_until("the widest to fail", || holds("too-wide", "Failed"));
    wait_until("the first to boot", || condition(&lab, "first", "Provisioned")["message"] == "its nodes are booting");
    lab.cloud.books().is_slow = false;
    for request in ["first", "second"] {
        wait_until("it to be provisioned", || holds(request, "Provisioned"));
        assert!(request == "second" || (lab.node_names().len() == 2 && !holds("second", "Provisioned")));
        lab.api.submit(pods(request, 2, "15").map(|mut pod| {
            pod["metadata"]["annotations"] = json!({ "autoscaling.x-k8s.io/consume-provisioning-request": request });
            pod
        }));
        let running = lab.wait_for_bound(2);
        wait_until("its booking to end", || holds(request, "BookingExpired"));
        lab.api.finish(&running);
    }
    lab.wait_for_empty_pool();
}

#[test]
#[ignore = "needs a Kubernetes control plane"]
fn a_volcano_gang_of_which_one_pod_is_schedulable_gets_both_nodes() {
    let lab = Lab::new();
    let _daemon = lab.start(&[]);
    create(&lab, VOLCANO_GROUPS, "PodGroup", "g", json!({ "minMember": 2 }));
    for (mut pod, reason) in pods("member", 2, "15").zip(["Schedulable", "Unschedulable"]) {
        pod["metadata"]["annotations"] = json!({ "scheduling.k8s.io/group-name": "g" });
        pod["spec"]["schedulerName"] = json!("volcano");
        lab.api.create(PODS, &pod);
        let condition = json!({ "type": "PodScheduled", "status": "False", "reason": reason });
        lab.api.patch(&format!("{PODS}/{}/status", name(&pod)), &json!({ "status": { "conditions": [condition] } }));
    }
    wait_for("two nodes at once", || (lab.node_names().len() == 2).then_some(()));
    assert_eq!(lab.cloud.bought(), ["large"; 2]);
}

#[test]
#[ignore = "needs a Kubernetes control plane"]
fn a_job_set_or_a_pytorch_job_past_the_cap_gets_no_node() {
    let lab = Lab::new();
    let _daemon = lab.start(&["LIMITS__MAX_NODES=3"]);
    let roles = json!({ "pytorchReplicaSpecs": { "Master": { "replicas": 1 }, "Worker": { "replicas": 3 } } });
    let uid = create(&lab, PYTORCH_JOBS, "PyTorchJob", "torch", roles)["metadata"]["uid"].take();
    let owner = json!({ "apiVersion": "kubeflow.org/v1", "kind": "PyTorchJob", "name": "torch", "uid": uid, "controller": true });
    let jobs = json!({ "replicatedJobs": [{ "replicas": 2, "template": { "spec": { "parallelism": 2 } } }] });
    create(&lab, JOB_SETS, "JobSet", "set", jobs);
    for (gang, key, value) in [
        ("torch", "ownerReferences", json!([owner])),
        ("set", "labels", json!({ "jobset.sigs.k8s.io/jobset-name": "set" })),
    ] {
        lab.api.submit(pods(gang, 4, "15").map(|mut pod| {
            pod["metadata"][key] = value.clone();
            pod
        }));
        lab.wait_for_event(gang, "max_nodes = 3 does not allow");
    }
    assert_eq!(lab.cloud.bought().len(), 0);
}
