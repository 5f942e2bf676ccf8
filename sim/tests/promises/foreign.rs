//! Promise 4: nothing foreign is touched.

use crate::lab::*;

#[test]
fn other_owners_instances_are_neither_counted_nor_touched() {
    let lab = Lab::with(|settings| settings.rules.limits.max_nodes = 1);
    lab.plant("theirs-0-0", "theirs");
    lab.plant("labs-0-0", "labs");
    lab.submit(big_job(), MINUTE);
    lab.settle();
    lab.run(HOUR);
    assert_eq!(lab.cluster_nodes().iter().map(|node| node.state).collect::<Vec<_>>(), [ClusterNodeState::Open; 2]);
}

#[test]
fn a_foreign_node_that_is_down_or_faulty_is_left_alone() {
    let lab = Lab::new();
    for (name, condition) in [("down", ClusterNodeState::Down), ("faulty", ClusterNodeState::Faulty)] {
        lab.plant(name, "theirs");
        lab.set_condition(&[name.into()], Some(condition));
    }
    lab.run(HOUR * 2);
    assert!(lab.exists("down") && lab.exists("faulty"));
}

#[test]
fn a_node_that_a_person_holds_is_left_alone_and_not_counted_on() {
    let lab = Lab::new();
    let held = lab.idle_nodes(1);
    lab.set_condition(&held, Some(ClusterNodeState::Held));
    lab.submit_small(1, MINUTE);
    lab.run(HOUR * 2);
    assert!(lab.all_finished());
    assert_eq!(lab.pool(), held);
    assert!(
        [Call::Open, Call::Drain].iter().flat_map(|call| lab.calls(*call)).all(|call| !call.names.contains(&held[0]))
    );
    lab.set_condition(&held, None);
    lab.settle();
}

#[test]
fn a_hold_placed_on_a_node_that_we_drained_stops_its_retirement() {
    let lab = Lab::new();
    let held = lab.idle_nodes(1);
    let hold = |outside: &Outside| {
        let name = outside.world.look(|state| state.history().nodes[0].name.clone());
        outside.world.act(|state| state.set_condition(&name, Some(ClusterNodeState::Held)));
    };
    lab.inject(Call::Drain, Fault::Before(hold), 1);
    lab.run(HOUR * 2);
    assert_eq!(lab.pool(), held);
}

#[test]
fn a_node_that_the_scheduler_took_out_for_a_fault_is_retired_once_empty() {
    let lab = Lab::with(|settings| settings.rules.scaling.idle_timeout = Some(HOUR));
    let pool = lab.busy_nodes(1, MINUTE * 30);
    lab.set_condition(&pool, Some(ClusterNodeState::Faulty));
    lab.until("the job finished", Lab::all_finished);
    assert!(lab.until("it was retired", |lab| lab.pool().is_empty()) < MINUTE * 3);
}

#[test]
fn a_staging_copy_of_the_config_sees_productions_nodes_as_foreign_and_says_so() {
    let mut lab = Lab::new();
    let pool = lab.idle_nodes(2);
    lab.crash();
    lab.lose_journal();
    lab.outside.identity.replace("staging".into());
    lab.start();
    lab.run(HOUR * 2);
    assert_eq!(lab.pool(), pool);
    assert!(lab.calls(Call::Drain).is_empty());
    assert!(lab.alerts(AlertKind::OtherClustersInstances));
}
