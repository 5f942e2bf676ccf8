//! Before each plan: what the nodes on trial have shown since the last one.

use std::time::Duration;

use nodetide_planner::{Name, NodeReason, Planner, Stage, Time};
use rustc_hash::FxHashMap;

use super::{BRAKES_KEY, Brakes, Cause, Failure, FailureKind, JobTag, Probe, causes_of_machine};
use crate::node::{Life, Node, NodeId};
use crate::state::State;
use crate::{ClusterNodeState, Settings};

/// Evidence is forgotten when nothing has been added to it for this long.
const MEMORY: Duration = Duration::from_hours(24);
/// Of the jobs on one node, so many are suspects if it fails.
const MOST_SUSPECTS: usize = 8;

/// `ignored` is the last plan's.
pub(crate) fn review(state: &mut State, planner: &Planner, ignored: &[(Name, Name)]) {
    note_jobs(state, planner);
    note_unused(state, ignored);
    let State { brakes, ledger, settings, now, .. } = state;
    brakes.suspended.retain(|_, (witness, _)| ledger.find(witness).is_some_and(|id| ledger[id].record.is_on_trial));
    let is_due = *now >= brakes.next_weighing || brakes.has_changed || brakes.files.values().any(|case| case.is_on());
    if is_due && !brakes.files.is_empty() {
        brakes.next_weighing = *now + ledger.rest();
        brakes.files.values_mut().for_each(|case| case.probe = Probe::None);
        ledger.nodes().for_each(|node| weigh(brakes, node, settings, *now));
        let is_recent = |failure: &Failure| *now < failure.at + MEMORY;
        brakes.files.retain(|_, case| case.probe != Probe::None || case.failures.last().is_some_and(is_recent));
    }
    let probes = state.brakes.files.values().map(|case| case.backoff.until);
    probes.filter(|&due| due > state.now).for_each(|due| state.wake_at(due));
    if std::mem::take(&mut state.brakes.has_changed) {
        state.recorder.store(BRAKES_KEY, &state.brakes.files.iter().collect::<Vec<_>>());
    }
}

/// A node's jobs are noted while it lives, since they are requeued by the time it is seen to have died.
fn note_jobs(state: &mut State, planner: &Planner) {
    let wanted = state.ledger.eventful().filter(|(_, node)| node.record.is_on_trial && node.trial.has_new_job);
    let latest_jobs = |(id, node): (NodeId, &Node)| {
        let latest = planner.running_on(node.name())?.jobs.iter().rev().take(MOST_SUSPECTS);
        Some((id, latest.map(|running| JobTag::of(&running.job)).collect()))
    };
    let found: Vec<_> = wanted.filter_map(latest_jobs).collect();
    found.into_iter().for_each(|(id, tags)| state.change(id, |node| node.note_jobs(tags)));
}

fn note_unused(state: &mut State, ignored: &[(Name, Name)]) {
    let (now, timeout) = (state.now, state.settings.rules.scaling.stall_timeout);
    let is_left_aside = |node: &Node| {
        node.is_untried()
            && node.trial.joined.is_some_and(|joined| now >= joined + timeout)
            && matches!(node.stage(), Stage::Open | Stage::Closed)
            && !matches!(node.reason, NodeReason::ForJob { .. } | NodeReason::AwaitsPeers { .. })
    };
    state.change_eventful(is_left_aside, |node| node.report_unused());

    let mut by_job: FxHashMap<Name, Vec<Failure>> = FxHashMap::default();
    for failure in std::mem::take(&mut state.brakes.unused) {
        failure.job.clone().into_iter().for_each(|job| by_job.entry(job.id).or_default().push(failure.clone()));
    }
    for (node, job) in ignored {
        let Some(node) = state.ledger.find(node).map(|id| &state.ledger[id]) else { continue };
        let story = format!("stood open and empty for stall_timeout, yet the scheduler did not start job {job} there");
        by_job.entry(job.clone()).or_default().push(Failure::of(node, FailureKind::Ignored, story, now));
    }
    for job in state.queue.waiting.iter().filter(|job| job.held.is_none()) {
        if by_job.is_empty() {
            break;
        }
        for failure in by_job.remove(&job.id).into_iter().flatten() {
            let tag = JobTag::of(job);
            state.brakes.file(tag.causes(), &Failure { job: Some(tag), ..failure }, &state.settings);
        }
    }
}

/// A living node may refute evidence, or be a probe.
fn weigh(brakes: &mut Brakes, node: &Node, settings: &Settings, now: Time) {
    let is_well = matches!(node.life, Life::InService { .. }) && node.record.failure.is_none();
    let served = node.trial.joined.filter(|_| is_well).map(|joined| now - joined);
    let of_machine = causes_of_machine(node, settings);
    if let Some(served) = served {
        for cause in node.jobs_on_trial().flat_map(JobTag::causes).chain(of_machine.clone()) {
            let is_refuted = |failure: &Failure| {
                node.record.created >= failure.created
                    && served >= failure.kind.trial_time()
                    && (node.trial.has_had_job || failure.job.is_none())
            };
            let Some(case) = brakes.files.get(&cause).filter(|case| case.failures.iter().any(is_refuted)) else {
                continue;
            };
            if node.record.is_on_trial {
                brakes.suspended.insert(cause.clone(), (node.name().clone(), case.clone()));
            }
            brakes.dismiss(&cause, is_refuted);
        }
    }
    let causes: Vec<Cause> = node.record.bought_for.iter().flat_map(JobTag::causes).chain(of_machine).collect();
    for cause in causes.iter().filter(|_| node.record.is_on_trial) {
        let Some(case) = brakes.files.get_mut(cause).filter(|case| case.is_on()) else { continue };
        let trial_time = case.failures.iter().map(|failure| failure.kind.trial_time()).max().unwrap_or_default();
        let is_undecided = served.is_some_and(|served| served <= trial_time + settings.rules.scaling.stall_timeout);
        let is_failed_probe = case.backoff.failures > 1 && case.failures.iter().any(|own| own.node == *node.name());
        if is_failed_probe && node.in_cluster.state == Some(ClusterNodeState::Held) {
            case.probe = Probe::Held;
        } else if case.probe == Probe::None && (is_undecided || (node.is_on_its_way() && node.record.failure.is_none()))
        {
            case.probe = Probe::UnderWay;
        }
    }
}
