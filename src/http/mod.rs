//! HTTP: status, probes, metrics, the API and the dashboard, over TCP and over the state folder's socket.

mod access;
mod api;
mod backend;
mod client;
mod dashboard;
mod metrics;
mod routes;
mod server;
mod socket;
mod status;

pub use access::Tokens;
pub use api::events::{EventPage, EventRow};
pub use api::history::{Share, Spend};
pub use api::lists::{Explanation, JobRow, JobState, NodeRow, Page};
pub use api::steering::Outcome;
pub use backend::Board;
pub use client::Client;
pub use server::{Listeners, Server};
pub use status::{AlertRow, Budget, SourceRow, Spending, Status};
