//! Instance types and their prices. The figures are invented.

use serde_json::{Value, json};

use super::{Error, Form};

const GPU: &str = "<gpuInfo><gpus><item><name>A10G</name><count>1</count></item></gpus></gpuInfo>\
    <instanceStorageInfo><totalSizeInGB>250</totalSizeInGB></instanceStorageInfo>";
const BURSTABLE: &str = "<burstablePerformanceSupported>true</burstablePerformanceSupported>";

/// Name, CPUs, GiB, architecture, price, and more XML.
const TYPES: [(&str, u32, u32, &str, f64, &str); 7] = [
    ("m7i.large", 2, 8, "x86_64", 0.1, ""),
    ("m7i.2xlarge", 8, 32, "x86_64", 0.4, ""),
    ("m7g.large", 2, 8, "arm64", 0.08, ""),
    ("t3.small", 2, 2, "x86_64", 0.02, BURSTABLE),
    ("g5.xlarge", 4, 16, "x86_64", 1.0, GPU),
    ("mac2.metal", 8, 16, "arm64_mac", 0.65, ""),
    ("elsewhere.large", 2, 8, "x86_64", 0.1, ""),
];

pub fn describe(form: &Form) -> Result<(&'static str, Vec<String>), Error> {
    let asked = form.list("InstanceType");
    if asked.iter().any(|name| TYPES.iter().all(|known| known.0 != *name)) {
        return Err((400, "InvalidInstanceType"));
    }
    let types = TYPES.into_iter().filter(|known| asked.is_empty() || asked.contains(&known.0));
    let item = |name, rest: String| format!("<item><instanceType>{name}</instanceType>{rest}</item>");
    let zone = |letter: &str| format!("<availabilityZone>eu-west-1{letter}</availabilityZone>");
    Ok(match form.get("Action") {
        "DescribeInstanceTypes" => {
            let described = types.map(|(name, cpus, gibibytes, architecture, _, more)| {
                let cpus = format!("<vCpuInfo><defaultVCpus>{cpus}</defaultVCpus></vCpuInfo>");
                let memory = format!("<memoryInfo><sizeInMiB>{}</sizeInMiB></memoryInfo>", gibibytes * 1024);
                let runs = format!("<supportedArchitectures><item>{architecture}</item></supportedArchitectures>");
                item(name, format!("{cpus}{memory}<processorInfo>{runs}</processorInfo>{more}"))
            });
            ("instanceTypeSet", described.collect())
        }
        "DescribeInstanceTypeOfferings" => {
            let sold = types.filter(|known| !known.0.starts_with("elsewhere"));
            ("instanceTypeOfferingSet", sold.map(|known| item(known.0, String::new())).collect())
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
                letter.map(|letter| format!("<item>{}</item>", zone(letter))).ok_or((400, "InvalidSubnetID.NotFound"))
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
