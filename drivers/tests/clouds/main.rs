//! Every cloud driver against one conformance suite, and each against what is particular to its cloud.

#[macro_use]
mod conformance;
mod client;
mod ec2;
mod exec;
mod local;
mod support;
