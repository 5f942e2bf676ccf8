//! The EKS example, with the EC2 driver and a fake EC2. The test does what nodeadm and the cloud controller would.

use std::fs;

use base64::Engine;
use base64::engine::general_purpose::STANDARD as BASE64;
use serde_json::json;

use crate::fake_ec2::{Fake, IMAGE};
use crate::lab::api::{NODES, pod};
use crate::lab::cloud::{self, ZONE};
use crate::lab::{Lab, project};
use crate::support::{Daemon, wait_for, wait_until};

#[test]
#[ignore = "needs a Kubernetes control plane"]
fn the_eks_example_buys_a_node_in_the_pods_zone_pairs_it_and_removes_it() {
    let (lab, ec2) = (Lab::new(), Fake::start());
    let example = |file: &str| fs::read_to_string(project("deploy/kubernetes/eks").join(file)).unwrap();
    let reach = format!(
        "driver = \"ec2\"\nendpoint = \"{}\"\ncredentials_file = \"credentials\"\nbilling_minimum = \"0s\"",
        ec2.url
    );
    let config = example("nodetide.toml").replace("driver = \"ec2\"", &reach).replace("ami-0123456789abcdef0", IMAGE);
    lab.write("nodetide.toml", &config);
    lab.write("user-data.txt", &example("user-data.txt"));
    lab.write("credentials", &ec2.credentials());
    // The chart's rights are for the Lease of this name.
    let daemon = Daemon::start(lab.command("run", &["NAME=lab"]).env("AWS_EC2_METADATA_DISABLED", "true"));

    let mut pod = pod("hello", json!({ "cpu": "2" }));
    pod["spec"]["nodeSelector"] = json!({ ZONE: "eu-west-1b", "nodetide/pool": "lab" });
    lab.api.submit([pod]);
    let machine = wait_for("a launch", || ec2.state().machines.first().cloned());
    assert_eq!(machine.order.get("NetworkInterface.1.SubnetId"), "subnet-0bbbbbbbbbbbbbbbb");
    assert_eq!(machine.tags["kubernetes.io/cluster/my-cluster"], "owned");

    let user_data = String::from_utf8(BASE64.decode(machine.order.get("UserData")).unwrap()).unwrap();
    let flag = |name: &str| user_data.split_once(&format!("\"--{name}=")).unwrap().1.split_once('"').unwrap().0;
    let flags = format!("{} {}", flag("node-labels"), flag("register-with-taints"));
    let order = json!({ "cpus": 4, "memory_mib": 14_000, "gpus": 0, "zone": "eu-west-1b", "user_data": flags });
    let mut node = cloud::node("ip-10-0-0-10.eu-west-1.compute.internal", &order);
    node["spec"]["providerID"] = json!(format!("aws:///eu-west-1b/{}", machine.id));
    lab.api.create(NODES, &node);

    let running = lab.wait_for_bound(1);
    daemon.wait_for_status("the node to be busy", |status| status["nodes_busy"] == 1);
    lab.api.finish(&running);
    wait_until("the node to go", || ec2.state().living().count() == 0 && lab.node_names().is_empty());
    assert_eq!(ec2.state().machines.len(), 1);
}
