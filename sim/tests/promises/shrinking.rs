//! When nodes retire, and when they stay.

use crate::lab::*;

#[test]
fn an_idle_node_goes_soon_after_its_idle_time_and_not_before() {
    let lab = Lab::new();
    lab.submit_small(1, MINUTE * 20);
    lab.settle();
    let idled = lab.bought()[0].destroyed.unwrap() - lab.job(0).end().unwrap();
    assert!((IDLE_TIMEOUT..IDLE_TIMEOUT + MINUTE).contains(&idled), "{idled:?}");
    assert!(lab.calls(Call::ForgetLost).is_empty());
}

#[test]
fn a_new_job_starts_the_idle_time_afresh() {
    let lab = Lab::new();
    lab.idle_nodes(1);
    let since = lab.snapshot().nodes[0].idle_since;
    lab.run(MINUTE * 3);
    assert!(since.is_some() && lab.snapshot().nodes[0].idle_since == since);
    lab.busy_nodes(1, MINUTE);
    assert_eq!(lab.snapshot().nodes[0].idle_since, None);
    lab.settle();
    assert!(lab.bought()[0].destroyed.unwrap() >= lab.job(1).end().unwrap() + IDLE_TIMEOUT);
}

#[test]
fn a_node_must_be_idle_in_enough_listings_in_a_row() {
    let lab = Lab::with(|settings| {
        settings.rules.scaling.idle_timeout = Some(SECOND);
        settings.rules.scaling.consecutive_idle_count = 5;
        settings.polling.nodes = Some(MINUTE);
    });
    lab.submit_small(1, MINUTE * 10);
    lab.settle();
    let idle = lab.job(0).end().unwrap()..=lab.calls(Call::Drain)[0].at;
    assert_eq!(
        lab.calls(Call::Nodes).iter().filter(|call| idle.contains(&call.at) && call.at < *idle.end()).count() + 1,
        5
    );
}

#[test]
fn only_the_idle_node_goes_and_the_busy_one_is_never_drained() {
    let lab = Lab::new();
    let busy = lab.busy_nodes(1, HOUR);
    lab.busy_nodes(1, MINUTE * 2);
    lab.run(MINUTE * 40);
    assert_eq!((lab.state_of(&busy[0]), lab.pool()), (Some(ClusterNodeState::Open), busy));
}

#[test]
fn the_pool_shrinks_to_min_nodes_and_stays_there() {
    let lab = Lab::with(|settings| settings.rules.limits.min_nodes = 2);
    lab.busy_nodes(5, MINUTE * 5);
    lab.run(HOUR * 2);
    assert_eq!((lab.pool().len(), lab.bought().len()), (2, 5));
}

#[test]
fn an_idle_node_that_a_waiting_job_counts_on_stays_even_at_the_cap() {
    let lab = Lab::with(|settings| settings.rules.limits.max_nodes = 2);
    lab.idle_nodes(1);
    lab.run(IDLE_TIMEOUT - MINUTE);
    lab.submit(job(2, 2), MINUTE);
    lab.settle();
    assert_eq!(lab.bought().len(), 2);
}

#[test]
fn a_draining_node_is_reopened_before_another_is_bought() {
    let lab = Lab::new();
    let pool = lab.idle_nodes(1);
    lab.inject(Call::Drain, Fault::SlowReply(SECOND * 29), 1);
    lab.until("it was drained", |lab| lab.state_of(&pool[0]) == Some(ClusterNodeState::Drained));
    lab.submit_small(1, MINUTE);
    lab.settle();
    assert_eq!((lab.bought().len(), lab.calls(Call::Open).len()), (1, 1));
}

#[test]
fn an_open_that_fails_is_repeated() {
    let lab = Lab::with(|settings| settings.rules.limits.max_nodes = 1);
    let pool = lab.idle_nodes(1);
    lab.inject(Call::Drain, Fault::SlowReply(SECOND * 29), 1);
    lab.inject(Call::Open, Fault::Fail, 2);
    lab.until("it was drained", |lab| lab.state_of(&pool[0]) == Some(ClusterNodeState::Drained));
    lab.submit_small(1, MINUTE);
    assert!(lab.until("the job started", |lab| lab.has_started(1)) < MINUTE * 5);
    lab.settle();
}

#[test]
fn a_node_whose_destroy_has_begun_is_replaced_and_never_reopened() {
    let lab = Lab::new();
    lab.inject(Call::Destroy(0), Fault::Fail, ALWAYS);
    lab.idle_nodes(1);
    lab.until("a destroy was sent", |lab| !lab.calls(Call::Destroy(0)).is_empty());
    lab.run(SECOND * 5);
    let counts = lab.snapshot().counts;
    assert_eq!((counts.shutdown, counts.idle, counts.unpaired), (1, 0, 0));
    lab.submit_small(1, MINUTE);
    lab.until("the job started", |lab| lab.has_started(1));
    assert_eq!((lab.bought().len(), lab.calls(Call::Open).len()), (2, 0));
}

#[test]
fn when_demand_moves_to_another_size_the_pool_follows() {
    let lab = Lab::new();
    lab.idle_nodes(2);
    lab.submit_small(1, HOUR);
    lab.submit(big_job(), HOUR);
    lab.run(MINUTE * 30);
    assert_eq!((lab.running(), lab.snapshot().total_price), (2, price(4)));
}

#[test]
fn idle_nodes_retire_only_in_an_open_shutdown_window() {
    // Open from minute 10 to 11 and from 21 to 26, and so on every 26 minutes.
    for (run, opens) in [(1, 10), (10, 21), (17, 23), (22, 36)] {
        let windows = [10, 1, 10, 5].map(|minutes| MINUTE * minutes).to_vec();
        let lab = Lab::with(|settings| settings.rules.scaling.shutdown_windows = windows);
        lab.submit_small(1, MINUTE * run);
        lab.settle();
        let age = lab.calls(Call::Drain)[0].at - lab.bought()[0].created;
        assert!((MINUTE * opens - SECOND..MINUTE * (opens + 1) + SECOND * 30).contains(&age), "{run} min: {age:?}");
    }
}
