//! Crashes, with and without the journal, and orderly stops.

use nodetide_pool::Phase;

use crate::lab::*;

fn restart(lab: &mut Lab, keeps_journal: bool) {
    if !keeps_journal {
        lab.lose_journal();
    }
    lab.start();
}

#[test]
fn a_crash_at_any_moment_breaks_no_promise_and_leaks_nothing() {
    for keeps_journal in [true, false] {
        for moment in (1..900).step_by(37) {
            let mut lab = Lab::with(|settings| settings.rules.limits.max_nodes = 3);
            lab.submit_small(4, MINUTE * 2);
            lab.submit(big_job(), MINUTE * 3);
            lab.run(SECOND * moment);
            restart(&mut lab, keeps_journal);
            lab.until("all jobs finished and the pool was empty", |lab| lab.all_finished() && lab.pool().is_empty());
        }
    }
}

#[test]
fn booting_and_busy_nodes_are_adopted_and_not_bought_again() {
    for keeps_journal in [true, false] {
        let mut lab = Lab::new();
        lab.busy_nodes(2, HOUR);
        lab.submit(big_job(), MINUTE);
        lab.until("a third was booting", |lab| lab.pool().len() == 3);
        restart(&mut lab, keeps_journal);
        lab.run(MINUTE);
        assert_eq!(lab.snapshot().total_price, price(5));
        lab.settle();
        assert_eq!(lab.bought().len(), 3);
    }
}

#[test]
fn a_create_in_flight_at_a_crash_is_counted_from_the_journal() {
    let mut lab = Lab::with(|settings| settings.rules.limits.max_nodes = 2);
    lab.inject(Call::Create(0), Fault::Late(SECOND * 45), 1);
    lab.submit_small(4, MINUTE);
    lab.until("a create was sent", |lab| !lab.calls(Call::Create(0)).is_empty());
    restart(&mut lab, true);
    lab.settle();
    assert_eq!(lab.bought().len(), 2);
}

#[test]
fn a_start_that_finds_instances_but_no_journal_waits_out_the_listing_lag() {
    let mut lab = Lab::with(|settings| settings.rules.limits.max_nodes = 3);
    lab.busy_nodes(1, HOUR);
    lab.inject(Call::List(0), Fault::Lag(SECOND * 59), ALWAYS);
    lab.submit_small(5, MINUTE * 5);
    lab.until("two more were bought", |lab| lab.pool().len() == 3);
    restart(&mut lab, false);
    lab.settle();
    assert_eq!(lab.bought().len(), 3);
}

#[test]
fn with_the_journal_lost_and_nothing_listed_the_excess_is_retired_when_it_shows() {
    let mut lab = Lab::with(|settings| {
        settings.rules.limits.max_nodes = 1;
        settings.rules.scaling.idle_timeout = Some(HOUR);
    });
    lab.inject(Call::List(0), Fault::Lag(SECOND * 59), ALWAYS);
    lab.submit_small(1, MINUTE * 30);
    lab.until("a node was bought", |lab| lab.pool().len() == 1);
    restart(&mut lab, false);
    lab.run(MINUTE * 7);
    assert_eq!((lab.pool().len(), lab.running()), (1, 1));
}

#[test]
fn a_node_drained_before_a_crash_is_retired_or_used_after_it() {
    for (keeps_journal, jobs) in [(true, 0), (true, 1), (false, 0), (false, 1)] {
        let mut lab = Lab::new();
        lab.inject(Call::Release, Fault::Fail, ALWAYS);
        let pool = lab.idle_nodes(1);
        lab.until("it was drained", |lab| lab.state_of(&pool[0]) == Some(ClusterNodeState::Drained));
        lab.crash();
        lab.heal();
        lab.submit_small(jobs, MINUTE);
        restart(&mut lab, keeps_journal);
        lab.settle();
    }
}

#[test]
fn old_nodes_found_without_a_journal_are_not_taken_for_failed_boots() {
    let mut lab = Lab::new();
    let pool = lab.busy_nodes(4, HOUR * 2);
    lab.run(MINUTE * 30);
    lab.inject(Call::Nodes, Fault::Empty, ALWAYS);
    lab.inject(Call::Queue, Fault::Empty, ALWAYS);
    restart(&mut lab, false);
    lab.run(MINUTE * 30);
    assert_eq!(lab.pool(), pool);
    lab.heal();
    lab.settle();
}

#[test]
fn nodes_of_a_size_removed_while_the_daemon_was_down_count_at_their_tagged_price() {
    let mut lab = Lab::new();
    lab.busy_nodes(2, HOUR);
    lab.settings.rules.sizes.remove(0);
    restart(&mut lab, false);
    lab.run(MINUTE * 30);
    assert_eq!((lab.running(), lab.snapshot().total_price), (2, price(2)));
    lab.settle();
}

#[test]
fn an_instance_listed_without_tags_is_adopted_by_its_owner() {
    let mut lab = Lab::new();
    lab.busy_nodes(1, MINUTE * 20);
    lab.plant("theirs-0-0", "theirs");
    lab.inject(Call::List(0), Fault::Show(|instance| instance.tags = None), ALWAYS);
    restart(&mut lab, false);
    lab.settle();
    assert!(lab.exists("theirs-0-0"));
}

#[test]
fn a_node_given_up_before_a_crash_that_went_to_work_meanwhile_keeps_its_job() {
    let mut lab = Lab::new();
    lab.inject(Call::Destroy(0), Fault::Fail, ALWAYS);
    lab.submit_small(1, HOUR);
    lab.until("a node was bought", |lab| lab.pool().len() == 1);
    let late = lab.pool();
    lab.set_condition(&late, Some(ClusterNodeState::Down));
    lab.until("it was given up", |lab| !lab.calls(Call::Destroy(0)).is_empty());
    lab.crash();
    lab.heal();
    lab.set_condition(&late, None);
    lab.run(MINUTE * 20);
    lab.start();
    lab.settle();
    assert_eq!(lab.job(0).kills, 0);
}

#[test]
fn a_stop_leaves_nodes_running_and_decides_nothing_more() {
    let lab = Lab::new();
    let pool = lab.idle_nodes(2);
    lab.handle().stop();
    lab.submit(big_job(), MINUTE);
    lab.block_on(lab.handle().ended()).unwrap();
    lab.run(HOUR);
    assert_eq!((lab.pool(), lab.snapshot().phase), (pool, Phase::Stopped));
}

#[test]
fn a_stop_waits_for_a_create_in_flight_but_no_longer_than_25_seconds() {
    for (fault, bought) in [(Fault::Slow(SECOND * 15), 1), (Fault::Hang, 0)] {
        let mut lab = Lab::new();
        lab.inject(Call::Create(0), fault, 1);
        lab.submit_small(1, MINUTE);
        lab.until("a create was sent", |lab| !lab.calls(Call::Create(0)).is_empty());
        let asked = lab.now();
        lab.handle().stop();
        lab.block_on(lab.handle().ended()).unwrap();
        assert!(lab.now() - asked <= SECOND * 25);
        assert_eq!(lab.bought().len(), bought);
        lab.start();
        lab.settle();
        assert_eq!(lab.bought().len(), 1);
    }
}

#[test]
fn with_the_journal_lost_a_silent_clouds_nodes_still_hold_their_share_of_the_caps() {
    let mut lab = Lab::with(|settings| {
        add_west(settings);
        settings.rules.limits.max_nodes = 2;
    });
    lab.busy_nodes(2, HOUR);
    lab.inject(Call::List(0), Fault::Fail, ALWAYS);
    restart(&mut lab, false);
    lab.submit_small(2, MINUTE);
    lab.run(MINUTE * 30);
    assert_eq!(lab.bought().len(), 2);
    lab.heal();
    lab.settle();
}

#[test]
fn a_clock_set_back_across_a_restart_stops_neither_deadlines_nor_the_bill() {
    let mut lab = Lab::new();
    let pool = lab.busy_nodes(2, HOUR * 2);
    lab.clock_error = -86_400_000;
    restart(&mut lab, true);
    lab.outside.world.act(|state| state.destroy(&pool[0]));
    lab.run(HOUR);
    assert!(lab.snapshot().spending.spent >= price(1));
    lab.settle();
}

#[test]
fn a_create_waits_for_its_record_and_a_hung_disk_holds_up_no_teardown() {
    let lab = Lab::new();
    lab.idle_nodes(1);
    lab.outside.journal.delay.set(HOUR);
    lab.submit(job(4, 1), MINUTE);
    lab.run(MINUTE * 30);
    assert!(lab.pool().is_empty() && lab.bought().len() == 1 && lab.alerts(AlertKind::JournalFailing));
    lab.outside.journal.delay.set(SECOND);
    lab.run(HOUR);
    lab.settle();
}
