//! Money buys work: whatever wastes nodes ends in single probes and an alert, while other work goes on.

use std::time::Duration;

use nodetide_planner::{Job, JobReason, Size};
use nodetide_pool::{Settings, Steer, SteerError};

use crate::explain::explain;
use crate::lab::*;

fn default_policy(settings: &mut Settings) {
    settings.rules.scaling.idle_timeout = None;
}

fn brakes(lab: &Lab) -> Vec<String> {
    lab.snapshot().brakes.iter().map(|brake| brake.subject.to_string()).collect()
}

fn alert_text(lab: &Lab) -> String {
    let alerts = &lab.snapshot().alerts;
    alerts.iter().filter(|alert| alert.alert == AlertKind::BreakerOpen).map(|alert| &*alert.message).collect()
}

/// Of the nodes bought after the first `skipped`, the time from each to the next.
fn gaps(lab: &Lab, skipped: usize) -> Vec<Duration> {
    lab.bought()[skipped..].windows(2).map(|pair| pair[1].created - pair[0].created).collect()
}

#[test]
fn a_job_that_crashes_its_nodes_gets_three_and_then_probes_while_others_are_served() {
    let lab = Lab::with(default_policy);
    lab.outside.curses.borrow_mut().is_poison_active = true;
    lab.submit(poison(big_job()), HOUR);
    lab.run(MINUTE * 12);
    assert_eq!((lab.bought().len(), brakes(&lab)), (3, vec!["job 0".to_owned()]));
    assert!(alert_text(&lab).contains("went down while it ran job 0"), "{}", alert_text(&lab));
    assert!(explain(&lab.snapshot(), "0", lab.now()).unwrap().contains("nodetide retry"));
    lab.submit(small_job(), MINUTE);
    assert!(lab.until("the other job ran", |lab| lab.has_started(1)) < MINUTE * 2);
    lab.run(HOUR * 8);
    let gaps = gaps(&lab, 4);
    assert!(gaps.len() == 5 && gaps.is_sorted_by_key(|gap| gap.as_secs() / 600) && gaps[4] > HOUR * 2, "{gaps:?}");
    assert!(lab.pool().len() <= 1, "{}", lab.account());
}

#[test]
fn replaced_pods_that_crash_their_nodes_are_braked_as_a_class() {
    let lab = Lab::with(default_policy);
    lab.outside.curses.borrow_mut().is_poison_active = true;
    (0..5).for_each(|_| lab.submit(poison(big_job()), HOUR));
    lab.run(HOUR);
    assert!(lab.bought().len() <= 7 && alert_text(&lab).contains("jobs of poison"), "{}", lab.account());
}

#[test]
fn a_bad_image_ends_in_probes_and_heals_by_itself() {
    for image in [BadImage::NeverJoins, BadImage::JoinsAndDies, BadImage::Unhealthy, BadImage::BrokenProlog] {
        let lab = Lab::with(default_policy);
        lab.spoil_image(image, None);
        lab.submit(big_job(), MINUTE * 5);
        lab.run(HOUR * 6);
        let most = if image == BadImage::Unhealthy { 4 } else { 8 };
        assert!(
            (4..=most).contains(&lab.bought().len()) && lab.alerts(AlertKind::BreakerOpen),
            "{image:?}: {}",
            lab.account()
        );
        lab.lift_curses();
        lab.finish_jobs();
        lab.until("the brake was off", |lab| !lab.alerts(AlertKind::BreakerOpen));
    }
}

#[test]
fn an_image_that_never_joins_brakes_a_cloud_of_many_sizes_as_a_whole() {
    let lab = Lab::with(|settings| {
        default_policy(settings);
        settings.rules.sizes = (0..686).map(|index| size(&format!("s{index}"), 2, 1)).collect();
    });
    lab.spoil_image(BadImage::NeverJoins, None);
    lab.submit_small(1000, HOUR);
    lab.run(HOUR);
    let first_hour = lab.bought().len();
    lab.run(HOUR * 3);
    assert!(first_hour <= 62 && lab.bought().len() - first_hour <= 3, "{first_hour}, {}", lab.bought().len());
    assert!(brakes(&lab).contains(&"cloud east".to_owned()));
}

#[test]
fn a_bad_gpu_image_does_not_brake_the_other_sizes() {
    let lab = Lab::with(|settings| {
        let gpu = |name| Size { capacity: nodetide_planner::Resources::new(4, 4096, 1), ..size(name, 4, 5) };
        settings.rules.sizes.extend(["g1", "g2", "g3", "g4"].map(gpu));
    });
    lab.spoil_image(BadImage::NeverJoins, None);
    let mut job = big_job();
    job.shape.need.gpus = 1;
    lab.submit_stuck("gpu", Job { count: 3, ..job });
    lab.until("the GPU sizes were braked", |lab| brakes(lab).contains(&"the GPU sizes of cloud east".to_owned()));
    lab.outside.curses.borrow_mut().image = None;
    lab.submit_small(3, MINUTE);
    assert!(lab.until("the others ran", |lab| lab.running() == 3) < MINUTE * 2);
}

#[test]
fn nodes_that_their_job_does_not_use_are_bought_three_times_and_then_rarely() {
    let lab = Lab::with(default_policy);
    lab.submit_stuck("pod", misfit(small_job()));
    lab.run(HOUR * 3);
    assert!(lab.bought().len() <= 9 && brakes(&lab) == ["job pod"], "{}", lab.account());
    assert!(alert_text(&lab).contains("did not use it"));
}

#[test]
fn one_stuck_job_does_not_hold_back_its_owners_other_jobs() {
    let lab = Lab::with(default_policy);
    lab.submit_stuck("stuck", small_job());
    lab.until("it was braked", |lab| brakes(lab) == ["job stuck"]);
    lab.submit_small(15, HOUR);
    assert!(lab.until("the others ran", |lab| lab.running() == 15) < MINUTE * 2);
    assert_eq!(lab.snapshot().quote.reasons[0], JobReason::Stalled);
}

#[test]
fn a_wide_job_that_the_cloud_can_nearly_serve_is_tried_three_times_and_then_rarely() {
    let lab = Lab::with(default_policy);
    lab.inject(Call::Create(0), Fault::Quota(3), ALWAYS);
    lab.submit(job(4, 4), MINUTE);
    lab.run(HOUR * 4);
    assert!(lab.bought().len() <= 3 * 7 && alert_text(&lab).contains("was given back"), "{}", lab.account());
    lab.heal();
    lab.settle();
}

#[test]
fn a_brake_outlasts_a_restart_and_one_command_takes_it_off() {
    let mut lab = Lab::new();
    lab.spoil_image(BadImage::NeverJoins, Some("big"));
    (0..3).for_each(|_| lab.submit(big_job(), MINUTE));
    lab.until("it was braked", |lab| brakes(lab) == ["east/big"] && lab.pool().is_empty());
    assert!(alert_text(&lab).contains("never joined the cluster; its console log ends: booting | no munge key"));
    lab.start();
    lab.lift_curses();
    lab.run(MINUTE);
    let retry = |subject: &str| lab.steer(Steer::Retry { subject: Some(subject.into()), keep_failed: false });
    assert_eq!((lab.pool().len(), retry("small")), (0, Err(SteerError::NoSuchBrake("small".into()))));
    assert_eq!(retry("big").unwrap(), "took off 1 brake");
    assert!(lab.until("all ran", |lab| lab.running() == 3) < MINUTE * 2);
}

#[test]
fn an_operator_can_have_one_failed_instance_kept() {
    let lab = Lab::new();
    lab.steer(Steer::Retry { subject: None, keep_failed: true }).unwrap();
    lab.inject(Call::Create(0), Fault::FailBoot("small"), 1);
    lab.submit_small(2, MINUTE);
    lab.run(HOUR * 2);
    let kept = lab.bought()[0].name.clone();
    assert!(lab.all_finished() && lab.pool() == [kept.clone()] && lab.alerts(AlertKind::HeldIdle));
    assert!(explain(&lab.snapshot(), &kept, lab.now()).unwrap().contains("never joined"));
    lab.steer(Steer::Release(kept)).unwrap();
    lab.settle();
}
