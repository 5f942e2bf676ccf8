//! What the fake sells. The prices are made up.

use serde_json::{Value, json};

pub fn skus() -> Vec<Value> {
    let sku = |name: &str, family: &str, capabilities: &str, restriction: Option<&str>| {
        let pairs = capabilities.split(' ').map(|pair| pair.split_once('=').unwrap());
        json!({
            "resourceType": "virtualMachines", "name": name, "family": family,
            "capabilities": pairs.map(|(name, value)| json!({ "name": name, "value": value })).collect::<Value>(),
            "restrictions": restriction.iter().map(|kind| json!({ "type": kind })).collect::<Value>(),
        })
    };
    vec![
        json!({ "resourceType": "disks", "name": "Premium_LRS" }),
        sku("Standard_D2s_v5", "standardDSv5Family", "vCPUs=2 MemoryGB=8", Some("Zone")),
        sku("Standard_B2pts_v2", "standardBpsv2Family", "vCPUs=2 MemoryGB=0.5 CpuArchitectureType=Arm64", None),
        sku(
            "Standard_NC24ads_A100_v4",
            "StandardNCADSA100v4Family",
            "vCPUs=24 MemoryGB=220 GPUs=1 MaxResourceVolumeMB=65536",
            None,
        ),
        sku("Standard_E4-2s_v5", "standardESv5Family", "vCPUs=4 vCPUsAvailable=2 MemoryGB=32", None),
        sku("Standard_M8ms", "standardMSFamily", "vCPUs=8 MemoryGB=218.75", Some("Location")),
        sku("Standard_F2", "standardFFamily", "vCPUs=2 MemoryGB=4", None),
    ]
}

/// `Standard_F2` has none.
pub fn meters() -> Vec<Value> {
    let meter = |(size, variant, product, price): (&str, &str, &str, f64)| {
        json!({
            "armSkuName": format!("Standard_{size}"), "skuName": format!("{size}{variant}"), "unitOfMeasure": "1 Hour",
            "productName": format!("Virtual Machines Series{product}"), "retailPrice": price,
        })
    };
    let all = [
        ("D2s_v5", "", "", 0.115),
        ("D2s_v5", "", " Windows", 0.207),
        ("D2s_v5", " Low Priority", "", 0.5),
        ("D2s_v5", " Spot", "", 0.021_251),
        ("B2pts_v2", "", "", 0.0096),
        ("NC24ads_A100_v4", "", "", 4.775),
        ("E4-2s_v5", "", "", 0.304),
        ("M8ms", "", "", 2.0),
    ];
    all.map(meter).into()
}
