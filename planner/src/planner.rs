//! The planner and what it remembers between passes.

use std::sync::Arc;
use std::time::Duration;

use rustc_hash::FxHashMap;

use crate::demand::Demand;
use crate::forecast::{FORECAST_LIFE, Forecast};
use crate::history::History;
use crate::market::Market;
use crate::pass::{Outcome, Pass, offers};
use crate::stalls::Stalls;
use crate::{Limits, Name, NodeReason, Plan, Queue, Quote, Rules, Time, World};

pub struct Planner {
    pub(crate) rules: Rules,
    pub(crate) market: Market,
    pub(crate) demand: Demand,
    pub(crate) stalls: Stalls,
    pub(crate) history: History,
    pub(crate) forecast: Forecast,
    pub(crate) spare_bought: Time,
    /// When a pass last found a job stopped by a cap.
    pub(crate) contended: Option<Time>,
    /// When each job, at each count, first was the most urgent one that a cap blocked.
    pub(crate) blocked_since: FxHashMap<Name, (u32, Time)>,
}

impl Planner {
    pub fn new(rules: Rules) -> Self {
        Self {
            market: Market::new(&rules),
            rules,
            demand: Demand::default(),
            stalls: Stalls::default(),
            history: History::default(),
            forecast: Forecast::default(),
            spare_bought: Time::default(),
            blocked_since: FxHashMap::default(),
            contended: None,
        }
    }

    pub fn rules(&self) -> &Rules {
        &self.rules
    }

    pub fn set_rules(&mut self, rules: Rules) {
        self.market = Market::new(&rules);
        self.demand = Demand::new(self.demand.queue.clone(), &mut self.market);
        self.history.intern_again(&mut self.market);
        self.history.vacancies = Default::default();
        self.forecast = Forecast::default();
        self.rules = rules;
    }

    /// Far cheaper than [`set_rules`](Self::set_rules).
    pub fn set_limits(&mut self, limits: Limits) {
        self.rules.limits = limits;
    }

    pub fn queue(&self) -> &Arc<Queue> {
        &self.demand.queue
    }

    pub fn observe_queue(&mut self, queue: Arc<Queue>, now: Time) {
        self.stalls.observe(&queue, now);
        if !self.blocked_since.is_empty() {
            let still_waiting = queue.waiting.iter().filter_map(|job| {
                let blocked = self.blocked_since.get(&job.id).filter(|(count, _)| *count <= job.count)?;
                Some((job.id.clone(), *blocked))
            });
            self.blocked_since = still_waiting.collect();
        }
        if self.market.forget_shapes_beyond(queue.waiting.len() + queue.running.len()) {
            self.history.intern_again(&mut self.market);
            self.forecast = Forecast::default();
        }
        let before = std::mem::replace(&mut self.demand, Demand::new(queue, &mut self.market));
        self.history.observe_queue(&before.queue, &self.demand, &mut self.market, now);
    }

    /// A node joined, this long after its create.
    pub fn observe_boot(&mut self, took: Duration) {
        self.history.observe_boot(took);
    }

    /// `None` until a node has joined.
    pub fn boot_time(&self) -> Option<Duration> {
        self.history.boot
    }

    pub fn plan(&mut self, world: &World<'_>) -> Plan {
        self.market.update(&self.rules, world);
        self.history.observe_pool(world);
        if world.now >= self.forecast.made + FORECAST_LIFE {
            self.history.forget_old(world.now);
            self.forecast = Forecast::new(&self.history, &self.market, world.now);
        }
        let Outcome { mut plan, newly_blocked, is_contended } = Pass::new(self, world).run();
        if plan.creates.last().is_some_and(|create| create.reason == NodeReason::Spare) {
            self.spare_bought = world.now;
        }
        if is_contended {
            self.contended = Some(world.now);
        }
        for row in newly_blocked {
            let job = self.demand.row(row);
            self.blocked_since.insert(job.id.clone(), (job.count, world.now));
        }
        let offers = offers(&plan, world, &self.demand.queue);
        let due = self.stalls.review(&offers, &self.demand.queue, world.now, self.rules.scaling.stall_timeout);
        plan.revisit = plan.revisit.min(due);
        plan
    }
}

/// Plans for `queue` on an empty pool.
pub fn quote(rules: Rules, queue: Arc<Queue>) -> Quote {
    let mut planner = Planner::new(rules);
    planner.demand = Demand::new(queue, &mut planner.market);
    let plan = planner.plan(&World { nodes_listed: Some(Time::default()), ..World::default() });
    Quote { purchases: plan.purchases(&planner.rules), queue: plan.queue, reasons: plan.reasons }
}
