//! Amazon EC2, through its query API.

mod boot;
mod check;
mod create;
mod errors;
#[cfg(test)]
#[path = "../../../fuzz/ec2.rs"]
mod fuzz;
mod indexes;
mod model;
mod offers;
mod order;
mod query;
mod settings;
mod signing;
mod teardown;

use std::cell::RefCell;
use std::time::Duration;

use async_trait::async_trait;
use nodetide_planner::{Name, Size};
use nodetide_pool::{Batch, Cloud, Created, DriverResult, Instance, InstanceRef, OWNER_TAG};
use reqwest::Url;
use rustc_hash::FxHashSet;
use tokio::sync::OnceCell;

use self::model::{Described, Image, Reservation};
use self::query::{DESCRIBE, Query};
pub use self::settings::Ec2Settings;
use crate::clouds::api::{Api, Fault, Launch, Offer, Provider, outcomes};

const LIVING_STATES: [&str; 5] = ["pending", "running", "stopping", "stopped", "shutting-down"];
const MOST_FILTER_VALUES: usize = 190;

struct Ec2 {
    api: Api,
    endpoint: Url,
    own: Ec2Settings,
    launch: Launch,
    image: OnceCell<Image>,
    /// The client tokens of launches whose outcome is unknown.
    unanswered: RefCell<FxHashSet<String>>,
}

impl Ec2 {
    async fn describe_instances(&self, query: Query) -> Result<Vec<Described>, Fault> {
        let reservations: Vec<Reservation> = self.pages(DESCRIBE, query.with("MaxResults", 1000)).await?;
        Ok(reservations.into_iter().flat_map(|reservation| reservation.instances_set.item).collect())
    }

    async fn living(&self, owner: &str) -> Result<Vec<Instance>, Fault> {
        let query =
            Query::new("DescribeInstances").tagged(OWNER_TAG, owner).filter("instance-state-name", LIVING_STATES);
        Ok(self.describe_instances(query).await?.into_iter().filter_map(Described::into_living).collect())
    }

    /// Terminated ones too. As a filter, an id that EC2 does not know fails nothing.
    async fn by_id(&self, ids: &[Name]) -> Result<Vec<Described>, Fault> {
        let mut found = Vec::new();
        for some in ids.chunks(MOST_FILTER_VALUES) {
            found.extend(self.describe_instances(Query::new("DescribeInstances").filter("instance-id", some)).await?);
        }
        Ok(found)
    }
}

#[async_trait(?Send)]
impl Cloud for Ec2 {
    async fn list(&self, owner: &str) -> DriverResult<Vec<Instance>> {
        Ok(self.living(owner).await?)
    }

    async fn look_up(&self, _: &str, ids: &[Name]) -> DriverResult<Vec<Instance>> {
        let found = self.by_id(ids).await?;
        for (dead, why) in found.iter().filter_map(|found| Some((found, found.cause_of_death()?))) {
            tracing::warn!(instance = %dead.instance_id, "EC2 ended it: {why}");
        }
        Ok(found.into_iter().filter_map(Described::into_living).collect())
    }

    async fn create(&self, batch: &Batch) -> DriverResult<Vec<Created>> {
        outcomes(self.create_all(batch).await)
    }

    async fn destroy(&self, instances: &[InstanceRef]) -> DriverResult<()> {
        let ids: Vec<Name> = instances.iter().map(|instance| instance.id.clone()).collect();
        Ok(self.terminate_all(&ids).await?)
    }

    async fn sweep(&self, owner: &str, cluster: &str) -> DriverResult<()> {
        Ok(self.delete_strays(owner, cluster).await?)
    }

    fn timeout(&self) -> Duration {
        self.launch.common.timeout
    }
}

#[async_trait(?Send)]
impl Provider for Ec2 {
    async fn check(&self, owner: &str, sizes: &[Size]) -> DriverResult<Vec<String>> {
        Ok(self.prove(owner, sizes).await?)
    }

    async fn offers(&self, with_spot: bool) -> DriverResult<Vec<Offer>> {
        Ok(self.priced_types(with_spot).await?)
    }
}
