//! Makes the snapshot that readers see, and the samples that history is drawn from.

use std::sync::Arc;
use std::time::Duration;

use nodetide_planner::{BarCause, Host, Money, Node, Plan, Quote, Rules, Stage, Time};

use super::Daemon;
use crate::ledger::Entry;
use crate::{Counters, Mode, NodeCounts, NodeState, NodeView, Phase, RefusalView, Sample, Snapshot, Spending};

/// Copying a large pool for readers should take a small share of the time, so each row puts off the next copy.
const GAP_PER_ROW: Duration = Duration::from_micros(2);
const SAMPLE_GAP: Duration = Duration::from_secs(10);

pub(crate) fn first_snapshot(rules: &Rules, at: Time) -> Snapshot {
    let limits = rules.limits;
    Snapshot {
        at,
        phase: Phase::Starting,
        mode: Mode::default(),
        limits,
        rules: Arc::new(rules.clone()),
        node_quota: limits.max_nodes,
        nodes_wish: 0,
        total_price: Money::ZERO,
        spent: Money::ZERO,
        spending: Spending::default(),
        jobs_waiting: 0,
        boot_time: None,
        refusals: Vec::new(),
        counts: NodeCounts::default(),
        counters: Counters::default(),
        nodes: Vec::new(),
        quote: Quote::default(),
        sources: Vec::new(),
        alerts: Vec::new(),
    }
}

impl Daemon {
    pub(super) fn publish(&mut self) {
        if self.outlets.snapshots.receiver_count() == 0 {
            return;
        }
        let rows = self.ledger.len() + self.planner.queue().waiting.len();
        let due = self.published + GAP_PER_ROW * rows as u32;
        if self.now < due { self.wake_at(due) } else { self.publish_now() }
    }

    pub(super) fn publish_now(&mut self) {
        self.published = self.now;
        if self.now >= self.books.period.end {
            self.book();
        }
        self.ledger.derive_stages();
        let list_nodes_errors = self.feeds.clouds.iter().map(|cloud| cloud.post.failures.get()).sum();
        let cloud_errors = self.counters.cloud_errors + list_nodes_errors;
        self.outlets.snapshots.send_replace(Arc::new(Snapshot {
            at: self.now,
            phase: self.phase,
            mode: self.outlets.recorder.memo.mode,
            limits: self.settings.rules.limits,
            rules: self.rules.clone(),
            node_quota: self.node_quota(),
            nodes_wish: self.last_plan.as_ref().map_or(0, |plan| self.wished_nodes(plan)),
            total_price: self.total_price(),
            spent: self.spent_on_gone + self.spent_on_living(self.started),
            spending: self.spending(),
            jobs_waiting: self.jobs_waiting(),
            boot_time: self.planner.boot_time(),
            refusals: self.refusals(),
            counts: self.counts(),
            counters: Counters { list_nodes_errors, cloud_errors, ..self.counters },
            nodes: self.ledger.iter().map(|(node, entry)| self.view(node, entry)).collect(),
            quote: self.last_plan.as_ref().map(|plan| self.quote(plan)).unwrap_or_default(),
            sources: self.feeds.posts().map(|post| post.health(self.now)).collect(),
            alerts: self.alerts.clone(),
        }));
    }

    /// Only changes are recorded, so a quiet pool writes nothing.
    pub(super) fn take_sample(&mut self) {
        if !self.outlets.recorder.keeps_history() || self.phase == Phase::Starting {
            return;
        }
        if let Some(due) = self.last_sample.map(|last| last.at + SAMPLE_GAP).filter(|&due| self.now < due) {
            return self.wake_at(due);
        }
        self.ledger.derive_stages();
        let counts = self.counts();
        let sample = Sample {
            at: self.now,
            booting: counts.booting + counts.unpaired,
            idle: counts.idle,
            busy: counts.busy,
            other: counts.down + counts.fail + counts.shutdown,
            waiting: self.jobs_waiting().try_into().unwrap_or(u32::MAX),
            running: self.planner.queue().running.len() as u32,
            price: self.total_price(),
        };
        if self.last_sample.is_none_or(|last| Sample { at: self.now, ..last } != sample) {
            self.last_sample = Some(sample);
            self.outlets.recorder.sample(sample);
        }
    }

    /// Of the queue that was last planned for, which is the one that readers get with its reasons.
    fn jobs_waiting(&self) -> u64 {
        let waiting = self.last_plan.as_ref().map_or(&[][..], |plan| &plan.queue.waiting);
        waiting.chunk_by(|a, b| a.id == b.id).map(|parts| u64::from(parts[0].count)).sum()
    }

    fn refusals(&self) -> Vec<RefusalView> {
        let refusals = self.supply.refusals(self.now).map(|((_, size), refused)| RefusalView {
            size: size.clone(),
            message: refused.message.clone(),
            until: refused.backoff.until,
        });
        refusals.collect()
    }

    fn node_quota(&self) -> u32 {
        let max_nodes = self.settings.rules.limits.max_nodes;
        let is_at_quota = self.supply.refusals(self.now).any(|(_, refused)| refused.cause == BarCause::Quota);
        if is_at_quota { max_nodes.min(self.ledger.len() as u32) } else { max_nodes }
    }

    fn wished_nodes(&self, plan: &Plan) -> u32 {
        let unbought = plan.places.iter().filter_map(|place| match place.host {
            Host::New(index) if self.settings.dry_run => Some(index + 1),
            _ => None,
        });
        let awaited = self.ledger.iter().filter(|(node, entry)| {
            node.is_on_its_way() && matches!(entry.reason, nodetide_planner::NodeReason::ForJob { .. })
        });
        plan.held_back.saturating_add(awaited.count() as u32 + unbought.max().unwrap_or(0))
    }

    fn quote(&self, plan: &Plan) -> Quote {
        let purchases = if self.settings.dry_run { plan.purchases(&self.settings.rules) } else { Vec::new() };
        Quote { queue: plan.queue.clone(), purchases, reasons: plan.reasons.clone() }
    }

    fn counts(&self) -> NodeCounts {
        let mut counts = NodeCounts::default();
        for (node, entry) in self.ledger.iter() {
            *match node.stage {
                Stage::Booting { .. } if entry.inherited => &mut counts.unpaired,
                Stage::Requested | Stage::Booting { .. } => &mut counts.booting,
                Stage::Leaving { .. } => &mut counts.shutdown,
                Stage::Down { .. } => &mut counts.down,
                Stage::Faulty => &mut counts.fail,
                _ if node.jobs > 0 => &mut counts.busy,
                _ if entry.state == NodeState::Draining => &mut counts.shutdown,
                _ => &mut counts.idle,
            } += 1;
        }
        counts
    }

    fn view(&self, node: &Node, entry: &Entry) -> NodeView {
        let is_idle = entry.state == NodeState::Ready && node.idle_listings > 0;
        NodeView {
            name: node.name.clone(),
            cloud: self.settings.rules.clouds[node.cloud].name.clone(),
            size: entry.size_name.clone(),
            price: node.price,
            instance: entry.instance.clone(),
            state: entry.state,
            created: node.created,
            jobs: node.jobs,
            idle_since: is_idle.then_some(node.idle_since),
            order: entry.order,
            reason: entry.reason.clone(),
        }
    }
}
