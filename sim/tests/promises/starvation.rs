//! Promise 6: no job starves.

use nodetide_planner::{Job, Shape, Size};

use crate::lab::*;

#[test]
fn under_a_cap_the_higher_priority_is_served_first() {
    let lab = Lab::with(|settings| settings.rules.limits.max_total_price = price(3));
    lab.submit_small(3, MINUTE * 10);
    lab.submit(urgent(big_job()), MINUTE * 10);
    lab.until("a job started", |lab| lab.running() > 0);
    assert!(lab.has_started(3));
    lab.settle();
}

#[test]
fn idle_nodes_of_the_wrong_size_make_room_at_once() {
    let lab = Lab::with(|settings| {
        settings.rules.limits.max_total_price = price(4);
        settings.rules.scaling.idle_timeout = Some(HOUR);
    });
    lab.idle_nodes(3);
    lab.submit(big_job(), MINUTE);
    assert!(lab.until("the big job started", |lab| lab.has_started(3)) < MINUTE * 5);
    assert_eq!(lab.pool().len(), 2, "one small node still fits under the cap");
}

#[test]
fn busy_nodes_are_drained_for_an_urgent_job_that_a_stream_of_others_would_starve() {
    for blocked in [big_job(), job(4, 2)] {
        let cap = 3 * blocked.shape.nodes;
        let lab = Lab::with(|settings| settings.rules.limits.max_total_price = price(cap));
        lab.submit_small(15 * cap as usize, MINUTE * 7);
        lab.until("the pool was full", |lab| lab.running() == cap as usize);
        lab.submit(urgent(blocked), MINUTE);
        assert!(lab.until("it started", |lab| lab.has_started(15 * cap as usize)) < MINUTE * 25);
        lab.settle();
    }
}

#[test]
fn a_job_beyond_the_caps_blocks_nobody() {
    let lab = Lab::with(|settings| settings.rules.limits.max_nodes = 2);
    lab.submit(urgent(job(2, 3)), MINUTE);
    lab.submit_small(2, MINUTE * 30);
    lab.run(MINUTE * 25);
    assert_eq!(lab.running(), 2);
    assert!(lab.reason_for(0).unwrap().is_hopeless());
    assert!(lab.calls(Call::Drain).is_empty());
}

#[test]
fn every_waiting_job_and_every_node_has_a_reason() {
    let lab = Lab::with(|settings| settings.rules.limits.max_nodes = 1);
    (0..2).for_each(|_| lab.submit(big_job(), HOUR));
    lab.submit(job(64, 1), HOUR);
    lab.run(MINUTE);
    let reasons = [0, 1, 2].map(|job| lab.reason_for(job).unwrap());
    assert_eq!(
        reasons.each_ref().map(|why| (why.has_place(), why.is_hopeless())),
        [(true, false), (false, false), (false, true)]
    );
    assert!(reasons[1].to_string().contains("max_nodes"), "{}", reasons[1]);
    let booting = lab.snapshot().nodes[0].reason.to_string();
    lab.run(MINUTE * 5);
    assert_ne!(lab.snapshot().nodes[0].reason.to_string(), booting);
}

#[test]
fn a_price_cap_below_one_is_shown_with_its_digits() {
    let lab = Lab::with(|settings| settings.rules.limits.max_total_price = "0.9".parse().unwrap());
    lab.submit_small(1, MINUTE);
    lab.run(MINUTE);
    let reason = lab.reason_for(0).unwrap().to_string();
    assert!(reason.contains("0.9"), "{reason}");
}

/// Small jobs fill both clouds, so the wide job needs room under the east's cap, a size's cap and the price at once.
#[test]
fn a_wide_job_gets_room_under_several_caps_at_once() {
    for (east, cap, cpus, spot) in [(5, 11, 4, false), (3, 10, 4, false), (5, 14, 4, true), (4, 23, 2, false)] {
        let lab = Lab::with(|settings| {
            add_west(settings);
            let rules = &mut settings.rules;
            rules.sizes.extend([size("big", 4, 3), Size { spot: true, max_nodes: Some(1), ..size("spot", 4, 1) }]);
            (rules.clouds[0].max_nodes, rules.limits.max_nodes) = (Some(east), 9);
            rules.limits.max_total_price = price(cap);
        });
        (0..400).for_each(|index| lab.submit(job(1, 1), SECOND * (200 + index * 37 % 300)));
        lab.run(MINUTE * 8);
        lab.submit(urgent(Job::new("", Shape { spot, ..job(cpus, 3).shape })), MINUTE);
        assert!(lab.until("it started", |lab| lab.has_started(400)) < MINUTE * 40, "{east} nodes, {cap} an hour");
    }
}
