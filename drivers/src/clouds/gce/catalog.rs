//! The machine types of our zones, and what each costs.

use std::collections::BTreeMap;

use nodetide_planner::{Money, Name};
use reqwest::Method;
use serde::Deserialize;
use serde::de::DeserializeOwned;

use super::compute::{LIST, PRICES};
use super::driver::{Gce, linked};
use super::prices::{Part, Prices, Sku};
use super::series::Series;
use crate::clouds::api::{Architecture, CatalogEntry, Fault, LaunchSpec, Page, all_pages, below, try_each, url_or};

const COMPUTE_SKUS: &str = "v1/services/6F81-5844-456A/skus";
const LOCAL_SSD_MIB: u32 = 375 * 1024;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Listing<T> {
    #[serde(default = "Vec::new", alias = "skus")]
    items: Vec<T>,
    next_page_token: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct MachineType {
    name: String,
    guest_cpus: u32,
    memory_mb: u32,
    is_shared_cpu: bool,
    architecture: String,
    accelerators: Vec<Accelerator>,
    bundled_local_ssds: LocalSsds,
    /// Those of ours that have it.
    #[serde(skip)]
    zones: Vec<Name>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Accelerator {
    guest_accelerator_type: String,
    guest_accelerator_count: u32,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
struct LocalSsds {
    partition_count: u32,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Image {
    pub name: String,
    pub status: String,
    architecture: String,
    disk_size_gb: String,
    guest_os_features: Vec<Feature>,
}

#[derive(Deserialize)]
struct Feature {
    r#type: String,
}

impl Image {
    fn misfit(&self, spec: &LaunchSpec<'_>) -> Option<String> {
        let driver = Series(spec.instance_type()).network_driver().or((spec.gvnic == Some(true)).then_some("GVNIC"));
        let lacking = driver.filter(|driver| self.guest_os_features.iter().all(|it| it.r#type != *driver));
        match (lacking, spec.disk, self.disk_size_gb.parse::<u32>()) {
            (Some(driver), ..) => Some(format!("needs an image with the guest OS feature {driver}")),
            (_, Some(disk), Ok(least)) if disk.0 < least => {
                Some(format!("`disk` is {} GiB, but the image needs {least}", disk.0))
            }
            _ => None,
        }
    }
}

impl MachineType {
    /// What quotas and prices count, whether or not SMT is on.
    pub fn vcpus(&self) -> u32 {
        self.guest_cpus
    }

    pub fn entry(&self, spec: &LaunchSpec<'_>, image: Option<&Image>, zones: &[Name]) -> CatalogEntry {
        let (gpu, series) = (self.accelerators.first(), Series(&self.name));
        CatalogEntry {
            instance_type: self.name.clone(),
            family: series.name().to_owned(),
            architecture: Architecture::named(&self.architecture).unwrap_or_default(),
            cpus: self.guest_cpus / if spec.is_smt_off() && series.has_smt() { 2 } else { 1 },
            memory_mib: self.memory_mb,
            gpus: gpu.map_or(0, |gpu| gpu.guest_accelerator_count),
            gpu_type: gpu.map(|gpu| gpu.guest_accelerator_type.replace("nvidia-", "").replace("tesla-", "")),
            local_disk_mib: self.bundled_local_ssds.partition_count.saturating_mul(LOCAL_SSD_MIB),
            burstable: self.is_shared_cpu,
            image_architecture: image.and_then(|image| Architecture::named(&image.architecture)),
            misfit: image.and_then(|image| image.misfit(spec)),
            missing_zones: zones.iter().filter(|zone| !self.zones.contains(zone)).cloned().collect(),
            ..CatalogEntry::default()
        }
    }
}

/// The sum of its parts, if every one of them has a price.
fn price(kind: &MachineType, entry: &CatalogEntry, prices: &Prices) -> Option<Money> {
    let cost = |part, amount: f64| if amount == 0.0 { Some(0.0) } else { Some(prices.get(&part)? * amount) };
    let rounded = |total: f64| format!("{total:.6}").parse().ok();
    let series = match kind.name.split('-').collect::<Vec<_>>()[..] {
        ["a3", "megagpu", ..] => "a3plus".to_owned(),
        ["a3", "ultragpu", ..] => "a3ultra".to_owned(),
        ["a4", ..] => return rounded(cost(Part::Slice("a4".to_owned()), entry.gpus.into())?),
        // Their SSDs are larger than all others, and the API does not say by how much.
        ["z3", ..] | [.., "lssd", "metal"] => return None,
        // It has prices of its own, a third above those of its series.
        ["m4", "ultramem", "224"] => return None,
        _ => entry.family.clone(),
    };
    let cores = Series(&kind.name).shared_cores().unwrap_or(kind.guest_cpus.into());
    let ssd_gib = f64::from(entry.local_disk_mib) / 1024.0;
    rounded(
        cost(Part::Core(series.clone()), cores)?
            + cost(Part::Memory(series.clone()), f64::from(entry.memory_mib) / 1024.0)?
            + cost(Part::gpu(entry.gpu_type.as_deref().unwrap_or_default()), entry.gpus.into())?
            + cost(Part::LocalSsd(Some(series)), ssd_gib).or_else(|| cost(Part::LocalSsd(None), ssd_gib))?,
    )
}

impl Gce {
    pub(super) async fn image(&self, given: &str) -> Result<Image, Fault> {
        self.compute.get(&linked("global/images", given)).await
    }

    /// All of `collection` in each of our zones.
    pub(super) async fn in_zones<T: DeserializeOwned>(&self, collection: &str) -> Result<Vec<(&Name, T)>, Fault> {
        let by_zone = try_each(&self.launch.common.zones, |zone| {
            all_pages(move |token| async move {
                let request = self.compute.request(Method::GET, &format!("zones/{zone}/{collection}"));
                let page: Listing<T> = self.compute.api.json(LIST, request.query(&[("pageToken", token)])).await?;
                Ok(Page {
                    items: page.items.into_iter().map(|item| (zone, item)).collect(),
                    next: page.next_page_token,
                })
            })
        });
        Ok(by_zone.await?.into_iter().flatten().collect())
    }

    /// Those that any of our zones has, by name.
    pub(super) async fn machine_types(&self) -> Result<BTreeMap<String, MachineType>, Fault> {
        let mut by_name = BTreeMap::new();
        for (zone, kind) in self.in_zones::<MachineType>("machineTypes").await? {
            by_name.entry(kind.name.clone()).or_insert(kind).zones.push(zone.clone());
        }
        Ok(by_name)
    }

    /// A type whose price cannot be worked out whole is left out: too low a price would break the cap.
    pub(super) async fn priced_types(&self, with_spot: bool) -> Result<Vec<CatalogEntry>, Fault> {
        let url = below(&url_or(&self.settings.billing_endpoint, "https://cloudbilling.googleapis.com"), COMPUTE_SKUS);
        let (types, mut images) = (self.machine_types().await?, BTreeMap::new());
        for given in self.launch.images() {
            images.extend(self.image(given).await.map(|image| (given, image)));
        }
        let skus = all_pages(async |token| {
            let request = self.compute.api.request(Method::GET, url.clone()).query(&[("pageToken", token)]);
            let mut page: Listing<Sku> = self.compute.api.json(PRICES, request).await?;
            page.items.retain(|sku| sku.service_regions.contains(&self.compute.region));
            Ok(Page { items: page.items, next: page.next_page_token })
        });
        let skus = skus.await?;
        let (on_demand, spot) = (Prices::of(&skus, "OnDemand"), Prices::of(&skus, "Preemptible"));
        let priced = types.values().filter_map(|kind| {
            let spec = self.launch.spec_of_type(&kind.name);
            let entry = kind.entry(&spec, images.get(spec.image()), &self.launch.common.zones);
            let spot_price = price(kind, &entry, &spot).filter(|_| with_spot);
            Some(CatalogEntry { price: Some(price(kind, &entry, &on_demand)?), spot_price, ..entry })
        });
        Ok(priced.collect())
    }
}
