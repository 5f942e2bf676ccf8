//! Makes the snapshot that readers see, and the samples that history is drawn from.

use std::sync::Arc;
use std::time::Duration;

use nodetide_planner::{BarCause, Host, NodeReason, Plan, Quote, Rules, Stage};

use crate::billing::spent_since_start;
use crate::node::Node;
use crate::planning::Planning;
use crate::running_jobs::RunningJobs;
use crate::state::State;
use crate::{Alert, Counters, Known, NodeCounts, NodeState, NodeView, Phase, RefusalView, Sample, Shortage, Snapshot};

const SAMPLE_GAP: Duration = Duration::from_secs(10);

pub(crate) fn take(state: &State, planning: &Planning, rules: Arc<Rules>, alerts: Vec<Alert>) -> Snapshot {
    let plan = planning.last_plan.as_ref();
    let list_nodes_errors = state.sources.clouds.iter().map(|cloud| cloud.status.failures).sum();
    let cloud_errors = state.counters.cloud_errors + list_nodes_errors;
    Snapshot {
        at: state.now,
        phase: state.phase,
        mode: state.recorder.pool.mode,
        known: known(state, plan),
        time_zone: state.settings.spend.calendar.time_zone.clone(),
        limits: rules.limits,
        rules,
        has_schedules: !state.settings.schedules.is_empty(),
        warm: state.timetable.orders.clone(),
        node_quota: node_quota(state),
        nodes_wish: plan.map_or(0, |plan| wished_nodes(state, plan)),
        total_price: state.ledger.total_price(),
        spent: spent_since_start(state),
        spending: planning.spending(state),
        team_spending: planning.teams.spending.clone(),
        jobs_waiting: jobs_waiting(plan),
        boot_time: planning.planner.boot_time(),
        refusals: refusals(state),
        shortages: shortages(state),
        brakes: state.brakes.views(&state.queue),
        counts: counts(state),
        counters: Counters { list_nodes_errors, cloud_errors, ..state.counters },
        nodes: state.ledger.nodes().map(|node| view(node, &state.settings.rules)).collect(),
        quote: plan.map(|plan| quote(state, plan)).unwrap_or_default(),
        sources: state.sources.statuses().map(|status| status.health(state.now)).collect(),
        alerts,
    }
}

/// Only changes are recorded, so a quiet pool writes nothing.
pub(crate) fn record_sample(state: &mut State, plan: Option<&Plan>, last: &mut Option<Sample>) {
    if !state.recorder.keeps_history() || state.phase == Phase::Starting {
        return;
    }
    if let Some(due) = last.map(|last| last.at + SAMPLE_GAP).filter(|&due| state.now < due) {
        return state.wake_at(due);
    }
    let (counts, known) = (counts(state), known(state, plan));
    let is_counted = known.instances || state.ledger.len() > 0;
    let sample = Sample {
        at: state.now,
        nodes: is_counted.then_some(state.ledger.len() as u32),
        booting: known.nodes.then_some(counts.booting + counts.unpaired),
        idle: known.nodes.then_some(counts.idle),
        busy: known.nodes.then_some(counts.busy),
        other: known.nodes.then_some(counts.down + counts.fail + counts.shutdown),
        waiting: known.waiting.then(|| jobs_waiting(plan).try_into().unwrap_or(u32::MAX)),
        running: known.running.then_some(state.queue.running.len() as u32),
        price: is_counted.then(|| state.ledger.total_price()),
    };
    if last.is_none_or(|last| Sample { at: state.now, ..last } != sample) {
        *last = Some(sample);
        state.recorder.sample(sample);
    }
}

fn known(state: &State, plan: Option<&Plan>) -> Known {
    let waiting = state.knows_queue() && plan.is_some();
    Known {
        waiting,
        running: waiting && state.running_jobs != RunningJobs::Unlisted,
        nodes: state.knows_nodes(),
        instances: (0..state.settings.clouds.len()).all(|cloud| state.knows_cloud(cloud)),
    }
}

/// Of the queue that was last planned for, which is the one that readers get with its reasons.
fn jobs_waiting(plan: Option<&Plan>) -> u64 {
    plan.map_or(0, |plan| plan.reasons.jobs())
}

fn shortages(state: &State) -> Vec<Shortage> {
    let short = state.refusals.to_report(state.now).filter(|(.., refused)| refused.cause == BarCause::Capacity);
    let shortages = short.map(|((cloud, size), zone, refused)| Shortage {
        cloud: state.settings.rules.clouds[*cloud].name.clone(),
        size: size.clone(),
        zone: zone.cloned(),
        message: refused.message.clone(),
    });
    shortages.collect()
}

fn refusals(state: &State) -> Vec<RefusalView> {
    let refusals = state.refusals.of_sizes(state.now).map(|((_, size), refused)| RefusalView {
        size: size.clone(),
        message: refused.message.clone(),
        until: refused.backoff.until,
    });
    refusals.collect()
}

fn node_quota(state: &State) -> u32 {
    let max_nodes = state.settings.rules.limits.max_nodes;
    let is_at_quota = state.refusals.of_sizes(state.now).any(|(_, refused)| refused.cause == BarCause::Quota);
    if is_at_quota { max_nodes.min(state.ledger.len() as u32) } else { max_nodes }
}

fn wished_nodes(state: &State, plan: &Plan) -> u32 {
    let unbought = plan.places.iter().filter_map(|place| match place.host {
        Host::New(index) if state.settings.dry_run => Some(index + 1),
        _ => None,
    });
    let is_awaited = |node: &&Node| node.is_on_its_way() && matches!(node.reason, NodeReason::ForJob { .. });
    plan.held_back.saturating_add(state.ledger.nodes().filter(is_awaited).count() as u32 + unbought.max().unwrap_or(0))
}

fn quote(state: &State, plan: &Plan) -> Quote {
    let purchases = if state.settings.dry_run { plan.purchases(&state.settings.rules) } else { Vec::new() };
    Quote { queue: plan.queue.clone(), purchases, reasons: plan.reasons.clone() }
}

fn counts(state: &State) -> NodeCounts {
    let mut counts = NodeCounts::default();
    for node in state.ledger.nodes() {
        *match node.stage() {
            Stage::Booting { .. } if node.inherited => &mut counts.unpaired,
            Stage::Requested | Stage::Booting { .. } => &mut counts.booting,
            Stage::Leaving { .. } => &mut counts.shutdown,
            Stage::Down { .. } => &mut counts.down,
            Stage::Faulty => &mut counts.fail,
            _ if node.jobs() > 0 => &mut counts.busy,
            _ if node.record.state == NodeState::Draining => &mut counts.shutdown,
            _ => &mut counts.idle,
        } += 1;
    }
    counts
}

fn view(node: &Node, rules: &Rules) -> NodeView {
    let record = &node.record;
    let is_idle = record.state == NodeState::Ready && node.in_cluster.idle_listings > 0;
    NodeView {
        name: record.name.clone(),
        cloud: record.cloud.clone(),
        size: record.size.clone(),
        partition: rules.partition_name(node.partition).cloned(),
        price: record.price,
        instance: record.instance.clone(),
        state: record.state,
        created: record.created,
        jobs: node.jobs(),
        idle_since: is_idle.then_some(node.in_cluster.idle_since),
        order: record.order,
        reason: node.reason.clone(),
        error: node.request().and(node.create_error.clone()),
        trouble: record.failure.clone().or_else(|| Some(node.in_cluster.reason.as_ref()?.to_string())),
    }
}
