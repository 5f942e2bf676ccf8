//! One PUT makes a machine with its disks, interface and address, all of which go when it does.

use std::collections::BTreeMap;

use base64::prelude::{BASE64_STANDARD, Engine};
use nodetide_planner::{Money, Name};
use nodetide_pool::{Batch, Created, DriverResult, Instance};
use reqwest::Method;
use reqwest::header::IF_NONE_MATCH;
use serde::Deserialize;
use serde_json::{Value, json};

use super::Azure;
use super::arm::{MACHINES, NETWORK_WRITE, WRITE};
use super::errors::Problem;
use super::resources::Status;
use crate::clouds::api::{
    Deadlines, Fault, Launch, Progress, Singly, Ticket, create_singly, instance_type, link_within, without_nulls,
};

const EXISTS_ALREADY: u16 = 412;
/// The newest that a machine's PUT takes for its interface.
const INTERFACE_VERSION: &str = "2022-11-01";

#[derive(Deserialize)]
struct Operation {
    status: String,
    error: Option<Problem>,
}

impl Singly for Azure {
    const EXISTS_AT_ONCE: bool = true;

    async fn survey(&self, batch: &Batch) -> Result<Vec<Instance>, Fault> {
        let machines = self.machines(&batch.owner).await?.into_iter();
        Ok(machines.filter(|machine| !machine.has_failed()).map(Instance::from).collect())
    }

    async fn progress(&self, ticket: &Ticket) -> Result<Progress, Fault> {
        let Some(url) = &ticket.operation else {
            return Ok(self.machine(&ticket.id).await?.map_or(Progress::Going, |machine| machine.progress()));
        };
        let Operation { status, error } = self.arm.get(url.clone()).await?;
        Ok(match status.to_lowercase().as_str() {
            "succeeded" => Progress::Ready,
            "failed" | "canceled" => {
                Progress::Failed(error.map_or_else(|| Fault::unknown(status), |error| error.fault()))
            }
            _ => Progress::Going,
        })
    }
}

impl Azure {
    pub(super) async fn put_all(&self, batch: &Batch) -> DriverResult<Vec<Created>> {
        create_singly(self, batch, Deadlines::from_now(self), async |name| self.put(batch, name).await).await
    }

    async fn put(&self, batch: &Batch, name: &Name) -> Result<Ticket, Fault> {
        let api = &self.arm.api;
        let request = api.request(Method::PUT, self.arm.in_group(MACHINES, name)).header(IF_NONE_MATCH, "*");
        let request = request.json(&self.machine_body(batch, name)?);
        api.pace(NETWORK_WRITE, 1 + u32::from(self.launch.common.public_ip)).await?;
        let operation = match api.send(WRITE, request).await {
            Ok(reply) => {
                reply.json::<Status>()?;
                reply.header("azure-asyncoperation").and_then(|link| link_within(&self.arm.endpoint, link).ok())
            }
            Err(fault) if fault.status == EXISTS_ALREADY => None,
            Err(fault) => return Err(fault),
        };
        Ok(Ticket { id: name.clone(), operation })
    }

    fn machine_body(&self, batch: &Batch, name: &str) -> Result<Value, Fault> {
        let (settings, size) = (&self.settings, &batch.size);
        let tags = json!(self.launch.tags(batch).collect::<BTreeMap<_, _>>());
        let user_data = self.launch.user_data(name, size, batch.zone.as_deref())?;
        let key = json!({ "path": format!("/home/{}/.ssh/authorized_keys", settings.admin_user), "keyData": settings.ssh_key.trim() });
        Ok(without_nulls(json!({
            "location": settings.location(),
            "zones": batch.zone.as_ref().map(|zone| [zone]),
            "tags": tags,
            "identity": settings.identity.as_ref().map(|id| json!({ "type": "UserAssigned", "userAssignedIdentities": { id: {} } })),
            "properties": {
                "hardwareProfile": { "vmSize": instance_type(size) },
                "storageProfile": self.storage(batch, name),
                "networkProfile": {
                    "networkApiVersion": INTERFACE_VERSION,
                    "networkInterfaceConfigurations": [self.interface(name, &tags)],
                },
                "osProfile": {
                    "computerName": name,
                    "adminUsername": settings.admin_user,
                    "customData": (!user_data.is_empty()).then(|| BASE64_STANDARD.encode(user_data)),
                    "linuxConfiguration": { "disablePasswordAuthentication": true, "ssh": { "publicKeys": [key] } },
                },
                "proximityPlacementGroup": self.launch.placement_group(batch).map(|id| json!({ "id": id })),
                "priority": size.spot.then_some("Spot"),
                "evictionPolicy": size.spot.then_some("Delete"),
                "billingProfile": size.spot.then(|| json!({ "maxPrice": maximum_price(self.launch.spot_maximum(size)) })),
            },
        })))
    }

    /// Disks take their machine's tags.
    fn storage(&self, batch: &Batch, name: &str) -> Value {
        let common = &self.launch.common;
        let managed = common.disk_type.as_ref().map(|kind| json!({ "storageAccountType": kind }));
        let scratch = Launch::scratch_disk(&batch.size).map(|gib| {
            json!({
                "name": format!("{name}-scratch"), "lun": 0, "createOption": "Empty", "deleteOption": "Delete",
                "diskSizeGB": gib.0, "managedDisk": managed,
            })
        });
        json!({
            "imageReference": self.image.reference(),
            "osDisk": {
                "name": format!("{name}-os"), "createOption": "FromImage", "deleteOption": "Delete",
                "diskSizeGB": common.disk.map(|gib| gib.0), "managedDisk": managed,
            },
            "dataDisks": [scratch],
        })
    }

    fn interface(&self, name: &str, tags: &Value) -> Value {
        let address = self.launch.common.public_ip.then(|| {
            json!({
                "name": format!("{name}-ip"), "tags": tags, "sku": { "name": "Standard" },
                "properties": { "deleteOption": "Delete", "publicIPAllocationMethod": "Static" },
            })
        });
        json!({
            "name": format!("{name}-nic"),
            "tags": tags,
            "properties": {
                "primary": true,
                "deleteOption": "Delete",
                "enableAcceleratedNetworking": self.settings.accelerated_networking,
                "networkSecurityGroup": self.settings.security_group.as_ref().map(|id| json!({ "id": id })),
                "ipConfigurations": [{
                    "name": "primary",
                    "properties": { "primary": true, "subnet": { "id": self.settings.subnet }, "publicIPAddressConfiguration": address },
                }],
            },
        })
    }
}

/// Azure takes five decimals. Rounding down keeps within what the cap counts.
fn maximum_price(price: Money) -> f64 {
    Money::from_billionths(price.billionths() / 10_000 * 10_000).as_f64()
}
