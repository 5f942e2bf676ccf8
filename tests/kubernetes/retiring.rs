//! Cordons, the last read before a destroy, and evictions.

use std::fs;

use nodetide_drivers::clusters::kubernetes::{KubernetesCluster, KubernetesSettings};
use nodetide_planner::{Money, Name};
use nodetide_pool::{Cluster, ClusterNodeState, Opening};
use serde_json::{Value, json};
use tempfile::NamedTempFile;

use crate::lab::api::{NODES, PODS, name, pod, pods};
use crate::lab::{BUDGETS, Lab, REPLICA_SETS, cloud};
use crate::support::{Signal, assert_has, fails, wait_for, wait_until};

fn add_nodes(lab: &Lab, count: usize) -> Vec<Name> {
    let names: Vec<Name> = (0..count).map(|index| format!("lab-batch-{index}").into()).collect();
    for name in &names {
        lab.api.create(NODES, &cloud::plain_node(name, 4));
    }
    names
}

/// As a scheduler does that has not heard of a cordon.
fn land(lab: &Lab, name: &str, node: &str) {
    let mut pod = pod(name, json!({ "cpu": "1" }));
    (pod["metadata"]["labels"], pod["spec"]["nodeName"]) = (json!({ "app": name }), json!(node));
    lab.api.create(PODS, &pod);
}

fn with_driver(lab: &Lab, story: impl AsyncFnOnce(&KubernetesCluster)) {
    let settings = KubernetesSettings { kubeconfig: Some(lab.kubeconfig()), ..KubernetesSettings::default() };
    nodetide::service::block_on(async {
        let cluster = KubernetesCluster::new(settings, "lab", &[], &[]);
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
            lab.api.cordon_as_a_person(&names[1], false);
            lab.api.cordon_as_a_person(&names[1], true);
        });
        assert_eq!(cluster.release(&names[..3]).await.unwrap(), names[2..3]);
        assert_eq!(cluster.release(&names).await.unwrap(), names[2..]);
        assert_eq!(unseen(|| lab.api.list(NODES)).len(), 2);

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
    let _daemon = lab.start(&["POLLING__CLOUD=300ms"]);
    lab.api.submit(pods("work", 2, "15"));
    let bound = lab.wait_for_bound(2);
    let [held, lost] = [0, 1].map(|index| bound[index]["spec"]["nodeName"].as_str().unwrap());
    lab.api.cordon_as_a_person(held, true);
    lab.wait_for_event(held, "a person holds it");
    lab.api.finish(&bound[..1]);

    lab.cloud.books().instances.remove(lost);
    // As the node controller would, once the kubelet has fallen silent.
    let silent = json!({ "status": { "conditions": [{ "type": "Ready", "status": "Unknown" }] } });
    lab.api.patch(&format!("{NODES}/{lost}/status"), &silent);
    wait_until("the lost node and its pod to go", || lab.node_names() == [held] && lab.api.bound().is_empty());
    assert_eq!(lab.api.list(PODS).iter().map(name).collect::<Vec<_>>(), ["work-0"]);
    lab.api.cordon_as_a_person(held, false);
    lab.wait_for_empty_pool();
}

#[test]
#[ignore = "needs a Kubernetes control plane"]
fn a_service_that_tolerates_everything_leaves_a_gpu_node_within_its_budget() {
    let lab = Lab::new();
    let daemon = lab.start(&[]);
    let mut trainer = pod("trainer", json!({ "cpu": "1", "nvidia.com/gpu": "1" }));
    trainer["spec"]["tolerations"] = json!([{ "operator": "Exists" }]);
    lab.api.submit([trainer.clone()]);
    let job = lab.wait_for_bound(1);

    let (selector, mut template) = (json!({ "matchLabels": { "app": "typha" } }), trainer);
    template["metadata"] = json!({ "labels": { "app": "typha" } });
    template["spec"]["restartPolicy"] = json!("Always");
    template["spec"]["containers"][0]["resources"] = json!({ "limits": { "cpu": "100m" } });
    lab.api.create(
        REPLICA_SETS,
        &json!({ "metadata": { "name": "typha" }, "spec": { "selector": selector, "template": template } }),
    );
    lab.api.create(
        BUDGETS,
        &json!({ "metadata": { "name": "one" }, "spec": { "minAvailable": 1, "selector": selector } }),
    );
    lab.wait_for_bound(2);
    lab.api.play_kubelets();
    wait_until("the budget to count", || lab.api.get(&format!("{BUDGETS}/one"))["status"]["currentHealthy"] == 1);
    lab.api.create(NODES, &cloud::plain_node("system", 1));
    lab.api.finish(&job);
    daemon.wait_for_log("the eviction of a service pod was refused");
    assert_eq!((lab.node_names().len(), lab.api.bound()[0]["metadata"]["deletionTimestamp"].is_null()), (2, true));

    // A new daemon tries again at once.
    let mut daemon = daemon;
    assert!(daemon.end_with(Signal::TERM).success());
    lab.api.patch(&format!("{BUDGETS}/one"), &json!({ "spec": { "minAvailable": 0 } }));
    wait_until("the budget to allow it", || {
        lab.api.get(&format!("{BUDGETS}/one"))["status"]["disruptionsAllowed"] == 1
    });
    let _daemon = lab.start(&[]);
    wait_until("the service to move, and the node to go", || {
        lab.api.play_kubelets();
        lab.cloud.books().instances.is_empty()
            && lab.api.bound().iter().map(|pod| &pod["spec"]["nodeName"]).eq(["system"])
    });
    assert_eq!(lab.cloud.bought(), ["gpu"]);
}

#[test]
#[ignore = "needs a Kubernetes control plane"]
fn a_node_of_ours_that_does_not_pair_is_an_alert_and_outlives_boot_timeout_while_it_works() {
    let lab = Lab::new();
    lab.cloud.books().hides_instances = true;
    let daemon = lab.start(&["SCALING__BOOT_TIMEOUT=10s"]);
    lab.api.submit(pods("work", 1, "1"));
    let running = lab.wait_for_bound(1);
    daemon.wait_for_status("an alert", |status| status["alerts"].to_string().contains("ip-10-0-0-0.internal"));
    let ordered = lab.cloud.books().orders[0].1;
    wait_for("boot_timeout to be long past", || (ordered.elapsed().as_secs() >= 13).then_some(()));
    assert_eq!(lab.cloud.books().instances.len(), 1);
    lab.api.finish(&running);
    wait_until("the instance to go", || lab.cloud.books().instances.is_empty());
    assert_eq!(lab.cloud.books().killed, [""; 0]);
}

#[test]
#[ignore = "needs a Kubernetes control plane"]
fn check_names_every_missing_right() {
    let lab = Lab::new();
    let account = json!({ "metadata": { "generateName": "powerless-" } });
    let accounts = "/api/v1/namespaces/ops/serviceaccounts";
    let account = lab.api.create(accounts, &account);
    let granted = lab.api.create(&format!("{accounts}/{}/token", name(&account)), &json!({ "spec": {} }));
    let own_token = fs::read_to_string(lab.kubeconfig().with_file_name("token")).unwrap();
    let kubeconfig =
        fs::read_to_string(lab.kubeconfig()).unwrap().replace(&own_token, granted["status"]["token"].as_str().unwrap());
    let file = NamedTempFile::new().unwrap();
    fs::write(&file, kubeconfig).unwrap();
    let output = fails(lab.command("check", &[]).arg("--connect").env("KUBECONFIG", file.path()));

    let rbac = "/apis/rbac.authorization.k8s.io/v1";
    for role in ["clusterroles/ops:nodetide", "namespaces/ops/roles/nodetide"] {
        for rule in lab.api.get(&format!("{rbac}/{role}"))["rules"].as_array().unwrap() {
            let each = |key| rule[key].as_array().unwrap().iter().map(|word| word.as_str().unwrap());
            for (verb, resource) in
                each("verbs").flat_map(|verb| each("resources").map(move |resource| (verb, resource)))
            {
                assert_has(&output, &[&format!("may not {verb} {resource} ")]);
            }
        }
    }
}
