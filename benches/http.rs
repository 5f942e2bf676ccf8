//! How long answers take with 10,000 nodes and 100,000 waiting jobs, while the daemon plans and others ask.
//!
//! `cargo bench --bench http`

#[allow(dead_code)]
#[path = "../tests/web/scene.rs"]
mod scene;
#[path = "../tests/support/mod.rs"]
mod support;

use std::fs;
use std::process::Stdio;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::{scope, sleep};
use std::time::{Duration, Instant};

use scene::{Scene, numbered};
use serde_json::{Value, json};
use support::Daemon;

const NODES: usize = 10_000;
const JOBS: usize = 100_000;
const PAUSE: Duration = Duration::from_millis(5);

fn main() {
    let scene = Scene::new(NODES, JOBS);
    let daemon = scene.start();
    println!("{:<58}{:>8}{:>8}{:>8}", "ms", "median", "p99", "most");
    while_the_queue_changes(&scene, || {
        time(&daemon, "/status.json", "", 2000);
        time(&daemon, "/healthz", "", 1000);
        for path in ["/metrics", "/charts", "/api/v1/nodes?limit=15", "/api/v1/jobs?limit=15&q=job99999"] {
            time(&daemon, path, "", 100);
        }
        let dump = || assert!(scene.command(&["jobs", "--json"]).stdout(Stdio::null()).status().unwrap().success());
        meanwhile(dump, || time(&daemon, "/status.json", "beside `jobs --json` in a loop", 2000));
    });
    drop(daemon);

    // The largest /status.json: it lists every idle node.
    let unfit = numbered("job", JOBS).into_iter().map(|id| json!({ "id": id, "cpus": 64, "memory_mib": 100 }));
    scene.write("queue.json", json!({ "jobs": unfit.collect::<Value>() }));
    scene.set_nodes(&numbered("lab-a-", NODES), 0);
    let daemon = scene.start();
    daemon.wait_for_status("idle nodes", |status| status["idle_times"].as_object().unwrap().len() == NODES);
    while_the_queue_changes(&scene, || time(&daemon, "/status.json", "with all nodes idle", 2000));
    println!("load average {}", fs::read_to_string("/proc/loadavg").unwrap().trim());
}

/// So that each poll, once a second, needs a new plan.
fn while_the_queue_changes(scene: &Scene, work: impl FnOnce()) {
    let queue = fs::read_to_string(scene.path("queue.json")).unwrap();
    let mut turn = 0;
    let change = move || {
        turn += 1;
        scene.write("queue.json", queue.replacen("\"job0\"", &format!("\"new{turn}\""), 1));
        sleep(Duration::from_millis(800));
    };
    meanwhile(change, work);
}

fn meanwhile(mut repeated: impl FnMut() + Send, work: impl FnOnce()) {
    let is_done = AtomicBool::new(false);
    scope(|threads| {
        threads.spawn(|| {
            while !is_done.load(Ordering::Relaxed) {
                repeated();
            }
        });
        work();
        is_done.store(true, Ordering::Relaxed);
    });
}

/// From connecting to the last byte.
fn time(daemon: &Daemon, path: &str, circumstance: &str, requests: usize) {
    let (address, request) = (daemon.address(), format!("GET {path}"));
    let once = |_| {
        sleep(PAUSE);
        let started = Instant::now();
        assert_eq!(support::request(address, &request, &[]).0, 200);
        started.elapsed().as_secs_f64() * 1000.0
    };
    let mut times: Vec<f64> = (0..requests).map(once).collect();
    times.sort_by(f64::total_cmp);
    let [median, p99, most] = [requests / 2, requests * 99 / 100 - 1, requests - 1].map(|place| times[place]);
    println!("{:<58}{median:>8.2}{p99:>8.2}{most:>8.2}", format!("{path} {circumstance}"));
}
