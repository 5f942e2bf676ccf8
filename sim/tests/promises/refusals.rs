//! Creates that the cloud refuses or never answers.

use crate::lab::*;

#[test]
fn throttling_is_waited_out_for_as_long_as_asked_and_changes_no_size() {
    let lab = Lab::new();
    for pause in [40, 20] {
        let retry_after = Some(SECOND * pause);
        lab.inject(Call::Create(0), Fault::Refuse { kind: RefusalKind::Throttled, size: None, retry_after }, 1);
    }
    lab.submit_small(1, MINUTE);
    lab.settle();
    let gaps = lab.gaps(Call::Create(0));
    assert!((SECOND * 40..MINUTE).contains(&gaps[0]) && (SECOND * 20..SECOND * 40).contains(&gaps[1]), "{gaps:?}");
    assert_eq!(lab.bought_sizes(), ["small"]);
}

#[test]
fn an_absurd_retry_after_is_bounded() {
    let lab = Lab::new();
    lab.inject(
        Call::Create(0),
        Fault::Refuse { kind: RefusalKind::Throttled, size: None, retry_after: Some(HOUR * 1000) },
        1,
    );
    lab.submit_small(1, MINUTE);
    lab.settle();
}

#[test]
fn a_size_that_cannot_be_had_gives_way_to_the_next_best_for_a_while() {
    for kind in [RefusalKind::Capacity, RefusalKind::Quota, RefusalKind::Invalid] {
        let lab = Lab::new();
        lab.inject(Call::Create(0), Fault::Refuse { kind, size: Some("small"), retry_after: None }, ALWAYS);
        lab.submit_small(1, MINUTE);
        assert!(lab.until("the job started", |lab| lab.has_started(0)) < BOOT + MINUTE, "{kind:?}");
        lab.settle();
        assert_eq!(lab.snapshot().counters.create_node_errors, 1, "{kind:?}");
        lab.heal();
        lab.run(HOUR);
        lab.submit_small(1, MINUTE);
        lab.settle();
        assert_eq!(lab.bought_sizes(), ["big", "small"], "{kind:?}");
    }
}

#[test]
fn a_cloud_that_refuses_our_credentials_alerts_and_gives_way_to_another() {
    let lab = Lab::with(add_west);
    lab.inject(Call::Create(0), Fault::refuse(RefusalKind::Auth), ALWAYS);
    lab.submit_small(1, MINUTE);
    lab.until("it alerted", |lab| lab.alerts(AlertKind::CreateRefused));
    lab.settle();
    assert_eq!(lab.bought_sizes(), ["western"]);
}

#[test]
fn a_quota_is_shown_probed_sparingly_and_used_when_it_rises() {
    let lab = Lab::with(|settings| settings.rules.sizes.truncate(1));
    lab.inject(Call::Create(0), Fault::Quota(2), ALWAYS);
    lab.submit_small(4, HOUR * 2);
    lab.until("the quota showed", |lab| lab.snapshot().node_quota == 2);
    lab.run(MINUTE * 30);
    assert_eq!(lab.running(), 2);
    assert!(lab.calls(Call::Create(0)).len() <= 15, "{:?}", lab.gaps(Call::Create(0)));
    lab.heal();
    assert!(lab.until("all four ran", |lab| lab.running() == 4) < MINUTE * 35);
    assert_eq!(lab.snapshot().node_quota, 20);
}

#[test]
fn a_quota_met_with_an_empty_pool_does_not_last_for_ever() {
    let lab = Lab::new();
    lab.inject(Call::Create(0), Fault::Quota(0), ALWAYS);
    lab.submit_small(1, MINUTE);
    lab.run(MINUTE * 10);
    assert!(lab.bought().is_empty());
    lab.heal();
    lab.settle();
}

#[test]
fn a_job_of_several_nodes_that_got_only_some_runs_once_the_quota_rises() {
    let lab = Lab::with(|settings| settings.rules.sizes.truncate(1));
    lab.inject(Call::Create(0), Fault::Quota(2), ALWAYS);
    lab.submit(job(2, 3), MINUTE);
    lab.run(HOUR);
    assert!(!lab.has_started(0));
    lab.heal();
    lab.settle();
}

#[test]
fn a_create_that_never_works_is_tried_at_a_gentle_pace_until_it_does() {
    for fault in [Fault::Fail, Fault::Empty, Fault::Hang, Fault::Panic, Fault::refuse(RefusalKind::Throttled)] {
        let lab = Lab::new();
        lab.inject(Call::Create(0), fault, ALWAYS);
        lab.submit_small(1, MINUTE);
        lab.run(HOUR);
        assert!((5..200).contains(&lab.calls(Call::Create(0)).len()), "{:?}", lab.gaps(Call::Create(0)));
        lab.heal();
        lab.settle();
        assert_eq!(lab.bought().len(), 1);
    }
}

#[test]
fn retries_stop_when_the_demand_has_gone() {
    for fault in [Fault::Fail, Fault::refuse(RefusalKind::Throttled)] {
        let lab = Lab::new();
        lab.busy_nodes(1, MINUTE * 3);
        lab.inject(Call::Create(0), fault, ALWAYS);
        lab.submit_small(1, MINUTE * 20);
        lab.until("the first node took the job", |lab| lab.has_started(1));
        lab.run(MINUTE);
        lab.heal();
        lab.settle();
        assert_eq!(lab.bought().len(), 1);
    }
}

#[test]
fn a_stuck_create_does_not_delay_a_destroy() {
    let lab = Lab::with(|settings| settings.clouds[0].max_concurrent_creates = 1);
    lab.idle_nodes(1);
    lab.inject(Call::Create(0), Fault::Hang, ALWAYS);
    lab.submit(big_job(), MINUTE);
    assert!(lab.until("the idle node went", |lab| lab.pool().is_empty()) < IDLE_TIMEOUT + MINUTE);
}
