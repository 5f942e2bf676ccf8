//! Partitions: their sizes, caps, minimums and idle times.

use crate::pool::*;

/// Both partitions have every size, so the sizes are `a`'s first, `b`'s first, `a`'s second and so on.
fn divided(sizes: Vec<Size>, edit: impl FnOnce(&mut [Partition; 2])) -> Pool {
    let mut partitions = ["a", "b"].map(Partition::new);
    edit(&mut partitions);
    Pool::with(sizes, |rules| rules.divide(partitions.into(), |_, _| true))
}

fn within(partition: &str, jobs: Vec<Job>) -> Vec<Job> {
    let constraint = Constraint::all_of([Partition::new(partition).feature()]);
    let place = |job: Job| Job {
        id: format!("{partition}{}", job.id).into(),
        shape: Shape { constraint: constraint.clone(), ..job.shape.clone() },
        ..job
    };
    jobs.into_iter().map(place).collect()
}

/// How many nodes are bought in each partition.
fn bought(pool: &mut Pool, waiting: &[Job]) -> [usize; 2] {
    let (plan, rules) = (pool.plan(waiting), pool.planner.rules());
    [0, 1].map(|own| plan.creates.iter().filter(|create| rules.sizes[create.size].partition == Some(own)).count())
}

#[test]
fn a_partition_at_its_cap_holds_up_no_other_however_urgent_its_jobs() {
    let by_nodes = Limits { max_nodes: 2, ..Limits::UNCAPPED };
    for limits in [by_nodes, Limits { max_total_price: money(2.5), ..Limits::UNCAPPED }] {
        let mut pool = divided(vec![size("small", 2, 1.0)], |[a, _]| a.limits = limits);
        let urgent = within("a", jobs(5, 2)).into_iter().map(|job| Job { priority: 9, ..job });
        let waiting: Vec<Job> = urgent.chain(within("b", jobs(4, 2))).collect();
        assert_eq!(bought(&mut pool, &waiting), [2, 4]);
        assert!(pool.reasons(&waiting)[4].to_string().ends_with("of partition a"));
    }
}

#[test]
fn a_job_that_may_use_either_gets_the_cheaper_until_that_is_full() {
    let mut partitions = ["dear", "cheap"].map(Partition::new);
    partitions[1].limits.max_nodes = 3;
    let mut pool = Pool::with(vec![size("dear", 2, 2.0), size("cheap", 2, 1.0)], |rules| {
        rules.divide(partitions.to_vec(), |partition, size| partitions[partition].name == size.name);
    });
    assert_eq!([2, 5].map(|count| bought(&mut pool, &jobs(count, 2))), [[0, 2], [2, 3]]);
}

#[test]
fn a_partition_with_few_slots_fills_them_with_large_nodes() {
    let mut pool = divided(small_and_big(), |[a, _]| a.limits.max_nodes = 2);
    assert_eq!(pool.buys(&within("a", jobs(40, 2))), ["big", "big"]);
}

#[test]
fn room_is_made_for_a_wide_job_behind_the_caps_of_a_partition_a_cloud_and_a_size() {
    let (scarce, vast) =
        (Size { max_nodes: Some(1), ..size("scarce", 4, 1.0) }, Size { cloud: 1, ..size("vast", 8, 5.0) });
    let mut pool = Pool::with(vec![size("small", 2, 1.0), size("big", 4, 3.0), vast, scarce], |rules| {
        let mut partitions = ["a", "b"].map(Partition::new);
        partitions[0].limits = Limits { max_nodes: 3, max_total_price: money(9.0), min_nodes: 0 };
        rules.clouds = vec![CloudTerms { max_nodes: Some(3), ..CloudTerms::new("east") }, CloudTerms::new("west")];
        rules.divide(partitions.into(), |_, _| true);
    });
    // Partition b has a big node in the east, and a has the others.
    for (size, jobs) in [(3, 1), (0, 2), (0, 2), (4, 8)] {
        pool.add(size, Stage::Open, jobs);
    }
    let wide = within("a", vec![job("wide", 4, 3)]);
    pool.plan(&wide);
    pool.wait(HOUR);
    assert_eq!(pool.actions(&wide), [Some(Action::Drain); 4]);
}

#[test]
fn a_sizes_cap_counts_its_nodes_in_every_partition() {
    let mut pool = divided(vec![Size { max_nodes: Some(3), ..size("small", 2, 1.0) }], |_| {});
    pool.add(1, Stage::Open, 2);
    assert_eq!(bought(&mut pool, &[within("a", jobs(1, 2)), within("b", jobs(4, 2))].concat()), [1, 1]);
}

#[test]
fn a_lowered_cap_drains_its_own_partition_only() {
    let mut pool = divided(vec![size("small", 2, 1.0)], |[a, _]| a.limits.max_nodes = 0);
    pool.add(0, Stage::Open, 1);
    pool.add(1, Stage::Open, 1);
    assert_eq!(pool.actions(&[]), [Some(Action::Drain), None]);
}

#[test]
fn the_minimums_of_partitions_count_towards_the_pools() {
    let mut pool = divided(small_and_big(), |[_, b]| b.limits.min_nodes = 2);
    pool.planner
        .set_rules(Rules { limits: Limits { min_nodes: 3, ..Limits::UNCAPPED }, ..pool.planner.rules().clone() });
    assert_eq!(bought(&mut pool, &[]), [1, 2]);
}

#[test]
fn a_partition_has_its_own_idle_time() {
    let mut pool = divided(small_and_big(), |[_, b]| b.idle_timeout = Some(HOUR));
    pool.add(0, Stage::Open, 0);
    pool.add(1, Stage::Open, 0);
    pool.wait(MINUTE * 30);
    assert_eq!(pool.actions(&[]), [Some(Action::Drain), None]);
}

#[test]
fn the_checker_refuses_a_plan_above_a_partitions_caps() {
    let mut pool = divided(vec![size("small", 2, 1.0)], |_| {});
    pool.add(1, Stage::Open, 2);
    let plan = pool.plan(&within("b", jobs(2, 2)));
    let under = |max_nodes, price| {
        let mut rules = pool.planner.rules().clone();
        rules.partitions[1].limits = Limits { max_nodes, max_total_price: money(price), min_nodes: 0 };
        check(&rules, &pool.world(), &plan)
    };
    assert_eq!(under(3, 3.0), Ok(()));
    assert_eq!(under(2, 3.0), Err(Violation::BreaksCap("a partition's max_nodes")));
    assert_eq!(under(3, 2.9), Err(Violation::BreaksCap("a partition's max_total_price")));
}
