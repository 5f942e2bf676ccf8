//! The batch schedulers.

pub mod kubernetes;
pub mod slurm;
