//! The embedded cloud and queue, through the real binary. They read `/proc`.
#![cfg(target_os = "linux")]

#[path = "../support/mod.rs"]
mod support;

mod damage;
mod demo;
mod full_disk;
mod jobs;
mod mpi;
mod nodes;
mod pool;
mod released;
mod restarts;
mod streams;
mod teardown;
mod terminal;
