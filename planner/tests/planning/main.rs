//! The planner through its public interface. Every plan made here also passes the independent checker.

mod caps;
mod checker;
mod learning;
mod partitions;
mod pool;
mod properties;
mod retiring;
mod sizing;
mod spot;
mod zones;
