//! Slurm, through its command-line tools. Our nodes are dynamic ones: each instance joins with `slurmd -Z`.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use nodetide_actors::{Cluster, ClusterNode, DriverResult, Opening};
use nodetide_planner::{Name, Queue, Size};
use serde::Deserialize;

/// The keys of `[cluster]`. The tools and slurm.conf are found as in a shell, by `PATH` and `SLURM_CONF`.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct SlurmSettings {
    /// For one run of `squeue` or `scontrol`.
    #[serde(with = "humantime_serde")]
    pub timeout: Duration,
}

impl Default for SlurmSettings {
    fn default() -> Self {
        Self { timeout: Duration::from_secs(30) }
    }
}

pub struct SlurmCluster {
    settings: SlurmSettings,
}

impl SlurmCluster {
    pub fn new(settings: SlurmSettings, _sizes: &[Size]) -> Self {
        Self { settings }
    }

    /// After the config was reloaded.
    pub fn set_sizes(&self, _sizes: &[Size]) {}

    /// Each setting of the running Slurm that would stop nodetide working, with its fix.
    pub async fn check(&self) -> DriverResult<Vec<String>> {
        unimplemented!()
    }
}

#[async_trait(?Send)]
impl Cluster for SlurmCluster {
    async fn identity(&self) -> DriverResult<Name> {
        unimplemented!()
    }

    async fn queue(&self) -> DriverResult<Arc<Queue>> {
        unimplemented!()
    }

    async fn nodes(&self) -> DriverResult<Arc<Vec<ClusterNode>>> {
        unimplemented!()
    }

    async fn open(&self, _: &[Opening]) -> DriverResult<()> {
        unimplemented!()
    }

    async fn drain(&self, _: &[Name]) -> DriverResult<()> {
        unimplemented!()
    }

    async fn forget(&self, _: &[Name], _: bool) -> DriverResult<()> {
        unimplemented!()
    }

    fn timeout(&self) -> Duration {
        self.settings.timeout
    }
}
