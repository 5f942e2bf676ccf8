use crate::pool::*;

const CHEAP: usize = 0;
const DEARER: usize = 1;
const ON_DEMAND: usize = 2;

fn in_zones(zones: &[&str]) -> Pool {
    let spot = |name, price| Size { spot: true, ..size(name, 2, price) };
    Pool::with(vec![spot("cheap", 0.35), spot("dearer", 0.45), size("on-demand", 2, 1.0)], |rules| {
        rules.scaling.idle_timeout = None;
        rules.clouds[0].zones = zones.iter().map(|&zone| zone.into()).collect();
    })
}

/// Jobs that are expected to run for a fifth of `limit_hours`.
fn on_spot(count: u32, nodes: u32, limit_hours: u32) -> [Job; 1] {
    let mut job = Job { count, limit: Some(HOUR * limit_hours), ..job("spot", 2, nodes) };
    job.shape.spot = true;
    [job]
}

fn bought(pool: &mut Pool, waiting: &[Job]) -> Vec<(usize, Option<u16>)> {
    pool.plan(waiting);
    pool.wait(MINUTE);
    pool.plan(waiting).creates.iter().map(|create| (create.size, create.zone)).collect()
}

/// Ten nodes serve for `hours`, and then so many are evicted.
fn watch(pool: &mut Pool, size: usize, zone: Option<u16>, hours: u32, evictions: u32) {
    (0..10).for_each(|_| pool.add(size, Stage::Open, 2).zone = zone);
    pool.plan(&[]);
    pool.wait(HOUR * hours);
    (0..evictions).for_each(|_| pool.planner.observe_eviction(size, zone, pool.now));
    pool.nodes.clear();
    pool.plan(&[]);
}

#[test]
fn long_jobs_leave_a_harsh_size_and_then_spot_while_short_ones_stay() {
    let mut pool = in_zones(&[]);
    assert_eq!(bought(&mut pool, &on_spot(1, 1, 30)), [(CHEAP, None)]);
    watch(&mut pool, CHEAP, None, 3, 10);
    assert_eq!(bought(&mut pool, &on_spot(1, 1, 30)), [(DEARER, None)]);
    watch(&mut pool, DEARER, None, 3, 10);
    assert_eq!(bought(&mut pool, &on_spot(1, 1, 30)), [(ON_DEMAND, None)]);
    assert_eq!(bought(&mut pool, &on_spot(1, 1, 1)), [(CHEAP, None)]);
    pool.wait(HOUR * 24 * 14);
    assert_eq!(bought(&mut pool, &on_spot(1, 1, 30)), [(CHEAP, None)], "the record has faded");
}

#[test]
fn evictions_count_against_the_hours_that_nodes_served() {
    let mut pool = in_zones(&[]);
    watch(&mut pool, CHEAP, None, 100, 1);
    assert_eq!(bought(&mut pool, &on_spot(1, 1, 50)), [(CHEAP, None)]);
}

#[test]
fn a_burst_is_spread_over_the_zones_but_a_wide_job_takes_the_calmest_alone() {
    let mut pool = in_zones(&["a", "b", "c"]);
    let burst = bought(&mut pool, &on_spot(300, 1, 5));
    for zone in 0..3 {
        let there = burst.iter().filter(|&&node| node == (CHEAP, Some(zone))).count();
        assert!((90..=110).contains(&there), "{there} in zone {zone}");
    }
    watch(&mut pool, CHEAP, Some(0), 3, 10);
    watch(&mut pool, CHEAP, Some(1), 50, 0);
    assert_eq!(bought(&mut pool, &on_spot(1, 3, 5)), [(CHEAP, Some(1)); 3]);
}

#[test]
fn the_record_outlives_a_restart_and_a_config_that_lists_things_in_another_order() {
    let mut pool = in_zones(&["a", "b"]);
    watch(&mut pool, CHEAP, Some(1), 3, 10);
    let mut rules = pool.planner.rules().clone();
    rules.sizes.swap(CHEAP, DEARER);
    rules.clouds[0].zones.reverse();
    pool.planner = Planner::restore(rules, pool.planner.learnt(pool.now));
    assert_eq!(bought(&mut pool, &on_spot(1, 1, 5)), [(1, Some(1))], "the cheap size, in zone a");
}
