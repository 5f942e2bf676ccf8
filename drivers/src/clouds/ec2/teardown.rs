//! Terminating instances, and deleting what outlived them.

use jiff::{SignedDuration, Timestamp};
use nodetide_planner::Name;
use nodetide_pool::{BATCH_TAG, CLUSTER_TAG, InstanceState, OWNER_TAG, RefusalKind};
use rustc_hash::FxHashSet;
use serde::Deserialize;

use super::driver::Ec2;
use super::model::{Done, Set, Tag};
use super::query::{DELETE, DESCRIBE, Query, TERMINATE, TERMINATE_INSTANCES};
use crate::clouds::api::Fault;

/// Half of what EC2 takes, so that the next call need not wait for a full bucket.
const MOST_AT_ONCE: usize = 500;
/// A younger volume may be on its way to an instance.
const STRAY_AGE: SignedDuration = SignedDuration::from_mins(15);

/// A volume or a network interface.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Attachment {
    #[serde(alias = "volumeId", alias = "networkInterfaceId")]
    id: Name,
    status: Name,
    create_time: Option<Timestamp>,
    #[serde(default)]
    tag_set: Set<Tag>,
}

/// Whether one instance may be what the whole call failed for. Under a policy that goes by tags, one that has lost
/// them is unauthorized.
fn may_be_one_instance(fault: &Fault) -> bool {
    fault.refusal == Some(RefusalKind::Invalid) || fault.code == "UnauthorizedOperation"
}

impl Ec2 {
    pub(super) async fn terminate_all(&self, ids: &[Name]) -> Result<(), Fault> {
        let mut result = Ok(());
        for some in ids.chunks(MOST_AT_ONCE) {
            result = result.and(match self.terminate(some).await {
                Err(fault) if may_be_one_instance(&fault) => self.terminate_the_living(some).await,
                other => other,
            });
        }
        result
    }

    async fn terminate_the_living(&self, ids: &[Name]) -> Result<(), Fault> {
        let living = self.by_id(ids).await?.into_iter().filter(|found| found.state().is_some());
        let mut parts = vec![living.map(|found| found.instance_id).collect::<Vec<_>>()];
        let mut result = Ok(());
        // By halves, so that one that is protected does not keep the others alive.
        while let Some(mut part) = parts.pop().filter(|part| !part.is_empty()) {
            match self.terminate(&part).await {
                Ok(()) => {}
                Err(fault) if !may_be_one_instance(&fault) => return Err(fault),
                Err(fault) if part.len() == 1 => result = Err(fault),
                Err(_) => parts.extend([part.split_off(part.len() / 2), part]),
            }
        }
        result
    }

    async fn terminate(&self, ids: &[Name]) -> Result<(), Fault> {
        self.api.pace(TERMINATE_INSTANCES, ids.len() as u32).await?;
        let done = self.call::<Done>(TERMINATE, &Query::new("TerminateInstances").list("InstanceId", ids)).await;
        done.map(drop).inspect_err(|_| self.api.give_back(TERMINATE_INSTANCES, ids.len() as u32))
    }

    pub(super) async fn delete_strays(&self, owner: &str, cluster: &str) -> Result<(), Fault> {
        let mut result = Ok(());
        for kind in ["Volume", "NetworkInterface"] {
            for id in self.strays(kind, owner, cluster).await? {
                let query = Query::new(&format!("Delete{kind}")).with(format_args!("{kind}Id"), &id);
                match self.call::<Done>(DELETE, &query).await {
                    Ok(_) => tracing::info!(%id, "deleted what no instance had"),
                    Err(fault) if fault.code.ends_with(".NotFound") => {}
                    Err(fault) => result = Err(fault),
                }
            }
        }
        result
    }

    pub(super) async fn attachments_of(&self, batch: &str) -> Result<Vec<String>, Fault> {
        let mut found: Vec<Attachment> = Vec::new();
        for action in ["DescribeVolumes", "DescribeNetworkInterfaces"] {
            found.extend(self.pages(DESCRIBE, Query::new(action).tagged(BATCH_TAG, batch)).await?);
        }
        Ok(found.into_iter().filter(|it| it.status != "deleted").map(|it| it.id.into()).collect())
    }

    async fn strays(&self, kind: &str, owner: &str, cluster: &str) -> Result<Vec<Name>, Fault> {
        let query = Query::new(&format!("Describe{kind}s")).tagged(OWNER_TAG, owner).filter("status", ["available"]);
        let mut loose: Vec<Attachment> = self.pages(DESCRIBE, query.with("MaxResults", 500)).await?;
        let old = Timestamp::now() - STRAY_AGE;
        loose.retain(|it| {
            let is_ours = |key, value: &str| it.tag_set.get(key).is_some_and(|tag| tag == value);
            let is_stray = it.status == "available" && it.create_time.is_none_or(|created| created < old);
            is_stray && is_ours(OWNER_TAG, owner) && is_ours(CLUSTER_TAG, cluster)
        });
        if loose.is_empty() {
            return Ok(Vec::new());
        }
        // An interface does not tell its age.
        let pending = self.living(owner).await?.into_iter().filter(|instance| instance.state == InstanceState::Pending);
        let launching: FxHashSet<Name> =
            pending.filter_map(|instance| instance.tags?.get(BATCH_TAG).cloned()).collect();
        loose.retain(|it| it.tag_set.get(BATCH_TAG).is_none_or(|batch| !launching.contains(batch)));
        Ok(loose.into_iter().map(|it| it.id).collect())
    }
}
