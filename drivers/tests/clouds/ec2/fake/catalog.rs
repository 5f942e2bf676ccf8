//! Instance types and their prices. The figures are invented.

use serde_json::{Value, json};

use super::{Error, Form};

const GPU: &str = "<gpuInfo><gpus><item><name>A10G</name><count>1</count></item></gpus></gpuInfo>\
    <instanceStorageInfo><totalSizeInGB>250</totalSizeInGB></instanceStorageInfo>";
const BURSTABLE: &str = "<burstablePerformanceSupported>true</burstablePerformanceSupported>";

const FRACTION: &str =
    "<gpuInfo><gpus><item><name>L4</name><count>0</count><logicalGpuCount>1</logicalGpuCount></item></gpus></gpuInfo>";
const TWO_CARDS: &str = "<networkInfo><efaInfo><maximumEfaInterfaces>2</maximumEfaInterfaces></efaInfo><networkCards>\
    <item><networkCardIndex>0</networkCardIndex><maximumNetworkInterfaces>8</maximumNetworkInterfaces></item>\
    <item><networkCardIndex>1</networkCardIndex><maximumNetworkInterfaces>8</maximumNetworkInterfaces></item>\
    </networkCards></networkInfo>";

/// Name, CPUs, GiB, architecture, price, and more XML. Those at no price stay out of catalogs.
const TYPES: [(&str, u32, u32, &str, f64, &str); 9] = [
    ("m7i.large", 2, 8, "x86_64", 0.1, ""),
    ("m7i.2xlarge", 8, 32, "x86_64", 0.4, ""),
    ("m7g.large", 2, 8, "arm64", 0.08, ""),
    ("t3.small", 2, 2, "x86_64", 0.02, BURSTABLE),
    ("g5.xlarge", 4, 16, "x86_64", 1.0, GPU),
    ("g6f.large", 2, 8, "x86_64", 0.0, FRACTION),
    ("c6in.32xlarge", 128, 256, "x86_64", 0.0, TWO_CARDS),
    ("mac2.metal", 8, 16, "arm64_mac", 0.65, ""),
    ("elsewhere.large", 2, 8, "x86_64", 0.1, ""),
];

pub fn describe(form: &Form) -> Result<(&'static str, Vec<String>), Error> {
    let asked = form.filters().remove("instance-type").unwrap_or_else(|| form.list("InstanceType"));
    let types = TYPES.into_iter().filter(|known| asked.is_empty() || asked.contains(&known.0));
    let item = |name, rest: String| format!("<item><instanceType>{name}</instanceType>{rest}</item>");
    let zone = |letter: &str| format!("<availabilityZone>eu-west-1{letter}</availabilityZone>");
    Ok(match form.get("Action") {
        "DescribeInstanceTypes" => {
            let described = types.map(|(name, cpus, gibibytes, architecture, _, more)| {
                let cpus = format!(
                    "<vCpuInfo><defaultVCpus>{cpus}</defaultVCpus><defaultCores>{}</defaultCores>\
                     <validThreadsPerCore><item>1</item><item>2</item></validThreadsPerCore></vCpuInfo>",
                    cpus / 2
                );
                let memory = format!("<memoryInfo><sizeInMiB>{}</sizeInMiB></memoryInfo>", gibibytes * 1024);
                let runs = format!("<supportedArchitectures><item>{architecture}</item></supportedArchitectures>");
                item(name, format!("{cpus}{memory}<processorInfo>{runs}</processorInfo>{more}"))
            });
            ("instanceTypeSet", described.collect())
        }
        "DescribeInstanceTypeOfferings" => {
            let sold = types.filter(|known| !known.0.starts_with("elsewhere"));
            let places = &form.filters().remove("location").unwrap_or(vec!["eu-west-1"]);
            let rows = sold.flat_map(|(name, ..)| {
                let places = places.iter().filter(move |place| (name, **place) != ("g6f.large", "eu-west-1a"));
                places.map(move |place| item(name, format!("<location>{place}</location>")))
            });
            ("instanceTypeOfferingSet", rows.collect())
        }
        "DescribeSpotPriceHistory" => {
            let rows = types.flat_map(|(name, _, _, _, price, _)| {
                let row = |(letter, part): (_, f64)| {
                    item(name, format!("{}<spotPrice>{:.6}</spotPrice>", zone(letter), price * part))
                };
                [("a", 0.3), ("b", 0.4), ("c", 0.9)].map(row)
            });
            ("spotPriceHistorySet", rows.collect())
        }
        "DescribeSubnets" => {
            let subnet = |id: &str| {
                let letter = id.strip_prefix("subnet-").filter(|letter| letter.len() == 1);
                letter
                    .map(|letter| format!("<item><subnetId>{id}</subnetId>{}</item>", zone(letter)))
                    .ok_or((400, "InvalidSubnetID.NotFound"))
            };
            ("subnetSet", form.list("SubnetId").into_iter().map(subnet).collect::<Result<_, _>>()?)
        }
        _ => return Err((400, "InvalidAction")),
    })
}

/// The Pricing API's `GetProducts`, a type a page, each with a row at no price as well.
pub fn products(body: &str) -> String {
    let request: Value = serde_json::from_str(body).unwrap();
    let place: usize = request["NextToken"].as_str().map_or(0, |token| token.parse().unwrap());
    let (name, _, _, _, price, _) = TYPES[place];
    let product = |price: f64| {
        let term =
            json!({ "priceDimensions": { "d": { "unit": "Hrs", "pricePerUnit": { "USD": format!("{price:.10}") } } } });
        json!({ "product": { "attributes": { "instanceType": name } }, "terms": { "OnDemand": { "t": term } } })
            .to_string()
    };
    let next = (place + 1 < TYPES.len()).then(|| (place + 1).to_string());
    json!({ "PriceList": [product(price), product(0.0)], "NextToken": next }).to_string()
}

/// Service Quotas' `GetServiceQuota`: 64 vCPUs of every class.
pub fn quota(body: &str) -> String {
    let request: Value = serde_json::from_str(body).unwrap();
    json!({ "Quota": { "QuotaCode": request["QuotaCode"], "Value": 64.0 } }).to_string()
}
