//! Kubernetes' amounts, such as `250m`, `1e3` and `1.5Gi`.

use std::str::FromStr;

use nodetide_planner::Name;
use serde::de::Error;
use serde::{Deserialize, Deserializer};
use serde_json::Value;

/// In thousandths, rounded up as the scheduler does. It saturates, so that one absurd pod cannot spoil a listing.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(try_from = "Name")]
pub struct Quantity(pub u64);

impl FromStr for Quantity {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        parse(text).map(Self).ok_or_else(|| format!("{text:?} is not a quantity"))
    }
}

impl TryFrom<Name> for Quantity {
    type Error = String;

    fn try_from(text: Name) -> Result<Self, String> {
        text.parse()
    }
}

/// As a config writes it: `4` or `"4Gi"`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Amount(pub Quantity);

impl<'de> Deserialize<'de> for Amount {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let value = Value::deserialize(deserializer)?;
        value.as_str().map_or_else(|| value.to_string().parse(), str::parse).map(Self).map_err(D::Error::custom)
    }
}

fn parse(text: &str) -> Option<u64> {
    let unsigned = text.strip_prefix(['+', '-']).unwrap_or(text);
    let number_ends = unsigned.find(|c: char| !c.is_ascii_digit() && c != '.').unwrap_or(unsigned.len());
    let (number, suffix) = unsigned.split_at(number_ends);
    let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
    if fraction.contains('.') || whole.len() + fraction.len() == 0 {
        return None;
    }
    let (twos, tens) = powers(suffix)?;
    let digits = whole.bytes().chain(fraction.bytes()).map(|digit| u128::from(digit - b'0'));
    let mut digits = digits.skip_while(|&digit| digit == 0);
    // Twenty digits fit beside the largest power of two. Any more can only round up.
    let amount = digits.by_ref().take(20).fold(0, |sum, digit| sum * 10 + digit);
    let dropped = i32::try_from(digits.clone().count()).ok()?;
    let amount = (amount + u128::from(digits.any(|digit| digit > 0))) << twos;
    let tens = tens.saturating_add(3 + dropped - i32::try_from(fraction.len()).ok()?);
    let scale = 10u128.saturating_pow(tens.unsigned_abs());
    let thousandths = if tens < 0 { amount.div_ceil(scale) } else { amount.saturating_mul(scale) };
    Some(if text.starts_with('-') { 0 } else { thousandths.try_into().unwrap_or(u64::MAX) })
}

/// Of two and of ten.
fn powers(suffix: &str) -> Option<(usize, i32)> {
    let binary = ["Ki", "Mi", "Gi", "Ti", "Pi", "Ei"].iter().position(|known| *known == suffix);
    let decimal = ["n", "u", "m", "", "k", "M", "G", "T", "P", "E"].iter().position(|known| *known == suffix);
    match (binary, decimal) {
        (Some(place), _) => Some((10 * (place + 1), 0)),
        (_, Some(place)) => Some((0, 3 * place as i32 - 9)),
        _ => Some((0, suffix.strip_prefix(['e', 'E'])?.parse().ok()?)),
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn every_spelling_is_read() {
        let cases = [
            ("250m", 250),
            ("1.0001", 1001),
            ("1.2999929000000000000000009922999299000000", 1300),
            ("1.0000000000000000000000000000000000000000", 1000),
            ("1.0000000000000000000000000000000000000001", 1001),
            ("1000000000000000000000000000000000000000000e-42", 1000),
            (".5", 500),
            ("+2.", 2000),
            ("1e3", 1_000_000),
            ("12E-4", 2),
            ("1n", 1),
            ("1G", 1_000_000_000_000),
            ("1.5Gi", (3 << 29) * 1000),
            ("1E", u64::MAX),
            ("9e999", u64::MAX),
            ("-1", 0),
        ];
        for (text, thousandths) in cases {
            assert_eq!(parse(text), Some(thousandths), "{text}");
        }
        for text in ["", ".", "Gi", "1.2.3", "1GB", "1 Gi", "1e", "--1"] {
            assert_eq!(parse(text), None, "{text}");
        }
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn spellings_of_one_amount_agree(amount: u32) {
            let plain = Some(u64::from(amount) * 1000);
            prop_assert_eq!(parse(&format!("{amount}000m")), plain);
            prop_assert_eq!(parse(&format!("{}.{:03}k", amount / 1000, amount % 1000)), plain);
            prop_assert_eq!(parse(&format!("{amount}00e-2")), plain);
            prop_assert_eq!(parse(&format!("{amount}Ki")), plain.map(|plain| plain * 1024));
        }

        #[test]
        fn a_sign_does_not_decide_what_is_readable(text in "[0-9.]{0,50}[eEKMimé]{0,2}-?[0-9]{0,11}") {
            prop_assume!(!text.starts_with('-'));
            prop_assert_eq!(parse(&format!("-{text}")), parse(&text).map(|_| 0));
        }
    }
}
