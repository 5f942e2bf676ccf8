//! How soon an unschedulable pod leads to a create, and the daemon's memory with 10,000 pods, on a real control plane.
//!
//! Run tests/install/kubernetes.sh, then `cargo bench --bench kubernetes`.

#[allow(dead_code)]
#[path = "../tests/kubernetes/lab/mod.rs"]
mod lab;
#[path = "../tests/support/mod.rs"]
mod support;

use std::fs;
use std::time::{Duration, Instant};

use reqwest::Method;
use serde_json::{Value, json};

use lab::Lab;
use lab::api::{PODS, RUNTIME, pod};
use support::{Daemon, wait_for};

const TRIALS: usize = 31;
const MANY_PODS: usize = 10_000;
/// No node joins until all the pods wait, which can take a busy control plane longer than the default `boot_timeout`.
const ROOMY: [&str; 3] = ["LIMITS__MAX_NODES=2000", "LIMITS__MAX_TOTAL_PRICE=10000", "SCALING__BOOT_TIMEOUT=2h"];

/// Submits a pod that fills a node, so that no task fits beside it. Returns when that began, and when a watch saw the
/// scheduler's verdict.
async fn submit_and_watch(lab: &Lab, name: &str) -> (Instant, Instant) {
    let path = format!("{PODS}?watch=true&resourceVersion=0&fieldSelector=metadata.name={name}");
    let mut watch = lab.api.request(Method::GET, &path, &Value::Null).await.unwrap();
    let began = Instant::now();
    lab.api.try_call(Method::POST, PODS, &pod(name, json!({ "cpu": "15850m" }))).await.unwrap();
    let mut heard = String::new();
    while !heard.contains("\"Unschedulable\"") {
        heard += &String::from_utf8_lossy(&watch.chunk().await.unwrap().unwrap());
    }
    (began, Instant::now())
}

/// Of the daemon's main thread, which hears of a pod and decides. Unlike the other times, it does not grow with the load.
fn cpu_time(daemon: &Daemon) -> Duration {
    let figures = fs::read_to_string(format!("/proc/{}/schedstat", daemon.id())).unwrap();
    Duration::from_nanos(figures.split(' ').next().unwrap().parse().unwrap())
}

fn time_creates(lab: &Lab, daemon: &Daemon, title: &str) {
    let (mut from_verdict, mut from_submit, mut cpu) = (Vec::new(), Vec::new(), Vec::new());
    for _ in 0..TRIALS {
        let bought = lab.cloud.bought().len();
        let name = format!("probe-{bought}");
        let cpu_before = cpu_time(daemon);
        let (submitted, refused) = RUNTIME.block_on(submit_and_watch(lab, &name));
        let created = wait_for("a create", || lab.cloud.books().orders.get(bought).map(|(_, when)| *when));
        cpu.push(cpu_time(daemon) - cpu_before);
        from_verdict.push(created - refused);
        from_submit.push(created - submitted);
        wait_for("the pod to be bound", || {
            lab.api.get(&format!("{PODS}/{name}"))["spec"]["nodeName"].as_str().map(drop)
        });
        std::thread::sleep(Duration::from_millis(300));
    }
    for (start, mut times) in
        [("from the scheduler's verdict", from_verdict), ("from submitting", from_submit), ("CPU time up", cpu)]
    {
        times.sort();
        println!("{title}: {start} to the create, median {:.0?}, worst {:.0?}", times[TRIALS / 2], times[TRIALS - 1]);
    }
}

/// With the labels that the Job controller gives, and a third of them in each zone.
fn task(index: usize) -> Value {
    let mut pod = pod(&format!("sweep-of-parameters-{index}-x7k2p"), json!({ "cpu": "150m", "memory": "256Mi" }));
    let uid = "0b1f6c1e-52b7-4b0e-9a57-3f6f1a2c9d11";
    pod["metadata"]["labels"] = json!({
        "batch.kubernetes.io/controller-uid": uid, "controller-uid": uid,
        "batch.kubernetes.io/job-name": "sweep-of-parameters", "job-name": "sweep-of-parameters",
        "batch.kubernetes.io/job-completion-index": index.to_string(),
    });
    let zone = ["a", "b", "c"][index % 3];
    pod["spec"]["nodeSelector"] = json!({ lab::cloud::ZONE: zone });
    pod
}

fn report_use(daemon: &Daemon, title: &str) {
    let read = |file| fs::read_to_string(format!("/proc/{}/{file}", daemon.id())).unwrap();
    let mib = |key: &str| {
        let status = read("status");
        let line = status.lines().find(|line| line.starts_with(key)).unwrap();
        line.split_whitespace().nth(1).unwrap().parse::<f64>().unwrap() / 1024.0
    };
    let ticks: u64 = read("stat").split(' ').skip(13).take(2).map(|ticks| ticks.parse::<u64>().unwrap()).sum();
    let cpu = ticks as f64 / rustix::param::clock_ticks_per_second() as f64;
    let load = fs::read_to_string("/proc/loadavg").unwrap();
    let (now, peak, load) = (mib("VmRSS"), mib("VmHWM"), load.split(' ').next().unwrap());
    println!("{title}: {now:.1} MiB resident, {peak:.1} at the peak, {cpu:.2} s of CPU so far (load average {load})");
}

fn wait_for_none(lab: &Lab, filter: &str) {
    while !lab.api.list(&format!("{PODS}?fieldSelector={filter}&limit=1")).is_empty() {
        std::thread::sleep(Duration::from_secs(2));
    }
}

fn main() {
    let lab = Lab::new();
    let daemon = lab.start(&ROOMY);
    time_creates(&lab, &daemon, "few pods");
    report_use(&daemon, "few pods");

    lab.cloud.books().is_slow = true;
    lab.api.submit((0..MANY_PODS).map(task));
    while daemon.status()["jobs_waiting"] != MANY_PODS {
        std::thread::sleep(Duration::from_secs(1));
    }
    report_use(&daemon, "10,000 waiting");

    lab.cloud.books().is_slow = false;
    wait_for_none(&lab, "spec.nodeName=");
    let started = json!({ "status": { "phase": "Running", "startTime": jiff::Timestamp::now() } });
    let status = |index| format!("{PODS}/{}/status", lab::api::name(&task(index)));
    lab.api.call_all(&Method::PATCH, (0..MANY_PODS).map(|index| (status(index), started.clone())));
    println!("10,000 running: on {} nodes", lab.cloud.bought().len() - TRIALS);
    time_creates(&lab, &daemon, "10,000 running");
    report_use(&daemon, "10,000 running");
}
