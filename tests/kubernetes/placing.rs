//! Pods that need a certain zone, device or neighbour get a node on which the real scheduler starts them.

use serde_json::{Value, json};

use crate::lab::Lab;
use crate::lab::api::*;
use crate::lab::cloud::ZONE;
use crate::support::{wait_for, wait_until};

const HOST: &str = "kubernetes.io/hostname";

fn beside(app: &str, key: &str) -> Value {
    let term = json!({ "labelSelector": { "matchLabels": { "app": app } }, "topologyKey": key });
    json!({ "podAffinity": { "requiredDuringSchedulingIgnoredDuringExecution": [term] } })
}

#[test]
#[ignore = "needs a Kubernetes control plane"]
fn a_hard_spread_gets_a_node_in_each_zone_and_pod_affinity_is_followed() {
    let lab = Lab::new();
    let _daemon = lab.start(&[]);
    let rule = json!({
        "maxSkew": 1, "minDomains": 3, "topologyKey": ZONE, "whenUnsatisfiable": "DoNotSchedule",
        "labelSelector": { "matchLabels": { "app": "web" } },
    });
    lab.api.submit(
        pods("web", 3, "1500m").map(|pod| with(labelled(pod, "web"), "topologySpreadConstraints", json!([rule]))),
    );
    lab.wait_for_bound(3);
    assert_eq!(lab.cloud.zones_bought(), ["a", "b", "c"]);

    let anchor = with(labelled(pod("anchor", json!({ "cpu": "12" })), "anchor"), "nodeSelector", json!({ ZONE: "c" }));
    lab.api.submit([anchor]);
    lab.wait_for_bound(4);
    let same_host = with(pod("same-host", json!({ "cpu": "100m" })), "affinity", beside("anchor", HOST));
    lab.api.submit([same_host, with(pod("same-zone", json!({ "cpu": "12" })), "affinity", beside("anchor", ZONE))]);
    lab.api.finish(&lab.wait_for_bound(6));
    lab.wait_for_empty_pool();
    assert_eq!(lab.cloud.zones_bought(), ["a", "b", "c", "c", "c"]);
}

#[test]
#[ignore = "needs a Kubernetes control plane"]
fn declared_resources_choose_the_size_and_a_start_up_taint_is_waited_out() {
    let lab = Lab::new();
    lab.add_config(
        r#"[[cluster.override]]
        sizes = ["l*"]
        resources = { "vpc.amazonaws.com/efa" = 1, "hugepages-2Mi" = "1Gi" }
        startup_taints = ["agent-not-ready=true:NoSchedule"]"#,
    );
    lab.cloud.books().allocatable.extend([("vpc.amazonaws.com/efa", "1"), ("hugepages-2Mi", "1Gi")]);
    let _daemon = lab.start(&[]);
    lab.api.submit([pod("mpi", json!({ "cpu": "1", "vpc.amazonaws.com/efa": "1", "hugepages-2Mi": "1Gi" }))]);
    let node = wait_for("a node", || lab.node_names().pop());
    lab.wait_for_event(&node, "it has the taint agent-not-ready");
    let taints = json!([{ "key": "nodetide", "value": "batch", "effect": "NoSchedule" }]);
    lab.api.patch(&format!("{NODES}/{node}"), &json!({ "spec": { "taints": taints } }));
    lab.wait_for_bound(1);
    assert_eq!(lab.cloud.bought(), ["large"]);
}

#[test]
#[ignore = "needs a Kubernetes control plane"]
fn a_resource_claim_for_gpus_gets_a_node() {
    let lab = Lab::new();
    lab.cloud.books().uses_dra = true;
    let _daemon = lab.start(&[]);
    lab.api.create(DEVICE_CLASSES, &json!({ "metadata": { "name": "gpu.nvidia.com" }, "spec": {} }));
    let request = json!({ "name": "gpu", "exactly": { "deviceClassName": "gpu.nvidia.com", "count": 2 } });
    lab.api.create(
        DEVICE_CLAIMS,
        &json!({ "metadata": { "name": "two" }, "spec": { "devices": { "requests": [request] } } }),
    );
    let trainer = with(pod("trainer", json!({ "cpu": "1" })), "tolerations", json!([{ "operator": "Exists" }]));
    lab.api.submit([with(trainer, "resourceClaims", json!([{ "name": "gpu", "resourceClaimName": "two" }]))]);
    lab.api.finish(&lab.wait_for_bound(1));
    lab.wait_for_empty_pool();
    assert_eq!(lab.cloud.bought(), ["gpu"]);
}

#[test]
#[ignore = "needs a Kubernetes control plane"]
fn a_zone_that_only_the_second_cloud_has_gets_its_node_there_although_both_have_the_size() {
    let lab = Lab::new();
    lab.add_config(&format!(
        r#"[[cloud]]
        name = "second"
        driver = "exec"
        command = {}
        zones = ["d"]
        user_data = "user-data"
        listing_lag = "2s"
        billing_minimum = "0s"
        size = [{{ name = "small", cpus = 2, memory = "8GiB", price = 0.3 }}]"#,
        lab.cloud.command("second")
    ));
    let _daemon = lab.start(&[]);
    lab.api.submit([with(pod("far", json!({ "cpu": "1" })), "nodeSelector", json!({ ZONE: "d" }))]);
    assert_eq!(lab.run_to_the_end(1), ["small"]);
    assert_eq!(lab.cloud.zones_bought(), ["d"]);
}

#[test]
#[ignore = "needs a Kubernetes control plane"]
fn a_pod_that_shuns_the_zone_in_which_all_nodes_land_costs_one_node_and_gets_a_reason() {
    let lab = Lab::new();
    lab.edit_config(r#"zones = ["a", "b", "c"]"#, "");
    let _daemon = lab.start(&[]);
    let mut nodes = nodes_where(ZONE, "NotIn", &["a"]);
    let not_there = json!({ "key": HOST, "operator": "NotIn", "values": ["bad-node"] });
    nodes["nodeSelectorTerms"][0]["matchExpressions"].as_array_mut().unwrap().push(not_there);
    lab.api.submit([requiring(pod("picky", json!({ "cpu": "1" })), nodes)]);
    lab.wait_for_event("picky", "no size suits it");
    lab.wait_for_empty_pool();
    assert_eq!(lab.cloud.bought(), ["small"]);
}

#[test]
#[ignore = "needs a Kubernetes control plane"]
fn a_node_that_we_cordoned_to_keep_small_pods_off_is_opened_for_those_that_are_pinned_to_it() {
    let lab = Lab::new();
    let _daemon = lab.start(&[]);
    let run = |pod| {
        lab.api.submit([pod]);
        let bound = lab.wait_for_bound(1);
        lab.api.play_kubelets();
        bound
    };
    lab.api.finish(&run(pod("short", json!({ "cpu": "500m" }))));
    let anchor = run(labelled(pod("anchor", json!({ "cpu": "12" })), "anchor"));
    let node = node_of(&anchor[0]);
    wait_until("the cordon", || lab.api.get(&format!("{NODES}/{node}"))["spec"]["unschedulable"] == true);
    let small = |name| pod(name, json!({ "cpu": "100m" }));
    lab.api.submit([
        with(small("by-affinity"), "affinity", beside("anchor", HOST)),
        with(small("by-name"), "nodeSelector", json!({ HOST: node })),
    ]);
    assert_eq!(lab.run_to_the_end(3), ["large", "small"]);
}

#[test]
#[ignore = "needs a Kubernetes control plane"]
fn arm_and_amd64_pods_each_get_their_own_size() {
    let lab = Lab::new();
    lab.add_config("[[cluster.override]]\nsizes = ['large']\nlabels = { 'kubernetes.io/arch' = 'arm64' }");
    let built_for =
        |arch| with(pod(arch, json!({ "cpu": "1" })), "nodeSelector", json!({ "kubernetes.io/arch": arch }));
    let _daemon = lab.start_with_waiting(["arm64", "amd64"].map(built_for));
    assert_eq!(lab.run_to_the_end(2), ["large", "small"]);
}

#[test]
#[ignore = "needs a Kubernetes control plane"]
fn a_preferred_affinity_or_a_soft_spread_costs_nothing_more() {
    let lab = Lab::new();
    let preference =
        json!([{ "weight": 100, "preference": nodes_where("disk", "In", &["ssd"])["nodeSelectorTerms"][0] }]);
    let affinity = json!({ "nodeAffinity": { "preferredDuringSchedulingIgnoredDuringExecution": preference } });
    let spread = json!([{
        "maxSkew": 1, "topologyKey": ZONE, "whenUnsatisfiable": "ScheduleAnyway",
        "labelSelector": { "matchLabels": { "app": "web" } },
    }]);
    let _daemon = lab.start_with_waiting(pods("web", 3, "500m").map(|pod| {
        with(with(labelled(pod, "web"), "affinity", affinity.clone()), "topologySpreadConstraints", spread.clone())
    }));
    assert_eq!(lab.run_to_the_end(3), ["small"]);
}

#[test]
#[ignore = "needs a Kubernetes control plane"]
fn pods_share_a_node_whose_size_declares_time_slices_or_mig_devices() {
    for resource in ["nvidia.com/gpu", "nvidia.com/mig-1g.5gb"] {
        let lab = Lab::new();
        lab.add_config(&format!("[[cluster.override]]\nsizes = ['gpu']\nresources = {{ '{resource}' = 16 }}"));
        lab.cloud.books().allocatable.insert(resource, "16");
        let sharer = |index| tolerating(pod(&format!("slice-{index}"), json!({ "cpu": "100m", resource: "1" })), "gpu");
        let _daemon = lab.start_with_waiting((0..8).map(sharer));
        assert_eq!(lab.run_to_the_end(8), ["gpu"], "{resource}");
    }
}
