//! Promise 5: not knowing is not emptiness. With it, what may be done while a source is stale.

use crate::lab::*;

fn make_stale(lab: &Lab, call: Call, source: &str) {
    lab.inject(call, Fault::Fail, ALWAYS);
    lab.until("the source was stale", |lab| lab.is_stale(source) && lab.alerts(AlertKind::StaleSource));
}

#[test]
fn an_instance_missing_from_listings_stays_counted_while_a_look_up_finds_it() {
    let lab = Lab::with(|settings| settings.rules.limits.max_nodes = 2);
    let pool = lab.busy_nodes(2, HOUR);
    lab.inject(Call::List(0), Fault::Hide(pool[..1].to_vec()), ALWAYS);
    lab.submit_small(2, MINUTE);
    lab.run(MINUTE * 30);
    assert_eq!(lab.snapshot().total_price, price(2));
    assert!(!lab.calls(Call::LookUp(0)).is_empty());
    lab.settle();
}

#[test]
fn a_wrongly_empty_cloud_listing_loses_no_node_even_when_look_ups_fail() {
    let lab = Lab::with(|settings| settings.rules.limits.max_nodes = 3);
    let pool = lab.busy_nodes(3, HOUR);
    lab.inject(Call::List(0), Fault::Empty, ALWAYS);
    lab.inject(Call::LookUp(0), Fault::Fail, ALWAYS);
    lab.submit_small(3, MINUTE);
    lab.run(MINUTE * 30);
    assert_eq!((lab.pool(), lab.snapshot().total_price), (pool, price(3)));
    lab.heal();
    lab.settle();
}

#[test]
fn a_new_instance_that_is_not_listed_yet_is_not_bought_again() {
    let lab = Lab::new();
    lab.inject(Call::List(0), Fault::Lag(MINUTE * 5), ALWAYS);
    lab.submit_small(1, MINUTE * 10);
    lab.settle();
    assert_eq!(lab.calls(Call::Create(0)).len(), 1);
}

#[test]
fn a_wrongly_empty_listing_of_nodes_destroys_none_that_had_work() {
    let lab = Lab::new();
    let pool = lab.busy_nodes(4, HOUR * 3);
    lab.inject(Call::Nodes, Fault::Empty, ALWAYS);
    lab.run(HOUR * 2);
    assert_eq!(lab.pool(), pool);
    assert!(lab.alerts(AlertKind::ManyNodesDown));
    lab.heal();
    lab.settle();
}

#[test]
fn nodes_that_joined_unseen_behind_a_wrongly_empty_listing_keep_their_jobs() {
    let lab = Lab::new();
    lab.inject(Call::Nodes, Fault::Empty, ALWAYS);
    lab.submit_small(4, HOUR);
    lab.run(MINUTE * 50);
    assert_eq!((lab.running(), lab.bought().len()), (4, 4));
    lab.heal();
    lab.settle();
}

#[test]
fn a_wrongly_empty_queue_takes_no_busy_node() {
    let lab = Lab::new();
    let pool = lab.busy_nodes(3, HOUR);
    lab.inject(Call::Queue, Fault::Empty, ALWAYS);
    lab.run(MINUTE * 50);
    assert_eq!(lab.pool(), pool);
    lab.settle();
}

#[test]
fn with_a_stale_queue_nodes_are_bought_only_up_to_min_nodes() {
    let mut lab = Lab::with(|settings| settings.rules.limits.max_nodes = 0);
    lab.submit_small(5, MINUTE * 20);
    lab.run(MINUTE);
    make_stale(&lab, Call::Queue, "queue");
    lab.reload(|settings| (settings.rules.limits.max_nodes, settings.rules.limits.min_nodes) = (20, 2)).unwrap();
    lab.run(MINUTE * 15);
    assert_eq!(lab.bought().len(), 2);
}

#[test]
fn with_a_stale_queue_idle_nodes_retire_as_usual() {
    let lab = Lab::new();
    lab.busy_nodes(2, MINUTE * 10);
    make_stale(&lab, Call::Queue, "queue");
    lab.settle();
}

#[test]
fn with_stale_nodes_nothing_is_created_drained_or_destroyed() {
    let lab = Lab::new();
    let pool = lab.idle_nodes(1);
    make_stale(&lab, Call::Nodes, "nodes");
    lab.submit(big_job(), MINUTE);
    lab.run(HOUR);
    assert_eq!(lab.pool(), pool);
    assert!(lab.calls(Call::Drain).is_empty());
    assert!(!lab.reason_for(1).unwrap().has_place());
    lab.heal();
    lab.settle();
    assert!(!lab.alerts(AlertKind::StaleSource));
}

#[test]
fn with_stale_nodes_a_boot_timeout_is_not_acted_on() {
    let lab = Lab::new();
    lab.submit_small(1, HOUR);
    lab.until("a node was bought", |lab| lab.pool().len() == 1);
    make_stale(&lab, Call::Nodes, "nodes");
    lab.run(MINUTE * 30);
    lab.heal();
    lab.settle();
    assert_eq!(lab.bought().len(), 1);
}

#[test]
fn with_stale_nodes_a_destroy_already_begun_goes_on() {
    let lab = Lab::new();
    lab.inject(Call::Destroy(0), Fault::Fail, ALWAYS);
    lab.idle_nodes(1);
    lab.until("a destroy was sent", |lab| !lab.calls(Call::Destroy(0)).is_empty());
    make_stale(&lab, Call::Nodes, "nodes");
    lab.heal();
    lab.inject(Call::Nodes, Fault::Fail, ALWAYS);
    lab.until("it was destroyed", |lab| lab.pool().is_empty());
}

#[test]
fn a_stale_cloud_is_left_alone_and_counted_while_another_serves() {
    let lab = Lab::with(|settings| {
        add_west(settings);
        settings.rules.limits.max_nodes = 3;
    });
    let eastern = lab.busy_nodes(2, MINUTE * 30);
    make_stale(&lab, Call::List(0), "cloud:east");
    lab.submit_small(3, MINUTE * 5);
    lab.run(HOUR * 2);
    assert_eq!(lab.bought_sizes(), ["small", "small", "western"]);
    assert_eq!(lab.pool(), eastern);
    lab.heal();
    lab.settle();
}

#[test]
fn a_cloud_not_heard_since_the_start_counts_as_the_journal_left_it() {
    let mut lab = Lab::with(|settings| {
        add_west(settings);
        settings.rules.limits.max_nodes = 3;
    });
    lab.busy_nodes(2, HOUR);
    lab.inject(Call::List(0), Fault::Fail, ALWAYS);
    lab.start();
    lab.submit_small(3, HOUR);
    lab.run(MINUTE * 10);
    assert_eq!(lab.bought_sizes(), ["small", "small", "western"]);
}

#[test]
fn nothing_is_bought_before_each_source_has_been_heard() {
    for call in [Call::Queue, Call::Nodes, Call::List(0)] {
        let mut lab = Lab::unstarted(|_| ());
        lab.inject(call, Fault::Fail, ALWAYS);
        lab.submit_small(1, MINUTE);
        lab.start();
        lab.run(MINUTE * 30);
        assert!(lab.bought().is_empty(), "{call:?}");
        lab.heal();
        lab.settle();
    }
}

#[test]
fn time_in_which_the_daemon_was_frozen_is_not_time_watched_down() {
    let mut lab = Lab::new();
    let pool = lab.busy_nodes(5, HOUR * 3);
    lab.set_condition(&pool[..1], Some(ClusterNodeState::Down));
    lab.until("it was seen down", |lab| lab.snapshot().counts.down == 1);
    lab.freeze(MINUTE * 90);
    lab.run(MINUTE * 20);
    assert_eq!(lab.pool(), pool);
}
