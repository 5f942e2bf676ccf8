//! What the daemon must remember across a crash.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::LocalBoxFuture;
use nodetide_planner::{Money, Name, Order, Running, Time};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::{Event, JobTag, Mode, NodeState};

/// How long spend is kept.
pub const SPEND_KEPT: Duration = Duration::from_hours(400 * 24);

#[derive(Clone, Debug, thiserror::Error)]
#[error("journal: {0}")]
pub struct JournalError(pub String);

pub type JournalWrite = LocalBoxFuture<'static, Result<(), JournalError>>;

pub trait Journal {
    fn load(&mut self) -> Result<StoredState, JournalError>;

    /// When it ends, all of `entry` is durable, or none of it. It must not block. One write is under way at a time.
    fn write(&mut self, entry: Arc<JournalEntry>) -> JournalWrite;

    /// If not, the daemon does not work out samples and the shares of job groups.
    fn keeps_history(&self) -> bool {
        true
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct StoredState {
    pub nodes: Vec<NodeRecord>,
    /// `None` if nothing was ever written.
    pub pool: Option<PoolRecord>,
    /// What parts of the pool keep under keys of their own, as JSON.
    pub values: BTreeMap<Name, String>,
    /// The start of each day, with the billionths charged to sizes on it.
    pub days: Vec<(Time, i64)>,
    /// What accounts and partitions were charged, for at least the last 32 days that have any.
    pub shares: Vec<Charge>,
}

impl StoredState {
    /// `None` also if this version cannot read it: a part that stores a value must be able to start without.
    pub fn value<T: DeserializeOwned>(&self, key: &str) -> Option<T> {
        serde_json::from_str(self.values.get(key)?).ok()
    }

    /// For [`Cluster::recall`](crate::Cluster::recall).
    pub fn learnt_by_cluster(&self) -> Option<String> {
        self.value(crate::planning::LEARNT_BY_CLUSTER_KEY)
    }
}

#[derive(Clone, Debug, Default)]
pub struct JournalEntry {
    /// In the order of their names. Each replaces the record of that name.
    pub saved: Vec<NodeRecord>,
    pub removed: Vec<Name>,
    pub events: Vec<Event>,
    pub pool: PoolRecord,
    /// Each replaces the value of that key.
    pub values: BTreeMap<Name, String>,
    pub charges: Vec<Charge>,
    pub jobs: Vec<JobCharge>,
    pub sample: Option<Sample>,
}

/// It is stored whole. A field that is added needs a default, for the records of older versions.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct NodeRecord {
    pub name: Name,
    pub owner: Name,
    pub cluster: Name,
    pub cloud: Name,
    /// See [`CloudSettings::place`](crate::CloudSettings::place).
    pub place: Name,
    pub zone: Option<Name>,
    pub size: Name,
    #[serde(default)]
    pub partition: Option<Name>,
    pub price: Money,
    pub state: NodeState,
    /// `None` until the cloud has answered its create.
    pub instance: Option<Name>,
    pub created: Time,
    pub joined: bool,
    /// It is going, or went, without having been seen drained and empty.
    pub lost: bool,
    pub order: Option<Order>,
    /// Its drain is forced.
    pub evicts: bool,
    /// `None` until it is known to have an instance.
    pub billed_from: Option<Time>,
    /// While it is being destroyed: when it was last known to be billed.
    pub billed_until: Time,
    /// See [`Batch::together`](crate::Batch::together). A create that is sent again must be the same create.
    #[serde(default)]
    pub together: bool,
    /// The cloud refused others that were bought with it for one job.
    #[serde(default)]
    pub rolled_back: bool,
    #[serde(default)]
    pub bought_for: Option<JobTag>,
    /// It has yet to finish a job, so a failure of it counts towards a brake.
    #[serde(default)]
    pub is_on_trial: bool,
    /// What is wrong with it, with what the scheduler and the cloud say.
    #[serde(default)]
    pub failure: Option<String>,
    #[serde(default)]
    pub down: Option<Down>,
    /// Under a budget, how long the longest job that it has run was counted as.
    #[serde(default)]
    pub longest_job: Duration,
}

/// A node that had joined is down, or missing from the cluster.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Down {
    /// When that was first seen.
    pub began: Time,
    pub had_work: bool,
}

/// What is remembered of the pool as a whole.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct PoolRecord {
    pub mode: Mode,
    /// When the journal began. Of earlier spend it knows only that of the instances it found.
    pub counted_since: Time,
    /// Every living node's cost is charged up to here.
    pub booked_until: Time,
    /// The same for job groups.
    pub shared_until: Time,
    /// The next node that fails is held, for an operator to look at.
    pub keeps_next_failure: bool,
}

/// An addition to one day of one bucket. A correction may be negative.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Charge {
    pub day: Time,
    pub bucket: SpendBucket,
    pub billionths: i64,
}

/// An addition to what one job has cost on one day.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct JobCharge {
    pub run: Arc<Running>,
    /// When it was first listed as waiting, or else its start.
    pub submitted: Time,
    /// When it was first missing from the running jobs.
    pub ended: Option<Time>,
    /// Of its first node.
    pub partition: Option<Name>,
    pub day: Time,
    pub cost: Money,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum SpendBucket {
    /// These add up to the bill.
    Size { cloud: Name, size: Name },
    /// These add up to the part of it for which nodes had jobs.
    Group(Option<Name>),
    /// So do these.
    Account(Option<Name>),
    /// These add up to the part of the bill for nodes that have a partition.
    Partition(Name),
}

/// Whether the day that starts at `day` belongs to `span`. Going by its noon copes with a change of time zone.
pub fn is_day_within(day: Time, span: &Range<Time>) -> bool {
    span.contains(&(day + Duration::from_hours(12)))
}

/// The pool and the queue from `at` until the next sample. `None` is unknown.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Sample {
    pub at: Time,
    pub nodes: Option<u32>,
    pub booting: Option<u32>,
    pub idle: Option<u32>,
    pub busy: Option<u32>,
    /// Down, faulty or going.
    pub other: Option<u32>,
    pub waiting: Option<u32>,
    pub running: Option<u32>,
    pub price: Option<Money>,
}

impl Sample {
    /// For the time in which no daemon runs.
    pub(crate) fn unknown(at: Time) -> Self {
        Self { at, ..Self::default() }
    }
}

/// For dry runs and replays.
pub struct NoJournal;

impl Journal for NoJournal {
    fn load(&mut self) -> Result<StoredState, JournalError> {
        Ok(StoredState::default())
    }

    fn write(&mut self, _: Arc<JournalEntry>) -> JournalWrite {
        Box::pin(async { Ok(()) })
    }

    fn keeps_history(&self) -> bool {
        false
    }
}
