//! Google prices cores, memory, GPUs and SSDs apart, and says which is which only in a description.

use std::collections::BTreeMap;

use serde::Deserialize;

use crate::clouds::api::HOURS_A_MONTH;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Sku {
    description: String,
    category: Category,
    #[serde(default)]
    pub service_regions: Vec<String>,
    #[serde(default)]
    pricing_info: Vec<Pricing>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Category {
    #[serde(default)]
    usage_type: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Pricing {
    pricing_expression: Expression,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Expression {
    usage_unit: String,
    #[serde(default)]
    tiered_rates: Vec<Tier>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Tier {
    unit_price: Amount,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Amount {
    units: Option<String>,
    nanos: u32,
}

/// With the series that it is for, such as `n2`.
#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Part {
    Core(String),
    Memory(String),
    LocalSsd(Option<String>),
    /// One GPU with its share of the cores, memory and SSDs.
    Slice(String),
    /// The telling words of its name, sorted: the two APIs order them differently.
    Gpu(Vec<String>),
}

impl Part {
    pub fn gpu(name: &str) -> Self {
        let words = name.split([' ', '-']).filter(|word| !["nvidia", "tesla", "gpu", "pro", "96gb"].contains(word));
        let mut words: Vec<_> = words.map(str::to_owned).collect();
        words.sort();
        Self::Gpu(words)
    }

    /// Custom, sole-tenant and reserved machines have more words, and so match nothing.
    fn described(description: &str) -> Option<Self> {
        let text = description.to_lowercase().replace("spot preemptible ", "").replace(" attached to vms", "");
        let text = text.split(" in ").next()?.trim_end_matches(" running");
        let words: Vec<_> =
            text.split(' ').filter(|word| !["instance", "amd", "arm", "predefined"].contains(word)).collect();
        let (series, part) = match words[..] {
            ["ssd", "backed", "local", "storage"] => return Some(Self::LocalSsd(None)),
            [series, "local", "ssd"] => return Some(Self::LocalSsd(Some(series.to_owned()))),
            [series, "nvidia", _, "(1", "gpu", "slice)"] => return Some(Self::Slice(series.to_owned())),
            [.., "gpu"] | ["rtx", ..] => return Some(Self::gpu(text)),
            ["compute", "optimized", part] => ("c2", part),
            ["memory-optimized", part] => ("m1", part),
            [series, "memory-optimized", part] | [series, part] => (series, part),
            _ => return None,
        };
        match part {
            "core" => Some(Self::Core(series.to_owned())),
            "ram" => Some(Self::Memory(series.to_owned())),
            _ => None,
        }
    }
}

impl Sku {
    /// Of one core, GiB or GPU, in the dearest tier.
    fn hourly(&self) -> Option<f64> {
        let Expression { usage_unit, tiered_rates } = &self.pricing_info.last()?.pricing_expression;
        let amount = |Amount { units, nanos }: &Amount| {
            Some(units.as_deref().map_or(Ok(0.0), str::parse::<f64>).ok()? + f64::from(*nanos) / 1e9)
        };
        let dearest = tiered_rates.iter().filter_map(|tier| amount(&tier.unit_price)).reduce(f64::max)?;
        match usage_unit.as_str() {
            "h" | "GiBy.h" => Some(dearest),
            "GBy.h" => Some(dearest * f64::from(1 << 30) / 1e9),
            "GiBy.mo" => Some(dearest / f64::from(HOURS_A_MONTH)),
            _ => None,
        }
    }
}

pub struct Prices(BTreeMap<Part, f64>);

impl Prices {
    /// Where several describe one part, the dearest counts.
    pub fn of(skus: &[Sku], usage_type: &str) -> Self {
        let mut prices = BTreeMap::new();
        for sku in skus.iter().filter(|sku| sku.category.usage_type == usage_type) {
            if let Some((part, price)) = Part::described(&sku.description).zip(sku.hourly()) {
                prices.entry(part).and_modify(|known| *known = price.max(*known)).or_insert(price);
            }
        }
        Self(prices)
    }

    pub fn get(&self, part: &Part) -> Option<f64> {
        self.0.get(part).copied()
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn descriptions_name_their_parts() {
        for (description, part) in [
            ("N2D AMD Instance Core running in Americas", Part::Core("n2d".into())),
            ("Spot Preemptible N1 Predefined Instance Ram running in Paris", Part::Memory("n1".into())),
            ("Compute optimized Core running in Americas", Part::Core("c2".into())),
            ("M3 Memory-optimized Instance Ram running in Americas", Part::Memory("m3".into())),
            ("Nvidia H100 80GB Mega GPU running in Frankfurt", Part::gpu("nvidia-h100-mega-80gb")),
            ("Nvidia L4 GPU attached to Spot Preemptible VMs running in Netherlands", Part::gpu("nvidia-l4")),
            ("Nvidia Tesla A100 80GB GPU running in Americas", Part::gpu("nvidia-a100-80gb")),
            ("RTX 6000 96GB running in Netherlands", Part::gpu("nvidia-rtx-pro-6000")),
            ("A4 Nvidia B200 (1 gpu slice) running in Americas", Part::Slice("a4".into())),
            ("SSD backed Local Storage attached to Spot Preemptible VMs in Zurich", Part::LocalSsd(None)),
        ] {
            assert_eq!(Part::described(description), Some(part), "{description}");
        }
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn only_the_plain_machines_price_a_series(series in "[A-Z][1-9][DA]?", kind in "Custom|Sole Tenancy|Custom Extended", city in "\\PC{0,20}") {
            let plain = Part::described(&format!("{series} Instance Core running in {city}"));
            prop_assert_eq!(plain, Some(Part::Core(series.to_lowercase())));
            prop_assert_eq!(Part::described(&format!("{series} {kind} Instance Core running in {city}")), None);
        }
    }
}
