//! Where the ticks of an axis go, and what they say.

use std::ops::Range;

use jiff::tz::TimeZone;
use jiff::{Span, ToSpan, ZonedDateTime};
use nodetide_planner::Time;

use crate::replay::format::{number, time, time_unit, zoned};

const MOST_TICKS: f64 = 6.0;

/// From zero, with round steps.
pub struct Axis {
    pub end: f64,
    pub step: f64,
}

impl Axis {
    pub fn ending_at(end: f64) -> Self {
        let end = if end > 0.0 { end } else { 1.0 };
        let magnitude = 10f64.powf((end / 5.0).log10().floor());
        let step = [1.0, 2.0, 5.0].into_iter().find(|step| step * magnitude * MOST_TICKS >= end).unwrap_or(10.0);
        Self { end, step: step * magnitude }
    }

    pub fn covering(values: impl Iterator<Item = f64>) -> Self {
        let Self { end, step } = Self::ending_at(values.fold(0.0, f64::max));
        Self { end: (end / step).ceil() * step, step }
    }

    /// Each with its share of the axis. Large numbers are shortened, to fit the margin.
    pub fn ticks(&self) -> impl Iterator<Item = (f64, String)> {
        let units: [(f64, &str); 3] = [(1e9, "G"), (1e6, "M"), (1e3, "k")];
        let (unit, letter) = units.into_iter().find(|(unit, _)| self.end >= unit.max(1e4)).unwrap_or((1.0, ""));
        let decimals = (-(self.step / unit).log10()).ceil().max(0.0) as usize;
        let values = (0..=(self.end / self.step + 1e-6) as u32).map(|tick| f64::from(tick) * self.step);
        values.map(move |value| match value {
            0.0 => (0.0, "0".into()),
            _ => (value / self.end, number(value / unit, decimals) + letter),
        })
    }
}

/// The stretch of time that a chart shows, and how its moments are named.
pub enum TimeAxis {
    /// By the seconds since its start.
    Elapsed(f64),
    /// By the seconds before its end.
    UntilNow(f64),
    Dates(Range<Time>, TimeZone),
}

impl TimeAxis {
    /// Each with its share of the axis.
    pub(super) fn ticks(&self) -> Vec<(f64, String)> {
        let lengths = |seconds: f64| {
            let (unit_s, _) = time_unit(seconds);
            let shares: Vec<f64> = Axis::ending_at(seconds / unit_s).ticks().map(|(share, _)| share).collect();
            shares.into_iter().map(move |share| (share, time_in(share * seconds, seconds)))
        };
        match self {
            Self::Elapsed(seconds) => lengths(*seconds).collect(),
            Self::UntilNow(seconds) => {
                let back = |(share, text)| (1.0 - share, if share > 0.0 { format!("−{text}") } else { "now".into() });
                lengths(*seconds).map(back).collect()
            }
            Self::Dates(span, zone) => date_ticks(span, zone),
        }
    }

    /// The name of the slice that covers these shares of the axis.
    pub(super) fn slice(&self, shares: Range<f64>) -> String {
        match self {
            Self::Elapsed(seconds) => format!("after {}", time(shares.start * seconds)),
            Self::UntilNow(seconds) => format!("{} ago", time((1.0 - shares.start) * seconds)),
            Self::Dates(span, zone) => {
                let length = span.end - span.start;
                let is_days = length.mul_f64(shares.end - shares.start).as_secs() >= 23 * 3600;
                let middle = zoned(span.start + length.mul_f64(f64::midpoint(shares.start, shares.end)), zone);
                middle.strftime(if is_days { "%-d %b %Y" } else { "%-d %b %H:%M" }).to_string()
            }
        }
    }
}

/// In the unit that suits `longest`, so that all ticks share one.
fn time_in(seconds: f64, longest: f64) -> String {
    crate::replay::format::time_in(seconds, time_unit(longest))
}

fn date_ticks(span: &Range<Time>, zone: &TimeZone) -> Vec<(f64, String)> {
    const HOUR: f64 = 3600.0;
    const DAY: f64 = 24.0 * HOUR;
    let minutes = [1, 5, 15, 30].map(|count| (f64::from(count) * 60.0, count.minutes()));
    let hours = [1, 2, 4, 6, 12].map(|count| (f64::from(count) * HOUR, count.hours()));
    let days = [1, 2, 4, 7, 14].map(|count| (f64::from(count) * DAY, count.days()));
    let months = [1, 2, 3, 6, 12, 48, 120].map(|count| (f64::from(count) * 30.0 * DAY, count.months()));
    let (start, length) = (zoned(span.start, zone), (span.end - span.start).as_secs_f64().max(1.0));
    let mut steps = minutes.into_iter().chain(hours).chain(days).chain(months);
    let (step_s, step): (f64, Span) = steps.find(|(step_s, _)| step_s * MOST_TICKS >= length).unwrap_or(months[6]);
    let is_months = step.get_months() > 0;
    let first = if is_months { start.date().first_of_year() } else { start.date() };
    let name = |at: &ZonedDateTime| match at.time() == jiff::civil::Time::midnight() || step_s >= DAY {
        true => at.strftime(if is_months { "%b %Y" } else { "%-d %b" }).to_string(),
        false => at.strftime("%H:%M").to_string(),
    };
    let moments = first.at(0, 0, 0, 0).series(step).filter_map(|civil| zone.to_zoned_datetime(civil).ok());
    let placed = moments.map(|at| (at.duration_since(&start).as_secs_f64() / length, at));
    let shown = placed.skip_while(|(share, _)| *share < 0.0).take_while(|(share, _)| *share <= 1.0);
    shown.map(|(share, at)| (share, name(&at))).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn texts(ticks: impl IntoIterator<Item = (f64, String)>) -> Vec<String> {
        ticks.into_iter().map(|(_, text)| text).collect()
    }

    #[test]
    fn large_amounts_are_shortened_and_one_day_is_singular() {
        assert_eq!(texts(Axis::ending_at(1.5e6).ticks()), ["0", "0.5M", "1.0M", "1.5M"]);
        assert_eq!(texts(TimeAxis::Elapsed(4.0 * 86_400.0).ticks())[..3], ["0 days", "1 day", "2 days"]);
    }

    #[test]
    fn dates_fall_on_the_midnights_of_their_zone() {
        let noon = Time::from_millis(1_740_830_400_000);
        let span = noon..noon + std::time::Duration::from_hours(96);
        let ticks = TimeAxis::Dates(span, TimeZone::fixed(jiff::tz::offset(6))).ticks();
        assert_eq!(ticks[0], (6.0 / 96.0, "2 Mar".to_owned()));
    }
}
