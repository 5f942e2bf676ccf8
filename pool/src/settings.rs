//! How the daemon is set up, after the config has been read and checked.

use std::collections::BTreeMap;
use std::fmt;
use std::time::Duration;

use nodetide_planner::{CloudTerms, Limits, Money, Name, Rules, Scaling, Size};

use crate::{
    BATCH_TAG, CLUSTER_TAG, Calendar, NodeRecord, OWNER_TAG, PRICE_TAG, Per, SIZE_TAG, Schedule, Tags, VERSION_TAG,
    ZONE_TAG,
};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Settings {
    /// The owner tag, and the start of node names.
    pub owner: Name,
    pub rules: Rules,
    /// One for each of `rules.clouds`.
    pub clouds: Vec<CloudSettings>,
    /// A running pool keeps the limits in `rules` as these have them at the time.
    pub schedules: Vec<Schedule>,
    pub polling: Polling,
    pub spend: SpendSettings,
    /// Look and plan, but change nothing.
    pub dry_run: bool,
}

impl Settings {
    /// The defaults for one cloud that has these sizes, without caps.
    pub fn of_catalog(owner: &str, sizes: Vec<Size>) -> Self {
        let clouds = vec![CloudTerms::new("catalog")];
        Self {
            owner: owner.into(),
            rules: Rules {
                limits: Limits::UNCAPPED,
                scaling: Scaling::default(),
                clouds,
                sizes,
                partitions: Vec::new(),
            },
            clouds: vec![CloudSettings::default()],
            schedules: Vec::new(),
            polling: Polling::default(),
            spend: SpendSettings::default(),
            dry_run: false,
        }
    }

    pub(crate) fn find_size(&self, cloud: usize, name: &str) -> Option<usize> {
        self.rules.sizes.iter().position(|size| size.cloud == cloud && size.name == name)
    }

    /// A node's size and partition. One that has lost its partition counts against the first that has its size.
    pub(crate) fn place_node(&self, cloud: usize, record: &NodeRecord) -> (Option<usize>, Option<usize>) {
        let (sizes, first) = (&self.rules.sizes, self.find_size(cloud, &record.size));
        let own = record.partition.as_ref().and_then(|name| self.rules.find_partition(name));
        let in_own = first.and_then(|first| {
            let mut copies = (first..sizes.len()).take_while(|&size| sizes[size].is_copy_of(&sizes[first]));
            copies.find(|&size| sizes[size].partition == own)
        });
        (in_own.or(first), own.or_else(|| sizes[first?].partition))
    }

    pub(crate) fn find_zone(&self, cloud: usize, zone: Option<&Name>) -> Option<u16> {
        self.rules.clouds[cloud].zones.iter().position(|known| Some(known) == zone).map(|place| place as u16)
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct CloudSettings {
    /// Where the driver looks, such as its kind and region. It may not change while instances live there.
    pub place: Name,
    /// Changes with the image and the user data. Instances tagged with another version are drained and replaced.
    pub version: Option<Name>,
    /// By name. Only a real cloud has them.
    pub sizes: BTreeMap<Name, SizeSettings>,
    /// Whether [`Cloud::eviction_notices`](crate::Cloud::eviction_notices) is worth calling.
    pub gives_eviction_notices: bool,
    /// Calls in flight, each one batch.
    pub max_concurrent_creates: usize,
    pub max_concurrent_destroys: usize,
    /// How often one name is sent while its outcome is unknown. After that, listings settle it.
    pub max_create_attempts: u32,
    /// How long a new instance may be missing from listings.
    pub listing_lag: Duration,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SizeSettings {
    /// In place of its cloud's, since a size may have its own image and user data.
    pub version: Name,
    /// Sizes that share a quota have the same one.
    pub family: Name,
}

impl CloudSettings {
    pub fn version_of(&self, size: &str) -> Option<&Name> {
        self.sizes.get(size).map(|size| &size.version).or(self.version.as_ref())
    }

    /// What the instances of a batch are tagged with.
    pub fn tags(&self, owner: &Name, cluster: &Name, batch: &Name, size: &Size, zone: Option<&Name>) -> Tags {
        let price = size.price.to_string().into();
        let always = [
            (OWNER_TAG, owner),
            (CLUSTER_TAG, cluster),
            (BATCH_TAG, batch),
            (SIZE_TAG, &size.name),
            (PRICE_TAG, &price),
        ];
        let optional = [(ZONE_TAG, zone), (VERSION_TAG, self.version_of(&size.name))];
        let given = optional.into_iter().filter_map(|(key, value)| Some((key, value?)));
        always.into_iter().chain(given).map(|(key, value)| (key.into(), value.clone())).collect()
    }
}

impl Default for CloudSettings {
    fn default() -> Self {
        Self {
            place: Name::default(),
            version: None,
            sizes: BTreeMap::new(),
            gives_eviction_notices: false,
            max_concurrent_creates: 4,
            max_concurrent_destroys: 4,
            max_create_attempts: 5,
            listing_lag: Duration::from_mins(1),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Polling {
    /// Each period is `None` for "auto".
    pub queue: Option<Duration>,
    pub nodes: Option<Duration>,
    pub cloud: Option<Duration>,
    pub max_backoff: Duration,
    pub stale_after: Duration,
    pub watchdog: Duration,
}

impl Default for Polling {
    fn default() -> Self {
        Self {
            queue: None,
            nodes: None,
            cloud: None,
            max_backoff: Duration::from_mins(5),
            stale_after: Duration::from_mins(2),
            watchdog: Duration::from_mins(1),
        }
    }
}

/// The budget, and when to alert about money.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SpendSettings {
    pub budget: Option<Budget>,
    pub calendar: Calendar,
    pub teams: Vec<TeamBudget>,
    pub budget_percents: Vec<u32>,
    /// How long a pool may be paid for without running a job.
    pub without_work: Duration,
    /// How long a held node may be idle.
    pub held_idle: Duration,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Budget {
    /// For each period of the calendar.
    pub amount: Money,
    /// A time limit to be ready for, even if no job has had it yet.
    pub longest_job: Duration,
}

impl Budget {
    /// How long a job without a limit is counted as running. `Duration::MAX` is through this period and the next.
    pub(crate) fn length_without_limit(self) -> Duration {
        if self.longest_job.is_zero() { Duration::MAX } else { self.longest_job }
    }
}

/// The budget of one account or partition. Its periods are in the pool's time zone.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TeamBudget {
    pub payer: Payer,
    pub budget: Budget,
    pub per: Per,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Payer {
    Account(Name),
    Partition(Name),
}

impl fmt::Display for Payer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Account(name) => write!(f, "account {name}"),
            Self::Partition(name) => write!(f, "partition {name}"),
        }
    }
}

impl Default for SpendSettings {
    fn default() -> Self {
        Self {
            budget: None,
            teams: Vec::new(),
            calendar: Calendar::default(),
            budget_percents: vec![50, 80, 95],
            without_work: Duration::from_hours(1),
            held_idle: Duration::from_hours(1),
        }
    }
}
