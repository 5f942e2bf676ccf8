//! Every route and operating command, on a full pool whose queue keeps changing.

use std::fs;
use std::process::Stdio;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::{scope, sleep};
use std::time::{Duration, Instant};

use crate::scene::{ADMIN_TOKEN, Scene, bearer};
use crate::support::{Daemon, request};
use crate::usage::{cpu_seconds, mebibytes};

const WATCHING: Duration = Duration::from_secs(20);
/// Each thing is repeated for this long, and at least `LEAST_REPEATS` times.
const TIMING: Duration = Duration::from_secs(1);
const LEAST_REPEATS: usize = 5;

/// `JOB` stands for the last job's id.
const ROUTES: [&str; 19] = [
    "GET /healthz",
    "GET /readyz",
    "GET /_health/ping",
    "GET /status.json",
    "GET /metrics",
    "GET /",
    "GET /charts",
    "GET /api/v1/openapi.json",
    "GET /api/v1/status",
    "GET /api/v1/nodes",
    "GET /api/v1/nodes?q=lab-a-9",
    "GET /api/v1/jobs",
    "GET /api/v1/jobs?q=JOB",
    "GET /api/v1/explain?id=JOB",
    "GET /api/v1/events",
    "GET /api/v1/history",
    "GET /api/v1/spend",
    "POST /api/v1/nodes/lab-a-0/hold",
    "POST /api/v1/pause",
];
const COMMANDS: [&str; 14] = [
    "resume",
    "health",
    "status",
    "status --json",
    "nodes",
    "jobs",
    "jobs --json",
    "explain JOB",
    "explain lab-a-9",
    "events",
    "events -n 100000",
    "spend",
    "node hold lab-a-1",
    "down --no-wait",
];

pub fn measure((nodes, jobs): (usize, usize)) {
    let scene = Scene::new(nodes, jobs);
    let daemon = scene.start();
    println!("{nodes} nodes and {jobs} waiting jobs: {:.2} s of CPU to start", cpu_seconds(&daemon));
    let fill = |words: &str| words.replace("JOB", &format!("job{}", jobs - 1));
    let run = |words: &str| {
        let mut command = scene.command(&fill(words).split(' ').collect::<Vec<_>>());
        assert!(command.stdout(Stdio::null()).status().unwrap().success(), "{words}");
    };
    let (address, token) = (daemon.address(), bearer(ADMIN_TOKEN));
    let ask = |route: &str| assert_eq!(request(address, &fill(route), &[&token]).0, 200, "{route}");
    while_the_queue_changes(&scene, || {
        watch(&daemon);
        println!("{:<44}{:>10}{:>10}", "ms", "median", "most");
        meanwhile(|| run("jobs --json"), || time("GET /status.json beside `jobs --json`", || ask("GET /status.json")));
        ROUTES.into_iter().for_each(|route| time(route, || ask(route)));
        COMMANDS.into_iter().for_each(|words| time(words, || run(words)));
    });
    println!("at most {:.1} MiB through all of that", mebibytes(&daemon, "VmHWM"));
}

fn watch(daemon: &Daemon) {
    let before = cpu_seconds(daemon);
    sleep(WATCHING);
    let percent = 100.0 * (cpu_seconds(daemon) - before) / WATCHING.as_secs_f64();
    let [resident, peak] = ["VmRSS", "VmHWM"].map(|field| mebibytes(daemon, field));
    println!("left alone: {resident:.1} MiB resident, at most {peak:.1}; {percent:.1}% of a core");
}

/// So that each poll, at most once a second, needs a new plan.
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
    /// Also if the work panics, which the scope would otherwise never report.
    struct Finish<'a>(&'a AtomicBool);
    impl Drop for Finish<'_> {
        fn drop(&mut self) {
            self.0.store(true, Ordering::Relaxed);
        }
    }
    let is_done = AtomicBool::new(false);
    scope(|threads| {
        threads.spawn(|| {
            while !is_done.load(Ordering::Relaxed) {
                repeated();
            }
        });
        let _finish = Finish(&is_done);
        work();
    });
}

fn time(name: &str, once: impl Fn()) {
    let (began, mut times) = (Instant::now(), Vec::new());
    while times.len() < LEAST_REPEATS || began.elapsed() < TIMING {
        sleep(Duration::from_millis(5));
        let started = Instant::now();
        once();
        times.push(started.elapsed().as_secs_f64() * 1000.0);
    }
    times.sort_by(f64::total_cmp);
    println!("{name:<44}{:>10.2}{:>10.2}", times[times.len() / 2], times[times.len() - 1]);
}
