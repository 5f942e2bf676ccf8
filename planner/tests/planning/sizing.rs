use std::sync::Arc;

use crate::pool::*;

fn needing(need: Resources) -> Job {
    Job::new("job", Shape::new(need, 1))
}

fn shaped(job: Job, change: impl FnOnce(&mut Shape)) -> Job {
    let mut job = job;
    change(&mut job.shape);
    job
}

fn with_feature(feature: &str) -> Job {
    shaped(job("job", 1, 1), |shape| shape.constraint = Constraint::all_of([feature.into()]))
}

#[test]
fn an_empty_queue_buys_nothing() {
    assert_eq!(Pool::new(small_and_big()).buys(&[]), [""; 0]);
}

#[test]
fn each_job_gets_the_cheapest_size_that_fits_however_the_sizes_are_listed() {
    let sizes = [8, 1, 4, 2].map(|cpus| size(&format!("c{cpus}"), cpus, cpus.into()));
    assert_eq!(Pool::new(sizes.to_vec()).buys(&[job("a", 3, 1), job("b", 6, 1)]), ["c4", "c8"]);
}

#[test]
fn memory_is_matched_after_scaling() {
    assert_eq!([0.95, 0.5].map(|scaling| usable_memory_mib(128, scaling)), [121, 64]);
    assert_eq!(usable_memory_mib(100, 0.29), 29);
    let mut pool = Pool::new(vec![Size { capacity: Resources::new(1, 121, 0), ..size("only", 1, 1.0) }]);
    assert_eq!(pool.buys(&[needing(Resources::new(1, 121, 0))]), ["only"]);
    assert_eq!(pool.buys(&[needing(Resources::new(1, 122, 0))]), [""; 0]);
}

#[test]
fn a_size_without_gpus_or_scratch_fits_no_job_that_needs_them_and_the_rest_are_served() {
    let scratch = Resources { scratch_mib: 1, ..Resources::new(1, 1, 0) };
    for need in [Resources::new(9, 1, 0), Resources::new(1, 9000, 0), Resources::new(1, 1, 1), scratch] {
        let reasons = Pool::new(small_and_big()).reasons(&[needing(need), job("other", 1, 1)]);
        assert_eq!(reasons, [JobReason::NoSizeFits { need }, JobReason::Buying]);
    }
}

#[test]
fn features_and_instance_types_choose_the_size() {
    let sizes =
        vec![size("a.spot", 2, 0.5), size("a", 2, 1.0), Size { features: vec!["arm".into()], ..size("b", 2, 2.0) }];
    let mut pool = Pool::new(sizes);
    assert_eq!(pool.buys(&[with_feature("arm")]), ["b"]);
    assert_eq!(pool.buys(&[with_feature("instancetype=a")]), ["a"]);
    assert_eq!(pool.reasons(&[with_feature("risc")]), [JobReason::NoSizeMatches { features: "risc".into() }]);
}

#[test]
fn spot_serves_only_jobs_that_opted_in() {
    let spot = Size { spot: true, ..size("spot", 2, 1.0) };
    let mut pool = Pool::new(vec![size("steady", 2, 1.0), spot.clone()]);
    assert_eq!(pool.buys(&[job("a", 1, 1), shaped(job("b", 2, 1), |shape| shape.spot = true)]), ["spot", "steady"]);
    pool.add(1, Stage::Open, 0);
    assert_eq!(pool.buys(&[job("a", 1, 1)]), ["steady"]);
    assert_eq!(Pool::new(vec![spot]).reasons(&[job("a", 1, 1)]), [JobReason::OnlySpotFits]);
}

#[test]
fn jobs_share_a_node_where_that_is_cheaper() {
    let mut pool = Pool::new(vec![size("small", 2, 1.0), size("big", 8, 3.0)]);
    assert_eq!(pool.buys(&jobs(5, 2)), ["big", "small"]);
    assert_eq!(pool.buys(&[Job { count: 8, ..job("array", 2, 1) }]), ["big", "big"]);
    let unlike: Vec<Job> =
        (1..=4).map(|index| Job::new(index.to_string(), Shape::new(Resources::new(2, index, 0), 1))).collect();
    assert_eq!(pool.buys(&unlike), ["big"]);
    assert_eq!(Pool::new(small_and_big()).buys(&jobs(4, 2)), ["small"; 4]);
}

#[test]
fn exclusive_jobs_and_jobs_kept_apart_get_nodes_of_their_own() {
    let exclusive = Job { count: 2, ..shaped(job("a", 1, 1), |shape| shape.exclusive = true) };
    let apart = Job { count: 2, ..shaped(job("a", 1, 1), |shape| shape.apart = true) };
    let mut pool = Pool::new(small_and_big());
    assert_eq!(pool.buys(&[exclusive.clone(), job("b", 1, 1)]).len(), 3);
    assert_eq!(pool.buys(&[apart.clone(), job("b", 1, 1)]).len(), 2);
    pool.add(1, Stage::Open, 1);
    assert_eq!([pool.buys(&[exclusive]).len(), pool.buys(&[apart]).len()], [2, 1]);
}

#[test]
fn a_wide_job_and_the_parts_of_one_job_get_distinct_nodes() {
    let mut pool = Pool::new(small_and_big());
    assert_eq!(pool.buys(&[job("wide", 1, 3)]), ["small"; 3]);
    assert_eq!(pool.buys(&[job("parts", 1, 1), job("parts", 1, 1)]), ["small"; 2]);
    assert_eq!(pool.buys(&[job("no-nodes", 1, 0)]), ["small"]);
    pool.add(1, Stage::Open, 0);
    assert_eq!(pool.buys(&[job("wide", 1, 3)]), ["small"; 2]);
}

#[test]
fn room_on_ready_booting_and_foreign_nodes_counts() {
    let mut pool = Pool::new(small_and_big());
    pool.add(0, Stage::Open, 1);
    pool.add(0, Stage::Booting { since: START }, 0);
    pool.add(0, Stage::Requested, 0);
    pool.foreign.push(ForeignNode { name: "static".into(), jobs: 0, free: Resources::new(3, 3000, 0), features: None });
    assert_eq!(pool.buys(&jobs(8, 1)), [""; 0]);
    assert_eq!(pool.buys(&jobs(9, 1)), ["small"]);
}

#[test]
fn a_drained_node_is_opened_before_one_is_bought() {
    let mut pool = Pool::new(small_and_big());
    pool.add(1, Stage::Closing, 0);
    let plan = pool.plan(&jobs(1, 1));
    assert_eq!((actions(&plan), plan.creates.len()), (vec![Some(Action::Open)], 0));
}

#[test]
fn a_wide_jobs_nodes_open_together() {
    let mut pool = Pool::new(small_and_big());
    pool.add(0, Stage::Closed, 0);
    pool.add(0, Stage::Booting { since: START }, 0);
    pool.wait(MINUTE * 6);
    assert_eq!(pool.actions(&[job("wide", 1, 2), job("narrow", 1, 1)]), [None, None]);
    pool.nodes[1].stage = Stage::Closed;
    assert_eq!(pool.actions(&[job("wide", 1, 2)]), [Some(Action::Open); 2]);
}

#[test]
fn nothing_is_bought_for_a_held_job() {
    let plan = Pool::new(small_and_big()).plan(&[Job { held: Some("Dependency".into()), ..job("a", 1, 1) }]);
    assert_eq!((plan.creates.len(), plan.reasons[0].to_string()), (0, "the scheduler holds it: Dependency".into()));
}

#[test]
fn a_barred_size_gives_way_to_the_next_best() {
    let mut pool = Pool::new(small_and_big());
    pool.bars.push(Bar { size: 0, cause: BarCause::Capacity });
    assert_eq!(pool.buys(&jobs(1, 1)), ["big"]);
    pool.bars.push(Bar { size: 1, cause: BarCause::Quota });
    assert_eq!(pool.reasons(&jobs(1, 1)), [JobReason::SizesBarred { size: "small".into(), cause: BarCause::Capacity }]);
}

#[test]
fn a_size_that_offers_less_than_it_should_is_not_bought_again_for_a_job_that_it_cannot_hold() {
    let mut pool = Pool::new(small_and_big());
    pool.add(0, Stage::Open, 0).free.memory_mib = 1900;
    assert_eq!(pool.buys(&[needing(Resources::new(1, 1950, 0))]), ["big"]);
}

#[test]
fn a_job_that_leaves_its_node_idle_is_reported() {
    let (mut pool, waiting) = (Pool::new(small_and_big()), jobs(1, 2));
    let node = pool.add(0, Stage::Open, 0).name.clone();
    assert_eq!(pool.plan(&waiting).ignored, []);
    pool.wait(MINUTE * 2);
    assert_eq!(pool.plan(&waiting).ignored, [(node, waiting[0].id.clone())]);
}

#[test]
fn room_that_a_job_does_not_take_on_a_busy_node_stops_counting() {
    let mut pool = Pool::new(small_and_big());
    pool.add(1, Stage::Open, 1);
    assert_eq!(pool.buys(&jobs(1, 1)), [""; 0]);
    pool.wait(MINUTE * 2);
    let due = pool.plan(&jobs(1, 1)).revisit;
    assert!(due <= pool.now);
    assert_eq!(pool.buys(&jobs(1, 1)), ["small"]);
}

#[test]
fn a_quote_names_the_jobs_of_each_node() {
    let queue = Queue { waiting: vec![Job { count: 2, ..job("array", 1, 1) }, job("large", 8, 1)], running: vec![] };
    let purchases = quote(rules(small_and_big()), Arc::new(queue)).purchases;
    let listed: Vec<_> = purchases.iter().map(|node| (node.size.as_str(), node.jobs.join(" "))).collect();
    assert_eq!(listed, [("big", "large".into()), ("small", "array array".into())]);
}

#[test]
fn a_reserved_node_does_not_make_its_size_look_small() {
    for allocatable in [None, Some(Resources::new(2, 2000, 0))] {
        let mut pool = Pool::new(small_and_big());
        let node = pool.add(0, Stage::Open, 0);
        (node.free, node.named, node.allocatable) = (Resources::NONE, true, allocatable);
        assert_eq!(pool.buys(&jobs(1, 2)), ["small"]);
    }
}

#[test]
fn a_spot_size_is_chosen_by_its_price_today_and_counted_at_its_most() {
    let spot = |name, most, today| Size { spot: true, market_price: Some(money(today)), ..size(name, 2, most) };
    let waiting = [Job { count: 3, ..shaped(job("a", 2, 1), |shape| shape.spot = true) }];
    let sizes = vec![spot("dear-today", 1.0, 0.9), spot("cheap-today", 2.0, 0.3)];
    assert_eq!(Pool::new(sizes.clone()).buys(&waiting), ["cheap-today"; 3]);
    let mut capped = Pool::with(sizes, |rules| rules.limits.max_total_price = money(3.0));
    assert_eq!(capped.buys(&waiting), ["cheap-today", "dear-today"]);
}

#[test]
fn a_small_part_of_a_job_leaves_the_large_node_that_was_up_first_to_the_large_part() {
    let mut pool = Pool::new(small_and_big());
    pool.add(1, Stage::Closed, 0);
    pool.add(0, Stage::Requested, 0);
    assert_eq!(pool.buys(&[job("both", 2, 1), job("both", 8, 1)]), [""; 0]);
}
