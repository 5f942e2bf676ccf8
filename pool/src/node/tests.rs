use nodetide_planner::{Action, NodeReason, Stage};

use super::{Progress, Task, Verb};
use crate::ClusterNodeState::{Drained, Open};
use crate::NodeState;
use crate::fixtures::*;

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
