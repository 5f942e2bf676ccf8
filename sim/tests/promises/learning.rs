//! What the default policy learns and does, across stops and restarts.

use nodetide_planner::{Job, Name};

use crate::lab::*;

/// Small jobs come and run for hours, and a brief one has a node that is far too dear for them.
fn with_a_guarded_node() -> (Lab, Name) {
    let lab = Lab::with(|settings| {
        settings.rules.scaling.idle_timeout = None;
        settings.rules.sizes[1] = size("huge", 16, 40);
    });
    for _ in 0..4 {
        lab.submit(small_job(), HOUR * 9);
        lab.run(HOUR);
    }
    lab.submit(Job { limit: Some(HOUR), ..job(12, 1) }, MINUTE * 50);
    lab.until("the dear node was busy", |lab| lab.running() == 5);
    let dear = lab.bought().into_iter().find(|node| node.size.name == "huge").unwrap().name;
    lab.until("it was guarded", |lab| lab.state_of(&dear) == Some(ClusterNodeState::Drained));
    (lab, dear)
}

#[test]
fn a_clean_stop_opens_guarded_nodes_and_the_next_start_knows_to_guard_them_again() {
    let (mut lab, dear) = with_a_guarded_node();
    lab.handle().stop();
    lab.block_on(lab.handle().ended()).unwrap();
    assert_eq!(lab.state_of(&dear), Some(ClusterNodeState::Open));
    lab.start();
    lab.run(MINUTE);
    assert_eq!(lab.state_of(&dear), Some(ClusterNodeState::Drained));
}

#[test]
fn a_crash_or_a_reload_does_not_let_a_small_job_onto_a_guarded_node() {
    for crashes in [true, false] {
        let (mut lab, dear) = with_a_guarded_node();
        match crashes {
            true => lab.start(),
            false => lab.reload(|settings| settings.rules.limits.max_nodes += 1).unwrap(),
        }
        lab.run(MINUTE);
        lab.submit(small_job(), HOUR * 9);
        lab.until("the dear node went with its own job", |lab| !lab.exists(&dear));
        assert!(lab.running() == 5 && lab.age() < HOUR * 6);
    }
}
