//! `check --connect`: what nodes are made from, and each size against its image, disks, zones and quotas.

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use nodetide_planner::Size;
use serde::Deserialize;
use serde::de::IgnoredAny;

use super::arm::{COMPUTE_VERSION, NETWORK_VERSION};
use super::driver::Azure;
use crate::clouds::api::{Fault, Finding, Quota, check_quotas, check_sizes, instance_type};

const IDENTITY_VERSION: &str = "2023-01-31";

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Usage {
    name: UsageName,
    current_value: u64,
    limit: u64,
}

#[derive(Deserialize)]
struct UsageName {
    value: String,
}

impl Azure {
    pub(super) async fn check_all(&self, sizes: &[Size]) -> Vec<Finding> {
        let (mut findings, mut images) = (Vec::new(), BTreeMap::new());
        for given in self.launch.images() {
            let image =
                self.image(given).await.and_then(|it| it.defect().map_or(Ok(it), |why| Err(Fault::unknown(why))));
            let summary = image.as_ref().map(|image| match image.plan() {
                Some(_) => "exists, and has a marketplace plan whose terms you must have accepted",
                None => "exists",
            });
            findings.push(Finding::of(format_args!("the image {given}"), summary));
            images.extend(image.map(|image| (given, image)));
        }
        findings.extend(self.check_resources().await);
        let skus = match self.skus().await {
            Ok(skus) => skus,
            Err(fault) => return [findings, vec![Finding::Problem(fault.message)]].concat(),
        };
        let (location, sku_of) =
            (self.settings.location(), |size: &Size| skus.get(&instance_type(size).to_lowercase()));
        findings.extend(check_sizes(sizes, &location, |size| {
            let spec = self.launch.spec(size);
            sku_of(size)?.entry(&spec, images.get(spec.image()).map(Rc::as_ref), &self.launch.common.zones)
        }));
        let is_cut_off = |size: &&Size| {
            sku_of(size).is_some_and(|sku| sku.can("RdmaEnabled")) && self.launch.spec(size).scale_set.is_none()
        };
        let cut_off =
            sizes.iter().filter(is_cut_off).map(|size| (size, "InfiniBand works only with `scale_set`".to_owned()));
        findings.extend(Finding::by_reason(cut_off.collect(), Finding::Warning));
        let usages =
            self.arm.in_subscription(&format!("Microsoft.Compute/locations/{location}/usages"), COMPUTE_VERSION);
        findings.extend(check_quotas(sizes, self.arm.all::<Usage>(usages).await, |usages, size| {
            let Some(sku) = sku_of(size) else { return Vec::new() };
            let names = if size.spot { vec!["lowPriorityCores"] } else { vec![&sku.family, "cores"] };
            let drawn_on = usages.iter().filter(|it| names.iter().any(|name| it.name.value.eq_ignore_ascii_case(name)));
            let quota =
                |it: &Usage| Quota { name: it.name.value.clone(), limit: it.limit, used: Some(it.current_value) };
            drawn_on.map(|it| (quota(it), sku.count("vCPUs").unwrap_or(0).into())).collect()
        }));
        findings
    }

    async fn check_resources(&self) -> Vec<Finding> {
        let mut named = BTreeSet::from([("subnet", self.settings.subnet.as_str(), NETWORK_VERSION)]);
        named.extend(self.settings.security_group.as_deref().map(|id| ("security group", id, NETWORK_VERSION)));
        named.extend(self.settings.identity.as_deref().map(|id| ("identity", id, IDENTITY_VERSION)));
        named.extend(self.launch.reservations.iter().map(|it| ("reservation group", it.id.as_str(), COMPUTE_VERSION)));
        for keys in self.launch.layers() {
            for (what, ids) in [("placement group", &keys.placement_group), ("scale set", &keys.scale_set)] {
                named.extend(ids.iter().flat_map(|ids| ids.values()).map(|id| (what, id, COMPUTE_VERSION)));
            }
        }
        let mut findings = Vec::new();
        for (what, id, version) in named {
            findings.push(match self.arm.get::<IgnoredAny>(self.arm.url(id, version)).await {
                // An identity can be assigned without the right to read it.
                Err(fault) if what == "identity" && fault.status == 403 => {
                    Finding::Warning(format!("the identity was not checked: {fault}"))
                }
                found => Finding::of(format_args!("the {what} {id}"), found.map(|_| "exists")),
            });
        }
        findings
    }
}
