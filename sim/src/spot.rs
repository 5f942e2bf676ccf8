//! What a cloud does to spot nodes. Each draw depends only on the seed and its subject, never on the order of calls.

use std::hash::BuildHasher;
use std::time::Duration;

use nodetide_planner::{Size, Time};
use rustc_hash::FxBuildHasher;

const HOUR: Duration = Duration::from_hours(1);

/// By default spot nodes are as dependable as any.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct SpotMarket {
    /// The chance that a node is evicted within an hour, from 0 to 1.
    pub evictions: f64,
    /// The share of hours in which a size cannot be bought.
    pub sold_out: f64,
    pub seed: u64,
}

impl SpotMarket {
    /// After so many, a job asks for on-demand nodes. A long job would otherwise never end.
    pub const EVICTIONS_PER_JOB: u32 = 2;

    pub(super) fn is_sold_out(&self, size: &Size, now: Time) -> bool {
        size.spot && self.draw((&size.name, u128::from(now.as_millis()) / HOUR.as_millis())) < self.sold_out
    }

    /// How long the cloud lets the `node`th node live.
    pub(super) fn lifetime(&self, size: &Size, node: usize) -> Option<Duration> {
        let hours = (1.0 - self.draw(node)).ln() / (1.0 - self.evictions).ln();
        let lifetime = Duration::try_from_secs_f64(hours * HOUR.as_secs_f64()).ok();
        lifetime.filter(|_| size.spot && self.evictions > 0.0)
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
        let market = SpotMarket { evictions: 0.2, sold_out: 0.3, seed: 7 };
        let counts = |spot| {
            let size = Size { spot, ..Size::default() };
            let evicted = (0..10_000).filter(|&node| market.lifetime(&size, node).is_some_and(|life| life < HOUR));
            let sold_out = (0..10_000).filter(|&hour| market.is_sold_out(&size, Time::default() + HOUR * hour));
            (evicted.count(), sold_out.count())
        };
        let (evicted, sold_out) = counts(true);
        assert!(evicted.abs_diff(2000) < 150 && sold_out.abs_diff(3000) < 150, "{evicted} {sold_out}");
        assert_eq!(counts(false), (0, 0));
    }
}
