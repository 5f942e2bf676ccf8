//! The keys of an `azure` cloud.

use std::path::PathBuf;

use nodetide_planner::Size;
use reqwest::Url;
use serde::Deserialize;

use crate::clouds::api::{BadKey, CommonSettings, Launch, SecurityType, user_data_fits};

pub const NODE_KEYS: [&str; 8] =
    ["encrypt_disks", "disk_key", "smt", "scale_set", "security_type", "secure_boot", "plan", "reservation"];
const LARGEST_USER_DATA: usize = 65_535;
/// Of 50, with room for ours.
const MOST_TAGS: usize = 40;

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct AzureSettings {
    pub(super) subscription: String,
    pub(super) resource_group: String,
    location: String,
    /// This, `security_group` and `identity` are resource ids.
    pub(super) subnet: String,
    pub(super) security_group: Option<String>,
    /// The nodes' own user-assigned identity.
    pub(super) identity: Option<String>,
    /// By default on, for the sizes that have it.
    pub(super) accelerated_networking: Option<bool>,
    /// Azure makes no Linux machine without a user and a public key.
    #[serde(default = "default_user")]
    pub(super) admin_user: String,
    pub(super) ssh_key: String,
    pub(super) credentials: Option<Source>,
    pub(super) tenant: Option<String>,
    pub(super) client_id: Option<String>,
    pub(super) credentials_file: Option<PathBuf>,
    #[serde(default, deserialize_with = "CommonSettings::url")]
    pub(super) login_endpoint: Option<Url>,
    #[serde(default, deserialize_with = "CommonSettings::url")]
    pub(super) prices_endpoint: Option<Url>,
}

/// How the daemon proves who it is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(super) enum Source {
    Secret,
    WorkloadIdentity,
    ManagedIdentity,
    Cli,
}

fn default_user() -> String {
    "nodetide".to_owned()
}

impl AzureSettings {
    /// `westeurope`, also for the portal's `West Europe`.
    pub(super) fn location(&self) -> String {
        self.location.replace(' ', "").to_lowercase()
    }
}

fn is_id_of(kind: &str, id: &str) -> bool {
    id.to_lowercase().starts_with("/subscriptions/")
        && id.rsplit('/').nth(1).is_some_and(|found| found.eq_ignore_ascii_case(kind))
}

impl AzureSettings {
    pub(super) fn validate_keys(&self, launch: &Launch, sizes: &[Size]) -> Result<(), BadKey> {
        let CommonSettings { zones, tags, .. } = &launch.common;
        let is_name = |text: &str| !text.is_empty() && text.chars().all(|c| c.is_alphanumeric() || "-_.()".contains(c));
        for (key, name) in [
            ("subscription", &self.subscription),
            ("resource_group", &self.resource_group),
            ("location", &self.location()),
        ] {
            BadKey::unless(is_name(name), key, "expected a plain id or name, without `/` or spaces")?;
        }
        let mut ids = vec![("subnet", "subnets", self.subnet.as_str())];
        ids.extend(self.security_group.as_deref().map(|id| ("security_group", "networkSecurityGroups", id)));
        ids.extend(self.identity.as_deref().map(|id| ("identity", "userAssignedIdentities", id)));
        ids.extend(launch.reservations.iter().map(|it| ("reservation", "capacityReservationGroups", it.id.as_str())));
        for keys in launch.layers() {
            let (groups, sets) = (keys.placement_group.iter(), keys.scale_set.iter());
            ids.extend(groups.flat_map(|it| it.values()).map(|id| ("placement_group", "proximityPlacementGroups", id)));
            ids.extend(sets.flat_map(|it| it.values()).map(|id| ("scale_set", "virtualMachineScaleSets", id)));
            ids.extend(keys.disk_key.as_deref().map(|id| ("disk_key", "diskEncryptionSets", id)));
            let is_whole = |plan: &str| plan.split(':').count() == 3 && !plan.split(':').any(str::is_empty);
            BadKey::unless(keys.plan.as_deref().is_none_or(is_whole), "plan", "expected PUBLISHER:PRODUCT:NAME")?;
        }
        for (key, kind, id) in ids {
            BadKey::unless(
                is_id_of(kind, id),
                key,
                format_args!("expected a resource id: /subscriptions/.../{kind}/NAME"),
            )?;
        }
        for spec in sizes.iter().map(|size| launch.spec(size)) {
            let is_possible = spec.secure_boot != Some(true) || spec.security_type != Some(SecurityType::Standard);
            BadKey::unless(is_possible, "secure_boot", r#"needs security_type = "trusted-launch""#)?;
        }
        BadKey::unless(
            self.ssh_key.starts_with("ssh-"),
            "ssh_key",
            "expected a public key's text: ssh-ed25519 AAAA...",
        )?;
        let is_zone = |zone: &str| zone.parse::<u8>().is_ok();
        BadKey::unless(zones.iter().all(|zone| is_zone(zone)), "zones", "Azure's zones are \"1\", \"2\" and \"3\"")?;
        BadKey::unless(tags.len() <= MOST_TAGS, "tags", format_args!("there is room for {MOST_TAGS}"))?;
        for (key, value) in tags {
            let fits = (1..=512).contains(&key.chars().count()) && value.chars().count() <= 256;
            let rule = format_args!("`{key}`: a key has up to 512 characters but none of <>%&\\?/, and a value 256");
            BadKey::unless(fits && !key.contains(|c| "<>%&\\?/".contains(c)), "tags", rule)?;
        }
        let is_said = self.credentials_file.is_none()
            || matches!(self.credentials, Some(Source::Secret | Source::WorkloadIdentity));
        BadKey::unless(is_said, "credentials_file", "needs `credentials` to be \"secret\" or \"workload-identity\"")?;
        user_data_fits(launch, sizes, LARGEST_USER_DATA)
    }
}
