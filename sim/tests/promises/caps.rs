//! Promise 1: the caps hold.

use nodetide_pool::{Instance, InstanceState};

use crate::lab::*;

#[test]
fn max_nodes_holds_while_a_long_queue_is_worked_off() {
    let lab = Lab::with(|settings| settings.rules.limits.max_nodes = 3);
    lab.submit_small(12, MINUTE * 5);
    lab.until("the cap was used", |lab| lab.pool().len() == 3);
    lab.settle();
}

#[test]
fn the_price_cap_may_be_reached_exactly() {
    let lab = Lab::with(|settings| settings.rules.limits.max_total_price = price(5));
    lab.submit(big_job(), HOUR);
    lab.submit_small(4, HOUR);
    lab.run(MINUTE * 5);
    assert_eq!(lab.bought_sizes(), ["big", "small", "small"]);
    assert_eq!(lab.snapshot().total_price, price(5));
    lab.settle();
}

#[test]
fn the_caps_of_a_size_and_of_a_cloud_hold() {
    let lab = Lab::with(|settings| {
        add_west(settings);
        settings.rules.sizes[0].max_nodes = Some(2);
        settings.rules.clouds[1].max_nodes = Some(1);
    });
    lab.submit_small(6, MINUTE * 10);
    lab.run(MINUTE * 5);
    assert_eq!(lab.bought_sizes(), ["small", "small", "western"]);
    lab.settle();
}

#[test]
fn min_nodes_does_not_override_the_price_cap() {
    let lab = Lab::with(|settings| {
        settings.rules.limits.min_nodes = 5;
        settings.rules.limits.max_total_price = price(2);
    });
    lab.run(HOUR);
    assert_eq!(lab.bought().len(), 2);
}

#[test]
fn a_create_whose_reply_is_lost_is_counted_and_not_made_twice() {
    let lab = Lab::with(|settings| settings.rules.limits.max_nodes = 2);
    lab.inject(Call::Create(0), Fault::LoseReply, ALWAYS);
    lab.inject(Call::List(0), Fault::Lag(SECOND * 50), ALWAYS);
    lab.submit_small(6, MINUTE * 2);
    lab.settle();
    assert_eq!(lab.bought().len(), 2);
}

#[test]
fn a_create_that_lands_after_its_error_is_counted_meanwhile() {
    let lab = Lab::with(|settings| settings.rules.limits.max_nodes = 1);
    lab.inject(Call::Create(0), Fault::Late(SECOND * 50), ALWAYS);
    lab.submit_small(3, MINUTE * 2);
    lab.settle();
    assert_eq!(lab.bought().len(), 1);
}

#[test]
fn an_unknown_create_is_asked_again_under_its_name_and_not_elsewhere() {
    let lab = Lab::with(add_west);
    lab.inject(Call::Create(0), Fault::Fail, 2);
    lab.submit_small(1, MINUTE);
    lab.settle();
    let names: Vec<_> = lab.calls(Call::Create(0)).into_iter().flat_map(|call| call.names).collect();
    assert_eq!(names, vec![lab.bought()[0].name.clone(); 3]);
    assert!(lab.calls(Call::Create(1)).is_empty());
}

#[test]
fn a_node_that_will_not_die_keeps_its_place_under_the_cap() {
    let lab = Lab::with(|settings| settings.rules.limits.max_nodes = 1);
    lab.inject(Call::Destroy(0), Fault::Empty, ALWAYS);
    lab.idle_nodes(1);
    lab.until("a destroy was sent", |lab| !lab.calls(Call::Destroy(0)).is_empty());
    lab.submit(big_job(), MINUTE);
    lab.run(HOUR);
    assert_eq!(lab.bought().len(), 1);
    assert_eq!(lab.snapshot().total_price, price(1));
    lab.heal();
    lab.settle();
}

#[test]
fn under_a_lowered_cap_nothing_is_bought_and_nodes_retire_as_they_empty() {
    let mut lab = Lab::new();
    lab.busy_nodes(4, MINUTE * 30);
    lab.reload(|settings| settings.rules.limits.max_nodes = 1).unwrap();
    lab.submit_small(8, MINUTE * 10);
    lab.run(MINUTE * 20);
    assert_eq!((lab.pool().len(), lab.running()), (4, 4));
    lab.until("the pool was under the cap", |lab| lab.pool().len() == 1);
    assert!(!lab.has_started(11), "the queue kept the pool above its cap");
    lab.settle();
    assert_eq!(lab.bought().len(), 4);
}

#[test]
fn a_lowered_price_cap_retires_idle_nodes_without_waiting_out_their_idle_time() {
    let mut lab = Lab::with(|settings| settings.rules.scaling.idle_timeout = Some(HOUR));
    lab.idle_nodes(4);
    lab.reload(|settings| settings.rules.limits.max_total_price = price(2)).unwrap();
    lab.run(MINUTE * 5);
    assert_eq!(lab.pool().len(), 2);
}

#[test]
fn a_raised_cap_is_used_at_once() {
    let mut lab = Lab::with(|settings| settings.rules.limits.max_nodes = 1);
    lab.submit_small(3, HOUR);
    lab.run(MINUTE * 5);
    lab.reload(|settings| settings.rules.limits.max_nodes = 3).unwrap();
    assert!(lab.until("all three ran", |lab| lab.running() == 3) < BOOT + MINUTE);
}

#[test]
fn a_node_counts_at_the_price_it_was_bought_for() {
    let mut lab = Lab::with(|settings| settings.rules.limits.max_total_price = price(3));
    lab.submit(big_job(), HOUR);
    lab.until("it ran", |lab| lab.running() == 1);
    lab.reload(|settings| settings.rules.sizes[1].price = price(2)).unwrap();
    lab.submit_small(1, MINUTE);
    lab.run(MINUTE * 5);
    assert_eq!(lab.bought().len(), 1);
}

#[test]
fn nothing_is_created_that_could_not_be_journalled() {
    let lab = Lab::new();
    lab.outside.journal.is_full.set(true);
    lab.submit_small(2, MINUTE);
    lab.run(MINUTE * 10);
    assert!(lab.bought().is_empty());
    assert!(lab.alerts(AlertKind::JournalFailing));
    lab.outside.journal.is_full.set(false);
    lab.settle();
}

#[test]
fn a_dry_run_plans_and_changes_nothing() {
    let mut lab = Lab::new();
    let pool = lab.idle_nodes(1);
    lab.settings.dry_run = true;
    lab.start();
    lab.submit(big_job(), MINUTE);
    lab.run(HOUR);
    assert_eq!(lab.snapshot().quote.purchases.iter().map(|node| &node.size).collect::<Vec<_>>(), ["big"]);
    assert_eq!((lab.state_of(&pool[0]), lab.pool()), (Some(ClusterNodeState::Open), pool));
}

#[test]
fn stopped_and_half_deleted_instances_count_until_they_are_gone() {
    let states: [fn(&mut Instance); 2] =
        [|own| own.state = InstanceState::Stopped, |own| own.state = InstanceState::Deleting];
    for state in states {
        let lab = Lab::with(|settings| settings.rules.limits.max_nodes = 1);
        let pool = lab.idle_nodes(1);
        lab.set_condition(&pool, Some(ClusterNodeState::Down));
        lab.inject(Call::List(0), Fault::Show(state), ALWAYS);
        lab.inject(Call::Destroy(0), Fault::Empty, ALWAYS);
        lab.submit_small(1, MINUTE);
        lab.run(HOUR);
        assert_eq!((lab.pool(), lab.snapshot().total_price), (pool, price(1)));
        lab.heal();
        lab.settle();
    }
}

#[test]
fn a_create_that_was_held_up_is_not_sent_under_a_cap_that_was_lowered_meanwhile() {
    let mut lab = Lab::new();
    lab.busy_nodes(1, HOUR * 2);
    let throttled = Fault::Refuse { kind: RefusalKind::Throttled, size: None, retry_after: Some(MINUTE * 5) };
    lab.inject(Call::Create(0), throttled, 1);
    lab.submit_small(2, MINUTE);
    lab.run(SECOND * 10);
    lab.inject(Call::Nodes, Fault::Fail, ALWAYS);
    lab.run(MINUTE * 10);
    lab.reload(|settings| settings.rules.limits.max_nodes = 2).unwrap();
    lab.plant("theirs-0-0", "theirs");
    lab.submit(big_job(), MINUTE);
    lab.run(MINUTE * 2);
    lab.heal();
    lab.run(MINUTE * 10);
    assert!(lab.pool().len() <= 2);
}
