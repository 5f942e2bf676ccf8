//! Each rule of the policy, on the simplest history that calls for it.

use std::sync::Arc;
use std::time::Duration;

use crate::pool::*;

const SECOND: Duration = Duration::from_secs(1);

/// A job of 3 CPUs wastes a quarter of `small`, and none of `big`.
fn learning_pool() -> Pool {
    let mut pool =
        Pool::with(vec![size("small", 4, 4.0), size("big", 24, 24.0)], |rules| rules.scaling.idle_timeout = None);
    pool.planner.observe_boot(SECOND * 90);
    pool.plan(&[]);
    pool
}

fn start(pool: &mut Pool, job: Job, on: &str) {
    pool.running.push(Arc::new(Running { job, started: pool.now, on: vec![on.into()] }));
}

/// Jobs of `cpus` start every `gap`, on nodes that are not ours, and each runs for `run`.
fn live_through(pool: &mut Pool, count: u32, cpus: u32, gap: Duration, run: Duration) -> Vec<Plan> {
    let step = |job| {
        pool.wait(gap);
        pool.running.retain(|running| pool.now < running.started + run);
        start(pool, job, "elsewhere");
        pool.plan(&[])
    };
    jobs(count, cpus).into_iter().map(step).collect()
}

fn end_all(pool: &mut Pool, after: Duration) {
    pool.wait(after);
    pool.running.clear();
    pool.plan(&[]);
}

#[test]
fn a_steady_flow_gets_shared_nodes_and_a_lone_job_its_own() {
    let mut pool = learning_pool();
    assert_eq!(pool.buys(&[job("first", 3, 1)]), ["small"]);
    live_through(&mut pool, 600, 3, SECOND * 15, MINUTE * 20);
    assert!(pool.buys(&jobs(12, 3)).iter().all(|size| size == "big"));
}

#[test]
fn a_burst_shares_nodes_only_if_its_jobs_end_together() {
    let bought_after = |runs: [u32; 2]| {
        let mut pool = learning_pool();
        for (index, job) in jobs(16, 3).into_iter().enumerate() {
            start(&mut pool, job, "elsewhere");
            pool.plan(&[]);
            end_all(&mut pool, MINUTE * runs[usize::from(index % 8 == 0)]);
        }
        pool.wait(HOUR * 24);
        pool.plan(&jobs(8, 3)).creates.iter().filter(|create| create.reason != NodeReason::Spare).count()
    };
    assert_eq!([bought_after([30, 30]), bought_after([5, 200])], [1, 8]);
}

#[test]
fn spare_room_is_bought_ahead_of_a_flow_and_given_up_when_it_stops() {
    let mut pool = learning_pool();
    let plans = live_through(&mut pool, 200, 3, SECOND * 30, HOUR);
    assert!(plans[0].creates.is_empty());
    assert!(plans[199].creates.iter().any(|create| create.reason == NodeReason::Spare));
    pool.add(0, Stage::Open, 0);
    pool.wait(MINUTE * 2);
    assert_eq!(pool.plan(&[]).verdicts[0].reason, NodeReason::Spare);
    pool.wait(HOUR);
    assert_eq!(pool.actions(&[]), [Some(Action::Drain)]);
}

#[test]
fn a_fixed_idle_timeout_buys_no_spare_room() {
    let mut pool = learning_pool();
    let mut rules = pool.planner.rules().clone();
    rules.scaling.idle_timeout = Some(MINUTE);
    pool.planner.set_rules(rules);
    assert!(live_through(&mut pool, 200, 3, SECOND * 30, HOUR).iter().all(|plan| plan.creates.is_empty()));
}

#[test]
fn a_dear_node_is_closed_to_small_long_jobs_and_opened_for_large_ones_or_under_a_cap() {
    let mut pool = learning_pool();
    live_through(&mut pool, 10, 4, HOUR * 5, HOUR * 5);
    end_all(&mut pool, HOUR * 5);
    pool.add(1, Stage::Open, 4);
    start(&mut pool, Job { limit: Some(MINUTE * 30), ..job("brief", 4, 1) }, "n0");
    assert_eq!(pool.actions(&[]), [Some(Action::Drain)]);
    pool.nodes[0].stage = Stage::Closed;
    assert_eq!(pool.buys(&jobs(1, 4)), ["small"]);
    assert_eq!(pool.actions(&jobs(1, 20)), [Some(Action::Open)]);

    pool.nodes[0].untried = true;
    assert_eq!(pool.buys(&jobs(1, 4)), [""; 0], "a node that has only just joined drained is not refused");
    pool.nodes[0].untried = false;

    pool.planner.set_limits(Limits { max_nodes: 1, ..Limits::UNCAPPED });
    assert_eq!(pool.plan(&jobs(1, 4)).revisit, pool.now);
    assert_eq!(pool.actions(&jobs(1, 4)), [Some(Action::Open)]);
}

#[test]
fn no_node_is_bought_for_a_job_that_others_are_about_to_make_room_for() {
    let reason_at = |age: Duration| {
        let mut pool = learning_pool();
        live_through(&mut pool, 20, 4, MINUTE * 10, MINUTE * 10);
        end_all(&mut pool, MINUTE * 10);
        jobs(3, 4).into_iter().for_each(|job| start(&mut pool, job, "elsewhere"));
        pool.plan(&[]);
        pool.wait(age);
        pool.plan(&[job("next", 4, 1)]).reasons.remove(0)
    };
    assert_eq!([MINUTE, SECOND * 580].map(reason_at), [JobReason::Buying, JobReason::AwaitsFinish]);
}

#[test]
fn very_short_jobs_follow_each_other_onto_new_nodes() {
    let mut pool = learning_pool();
    live_through(&mut pool, 20, 4, SECOND * 10, SECOND * 10);
    end_all(&mut pool, SECOND * 10);
    pool.wait(HOUR);
    let seats = |pool: &mut Pool| -> u32 {
        pool.plan(&[Job { count: 40, ..job("array", 4, 1) }]).places.iter().map(|place| place.copies).sum()
    };
    assert_eq!(seats(&mut pool), 10);
    pool.wait(SECOND * 130);
    assert_eq!(seats(&mut pool), 40, "those that have not started by now were misjudged");
}

#[test]
fn an_idle_node_is_kept_across_the_usual_gap_between_two_steps() {
    let mut pool = learning_pool();
    pool.add(0, Stage::Open, 0);
    let mut is_kept = Vec::new();
    for job in jobs(12, 4) {
        pool.wait(HOUR);
        pool.running.clear();
        pool.nodes[0].idle_since = pool.now;
        pool.plan(&[]);
        pool.wait(SECOND * 8);
        is_kept.push(pool.actions(&[]) == [None]);
        start(&mut pool, job, "elsewhere");
        pool.plan(&[]);
    }
    assert_eq!((is_kept[0], is_kept[11]), (false, true));
}
