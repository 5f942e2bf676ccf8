//! What a spot node really costs: its price, and the work that evictions will lose. docs/spot.md has the formula.

use std::cell::OnceCell;
use std::collections::BTreeMap;

use super::{Group, Sizer};
use crate::learn::{EvictionRates, Evictions, SpotPool, hours};
use crate::market::{Market, ShapeId};
use crate::{Rules, Site, Size, World};

/// After so many purchases in one pass, pools are compared again only as the number grows by one part in so many.
const SPREAD_STEPS: u32 = 32;
/// A spot size with the on-demand price and no price of the day is not really that dear, or nobody would list it.
const LIKELY_SHARE_OF_MAXIMUM: f64 = 0.5;

/// What the spot nodes of each pool cost an hour.
#[derive(Default)]
pub(crate) struct Holdings {
    by_pool: BTreeMap<SpotPool, f64>,
    total: f64,
    nodes: u32,
}

impl Holdings {
    pub fn add(&mut self, rules: &Rules, size: usize, zone: Option<u16>, count: u32) {
        if rules.sizes[size].spot {
            let cost = rules.sizes[size].cost() * f64::from(count);
            *self.by_pool.entry((rules.first_copy(size), zone)).or_default() += cost;
            (self.total, self.nodes) = (self.total + cost, self.nodes + count);
        }
    }

    /// Whether another node of the size just bought may follow without a new comparison.
    pub fn may_repeat(&self, size: &Size) -> bool {
        !size.spot || !self.nodes.is_multiple_of(self.nodes / SPREAD_STEPS + 1)
    }

    fn in_pool(&self, pool: SpotPool) -> f64 {
        self.by_pool.get(&pool).copied().unwrap_or(0.0)
    }
}

/// The spot pools as one pass finds them. Most passes buy nothing, so all is worked out when it is first needed.
pub(crate) struct SpotOutlook<'a> {
    rules: &'a Rules,
    world: &'a World<'a>,
    evictions: &'a Evictions,
    /// See [`on_demand_prices`].
    on_demand: &'a [Option<f64>],
    pools: OnceCell<(EvictionRates, Holdings)>,
}

/// For each spot size, what its room would cost on demand: the worth of the work that it does. Empty without spot sizes.
pub(crate) fn on_demand_prices(rules: &Rules) -> Vec<Option<f64>> {
    let sizes = &rules.sizes;
    if !rules.scaling.tuning.weighs_evictions || !sizes.iter().any(|size| size.spot) {
        return Vec::new();
    }
    let price = |size: &Size| {
        let share = |other: &Size| f64::from(size.capacity.millicpus) / f64::from(other.capacity.millicpus.max(1));
        let others = sizes.iter().filter(|other| !other.spot && other.capacity.holds(size.capacity));
        let nearest = others.min_by_key(|other| other.price);
        nearest.map(|other| other.cost() * share(other))
    };
    sizes.iter().map(|size| size.spot.then(|| price(size))?).collect()
}

impl<'a> SpotOutlook<'a> {
    /// `None` if there is nothing to weigh.
    pub fn new(
        rules: &'a Rules,
        world: &'a World<'a>,
        evictions: &'a Evictions,
        on_demand: &'a [Option<f64>],
    ) -> Option<Self> {
        (!on_demand.is_empty()).then(|| Self { rules, world, evictions, on_demand, pools: OnceCell::new() })
    }

    fn pools(&self) -> &(EvictionRates, Holdings) {
        self.pools.get_or_init(|| {
            let mut held = Holdings::default();
            for (kind, count) in self.world.census() {
                kind.size.into_iter().for_each(|size| held.add(self.rules, size, kind.site.zone, count));
            }
            (self.evictions.rates(self.rules, self.world.now), held)
        })
    }

    /// The eviction rate of the calmest spot size that `shape` could get at `site`, to rank a wide job's zones by.
    pub fn calmest(&self, market: &Market, shape: ShapeId, site: Site) -> Option<f64> {
        let spot = market.on_sale(shape, Some(site)).filter(|fit| market.size(fit.size).spot);
        spot.map(|fit| self.pools().0.of((self.rules.first_copy(fit.size), site.zone), site.cloud)).reduce(f64::min)
    }
}

/// Prices the sizes for the jobs of one group.
pub(super) struct Risk<'a> {
    outlook: &'a SpotOutlook<'a>,
    market: &'a Market,
    lead: &'a Group,
    /// By this pass.
    bought: &'a Holdings,
    /// The hours of a node's work that are lost for each eviction of it.
    hours_at_stake: f64,
    crowding: f64,
}

impl<'a> Risk<'a> {
    /// `None` for jobs that get no spot nodes.
    pub fn of(sizer: &Sizer<'a>, lead: &'a Group, bought: &'a Holdings) -> Option<Self> {
        let (market, tuning) = (sizer.market, sizer.tuning);
        let shape = market.shape(lead.shape);
        let outlook = sizer.spot.filter(|_| shape.spot)?;
        // An eviction is likelier to hit a long job than a short one, and hits it halfway on average.
        let run = lead.hours * (1.0 + (lead.spread / tuning.spread_per_variation).powi(2).min(1.0));
        let hours_at_stake = f64::from(shape.nodes) * (run / 2.0 + hours(sizer.history.boot_or_guess()));
        // A wide job dies with any of its nodes, so more pools would only be more ways to die.
        let crowding = if shape.nodes == 1 { tuning.crowding } else { 0.0 };
        Some(Self { outlook, market, lead, bought, hours_at_stake, crowding })
    }

    /// What an hour of a spot size costs with the lost work, in the zone where that is least. `None` if it is not
    /// spot, or not on sale.
    pub fn quote(&self, size: usize) -> Option<(f64, Site)> {
        let (market, offered) = (self.market, self.market.size(size));
        let shape = market.shape(self.lead.shape);
        let usual = offered.spot.then(|| market.offer(size, shape, self.lead.site))??;
        let is_open = |&site: &Site| {
            self.lead.site.is_none_or(|wanted| wanted.zone.is_none())
                && market.full_until(site, Some(size)).is_none()
                && market.offer(size, shape, Some(site)).is_some()
        };
        let sites = std::iter::once(usual).chain(market.sites_of(usual.cloud).filter(is_open));
        let (rate, site) = sites.map(|site| (self.rate(size, site), site)).min_by(|a, b| a.0.total_cmp(&b.0))?;
        let (cost, on_demand) = (offered.cost(), self.outlook.on_demand[size]);
        let is_only_maximum = offered.market_price.is_none() && on_demand.is_some_and(|price| cost >= price * 0.999);
        let likely = if is_only_maximum { cost * LIKELY_SHARE_OF_MAXIMUM } else { cost };
        // Lost work is paid for again, and its result comes that much later.
        let lost = rate * self.hours_at_stake * (likely + on_demand.unwrap_or(offered.price.as_f64()));
        Some((cost.max(likely + lost), site))
    }

    /// By how much evictions raise the cost of a node of the job's own.
    pub fn markup(&self) -> f64 {
        let cost = |size: usize| self.quote(size).map_or(self.market.size(size).cost(), |(cost, _)| cost);
        let least = self.market.on_sale(self.lead.shape, self.lead.site).map(|fit| cost(fit.size)).reduce(f64::min);
        least.map_or(1.0, |least| least / self.lead.prices.alone)
    }

    /// A pool's evictions come together, so it counts as harsher the more of our spot nodes it holds.
    fn rate(&self, size: usize, site: Site) -> f64 {
        let ((rates, held), pool) = (self.outlook.pools(), (self.outlook.rules.first_copy(size), site.zone));
        let share = (held.in_pool(pool) + self.bought.in_pool(pool)) / (held.total + self.bought.total).max(1e-12);
        rates.of(pool, site.cloud) * (1.0 + self.crowding * share)
    }
}
