//! What people are told: alerts, the snapshot and the samples of history.

mod alerts;
mod money_alerts;
pub(crate) mod snapshot;

pub(crate) use self::alerts::Alerts;
