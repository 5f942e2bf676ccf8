//! The jobs that are expected to arrive, and what their waiting costs.

use std::cell::OnceCell;
use std::time::Duration;

use crate::learn::{Flow, History, HitRates, hours};
use crate::market::{Market, Prices, ShapeId};
use crate::{Shape, Site, Time, Tuning};

const FORECAST_LIFE: Duration = Duration::from_secs(15);
/// The forecast is of the flows with the most arrivals, and of the dearest of the rest.
const MOST_FREQUENT: usize = 16;
const MOST_DEAR: usize = 8;
/// Whatever the past, no room is kept for a flow that has been silent for this long.
const LONGEST_SILENCE: Duration = Duration::from_hours(1);
/// After this many memories, nothing is left of a flow's past.
const FADED: f64 = 4.0;
/// So many jobs that cost nothing are assumed, so that the first few do not set the cost of waiting.
const ASSUMED_JOBS: f64 = 5.0;
/// Even jobs that seem alike end at different times, so sharing must save a little to be chosen.
pub(super) const LEAST_SPREAD: f64 = 0.02;
/// A flow whose running jobs are this many hours old has half of `flow_spread`.
const HALF_SPREAD_AGE: f64 = 2.0;

/// One flow's future.
pub(crate) struct Expected {
    pub shape: ShapeId,
    pub prices: Prices,
    /// Of its next job.
    pub hours: f64,
    /// For how long its jobs hold a node, which counts long ones more.
    pub holding_hours: f64,
    /// Of the nodes that it refills. See [`Tuning::unknown_spread`].
    pub spread: f64,
    /// Jobs that keep arriving, as the number that run at once.
    pub steady_load: f64,
    /// The nodes that all its jobs ask for: now and lately, or soon if it is growing.
    pub full_load: f64,
    /// Its arrival rate times its run time, so far as it is steady.
    pub heading_for: f64,
    /// Arrivals an hour.
    pub rate: f64,
    pub last_arrival: Time,
    /// `None` if no room is to be kept for it.
    pub hit_rates: Option<HitRates>,
    /// It has lasted, and a job of it has been seen waiting, so it is known which nodes would suit.
    pub is_buyable: bool,
    /// What would be bought ahead for it, as first worked out under this forecast.
    pub spare_size: OnceCell<Option<(usize, Site)>>,
}

#[derive(Default)]
pub(crate) struct Forecast {
    made: Time,
    /// Jobs that have arrived since.
    arrived: u32,
    /// What it costs that any job waits for a boot, beyond the price of its own nodes for that time.
    pub wait_cost: f64,
    pub expected: Vec<Expected>,
}

/// A flow's recent past.
struct Recent<'a> {
    flow: &'a Flow,
    shape: ShapeId,
    prices: Prices,
    arrived: f64,
    /// Of all its nodes.
    hours_run: f64,
}

impl Forecast {
    pub fn new(history: &History, market: &mut Market, now: Time, tuning: &Tuning) -> Self {
        let memory = tuning.memory();
        let living =
            history.flows().filter(|flow| flow.present() > 0 || hours(now - flow.arrivals.last) < FADED * memory);
        let recall = |flow| Recent::of(flow, market, now, memory);
        let mut flows: Vec<Recent<'_>> = living.filter_map(recall).collect();
        let jobs = ASSUMED_JOBS + flows.iter().map(|recent| recent.arrived).sum::<f64>();
        let boot = hours(history.boot_or_guess());
        // What a node for each job would waste. A pool that has little to save spends little on shorter waits.
        let waste = |&Recent { prices, arrived, hours_run, .. }: &Recent<'_>| {
            hours_run * (prices.alone - prices.packed) + arrived * boot * prices.alone
        };
        let waste: f64 = flows.iter().map(waste).sum();

        flows.sort_by(|a, b| b.arrived.total_cmp(&a.arrived).then(a.flow.first_seen.cmp(&b.flow.first_seen)));
        let worth = |recent: &Recent<'_>| recent.full_load(memory) * recent.prices.packed;
        flows.get_mut(MOST_FREQUENT..).unwrap_or_default().sort_by(|a, b| worth(b).total_cmp(&worth(a)));
        flows.truncate(MOST_FREQUENT + MOST_DEAR);
        let expected = flows.iter().map(|recent| recent.expect(history, now, tuning)).collect();
        Self { made: now, arrived: 0, wait_cost: tuning.wait_share * waste / jobs, expected }
    }

    pub fn note_arrivals(&mut self, jobs: u32) {
        self.arrived = self.arrived.saturating_add(jobs);
    }

    /// It is old, or a burst has changed the load by a quarter.
    pub fn is_outdated(&self, now: Time) -> bool {
        let load = || self.expected.iter().map(|flow| flow.full_load).sum::<f64>();
        now >= self.made + FORECAST_LIFE || (self.arrived >= 4 && f64::from(self.arrived) >= load() / 4.0)
    }

    pub fn of(&self, shape: ShapeId) -> Option<&Expected> {
        self.expected.iter().find(|expected| expected.shape == shape)
    }
}

impl<'a> Recent<'a> {
    fn of(flow: &'a Flow, market: &mut Market, now: Time, memory: f64) -> Option<Self> {
        let shape = market.intern(flow.shape.as_ref().unwrap_or(&Shape::new(flow.class.need, flow.class.nodes)));
        let hours_run = flow.hours_run.at(now, memory) * f64::from(flow.class.nodes);
        Some(Self { flow, shape, prices: market.prices(shape)?, arrived: flow.arrived.at(now, memory), hours_run })
    }

    fn full_load(&self, memory: f64) -> f64 {
        f64::from(self.flow.present()) * f64::from(self.flow.class.nodes) + self.hours_run / memory
    }

    fn expect(&self, history: &History, now: Time, tuning: &Tuning) -> Expected {
        let (flow, memory) = (self.flow, tuning.memory());
        let (run, age) = (history.expected_hours(&flow.class, now, tuning), flow.runs.mean_age(now));
        // A flow strands nodes whenever it ebbs, and like a burst when it ends, which a young one may do soon.
        let on_ebbs = tuning.flow_spread * age / (age + HALF_SPREAD_AGE);
        let variation = flow.runs.variation();
        let (tail, lasted) =
            ((run * (1.0 + variation.unwrap_or(0.0).powi(2))).max(2.0 * age), hours(now - flow.first_seen));
        let at_its_end = variation.map_or(tuning.unknown_spread, |of| spread(of, tuning)) * tail / (tail + lasted);
        // Where the jobs that keep arriving are heading, though not many times beyond what has been seen.
        let heading_for = (flow.recent_rate(now, tuning) * run).min(f64::from(flow.present()) * tuning.most_growth);
        let heading_for = heading_for * flow.steady_share(now, memory);
        let is_narrow = flow.class.nodes == 1;
        Expected {
            shape: self.shape,
            prices: self.prices,
            hours: run,
            holding_hours: run.max(age),
            spread: on_ebbs + at_its_end,
            steady_load: if is_narrow { flow.steady_load(now, memory) } else { 0.0 },
            full_load: self.full_load(memory).max(heading_for),
            heading_for,
            rate: if is_narrow { self.arrived / memory } else { 0.0 },
            last_arrival: flow.arrivals.last,
            hit_rates: (is_narrow && now < flow.arrivals.last + LONGEST_SILENCE)
                .then(|| flow.arrivals.hit_rates(now, tuning)),
            is_buyable: flow.shape.is_some() && lasted >= tuning.settled_after,
            spare_size: OnceCell::new(),
        }
    }
}

impl Expected {
    /// Among how many of its jobs the price of a node of `slots` would be split.
    pub fn sharers(&self, slots: u32) -> f64 {
        let slots = f64::from(slots);
        (slots * self.steady_load / (self.steady_load + slots - 1.0).max(1.0)).max(1.0)
    }
}

/// Of run times with this coefficient of variation.
pub(super) fn spread(variation: f64, tuning: &Tuning) -> f64 {
    LEAST_SPREAD + tuning.spread_per_variation * variation
}
