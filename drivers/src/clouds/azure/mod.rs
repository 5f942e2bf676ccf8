//! Azure virtual machines in one resource group. An instance's id is its name.

mod arm;
mod create;
mod credentials;
mod errors;
mod image;
mod offers;
mod resources;
mod settings;

use std::cell::Cell;
use std::time::{Duration, Instant};

use async_trait::async_trait;
use nodetide_planner::{Name, Size};
use nodetide_pool::{Batch, CLUSTER_TAG, Cloud, Created, DriverResult, Instance, InstanceRef, OWNER_TAG};
use rustc_hash::{FxHashMap, FxHashSet};
use serde::de::IgnoredAny;

use self::arm::{ADDRESSES, Arm, DISKS, INTERFACES, MACHINES, NETWORK_VERSION};
use self::image::Image;
use self::resources::{Attachment, Machine, Status};
pub use self::settings::AzureSettings;
use crate::clouds::api::{Fault, Launch, Offer, Provider, check_sizes, try_each};

/// Power states take a listing of the whole subscription, and the cluster sees sooner that a node is down.
const POWER_PERIOD: Duration = Duration::from_mins(20);

struct Azure {
    settings: AzureSettings,
    launch: Launch,
    image: Image,
    arm: Arm,
    power_read: Cell<Option<Instant>>,
}

impl Azure {
    /// Azure cannot filter by tag.
    async fn machines(&self, owner: &str) -> Result<Vec<Machine>, Fault> {
        let mut machines: Vec<Machine> = self.arm.all(self.arm.in_group(MACHINES, "")).await?;
        let location = self.settings.location();
        machines
            .retain(|machine| machine.tags.has(OWNER_TAG, owner) && machine.location.eq_ignore_ascii_case(&location));
        Ok(machines)
    }

    async fn machine(&self, name: &str) -> Result<Option<Machine>, Fault> {
        let mut url = self.arm.in_group(MACHINES, name);
        url.query_pairs_mut().append_pair("$expand", "instanceView");
        self.arm.find(url).await
    }

    /// Without them a stopped machine still counts, as running.
    async fn add_power_states(&self, machines: &mut [Machine]) {
        let mut url = self.arm.in_subscription(MACHINES.provider, MACHINES.version);
        url.query_pairs_mut().append_pair("statusOnly", "true");
        let statuses = match tokio::time::timeout(self.timeout() / 8, self.arm.all::<Status>(url)).await {
            Ok(Ok(statuses)) => statuses,
            failed => return tracing::debug!("no power states: {:?}", failed.map(Result::err)),
        };
        let mut views: FxHashMap<_, _> =
            statuses.into_iter().map(|status| (status.id.to_lowercase(), status.properties)).collect();
        for machine in machines {
            machine.properties.instance_view =
                views.remove(&machine.id.to_lowercase()).and_then(|found| found.instance_view);
        }
    }
}

#[async_trait(?Send)]
impl Cloud for Azure {
    async fn list(&self, owner: &str) -> DriverResult<Vec<Instance>> {
        let mut machines = self.machines(owner).await?;
        if !machines.is_empty() && self.power_read.get().is_none_or(|read| read.elapsed() >= POWER_PERIOD) {
            self.power_read.set(Some(Instant::now()));
            self.add_power_states(&mut machines).await;
        }
        Ok(machines.into_iter().map(Instance::from).collect())
    }

    async fn look_up(&self, _: &str, ids: &[Name]) -> DriverResult<Vec<Instance>> {
        Ok(try_each(ids, |id| self.machine(id)).await?.into_iter().flatten().map(Instance::from).collect())
    }

    async fn create(&self, batch: &Batch) -> DriverResult<Vec<Created>> {
        self.put_all(batch).await
    }

    async fn destroy(&self, instances: &[InstanceRef]) -> DriverResult<()> {
        try_each(instances, |instance| {
            let mut url = self.arm.in_group(MACHINES, &instance.id);
            url.query_pairs_mut().append_pair("forceDeletion", "true");
            self.arm.delete(url)
        })
        .await?;
        Ok(())
    }

    /// A machine exists before its attachments do, and they bear its name, so machines are listed last. An address
    /// that a stray interface holds goes in the sweep after.
    async fn sweep(&self, owner: &str, cluster: &str) -> DriverResult<()> {
        let mut strays = Vec::new();
        for kind in [DISKS, INTERFACES, ADDRESSES] {
            let all: Vec<Attachment> = self.arm.all(self.arm.in_group(kind, "")).await?;
            let is_ours = |found: &Attachment| found.tags.has(OWNER_TAG, owner) && found.tags.has(CLUSTER_TAG, cluster);
            strays.extend(
                all.into_iter().filter(|found| is_ours(found) && found.is_loose()).map(|found| (kind, found.name)),
            );
        }
        if !strays.is_empty() {
            let machines: Vec<Machine> = self.arm.all(self.arm.in_group(MACHINES, "")).await?;
            let names: FxHashSet<&str> = machines.iter().map(|machine| machine.name.as_str()).collect();
            strays.retain(|(_, name)| !name.match_indices('-').any(|(end, _)| names.contains(&name[..end])));
        }
        try_each(strays, |(kind, name)| {
            tracing::info!("deleting the stray {}/{name}", kind.provider);
            self.arm.delete(self.arm.in_group(kind, &name))
        })
        .await?;
        Ok(())
    }

    fn timeout(&self) -> Duration {
        self.launch.common.timeout
    }
}

#[async_trait(?Send)]
impl Provider for Azure {
    async fn check(&self, owner: &str, sizes: &[Size]) -> DriverResult<Vec<String>> {
        let AzureSettings { resource_group, subnet, security_group, .. } = &self.settings;
        let mut found =
            vec![format!("resource group {resource_group}: {} machines of {owner}", self.machines(owner).await?.len())];
        let image = &self.launch.common.image;
        let named = |what: &str, id: &str, fault: Fault| Fault::unknown(format_args!("{what} {id}: {fault}"));
        self.image.check(&self.arm, &self.settings.location()).await.map_err(|fault| named("image", image, fault))?;
        found.push(format!("image: {image}"));
        for (what, id) in [("subnet", Some(subnet)), ("security group", security_group.as_ref())] {
            let Some(id) = id else { continue };
            self.arm
                .get::<IgnoredAny>(self.arm.url(id, NETWORK_VERSION))
                .await
                .map_err(|fault| named(what, id, fault))?;
            found.push(format!("{what}: {id}"));
        }
        found.push(check_sizes(sizes, &self.machine_sizes().await?, &self.settings.location())?);
        Ok(found)
    }

    async fn offers(&self, with_spot: bool) -> DriverResult<Vec<Offer>> {
        Ok(self.priced_offers(with_spot).await?)
    }
}
