//! The real actors on the simulated world, in virtual time, with faults injected between the two.
//!
//! Whatever a test asserts itself, the lab's oracle also checks the promises at every call.

mod brakes;
mod budget;
mod caps;

mod clouds;
mod dead_nodes;
#[path = "../../../src/explain.rs"]
mod explain;
mod foreign;
mod growing;
mod jobs_are_safe;
mod lab;
mod leaks;
mod learning;
mod memory;
mod not_knowing;
mod polling;
mod refusals;
mod restarts;
mod shrinking;
mod starvation;
mod steering;
mod storm;
mod teams;
