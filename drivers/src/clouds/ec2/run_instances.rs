//! The parameters of `RunInstances`.

use std::rc::Rc;

use base64::prelude::{BASE64_STANDARD, Engine};
use nodetide_pool::Batch;
use serde_json::{Value, json};

use super::boot;
use super::driver::Ec2;
use super::indexes::{INDEXES_TAG, encode};
use super::model::{Card, Image, InstanceType};
use super::query::Query;
use crate::clouds::api::{Fault, Gibibytes, LaunchSpec, items_of};

pub const PROTECTED: [&str; 17] = [
    "Action",
    "Version",
    "DryRun",
    "ClientToken",
    "MinCount",
    "MaxCount",
    "ImageId",
    "InstanceType",
    "UserData",
    "InstanceMarketOptions",
    "InstanceInitiatedShutdownBehavior",
    "DisableApiTermination",
    "LaunchTemplate",
    "SubnetId",
    "Placement.AvailabilityZone",
    "Placement.AvailabilityZoneId",
    "NetworkInterface.NetworkInterfaceId",
];
const DEFAULT_VOLUME_TYPE: &str = "gp3";

/// What the launches of one batch have in common.
pub struct RunInstances<'a> {
    ec2: &'a Ec2,
    batch: &'a Batch,
    pub spec: LaunchSpec<'a>,
    image: Rc<Image>,
    /// Only looked up if a key depends on it.
    hardware: Option<Rc<InstanceType>>,
}

pub fn is_burstable(instance_type: &str) -> bool {
    matches!(instance_type.as_bytes(), [b't', b'2'..=b'9', ..])
}

impl<'a> RunInstances<'a> {
    pub async fn prepare(ec2: &'a Ec2, batch: &'a Batch) -> Result<Self, Fault> {
        let spec = ec2.launch.spec(&batch.size);
        spec.require_zone(batch.zone.as_ref())?;
        let image = ec2.image(spec.image()).await?;
        let needs_hardware = spec.is_smt_off() || spec.efa == Some(true);
        let hardware = if needs_hardware { Some(ec2.instance_type(spec.instance_type()).await?) } else { None };
        Ok(Self { ec2, batch, spec, image, hardware })
    }

    /// All but the counts and the client token.
    pub fn query(&self, indexes: &[usize]) -> Result<Query, Fault> {
        let Self { ec2: Ec2 { own, .. }, batch, spec, .. } = self;
        let stem = format!("{}-{}", batch.owner, batch.id);
        let user_data = boot::user_data(own, spec, batch.zone.as_deref(), &stem, indexes)?;
        let by_name_or_arn =
            |profile: &String| json!({ if profile.starts_with("arn:") { "Arn" } else { "Name" }: profile });
        let cores =
            self.hardware.as_ref().filter(|_| spec.is_smt_off()).and_then(|it| it.v_cpu_info.cores_without_smt());
        let can_group = !is_burstable(spec.instance_type()) && !spec.instance_type().contains("-flex.");
        let mut fields = json!({
            "ImageId": spec.image(),
            "InstanceType": spec.instance_type(),
            "InstanceInitiatedShutdownBehavior": "terminate",
            "LaunchTemplate": spec.launch_template.as_deref().map(launch_template),
            "DisableApiTermination": spec.launch_template.as_ref().map(|_| false),
            "MetadataOptions": { "HttpTokens": "required", "HttpPutResponseHopLimit": spec.metadata_hop_limit },
            "UserData": (!user_data.is_empty()).then(|| BASE64_STANDARD.encode(user_data)),
            "KeyName": own.key_name,
            "IamInstanceProfile": own.instance_profile.as_ref().map(by_name_or_arn),
            // By default these buy CPU credits, at a cost outside any price.
            "CreditSpecification": { "CpuCredits": is_burstable(spec.instance_type()).then_some("standard") },
            "CpuOptions": cores.map(|cores| json!({ "CoreCount": cores, "ThreadsPerCore": 1 })),
            "Placement": {
                "AvailabilityZone": batch.zone.as_ref().filter(|_| self.subnet().is_none()),
                "GroupName": spec.placement_group(batch).filter(|_| can_group),
            },
            "CapacityReservationSpecification": {
                "CapacityReservationTarget": { "CapacityReservationId": spec.reservation.map(|it| &it.id) },
            },
            "InstanceMarketOptions": self.market(),
            "NetworkInterface": self.interfaces()?,
            "BlockDeviceMapping": self.disks(),
            "TagSpecification": self.tags(&stem, &encode(indexes)),
        });
        spec.pass_through(&mut fields);
        items_of(&mut fields["NetworkInterface"]).for_each(|it| delete_with_instance(Some(it)));
        items_of(&mut fields["BlockDeviceMapping"]).for_each(|it| delete_with_instance(it.get_mut("Ebs")));
        Ok(Query::new("RunInstances").nested("", &fields))
    }

    fn subnet(&self) -> Option<&str> {
        self.batch.zone.as_deref().filter(|zone| zone.starts_with("subnet-"))
    }

    /// With EFA, one for each network card. Only the first has an address.
    fn interfaces(&self) -> Result<Vec<Value>, Fault> {
        let hardware = self.hardware.as_ref().filter(|_| self.spec.efa == Some(true));
        let cards = hardware.map_or(&[][..], |it| it.network_info.efa_cards());
        if cards.len() > 1 && self.spec.has_public_ip() {
            return Err(Fault::invalid("EC2 gives no public address to an instance with several EFA interfaces"));
        }
        let (subnet, groups) = (self.subnet(), &self.ec2.own.security_groups);
        let first = json!({
            "DeviceIndex": 0, "SubnetId": subnet, "SecurityGroupId": groups,
            "InterfaceType": cards.first().map(|_| "efa"),
            "AssociatePublicIpAddress": (cards.len() < 2).then(|| self.spec.has_public_ip()),
        });
        let more = |card: &Card| {
            json!({
                "NetworkCardIndex": card.network_card_index, "DeviceIndex": u8::from(card.maximum_network_interfaces > 1),
                "SubnetId": subnet, "SecurityGroupId": groups, "InterfaceType": "efa-only",
            })
        };
        Ok([first].into_iter().chain(cards.iter().skip(1).map(more)).collect())
    }

    fn market(&self) -> Option<Value> {
        if self.spec.reservation.is_some_and(|reservation| reservation.capacity_block) {
            return Some(json!({ "MarketType": "capacity-block" }));
        }
        let millionths = self.spec.size.spot.then(|| self.spec.spot_maximum().billionths() / 1000)?;
        let maximum = format!("{}.{:06}", millionths / 1_000_000, millionths % 1_000_000);
        let options =
            json!({ "MaxPrice": maximum, "SpotInstanceType": "one-time", "InstanceInterruptionBehavior": "terminate" });
        Some(json!({ "MarketType": "spot", "SpotOptions": options }))
    }

    /// An image can ask for its volumes to be kept, so each is named.
    fn disks(&self) -> Vec<Value> {
        let (spec, devices) = (&self.spec, &self.image.block_device_mapping.item);
        let is_tuned = spec.disk_iops.is_some() || spec.disk_throughput.is_some();
        let encrypted = (spec.encrypt_disks == Some(true) || spec.disk_key.is_some()).then_some(true);
        let disk = |device: &str, size: Option<Gibibytes>, kind: Option<&str>| {
            let volume = json!({
                "VolumeSize": size.map(|size| size.0), "VolumeType": kind, "Encrypted": encrypted, "KmsKeyId": spec.disk_key,
                "Iops": spec.disk_iops.filter(|_| matches!(kind, Some("gp3" | "io1" | "io2"))),
                "Throughput": spec.disk_throughput.filter(|_| kind == Some("gp3")),
            });
            json!({ "DeviceName": device, "Ebs": volume })
        };
        let of_image = devices.iter().filter_map(|device| {
            let own_size = device.ebs.as_ref()?.volume_size.map(Gibibytes);
            Some(if self.image.root_device_name.as_ref() == Some(&device.device_name) {
                let kind = spec.disk_type.as_deref().or(is_tuned.then_some(DEFAULT_VOLUME_TYPE));
                disk(&device.device_name, spec.disk.or(own_size), kind)
            } else {
                disk(&device.device_name, own_size, None)
            })
        });
        let scratch = spec.scratch_disk().map(|size| {
            let is_free = |letter: &char| !devices.iter().any(|device| device.device_name.ends_with(*letter));
            let device = format!("/dev/sd{}", ('f'..'z').find(is_free).unwrap_or('z'));
            disk(&device, Some(size), spec.disk_type.as_deref().or(Some(DEFAULT_VOLUME_TYPE)))
        });
        of_image.chain(scratch).collect()
    }

    fn tags(&self, stem: &str, indexes: &str) -> Vec<Value> {
        let launch = &self.ec2.launch;
        let console_name = (!launch.common.tags.contains_key("Name")).then_some(("Name", stem));
        let tags = launch.tags(self.batch).chain([(INDEXES_TAG, indexes)]).chain(console_name);
        let tags: Vec<_> = tags.map(|(key, value)| json!({ "Key": key, "Value": value })).collect();
        let spot_request = self.spec.size.spot.then_some("spot-instances-request");
        let resources = ["instance", "volume", "network-interface"].into_iter().chain(spot_request);
        resources.map(|resource| json!({ "ResourceType": resource, "Tag": tags })).collect()
    }
}

/// Done last, so that it covers what `request` has added.
fn delete_with_instance(attachment: Option<&mut Value>) {
    if let Some(Value::Object(fields)) = attachment {
        fields.insert("DeleteOnTermination".to_owned(), true.into());
    }
}

/// From `ID` or `NAME`, with an optional `:VERSION`.
fn launch_template(text: &str) -> Value {
    let (template, version) = text.split_once(':').map_or((text, None), |(name, version)| (name, Some(version)));
    json!({ if template.starts_with("lt-") { "LaunchTemplateId" } else { "LaunchTemplateName" }: template, "Version": version })
}
