//! What each part of the sizing model is worth: replays the cost benchmark's cases with one part at a time taken out.
//!
//!     cargo bench -p nodetide-sim --bench ablation -- BENCH [SUITE_OR_CASE...] [CHANGE...]
//!
//! A `CHANGE` is a JSON object of `Tuning`'s fields. With any, those are replayed in place of the usual parts. The scores
//! are the referee's, from the floors and peers in its `baselines.csv`, but the records are not audited.

use std::collections::{BTreeMap, HashMap};
use std::path::Path;
use std::time::Duration;

use nodetide_planner::{Job, Limits, Money, Resources, Rules, Shape, Size, Time, Tuning};
use nodetide_pool::Settings;
use nodetide_sim::{Dependency, History, Submission, Workload, replay};
use serde::Deserialize;
use serde::de::DeserializeOwned;

const ORIGIN: Time = Time::from_millis(1_000_000_000_000);
/// So that one easy case cannot carry a mean.
const LEAST_RATIO: f64 = 0.25;

const PARTS: [(&str, &str); 13] = [
    ("(the whole model)", "{}"),
    ("refilling by flows", r#"{"steady_per_boot": 0}"#),
    ("doubt of a burst's run times", r#"{"unknown_spread": 0, "spread_per_variation": 0}"#),
    ("the slots' shadow price", r#"{"slot_price": 0}"#),
    ("pressure", r#"{"slot_pressure": 0, "price_pressure": 0}"#),
    ("spare room", r#"{"return_to_keep": 1e99, "return_to_buy": 1e99}"#),
    ("buying ahead", r#"{"return_to_buy": 1e99}"#),
    ("the short idle time", r#"{"idle_boots": 0}"#),
    ("waiting for turnover", r#"{"turns": 1e99, "ending_within": 0}"#),
    ("guarding", r#"{"guard_rest": null}"#),
    ("weighing a drain", r#"{"drain_margin": 0}"#),
    ("replacing poor nodes", r#"{"replace_margin": 1e99}"#),
    ("lending a stuck drain's room", r#"{"drain_patience": {"secs": 1000000000, "nanos": 0}}"#),
];

#[derive(Deserialize)]
struct Case {
    case: String,
    suite: String,
    workload: String,
    max_nodes: Option<u32>,
    max_total_price: Option<Money>,
    /// In seconds.
    boot: Option<u64>,
}

#[derive(Deserialize)]
struct Peer {
    case: String,
    floor: f64,
    waste_percent: f64,
    delay_percent: f64,
    mean_wait_s: f64,
}

#[derive(Deserialize)]
struct SizeRow {
    name: String,
    cpus: u32,
    memory_mib: u32,
    gpus: u32,
    price: Money,
}

#[derive(Deserialize)]
struct JobRow {
    id: String,
    submit: u64,
    run: u64,
    nodes: u32,
    cpus: u32,
    memory_mib: u32,
    gpus: u32,
    limit: Option<u64>,
    group: String,
    #[serde(default)]
    after: String,
}

struct Score {
    overhead: f64,
    wait: f64,
    /// Drains and opens of nodes, for each hour of a node's life.
    switches: f64,
}

fn read<T: DeserializeOwned>(path: &Path) -> Vec<T> {
    let rows = csv::Reader::from_path(path).and_then(|mut file| file.deserialize().collect());
    rows.unwrap_or_else(|error| panic!("{}: {error}", path.display()))
}

fn workload(path: &Path) -> Workload {
    let (mut workload, mut places) = (Workload::default(), HashMap::new());
    for (place, row) in read::<JobRow>(path).into_iter().enumerate() {
        let after: Vec<usize> = row.after.split_whitespace().map(|id| places[id]).collect();
        let (delay, run) = (Duration::from_secs(row.submit), Duration::from_secs(row.run));
        let at =
            after.iter().map(|&job| workload.jobs[job].at + workload.jobs[job].run).max().unwrap_or(ORIGIN) + delay;
        let job = Job::new(&row.id, Shape::new(Resources::new(row.cpus, row.memory_mib, row.gpus), row.nodes));
        let job = Job { limit: row.limit.map(Duration::from_secs), group: Some(row.group.into()), ..job };
        workload.jobs.push(Submission { job, at, run });
        workload.dependencies.extend((!after.is_empty()).then_some(Dependency { job: place, after, delay }));
        places.insert(row.id, place);
    }
    workload
}

fn score(history: &History, workload: &Workload, rules: &Rules, rival: &Peer) -> Score {
    let (mut bill, mut node_hours) = (0.0, 0.0);
    for node in &history.nodes {
        let hours =
            rules.clouds[0].billed(node.destroyed.expect("a node leaked") - node.created).as_secs_f64() / 3600.0;
        (bill, node_hours) = (bill + node.size.price.as_f64() * hours, node_hours + hours);
    }
    let (mut waited, mut cost_of_waits, mut cost_of_runs, mut prices) = (0.0, 0.0, 0.0, HashMap::new());
    for job in &history.jobs {
        let (shape, wait) = (&job.submission.job.shape, job.wait().expect("a job never ran").as_secs_f64());
        let cheapest = || rules.sizes.iter().filter(|size| size.fits(shape)).map(|size| size.price).min();
        let price = (prices.entry(shape).or_insert_with(cheapest).unwrap_or_default() * shape.nodes).as_f64();
        waited += wait;
        cost_of_waits += price * wait;
        cost_of_runs += price * job.submission.run.as_secs_f64();
    }
    let span = |end: Option<Time>| (end.unwrap_or(ORIGIN) - ORIGIN).as_secs_f64();
    let at_best = span(workload.jobs.iter().map(|job| job.at + job.run).max());
    let delay = match workload.dependencies.is_empty() {
        true => cost_of_waits / cost_of_runs,
        false => span(history.jobs.iter().filter_map(|job| job.end()).max()) / at_best - 1.0,
    };
    Score {
        overhead: 100.0 * (bill / rival.floor - 1.0 + delay) / (rival.waste_percent + rival.delay_percent),
        wait: waited / history.jobs.len() as f64 / rival.mean_wait_s,
        switches: history.switches.len() as f64 / node_hours,
    }
}

fn run(bench: &Path, case: &Case, tuning: &Tuning) -> Score {
    let size = |row: SizeRow| {
        let capacity = Resources::new(row.cpus, nodetide_planner::usable_memory_mib(row.memory_mib, 0.95), row.gpus);
        Size { name: row.name.into(), capacity, price: row.price, ..Size::default() }
    };
    let (max_nodes, max_total_price) = (case.max_nodes.unwrap_or(!0), case.max_total_price.unwrap_or(Money::UNLIMITED));
    let mut settings = Settings::of_catalog("bench", read(&bench.join("catalog.csv")).into_iter().map(size).collect());
    settings.rules.limits = Limits { max_nodes, max_total_price, ..Limits::UNCAPPED };
    settings.rules.scaling.tuning = tuning.clone();
    let workload = workload(&bench.join(format!("workloads/{}.csv", case.workload)));
    let boot = Duration::from_secs(case.boot.unwrap_or(90));
    let replayed = replay(&settings, boot, workload.clone(), |_| ()).expect("the replay failed");
    let peers = read::<Peer>(&bench.join("baselines.csv")).into_iter().filter(|peer| peer.case == case.case);
    let overhead = |peer: &Peer| peer.waste_percent + peer.delay_percent;
    let rival = peers.min_by(|a, b| overhead(a).total_cmp(&overhead(b))).expect("the case has no peer");
    score(&replayed.history, &workload, &settings.rules, &rival)
}

fn geometric_mean(ratios: impl ExactSizeIterator<Item = f64>) -> f64 {
    let count = ratios.len() as f64;
    (ratios.map(|ratio| ratio.max(LEAST_RATIO).ln()).sum::<f64>() / count).exp()
}

fn main() {
    let words: Vec<String> = std::env::args().skip(1).filter(|word| word != "--bench").collect();
    let Some((bench, words)) = words.split_first() else { return eprintln!("give the cost benchmark's folder") };
    let (bench, (changes, names)): (&Path, (Vec<&str>, Vec<&str>)) =
        (bench.as_ref(), words.iter().map(String::as_str).partition(|word| word.starts_with('{')));
    let mut cases: Vec<Case> = read(&bench.join("cases.csv"));
    cases.retain(|case| names.is_empty() || names.contains(&&*case.suite) || names.contains(&&*case.case));
    let parts = if changes.is_empty() { PARTS.to_vec() } else { changes.iter().map(|&json| (json, json)).collect() };
    for (name, change) in parts {
        let tuning: Tuning = serde_json::from_str(change).expect("not a change to the tuning");
        let mut suites: BTreeMap<&str, Vec<Score>> = BTreeMap::new();
        cases.iter().for_each(|case| suites.entry(&case.suite).or_default().push(run(bench, case, &tuning)));
        println!("{name}");
        for (suite, scores) in suites {
            let overhead = geometric_mean(scores.iter().map(|score| score.overhead));
            let wait = geometric_mean(scores.iter().map(|score| score.wait));
            let switches = scores.iter().map(|score| score.switches).fold(0.0, f64::max);
            let each: String = scores.iter().map(|score| format!(" {:.2}", score.overhead)).collect();
            println!("  {suite:9} overhead {overhead:.3}  wait {wait:.2}  most switches {switches:.1}  cases{each}");
        }
    }
}
