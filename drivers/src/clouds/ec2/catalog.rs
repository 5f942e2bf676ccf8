//! The instance types sold in our zones, with their prices for Linux.

use nodetide_planner::{Money, Name};
use rustc_hash::{FxHashMap, FxHashSet};
use serde::Deserialize;
use serde_json::{Value, json};

use super::driver::Ec2;
use super::model::{Gpu, InstanceType};
use super::query::{DESCRIBE, Query};
use crate::clouds::api::{Architecture, CatalogEntry, Fault, LaunchSpec, Page, all_pages, without_nulls};

/// One of the few that serve the prices of all.
const PRICING_REGION: &str = "us-east-1";

type Prices = FxHashMap<String, Money>;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Subnet {
    subnet_id: Name,
    availability_zone: Name,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Offering {
    location: Name,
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

/// Where each type is sold.
pub struct Offerings {
    /// The config's subnets or zones, each with its availability zone.
    places: Vec<(Name, Name)>,
    zones_of_type: FxHashMap<String, FxHashSet<Name>>,
}

impl Offerings {
    pub fn zones(&self) -> Vec<Name> {
        self.places.iter().map(|(_, zone)| zone.clone()).collect()
    }

    /// `None` for a type that is sold in none of our zones, and for Macs, which need a host of their own.
    pub fn entry(&self, kind: &InstanceType, spec: &LaunchSpec<'_>) -> Option<CatalogEntry> {
        let sold_in = self.zones_of_type.get(&kind.instance_type)?;
        let missing = self.places.iter().filter(|(_, zone)| !sold_in.contains(zone));
        let gpus = || kind.gpu_info.iter().flat_map(|info| &info.gpus.item);
        let local_bytes = kind.instance_storage_info.as_ref().map_or(0, |it| it.gb.saturating_mul(bytesize::GB));
        let cpus = &kind.v_cpu_info;
        Some(CatalogEntry {
            instance_type: kind.instance_type.clone(),
            family: kind.instance_type.split('.').next()?.to_owned(),
            architecture: kind
                .processor_info
                .supported_architectures
                .item
                .iter()
                .find_map(|it| Architecture::named(it))?,
            cpus: cpus.cores_without_smt().filter(|_| spec.is_smt_off()).unwrap_or(cpus.default_v_cpus),
            memory_mib: kind.memory_info.mib,
            gpus: gpus().map(Gpu::count).fold(0, u32::saturating_add),
            gpu_type: gpus().find(|gpu| gpu.count() > 0).map(Gpu::kind),
            local_disk_mib: (local_bytes / bytesize::MIB).try_into().unwrap_or(u32::MAX),
            burstable: kind.burstable_performance_supported,
            takes_spot_maximum: true,
            missing_zones: missing.map(|(place, _)| place.clone()).collect(),
            ..CatalogEntry::default()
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
    pub(super) async fn priced_types(&self, with_spot: bool) -> Result<Vec<CatalogEntry>, Fault> {
        let offerings = self.offerings().await?;
        let types = self.pages::<InstanceType>(DESCRIBE, Query::new("DescribeInstanceTypes").with("MaxResults", 100));
        let spot = async {
            if with_spot { self.spot_price_history(&offerings.zones(), &[]).await } else { Ok(Prices::default()) }
        };
        let (types, prices, spot) = tokio::try_join!(types, self.on_demand_prices(), spot)?;
        let priced = types.iter().filter_map(|kind| {
            let entry = offerings.entry(kind, &self.launch.spec_of_type(&kind.instance_type))?;
            let (price, spot_price) = (*prices.get(&entry.instance_type)?, spot.get(&entry.instance_type).copied());
            Some(CatalogEntry { price: Some(price), spot_price, ..entry })
        });
        Ok(priced.collect())
    }

    /// The config's subnets or zones, each with its availability zone.
    pub(super) async fn places(&self) -> Result<Vec<(Name, Name)>, Fault> {
        if self.own.subnets.is_empty() {
            return Ok(self.launch.common.zones.iter().map(|zone| (zone.clone(), zone.clone())).collect());
        }
        let subnets = self.pages::<Subnet>(DESCRIBE, Query::new("DescribeSubnets").list("SubnetId", &self.own.subnets));
        Ok(subnets.await?.into_iter().map(|subnet| (subnet.subnet_id, subnet.availability_zone)).collect())
    }

    pub(super) async fn offerings(&self) -> Result<Offerings, Fault> {
        let mut offerings = Offerings { places: self.places().await?, zones_of_type: FxHashMap::default() };
        let mut query = Query::new("DescribeInstanceTypeOfferings").with("MaxResults", 1000);
        if !offerings.places.is_empty() {
            query = query.with("LocationType", "availability-zone").filter("location", offerings.zones());
        }
        for Offering { location, instance_type } in self.pages(DESCRIBE, query).await? {
            offerings.zones_of_type.entry(instance_type).or_default().insert(location);
        }
        Ok(offerings)
    }

    /// In the dearest of `zones`. An empty list stands for all zones, or all types.
    pub(super) async fn spot_price_history(&self, zones: &[Name], types: &[&str]) -> Result<Prices, Fault> {
        let query = Query::new("DescribeSpotPriceHistory")
            .with("StartTime", format_args!("{:.0}", jiff::Timestamp::now()))
            .list("InstanceType", types)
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
        let key = self.own.pricing_endpoint.as_ref();
        let service = &self.json_service(("pricing", PRICING_REGION), key, "AWS_ENDPOINT_URL_PRICING", default)?;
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
            let body = without_nulls(json!({ "ServiceCode": "AmazonEC2", "Filters": filters, "NextToken": token }));
            let Products { price_list, next_token } = service.call("AWSPriceListService.GetProducts", &body).await?;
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
