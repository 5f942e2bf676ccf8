use nodetide_planner::{Action, NodeReason, Resources, Stage};

use super::{Life, Progress, Task, Verb};
use crate::ClusterNodeState::{Drained, Faulty, Held, Open};
use crate::fixtures::*;
use crate::{ClusterNode, Instance, InstanceState, NodeState};

#[test]
fn a_drain_counts_only_in_a_listing_begun_after_its_answer() {
    let mut state = state();
    let id = ready(&mut state, "a");
    state.change(id, |node| {
        node.act(Action::Drain, &NodeReason::Idle);
        node.advance(Progress::Answered(START));
    });
    show(&mut state, id, Drained, 0);
    assert_eq!(state.ledger[id].stage(), Stage::Closing);
    pass(&mut state, SECOND);
    show(&mut state, id, Drained, 0);
    assert_eq!(state.ledger[id].stage(), Stage::Closed);
}

#[test]
fn a_node_that_was_listed_as_faulty_while_it_was_being_opened_goes_only_after_another_listing() {
    let mut state = state();
    let id = ready(&mut state, "a");
    state.change(id, |node| {
        node.act(Action::Open, &NodeReason::Idle);
        node.advance(Progress::InFlight);
    });
    show(&mut state, id, Faulty, 0);
    state.change(id, |node| node.advance(Progress::Answered(START)));
    let states = [(); 2].map(|()| {
        state.change(id, |node| node.act(Action::Destroy, &NodeReason::Faulty));
        pass(&mut state, SECOND);
        show(&mut state, id, Faulty, 0);
        pass(&mut state, MINUTE);
        state.ledger[id].record.state
    });
    assert_eq!(states, [NodeState::Ready, NodeState::Destroying]);
}

#[test]
fn a_node_that_takes_a_job_before_its_release_goes_back_into_service() {
    let mut state = state();
    let id = ready(&mut state, "a");
    show(&mut state, id, Drained, 0);
    state.change(id, |node| node.act(Action::Destroy, &NodeReason::Idle));
    assert_eq!(state.ledger[id].task(), Some(Task::due(Verb::Release)));
    show(&mut state, id, Open, 1);
    assert_eq!((state.ledger[id].record.state, state.ledger[id].task()), (NodeState::Ready, None));
}

#[test]
fn a_person_can_hold_a_node_until_it_is_released_even_if_its_instance_is_stopped() {
    let mut state = state();
    let id = ready(&mut state, "a");
    show(&mut state, id, Drained, 0);
    state.change(id, |node| {
        node.act(Action::Destroy, &NodeReason::Idle);
        node.on_listed(&Instance { state: InstanceState::Stopped, ..instance("a") });
    });
    show(&mut state, id, Held, 0);
    assert_eq!(state.ledger[id].stage(), Stage::Held);
}

#[test]
fn an_unanswered_create_counts_until_three_listings_after_the_lag_lack_it() {
    let mut state = state();
    let id = request(&mut state, "a");
    state.change(id, |node| {
        node.on_create_unanswered(None);
        node.withdraw("no job needs it");
    });
    let counted = [SECOND, MINUTE, SECOND, SECOND].map(|wait| {
        pass(&mut state, wait);
        let began = state.now;
        state.change(id, |node| node.on_unlisted(began, true));
        state.ledger.len()
    });
    assert_eq!(counted, [1, 1, 1, 0]);
}

#[test]
fn an_idle_node_can_be_opened_again_for_as_long_as_its_release_would_only_wait() {
    let mut state = state();
    let id = ready(&mut state, "a");
    let listed = ClusterNode { release_delay: 7 * SECOND, ..ClusterNode::new("a".into(), Drained, 0, Resources::NONE) };
    state.change(id, |node| node.on_cluster_listing(Some(&listed), START));
    assert_eq!(state.change(id, |node| node.act(Action::Destroy, &NodeReason::Idle)), START + 7 * SECOND);
    assert_eq!(state.ledger[id].stage(), Stage::Closed);
    pass(&mut state, 7 * SECOND);
    state.change(id, |node| node.act(Action::Destroy, &NodeReason::Idle));
    assert!(matches!(state.ledger[id].life, Life::Destroying(_)));
}

#[test]
fn a_node_that_the_cloud_denies_or_has_stopped_is_pinged_once() {
    let mut state = state();
    let [denied, stopped] = ["a", "b"].map(|name| ready(&mut state, name));
    for _ in 0..2 {
        state.change(denied, |node| node.on_looked_up(false, true));
        state.change(stopped, |node| node.on_listed(&Instance { state: InstanceState::Stopped, ..instance("b") }));
    }
    assert_eq!(state.to_ping, ["a", "b"]);
}

#[test]
fn a_held_node_that_the_cloud_denies_is_gone_only_once_it_is_silent() {
    let mut state = state();
    let id = ready(&mut state, "a");
    let counted = [false, true].map(|is_silent| {
        let listed = ClusterNode { is_silent, ..ClusterNode::new("a".into(), Held, 0, Resources::NONE) };
        state.change(id, |node| {
            node.on_cluster_listing(Some(&listed), START);
            node.on_looked_up(false, true);
        });
        state.ledger.len()
    });
    assert_eq!(counted, [1, 0]);
}
