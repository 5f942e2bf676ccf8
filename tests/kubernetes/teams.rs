//! Partitions as a label and a taint, and namespaces as accounts.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use serde_json::{Value, json};

use crate::lab::Lab;
use crate::lab::api::*;
use crate::support::{Daemon, assert_has, succeeds, wait_for, wait_for_output};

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

const TEAMS: &str = r#"
[[partition]]
name = "cpu"
sizes = ["small", "large"]
[[partition]]
name = "gpu"
sizes = ["gpu"]
[[account]]
name = "default"
budget = { amount = 0.015, per = "month", longest_job = "5s" }
[[account]]
name = "vision"
budget = { amount = 100, per = "month", longest_job = "5s" }
"#;
/// Long enough to use up the first team's budget.
const LONG_RUN: Duration = Duration::from_secs(30);

fn hourly_price(size: &Value) -> f64 {
    if size == "gpu" { 2.0 } else { 0.2 }
}

fn trainer() -> Value {
    with(tolerating(gpu_pod("trainer", "4"), "partition"), "nodeSelector", json!({ "partition": "gpu" }))
}

/// The least and the most that each line of the bill can be. They differ by the time that the lab's own calls and the
/// news of them took, which is a fraction of a second unless the machine is overloaded.
#[derive(Default)]
struct Ledger(BTreeMap<String, [f64; 2]>);

impl Ledger {
    fn charge(&mut self, line: &str, hourly: f64, times: [Duration; 2]) {
        let sums = self.0.entry(line.to_owned()).or_default();
        sums.iter_mut().zip(times).for_each(|(sum, time)| *sum += hourly * time.as_secs_f64() / 3600.0);
    }

    /// Waits for the end of the nodes that were bought since `asked`.
    fn bill_nodes(&mut self, lab: &Lab, daemon: &Daemon, asked: Instant) {
        lab.wait_for_empty_pool();
        daemon.wait_for_status("the daemon to hear of it", |status| status["nodes_shutdown"] == 0);
        let (longest, books) = (asked.elapsed(), lab.cloud.books());
        for (order, began) in books.orders.iter().filter(|(_, began)| *began > asked) {
            let life = books.ends[order["node"].as_str().unwrap()] - *began;
            self.charge("all", hourly_price(&order["size"]), [life, longest]);
        }
    }

    /// Plays the kubelets of `count` pods, which start together and end together.
    fn run(&mut self, lab: &Lab, daemon: &Daemon, count: usize, time: Duration) {
        let all = format!("/api/v1/pods?{UNFINISHED},spec.nodeName!=");
        let pods = wait_for("the pods to be bound", || Some(lab.api.list(&all)).filter(|pods| pods.len() == count));
        let team = |pod: &Value| pod["metadata"]["namespace"].as_str().unwrap().to_owned();
        let report = |status: Value, running: usize| {
            let before = Instant::now();
            for pod in &pods {
                let path = format!("/api/v1/namespaces/{}/pods/{}/status", team(pod), name(pod));
                lab.api.patch(&path, &json!({ "status": status }));
            }
            daemon.wait_for_status("the daemon to hear of it", |status| status["jobs_running"] == running);
            [before, Instant::now()]
        };
        let began = report(json!({ "phase": "Running", "startTime": jiff::Timestamp::now() }), count);
        std::thread::sleep(time);
        let ended = report(json!({ "phase": "Succeeded" }), 0);
        let millicpus = |pod: &Value| {
            let cpu = pod["spec"]["containers"][0]["resources"]["requests"]["cpu"].as_str().unwrap();
            cpu.strip_suffix('m').unwrap().parse::<f64>().unwrap()
        };
        for pod in &pods {
            let node: f64 = pods.iter().filter(|other| node_of(other) == node_of(pod)).map(millicpus).sum();
            let books = lab.cloud.books();
            let (order, _) = books.orders.iter().find(|(order, _)| order["node"] == node_of(pod)).unwrap();
            let share = hourly_price(&order["size"]) * millicpus(pod) / node;
            self.charge(&team(pod), share, [ended[0] - began[1], ended[1] - began[0]]);
        }
    }
}

#[test]
#[ignore = "needs a Kubernetes control plane"]
fn of_two_teams_one_runs_out_of_money_and_the_other_goes_on_and_the_export_agrees_with_the_ledger() {
    let lab = Lab::new();
    lab.add_config(TEAMS);
    for (team, cpu) in [(PODS, "400m"), (OTHER_TEAMS_PODS, "1200m")] {
        lab.api.create(team, &trainer());
        lab.api.create(team, &pod("prepare", json!({ "cpu": cpu })));
    }
    let (asked, daemon, mut ledger) = (Instant::now(), lab.start(&[]), Ledger::default());
    ledger.run(&lab, &daemon, 4, LONG_RUN);
    ledger.bill_nodes(&lab, &daemon, asked);

    lab.api.delete_pod("trainer");
    lab.api.submit([trainer()]);
    lab.wait_for_event("trainer", "the budget of account default would not pay for it");
    let (asked, bought) = (Instant::now(), lab.cloud.bought().len());
    lab.api.create(OTHER_TEAMS_PODS, &pod("evaluate", json!({ "cpu": "1200m" })));
    ledger.run(&lab, &daemon, 1, Duration::from_secs(1));
    ledger.bill_nodes(&lab, &daemon, asked);
    assert_eq!(lab.cloud.bought()[bought..], ["small"]);

    let csv = succeeds(lab.command("spend", &[]).args(["--by=account", "--csv"]));
    let lines = csv.lines().skip(1).map(|line| line.split_once(',').unwrap());
    let mut exported: BTreeMap<&str, f64> = lines.map(|(line, spent)| (line, spent.parse().unwrap())).collect();
    exported.insert("all", exported.values().sum());
    for (line, [least, most]) in &ledger.0 {
        println!("{line}: {} exported, {least} to {most} in the ledger", exported[&**line]);
        assert!((0.99 * least..=1.01 * most).contains(&exported[&**line]), "{line}: {least} to {most}, in\n{csv}");
    }
}
