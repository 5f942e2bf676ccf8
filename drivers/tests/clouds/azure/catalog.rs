//! What the fake sells. The prices are made up.

use serde_json::{Value, json};

pub fn skus() -> Vec<Value> {
    let sku = |name: &str, family: &str, capabilities: &str, restriction: Option<&str>| {
        let pairs = capabilities.split(' ').map(|pair| pair.split_once('=').unwrap());
        json!({
            "resourceType": "virtualMachines", "name": name, "family": family,
            "capabilities": pairs.map(|(name, value)| json!({ "name": name, "value": value })).collect::<Value>(),
            "restrictions": restriction.iter().map(|kind| json!({ "type": kind, "restrictionInfo": { "zones": ["1"] } })).collect::<Value>(),
            "locationInfo": [{ "location": "westeurope", "zones": ["1", "2", "3"] }],
        })
    };
    vec![
        json!({ "resourceType": "disks", "name": "Premium_LRS" }),
        sku(
            "Standard_D2s_v5",
            "standardDSv5Family",
            "vCPUs=2 MemoryGB=8 vCPUsPerCore=2 PremiumIO=True AcceleratedNetworkingEnabled=True EncryptionAtHostSupported=True",
            None,
        ),
        sku("Standard_B2pts_v2", "standardBpsv2Family", "vCPUs=2 MemoryGB=0.5 CpuArchitectureType=Arm64", None),
        sku(
            "Standard_NC24ads_A100_v4",
            "StandardNCADSA100v4Family",
            "vCPUs=24 MemoryGB=220 GPUs=1 MaxResourceVolumeMB=65536",
            None,
        ),
        sku("Standard_E4-2s_v5", "standardESv5Family", "vCPUs=4 vCPUsAvailable=2 MemoryGB=32", Some("Zone")),
        sku("Standard_M8ms", "standardMSFamily", "vCPUs=8 MemoryGB=218.75", Some("Location")),
        sku("Standard_F2", "standardFFamily", "vCPUs=2 MemoryGB=4 HyperVGenerations=V1", None),
        sku(
            "Standard_D2ds_v6",
            "StandardDdsv6Family",
            "vCPUs=2 MemoryGB=8 DiskControllerTypes=NVMe MaxResourceVolumeMB=0 NvmeDiskSizeInMiB=112640",
            None,
        ),
        sku("Standard_DC2as_v5", "standardDCASv5Family", "vCPUs=2 MemoryGB=8 ConfidentialComputingType=SNP", None),
        sku(
            "Standard_ND96isr_H100_v5",
            "standardNDSH100v5Family",
            "vCPUs=96 MemoryGB=1900 GPUs=12 RdmaEnabled=True",
            None,
        ),
        sku("Standard_ND96asr_v4", "Standard NDASv4_A100 Family", "vCPUs=96 MemoryGB=900 GPUs=8", None),
        sku("Standard_NV6ads_A10_v5", "StandardNVADSA10v5Family", "vCPUs=6 MemoryGB=55 GPUs=1", None),
    ]
}

pub fn usages() -> Vec<Value> {
    let usage =
        |(name, limit)| json!({ "name": { "value": name }, "unit": "Count", "currentValue": 0, "limit": limit });
    [("cores", 100), ("lowPriorityCores", 10), ("standardNDSH100v5Family", 0)].map(usage).into()
}

/// `Standard_F2` and the confidential size have none.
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
        ("D2ds_v6", "", "", 0.15),
        ("ND96isr_H100_v5", "", "", 98.0),
        ("ND96asr_v4", "", "", 27.0),
        ("NV6ads_A10_v5", "", "", 0.5),
        ("M8ms", "", "", 2.0),
    ];
    all.map(meter).into()
}
