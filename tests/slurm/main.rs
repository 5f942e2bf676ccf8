//! nodetide with Slurm. Most of these tests start a real one: tests/real-servers.sh runs them.

#[path = "../support/mod.rs"]
mod support;

#[path = "../clusters/conformance.rs"]
mod conformance;

mod boot;
mod conf;
mod conforming;
mod dashboard;
mod demand;
mod elastic;
mod history;
mod lab;
mod mishaps;
mod nodes;
mod teams;
mod users;
