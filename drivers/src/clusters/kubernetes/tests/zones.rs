//! Zones, volumes, devices, and the rules that tie pods to each other.

use serde_json::{Value, json};

use super::{HOST, World, ZONE, asking, labelled, merged, spec};

fn in_zone(zone: &str) -> Value {
    spec(json!({ "nodeSelector": { ZONE: zone } }))
}

fn located(zone: &str) -> Value {
    json!({ "metadata": { "labels": { ZONE: zone } } })
}

fn mounting(claim: &str) -> Value {
    spec(json!({ "volumes": [{ "name": "data", "persistentVolumeClaim": { "claimName": claim } }] }))
}

fn spread(key: &str, max_skew: u32) -> Value {
    let rule = json!({
        "maxSkew": max_skew, "topologyKey": key, "whenUnsatisfiable": "DoNotSchedule",
        "labelSelector": { "matchLabels": { "app": "web" } },
    });
    merged(labelled("web"), spec(json!({ "topologySpreadConstraints": [rule] })))
}

fn related(affinity: &str, app: &str, key: &str) -> Value {
    let term = json!({ "labelSelector": { "matchLabels": { "app": app } }, "topologyKey": key });
    spec(json!({ "affinity": { affinity: { "requiredDuringSchedulingIgnoredDuringExecution": [term] } } }))
}

fn zones_of(world: &mut World, pods: &[&str]) -> Vec<String> {
    pods.iter().map(|pod| world.zones_for(pod)).collect()
}

#[test]
fn a_selector_chooses_the_zone_under_any_of_its_labels() {
    let mut world = World::in_zones(&["a", "b", "c"]);
    let avoiding = json!({ "nodeSelectorTerms": [{ "matchExpressions": [
        { "key": ZONE, "operator": "NotIn", "values": ["a"] }, { "key": HOST, "operator": "NotIn", "values": ["bad"] },
    ] }] });
    for (pod, zones) in [
        (json!({}), "a b c"),
        (in_zone("b"), "b"),
        (spec(json!({ "nodeSelector": { "failure-domain.beta.kubernetes.io/zone": "c" } })), "c"),
        (spec(json!({ "nodeSelector": { "topology.kubernetes.io/region": "not-seen-yet" } })), "a b c"),
        (
            spec(
                json!({ "affinity": { "nodeAffinity": { "requiredDuringSchedulingIgnoredDuringExecution": avoiding } } }),
            ),
            "b c",
        ),
        (in_zone("d"), "no size suits it; for small, it selects topology.kubernetes.io/zone=d"),
    ] {
        assert_eq!(world.pod("p", pod.clone()).zones_for("p"), zones, "{pod}");
    }
    world.node("ours-a", "small", located("a")).node("ours-b", "small", located("b"));
    assert_eq!([world.admits("ours-a", in_zone("b")), world.admits("ours-b", in_zone("b"))], [false, true]);
}

#[test]
fn the_zone_of_a_subnet_is_declared_or_learnt_from_its_first_node() {
    let mut world = World::with(json!({ "zone_labels": { "subnet-1": "a" } }), &["subnet-1", "subnet-2", "subnet-3"]);
    assert_eq!(world.pod("p", in_zone("c")).zones_for("p"), "subnet-2 subnet-3");
    world.node("ours-b", "small", json!({ "metadata": { "labels": { ZONE: "b", "nodetide/zone": "subnet-2" } } }));
    assert_eq!(world.zones_for("p"), "subnet-3");
}

#[test]
fn a_cloud_without_zones_buys_one_node_to_learn_where_its_nodes_land() {
    let mut world = World::new();
    assert_eq!(world.outlook(in_zone("b")), "small large");
    world.node("ours-a", "small", located("a")).look();
    world.kinds.nodes.clear();
    assert!(world.outlook(in_zone("b")).contains("it selects topology.kubernetes.io/zone=b"));
    assert_eq!(world.outlook(in_zone("a")), "small large");
}

#[test]
fn sizes_of_one_name_in_two_clouds_are_told_apart() {
    let mut world = World::new();
    let twins = ["a", "b"].into_iter().enumerate().map(|(cloud, zone)| {
        let mut size = world.sizes[0].clone();
        (size.cloud, size.features) = (cloud, vec![format!("{ZONE}={zone}").into()]);
        world.context.settings.add_labels_and_taints(&mut size, zone, "ours").unwrap();
        size
    });
    world.sizes = twins.collect();
    world.view.set_sizes(&world.sizes, &[], &world.context);
    let shape = world.pod("p", in_zone("b")).job("p").unwrap().shape;
    let suits =
        |size: usize| shape.constraint.as_ref().unwrap().is_met(&|feature| world.sizes[size].has_feature(feature));
    assert_eq!([suits(0), suits(1)], [false, true]);
}

#[test]
fn a_pod_follows_its_volume_or_its_storage_class() {
    let mut world = World::in_zones(&["a", "b", "c"]);
    let key = "topology.ebs.csi.aws.com/zone";
    let terms = json!([{ "matchExpressions": [{ "key": key, "operator": "In", "values": ["b"] }] }]);
    world.global(
        "PersistentVolume",
        "disk",
        spec(json!({ "nodeAffinity": { "required": { "nodeSelectorTerms": terms } } })),
    );
    let topologies = json!([{ "matchLabelExpressions": [{ "key": key, "values": ["a", "c"] }] }]);
    let waiting = json!({ "volumeBindingMode": "WaitForFirstConsumer" });
    world.global("StorageClass", "picky", merged(waiting.clone(), json!({ "allowedTopologies": topologies })));
    world.global("StorageClass", "plain", waiting);
    world.global("StorageClass", "eager", json!({ "volumeBindingMode": "Immediate" }));
    let annotated = |key: &str, value: &str| json!({ "annotations": { key: value } });
    let (bound, plain) = (annotated("pv.kubernetes.io/bind-completed", "yes"), json!({}));
    let deleted = merged(bound.clone(), json!({ "deletionTimestamp": "2027-01-01T00:00:00Z" }));
    let unbound = "its volume claim ns/data is not bound yet, which a new node would not change";
    for (metadata, claim, zones) in [
        (&bound, json!({ "volumeName": "disk", "storageClassName": "picky" }), "b"),
        (&plain, json!({ "storageClassName": "picky" }), "a c"),
        (&annotated("volume.beta.kubernetes.io/storage-class", "picky"), json!({}), "a c"),
        (&plain, json!({ "storageClassName": "plain" }), "a b c"),
        (&bound, json!({ "volumeName": "lost" }), "its volume lost is missing"),
        (&deleted, json!({ "volumeName": "disk" }), "its volume claim ns/data is missing or being deleted"),
        (&plain, json!({ "volumeName": "disk", "storageClassName": "plain" }), unbound),
        (&plain, json!({ "storageClassName": "eager" }), unbound),
        (&plain, json!({}), unbound),
    ] {
        world.object("PersistentVolumeClaim", "data", json!({ "metadata": metadata, "spec": claim }));
        assert_eq!(world.pod("p", mounting("data")).zones_for("p"), zones, "{metadata} {claim}");
    }
    world.object("PersistentVolumeClaim", "q-scratch", spec(json!({ "storageClassName": "picky" })));
    assert_eq!(
        world.pod("q", spec(json!({ "volumes": [{ "name": "scratch", "ephemeral": {} }] }))).zones_for("q"),
        "a c"
    );
}

#[test]
fn disks_count_against_the_attach_limit_and_shared_file_systems_do_not() {
    let mut world = World::new();
    for (claim, mode) in [("one", "ReadWriteOnce"), ("two", "ReadWriteOncePod"), ("shared", "ReadWriteMany")] {
        world.object("PersistentVolumeClaim", claim, spec(json!({ "accessModes": [mode] })));
    }
    let need = |world: &mut World, claim| world.pod("p", mounting(claim)).job("p").unwrap().shape.need.volumes;
    assert_eq!([need(&mut world, "two"), need(&mut world, "shared")], [1, 0]);

    world.global("CSINode", "ours-a", spec(json!({ "drivers": [{ "allocatable": { "count": 3 } }, {}] })));
    world.node("ours-a", "small", json!({})).pod_on("ours-a", "a", mounting("one")).pod_on(
        "ours-a",
        "b",
        mounting("one"),
    );
    assert_eq!(world.listed("ours-a").free.volumes, 2);
    assert_eq!([world.capacity(0).volumes, world.capacity(1).volumes], [3, 3]);
}

#[test]
fn a_claim_for_whole_gpus_needs_them_and_a_node_offers_those_of_its_slices() {
    let mut world = World::new();
    let pod = json!({
        "spec": { "resourceClaims": [{ "name": "gpu" }], "tolerations": [{ "operator": "Exists" }] },
        "status": { "resourceClaimStatuses": [{ "name": "gpu", "resourceClaimName": "p-gpu" }] },
    });
    let claim = |exactly| spec(json!({ "devices": { "requests": [{ "exactly": exactly }] } }));
    world.object("ResourceClaim", "p-gpu", claim(json!({ "deviceClassName": "mig.nvidia.com" })));
    assert!(world.outlook(pod.clone()).contains("whole GPUs"));
    world.object("ResourceClaim", "p-gpu", claim(json!({ "deviceClassName": "gpu.nvidia.com" })));
    assert_eq!(world.job("probe").map(|job| (job.shape.need.gpus, job.held)), Some((1, None)));

    world.node("ours-a", "gpu", json!({ "status": { "allocatable": { "nvidia.com/gpu": null } } })).look();
    assert_eq!(world.view.starting["ours-a"], "it offers 0 of its 1 GPUs");
    world.global(
        "ResourceSlice",
        "s",
        spec(json!({ "driver": "gpu.nvidia.com", "nodeName": "ours-a", "devices": [{}] })),
    );
    assert_eq!((world.listed("ours-a").free.gpus, world.view.starting.len()), (1, 0));
    assert_eq!(world.pod_on("ours-a", "probe", pod).listed("ours-a").free.gpus, 0);
}

#[test]
fn a_spread_by_zone_gets_nodes_in_the_emptiest_zones() {
    let mut world = World::in_zones(&["a", "b", "c"]);
    for pod in ["0", "1", "2", "3"] {
        world.pod(pod, spread(ZONE, 1));
    }
    assert_eq!(zones_of(&mut world, &["0", "1", "2", "3"]), ["a", "b", "c", "a b c"]);
    world.node("ours-b", "small", located("b")).pod_on("ours-b", "0", spread(ZONE, 1)).pod_on(
        "ours-b",
        "1",
        spread(ZONE, 1),
    );
    assert_eq!(zones_of(&mut world, &["2", "3"]), ["a", "c"]);

    // The scheduler counts the zone of every node, also one in which nothing can be bought.
    let mut world = World::in_zones(&["a"]);
    world.node("foreign", "small", located("d")).pod("0", spread(ZONE, 1)).pod("1", spread(ZONE, 1));
    assert_eq!(world.zones_for("0"), "a");
    assert!(world.zones_for("1").starts_with("no zone in which a node can be bought"));
}

#[test]
fn a_spread_by_host_keeps_pods_off_full_nodes() {
    let mut world = World::new();
    world.node("ours-a", "large", json!({})).node("foreign", "small", json!({})).pod_on(
        "ours-a",
        "first",
        spread(HOST, 1),
    );
    assert_eq!([world.admits("ours-a", spread(HOST, 2)), world.admits("ours-a", spread(HOST, 1))], [true, false]);
    assert!(world.job("probe").unwrap().shape.apart);
    assert_eq!(world.outlook(spread(HOST, 1)), "small large");
}

#[test]
fn affinity_and_anti_affinity_by_zone_follow_the_pods_that_have_a_zone() {
    let mut world = World::in_zones(&["a", "b", "c"]);
    let flock = || merged(labelled("flock"), related("podAffinity", "flock", ZONE));
    assert_eq!(world.pod("0", flock()).pod("1", flock()).zones_for("0"), "a b c");
    assert!(world.zones_for("1").ends_with("has a zone yet"));
    assert_eq!(world.node("ours-c", "small", located("c")).pod_on("ours-c", "0", flock()).zones_for("1"), "c");
    assert_eq!(world.pod("2", related("podAntiAffinity", "flock", ZONE)).zones_for("2"), "a b");

    world.node("ours-a", "small", located("a")).pod_on("ours-a", "hermit", related("podAntiAffinity", "noisy", ZONE));
    assert_eq!(world.pod("3", labelled("noisy")).zones_for("3"), "b c");
}

#[test]
fn pods_that_must_share_a_host_get_one_node_that_holds_them_all() {
    let mut world = World::new();
    let task = || merged(related("podAffinity", "assistant", HOST), spec(json!({ "containers": [asking("3")] })));
    assert_eq!(world.pod("task", task()).zones_for("task"), "no pod that its pod affinity asks for exists");
    world.pod("assistant", labelled("assistant"));
    assert_eq!(world.job("assistant").unwrap().shape.need.millicpus, 4000);
    assert_eq!(world.zones_for("task"), "it must share a node with ns/assistant, which has none yet");
    world.node("ours-a", "large", json!({})).pod_on("ours-a", "assistant", labelled("assistant"));
    assert!(world.zones_for("task").ends_with("its pod affinity needs a node with metadata.name=ours-a"));
    let is_pinned = |world: &mut World, pod| world.job(pod).unwrap().needs_existing_node;
    assert!(is_pinned(&mut world, "task"));
    assert!(!is_pinned(world.pod("intolerant", spec(json!({ "tolerations": null }))), "intolerant"));
}
