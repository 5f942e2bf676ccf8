//! Each part of the model, on the simplest history that calls for it.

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

/// What is bought once the burst has paused.
fn sized(pool: &mut Pool, waiting: &[Job]) -> Plan {
    pool.plan(waiting);
    pool.wait(SECOND);
    pool.plan(waiting)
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
    let plan = sized(&mut pool, &jobs(8, 3));
    assert!(!plan.creates.is_empty() && plan.creates.iter().all(|create| create.size == 1));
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
        sized(&mut pool, &jobs(8, 3)).creates.iter().filter(|create| create.reason != NodeReason::Spare).count()
    };
    assert_eq!([bought_after([30, 30]), bought_after([5, 200])], [1, 8]);
}

#[test]
fn spare_room_is_bought_ahead_of_a_flow_and_given_up_when_it_stops() {
    let mut pool = learning_pool();
    pool.plan(&jobs(1, 3));
    let plans = live_through(&mut pool, 300, 3, SECOND * 30, HOUR);
    assert!(plans[..200].iter().all(|plan| plan.creates.is_empty()));
    assert!(plans[299].creates.iter().any(|create| create.reason == NodeReason::Spare));
    pool.add(0, Stage::Open, 0);
    pool.wait(MINUTE * 2);
    assert_eq!(pool.plan(&[]).verdicts[0].reason, NodeReason::Spare);
    pool.wait(HOUR);
    assert_eq!(pool.actions(&[]), [Some(Action::Drain)]);
}

#[test]
fn no_spare_room_is_bought_while_the_nodes_are_not_known() {
    let mut pool = learning_pool();
    pool.plan(&jobs(1, 3));
    live_through(&mut pool, 299, 3, SECOND * 30, HOUR);
    pool.wait(SECOND * 30);
    start(&mut pool, job("last", 3, 1), "elsewhere");
    assert!(pool.plan_in(&[], |world| world.nodes_listed = None).creates.is_empty());
    assert!(pool.plan(&[]).creates.iter().any(|create| create.reason == NodeReason::Spare));
}

#[test]
fn a_fixed_idle_timeout_buys_no_spare_room() {
    let mut pool = learning_pool();
    let mut rules = pool.planner.rules().clone();
    rules.scaling.idle_timeout = Some(MINUTE);
    pool.planner.set_rules(rules);
    assert!(live_through(&mut pool, 300, 3, SECOND * 30, HOUR).iter().all(|plan| plan.creates.is_empty()));
}

/// A large node runs one brief job, in a pool whose usual jobs are small and long.
fn guarded_pool() -> Pool {
    let mut pool = learning_pool();
    live_through(&mut pool, 10, 4, HOUR * 5, HOUR * 5);
    end_all(&mut pool, HOUR * 5);
    pool.add(1, Stage::Open, 4);
    start(&mut pool, Job { limit: Some(MINUTE * 30), ..job("brief", 4, 1) }, "n0");
    assert_eq!(pool.actions(&[]), [Some(Action::Drain)]);
    pool.nodes[0].stage = Stage::Closed;
    pool.wait(SECOND * 5);
    pool
}

#[test]
fn a_dear_node_is_closed_to_small_long_jobs_and_once_opened_for_a_large_one_does_not_flap() {
    let mut pool = guarded_pool();
    assert_eq!(pool.buys(&jobs(1, 4)), ["small"]);
    assert_eq!(pool.actions(&jobs(1, 20)), [Some(Action::Open)]);
    pool.nodes[0].stage = Stage::Open;
    pool.wait(MINUTE * 9);
    assert_eq!(pool.actions(&[]), [None]);
    pool.wait(MINUTE);
    assert_eq!(pool.actions(&[]), [Some(Action::Drain)]);
}

#[test]
fn a_guarded_node_opens_for_any_job_that_could_not_run_otherwise() {
    let (small, opened) = (jobs(1, 4), [Some(Action::Open)]);
    let mut capped = guarded_pool();
    capped
        .planner
        .set_rules(Rules { limits: Limits { max_nodes: 1, ..Limits::UNCAPPED }, ..capped.planner.rules().clone() });
    assert_eq!(capped.actions(&small), opened);

    let mut sold_out = guarded_pool();
    sold_out.bars.push(Bar { size: 0, cause: BarCause::Capacity });
    assert_eq!(sold_out.actions(&small), opened);

    assert_eq!(actions(&guarded_pool().plan_in(&small, |world| world.pause = Some(Pause::Operator))), opened);

    let held = Job { held: Some("it is pinned".into()), ..job("pod", 1, 1) };
    assert_eq!(guarded_pool().actions(std::slice::from_ref(&held)), [None]);
    assert_eq!(guarded_pool().actions(&[Job { needs_existing_node: true, ..held }]), opened);
}

#[test]
fn no_node_is_bought_for_a_job_that_others_are_about_to_make_room_for() {
    let reason_at = |age: Duration| {
        let mut pool = learning_pool();
        live_through(&mut pool, 20, 4, MINUTE * 5, MINUTE * 5);
        end_all(&mut pool, MINUTE * 5);
        jobs(10, 4).into_iter().for_each(|job| start(&mut pool, job, "elsewhere"));
        pool.plan(&[]);
        pool.wait(age);
        pool.reasons(&[job("next", 4, 1)]).remove(0)
    };
    assert_eq!([SECOND * 10, MINUTE * 4].map(reason_at), [JobReason::Buying, JobReason::AwaitsFinish]);
}

#[test]
fn very_short_jobs_take_turns_on_new_nodes() {
    let mut pool = learning_pool();
    live_through(&mut pool, 20, 4, SECOND * 10, SECOND * 10);
    end_all(&mut pool, SECOND * 10);
    pool.wait(HOUR);
    let seats = |pool: &mut Pool| -> u32 {
        sized(pool, &[Job { count: 40, ..job("array", 4, 1) }]).places.iter().map(|place| place.copies).sum()
    };
    assert!((5..=10).contains(&seats(&mut pool)));
    pool.wait(SECOND * 130);
    assert_eq!(seats(&mut pool), 40, "those that have not started by now were misjudged");
}

#[test]
fn an_idle_node_outlasts_the_gap_between_two_steps_of_a_pipeline() {
    let mut pool = learning_pool();
    pool.add(0, Stage::Open, 0).created = START - HOUR;
    let mut after = |wait| {
        pool.wait(wait);
        pool.actions(&[])[0]
    };
    assert_eq!([after(SECOND * 6), after(SECOND * 10)], [None, Some(Action::Drain)]);
}

#[test]
fn a_lone_job_is_served_at_once_and_a_burst_when_it_pauses_or_has_lasted_a_fiftieth_of_a_boot() {
    let mut pool = learning_pool();
    let is_served = |count| {
        pool.wait(SECOND / 2);
        !pool.plan(&jobs(count, 3)).creates.is_empty()
    };
    assert_eq!([1, 2, 3, 3, 3].map(is_served), [true, false, false, false, true]);
    let mut pool = learning_pool();
    pool.plan(&jobs(2, 3));
    let due = (3..6).map(|count| {
        pool.wait(SECOND / 2);
        pool.plan(&jobs(count, 3)).revisit
    });
    assert_eq!(due.max(), Some(START + SECOND * 9 / 5));
}

#[test]
fn a_far_dearer_size_stands_in_for_a_sold_out_one_only_after_a_while() {
    let mut pool = learning_pool();
    pool.bars.push(Bar { size: 0, cause: BarCause::Capacity });
    let waiting = [Job { limit: Some(HOUR * 24), ..job("long", 1, 1) }];
    assert_eq!(pool.reasons(&waiting), [JobReason::AwaitsCheaperSize { size: "small".into() }]);
    pool.wait(HOUR);
    assert_eq!(pool.buys(&waiting), ["big"]);
}

#[test]
fn jobs_are_learnt_from_although_running_ones_are_listed_without_their_constraints() {
    let mut pool = learning_pool();
    live_through(&mut pool, 600, 3, SECOND * 15, MINUTE * 20);
    let mut pods = jobs(8, 3);
    let anywhere = Constraint::Not(Box::new(Constraint::Has("taint".into())));
    pods.iter_mut().for_each(|pod| pod.shape.constraint = Some(Arc::new(anywhere.clone())));
    pool.plan(&pods);
    pool.wait(SECOND * 20);
    assert_eq!(pool.plan(&pods).creates[0].size, 1);
}

#[test]
fn a_planner_restored_from_what_another_learnt_decides_the_same() {
    let lived = || {
        let mut pool = learning_pool();
        live_through(&mut pool, 600, 3, SECOND * 15, MINUTE * 20);
        pool.add(0, Stage::Open, 0).allocatable = Some(Resources::new(4, 3000, 0));
        pool.plan(&[]);
        pool.nodes.clear();
        pool
    };
    let (mut original, mut restored, mut blank) = (lived(), lived(), lived());
    let stored = serde_json::to_string(&restored.planner.learnt(restored.now)).unwrap();
    restored.planner = Planner::restore(original.planner.rules().clone(), serde_json::from_str(&stored).unwrap());
    blank.planner = Planner::new(original.planner.rules().clone());
    let waiting = [jobs(8, 3), vec![Job::new("roomy", Shape::new(Resources::new(1, 3500, 0), 1))]].concat();
    let [original, restored, blank] = [&mut original, &mut restored, &mut blank].map(|pool| {
        pool.wait(SECOND * 20);
        pool.plan(&[]);
        sized(pool, &waiting).places
    });
    assert_eq!(restored, original);
    assert_ne!(blank, original);
}
