//! An operator's orders, and the explanations that an operator reads.

use nodetide_planner::{Job, JobReason, Pause};
use nodetide_pool::{Mode, Steer, SteerError};

use crate::explain::explain;
use crate::lab::*;

fn explained(lab: &Lab, id: &str) -> String {
    explain(&lab.snapshot(), id, lab.now()).unwrap()
}

#[track_caller]
fn assert_says(lab: &Lab, id: &str, parts: &[&str]) {
    let text = explained(lab, id);
    assert!(parts.iter().all(|part| text.contains(part)), "{text}");
}

#[test]
fn a_hold_survives_a_crash_and_alerts_when_idle_for_long() {
    let mut lab = Lab::new();
    let held = lab.idle_nodes(2).remove(0);
    lab.steer(Steer::Hold(held.clone())).unwrap();
    lab.start();
    assert!(lab.until("it alerted", |lab| lab.alerts(AlertKind::HeldIdle)) >= HOUR - SECOND);
    assert_eq!(lab.pool(), std::slice::from_ref(&held));
    assert!(!lab.alerts(AlertKind::SpendWithoutWork));
    assert_says(&lab, &held, &["small in east, 1.00 an hour", "node release"]);
    lab.steer(Steer::Release(held)).unwrap();
    lab.settle();
    assert_eq!(lab.snapshot().alerts, []);
}

#[test]
fn a_drained_node_finishes_its_job_takes_no_other_and_goes() {
    let mut lab = Lab::new();
    let node = lab.busy_nodes(1, MINUTE * 10).remove(0);
    lab.steer(Steer::Drain { node: node.clone(), force: false }).unwrap();
    lab.start();
    lab.run(MINUTE * 9);
    lab.submit_small(1, HOUR);
    lab.until("the second job started", |lab| lab.has_started(1));
    assert_eq!((lab.exists(&node), lab.job(0).kills, lab.job(1).start.unwrap().nodes), (false, 0, vec![1]));
    assert!(lab.calls(Call::Evict).is_empty());
}

#[test]
fn only_force_destroys_a_node_with_a_job() {
    let lab = Lab::new();
    let node = lab.busy_nodes(1, HOUR).remove(0);
    let destroy = |force| lab.steer(Steer::Destroy { node: node.clone(), force });
    assert_eq!(destroy(false), Err(SteerError::WouldKill { node: node.clone(), jobs: 1 }));
    lab.run(MINUTE);
    assert_eq!(lab.state_of(&node), Some(ClusterNodeState::Open));

    lab.inject(Call::Destroy(0), Fault::Fail, 3);
    destroy(true).unwrap();
    assert_eq!(lab.steer(Steer::Hold(node.clone())), Err(SteerError::Leaving(node.clone())));
    lab.until("its job was requeued", |lab| !lab.calls(Call::ForgetLost).is_empty());
    assert_eq!((lab.job(0).kills, destroy(true)), (1, Err(SteerError::NoSuchNode(node.clone()))));
    lab.settle();
}

#[test]
fn a_job_that_lands_as_an_idle_node_is_destroyed_is_not_killed() {
    let lab = Lab::new();
    let node = lab.idle_nodes(1).remove(0);
    lab.submit_small(1, MINUTE * 10);
    lab.steer(Steer::Destroy { node, force: false }).unwrap();
    lab.settle();
    assert_eq!((lab.job(1).kills, lab.bought().len()), (0, 1));
}

#[test]
fn a_forced_drain_evicts_once_no_job_can_land_or_is_refused_at_once() {
    let mut lab = Lab::new();
    let node = lab.busy_nodes(1, MINUTE * 20).remove(0);
    let drain = Steer::Drain { node: node.clone(), force: true };
    lab.inject(Call::Evict, Fault::Fail, 1);
    assert_eq!(lab.steer(drain.clone()), Err(SteerError::CannotEvict("it failed".into())));
    assert_eq!(lab.snapshot().nodes[0].order, None);

    lab.steer(drain).unwrap();
    lab.start();
    lab.until("it was evicted", |lab| lab.calls(Call::Evict).iter().any(|call| call.names == [node.clone()]));
    assert_eq!(lab.state_of(&node), Some(ClusterNodeState::Drained));
    lab.inject(Call::Evict, Fault::Fail, ALWAYS);
    lab.until("it alerted", |lab| lab.alerts(AlertKind::DrainStuck));
    lab.settle();
    assert!(lab.calls(Call::Evict).len() < 20 && !lab.alerts(AlertKind::DrainStuck));
}

#[test]
fn a_pause_survives_a_crash_buys_nothing_and_lets_idle_nodes_go() {
    let mut lab = Lab::new();
    lab.idle_nodes(1);
    lab.steer(Steer::Pause).unwrap();
    lab.start();
    lab.submit(big_job(), MINUTE);
    lab.run(MINUTE * 20);
    assert_eq!((lab.pool(), lab.snapshot().mode), (vec![], Mode::Paused));
    assert_eq!(lab.reason_for(1), Some(JobReason::Paused { pause: Pause::Operator }));
    assert_says(&lab, "1", &["nodetide resume"]);
    lab.steer(Steer::Resume).unwrap();
    lab.settle();
}

#[test]
fn down_empties_the_pool_past_min_nodes_and_a_crash_but_spares_jobs_and_holds() {
    let mut lab = Lab::with(|settings| settings.rules.limits.min_nodes = 4);
    let held = lab.busy_nodes(3, MINUTE * 15).remove(0);
    lab.steer(Steer::Hold(held.clone())).unwrap();
    lab.steer(Steer::Down { force: false }).unwrap();
    lab.start();
    lab.until("the jobs finished", Lab::all_finished);
    lab.run(MINUTE * 10);
    assert_eq!((lab.pool(), lab.bought().len()), (vec![held], 4));
    lab.steer(Steer::Resume).unwrap();
    lab.until("min_nodes were back", |lab| lab.pool().len() == 4);
}

#[test]
fn a_forced_down_takes_busy_and_booting_nodes_at_once() {
    let lab = Lab::new();
    lab.busy_nodes(2, HOUR);
    lab.submit_small(3, HOUR);
    lab.until("more were booting", |lab| lab.pool().len() == 5);
    lab.steer(Steer::Down { force: true }).unwrap();
    assert!(lab.until("the pool was empty", |lab| lab.snapshot().nodes.is_empty()) < BOOT);
    assert_eq!(lab.snapshot().counters.boot_failures, 0);
}

#[test]
fn an_order_that_the_journal_did_not_take_says_so() {
    let lab = Lab::new();
    lab.outside.journal.is_full.set(true);
    assert!(matches!(lab.steer(Steer::Pause), Err(SteerError::NotRecorded(_))));
    assert_eq!(lab.snapshot().mode, Mode::Paused);
}

#[test]
fn explanations_name_the_boot_the_cap_the_size_and_the_refusal() {
    let lab = Lab::with(|settings| settings.rules.limits.max_nodes = 1);
    lab.submit(Job { limit: Some(HOUR), ..small_job() }, MINUTE * 10);
    lab.run(SECOND * 30);
    lab.submit(big_job(), MINUTE);
    lab.submit(job(64, 1), MINUTE);
    lab.run(SECOND * 10);
    let node = lab.pool().remove(0);
    assert_says(&lab, "0", &["booting", &node, "boot_timeout is 10m"]);
    assert_says(&lab, "1", &["max_nodes = 1", "The pool has 1 node", "big, at 3.00 an hour"]);
    assert_says(&lab, "2", &["no size offers", "add a size"]);
    lab.run(MINUTE * 2);
    assert_says(&lab, "0", &[&node, "limit of 1h ends in 58m"]);
    assert_says(&lab, &node, &["by the limit of job 0"]);
    lab.inject(Call::Create(0), Fault::refuse(RefusalKind::Capacity), ALWAYS);
    lab.until("it was refused", |lab| matches!(lab.reason_for(1), Some(JobReason::SizesBarred { .. })));
    assert_says(&lab, "1", &["out of capacity", "The cloud said \"no\", and is asked again in"]);
    assert_eq!(explain(&lab.snapshot(), "3", lab.now()), None);
}

#[test]
fn a_pause_also_stops_a_create_that_the_cloud_has_put_off() {
    let lab = Lab::new();
    lab.inject(
        Call::Create(0),
        Fault::Refuse { kind: RefusalKind::Throttled, size: None, retry_after: Some(MINUTE) },
        1,
    );
    lab.submit_small(1, MINUTE);
    lab.until("a create was sent", |lab| !lab.calls(Call::Create(0)).is_empty());
    lab.steer(Steer::Pause).unwrap();
    lab.run(MINUTE * 10);
    assert_eq!((lab.bought().len(), lab.reason_for(0)), (0, Some(JobReason::Paused { pause: Pause::Operator })));
    lab.steer(Steer::Resume).unwrap();
    lab.settle();
}
