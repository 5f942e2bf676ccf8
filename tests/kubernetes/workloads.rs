//! Pods as batch platforms make them, each from an empty pool and back to one. The platforms themselves do not run.

use serde_json::{Value, json};

use crate::lab::api::*;
use crate::lab::{JOBS, Lab};
use crate::support::wait_until;

fn job(name: &str, pods: u32, limits: Value) -> Value {
    let template = json!({ "spec": pod("", limits)["spec"] });
    json!({ "metadata": { "name": name }, "spec": { "parallelism": pods, "completions": pods, "template": template } })
}

/// Each pod would fill the cheapest size that holds it by half, so a node for each costs two thirds more.
#[test]
#[ignore = "needs a Kubernetes control plane"]
fn the_pods_of_a_job_are_bought_for_together_although_they_arrive_one_by_one() {
    let lab = Lab::new();
    let medium = r#"{ name = "medium", cpus = 8, memory = "32GiB", price = 0.8 },"#;
    let huge = r#"{ name = "huge", cpus = 32, memory = "128GiB", price = 3.2 },"#;
    lab.edit_config("size = [", &format!("size = [{medium} {huge}"));
    lab.cloud.books().is_slow = true;
    let daemon = lab.start(&[]);
    lab.api.create(JOBS, &job("executors", 10, json!({ "cpu": "4", "memory": "14Gi" })));
    daemon.wait_for_status("all to wait", |status| status["jobs_waiting"] == 10);
    wait_until("nodes for all", || {
        lab.api.list(PODS).iter().all(|pod| lab.api.events(name(pod)).contains("its nodes are"))
    });
    lab.cloud.books().is_slow = false;
    let bought = lab.run_to_the_end(10);
    assert!(bought.len() <= 6 && lab.cloud.books().highest_price < 7.9, "{bought:?}");
}

#[test]
#[ignore = "needs a Kubernetes control plane"]
fn a_ray_clusters_head_and_its_cpu_and_gpu_workers_get_their_sizes() {
    let lab = Lab::new();
    let head = pod("head", json!({ "cpu": "1", "memory": "4Gi" }));
    let _daemon = lab.start_with_waiting(pods("worker", 2, "7").chain([head, gpu_pod("gpu-worker", "4")]));
    assert_eq!(lab.run_to_the_end(4), ["gpu", "large"]);
}

/// This is how Kueue admits a Job without a ProvisioningRequest.
#[test]
#[ignore = "needs a Kubernetes control plane"]
fn a_suspended_job_gets_its_node_when_it_is_resumed() {
    let lab = Lab::new();
    lab.api.create(JOBS, &with(job("queued", 2, json!({ "cpu": "500m" })), "suspend", json!(true)));
    let _daemon = lab.start(&[]);
    assert_eq!(lab.cloud.bought().len(), 0);
    lab.api.patch(&format!("{JOBS}/queued"), &json!({ "spec": { "suspend": false } }));
    assert_eq!(lab.run_to_the_end(2), ["small"]);
}

#[test]
#[ignore = "needs a Kubernetes control plane"]
fn runners_that_request_nothing_share_the_cheapest_node() {
    let lab = Lab::new();
    let _daemon = lab.start_with_waiting((0..5).map(|index| pod(&format!("runner-{index}"), json!({}))));
    assert_eq!(lab.run_to_the_end(5), ["small"]);
}

#[test]
#[ignore = "needs a Kubernetes control plane"]
fn an_urgent_pod_preempts_at_the_cap_and_nothing_is_bought_for_it() {
    let lab = Lab::new();
    let class = json!({ "metadata": { "name": "urgent" }, "value": 1000 });
    lab.api.create("/apis/scheduling.k8s.io/v1/priorityclasses", &class);
    let _daemon = lab.start(&["LIMITS__MAX_NODES=1"]);
    lab.api.submit(pods("patient", 1, "15"));
    lab.wait_for_bound(1);
    lab.api.submit([with(pod("urgent", json!({ "cpu": "15" })), "priorityClassName", json!("urgent"))]);
    lab.wait_for_event("urgent", "room is being made for it");
    wait_until("it to take the node", || {
        lab.api.play_kubelets();
        lab.api.bound().iter().map(name).eq(["urgent"])
    });
    assert_eq!(lab.run_to_the_end(1), ["large"]);
}

#[test]
#[ignore = "needs a Kubernetes control plane"]
fn room_on_a_node_that_another_tool_has_tainted_is_not_counted_on() {
    let lab = Lab::new();
    let daemon = lab.start(&[]);
    lab.api.submit(pods("before", 1, "100m"));
    let path = format!("{NODES}/{}", node_of(&lab.wait_for_bound(1)[0]));
    daemon.wait_for_status("the node to be busy", |status| status["nodes_busy"] == 1);
    let mut taints = lab.api.get(&path)["spec"]["taints"].take();
    taints.as_array_mut().unwrap().push(json!({ "key": "maintenance", "effect": "NoSchedule" }));
    lab.api.patch(&path, &json!({ "spec": { "taints": taints } }));
    wait_until("the scheduler to hear of it", || lab.api.ask_scheduler().contains("untolerated taint"));
    lab.api.submit(pods("after", 1, "100m"));
    assert_eq!(lab.run_to_the_end(2), ["small"; 2]);
}

#[test]
#[ignore = "needs a Kubernetes control plane"]
fn a_job_whose_spot_instance_vanishes_goes_on_with_a_new_node() {
    let lab = Lab::new();
    let _daemon = lab.start(&["POLLING__CLOUD=300ms"]);
    lab.api.create(JOBS, &job("work", 1, json!({ "cpu": "1" })));
    let first = lab.wait_for_bound(1);
    let lost = node_of(&first[0]);
    lab.cloud.books().instances.remove(lost);
    let silent = json!({ "status": { "conditions": [{ "type": "Ready", "status": "Unknown" }] } });
    lab.api.patch(&format!("{NODES}/{lost}/status"), &silent);
    wait_until("its replacement", || lab.api.bound().iter().any(|pod| node_of(pod) != lost));
    assert_eq!(lab.run_to_the_end(1), ["small"; 2]);
}
