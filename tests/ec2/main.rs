//! The binary with the EC2 driver: against our fake, and against moto.

// These are other test programs' labs, and this one needs only part of each.
#[allow(dead_code)]
#[path = "../../drivers/tests/clouds/ec2/fake/mod.rs"]
mod fake;
#[allow(dead_code)]
#[path = "../exec/lab.rs"]
mod lab;
#[allow(dead_code)]
#[path = "../slurm/lab.rs"]
mod slurm;
#[path = "../support/mod.rs"]
mod support;
#[allow(dead_code)]
#[path = "../exec/world.rs"]
mod world;

mod commands;
mod launch;
mod moto;
mod pool;
mod site;
