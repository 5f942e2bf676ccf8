//! Partitions as a label and a taint, and namespaces as accounts.

use serde_json::{Value, json};

use crate::lab::Lab;
use crate::lab::api::{NODES, name, pod};
use crate::support::{assert_has, succeeds, wait_for_output};

const PARTITIONS: &str = r#"
[[partition]]
name = "cpu"
sizes = ["small"]
[[partition]]
name = "debug"
sizes = ["small"]
max_nodes = 1
"#;

fn for_debug(name: &str) -> Value {
    let mut pod = pod(name, json!({ "cpu": "1500m" }));
    pod["spec"]["nodeSelector"] = json!({ "partition": "debug" });
    pod["spec"]["tolerations"].as_array_mut().unwrap().push(json!({ "key": "partition", "value": "debug" }));
    pod
}

#[test]
#[ignore = "needs a Kubernetes control plane"]
fn pods_get_nodes_in_their_partitions_and_a_full_one_holds_up_no_other() {
    let lab = Lab::new();
    lab.add_config(PARTITIONS);
    lab.api.submit([for_debug("debug-0"), for_debug("debug-1"), pod("plain", json!({ "cpu": "100m" }))]);
    let _daemon = lab.start(&[]);
    for pod in lab.wait_for_bound(2) {
        let node = lab.api.get(&format!("{NODES}/{}", pod["spec"]["nodeName"].as_str().unwrap()));
        assert_eq!(node["metadata"]["labels"]["partition"], if name(&pod) == "plain" { "cpu" } else { "debug" });
    }
    wait_for_output(&mut lab.command("jobs", &[]), &["max_nodes = 1 of partition debug"]);
    assert_eq!(lab.node_names().len(), 2);
}

#[test]
#[ignore = "needs a Kubernetes control plane"]
fn nothing_is_bought_for_a_pod_that_its_namespace_cannot_pay_for() {
    let lab = Lab::new();
    lab.add_config(
        "[[account]]\nname = \"default\"\nbudget = { amount = 0.3, per = \"month\", longest_job = \"1h\" }\n",
    );
    lab.api.submit([pod("dear", json!({ "cpu": "8" })), pod("cheap", json!({ "cpu": "1" }))]);
    let _daemon = lab.start(&[]);
    assert_eq!(name(&lab.wait_for_bound(1)[0]), "cheap");
    lab.wait_for_event("dear", "the budget of account default would not pay for it");
    assert_has(&succeeds(&mut lab.command("status", &[])), &["account default"]);
    assert_eq!(lab.node_names().len(), 1);
}
