//! Promise 2: we kill no job.

use nodetide_planner::{Job, Shape, Size};
use nodetide_pool::InstanceState;

use crate::lab::*;

#[test]
fn a_job_that_lands_between_the_decision_and_the_drain_runs_to_its_end() {
    let lab = Lab::new();
    lab.inject(Call::Drain, Fault::Before(|outside| outside.submit(small_job(), HOUR)), 1);
    lab.idle_nodes(1);
    lab.until("the job landed", |lab| lab.running() == 1);
    lab.settle();
    assert_eq!((lab.bought().len(), lab.job(1).kills), (1, 0));
}

#[test]
fn a_listing_begun_before_the_drain_proves_nothing() {
    let lab = Lab::new();
    lab.idle_nodes(1);
    lab.inject(Call::Nodes, Fault::SlowReply(SECOND * 25), ALWAYS);
    lab.inject(Call::Drain, Fault::Before(|outside| outside.submit(small_job(), HOUR)), 1);
    lab.until("the job landed", |lab| lab.running() == 1);
    lab.settle();
    assert_eq!(lab.job(1).kills, 0);
}

#[test]
fn a_node_is_not_destroyed_while_its_drain_does_not_take() {
    for fault in [Fault::Fail, Fault::Empty, Fault::Hang, Fault::Panic] {
        let lab = Lab::new();
        lab.inject(Call::Drain, fault, ALWAYS);
        let pool = lab.idle_nodes(1);
        lab.run(HOUR);
        assert_eq!(lab.pool(), pool);
        assert!(lab.alerts(AlertKind::DrainStuck));
        lab.heal();
        lab.settle();
    }
}

#[test]
fn a_node_that_the_scheduler_will_not_release_stays() {
    let lab = Lab::new();
    lab.inject(Call::Release, Fault::Empty, ALWAYS);
    let pool = lab.idle_nodes(1);
    lab.run(HOUR);
    assert_eq!(lab.pool(), pool);
    lab.heal();
    lab.settle();
}

#[test]
fn a_slow_open_is_not_overtaken_by_a_destroy() {
    let lab = Lab::new();
    lab.idle_nodes(1);
    lab.inject(Call::Drain, Fault::SlowReply(SECOND * 25), 1);
    lab.inject(Call::Open, Fault::Slow(SECOND * 25), ALWAYS);
    lab.until("a drain was sent", |lab| !lab.calls(Call::Drain).is_empty());
    lab.submit_small(1, HOUR);
    lab.settle();
    assert_eq!(lab.job(1).kills, 0);
}

#[test]
fn when_every_node_goes_down_at_once_none_that_had_work_is_destroyed() {
    for nodes in [2, 6] {
        let lab = Lab::new();
        let pool = lab.busy_nodes(nodes, HOUR * 3);
        lab.set_condition(&pool, Some(ClusterNodeState::Down));
        lab.run(HOUR * 2);
        assert_eq!(lab.pool(), pool);
        assert!(lab.alerts(AlertKind::ManyNodesDown));
        lab.set_condition(&pool, None);
        lab.until("the alert cleared", |lab| !lab.alerts(AlertKind::ManyNodesDown));
        lab.settle();
    }
}

#[test]
fn three_nodes_down_in_a_large_pool_are_many() {
    let lab = Lab::new();
    let pool = lab.busy_nodes(12, HOUR * 3);
    lab.set_condition(&pool[..3], Some(ClusterNodeState::Down));
    lab.run(HOUR * 2);
    assert_eq!(lab.pool(), pool);
    assert!(lab.alerts(AlertKind::ManyNodesDown));
}

#[test]
fn nodes_that_go_down_one_after_another_are_not_down_alone() {
    let lab = Lab::new();
    let pool = lab.busy_nodes(5, HOUR * 4);
    for node in pool.chunks(1) {
        lab.set_condition(node, Some(ClusterNodeState::Down));
        lab.run(MINUTE * 11);
    }
    lab.run(HOUR * 2);
    assert_eq!(lab.pool(), pool);
    assert!(lab.alerts(AlertKind::ManyNodesDown));
}

#[test]
fn a_busy_node_down_alone_gets_six_times_the_down_timeout_and_its_job_runs_again() {
    let lab = Lab::new();
    let pool = lab.busy_nodes(5, HOUR * 2);
    lab.set_condition(&pool[..1], Some(ClusterNodeState::Down));
    lab.run(MINUTE * 59);
    assert!(lab.until("it was destroyed", |lab| !lab.exists(&pool[0])) < MINUTE * 4);
    assert!(!lab.alerts(AlertKind::ManyNodesDown));
    lab.settle();
    assert_eq!(lab.calls(Call::ForgetLost).into_iter().flat_map(|call| call.names).collect::<Vec<_>>(), pool[..1]);
}

#[test]
fn time_down_counts_afresh_after_a_node_came_back() {
    let lab = Lab::new();
    let pool = lab.busy_nodes(5, HOUR * 3);
    for condition in [Some(ClusterNodeState::Down), None, Some(ClusterNodeState::Down)] {
        lab.set_condition(&pool[..1], condition);
        lab.run(if condition.is_some() { MINUTE * 50 } else { MINUTE * 5 });
    }
    assert_eq!(lab.pool(), pool);
}

#[test]
fn time_in_which_the_cluster_did_not_answer_is_not_time_watched_down() {
    let lab = Lab::new();
    let pool = lab.busy_nodes(5, HOUR * 3);
    lab.set_condition(&pool[..1], Some(ClusterNodeState::Down));
    lab.until("it was seen down", |lab| lab.snapshot().counts.down == 1);
    lab.inject(Call::Nodes, Fault::Fail, ALWAYS);
    lab.run(MINUTE * 90);
    lab.heal();
    lab.run(MINUTE * 20);
    assert_eq!(lab.pool(), pool);
}

#[test]
fn removing_a_size_kills_no_job_and_its_nodes_go_once_empty() {
    let mut lab = Lab::new();
    let pool = lab.busy_nodes(2, HOUR);
    lab.reload(|settings| drop(settings.rules.sizes.remove(0))).unwrap();
    lab.run(MINUTE * 50);
    assert_eq!((lab.pool(), lab.snapshot().total_price), (pool, price(2)));
    lab.settle();
}

#[test]
fn a_job_that_no_size_fits_waits_with_a_reason_until_one_does() {
    let mut lab = Lab::new();
    lab.submit(job(16, 1), MINUTE);
    lab.submit_small(1, MINUTE);
    lab.run(HOUR);
    assert_eq!(lab.bought_sizes(), ["small"]);
    assert!(lab.reason_for(0).unwrap().is_hopeless());
    lab.reload(|settings| settings.rules.sizes.push(size("huge", 16, 20))).unwrap();
    lab.settle();
}

#[test]
fn spot_nodes_are_bought_only_for_jobs_that_opted_in() {
    let lab = Lab::with(|settings| {
        settings.rules.sizes = vec![Size { spot: true, ..size("spot", 2, 1) }, size("firm", 2, 2)]
    });
    lab.submit_small(2, HOUR);
    lab.submit(Job::new("", Shape { spot: true, ..small_job().shape }), HOUR);
    lab.settle();
    assert_eq!(lab.bought_sizes(), ["firm", "firm", "spot"]);
}

#[test]
fn a_node_that_the_cloud_calls_stopped_stays_while_the_cluster_shows_it_working() {
    let lab = Lab::new();
    let pool = lab.busy_nodes(3, HOUR);
    lab.inject(Call::List(0), Fault::Show(|instance| instance.state = InstanceState::Stopped), 1);
    lab.run(MINUTE * 30);
    assert_eq!(lab.pool(), pool);
}
