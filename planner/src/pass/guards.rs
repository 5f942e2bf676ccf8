//! Guarded nodes. One small job that lands on a dear node can keep it alive for days, and the scheduler does not know
//! prices. So a node on which the likely arrivals would lose money is drained until a job needs it.

use rustc_hash::FxHashMap;

use super::Context;
use crate::room::Room;
use crate::{Name, Node, Stage, Time};

#[derive(Clone, Copy, PartialEq, Eq)]
enum Guard {
    Up,
    /// The node has been opened, and stays so until then, so that it cannot flap.
    RestsUntil(Time),
}

#[derive(Default)]
pub(super) struct Guards(FxHashMap<Name, Guard>);

/// An operator's order comes first, and so does a held job that only a node that exists could take.
pub(super) fn may_guard(cx: &Context<'_>, node: &Node, room: Option<&Room<'_>>) -> bool {
    node.order.is_none() && !room.is_some_and(|room| cx.demand.pinned.iter().any(|need| room.free.holds(*need)))
}

impl Guards {
    pub fn holds(&self, node: &Node) -> bool {
        node.stage != Stage::Open && !self.0.is_empty() && self.0.get(&node.name) == Some(&Guard::Up)
    }

    /// Whether a node that no job counts on, with `room` free, is to be guarded now.
    pub fn wants(&self, cx: &Context<'_>, node: &Node, room: Option<&Room<'_>>) -> bool {
        let is_worth_it = match self.0.get(&node.name) {
            Some(Guard::Up) => true,
            Some(Guard::RestsUntil(time)) if cx.world.now < *time => false,
            _ => room.is_some_and(|room| cx.tradeoffs().would_be_wasted(node, room)),
        };
        cx.tuning().guard_rest.is_some() && is_worth_it && may_guard(cx, node, room)
    }

    /// Takes in the nodes that a pass has guarded. The others that were, rest.
    pub fn update(&mut self, cx: &Context<'_>, guarded: &[&Name]) {
        let (now, rest) = (cx.world.now, cx.tuning().guard_rest.unwrap_or_default());
        self.0.retain(|_, guard| {
            *guard = if *guard == Guard::Up { Guard::RestsUntil(now + rest) } else { *guard };
            matches!(guard, Guard::RestsUntil(time) if now < *time)
        });
        self.0.extend(guarded.iter().map(|&name| (name.clone(), Guard::Up)));
    }
}
