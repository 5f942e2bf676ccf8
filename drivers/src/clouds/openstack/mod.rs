//! OpenStack's Nova. Ports and volumes are Nova's own making and go with the server, so there is nothing to sweep.

mod create;
mod keystone;
mod login;
mod offers;
mod servers;
mod services;
mod settings;

use std::time::Duration;

use async_trait::async_trait;
use nodetide_planner::{Name, Size};
use nodetide_pool::{Batch, Cloud, Created, DriverResult, Instance, InstanceRef};

use self::services::Services;
pub use self::settings::OpenStackSettings;
use crate::clouds::api::{Launch, Offer, Provider, check_sizes, try_each};

struct OpenStack {
    settings: OpenStackSettings,
    launch: Launch,
    services: Services,
}

#[async_trait(?Send)]
impl Cloud for OpenStack {
    async fn list(&self, owner: &str) -> DriverResult<Vec<Instance>> {
        Ok(self.servers(owner, &[]).await?)
    }

    async fn look_up(&self, _: &str, ids: &[Name]) -> DriverResult<Vec<Instance>> {
        Ok(try_each(ids, |id| self.server(id)).await?.into_iter().flatten().map(Instance::from).collect())
    }

    async fn create(&self, batch: &Batch) -> DriverResult<Vec<Created>> {
        self.boot_all(batch).await
    }

    async fn destroy(&self, instances: &[InstanceRef]) -> DriverResult<()> {
        try_each(instances, |instance| self.delete(&instance.id)).await?;
        Ok(())
    }

    fn timeout(&self) -> Duration {
        self.launch.common.timeout
    }
}

#[async_trait(?Send)]
impl Provider for OpenStack {
    async fn check(&self, owner: &str, sizes: &[Size]) -> DriverResult<Vec<String>> {
        let project = format!("project {}", self.settings.project);
        Ok(vec![
            format!("{project}: {} servers of {owner}", self.list(owner).await?.len()),
            format!("image: {}", self.services.id_of(services::IMAGES, &self.launch.common.image).await?),
            format!("network: {}", self.services.id_of(services::NETWORKS, &self.settings.network).await?),
            check_sizes(sizes, &self.offers(false).await?, &project)?,
        ])
    }

    async fn offers(&self, _: bool) -> DriverResult<Vec<Offer>> {
        Ok(self.flavors().await?.into_iter().map(Offer::from).collect())
    }
}
