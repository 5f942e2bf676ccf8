//! Reads and deletes instances and their disks.

use std::cell::RefCell;

use nodetide_planner::Name;
use nodetide_pool::{CLUSTER_TAG, Instance, OWNER_TAG};
use reqwest::{Method, Url};
use rustc_hash::FxHashMap;
use serde_json::Value;

use super::compute::{Compute, Disk, Machine, READ, last_part};
use super::labels;
use super::settings::GceSettings;
use crate::clouds::api::{DailySpotPrices, Fault, Launch, Progress, try_each};

/// A disk younger than this may belong to an instance that is still being made.
const YOUNGEST_STRAY: jiff::SignedDuration = jiff::SignedDuration::from_mins(30);
const CONSOLE_BYTES: i32 = 64 << 10;

pub struct Gce {
    pub settings: GceSettings,
    pub launch: Launch,
    pub compute: Compute,
    pub spot_prices: DailySpotPrices,
    /// The operation that is deleting each instance, until the instance is seen to be gone.
    deletes: RefCell<FxHashMap<Name, Url>>,
}

fn instance_path(id: &str) -> String {
    format!("zones/{}", id.replacen('/', "/instances/", 1))
}

/// The path of what a person gave as a URL, a path, or a name within `parent`.
pub fn linked(parent: &str, given: &str) -> String {
    let start = ["projects/", "global/", "regions/"].iter().find_map(|word| given.find(word));
    start.map_or_else(|| format!("{parent}/{given}"), |start| given[start..].to_owned())
}

impl Gce {
    pub fn new(settings: &GceSettings, launch: &Launch) -> Result<Self, Fault> {
        let compute = Compute::new(settings, launch)?;
        Ok(Self {
            settings: settings.clone(),
            launch: launch.clone(),
            compute,
            spot_prices: DailySpotPrices::default(),
            deletes: RefCell::default(),
        })
    }

    pub fn subnet(&self) -> String {
        linked(&format!("regions/{}/subnetworks", self.compute.region), &self.settings.subnet)
    }

    pub async fn instances(&self, owner: &str) -> Result<Vec<Instance>, Fault> {
        let machines = self.compute.in_region::<Machine>(&labels::filter(OWNER_TAG, owner)).await?;
        Ok(machines.into_iter().map(Instance::from).collect())
    }

    pub async fn instance(&self, id: &str) -> Result<Option<Instance>, Fault> {
        let found = self.compute.find::<Machine>(&instance_path(id)).await?;
        if found.is_none() {
            self.deletes.borrow_mut().remove(id);
        }
        Ok(found.map(Instance::from))
    }

    /// Each delete counts against the project's concurrent operations, so one that is under way is not sent again.
    pub async fn delete(&self, id: &Name) -> Result<(), Fault> {
        let earlier = self.deletes.borrow_mut().remove(id);
        let progress = match &earlier {
            Some(operation) => self.compute.progress(operation).await.ok(),
            None => None,
        };
        let operation = match progress {
            Some(Progress::Going) => earlier,
            Some(Progress::Failed(why)) => return Err(Fault::unknown(format_args!("cannot delete {id}: {why}"))),
            Some(Progress::Ready) | None => self.compute.delete(&instance_path(id)).await?,
        };
        self.deletes.borrow_mut().extend(operation.map(|operation| (id.clone(), operation)));
        Ok(())
    }

    /// Interfaces and ephemeral addresses are part of an instance, so only disks can stray.
    pub async fn delete_strays(&self, owner: &str, cluster: &str) -> Result<(), Fault> {
        let disks = self.compute.in_region::<Disk>(&labels::filter(OWNER_TAG, owner)).await?;
        let is_stray = |disk: &&Disk| {
            let tags = labels::decode(&disk.labels);
            let has = |key, ours: &str| tags.get(key).is_some_and(|tag| tag == ours);
            let is_old = jiff::Timestamp::now().duration_since(disk.creation_timestamp) > YOUNGEST_STRAY;
            has(OWNER_TAG, owner) && has(CLUSTER_TAG, cluster) && disk.users.is_empty() && is_old
        };
        let delete = async |disk: &Disk| {
            tracing::info!("deleting the stray disk {}", disk.name);
            self.compute.delete(&format!("zones/{}/disks/{}", last_part(&disk.zone), disk.name)).await
        };
        try_each(disks.iter().filter(is_stray), delete).await.map(drop)
    }

    pub async fn serial_port(&self, id: &str) -> Result<String, Fault> {
        let request = self.compute.request(Method::GET, &format!("{}/serialPort", instance_path(id)));
        let output: Value = self.compute.api.json(READ, request.query(&[("start", -CONSOLE_BYTES)])).await?;
        Ok(output["contents"].as_str().unwrap_or_default().to_owned())
    }
}
