//! How much of the load is steady enough to pay for around the clock, at a discount.

use std::ops::Range;

use nodetide_planner::{Money, Time};
use serde::Serialize;

use crate::replay::Steps;
use crate::replay::costs::part_of;

#[derive(Debug, PartialEq, Serialize)]
pub struct Commitment {
    pub discount: f64,
    /// The load that it covers, per hour at list prices.
    pub covers: Money,
    /// What it costs per hour, used or not.
    pub price: Money,
    /// Over the history.
    pub saves: Money,
}

impl Commitment {
    /// `price` is what the on-demand nodes cost per hour, in billionths.
    ///
    /// One more unit of commitment costs `1 - discount` all the time, and saves 1 while the load reaches it. So the
    /// best level is the highest that the load reaches for that share of the time.
    pub fn best(price: &Steps, span: &Range<Time>, discount: f64) -> Self {
        let mut pieces: Vec<(f64, f64)> = price.pieces(span).collect();
        pieces.sort_unstable_by(|one, other| other.1.total_cmp(&one.1));
        let paid_seconds = (span.end - span.start).as_secs_f64() * (1.0 - discount);
        let mut reached = 0.0;
        let is_worth_it = |(seconds, _): &&(f64, f64)| {
            reached += seconds;
            reached > paid_seconds
        };
        let level = pieces.iter().find(is_worth_it).map_or(0.0, |(_, level)| *level);
        let covered: f64 = pieces.iter().map(|(seconds, own)| seconds * own.min(level)).sum();
        let covers = Money::from_billionths(level as u64);
        let saves = Money::from_billionths(((covered - level * paid_seconds) / 3600.0).round() as u64);
        Self { discount, covers, price: part_of(covers, 1.0 - discount), saves }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_load_that_lasts_longer_than_the_discount_pays_for_is_covered() {
        let hours = |end: u64| Time::default()..Time::from_millis(end * 3_600_000);
        let price = Steps::of([(hours(10), 100), (hours(8), 100), (hours(2), 900)].into_iter());
        let figures = |discount| {
            let best = Commitment::best(&price, &hours(10), discount);
            [best.covers, best.price, best.saves].map(Money::billionths)
        };
        assert_eq!([0.1, 0.3].map(figures), [[100, 90, 100], [200, 140, 400]]);
    }
}
