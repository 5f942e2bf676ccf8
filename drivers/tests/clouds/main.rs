//! Every cloud driver against one conformance suite, and each against what is particular to its cloud.

#[macro_use]
mod conformance;
#[macro_use]
mod rest;

mod azure;
mod client;
mod ec2;
mod exec;
mod gce;
mod isolation;
mod local;
mod openstack;
mod spot_notice;
mod support;
