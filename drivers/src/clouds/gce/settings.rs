//! The keys of a `gce` cloud.

use std::path::PathBuf;

use nodetide_planner::Size;
use reqwest::Url;
use serde::Deserialize;

use super::labels;
use crate::clouds::api::{BadKey, CommonSettings, Launch, user_data_fits};

pub const NODE_KEYS: [&str; 6] = ["disk_iops", "disk_throughput", "disk_key", "smt", "gvnic", "reservation"];
/// Of 256 KiB, with room for the script that fills in the name.
const LARGEST_USER_DATA: usize = 255 << 10;
/// Of 64, with room for ours.
const MOST_LABELS: usize = 40;

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct GceSettings {
    pub(super) project: String,
    /// A name in the region, or a path for a shared network.
    #[serde(default = "default_subnet")]
    pub(super) subnet: String,
    /// What firewall rules select by.
    #[serde(default)]
    pub(super) network_tags: Vec<String>,
    /// The nodes' own identity.
    pub(super) service_account: Option<String>,
    pub(super) credentials_file: Option<PathBuf>,
    #[serde(default, deserialize_with = "CommonSettings::url")]
    pub(super) metadata_endpoint: Option<Url>,
    #[serde(default, deserialize_with = "CommonSettings::url")]
    pub(super) billing_endpoint: Option<Url>,
}

fn default_subnet() -> String {
    "default".to_owned()
}

/// `europe-west4` for `europe-west4-a`.
pub(super) fn region_of(zone: &str) -> &str {
    zone.rsplit_once('-').map_or("", |(region, _)| region)
}

pub(super) fn region(launch: &Launch) -> &str {
    launch.common.zones.first().map_or("", |zone| region_of(zone))
}

impl GceSettings {
    pub(super) fn validate_keys(&self, launch: &Launch, sizes: &[Size]) -> Result<(), BadKey> {
        let CommonSettings { zones, tags, .. } = &launch.common;
        let is_id =
            |text: &str| !text.is_empty() && text.chars().all(|c| matches!(c, 'a'..='z' | '0'..='9' | '-' | '.' | ':'));
        BadKey::unless(is_id(&self.project), "project", "expected the project's id, such as \"my-project-123\"")?;
        let is_one_region =
            region(launch).contains('-') && zones.iter().all(|zone| is_id(zone) && region_of(zone) == region(launch));
        BadKey::unless(
            is_one_region,
            "zones",
            "expected one or more zones of one region, such as [\"europe-west4-a\"]",
        )?;
        BadKey::unless(tags.len() <= MOST_LABELS, "tags", format_args!("there is room for {MOST_LABELS}"))?;
        for (key, value) in tags {
            let rule = format_args!(
                "`{key}`: a label has up to 63 lower-case letters, digits, `-` and `_`, and its key starts with a letter"
            );
            BadKey::unless(labels::is_valid(key, value), "tags", rule)?;
        }
        user_data_fits(launch, sizes, LARGEST_USER_DATA)
    }
}
