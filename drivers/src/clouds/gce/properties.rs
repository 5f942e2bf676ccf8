//! What an instance is asked for with, alone or in bulk.

use nodetide_planner::Name;
use nodetide_pool::Batch;
use serde_json::{Value, json};

use super::credentials::SCOPE;
use super::driver::{Gce, linked};
use super::labels;
use super::series::Series;
use crate::clouds::api::{Gibibytes, LaunchSpec, items_of, without_nulls};

pub const PROTECTED: [&str; 10] = [
    "name",
    "zone",
    "machineType",
    "deletionProtection",
    "sourceMachineImage",
    "disks.initializeParams.sourceImage",
    "disks.initializeParams.diskName",
    "scheduling.provisioningModel",
    "scheduling.preemptible",
    "scheduling.instanceTerminationAction",
];
const SMALLEST_DISK_GIB: u32 = 10;
/// How long before the shutdown the metadata server tells a spot node of its eviction.
const SPOT_NOTICE_SECONDS: &str = "120";

/// A single insert takes links where a bulk insert takes bare names.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Insert {
    Single,
    Bulk,
}

pub fn at_least_smallest(size: Gibibytes) -> Gibibytes {
    Gibibytes(size.0.max(SMALLEST_DISK_GIB))
}

impl Gce {
    pub(super) fn zone<'a>(&'a self, batch: &'a Batch) -> &'a str {
        batch.zone.as_ref().or(self.launch.common.zones.first()).map_or("", Name::as_str)
    }

    /// No type suits all series, so the cloud's own key is only a preference. A size's is taken as it is.
    pub(super) fn disk_type<'a>(&self, spec: &'a LaunchSpec<'_>) -> &'a str {
        match spec.disk_type.as_deref() {
            Some(own) if spec.disk_type != self.launch.defaults.disk_type => own,
            preferred => Series(spec.instance_type()).disk_type(preferred),
        }
    }

    pub(super) fn properties(&self, batch: &Batch, spec: &LaunchSpec<'_>, user_data: &str, insert: Insert) -> Value {
        let (size, series) = (&batch.size, Series(spec.instance_type()));
        let link = |parent: &str, name: &str| {
            if insert == Insert::Single { format!("{parent}/{name}") } else { name.to_owned() }
        };
        let zonal = |kind: &str, name: &str| link(&format!("zones/{}/{kind}", self.zone(batch)), name);
        let mut labels = labels::encode(&batch.tags);
        labels.extend(self.launch.common.tags.clone());
        let disk_type = self.disk_type(spec);
        let is_provisioned = disk_type.starts_with("hyperdisk");
        let disk = |device: &str, image: Option<String>, size: Option<Gibibytes>| {
            json!({
                "boot": image.is_some(), "deviceName": device,
                "diskEncryptionKey": spec.disk_key.as_ref().map(|key| json!({ "kmsKeyName": key })),
                "initializeParams": {
                    "sourceImage": image, "diskType": zonal("diskTypes", disk_type),
                    "diskSizeGb": size.map(|size| at_least_smallest(size).0.to_string()),
                    "provisionedIops": spec.disk_iops.filter(|_| is_provisioned || disk_type == "pd-extreme").map(|it| it.to_string()),
                    "provisionedThroughput": spec.disk_throughput.filter(|_| is_provisioned).map(|it| it.to_string()),
                },
            })
        };
        let policies = format!("regions/{}/resourcePolicies", self.compute.region);
        let placement = spec.placement_group(batch).filter(|_| series.takes_placement_policy());
        // Google refuses to make a machine that it cannot move during maintenance, unless it is told to stop it then.
        let cannot_migrate = placement.is_some() || size.spot || size.capacity.gpus > 0 || series.is_whole_host();
        let mut properties = without_nulls(json!({
            "machineType": zonal("machineTypes", series.0),
            "labels": labels,
            "disks": [
                disk("boot", Some(linked("global/images", spec.image())), spec.disk),
                spec.scratch_disk().map(|size| disk("scratch", None, Some(size))),
            ],
            "networkInterfaces": [{
                "subnetwork": self.subnet(),
                "nicType": (spec.gvnic == Some(true) && series.network_driver() != Some("IDPF")).then_some("GVNIC"),
                "accessConfigs": spec.has_public_ip().then(|| json!([{ "type": "ONE_TO_ONE_NAT" }])),
            }],
            "tags": { "items": self.settings.network_tags },
            "metadata": { "items": [boot_item(user_data)] },
            "serviceAccounts": self.settings.service_account.as_ref().map(|email| json!([{ "email": email, "scopes": [SCOPE] }])),
            "guestAccelerators": series.attached_gpu(size.gpu_type.as_deref()).map(|kind| {
                json!([{ "acceleratorType": zonal("acceleratorTypes", &kind), "acceleratorCount": size.capacity.gpus }])
            }),
            "advancedMachineFeatures": (spec.is_smt_off() && series.has_smt()).then(|| json!({ "threadsPerCore": 1 })),
            "resourcePolicies": placement.map(|policy| [link(&policies, policy)]),
            "reservationAffinity": spec.reservation.map(|reservation| json!({
                "consumeReservationType": "SPECIFIC_RESERVATION",
                "key": "compute.googleapis.com/reservation-name", "values": [reservation.id],
            })),
            "scheduling": {
                "onHostMaintenance": cannot_migrate.then_some("TERMINATE"),
                "automaticRestart": cannot_migrate.then_some(false),
                "provisioningModel": size.spot.then_some("SPOT"),
                "instanceTerminationAction": size.spot.then_some("DELETE"),
                "preemptionNoticeDuration": size.spot.then(|| json!({ "seconds": SPOT_NOTICE_SECONDS })),
            },
        }));
        spec.pass_through(&mut properties);
        // Last, so that it covers the disks that `request` adds. One that exists already is not ours to delete.
        for disk in items_of(&mut properties["disks"]).filter(|disk| disk["initializeParams"].is_object()) {
            disk["autoDelete"] = true.into();
            if disk["type"] != "SCRATCH" {
                disk["initializeParams"]["labels"] = json!(labels);
            }
        }
        properties
    }
}

/// Every image from Google runs `startup-script`. `user-data` is for those with cloud-init or Ignition.
fn boot_item(user_data: &str) -> Option<Value> {
    let key = if user_data.starts_with("#!") { "startup-script" } else { "user-data" };
    (!user_data.is_empty()).then(|| json!({ "key": key, "value": user_data }))
}
