//! `check --connect`: the image, the types, and a dry run of a launch in each zone.

use std::collections::BTreeSet;
use std::sync::Arc;

use nodetide_planner::{Name, Size};
use nodetide_pool::{Batch, CLUSTER_TAG, OWNER_TAG, Tags};

use super::Ec2;
use super::model::{Done, Image, InstanceType};
use super::query::{DESCRIBE, Query, RUN};
use crate::clouds::api::{Account, Fault, instance_type};

const MOST_TYPES_AT_ONCE: usize = 100;

impl Ec2 {
    pub(super) async fn prove(&self, owner: &str, sizes: &[Size]) -> Result<Vec<String>, Fault> {
        let image = self.image().await?;
        self.prove_disk(image)?;
        let types = self.prove_types(image, sizes).await?;
        let zones = self.own.zones(&self.launch);
        if !self.own.subnets.is_empty() {
            self.subnet_zones().await?;
        }
        let places = if zones.is_empty() { vec![None] } else { zones.iter().cloned().map(Some).collect() };
        let markets = [false, true].map(|spot| sizes.iter().find(|size| size.spot == spot));
        for size in markets.into_iter().flatten() {
            for zone in &places {
                self.dry_run(image, owner, size, zone.clone()).await?;
            }
        }
        let places = if zones.is_empty() { "the default VPC".to_owned() } else { zones.join(", ") };
        Ok(vec![
            format!("the image {} is available, for {}", self.launch.common.image, image.architecture),
            format!("every size fits its instance type and the image ({types} checked)"),
            format!("a dry run of a launch is allowed in {places}"),
        ])
    }

    fn prove_disk(&self, image: &Image) -> Result<(), Fault> {
        let mut devices = image.block_device_mapping.item.iter();
        let root = devices.find(|device| Some(&device.device_name) == image.root_device_name.as_ref());
        match (self.launch.common.disk, root.and_then(|root| root.ebs.as_ref()?.volume_size)) {
            (Some(disk), Some(least)) if disk.0 < least => {
                Err(Fault::unknown(format_args!("`disk` is {} GiB, but the image needs {least}", disk.0)))
            }
            _ => Ok(()),
        }
    }

    async fn prove_types(&self, image: &Image, sizes: &[Size]) -> Result<usize, Fault> {
        let names = Vec::from_iter(sizes.iter().map(instance_type).collect::<BTreeSet<_>>());
        let mut types: Vec<InstanceType> = Vec::new();
        for some in names.chunks(MOST_TYPES_AT_ONCE) {
            types.extend(self.pages(DESCRIBE, Query::new("DescribeInstanceTypes").list("InstanceType", some)).await?);
        }
        for size in sizes {
            let found = types.iter().find(|found| found.instance_type == instance_type(size));
            if let Some(misfit) = found.map_or(Some("does not exist".to_owned()), |found| misfit(size, found, image)) {
                return Err(Fault::unknown(format_args!("size `{}`: {} {misfit}", size.name, instance_type(size))));
            }
        }
        Ok(sizes.len())
    }

    async fn dry_run(&self, image: &Image, owner: &str, size: &Size, zone: Option<Name>) -> Result<(), Fault> {
        let tags = Arc::new(Tags::from([(OWNER_TAG.into(), owner.into()), (CLUSTER_TAG.into(), "check".into())]));
        let (owner, size) = (owner.into(), size.clone());
        let batch = Batch { owner, id: "check".into(), size, tags, names: Vec::new(), zone, together: true };
        let query = self.order(image, &batch, &[0])?.with("MinCount", 1).with("MaxCount", 1).with("DryRun", true);
        match self.call::<Done>(RUN, &query).await {
            Err(fault) if fault.code == "DryRunOperation" => Ok(()),
            Err(fault) => Err(fault),
            Ok(_) => Err(Fault::unknown(
                "the endpoint ignored `DryRun`: terminate the instance tagged nodetide-cluster=check",
            )),
        }
    }
}

fn misfit(size: &Size, found: &InstanceType, image: &Image) -> Option<String> {
    let (cpus, memory_mib) = (found.v_cpu_info.default_v_cpus, found.memory_info.mib);
    if !found.processor_info.supported_architectures.item.contains(&image.architecture) {
        Some(format!("cannot run an image for {}", image.architecture))
    } else if size.capacity.cpus() > cpus || size.capacity.memory_mib > memory_mib || size.capacity.gpus > found.gpus()
    {
        Some(format!("has only {cpus} CPUs, {memory_mib} MiB and {} GPUs", found.gpus()))
    } else {
        None
    }
}
