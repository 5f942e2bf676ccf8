//! Pods that are of use only together. The operators do not run: the tests make the objects that they would.

use reqwest::Method;
use serde_json::{Value, json};

use crate::lab::api::*;
use crate::lab::cloud::{ZONE, plain_node};
use crate::lab::{COSCHEDULING_GROUPS, JOB_SETS, JOBS, KUBEFLOW_JOBS, Lab, PYTORCH_JOBS, REQUESTS, VOLCANO_GROUPS};
use crate::support::{Signal, assert_has, wait_for, wait_until};

/// `template` has the spec of its pods.
fn submit_job(lab: &Lab, name: &str, pods: u32, template: &Value) {
    let template = json!({ "spec": template["spec"] });
    let spec = json!({ "completionMode": "Indexed", "parallelism": pods, "completions": pods, "template": template });
    let metadata = json!({ "name": name, "labels": { "nodetide/all-or-nothing": "true" } });
    lab.api.create(JOBS, &json!({ "metadata": metadata, "spec": spec }));
}

fn create(lab: &Lab, path: &str, kind: &str, name: &str, spec: Value) -> Value {
    let api_version = path["/apis/".len()..].split("/namespaces").next();
    let object = json!({ "apiVersion": api_version, "kind": kind, "metadata": { "name": name }, "spec": spec });
    lab.api.create(&format!("{path}?fieldValidation=Strict"), &object)
}

/// With the verdict that Volcano would give it.
fn submit_to_volcano(lab: &Lab, pod: Value, reason: &str) {
    let pod = lab.api.create(PODS, &with(pod, "schedulerName", json!("volcano")));
    let condition = json!({ "type": "PodScheduled", "status": "False", "reason": reason });
    lab.api.patch(&format!("{PODS}/{}/status", name(&pod)), &json!({ "status": { "conditions": [condition] } }));
}

fn in_job_set(mut pod: Value, name: &str) -> Value {
    pod["metadata"]["labels"]["jobset.sigs.k8s.io/jobset-name"] = json!(name);
    pod
}

fn job_set(jobs: u32, pods: u32) -> Value {
    let job = json!({ "spec": { "parallelism": pods, "completions": pods, "template": {} } });
    json!({ "replicatedJobs": [{ "name": "workers", "replicas": jobs, "template": job }] })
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
fn two_gangs_under_a_cap_start_one_after_the_other() {
    for (cap, is_gated_by_hand) in [(2, false), (3, false), (3, true)] {
        let lab = Lab::new();
        let _daemon = lab.start(&[&format!("LIMITS__MAX_NODES={cap}")]);
        let mut template = pod("", json!({ "cpu": "15" }));
        if is_gated_by_hand {
            template["spec"]["schedulingGates"] = json!([{ "name": "nodetide/gang" }]);
        }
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
}

#[test]
#[ignore = "needs a Kubernetes control plane"]
fn the_chart_gates_only_the_gangs_that_need_it_and_lets_nodetide_change_no_image() {
    let lab = Lab::new();
    let member = in_job_set(pod("member", json!({})), "set");
    let changed = |place: &str, key: &str, value: &str| {
        let mut pod = member.clone();
        pod["metadata"][place][key] = json!(value);
        pod
    };
    for (pod, gates) in [
        (member.clone(), 1),
        (with(member.clone(), "schedulingGates", json!([{ "name": "quota" }])), 2),
        (with(member.clone(), "tolerations", json!([{ "operator": "Exists" }])), 1),
        (with(member.clone(), "tolerations", json!([])), 0),
        (with(member.clone(), "schedulerName", json!("volcano")), 0),
        (with(member.clone(), "nodeName", json!("chosen")), 0),
        (changed("labels", "nodetide/all-or-nothing", "false"), 0),
        (changed("labels", "scheduling.x-k8s.io/pod-group", "g"), 0),
        (changed("annotations", "autoscaling.x-k8s.io/consume-provisioning-request", "r"), 0),
        (pod("plain", json!({})), 0),
    ] {
        let admitted = lab.api.create(&format!("{PODS}?dryRun=All"), &pod);
        assert_eq!(admitted["spec"]["schedulingGates"].as_array().map_or(0, Vec::len), gates, "{pod}");
    }

    lab.api.submit([member]);
    let (daemons, path) = (lab.api_as_the_daemon(), format!("{PODS}/member"));
    let mut containers = lab.api.get(&path)["spec"]["containers"].take();
    containers[0]["image"] = json!("lab.invalid/other");
    let patch = json!({ "spec": { "containers": containers } });
    let refusal = RUNTIME.block_on(daemons.try_call(Method::PATCH, &path, &patch)).unwrap_err();
    assert_has(&refusal, &["nodetide may not change a pod's containers"]);
}

#[test]
#[ignore = "needs a Kubernetes control plane"]
fn a_gang_that_no_size_suits_is_left_to_the_scheduler() {
    let lab = Lab::new();
    let _daemon = lab.start(&[]);
    let mut foreign = plain_node("foreign", 4);
    foreign["metadata"]["labels"]["rack"] = json!("7");
    lab.api.create(NODES, &foreign);
    submit_job(&lab, "racked", 2, &with(pod("", json!({ "cpu": "1" })), "nodeSelector", json!({ "rack": "7" })));
    lab.wait_for_bound(2);
    // Only a refused pod is seen by another autoscaler.
    submit_job(&lab, "vast", 2, &pod("", json!({ "cpu": "100" })));
    wait_until("the scheduler to refuse it", || {
        lab.api.list(PODS).iter().filter(|pod| pod["status"]["conditions"][0]["reason"] == "Unschedulable").count() == 2
    });
    assert_eq!(lab.cloud.bought().len(), 0);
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
        submit_to_volcano(&lab, pod, reason);
    }
    wait_for("two nodes at once", || (lab.node_names().len() == 2).then_some(()));
    assert_eq!(lab.cloud.bought(), ["large"; 2]);
    for (index, node) in lab.node_names().iter().enumerate() {
        let binding = json!({ "metadata": { "name": format!("member-{index}") }, "target": { "name": node } });
        lab.api.create(&format!("{PODS}/member-{index}/binding"), &binding);
    }
    assert_eq!(lab.run_to_the_end(2), ["large"; 2]);
}

/// Volcano calls a pod unschedulable also when its queue is over its quota.
#[test]
#[ignore = "needs a Kubernetes control plane"]
fn a_pod_that_its_scheduler_never_starts_costs_one_node_and_gets_a_reason() {
    let lab = Lab::new();
    let _daemon = lab.start(&["SCALING__STALL_TIMEOUT=2s"]);
    submit_to_volcano(&lab, pod("over-quota", json!({ "cpu": "1" })), "Unschedulable");
    lab.wait_for_event("over-quota", "retried rarely");
    lab.wait_for_empty_pool();
    assert_eq!(lab.cloud.bought(), ["small"]);
}

#[test]
#[ignore = "needs a Kubernetes control plane"]
fn a_job_set_and_a_pytorch_job_get_no_node_past_the_cap_and_take_turns_within_it() {
    let lab = Lab::new();
    let mut daemon = lab.start(&["LIMITS__MAX_NODES=3"]);
    let roles = json!({ "pytorchReplicaSpecs": { "Master": { "replicas": 1 }, "Worker": { "replicas": 3 } } });
    let uid = create(&lab, PYTORCH_JOBS, "PyTorchJob", "torch", roles)["metadata"]["uid"].take();
    let owner = json!({ "apiVersion": "kubeflow.org/v1", "kind": "PyTorchJob", "name": "torch", "uid": uid, "controller": true });
    create(&lab, JOB_SETS, "JobSet", "set", job_set(2, 2));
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

    assert!(daemon.end_with(Signal::TERM).success());
    let _daemon = lab.start(&["LIMITS__MAX_NODES=5"]);
    for _ in ["torch", "set"] {
        let running = lab.wait_for_bound(4);
        assert!(running.iter().all(|pod| name(pod)[..3] == name(&running[0])[..3]), "both have half started");
        lab.api.finish(&running);
    }
    lab.wait_for_empty_pool();
}

#[test]
#[ignore = "needs a Kubernetes control plane"]
fn each_kind_of_kubeflow_job_and_a_coscheduling_group_is_one_gang_of_the_size_that_it_states() {
    let lab = Lab::new();
    let _daemon = lab.start(&["LIMITS__MAX_NODES=1"]);
    let expect = |gang: &str, key: &str, value: Value| {
        lab.api.submit(pods(gang, 3, "15").map(|mut pod| {
            pod["metadata"][key] = value.clone();
            pod
        }));
        lab.wait_for_event(gang, "it needs 3 nodes");
    };
    for (path, kind, roles) in KUBEFLOW_JOBS {
        let (gang, spec) = (kind.to_lowercase(), json!({ roles: { "Worker": { "replicas": 3 } } }));
        let uid = create(&lab, path, kind, &gang, spec)["metadata"]["uid"].take();
        let owner =
            json!({ "apiVersion": "kubeflow.org/v1", "kind": kind, "name": gang, "uid": uid, "controller": true });
        expect(&gang, "ownerReferences", json!([owner]));
    }
    create(&lab, COSCHEDULING_GROUPS, "PodGroup", "group", json!({ "minMember": 3 }));
    expect("group", "labels", json!({ "scheduling.x-k8s.io/pod-group": "group" }));
    assert_eq!(lab.cloud.bought().len(), 0);
}

/// JobSet gives each Job's first pod these rules, and creates its other pods once that one has a node.
fn exclusive_leader(set: &str, job: &str, key: &str) -> Value {
    const JOB_KEY: &str = "jobset.sigs.k8s.io/job-key";
    let term = |expressions| {
        let term = json!({ "labelSelector": { "matchExpressions": expressions }, "topologyKey": key, "namespaceSelector": {} });
        json!({ "requiredDuringSchedulingIgnoredDuringExecution": [term] })
    };
    let of_job = |operator| json!({ "key": JOB_KEY, "operator": operator, "values": [job] });
    let others = json!([{ "key": JOB_KEY, "operator": "Exists" }, of_job("NotIn")]);
    let mut pod = in_job_set(pod(job, json!({ "cpu": "1500m" })), set);
    pod["metadata"]["labels"][JOB_KEY] = json!(job);
    with(pod, "affinity", json!({ "podAffinity": term(json!([of_job("In")])), "podAntiAffinity": term(others) }))
}

#[test]
#[ignore = "needs a Kubernetes control plane"]
fn a_job_set_with_exclusive_placement_gets_a_zone_for_each_job_and_by_another_key_a_reason() {
    let lab = Lab::new();
    let _daemon = lab.start(&[]);
    for (set, key) in [("by-rack", "rack"), ("by-zone", ZONE)] {
        create(&lab, JOB_SETS, "JobSet", set, job_set(2, 2));
        let annotations = json!({ "alpha.jobset.sigs.k8s.io/exclusive-topology": key });
        lab.api.patch(&format!("{JOB_SETS}/{set}"), &json!({ "metadata": { "annotations": annotations } }));
        lab.api.submit([0, 1].map(|job| exclusive_leader(set, &format!("{set}-{job}"), key)));
    }
    lab.wait_for_event("by-rack", "by rack");
    for leader in lab.wait_for_bound(2) {
        let zone = lab.api.get(&format!("{NODES}/{}", node_of(&leader)))["metadata"]["labels"][ZONE].take();
        let mut follower = pod(&format!("{}-follower", name(&leader)), json!({ "cpu": "1500m" }));
        follower["metadata"]["labels"] = leader["metadata"]["labels"].clone();
        lab.api.submit([with(follower, "nodeSelector", json!({ ZONE: zone }))]);
    }
    lab.run_to_the_end(4);
    let zones = lab.cloud.zones_bought();
    assert!(zones.len() == 4 && zones[0] == zones[1] && zones[1] != zones[2] && zones[2] == zones[3], "{zones:?}");
}
