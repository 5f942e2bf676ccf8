//! Pollers, their pace, and the watchdog.

use std::time::Duration;

use nodetide_planner::{Job, Time};
use nodetide_sim::{NodeLife, Submission, replay};

use crate::lab::*;

const SOURCES: [(Call, &str); 3] = [(Call::Queue, "queue"), (Call::Nodes, "nodes"), (Call::List(0), "cloud:east")];

fn polling_the_queue_every(period: Duration, fault: Fault, times: usize) -> Lab {
    let mut lab = Lab::unstarted(|settings| {
        settings.polling.queue = Some(period);
        settings.polling.max_backoff = MINUTE;
    });
    lab.inject(Call::Queue, fault, times);
    lab.start();
    lab
}

#[test]
fn a_poller_that_panics_is_replaced_and_counted_while_the_daemon_answers() {
    assert_replaced(&Fault::Panic);
}

#[test]
fn a_poller_that_hangs_past_the_watchdog_is_replaced_and_counted_while_the_daemon_answers() {
    assert_replaced(&Fault::Hang);
}

fn assert_replaced(fault: &Fault) {
    for (call, source) in SOURCES {
        let mut lab = Lab::unstarted(|_| ());
        lab.outside.timeout.set(HOUR * 1000);
        lab.start();
        lab.busy_nodes(1, MINUTE * 20);
        lab.inject(call, fault.clone(), 2);
        lab.until("it was replaced twice", |lab| {
            let asked = lab.now();
            lab.block_on(lab.handle().ping()).unwrap();
            assert_eq!(lab.now(), asked, "the daemon was held up");
            lab.snapshot().sources.iter().any(|own| own.restarts == 2)
        });
        let snapshot = lab.snapshot();
        assert!(snapshot.sources.iter().all(|own| own.restarts == if own.name == source { 2 } else { 0 }));
        lab.submit(big_job(), MINUTE);
        lab.settle();
    }
}

#[test]
fn a_poll_that_hangs_is_given_up_at_the_drivers_timeout_while_the_daemon_answers() {
    for (call, source) in SOURCES {
        let lab = Lab::new();
        lab.inject(call, Fault::Hang, ALWAYS);
        lab.until("the source was stale", |lab| lab.is_stale(source) && lab.calls(call).len() > 3);
        lab.block_on(lab.handle().ping()).unwrap();
        lab.heal();
        lab.submit_small(1, MINUTE);
        lab.settle();
    }
}

#[test]
fn a_poller_that_always_panics_is_not_restarted_in_a_tight_loop() {
    let lab = polling_the_queue_every(SECOND * 5, Fault::Panic, ALWAYS);
    lab.run(MINUTE * 10);
    assert!((3..=120).contains(&lab.calls(Call::Queue).len()), "{}", lab.calls(Call::Queue).len());
    assert!(lab.is_stale("queue"));
}

#[test]
fn a_poller_that_sleeps_longer_than_the_watchdog_is_healthy() {
    let lab = polling_the_queue_every(MINUTE * 10, Fault::Fail, 0);
    for _ in 0..60 {
        lab.run(MINUTE);
        assert!(!lab.is_stale("queue"));
    }
    assert!(lab.snapshot().sources.iter().all(|own| own.restarts == 0));
    assert_eq!(lab.gaps(Call::Queue)[..5], [MINUTE * 10; 5]);
}

#[test]
fn a_slow_poll_does_not_shift_the_ones_after_it() {
    let lab = polling_the_queue_every(SECOND * 30, Fault::SlowReply(SECOND), ALWAYS);
    lab.run(MINUTE * 3);
    assert_eq!(lab.gaps(Call::Queue)[..5], [SECOND * 30; 5]);
}

#[test]
fn only_one_poll_is_in_flight() {
    let lab = polling_the_queue_every(SECOND, Fault::Slow(SECOND * 10), ALWAYS);
    lab.run(MINUTE * 10);
    let gaps = lab.gaps(Call::Queue);
    assert!(gaps.len() > 3 && gaps.iter().all(|gap| *gap >= SECOND * 10), "{gaps:?}");
}

#[test]
fn errors_back_off_up_to_the_limit_and_a_success_restores_the_pace() {
    let lab = polling_the_queue_every(SECOND * 3, Fault::Fail, 10);
    lab.run(MINUTE * 15);
    let gaps = lab.gaps(Call::Queue);
    assert!(gaps[0] < SECOND * 10 && gaps[9] >= SECOND * 30 && gaps.iter().all(|gap| *gap <= MINUTE), "{gaps:?}");
    assert_eq!(gaps[10..15], [SECOND * 3; 5]);
}

#[test]
fn a_service_that_asks_for_a_pause_gets_it() {
    let lab = polling_the_queue_every(SECOND * 3, Fault::AskToWait(SECOND * 45), 1);
    lab.run(MINUTE * 2);
    assert!(lab.gaps(Call::Queue)[0] >= SECOND * 45);
}

#[test]
fn a_failed_poll_keeps_the_last_listing_and_shows_its_error() {
    let lab = Lab::new();
    lab.busy_nodes(2, HOUR);
    lab.inject(Call::List(0), Fault::Fail, ALWAYS);
    lab.inject(Call::Nodes, Fault::Fail, ALWAYS);
    lab.run(MINUTE * 10);
    let snapshot = lab.snapshot();
    assert_eq!(snapshot.counts.busy, 2);
    assert!(snapshot.counters.list_nodes_errors > 0);
    assert_eq!(snapshot.sources.iter().filter(|source| source.error.as_deref() == Some("it failed")).count(), 2);
}

#[test]
fn an_empty_pool_is_polled_less_often_than_one_that_is_changing() {
    let polls_of_nodes = |jobs| {
        let lab = Lab::new();
        lab.submit_small(jobs, MINUTE);
        lab.run(MINUTE * 10);
        lab.calls(Call::Nodes).len()
    };
    assert!(polls_of_nodes(0) < polls_of_nodes(1));
}

#[test]
fn a_reader_that_leaves_or_never_reads_holds_up_nobody() {
    let lab = Lab::new();
    drop(lab.handle().events());
    let _never_read = (lab.handle().events(), lab.handle().snapshots());
    lab.submit_small(20, MINUTE);
    lab.settle();
}

#[test]
fn a_replay_that_skips_polls_decides_as_a_daemon_that_makes_them_all() {
    let mut lab = Lab::unstarted(|settings| settings.rules.scaling.idle_timeout = None);
    let (mut random, mut at) = (fastrand::Rng::with_seed(1), lab.now());
    let submission = |id: u32| {
        let job = Job { id: id.to_string().into(), ..job(random.u32(1..=4), 1) };
        let submission = Submission { job, at, run: SECOND * random.u32(1..900) };
        let longest_gap = if random.u32(0..10) == 0 { 1800 } else { 90 };
        at = at + SECOND * random.u32(0..longest_gap);
        submission
    };
    let (jobs, settings): (Vec<_>, _) = ((0..60).map(submission).collect(), lab.settings.clone());
    lab.outside.world.act(|state| jobs.iter().for_each(|job| state.submit(job.clone())));
    lab.start();
    lab.run(HOUR * 2);
    lab.settle();
    let replayed = std::thread::spawn(move || replay(&settings, BOOT, jobs, |_| ()).unwrap()).join().unwrap();
    let lives = |nodes: &[NodeLife]| -> Vec<_> {
        let since_start = |time: Time| (time - replayed.began).as_millis();
        nodes
            .iter()
            .map(|node| (node.size.name.clone(), since_start(node.created), node.destroyed.map(since_start)))
            .collect()
    };
    assert_eq!(lives(&replayed.history.nodes), lives(&lab.bought()));
}

#[test]
fn a_start_on_an_empty_queue_is_no_reason_to_look_often() {
    let lab = Lab::new();
    lab.run(MINUTE);
    assert!(lab.gaps(Call::Queue).iter().all(|&gap| gap >= SECOND));
}
