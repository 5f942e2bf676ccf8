//! The keys that the `kubernetes` driver adds to `[cluster]`, and the labels and taints that it gives to sizes.

use std::collections::{BTreeMap, BTreeSet};
use std::num::{NonZeroU16, NonZeroU32};
use std::path::PathBuf;
use std::time::Duration;

use nodetide_planner::{Name, Resources, Size};
use nodetide_pool::user_data::as_label_value;
use serde::Deserialize;

use super::labels::{INSTANCE_TYPE, LabelOrTaint, Taint};
use super::quantity::{Amount, Quantity};
use crate::pattern::matches;

pub const POOL_LABEL: &str = "nodetide/pool";
pub const SIZE_LABEL: &str = "nodetide/size";
pub const CLOUD_LABEL: &str = "nodetide/cloud";
const GPU_TYPE_LABEL: &str = "nodetide/gpu-type";
pub const STANDARD_RESOURCES: [&str; 4] = ["cpu", "memory", "ephemeral-storage", "pods"];
pub const HUGE_PAGES: &str = "hugepages-";

/// The key at fault, and why.
type BadKey = (String, String);

#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct KubernetesSettings {
    pub kubeconfig: Option<PathBuf>,
    pub context: Option<String>,
    /// For one request.
    #[serde(with = "humantime_serde")]
    pub timeout: Duration,
    /// For every size, beside its own.
    pub labels: BTreeMap<Name, Name>,
    pub taints: Vec<Name>,
    /// What a size is taken to hold until one of its nodes has been seen.
    pub max_pods: NonZeroU32,
    #[serde(rename = "override")]
    pub overrides: Vec<Override>,
    /// The value of the zone label for those of the clouds' zones that are named otherwise, such as subnets.
    pub zone_labels: BTreeMap<Name, Name>,
    pub gpu_resource: Name,
    /// The DRA driver whose devices a size's `gpus` are, which is also the name of their device class.
    pub gpu_driver: Name,
    /// Those that every node is taken to have enough of.
    pub ignored_resources: Vec<Name>,
    pub provisioning_classes: Vec<Name>,
    /// Pods behind this gate get nodes, and then the gate is lifted.
    pub scheduling_gate: Option<Name>,
    pub events: bool,
    pub lease_namespace: Option<Name>,
    #[serde(with = "humantime_serde")]
    pub lease_duration: Duration,
    /// `[cluster] spot`, which every driver has.
    #[serde(skip)]
    pub all_take_spot: bool,
}

/// A `[[cluster.override]]`: what the nodes of some sizes are like in Kubernetes. It names sizes by pattern, so that it
/// also reaches those of a catalog.
#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Override {
    /// Patterns for a size's name or instance type, after any `CLOUD/`. With none, it is for every size.
    pub sizes: Vec<Name>,
    pub labels: BTreeMap<Name, Name>,
    pub taints: Vec<Name>,
    /// A node registers with these, and an agent on it removes them.
    pub startup_taints: Vec<Name>,
    pub resources: BTreeMap<Name, Amount>,
    /// What the kubelet keeps back.
    pub reserved: BTreeMap<Name, Amount>,
    pub max_pods: Option<NonZeroU32>,
    pub max_volumes: Option<NonZeroU16>,
}

impl Default for KubernetesSettings {
    fn default() -> Self {
        Self {
            kubeconfig: None,
            context: None,
            timeout: Duration::from_secs(30),
            labels: BTreeMap::new(),
            taints: vec!["nodetide=batch:NoSchedule".into()],
            max_pods: const { NonZeroU32::new(110).unwrap() },
            overrides: Vec::new(),
            zone_labels: BTreeMap::new(),
            gpu_resource: "nvidia.com/gpu".into(),
            gpu_driver: "gpu.nvidia.com".into(),
            ignored_resources: Vec::new(),
            provisioning_classes: vec!["best-effort-atomic-scale-up.autoscaling.x-k8s.io".into()],
            scheduling_gate: None,
            events: true,
            lease_namespace: None,
            lease_duration: Duration::from_secs(15),
            all_take_spot: false,
        }
    }
}

/// The scheduler would put any pod on a spot node, so tolerating this is how a pod opts in.
pub fn spot_taint() -> Taint {
    Taint { key: "nodetide/spot".into(), value: "true".into(), effect: "NoSchedule".into() }
}

/// The thousandths that count as one of an extended resource. Huge pages are written in bytes, and counted in pages.
pub fn unit_of(resource: &str) -> u64 {
    let page = resource.strip_prefix(HUGE_PAGES).and_then(|size| size.parse().ok());
    page.map_or(1000, |Quantity(thousandths)| thousandths.max(1))
}

/// The features that stand for these, or the key at fault and why.
pub fn marks_as_features(labels: &BTreeMap<Name, Name>, taints: &[Name]) -> Result<Vec<Name>, (&'static str, String)> {
    let labels = labels.iter().map(|(key, value)| ("labels", Name::from(format!("{key}={value}"))));
    let features = labels.chain(taints.iter().map(|taint| ("taints", taint.clone())));
    let checked =
        features.map(|(key, feature)| match (key, LabelOrTaint::parse(&feature).map_err(|why| (key, why))?) {
            ("labels", LabelOrTaint::Taint(_)) => Err((key, format!("{feature:?} is a taint"))),
            ("taints", LabelOrTaint::Label(..)) => Err((key, format!("expected KEY=VALUE:EFFECT, found {feature:?}"))),
            _ => Ok(feature),
        });
    checked.collect()
}

fn covers(pattern: &str, cloud: &str, size: &Size) -> bool {
    let mut names = [&size.name].into_iter().chain(&size.instance_type);
    names.any(|name| matches(pattern, name) || matches(pattern, &format!("{cloud}/{name}")))
}

impl Override {
    fn validate(&self) -> Result<(), (&'static str, String)> {
        marks_as_features(&self.labels, &self.taints)?;
        marks_as_features(&BTreeMap::new(), &self.startup_taints).map_err(|(_, why)| ("startup_taints", why))?;
        let reservable = &STANDARD_RESOURCES[..3];
        if let Some(name) = self.reserved.keys().find(|name| !reservable.contains(&name.as_str())) {
            return Err(("reserved", format!("unknown resource `{name}`, expected one of {}", reservable.join(", "))));
        }
        for (name, Amount(Quantity(thousandths))) in &self.resources {
            if !name.contains('/') && !name.starts_with(HUGE_PAGES) {
                let expected = "expected a name such as `amd.com/gpu` or `hugepages-2Mi`";
                return Err(("resources", format!("`{name}` is no extended resource: {expected}")));
            } else if thousandths % unit_of(name) != 0 || thousandths / unit_of(name) >= u16::MAX.into() {
                let expected = "expected a whole number below 65535, or the bytes of that many huge pages";
                return Err(("resources", format!("`{name}`: {expected}")));
            }
        }
        Ok(())
    }
}

impl KubernetesSettings {
    pub fn validate(&self) -> Result<(), BadKey> {
        marks_as_features(&self.labels, &self.taints).map_err(|(key, why)| (key.to_owned(), why))?;
        for (index, table) in self.overrides.iter().enumerate() {
            table.validate().map_err(|(key, why)| (format!("override[{index}].{key}"), why))?;
        }
        let (extended, most) = (self.extended_resources(), Resources::NONE.extended.len());
        if extended.len() > most {
            let found = extended.join(", ");
            return Err((
                "override".into(),
                format!("at most {most} extended resources can be counted, found {found}"),
            ));
        }
        Ok(())
    }

    /// Refuses a pattern or a zone that names nothing, which is a typing error. `sizes` have their cloud's name.
    pub fn validate_names(&self, sizes: &[(&str, &Size)], zones: &[Name]) -> Result<(), BadKey> {
        for (index, table) in self.overrides.iter().enumerate() {
            let is_idle = |pattern: &&Name| !sizes.iter().any(|(cloud, size)| covers(pattern, cloud, size));
            if let Some(pattern) = table.sizes.iter().find(is_idle) {
                return Err((format!("override[{index}].sizes"), format!("no size matches {pattern:?}")));
            }
        }
        match self.zone_labels.keys().find(|zone| !zones.contains(zone)) {
            Some(zone) => Err(("zone_labels".into(), format!("no cloud has the zone or subnet {zone:?}"))),
            None => Ok(()),
        }
    }

    pub fn extended_resources(&self) -> Vec<Name> {
        let names = self.overrides.iter().flat_map(|table| table.resources.keys());
        names.filter(|name| **name != self.gpu_resource).cloned().collect::<BTreeSet<_>>().into_iter().collect()
    }

    /// All that is declared of one size. Where two overrides disagree, the later wins.
    pub fn declared(&self, cloud: &str, size: &Size) -> Override {
        let applies = |table: &&Override| {
            table.sizes.is_empty() || table.sizes.iter().any(|pattern| covers(pattern, cloud, size))
        };
        let mut all = Override { labels: self.labels.clone(), taints: self.taints.clone(), ..Default::default() };
        for table in self.overrides.iter().filter(applies).cloned() {
            all.labels.extend(table.labels);
            all.taints.extend(table.taints);
            all.startup_taints.extend(table.startup_taints);
            all.resources.extend(table.resources);
            all.reserved.extend(table.reserved);
            all.max_pods = table.max_pods.or(all.max_pods);
            all.max_volumes = table.max_volumes.or(all.max_volumes);
        }
        all
    }

    /// Makes the size's features all the labels and taints that its nodes register with. Its own win over the cluster's.
    pub fn add_labels_and_taints(&self, size: &mut Size, cloud: &str, owner: &str) -> Result<(), String> {
        let label = |key: &str, value: &str| Name::from(format!("{key}={}", as_label_value(value)));
        let declared = self.declared(cloud, size);
        let taints = [declared.taints, declared.startup_taints].concat();
        let mut features = marks_as_features(&declared.labels, &taints).map_err(|(_, why)| why)?;
        features.push(label(INSTANCE_TYPE, size.instance_type.as_ref().unwrap_or(&size.name)));
        features.extend(size.gpu_type.as_ref().map(|gpu_type| label(GPU_TYPE_LABEL, gpu_type)));
        features.extend(size.features.iter().cloned());
        features.extend([label(SIZE_LABEL, &size.name), label(CLOUD_LABEL, cloud), label(POOL_LABEL, owner)]);
        features.extend((size.spot && !self.all_take_spot).then(|| spot_taint().to_string().into()));
        let by_key = features.into_iter().map(|feature| match LabelOrTaint::parse(&feature)? {
            LabelOrTaint::Label(key, _) => Ok(((None, key), feature)),
            LabelOrTaint::Taint(taint) => Ok(((Some(taint.effect), taint.key), feature)),
        });
        size.features = by_key.collect::<Result<BTreeMap<_, _>, String>>()?.into_values().collect();
        size.capacity.pods = declared.max_pods.unwrap_or(self.max_pods).get();
        Ok(())
    }
}
