//! A script as the cloud or the cluster: one run per call, with JSON on standard input and output.

mod cloud;
mod cluster;
mod fields;
#[cfg(test)]
#[path = "../../fuzz/exec.rs"]
mod fuzz;
mod script;
mod secrets;
mod settings;
#[cfg(test)]
mod tests;

pub use cloud::ExecCloud;
pub use cluster::ExecCluster;
pub use settings::ExecSettings;
