//! Boots a batch. Nova would make a second server of the same name, so the batch is searched for first.

use std::collections::BTreeMap;

use base64::prelude::{BASE64_STANDARD, Engine};
use futures_util::future::{try_join_all, try_join4};
use nodetide_planner::Name;
use nodetide_pool::{BATCH_TAG, Batch, Created, DriverResult, Instance, OWNER_TAG};
use reqwest::Method;
use serde::Deserialize;
use serde_json::{Value, json};

use super::driver::OpenStack;
use super::servers::{Wrapped, nova_tag};
use super::services::CREATE;
use crate::clouds::api::{
    Deadlines, Fault, Gibibytes, LaunchSpec, PerInstance, Progress, Submitted, create_each, items_of, outcomes,
    without_nulls,
};

pub const PROTECTED: [&str; 9] = [
    "server.name",
    "server.metadata",
    "server.flavorRef",
    "server.imageRef",
    "server.user_data",
    "server.availability_zone",
    "server.min_count",
    "server.max_count",
    "server.return_reservation_id",
];

#[derive(Deserialize)]
struct Accepted {
    id: Name,
}

impl PerInstance for OpenStack {
    const EXISTS_AT_ONCE: bool = true;

    async fn list_batch(&self, batch: &Batch) -> Result<Vec<Instance>, Fault> {
        self.servers(&batch.owner, &[("tags", &nova_tag(BATCH_TAG, &batch.id))]).await
    }

    async fn progress(&self, submitted: &Submitted) -> Result<Progress, Fault> {
        let gone = || Progress::Failed(Fault::unknown("the server was deleted while it was being built"));
        Ok(self.server(&submitted.id).await?.map_or_else(gone, |server| server.progress()))
    }
}

impl OpenStack {
    pub(super) async fn boot_all(&self, batch: &Batch) -> DriverResult<Vec<Created>> {
        let deadlines = Deadlines::from_now(self);
        let spec = self.launch.spec(&batch.size);
        let networks = [&self.settings.network].into_iter().chain(spec.extra_networks.iter().flatten());
        let networks = try_join_all(networks.map(|network| self.services.network_id(network)));
        let (image, flavor) = (self.services.image(spec.image()), self.flavor_id(spec.instance_type()));
        let (existing, template) = match try_join4(self.list_batch(batch), flavor, image, networks).await {
            Ok((existing, flavor, image, networks)) => {
                (existing, self.template(batch, &spec, &flavor, &image.id, &networks))
            }
            Err(fault) => {
                return outcomes(batch.names.iter().map(|name| (name.clone(), Err(fault.clone().of_create()))));
            }
        };
        let existing: BTreeMap<_, _> = existing.into_iter().map(|server| (server.name, server.id)).collect();
        let send = async |name: &Name| {
            let id = match existing.get(name) {
                Some(id) => id.clone(),
                None => self.boot(name, &spec.user_data(name, batch.zone.as_deref())?, template.clone()).await?,
            };
            Ok(Submitted { id, operation: None })
        };
        create_each(self, batch, deadlines, send).await
    }

    async fn flavor_id(&self, wanted: &str) -> Result<String, Fault> {
        let flavor = self.flavors().await?.into_iter().find(|flavor| flavor.name.eq_ignore_ascii_case(wanted));
        flavor.map(|flavor| flavor.id).ok_or_else(|| Fault::invalid(format_args!("there is no flavor {wanted}")))
    }

    async fn boot(&self, name: &str, user_data: &str, mut body: Value) -> Result<Name, Fault> {
        body["server"]["name"] = json!(name);
        body["server"]["user_data"] = json!((!user_data.is_empty()).then(|| BASE64_STANDARD.encode(user_data)));
        let request = self.services.nova(Method::POST, "servers").await?.json(&without_nulls(body));
        Ok(self.services.api.json::<Wrapped<Accepted>>(CREATE, request).await?.server.id)
    }

    /// All but the name and the user data.
    fn template(&self, batch: &Batch, spec: &LaunchSpec<'_>, flavor: &str, image: &str, networks: &[String]) -> Value {
        let volume = |image: Option<&str>, Gibibytes(size)| {
            json!({
                "source_type": if image.is_some() { "image" } else { "blank" }, "uuid": image, "boot_index": image.map(|_| 0),
                "destination_type": "volume", "volume_size": size, "volume_type": spec.disk_type,
            })
        };
        // Nova refuses a list of devices in which none is the one to boot from.
        let local = || json!({ "source_type": "image", "uuid": image, "boot_index": 0, "destination_type": "local" });
        let boot = spec.disk.map_or_else(local, |size| volume(Some(image), size));
        let groups: Vec<_> = self.settings.security_groups.iter().map(|name| json!({ "name": name })).collect();
        let mut body = without_nulls(json!({
            "server": {
                "flavorRef": flavor,
                "imageRef": spec.disk.is_none().then_some(image),
                "block_device_mapping_v2": [boot, spec.scratch_disk().map(|size| volume(None, size))],
                "networks": Vec::from_iter(networks.iter().map(|id| json!({ "uuid": id }))),
                "security_groups": (!groups.is_empty()).then_some(groups),
                "availability_zone": batch.zone,
                "key_name": self.settings.key_name,
                "config_drive": self.settings.config_drive.then_some(true),
                "metadata": self.launch.tags(batch).collect::<BTreeMap<_, _>>(),
                "tags": [nova_tag(OWNER_TAG, &batch.owner), nova_tag(BATCH_TAG, &batch.id)],
            },
            "os:scheduler_hints": spec.placement_group(batch).map(|id| json!({ "group": id })),
        }));
        spec.pass_through(&mut body);
        // Last, so that it covers the devices that `request` adds. A volume that exists already is not ours to delete.
        let is_new = |device: &&mut Value| device["source_type"].as_str().is_some_and(|source| source != "volume");
        let devices = items_of(&mut body["server"]["block_device_mapping_v2"]).filter(is_new);
        devices.for_each(|device| device["delete_on_termination"] = true.into());
        body
    }
}
