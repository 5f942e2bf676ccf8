//! From objects as the API server writes them to listings. tests/kubernetes has the real server.

mod credentials;
mod demand;
mod gangs;
pub mod kinds;
mod nodes;
mod services;
mod watching;
mod zones;

use nodetide_planner::{Job, Name, Resources, Size, ZONE_FEATURE};
use nodetide_pool::ClusterNode;
use serde_json::{Value, json};

use super::KubernetesSettings;
use super::labels::{HOSTNAME as HOST, LabelOrTaint, ZONE};
use super::objects::Context;
use super::view::View;
use kinds::Kinds;

/// Sizes `small` and `large`, `gpu` with a taint and a label of its own, and `spot`.
struct World {
    context: Context,
    sizes: Vec<Size>,
    zones: Vec<Name>,
    view: View,
    kinds: Kinds,
}

fn merged(mut base: Value, changes: Value) -> Value {
    match (&mut base, changes) {
        (Value::Object(fields), Value::Object(changes)) => {
            for (key, change) in changes {
                match merged(fields.remove(&key).unwrap_or_default(), change) {
                    Value::Null => {}
                    value => drop(fields.insert(key, value)),
                }
            }
            base
        }
        (_, changes) => changes,
    }
}

fn spec(spec: Value) -> Value {
    json!({ "spec": spec })
}

fn labelled(app: &str) -> Value {
    json!({ "metadata": { "labels": { "app": app } } })
}

fn asking(cpu: &str) -> Value {
    json!({ "name": "main", "resources": { "requests": { "cpu": cpu } } })
}

impl World {
    fn new() -> Self {
        Self::in_zones(&[])
    }

    fn in_zones(zones: &[&str]) -> Self {
        Self::with(json!({}), zones)
    }

    fn with(settings: Value, zones: &[&str]) -> Self {
        let settings: KubernetesSettings = serde_json::from_value(settings).unwrap();
        settings.validate().unwrap();
        let size = |name: &str, cpus, gpus, features: &[&str]| {
            let mut size = Size {
                name: name.into(),
                capacity: Resources::new(cpus, cpus * 1024, gpus),
                price: cpus.to_string().parse().unwrap(),
                features: features.iter().map(|&feature| feature.into()).collect(),
                spot: name == "spot",
                ..Size::default()
            };
            settings.add_labels_and_taints(&mut size, "cloud", "ours").unwrap();
            size
        };
        let sizes = vec![
            size("small", 2, 0, &["ssd", "generation=5"]),
            size("large", 8, 0, &["generation=7"]),
            size("gpu", 4, 1, &["gpu:NoSchedule", "kubernetes.io/arch=arm64"]),
            size("spot", 2, 0, &[]),
        ];
        let (context, mut view) = (Context::new(settings, "ours"), View::default());
        let zones: Vec<Name> = zones.iter().copied().map(Name::from).collect();
        view.set_sizes(&sizes, std::slice::from_ref(&zones), &context);
        Self { context, sizes, zones, view, kinds: Kinds::default() }
    }

    fn global(&mut self, kind: &str, name: &str, object: Value) -> &mut Self {
        let object = merged(json!({ "metadata": { "name": name, "uid": name } }), object);
        self.kinds.put(kind, object, &self.context).unwrap();
        self
    }

    fn object(&mut self, kind: &str, name: &str, object: Value) -> &mut Self {
        self.global(kind, name, merged(json!({ "metadata": { "namespace": "ns" } }), object))
    }

    /// An unschedulable pod of one CPU that tolerates the default taint, but for `changes`.
    fn pod(&mut self, name: &str, changes: Value) -> &mut Self {
        let pod = json!({
            "spec": { "containers": [asking("1")], "tolerations": [{ "key": "nodetide", "value": "batch" }] },
            "status": { "conditions": [{ "type": "PodScheduled", "status": "False", "reason": "Unschedulable" }] },
        });
        self.object("Pod", name, merged(pod, changes))
    }

    fn pod_on(&mut self, node: &str, name: &str, changes: Value) -> &mut Self {
        self.pod(name, merged(json!({ "spec": { "nodeName": node } }), changes))
    }

    /// A node that is just what its size promises, but for `changes`.
    fn node(&mut self, name: &str, size: &str, changes: Value) -> &mut Self {
        let size = self.sizes.iter().find(|known| known.name == size).unwrap();
        let mut labels = json!({ "kubernetes.io/hostname": name, "kubernetes.io/arch": "amd64" });
        let mut taints = Vec::new();
        for feature in &size.features {
            match LabelOrTaint::parse(feature).unwrap() {
                LabelOrTaint::Label(key, value) => labels[&*key] = json!(value),
                LabelOrTaint::Taint(taint) => {
                    taints.push(json!({ "key": taint.key, "value": taint.value, "effect": taint.effect }))
                }
            }
        }
        if name == "foreign" {
            labels["nodetide/pool"] = json!("theirs");
        }
        let allocatable = json!({
            "cpu": size.capacity.cpus().to_string(),
            "memory": format!("{}Mi", size.capacity.memory_mib),
            "nvidia.com/gpu": size.capacity.gpus.to_string(),
            "ephemeral-storage": "40Gi",
            "pods": "110",
        });
        let node = json!({
            "metadata": { "name": name, "labels": labels },
            "spec": { "taints": taints },
            "status": { "allocatable": allocatable, "conditions": [{ "type": "Ready", "status": "True" }] },
        });
        self.global("Node", name, merged(node, changes))
    }

    fn daemon_set(&mut self, name: &str, spec: Value) -> &mut Self {
        let spec = merged(json!({ "tolerations": [{ "operator": "Exists" }] }), spec);
        self.object("DaemonSet", name, json!({ "spec": { "template": { "spec": spec } } }))
    }

    fn look(&mut self) -> &View {
        self.kinds.update(&mut self.view, &self.context);
        &self.view
    }

    fn job(&mut self, name: &str) -> Option<Job> {
        self.look().queue.waiting.iter().find(|job| job.id == format!("ns/{name}")).cloned()
    }

    fn listed(&mut self, name: &str) -> ClusterNode {
        self.look().nodes.iter().find(|node| node.name == name).unwrap().clone()
    }

    fn capacity(&mut self, size: usize) -> Resources {
        self.look().capacities.as_ref().unwrap()[size]
    }

    /// The sizes that the planner may buy for a pod, or why it is held.
    fn outlook(&mut self, changes: Value) -> String {
        let Job { held, shape, .. } = self.pod("probe", changes).job("probe").unwrap();
        let suits = |size: &&Size| {
            (shape.spot || !size.spot)
                && shape.constraint.as_ref().unwrap().is_met(&|feature| size.has_feature(feature))
        };
        let sizes = || self.sizes.iter().filter(suits).map(|size| &*size.name).collect::<Vec<_>>().join(" ");
        held.map_or_else(sizes, String::from)
    }

    /// The zones in which the planner may buy a node for a pod, or why it is held.
    fn zones_for(&mut self, pod: &str) -> String {
        let Job { held, shape, .. } = self.job(pod).unwrap();
        let suits = |zone: &&Name| {
            let has =
                |feature: &str| self.sizes[1].has_feature(feature) || feature.strip_prefix(ZONE_FEATURE) == Some(zone);
            shape.constraint.as_ref().unwrap().is_met(&has)
        };
        held.map_or_else(|| self.zones.iter().filter(suits).cloned().collect::<Vec<_>>().join(" "), String::from)
    }

    /// Whether the planner would count on a node for a pod, resources aside.
    fn admits(&mut self, node: &str, changes: Value) -> bool {
        let constraint = self.pod("probe", changes).job("probe").unwrap().shape.constraint.unwrap();
        let features = self.listed(node).features.unwrap();
        constraint.is_met(&|wanted| features.iter().any(|feature| feature == wanted))
    }
}

fn owned_by(kind: &str, name: &str) -> Value {
    json!({ "metadata": { "ownerReferences": [{ "kind": kind, "name": name, "controller": true }] } })
}

#[test]
fn a_size_is_given_its_labels_and_taints_and_its_own_win() {
    let labels = [("team".into(), "a".into()), ("zone".into(), "z".into())].into();
    let settings = KubernetesSettings { labels, ..KubernetesSettings::default() };
    let mut size = Size { name: "m6i:spot".into(), features: vec!["team=b".into()], spot: true, ..Size::default() };
    settings.add_labels_and_taints(&mut size, "aws", "ours").unwrap();
    assert_eq!(
        size.features.join(" "),
        "node.kubernetes.io/instance-type=m6i-spot nodetide/cloud=aws nodetide/pool=ours nodetide/size=m6i-spot team=b zone=z \
         nodetide=batch:NoSchedule nodetide/spot=true:NoSchedule"
    );
    let mut untainted = Size { features: Vec::new(), ..size.clone() };
    KubernetesSettings { all_take_spot: true, ..settings.clone() }
        .add_labels_and_taints(&mut untainted, "aws", "ours")
        .unwrap();
    assert_eq!(untainted.features.last().unwrap(), "nodetide=batch:NoSchedule");
    size.features.push("a=b:Never".into());
    assert!(
        settings.add_labels_and_taints(&mut size, "aws", "ours").unwrap_err().contains("must be one of NoSchedule")
    );
}
