//! What is bought, and what is not, when nothing goes wrong.

use nodetide_planner::{Constraint, Size};
use nodetide_pool::{EventKind, NodeState};

use crate::lab::*;

#[test]
fn one_job_gets_one_node_which_passes_through_each_state_once() {
    let lab = Lab::new();
    let mut events = lab.handle().events();
    lab.submit_small(1, MINUTE);
    lab.settle();
    let states: Vec<NodeState> = std::iter::from_fn(|| events.try_recv().ok())
        .filter_map(|event| if let EventKind::Node { state, .. } = event.kind { Some(state) } else { None })
        .collect();
    use NodeState::{Booting, Destroying, Draining, Gone, Ready, Requested};
    assert_eq!(states, [Requested, Booting, Ready, Draining, Destroying, Gone]);
}

#[test]
fn an_empty_queue_buys_nothing() {
    let lab = Lab::with(|settings| settings.rules.scaling.idle_timeout = None);
    lab.run(HOUR);
    assert!(lab.calls(Call::Create(0)).is_empty());
    assert_eq!(lab.snapshot().node_quota, 20);
}

#[test]
fn a_hundred_jobs_get_a_hundred_nodes_at_once_and_in_few_calls() {
    let lab = Lab::with(|settings| settings.rules.limits.max_nodes = 100);
    lab.submit_small(100, HOUR);
    assert!(lab.until("all ran", |lab| lab.running() == 100) < BOOT + MINUTE);
    assert!(lab.calls(Call::Create(0)).len() <= 4);
}

#[test]
fn booting_nodes_count_as_supply() {
    let lab = Lab::new();
    lab.submit_small(2, HOUR);
    lab.run(MINUTE);
    let snapshot = lab.snapshot();
    assert_eq!((snapshot.counts.booting, snapshot.nodes_wish), (2, 2));
    lab.settle();
    assert_eq!(lab.bought().len(), 2);
}

#[test]
fn idle_nodes_count_as_supply_and_busy_ones_do_not() {
    let lab = Lab::new();
    lab.idle_nodes(1);
    assert_eq!(lab.busy_nodes(2, HOUR).len(), 2);
    assert_eq!(lab.busy_nodes(1, HOUR).len(), 3);
}

#[test]
fn a_job_listed_as_waiting_while_its_node_is_listed_busy_is_not_bought_for_again() {
    let lab = Lab::with(|settings| (settings.polling.queue, settings.polling.nodes) = (Some(MINUTE), Some(SECOND)));
    lab.submit_small(3, MINUTE * 10);
    lab.settle();
    assert_eq!(lab.bought().len(), 3);
}

#[test]
fn a_job_listed_as_waiting_while_its_node_is_listed_free_does_not_wait_for_ever() {
    let lab = Lab::with(|settings| (settings.polling.queue, settings.polling.nodes) = (Some(SECOND), Some(MINUTE)));
    lab.idle_nodes(1);
    lab.submit_small(2, HOUR);
    assert!(lab.until("both ran", |lab| lab.running() == 2) < BOOT + MINUTE * 2);
}

#[test]
fn small_jobs_share_a_node() {
    let lab = Lab::new();
    (0..4).for_each(|_| lab.submit(job(1, 1), MINUTE * 10));
    lab.settle();
    assert_eq!(lab.bought_sizes(), ["small", "small"]);
}

#[test]
fn the_nodes_of_one_job_are_bought_all_together_or_not_at_all() {
    let lab = Lab::with(|settings| {
        settings.rules.limits.max_nodes = 3;
        settings.rules.scaling.blocked_timeout = HOUR;
    });
    lab.busy_nodes(1, MINUTE * 30);
    lab.submit(job(2, 3), MINUTE);
    lab.run(MINUTE * 20);
    assert_eq!(lab.bought().len(), 1);
    lab.settle();
}

#[test]
fn min_nodes_counts_the_nodes_that_jobs_need_and_fills_up_with_the_cheapest() {
    let mut lab = Lab::unstarted(|settings| settings.rules.limits.min_nodes = 2);
    lab.submit(big_job(), MINUTE * 30);
    lab.start();
    lab.run(MINUTE * 20);
    assert_eq!(lab.bought_sizes(), ["big", "small"]);
}

#[test]
fn min_nodes_is_not_a_number_of_idle_nodes() {
    let lab = Lab::with(|settings| settings.rules.limits.min_nodes = 2);
    lab.busy_nodes(3, HOUR);
    lab.run(MINUTE * 30);
    assert_eq!(lab.bought().len(), 3);
}

#[test]
fn under_max_nodes_jobs_are_served_in_the_order_of_the_queue() {
    let lab = Lab::with(|settings| settings.rules.limits.max_nodes = 3);
    [small_job(), small_job(), big_job(), big_job()].into_iter().for_each(|job| lab.submit(job, HOUR));
    lab.run(MINUTE * 5);
    assert!([0, 1, 2].into_iter().all(|job| lab.has_started(job)));
}

#[test]
fn a_node_that_is_down_is_no_supply_but_keeps_its_place_under_the_cap() {
    for (max_nodes, bought) in [(20, 6), (5, 5)] {
        let lab = Lab::with(|settings| settings.rules.limits.max_nodes = max_nodes);
        let pool = lab.idle_nodes(5);
        lab.set_condition(&pool[..1], Some(ClusterNodeState::Down));
        lab.submit_small(5, HOUR);
        lab.run(MINUTE * 5);
        assert_eq!(lab.bought().len(), bought);
    }
}

#[test]
fn an_instance_listed_before_its_create_is_answered_is_one_node() {
    let lab = Lab::with(|settings| settings.polling.cloud = Some(SECOND));
    lab.inject(Call::Create(0), Fault::SlowReply(SECOND * 20), 1);
    lab.submit_small(1, MINUTE);
    lab.until("it booted", |lab| {
        assert!(lab.snapshot().nodes.len() <= 1);
        lab.running() == 1
    });
    lab.settle();
    assert_eq!(lab.bought().len(), 1);
}

#[test]
fn a_size_without_a_disk_fits_no_job_that_needs_scratch() {
    let lab = Lab::with(|settings| settings.rules.sizes[1].capacity.scratch_mib = 100);
    let mut job = small_job();
    job.shape.need.scratch_mib = 1;
    lab.submit(job, MINUTE);
    lab.settle();
    assert_eq!(lab.bought_sizes(), ["big"]);
}

#[test]
fn a_job_that_names_a_size_is_not_given_its_cheaper_spot_twin() {
    let twin = Size { spot: true, instance_type: Some("a".into()), ..size("a.spot", 2, 1) };
    let lab = Lab::with(|settings| settings.rules.sizes = vec![twin, size("a", 2, 2), size("b", 2, 1)]);
    let mut job = small_job();
    job.shape.constraint = Constraint::all_of(["instancetype=a".into()]);
    lab.submit(job, MINUTE);
    lab.settle();
    assert_eq!(lab.bought_sizes(), ["a"]);
}
