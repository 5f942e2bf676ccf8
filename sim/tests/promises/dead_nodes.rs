//! Nodes that are dead, or kept without work, go in the end; and one witness alone does not prove a node gone.

use nodetide_pool::Steer;

use crate::lab::*;

#[test]
fn one_dead_node_of_two_goes_at_its_deadline() {
    let lab = Lab::new();
    let nodes = lab.busy_nodes(2, HOUR * 5);
    lab.set_condition(&nodes[..1], Some(ClusterNodeState::Down));
    let took = lab.until("it went", |lab| !lab.exists(&nodes[0]) || lab.alerts(AlertKind::ManyNodesDown));
    assert!((HOUR..HOUR + MINUTE).contains(&took), "{took:?}");
}

#[test]
fn nodes_that_went_down_together_go_once_others_have_joined_and_worked() {
    let lab = Lab::new();
    let nodes = lab.busy_nodes(4, HOUR * 5);
    lab.kill(&nodes);
    lab.until("it alerted", |lab| lab.alerts(AlertKind::ManyNodesDown));
    let took = lab.until("they went", |lab| !nodes.iter().any(|node| lab.exists(node)));
    assert!(took < HOUR + MINUTE && !lab.alerts(AlertKind::ManyNodesDown), "{took:?}");
}

#[test]
fn dead_nodes_that_fill_the_cap_make_way_for_one_that_can_refute_the_suspicion() {
    let lab = Lab::with(|settings| settings.rules.limits.max_nodes = 3);
    let nodes = lab.busy_nodes(3, HOUR * 5);
    lab.kill(&nodes);
    assert!(lab.until("the jobs ran again", |lab| lab.running() == 3) < HOUR * 3 / 2);
}

#[test]
fn with_nothing_to_refute_it_the_suspicion_keeps_nodes_without_jobs_for_six_hours() {
    let lab = Lab::new();
    let nodes = lab.busy_nodes(3, HOUR * 5);
    lab.steer(Steer::Pause).unwrap();
    lab.kill(&nodes);
    lab.run(HOUR * 6 - MINUTE);
    assert_eq!(lab.pool(), nodes);
    lab.run(MINUTE * 2);
    assert!(lab.pool().is_empty());
}

#[test]
fn stopped_instances_go_at_once_and_their_jobs_are_requeued() {
    let lab = Lab::new();
    let nodes = lab.busy_nodes(4, HOUR);
    nodes.iter().for_each(|node| lab.stop_instance(node));
    assert!(lab.until("they went", |lab| !nodes.iter().any(|node| lab.exists(node))) < MINUTE);
    lab.settle();
    assert_eq!(lab.calls(Call::ForgetLost)[0].names.len(), 4);
}

#[test]
fn that_dead_nodes_had_no_work_survives_a_restart() {
    let mut lab = Lab::new();
    let nodes = lab.idle_nodes(4);
    lab.kill(&nodes);
    lab.run(MINUTE);
    lab.start();
    assert!(lab.until("they went", |lab| lab.pool().is_empty()) < MINUTE * 11);
}

#[test]
fn a_node_that_a_held_job_names_alerts_and_then_goes_though_the_scheduler_would_not_release_it() {
    let lab = Lab::new();
    lab.idle_nodes(1);
    lab.inject(Call::Release, Fault::Empty, ALWAYS);
    lab.outside.curses.borrow_mut().listing_edit =
        Some(|node| (node.named, node.reason) = (true, Some("job 9 names it".into())));
    lab.run(HOUR * 3 / 2);
    assert!(lab.snapshot().alerts.iter().any(|alert| alert.message.contains("job 9 names it")));
    assert!(lab.until("it went", |lab| lab.pool().is_empty()) < MINUTE * 31);
}

#[test]
fn a_node_whose_last_job_never_cleans_up_goes_too() {
    let lab = Lab::new();
    lab.idle_nodes(1);
    lab.outside.curses.borrow_mut().listing_edit = Some(|node| (node.jobs, node.jobs_have_ended) = (1, true));
    assert!((HOUR * 2..HOUR * 2 + MINUTE).contains(&lab.until("it went", |lab| lab.pool().is_empty())));
}

#[test]
fn a_node_that_a_person_protects_stays_and_alerts() {
    let lab = Lab::new();
    lab.idle_nodes(1);
    lab.outside.curses.borrow_mut().listing_edit = Some(|node| (node.named, node.is_protected) = (true, true));
    lab.run(HOUR * 10);
    assert!(lab.pool().len() == 1 && lab.alerts(AlertKind::HeldIdle));
}

#[test]
fn instances_that_the_cloud_denies_are_not_gone_while_the_cluster_shows_them_at_work() {
    let lab = Lab::with(|settings| {
        settings.rules.limits.max_nodes = 10;
        settings.rules.sizes.truncate(1);
    });
    lab.busy_nodes(10, HOUR);
    lab.submit_small(10, MINUTE);
    [Call::List(0), Call::LookUp(0)].into_iter().for_each(|call| lab.inject_for(call, Fault::Empty, MINUTE * 5));
    lab.until("it alerted", |lab| lab.alerts(AlertKind::InstanceMissing));
    lab.run(MINUTE * 20);
    assert!(lab.bought().len() == 10 && lab.job(0).kills == 0 && !lab.alerts(AlertKind::InstanceMissing));
}

#[test]
fn with_the_journal_lost_an_instance_that_the_cluster_does_not_list_alerts_long_before_it_goes() {
    let mut lab = Lab::new();
    let nodes = lab.busy_nodes(1, HOUR * 2);
    lab.lose_journal();
    [Call::Nodes, Call::Queue].into_iter().for_each(|call| lab.inject_for(call, Fault::Empty, MINUTE * 50));
    lab.start();
    assert!(lab.until("it alerted", |lab| lab.alerts(AlertKind::InstanceUnpaired)) < MINUTE);
    lab.run(HOUR);
    assert_eq!((lab.pool(), lab.job(0).kills), (nodes, 0));
}

#[test]
fn a_wide_jobs_create_is_the_same_create_after_a_crash() {
    let mut lab = Lab::new();
    lab.inject(Call::Create(0), Fault::Hang, 1);
    lab.submit(job(4, 3), MINUTE);
    lab.run(SECOND * 10);
    lab.inject(Call::Create(0), Fault::Quota(2), 1);
    lab.start();
    // Only nodes that were asked for together are given back.
    lab.until("they were given back", |lab| {
        lab.snapshot().nodes.iter().any(|node| node.reason == nodetide_planner::NodeReason::RolledBack)
    });
}
