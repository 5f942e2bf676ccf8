//! `check --connect`: the images, the networks, and each size against its flavor, its image and the project's quotas.

use std::collections::{BTreeMap, BTreeSet};

use nodetide_planner::Size;
use reqwest::Method;
use serde_json::Value;

use super::driver::OpenStack;
use super::services::READ;
use crate::clouds::api::{Fault, Finding, Quota, check_quotas, check_sizes, instance_type};

impl OpenStack {
    pub(super) async fn check_all(&self, sizes: &[Size]) -> Vec<Finding> {
        let (mut findings, mut images) = (Vec::new(), BTreeMap::new());
        for given in self.launch.images() {
            let image = self.services.image(given).await.and_then(|image| match image.status.as_str() {
                "active" => Ok(image),
                status => Err(Fault::unknown(format_args!("it is {status}"))),
            });
            let summary = image.as_ref().map(|image| format!("is active, as {}", image.id));
            findings.push(Finding::of(format_args!("the image {given}"), summary));
            images.extend(image.map(|image| (given, image)));
        }
        let extra = self.launch.layers().flat_map(|keys| keys.extra_networks.iter().flatten());
        for network in extra.chain([&self.settings.network]).collect::<BTreeSet<_>>() {
            let summary = self.services.network_id(network).await.map(|id| format!("exists, as {id}"));
            findings.push(Finding::of(format_args!("the network {network}"), summary));
        }
        let flavors = match self.flavors().await {
            Ok(flavors) => flavors,
            Err(fault) => return [findings, vec![Finding::Problem(fault.message)]].concat(),
        };
        let flavor_of = |size: &Size| flavors.iter().find(|it| it.name.eq_ignore_ascii_case(instance_type(size)));
        findings.extend(check_sizes(sizes, &format!("project {}", self.settings.project), |size| {
            let spec = self.launch.spec(size);
            let mut entry = flavor_of(size)?.entry(&spec, images.get(spec.image()));
            // A site can give a flavor GPUs in ways that its extra specs do not show.
            if entry.gpus == 0 {
                entry.gpus = size.capacity.gpus;
            }
            Some(entry)
        }));
        let limits = self.limits().await;
        let group_limit = limits.as_ref().ok().and_then(|limits| limits["maxServerGroupMembers"].as_u64());
        if let Some(most) = group_limit.filter(|_| self.launch.layers().any(|keys| keys.placement_group.is_some())) {
            findings.push(Finding::Warning(format!(
                "all multi-node jobs share the server group, which holds at most {most} servers"
            )));
        }
        findings.extend(check_quotas(sizes, limits, |limits, size| {
            let Some(flavor) = flavor_of(size) else { return Vec::new() };
            let needs = [
                ("instances", "maxTotalInstances", "totalInstancesUsed", 1),
                ("cores", "maxTotalCores", "totalCoresUsed", flavor.vcpus),
                ("ram", "maxTotalRAMSize", "totalRAMUsed", flavor.ram),
            ];
            // No limit is written as -1.
            let limited = needs.into_iter().filter_map(|(name, limit, used, amount)| {
                Some((
                    Quota { name: name.to_owned(), limit: limits[limit].as_u64()?, used: limits[used].as_u64() },
                    amount.into(),
                ))
            });
            limited.collect()
        }));
        findings
    }

    async fn limits(&self) -> Result<Value, Fault> {
        let reply: Value = self.services.api.json(READ, self.services.nova(Method::GET, "limits").await?).await?;
        Ok(reply["limits"]["absolute"].clone())
    }
}
