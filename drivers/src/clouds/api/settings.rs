//! The keys that every real cloud has.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

use bytesize::{ByteSize, GIB};
use nodetide_planner::{Money, Name, Size};
use nodetide_pool::{Batch, RefusalKind};
use reqwest::Url;
use serde::de::Error;
use serde::{Deserialize, Deserializer};

use super::{Fault, Rate};
use nodetide_pool::user_data::Template;

/// A size with this feature brings its scratch along, so no disk is attached for it.
pub const LOCAL_DISK_FEATURE: &str = "local-disk";
pub const HOURS_A_MONTH: u32 = 730;

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct CommonSettings {
    pub image: String,
    #[serde(default, deserialize_with = "CommonSettings::url")]
    pub endpoint: Option<Url>,
    /// More certificate authorities to trust, as PEM.
    pub ca_file: Option<PathBuf>,
    /// The preferred first. Each is what comes back as `Batch::zone`.
    #[serde(default)]
    pub zones: Vec<Name>,
    /// The boot disk, if not as large as the image says.
    pub disk: Option<Gibibytes>,
    /// Of the boot disk and the scratch disk.
    pub disk_type: Option<String>,
    #[serde(default)]
    pub public_ip: bool,
    /// For a GiB and month. It and `public_ip_price`, for an hour, are part of each size's price.
    #[serde(default)]
    pub disk_price: Money,
    #[serde(default)]
    pub public_ip_price: Money,
    /// For the nodes of multi-node jobs.
    pub placement_group: Option<String>,
    #[serde(default)]
    pub tags: BTreeMap<String, String>,
    #[serde(default)]
    pub rates: BTreeMap<String, Rate>,
    /// For one whole call of the daemon, with all its requests.
    #[serde(default = "default_timeout", with = "humantime_serde")]
    pub timeout: Duration,
}

fn default_timeout() -> Duration {
    Duration::from_mins(2)
}

impl CommonSettings {
    /// Reads a key that overrides an endpoint. Its error never repeats the text, which may hold a password.
    pub fn url<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Url>, D::Error> {
        let is_plain = |url: &Url| ["http", "https"].contains(&url.scheme()) && !url.authority().contains('@');
        let url = String::deserialize(deserializer)?.trim().parse().ok().filter(is_plain);
        url.map(Some).ok_or_else(|| D::Error::custom("expected a URL that starts with https:// and holds no password"))
    }
}

/// Written with its unit, and rounded up.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Gibibytes(pub u32);

impl std::str::FromStr for Gibibytes {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let size = text.trim().parse::<ByteSize>().ok().filter(|_| text.trim().ends_with(char::is_alphabetic));
        let whole = size.and_then(|size| size.as_u64().div_ceil(GIB).try_into().ok()).filter(|&whole| whole > 0);
        whole.map(Self).ok_or_else(|| format!(r#"expected a size with its unit, such as "50GiB", found {text:?}"#))
    }
}

impl<'de> Deserialize<'de> for Gibibytes {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let value = serde_json::Value::deserialize(deserializer)?;
        value.as_str().map_or_else(|| value.to_string().parse(), str::parse).map_err(D::Error::custom)
    }
}

/// What a driver needs beside its own keys.
#[derive(Clone)]
pub struct Launch {
    pub common: CommonSettings,
    pub user_data: Template,
    /// Relative paths start here.
    pub folder: PathBuf,
}

impl Launch {
    /// Empty if there is none.
    pub fn user_data(&self, name: &str, size: &Size, zone: Option<&str>) -> Result<String, Fault> {
        self.user_data.render(name, size, zone).map_err(|error| Fault::refused(RefusalKind::Invalid, error))
    }

    /// The config's extra tags, and ours.
    pub fn tags<'a>(&'a self, batch: &'a Batch) -> impl Iterator<Item = (&'a str, &'a str)> {
        let extra = self.common.tags.iter().map(|(key, value)| (key.as_str(), value.as_str()));
        extra.chain(batch.tags.iter().map(|(key, value)| (key.as_str(), value.as_str())))
    }

    pub fn placement_group(&self, batch: &Batch) -> Option<&str> {
        self.common.placement_group.as_deref().filter(|_| batch.together)
    }

    /// What the disks and the address of a node of `size` cost an hour.
    pub fn extras(&self, size: &Size) -> Money {
        let common = &self.common;
        let gibibytes = [common.disk, Self::scratch_disk(size)].into_iter().flatten().map(|disk| u64::from(disk.0));
        let disks = common.disk_price.billionths().saturating_mul(gibibytes.sum()).div_ceil(HOURS_A_MONTH.into());
        Money::from_billionths(disks) + if common.public_ip { common.public_ip_price } else { Money::ZERO }
    }

    /// The most to pay for a spot machine, so that with its extras it never costs more than the caps count.
    pub fn spot_maximum(&self, size: &Size) -> Money {
        size.price - self.extras(size)
    }

    /// The disk to attach so that a node of `size` has its scratch.
    pub fn scratch_disk(size: &Size) -> Option<Gibibytes> {
        let is_needed = size.capacity.scratch_mib > 0 && !size.has_feature(LOCAL_DISK_FEATURE);
        is_needed.then(|| Gibibytes(size.capacity.scratch_mib.div_ceil(1024)))
    }
}

pub fn instance_type(size: &Size) -> &str {
    size.instance_type.as_deref().unwrap_or(&size.name)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn a_disk_is_never_smaller_than_asked_and_needs_its_unit(mebibytes in 1..9_000_000u32, unit in " ?(MiB|mib|Mi)") {
            prop_assert_eq!(format!("{mebibytes}{unit}").parse(), Ok(Gibibytes(mebibytes.div_ceil(1024))));
            prop_assert!(mebibytes.to_string().parse::<Gibibytes>().is_err());
        }
    }
}
