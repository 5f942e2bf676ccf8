//! The machine types of our zones, and what each costs.

use std::collections::BTreeMap;

use nodetide_planner::Money;
use reqwest::Method;
use serde::Deserialize;

use super::Gce;
use super::compute::{LIST, PRICES};
use super::prices::{Part, Prices, Sku};
use crate::clouds::api::{Architecture, Fault, Offer, Page, all_pages, below, try_each, url_or};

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

impl MachineType {
    pub fn offer(&self) -> Offer {
        let gpu = self.accelerators.first();
        Offer {
            instance_type: self.name.clone(),
            family: self.name.split('-').next().unwrap_or_default().to_owned(),
            architecture: if self.architecture == "ARM64" { Architecture::Arm64 } else { Architecture::X86_64 },
            cpus: self.guest_cpus,
            memory_mib: self.memory_mb,
            gpus: gpu.map_or(0, |gpu| gpu.guest_accelerator_count),
            gpu_type: gpu.map(|gpu| gpu.guest_accelerator_type.replace("nvidia-", "").replace("tesla-", "")),
            local_disk_mib: self.bundled_local_ssds.partition_count.saturating_mul(LOCAL_SSD_MIB),
            burstable: self.is_shared_cpu,
            ..Offer::default()
        }
    }
}

/// The sum of its parts, if every one of them has a price.
fn price(offer: &Offer, prices: &Prices) -> Option<Money> {
    let series = match offer.instance_type.split('-').take(2).collect::<Vec<_>>()[..] {
        ["a3", "megagpu"] => "a3plus".to_owned(),
        ["a3", "ultragpu"] => "a3ultra".to_owned(),
        // Its SSDs are larger than all others, and the API does not say by how much.
        ["z3", _] => return None,
        _ => offer.family.clone(),
    };
    let cost = |part, amount: f64| if amount == 0.0 { Some(0.0) } else { Some(prices.get(&part)? * amount) };
    let ssd_gib = f64::from(offer.local_disk_mib) / 1024.0;
    let total = cost(Part::Core(series.clone()), offer.cpus.into())?
        + cost(Part::Memory(series.clone()), f64::from(offer.memory_mib) / 1024.0)?
        + cost(Part::gpu(offer.gpu_type.as_deref().unwrap_or_default()), offer.gpus.into())?
        + cost(Part::LocalSsd(Some(series)), ssd_gib).or_else(|| cost(Part::LocalSsd(None), ssd_gib))?;
    format!("{total:.6}").parse().ok()
}

impl Gce {
    /// Those that any of our zones has.
    pub(super) async fn machine_types(&self) -> Result<Vec<MachineType>, Fault> {
        let by_zone = try_each(&self.launch.common.zones, |zone| {
            all_pages(move |token| async move {
                let request = self.compute.request(Method::GET, &format!("zones/{zone}/machineTypes"));
                let page: Listing<MachineType> =
                    self.compute.api.json(LIST, request.query(&[("pageToken", token)])).await?;
                Ok(Page { items: page.items, next: page.next_page_token })
            })
        });
        let by_name = by_zone.await?.into_iter().flatten().map(|kind| (kind.name.clone(), kind));
        Ok(by_name.collect::<BTreeMap<_, _>>().into_values().collect())
    }

    /// A type whose price cannot be worked out whole is left out: too low a price would break the cap.
    pub(super) async fn priced_offers(&self, with_spot: bool) -> Result<Vec<Offer>, Fault> {
        let url = below(&url_or(&self.settings.billing_endpoint, "https://cloudbilling.googleapis.com"), COMPUTE_SKUS);
        let mut offers: Vec<_> = self.machine_types().await?.iter().map(MachineType::offer).collect();
        let skus = all_pages(async |token| {
            let request = self.compute.api.request(Method::GET, url.clone()).query(&[("pageToken", token)]);
            let mut page: Listing<Sku> = self.compute.api.json(PRICES, request).await?;
            page.items.retain(|sku| sku.service_regions.contains(&self.compute.region));
            Ok(Page { items: page.items, next: page.next_page_token })
        });
        let skus = skus.await?;
        let (on_demand, spot) = (Prices::of(&skus, "OnDemand"), Prices::of(&skus, "Preemptible"));
        for offer in &mut offers {
            (offer.price, offer.spot_price) = (price(offer, &on_demand), price(offer, &spot).filter(|_| with_spot));
        }
        offers.retain(|offer| offer.price.is_some());
        Ok(offers)
    }
}
