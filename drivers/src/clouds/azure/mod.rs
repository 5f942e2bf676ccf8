//! Azure virtual machines in one resource group. An instance's id is its name.

mod arm;
mod catalog;
mod check;
mod create;
mod credentials;
mod driver;
mod errors;
mod image;
mod machine_body;
mod resources;
mod settings;
mod skus;

use std::rc::Rc;
use std::time::Duration;

use async_trait::async_trait;
use nodetide_planner::{Money, Name, Size};
use nodetide_pool::{Batch, Cloud, Created, DriverResult, Instance, InstanceRef};

use self::driver::Azure;
use self::image::Image;
pub use self::settings::AzureSettings;
use crate::clouds::api::{
    BadKey, Call, CatalogEntry, Fault, Finding, Gibibytes, Launch, Provider, ProviderSettings, try_each,
};

impl ProviderSettings for AzureSettings {
    fn place(&self, _: &Launch) -> String {
        format!("azure {} {} {}", self.subscription, self.resource_group, self.location()).to_lowercase()
    }

    fn calls(&self) -> &'static [Call] {
        &arm::CALLS
    }

    fn node_keys(&self) -> &'static [&'static str] {
        &settings::NODE_KEYS
    }

    fn protected_fields(&self) -> &'static [&'static str] {
        &machine_body::PROTECTED
    }

    /// The name without its count of CPUs: `standard_ds_v5` for `Standard_D8s_v5`.
    fn family(&self, instance_type: &str) -> Name {
        let name = instance_type.to_lowercase();
        let (start, rest) = name.split_at(name.find(char::is_numeric).unwrap_or(0));
        format!("{start}{}", rest.trim_start_matches(|c: char| c.is_numeric() || c == '-')).into()
    }

    /// Most managed disks are charged as the next size in a series that doubles.
    fn billed_disk(&self) -> fn(Gibibytes, Option<&str>) -> Gibibytes {
        |size, kind| match kind {
            Some("PremiumV2_LRS" | "UltraSSD_LRS") => size,
            Some("Standard_LRS") => Gibibytes(size.0.clamp(32, 1 << 31).next_power_of_two()),
            _ => Gibibytes(size.0.clamp(4, 1 << 31).next_power_of_two()),
        }
    }

    fn validate(&self, launch: &Launch, _: &str, sizes: &[Size]) -> Result<(), BadKey> {
        let parse = |image| Image::parse(image).map(drop).map_err(|fault| BadKey::new("image", fault));
        launch.images().into_iter().try_for_each(parse)?;
        self.validate_keys(launch, sizes)
    }

    fn connect(&self, launch: &Launch) -> Result<Rc<dyn Provider>, Fault> {
        Ok(Rc::new(Azure::new(self, launch)?))
    }
}

#[async_trait(?Send)]
impl Cloud for Azure {
    async fn list(&self, owner: &str) -> DriverResult<Vec<Instance>> {
        Ok(self.instances(owner).await?)
    }

    async fn look_up(&self, _: &str, ids: &[Name]) -> DriverResult<Vec<Instance>> {
        Ok(try_each(ids, |id| self.machine(id)).await?.into_iter().flatten().map(Instance::from).collect())
    }

    async fn create(&self, batch: &Batch) -> DriverResult<Vec<Created>> {
        self.put_all(batch).await
    }

    async fn destroy(&self, instances: &[InstanceRef]) -> DriverResult<()> {
        Ok(try_each(instances, |instance| self.delete(&instance.id)).await.map(drop)?)
    }

    async fn sweep(&self, owner: &str, cluster: &str) -> DriverResult<()> {
        Ok(self.delete_strays(owner, cluster).await?)
    }

    async fn console(&self, instance: &InstanceRef) -> DriverResult<Option<String>> {
        Ok(Some(self.serial_log(&instance.id).await?))
    }

    async fn spot_prices(&self, sizes: &[Size]) -> DriverResult<Vec<(Name, Money)>> {
        Ok(self.spot_prices.get(&self.launch, sizes, self.priced_types(true)).await?)
    }

    fn timeout(&self) -> Duration {
        self.launch.common.timeout
    }
}

#[async_trait(?Send)]
impl Provider for Azure {
    async fn check(&self, _: &str, sizes: &[Size]) -> Vec<Finding> {
        self.check_all(sizes).await
    }

    async fn catalog(&self, with_spot: bool) -> DriverResult<Vec<CatalogEntry>> {
        Ok(self.priced_types(with_spot).await?)
    }

    async fn attachments(&self, batch: &str) -> DriverResult<Option<Vec<String>>> {
        Ok(Some(self.attachments_of(batch).await?))
    }
}
