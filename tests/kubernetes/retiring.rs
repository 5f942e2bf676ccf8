//! Cordons, the last read before a destroy, and evictions.

use std::panic::{AssertUnwindSafe, catch_unwind};

use nodetide_drivers::clusters::kubernetes::{KubernetesCluster, KubernetesSettings};
use nodetide_planner::{Money, Name};
use nodetide_pool::{Cluster, ClusterNodeState, Opening};
use serde_json::{Value, json};

use crate::lab::api::{NODES, PODS, name, pod, pods};
use crate::lab::{BUDGETS, Lab, cloud};
use crate::support::{assert_has, fails, wait_until};

fn add_nodes(lab: &Lab, count: usize) -> Vec<Name> {
    let names: Vec<Name> = (0..count).map(|index| format!("lab-batch-{index}").into()).collect();
    for name in &names {
        let order = json!({ "name": name, "cpus": 4, "memory_mib": 1024, "gpus": 0, "features": [] });
        lab.api.create(NODES, &cloud::node(&order, &Default::default()));
    }
    names
}

/// As a scheduler does that has not heard of a cordon.
fn land(lab: &Lab, name: &str, node: &str) {
    let mut pod = pod(name, json!({ "cpu": "1" }));
    (pod["metadata"]["labels"], pod["spec"]["nodeName"]) = (json!({ "app": name }), json!(node));
    lab.api.create(PODS, &pod);
}

fn cordon_as_a_person(lab: &Lab, node: &str, is_cordoned: bool) {
    lab.api
        .patch(&format!("{NODES}/{node}?fieldManager=kubectl"), &json!({ "spec": { "unschedulable": is_cordoned } }));
}

fn with_driver(lab: &Lab, story: impl AsyncFnOnce(&KubernetesCluster)) {
    let settings = KubernetesSettings { kubeconfig: Some(lab.kubeconfig()), ..KubernetesSettings::default() };
    nodetide::service::block_on(async {
        let cluster = KubernetesCluster::new(settings, "lab", &[]);
        cluster.nodes().await?;
        story(&cluster).await;
        Ok(())
    })
    .unwrap();
}

/// The lab's calls block, so they get a thread of their own. Meanwhile the driver's watches hear nothing.
fn unseen<T: Send>(call: impl FnOnce() -> T + Send) -> T {
    std::thread::scope(|scope| scope.spawn(call).join().unwrap())
}

#[test]
#[ignore = "needs a Kubernetes control plane"]
fn a_pod_that_lands_on_a_cordoned_node_keeps_it_and_so_does_a_person() {
    let lab = Lab::new();
    let names = add_nodes(&lab, 12);
    with_driver(&lab, async |cluster| {
        cluster.drain(&names).await.unwrap();
        assert!(cluster.nodes().await.unwrap().iter().all(|node| node.state == ClusterNodeState::Drained));
        unseen(|| {
            land(&lab, "late", &names[0]);
            cordon_as_a_person(&lab, &names[1], false);
            cordon_as_a_person(&lab, &names[1], true);
        });
        assert_eq!(cluster.release(&names[..3]).await.unwrap(), names[2..3]);
        assert_eq!(cluster.release(&names).await.unwrap(), names[2..]);

        let opening = |name: &Name| Opening { name: name.clone(), instance: Name::default(), price: Money::ZERO };
        cluster.open(&[opening(&names[0]), opening(&names[1])]).await.unwrap();
        let states: Vec<_> = cluster.nodes().await.unwrap()[..2].iter().map(|node| node.state).collect();
        assert_eq!(states, [ClusterNodeState::Open, ClusterNodeState::Held]);
    });
}

#[test]
#[ignore = "needs a Kubernetes control plane"]
fn a_forced_drain_respects_disruption_budgets() {
    let lab = Lab::new();
    let names = add_nodes(&lab, 1);
    for name in ["guarded", "plain"] {
        land(&lab, name, &names[0]);
        let running =
            json!({ "status": { "phase": "Running", "conditions": [{ "type": "Ready", "status": "True" }] } });
        lab.api.patch(&format!("{PODS}/{name}/status"), &running);
    }
    let spec = json!({ "minAvailable": 1, "selector": { "matchLabels": { "app": "guarded" } } });
    lab.api.create(BUDGETS, &json!({ "metadata": { "name": "one" }, "spec": spec }));
    wait_until("the budget to count", || lab.api.get(&format!("{BUDGETS}/one"))["status"]["currentHealthy"] == 1);
    with_driver(&lab, async |cluster| {
        assert_has(&cluster.evict(&names).await.unwrap_err().message, &["pods/guarded/eviction", "disruption budget"]);
    });
    let is_leaving = |pod: &Value| pod["metadata"]["deletionTimestamp"].is_string();
    assert_eq!(lab.api.list(PODS).iter().map(is_leaving).collect::<Vec<_>>(), [false, true]);
}

#[test]
#[ignore = "needs a Kubernetes control plane"]
fn a_node_that_a_person_cordoned_stays_and_one_whose_instance_vanished_goes_with_its_pods() {
    let lab = Lab::new();
    let daemon = lab.start(&["POLLING__CLOUD=300ms"]);
    lab.api.submit(pods("work", 2, "16"));
    let bound = lab.wait_for_bound(2);
    let [held, lost] = [0, 1].map(|index| bound[index]["spec"]["nodeName"].as_str().unwrap());
    cordon_as_a_person(&lab, held, true);
    lab.wait_for_event(held, "a person holds it");
    lab.api.finish(&bound[..1]);
    lab.let_idle_nodes_go(&daemon);

    lab.cloud.books().instances.remove(lost);
    wait_until("the lost node and its pod to go", || lab.node_names() == [held] && lab.api.bound().is_empty());
    assert_eq!(lab.api.list(PODS).iter().map(name).collect::<Vec<_>>(), ["work-0"]);
    cordon_as_a_person(&lab, held, false);
    lab.wait_for_empty_pool();
}

#[test]
#[ignore = "needs a Kubernetes control plane"]
fn check_names_a_missing_right() {
    let lab = Lab::new();
    let role = "/apis/rbac.authorization.k8s.io/v1/namespaces/ops/roles/nodetide";
    let rules = lab.api.get(role)["rules"].take();
    let keep = |rules: Value, may_update: bool| {
        lab.api.patch(role, &json!({ "rules": rules }));
        let right = json!({
            "namespace": "ops", "verb": "update", "group": "coordination.k8s.io", "resource": "leases",
            "name": "nodetide-lab",
        });
        let review = json!({ "spec": { "user": "system:serviceaccount:ops:nodetide", "resourceAttributes": right } });
        wait_until("the API server to apply the role", || {
            lab.api.create("/apis/authorization.k8s.io/v1/subjectaccessreviews", &review)["status"]["allowed"]
                == may_update
        });
    };
    keep(json!([rules[0]]), false);
    let output = catch_unwind(AssertUnwindSafe(|| fails(lab.command("check", &[]).arg("--connect"))));
    keep(rules, true);
    assert_has(&output.unwrap(), &["may not update leases nodetide-lab in ops", "found 2 problems"]);
}
