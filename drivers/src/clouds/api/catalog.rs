//! A size as a provider's own APIs describe it, for `nodetide catalog`.

use std::rc::Rc;
use std::time::Duration;

use nodetide_planner::{Money, Name, Size};
use rustc_hash::FxHashMap;

use super::{Expiring, Fault, Launch};

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct CatalogEntry {
    /// What the cloud calls it.
    pub instance_type: String,
    pub family: String,
    pub architecture: Architecture,
    /// As a node sees them: half the vCPUs, if `smt = false` turns their second threads off.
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
    /// That of the image which the config gives it, if known.
    pub image_architecture: Option<Architecture>,
    /// Why it cannot launch as the config says, such as "needs an image with gVNIC".
    pub misfit: Option<String>,
    /// The config's zones in which it is not sold.
    pub missing_zones: Vec<Name>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Architecture {
    #[default]
    X86_64,
    Arm64,
}

impl Architecture {
    /// From any of the clouds' words for it.
    pub fn named(word: &str) -> Option<Self> {
        match word.to_lowercase().as_str() {
            "x86_64" | "x64" => Some(Self::X86_64),
            "arm64" | "aarch64" => Some(Self::Arm64),
            _ => None,
        }
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::X86_64 => "x86_64",
            Self::Arm64 => "arm64",
        }
    }
}

/// For the clouds that give spot prices only as part of a long price list, and change them at most daily.
#[derive(Default)]
pub struct DailySpotPrices(Expiring<Rc<FxHashMap<String, Money>>>);

impl DailySpotPrices {
    pub async fn get(
        &self,
        launch: &Launch,
        sizes: &[Size],
        catalog: impl Future<Output = Result<Vec<CatalogEntry>, Fault>>,
    ) -> Result<Vec<(Name, Money)>, Fault> {
        let by_type = |entry: CatalogEntry| Some((entry.instance_type.to_lowercase(), entry.spot_price?));
        let fetch =
            async { Ok((Rc::new(catalog.await?.into_iter().filter_map(by_type).collect()), Duration::from_hours(24))) };
        let prices = self.0.get(fetch).await?;
        Ok(launch.with_extras(sizes, |instance_type| prices.get(&instance_type.to_lowercase()).copied()))
    }
}
