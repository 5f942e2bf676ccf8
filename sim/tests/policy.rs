//! The bill and the wait of the default policy on generated loads. The bounds leave room for tuning, but not for
//! losing a part of the model.

use std::time::Duration;

use nodetide_planner::{Job, Limits, Money, Resources, Shape, Size, Time};
use nodetide_pool::Settings;
use nodetide_sim::{Dependency, Ending, History, Submission, Workload, replay};

const ORIGIN: Time = Time::from_millis(1_000_000_000_000);
const PRICE_OF_A_CPU: f64 = 0.04;

struct Outcome {
    /// The bill over the price of the CPU hours that jobs used.
    cost: f64,
    /// In seconds.
    mean_wait: f64,
    history: History,
}

fn job(id: u64, cpus: u32, submit: u64, run: u64) -> Submission {
    let job = Job::new(id.to_string(), Shape::new(Resources::new(cpus, 1000, 0), 1));
    Submission { job, at: ORIGIN + Duration::from_secs(submit), run: Duration::from_secs(run) }
}

fn capped(max_nodes: u32, max_total_price: f64) -> Limits {
    Limits { max_nodes, max_total_price: max_total_price.try_into().unwrap(), ..Limits::UNCAPPED }
}

fn run(limits: Limits, boot: u64, workload: impl Into<Workload>) -> Outcome {
    let size = |cpus: u32| Size {
        name: format!("c{cpus}").into(),
        capacity: Resources::new(cpus, cpus * 2000, 0),
        price: Money::try_from(PRICE_OF_A_CPU * f64::from(cpus)).unwrap(),
        ..Size::default()
    };
    let mut settings = Settings::of_catalog("test", [1, 2, 4, 8, 16, 32, 48, 96, 192].map(size).into());
    settings.rules.limits = limits;
    let replayed = replay(&settings, Duration::from_secs(boot), workload, |_| ()).unwrap();
    assert_eq!(replayed.ending, Ending::Settled);
    let History { jobs, nodes, .. } = &replayed.history;
    let bill: f64 =
        nodes.iter().map(|node| node.size.price.over(node.destroyed.unwrap() - node.created).as_f64()).sum();
    let used = jobs.iter().map(|job| job.submission.run * job.submission.job.shape.need.cpus()).sum::<Duration>();
    let waited = jobs.iter().map(|job| job.wait().unwrap()).sum::<Duration>();
    Outcome {
        cost: bill / (used.as_secs_f64() / 3600.0 * PRICE_OF_A_CPU),
        mean_wait: waited.as_secs_f64() / jobs.len() as f64,
        history: replayed.history,
    }
}

#[track_caller]
fn assert_within(outcome: &Outcome, cost: f64, mean_wait: f64) {
    assert!(
        outcome.cost <= cost && outcome.mean_wait <= mean_wait,
        "cost {}, wait {}",
        outcome.cost,
        outcome.mean_wait
    );
}

/// Jobs of 12 CPUs, which waste a quarter of the cheapest node that holds one.
fn steady_flow(jobs: u64) -> Vec<Submission> {
    let mut random = fastrand::Rng::with_seed(1);
    (0..jobs).map(|id| job(id, 12, id * 40 + random.u64(..40), random.u64(1200..2400))).collect()
}

#[test]
fn a_steady_flow_costs_less_than_a_node_for_each_job_and_seldom_waits() {
    assert_within(&run(Limits::UNCAPPED, 90, steady_flow(1500)), 1.22, 15.0);
}

#[test]
fn a_drip_of_small_long_jobs_does_not_use_up_scarce_slots() {
    for boot in [30, 90, 300] {
        let drip: Vec<_> = (0..720).map(|id| job(id, 1, id * 20, 14_400)).collect();
        assert_within(&run(capped(10, 1000.0), boot, drip), 2.0, 120.0);
    }
}

#[test]
fn a_backlog_under_the_price_cap_gets_the_sizes_that_do_most_work_for_the_money() {
    let backlog: Vec<_> = (0..400).map(|id| job(id, 12, 0, 1800)).collect();
    // The cap pays for 40 such jobs at once, so the mean wait cannot be below 4.5 runs.
    assert_within(&run(capped(1000, 19.2), 90, backlog), 1.1, 4.7 * 1800.0);
}

#[test]
fn nodes_that_suit_a_long_backlog_badly_are_replaced() {
    // The first jobs fill the cap with nodes of 16 CPUs, of which the later ones would waste a quarter.
    let first = (0..30).map(|id| job(id, 16, id * 5, 1800));
    let backlog = (0..1600).map(|id| job(100 + id, 12, 600, 1500 + id * 37 % 600));
    let outcome = run(capped(1000, 19.2), 90, first.chain(backlog).collect::<Vec<_>>());
    assert!(outcome.history.nodes[..30].iter().all(|node| node.size.name == "c16"));
    assert_within(&outcome, 1.12, 11.5 * 3600.0);
}

#[test]
fn a_job_without_a_limit_that_holds_up_a_drain_for_days_does_not_stop_the_rest_of_the_queue() {
    let large = [job(0, 96, 0, 200 * 3600), job(1, 192, 600, 3600)];
    let small = (2..150).map(|id| job(id, 8, id * 3600, 1800));
    let outcome = run(capped(1000, 10.0), 90, large.into_iter().chain(small).collect::<Vec<_>>());
    let hours_waited: Vec<u64> = outcome.history.jobs.iter().map(|job| job.wait().unwrap().as_secs() / 3600).collect();
    assert!(hours_waited[1] <= 200, "{hours_waited:?}");
    assert!(hours_waited[2..].iter().all(|&hours| hours <= 5), "{hours_waited:?}");
}

#[test]
fn one_short_job_after_another_keeps_one_node_and_buys_no_spares_in_a_loop() {
    for (boot, run_time, gap) in [(90, 5, 10), (90, 10, 30), (300, 30, 60), (300, 100, 120)] {
        let hours = 6;
        let stream: Vec<_> = (0..hours * 3600 / gap).map(|id| job(id, 2, id * gap, run_time)).collect();
        let one_node_left_on = gap as f64 / run_time as f64;
        assert_within(&run(Limits::UNCAPPED, boot, stream), one_node_left_on * 1.3, boot as f64 / 10.0);
    }
}

#[test]
fn the_steps_of_a_pipeline_follow_each_other_on_the_same_nodes() {
    let (samples, steps) = (10, 12);
    let jobs = (0..samples * steps).map(|id| job(id as u64, 8, 0, 300 + id as u64 * 37 % 200)).collect();
    let step = |job: usize| Dependency { job, after: vec![job - samples], delay: Duration::from_secs(4) };
    let outcome =
        run(Limits::UNCAPPED, 90, Workload { jobs, dependencies: (samples..samples * steps).map(step).collect() });
    assert_within(&outcome, 1.15, 12.0);
}

#[test]
fn small_long_jobs_do_not_keep_large_nodes_alive_and_guarding_does_not_flap() {
    let small = (0..48).map(|id| job(id, 1, id * 1800, 40_000));
    let large = (0..24).map(|id| job(100 + id, 40, 20_000 + id * 2500, 2000));
    let outcome = run(Limits::UNCAPPED, 90, small.chain(large).collect::<Vec<_>>());
    assert_within(&outcome, 1.2, 100.0);
    assert!(outcome.history.switches.len() <= 2 * outcome.history.nodes.len());
}
