//! Moments and lengths of time in a table's cells.

use std::time::Duration;

use anyhow::Result;
use jiff::Timestamp;
use jiff::civil::DateTime;
use jiff::tz::TimeZone;

use super::row::MAX_SPAN;
use crate::table::{Column, Table};

/// In the year 5138. Today in milliseconds is far beyond it.
pub const LATEST_SECOND: f64 = 1e11;
/// What Slurm prints for a moment that has not come or a limit that is not set.
const UNSET: [&str; 5] = ["unknown", "unlimited", "infinite", "partition_limit", "invalid"];
/// Beside ISO 8601. Dates such as 1/2/2024 are left out, as they can be read in two ways.
const DATE_FORMATS: [&str; 5] =
    ["%Y/%m/%d %H:%M:%S%.f", "%Y/%m/%d %H:%M", "%d.%m.%Y %H:%M:%S%.f", "%d.%m.%Y %H:%M", "%d %b %Y %H:%M:%S%.f"];
const NOT_A_DATE: &str = "is not a time that can be read in one way: write it as 2025-01-31T14:30:00";

fn set_value<'a>(row: &'a Table, column: Column) -> Option<&'a str> {
    row.value(column).filter(|text| !UNSET.iter().any(|word| text.eq_ignore_ascii_case(word)))
}

/// To the millisecond.
pub fn seconds(seconds: f64) -> Duration {
    Duration::from_millis((seconds * 1000.0).round() as u64)
}

/// Seconds on any clock, or a date as seconds since 1970. A date that names no zone is in `zone`.
pub fn moment(row: &Table, column: Column, zone: &TimeZone) -> Result<Option<Duration>> {
    let Some(text) = set_value(row, column) else { return Ok(None) };
    if is_date(text) {
        return date(text, zone).map(Some).ok_or_else(|| row.fault(column, NOT_A_DATE));
    }
    match row.number(column)? {
        Some(second) if second > LATEST_SECOND => Err(row.fault(column, "is too late: times are in seconds")),
        second => Ok(second.map(seconds)),
    }
}

/// A [`moment`] that is a date. A small number here is a spreadsheet's count of days, not of seconds.
pub fn dated_moment(row: &Table, column: Column, zone: &TimeZone) -> Result<Option<Duration>> {
    const EARLIEST: Duration = Duration::from_secs(1_000_000);
    match moment(row, column, zone)? {
        Some(moment) if moment < EARLIEST && !moment.is_zero() => Err(row.fault(column, NOT_A_DATE)),
        moment => Ok(moment.filter(|moment| !moment.is_zero())),
    }
}

pub fn is_date(text: &str) -> bool {
    text.contains([':', '/']) || text.matches('-').count() > 1
}

fn date(text: &str, zone: &TimeZone) -> Option<Duration> {
    let zoned = text.parse::<Timestamp>().ok().or_else(|| {
        let spelled = || DATE_FORMATS.iter().find_map(|format| DateTime::strptime(format, text).ok());
        zone.to_timestamp(text.parse().ok().or_else(spelled)?).ok()
    })?;
    zoned.as_millisecond().try_into().ok().map(Duration::from_millis)
}

/// Seconds, or `[DAYS-]HOURS:MINUTES:SECONDS`.
pub fn span(row: &Table, column: Column) -> Result<Option<Duration>> {
    let Some(text) = set_value(row, column) else { return Ok(None) };
    let length = if text.contains(':') {
        clock_seconds(text).ok_or_else(|| row.fault(column, "is neither seconds nor [DAYS-]HH:MM:SS"))?
    } else {
        row.need(column, Table::number)?
    };
    Ok(Some(seconds(length)))
}

/// A [`span`] that a job ran for.
pub fn run_time(row: &Table, column: Column) -> Result<Option<Duration>> {
    match span(row, column)? {
        Some(run) if run > MAX_SPAN => Err(row.fault(column, "is longer than a trace may be")),
        run => Ok(run),
    }
}

/// A [`span`], or `MINUTES:SECONDS.MILLIS` as `sacct` writes less than an hour of CPU time. `None` if it is neither.
pub fn cpu_seconds(text: &str) -> Option<f64> {
    clock_seconds(text).or_else(|| clock_seconds(&format!("0:{text}"))).or_else(|| text.parse().ok())
}

// Units, as powers of 1024.
pub const ONES: i32 = 0;
pub const MIB: i32 = 2;

/// A number such as `1.50G` or `4 GB` in `unit`, which is also the unit of a number without a letter.
pub fn amount(text: &str, unit: i32) -> Option<f64> {
    let digits = text.trim_end_matches(char::is_alphabetic);
    let power = match text[digits.len()..].to_ascii_lowercase().trim_end_matches(['i', 'b']) {
        "" if digits.len() == text.len() => unit,
        letter => (0..).zip(["", "k", "m", "g", "t", "p"]).find(|(_, own)| *own == letter)?.0,
    };
    let number = digits.trim().parse::<f64>().ok().filter(|number| (0.0..f64::INFINITY).contains(number))?;
    Some(number * 1024f64.powi(power - unit))
}

/// An [`amount`] in MiB, where a number without a letter is bytes.
pub fn bytes_as_mib(text: &str) -> Option<f64> {
    amount(text, ONES).map(|bytes| bytes / 1024f64.powi(MIB))
}

fn clock_seconds(text: &str) -> Option<f64> {
    let (days, time) = text.split_once('-').unwrap_or(("0", text));
    let [hours, minutes, seconds] = time.split(':').collect::<Vec<_>>().try_into().ok()?;
    let whole = |part: &str| part.parse::<u32>().ok().map(f64::from);
    let seconds = seconds.parse::<f64>().ok().filter(|seconds| (0.0..60.0).contains(seconds))?;
    Some(((whole(days)? * 24.0 + whole(hours)?) * 60.0 + whole(minutes)?) * 60.0 + seconds)
}
