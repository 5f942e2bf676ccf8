//! The binary against a real etcd, API server, scheduler and controllers, and the ways to deploy it.

mod deploying;
mod failures;
mod lab;
mod retiring;
mod scaling;
#[path = "../support/mod.rs"]
mod support;
