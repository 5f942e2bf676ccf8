//! The parameters of `RunInstances`.

use base64::Engine;
use base64::engine::general_purpose::STANDARD as BASE64;
use nodetide_planner::Size;
use nodetide_pool::{Batch, RefusalKind};

use super::indexes::{INDEXES_TAG, encode};
use super::model::Image;
use super::query::{DESCRIBE, Query};
use super::{Ec2, boot};
use crate::clouds::api::{Fault, Gibibytes, Launch, instance_type};

const DEFAULT_SCRATCH_TYPE: &str = "gp3";

impl Ec2 {
    pub(super) async fn image(&self) -> Result<&Image, Fault> {
        let id = &self.launch.common.image;
        let describe = || async {
            let images: Vec<Image> = self.pages(DESCRIBE, Query::new("DescribeImages").with("ImageId.1", id)).await?;
            (images.into_iter().find(|image| image.image_state == "available"))
                .ok_or_else(|| Fault::refused(RefusalKind::Invalid, format_args!("the image {id} is not available")))
        };
        self.image.get_or_try_init(describe).await
    }

    /// All but the counts and the client token.
    pub(super) fn order(&self, image: &Image, batch: &Batch, indexes: &[usize]) -> Result<Query, Fault> {
        let (stem, kind) = (format!("{}-{}", batch.owner, batch.id), instance_type(&batch.size));
        let user_data = boot::user_data(&self.own, &self.launch, &stem, indexes, &batch.size, batch.zone.as_deref())?;
        let profile = self.own.instance_profile.as_ref();
        let profile_key = if profile.is_some_and(|profile| profile.starts_with("arn:")) { "Arn" } else { "Name" };
        // By default these buy CPU credits, at a cost outside any price.
        let is_burstable = matches!(kind.as_bytes(), [b't', b'2'..=b'9', ..]);
        let query = Query::new("RunInstances")
            .with("ImageId", &self.launch.common.image)
            .with("InstanceType", kind)
            .with("InstanceInitiatedShutdownBehavior", "terminate")
            .with("MetadataOptions.HttpTokens", "required")
            .maybe("UserData", (!user_data.is_empty()).then(|| BASE64.encode(user_data)))
            .maybe("KeyName", self.own.key_name.as_ref())
            .maybe(format_args!("IamInstanceProfile.{profile_key}"), profile)
            .maybe("CreditSpecification.CpuCredits", is_burstable.then_some("standard"));
        let query = self.with_market(self.with_network(query, batch), &batch.size);
        Ok(self.with_tags(self.with_disks(query, image, &batch.size), batch, &stem, &encode(indexes)))
    }

    fn with_network(&self, query: Query, batch: &Batch) -> Query {
        let subnet = batch.zone.as_ref().filter(|zone| zone.starts_with("subnet-"));
        query
            .with("NetworkInterface.1.DeviceIndex", 0)
            .with("NetworkInterface.1.DeleteOnTermination", true)
            .with("NetworkInterface.1.AssociatePublicIpAddress", self.launch.common.public_ip)
            .maybe("NetworkInterface.1.SubnetId", subnet)
            .list("NetworkInterface.1.SecurityGroupId", &self.own.security_groups)
            .maybe("Placement.AvailabilityZone", batch.zone.as_ref().filter(|_| subnet.is_none()))
            .maybe("Placement.GroupName", self.launch.placement_group(batch))
    }

    fn with_market(&self, query: Query, size: &Size) -> Query {
        if !size.spot {
            return query;
        }
        let millionths = self.launch.spot_maximum(size).billionths() / 1000;
        let maximum = format!("{}.{:06}", millionths / 1_000_000, millionths % 1_000_000);
        query
            .with("InstanceMarketOptions.MarketType", "spot")
            .with("InstanceMarketOptions.SpotOptions.MaxPrice", maximum)
            .with("InstanceMarketOptions.SpotOptions.SpotInstanceType", "one-time")
            .with("InstanceMarketOptions.SpotOptions.InstanceInterruptionBehavior", "terminate")
    }

    /// An image can ask for its volumes to be kept, so each is named.
    fn with_disks(&self, query: Query, image: &Image, size: &Size) -> Query {
        let (common, devices) = (&self.launch.common, &image.block_device_mapping.item);
        let of_image = devices.iter().filter_map(|device| {
            let own_size = device.ebs.as_ref()?.volume_size.map(Gibibytes);
            let is_root = image.root_device_name.as_ref() == Some(&device.device_name);
            let (gibibytes, kind) = if is_root { (common.disk, common.disk_type.as_deref()) } else { (None, None) };
            Some((device.device_name.clone(), gibibytes.or(own_size), kind))
        });
        let scratch = Launch::scratch_disk(size).map(|gibibytes| {
            let is_free = |letter: &char| !devices.iter().any(|device| device.device_name.ends_with(*letter));
            let kind = common.disk_type.as_deref().unwrap_or(DEFAULT_SCRATCH_TYPE);
            (format!("/dev/sd{}", ('f'..'z').find(is_free).unwrap_or('z')), Some(gibibytes), Some(kind))
        });
        (1..).zip(of_image.chain(scratch)).fold(query, |query, (place, (device, gibibytes, kind))| {
            let key = format!("BlockDeviceMapping.{place}");
            query
                .with(format_args!("{key}.DeviceName"), device)
                .with(format_args!("{key}.Ebs.DeleteOnTermination"), true)
                .maybe(format_args!("{key}.Ebs.VolumeSize"), gibibytes.map(|gibibytes| gibibytes.0))
                .maybe(format_args!("{key}.Ebs.VolumeType"), kind)
        })
    }

    fn with_tags(&self, mut query: Query, batch: &Batch, stem: &str, indexes: &str) -> Query {
        let console_name = (!self.launch.common.tags.contains_key("Name")).then_some(("Name", stem));
        let tags: Vec<_> = self.launch.tags(batch).chain([(INDEXES_TAG, indexes)]).chain(console_name).collect();
        let spot_request = batch.size.spot.then_some("spot-instances-request");
        for (place, resource) in (1..).zip(["instance", "volume", "network-interface"].into_iter().chain(spot_request))
        {
            query = query.with(format_args!("TagSpecification.{place}.ResourceType"), resource);
            for (number, (key, value)) in (1..).zip(&tags) {
                let tag = format!("TagSpecification.{place}.Tag.{number}");
                query = query.with(format_args!("{tag}.Key"), key).with(format_args!("{tag}.Value"), value);
            }
        }
        query
    }
}
