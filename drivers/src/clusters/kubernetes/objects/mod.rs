//! What we keep of the API's objects. A change to anything else in them wakes nobody.

pub mod claims;
mod context;
pub mod gang;
pub mod interner;
pub mod node;
pub mod placement;
pub mod pod;
pub mod request;
pub mod selectors;
pub mod sizing;

pub use context::{ById, Context, Kind};
