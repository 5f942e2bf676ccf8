//! Labels and taints, and the selectors and tolerations that meet them.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use nodetide_planner::Name;
use nodetide_pool::user_data::as_label_value;
use serde::Deserialize;

pub const HOSTNAME: &str = "kubernetes.io/hostname";
pub const ZONE: &str = "topology.kubernetes.io/zone";
pub const REGION: &str = "topology.kubernetes.io/region";
pub const INSTANCE_TYPE: &str = "node.kubernetes.io/instance-type";
/// Those that are the same on all nodes of a zone.
pub const LOCATION_KEYS: [&str; 3] = [ZONE, REGION, "topology.k8s.aws/zone-id"];
const EFFECTS: [&str; 3] = ["NoSchedule", "NoExecute", "PreferNoSchedule"];

/// The standard label that an older one, or a storage driver's own, repeats.
pub fn standard_key(key: &str) -> &str {
    match key {
        "beta.kubernetes.io/os" => "kubernetes.io/os",
        "beta.kubernetes.io/arch" => "kubernetes.io/arch",
        "beta.kubernetes.io/instance-type" => INSTANCE_TYPE,
        "failure-domain.beta.kubernetes.io/zone" => ZONE,
        "failure-domain.beta.kubernetes.io/region" => REGION,
        _ if key.starts_with("topology.") && key.ends_with("/zone") => ZONE,
        _ => key,
    }
}

/// Kept as the one string `a=b,c=d`, since every pod has some. Neither mark can occur in a key or a value.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Deserialize)]
#[serde(from = "BTreeMap<Name, Name>")]
pub struct Labels(Box<str>);

impl From<BTreeMap<Name, Name>> for Labels {
    fn from(labels: BTreeMap<Name, Name>) -> Self {
        let parts: Vec<&str> = labels.iter().flat_map(|(key, value)| [",", key, "=", value]).skip(1).collect();
        Self(parts.concat().into())
    }
}

impl Labels {
    pub fn get(&self, key: &str) -> Option<&str> {
        self.0.split(',').find_map(|label| label.strip_prefix(key)?.strip_prefix('='))
    }

    pub fn without(&self, key: &str) -> Self {
        let others: Vec<&str> = self.0.split(',').filter(|label| label.split('=').next() != Some(key)).collect();
        Self(others.join(",").into())
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Deserialize)]
pub struct Requirement {
    pub key: Name,
    #[serde(default = "is_in")]
    operator: Name,
    #[serde(default)]
    values: BTreeSet<Name>,
}

/// A storage class's `allowedTopologies` have no operator.
fn is_in() -> Name {
    "In".into()
}

impl Requirement {
    pub fn equals((key, value): (Name, Name)) -> Self {
        Self::among(&key, [value])
    }

    pub fn among(key: &str, values: impl IntoIterator<Item = Name>) -> Self {
        Self { key: key.into(), operator: is_in(), values: values.into_iter().collect() }
    }

    pub fn outside(key: &str, values: impl IntoIterator<Item = Name>) -> Self {
        Self { operator: "NotIn".into(), ..Self::among(key, values) }
    }

    /// The one label that meets it, if only one does.
    pub fn label(&self) -> Option<(&str, &str)> {
        let value = self.values.first().filter(|_| self.operator == "In" && self.values.len() == 1)?;
        Some((&self.key, value))
    }

    pub fn accepts(&self, value: Option<&str>) -> bool {
        let is_listed = || value.is_some_and(|value| self.values.contains(value));
        let order = || Some(value?.parse::<i64>().ok()?.cmp(&self.values.first()?.parse().ok()?));
        match &*self.operator {
            "In" => is_listed(),
            "NotIn" => !is_listed(),
            "Exists" => value.is_some(),
            "DoesNotExist" => value.is_none(),
            "Gt" => order().is_some_and(|order| order.is_gt()),
            "Lt" => order().is_some_and(|order| order.is_lt()),
            _ => false,
        }
    }
}

impl fmt::Display for Requirement {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (&*self.operator, &self.values.iter().map(Name::as_str).collect::<Vec<_>>()[..]) {
            ("In", [value]) => write!(f, "{}={value}", self.key),
            (operator, []) => write!(f, "{} {operator}", self.key),
            (operator, values) => write!(f, "{} {operator} ({})", self.key, values.join(", ")),
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(default)]
pub struct Taint {
    pub key: Name,
    pub value: Name,
    pub effect: Name,
}

impl Taint {
    pub fn is_binding(&self) -> bool {
        self.effect != "PreferNoSchedule"
    }
}

impl fmt::Display for Taint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { key, value, effect } = self;
        write!(f, "{key}{}{value}:{effect}", if value.is_empty() { "" } else { "=" })
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Deserialize)]
#[serde(default)]
pub struct Toleration {
    key: Name,
    operator: Name,
    value: Name,
    effect: Name,
}

impl Toleration {
    pub fn tolerates(&self, taint: &Taint) -> bool {
        (self.effect.is_empty() || self.effect == taint.effect)
            && (self.key.is_empty() || self.key == taint.key)
            && match &*self.operator {
                "Exists" => true,
                "Equal" | "" => self.value == taint.value,
                _ => false,
            }
    }
}

/// What one of a size's features is to Kubernetes.
#[derive(Debug, PartialEq, Eq)]
pub enum LabelOrTaint {
    Label(Name, Name),
    Taint(Taint),
}

impl LabelOrTaint {
    /// `key=value:Effect` and `key:Effect` are taints, `key=value` is a label, and `key` is the label `key=true`.
    pub fn parse(feature: &str) -> Result<Self, String> {
        let (pair, effect) = feature.split_once(':').map_or((feature, None), |(pair, effect)| (pair, Some(effect)));
        let (key, value) = pair.split_once('=').unwrap_or((pair, if effect.is_some() { "" } else { "true" }));
        if !is_key(key) || !(value.is_empty() || is_word(value)) {
            return Err(format!(
                "{feature:?} is no label or taint: a key, after any `prefix/`, and a value are up to 63 letters, \
                 digits, `-`, `_` and `.`, with a letter or digit at each end"
            ));
        }
        match effect {
            None => Ok(Self::Label(key.into(), value.into())),
            Some(effect) if EFFECTS.contains(&effect) => {
                Ok(Self::Taint(Taint { key: key.into(), value: value.into(), effect: effect.into() }))
            }
            Some(_) => Err(format!("the effect of the taint {feature:?} must be one of {}", EFFECTS.join(", "))),
        }
    }
}

fn is_key(key: &str) -> bool {
    let is_domain_part = |part: &str| is_word(part) && !part.contains(|c: char| c == '_' || c.is_ascii_uppercase());
    match key.split_once('/') {
        Some((prefix, name)) => prefix.len() <= 253 && prefix.split('.').all(is_domain_part) && is_word(name),
        None => is_word(key),
    }
}

fn is_word(word: &str) -> bool {
    !word.is_empty() && as_label_value(word) == word
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn a_feature_that_is_accepted_survives_packing(feature in "[ab/=,é.]{1,5}(:NoSchedule|:x)?") {
            match LabelOrTaint::parse(&feature) {
                Ok(LabelOrTaint::Label(key, value)) => {
                    let labels = Labels::from(BTreeMap::from([(key.clone(), value.clone()), ("aaaaaa".into(), "z".into())]));
                    prop_assert_eq!((labels.get(&key), labels.get("aaaaaa")), (Some(&*value), Some("z")));
                }
                Ok(LabelOrTaint::Taint(taint)) => prop_assert_eq!(LabelOrTaint::parse(&taint.to_string()), Ok(LabelOrTaint::Taint(taint))),
                Err(why) => prop_assert!(why.contains(&feature)),
            }
        }
    }
}
