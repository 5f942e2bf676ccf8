//! OpenStack's Nova, which makes a server's ports and volumes itself.

mod catalog;
mod check;
mod create;
mod driver;
mod keystone;
mod login;
mod servers;
mod services;
mod settings;
mod volumes;

use std::cell::RefCell;
use std::rc::Rc;
use std::time::Duration;

use async_trait::async_trait;
use nodetide_planner::{Name, Size};
use nodetide_pool::{Batch, Cloud, Created, DriverResult, Instance, InstanceRef};

use self::driver::OpenStack;
pub use self::settings::OpenStackSettings;
use crate::clouds::api::{BadKey, Call, CatalogEntry, Fault, Finding, Launch, Provider, ProviderSettings, try_each};

impl ProviderSettings for OpenStackSettings {
    fn place(&self, _: &Launch) -> String {
        let entry = self.cloud.as_deref().unwrap_or_default();
        format!("openstack {} {} {entry}", self.project, self.region).trim_end().to_owned()
    }

    fn calls(&self) -> &'static [Call] {
        &services::CALLS
    }

    fn node_keys(&self) -> &'static [&'static str] {
        &["extra_networks"]
    }

    fn protected_fields(&self) -> &'static [&'static str] {
        &create::PROTECTED
    }

    /// A project's quotas cover all its flavors.
    fn family(&self, _: &str) -> Name {
        Name::default()
    }

    fn validate(&self, launch: &Launch, _: &str, sizes: &[Size]) -> Result<(), BadKey> {
        self.validate_keys(launch, sizes)
    }

    fn connect(&self, launch: &Launch) -> Result<Rc<dyn Provider>, Fault> {
        Ok(Rc::new(OpenStack::new(self, launch)?))
    }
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
        let servers = RefCell::new(Vec::new());
        let deleted = try_each(instances, async |instance| {
            let Some(server) = self.server(&instance.id).await? else { return Ok(()) };
            let deleted = self.delete(&server).await;
            servers.borrow_mut().push(server);
            deleted
        });
        let deleted = deleted.await;
        self.tag_volumes_of(&servers.take()).await;
        Ok(deleted.map(drop)?)
    }

    async fn sweep(&self, owner: &str, cluster: &str) -> DriverResult<()> {
        Ok(self.delete_stray_volumes(owner, cluster).await?)
    }

    async fn console(&self, instance: &InstanceRef) -> DriverResult<Option<String>> {
        Ok(Some(self.console_output(&instance.id).await?))
    }

    fn timeout(&self) -> Duration {
        self.launch.common.timeout
    }
}

#[async_trait(?Send)]
impl Provider for OpenStack {
    async fn check(&self, _: &str, sizes: &[Size]) -> Vec<Finding> {
        self.check_all(sizes).await
    }

    async fn catalog(&self, _: bool) -> DriverResult<Vec<CatalogEntry>> {
        Ok(self.flavor_entries().await?)
    }

    async fn attachments(&self, _: &str) -> DriverResult<Option<Vec<String>>> {
        Ok(None)
    }
}
