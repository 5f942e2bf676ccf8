//! Makes the snapshot that readers see.

use std::sync::Arc;
use std::time::Duration;

use nodetide_planner::{BarCause, Host, Limits, Money, Node, Plan, Quote, Stage, Time};

use super::Daemon;
use crate::ledger::Entry;
use crate::{Counters, NodeCounts, NodeState, NodeView, Phase, Snapshot};

/// Copying a large pool for readers should take a small share of the time, so each row puts off the next copy.
const GAP_PER_ROW: Duration = Duration::from_micros(2);

pub(crate) fn first_snapshot(limits: Limits, at: Time) -> Snapshot {
    Snapshot {
        at,
        phase: Phase::Starting,
        limits,
        node_quota: limits.max_nodes,
        nodes_wish: 0,
        total_price: Money::ZERO,
        spent: Money::ZERO,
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
        self.ledger.derive_stages();
        let list_nodes_errors = self.feeds.clouds.iter().map(|cloud| cloud.post.failures.get()).sum();
        let cloud_errors = self.counters.cloud_errors + list_nodes_errors;
        let living = self.ledger.iter().filter(|(_, entry)| entry.instance.is_some());
        let spent_on_living: Money =
            living.map(|(node, _)| node.price.over(self.now - node.created.max(self.started))).sum();
        self.outlets.snapshots.send_replace(Arc::new(Snapshot {
            at: self.now,
            phase: self.phase,
            limits: self.settings.rules.limits,
            node_quota: self.node_quota(),
            nodes_wish: self.last_plan.as_ref().map_or(0, |plan| self.wished_nodes(plan)),
            total_price: self.ledger.nodes.iter().map(|node| node.price).sum(),
            spent: self.spent_on_gone + spent_on_living,
            counts: self.counts(),
            counters: Counters { list_nodes_errors, cloud_errors, ..self.counters },
            nodes: self.ledger.iter().map(|(node, entry)| self.view(node, entry)).collect(),
            quote: self.last_plan.as_ref().map(|plan| self.quote(plan)).unwrap_or_default(),
            sources: self.feeds.posts().map(|post| post.health(self.now)).collect(),
            alerts: self.alerts.clone(),
        }));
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
            reason: entry.reason.clone(),
        }
    }
}
