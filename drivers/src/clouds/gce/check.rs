//! `check --connect`: the images, the subnet, and each size against its image, zones and quotas.

use std::collections::BTreeMap;

use nodetide_planner::Size;
use serde::Deserialize;
use serde::de::IgnoredAny;

use super::driver::Gce;
use super::series::Series;
use crate::clouds::api::{Fault, Finding, Quota, check_quotas, check_sizes, instance_type};

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct AcceleratorType {
    name: String,
    #[serde(default)]
    maximum_cards_per_instance: u32,
}

#[derive(Deserialize)]
struct Region {
    #[serde(default)]
    quotas: Vec<Metric>,
}

#[derive(Deserialize)]
struct Metric {
    metric: String,
    limit: f64,
    #[serde(default)]
    usage: f64,
}

impl Region {
    /// Spot nodes draw on the usual quota until one for spot has been granted.
    fn quota(&self, metric: &str, for_spot: Option<&str>) -> Option<Quota> {
        let find = |name: &str| self.quotas.iter().find(|it| it.metric == name);
        let found = for_spot.and_then(find).filter(|it| it.limit > 0.0).or_else(|| find(metric))?;
        (found.limit >= 0.0).then(|| Quota {
            name: found.metric.clone(),
            limit: found.limit as u64,
            used: Some(found.usage as u64),
        })
    }

    /// The newest series and GPUs have quotas that this API does not show.
    fn needs(&self, size: &Size, vcpus: u32) -> Vec<(Quota, u64)> {
        let cpus = match Series(instance_type(size)).name() {
            "n1" | "e2" => "CPUS".to_owned(),
            // A2 needs only its GPUs' quota.
            "a2" => String::new(),
            series => format!("{}_CPUS", series.to_uppercase()),
        };
        let cpus = self.quota(&cpus, size.spot.then_some("PREEMPTIBLE_CPUS")).map(|quota| (quota, vcpus.into()));
        let gpus =
            format!("NVIDIA_{}_GPUS", size.gpu_type.as_deref().unwrap_or_default().replace('-', "_").to_uppercase());
        let gpus = self.quota(&gpus, size.spot.then_some(&format!("PREEMPTIBLE_{gpus}")));
        cpus.into_iter().chain(gpus.map(|quota| (quota, size.capacity.gpus.into()))).collect()
    }
}

impl Gce {
    pub(super) async fn check_all(&self, sizes: &[Size]) -> Vec<Finding> {
        let (mut findings, mut images) = (Vec::new(), BTreeMap::new());
        for given in self.launch.images() {
            let image = self.image(given).await.and_then(|image| match image.status.as_str() {
                "READY" => Ok(image),
                status => Err(Fault::unknown(format_args!("it is {status}"))),
            });
            let summary = image.as_ref().map(|image| format!("is ready, as {}", image.name));
            findings.push(Finding::of(format_args!("the image {given}"), summary));
            images.extend(image.map(|image| (given, image)));
        }
        let subnet = self.compute.get::<IgnoredAny>(&self.subnet()).await;
        findings.push(Finding::of(format_args!("the subnet {}", self.subnet()), subnet.map(|_| "exists")));
        let types = match self.machine_types().await {
            Ok(types) => types,
            Err(fault) => return [findings, vec![Finding::Problem(fault.message)]].concat(),
        };
        let attached_gpu = |size: &Size| Series(instance_type(size)).attached_gpu(size.gpu_type.as_deref());
        let accelerators = match sizes.iter().find_map(attached_gpu) {
            Some(_) => self.in_zones::<AcceleratorType>("acceleratorTypes").await,
            None => Ok(Vec::new()),
        };
        findings.extend(
            accelerators.as_ref().err().map(|fault| Finding::Warning(format!("GPUs were not checked: {fault}"))),
        );
        let zones = &self.launch.common.zones;
        findings.extend(check_sizes(sizes, &zones.join(" or "), |size| {
            let spec = self.launch.spec(size);
            let mut entry = types.get(instance_type(size))?.entry(&spec, images.get(spec.image()), zones);
            match (attached_gpu(size), &accelerators) {
                (Some(wanted), Ok(all)) => {
                    let sold = || all.iter().filter(|(_, kind)| kind.name == wanted);
                    entry.gpus = sold().map(|(_, kind)| kind.maximum_cards_per_instance).max().unwrap_or(0);
                    let is_missing =
                        |zone: &&_| entry.missing_zones.contains(zone) || sold().all(|(own, _)| own != zone);
                    entry.missing_zones = zones.iter().filter(is_missing).cloned().collect();
                }
                (Some(_), Err(_)) => entry.gpus = size.capacity.gpus,
                (None, _) => {}
            }
            Some(entry)
        }));
        let region = self.compute.get::<Region>(&format!("regions/{}", self.compute.region)).await;
        findings.extend(check_quotas(sizes, region, |region, size| {
            region.needs(size, types.get(instance_type(size)).map_or(0, |kind| kind.vcpus()))
        }));
        findings
    }
}
