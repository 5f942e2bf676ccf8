//! What a real cloud's driver is beyond a [`Cloud`], and how one is made from its keys.

use std::cell::RefCell;
use std::fmt::{Debug, Display};
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use nodetide_actors::CloudSettings;
use nodetide_planner::{Money, Name, Size};
use nodetide_pool::{Batch, Cloud, Created, DriverResult, Instance, InstanceRef};

use super::{Call, Fault, Launch, Offer};

const SLOWEST_RATE: f64 = 0.001;
/// A create mostly waits for the cloud, and the rates hold it back anyway.
const CONCURRENT_CREATES: usize = 16;

/// A driver's own keys.
pub trait Account: Debug + Send + Sync {
    /// Where its instances live: the driver, and the region, project or group. Never a secret.
    fn place(&self, launch: &Launch) -> String;

    /// What comes back as `Batch::zone`, the preferred first.
    fn zones(&self, launch: &Launch) -> Vec<Name> {
        launch.common.zones.clone()
    }

    /// The default of `listing_lag`.
    fn listing_lag(&self) -> Duration {
        CloudSettings::default().listing_lag
    }

    /// Those that `[cloud.rates]` may name.
    fn calls(&self) -> &'static [Call];

    /// All that can be told without the network: keys that it needs or cannot honour, tags, user data too large.
    fn validate(&self, launch: &Launch, owner: &str, sizes: &[Size]) -> Result<(), BadKey>;

    /// Sends nothing yet. A reload makes a new driver, so a driver keeps nothing that a restart could not lose.
    fn connect(&self, launch: &Launch) -> Result<Rc<dyn Provider>, Fault>;
}

#[async_trait(?Send)]
pub trait Provider: Cloud {
    /// Proves credentials, image, network and sizes, and leaves nothing behind. Each line says what was found.
    async fn check(&self, owner: &str, sizes: &[Size]) -> DriverResult<Vec<String>>;

    /// Every size sold at this place. Spot prices are fetched only if asked for.
    async fn offers(&self, with_spot: bool) -> DriverResult<Vec<Offer>>;
}

/// What is wrong with a key of `[[cloud]]`.
#[derive(Debug, PartialEq, Eq)]
pub struct BadKey {
    pub key: &'static str,
    pub message: String,
}

impl BadKey {
    pub fn unless(holds: bool, key: &'static str, message: impl Display) -> Result<(), Self> {
        if holds { Ok(()) } else { Err(Self { key, message: message.to_string() }) }
    }
}

#[derive(Clone)]
pub struct RealSettings {
    pub account: Arc<dyn Account>,
    pub launch: Launch,
}

impl RealSettings {
    /// What the daemon is told of this cloud, before the keys that every `[[cloud]]` has.
    pub fn defaults(&self) -> CloudSettings {
        CloudSettings {
            place: self.account.place(&self.launch).into(),
            zones: self.account.zones(&self.launch),
            version: Some(self.launch.user_data.version(&self.launch.common.image)),
            listing_lag: self.account.listing_lag(),
            max_concurrent_creates: CONCURRENT_CREATES,
            ..CloudSettings::default()
        }
    }

    pub fn validate(&self, owner: &str, sizes: &[Size]) -> Result<(), BadKey> {
        let common = &self.launch.common;
        BadKey::unless(!common.image.trim().is_empty(), "image", "must not be empty")?;
        let is_usable = (Duration::from_secs(1)..=Duration::from_hours(1)).contains(&common.timeout);
        BadKey::unless(is_usable, "timeout", "must be from 1s to 1h")?;
        let is_known = common.disk.is_some() || common.disk_price == Money::ZERO;
        BadKey::unless(is_known, "disk_price", "needs `disk`, to know how much there is to pay for")?;
        for key in common.tags.keys() {
            let is_ours = key.to_lowercase().starts_with("nodetide-");
            BadKey::unless(!is_ours, "tags", format_args!("`{key}`: tags that start with `nodetide-` are nodetide's"))?;
        }
        let known: Vec<_> = self.account.calls().iter().map(|call| call.name).collect();
        for (name, rate) in &common.rates {
            let unknown = format_args!("unknown rate `{name}`, expected one of {}", known.join(", "));
            BadKey::unless(known.contains(&name.as_str()), "rates", unknown)?;
            let too_slow =
                format_args!("`{name}` needs a `burst` of at least 1 and {SLOWEST_RATE} or more `per_second`");
            BadKey::unless(rate.burst > 0 && (SLOWEST_RATE..f64::MAX).contains(&rate.per_second), "rates", too_slow)?;
        }
        for size in sizes {
            let rendered = self.launch.user_data("", size, None);
            rendered.map_err(|fault| BadKey { key: "user_data", message: fault.message })?;
        }
        self.account.validate(&self.launch, owner, sizes)
    }

    pub fn connect(&self) -> Result<Rc<dyn Provider>, Fault> {
        self.account.connect(&self.launch)
    }
}

/// A real cloud whose driver a reload can replace. Calls in flight end on the old one.
pub struct RealCloud(RefCell<Rc<dyn Provider>>);

impl RealCloud {
    pub fn new(provider: Rc<dyn Provider>) -> Self {
        Self(RefCell::new(provider))
    }

    pub fn replace(&self, provider: Rc<dyn Provider>) -> Rc<dyn Provider> {
        self.0.replace(provider)
    }

    pub fn provider(&self) -> Rc<dyn Provider> {
        self.0.borrow().clone()
    }
}

#[async_trait(?Send)]
impl Cloud for RealCloud {
    async fn list(&self, owner: &str) -> DriverResult<Vec<Instance>> {
        self.provider().list(owner).await
    }

    async fn look_up(&self, owner: &str, ids: &[Name]) -> DriverResult<Vec<Instance>> {
        self.provider().look_up(owner, ids).await
    }

    async fn create(&self, batch: &Batch) -> DriverResult<Vec<Created>> {
        self.provider().create(batch).await
    }

    async fn destroy(&self, instances: &[InstanceRef]) -> DriverResult<()> {
        self.provider().destroy(instances).await
    }

    async fn sweep(&self, owner: &str, cluster: &str) -> DriverResult<()> {
        self.provider().sweep(owner, cluster).await
    }

    fn timeout(&self) -> Duration {
        self.provider().timeout()
    }
}
