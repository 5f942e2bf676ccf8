//! nodetide with Slurm. Most of these tests start a real one: tests/real-servers.sh runs them.

#[path = "../support/mod.rs"]
mod support;

mod conf;
mod dashboard;
mod demand;
mod elastic;
mod history;
mod lab;
mod nodes;
