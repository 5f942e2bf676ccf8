//! The instance types sold in our zones, with their prices for Linux.

use std::collections::BTreeMap;
use std::rc::Rc;

use nodetide_planner::{Money, Name};
use reqwest::Method;
use rustc_hash::{FxHashMap, FxHashSet};
use serde::Deserialize;
use serde_json::{Value, json};

use super::model::InstanceType;
use super::query::{DESCRIBE, PRICING, Query};
use super::signing::Signer;
use super::{Ec2, errors, settings};
use crate::clouds::api::{Api, Architecture, Fault, Offer, Page, all_pages};

/// One of the few that serve the prices of all.
const PRICING_REGION: &str = "us-east-1";

type Prices = FxHashMap<String, Money>;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Subnet {
    availability_zone: Name,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Offering {
    instance_type: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct SpotPrice {
    instance_type: String,
    availability_zone: Name,
    spot_price: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Products {
    /// Each is JSON again.
    price_list: Vec<String>,
    next_token: Option<String>,
}

impl InstanceType {
    pub fn gpus(&self) -> u32 {
        self.gpu_info.iter().flat_map(|info| &info.gpus.item).map(|gpu| gpu.count).fold(0, u32::saturating_add)
    }

    /// `None` for Macs, which need a host of their own.
    fn offer(self) -> Option<Offer> {
        let known = [("x86_64", Architecture::X86_64), ("arm64", Architecture::Arm64)];
        let supported = &self.processor_info.supported_architectures.item;
        let (_, architecture) = known.into_iter().find(|(word, _)| supported.iter().any(|own| own == word))?;
        let gpu = self.gpu_info.as_ref().and_then(|info| info.gpus.item.iter().find(|gpu| gpu.count > 0));
        let local_bytes =
            self.instance_storage_info.as_ref().map_or(0, |storage| storage.gb.saturating_mul(bytesize::GB));
        Some(Offer {
            family: self.instance_type.split('.').next()?.to_owned(),
            architecture,
            cpus: self.v_cpu_info.default_v_cpus,
            memory_mib: self.memory_info.mib,
            gpus: self.gpus(),
            gpu_type: gpu.map(|gpu| gpu.name.to_lowercase().replace(' ', "-")),
            local_disk_mib: (local_bytes / bytesize::MIB).try_into().unwrap_or(u32::MAX),
            burstable: self.burstable_performance_supported,
            takes_spot_maximum: true,
            instance_type: self.instance_type,
            ..Offer::default()
        })
    }
}

fn keep_dearest(prices: &mut Prices, instance_type: String, price: Money) {
    let kept = prices.entry(instance_type).or_default();
    *kept = price.max(*kept);
}

/// Rows at no price are reservations' and placeholders'.
fn hourly_price(product: &Value) -> Option<(String, Money)> {
    let terms = product["terms"]["OnDemand"].as_object()?.values();
    let dimensions = terms.filter_map(|term| term["priceDimensions"].as_object()).flat_map(|all| all.values());
    let prices = dimensions.filter_map(|dimension| dimension["pricePerUnit"]["USD"].as_str()?.parse::<Money>().ok());
    let price = prices.max().filter(|&price| price > Money::ZERO)?;
    Some((product["product"]["attributes"]["instanceType"].as_str()?.to_owned(), price))
}

impl Ec2 {
    pub(super) async fn priced_types(&self, with_spot: bool) -> Result<Vec<Offer>, Fault> {
        let zones =
            if self.own.subnets.is_empty() { self.launch.common.zones.clone() } else { self.subnet_zones().await? };
        let types = self.pages::<InstanceType>(DESCRIBE, Query::new("DescribeInstanceTypes").with("MaxResults", 100));
        let spot = async { if with_spot { self.spot_prices(&zones).await } else { Ok(Prices::default()) } };
        let (types, sold, prices, spot) = tokio::try_join!(types, self.sold_in(&zones), self.on_demand_prices(), spot)?;
        let offers = types.into_iter().filter(|it| sold.contains(&it.instance_type)).filter_map(InstanceType::offer);
        let priced = offers.filter_map(|offer| {
            let (price, spot_price) = (*prices.get(&offer.instance_type)?, spot.get(&offer.instance_type).copied());
            Some(Offer { price: Some(price), spot_price, ..offer })
        });
        Ok(priced.collect())
    }

    pub(super) async fn subnet_zones(&self) -> Result<Vec<Name>, Fault> {
        let subnets = self.pages::<Subnet>(DESCRIBE, Query::new("DescribeSubnets").list("SubnetId", &self.own.subnets));
        Ok(subnets.await?.into_iter().map(|subnet| subnet.availability_zone).collect())
    }

    async fn sold_in(&self, zones: &[Name]) -> Result<FxHashSet<String>, Fault> {
        let mut query = Query::new("DescribeInstanceTypeOfferings").with("MaxResults", 1000);
        if !zones.is_empty() {
            query = query.with("LocationType", "availability-zone").filter("location", zones);
        }
        Ok(self.pages::<Offering>(DESCRIBE, query).await?.into_iter().map(|offering| offering.instance_type).collect())
    }

    async fn spot_prices(&self, zones: &[Name]) -> Result<Prices, Fault> {
        let query = Query::new("DescribeSpotPriceHistory")
            .with("StartTime", format_args!("{:.0}", jiff::Timestamp::now()))
            .with("ProductDescription.1", "Linux/UNIX")
            .with("MaxResults", 1000);
        let mut prices = Prices::default();
        for row in self.pages::<SpotPrice>(DESCRIBE, query).await? {
            if zones.is_empty() || zones.contains(&row.availability_zone) {
                keep_dearest(&mut prices, row.instance_type, row.spot_price.parse().map_err(Fault::unknown)?);
            }
        }
        Ok(prices)
    }

    async fn on_demand_prices(&self) -> Result<Prices, Fault> {
        let default = format!("https://api.pricing.{PRICING_REGION}.amazonaws.com/");
        // An overridden EC2 may be a stand-in, whose keys are not for AWS.
        let given = self.own.pricing_endpoint.as_ref().or(self
            .launch
            .common
            .endpoint
            .as_ref()
            .filter(|url| url.scheme() == "http"));
        let endpoint = &settings::endpoint(given, "AWS_ENDPOINT_URL_PRICING", default)?;
        let signer = Rc::new(Signer::new(&self.own, &self.launch, "pricing", PRICING_REGION));
        let api = &Api::new(endpoint, &self.launch.common, signer, errors::read)?;
        let wanted = [
            ("regionCode", self.own.region.as_str()),
            ("operatingSystem", "Linux"),
            ("tenancy", "Shared"),
            ("preInstalledSw", "NA"),
            ("capacitystatus", "Used"),
            ("marketoption", "OnDemand"),
        ];
        let filters = &wanted.map(|(field, value)| json!({ "Type": "TERM_MATCH", "Field": field, "Value": value }));
        let page = |token: Option<String>| async move {
            let mut body = BTreeMap::from([("ServiceCode", json!("AmazonEC2")), ("Filters", json!(filters))]);
            body.extend(token.map(|token| ("NextToken", token.into())));
            let request = (api.request(Method::POST, endpoint.clone()))
                .header("content-type", "application/x-amz-json-1.1")
                .header("x-amz-target", "AWSPriceListService.GetProducts");
            let Products { price_list, next_token } = api.json(PRICING, request.json(&body)).await?;
            let products = price_list.iter().map(|text| serde_json::from_str(text).map_err(Fault::unknown));
            let products = products.collect::<Result<Vec<Value>, _>>()?;
            Ok(Page { items: products.iter().filter_map(hourly_price).collect(), next: next_token })
        };
        let mut prices = Prices::default();
        for (instance_type, price) in all_pages(page).await? {
            keep_dearest(&mut prices, instance_type, price);
        }
        Ok(prices)
    }
}
