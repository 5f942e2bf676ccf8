//! The sizing decision: from sizes, jobs, nodes and limits to creates, opens, drains and destroys.
//!
//! Nothing here does I/O, reads a clock or draws a random number, so the same inputs give the same plan.

mod job;
mod money;
mod plan;
mod resources;
mod rules;
mod size;
mod time;

pub use job::{Constraint, Job, Queue, Running, Shape};
pub use money::{InvalidMoney, Money};
pub use plan::*;
pub use resources::Resources;
pub use rules::{CloudTerms, Limits, Rules, Scaling};
pub use size::{GPU_TYPE_FEATURE, INSTANCE_TYPE_FEATURE, Size, usable_memory_mib};
pub use time::Time;

/// A name or id: cheap to clone, and inline when short.
pub type Name = smol_str::SmolStr;
