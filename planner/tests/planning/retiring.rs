use std::time::Duration;

use crate::pool::*;

/// The first whole minute at which something is done to a lone node.
fn minutes_until_action(mut pool: Pool, stage: Stage) -> Option<(u32, Action)> {
    pool.add(0, stage, 0);
    (0..200).find_map(|minute| {
        pool.now = START + MINUTE * minute;
        Some((minute, pool.actions(&[])[0]?))
    })
}

fn lone(stage: Stage) -> Option<(u32, Action)> {
    minutes_until_action(Pool::new(small_and_big()), stage)
}

#[test]
fn an_idle_node_is_drained_and_only_a_drained_one_destroyed() {
    assert_eq!(
        [Stage::Open, Stage::Closing, Stage::Closed].map(lone),
        [Some((5, Action::Drain)), None, Some((5, Action::Destroy))]
    );
}

#[test]
fn failed_nodes_go_at_their_deadlines_and_held_ones_never() {
    let down = |had_work, alone| Stage::Down { since: START, had_work, alone };
    let stages = [
        Stage::Booting { since: START },
        Stage::Faulty,
        down(false, true),
        down(true, true),
        down(true, false),
        Stage::Held,
    ];
    assert_eq!(
        stages.map(|stage| lone(stage).map(|(minute, _)| minute)),
        [Some(10), Some(0), Some(10), Some(60), None, None]
    );
}

#[test]
fn a_deadline_passes_only_with_a_listing_begun_after_it() {
    let mut pool = Pool::new(small_and_big());
    pool.add(0, Stage::Booting { since: START }, 0);
    pool.wait(HOUR);
    let plan = pool.plan_in(&[], |world| world.nodes_listed = Some(START + MINUTE));
    assert_eq!((actions(&plan), plan.relist), (vec![None], START + MINUTE * 10));
}

#[test]
fn one_idle_listing_is_not_enough() {
    let mut pool = Pool::new(small_and_big());
    pool.add(0, Stage::Open, 0).idle_listings = 1;
    pool.wait(HOUR);
    let plan = pool.plan(&[]);
    assert!(actions(&plan) == [None] && plan.relist < pool.now + MINUTE);
}

#[test]
fn idle_nodes_retire_only_in_an_open_window() {
    let windows = [54, 5, 1].map(Duration::from_mins).to_vec();
    let pool = Pool::with(small_and_big(), |rules| rules.scaling.shutdown_windows = windows);
    assert_eq!(minutes_until_action(pool, Stage::Open), Some((54, Action::Drain)));
}

#[test]
fn a_node_billed_by_the_hour_is_kept_until_its_hour_is_nearly_over() {
    let pool = Pool::with(small_and_big(), |rules| {
        (rules.scaling.idle_timeout, rules.clouds[0].billing_period) = (None, HOUR)
    });
    assert_eq!(minutes_until_action(pool, Stage::Open), Some((58, Action::Drain)));
}

#[test]
fn of_two_idle_nodes_the_one_that_a_job_needs_stays() {
    let mut pool = Pool::new(small_and_big());
    pool.add(1, Stage::Open, 0);
    pool.add(0, Stage::Open, 0);
    pool.wait(HOUR);
    assert_eq!(pool.actions(&jobs(1, 2)), [Some(Action::Drain), None]);
}

#[test]
fn a_busy_node_whose_size_has_left_the_config_is_left_to_its_jobs() {
    let mut pool = Pool::new(small_and_big());
    pool.add(0, Stage::Open, 1).size = None;
    pool.wait(HOUR);
    assert_eq!(pool.actions(&[]), [None]);
}

#[test]
fn a_request_that_no_job_needs_is_withdrawn() {
    assert_eq!(lone(Stage::Requested), Some((0, Action::Withdraw)));
}

#[test]
fn what_is_stale_stops_only_what_rests_on_it() {
    let mut pool = Pool::with(small_and_big(), |rules| rules.limits.min_nodes = 0);
    pool.add(0, Stage::Open, 0);
    pool.wait(HOUR);
    let mut outcome = |change: fn(&mut World<'_>)| {
        let plan = pool.plan_in(&jobs(1, 8), change);
        (plan.creates.len(), actions(&plan)[0])
    };
    assert_eq!(outcome(|_| {}), (1, Some(Action::Drain)));
    assert_eq!(outcome(|world| world.queue_is_stale = true), (0, Some(Action::Drain)));
    assert_eq!(outcome(|world| world.nodes_listed = None), (0, None));
    assert_eq!(outcome(|world| world.stale_clouds = &[0]), (0, None));
}
