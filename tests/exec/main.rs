//! The real binary on the exec drivers, against a cloud and a cluster that live in the test.

mod commands;
mod examples;
mod faults;
mod http;
mod lab;
mod process;
mod scaling;
mod steering;
#[path = "../support/mod.rs"]
mod support;
mod teams;
mod text;
mod world;
