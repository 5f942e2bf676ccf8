//! The machine sizes that the subscription may use in our location, and their retail prices.

use std::collections::BTreeMap;
use std::rc::Rc;

use nodetide_planner::Money;
use reqwest::Method;
use serde::Deserialize;

use super::arm::PRICES;
use super::{Azure, errors};
use crate::clouds::api::{Anonymous, Api, Architecture, Fault, Offer, Page, all_pages, below, link_within, url_or};

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
struct Sku {
    resource_type: String,
    name: String,
    family: String,
    capabilities: Vec<Capability>,
    restrictions: Vec<Restriction>,
}

#[derive(Deserialize)]
struct Capability {
    name: String,
    value: String,
}

#[derive(Deserialize)]
struct Restriction {
    r#type: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct PricePage {
    items: Vec<Meter>,
    next_page_link: Option<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Meter {
    arm_sku_name: String,
    sku_name: String,
    product_name: String,
    unit_of_measure: String,
    retail_price: Money,
}

impl Sku {
    fn offer(self) -> Option<Offer> {
        let text = |name| self.capabilities.iter().find(|found| found.name == name).map(|found| found.value.as_str());
        let count = |name| text(name)?.parse::<u32>().ok();
        let (gpus, name) = (count("GPUs").unwrap_or(0), self.name.to_lowercase());
        // The API has no word for the GPU, but newer names do: Standard_NC24ads_A100_v4.
        let gpu_type = name
            .split('_')
            .skip(2)
            .find(|part| part.contains(char::is_numeric) && (part.len() > 2 || !part.starts_with('v')));
        Some(Offer {
            family: self
                .family
                .to_lowercase()
                .trim_start_matches("standard")
                .trim_end_matches("family")
                .replace(' ', ""),
            architecture: if text("CpuArchitectureType") == Some("Arm64") {
                Architecture::Arm64
            } else {
                Architecture::X86_64
            },
            cpus: count("vCPUsAvailable").or(count("vCPUs"))?,
            memory_mib: (text("MemoryGB")?.parse::<f64>().ok()? * 1024.0) as u32,
            gpus,
            gpu_type: gpu_type.filter(|_| gpus > 0).map(str::to_owned),
            local_disk_mib: count("MaxResourceVolumeMB").unwrap_or(0),
            burstable: name.starts_with("standard_b"),
            takes_spot_maximum: true,
            instance_type: self.name.clone(),
            ..Offer::default()
        })
    }
}

impl Meter {
    fn is_for_linux(&self) -> bool {
        let product = self.product_name.replace(' ', "");
        self.unit_of_measure == "1 Hour"
            && !product.contains("Windows")
            && !product.contains("CloudServices")
            && !self.sku_name.contains("Low Priority")
    }
}

impl Azure {
    pub(super) async fn machine_sizes(&self) -> Result<Vec<Offer>, Fault> {
        let mut url = self.arm.in_subscription("Microsoft.Compute/skus", "2021-07-01");
        url.query_pairs_mut().append_pair("$filter", &format!("location eq '{}'", self.settings.location()));
        let is_for_sale = |sku: &Sku| {
            sku.resource_type == "virtualMachines" && sku.restrictions.iter().all(|limit| limit.r#type != "Location")
        };
        Ok(self.arm.all::<Sku>(url).await?.into_iter().filter(is_for_sale).filter_map(Sku::offer).collect())
    }

    pub(super) async fn priced_offers(&self, with_spot: bool) -> Result<Vec<Offer>, Fault> {
        let mut offers = self.machine_sizes().await?;
        let mut dearest = BTreeMap::new();
        for meter in self.meters().await?.into_iter().filter(Meter::is_for_linux) {
            let known: &mut Money =
                dearest.entry((meter.arm_sku_name.to_lowercase(), meter.sku_name.contains("Spot"))).or_default();
            *known = meter.retail_price.max(*known);
        }
        for offer in &mut offers {
            let price = |is_spot| dearest.get(&(offer.instance_type.to_lowercase(), is_spot)).copied();
            (offer.price, offer.spot_price) = (price(false), price(true).filter(|_| with_spot));
        }
        offers.retain(|offer| offer.price > Some(Money::ZERO));
        Ok(offers)
    }

    /// The price list is public, so our token is not sent there.
    async fn meters(&self) -> Result<Vec<Meter>, Fault> {
        let mut first = below(&url_or(&self.settings.prices_endpoint, "https://prices.azure.com"), "api/retail/prices");
        let location = self.settings.location();
        let filter = format!(
            "serviceName eq 'Virtual Machines' and priceType eq 'Consumption' and armRegionName eq '{location}'"
        );
        first.query_pairs_mut().append_pair("$filter", &filter);
        let api = Api::new(&first, &self.launch.common, Rc::new(Anonymous), errors::read)?;
        all_pages(async |link: Option<String>| {
            let url = link.map_or_else(|| Ok(first.clone()), |link| link_within(&first, &link))?;
            let page: PricePage = api.json(PRICES, api.request(Method::GET, url)).await?;
            Ok(Page { items: page.items, next: page.next_page_link })
        })
        .await
    }
}
