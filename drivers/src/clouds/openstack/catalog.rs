//! Flavors. OpenStack has no prices.

use std::collections::BTreeMap;

use serde::Deserialize;

use super::driver::OpenStack;
use super::services::{Identified, Image};
use crate::clouds::api::{Architecture, CatalogEntry, Fault, LaunchSpec};

#[derive(Deserialize)]
pub struct Flavor {
    pub id: String,
    pub name: String,
    pub vcpus: u32,
    pub ram: u32,
    /// In GiB. With none, only an admin may boot it from an image.
    disk: Option<u32>,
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

impl Flavor {
    fn misfit(&self, launch: &LaunchSpec<'_>, image: Option<&Image>) -> Option<String> {
        let least = |need: fn(&Image) -> Option<u32>| image.and_then(need).unwrap_or(0);
        let (least_disk, least_memory) = (least(|image| image.min_disk), least(|image| image.min_ram));
        match launch.disk.map(|disk| disk.0).or(self.disk) {
            Some(0) => Some("the flavor has no disk, so it needs `disk`, to boot from a volume".to_owned()),
            Some(disk) if disk < least_disk => {
                Some(format!("its disk has {disk} GiB, but the image needs {least_disk}"))
            }
            _ => (self.ram < least_memory).then(|| format!("the image needs {least_memory} MiB of memory")),
        }
    }

    pub fn entry(&self, launch: &LaunchSpec<'_>, image: Option<&Image>) -> CatalogEntry {
        let spec = |key: &str| self.extra_specs.get(key).map(String::as_str);
        // `ALIAS:COUNT`, of which a site may list several. The first is taken for the GPU.
        let passed =
            spec("pci_passthrough:alias").and_then(|aliases| aliases.split(',').next()?.trim().split_once(':'));
        let gpus = passed.map(|(_, count)| count).or(spec("resources:VGPU")).or(spec("resources:PGPU"));
        let is_arm =
            spec("capabilities:cpu_info:arch") == Some("aarch64") || spec("trait:HW_ARCH_AARCH64") == Some("required");
        CatalogEntry {
            family: self.name.split(['.', '-', '_']).next().unwrap_or_default().to_lowercase(),
            architecture: if is_arm { Architecture::Arm64 } else { Architecture::X86_64 },
            cpus: self.vcpus,
            memory_mib: self.ram,
            gpus: gpus.and_then(|count| count.parse().ok()).unwrap_or(0),
            gpu_type: passed.map(|(alias, _)| alias.to_lowercase().replace(' ', "-")),
            local_disk_mib: self.ephemeral_gib.saturating_mul(1024),
            instance_type: self.name.clone(),
            // Few sites mark their ARM flavors, so only a marked one can be known not to fit.
            image_architecture: image
                .filter(|_| is_arm)
                .and_then(|image| Architecture::named(image.architecture.as_deref()?)),
            misfit: self.misfit(launch, image),
            ..CatalogEntry::default()
        }
    }
}

impl OpenStack {
    pub(super) async fn flavors(&self) -> Result<Vec<Flavor>, Fault> {
        self.services.all("flavors/detail", &[]).await
    }

    pub(super) async fn flavor_entries(&self) -> Result<Vec<CatalogEntry>, Fault> {
        let (flavors, mut images) = (self.flavors().await?, BTreeMap::new());
        for given in self.launch.images() {
            images.extend(self.services.image(given).await.map(|image| (given, image)));
        }
        let entry = |flavor: &Flavor| {
            let spec = self.launch.spec_of_type(&flavor.name);
            flavor.entry(&spec, images.get(spec.image()))
        };
        Ok(flavors.iter().map(entry).collect())
    }
}
