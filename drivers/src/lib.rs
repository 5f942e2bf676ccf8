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
pub mod local;
pub mod openstack;
pub mod process;
pub mod sim;
pub mod slurm;
pub mod user_data;
