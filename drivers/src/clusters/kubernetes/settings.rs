//! The keys that the `kubernetes` driver adds to `[cluster]`, and the labels and taints that it gives to sizes.

use std::collections::BTreeMap;
use std::num::NonZeroU32;
use std::path::PathBuf;
use std::time::Duration;

use nodetide_planner::{Name, Size};
use nodetide_pool::user_data::as_label_value;
use serde::Deserialize;

use super::labels::{Mark, Taint};

pub const SIZE_LABEL: &str = "nodetide/size";
pub const CLOUD_LABEL: &str = "nodetide/cloud";
pub const INSTANCE_TYPE_LABEL: &str = "node.kubernetes.io/instance-type";
const GPU_TYPE_LABEL: &str = "nodetide/gpu-type";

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
    pub gpu_resource: Name,
    /// Those that every node is taken to have enough of.
    pub ignored_resources: Vec<Name>,
    pub events: bool,
    pub lease_namespace: Option<Name>,
    #[serde(with = "humantime_serde")]
    pub lease_duration: Duration,
    /// `[cluster] spot`, which every driver has.
    #[serde(skip)]
    pub all_take_spot: bool,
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
            gpu_resource: "nvidia.com/gpu".into(),
            ignored_resources: Vec::new(),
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

/// The features that stand for these, or the key at fault and why.
pub fn marks_as_features(labels: &BTreeMap<Name, Name>, taints: &[Name]) -> Result<Vec<Name>, (&'static str, String)> {
    let labels = labels.iter().map(|(key, value)| ("labels", Name::from(format!("{key}={value}"))));
    let features = labels.chain(taints.iter().map(|taint| ("taints", taint.clone())));
    let checked = features.map(|(key, feature)| match (key, Mark::parse(&feature).map_err(|why| (key, why))?) {
        ("labels", Mark::Taint(_)) => Err((key, format!("{feature:?} is a taint"))),
        ("taints", Mark::Label(..)) => Err((key, format!("expected KEY=VALUE:EFFECT, found {feature:?}"))),
        _ => Ok(feature),
    });
    checked.collect()
}

impl KubernetesSettings {
    /// Makes the size's features all the labels and taints that its nodes register with. Its own win over the cluster's.
    pub fn mark(&self, size: &mut Size, cloud: &str) -> Result<(), String> {
        let label = |key: &str, value: &str| Name::from(format!("{key}={}", as_label_value(value)));
        let mut features = marks_as_features(&self.labels, &self.taints).map_err(|(_, why)| why)?;
        features.push(label(INSTANCE_TYPE_LABEL, size.instance_type.as_ref().unwrap_or(&size.name)));
        features.extend(size.gpu_type.as_ref().map(|gpu_type| label(GPU_TYPE_LABEL, gpu_type)));
        features.extend(size.features.iter().cloned());
        features.extend([label(SIZE_LABEL, &size.name), label(CLOUD_LABEL, cloud)]);
        features.extend((size.spot && !self.all_take_spot).then(|| spot_taint().to_string().into()));
        let by_key = features.into_iter().map(|feature| match Mark::parse(&feature)? {
            Mark::Label(key, _) => Ok(((None, key), feature)),
            Mark::Taint(taint) => Ok(((Some(taint.effect), taint.key), feature)),
        });
        size.features = by_key.collect::<Result<BTreeMap<_, _>, String>>()?.into_values().collect();
        size.capacity.pods = self.max_pods.get();
        Ok(())
    }
}
