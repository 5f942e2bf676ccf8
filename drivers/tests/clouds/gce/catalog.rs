//! What the fake sells. The prices are made up, to add up easily.

use serde_json::{Value, json};

pub fn machine_types() -> Vec<Value> {
    vec![
        json!({ "name": "n2-standard-2", "guestCpus": 2, "memoryMb": 8192, "architecture": "X86_64" }),
        json!({ "name": "e2-micro", "guestCpus": 2, "memoryMb": 1024, "isSharedCpu": true }),
        json!({ "name": "n1-standard-4", "guestCpus": 4, "memoryMb": 15_360 }),
        json!({ "name": "n4-standard-2", "guestCpus": 2, "memoryMb": 8192 }),
        json!({ "name": "m4-ultramem-224", "guestCpus": 224, "memoryMb": 6_094_848 }),
        json!({ "name": "t2a-standard-1", "guestCpus": 1, "memoryMb": 4096, "architecture": "ARM64" }),
        json!({
            "name": "a2-ultragpu-1g", "guestCpus": 12, "memoryMb": 174_080, "bundledLocalSsds": { "partitionCount": 1 },
            "accelerators": [{ "guestAcceleratorType": "nvidia-a100-80gb", "guestAcceleratorCount": 1 }],
        }),
        json!({
            "name": "a2-highgpu-1g", "guestCpus": 12, "memoryMb": 87_040,
            "accelerators": [{ "guestAcceleratorType": "nvidia-tesla-a100", "guestAcceleratorCount": 1 }],
        }),
    ]
}

/// The plain A100 has no price here.
pub fn skus() -> Vec<Value> {
    let sku = |(description, unit, thousandths): (&str, &str, u64)| {
        let price = json!({ "units": (thousandths / 1000).to_string(), "nanos": thousandths % 1000 * 1_000_000 });
        json!({
            "description": description,
            "category": { "usageType": if description.contains("Spot") { "Preemptible" } else { "OnDemand" } },
            "serviceRegions": [if description.ends_with("Americas") { "us-east1" } else { "europe-west4" }],
            "pricingInfo": [{ "pricingExpression": { "usageUnit": unit, "tieredRates": [{ "unitPrice": price }] } }],
        })
    };
    let all = [
        ("N2 Instance Core running in Netherlands", "h", 30),
        ("N2 Instance Ram running in Netherlands", "GiBy.h", 4),
        ("N2 Instance Core running in Americas", "h", 900),
        ("N2 Custom Instance Core running in Netherlands", "h", 900),
        ("Spot Preemptible N2 Instance Core running in Netherlands", "h", 10),
        ("Spot Preemptible N2 Instance Ram running in Netherlands", "GiBy.h", 1),
        ("M4 Instance Core running in Netherlands", "h", 20),
        ("M4 Instance Ram running in Netherlands", "GiBy.h", 3),
        ("E2 Instance Core running in Netherlands", "h", 20),
        ("E2 Instance Ram running in Netherlands", "GiBy.h", 3),
        ("T2A Arm Instance Core running in Netherlands", "h", 20),
        ("T2A Arm Instance Ram running in Netherlands", "GiBy.h", 3),
        ("A2 Instance Core running in Netherlands", "h", 30),
        ("A2 Instance Ram running in Netherlands", "GiBy.h", 4),
        ("Nvidia Tesla A100 80GB GPU running in Netherlands", "h", 4000),
        ("SSD backed Local Storage in Netherlands", "GiBy.mo", 73),
    ];
    all.map(sku).into()
}
