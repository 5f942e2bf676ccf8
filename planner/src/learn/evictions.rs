//! How often each spot pool, which is one size in one zone, has evicted our nodes.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::fading::Fading;
use crate::{Name, Rules, Time, Tuning, World};

/// The assumed rate of harsh pools counts as this many node hours.
const PRIOR_HOURS: f64 = 10.0;
/// Evictions come in waves, so it takes this many to tell one harsh pool from the others.
const PRIOR_EVICTIONS: f64 = 20.0;
const FITTING_STEPS: u32 = 12;

/// A size, by the first of its partitions' copies, and the place of a zone in its cloud's list.
pub(crate) type SpotPool = (usize, Option<u16>);

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
struct Record {
    node_hours: Fading,
    evictions: Fading,
    #[serde(skip)]
    nodes: u32,
}

/// A pool's record as it is stored: by names, which outlive a config.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct StoredEvictions {
    cloud: Name,
    size: Name,
    zone: Option<Name>,
    record: Record,
}

#[derive(Default)]
pub(crate) struct Evictions {
    records: BTreeMap<SpotPool, Record>,
}

/// Evictions for each node hour.
#[derive(Default)]
pub(crate) struct EvictionRates {
    known: BTreeMap<SpotPool, f64>,
    /// For each cloud, the rate of a pool that has not been used.
    untried: Vec<f64>,
}

impl Evictions {
    pub fn restore(stored: Vec<StoredEvictions>, rules: &Rules) -> Self {
        let find = |StoredEvictions { cloud, size, zone, record }| {
            let cloud = rules.clouds.iter().position(|terms| terms.name == cloud)?;
            let size = rules.sizes.iter().position(|own| own.spot && own.cloud == cloud && own.name == size)?;
            let zone = match zone {
                Some(zone) => Some(rules.clouds[cloud].zones.iter().position(|own| *own == zone)? as u16),
                None => None,
            };
            Some(((size, zone), record))
        };
        Self { records: stored.into_iter().filter_map(find).collect() }
    }

    /// Node hours stop at `paused`, since nobody counts the evictions while the daemon is down.
    pub fn stored(&self, rules: &Rules, paused: Option<Time>) -> Vec<StoredEvictions> {
        let store = |(&(size, zone), &(mut record)): (&SpotPool, &Record)| {
            paused.into_iter().for_each(|now| record.node_hours.set_rate(0.0, now, rules.scaling.tuning.spot_memory));
            let (size, cloud) = (&rules.sizes[size], &rules.clouds[rules.sizes[size].cloud]);
            let zone = zone.map(|zone| cloud.zones[usize::from(zone)].clone());
            StoredEvictions { cloud: cloud.name.clone(), size: size.name.clone(), zone, record }
        };
        self.records.iter().map(store).collect()
    }

    pub fn count(&mut self, pool: SpotPool, now: Time, tuning: &Tuning) {
        self.records.entry(pool).or_default().evictions.add(1.0, now, tuning.spot_memory);
    }

    /// Counts the hours of the spot nodes, from now until the next call.
    pub fn watch(&mut self, rules: &Rules, world: &World<'_>) {
        self.records.values_mut().for_each(|record| record.nodes = 0);
        for (kind, count) in world.census() {
            if let Some(size) = kind.size.filter(|&size| rules.sizes[size].spot) {
                self.records.entry((rules.first_copy(size), kind.site.zone)).or_default().nodes += count;
            }
        }
        for record in self.records.values_mut() {
            record.node_hours.set_rate(record.nodes.into(), world.now, rules.scaling.tuning.spot_memory);
        }
    }

    pub fn rates(&self, rules: &Rules, now: Time) -> EvictionRates {
        let (tuning, mut rates) = (&rules.scaling.tuning, EvictionRates::default());
        for cloud in 0..rules.clouds.len() {
            let own = self.records.iter().filter(|((size, _), _)| rules.sizes[*size].cloud == cloud);
            let (pools, seen): (Vec<SpotPool>, Vec<Seen>) = own
                .map(|(&pool, record)| (pool, record.seen(now, tuning)))
                .filter(|(_, seen)| !seen.has_faded())
                .unzip();
            let climate = Climate::fit(&seen, tuning);
            rates.known.extend(pools.into_iter().zip(seen.iter().map(|&seen| climate.rate(seen))));
            rates.untried.push(climate.rate(Seen::default()));
        }
        rates
    }
}

impl Record {
    fn seen(&self, now: Time, tuning: &Tuning) -> Seen {
        let [evictions, hours] = [self.evictions, self.node_hours].map(|sum| sum.at(now, tuning.spot_memory));
        Seen { evictions, hours }
    }
}

#[derive(Clone, Copy, Default)]
struct Seen {
    evictions: f64,
    hours: f64,
}

impl Seen {
    fn has_faded(self) -> bool {
        self.evictions + self.hours < 1e-3
    }
}

/// One cloud's pools, each of which is taken to be either calm or harsh. Judging them together keeps a lucky hour from
/// passing for calm where all are harsh, and lets the harsh ones say what to expect of a pool that is untried.
struct Climate {
    /// Evictions for each node hour.
    calm: f64,
    harsh: f64,
    harsh_share: f64,
}

impl Climate {
    /// By expectation maximisation.
    fn fit(pools: &[Seen], tuning: &Tuning) -> Self {
        let Tuning { calm_evictions: calm, harsh_evictions, harsh_share, prior_pools, .. } = *tuning;
        (0..FITTING_STEPS).fold(Self { calm, harsh: harsh_evictions, harsh_share }, |climate, _| {
            let (mut count, mut evictions, mut hours) = (0.0, 0.0, 0.0);
            for &pool in pools {
                let chance = climate.chance_of_harsh(pool);
                (count, evictions, hours) =
                    (count + chance, evictions + chance * pool.evictions, hours + chance * pool.hours);
            }
            Self {
                calm,
                harsh: ((evictions + harsh_evictions * PRIOR_HOURS) / (hours + PRIOR_HOURS)).max(calm),
                harsh_share: (count + harsh_share * prior_pools) / (pools.len() as f64 + prior_pools),
            }
        })
    }

    fn chance_of_harsh(&self, pool: Seen) -> f64 {
        let evidence = pool.evictions * (self.harsh / self.calm).ln() - pool.hours * (self.harsh - self.calm);
        1.0 / (1.0 + (1.0 / self.harsh_share - 1.0) * (-evidence).exp())
    }

    fn rate(&self, pool: Seen) -> f64 {
        let chance = self.chance_of_harsh(pool);
        let if_harsh = (pool.evictions + PRIOR_EVICTIONS) / (pool.hours + PRIOR_EVICTIONS / self.harsh);
        chance * if_harsh + (1.0 - chance) * self.calm
    }
}

impl EvictionRates {
    pub fn of(&self, pool: SpotPool, cloud: usize) -> f64 {
        self.known.get(&pool).copied().unwrap_or(self.untried[cloud])
    }
}
