//! The kinds of node that can be bought.

use std::time::Duration;

use rust_decimal::Decimal;
use rust_decimal::prelude::{FromPrimitive, ToPrimitive};
use serde::Serialize;

use crate::{Money, Name, Resources, Shape};

/// Every size has this feature, followed by its name.
pub const INSTANCE_TYPE_FEATURE: &str = "instancetype=";
/// A size with a `gpu_type` has this feature, followed by the type.
pub const GPU_TYPE_FEATURE: &str = "gputype=";
/// A node in a zone has this feature, followed by the zone's name.
pub const ZONE_FEATURE: &str = "zone=";

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Size {
    pub name: Name,
    /// What the cloud calls it, if not `name`: a type's spot and on-demand sizes need two names.
    pub instance_type: Option<Name>,
    /// The place of its cloud in the list of clouds.
    pub cloud: usize,
    /// The place of its partition in the list of partitions.
    #[serde(skip)]
    pub partition: Option<usize>,
    /// Memory is as usable: see [`usable_memory_mib`].
    pub capacity: Resources,
    /// Per hour.
    pub price: Money,
    /// What a spot size costs today. Sizes are chosen by it, while the caps and the budget count `price`.
    #[serde(skip)]
    pub market_price: Option<Money>,
    pub features: Vec<Name>,
    pub gpu_type: Option<Name>,
    pub spot: bool,
    pub max_nodes: Option<u32>,
    /// In place of the pool's.
    #[serde(skip)]
    pub boot_timeout: Option<Duration>,
}

impl Size {
    /// In everything but resources.
    pub fn suits(&self, shape: &Shape) -> bool {
        self.suits_in(shape, None)
    }

    pub fn suits_in(&self, shape: &Shape, zone: Option<&str>) -> bool {
        let has =
            |feature: &str| self.has_feature(feature) || (zone.is_some() && feature.strip_prefix(ZONE_FEATURE) == zone);
        (shape.spot || !self.spot) && shape.constraint.as_ref().is_none_or(|constraint| constraint.is_met(&has))
    }

    /// What it is expected to cost an hour. Never zero, so that free sizes still compare by what they hold.
    pub(crate) fn cost(&self) -> f64 {
        self.market_price.unwrap_or(self.price).as_f64().max(1e-12)
    }

    pub fn fits(&self, shape: &Shape) -> bool {
        self.capacity.holds(shape.need) && self.suits(shape)
    }

    pub fn has_feature(&self, feature: &str) -> bool {
        self.features.iter().any(|own| own == feature)
            || feature.strip_prefix(INSTANCE_TYPE_FEATURE) == Some(&self.name)
            || self.gpu_type.as_deref().is_some_and(|own| feature.strip_prefix(GPU_TYPE_FEATURE) == Some(own))
    }
}

/// floor(`scaling` x `nominal_mib`), in decimal: binary floats make 0.29 x 100 come out as 28.
pub fn usable_memory_mib(nominal_mib: u32, scaling: f64) -> u32 {
    Decimal::from_f64(scaling).and_then(|scaling| (scaling * Decimal::from(nominal_mib)).floor().to_u32()).unwrap_or(0)
}
