//! `check --connect`: the images, the types, the quotas, and a dry run of each size.

use std::collections::BTreeSet;
use std::sync::Arc;

use nodetide_planner::{Name, Size, counted};
use nodetide_pool::{Batch, CLUSTER_TAG, OWNER_TAG, RefusalKind, Tags};
use rustc_hash::FxHashMap;

use super::driver::Ec2;
use super::model::{Done, Image, InstanceType};
use super::query::{Query, RUN};
use super::quotas::code_of;
use super::run_instances::RunInstances;
use crate::clouds::api::{
    Architecture, CatalogEntry, Fault, Finding, LaunchSpec, check_quotas, check_sizes, instance_type,
};

impl Ec2 {
    pub(super) async fn check_all(&self, owner: &str, sizes: &[Size]) -> Vec<Finding> {
        let (mut findings, mut images) = (Vec::new(), FxHashMap::default());
        for id in self.launch.images() {
            let image = self.image(id).await;
            let summary = image.as_ref().map(|image| format!("is available, for {}", image.architecture));
            findings.push(Finding::of(format_args!("the image {id}"), summary));
            images.extend(image.map(|image| (id, image)));
        }
        let names = Vec::from_iter(sizes.iter().map(instance_type).collect::<BTreeSet<_>>());
        let (types, offerings) = match tokio::try_join!(self.instance_types(&names), self.offerings()) {
            Ok(both) => both,
            Err(fault) => return [findings, vec![Finding::Problem(fault.message)]].concat(),
        };
        let types: FxHashMap<&str, &InstanceType> = types.iter().map(|it| (it.instance_type.as_str(), it)).collect();
        let describe = |size: &Size| {
            let (kind, spec) = (types.get(instance_type(size))?, self.launch.spec(size));
            let image = images.get(spec.image());
            Some(CatalogEntry {
                image_architecture: image.and_then(|image| Architecture::named(&image.architecture)),
                misfit: image.and_then(|image| misfit(kind, image, &spec)),
                ..offerings.entry(kind, &spec)?
            })
        };
        findings.extend(check_sizes(sizes, &self.own.region, describe));
        findings.extend(check_quotas(sizes, self.quotas(sizes).await, |quotas, size| {
            let cpus = types.get(instance_type(size)).map(|kind| kind.v_cpu_info.default_v_cpus.into());
            let quota = code_of(size).filter(|_| self.launch.spec(size).reservation.is_none());
            Vec::from_iter(quota.and_then(|code| quotas.get(code).cloned()).zip(cpus))
        }));
        let launchable = sizes.iter().filter(|size| images.contains_key(self.launch.spec(size).image()));
        let launchable = launchable.filter_map(|size| Some((size, describe(size)?.missing_zones)));
        findings.extend(self.dry_runs(owner, launchable.collect()).await);
        findings
    }

    /// A policy may forbid a type or a subnet, so each size is tried once, and each subnet once.
    async fn dry_runs(&self, owner: &str, sizes: Vec<(&Size, Vec<Name>)>) -> Vec<Finding> {
        let places = self.own.subnets_or_zones(&self.launch);
        let (mut tried, mut refused, count) = (BTreeSet::new(), Vec::new(), sizes.len());
        for (size, missing) in sizes {
            let spec = self.launch.spec(size);
            let usable =
                places.iter().filter(|place| !missing.contains(place) && spec.require_zone(Some(place)).is_ok());
            let mut zones: Vec<_> = usable.clone().filter(|&place| tried.insert(place)).map(Some).collect();
            if zones.is_empty() {
                zones.push(usable.clone().next());
            }
            for zone in zones {
                match self.dry_run(owner, size, zone.cloned()).await {
                    Ok(()) => {}
                    Err(fault) if fault.refusal.is_none() => return vec![Finding::Problem(fault.message)],
                    Err(fault) => {
                        refused.push((
                            size,
                            format!("{}{fault}", zone.map(|it| format!("in {it}, ")).unwrap_or_default()),
                        ));
                    }
                }
            }
        }
        if !refused.is_empty() || count == 0 {
            return Finding::by_reason(refused, Finding::Problem);
        }
        let places = if places.is_empty() { "the default VPC".to_owned() } else { places.join(", ") };
        vec![Finding::Fine(format!("a dry run of a launch is allowed in {places}, for {}", counted(count, "size")))]
    }

    async fn dry_run(&self, owner: &str, size: &Size, zone: Option<Name>) -> Result<(), Fault> {
        let tags = Arc::new(Tags::from([(OWNER_TAG.into(), owner.into()), (CLUSTER_TAG.into(), "check".into())]));
        let (owner, size) = (owner.into(), size.clone());
        let batch = Batch { owner, id: "check".into(), size, tags, names: Vec::new(), zone, together: true };
        let query: Query = RunInstances::prepare(self, &batch).await?.query(&[0])?;
        match self.call::<Done>(RUN, &query.with("MinCount", 1).with("MaxCount", 1).with("DryRun", true)).await {
            Err(fault) if fault.code == "DryRunOperation" || fault.refusal == Some(RefusalKind::Capacity) => Ok(()),
            Err(fault) => Err(fault),
            Ok(_) => Err(Fault::unknown(
                "the endpoint ignored `DryRun`: terminate the instance tagged nodetide-cluster=check",
            )),
        }
    }
}

fn misfit(kind: &InstanceType, image: &Image, spec: &LaunchSpec<'_>) -> Option<String> {
    match (spec.disk, image.root_volume().and_then(|root| root.volume_size)) {
        (Some(disk), Some(least)) if disk.0 < least => {
            Some(format!("`disk` is {} GiB, but the image needs {least}", disk.0))
        }
        _ if kind.network_info.ena_support == "required" && !image.ena_support => {
            Some("needs an image that is registered with ENA support".to_owned())
        }
        _ => None,
    }
}
