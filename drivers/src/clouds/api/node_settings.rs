//! The keys that say how a node is launched. They stand in `[[cloud]]`, and a size may have other values for them.

use std::collections::BTreeMap;
use std::num::NonZeroU32;
use std::time::Duration;

use nodetide_planner::{Money, Name};
use serde::Deserialize;
use serde_json::{Map, Value};

use super::settings::Gibibytes;

macro_rules! node_settings {
    ($($(#[$attribute:meta])* $key:ident: $kind:ty,)+) => {
        /// Each driver says which of the keys it takes.
        #[derive(Clone, Debug, Default, PartialEq, Deserialize)]
        #[serde(default, deny_unknown_fields)]
        pub struct NodeSettings {
            $($(#[$attribute])* pub $key: Option<$kind>,)+
        }

        impl NodeSettings {
            pub const KEYS: &[&str] = &[$(stringify!($key)),+];

            /// Takes the values that `other` has.
            pub(super) fn overlay(&mut self, other: &Self) {
                $(self.$key = other.$key.clone().or(self.$key.take());)+
            }

            pub(super) fn given(&self) -> impl Iterator<Item = &'static str> {
                [$(self.$key.is_some().then_some(stringify!($key))),+].into_iter().flatten()
            }
        }
    };
}

node_settings! {
    image: String,
    /// In place of the one in `[scaling]`.
    #[serde(with = "humantime_serde")]
    boot_timeout: Duration,
    /// The boot disk, if not as large as the image says.
    disk: Gibibytes,
    /// This and the next five keys hold for the boot disk and the scratch disk.
    disk_type: String,
    disk_iops: NonZeroU32,
    /// In MiB a second.
    disk_throughput: NonZeroU32,
    encrypt_disks: bool,
    disk_key: String,
    /// For a GiB and month. It and `public_ip_price`, for an hour, are part of each size's price.
    disk_price: Money,
    public_ip: bool,
    public_ip_price: Money,
    /// For the nodes of multi-node jobs.
    placement_group: ByZone,
    smt: bool,
    /// More fields for the create request.
    request: Map<String, Value>,
    efa: bool,
    launch_template: String,
    metadata_hop_limit: NonZeroU32,
    gvnic: bool,
    scale_set: ByZone,
    security_type: SecurityType,
    secure_boot: bool,
    /// `PUBLISHER:PRODUCT:NAME`.
    plan: String,
    extra_networks: Vec<String>,
}

/// One value for all zones, or a table with one for each.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(untagged, expecting = r#"expected a name, or a table with one for each zone, such as { "zone-a" = "name" }"#)]
pub enum ByZone {
    All(String),
    Each(BTreeMap<Name, String>),
}

impl ByZone {
    pub fn get(&self, zone: Option<&Name>) -> Option<&str> {
        match self {
            Self::All(value) => Some(value),
            Self::Each(values) => values.get(zone?).map(String::as_str),
        }
    }

    pub fn values(&self) -> Vec<&str> {
        match self {
            Self::All(value) => vec![value],
            Self::Each(values) => values.values().map(String::as_str).collect(),
        }
    }

    pub(super) fn zones(&self) -> Vec<&Name> {
        match self {
            Self::All(_) => Vec::new(),
            Self::Each(values) => values.keys().collect(),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum SecurityType {
    #[serde(alias = "Standard")]
    Standard,
    #[serde(alias = "TrustedLaunch")]
    TrustedLaunch,
}

/// Capacity that is paid for whether or not it is used. It becomes a size of its own.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields, expecting = "a table")]
pub struct Reservation {
    pub id: String,
    /// The name of the size that it holds.
    pub size: Name,
    pub count: NonZeroU32,
    /// Needed if the cloud has several zones.
    pub zone: Option<Name>,
    /// What using it adds to the bill for an hour, if that is not just the disks and the address.
    pub price: Option<Money>,
    #[serde(default)]
    pub capacity_block: bool,
}
