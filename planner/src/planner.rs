//! The planner, and what it remembers between passes.

use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::capacities::{Capacities, RealCapacity};
use crate::demand::Demand;
use crate::learn::{Evictions, History, StoredEvictions, StoredHistory, Tenancy};
use crate::market::{Market, ShapeId};
use crate::model::{Burst, Forecast, Peak, Scarcity, SpotOutlook, on_demand_prices};
use crate::pass::{self, Context, Memory};
use crate::usage::Usage;
use crate::{Name, Pause, Plan, Queue, Quote, Rules, Time, World};

pub struct Planner {
    rules: Rules,
    market: Market,
    capacities: Capacities,
    demand: Demand,
    history: History,
    evictions: Evictions,
    on_demand_prices: Vec<Option<f64>>,
    forecast: Forecast,
    peak: Peak,
    burst: Burst,
    memory: Memory,
}

/// What a planner has learnt, to be stored. It names sizes and jobs by what they are, so it outlives a config.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Learnt {
    /// When it was taken.
    pub at: Time,
    history: StoredHistory,
    peak: Peak,
    capacities: Vec<RealCapacity>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    evictions: Vec<StoredEvictions>,
}

/// None of its numbers is ever NaN.
impl Eq for Learnt {}

impl Planner {
    pub fn new(rules: Rules) -> Self {
        Self::restore(rules, Learnt::default())
    }

    pub fn restore(rules: Rules, learnt: Learnt) -> Self {
        let (mut market, capacities) = (Market::new(&rules), Capacities::restore(learnt.capacities, &rules));
        market.resize(|size| capacities.of(size, &rules));
        Self {
            evictions: Evictions::restore(learnt.evictions, &rules),
            on_demand_prices: on_demand_prices(&rules),
            rules,
            market,
            capacities,
            demand: Demand::default(),
            history: History::restore(learnt.history),
            forecast: Forecast::default(),
            peak: learnt.peak,
            burst: Burst::default(),
            memory: Memory::default(),
        }
    }

    pub fn learnt(&self, now: Time) -> Learnt {
        let history = self.history.stored(now, &self.rules.scaling.tuning);
        let evictions = self.evictions.stored(&self.rules, Some(now));
        Learnt { at: now, history, peak: self.peak, capacities: self.capacities.stored(), evictions }
    }

    pub fn rules(&self) -> &Rules {
        &self.rules
    }

    /// Nothing that was learnt is lost.
    pub fn set_rules(&mut self, rules: Rules) {
        self.market = Market::new(&rules);
        self.capacities = Capacities::restore(self.capacities.stored(), &rules);
        self.market.resize(|size| self.capacities.of(size, &rules));
        self.demand = Demand::new(self.demand.queue.clone(), &mut self.market);
        self.forecast = Forecast::default();
        self.evictions = Evictions::restore(self.evictions.stored(&self.rules, None), &rules);
        self.on_demand_prices = on_demand_prices(&rules);
        if rules.scaling.blocked_timeout != self.rules.scaling.blocked_timeout {
            self.memory.set_blocked_timeout(rules.scaling.blocked_timeout);
        }
        self.rules = rules;
    }

    /// Takes the limits of the pool and of each partition from rules that are otherwise the same.
    pub fn set_limits(&mut self, rules: &Rules) {
        rules.scopes().for_each(|scope| self.rules.set_limits_of(scope, rules.limits_of(scope)));
    }

    pub fn queue(&self) -> &Arc<Queue> {
        &self.demand.queue
    }

    pub fn observe_queue(&mut self, queue: Arc<Queue>, now: Time) {
        self.memory.observe_queue(&queue);
        if self.market.forget_shapes_beyond(queue.waiting.len()) || *self.demand.queue == Queue::default() {
            self.forecast = Forecast::default();
        }
        let before = std::mem::replace(&mut self.demand, Demand::new(queue, &mut self.market));
        let tuning = &self.rules.scaling.tuning;
        let arrived = self.history.observe_queue(&before.queue, &self.demand, now, tuning);
        self.forecast.note_arrivals(arrived);
        self.burst.observe(arrived, now, self.history.boot_or_guess().mul_f64(tuning.burst_pause));
    }

    /// As of the last queue. `None` if that has no job on the node.
    pub fn running_on(&self, node: &Name) -> Option<&Tenancy> {
        self.history.tenancy(node)
    }

    /// A node joined, this long after its create.
    pub fn observe_boot(&mut self, took: Duration) {
        self.history.observe_boot(took);
    }

    /// The cloud has taken back a spot node of this size and zone, or is about to.
    pub fn observe_eviction(&mut self, size: usize, zone: Option<u16>, now: Time) {
        self.evictions.count((self.rules.first_copy(size), zone), now, &self.rules.scaling.tuning);
    }

    /// `None` until a node has joined.
    pub fn boot_time(&self) -> Option<Duration> {
        self.history.boot
    }

    /// Whether a plan for this world might drain a busy node, so that [`World::full`] must be listed with the rest.
    pub fn needs_every_node(&self, world: &World<'_>) -> bool {
        world.nodes_listed.is_none()
            || world.wind_down.is_some()
            || self.memory.may_drain_busy_nodes(&self.rules, world.now)
            || Usage::of(&self.rules, world).is_over()
    }

    /// Of a waiting job of the last queue, by its row. Equal shapes have equal ids, until the next queue.
    pub fn shape_of(&self, row: usize) -> ShapeId {
        self.demand.shape(row as u32)
    }

    /// The sizes that it would consider for a shape, whether or not they can be bought now. The cheapest comes first,
    /// and every partition that has one that fits is among them.
    pub fn sizes_for(&self, shape: ShapeId) -> impl Iterator<Item = usize> {
        self.market.fits(shape).iter().map(|fit| fit.size)
    }

    pub fn plan(&mut self, world: &World<'_>) -> Plan {
        self.plan_as(world, self.rules.scaling.idle_timeout.is_none())
    }

    fn plan_as(&mut self, world: &World<'_>, is_auto: bool) -> Plan {
        let (rules, now) = (&self.rules, world.now);
        if self.capacities.update(rules, world) {
            self.market.resize(|size| self.capacities.of(size, rules));
            self.forecast = Forecast::default();
        }
        self.market.update(world);
        if self.forecast.is_outdated(now) {
            self.history.forget_old(now);
            self.forecast = Forecast::new(&self.history, &mut self.market, now, &rules.scaling.tuning);
        }
        let gathers_until = self.burst.gathers_until(now).filter(|_| is_auto);
        let pause = world.why_not_buy().or(gathers_until.map(|_| Pause::Burst));
        let usage = Usage::of(rules, world);
        if !self.on_demand_prices.is_empty() {
            self.evictions.watch(rules, world);
        }
        let spot = SpotOutlook::new(rules, world, &self.evictions, &self.on_demand_prices);
        let context = Context {
            rules,
            world,
            market: &self.market,
            demand: &self.demand,
            history: &self.history,
            forecast: &self.forecast,
            scarcity: Scarcity::assess(&usage, world, &self.demand, &self.market, &self.forecast, &mut self.peak),
            usage,
            no_usage: Usage::empty(rules),
            spot: spot.as_ref(),
            pause,
            is_auto,
            may_trade: is_auto
                && self.history.boot.is_some()
                && !self.memory.is_contended(now)
                && pause.is_none_or(Pause::is_brief)
                && !world.queue_is_stale,
        };
        let mut plan = pass::run(&context, &mut self.memory);
        let zones_reopen = world.full_zones.iter().map(|full| full.until);
        plan.revisit = zones_reopen.chain(gathers_until).fold(plan.revisit, Time::min);
        plan
    }
}

/// Plans for `queue` on an empty pool, taking its jobs to run equally long.
pub fn quote(rules: Rules, queue: Arc<Queue>) -> Quote {
    quote_in(rules, queue, World::default())
}

/// The same, within the bars and budgets of a `world` without nodes.
pub fn quote_in(rules: Rules, queue: Arc<Queue>, world: World<'_>) -> Quote {
    let mut planner = Planner::new(rules);
    planner.demand = Demand::new(queue, &mut planner.market);
    let plan = planner.plan_as(&World { nodes_listed: Some(Time::default()), ..world }, false);
    Quote { purchases: plan.purchases(&planner.rules), queue: plan.queue, reasons: plan.reasons }
}
