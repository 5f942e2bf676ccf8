//! Volumes and devices that pods claim, and what nodes offer of them.

use std::rc::Rc;

use nodetide_planner::Name;
use serde::de::IgnoredAny;

use super::context::{Context, Kind};
use super::selectors::NodeSelector;
use crate::clusters::kubernetes::wire::{self, NodeTerm, Object};

#[derive(Debug, PartialEq)]
pub struct VolumeClaim {
    pub binding: Binding,
    /// It is a disk, which counts against a node's attach limit. A file system that many nodes share does not.
    pub is_disk: bool,
    pub is_being_deleted: bool,
}

#[derive(Debug, PartialEq)]
pub enum Binding {
    /// It has no volume yet, and asks for one of this storage class.
    Unbound(Name),
    /// It names its volume, but the scheduler will not use it until the volume controller has agreed.
    Proposed,
    Bound(Name),
}

impl Kind for VolumeClaim {
    type Wire = Object<wire::VolumeClaimSpec, IgnoredAny>;

    fn digest(Object { metadata, spec, .. }: Self::Wire, _: &Context) -> Option<Self> {
        let is_disk = spec.access_modes.iter().all(|mode| mode.starts_with("ReadWriteOnce"));
        let binding = if spec.volume_name.is_empty() {
            Binding::Unbound(metadata.annotations.old_storage_class.unwrap_or(spec.storage_class_name))
        } else if metadata.annotations.bind_completed.is_none() {
            Binding::Proposed
        } else {
            Binding::Bound(spec.volume_name)
        };
        Some(Self { binding, is_disk, is_being_deleted: metadata.deletion_timestamp.is_some() })
    }
}

/// The nodes that can reach a PersistentVolume.
#[derive(Debug, PartialEq)]
pub struct Volume(pub Option<Rc<NodeSelector>>);

impl Kind for Volume {
    type Wire = Object<wire::VolumeSpec, IgnoredAny>;

    fn digest(Object { spec, .. }: Self::Wire, context: &Context) -> Option<Self> {
        let terms = spec.node_affinity.required.map(|required| required.node_selector_terms);
        Some(Self(terms.map(|terms| context.shared.share(NodeSelector { origin: "its volume", terms }))))
    }
}

/// The nodes for which a class makes volumes. Only the classes that wait for a pod's node to be chosen are kept.
#[derive(Debug, PartialEq)]
pub struct StorageClass(pub Option<Rc<NodeSelector>>);

impl Kind for StorageClass {
    type Wire = wire::StorageClass;

    fn digest(class: Self::Wire, _: &Context) -> Option<Self> {
        let expressions = class.allowed_topologies.into_iter().map(|term| term.match_label_expressions);
        let terms: Vec<_> =
            expressions.map(|match_expressions| NodeTerm { match_expressions, match_fields: Vec::new() }).collect();
        let nodes = (!terms.is_empty()).then(|| Rc::new(NodeSelector { origin: "its storage class", terms }));
        (class.volume_binding_mode == "WaitForFirstConsumer").then_some(Self(nodes))
    }
}

/// From a CSINode: how many disks can be attached to the node of that name.
#[derive(Debug, PartialEq)]
pub struct AttachLimit(pub u16);

impl Kind for AttachLimit {
    type Wire = Object<wire::CsiNodeSpec, IgnoredAny>;

    fn digest(Object { spec, .. }: Self::Wire, _: &Context) -> Option<Self> {
        let least = spec.drivers?.iter().filter_map(|driver| driver.allocatable.count).min()?;
        Some(Self(least.try_into().unwrap_or(u16::MAX)))
    }
}

/// A ResourceClaim.
#[derive(Debug, PartialEq)]
pub struct DeviceClaim {
    /// `None` if it asks for anything but a number of whole GPUs.
    pub gpus: Option<u32>,
    /// Where its devices are, once it has some.
    pub nodes: Option<Rc<NodeSelector>>,
}

impl Kind for DeviceClaim {
    type Wire = Object<wire::DeviceClaimSpec, wire::DeviceClaimStatus>;

    fn digest(Object { spec, status, .. }: Self::Wire, context: &Context) -> Option<Self> {
        let gpus = spec.devices.requests.iter().try_fold(0u32, |sum, wire::DeviceRequest { exactly }| {
            let is_plain = exactly.device_class_name == context.settings.gpu_driver
                && exactly.allocation_mode != "All"
                && exactly.selectors.is_empty();
            is_plain.then(|| sum.saturating_add(exactly.count.max(1)))
        });
        let terms = status.allocation.node_selector.map(|selector| selector.node_selector_terms);
        Some(Self { gpus, nodes: terms.map(|terms| Rc::new(NodeSelector { origin: "its resource claim", terms })) })
    }
}

/// A ResourceSlice of GPUs.
#[derive(Debug, PartialEq)]
pub struct DeviceSlice {
    pub node: Name,
    pub gpus: u32,
}

impl Kind for DeviceSlice {
    type Wire = Object<wire::DeviceSliceSpec, IgnoredAny>;

    fn digest(Object { spec, .. }: Self::Wire, context: &Context) -> Option<Self> {
        (spec.driver == context.settings.gpu_driver)
            .then_some(Self { node: spec.node_name, gpus: spec.devices.len() as u32 })
    }
}
