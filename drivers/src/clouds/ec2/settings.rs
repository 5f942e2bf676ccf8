//! The keys of `driver = "ec2"`.

use std::path::PathBuf;
use std::rc::Rc;
use std::time::Duration;

use nodetide_planner::{Money, Name, Size};
use reqwest::Url;
use serde::Deserialize;

use super::signing::Signer;
use super::{Ec2, boot, errors, query};
use crate::clouds::api::{Account, Api, BadKey, Call, CommonSettings, Fault, Launch, Provider, variable};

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

impl Account for Ec2Settings {
    /// Another profile may be another account.
    fn place(&self, _: &Launch) -> String {
        let profile = self.profile.as_ref().map(|profile| format!(" as {profile}"));
        format!("ec2 {}{}", self.region, profile.unwrap_or_default())
    }

    fn zones(&self, launch: &Launch) -> Vec<Name> {
        [&self.subnets[..], &launch.common.zones].concat()
    }

    /// How long AWS advises waiting for a new id to show.
    fn listing_lag(&self) -> Duration {
        Duration::from_mins(5)
    }

    fn calls(&self) -> &'static [Call] {
        &query::CALLS
    }

    fn validate(&self, launch: &Launch, owner: &str, sizes: &[Size]) -> Result<(), BadKey> {
        let (region, common) = (&self.region, &launch.common);
        let is_region = region.ends_with(|c: char| c.is_ascii_digit())
            && region.chars().all(|c| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '-');
        BadKey::unless(
            is_region,
            "region",
            format_args!(r#"expected a region such as "eu-west-1", found {region:?}"#),
        )?;
        all_start_with("image", &[&common.image], "ami-")?;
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
        for size in sizes {
            let too_low = format_args!("`{}`: EC2 takes no spot maximum of {LOWEST_SPOT_MAXIMUM} or less", size.name);
            BadKey::unless(!size.spot || launch.spot_maximum(size) > LOWEST_SPOT_MAXIMUM, "size", too_low)?;
            let largest = boot::largest(self, launch, owner, size);
            largest.map_err(|fault| BadKey { key: "user_data", message: fault.message })?;
        }
        Ok(())
    }

    fn connect(&self, launch: &Launch) -> Result<Rc<dyn Provider>, Fault> {
        let domain = if self.region.starts_with("cn-") { "amazonaws.com.cn" } else { "amazonaws.com" };
        let default = format!("https://ec2.{}.{domain}/", self.region);
        let endpoint = endpoint(launch.common.endpoint.as_ref(), "AWS_ENDPOINT_URL_EC2", default)?;
        let signer = Rc::new(Signer::new(self, launch, "ec2", &self.region));
        let api = Api::new(&endpoint, &launch.common, signer, errors::read)?;
        let (own, launch) = (self.clone(), launch.clone());
        Ok(Rc::new(Ec2 { api, endpoint, own, launch, image: Default::default(), unanswered: Default::default() }))
    }
}
