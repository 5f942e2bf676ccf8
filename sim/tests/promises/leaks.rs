//! Promise 3: nothing leaks.

use crate::lab::*;

#[test]
fn a_node_that_never_joins_is_destroyed_at_the_boot_timeout_and_replaced() {
    let lab = Lab::new();
    lab.inject(Call::Create(0), Fault::FailBoot("small"), 1);
    lab.submit_small(1, MINUTE);
    lab.settle();
    let [dud, _] = &lab.bought()[..] else { panic!("{:?}", lab.bought_sizes()) };
    let lived = dud.destroyed.unwrap() - dud.created;
    assert!((MINUTE * 10..MINUTE * 11).contains(&lived), "{lived:?}");
    assert_eq!(lab.snapshot().counters.boot_failures, 1);
}

#[test]
fn a_node_that_joins_unusable_is_destroyed_and_replaced() {
    for condition in [ClusterNodeState::Down, ClusterNodeState::Faulty] {
        let lab = Lab::new();
        lab.submit_small(1, MINUTE);
        lab.until("a node was bought", |lab| lab.pool().len() == 1);
        lab.set_condition(&lab.pool(), Some(condition));
        assert!(lab.until("the job ran", Lab::all_finished) < MINUTE * 20, "{condition:?}");
        lab.settle();
        assert_eq!(lab.bought().len(), 2);
    }
}

#[test]
fn a_size_that_keeps_failing_to_boot_gives_way_to_the_next_best() {
    let lab = Lab::new();
    lab.inject(Call::Create(0), Fault::FailBoot("small"), ALWAYS);
    lab.submit_small(1, MINUTE);
    lab.until("the breaker opened", |lab| lab.alerts(AlertKind::BreakerOpen));
    lab.settle();
    assert!(lab.bought().len() <= 6, "{:?}", lab.bought_sizes());
    assert_eq!(lab.bought().last().unwrap().size.name, "big");
}

#[test]
fn the_only_size_is_tried_again_after_its_breaker_opened() {
    let lab = Lab::with(|settings| settings.rules.sizes.truncate(1));
    lab.inject(Call::Create(0), Fault::FailBoot("small"), ALWAYS);
    lab.submit_small(1, MINUTE);
    lab.until("the breaker opened", |lab| lab.alerts(AlertKind::BreakerOpen));
    lab.heal();
    lab.settle();
    assert!(!lab.alerts(AlertKind::BreakerOpen));
}

#[test]
fn a_destroy_that_does_not_work_is_repeated_until_it_does() {
    for fault in [Fault::Fail, Fault::Empty, Fault::Hang, Fault::Panic] {
        let lab = Lab::new();
        lab.inject(Call::Destroy(0), fault, ALWAYS);
        lab.idle_nodes(1);
        lab.until("it alerted", |lab| lab.alerts(AlertKind::InstanceWillNotDie));
        lab.run(HOUR);
        assert!((3..100).contains(&lab.calls(Call::Destroy(0)).len()), "{:?}", lab.gaps(Call::Destroy(0)));
        lab.heal();
        lab.settle();
        assert!(!lab.alerts(AlertKind::InstanceWillNotDie));
    }
}

#[test]
fn a_failed_destroy_of_a_node_that_never_joined_is_repeated_and_counted() {
    let lab = Lab::new();
    lab.inject(Call::Create(0), Fault::FailBoot("small"), 1);
    lab.inject(Call::Destroy(0), Fault::Fail, 3);
    lab.submit_small(1, MINUTE);
    lab.settle();
    assert_eq!(lab.snapshot().counters.destroy_node_errors, 3);
}

#[test]
fn a_destroy_whose_reply_is_lost_or_comes_after_the_delisting_ends_well() {
    for fault in [Fault::LoseReply, Fault::SlowReply(SECOND * 29)] {
        let lab = Lab::with(|settings| settings.polling.cloud = Some(SECOND * 2));
        lab.inject(Call::Destroy(0), fault, ALWAYS);
        lab.idle_nodes(2);
        lab.settle();
        lab.run(MINUTE);
        assert_eq!(lab.snapshot().counters.actor_exceptions, 0);
        assert!(lab.calls(Call::ForgetLost).is_empty());
    }
}

#[test]
fn a_forget_that_fails_is_repeated_even_across_a_crash() {
    let mut lab = Lab::new();
    lab.inject(Call::Forget, Fault::Fail, ALWAYS);
    lab.idle_nodes(1);
    lab.until("it was tried twice", |lab| lab.calls(Call::Forget).len() >= 2);
    lab.start();
    lab.heal();
    lab.settle();
}

#[test]
fn an_instance_that_turns_up_long_after_its_create_was_given_up_is_retired() {
    let lab = Lab::new();
    lab.inject(Call::Create(0), Fault::Late(HOUR), 1);
    lab.inject(Call::Create(0), Fault::Fail, lab.settings.clouds[0].max_create_attempts as usize - 1);
    lab.submit_small(1, MINUTE);
    lab.until("it turned up", |lab| lab.bought().len() == 2);
    lab.settle();
}

#[test]
fn an_idle_node_that_is_down_is_destroyed_after_the_down_timeout() {
    let lab = Lab::with(|settings| settings.rules.scaling.idle_timeout = Some(HOUR));
    let pool = lab.idle_nodes(5);
    lab.set_condition(&pool[..1], Some(ClusterNodeState::Down));
    lab.run(MINUTE * 9);
    assert!(lab.until("it was destroyed", |lab| lab.pool() == pool[1..]) < MINUTE * 4);
}

#[test]
fn an_idle_node_that_left_the_cluster_is_destroyed() {
    let lab = Lab::with(|settings| settings.rules.scaling.idle_timeout = Some(HOUR));
    let pool = lab.idle_nodes(5);
    lab.inject(Call::Nodes, Fault::Hide(pool[..1].to_vec()), ALWAYS);
    lab.run(MINUTE * 9);
    assert!(lab.until("it was destroyed", |lab| lab.pool() == pool[1..]) < MINUTE * 4);
}

#[test]
fn an_instance_that_the_cloud_took_away_is_forgotten_as_lost_and_replaced() {
    let lab = Lab::with(|settings| settings.rules.limits.max_nodes = 1);
    let pool = lab.busy_nodes(1, MINUTE * 30);
    lab.outside.world.act(|state| state.destroy(&pool[0]));
    assert!(lab.until("the job ran again", |lab| lab.running() == 1) < MINUTE * 8);
    lab.settle();
    assert_eq!(lab.calls(Call::ForgetLost)[0].names, pool);
}

#[test]
fn a_reload_that_would_lose_sight_of_instances_is_refused() {
    let mut lab = Lab::with(add_west);
    lab.busy_nodes(1, MINUTE * 30);
    assert!(lab.reload(|settings| settings.owner = "other".into()).is_err());
    assert!(lab.reload(|settings| settings.clouds[0].place = "elsewhere".into()).is_err());
    assert!(lab.reload(|settings| settings.rules.clouds[0].name = "north".into()).is_err());
    lab.settle();
}

#[test]
fn a_start_that_would_lose_sight_of_instances_is_refused() {
    let edits: [fn(&mut nodetide_pool::Settings); 3] = [
        |settings| settings.owner = "other".into(),
        |settings| settings.clouds[0].place = "elsewhere".into(),
        |settings| settings.rules.clouds[0].name = "north".into(),
    ];
    for edit in edits {
        let mut lab = Lab::new();
        lab.busy_nodes(1, HOUR);
        edit(&mut lab.settings);
        assert!(lab.try_start().is_err());
    }
}

#[test]
fn a_node_that_joined_and_vanished_before_the_cloud_ever_showed_it_is_given_up() {
    let lab = Lab::with(|settings| settings.rules.limits.max_nodes = 1);
    lab.inject(Call::Create(0), Fault::LoseReply, ALWAYS);
    lab.inject(Call::List(0), Fault::Lag(HOUR), ALWAYS);
    lab.outside.world.act(|state| state.boot_time = SECOND);
    lab.submit_small(1, HOUR);
    lab.run(MINUTE * 5);
    let pool = lab.pool();
    lab.outside.world.act(|state| state.destroy(&pool[0]));
    lab.heal();
    lab.settle();
}
