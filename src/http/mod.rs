//! HTTP: status and probes over TCP, and those with the job routes over the state folder's socket.

mod access;
mod client;
mod routes;
mod server;
mod socket;
mod status;

pub use access::Tokens;
pub use client::Client;
pub use routes::Board;
pub use server::{Listeners, Server};
pub use status::{Detail, JobRow, NodeRow, SourceRow, Status};
