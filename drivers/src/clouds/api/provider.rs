//! What a real cloud's driver is beyond a [`Cloud`], and how one is made from its keys.

use std::cell::RefCell;
use std::fmt::Debug;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use nodetide_planner::{Money, Name, Size};
use nodetide_pool::{Batch, Cloud, CloudSettings, Created, DriverResult, Instance, InstanceRef, SizeSettings};

use super::{BadKey, Call, CatalogEntry, Fault, Finding, Gibibytes, Launch, NodeSettings, pass_through};

/// The keys of [`NodeSettings`] that every driver takes.
const COMMON_NODE_KEYS: [&str; 9] = [
    "image",
    "boot_timeout",
    "disk",
    "disk_type",
    "disk_price",
    "public_ip",
    "public_ip_price",
    "placement_group",
    "request",
];
const SLOWEST_RATE: f64 = 0.001;
/// A create mostly waits for the cloud, and the rates hold it back anyway.
const CONCURRENT_CREATES: usize = 16;

/// A driver's own keys.
pub trait ProviderSettings: Debug + Send + Sync {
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

    /// Whether its API tells of a spot eviction ahead of time. Other clouds tell only the node.
    fn gives_eviction_notices(&self) -> bool {
        false
    }

    /// Those that `[cloud.rates]` may name.
    fn calls(&self) -> &'static [Call];

    /// The keys of [`NodeSettings`] that it takes beyond the common ones, and `reservation` if it takes that.
    fn node_keys(&self) -> &'static [&'static str];

    /// What the key `request` may not set, because the caps, the names or the clean-up rest on it.
    fn protected_fields(&self) -> &'static [&'static str];

    /// Sizes that share a quota have the same family.
    fn family(&self, instance_type: &str) -> Name;

    /// From a disk's size and type to the size that is charged for.
    fn billed_disk(&self) -> fn(Gibibytes, Option<&str>) -> Gibibytes {
        |size, _| size
    }

    /// All that can be told without the network: keys that it needs or cannot honour, tags, user data too large.
    fn validate(&self, launch: &Launch, owner: &str, sizes: &[Size]) -> Result<(), BadKey>;

    /// Sends nothing yet. A reload makes a new driver, so a driver keeps nothing that a restart could not lose.
    fn connect(&self, launch: &Launch) -> Result<Rc<dyn Provider>, Fault>;
}

#[async_trait(?Send)]
pub trait Provider: Cloud {
    /// Holds every size against its image, disk, zones and quota, and creates nothing.
    async fn check(&self, owner: &str, sizes: &[Size]) -> Vec<Finding>;

    /// Every type sold at this place. Spot prices are fetched only if asked for.
    async fn catalog(&self, with_spot: bool) -> DriverResult<Vec<CatalogEntry>>;

    /// The disks, interfaces and addresses that carry the tag of this batch, attached or not. `None` if this
    /// cloud cannot tag them.
    async fn attachments(&self, batch: &str) -> DriverResult<Option<Vec<String>>>;
}

#[derive(Clone)]
pub struct RealSettings {
    pub own: Arc<dyn ProviderSettings>,
    pub launch: Launch,
}

impl RealSettings {
    pub fn new(own: Arc<dyn ProviderSettings>, launch: Launch) -> Self {
        Self { launch: Launch { billed_disk: own.billed_disk(), ..launch }, own }
    }

    /// What the daemon is told of this cloud, before the keys that every `[[cloud]]` has.
    pub fn defaults(&self, sizes: &[Size]) -> CloudSettings {
        let of_size = |size: &Size| {
            let spec = self.launch.spec(size);
            (size.name.clone(), SizeSettings { version: spec.version(), family: self.own.family(spec.instance_type()) })
        };
        CloudSettings {
            place: self.own.place(&self.launch).into(),
            version: Some(self.launch.user_data.version(self.launch.defaults.image.as_deref().unwrap_or_default())),
            sizes: sizes.iter().map(of_size).collect(),
            gives_eviction_notices: self.own.gives_eviction_notices(),
            listing_lag: self.own.listing_lag(),
            max_concurrent_creates: CONCURRENT_CREATES,
            ..CloudSettings::default()
        }
    }

    pub fn zones(&self) -> Vec<Name> {
        self.own.zones(&self.launch)
    }

    pub fn validate(&self, owner: &str, sizes: &[Size]) -> Result<(), BadKey> {
        let common = &self.launch.common;
        BadKey::unless(self.launch.defaults.image.is_some(), "image", "is required")?;
        self.launch.layers().try_for_each(|keys| self.validate_layer(keys))?;
        self.validate_reservations()?;
        let is_usable = (Duration::from_secs(1)..=Duration::from_hours(1)).contains(&common.timeout);
        BadKey::unless(is_usable, "timeout", "must be from 1s to 1h")?;
        for key in common.tags.keys() {
            let is_ours = key.to_lowercase().starts_with("nodetide-");
            BadKey::unless(!is_ours, "tags", format_args!("`{key}`: tags that start with `nodetide-` are nodetide's"))?;
        }
        let known: Vec<_> = self.own.calls().iter().map(|call| call.name).collect();
        for (name, rate) in &common.rates {
            let unknown = format_args!("unknown rate `{name}`, expected one of {}", known.join(", "));
            BadKey::unless(known.contains(&name.as_str()), "rates", unknown)?;
            let too_slow =
                format_args!("`{name}` needs a `burst` of at least 1 and {SLOWEST_RATE} or more `per_second`");
            BadKey::unless(rate.burst > 0 && (SLOWEST_RATE..f64::MAX).contains(&rate.per_second), "rates", too_slow)?;
        }
        for spec in sizes.iter().map(|size| self.launch.spec(size)).chain([self.launch.spec_of_type("")]) {
            let is_known = spec.disk.is_some() || spec.disk_price.unwrap_or_default() == Money::ZERO;
            BadKey::unless(is_known, "disk_price", "needs `disk`, to know how much there is to pay for")?;
            spec.user_data("", None).map_err(|fault| BadKey::new("user_data", fault))?;
        }
        self.own.validate(&self.launch, owner, sizes)
    }

    /// The node keys of the cloud, or of one override, each on its own.
    pub fn validate_layer(&self, keys: &NodeSettings) -> Result<(), BadKey> {
        for key in keys.given() {
            let is_taken = COMMON_NODE_KEYS.contains(&key) || self.own.node_keys().contains(&key);
            BadKey::unless(is_taken, key, "this cloud's driver does not take this key")?;
        }
        BadKey::unless(keys.image.as_ref().is_none_or(|image| !image.trim().is_empty()), "image", "must not be empty")?;
        let is_usable = |timeout| (Duration::from_secs(1)..=Duration::from_hours(24)).contains(&timeout);
        BadKey::unless(keys.boot_timeout.is_none_or(is_usable), "boot_timeout", "must be from 1s to 24h")?;
        for (key, by_zone) in [("placement_group", &keys.placement_group), ("scale_set", &keys.scale_set)] {
            by_zone.iter().flat_map(|by_zone| by_zone.zones()).try_for_each(|zone| self.require_zone(key, zone))?;
        }
        match keys.request.as_ref().and_then(|it| pass_through::protected_field(it, self.own.protected_fields())) {
            Some(field) => Err(BadKey::new("request", format_args!("cannot set `{field}`: nodetide sets it itself"))),
            None => Ok(()),
        }
    }

    fn validate_reservations(&self) -> Result<(), BadKey> {
        let takes = |key| self.own.node_keys().contains(&key);
        for reservation in &self.launch.reservations {
            BadKey::unless(takes("reservation"), "reservation", "this cloud's driver does not take reservations")?;
            let is_possible = !reservation.capacity_block || takes("capacity_block");
            BadKey::unless(is_possible, "reservation", "only EC2 has Capacity Blocks")?;
            let is_clear = reservation.zone.is_some() || self.own.zones(&self.launch).len() < 2;
            BadKey::unless(
                is_clear,
                "reservation",
                format_args!("{} needs `zone`: this cloud has several", reservation.id),
            )?;
            reservation.zone.iter().try_for_each(|zone| self.require_zone("reservation", zone))?;
        }
        Ok(())
    }

    fn require_zone(&self, key: &'static str, zone: &Name) -> Result<(), BadKey> {
        let zones = self.own.zones(&self.launch);
        let unknown = format_args!("`{zone}` is not one of this cloud's zones or subnets: [{}]", zones.join(", "));
        BadKey::unless(zones.contains(zone), key, unknown)
    }

    pub fn connect(&self) -> Result<Rc<dyn Provider>, Fault> {
        self.own.connect(&self.launch)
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

    async fn console(&self, instance: &InstanceRef) -> DriverResult<Option<String>> {
        self.provider().console(instance).await
    }

    async fn eviction_notices(&self, owner: &str) -> DriverResult<Vec<Name>> {
        self.provider().eviction_notices(owner).await
    }

    async fn spot_prices(&self, sizes: &[Size]) -> DriverResult<Vec<(Name, Money)>> {
        self.provider().spot_prices(sizes).await
    }

    fn timeout(&self) -> Duration {
        self.provider().timeout()
    }
}
