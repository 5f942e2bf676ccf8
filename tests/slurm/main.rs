//! nodetide with Slurm. Most of these tests start a real one: tests/real-servers.sh runs them.

#[path = "../support/mod.rs"]
mod support;

#[path = "../clusters/conformance.rs"]
mod conformance;

mod accounts;
mod boot;
mod conf;
mod conforming;
mod dashboard;
mod demand;
mod elastic;
mod history;
mod lab;
mod launch;
mod losses;
mod mishaps;
mod nodes;
mod partitions;
mod users;
mod waste;
