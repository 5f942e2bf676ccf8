//! The keys of `driver = "ec2"`.

use std::path::PathBuf;

use nodetide_planner::{Money, Name, Size};
use reqwest::Url;
use serde::Deserialize;

use crate::clouds::api::{BadKey, CommonSettings, Fault, Launch, variable};

pub const NODE_KEYS: [&str; 10] = [
    "disk_iops",
    "disk_throughput",
    "encrypt_disks",
    "disk_key",
    "smt",
    "efa",
    "launch_template",
    "metadata_hop_limit",
    "reservation",
    "capacity_block",
];
/// Of EC2's 50, the rest are ours.
const MOST_EXTRA_TAGS: usize = 40;
const LOWEST_SPOT_MAXIMUM: Money = Money::from_billionths(1_000_000);

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Ec2Settings {
    pub(super) region: String,
    /// In place of `zones`, the preferred first.
    #[serde(default)]
    pub(super) subnets: Vec<Name>,
    #[serde(default)]
    pub(super) security_groups: Vec<String>,
    /// A name or an ARN.
    pub(super) instance_profile: Option<String>,
    pub(super) key_name: Option<String>,
    /// With either of these, credentials come from that profile alone.
    pub(super) profile: Option<String>,
    pub(super) credentials_file: Option<PathBuf>,
    #[serde(default, deserialize_with = "CommonSettings::url")]
    pub(super) pricing_endpoint: Option<Url>,
    /// Where a node reads its launch index.
    #[serde(default, deserialize_with = "CommonSettings::url")]
    pub(super) node_metadata_endpoint: Option<Url>,
}

/// The key's URL, or else the one in AWS's usual variables, or else `default`.
pub(super) fn endpoint(key: Option<&Url>, name: &str, default: String) -> Result<Url, Fault> {
    let url = || variable(name).or_else(|| variable("AWS_ENDPOINT_URL")).unwrap_or(default);
    (key.cloned().map_or_else(|| url().parse(), Ok))
        .map_err(|error| Fault::unknown(format_args!("{name} or AWS_ENDPOINT_URL is no URL: {error}")))
}

fn all_start_with<T: AsRef<str>>(key: &'static str, ids: &[T], prefix: &str) -> Result<(), BadKey> {
    ids.iter().map(AsRef::as_ref).try_for_each(|id| {
        BadKey::unless(
            id.starts_with(prefix),
            key,
            format_args!("expected an id that starts with `{prefix}`, found {id:?}"),
        )
    })
}

impl Ec2Settings {
    pub(super) fn subnets_or_zones(&self, launch: &Launch) -> Vec<Name> {
        [&self.subnets[..], &launch.common.zones].concat()
    }

    pub(super) fn domain(&self) -> &str {
        if self.region.starts_with("cn-") { "amazonaws.com.cn" } else { "amazonaws.com" }
    }

    pub(super) fn validate_keys(&self, launch: &Launch, sizes: &[Size]) -> Result<(), BadKey> {
        let (region, common) = (&self.region, &launch.common);
        let is_region = region.ends_with(|c: char| c.is_ascii_digit())
            && region.chars().all(|c| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '-');
        BadKey::unless(
            is_region,
            "region",
            format_args!(r#"expected a region such as "eu-west-1", found {region:?}"#),
        )?;
        all_start_with("image", &launch.images(), "ami-")?;
        all_start_with("reservation", &Vec::from_iter(launch.reservations.iter().map(|it| &it.id)), "cr-")?;
        all_start_with("subnets", &self.subnets, "subnet-")?;
        all_start_with("security_groups", &self.security_groups, "sg-")?;
        all_start_with("zones", &common.zones, region)?;
        let is_one_list = self.subnets.is_empty() || common.zones.is_empty();
        BadKey::unless(is_one_list, "zones", "a subnet lies in one zone, so give either `subnets` or `zones`")?;

        BadKey::unless(common.tags.len() <= MOST_EXTRA_TAGS, "tags", format_args!("at most {MOST_EXTRA_TAGS} fit"))?;
        for (key, value) in &common.tags {
            let fits = (1..=128).contains(&key.chars().count()) && value.chars().count() <= 256;
            let rule = "a key has 1 to 128 characters and does not start with `aws:`, and a value has at most 256";
            BadKey::unless(fits && !key.to_lowercase().starts_with("aws:"), "tags", format_args!("`{key}`: {rule}"))?;
        }
        for spec in sizes.iter().map(|size| launch.spec(size)) {
            let name = &spec.size.name;
            let too_low = format_args!("`{name}`: EC2 takes no spot maximum of {LOWEST_SPOT_MAXIMUM} or less");
            BadKey::unless(!spec.size.spot || spec.spot_maximum() > LOWEST_SPOT_MAXIMUM, "size", too_low)?;
            let needs_iops = matches!(spec.disk_type.as_deref(), Some("io1" | "io2"));
            BadKey::unless(!needs_iops || spec.disk_iops.is_some(), "disk_type", "io1 and io2 need `disk_iops`")?;
            let hops = spec.metadata_hop_limit.map_or(1, u32::from);
            BadKey::unless(hops <= 64, "metadata_hop_limit", "must be from 1 to 64")?;
        }
        Ok(())
    }
}
