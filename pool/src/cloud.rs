//! What the daemon asks of a cloud.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use nodetide_planner::{Money, Name, Size, Time};
use serde::{Deserialize, Serialize};

use crate::{Changes, DriverResult};

pub const OWNER_TAG: &str = "nodetide-owner";
pub const CLUSTER_TAG: &str = "nodetide-cluster";
pub const BATCH_TAG: &str = "nodetide-batch";
pub const SIZE_TAG: &str = "nodetide-size";
pub const PRICE_TAG: &str = "nodetide-price";
/// Only where the cloud has [`zones`](crate::CloudSettings::zones).
pub const ZONE_TAG: &str = "nodetide-zone";
/// Only where the cloud has a [`version`](crate::CloudSettings::version).
pub const VERSION_TAG: &str = "nodetide-version";
/// Only where the config has partitions.
pub const PARTITION_TAG: &str = "nodetide-partition";

pub type Tags = BTreeMap<Name, Name>;

/// A driver only translates: retries, pacing and the question of whose an instance is belong to the daemon.
///
/// Calls run concurrently on one thread and must not block it. Any of them may be dropped half way.
#[async_trait(?Send)]
pub trait Cloud {
    /// Every instance of `owner` that exists, or an error: never part of them. Others' instances may appear.
    async fn list(&self, owner: &str) -> DriverResult<Vec<Instance>>;

    /// Those of `ids` that exist must appear.
    async fn look_up(&self, owner: &str, ids: &[Name]) -> DriverResult<Vec<Instance>>;

    /// The same name again gives the same instance. An error, or a name left out of the reply, means unknown.
    async fn create(&self, batch: &Batch) -> DriverResult<Vec<Created>>;

    /// Gone already is success.
    async fn destroy(&self, instances: &[InstanceRef]) -> DriverResult<()>;

    /// Deletes disks, interfaces and addresses that carry both of these tags and that no instance has or will have.
    /// Called about once an hour.
    async fn sweep(&self, _owner: &str, _cluster: &str) -> DriverResult<()> {
        Ok(())
    }

    /// The end of an instance's console log, if the cloud keeps one. Asked for before a failed node is destroyed.
    async fn console(&self, _instance: &InstanceRef) -> DriverResult<Option<String>> {
        Ok(None)
    }

    /// The ids of the spot instances that the cloud is about to take back. Called every few seconds while there are
    /// spot nodes, if the cloud's settings say that it [gives notices](crate::CloudSettings::gives_eviction_notices).
    async fn eviction_notices(&self, _owner: &str) -> DriverResult<Vec<Name>> {
        Ok(Vec::new())
    }

    /// What each of these spot sizes really costs an hour today, by name. Called about once an hour, for a real cloud.
    async fn spot_prices(&self, _sizes: &[Size]) -> DriverResult<Vec<(Name, Money)>> {
        Ok(Vec::new())
    }

    /// How long one call may take before the daemon drops it.
    fn timeout(&self) -> Duration;

    fn changes(&self) -> Changes {
        Changes::Unannounced
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Instance {
    pub id: Name,
    pub name: Name,
    pub size: Name,
    pub owner: Name,
    pub state: InstanceState,
    pub created: Time,
    /// Without tags, `owner` alone says whose it is.
    pub tags: Option<Arc<Tags>>,
    /// Why it will never run, if the cloud accepted it and then failed to start it.
    pub failure: Option<Box<Refusal>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum InstanceState {
    Pending,
    Running,
    Stopped,
    Deleting,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct InstanceRef {
    pub id: Name,
    pub name: Name,
}

/// Nodes of one size, created together. Each name is `OWNER-BATCH-INDEX`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Batch {
    pub owner: Name,
    pub id: Name,
    pub size: Size,
    pub tags: Arc<Tags>,
    pub names: Vec<Name>,
    /// The same for every attempt. After a refusal for capacity, the daemon tries the next zone under new names.
    pub zone: Option<Name>,
    /// The nodes serve jobs of several nodes: all or none where the cloud can, and in a placement group if asked.
    pub together: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Created {
    pub name: Name,
    /// The instance's id, or why there certainly is none.
    pub outcome: Result<Name, Refusal>,
    /// The instance exists, but has failed to start for this reason. It counts until it has been destroyed.
    pub failure: Option<Refusal>,
}

impl Created {
    pub fn new(name: Name, outcome: Result<Name, Refusal>) -> Self {
        Self { name, outcome, failure: None }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Refusal {
    pub kind: RefusalKind,
    pub scope: Scope,
    /// In the cloud's own words.
    pub message: String,
    pub retry_after: Option<Duration>,
}

impl Refusal {
    /// Refused credentials concern the whole cloud. Anything else gets the narrowest scope.
    pub fn new(kind: RefusalKind, message: impl Into<String>) -> Self {
        let scope = if kind == RefusalKind::Auth { Scope::Cloud } else { Scope::Zone };
        Self { kind, scope, message: message.into(), retry_after: None }
    }
}

/// What else the cloud would refuse for the same reason, from the narrowest to the widest.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Scope {
    /// This size in this zone.
    #[default]
    Zone,
    /// This size in every zone.
    Size,
    /// The sizes that share this one's quota and market, and have at least as many CPUs.
    Family,
    /// Every spot size, or every on-demand size.
    Market,
    Cloud,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum RefusalKind {
    Throttled,
    Quota,
    Capacity,
    Invalid,
    Auth,
}
