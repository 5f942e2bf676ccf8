//! An operator's orders for the pool and for single nodes.

use std::time::Duration;

use nodetide_planner::{Name, Order, Stage, Warm, counted};

use super::Pool;
use crate::backoff::Backoff;
use crate::node::{Life, NodeId};
use crate::state::State;
use crate::timetable::WARM_KEY;
use crate::{EventKind, Mode, Settings, Steer, SteerError, WarmOrder, WriteNumber};

impl Pool {
    /// Returns a sentence for the operator, and the write that makes the order last. A round should follow that write.
    pub fn steer(&mut self, steer: Steer) -> Result<(String, WriteNumber), SteerError> {
        if self.state.settings.dry_run {
            return Err(SteerError::DryRun);
        }
        if !self.is_deciding() {
            return Err(SteerError::Stopped);
        }
        let (subject, message) = match steer {
            Steer::Hold(node) => self.order_node(node, Some(Order::Hold), false)?,
            Steer::Release(node) => self.order_node(node, None, false)?,
            Steer::Drain { node, force } => self.order_node(node, Some(Order::Drain), force)?,
            Steer::Destroy { node, force: true } => self.order_node(node, Some(Order::Destroy), false)?,
            Steer::Destroy { node, force: false } => {
                self.require_empty(&node)?;
                self.order_node(node, Some(Order::Drain), false)?
            }
            Steer::Retry { subject, keep_failed } => self.retry(subject, keep_failed)?,
            Steer::Warm(nodes, time) => self.order_warm(nodes, time)?,
            Steer::Pause => self.order_pool(Mode::Paused, false),
            Steer::Resume => self.order_pool(Mode::Auto, false),
            Steer::Down { force } => self.order_pool(Mode::Down, force),
        };
        self.planning.is_plan_fresh = false;
        self.state.announce(EventKind::Steered { subject, message: message.clone() });
        Ok((message, self.state.recorder.next_write()))
    }

    fn retry(&mut self, subject: Option<Name>, keep_failed: bool) -> Result<(Name, String), SteerError> {
        let cleared = self.state.brakes.clear(subject.as_deref());
        if let Some(subject) = subject.as_ref().filter(|_| cleared == 0) {
            return Err(SteerError::NoSuchBrake(subject.clone()));
        }
        self.state.recorder.pool.keeps_next_failure = keep_failed;
        let kept = if keep_failed { "; the next node that fails will be held" } else { "" };
        Ok((subject.unwrap_or_else(|| "pool".into()), format!("took off {}{kept}", counted(cleared, "brake"))))
    }

    fn find_node(&self, name: &Name) -> Result<NodeId, SteerError> {
        self.state.ledger.find(name).ok_or_else(|| SteerError::NoSuchNode(name.clone()))
    }

    fn require_empty(&self, name: &Name) -> Result<(), SteerError> {
        let node = &self.state.ledger[self.find_node(name)?];
        match node.stage() {
            Stage::Requested | Stage::Leaving { .. } => Ok(()),
            Stage::Open | Stage::Closing | Stage::Closed | Stage::Faulty if node.jobs() == 0 => Ok(()),
            _ => Err(SteerError::WouldKill { node: name.clone(), jobs: node.jobs() }),
        }
    }

    fn order_node(&mut self, name: Name, order: Option<Order>, evicts: bool) -> Result<(Name, String), SteerError> {
        let id = self.find_node(&name)?;
        if matches!(self.state.ledger[id].life, Life::Destroying(_)) && matches!(order, None | Some(Order::Hold)) {
            return Err(SteerError::Leaving(name));
        }
        self.state.change(id, |node| node.order(order, evicts));
        self.calls.evictions = Backoff::default();
        let jobs = self.state.ledger[id].jobs();
        let outcome = match (order, counted(jobs, "job")) {
            (Some(Order::Hold), _) => "is held: it stays, and is billed, until it is released".to_owned(),
            (None, _) => "is released: it stays or goes as the queue needs".to_owned(),
            (Some(Order::Drain), _) if jobs == 0 => "will be destroyed once it is seen drained and empty".to_owned(),
            (Some(Order::Drain), jobs) if evicts => format!("will be drained, its {jobs} evicted, and then destroyed"),
            (Some(Order::Drain), jobs) => format!("will be drained, and destroyed after the end of its {jobs}"),
            (Some(Order::Destroy), jobs) => format!("is being destroyed by force, with {jobs} on it"),
        };
        let message = format!("node {name} {outcome}");
        Ok((name, message))
    }

    fn order_warm(&mut self, nodes: Warm, time: Duration) -> Result<(Name, String), SteerError> {
        let State { settings: Settings { rules, .. }, timetable, recorder, now, .. } = &mut self.state;
        let is_replaced = |old: &WarmOrder| (&old.nodes.size, &old.nodes.partition) == (&nodes.size, &nodes.partition);
        let covered = rules.sizes.iter().filter(|size| nodes.covers(size, rules));
        let cheapest = covered.min_by_key(|size| (size.spot, size.price));
        let (count, length) = (nodes.count, humantime::format_duration(time));
        let message = match (cheapest, &nodes.size, &nodes.partition) {
            _ if count == 0 && timetable.orders.iter().any(is_replaced) => format!("no longer keeping {nodes:#}"),
            (Some(size), ..) => format!(
                "keeping {nodes} for {length}, as far as the caps allow; as {}, they cost {:.2} in that time",
                size.name,
                size.price.over(time) * count
            ),
            (None, Some(size), Some(partition)) => {
                return Err(SteerError::NotConfigured(format!("size {size} in a partition {partition}")));
            }
            (None, Some(size), None) => return Err(SteerError::NotConfigured(format!("size {size}"))),
            (None, None, partition) => {
                return Err(SteerError::NotConfigured(format!("partition {}", partition.clone().unwrap_or_default())));
            }
        };
        timetable.orders.retain(|old| !is_replaced(old));
        timetable.orders.extend((count > 0).then(|| WarmOrder { nodes, given: *now, until: *now + time }));
        recorder.store(WARM_KEY, &timetable.orders);
        Ok(("warm".into(), message))
    }

    fn order_pool(&mut self, mode: Mode, force: bool) -> (Name, String) {
        self.state.recorder.pool.mode = mode;
        let held = self.state.ledger.nodes().filter(|node| node.is_held()).count();
        let going = counted(self.state.ledger.len() - held, "node");
        if force {
            self.state.change_all(|node| !node.is_held(), |node| node.order(Some(Order::Destroy), false));
        }
        let how = if force { "destroyed by force" } else { "drained, and destroyed as their jobs end" };
        let message = match mode {
            Mode::Auto => "resumed: nodes are bought as the queue needs".to_owned(),
            Mode::Paused => "paused: nothing is bought until `nodetide resume`, and idle nodes still retire".to_owned(),
            Mode::Down => {
                format!("going down: {going} to be {how}, {held} held; nothing is bought until `nodetide resume`")
            }
        };
        ("pool".into(), message)
    }
}
