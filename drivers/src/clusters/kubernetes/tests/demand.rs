use std::collections::HashSet;

use proptest::collection::{btree_map, vec};
use proptest::prelude::*;
use serde_json::{Value, json};

use super::{World, asking, labelled, merged, owned_by, spec};
use crate::clusters::kubernetes::objects::selectors::SelectorIndex;

fn sidecar(cpu: &str) -> Value {
    merged(asking(cpu), json!({ "restartPolicy": "Always" }))
}

fn node_terms(terms: Value) -> Value {
    let required = json!({ "requiredDuringSchedulingIgnoredDuringExecution": { "nodeSelectorTerms": terms } });
    spec(json!({ "affinity": { "nodeAffinity": required } }))
}

fn avoiding_pods(app: &str, topology: &str) -> Value {
    let term = json!({ "labelSelector": { "matchLabels": { "app": app } }, "topologyKey": topology });
    spec(json!({ "affinity": { "podAntiAffinity": { "requiredDuringSchedulingIgnoredDuringExecution": [term] } } }))
}

fn on_port(port: Value) -> Value {
    spec(json!({ "containers": [merged(asking("1"), json!({ "ports": [port] }))] }))
}

#[test]
fn a_pod_is_sized_as_the_scheduler_sizes_it() {
    let overhead = json!({ "cpu": "250m" });
    let resized = json!({ "containerStatuses": [{ "name": "main", "allocatedResources": { "cpu": "1500m" } }] });
    let cases = [
        (spec(json!({ "containers": [asking("1"), asking("1")], "initContainers": [asking("3")] })), 3000),
        (spec(json!({ "initContainers": [sidecar("1")] })), 2000),
        (spec(json!({ "initContainers": [sidecar("1"), asking("3")] })), 4000),
        (spec(json!({ "initContainers": [asking("3"), sidecar("1")] })), 3000),
        (spec(json!({ "overhead": overhead })), 1250),
        (spec(json!({ "overhead": overhead, "resources": { "requests": { "cpu": "3" } } })), 3250),
        (spec(json!({ "containers": [{ "resources": { "limits": { "cpu": "2" } } }] })), 2000),
        (spec(json!({ "containers": [asking("1.0001")] })), 1001),
        (spec(json!({ "containers": [{}] })), 0),
        (json!({ "status": resized }), 1500),
    ];
    for (pod, millicpus) in cases {
        let need = World::new().pod("a", pod.clone()).job("a").unwrap().shape.need;
        assert_eq!((need.millicpus, need.pods), (millicpus, 1), "{pod}");
    }
    let requests = json!({ "memory": "1G", "ephemeral-storage": "1Gi", "nvidia.com/gpu": "1" });
    let pod = spec(json!({ "containers": [{ "resources": { "requests": requests } }] }));
    let need = World::new().pod("a", pod).job("a").unwrap().shape.need;
    assert_eq!((need.memory_mib, need.scratch_mib, need.gpus), (954, 1024, 1));
}

#[test]
fn only_work_that_a_scheduler_could_not_place_is_demand() {
    for pod in [
        json!({ "status": { "conditions": null } }),
        json!({ "metadata": { "deletionTimestamp": "2027-01-01T00:00:00Z" } }),
        spec(json!({ "nodeName": "any" })),
        owned_by("DaemonSet", "logs"),
    ] {
        assert_eq!(World::new().pod("a", pod.clone()).job("a"), None, "{pod}");
    }
}

#[test]
fn a_pod_that_no_node_would_help_is_held_with_the_cause() {
    let verdict = |reason, message| {
        let condition = json!({ "type": "PodScheduled", "status": "False", "reason": reason, "message": message });
        json!({ "status": { "conditions": [condition] } })
    };
    let huge_pages = json!([{ "resources": { "requests": { "hugepages-2Mi": "4Mi" } } }]);
    for (pod, cause) in [
        (
            merged(verdict("SchedulingGated", ""), spec(json!({ "schedulingGates": [{ "name": "quota" }] }))),
            "scheduling gate",
        ),
        (verdict("Unschedulable", "pod has unbound immediate PersistentVolumeClaims"), "volume claim"),
        (json!({ "status": { "nominatedNodeName": "n" } }), "room is being made for it on node n"),
        (spec(json!({ "tolerations": null })), "does not tolerate the taint nodetide=batch:NoSchedule"),
        (spec(json!({ "nodeSelector": { "disk": "tape" } })), "it selects disk=tape"),
        (spec(json!({ "nodeSelector": { "ssd": "true" }, "containers": [asking("3")] })), "allow offers 3 CPUs"),
        (spec(json!({ "containers": huge_pages })), "no size declares the resource hugepages-2Mi"),
        (avoiding_pods("a", "rack"), "buys no node for pod affinity, anti-affinity or topology spread by rack"),
        (spec(json!({ "resourceClaims": [{}] })), "resource claims"),
    ] {
        let outlook = World::new().outlook(pod);
        assert!(outlook.contains(cause), "{outlook}");
    }
}

#[test]
fn selectors_and_tolerations_choose_the_sizes() {
    let tolerating =
        |second: Value| spec(json!({ "tolerations": [{ "key": "nodetide", "operator": "Exists" }, second] }));
    let term = |key, operator, values: &[&str]| json!({ "matchExpressions": [{ "key": key, "operator": operator, "values": values }] });
    for (pod, sizes) in [
        (json!({}), "small large"),
        (tolerating(json!({ "operator": "Exists" })), "small large gpu spot"),
        (tolerating(json!({ "key": "gpu" })), "small large gpu"),
        (tolerating(json!({ "key": "gpu", "effect": "NoExecute" })), "small large"),
        (tolerating(json!({ "key": "nodetide/spot", "value": "true" })), "small large spot"),
        (
            spec(
                json!({ "tolerations": [{ "operator": "Exists" }], "nodeSelector": { "kubernetes.io/arch": "arm64" } }),
            ),
            "gpu",
        ),
        (spec(json!({ "nodeSelector": { "node.kubernetes.io/instance-type": "large" } })), "large"),
        (
            spec(
                json!({ "nodeSelector": { "beta.kubernetes.io/instance-type": "large", "beta.kubernetes.io/os": "linux" } }),
            ),
            "large",
        ),
        (node_terms(json!([term("generation", "Gt", &["5"])])), "large"),
        (node_terms(json!([term("generation", "Lt", &["7"])])), "small"),
        (node_terms(json!([term("ssd", "NotIn", &["true"])])), "large"),
        (node_terms(json!([term("ssd", "Exists", &[]), {}])), "small"),
        (node_terms(json!([term("ssd", "DoesNotExist", &[]), term("generation", "In", &["4", "5"])])), "small large"),
    ] {
        assert_eq!(World::new().outlook(pod.clone()), sizes, "{pod}");
    }
}

#[test]
fn host_ports_and_anti_affinity_keep_pods_off_nodes_and_apart() {
    let mut world = World::new();
    let host = "kubernetes.io/hostname";
    world.node("ours-a", "large", json!({}));
    world.pod_on("ours-a", "web", merged(on_port(json!({ "hostPort": 80, "hostIP": "10.0.0.1" })), labelled("web")));
    world.pod_on("ours-a", "loner", avoiding_pods("noisy", host));
    for (pod, is_admitted, is_apart) in [
        (json!({}), true, false),
        (on_port(json!({ "hostPort": 80 })), false, true),
        (on_port(json!({ "hostPort": 80, "protocol": "UDP" })), true, true),
        (on_port(json!({ "hostPort": 80, "hostIP": "10.0.0.2" })), true, true),
        (on_port(json!({ "containerPort": 80 })), true, false),
        (avoiding_pods("web", host), false, false),
        (merged(avoiding_pods("db", host), labelled("db")), true, true),
        (labelled("noisy"), false, false),
    ] {
        assert_eq!(world.admits("ours-a", pod.clone()), is_admitted, "{pod}");
        assert_eq!(world.job("probe").unwrap().shape.apart, is_apart, "{pod}");
    }
    world.daemon_set("proxy", json!({ "hostNetwork": true, "containers": [{ "ports": [{ "containerPort": 81 }] }] }));
    assert!(world.outlook(on_port(json!({ "hostPort": 81 }))).contains("a DaemonSet has its host port 81"));
}

#[test]
fn a_fresh_node_that_will_not_do_is_left_to_sit_idle_instead_of_being_bought_again() {
    let mut world = World::new();
    let avoiding = |key, value| {
        let not_in = |key, value| json!({ "key": key, "operator": "NotIn", "values": [value] });
        node_terms(json!([{ "matchExpressions": [not_in(key, value), not_in("kubernetes.io/hostname", "bad")] }]))
    };
    world.node("ours-a", "small", json!({ "metadata": { "labels": { "rack": "a" } } }));
    assert!(world.admits("ours-a", avoiding("rack", "a")));
    assert!(!world.admits("ours-a", avoiding("kubernetes.io/hostname", "ours-a")));
    assert!(!world.pod_on("ours-a", "other", json!({})).admits("ours-a", avoiding("rack", "a")));
}

#[test]
fn a_pod_is_the_same_job_to_the_planner_waiting_and_running() {
    let mut world = World::new();
    let volumes = json!([{ "name": "data", "persistentVolumeClaim": { "claimName": "data" } }]);
    let pod = spec(json!({ "activeDeadlineSeconds": 60, "volumes": volumes, "nodeSelector": { "ssd": "true" } }));
    world.global("StorageClass", "disks", json!({ "volumeBindingMode": "WaitForFirstConsumer" }));
    let waiting = world
        .object("PersistentVolumeClaim", "data", spec(json!({ "storageClassName": "disks" })))
        .pod("p", pod.clone())
        .job("p")
        .unwrap();
    let started = merged(pod, json!({ "status": { "startTime": "2027-01-01T00:00:00Z" } }));
    world.node("ip-10-0-0-1", "small", json!({})).pod_on("ip-10-0-0-1", "p", started.clone());
    let [running] = &world.node("foreign", "small", json!({})).pod_on("foreign", "q", started).look().queue.running[..]
    else {
        panic!()
    };
    let key = |job: &nodetide_planner::Job| (job.shape.need, job.group.clone(), job.limit, job.account.clone());
    assert_eq!(key(&running.job), key(&waiting));
    assert_eq!((waiting.shape.need.volumes, waiting.account.as_deref()), (1, Some("ns")));
}

#[test]
fn the_pods_of_an_indexed_job_share_a_template_and_keep_their_index() {
    let (mut world, key) = (World::new(), "batch.kubernetes.io/job-completion-index");
    for index in ["0", "1"] {
        world.pod(index, json!({ "metadata": { "labels": { "app": "sweep", key: index } } }));
    }
    let (first, second) = (&world.kinds.pods["ns/0"], &world.kinds.pods["ns/1"]);
    assert!(std::rc::Rc::ptr_eq(&first.template, &second.template));
    assert_eq!(
        [first.facts().label(key), second.facts().label(key), second.facts().label("app")],
        [Some("0"), Some("1"), Some("sweep")]
    );
}

#[test]
fn a_nodes_features_do_not_grow_with_the_jobs_whose_pods_avoid_each_other() {
    let mut world = World::new();
    let loner =
        |job: u32| merged(avoiding_pods(&job.to_string(), "kubernetes.io/hostname"), labelled(&job.to_string()));
    world.node("ours-a", "gpu", json!({})).pod_on("ours-a", "placed", loner(0));
    let features = [1, 100].map(|jobs| {
        (0..jobs).for_each(|job| _ = world.pod(&job.to_string(), loner(job)));
        world.listed("ours-a").features.unwrap()
    });
    assert_eq!(features[0], features[1]);
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 64, ..crate::seeded() })]

    #[test]
    fn the_selectors_found_for_a_pod_are_all_that_select_it(
        selectors in vec(vec(("[ab]", "In|NotIn|Exists", vec("[xy]", 1..3)), 0..3), 1..9),
        labels in btree_map("[ab]", "[xy]", 0..3),
    ) {
        let term = |selector: &Vec<(String, String, Vec<String>)>| {
            let expression = |(key, operator, values): &_| json!({ "key": key, "operator": operator, "values": values });
            let expressions: Vec<Value> = selector.iter().map(expression).collect();
            json!({ "labelSelector": { "matchExpressions": expressions }, "topologyKey": "kubernetes.io/hostname" })
        };
        let terms = json!({ "requiredDuringSchedulingIgnoredDuringExecution": selectors.iter().map(term).collect::<Vec<_>>() });
        let mut world = World::new();
        world.pod("p", json!({ "metadata": { "labels": labels }, "spec": { "affinity": { "podAntiAffinity": terms } } }));
        let (pod, mut index) = (&world.kinds.pods["ns/p"], SelectorIndex::default());
        let all = &pod.template.placement.anti_affinity;
        all.iter().for_each(|selector| index.insert(selector));
        let covering: HashSet<_> = all.iter().filter(|selector| selector.selects(pod.facts())).collect();
        prop_assert_eq!(index.selecting(pod.facts()).collect::<HashSet<_>>(), covering);
    }
}
