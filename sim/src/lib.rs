//! A simulated cloud and batch scheduler, for replays and tests on tokio's paused clock.
//!
//! A node joins, open, a fixed time after its create. The scheduler takes waiting jobs by priority and then in submit
//! order, skips those that do not fit, and puts each on the cheapest open nodes with room; ties go to the size listed
//! first, then to the oldest node. The drivers show only what a real cloud and scheduler would: never a job before it
//! is submitted, nor how long one will run.

mod drivers;
mod history;
mod listing;
mod replay;
mod scheduler;
mod spot;
mod state;
#[cfg(test)]
mod tests;
mod workload;
mod world;

pub use history::{History, JobRun, LostRun, NodeLife, Start, Switch};
pub use replay::{Conditions, Ending, Replay, ReplayError, WaitLimit, replay};
pub use spot::{HarshPools, SpotMarket};
pub use state::State;
pub use workload::{Blocked, Dependency, Submission, Workload};
pub use world::World;
