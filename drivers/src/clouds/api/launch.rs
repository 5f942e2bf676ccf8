//! From a cloud's keys and their overrides to what one size is launched with.

use std::ops::Deref;
use std::path::PathBuf;

use nodetide_planner::{Money, Name, Size};
use nodetide_pool::user_data::Template;
use nodetide_pool::{Batch, RefusalKind};
use serde_json::{Map, Value};

use super::fault::Fault;
use super::node_settings::{NodeSettings, Reservation};
use super::pass_through;
use super::settings::{CommonSettings, Gibibytes};
use crate::pattern::matches;

/// A size with this feature brings its scratch along, so no disk is attached for it.
pub const LOCAL_DISK_FEATURE: &str = "local-disk";
pub const HOURS_A_MONTH: u32 = 730;

/// What a driver needs beside its own keys.
#[derive(Clone)]
pub struct Launch {
    pub common: CommonSettings,
    /// For sizes that no override names.
    pub defaults: NodeSettings,
    pub user_data: Template,
    /// Where two set the same key for a size, the later wins.
    pub overrides: Vec<Override>,
    pub reservations: Vec<Reservation>,
    /// Relative paths start here.
    pub folder: PathBuf,
    /// What the cloud charges for, given a disk's size and type.
    pub(super) billed_disk: fn(Gibibytes, Option<&str>) -> Gibibytes,
}

#[derive(Clone)]
pub struct Override {
    pub sizes: Sizes,
    pub keys: NodeSettings,
    pub user_data: Option<Template>,
}

#[derive(Clone)]
pub enum Sizes {
    Named(Name),
    /// Patterns for a size's name or its instance type, in which `*` stands for any text.
    Matching(Vec<String>),
}

impl Sizes {
    pub fn contains(&self, name: &str, instance_type: &str) -> bool {
        match self {
            Self::Named(own) => own == name,
            Self::Matching(patterns) => patterns.iter().any(|it| matches(it, name) || matches(it, instance_type)),
        }
    }
}

pub fn instance_type(size: &Size) -> &str {
    size.instance_type.as_deref().unwrap_or(&size.name)
}

impl Launch {
    pub fn new(common: CommonSettings, defaults: NodeSettings, user_data: Template, folder: PathBuf) -> Self {
        let (overrides, reservations) = (Vec::new(), Vec::new());
        Self { common, defaults, user_data, overrides, reservations, folder, billed_disk: |size, _| size }
    }

    pub fn spec(&self, size: &Size) -> LaunchSpec<'_> {
        let reservation = self.named_reservations().find(|(name, _)| *name == size.name).map(|(_, found)| found);
        let name = reservation.map_or(&size.name, |reservation| &reservation.size);
        let mut spec = LaunchSpec {
            launch: self,
            size: size.clone(),
            keys: self.defaults.clone(),
            template: &self.user_data,
            requests: Vec::from_iter(&self.defaults.request),
            reservation,
        };
        for each in self.overrides.iter().filter(|each| each.sizes.contains(name, instance_type(size))) {
            spec.keys.overlay(&each.keys);
            spec.template = each.user_data.as_ref().unwrap_or(spec.template);
            spec.requests.extend(&each.keys.request);
        }
        spec
    }

    /// For a type that is no size yet, as in `catalog`.
    pub fn spec_of_type(&self, instance_type: &str) -> LaunchSpec<'_> {
        self.spec(&Size { name: instance_type.into(), ..Size::default() })
    }

    /// The keys as they are written: the cloud's own, and each override's.
    pub fn layers(&self) -> impl Iterator<Item = &NodeSettings> {
        std::iter::once(&self.defaults).chain(self.overrides.iter().map(|each| &each.keys))
    }

    /// Each image that the config names, once.
    pub fn images(&self) -> Vec<&str> {
        let all = self.layers().filter_map(|keys| keys.image.as_deref());
        all.collect::<std::collections::BTreeSet<_>>().into_iter().collect()
    }

    /// The config's extra tags, and ours.
    pub fn tags<'a>(&'a self, batch: &'a Batch) -> impl Iterator<Item = (&'a str, &'a str)> {
        let extra = self.common.tags.iter().map(|(key, value)| (key.as_str(), value.as_str()));
        extra.chain(batch.tags.iter().map(|(key, value)| (key.as_str(), value.as_str())))
    }

    /// What each size costs an hour in all, given what a machine of each instance type costs.
    pub fn with_extras(&self, sizes: &[Size], price: impl Fn(&str) -> Option<Money>) -> Vec<(Name, Money)> {
        sizes
            .iter()
            .filter_map(|size| Some((size.name.clone(), price(instance_type(size))? + self.spec(size).extras())))
            .collect()
    }

    /// A size for each reservation, priced at what using it adds to the bill. So it is bought first.
    pub fn reserved_sizes(&self, sizes: &[Size]) -> Result<Vec<Size>, String> {
        let reserved = self.named_reservations().map(|(name, reservation)| {
            let base = sizes.iter().find(|size| size.name == reservation.size && !size.spot);
            let base = base.ok_or_else(|| format!("this cloud has no on-demand size named `{}`", reservation.size))?;
            if sizes.iter().any(|size| size.name == name) {
                return Err(format!("it becomes the size `{name}`, but this cloud has one of that name already"));
            }
            Ok(Size {
                name,
                instance_type: Some(instance_type(base).into()),
                price: reservation.price.unwrap_or_else(|| self.spec(base).extras()),
                max_nodes: Some(reservation.count.get()),
                ..base.clone()
            })
        });
        reserved.collect()
    }

    /// `SIZE-reserved`, and for more of the same size `SIZE-reserved2` and so on.
    fn named_reservations(&self) -> impl Iterator<Item = (Name, &Reservation)> {
        self.reservations.iter().enumerate().map(|(place, reservation)| {
            let number = self.reservations[..=place].iter().filter(|other| other.size == reservation.size).count();
            let number = if number == 1 { String::new() } else { number.to_string() };
            (format!("{}-reserved{number}", reservation.size).into(), reservation)
        })
    }
}

/// How one size is launched. It dereferences to the keys that hold for that size.
pub struct LaunchSpec<'a> {
    launch: &'a Launch,
    pub size: Size,
    keys: NodeSettings,
    pub template: &'a Template,
    /// Unlike the other keys, those of the cloud and of the overrides add up.
    requests: Vec<&'a Map<String, Value>>,
    pub reservation: Option<&'a Reservation>,
}

impl Deref for LaunchSpec<'_> {
    type Target = NodeSettings;

    fn deref(&self) -> &NodeSettings {
        &self.keys
    }
}

impl LaunchSpec<'_> {
    pub fn image(&self) -> &str {
        self.keys.image.as_deref().unwrap_or_default()
    }

    pub fn instance_type(&self) -> &str {
        instance_type(&self.size)
    }

    pub fn has_public_ip(&self) -> bool {
        self.public_ip == Some(true)
    }

    pub fn is_smt_off(&self) -> bool {
        self.smt == Some(false)
    }

    /// Empty if there is none.
    pub fn user_data(&self, name: &str, zone: Option<&str>) -> Result<String, Fault> {
        self.template.render(name, &self.size, zone).map_err(Fault::invalid)
    }

    pub fn version(&self) -> Name {
        self.template.version(self.image())
    }

    /// Reserved capacity has its place already.
    pub fn placement_group(&self, batch: &Batch) -> Option<&str> {
        self.keys
            .placement_group
            .as_ref()
            .filter(|_| batch.together && self.reservation.is_none())?
            .get(batch.zone.as_ref())
    }

    /// Spares the cloud a request for reserved capacity in a zone that has none.
    pub fn require_zone(&self, zone: Option<&Name>) -> Result<(), Fault> {
        match self.reservation.and_then(|reservation| reservation.zone.as_ref()) {
            Some(own) if Some(own) != zone => {
                Err(Fault::refused(RefusalKind::Capacity, format_args!("the reservation is in {own}")))
            }
            _ => Ok(()),
        }
    }

    /// Adds the fields of the key `request` to a create request.
    pub fn pass_through(&self, body: &mut Value) {
        self.requests.iter().for_each(|fields| pass_through::merge(body, fields));
    }

    /// The disk to attach so that the node has its scratch.
    pub fn scratch_disk(&self) -> Option<Gibibytes> {
        let mebibytes = self.size.capacity.scratch_mib;
        (mebibytes > 0 && !self.size.has_feature(LOCAL_DISK_FEATURE)).then(|| Gibibytes(mebibytes.div_ceil(1024)))
    }

    /// What the node's disks and its address cost an hour.
    pub fn extras(&self) -> Money {
        let billed = |disk| u64::from((self.launch.billed_disk)(disk, self.disk_type.as_deref()).0);
        let gibibytes = [self.disk, self.scratch_disk()].into_iter().flatten().map(billed).sum();
        let a_month = self.disk_price.unwrap_or_default().billionths().saturating_mul(gibibytes);
        let address = self.public_ip_price.filter(|_| self.has_public_ip()).unwrap_or_default();
        Money::from_billionths(a_month.div_ceil(HOURS_A_MONTH.into())) + address
    }

    /// The most to pay for a spot machine, so that with its extras it never costs more than the caps count.
    pub fn spot_maximum(&self) -> Money {
        self.size.price - self.extras()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_star_stands_for_any_text() {
        for (pattern, expected) in [
            ("g5.xlarge", true),
            ("g5", false),
            ("g5.*", true),
            ("*", true),
            ("*.x*e", true),
            ("g*5*x*", true),
            ("g*x*5*", false),
            ("g5.xlarge*e", false),
        ] {
            assert_eq!(matches(pattern, "g5.xlarge"), expected, "{pattern}");
        }
    }
}
