//! What the drivers of real clouds share: HTTP within the documented rates, paging, and their common keys.

mod client;
mod expiring;
mod fault;
mod offer;
mod provider;
mod rate;
mod rest;
mod sequence;
mod settings;
mod singly;

pub use client::{Anonymous, Api, Credentials, Reply};
pub use expiring::Expiring;
pub use fault::{Fault, outcomes};
pub use offer::{Architecture, Offer};
pub use provider::{Account, BadKey, Provider, RealCloud, RealSettings};
pub use rate::{Call, Rate};
pub(crate) use rest::*;
pub use sequence::{Page, Step, all_pages, follow, link_within};
pub use settings::{CommonSettings, Gibibytes, HOURS_A_MONTH, LOCAL_DISK_FEATURE, Launch, instance_type};
pub(crate) use singly::{Deadlines, Progress, Singly, Ticket, create_singly, late, try_each};
