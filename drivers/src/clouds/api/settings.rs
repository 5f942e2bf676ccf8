//! The keys that every real cloud has, and that hold for all of its sizes.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::path::PathBuf;
use std::time::Duration;

use bytesize::{ByteSize, GIB};
use nodetide_planner::Name;
use reqwest::Url;
use serde::de::Error;
use serde::{Deserialize, Deserializer};

use super::rate::Rate;

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct CommonSettings {
    #[serde(default, deserialize_with = "CommonSettings::url")]
    pub endpoint: Option<Url>,
    /// More certificate authorities to trust, as PEM.
    pub ca_file: Option<PathBuf>,
    /// The preferred first. Each is what comes back as `Batch::zone`.
    #[serde(default)]
    pub zones: Vec<Name>,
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

/// What is wrong with a key of `[[cloud]]`.
#[derive(Debug, PartialEq, Eq)]
pub struct BadKey {
    pub key: &'static str,
    pub message: String,
}

impl BadKey {
    pub fn new(key: &'static str, message: impl Display) -> Self {
        Self { key, message: message.to_string() }
    }

    pub fn unless(holds: bool, key: &'static str, message: impl Display) -> Result<(), Self> {
        if holds { Ok(()) } else { Err(Self::new(key, message)) }
    }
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
