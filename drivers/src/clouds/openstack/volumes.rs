//! Cinder's volumes. Nova makes them without tags and may fail to delete them, so they are tagged when their server is
//! deleted, and swept by those tags.

use nodetide_pool::{CLUSTER_TAG, OWNER_TAG, Tags};
use reqwest::Method;
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::json;

use super::driver::{GONE, OpenStack};
use super::servers::Server;
use super::services::{DELETE, Listing, READ};
use crate::clouds::api::{Fault, all_pages, try_each, unless_gone};

#[derive(Deserialize)]
struct Volume {
    id: String,
    status: String,
    attachments: Vec<IgnoredAny>,
    metadata: Tags,
}

impl OpenStack {
    /// Cinder's trouble must not make the servers' delete fail, so it is only logged.
    pub(super) async fn tag_volumes_of(&self, deleted: &[Server]) {
        let volumes = deleted.iter().flat_map(|server| server.own_volumes().map(move |volume| (volume, server)));
        let tagging = try_each(volumes, |(volume, server)| self.tag_volume(volume, &server.metadata));
        let tagged = tokio::time::timeout(self.launch.common.timeout / 4, tagging).await;
        if let Err(fault) = tagged.unwrap_or_else(|_| Err(Fault::unknown("Cinder did not answer in time"))) {
            tracing::warn!(
                "the sweep will miss a volume that Nova fails to delete, as it has no tags: {}",
                fault.message
            );
        }
    }

    async fn tag_volume(&self, id: &str, of_server: &Tags) -> Result<(), Fault> {
        let Some(request) = self.services.cinder(Method::POST, &format!("volumes/{id}/metadata")).await? else {
            return Ok(());
        };
        let request = request.json(&json!({ "metadata": of_server }));
        unless_gone(self.services.api.send(READ, request).await, &GONE).map(drop)
    }

    pub(super) async fn delete_stray_volumes(&self, owner: &str, cluster: &str) -> Result<(), Fault> {
        let filter = json!({ OWNER_TAG: owner, CLUSTER_TAG: cluster }).to_string();
        let volumes: Vec<Volume> = all_pages(async |marker| {
            let listing = match self.services.cinder(Method::GET, "volumes/detail").await? {
                Some(request) => {
                    let request = request.query(&[("metadata", &filter)]).query(&[("marker", marker)]);
                    self.services.api.json(READ, request).await?
                }
                None => Listing { items: Vec::new(), links: Vec::new() },
            };
            Ok(listing.into_page(|volume: &Volume| &volume.id))
        })
        .await?;
        // A site can switch the filter off, and Cinder then ignores it.
        let is_stray = |volume: &&Volume| {
            let has = |key: &str, value: &str| volume.metadata.get(key).is_some_and(|own| own == value);
            let is_loose = volume.attachments.is_empty() && matches!(volume.status.as_str(), "available" | "error");
            is_loose && has(OWNER_TAG, owner) && has(CLUSTER_TAG, cluster)
        };
        try_each(volumes.iter().filter(is_stray), |volume| self.delete_volume(&volume.id)).await.map(drop)
    }

    async fn delete_volume(&self, id: &str) -> Result<(), Fault> {
        let Some(request) = self.services.cinder(Method::DELETE, &format!("volumes/{id}")).await? else {
            return Ok(());
        };
        unless_gone(self.services.api.send(DELETE, request).await, &GONE).map(drop)
    }
}
