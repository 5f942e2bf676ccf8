//! Trivial jobs on a warm embedded pool, against GNU parallel and `xargs` with as many slots.
//!
//! `cargo bench --bench local`. It needs GNU parallel.

#[path = "../tests/support/mod.rs"]
mod support;

use std::process::Command;
use std::time::Instant;

use support::{Daemon, nodetide, succeeds};
use tempfile::TempDir;

const JOBS: u32 = 1000;
const ROUNDS: usize = 7;

struct Contender {
    name: String,
    command: Command,
    seconds: Vec<f64>,
}

impl Contender {
    fn new(name: impl Into<String>, folder: &TempDir, script: &str) -> Self {
        let mut command = Command::new("sh");
        command.args(["-ec", script]).arg(nodetide(folder.path()).get_program()).current_dir(folder);
        Self { name: name.into(), command, seconds: Vec::new() }
    }

    fn run(&mut self) -> f64 {
        let began = Instant::now();
        succeeds(&mut self.command);
        began.elapsed().as_secs_f64()
    }
}

fn start_pool(isolation: &str, slots: usize) -> (Daemon, TempDir) {
    let folder = TempDir::new().unwrap();
    let config = format!(
        r#"
        name = "bench"
        limits = {{ min_nodes = {slots}, max_nodes = {slots}, max_total_price = {slots} }}
        cluster = {{ driver = "local" }}
        [[cloud]]
        name = "here"
        driver = "local"
        isolation = "{isolation}"
        size = [{{ name = "one", cpus = 1, memory = "1GiB", price = 1 }}]
        "#
    );
    std::fs::write(folder.path().join("pool.toml"), config).unwrap();
    (Daemon::start(nodetide(folder.path()).args(["run", "--config", "pool.toml"])), folder)
}

fn main() {
    let slots = std::thread::available_parallelism().unwrap().get();
    let pools = ["auto", "process-groups"].map(|isolation| start_pool(isolation, slots));
    let job = r#""$0" job --config pool.toml"#;
    let mut contenders = vec![
        Contender::new("GNU parallel", &pools[0].1, &format!("seq {JOBS} | parallel -j {slots} /bin/true")),
        Contender::new(
            "xargs, which only spawns",
            &pools[0].1,
            &format!("seq {JOBS} | xargs -P {slots} -n 1 /bin/true"),
        ),
    ];
    for (daemon, folder) in &pools {
        let kind = daemon.status()["isolation"]["here"].as_str().unwrap().to_owned();
        let array = format!("{job} submit --wait --array {JOBS} /bin/true");
        let one_by_one = format!("{job} wait $(seq {JOBS} | xargs -P {slots} -n 1 {job} submit /bin/true)");
        contenders.push(Contender::new(format!("one array; {kind}"), folder, &array));
        contenders.push(Contender::new(format!("a submit each; {kind}"), folder, &one_by_one));
    }
    // Taking turns spreads a noisy neighbour over all. The first round only warms up.
    for round in 0..=ROUNDS {
        for contender in &mut contenders {
            let seconds = contender.run();
            contender.seconds.extend((round > 0).then_some(seconds));
        }
    }
    contenders.iter_mut().for_each(|contender| contender.seconds.sort_by(f64::total_cmp));
    println!("{JOBS} runs of /bin/true on {slots} slots: median (least, most) of {ROUNDS} rounds");
    for Contender { name, seconds, .. } in &contenders {
        let (median, least, most) = (seconds[ROUNDS / 2], seconds[0], seconds[ROUNDS - 1]);
        let speed = contenders[0].seconds[ROUNDS / 2] / median;
        println!("{median:6.2} s ({least:.2}, {most:.2})  {speed:4.1} x  {name}");
    }
}
