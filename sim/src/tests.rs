use std::sync::Arc;
use std::time::Duration;

use nodetide_planner::{Job, Money, Name, Resources, Shape, Size, Time};
use nodetide_pool::Batch;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;

const BOOT_S: u64 = 9;
const END_S: u64 = 150;

fn at(second: u64) -> Time {
    Time::from_millis(second * 1000)
}

/// The second and third cost the same.
fn sizes() -> Vec<Size> {
    let size = |(cpus, memory_mib, price)| Size {
        name: format!("{cpus}x{memory_mib}").into(),
        capacity: Resources::new(cpus, memory_mib, 0),
        price: Money::from_billionths(price),
        ..Size::default()
    };
    [(8, 8, 3), (4, 2, 1), (2, 6, 1)].map(size).into()
}

fn create(state: &mut State, node: usize, size: &Size) -> Name {
    let batch = Batch {
        owner: "a".into(),
        id: "b".into(),
        size: size.clone(),
        tags: Arc::default(),
        names: Vec::new(),
        zone: None,
        together: false,
    };
    state.create(&batch, &node.to_string().into())
}

/// The scheduler's rule said as plainly as can be, second by second. `nodes` has each one's create and size.
fn plain_starts(nodes: &[(u64, usize)], jobs: &[Submission]) -> Vec<Option<Start>> {
    let sizes = sizes();
    let mut order: Vec<usize> = (0..nodes.len()).collect();
    order.sort_by_key(|&node| (sizes[nodes[node].1].price, nodes[node].1));
    let mut starts: Vec<Option<Start>> = vec![None; jobs.len()];
    for (second, job) in (0..=END_S).flat_map(|second| (0..jobs.len()).map(move |job| (second, job))) {
        let (now, shape) = (at(second), &jobs[job].job.shape);
        let has_room = |node: &usize| {
            let is_there = |start: &Start, other: &Submission| start.nodes.contains(node) && start.at + other.run > now;
            let there =
                starts.iter().zip(jobs).filter(|(start, other)| start.as_ref().is_some_and(|own| is_there(own, other)));
            let needs = there.fold(shape.need, |sum, (_, other)| sum + other.job.shape.need);
            nodes[*node].0 + BOOT_S <= second && sizes[nodes[*node].1].capacity.holds(needs)
        };
        if starts[job].is_none() && jobs[job].at <= now {
            let found: Vec<usize> = order.iter().copied().filter(has_room).take(shape.nodes as usize).collect();
            starts[job] = (found.len() == shape.nodes as usize).then_some(Start { at: now, nodes: found });
        }
    }
    starts
}

fn assert_listings_show_the_history(state: &mut State, now: Time) {
    let (queue, nodes) = (state.queue(), state.cluster_nodes());
    let jobs = &state.history().jobs;
    let waiting = jobs.iter().filter(|job| job.submission.at <= now && job.start.is_none());
    assert!(queue.waiting.iter().eq(waiting.map(|job| &job.submission.job)));
    let mut running: Vec<_> = jobs.iter().filter(|job| job.end().is_some_and(|end| end > now)).collect();
    running.sort_by_key(|job| job.start.as_ref().map(|start| start.at));
    assert!(queue.running.iter().map(|run| &run.job).eq(running.iter().map(|job| &job.submission.job)));
    for node in nodes.iter() {
        assert_eq!(node.jobs as usize, queue.running.iter().filter(|run| run.on.contains(&node.name)).count());
    }
}

fn submissions() -> impl Strategy<Value = Vec<Submission>> {
    prop::collection::vec((0..60u64, 1..20u64, 1..4u32, 1..5u32, 0..7u32), 0..90).prop_map(|mut jobs| {
        jobs.sort_by_key(|job| job.0);
        let submission = |(id, (submit, run, nodes, cpus, memory)): (usize, _)| Submission {
            job: Job::new(id.to_string(), Shape::new(Resources::new(cpus, memory, 0), nodes)),
            at: at(submit),
            run: Duration::from_secs(run),
        };
        jobs.into_iter().enumerate().map(submission).collect()
    })
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 40, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn the_indexed_scheduler_and_its_listings_match_the_plain_rule(
        mut nodes in prop::collection::vec((0..40u64, 0..3usize), 1..9),
        jobs in submissions(),
        poll_s in 1..30u64,
    ) {
        nodes.sort_by_key(|node| node.0);
        let mut state = State::new(at(0), Duration::from_secs(BOOT_S), &sizes());
        jobs.iter().for_each(|job| state.submit(job.clone()));
        for second in 0..=END_S {
            state.advance_to(at(second));
            for (node, (_, size)) in nodes.iter().enumerate().filter(|(_, (created, _))| *created == second) {
                create(&mut state, node, &sizes()[*size]);
            }
            if second % poll_s == 0 {
                assert_listings_show_the_history(&mut state, at(second));
            }
        }
        let starts: Vec<_> = state.history().jobs.iter().map(|job| job.start.clone()).collect();
        prop_assert_eq!(starts, plain_starts(&nodes, &jobs));
    }
}

fn one_node_and_one_job_at(second: u64) -> State {
    let mut state = State::new(at(0), Duration::from_secs(BOOT_S), &sizes());
    create(&mut state, 0, &sizes()[0]);
    let job = Job::new("j", Shape::new(Resources::new(1, 1, 0), 1));
    state.submit(Submission { job, at: at(second), run: Duration::from_secs(100) });
    state
}

#[test]
fn a_drained_node_takes_no_job_until_it_is_opened() {
    let mut state = one_node_and_one_job_at(20);
    for (second, open) in [(10, false), (30, true)] {
        state.advance_to(at(second));
        state.switch("0", open);
    }
    state.advance_to(at(40));
    assert_eq!(state.history().jobs[0].wait(), Some(Duration::from_secs(10)));
}

#[test]
fn a_destroy_kills_and_requeues_and_its_name_never_lives_again() {
    let mut state = one_node_and_one_job_at(0);
    state.advance_to(at(20));
    state.destroy("0");
    assert_eq!(create(&mut state, 0, &sizes()[0]), "i-0");
    state.advance_to(at(500));
    assert_eq!((state.history().jobs[0].kills, state.queue().waiting.len(), state.finished_jobs()), (1, 1, 0));
    assert_eq!(state.living().len(), 0);
}

#[test]
fn a_listing_that_is_held_never_changes_and_one_without_news_is_the_same() {
    let mut state = one_node_and_one_job_at(0);
    state.advance_to(at(10));
    let held = state.cluster_nodes();
    assert!(Arc::ptr_eq(&held, &state.cluster_nodes()));
    for open in [false, true, false, true, false] {
        state.switch("0", open);
        assert_eq!(state.cluster_nodes()[0].state == held[0].state, open);
    }
}

#[test]
fn an_evicted_job_runs_again_and_in_the_end_asks_for_on_demand_nodes() {
    let mut state = State::new(at(0), Duration::ZERO, &[]);
    state.spot = SpotMarket { evictions: 0.5, ..SpotMarket::default() };
    let job = Job::new("j", Shape { spot: true, ..Shape::new(Resources::new(1, 1, 0), 1) });
    state.submit(Submission { job, at: at(0), run: Duration::from_hours(1000) });
    for node in 0..4 {
        create(&mut state, node, &Size { spot: true, ..sizes()[0].clone() });
        state.advance_to(at((node as u64 + 1) * 360_000));
    }
    assert_eq!((state.history().evictions, state.history().jobs[0].kills), (4, SpotMarket::EVICTIONS_PER_JOB));
    assert!(!state.queue().waiting[0].shape.spot);
}
