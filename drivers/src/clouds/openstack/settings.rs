//! The keys of an `openstack` cloud.

use std::path::PathBuf;

use nodetide_planner::Size;
use reqwest::Url;
use serde::Deserialize;

use crate::clouds::api::{BadKey, CommonSettings, Launch, user_data_fits};

/// 65,535 in base64.
const LARGEST_USER_DATA: usize = 49_149;

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct OpenStackSettings {
    /// Its name or id. Credentials for any other are refused, since there our servers would seem to have gone.
    pub(super) project: String,
    pub(super) region: String,
    /// An entry of `clouds.yaml`.
    pub(super) cloud: Option<String>,
    pub(super) clouds_file: Option<PathBuf>,
    /// A name or an id.
    pub(super) network: String,
    #[serde(default)]
    pub(super) security_groups: Vec<String>,
    pub(super) key_name: Option<String>,
    #[serde(default)]
    pub(super) config_drive: bool,
    #[serde(default, deserialize_with = "CommonSettings::url")]
    pub(super) image_endpoint: Option<Url>,
    #[serde(default, deserialize_with = "CommonSettings::url")]
    pub(super) network_endpoint: Option<Url>,
    #[serde(default, deserialize_with = "CommonSettings::url")]
    pub(super) volume_endpoint: Option<Url>,
}

pub(super) fn is_uuid(text: &str) -> bool {
    uuid::Uuid::try_parse(text).is_ok()
}

impl OpenStackSettings {
    pub(super) fn validate_keys(&self, launch: &Launch, sizes: &[Size]) -> Result<(), BadKey> {
        let common = &launch.common;
        for keys in launch.layers() {
            let no_floating = "floating addresses are not supported: use a routed `network`";
            BadKey::unless(keys.public_ip != Some(true), "public_ip", no_floating)?;
            let are_ids = keys.placement_group.iter().flat_map(|groups| groups.values()).all(is_uuid);
            BadKey::unless(are_ids, "placement_group", "expected a server group's id")?;
        }
        BadKey::unless(
            self.clouds_file.is_none() || self.cloud.is_some(),
            "clouds_file",
            "needs `cloud`, to name its entry",
        )?;
        if let Some(size) = sizes.iter().find(|size| size.spot) {
            return Err(BadKey {
                key: "driver",
                message: format!("size {} is spot, which OpenStack does not have", size.name),
            });
        }
        for (key, value) in &common.tags {
            let is_plain = key.chars().all(|c| c.is_ascii_alphanumeric() || "-_:. ".contains(c));
            let rule = format_args!(
                "`{key}`: a key has up to 255 letters, digits and any of `-_:. `, and a value 255 characters"
            );
            BadKey::unless(is_plain && (1..=255).contains(&key.len()) && value.chars().count() <= 255, "tags", rule)?;
        }
        user_data_fits(launch, sizes, LARGEST_USER_DATA)
    }
}
