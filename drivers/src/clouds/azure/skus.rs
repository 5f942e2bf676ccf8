//! The machine sizes that the subscription may use in our location, and what each can do.

use std::collections::BTreeMap;

use nodetide_planner::Name;
use serde::Deserialize;

use super::arm::Arm;
use super::image::ImageInfo;
use crate::clouds::api::{Architecture, CatalogEntry, Fault, LaunchSpec, SecurityType};

/// By name in lower case.
pub type Skus = BTreeMap<String, Sku>;

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Sku {
    resource_type: String,
    pub name: String,
    pub family: String,
    capabilities: Vec<Capability>,
    location_info: Vec<Zones>,
    restrictions: Vec<Restriction>,
}

#[derive(Deserialize)]
struct Capability {
    name: String,
    value: String,
}

#[derive(Default, Deserialize)]
struct Zones {
    zones: Option<Vec<Name>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Restriction {
    r#type: String,
    restriction_info: Option<Zones>,
}

pub async fn read(arm: &Arm, location: &str) -> Result<Skus, Fault> {
    let mut url = arm.in_subscription("Microsoft.Compute/skus", "2021-07-01");
    url.query_pairs_mut().append_pair("$filter", &format!("location eq '{location}'"));
    let is_for_sale =
        |sku: &Sku| sku.resource_type == "virtualMachines" && sku.restrictions.iter().all(|it| it.r#type != "Location");
    Ok(arm.all::<Sku>(url).await?.into_iter().filter(is_for_sale).map(|sku| (sku.name.to_lowercase(), sku)).collect())
}

/// What the config says, or else what the image needs. `None` if the image could not be read.
pub fn security_type(spec: &LaunchSpec<'_>, image: Option<&ImageInfo>) -> Option<SecurityType> {
    let is_trusted =
        if spec.secure_boot == Some(true) { Some(true) } else { image.map(ImageInfo::needs_trusted_launch) };
    spec.security_type.or(is_trusted.map(|it| if it { SecurityType::TrustedLaunch } else { SecurityType::Standard }))
}

impl Sku {
    fn text(&self, name: &str) -> Option<&str> {
        self.capabilities.iter().find(|found| found.name == name).map(|found| found.value.as_str())
    }

    pub fn count(&self, name: &str) -> Option<u32> {
        self.text(name)?.parse().ok()
    }

    pub fn can(&self, name: &str) -> bool {
        self.text(name).is_some_and(|value| value.eq_ignore_ascii_case("true"))
    }

    pub fn has_smt(&self) -> bool {
        self.count("vCPUsPerCore") == Some(2)
    }

    fn is_sold_in(&self, zone: &Name) -> bool {
        let has = |zones: &Zones| zones.zones.iter().flatten().any(|own| own == zone);
        self.location_info.iter().any(has) && !self.restrictions.iter().flat_map(|it| &it.restriction_info).any(has)
    }

    /// The API has no word for the kind of GPU, counts a fraction of a card as one, and gives some ND sizes too many.
    fn gpus(&self) -> (u32, Option<String>) {
        let Some(count) = self.count("GPUs").filter(|&count| count > 0) else { return (0, None) };
        let (name, cpus) = (self.name.to_lowercase(), self.count("vCPUs").unwrap_or(0));
        let parts: Vec<&str> = name.split('_').skip(1).collect();
        let is_model = |part: &&str| part.contains(char::is_numeric) && (part.len() > 2 || !part.starts_with('v'));
        let model = parts.iter().copied().skip(1).find(is_model).or(match (name.get(9..11), parts.last().copied()) {
            (Some("nd"), Some("v4")) => Some("a100"),
            (Some("nd"), Some("v2")) | (Some("nc"), Some("v3")) => Some("v100"),
            (Some("nv"), Some("v3")) => Some("m60"),
            (Some("nv"), Some("v4")) => Some("mi25"),
            _ => None,
        });
        let cpus_for_a_card = match model {
            Some("a10") => 36,
            Some("mi25" | "v620") => 32,
            Some("v710") => 24,
            _ => 0,
        };
        (count.min(8), model.map(|model| format!("{model}{}", if cpus < cpus_for_a_card { "-slice" } else { "" })))
    }

    fn misfit(&self, spec: &LaunchSpec<'_>, image: Option<&ImageInfo>) -> Option<String> {
        let generation = image.and_then(ImageInfo::generation);
        let lacks_generation =
            generation.zip(self.text("HyperVGenerations")).is_some_and(|(own, all)| !all.contains(own));
        let is_trusted = security_type(spec, image) == Some(SecurityType::TrustedLaunch);
        let is_nvme_only = self.text("DiskControllerTypes").is_some_and(|kinds| !kinds.contains("SCSI"));
        let wants_premium = spec.disk_type.as_deref().is_some_and(|kind| kind.starts_with("Premium"));
        let reasons = [
            (lacks_generation, format!("cannot boot an image of generation {}", generation.unwrap_or_default())),
            (
                is_nvme_only && image.is_some_and(|it| !it.boots_from_nvme()),
                "needs an image that is marked for NVMe".into(),
            ),
            (is_trusted && self.can("TrustedLaunchDisabled"), "has no Trusted Launch".into()),
            (
                !is_trusted && image.is_some_and(ImageInfo::needs_trusted_launch),
                "its image needs Trusted Launch".into(),
            ),
            (
                self.text("ConfidentialComputingType").is_some_and(|it| it != "SGX"),
                "is only for confidential machines".into(),
            ),
            (wants_premium && !self.can("PremiumIO"), "takes no premium disks".into()),
            (
                spec.encrypt_disks == Some(true) && !self.can("EncryptionAtHostSupported"),
                "has no encryption at host".into(),
            ),
            (spec.size.spot && self.text("LowPriorityCapable") == Some("False"), "is not sold as spot".into()),
        ];
        reasons.into_iter().find(|(holds, _)| *holds).map(|(_, reason)| reason)
    }

    /// `None` if it is sold in none of `zones`.
    pub fn entry(&self, spec: &LaunchSpec<'_>, image: Option<&ImageInfo>, zones: &[Name]) -> Option<CatalogEntry> {
        let missing_zones: Vec<_> = zones.iter().filter(|zone| !self.is_sold_in(zone)).cloned().collect();
        let (gpus, gpu_type) = self.gpus();
        let threads_dropped = if spec.is_smt_off() && self.has_smt() { 2 } else { 1 };
        let entry = CatalogEntry {
            instance_type: self.name.clone(),
            family: self
                .family
                .to_lowercase()
                .trim_start_matches("standard")
                .trim_end_matches("family")
                .replace(' ', ""),
            architecture: self.text("CpuArchitectureType").and_then(Architecture::named).unwrap_or_default(),
            cpus: self.count("vCPUsAvailable").or(self.count("vCPUs"))?.div_ceil(threads_dropped),
            memory_mib: (self.text("MemoryGB")?.parse::<f64>().ok()? * 1024.0) as u32,
            gpus,
            gpu_type,
            local_disk_mib: self.count("MaxResourceVolumeMB").max(self.count("NvmeDiskSizeInMiB")).unwrap_or(0),
            burstable: self.name.to_lowercase().starts_with("standard_b"),
            takes_spot_maximum: true,
            image_architecture: image.map(ImageInfo::architecture),
            misfit: self.misfit(spec, image),
            missing_zones,
            ..CatalogEntry::default()
        };
        (zones.is_empty() || entry.missing_zones.len() < zones.len()).then_some(entry)
    }
}
