//! Days, weeks and months as a time zone has them.

use std::fmt;
use std::ops::Range;

use jiff::civil::Date;
use jiff::tz::TimeZone;
use jiff::{Timestamp, ToSpan};
use nodetide_planner::Time;
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Per {
    Day,
    /// From Monday.
    Week,
    #[default]
    Month,
}

impl fmt::Display for Per {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Calendar {
    pub per: Per,
    pub time_zone: TimeZone,
}

impl Default for Calendar {
    fn default() -> Self {
        Self { per: Per::default(), time_zone: TimeZone::UTC }
    }
}

impl Calendar {
    pub fn period(&self, at: Time) -> Range<Time> {
        self.around(self.per, at)
    }

    pub fn day(&self, at: Time) -> Range<Time> {
        self.around(Per::Day, at)
    }

    /// `span`, cut at each midnight: the start of each day, with its part.
    pub(crate) fn days(&self, span: Range<Time>) -> impl Iterator<Item = (Time, Range<Time>)> {
        let mut from = span.start;
        std::iter::from_fn(move || {
            let day = (from < span.end).then(|| self.around(Per::Day, from))?;
            let until = if day.end > from { day.end.min(span.end) } else { span.end };
            Some((day.start, std::mem::replace(&mut from, until)..until))
        })
    }

    fn around(&self, per: Per, at: Time) -> Range<Time> {
        let moment = i64::try_from(at.as_millis()).ok().and_then(|millis| Timestamp::from_millisecond(millis).ok());
        let date = self.time_zone.to_datetime(moment.unwrap_or(Timestamp::MAX)).date();
        let (first, length) = match per {
            Per::Day => (date, 1.day()),
            Per::Week => (date.saturating_sub(date.weekday().to_monday_zero_offset().days()), 1.week()),
            Per::Month => (date.first_of_month(), 1.month()),
        };
        self.midnight(first)..self.midnight(first.saturating_add(length))
    }

    fn midnight(&self, date: Date) -> Time {
        let moment = self.time_zone.to_timestamp(date.into());
        moment.map_or(Time::NEVER, |moment| Time::from_millis(moment.as_millisecond().try_into().unwrap_or(0)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn time(text: &str) -> Time {
        Time::from_millis(text.parse::<Timestamp>().unwrap().as_millisecond() as u64)
    }

    #[test]
    fn periods_follow_the_time_zone_and_its_summer_time() {
        let time_zone = TimeZone::posix("CET-1CEST,M3.5.0,M10.5.0/3").unwrap();
        let period = |per| Calendar { per, time_zone: time_zone.clone() }.period(time("2027-03-27T23:30Z"));
        assert_eq!(period(Per::Day), time("2027-03-27T23:00Z")..time("2027-03-28T22:00Z"));
        assert_eq!(period(Per::Week), time("2027-03-21T23:00Z")..time("2027-03-28T22:00Z"));
        assert_eq!(period(Per::Month), time("2027-02-28T23:00Z")..time("2027-03-31T22:00Z"));
    }
}
