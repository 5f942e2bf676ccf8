//! The traits through which the pool reaches its clouds and its cluster.

mod cloud;
mod cluster;
mod driver;
pub mod user_data;

pub use cloud::*;
pub use cluster::{Cluster, ClusterNode, ClusterNodeState, Opening};
pub use driver::{Changes, DriverError, DriverResult, within};

#[cfg(test)]
fn seeded() -> proptest::test_runner::Config {
    let rng_seed = proptest::test_runner::RngSeed::Fixed(1);
    proptest::test_runner::Config { rng_seed, failure_persistence: None, ..Default::default() }
}
