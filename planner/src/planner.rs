//! The planner and what it remembers between passes.

use std::sync::Arc;
use std::time::Duration;

use rustc_hash::FxHashMap;

use crate::demand::Demand;
use crate::market::Market;
use crate::pass::Pass;
use crate::stalls::Stalls;
use crate::{Limits, Name, Plan, Queue, Quote, Rules, Time, World};

pub struct Planner {
    pub(crate) rules: Rules,
    pub(crate) market: Market,
    pub(crate) demand: Demand,
    pub(crate) stalls: Stalls,
    /// When each job, at each count, first was the most urgent one that a cap blocked.
    pub(crate) blocked_since: FxHashMap<Name, (u32, Time)>,
    boot_time: Option<Duration>,
}

impl Planner {
    pub fn new(rules: Rules) -> Self {
        Self {
            market: Market::new(&rules),
            rules,
            demand: Demand::default(),
            stalls: Stalls::default(),
            blocked_since: FxHashMap::default(),
            boot_time: None,
        }
    }

    pub fn rules(&self) -> &Rules {
        &self.rules
    }

    pub fn set_rules(&mut self, rules: Rules) {
        self.market = Market::new(&rules);
        self.demand = Demand::new(self.demand.queue.clone(), &mut self.market);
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
        self.demand = Demand::new(queue, &mut self.market);
    }

    /// A node joined, this long after its create.
    pub fn observe_boot(&mut self, took: Duration) {
        self.boot_time = Some(self.boot_time.map_or(took, |usual| (usual * 7 + took) / 8));
    }

    /// `None` until a node has joined.
    pub fn boot_time(&self) -> Option<Duration> {
        self.boot_time
    }

    pub fn plan(&mut self, world: &World<'_>) -> Plan {
        self.market.update(&self.rules, world);
        let (mut plan, newly_blocked) = Pass::new(self, world).run();
        for row in newly_blocked {
            let job = self.demand.row(row);
            self.blocked_since.insert(job.id.clone(), (job.count, world.now));
        }
        let offers = crate::pass::offers(&plan, world, &self.demand.queue);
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
