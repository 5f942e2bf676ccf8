//! What is bought. Several cases are those of bugs reported against other autoscalers.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use crate::lab::api::{NODES, gpu_pod, name, pod, pods};
use crate::lab::{DAEMON_SETS, Lab, cloud};
use crate::support::{Signal, assert_has, succeeds, wait_for, wait_until};

fn one_per_host(mut pod: Value) -> Value {
    let term =
        json!({ "labelSelector": { "matchLabels": { "app": "loner" } }, "topologyKey": "kubernetes.io/hostname" });
    pod["metadata"]["labels"] = json!({ "app": "loner" });
    pod["spec"]["affinity"] =
        json!({ "podAntiAffinity": { "requiredDuringSchedulingIgnoredDuringExecution": [term] } });
    pod
}

fn mixed(index: usize) -> Value {
    let (name, cpu) = (format!("mixed-{index}"), ["100m", "250m", "500m", "1", "50m", "0", "3"][index % 7]);
    let mut pod = pod(&name, json!({ "cpu": cpu, "memory": format!("{}Mi", 64 << (index % 6)) }));
    match index % 50 {
        0 => pod = gpu_pod(&name, "1"),
        1 => pod = one_per_host(pod),
        2 => pod["spec"]["containers"][0]["ports"] = json!([{ "containerPort": 80, "hostPort": 80 }]),
        3..8 => pod["spec"]["nodeSelector"] = json!({ "disk": "ssd" }),
        8 => pod["spec"]["containers"][0]["resources"]["limits"]["ephemeral-storage"] = json!("10Gi"),
        _ => {}
    }
    pod
}

/// Its template has a limit and no request.
fn add_daemon_set(lab: &Lab, cpu: &str) {
    let mut template = pod("", json!({ "cpu": cpu }));
    template["metadata"] = json!({ "labels": { "app": "agent" } });
    template["spec"]["restartPolicy"] = json!("Always");
    let spec = json!({ "selector": { "matchLabels": { "app": "agent" } }, "template": template });
    lab.api.create(DAEMON_SETS, &json!({ "metadata": { "name": "agent" }, "spec": spec }));
}

fn bound_work(lab: &Lab) -> Vec<Value> {
    lab.api.bound().into_iter().filter(|pod| !name(pod).starts_with("agent")).collect()
}

#[test]
#[ignore = "needs a Kubernetes control plane"]
fn a_thousand_mixed_pods_all_run_under_the_caps_and_the_pool_returns_to_zero() {
    let lab = Lab::new();
    add_daemon_set(&lab, "100m");
    let daemon = lab.start(&["LIMITS__MAX_NODES=14", "LIMITS__MAX_TOTAL_PRICE=16"]);
    lab.api.submit((0..1000).map(mixed));
    let mut finished = BTreeSet::new();
    while finished.len() < 1000 {
        let running = wait_for("more pods to be bound", || Some(bound_work(&lab)).filter(|pods| !pods.is_empty()));
        lab.api.finish(&running);
        finished.extend(running.iter().map(|pod| name(pod).to_owned()));
    }
    lab.wait_for_empty_pool();
    let books = lab.cloud.books();
    assert!((5..=14).contains(&books.most_nodes), "{} nodes", books.most_nodes);
    assert!(books.highest_price <= 16.000_001, "{} an hour", books.highest_price);
    assert!(!daemon.log().contains("forbidden"));
}

#[test]
#[ignore = "needs a Kubernetes control plane"]
fn running_and_booting_nodes_both_count_against_the_cap() {
    let lab = Lab::new();
    let _daemon = lab.start(&["LIMITS__MAX_NODES=3"]);
    lab.api.submit(pods("first", 2, "15"));
    lab.wait_for_bound(2);
    lab.cloud.books().is_slow = true;
    // One by one, so that the last is the youngest.
    pods("second", 3, "15").for_each(|pod| lab.api.submit([pod]));
    lab.wait_for_event("second-2", "max_nodes = 3");
    lab.api.submit(pods("third", 1, "15"));
    lab.wait_for_event("third-0", "max_nodes = 3");
    assert_eq!(lab.cloud.bought().len(), 3);
}

#[test]
#[ignore = "needs a Kubernetes control plane"]
fn daemon_sets_and_runtime_overhead_take_room() {
    let lab = Lab::new();
    add_daemon_set(&lab, "400m");
    let class = json!({ "metadata": { "name": "vm" }, "handler": "vm", "overhead": { "podFixed": { "cpu": "250m" } } });
    lab.api.create("/apis/node.k8s.io/v1/runtimeclasses", &class);
    let _daemon = lab.start(&[]);
    let mut in_vm = pod("in-vm", json!({ "cpu": "1" }));
    in_vm["spec"]["runtimeClassName"] = json!("vm");
    for (count, pod) in
        [pod("half", json!({ "cpu": "500m" })), in_vm, pod("two", json!({ "cpu": "2" }))].into_iter().enumerate()
    {
        lab.api.submit([pod]);
        lab.wait_for_bound(2 * (count + 1));
    }
    assert_eq!(lab.cloud.bought(), ["small", "small", "large"]);
}

#[test]
#[ignore = "needs a Kubernetes control plane"]
fn a_pod_that_fits_only_on_paper_gets_one_node_and_then_a_reason() {
    let lab = Lab::new();
    lab.cloud.books().allocatable.insert("ephemeral-storage", "9Gi");
    let _daemon = lab.start(&[]);
    lab.api.submit([pod("hoarder", json!({ "cpu": "1", "ephemeral-storage": "10Gi" }))]);
    lab.wait_for_event("hoarder", "no size offers 1 CPU, 0 MiB, 10240 MiB of scratch");
    lab.wait_for_empty_pool();
    assert_eq!(lab.cloud.bought(), ["small"]);
}

#[test]
#[ignore = "needs a Kubernetes control plane"]
fn a_size_that_proved_too_small_is_not_bought_again_after_a_restart() {
    let lab = Lab::new();
    lab.cloud.books().allocatable.insert("memory", "6Gi");
    let mut daemon = lab.start(&[]);
    lab.api.submit([pod("first", json!({ "cpu": "1" }))]);
    assert_eq!(lab.run_to_the_end(1), ["small"]);
    assert!(daemon.end_with(Signal::TERM).success());

    lab.cloud.books().allocatable.clear();
    let _daemon = lab.start(&[]);
    lab.api.submit([pod("second", json!({ "cpu": "1", "memory": "7Gi" }))]);
    assert_eq!(lab.run_to_the_end(1), ["large", "small"]);
}

#[test]
#[ignore = "needs a Kubernetes control plane"]
fn a_node_that_is_ready_before_its_gpus_appear_is_not_bought_twice() {
    let lab = Lab::new();
    lab.cloud.books().allocatable.insert("nvidia.com/gpu", "0");
    let daemon = lab.start(&[]);
    lab.api.submit([gpu_pod("trainer", "4")]);
    let node = wait_for("a node", || lab.node_names().pop());
    lab.wait_for_event(&node, "it offers 0 of its 4 GPUs");
    daemon.wait_for_status("it to count as booting", |status| status["nodes_booting"] == 1);
    lab.api
        .patch(&format!("{NODES}/{node}/status"), &json!({ "status": { "allocatable": { "nvidia.com/gpu": "4" } } }));
    lab.wait_for_bound(1);
    assert_eq!(lab.cloud.bought(), ["gpu"]);
}

#[test]
#[ignore = "needs a Kubernetes control plane"]
fn pods_that_shun_each_other_get_a_node_each_at_once_and_a_later_one_too() {
    let lab = Lab::new();
    lab.cloud.books().is_slow = true;
    let _daemon = lab.start(&[]);
    lab.api.submit(pods("loner", 3, "100m").map(one_per_host));
    wait_until("three creates", || lab.cloud.bought().len() >= 3);
    lab.cloud.books().is_slow = false;
    lab.wait_for_bound(3);
    lab.api.submit(pods("late", 1, "100m").map(one_per_host));
    lab.wait_for_bound(4);
    assert_eq!(lab.cloud.bought(), ["small"; 4]);
}

#[test]
#[ignore = "needs a Kubernetes control plane"]
fn pods_of_whole_cpus_waste_no_node_on_a_cluster_that_takes_our_names() {
    let lab = Lab::new();
    lab.cloud.books().takes_our_names = true;
    let _daemon = lab.start(&[]);
    lab.api.submit(pods("whole", 6, "2"));
    lab.api.finish(&lab.wait_for_bound(6));
    lab.wait_for_empty_pool();
    assert_eq!(lab.cloud.bought(), ["large"]);
}

#[test]
#[ignore = "needs a Kubernetes control plane"]
fn pods_that_no_node_would_help_get_a_reason_and_no_node() {
    let lab = Lab::new();
    let _daemon = lab.start(&[]);
    lab.api.create(NODES, &cloud::plain_node("foreign", 1));
    let claim = json!([{ "name": "data", "persistentVolumeClaim": { "claimName": "missing" } }]);
    let spread =
        json!([{ "maxSkew": 1, "topologyKey": "rack", "whenUnsatisfiable": "DoNotSchedule", "labelSelector": {} }]);
    let cases = [
        ("service", "tolerations", json!([]), "does not tolerate the taint nodetide=batch:NoSchedule"),
        ("claimant", "volumes", claim, "volume claim"),
        ("spread", "topologySpreadConstraints", spread, "topology spread by rack"),
        ("gated", "schedulingGates", json!([{ "name": "quota" }]), "scheduling gate"),
    ];
    for (name, key, value, reason) in cases {
        let mut pod = pod(name, json!({ "cpu": "2" }));
        pod["spec"][key] = value;
        lab.api.submit([pod]);
        lab.wait_for_event(name, reason);
    }
    assert_eq!((lab.cloud.bought().len(), lab.node_names()), (0, vec!["foreign".to_owned()]));
    assert_has(&succeeds(lab.command("check", &[]).arg("--connect")), &["4 waiting jobs", "1 node"]);
}
