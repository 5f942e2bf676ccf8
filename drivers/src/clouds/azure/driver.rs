//! Reads and deletes machines, and what they leave behind.

use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::time::{Duration, Instant};

use nodetide_planner::Name;
use nodetide_pool::{BATCH_TAG, CLUSTER_TAG, Instance, OWNER_TAG};
use reqwest::{Method, Url};
use rustc_hash::{FxHashMap, FxHashSet};
use serde_json::Value;
use tokio::sync::OnceCell;

use super::arm::{ADDRESSES, Arm, DISKS, INTERFACES, MACHINES, READ};
use super::errors;
use super::image::{Image, ImageInfo};
use super::resources::{Attachment, Machine, Status};
use super::settings::AzureSettings;
use super::skus::{self, Skus};
use crate::clouds::api::{Anonymous, Api, DailySpotPrices, Fault, Launch, try_each};

/// Power states take a listing of the whole subscription, and the cluster sees sooner that a node is down.
const POWER_PERIOD: Duration = Duration::from_mins(20);

pub struct Azure {
    pub settings: AzureSettings,
    pub launch: Launch,
    pub arm: Arm,
    pub spot_prices: DailySpotPrices,
    images: RefCell<FxHashMap<String, Rc<ImageInfo>>>,
    skus: OnceCell<Skus>,
    power_read: Cell<Option<Instant>>,
    /// Machines that are listed as failed, but were found to run.
    running_though_failed: RefCell<FxHashSet<Name>>,
}

impl Azure {
    pub fn new(settings: &AzureSettings, launch: &Launch) -> Result<Self, Fault> {
        Ok(Self {
            settings: settings.clone(),
            launch: launch.clone(),
            arm: Arm::new(settings, launch)?,
            spot_prices: DailySpotPrices::default(),
            images: RefCell::default(),
            skus: OnceCell::new(),
            power_read: Cell::new(None),
            running_though_failed: RefCell::default(),
        })
    }

    pub async fn image(&self, given: &str) -> Result<Rc<ImageInfo>, Fault> {
        if let Some(known) = self.images.borrow().get(given) {
            return Ok(known.clone());
        }
        let info = Image::parse(given)?.read(&self.arm, &self.settings.location()).await?;
        Ok(self.images.borrow_mut().entry(given.to_owned()).or_insert(Rc::new(info)).clone())
    }

    pub async fn skus(&self) -> Result<&Skus, Fault> {
        self.skus.get_or_try_init(async || skus::read(&self.arm, &self.settings.location()).await).await
    }

    pub async fn instances(&self, owner: &str) -> Result<Vec<Instance>, Fault> {
        let mut machines = self.machines(owner).await?;
        if !machines.is_empty() && self.power_read.get().is_none_or(|read| read.elapsed() >= POWER_PERIOD) {
            self.power_read.set(Some(Instant::now()));
            self.add_power_states(&mut machines).await;
        }
        self.add_failures(&mut machines).await;
        Ok(machines.into_iter().map(Instance::from).collect())
    }

    /// A listing says only that a machine has failed. Its instance view says why, and whether it runs all the same.
    async fn add_failures(&self, machines: &mut [Machine]) {
        let known = self.running_though_failed.take();
        let is_unexplained =
            |it: &&mut Machine| it.has_failed() && it.properties.instance_view.is_none() && !known.contains(&it.name);
        let reads = try_each(machines.iter_mut().filter(is_unexplained), async |machine| {
            machine.properties.instance_view =
                self.machine(&machine.name).await?.and_then(|it| it.properties.instance_view);
            Ok(())
        });
        // Those that cannot be read now count as running, and are read at the next listing.
        tokio::time::timeout(self.launch.common.timeout / 4, reads).await.ok();
        let running = machines.iter().filter(|it| it.has_failed() && (it.is_in("running") || known.contains(&it.name)));
        self.running_though_failed.replace(running.map(|it| it.name.clone()).collect());
    }

    /// Azure cannot filter by tag.
    pub async fn machines(&self, owner: &str) -> Result<Vec<Machine>, Fault> {
        let mut machines: Vec<Machine> = self.arm.all(self.arm.in_group(MACHINES, "")).await?;
        let location = self.settings.location();
        machines
            .retain(|machine| machine.tags.has(OWNER_TAG, owner) && machine.location.eq_ignore_ascii_case(&location));
        Ok(machines)
    }

    pub async fn machine(&self, name: &str) -> Result<Option<Machine>, Fault> {
        let mut url = self.arm.in_group(MACHINES, name);
        url.query_pairs_mut().append_pair("$expand", "instanceView");
        self.arm.find(url).await
    }

    /// Without them a stopped machine still counts, as running.
    async fn add_power_states(&self, machines: &mut [Machine]) {
        let mut url = self.arm.in_subscription(MACHINES.provider, MACHINES.version);
        url.query_pairs_mut().append_pair("statusOnly", "true");
        let statuses = match tokio::time::timeout(self.launch.common.timeout / 4, self.arm.all::<Status>(url)).await {
            Ok(Ok(statuses)) => statuses,
            Ok(Err(fault)) => return tracing::warn!("cannot read the machines' power states: {fault}"),
            Err(_) => return tracing::warn!("cannot read the machines' power states: no answer in time"),
        };
        let mut views: FxHashMap<_, _> =
            statuses.into_iter().map(|status| (status.id.to_lowercase(), status.properties)).collect();
        for machine in machines {
            machine.properties.instance_view =
                views.remove(&machine.id.to_lowercase()).and_then(|found| found.instance_view);
        }
    }

    pub async fn delete(&self, name: &str) -> Result<(), Fault> {
        let mut url = self.arm.in_group(MACHINES, name);
        url.query_pairs_mut().append_pair("forceDeletion", "true");
        self.arm.delete(url).await
    }

    /// A machine exists before its attachments do, and they bear its name, so machines are listed last. An address
    /// that a stray interface holds goes in the sweep after.
    pub async fn delete_strays(&self, owner: &str, cluster: &str) -> Result<(), Fault> {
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

    /// By name too, in case a disk has not taken its machine's tags.
    pub async fn attachments_of(&self, batch: &str) -> Result<Vec<String>, Fault> {
        let mut found: Vec<Attachment> = Vec::new();
        for kind in [DISKS, INTERFACES, ADDRESSES] {
            found.extend(self.arm.all(self.arm.in_group(kind, "")).await?);
        }
        found.retain(|it| it.tags.has(BATCH_TAG, batch) || it.name.split('-').any(|part| part == batch));
        Ok(found.into_iter().map(|it| it.name).collect())
    }

    /// Azure gives a signed link to the log, so our token is not sent there.
    pub async fn serial_log(&self, name: &str) -> Result<String, Fault> {
        let url = self.arm.in_group(MACHINES, &format!("{name}/retrieveBootDiagnosticsData"));
        let links: Value =
            self.arm.api.json(READ, self.arm.api.request(Method::POST, url).header("content-length", 0)).await?;
        let is_safe = |link: &Url| link.scheme() == "https" || link.origin() == self.arm.endpoint.origin();
        let link = links["serialConsoleLogBlobUri"].as_str().and_then(|link| link.parse().ok()).filter(is_safe);
        let link = link.ok_or_else(|| Fault::unknown("Azure has no serial log of it"))?;
        let storage = Api::new(&link, &self.launch.common, Rc::new(Anonymous), errors::read)?;
        let reply = storage.send(READ, storage.request(Method::GET, link)).await?;
        // The blob is padded with zeros.
        Ok(String::from_utf8_lossy(&reply.body).replace('\0', ""))
    }
}
