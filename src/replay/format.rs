//! Figures as people read them.

use jiff::tz::TimeZone;
use jiff::{Timestamp, ZonedDateTime};
use nodetide_planner::{Money, Time, with_thousands};

pub fn number(value: f64, decimals: usize) -> String {
    // An empty sum of floats is -0.
    with_thousands(format_args!("{:.decimals$}", value.abs()))
}

pub fn money(amount: Money) -> String {
    if amount > Money::ZERO && amount.as_f64() < 0.005 { "<0.01".into() } else { number(amount.as_f64(), 2) }
}

/// A little is never rounded to none, nor most to all.
pub fn percent(share: f64) -> String {
    match share {
        _ if share > 0.0 && share < 0.005 => "<1%".into(),
        _ if (0.995..1.0).contains(&share) => ">99%".into(),
        _ => format!("{}%", number(share * 100.0, 0)),
    }
}

/// The unit that suits a length of time: its seconds and its name.
pub fn time_unit(seconds: f64) -> (f64, &'static str) {
    let units = [(86_400.0, "days"), (3600.0, "h"), (60.0, "min")];
    units.into_iter().find(|(unit, _)| seconds >= 3.0 * unit).unwrap_or((1.0, "s"))
}

pub fn time(seconds: f64) -> String {
    time_in(seconds, time_unit(seconds))
}

pub fn time_in(seconds: f64, (unit_s, unit): (f64, &str)) -> String {
    match (number(seconds / unit_s, 1).trim_end_matches(".0"), unit) {
        ("1", "days") => "1 day".into(),
        (count, _) => format!("{count} {unit}"),
    }
}

pub fn zoned(time: Time, zone: &TimeZone) -> ZonedDateTime {
    Timestamp::from_millisecond(time.as_millis().cast_signed())
        .unwrap_or(Timestamp::MAX)
        .to_zoned_datetime(zone.clone())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn times_take_the_largest_unit_that_counts_to_three() {
        assert_eq!([0.0, 92.25, 200.0, 36_000.0, 604_800.0].map(time), ["0 s", "92.2 s", "3.3 min", "10 h", "7 days"]);
    }

    #[test]
    fn shares_are_never_rounded_to_none_or_all() {
        assert_eq!([-0.0, 0.001, 0.5, 0.999, 1.0].map(percent), ["0%", "<1%", "50%", ">99%", "100%"]);
    }
}
