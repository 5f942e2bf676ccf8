use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use crate::pool::*;

fn sizes() -> impl Strategy<Value = Vec<Size>> {
    let one = (1..17u32, 1..9u32, 0..2u32, 0..40u32, prop::option::weighted(0.15, 0..4u32), 0..2usize);
    prop::collection::vec(one, 1..6).prop_map(|sizes| {
        let build = |(index, (cpus, gib, gpus, price, max_nodes, cloud))| Size {
            capacity: Resources::new(cpus, cpus * gib * 1000, gpus),
            max_nodes,
            cloud,
            ..size(&format!("s{index}"), cpus, f64::from(price) / 10.0)
        };
        sizes.into_iter().enumerate().map(build).collect()
    })
}

/// Ids repeat now and then, which makes jobs of several parts.
fn queues() -> impl Strategy<Value = Vec<Job>> {
    let one = (0..9u32, 0..12_000u32, 0..8u32, prop_oneof![4 => Just(1), 1 => 2..5u32], 1..6u32, 0..3i64, 0..12u32);
    prop::collection::vec(one, 0..25).prop_map(|rows| {
        let mut jobs: Vec<Job> = Vec::new();
        for (index, (cpus, memory, gpu, nodes, count, priority, kind)) in rows.into_iter().enumerate() {
            let shape = Shape {
                exclusive: kind == 0,
                apart: kind == 1,
                ..Shape::new(Resources::new(cpus, memory, u32::from(gpu == 0)), nodes)
            };
            jobs.push(match jobs.last().filter(|_| kind == 2) {
                Some(first_part) => Job { shape, ..first_part.clone() },
                None => Job { count, priority, ..Job::new(index.to_string(), shape) },
            });
        }
        jobs
    })
}

fn stages() -> impl Strategy<Value = Stage> {
    let down = Stage::Down { since: START, had_work: true, alone: true };
    let all = [
        Stage::Requested,
        Stage::Booting { since: START },
        Stage::Open,
        Stage::Open,
        Stage::Closing,
        Stage::Closed,
        Stage::Held,
        Stage::Faulty,
        down,
        Stage::Leaving { stuck: false },
    ];
    prop::sample::select(all.to_vec())
}

fn in_two_clouds(sizes: Vec<Size>, limits: Limits, first_cloud: Option<u32>) -> Pool {
    Pool::with(sizes, |rules| {
        rules.limits = limits;
        let with_zones = CloudTerms { zones: vec!["east".into(), "west".into()], ..CloudTerms::new("b") };
        rules.clouds = vec![CloudTerms { max_nodes: first_cloud, ..CloudTerms::new("a") }, with_zones];
    })
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 2000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    /// `Pool::plan` runs the checker.
    #[test]
    fn any_plan_keeps_the_promises_and_buys_only_for_a_reason(
        sizes in sizes(),
        waiting in queues(),
        nodes in prop::collection::vec((0..6usize, stages(), 0..3u32), 0..12),
        (max_nodes, price, min_nodes, first_cloud) in (0..20u32, 0..30u32, 0..3u32, prop::option::of(0..6u32)),
        (is_auto, barred, full, foreign, stale) in (any::<bool>(), 0..12usize, 0..8usize, 0..3u32, 0..8usize),
    ) {
        let count = sizes.len();
        let mut pool = in_two_clouds(sizes, Limits { max_nodes, max_total_price: money(price.into()), min_nodes }, first_cloud);
        let mut rules = pool.planner.rules().clone();
        rules.scaling.idle_timeout = rules.scaling.idle_timeout.filter(|_| !is_auto);
        pool.planner.set_rules(rules);
        pool.planner.observe_boot(MINUTE);
        pool.bars.extend((barred < count).then_some(Bar { size: barred, cause: BarCause::Capacity }));
        pool.full_zones.extend((full < count).then_some(FullZone { size: full, zone: 0, until: Time::NEVER }));
        pool.foreign.push(ForeignNode { name: "static".into(), jobs: 0, free: Resources::new(foreign, 8000, 0), features: None });
        for (size, stage, jobs) in nodes {
            let has_joined = !matches!(stage, Stage::Requested | Stage::Booting { .. });
            let node = pool.add(size % count, stage, if has_joined { jobs } else { 0 });
            node.zone = (node.cloud == 1).then_some(size as u16 % 2);
            node.order = [Order::Hold, Order::Drain].get((size * 3 + jobs as usize) % 8).copied();
        }
        for _ in 0..3 {
            let plan = pool.plan_in(&waiting, |world| world.stale_clouds = [&[0][..], &[1]].get(stale).unwrap_or(&&[][..]));
            for node in plan.purchases(pool.planner.rules()) {
                prop_assert!(!node.jobs.is_empty() || node.reason == NodeReason::MinNodes);
            }
            pool.wait(MINUTE * 11);
        }
    }

    #[test]
    fn without_caps_every_job_that_fits_is_placed_for_no_more_than_a_node_each(sizes in sizes(), waiting in queues()) {
        let sizes: Vec<Size> = sizes.into_iter().map(|size| Size { max_nodes: None, cloud: 0, ..size }).collect();
        let alone = |job: &Job| sizes.iter().filter(|size| size.capacity.holds(job.shape.need)).map(|size| size.price).min();
        let plan = Pool::new(sizes.clone()).plan(&waiting);
        let mut node_each = Money::ZERO;
        for (row, job) in waiting.iter().enumerate() {
            let fits = waiting.iter().filter(|part| part.id == job.id).all(|part| alone(part).is_some());
            let seats: u32 = plan.places.iter().filter(|place| place.job as usize == row).map(|place| place.copies).sum();
            prop_assert_eq!(seats, if fits { job.count * job.shape.nodes } else { 0 });
            prop_assert_eq!(plan.reasons[row].has_place(), fits);
            node_each += alone(job).unwrap_or_default() * seats;
        }
        prop_assert!(plan.creates.iter().map(|create| sizes[create.size].price).sum::<Money>() <= node_each);
    }

    #[test]
    fn on_an_empty_pool_the_most_urgent_job_that_can_ever_run_gets_nodes(
        sizes in sizes(), waiting in queues(), max_nodes in 1..8u32, price in 0..9u32,
    ) {
        let sizes = sizes.into_iter().map(|size| Size { cloud: 0, ..size }).collect();
        let plan = in_two_clouds(sizes, Limits { max_nodes, max_total_price: money(price.into()), min_nodes: 0 }, None).plan(&waiting);
        let possible = (0..waiting.len()).filter(|&row| !plan.reasons[row].is_hopeless());
        if let Some(first) = possible.min_by_key(|&row| -waiting[row].priority) {
            prop_assert!(plan.places.iter().any(|place| place.job as usize == first), "{:?}", plan.reasons);
        }
    }

    #[test]
    fn money_reads_back_as_written_and_no_text_is_read_as_another_number(billionths in 0..=10u64.pow(18), text in "[-+0-9._eE]{0,40}") {
        let amount = Money::from_billionths(billionths);
        prop_assert_eq!(amount.to_string().parse::<Money>().ok(), Some(amount));
        if let (Ok(read), Ok(number)) = (text.parse::<Money>(), text.parse::<f64>()) {
            prop_assert!((read.as_f64() - number).abs() <= 1e-9 + number * 1e-15, "{text} was read as {read}");
        }
    }
}
