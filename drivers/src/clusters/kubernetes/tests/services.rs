use serde_json::{Value, json};

use super::{World, asking, merged, owned_by, spec};

fn service(changes: Value) -> Value {
    merged(merged(owned_by("ReplicaSet", "web"), spec(json!({ "tolerations": [{ "operator": "Exists" }] }))), changes)
}

fn annotated(key: &str, value: &str) -> Value {
    json!({ "metadata": { "annotations": { key: value } } })
}

#[test]
fn only_a_pod_that_its_controller_would_replace_gives_up_a_node() {
    let safe = |value| annotated("cluster-autoscaler.kubernetes.io/safe-to-evict", value);
    for (pod, jobs) in [
        (service(json!({})), 0),
        (service(merged(owned_by("StatefulSet", "db"), safe("true"))), 0),
        (service(owned_by("StatefulSet", "db")), 1),
        (service(safe("false")), 1),
        (service(annotated("karpenter.sh/do-not-disrupt", "true")), 1),
        (service(spec(json!({ "terminationGracePeriodSeconds": 21600 }))), 1),
        (service(json!({ "metadata": { "deletionTimestamp": "2027-01-01T00:00:00Z" } })), 1),
        (service(merged(owned_by("Job", "sweep"), safe("true"))), 1),
        (safe("true"), 1),
    ] {
        let mut world = World::new();
        world.node("ours-a", "small", json!({})).node("foreign", "small", json!({}));
        assert_eq!(world.pod_on("ours-a", "p", pod.clone()).listed("ours-a").jobs, jobs, "{pod}");
    }
}

#[test]
fn a_service_keeps_a_node_that_would_only_be_bought_again() {
    let jobs = |size, pod| {
        World::new().node("ours-a", size, json!({})).pod_on("ours-a", "p", service(pod)).listed("ours-a").jobs
    };
    assert_eq!(jobs("large", json!({})), 0);
    assert_eq!(jobs("small", json!({})), 1);
    assert_eq!(jobs("large", spec(json!({ "containers": [asking("6")] }))), 1);
    assert_eq!(jobs("large", spec(json!({ "nodeSelector": { "generation": "7" } }))), 1);
}

#[test]
fn a_service_is_not_chased_from_node_to_node_but_leaves_one_that_must_go() {
    let mut world = World::new();
    world.node("ours-a", "large", json!({})).pod_on("ours-a", "p", service(json!({})));
    world.view.services.note_eviction(&world.kinds.pods["ns/p"]);
    let cordoned = merged(annotated("nodetide/cordoned", "true"), spec(json!({ "unschedulable": true })));
    assert_eq!(world.node("ours-a", "large", cordoned).listed("ours-a").jobs, 1);
    world.view.services.retiring.insert("ours-a".into());
    assert_eq!(world.listed("ours-a").jobs, 0);
    world.view.services.note_refusal(&"ours-a".into());
    assert_eq!(world.listed("ours-a").jobs, 1);
}
