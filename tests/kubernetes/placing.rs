//! Pods that need a certain zone, device or neighbour get a node on which the real scheduler starts them.

use serde_json::{Value, json};

use crate::lab::Lab;
use crate::lab::api::{CLAIMS, DEVICE_CLAIMS, DEVICE_CLASSES, NODES, STORAGE_CLASSES, VOLUMES, name, pod, pods};
use crate::lab::cloud::ZONE;
use crate::support::{wait_for, wait_until};

fn with(mut pod: Value, key: &str, value: Value) -> Value {
    pod["spec"][key] = value;
    pod
}

fn in_zones(operator: &str, zones: &[&str]) -> Value {
    json!({ "nodeSelectorTerms": [{ "matchExpressions": [{ "key": ZONE, "operator": operator, "values": zones }] }] })
}

/// With a claim of its own name.
fn mounting(lab: &Lab, pod: Value, mut claim: Value) -> Value {
    (claim["accessModes"], claim["resources"]) =
        (json!(["ReadWriteOnce"]), json!({ "requests": { "storage": "1Gi" } }));
    lab.api.create(CLAIMS, &json!({ "metadata": { "name": name(&pod) }, "spec": claim }));
    let volumes = json!([{ "name": "data", "persistentVolumeClaim": { "claimName": name(&pod) } }]);
    with(pod, "volumes", volumes)
}

fn create_disk(lab: &Lab, name: &str, zone: &str) {
    let disk = json!({
        "capacity": { "storage": "1Gi" }, "accessModes": ["ReadWriteOnce"],
        "csi": { "driver": "disks.lab.invalid", "volumeHandle": name },
        "nodeAffinity": { "required": in_zones("In", &[zone]) },
    });
    lab.api.create(VOLUMES, &json!({ "metadata": { "name": name }, "spec": disk }));
}

fn claiming_its_disk(lab: &Lab, pod: Value) -> Value {
    let claim = json!({ "volumeName": name(&pod), "storageClassName": "" });
    mounting(lab, pod, claim)
}

fn with_disk_in(lab: &Lab, zone: &str, pod: Value) -> Value {
    create_disk(lab, name(&pod), zone);
    claiming_its_disk(lab, pod)
}

fn beside(app: &str, key: &str) -> Value {
    let term = json!({ "labelSelector": { "matchLabels": { "app": app } }, "topologyKey": key });
    json!({ "podAffinity": { "requiredDuringSchedulingIgnoredDuringExecution": [term] } })
}

#[test]
#[ignore = "needs a Kubernetes control plane"]
fn selectors_volumes_and_storage_classes_choose_the_zone() {
    let lab = Lab::new();
    let _daemon = lab.start(&[]);
    let big = |name| pod(name, json!({ "cpu": "1500m" }));
    let affinity =
        json!({ "nodeAffinity": { "requiredDuringSchedulingIgnoredDuringExecution": in_zones("NotIn", &["a", "b"]) } });
    lab.api.submit([with(big("picky"), "affinity", affinity), with_disk_in(&lab, "b", big("second-step"))]);
    let running = lab.wait_for_bound(2);
    assert_eq!(lab.cloud.zones_bought(), ["b", "c"]);

    let class = json!({
        "metadata": { "name": "only-b" }, "provisioner": "disks.lab.invalid", "volumeBindingMode": "WaitForFirstConsumer",
        "allowedTopologies": [{ "matchLabelExpressions": [{ "key": ZONE, "values": ["b"] }] }],
    });
    lab.api.create(STORAGE_CLASSES, &class);
    lab.api.submit([mounting(&lab, big("first-step"), json!({ "storageClassName": "only-b" }))]);
    // No provisioner runs, so it gets as far as being given a node.
    wait_for("the scheduler to choose a node", || {
        let claim = lab.api.get(&format!("{CLAIMS}/first-step"));
        claim["metadata"]["annotations"]["volume.kubernetes.io/selected-node"].as_str().map(drop)
    });
    assert_eq!(lab.cloud.zones_bought(), ["b", "b", "c"]);
    lab.api.delete_pod("first-step");
    lab.api.finish(&running);
    lab.wait_for_empty_pool();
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
    create_disk(&lab, "early", "b");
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
fn a_hard_spread_gets_a_node_in_each_zone_and_pod_affinity_is_followed() {
    let lab = Lab::new();
    let _daemon = lab.start(&[]);
    let labelled = |mut pod: Value, app: &str| {
        pod["metadata"]["labels"] = json!({ "app": app });
        pod
    };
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
    let same_host =
        with(pod("same-host", json!({ "cpu": "100m" })), "affinity", beside("anchor", "kubernetes.io/hostname"));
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
