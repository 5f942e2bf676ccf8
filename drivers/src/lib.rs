//! A folder per cloud and per cluster. Drivers translate; they have no sizing or retry policy of their own.

pub mod clouds;
pub mod clusters;
pub mod exec;
mod limits;
pub mod pattern;
pub mod process;
mod wording;

use nodetide_planner::Time;

/// A time before 1970 counts as 1970.
fn time(timestamp: jiff::Timestamp) -> Time {
    Time::from_millis(timestamp.as_millisecond().try_into().unwrap_or(0))
}

#[cfg(test)]
use nodetide_fuzz::{self as fuzz, seeded};
