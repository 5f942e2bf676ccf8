//! The time of day.

use std::time::SystemTime;

use nodetide_planner::Time;

pub fn now() -> Time {
    Time::default() + SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default()
}
