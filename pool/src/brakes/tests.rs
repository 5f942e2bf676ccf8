use nodetide_planner::{Action, Job, NodeReason, Resources, Shape};

use super::*;
use crate::ClusterNodeState::{Down, Open};
use crate::fixtures::*;
use crate::state::State;

fn job(id: &str, group: &str) -> Job {
    Job { group: Some(group.into()), ..Job::new(id, Shape::new(Resources::new(1, 0, 0), 1)) }
}

/// A new node takes each job, and goes down under it.
fn crash(state: &mut State, jobs: &[(&str, &str)]) -> Vec<String> {
    for (id, group) in jobs {
        pass(state, MINUTE);
        let node = ready(state, &format!("node-{}", state.ledger.len()));
        show(state, node, Open, 1);
        state.change(node, |node| node.note_jobs(vec![JobTag::of(&job(id, group))]));
        show(state, node, Down, 0);
    }
    let queue = Queue { waiting: jobs.iter().map(|(id, group)| job(id, group)).collect(), running: Vec::new() };
    state.brakes.views(&queue).into_iter().map(|view| view.subject.to_string()).collect()
}

#[test]
fn the_narrowest_cause_that_explains_the_failures_is_braked() {
    assert_eq!(crash(&mut state(), &[("1", "a"), ("1", "a")]), [""; 0]);
    assert_eq!(crash(&mut state(), &[("1", "a"), ("1", "a"), ("1", "a")]), ["job 1"]);
    assert!(
        matches!(&crash(&mut state(), &[("1", "a"), ("2", "a"), ("3", "a")])[..], [class] if class.starts_with("jobs of a"))
    );
    assert_eq!(crash(&mut state(), &[("1", "a"), ("2", "b"), ("3", "c")]), ["sky/small"]);
}

#[test]
fn a_node_that_comes_back_takes_its_failure_with_it() {
    let mut state = state();
    crash(&mut state, &[("1", "a"), ("2", "b"), ("3", "c")]);
    let node = state.ledger.find("node-1").unwrap();
    show(&mut state, node, Open, 1);
    assert_eq!(crash(&mut state, &[]), [""; 0]);
}

#[test]
fn one_probe_is_admitted_when_it_is_due_and_its_success_lifts_the_brake() {
    let mut state = state();
    crash(&mut state, &[("1", "a"), ("2", "b"), ("3", "c")]);
    let rules = settings().rules;
    let admit = |state: &mut State| state.brakes.admit(None, rules.sizes.iter(), &rules, state.now);
    assert!(!admit(&mut state));
    pass(&mut state, rules.scaling.boot_timeout);
    assert_eq!([admit(&mut state), admit(&mut state)], [true, false]);
    let probe = ready(&mut state, "probe");
    [1, 0].into_iter().for_each(|jobs| show(&mut state, probe, Open, jobs));
    assert_eq!([admit(&mut state), admit(&mut state)], [true, true]);
}

#[test]
fn a_probe_that_joins_and_then_dies_puts_the_brake_back_on() {
    let mut state = state();
    for name in ["a", "b", "c"] {
        let node = request(&mut state, name);
        state.change(node, |node| {
            node.on_listed(&instance(name));
            node.act(Action::Destroy, &NodeReason::NeverJoined)
        });
    }
    pass(&mut state, HOUR);
    let probe = ready(&mut state, "probe");
    let planner = planner(&state);
    review(&mut state, &planner, &[]);
    assert_eq!(crash(&mut state, &[]), [""; 0]);
    show(&mut state, probe, Down, 0);
    assert_eq!(state.brakes.views(&Queue::default())[0].next_probe, Some(state.now + MINUTE * 20));
}
