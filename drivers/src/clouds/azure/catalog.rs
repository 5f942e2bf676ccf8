//! The retail prices of the machine sizes.

use std::collections::BTreeMap;
use std::rc::Rc;
use std::time::Duration;

use nodetide_planner::Money;
use nodetide_pool::RefusalKind;
use reqwest::{Method, Url};
use serde::Deserialize;

use super::arm::PRICES;
use super::driver::Azure;
use super::errors;
use crate::clouds::api::{Anonymous, Api, CatalogEntry, Fault, Page, all_pages, below, link_within, url_or};

/// The price list throttles readily, and one page that fails would void all the others.
const TRIES_FOR_A_PAGE: u32 = 4;
const USUAL_THROTTLING: Duration = Duration::from_secs(20);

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

impl Meter {
    fn is_for_linux(&self) -> bool {
        let product = self.product_name.replace(' ', "");
        self.unit_of_measure == "1 Hour"
            && !product.contains("Windows")
            && !product.contains("CloudServices")
            && !self.sku_name.contains("Low Priority")
    }
}

async fn price_page(api: &Api, url: Url) -> Result<PricePage, Fault> {
    let read = || api.json(PRICES, api.request(Method::GET, url.clone()));
    for _ in 1..TRIES_FOR_A_PAGE {
        match read().await {
            Err(fault) if fault.refusal == Some(RefusalKind::Throttled) => {
                tokio::time::sleep(fault.retry_after.unwrap_or(USUAL_THROTTLING)).await;
            }
            other => return other,
        }
    }
    read().await
}

impl Azure {
    pub(super) async fn priced_types(&self, with_spot: bool) -> Result<Vec<CatalogEntry>, Fault> {
        let (skus, mut images) = (self.skus().await?, BTreeMap::new());
        for given in self.launch.images() {
            images.extend(self.image(given).await.map(|image| (given, image)));
        }
        let mut dearest = BTreeMap::new();
        for meter in self.meters().await?.into_iter().filter(Meter::is_for_linux) {
            let known: &mut Money =
                dearest.entry((meter.arm_sku_name.to_lowercase(), meter.sku_name.contains("Spot"))).or_default();
            *known = meter.retail_price.max(*known);
        }
        let priced = skus.iter().filter_map(|(name, sku)| {
            let spec = self.launch.spec_of_type(&sku.name);
            let entry = sku.entry(&spec, images.get(spec.image()).map(Rc::as_ref), &self.launch.common.zones)?;
            let price = |is_spot| dearest.get(&(name.clone(), is_spot)).copied().filter(|&price| price > Money::ZERO);
            Some(CatalogEntry { price: Some(price(false)?), spot_price: price(true).filter(|_| with_spot), ..entry })
        });
        Ok(priced.collect())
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
            let page = price_page(&api, url).await?;
            Ok(Page { items: page.items, next: page.next_page_link })
        })
        .await
    }
}
