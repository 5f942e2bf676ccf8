use std::sync::Arc;

use nodetide_pool::ClusterNodeState::{Down, Drained, Faulty, Held, Open};
use serde_json::{Value, json};

use super::{World, asking, merged, owned_by, spec};

const SMALL: usize = 0;
const LARGE: usize = 1;

fn allocating(amounts: Value) -> Value {
    json!({ "status": { "allocatable": amounts } })
}

fn tainted(key: &str) -> Value {
    json!({ "spec": { "taints": [{ "key": key, "effect": "NoSchedule" }] } })
}

#[test]
fn a_cordon_is_ours_only_if_we_both_marked_and_set_it() {
    let cordoned = |manager: &str, mark: Value| {
        let set = json!([{ "manager": manager, "fieldsV1": { "f:spec": { "f:unschedulable": {} } } }]);
        json!({ "metadata": { "annotations": mark, "managedFields": set }, "spec": { "unschedulable": true } })
    };
    let mark = json!({ "nodetide/cordoned": "true" });
    for (node, state) in [
        (json!({}), Open),
        (cordoned("nodetide", mark.clone()), Drained),
        (cordoned("kubectl", mark), Held),
        (cordoned("kubectl", json!({})), Held),
        (tainted("node.kubernetes.io/disk-pressure"), Faulty),
        (tainted("a-persons"), Open),
        (json!({ "status": { "conditions": [{ "type": "Ready", "status": "Unknown" }] } }), Down),
    ] {
        let mut world = World::new();
        world.node("ours-a", "small", json!({})).look();
        assert_eq!(world.node("ours-a", "small", node.clone()).listed("ours-a").state, state, "{node}");
    }
}

#[test]
fn every_pod_but_daemons_and_mirrors_makes_a_node_busy() {
    let mirror = json!({ "metadata": { "annotations": { "kubernetes.io/config.mirror": "x" } } });
    let mut world = World::new();
    world.node("ours-a", "large", json!({}));
    world.pod_on("ours-a", "daemon", owned_by("DaemonSet", "logs")).pod_on("ours-a", "mirror", mirror);
    assert_eq!(world.listed("ours-a").jobs, 0);
    assert_eq!(world.capacity(LARGE).millicpus, 7000);
    world.pod_on("ours-a", "terminating", json!({ "metadata": { "deletionTimestamp": "2020-01-01T00:00:00Z" } }));
    assert!(world.listed("ours-a").jobs_have_ended);
    world.pod("preempting", json!({ "status": { "nominatedNodeName": "ours-a" } }));
    let node = world.listed("ours-a");
    assert_eq!((node.jobs, node.jobs_have_ended, node.free.millicpus, node.free.pods), (2, false, 4000, 106));
}

#[test]
fn a_node_is_booting_until_it_is_what_was_bought() {
    let no_gpu = allocating(json!({ "nvidia.com/gpu": null }));
    let unlabelled = json!({ "metadata": { "labels": { "ssd": null } } });
    for (size, node, lack) in [
        ("gpu", no_gpu.clone(), "0 of its 1 GPUs"),
        ("small", tainted("agent-not-ready"), "taint agent-not-ready:NoSchedule"),
        ("small", unlabelled, "label ssd=true"),
    ] {
        let mut world = World::new();
        assert_eq!(world.node("ours-a", size, node).listed("ours-a").state, Down);
        assert!(world.view.starting["ours-a"].contains(lack));
        assert_eq!(world.node("ours-a", size, json!({})).listed("ours-a").state, Open);
    }
    let mut world = World::new();
    let early = world.node("ours-a", "gpu", no_gpu).pod_on("ours-a", "early", json!({})).listed("ours-a");
    assert_eq!((early.state, early.jobs, early.free.gpus), (Open, 1, 1));
    world.kinds.pods.clear();
    assert_eq!(world.listed("ours-a").state, Open);
}

#[test]
fn daemon_sets_take_their_share_of_the_sizes_that_they_select() {
    let mut world = World::new();
    let limited = json!([{ "resources": { "limits": { "cpu": "300m" } } }]);
    world.daemon_set("logs", json!({ "containers": limited }));
    world.daemon_set("disks", json!({ "containers": [asking("100m")], "nodeSelector": { "ssd": "true" } }));
    world.daemon_set("intolerant", json!({ "containers": [asking("1")], "tolerations": [] }));
    let (small, large) = (world.capacity(SMALL), world.capacity(LARGE));
    assert_eq!([small.millicpus, small.pods, large.millicpus, large.pods], [1530, 108, 7610, 109]);
    assert_eq!(world.node("ours-a", "small", json!({})).listed("ours-a").free.millicpus, 1600);

    let admitted = merged(owned_by("DaemonSet", "logs"), json!({ "spec": { "containers": [asking("500m")] } }));
    assert_eq!(world.pod_on("ours-a", "logs-a", admitted).listed("ours-a").free.millicpus, 1400);
    world.kinds.pods.clear();
    assert_eq!(world.capacity(LARGE).millicpus, 7500);
}

#[test]
fn what_a_first_node_offers_outlives_it_and_a_reload_and_informs_the_other_sizes() {
    let mut world = World::new();
    let short = allocating(json!({ "cpu": "1900m", "pods": "29" }));
    world.node("foreign", "small", short.clone());
    assert_eq!(world.capacity(SMALL).millicpus, 1930);
    world.node(
        "ours-a",
        "small",
        merged(short, json!({ "metadata": { "labels": { "kubernetes.io/arch": "arm64" } } })),
    );
    world.look();
    world.kinds.nodes.clear();
    world.view.set_sizes(&world.sizes, &[], &world.context);
    let (small, large) = (world.capacity(SMALL), world.capacity(LARGE));
    assert_eq!([small.millicpus, small.pods, small.scratch_mib], [1900, 29, 40 << 10]);
    assert_eq!([large.millicpus, large.pods, large.scratch_mib], [7900, 110, 40 << 10]);
    assert_eq!(world.outlook(json!({ "spec": { "nodeSelector": { "kubernetes.io/arch": "amd64" } } })), "large");
}

#[test]
fn what_a_size_offered_before_a_restart_counts_until_it_would_leave_a_pod_without_any_node() {
    let (mut before, mut world) = (World::new(), World::new());
    before.node("ours-a", "large", allocating(json!({ "cpu": "7" }))).look();
    world.view.offers.recall(before.view.offers.learnt());
    world.pod("vast", spec(json!({ "containers": [asking("100")] })));
    assert_eq!(world.capacity(LARGE).millicpus, 7000);
    world.pod("hopeful", spec(json!({ "containers": [asking("7500m")] })));
    assert_eq!(world.capacity(LARGE).millicpus, 7910);
}

#[test]
fn a_node_tells_its_instance_its_room_and_why_it_takes_no_work() {
    let mut world = World::new();
    world.daemon_set("logs", json!({ "containers": [asking("300m")] }));
    let node = json!({ "spec": { "providerID": "aws:///eu-west-1a/i-0abc" } });
    let listed = world.node("ip-1", "small", node).pod_on("ip-1", "work", json!({})).listed("ip-1");
    assert_eq!(
        (listed.instance.as_deref(), listed.allocatable.unwrap().millicpus, listed.reason),
        (Some("i-0abc"), 1700, None)
    );
    let silent = json!({ "status": { "conditions": [{ "type": "Ready", "status": "Unknown", "message": "Kubelet stopped." }] } });
    assert_eq!(world.node("ip-1", "small", silent).listed("ip-1").reason.unwrap(), "it is not Ready: Kubelet stopped.");
}

#[test]
fn whole_cpus_do_not_fit_a_size_of_that_many_unless_nothing_larger_would_do() {
    let mut world = World::new();
    let of_cpus = |cpu| json!({ "spec": { "containers": [asking(cpu)] } });
    assert_eq!(world.pod("a", of_cpus("2")).capacity(SMALL).millicpus, 1930);
    assert_eq!(world.pod("b", of_cpus("8")).capacity(LARGE).millicpus, 8000);
    assert_eq!(world.capacity(SMALL).millicpus, 1930);
}

#[test]
fn a_size_offers_what_is_declared_of_it_and_its_nodes_boot_until_they_do() {
    let (efa, taint) = ("vpc.amazonaws.com/efa", "node.cilium.io/agent-not-ready");
    let overrides = json!([
        { "reserved": { "cpu": "250m", "memory": "1Gi" }, "startup_taints": [format!("{taint}=true:NoExecute")] },
        { "sizes": ["cloud/l*"], "resources": { efa: 2, "hugepages-2Mi": "2Gi" } },
        { "sizes": ["gpu"], "resources": { "nvidia.com/gpu": 4 } },
    ]);
    let mut world = World::with(json!({ "override": overrides }), &[]);
    let (small, large) = (world.capacity(SMALL), world.capacity(LARGE));
    assert_eq!([small.millicpus, small.memory_mib, large.memory_mib, world.capacity(2).gpus], [1750, 1024, 5120, 4]);

    let pod = |count: &str| json!({ "spec": { "containers": [{ "resources": { "limits": { efa: count, "hugepages-2Mi": "1Gi" } } }] } });
    let job = world.pod("p", pod("1")).job("p").unwrap();
    assert_eq!((job.held, small.slots(job.shape.need), large.slots(job.shape.need)), (None, 0, 2));
    assert!(world.outlook(pod("3")).ends_with("512 of hugepages-2Mi, 3 of vpc.amazonaws.com/efa"));

    world.node("ours-a", "large", allocating(json!({ "hugepages-2Mi": "2Gi" }))).look();
    assert_eq!(world.view.starting["ours-a"], "it offers 0 of its 2 vpc.amazonaws.com/efa");
    world.node("ours-a", "large", allocating(json!({ "hugepages-2Mi": "2Gi", efa: "2" }))).look();
    assert!(world.view.starting["ours-a"].contains(taint));
}

#[test]
fn a_listing_that_did_not_change_keeps_its_arc() {
    let mut world = World::new();
    let view = world.node("ours-a", "small", json!({})).pod("a", json!({})).look();
    let (queue, nodes, capacities) = (view.queue.clone(), view.nodes.clone(), view.capacities.clone().unwrap());
    let view = world.pod("a", json!({})).look();
    assert!(Arc::ptr_eq(&queue, &view.queue) && Arc::ptr_eq(&nodes, &view.nodes));
    assert!(Arc::ptr_eq(&capacities, view.capacities.as_ref().unwrap()));
}
