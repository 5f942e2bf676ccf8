//! Figures as people read them.

use nodetide_planner::{Money, with_thousands};

pub fn number(value: f64, decimals: usize) -> String {
    with_thousands(format_args!("{value:.decimals$}"))
}

pub fn money(amount: Money) -> String {
    number(amount.as_f64(), if amount.as_f64() < 1.0 { 3 } else { 2 })
}

pub fn percent(share: f64) -> String {
    format!("{:.0}%", share * 100.0)
}

/// The unit that suits a length of time: its seconds and its name.
pub fn time_unit(seconds: f64) -> (f64, &'static str) {
    let units = [(86_400.0, "days"), (3600.0, "h"), (60.0, "min")];
    units.into_iter().find(|(unit, _)| seconds >= 3.0 * unit).unwrap_or((1.0, "s"))
}

pub fn time(seconds: f64) -> String {
    let (unit, name) = time_unit(seconds);
    format!("{} {name}", number(seconds / unit, 1).trim_end_matches(".0"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn times_take_the_largest_unit_that_counts_to_three() {
        assert_eq!([0.0, 92.25, 200.0, 36_000.0, 604_800.0].map(time), ["0 s", "92.2 s", "3.3 min", "10 h", "7 days"]);
    }
}
