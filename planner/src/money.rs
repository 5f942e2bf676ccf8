//! Money as an integer, so that no cap is ever compared in floating point.

use std::fmt;
use std::iter::Sum;
use std::ops::{Add, AddAssign, Mul, Sub, SubAssign};
use std::str::FromStr;
use std::time::Duration;

use rust_decimal::Decimal;
use rust_decimal::prelude::ToPrimitive;
use serde::{Deserialize, Serialize};

const DECIMALS: u32 = 9;
const PER_UNIT: u64 = 10u64.pow(DECIMALS);
const LARGEST_WRITTEN: u64 = 1_000_000_000;

/// An amount, or a price per hour, in billionths of the catalog's currency. Arithmetic saturates.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(try_from = "f64", into = "f64")]
pub struct Money(u64);

#[derive(Debug, thiserror::Error)]
#[error("`{0}` is not an amount of money: write a number from 0 to {LARGEST_WRITTEN}, such as 0.096")]
pub struct InvalidMoney(String);

impl Money {
    pub const ZERO: Self = Self(0);
    pub const UNLIMITED: Self = Self(u64::MAX);

    pub const fn from_billionths(billionths: u64) -> Self {
        Self(billionths)
    }

    pub const fn billionths(self) -> u64 {
        self.0
    }

    /// For display and estimates, never for caps.
    pub fn as_f64(self) -> f64 {
        self.0 as f64 / PER_UNIT as f64
    }

    /// What this hourly price comes to over `time`.
    pub fn over(self, time: Duration) -> Self {
        let product = u128::from(self.0) * time.as_millis();
        // Dividing in 128 bits takes ten times as long, and every round does this for every node.
        let wide = |_| (product / 3_600_000).try_into().unwrap_or(u64::MAX);
        Self(u64::try_from(product).map_or_else(wide, |product| product / 3_600_000))
    }

    /// How many times `price` goes into this amount.
    pub fn buys(self, price: Self) -> u64 {
        self.0.checked_div(price.0).unwrap_or(u64::MAX)
    }
}

impl FromStr for Money {
    type Err = InvalidMoney;

    fn from_str(text: &str) -> Result<Self, InvalidMoney> {
        Decimal::from_str(text)
            .ok()
            .filter(|amount| (Decimal::ZERO..=Decimal::from(LARGEST_WRITTEN)).contains(amount))
            .and_then(|amount| (amount * Decimal::from(PER_UNIT)).round().to_u64())
            .map(Self)
            .ok_or_else(|| InvalidMoney(text.to_owned()))
    }
}

impl TryFrom<f64> for Money {
    type Error = InvalidMoney;

    /// Goes through the shortest decimal form, which is what the user wrote.
    fn try_from(amount: f64) -> Result<Self, InvalidMoney> {
        amount.to_string().parse()
    }
}

impl From<Money> for f64 {
    fn from(money: Money) -> f64 {
        money.as_f64()
    }
}

impl fmt::Display for Money {
    /// Every digit, and at least two decimals; `{:.2}` rounds.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if f.precision().is_some() {
            return self.as_f64().fmt(f);
        }
        let mut amount = Decimal::from_i128_with_scale(self.0.into(), DECIMALS).normalize();
        amount.rescale(amount.scale().max(2));
        amount.fmt(f)
    }
}

impl Add for Money {
    type Output = Self;
    fn add(self, other: Self) -> Self {
        Self(self.0.saturating_add(other.0))
    }
}

impl Sub for Money {
    type Output = Self;
    fn sub(self, other: Self) -> Self {
        Self(self.0.saturating_sub(other.0))
    }
}

impl Mul<u32> for Money {
    type Output = Self;
    fn mul(self, count: u32) -> Self {
        Self(self.0.saturating_mul(count.into()))
    }
}

impl AddAssign for Money {
    fn add_assign(&mut self, other: Self) {
        *self = *self + other;
    }
}

impl SubAssign for Money {
    fn sub_assign(&mut self, other: Self) {
        *self = *self - other;
    }
}

impl Sum for Money {
    fn sum<I: Iterator<Item = Self>>(amounts: I) -> Self {
        amounts.fold(Self::ZERO, Add::add)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn three_tenths_are_exactly_three_times_a_tenth() {
        assert_eq!(Money::try_from(0.1).unwrap() * 3, Money::try_from(0.3).unwrap());
    }

    #[test]
    fn prices_below_one_keep_their_digits() {
        let shown = ["0.9", "0.096", "40"].map(|text| text.parse::<Money>().unwrap().to_string());
        assert_eq!(shown, ["0.90", "0.096", "40.00"]);
    }

    #[test]
    fn negative_endless_and_huge_amounts_are_refused() {
        for amount in [-0.01, f64::NAN, f64::INFINITY, 1e12] {
            assert!(Money::try_from(amount).is_err(), "{amount}");
        }
    }
}
