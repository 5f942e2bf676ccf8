//! `check --launch`: buys one node, sees it join, destroys it, and shows that nothing is left.

mod choice;
mod report;
mod teardown;

use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, anyhow, bail, ensure};
use humantime::format_duration;
use nodetide_actors::within;
use nodetide_drivers::clouds::api::Provider;
use nodetide_local::Access;
use nodetide_planner::{Name, Size};
use nodetide_pool::{
    Batch, Cloud, CloudSettings, Cluster, ClusterNode, ClusterNodeState, Instance, InstanceRef, InstanceState,
    RefusalKind, Scope, naming,
};
use tokio::time::Instant;

use self::report::Report;
use crate::lease::Candidate;
use crate::service::{Drivers, StateLock};
use crate::settings::{ClusterDriver, Config};

const CONSOLE_LINES: usize = 60;

struct Trial<'a> {
    owner: &'a Name,
    cluster: &'a dyn Cluster,
    cloud: &'a dyn Cloud,
    /// `None` for a cloud behind a script.
    provider: Option<Rc<dyn Provider>>,
    settings: &'a CloudSettings,
    zones: &'a [Name],
    report: Report,
}

/// The node, once its cloud has accepted it.
struct Bought {
    batch: Batch,
    instance: InstanceRef,
    accepted: Instant,
    /// Until it has shown in the cloud, its absence there proves nothing.
    was_seen: bool,
}

pub async fn run(config: &Config, wanted: Option<&str>) -> Result<()> {
    ensure!(!matches!(config.cluster, ClusterDriver::Local(_)), "--launch needs a cluster that cloud nodes can join");
    // A daemon would count on the same room under the caps, and would put the node to work.
    let _lock = StateLock::take(&config.state_dir).map_err(|error| error.context("stop the daemon for --launch"))?;
    match Candidate::new(config)? {
        Some(candidate) => candidate.lead_briefly(try_one(config, wanted)).await,
        None => try_one(config, wanted).await,
    }
}

async fn try_one(config: &Config, wanted: Option<&str>) -> Result<()> {
    let drivers = Drivers::new(config, Access::Owner)?;
    let cluster = &*drivers.cluster;
    let identity = within(cluster.timeout(), cluster.identity()).await?;
    let choice::Choice { size, boot_timeout, most_cost } = choice::choose(config, &drivers, &identity, wanted).await?;
    let trial = Trial {
        owner: &config.settings.owner,
        cluster,
        cloud: &*drivers.clouds[size.cloud],
        provider: drivers.real_clouds.get(&size.cloud).map(|real| real.provider()),
        settings: &config.settings.clouds[size.cloud],
        zones: &config.settings.rules.clouds[size.cloud].zones,
        report: Report::start()?,
    };
    let report = &trial.report;
    report.step(format_args!("nodetide {}, {}, cluster {identity}", env!("CARGO_PKG_VERSION"), trial.settings.place));
    report.step(format_args!(
        "buying one {} at {} an hour; that costs about {most_cost:.4} if it takes the whole boot_timeout of {}",
        size.name,
        size.price,
        format_duration(boot_timeout),
    ));
    let mut bought = trial.buy(size, &identity).await?;
    let joined = trial.await_join(&mut bought, boot_timeout).await;
    if let Err(why) = &joined {
        report.step(why);
        trial.show_console(&bought).await;
    }
    trial.tear_down(&mut bought).await?;
    joined.map_err(|why| why.context("the launch failed"))?;
    report.step("ok, a node was bought, joined the cluster and was destroyed");
    Ok(())
}

impl Trial<'_> {
    /// Tries each zone in turn, for as long as only that zone refuses.
    async fn buy(&self, size: &Size, cluster: &Name) -> Result<Bought> {
        let zones = self.zones;
        for zone in (0..zones.len().max(1)).map(|place| zones.get(place)) {
            let id = naming::new_batch_id(&mut fastrand::Rng::new());
            let names = vec![naming::node_name(self.owner, &id, 0)];
            let tags = Arc::new(self.settings.tags(self.owner, cluster, &id, size, zone));
            let (owner, size, zone) = (self.owner.clone(), size.clone(), zone.cloned());
            let batch = Batch { owner, id, size, tags, names, zone, together: false };
            if let Some(id) = self.create(&batch).await? {
                let instance = InstanceRef { id, name: batch.names[0].clone() };
                self.report.step(format_args!("the cloud has accepted it, as {}", instance.id));
                return Ok(Bought { batch, instance, accepted: Instant::now(), was_seen: false });
            }
        }
        bail!("the launch was refused, and nothing was bought")
    }

    /// The instance's id, or `None` if another zone is worth trying. An interrupt lets a request under way finish.
    async fn create(&self, batch: &Batch) -> Result<Option<Name>> {
        let place = batch.zone.as_ref().map(|zone| format!(" in {zone}")).unwrap_or_default();
        let mut may_exist = false;
        for _ in (0..self.settings.max_create_attempts).take_while(|_| !self.report.is_interrupted()) {
            self.report.step(format_args!("asking for {}{place}", batch.names[0]));
            let reply = within(self.cloud.timeout(), self.cloud.create(batch)).await;
            match reply.map(|mut created| created.pop().map(|created| (created.outcome, created.failure))) {
                Ok(Some((Ok(id), failure))) => {
                    failure.iter().for_each(|why| self.report.step(format_args!("it failed: {}", why.message)));
                    return Ok(Some(id));
                }
                Ok(Some((Err(refusal), _))) => {
                    self.report.step(format_args!("refused: {}", refusal.message));
                    match refusal.kind {
                        RefusalKind::Throttled => {}
                        _ if refusal.scope == Scope::Zone && !may_exist => return Ok(None),
                        _ => break,
                    }
                }
                unknown => {
                    may_exist = true;
                    let why = unknown.err().map_or("the reply leaves it out".to_owned(), |error| error.message);
                    self.report.step(format_args!("the outcome is unknown: {why}"));
                }
            }
            self.report.pause().await;
        }
        ensure!(may_exist, "the launch was refused or interrupted, and nothing was bought");
        self.await_listed(&batch.names[0]).await.map(Some)
    }

    async fn await_listed(&self, name: &Name) -> Result<Name> {
        self.report.step(format_args!("looking for it for up to {}", format_duration(self.settings.listing_lag)));
        let deadline = Instant::now() + self.settings.listing_lag;
        loop {
            let is_last = Instant::now() >= deadline;
            match within(self.cloud.timeout(), self.cloud.list(self.owner)).await {
                Ok(listed) => match listed.into_iter().find(|instance| instance.name == *name) {
                    Some(instance) => return Ok(instance.id),
                    None => ensure!(!is_last, "the launch was never answered, and the cloud does not list {name}"),
                },
                Err(error) => self.report.doubt(error),
            }
            self.report.pause_unless_given_up(name).await?;
        }
    }

    async fn await_join(&self, bought: &mut Bought, boot_timeout: Duration) -> Result<()> {
        let mut was_running = false;
        while !self.report.is_interrupted() {
            match self.in_cloud(bought).await {
                Some(Some(Instance { failure: Some(why), .. })) => {
                    bail!("the cloud could not start it: {}", why.message)
                }
                Some(Some(Instance { state: InstanceState::Stopped | InstanceState::Deleting, .. }) | None) => {
                    bail!("the instance has stopped or gone before it joined")
                }
                Some(Some(Instance { state: InstanceState::Running, .. })) if !was_running => {
                    was_running = true;
                    self.report.step("the instance runs; waiting for it to join the cluster");
                }
                _ => {}
            }
            let listed = self.in_cluster(bought).await.flatten();
            if let Some(node) = listed.as_ref().filter(|it| it.state != ClusterNodeState::Down) {
                let reason = node.reason.as_deref().unwrap_or("it gives no reason");
                ensure!(
                    node.state != ClusterNodeState::Faulty,
                    "it joined, but the scheduler finds it faulty: {reason}"
                );
                let room = node.allocatable.map(|room| format!(", with {room} for jobs")).unwrap_or_default();
                self.report.step(format_args!("it has joined the cluster{room}"));
                return Ok(());
            }
            ensure!(
                bought.accepted.elapsed() < boot_timeout,
                "it did not join within {}{}",
                format_duration(boot_timeout),
                listed.and_then(|node| node.reason).map(|why| format!(": {why}")).unwrap_or_default()
            );
            self.report.pause().await;
        }
        Err(anyhow!("interrupted; cleaning up"))
    }

    /// The outer `None` is for not knowing.
    async fn in_cloud(&self, bought: &mut Bought) -> Option<Option<Instance>> {
        let ids = [bought.instance.id.clone()];
        let is_past_lag = bought.accepted.elapsed() >= self.settings.listing_lag;
        let found = within(self.cloud.timeout(), self.cloud.look_up(self.owner, &ids)).await;
        let found = found.map_err(|error| self.report.doubt(error)).ok()?.into_iter().find(|it| it.id == ids[0]);
        bought.was_seen |= found.is_some();
        (bought.was_seen || is_past_lag).then_some(found)
    }

    /// The outer `None` is for not knowing.
    async fn in_cluster(&self, Bought { instance, .. }: &Bought) -> Option<Option<ClusterNode>> {
        let nodes =
            within(self.cluster.timeout(), self.cluster.nodes()).await.map_err(|error| self.report.doubt(error));
        let is_paired = |id: &Name| [&instance.id, &instance.name].contains(&id);
        Some(
            nodes
                .ok()?
                .iter()
                .find(|it| it.name == instance.name || it.instance.as_ref().is_some_and(is_paired))
                .cloned(),
        )
    }

    async fn show_console(&self, bought: &Bought) {
        if self.report.is_interrupted() {
            return;
        }
        match within(self.cloud.timeout(), self.cloud.console(&bought.instance)).await {
            Ok(Some(log)) if !log.trim().is_empty() => {
                self.report.step("the end of its console log:");
                let lines: Vec<_> = log.trim_end().lines().collect();
                lines[lines.len().saturating_sub(CONSOLE_LINES)..].iter().for_each(|line| self.report.quote(line));
            }
            Ok(_) => self.report.step("the cloud has no console log of it"),
            Err(error) => self.report.step(format_args!("its console log cannot be read: {error}")),
        }
    }
}
