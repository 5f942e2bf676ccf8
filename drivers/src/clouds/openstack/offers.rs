//! Flavors. OpenStack has no prices.

use std::collections::BTreeMap;

use serde::Deserialize;

use super::OpenStack;
use super::services::Identified;
use crate::clouds::api::{Architecture, Fault, Offer};

#[derive(Deserialize)]
pub struct Flavor {
    pub id: String,
    pub name: String,
    vcpus: u32,
    ram: u32,
    #[serde(default, rename = "OS-FLV-EXT-DATA:ephemeral")]
    ephemeral_gib: u32,
    #[serde(default)]
    extra_specs: BTreeMap<String, String>,
}

impl Identified for Flavor {
    fn id(&self) -> &str {
        &self.id
    }
}

impl From<Flavor> for Offer {
    fn from(flavor: Flavor) -> Self {
        let spec = |key: &str| flavor.extra_specs.get(key).map(String::as_str);
        // `ALIAS:COUNT`, of which a site may list several. The first is taken for the GPU.
        let passed =
            spec("pci_passthrough:alias").and_then(|aliases| aliases.split(',').next()?.trim().split_once(':'));
        let gpus = passed.map(|(_, count)| count).or(spec("resources:VGPU")).or(spec("resources:PGPU"));
        let is_arm =
            spec("capabilities:cpu_info:arch") == Some("aarch64") || spec("trait:HW_ARCH_AARCH64") == Some("required");
        Self {
            family: flavor.name.split(['.', '-', '_']).next().unwrap_or_default().to_lowercase(),
            architecture: if is_arm { Architecture::Arm64 } else { Architecture::X86_64 },
            cpus: flavor.vcpus,
            memory_mib: flavor.ram,
            gpus: gpus.and_then(|count| count.parse().ok()).unwrap_or(0),
            gpu_type: passed.map(|(alias, _)| alias.to_lowercase().replace(' ', "-")),
            local_disk_mib: flavor.ephemeral_gib.saturating_mul(1024),
            instance_type: flavor.name.clone(),
            ..Self::default()
        }
    }
}

impl OpenStack {
    pub(super) async fn flavors(&self) -> Result<Vec<Flavor>, Fault> {
        self.services.all("flavors/detail", &[]).await
    }
}
