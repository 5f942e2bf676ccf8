//! Slurm, through `squeue` and `scontrol`. Our nodes are dynamic ones: each instance joins with `slurmd -Z`.
//!
//! A listing of the queue goes from `rows` through `request` and `demand` to `queue`. `site` holds what changes
//! seldom, and `reader` keeps it between listings. `steering` makes every change.

mod accounting;
mod check;
mod conf;
mod constraint;
mod demand;
mod features;
#[cfg(test)]
#[path = "../../../fuzz/slurm.rs"]
mod fuzz;
mod hostlist;
mod ledger;
mod node;
mod partition;
mod queue;
mod reader;
mod request;
mod rows;
mod site;
mod steering;
#[cfg(test)]
mod tests;
mod text;
mod tools;

use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, UNIX_EPOCH};

use async_trait::async_trait;
use nodetide_planner::{Name, Queue, Size};
use nodetide_pool::{Cluster, ClusterNode, DriverError, DriverResult, Opening};
use serde::Deserialize;

pub use conf::{ConfError, ConfOptions, slurm_conf};
use reader::Reader;
use site::SiteListing;
use steering::{CLEAN_UP_WAIT, Steering};
use text::Config;
use tools::Tools;

/// The keys of `[cluster]`. The tools find slurm.conf as they do in a shell.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct SlurmSettings {
    /// Where `squeue` and `scontrol` are, if not on the `PATH`.
    pub bin_dir: Option<PathBuf>,
    /// For one run of either.
    #[serde(with = "humantime_serde")]
    pub timeout: Duration,
}

impl Default for SlurmSettings {
    fn default() -> Self {
        Self { bin_dir: None, timeout: Duration::from_secs(30) }
    }
}

pub struct SlurmCluster {
    reader: Reader,
    steering: Steering,
    timeout: Duration,
}

impl SlurmCluster {
    pub fn new(settings: SlurmSettings, sizes: &[Size]) -> Self {
        Self {
            reader: Reader::new(Tools::new(&settings), sizes),
            steering: Steering::default(),
            timeout: settings.timeout,
        }
    }

    /// After the config was reloaded.
    pub fn set_sizes(&self, sizes: &[Size]) {
        self.reader.set_sizes(sizes);
    }

    /// Each setting of the running Slurm that would stop nodetide working with up to `max_nodes`, with its fix.
    pub async fn check(&self, max_nodes: u32) -> DriverResult<Vec<String>> {
        let tools = &self.reader.tools;
        let listing = SiteListing::read(tools).await?;
        let users = tools.show(&["assoc_mgr", "flags=users"]).await?;
        let mut findings = check::findings(&listing, &self.reader.sizes(), max_nodes);
        findings.extend(check::privileges(&listing.config, &users, rustix::process::getuid().as_raw()));
        Ok(findings)
    }
}

#[async_trait(?Send)]
impl Cluster for SlurmCluster {
    async fn identity(&self) -> DriverResult<Name> {
        match Config(self.reader.tools.show(&["config"]).await?).get("ClusterName") {
            "" => Err(DriverError::new("`scontrol show config` printed no ClusterName")),
            name => Ok(name.into()),
        }
    }

    async fn queue(&self) -> DriverResult<Arc<Queue>> {
        self.reader.queue().await
    }

    async fn nodes(&self) -> DriverResult<Arc<Vec<ClusterNode>>> {
        self.reader.nodes().await.map(Arc::new)
    }

    async fn open(&self, nodes: &[Opening]) -> DriverResult<()> {
        self.steering.open(&self.reader, nodes).await
    }

    async fn greet(&self, nodes: &[Opening]) -> DriverResult<()> {
        self.steering.weigh(&self.reader, nodes).await.map(drop)
    }

    async fn drain(&self, names: &[Name]) -> DriverResult<()> {
        self.steering.drain(&self.reader, names).await
    }

    async fn release(&self, names: &[Name]) -> DriverResult<Vec<Name>> {
        self.steering.release(&self.reader, names).await
    }

    async fn forget(&self, names: &[Name], _lost: bool) -> DriverResult<()> {
        self.steering.forget(&self.reader, names).await
    }

    fn timeout(&self) -> Duration {
        self.timeout + CLEAN_UP_WAIT
    }
}

fn epoch_seconds() -> u64 {
    UNIX_EPOCH.elapsed().unwrap_or_default().as_secs()
}
