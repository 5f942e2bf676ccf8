//! Slurm, through `squeue` and `scontrol`. Our nodes are dynamic ones: each instance joins with `slurmd -Z`.
//!
//! A listing of the queue goes from `rows` and `arrays` through `request` and `needs` to `queue`. `setup` holds what
//! changes seldom, and `reader` keeps it between listings. `steering` changes nodes, `requeue` moves jobs off them, and
//! `reasons` and `comments` tell users why they wait.

mod accounting;
mod arrays;
mod check;
mod comments;
mod conf;
mod constraint;
mod features;
#[cfg(test)]
#[path = "../../../fuzz/slurm.rs"]
mod fuzz;
mod hooks;
mod hostlist;
mod needs;
mod node;
mod partition;
mod queue;
mod reader;
mod reasons;
mod request;
mod requeue;
mod rows;
mod settings;
mod setup;
mod steering;
#[cfg(test)]
mod tests;
mod text;
mod tools;
mod usage;

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use futures_util::future::join3;
use nodetide_planner::{Name, Queue, Rules, Size};
use nodetide_pool::{Cluster, ClusterNode, DriverError, DriverResult, Opening, Snapshot};
use rustc_hash::FxHashMap;
use tokio::time::sleep;

use comments::Comments;
pub use conf::{ConfError, ConfOptions, slurm_conf};
pub use features::node_set;
use hooks::Hooks;
use reader::Reader;
use reasons::JobReasons;
pub use settings::SlurmSettings;
use setup::SetupListing;
use steering::Steering;
use text::Config;
use tools::Tools;

/// Between rounds of writing comments and drain reasons.
const ROUND: Duration = Duration::from_secs(2);
const HOOK_RETRY: Duration = Duration::from_secs(15);

pub struct SlurmCluster {
    reader: Reader,
    steering: Steering,
    settings: SlurmSettings,
}

impl SlurmCluster {
    pub fn new(settings: SlurmSettings, sizes: &[Size]) -> Self {
        Self {
            reader: Reader::new(Tools::new(&settings), sizes),
            steering: Steering::new(Hooks::new(&settings)),
            settings,
        }
    }

    /// After the config was reloaded.
    async fn comment_on_jobs(&self, latest: &dyn Fn() -> Arc<Snapshot>) {
        if !self.settings.job_comments {
            return;
        }
        let mut comments = Comments::default();
        loop {
            sleep(ROUND).await;
            let (jobs, snapshot) = (self.reader.commentable(), latest());
            if !jobs.is_empty() {
                let reasons = JobReasons::new(&snapshot, &jobs);
                comments.write(&self.reader.tools, &jobs, |job| reasons.comment(job)).await;
            }
        }
    }

    async fn restate_drains(&self, latest: &dyn Fn() -> Arc<Snapshot>) {
        loop {
            sleep(ROUND).await;
            let mut reasons: FxHashMap<_, _> = reasons::of_drains(&latest());
            reasons.retain(|name, reason| self.reader.is_drained_for_another_reason(name, reason));
            if let Err(error) = self.steering.restate(&self.reader, &reasons).await {
                tracing::debug!("the reasons of drains were not written: {error}");
            }
        }
    }

    async fn retry_hooks(&self) {
        loop {
            sleep(HOOK_RETRY).await;
            self.steering.hooks.retry().await;
        }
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
        self.steering.welcome(&self.reader, nodes).await.map(drop)
    }

    async fn ping(&self, names: &[Name]) -> DriverResult<()> {
        self.steering.ping(&self.reader, names).await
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

    async fn evict(&self, names: &[Name]) -> DriverResult<()> {
        requeue::evict(&self.reader, names).await
    }

    async fn check(&self, max_nodes: u32) -> DriverResult<Vec<String>> {
        let tools = &self.reader.tools;
        let listing = SetupListing::read(tools).await?;
        let users = tools.show(&["assoc_mgr", "flags=users"]).await?;
        let mut findings = check::findings(&listing, &self.reader.sizes(), max_nodes);
        findings.extend(check::privileges(&listing.config, &users, rustix::process::getuid().as_raw()));
        Ok(findings)
    }

    fn set_rules(&self, rules: &Rules) {
        self.reader.set_sizes(&rules.sizes);
    }

    async fn follow(&self, latest: &dyn Fn() -> Arc<Snapshot>) {
        join3(self.comment_on_jobs(latest), self.restate_drains(latest), self.retry_hooks()).await;
    }

    fn timeout(&self) -> Duration {
        self.settings.timeout + requeue::CLEAN_UP_WAIT
    }
}
