//! What the owner of the pool has decided.

use std::time::Duration;

use crate::time::millis;
use crate::{Money, Name, Node, Partition, Size, Tuning};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Rules {
    pub limits: Limits,
    pub scaling: Scaling,
    pub clouds: Vec<CloudTerms>,
    pub sizes: Vec<Size>,
    /// See [`divide`](Self::divide). With none, the pool is undivided.
    pub partitions: Vec<Partition>,
}

impl Rules {
    /// For each cloud.
    pub fn zones(&self) -> Vec<Vec<Name>> {
        self.clouds.iter().map(|cloud| cloud.zones.clone()).collect()
    }

    pub fn boot_timeout(&self, node: &Node) -> Duration {
        node.size.and_then(|size| self.sizes[size].boot_timeout).unwrap_or(self.scaling.boot_timeout)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Limits {
    pub max_nodes: u32,
    /// Per hour.
    pub max_total_price: Money,
    pub min_nodes: u32,
}

impl Limits {
    /// For plans and replays, which buy nothing real.
    pub const UNCAPPED: Self = Self { max_nodes: u32::MAX, max_total_price: Money::UNLIMITED, min_nodes: 0 };
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Scaling {
    /// `None` is "auto": chosen per node, with spare room bought ahead of steady arrivals.
    pub idle_timeout: Option<Duration>,
    /// Listings in a row that must show a node idle before it is drained.
    pub consecutive_idle_count: u32,
    pub boot_timeout: Duration,
    pub down_timeout: Duration,
    /// How long a cap must block a job before busy nodes are drained for it.
    pub blocked_timeout: Duration,
    /// How long a job may leave an open node unused before we stop counting on it to start there.
    pub stall_timeout: Duration,
    /// Closed, open, closed... from a node's creation, repeating. Idle nodes retire only while one is open.
    pub shutdown_windows: Vec<Duration>,
    pub tuning: Tuning,
}

impl Default for Scaling {
    fn default() -> Self {
        Self {
            idle_timeout: None,
            consecutive_idle_count: 2,
            boot_timeout: Duration::from_mins(10),
            down_timeout: Duration::from_mins(10),
            blocked_timeout: Duration::from_mins(10),
            // Slurm's slowest stock scheduling pass comes once a minute.
            stall_timeout: Duration::from_mins(2),
            shutdown_windows: Vec::new(),
            tuning: Tuning::default(),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct CloudTerms {
    pub name: Name,
    pub max_nodes: Option<u32>,
    /// Zones or subnets, the preferred first. Empty if the cloud chooses.
    pub zones: Vec<Name>,
    /// An instance is billed for at least this long...
    pub billing_minimum: Duration,
    /// ...and in whole multiples of this.
    pub billing_period: Duration,
}

impl CloudTerms {
    pub fn new(name: impl Into<Name>) -> Self {
        Self {
            name: name.into(),
            max_nodes: None,
            zones: Vec::new(),
            billing_minimum: Duration::from_mins(1),
            billing_period: Duration::from_secs(1),
        }
    }

    /// The time paid for by an instance that lived for `life`.
    pub fn billed(&self, life: Duration) -> Duration {
        let period = millis(self.billing_period).max(1);
        Duration::from_millis(millis(life.max(self.billing_minimum)).div_ceil(period).saturating_mul(period))
    }
}
