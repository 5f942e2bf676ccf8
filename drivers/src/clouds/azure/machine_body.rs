//! One PUT makes a machine with its disks, interface and address, all of which go when it does.

use std::collections::BTreeMap;
use std::rc::Rc;

use base64::prelude::{BASE64_STANDARD, Engine};
use nodetide_planner::Money;
use nodetide_pool::Batch;
use serde_json::{Value, json};

use super::driver::Azure;
use super::image::{Image, ImageInfo};
use super::skus::{Sku, security_type};
use crate::clouds::api::{Fault, LaunchSpec, SecurityType, items_of, without_nulls};

pub const PROTECTED: [&str; 13] = [
    "name",
    "location",
    "zones",
    "placement",
    "properties.hardwareProfile.vmSize",
    "properties.priority",
    "properties.evictionPolicy",
    "properties.billingProfile",
    "properties.osProfile.computerName",
    "properties.osProfile.customData",
    "properties.storageProfile.imageReference",
    "properties.storageProfile.osDisk.name",
    "properties.networkProfile.networkInterfaces",
];
/// The newest that a machine's PUT takes for its interface.
const INTERFACE_VERSION: &str = "2022-11-01";

/// What the machines of one batch have in common.
pub struct MachineBody<'a> {
    azure: &'a Azure,
    batch: &'a Batch,
    pub spec: LaunchSpec<'a>,
    image: Option<Rc<ImageInfo>>,
    sku: Option<&'a Sku>,
}

fn reference(id: &str) -> Value {
    json!({ "id": id })
}

impl<'a> MachineBody<'a> {
    /// The image and the size only supply defaults, so a machine is still asked for if they cannot be read.
    pub async fn prepare(azure: &'a Azure, batch: &'a Batch) -> Self {
        let spec = azure.launch.spec(&batch.size);
        let patience = azure.launch.common.timeout / 4;
        let (image, skus) = tokio::join!(
            tokio::time::timeout(patience, azure.image(spec.image())),
            tokio::time::timeout(patience, azure.skus())
        );
        let warn = |fault: &Fault| {
            tracing::warn!("launching without knowing what the image needs and the size can do: {fault}")
        };
        let image = image.ok().and_then(|read| read.inspect_err(warn).ok());
        let sku = skus.ok().and_then(|read| read.inspect_err(warn).ok()?.get(&spec.instance_type().to_lowercase()));
        Self { azure, batch, spec, image, sku }
    }

    pub fn for_name(&self, name: &str) -> Result<Value, Fault> {
        let Self { azure: Azure { settings, launch, .. }, batch, spec, .. } = self;
        spec.require_zone(batch.zone.as_ref())?;
        let tags = json!(launch.tags(batch).collect::<BTreeMap<_, _>>());
        let user_data = spec.user_data(name, batch.zone.as_deref())?;
        let key = json!({ "path": format!("/home/{}/.ssh/authorized_keys", settings.admin_user), "keyData": settings.ssh_key.trim() });
        let scale_set = spec.scale_set.as_ref().and_then(|sets| sets.get(batch.zone.as_ref()));
        let turns_smt_off = spec.is_smt_off() && self.sku.is_some_and(Sku::has_smt);
        let is_spot = batch.size.spot;
        let mut body = without_nulls(json!({
            "location": settings.location(),
            "zones": batch.zone.as_ref().map(|zone| [zone]),
            "tags": tags,
            "plan": self.plan(),
            "identity": settings.identity.as_ref().map(|id| json!({ "type": "UserAssigned", "userAssignedIdentities": { id: {} } })),
            "properties": {
                "hardwareProfile": {
                    "vmSize": spec.instance_type(),
                    "vmSizeProperties": turns_smt_off.then(|| json!({ "vCPUsPerCore": 1 })),
                },
                "storageProfile": self.storage(name)?,
                "networkProfile": {
                    "networkApiVersion": INTERFACE_VERSION,
                    "networkInterfaceConfigurations": [self.interface(name)],
                },
                "osProfile": {
                    "computerName": name,
                    "adminUsername": settings.admin_user,
                    "customData": (!user_data.is_empty()).then(|| BASE64_STANDARD.encode(user_data)),
                    "linuxConfiguration": { "disablePasswordAuthentication": true, "ssh": { "publicKeys": [key] } },
                },
                "securityProfile": self.security(),
                "diagnosticsProfile": { "bootDiagnostics": { "enabled": true } },
                "virtualMachineScaleSet": scale_set.map(reference),
                // A scale set brings its own.
                "proximityPlacementGroup": spec.placement_group(batch).filter(|_| scale_set.is_none()).map(reference),
                "capacityReservation": spec.reservation.map(|it| json!({ "capacityReservationGroup": reference(&it.id) })),
                "priority": is_spot.then_some("Spot"),
                "evictionPolicy": is_spot.then_some("Delete"),
                "billingProfile": is_spot.then(|| json!({ "maxPrice": maximum_price(spec.spot_maximum()) })),
            },
        }));
        spec.pass_through(&mut body);
        claim_attachments(&mut body["properties"], name, &tags);
        Ok(body)
    }

    fn plan(&self) -> Option<Value> {
        match self.spec.plan.as_deref().map(|plan| Vec::from_iter(plan.split(':'))).as_deref() {
            Some([publisher, product, name]) => {
                Some(json!({ "publisher": publisher, "product": product, "name": name }))
            }
            _ => self.image.as_ref()?.plan().cloned(),
        }
    }

    /// The type is always named: what Azure takes by default depends on the subscription.
    fn security(&self) -> Value {
        let kind = security_type(&self.spec, self.image.as_deref());
        let is_trusted = kind == Some(SecurityType::TrustedLaunch);
        json!({
            "securityType": kind.map(|_| if is_trusted { "TrustedLaunch" } else { "Standard" }),
            "uefiSettings": is_trusted.then(|| json!({ "secureBootEnabled": self.spec.secure_boot == Some(true), "vTpmEnabled": true })),
            "encryptionAtHost": self.spec.encrypt_disks.filter(|&is_on| is_on),
        })
    }

    /// Disks take their machine's tags.
    fn storage(&self, name: &str) -> Result<Value, Fault> {
        let spec = &self.spec;
        let managed = json!({ "storageAccountType": spec.disk_type, "diskEncryptionSet": spec.disk_key.as_deref().map(reference) });
        let scratch = spec.scratch_disk().map(|size| {
            json!({ "name": format!("{name}-scratch"), "lun": 0, "createOption": "Empty", "diskSizeGB": size.0, "managedDisk": managed })
        });
        Ok(json!({
            "imageReference": Image::parse(spec.image())?.reference(),
            "osDisk": {
                "name": format!("{name}-os"), "createOption": "FromImage", "deleteOption": "Delete",
                "diskSizeGB": spec.disk.map(|size| size.0), "managedDisk": managed,
            },
            "dataDisks": [scratch],
        }))
    }

    fn interface(&self, name: &str) -> Value {
        let settings = &self.azure.settings;
        let address = self.spec.has_public_ip().then(|| {
            json!({ "name": format!("{name}-ip"), "sku": { "name": "Standard" }, "properties": { "publicIPAllocationMethod": "Static" } })
        });
        let is_able = self.sku.map(|sku| sku.can("AcceleratedNetworkingEnabled"));
        json!({
            "name": format!("{name}-nic"),
            "properties": {
                "primary": true,
                "enableAcceleratedNetworking": settings.accelerated_networking.map(|is_wanted| is_wanted && is_able != Some(false)).or(is_able),
                "networkSecurityGroup": settings.security_group.as_deref().map(reference),
                "ipConfigurations": [{
                    "name": "primary",
                    "properties": { "primary": true, "subnet": reference(&settings.subnet), "publicIPAddressConfiguration": address },
                }],
            },
        })
    }
}

/// Makes each new disk, interface and address go with the machine, and bear its name and tags for the sweep. Done last,
/// so that it covers what `request` has added.
fn claim_attachments(properties: &mut Value, machine: &str, tags: &Value) {
    let rename = |part: &mut Value, default: String| {
        let own = part["name"].as_str().map_or(default, str::to_owned);
        part["name"] = if own.starts_with(machine) { own } else { format!("{machine}-{own}") }.into();
    };
    let claim = |part: &mut Value, default: String| {
        if part["properties"].is_object() {
            rename(part, default);
            (part["tags"], part["properties"]["deleteOption"]) = (tags.clone(), "Delete".into());
        }
    };
    let is_new =
        |disk: &&mut Value| disk["createOption"].as_str().is_some_and(|how| !how.eq_ignore_ascii_case("Attach"));
    for (place, disk) in items_of(&mut properties["storageProfile"]["dataDisks"]).filter(is_new).enumerate() {
        rename(disk, format!("disk{place}"));
        disk["deleteOption"] = "Delete".into();
    }
    for (place, interface) in items_of(&mut properties["networkProfile"]["networkInterfaceConfigurations"]).enumerate()
    {
        claim(interface, format!("nic{place}"));
        let settings = interface.pointer_mut("/properties/ipConfigurations").into_iter().flat_map(items_of);
        for address in settings.filter_map(|it| it.pointer_mut("/properties/publicIPAddressConfiguration")) {
            claim(address, format!("ip{place}"));
        }
    }
}

/// Azure takes five decimals. Rounding down keeps within what the cap counts.
fn maximum_price(price: Money) -> f64 {
    Money::from_billionths(price.billionths() / 10_000 * 10_000).as_f64()
}
