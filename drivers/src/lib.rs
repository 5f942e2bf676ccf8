//! A folder per cloud and per cluster. Drivers translate; they have no sizing or retry policy of their own.

pub mod api;
pub mod azure;
pub mod ec2;
pub mod exec;
#[cfg(test)]
#[path = "../fuzz/harness.rs"]
mod fuzz;
pub mod gce;
pub mod kubernetes;
mod limits;
pub mod local;
pub mod openstack;
pub mod process;
pub mod sim;
pub mod slurm;
pub mod user_data;
mod wording;

use nodetide_planner::Time;

/// A time before 1970 counts as 1970.
fn time(timestamp: jiff::Timestamp) -> Time {
    Time::from_millis(timestamp.as_millisecond().try_into().unwrap_or(0))
}

#[cfg(test)]
fn seeded() -> proptest::test_runner::Config {
    let rng_seed = proptest::test_runner::RngSeed::Fixed(1);
    proptest::test_runner::Config { rng_seed, failure_persistence: None, ..Default::default() }
}
