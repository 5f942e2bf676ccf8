//! Boots a batch. Nova would make a second server of the same name, so the batch is searched for first.

use std::collections::BTreeMap;

use base64::prelude::{BASE64_STANDARD, Engine};
use futures_util::future::try_join4;
use nodetide_planner::Name;
use nodetide_pool::{BATCH_TAG, Batch, Created, DriverResult, Instance, OWNER_TAG, RefusalKind};
use reqwest::Method;
use serde::Deserialize;
use serde_json::{Value, json};

use super::OpenStack;
use super::servers::{Wrapped, nova_tag};
use super::services::{CREATE, IMAGES, NETWORKS};
use crate::clouds::api::{
    Deadlines, Fault, Gibibytes, Launch, Progress, Singly, Ticket, create_singly, instance_type, outcomes,
    without_nulls,
};

#[derive(Deserialize)]
struct Accepted {
    id: Name,
}

impl Singly for OpenStack {
    const EXISTS_AT_ONCE: bool = true;

    async fn survey(&self, batch: &Batch) -> Result<Vec<Instance>, Fault> {
        self.servers(&batch.owner, &[("tags", &nova_tag(BATCH_TAG, &batch.id))]).await
    }

    async fn progress(&self, ticket: &Ticket) -> Result<Progress, Fault> {
        let gone = || Progress::Failed(Fault::unknown("the server was deleted while it was being built"));
        Ok(self.server(&ticket.id).await?.map_or_else(gone, |server| server.progress()))
    }
}

impl OpenStack {
    pub(super) async fn boot_all(&self, batch: &Batch) -> DriverResult<Vec<Created>> {
        let deadlines = Deadlines::from_now(self);
        let image = self.services.id_of(IMAGES, &self.launch.common.image);
        let network = self.services.id_of(NETWORKS, &self.settings.network);
        let (existing, template) = match try_join4(self.survey(batch), self.flavor_id(batch), image, network).await {
            Ok((existing, flavor, image, network)) => (existing, self.template(batch, &flavor, &image, &network)),
            Err(fault) => return outcomes(batch.names.iter().map(|name| (name.clone(), Err(fault.clone())))),
        };
        let existing: BTreeMap<_, _> = existing.into_iter().map(|server| (server.name, server.id)).collect();
        let send = async |name: &Name| {
            let id = match existing.get(name) {
                Some(id) => id.clone(),
                None => self.boot(batch, name, template.clone()).await?,
            };
            Ok(Ticket { id, operation: None })
        };
        create_singly(self, batch, deadlines, send).await
    }

    async fn flavor_id(&self, batch: &Batch) -> Result<String, Fault> {
        let wanted = instance_type(&batch.size);
        let flavor = self.flavors().await?.into_iter().find(|flavor| flavor.name.eq_ignore_ascii_case(wanted));
        flavor
            .map(|flavor| flavor.id)
            .ok_or_else(|| Fault::refused(RefusalKind::Invalid, format_args!("there is no flavor {wanted}")))
    }

    async fn boot(&self, batch: &Batch, name: &str, mut server: Value) -> Result<Name, Fault> {
        let user_data = self.launch.user_data(name, &batch.size, batch.zone.as_deref())?;
        server["name"] = json!(name);
        server["user_data"] = json!((!user_data.is_empty()).then(|| BASE64_STANDARD.encode(user_data)));
        let hints = self.launch.placement_group(batch).map(|id| json!({ "group": id }));
        let body = without_nulls(json!({ "server": server, "os:scheduler_hints": hints }));
        let request = self.services.nova(Method::POST, "servers").await?.json(&body);
        Ok(self.services.api.json::<Wrapped<Accepted>>(CREATE, request).await?.server.id)
    }

    fn template(&self, batch: &Batch, flavor: &str, image: &str, network: &str) -> Value {
        let common = &self.launch.common;
        let volume = |image: Option<&str>, Gibibytes(size)| {
            json!({
                "source_type": if image.is_some() { "image" } else { "blank" }, "uuid": image, "boot_index": image.map(|_| 0),
                "destination_type": "volume", "volume_size": size, "volume_type": common.disk_type, "delete_on_termination": true,
            })
        };
        let boot = common.disk.map(|size| volume(Some(image), size));
        let volumes: Vec<_> =
            boot.into_iter().chain(Launch::scratch_disk(&batch.size).map(|size| volume(None, size))).collect();
        let groups: Vec<_> = self.settings.security_groups.iter().map(|name| json!({ "name": name })).collect();
        json!({
            "flavorRef": flavor,
            "imageRef": common.disk.is_none().then_some(image),
            "block_device_mapping_v2": (!volumes.is_empty()).then_some(volumes),
            "networks": [{ "uuid": network }],
            "security_groups": (!groups.is_empty()).then_some(groups),
            "availability_zone": batch.zone,
            "key_name": self.settings.key_name,
            "config_drive": self.settings.config_drive.then_some(true),
            "metadata": self.launch.tags(batch).collect::<BTreeMap<_, _>>(),
            "tags": [nova_tag(OWNER_TAG, &batch.owner), nova_tag(BATCH_TAG, &batch.id)],
        })
    }
}
