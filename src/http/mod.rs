//! HTTP: status, probes, metrics, the API and the dashboard, over TCP and over the state folder's socket.

mod access;
mod api;
mod backend;
mod client;
mod dashboard;
mod exports;
mod limits;
mod metrics;
mod routes;
mod server;
mod socket;
mod status;
mod teams;

pub use crate::journal::EventRow;
pub use access::Tokens;
pub use api::events::EventPage;
pub use api::lists::{Explanation, JobRow, JobState, NodeRow};
pub use api::pages::Page;
pub use api::spend::{Days, Share, Spend};
pub use api::steering::Outcome;
pub use backend::Board;
pub(crate) use backend::timestamp;
pub use client::Client;
pub use exports::TraceRows;
pub use limits::limit_body;
pub use server::{Listeners, Server};
pub(crate) use status::word;
pub use status::{AlertRow, Budget, SourceRow, Spending, Status};
pub use teams::{BudgetRow, PartitionRow, WarmRow};
