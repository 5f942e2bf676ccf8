//! The embedded queue's routes, which only the state folder's socket serves, and their client.

mod client;
mod feed;
mod frames;
mod routes;

pub use client::{Jobs, Watch};
pub use feed::{Feed, View};
pub use frames::Frame;
pub use routes::{no_routes, routes};
