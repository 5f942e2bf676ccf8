use crate::pool::*;

fn in_three_zones() -> Pool {
    Pool::with(small_and_big(), |rules| rules.clouds[0].zones = vec!["a".into(), "b".into(), "c".into()])
}

fn only_in(zone: &str, mut job: Job) -> Job {
    job.shape.constraint = Constraint::all_of([format!("{ZONE_FEATURE}{zone}").into()]);
    job
}

fn zones(pool: &mut Pool, waiting: &[Job]) -> Vec<u16> {
    pool.plan(waiting).creates.iter().map(|create| create.zone.unwrap()).collect()
}

fn fill(pool: &mut Pool, zone: u16, minutes: u32) {
    pool.full_zones.extend((0..2).map(|size| FullZone { size, zone, until: START + MINUTE * minutes }));
}

#[test]
fn a_node_goes_to_the_first_zone_that_has_not_refused_or_else_to_the_one_that_did_longest_ago() {
    let mut pool = in_three_zones();
    let mut chosen = zones(&mut pool, &jobs(1, 1));
    for (zone, minutes) in [(0, 2), (1, 1), (2, 3)] {
        fill(&mut pool, zone, minutes);
        chosen.extend(zones(&mut pool, &jobs(1, 1)));
    }
    assert_eq!(chosen, [0, 1, 2, 1]);
}

#[test]
fn a_job_gets_the_zone_that_it_asks_for_and_shares_only_there() {
    let mut pool = in_three_zones();
    pool.add(0, Stage::Booting { since: START }, 0).zone = Some(0);
    assert_eq!(zones(&mut pool, &[only_in("b", job("1", 1, 1)), only_in("c", job("2", 1, 1))]), [1, 2]);
    assert_eq!(zones(&mut pool, &[only_in("a", job("1", 1, 1))]), [0; 0]);
    assert_eq!(pool.reasons(&[only_in("d", job("1", 1, 1))]), [JobReason::NoSizeMatches { features: "zone=d".into() }]);
}

#[test]
fn a_job_whose_zone_is_full_waits_for_it() {
    let mut pool = in_three_zones();
    fill(&mut pool, 1, 3);
    let plan = pool.plan(&[only_in("b", job("1", 1, 1))]);
    assert_eq!(plan.reasons[0], JobReason::SizesBarred { size: "small".into(), cause: BarCause::Capacity });
    assert_eq!((plan.creates.len(), plan.revisit), (0, START + MINUTE * 3));
}

#[test]
fn a_wide_job_is_completed_where_it_has_nodes_unless_that_zone_is_full() {
    let mut pool = in_three_zones();
    pool.add(0, Stage::Open, 0).zone = Some(2);
    assert_eq!(zones(&mut pool, &[job("wide", 2, 3)]), [2, 2]);
    fill(&mut pool, 2, 3);
    assert_eq!(zones(&mut pool, &[job("wide", 2, 3)]), [0, 0, 0]);
}

#[test]
fn the_checker_refuses_a_wrong_zone() {
    let mut pool = in_three_zones();
    for (job, zone) in [
        (job("any", 1, 1), Some(3)),
        (job("any", 1, 1), None),
        (only_in("b", job("1", 1, 1)), Some(0)),
        (job("wide", 1, 2), Some(1)),
    ] {
        let mut plan = pool.plan(&[job]);
        plan.creates[0].zone = zone;
        assert!(check(pool.planner.rules(), &pool.world(), &plan).is_err(), "{zone:?}");
    }
}
