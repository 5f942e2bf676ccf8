//! The conformance suite for cluster drivers, on the two that need no server. The tests of Slurm and Kubernetes run it
//! on theirs.

mod conformance;
mod exec;
mod local;
#[path = "../support/mod.rs"]
mod support;
