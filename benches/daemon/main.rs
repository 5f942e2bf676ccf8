//! The whole daemon's memory, CPU time and answers, through the real binary. docs/benchmarks.md has the figures.
//!
//! `cargo bench --bench daemon [-- idle | buying | pools | huge]`

mod pools;
#[allow(dead_code)]
#[path = "../../tests/web/scene.rs"]
mod scene;
#[path = "../../tests/support/mod.rs"]
mod support;
mod usage;

use std::fs;
use std::thread::sleep;
use std::time::{Duration, Instant};

use scene::Scene;
use support::{Daemon, nodetide};
use usage::{cpu_seconds, mebibytes, uncache};

const SETTLING: Duration = Duration::from_secs(15);
const IDLING: Duration = Duration::from_secs(120);

/// A cloud whose instances join at once. The names of those that exist are in the file `made`.
const BUYING_SCRIPT: &str = r#"
touch made
reply() { printf '{"%s":[%s]}' "$1" "$(sed "s/.*/$2/" | paste -s -d , -)"; }
case $1 in
create) grep -o '"name":"[^"]*' | cut -c 9- | flock made tee -a made | reply results '{"name":"&","id":"i-&"}' ;;
list) flock made cat made | reply instances \
    '{"id":"i-&","name":"&","size":"small","owner":"lab","state":"running","created":"'"$(date -u +%FT%TZ)"'"}' ;;
nodes) flock made cat made | reply nodes \
    '{"name":"&","state":"open","jobs":0,"free":{"cpus":2,"memory_mib":3000,"gpus":0}}' ;;
queue) cat queue.json ;;
*) echo {} ;;
esac"#;

fn main() {
    let asked: Vec<String> = std::env::args().skip(1).filter(|word| !word.starts_with('-')).collect();
    let parts: [(&str, fn()); 4] = [
        ("idle", idle),
        ("buying", || [1000, 10_000].into_iter().for_each(buy)),
        ("pools", || [(10, 100), (10_000, 100_000)].into_iter().for_each(pools::measure)),
        ("huge", || pools::measure((100_000, 1_000_000))),
    ];
    for (_, run) in parts.iter().filter(|(name, _)| asked.is_empty() || asked.iter().any(|word| word == name)) {
        run();
        println!("load average {}", fs::read_to_string("/proc/loadavg").unwrap());
    }
}

fn idle() {
    let (home, scene) = (tempfile::tempdir().unwrap(), with_default_pace(0, 0));
    let resident = mebibytes(&Daemon::start(nodetide(home.path()).arg("run")), "VmRSS");
    println!("just started, with the binary cached as it happens to be: {resident:.1} MiB resident");
    uncache(nodetide(home.path()).get_program());
    let daemons = [("embedded pool", Daemon::start(nodetide(home.path()).arg("run"))), ("exec drivers", scene.start())];
    sleep(SETTLING);
    let before = daemons.each_ref().map(|(_, daemon)| cpu_seconds(daemon));
    sleep(IDLING);
    for ((name, daemon), before) in daemons.iter().zip(before) {
        let percent = 100.0 * (cpu_seconds(daemon) - before) / IDLING.as_secs_f64();
        let [resident, own] = ["VmRSS", "RssAnon"].map(|field| mebibytes(daemon, field));
        println!("idle, {name}: {resident:.1} MiB resident, of which {own:.1} anonymous; {percent:.3}% of a core");
    }
}

/// From the start of the process until every node has joined.
fn buy(nodes: usize) {
    let scene = with_default_pace(nodes, nodes);
    scene.write("answer.sh", BUYING_SCRIPT);
    let began = Instant::now();
    let daemon = Daemon::start(&mut scene.command(&["run"]));
    daemon.wait_for_status("every node to join", |status| status["nodes_idle"] == nodes);
    let (cpu, peak) = (cpu_seconds(&daemon), mebibytes(&daemon, "VmHWM"));
    println!("buying {nodes} nodes: {cpu:.3} s of CPU, {:.2} s, at most {peak:.1} MiB", began.elapsed().as_secs_f64());
}

/// An empty pool, with each job in need of a node of its own.
fn with_default_pace(max_nodes: usize, jobs: usize) -> Scene {
    let scene = Scene::new(0, jobs);
    let config = fs::read_to_string(scene.path("nodetide.toml")).unwrap().replace("queue = \"1s\"", "");
    scene.write("nodetide.toml", config.replace("max_nodes = 0", &format!("max_nodes = {}", max_nodes.max(1))));
    scene
}
