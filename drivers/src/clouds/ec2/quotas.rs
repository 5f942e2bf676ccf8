//! EC2's quotas on vCPUs: one for each class of instance types and each market.

use std::collections::BTreeMap;

use nodetide_planner::Size;
use serde_json::{Value, json};

use super::driver::Ec2;
use crate::clouds::api::{Fault, Quota, instance_type};

#[derive(Clone, Copy)]
pub struct Class {
    pub name: &'static str,
    /// The quotas' codes.
    on_demand: &'static str,
    spot: Option<&'static str>,
}

pub fn class_of(instance_type: &str) -> Class {
    let (name, on_demand, spot) = match instance_type.split(|c: char| !c.is_ascii_alphabetic()).next() {
        Some("g" | "gr" | "vt") => ("G and VT", "L-DB2E81BA", Some("L-3819A6DF")),
        Some("p") => ("P", "L-417A185B", Some("L-7212CCBC")),
        Some("x") => ("X", "L-7295265B", Some("L-E3A00192")),
        Some("f") => ("F", "L-74FC7D96", Some("L-88CF9481")),
        Some("inf") => ("Inf", "L-1945791B", Some("L-B5D1601B")),
        Some("dl") => ("DL", "L-6E869C2A", Some("L-85EED4F7")),
        Some("trn") => ("Trn", "L-2C3B7624", Some("L-6B0D517C")),
        Some("hpc") => ("HPC", "L-F7808C92", None),
        Some("u") => ("High Memory", "L-43DA4232", None),
        _ => ("Standard", "L-1216C47A", Some("L-34B43A08")),
    };
    Class { name, on_demand, spot }
}

pub fn code_of(size: &Size) -> Option<&'static str> {
    let class = class_of(instance_type(size));
    // P5 has a spot quota of its own.
    if size.spot && instance_type(size).starts_with("p5") {
        Some("L-C4BD4855")
    } else if size.spot {
        class.spot
    } else {
        Some(class.on_demand)
    }
}

impl Ec2 {
    /// By their codes.
    pub(super) async fn quotas(&self, sizes: &[Size]) -> Result<BTreeMap<&'static str, Quota>, Fault> {
        let region = &self.own.region;
        let default = format!("https://servicequotas.{region}.{}/", self.own.domain());
        let service = self.json_service(("servicequotas", region), None, "AWS_ENDPOINT_URL_SERVICE_QUOTAS", default)?;
        let wanted: BTreeMap<_, _> = sizes.iter().filter_map(|size| Some((code_of(size)?, size))).collect();
        let mut quotas = BTreeMap::new();
        for (code, size) in wanted {
            let body = json!({ "ServiceCode": "ec2", "QuotaCode": code });
            let reply: Value = service.call("ServiceQuotasV20190624.GetServiceQuota", &body).await?;
            let limit = reply["Quota"]["Value"].as_f64().ok_or_else(|| Fault::unknown("the reply holds no quota"))?;
            let market = if size.spot { "spot" } else { "on-demand" };
            let name = format!("{code} (vCPUs of {market} {} instances)", class_of(instance_type(size)).name);
            quotas.insert(code, Quota { name, limit: limit as u64, used: None });
        }
        Ok(quotas)
    }
}
