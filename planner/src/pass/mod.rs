//! One pass over the world, in four phases. Each returns a typed result, and later phases read only that.
//!
//! 1. [`triage`]: the nodes that serve no job, whatever the queue holds.
//! 2. [`serve`]: room for the waiting jobs, on the nodes there are and on new ones.
//! 3. [`reserve`]: nodes for `min_nodes`, and spare room for jobs that are expected.
//! 4. [`settle`]: what each node is to be, from all of that.

mod blocked;
mod cart;
mod find;
mod guards;
mod make_room;
mod minimum;
mod obstacle;
mod output;
mod packing;
mod purchase;
mod replace;
mod reserve;
mod rooms;
mod seating;
mod serve;
mod settle;
mod triage;

use std::time::Duration;

use self::blocked::Blocked;
use self::guards::Guards;
use self::replace::Replacements;
use self::reserve::SpareRecord;
use crate::demand::Demand;
use crate::learn::History;
use crate::market::Market;
use crate::model::{Forecast, Scarcity, Sizer, SpotOutlook, Tradeoffs};
use crate::stalls::Stalls;
use crate::usage::Usage;
use crate::{
    Action, JobReason, Node, NodeReason, Pause, Plan, Queue, Reasons, Rules, Shape, Stage, Time, Tuning, Verdict, World,
};

/// After a cap has stopped a job, all room is used for this long, however dear.
const CONTENTION_LINGERS: Duration = Duration::from_mins(2);

/// What every phase may read.
pub(crate) struct Context<'a> {
    pub rules: &'a Rules,
    pub world: &'a World<'a>,
    /// By the nodes there are.
    pub usage: Usage<'a>,
    /// That of a pool without nodes or a budget.
    pub no_usage: Usage<'a>,
    pub market: &'a Market,
    pub demand: &'a Demand,
    pub history: &'a History,
    pub forecast: &'a Forecast,
    pub scarcity: Scarcity,
    pub spot: Option<&'a SpotOutlook<'a>>,
    pub pause: Option<Pause>,
    /// `idle_timeout = "auto"`.
    pub is_auto: bool,
    /// Whether jobs may be left to wait, and room kept empty, to save money. Not while a cap holds jobs back.
    pub may_trade: bool,
}

/// What one pass leaves for the next.
#[derive(Default)]
pub(crate) struct Memory {
    stalls: Stalls,
    guards: Guards,
    blocked: Blocked,
    spares: SpareRecord,
    replacements: Replacements,
    /// Until when a cap counts as binding. That is for good while the last pass found a job stopped by one.
    contended_until: Time,
}

/// When the next pass is due. See [`Plan::revisit`] and [`Plan::relist`].
#[derive(Clone, Copy)]
struct Due {
    revisit: Time,
    relist: Time,
}

pub(crate) fn run(cx: &Context<'_>, memory: &mut Memory) -> Plan {
    let (world, mut due) = (cx.world, Due { revisit: Time::NEVER, relist: Time::NEVER });
    let is_contended = memory.is_contended(world.now);
    memory.replacements.drop_if_over(cx, is_contended);
    let triage = triage::triage(cx, &memory.replacements, &mut due);
    let mut service = serve::serve(cx, &triage, memory, &mut due);
    let lingers = memory.contended_until.min(world.now + CONTENTION_LINGERS);
    memory.contended_until = if service.is_contended { Time::NEVER } else { lingers };
    if service.is_contended {
        due.revisit_at(memory.replacements.review(cx, &service));
        if cx.may_trade {
            // Room that was refused as too dear may be all that there is.
            due.revisit_at(world.now);
        }
    }
    let may_trade = cx.may_trade && !service.is_contended;
    let reserve = reserve::reserve(cx, &mut service, may_trade, &mut memory.spares, &mut due);
    let verdicts = settle::settle(cx, triage, &service.seating, &reserve, may_trade, &mut memory.guards, &mut due);

    memory.blocked.note(cx, &service.contention);
    let timeout = cx.rules.scaling.stall_timeout;
    let (ignored, next) = memory.stalls.review(&service.seating.offers(cx), world.now, timeout);
    due.revisit_at(next);
    Plan {
        queue: cx.demand.queue.clone(),
        creates: service.cart.creates,
        verdicts,
        reasons: Reasons::new(cx.demand.index.clone(), service.reasons),
        places: service.seating.places,
        held_back: service.held_back,
        is_budget_limiting: service.is_budget_limiting || reserve.is_budget_limiting,
        ignored,
        revisit: due.revisit,
        relist: due.relist,
    }
}

impl<'a> Context<'a> {
    fn tuning(&self) -> &'a Tuning {
        &self.rules.scaling.tuning
    }

    fn shape(&self, row: u32) -> &'a Shape {
        self.market.shape(self.demand.shape(row))
    }

    fn sizer(&self) -> Sizer<'a> {
        let Self { market, history, forecast, scarcity, spot, is_auto: doubts_unknown_jobs, world, .. } = *self;
        Sizer { market, history, forecast, tuning: self.tuning(), scarcity, spot, doubts_unknown_jobs, now: world.now }
    }

    fn tradeoffs(&self) -> Tradeoffs<'a> {
        let Self { market, history, forecast, world, .. } = *self;
        Tradeoffs { market, history, forecast, tuning: self.tuning(), now: world.now }
    }

    /// Why no job can be served at all.
    fn blindness(&self) -> Option<JobReason> {
        let of_queue = self.world.queue_is_stale.then_some(Pause::QueueStale);
        let pause = if self.world.nodes_listed.is_none() { Some(Pause::NodesStale) } else { of_queue };
        Some(JobReason::Paused { pause: pause? })
    }
}

impl Memory {
    pub fn observe_queue(&mut self, queue: &Queue) {
        self.blocked.observe(queue);
    }

    pub fn set_blocked_timeout(&mut self, timeout: Duration) {
        self.blocked.reschedule(timeout);
    }

    /// For a blocked job, or to be replaced.
    pub fn may_drain_busy_nodes(&self, rules: &Rules, now: Time) -> bool {
        rules.scaling.blocked_timeout.is_zero()
            || self.blocked.is_review_due(now)
            || (self.is_contended(now) && self.replacements.is_review_due(now))
    }

    pub fn is_contended(&self, now: Time) -> bool {
        now < self.contended_until
    }
}

impl Due {
    fn revisit_at(&mut self, time: Time) {
        self.revisit = self.revisit.min(time);
    }

    fn relist_at(&mut self, time: Time) {
        self.relist = self.relist.min(time);
    }
}

/// The next step towards a node's end: drain it, and destroy it once a later listing shows it drained and empty.
fn retire(node: &Node, reason: NodeReason) -> Verdict {
    match node.stage {
        Stage::Closed if node.jobs == 0 => Verdict::act(Action::Destroy, reason),
        Stage::Requested => Verdict::act(Action::Withdraw, reason),
        _ => drain(node, reason),
    }
}

fn drain(node: &Node, reason: NodeReason) -> Verdict {
    Verdict { action: (node.stage == Stage::Open).then_some(Action::Drain), reason }
}

fn open(node: &Node, reason: NodeReason) -> Verdict {
    Verdict { action: matches!(node.stage, Stage::Closing | Stage::Closed).then_some(Action::Open), reason }
}
