//! What a cloud does to spot nodes. Each draw depends only on the seed and its subject, never on the order of calls.

use std::hash::BuildHasher;
use std::time::Duration;

use nodetide_planner::{Name, Size, Time};
use rustc_hash::FxBuildHasher;

const HOUR: Duration = Duration::from_hours(1);
/// A harsh pool may have one wave of evictions in each such period, which takes this share of its nodes.
const WAVE_PERIOD: Duration = Duration::from_mins(10);
const WAVE_SHARE: f64 = 0.5;
/// Waves are foreseen for a year.
const WAVES_AHEAD: u64 = 6 * 24 * 365;

/// By default spot nodes are as dependable as any.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct SpotMarket {
    /// The chance that a node is evicted within an hour, from 0 to 1.
    pub evictions: f64,
    /// The share of hours in which a size cannot be bought.
    pub sold_out: f64,
    pub harsh: HarshPools,
    pub seed: u64,
}

/// Some pools, each one size in one zone, also evict in waves.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct HarshPools {
    /// Of all pools. Which they are has nothing to do with their prices.
    pub share: f64,
    /// For each node hour.
    pub evictions: f64,
}

impl SpotMarket {
    /// After so many, a job asks for on-demand nodes. A long job would otherwise never end.
    pub const EVICTIONS_PER_JOB: u32 = 2;

    pub(super) fn is_sold_out(&self, size: &Size, now: Time) -> bool {
        size.spot && self.draw((&size.name, u128::from(now.as_millis()) / HOUR.as_millis())) < self.sold_out
    }

    /// How long the cloud lets the `node`th node live.
    pub(super) fn lifetime(&self, size: &Size, zone: Option<&Name>, node: usize, created: Time) -> Option<Duration> {
        if !size.spot {
            return None;
        }
        let hours = (1.0 - self.draw(node)).ln() / (1.0 - self.evictions).ln();
        let lifetime = Duration::try_from_secs_f64(hours * HOUR.as_secs_f64()).ok();
        let by_wave = self.first_wave((&size.name, zone), node, created).map(|wave| wave - created);
        lifetime.filter(|_| self.evictions > 0.0).into_iter().chain(by_wave).min()
    }

    /// The first wave that takes the node.
    fn first_wave(&self, pool: (&Name, Option<&Name>), node: usize, created: Time) -> Option<Time> {
        if self.draw(pool) >= self.harsh.share {
            return None;
        }
        let period = WAVE_PERIOD.as_millis() as u64;
        let chance = self.harsh.evictions * WAVE_PERIOD.div_duration_f64(HOUR) / WAVE_SHARE;
        let takes = |&wave: &u64| self.draw((pool, wave)) < chance && self.draw((wave, node)) < WAVE_SHARE;
        let next = created.as_millis() / period + 1;
        (next..next + WAVES_AHEAD).find(takes).map(|wave| Time::from_millis(wave * period))
    }

    fn draw(&self, subject: impl std::hash::Hash) -> f64 {
        fastrand::Rng::with_seed(FxBuildHasher.hash_one((self.seed, subject))).f64()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_rates_are_those_asked_for_and_spare_on_demand_sizes() {
        let market = SpotMarket { evictions: 0.2, sold_out: 0.3, seed: 7, ..SpotMarket::default() };
        let counts = |spot| {
            let size = Size { spot, ..Size::default() };
            let evicted = (0..10_000)
                .filter(|&node| market.lifetime(&size, None, node, Time::default()).is_some_and(|life| life < HOUR));
            let sold_out = (0..10_000).filter(|&hour| market.is_sold_out(&size, Time::default() + HOUR * hour));
            (evicted.count(), sold_out.count())
        };
        let (evicted, sold_out) = counts(true);
        assert!(evicted.abs_diff(2000) < 150 && sold_out.abs_diff(3000) < 150, "{evicted} {sold_out}");
        assert_eq!(counts(false), (0, 0));
    }

    #[test]
    fn a_share_of_the_pools_evicts_at_the_harsh_rate() {
        let market = SpotMarket { harsh: HarshPools { share: 0.3, evictions: 0.25 }, ..SpotMarket::default() };
        let size = Size { spot: true, ..Size::default() };
        let life = |zone: usize| market.lifetime(&size, Some(&zone.to_string().into()), zone, Time::default());
        let lives: Vec<Duration> = (0..5000).filter_map(life).collect();
        let mean = lives.iter().sum::<Duration>() / lives.len() as u32;
        assert!(lives.len().abs_diff(1500) < 100 && mean.abs_diff(HOUR * 4) < HOUR / 3, "{} {mean:?}", lives.len());
    }
}
