//! The binary against a real etcd, API server, scheduler and controllers, and the ways to deploy it.

#[path = "../clusters/conformance.rs"]
mod conformance;
mod deploying;
mod driver;
mod eks;
mod failures;
#[allow(dead_code)]
#[path = "../../drivers/tests/clouds/ec2/fake/mod.rs"]
mod fake_ec2;
mod gangs;
mod lab;
mod launch;
mod placing;
mod retiring;
mod scaling;
#[path = "../support/mod.rs"]
mod support;
mod teams;
mod volumes;
mod workloads;
