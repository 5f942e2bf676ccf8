//! The sizing decision: from sizes, jobs, nodes and limits to creates, opens, drains and destroys.
//!
//! Nothing here does I/O, reads a clock or draws a random number, so the same inputs give the same plan.

mod capacities;
mod check;
mod demand;
mod job;
mod learn;
mod market;
mod model;
mod money;
mod partition;
mod pass;
mod plan;
mod planner;
mod reason;
mod reasons;
mod resources;
mod room;
mod rules;
mod size;
mod stalls;
mod time;
mod tuning;
mod usage;
mod windows;
mod wording;
mod world;

pub use check::{Violation, check};
pub use job::{Constraint, Job, Queue, Running, Shape};
pub use learn::{Tenancy, TimeLimits, running_difference};
pub use market::ShapeId;
pub use money::{InvalidMoney, Money};
pub use partition::{PARTITION_FEATURE, Partition, Warm};
pub use plan::{Action, Create, Host, Place, Plan, Purchase, Quote, Verdict};
pub use planner::{Learnt, Planner, quote, quote_in};
pub use reason::{Cap, JobReason, NodeReason};
pub use reasons::Reasons;
pub use resources::Resources;
pub use rules::{CloudTerms, Limits, Rules, Scaling};
pub use size::{GPU_TYPE_FEATURE, INSTANCE_TYPE_FEATURE, Size, ZONE_FEATURE, usable_memory_mib};
pub use time::Time;
pub use tuning::Tuning;
pub use wording::{counted, with_thousands};
pub use world::{Bar, BarCause, ForeignNode, FullZone, Node, NodeKind, Order, Pause, Site, Stage, World};

/// A name or id: cheap to clone, and inline when short.
pub type Name = smol_str::SmolStr;
