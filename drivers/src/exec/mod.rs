//! A script as the cloud or the cluster: one run per call, with JSON on standard input and output.

mod cloud;
mod cluster;
mod fields;
#[cfg(test)]
#[path = "../../fuzz/exec.rs"]
mod fuzz;
mod script;
mod secrets;
#[cfg(test)]
mod tests;

use std::path::PathBuf;
use std::time::Duration;

pub use cloud::ExecCloud;
pub use cluster::ExecCluster;

/// It has no `Debug`: the arguments may be secret.
#[derive(Clone, PartialEq, Eq)]
pub struct ExecSettings {
    pub program: PathBuf,
    /// They come before the verb.
    pub arguments: Vec<String>,
    /// Where it runs.
    pub folder: PathBuf,
    pub timeout: Duration,
}
