//! Values that several replies share.

use std::fmt;

use nodetide_planner::Name;
use rustc_hash::FxHashSet;
use serde::de::{Error, Unexpected, Visitor};
use serde::{Deserialize, Deserializer};

use crate::limits;

/// Text, or a whole number, since many services number their jobs, instances and accounts.
pub struct Label(Name);

impl Label {
    /// Shell scripts print an unset variable as empty text.
    pub fn non_empty(self) -> Option<Name> {
        (!self.0.is_empty()).then_some(self.0)
    }
}

impl<'de> Deserialize<'de> for Label {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(LabelVisitor)
    }
}

struct LabelVisitor;

impl Visitor<'_> for LabelVisitor {
    type Value = Label;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a string or a whole number")
    }

    fn visit_str<E: Error>(self, text: &str) -> Result<Label, E> {
        Ok(Label(text.into()))
    }

    fn visit_u64<E: Error>(self, number: u64) -> Result<Label, E> {
        Ok(Label(number.to_string().into()))
    }
}

/// A [`Label`] that is not empty.
pub struct Id(pub Name);

impl<'de> Deserialize<'de> for Id {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let name = Label::deserialize(deserializer)?.non_empty();
        name.map(Self).ok_or_else(|| Error::invalid_value(Unexpected::Str(""), &"a string that is not empty"))
    }
}

/// A number that is not negative.
#[derive(Clone, Copy, Default, Deserialize)]
#[serde(try_from = "f64")]
pub struct Amount(pub f64);

impl TryFrom<f64> for Amount {
    type Error = String;

    fn try_from(number: f64) -> Result<Self, String> {
        if number < 0.0 { Err(format!("{number} is negative")) } else { Ok(Self(number)) }
    }
}

impl Amount {
    pub fn thousandths(self) -> u32 {
        (self.0 * 1000.0).round() as u32
    }

    pub fn rounded_up(self) -> u32 {
        self.0.ceil() as u32
    }

    pub fn rounded_down(self) -> u32 {
        self.0 as u32
    }

    pub fn seconds(self) -> std::time::Duration {
        std::time::Duration::from_millis(self.0.min(u32::MAX.into()).mul_add(1000.0, 0.5) as u64)
    }
}

/// A whole number from `MIN` to `MAX`.
#[derive(Clone, Copy, Deserialize)]
#[serde(try_from = "u64")]
pub struct Count<const MIN: u32, const MAX: u32>(pub u32);

impl<const MIN: u32, const MAX: u32> TryFrom<u64> for Count<MIN, MAX> {
    type Error = String;

    fn try_from(number: u64) -> Result<Self, String> {
        let count = number.try_into().ok().filter(|count| (MIN..=MAX).contains(count));
        count.map(Self).ok_or_else(|| format!("expected {MIN} to {MAX}, found {number}"))
    }
}

/// Fails if `list` is too long, or with the path of the first `field` in it that repeats an earlier one.
pub fn distinct<'a>(list: &str, field: &str, ids: impl ExactSizeIterator<Item = &'a Name>) -> Result<(), String> {
    if ids.len() > limits::ITEMS {
        return Err(format!("{list}: more than {} items", limits::ITEMS));
    }
    let mut seen = FxHashSet::with_capacity_and_hasher(ids.len(), rustc_hash::FxBuildHasher);
    match ids.enumerate().find(|(_, id)| !seen.insert(*id)) {
        Some((index, id)) => Err(format!("{list}[{index}].{field}: `{id}` appears twice")),
        None => Ok(()),
    }
}
