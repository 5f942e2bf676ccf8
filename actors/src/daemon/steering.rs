//! An operator's orders for the pool and for single nodes.

use actix::{ActorFutureExt, Context, Handler, Message, ResponseActFuture, WrapFuture};
use nodetide_planner::{Name, Order, Stage, counted};

use super::Daemon;
use crate::backoff::Backoff;
use crate::{EventKind, Mode, NodeState, Phase, Steer, SteerError};
use nodetide_pool::within;

impl Message for Steer {
    type Result = Result<String, SteerError>;
}

impl Handler<Steer> for Daemon {
    type Result = ResponseActFuture<Self, Result<String, SteerError>>;

    fn handle(&mut self, steer: Steer, _: &mut Context<Self>) -> Self::Result {
        let cluster = self.drivers.cluster.clone();
        let evicts = matches!(steer, Steer::Drain { force: true, .. }) && !self.settings.dry_run;
        let probe = async move { if evicts { within(cluster.timeout(), cluster.evict(&[])).await } else { Ok(()) } };
        Box::pin(probe.into_actor(self).map(|can_evict, daemon, context| {
            can_evict.map_err(|error| SteerError::CannotEvict(error.message))?;
            daemon.obey(steer, context)
        }))
    }
}

impl Daemon {
    fn obey(&mut self, steer: Steer, context: &mut Context<Self>) -> Result<String, SteerError> {
        if self.settings.dry_run {
            return Err(SteerError::DryRun);
        }
        if !matches!(self.phase, Phase::Starting | Phase::Running) {
            return Err(SteerError::Stopped);
        }
        self.now = self.clock.now();
        self.ledger.derive_stages();
        let (subject, message) = match steer {
            Steer::Hold(node) => self.order_node(node, Some(Order::Hold), false)?,
            Steer::Release(node) => self.order_node(node, None, false)?,
            Steer::Drain { node, force } => self.order_node(node, Some(Order::Drain), force)?,
            Steer::Destroy { node, force: true } => self.order_node(node, Some(Order::Destroy), false)?,
            Steer::Destroy { node, force: false } => {
                self.require_empty(&node)?;
                self.order_node(node, Some(Order::Drain), false)?
            }
            Steer::Pause => self.order_pool(Mode::Paused, false),
            Steer::Resume => self.order_pool(Mode::Auto, false),
            Steer::Down { force } => self.order_pool(Mode::Down, force),
        };
        self.outlets.recorder.announce(self.now, EventKind::Steered { subject, message: message.clone() });
        self.think(context);
        self.publish_now();
        self.outlets.recorder.failure().map_or(Ok(message), |failure| Err(SteerError::NotRecorded(failure.to_owned())))
    }

    fn find_node(&self, name: &Name) -> Result<usize, SteerError> {
        self.ledger.find(name).ok_or_else(|| SteerError::NoSuchNode(name.clone()))
    }

    fn require_empty(&self, name: &Name) -> Result<(), SteerError> {
        let node = &self.ledger.nodes[self.find_node(name)?];
        match node.stage {
            Stage::Requested | Stage::Leaving { .. } => Ok(()),
            Stage::Open | Stage::Closing | Stage::Closed | Stage::Faulty if node.jobs == 0 => Ok(()),
            _ => Err(SteerError::WouldKill { node: name.clone(), jobs: node.jobs }),
        }
    }

    fn order_node(&mut self, name: Name, order: Option<Order>, evicts: bool) -> Result<(Name, String), SteerError> {
        let index = self.find_node(&name)?;
        if self.ledger.entries[index].state == NodeState::Destroying && matches!(order, None | Some(Order::Hold)) {
            return Err(SteerError::Leaving(name));
        }
        self.give_order(index, order, evicts);
        let jobs = self.ledger.nodes[index].jobs;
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

    fn give_order(&mut self, index: usize, order: Option<Order>, evicts: bool) {
        let entry = &mut self.ledger.entries[index];
        (entry.order, entry.evicts) = (order, evicts);
        if order == Some(Order::Destroy) && entry.state != NodeState::Destroying {
            entry.backoff = Backoff::default();
        }
        self.ledger.nodes[index].order = order;
        self.evictions = Backoff::default();
        self.outlets.recorder.save(self.record(index));
    }

    fn order_pool(&mut self, mode: Mode, force: bool) -> (Name, String) {
        self.outlets.recorder.memo.mode = mode;
        let free: Vec<usize> = (0..self.ledger.len()).filter(|&index| !self.ledger.entries[index].is_held()).collect();
        let (going, held) = (counted(free.len(), "node"), self.ledger.len() - free.len());
        if force {
            free.iter().for_each(|&index| self.give_order(index, Some(Order::Destroy), false));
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

    /// Nodes under a forced drain that no new job can land on, and that still have work.
    pub(super) fn to_evict(&self) -> Vec<Name> {
        let forced = self.ledger.iter().filter(|(_, entry)| entry.evicts);
        forced
            .filter(|(node, _)| node.stage == Stage::Closed && node.jobs > 0)
            .map(|(node, _)| node.name.clone())
            .collect()
    }
}
