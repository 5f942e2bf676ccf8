//! Amazon EC2, through its query API.

mod boot;
mod catalog;
mod check;
mod create;
mod driver;
mod errors;
#[cfg(test)]
#[path = "../../../fuzz/ec2.rs"]
mod fuzz;
mod indexes;
mod model;
mod query;
mod quotas;
mod run_instances;
mod settings;
mod signing;
mod spot;
mod teardown;

use std::rc::Rc;
use std::time::Duration;

use async_trait::async_trait;
use nodetide_planner::{Money, Name, Size};
use nodetide_pool::{Batch, Cloud, Created, DriverResult, Instance, InstanceRef};

use self::driver::Ec2;
pub use self::settings::Ec2Settings;
use crate::clouds::api::{BadKey, Call, CatalogEntry, Fault, Finding, Launch, Provider, ProviderSettings};

impl ProviderSettings for Ec2Settings {
    /// Another profile may be another account.
    fn place(&self, _: &Launch) -> String {
        let profile = self.profile.as_ref().map(|profile| format!(" as {profile}"));
        format!("ec2 {}{}", self.region, profile.unwrap_or_default())
    }

    fn zones(&self, launch: &Launch) -> Vec<Name> {
        self.subnets_or_zones(launch)
    }

    /// How long AWS advises waiting for a new id to show.
    fn listing_lag(&self) -> Duration {
        Duration::from_mins(5)
    }

    fn gives_eviction_notices(&self) -> bool {
        true
    }

    fn calls(&self) -> &'static [Call] {
        &query::CALLS
    }

    fn node_keys(&self) -> &'static [&'static str] {
        &settings::NODE_KEYS
    }

    fn protected_fields(&self) -> &'static [&'static str] {
        &run_instances::PROTECTED
    }

    fn family(&self, instance_type: &str) -> Name {
        quotas::class_of(instance_type).name.into()
    }

    fn validate(&self, launch: &Launch, owner: &str, sizes: &[Size]) -> Result<(), BadKey> {
        self.validate_keys(launch, sizes)?;
        let fits = |size| boot::largest(self, &launch.spec(size), owner);
        sizes.iter().try_for_each(fits).map_err(|fault| BadKey::new("user_data", fault))
    }

    fn connect(&self, launch: &Launch) -> Result<Rc<dyn Provider>, Fault> {
        Ok(Rc::new(Ec2::new(self, launch)?))
    }
}

#[async_trait(?Send)]
impl Cloud for Ec2 {
    async fn list(&self, owner: &str) -> DriverResult<Vec<Instance>> {
        Ok(self.living(owner).await?)
    }

    async fn look_up(&self, _: &str, ids: &[Name]) -> DriverResult<Vec<Instance>> {
        Ok(self.find(ids).await?)
    }

    async fn create(&self, batch: &Batch) -> DriverResult<Vec<Created>> {
        self.create_all(batch).await
    }

    async fn destroy(&self, instances: &[InstanceRef]) -> DriverResult<()> {
        let ids: Vec<Name> = instances.iter().map(|instance| instance.id.clone()).collect();
        Ok(self.terminate_all(&ids).await?)
    }

    async fn sweep(&self, owner: &str, cluster: &str) -> DriverResult<()> {
        Ok(self.delete_strays(owner, cluster).await?)
    }

    async fn console(&self, instance: &InstanceRef) -> DriverResult<Option<String>> {
        Ok(Some(self.console_output(&instance.id).await?))
    }

    async fn eviction_notices(&self, owner: &str) -> DriverResult<Vec<Name>> {
        Ok(self.marked_for_termination(owner).await?)
    }

    async fn spot_prices(&self, sizes: &[Size]) -> DriverResult<Vec<(Name, Money)>> {
        let prices = self.spot_prices_of(sizes).await?;
        Ok(self.launch.with_extras(sizes, |instance_type| prices.get(instance_type).copied()))
    }

    fn timeout(&self) -> Duration {
        self.launch.common.timeout
    }
}

#[async_trait(?Send)]
impl Provider for Ec2 {
    async fn check(&self, owner: &str, sizes: &[Size]) -> Vec<Finding> {
        self.check_all(owner, sizes).await
    }

    async fn catalog(&self, with_spot: bool) -> DriverResult<Vec<CatalogEntry>> {
        Ok(self.priced_types(with_spot).await?)
    }

    async fn attachments(&self, batch: &str) -> DriverResult<Option<Vec<String>>> {
        Ok(Some(self.attachments_of(batch).await?))
    }
}
