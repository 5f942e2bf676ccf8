//! Talking to the API server: requests, credentials, the Lease, and the rights that all of it needs.

mod credentials;
pub mod failure;
pub mod lease;
mod requests;
pub mod rights;

pub use failure::Failure;
pub use requests::{Api, MANAGER};
