//! Takes the trial's node out of the cluster and the cloud, and looks for what is left.

use std::time::Duration;

use anyhow::{Result, bail};
use nodetide_actors::within;
use nodetide_planner::{Name, counted};
use nodetide_pool::ClusterNodeState;
use tokio::time::Instant;

use super::{Bought, Trial};

const REPEAT_DESTROY: Duration = Duration::from_secs(15);
/// For disks and interfaces to follow their instance. Azure may hold an interface for three minutes.
const LINGERING: Duration = Duration::from_mins(5);

impl Trial<'_> {
    /// Like the daemon, it never destroys a node that may have a job, and never stops trying by itself.
    pub(super) async fn tear_down(&self, bought: &mut Bought) -> Result<()> {
        let node_name = self.empty(bought).await?;
        self.report.step("destroying it");
        let mut next_destroy = Instant::now();
        while self.in_cloud(bought).await != Some(None) {
            if Instant::now() >= next_destroy {
                let destroy = self.cloud.destroy(std::slice::from_ref(&bought.instance));
                within(self.cloud.timeout(), destroy).await.unwrap_or_else(|error| self.report.doubt(error));
                next_destroy = Instant::now() + REPEAT_DESTROY;
            }
            self.report.pause_unless_given_up(&bought.instance.name).await?;
        }
        self.report.step("the instance has gone");
        self.await_no_trace(bought, node_name).await
    }

    /// Returns the node's name in the cluster.
    async fn empty(&self, bought: &Bought) -> Result<Name> {
        let cluster = self.cluster;
        loop {
            match self.in_cluster(bought).await {
                Some(None) => return Ok(bought.instance.name.clone()),
                Some(Some(node)) => {
                    let names = [node.name];
                    let outcome = match node.state {
                        ClusterNodeState::Open => {
                            within(cluster.timeout(), cluster.drain(&names)).await.map(|()| false)
                        }
                        _ if node.jobs > 0 || node.state == ClusterNodeState::Held => Ok(false),
                        ClusterNodeState::Down => Ok(true),
                        _ => within(cluster.timeout(), cluster.release(&names)).await.map(|freed| !freed.is_empty()),
                    };
                    match outcome {
                        Ok(true) => return Ok(names[0].clone()),
                        Ok(false) if node.jobs > 0 => self
                            .report
                            .doubt(format_args!("waiting for the end of {} on it", counted(node.jobs, "job"))),
                        Ok(false) => self.report.doubt("waiting for the scheduler to let it go"),
                        Err(error) => self.report.doubt(error),
                    }
                }
                None => {}
            }
            self.report.pause_unless_given_up(&bought.instance.name).await?;
        }
    }

    async fn await_no_trace(&self, bought: &Bought, node_name: Name) -> Result<()> {
        let (deadline, names) = (Instant::now() + LINGERING, [node_name]);
        loop {
            let why = match self.look_for_traces(bought, &names).await {
                Ok(summary) => {
                    self.report.step(summary);
                    return Ok(());
                }
                Err(why) => why,
            };
            if Instant::now() >= deadline || self.report.is_given_up() {
                return Err(why.context("the clean-up is not complete"));
            }
            self.report.doubt(why);
            self.report.pause().await;
        }
    }

    async fn look_for_traces(&self, bought: &Bought, names: &[Name]) -> Result<&'static str> {
        within(self.cluster.timeout(), self.cluster.forget(names, false)).await?;
        if self.in_cluster(bought).await != Some(None) {
            bail!("the cluster may still list {}", names[0]);
        }
        let mut listed = within(self.cloud.timeout(), self.cloud.list(self.owner)).await?.into_iter();
        if let Some(twin) = listed.find(|it| it.name == bought.instance.name) {
            bail!("the cloud still lists {} as {}", twin.name, twin.id);
        }
        let attachments = match &self.provider {
            Some(provider) => within(self.cloud.timeout(), provider.attachments(&bought.batch.id)).await?,
            None => None,
        };
        match attachments {
            None => Ok("no instance and no node is left; this cloud cannot show whether a disk is"),
            Some(left) if left.is_empty() => Ok("no instance, disk, interface, address or node is left"),
            Some(left) => bail!("the cloud still has {}", left.join(", ")),
        }
    }
}
