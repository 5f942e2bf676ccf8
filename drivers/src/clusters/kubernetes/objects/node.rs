//! Nodes, and the DaemonSets that every new one has to make room for.

use std::rc::Rc;

use nodetide_planner::{Name, Resources};
use serde::de::IgnoredAny;

use super::context::{Context, Kind};
use super::placement::Placement;
use super::selectors::NodeFacts;
use crate::clusters::kubernetes::api::MANAGER;
use crate::clusters::kubernetes::labels::{HOSTNAME, Labels, Taint};
use crate::clusters::kubernetes::settings::POOL_LABEL;
use crate::clusters::kubernetes::sources::DEVICE_SLICES;
use crate::clusters::kubernetes::wire::{DaemonSetSpec, NodeSpec, NodeStatus, Object, PodStatus};

/// The scheduler sets or implies these, and they show in a node's state instead.
const STATE_TAINTS: [&str; 3] =
    ["node.kubernetes.io/unschedulable", "node.kubernetes.io/not-ready", "node.kubernetes.io/unreachable"];
const FAULT_TAINTS: [&str; 4] = [
    "node.kubernetes.io/memory-pressure",
    "node.kubernetes.io/disk-pressure",
    "node.kubernetes.io/pid-pressure",
    "node.kubernetes.io/network-unavailable",
];

#[derive(Debug, PartialEq)]
pub struct Node {
    pub uid: Name,
    pub name: Name,
    /// The last segment of its `providerID`.
    pub instance: Option<Name>,
    /// It is named or labelled as one of this pool.
    pub is_ours: bool,
    pub labels: Labels,
    /// Only those that keep pods off.
    pub taints: Vec<Taint>,
    pub allocatable: Resources,
    pub cordon: Cordon,
    /// The kubelet's or the node controller's words, if it is not Ready.
    pub not_ready: Option<Name>,
    /// A person has asked that it not be scaled down.
    pub is_kept: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Cordon {
    None,
    Ours,
    /// With the name of the tool that set it, such as `kubectl`.
    Anothers(Name),
}

impl Node {
    pub fn facts(&self) -> NodeFacts<'_> {
        let Self { name, labels, taints, .. } = self;
        NodeFacts { name, hostname: labels.get(HOSTNAME), labels, location: None, is_located: true, taints }
    }

    pub fn fault(&self) -> Option<&Taint> {
        self.taints.iter().find(|taint| FAULT_TAINTS.contains(&&*taint.key))
    }

    /// It is on its way out: by our cordon, or by a fault's taint, which keeps pods off as well.
    pub fn is_closed(&self) -> bool {
        self.cordon == Cordon::Ours || (self.cordon == Cordon::None && self.fault().is_some())
    }
}

impl Kind for Node {
    type Wire = Object<NodeSpec, NodeStatus>;

    fn digest(Object { metadata, spec, status }: Self::Wire, context: &Context) -> Option<Self> {
        // Our annotation outlives a person's uncordon, so it alone would claim their next cordon as ours.
        let setters = metadata.managed_fields.iter().filter(|entry| entry.fields_v1.spec.unschedulable.is_some());
        let other = setters.map(|entry| &entry.manager).find(|manager| *manager != MANAGER);
        let cordon = match (spec.unschedulable, other) {
            (false, _) => Cordon::None,
            (true, None) if metadata.annotations.cordoned.is_some() => Cordon::Ours,
            (true, other) => Cordon::Anothers(other.map_or("someone".into(), Name::clone)),
        };
        let not_ready = match status.conditions.iter().find(|condition| condition.r#type == "Ready") {
            Some(ready) if ready.status == "True" => None,
            ready => Some(ready.map(|ready| ready.message.as_str()).unwrap_or_default().into()),
        };
        let has_our_name = metadata.name.strip_prefix(&*context.owner).is_some_and(|rest| rest.starts_with('-'));
        let is_ours = metadata.labels.get(POOL_LABEL).map_or(has_our_name, |pool| pool == context.owner);
        let allocatable = context.sizing.offered(&status.allocatable);
        if is_ours && allocatable.gpus == 0 {
            context.want(DEVICE_SLICES);
        }
        let mut taints = spec.taints;
        taints.retain(|taint| taint.is_binding() && !STATE_TAINTS.contains(&&*taint.key));
        Some(Self {
            uid: metadata.uid,
            name: metadata.name,
            instance: spec.provider_id.rsplit('/').next().filter(|last| !last.is_empty()).map(Name::from),
            is_ours,
            labels: metadata.labels,
            taints,
            allocatable,
            cordon,
            not_ready,
            is_kept: metadata.annotations.scale_down_disabled == "true",
        })
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct DaemonSet {
    pub need: Resources,
    pub placement: Rc<Placement>,
}

impl Kind for DaemonSet {
    type Wire = Object<DaemonSetSpec, IgnoredAny>;

    fn digest(Object { metadata, spec, .. }: Self::Wire, context: &Context) -> Option<Self> {
        let need = context.sizing.need(&spec.template.spec, &PodStatus::default());
        Some(Self { need, placement: Rc::new(Placement::new(spec.template.spec, &metadata)) })
    }
}
