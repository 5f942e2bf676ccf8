//! Google Compute Engine. An instance's id is `ZONE/NAME`.

mod compute;
mod create;
mod credentials;
mod errors;
mod labels;
mod offers;
mod prices;
mod settings;

use std::time::Duration;

use async_trait::async_trait;
use nodetide_planner::{Name, Size};
use nodetide_pool::{Batch, CLUSTER_TAG, Cloud, Created, DriverResult, Instance, InstanceRef, OWNER_TAG};
use reqwest::Method;
use serde::de::IgnoredAny;

use self::compute::{Compute, Disk, Machine, READ};
pub use self::settings::GceSettings;
use crate::clouds::api::{Fault, Launch, Offer, Provider, check_sizes, try_each};

/// A disk younger than this may belong to an instance that is still being made.
const YOUNGEST_STRAY: jiff::SignedDuration = jiff::SignedDuration::from_mins(30);

struct Gce {
    settings: GceSettings,
    launch: Launch,
    compute: Compute,
}

fn instance_path(id: &str) -> String {
    format!("zones/{}", id.replacen('/', "/instances/", 1))
}

#[async_trait(?Send)]
impl Cloud for Gce {
    async fn list(&self, owner: &str) -> DriverResult<Vec<Instance>> {
        let machines = self.compute.in_region::<Machine>(&labels::filter(OWNER_TAG, owner)).await?;
        Ok(machines.into_iter().map(Instance::from).collect())
    }

    async fn look_up(&self, _: &str, ids: &[Name]) -> DriverResult<Vec<Instance>> {
        let found = try_each(ids, async |id| self.compute.find::<Machine>(&instance_path(id)).await).await?;
        Ok(found.into_iter().flatten().map(Instance::from).collect())
    }

    async fn create(&self, batch: &Batch) -> DriverResult<Vec<Created>> {
        self.insert(batch).await
    }

    async fn destroy(&self, instances: &[InstanceRef]) -> DriverResult<()> {
        try_each(instances, async |instance| self.compute.delete(&instance_path(&instance.id)).await).await?;
        Ok(())
    }

    /// Interfaces and ephemeral addresses are part of an instance, so only disks can stray.
    async fn sweep(&self, owner: &str, cluster: &str) -> DriverResult<()> {
        let disks = self.compute.in_region::<Disk>(&labels::filter(OWNER_TAG, owner)).await?;
        let is_stray = |disk: &&Disk| {
            let tags = labels::decode(&disk.labels);
            [(OWNER_TAG, owner), (CLUSTER_TAG, cluster)]
                .iter()
                .all(|(key, ours)| tags.get(*key).is_some_and(|tag| tag == ours))
                && disk.users.is_empty()
                && jiff::Timestamp::now().duration_since(disk.creation_timestamp) > YOUNGEST_STRAY
        };
        try_each(disks.iter().filter(is_stray), async |disk| {
            tracing::info!("deleting the stray disk {}", disk.name);
            self.compute.delete(&format!("zones/{}/disks/{}", compute::last_part(&disk.zone), disk.name)).await
        })
        .await?;
        Ok(())
    }

    fn timeout(&self) -> Duration {
        self.launch.common.timeout
    }
}

#[async_trait(?Send)]
impl Provider for Gce {
    async fn check(&self, owner: &str, sizes: &[Size]) -> DriverResult<Vec<String>> {
        let ours = self.list(owner).await?.len();
        let mut found = vec![format!("project {}: {ours} instances of {owner}", self.settings.project)];
        for (what, path) in [("image", self.image()), ("subnet", self.subnet())] {
            let request = self.compute.request(Method::GET, &path);
            let named = |fault| Fault::unknown(format_args!("{what} {path}: {fault}"));
            self.compute.api.json::<IgnoredAny>(READ, request).await.map_err(named)?;
            found.push(format!("{what}: {path}"));
        }
        let offers: Vec<_> = self.machine_types().await?.iter().map(offers::MachineType::offer).collect();
        found.push(check_sizes(sizes, &offers, &self.launch.common.zones.join(" or "))?);
        Ok(found)
    }

    async fn offers(&self, with_spot: bool) -> DriverResult<Vec<Offer>> {
        Ok(self.priced_offers(with_spot).await?)
    }
}
