//! What the drivers of real clouds share: HTTP within the documented rates, paging, their common keys and checks.

mod catalog;
mod check;
mod client;
mod expiring;
mod fault;
mod launch;
mod node_settings;
mod pass_through;
mod per_instance;
mod provider;
mod rate;
mod rest;
mod sequence;
mod settings;
mod shared_script;
mod tls;

pub(crate) use catalog::DailySpotPrices;
pub use catalog::{Architecture, CatalogEntry};
pub use check::Finding;
pub(crate) use check::{Quota, check_quotas, check_sizes};
pub use client::{Anonymous, Api, Credentials, Reply};
pub use expiring::Expiring;
pub use fault::{Fault, outcomes};
pub use launch::{HOURS_A_MONTH, LOCAL_DISK_FEATURE, Launch, LaunchSpec, Override, Sizes, instance_type};
pub use node_settings::{ByZone, NodeSettings, Reservation, SecurityType};
pub(crate) use per_instance::{Deadlines, PerInstance, Progress, Submitted, create_each, try_each};
pub use provider::{Provider, ProviderSettings, RealCloud, RealSettings};
pub use rate::{Call, Rate};
pub(crate) use rest::*;
pub use sequence::{Page, Step, all_pages, follow, link_within};
pub use settings::{BadKey, CommonSettings, Gibibytes};
pub(crate) use shared_script::SharedScript;
