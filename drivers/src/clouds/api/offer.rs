//! A size as a provider's own APIs describe it, for `nodetide catalog`.

use nodetide_planner::Money;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Offer {
    /// What the cloud calls it.
    pub instance_type: String,
    pub family: String,
    pub architecture: Architecture,
    pub cpus: u32,
    /// Nominal.
    pub memory_mib: u32,
    pub gpus: u32,
    /// One lower-case word.
    pub gpu_type: Option<String>,
    /// Disks that come with the machine.
    pub local_disk_mib: u32,
    /// Its CPUs are shared, or slow down when their credit is spent.
    pub burstable: bool,
    /// On demand, per hour. `None` where the cloud publishes no prices.
    pub price: Option<Money>,
    /// Today's, in the dearest zone in use. `None` without spot.
    pub spot_price: Option<Money>,
    /// Whether the cloud keeps to a maximum spot price. If not, spot counts at the on-demand price.
    pub takes_spot_maximum: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Architecture {
    #[default]
    X86_64,
    Arm64,
}
