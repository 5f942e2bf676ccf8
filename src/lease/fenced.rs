use std::rc::Rc;
use std::time::Duration;

use async_trait::async_trait;
use nodetide_drivers::clusters::kubernetes::Tenure;
use nodetide_planner::{Money, Name, Size};
use nodetide_pool::{Batch, Changes, Cloud, Created, DriverResult, Instance, InstanceRef};

/// A cloud in which nothing is created or destroyed without the Lease.
pub struct FencedCloud(pub Rc<dyn Cloud>, pub Tenure);

#[async_trait(?Send)]
#[deny(clippy::missing_trait_methods)]
impl Cloud for FencedCloud {
    async fn create(&self, batch: &Batch) -> DriverResult<Vec<Created>> {
        self.1.guard(self.0.create(batch)).await
    }

    async fn destroy(&self, instances: &[InstanceRef]) -> DriverResult<()> {
        self.1.guard(self.0.destroy(instances)).await
    }

    async fn sweep(&self, owner: &str, cluster: &str) -> DriverResult<()> {
        self.1.guard(self.0.sweep(owner, cluster)).await
    }

    async fn list(&self, owner: &str) -> DriverResult<Vec<Instance>> {
        self.0.list(owner).await
    }

    async fn look_up(&self, owner: &str, ids: &[Name]) -> DriverResult<Vec<Instance>> {
        self.0.look_up(owner, ids).await
    }

    fn changes(&self) -> Changes {
        self.0.changes()
    }

    async fn console(&self, instance: &InstanceRef) -> DriverResult<Option<String>> {
        self.0.console(instance).await
    }

    async fn eviction_notices(&self, owner: &str) -> DriverResult<Vec<Name>> {
        self.0.eviction_notices(owner).await
    }

    async fn spot_prices(&self, sizes: &[Size]) -> DriverResult<Vec<(Name, Money)>> {
        self.0.spot_prices(sizes).await
    }

    fn timeout(&self) -> Duration {
        self.0.timeout()
    }
}
