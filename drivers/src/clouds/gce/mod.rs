//! Google Compute Engine. An instance's id is `ZONE/NAME`.

mod catalog;
mod check;
mod compute;
mod create;
mod credentials;
mod driver;
mod errors;
mod labels;
mod prices;
mod properties;
mod series;
mod settings;

use std::rc::Rc;
use std::time::Duration;

use async_trait::async_trait;
use nodetide_planner::{Money, Name, Size};
use nodetide_pool::{BATCH_TAG, Batch, Cloud, Created, DriverResult, Instance, InstanceRef};

use self::compute::Disk;
use self::driver::Gce;
use self::series::Series;
pub use self::settings::GceSettings;
use crate::clouds::api::{
    BadKey, Call, CatalogEntry, Fault, Finding, Gibibytes, Launch, Provider, ProviderSettings, try_each,
};

impl ProviderSettings for GceSettings {
    fn place(&self, launch: &Launch) -> String {
        format!("gce {} {}", self.project, settings::region(launch))
    }

    fn calls(&self) -> &'static [Call] {
        &compute::CALLS
    }

    fn node_keys(&self) -> &'static [&'static str] {
        &settings::NODE_KEYS
    }

    fn protected_fields(&self) -> &'static [&'static str] {
        &properties::PROTECTED
    }

    fn family(&self, instance_type: &str) -> Name {
        Series(instance_type).name().into()
    }

    fn billed_disk(&self) -> fn(Gibibytes, Option<&str>) -> Gibibytes {
        |size, _| properties::at_least_smallest(size)
    }

    fn validate(&self, launch: &Launch, _: &str, sizes: &[Size]) -> Result<(), BadKey> {
        self.validate_keys(launch, sizes)
    }

    fn connect(&self, launch: &Launch) -> Result<Rc<dyn Provider>, Fault> {
        Ok(Rc::new(Gce::new(self, launch)?))
    }
}

#[async_trait(?Send)]
impl Cloud for Gce {
    async fn list(&self, owner: &str) -> DriverResult<Vec<Instance>> {
        Ok(self.instances(owner).await?)
    }

    async fn look_up(&self, _: &str, ids: &[Name]) -> DriverResult<Vec<Instance>> {
        Ok(try_each(ids, |id| self.instance(id)).await?.into_iter().flatten().collect())
    }

    async fn create(&self, batch: &Batch) -> DriverResult<Vec<Created>> {
        self.insert(batch).await
    }

    async fn destroy(&self, instances: &[InstanceRef]) -> DriverResult<()> {
        Ok(try_each(instances, |instance| self.delete(&instance.id)).await.map(drop)?)
    }

    async fn sweep(&self, owner: &str, cluster: &str) -> DriverResult<()> {
        Ok(self.delete_strays(owner, cluster).await?)
    }

    async fn console(&self, instance: &InstanceRef) -> DriverResult<Option<String>> {
        Ok(Some(self.serial_port(&instance.id).await?))
    }

    async fn spot_prices(&self, sizes: &[Size]) -> DriverResult<Vec<(Name, Money)>> {
        Ok(self.spot_prices.get(&self.launch, sizes, self.priced_types(true)).await?)
    }

    fn timeout(&self) -> Duration {
        self.launch.common.timeout
    }
}

#[async_trait(?Send)]
impl Provider for Gce {
    async fn check(&self, _: &str, sizes: &[Size]) -> Vec<Finding> {
        self.check_all(sizes).await
    }

    async fn catalog(&self, with_spot: bool) -> DriverResult<Vec<CatalogEntry>> {
        Ok(self.priced_types(with_spot).await?)
    }

    async fn attachments(&self, batch: &str) -> DriverResult<Option<Vec<String>>> {
        let disks = self.compute.in_region::<Disk>(&labels::filter(BATCH_TAG, batch)).await?;
        Ok(Some(disks.into_iter().map(|disk| disk.name).collect()))
    }
}
