//! The fields that we read of the API's objects. The rest is skipped while parsing, and never held.

use std::collections::BTreeMap;

use jiff::Timestamp;
use nodetide_planner::Name;
use serde::Deserialize;
use serde::de::IgnoredAny;

use super::labels::{Labels, Requirement, Taint, Toleration};
use super::quantity::Quantity;

pub type Amounts = BTreeMap<Name, Quantity>;

/// Declares structs in which every field may be absent.
macro_rules! objects {
    ($($name:ident { $($(#[$attribute:meta])* $field:ident: $type:ty),* $(,)? })*) => {$(
        #[derive(Clone, Default, Deserialize)]
        #[serde(default, rename_all = "camelCase")]
        pub struct $name { $($(#[$attribute])* pub $field: $type),* }
    )*};
}

#[derive(Clone, Deserialize)]
pub struct Object<Spec, Status> {
    pub metadata: Metadata,
    #[serde(default)]
    pub spec: Spec,
    #[serde(default)]
    pub status: Status,
}

#[derive(Deserialize)]
pub struct Page<T> {
    pub metadata: PageMetadata,
    pub items: Vec<T>,
}

#[derive(Deserialize)]
pub struct Refusal {
    pub code: u16,
    #[serde(default)]
    pub message: String,
}

objects! {
    PageMetadata { resource_version: Name, r#continue: String }
    Metadata {
        name: Name,
        namespace: Name,
        uid: Name,
        resource_version: Name,
        creation_timestamp: Option<Timestamp>,
        deletion_timestamp: Option<IgnoredAny>,
        labels: Labels,
        annotations: Annotations,
        owner_references: Vec<Owner>,
        managed_fields: Vec<Manager>,
    }
    Annotations {
        #[serde(rename = "kubernetes.io/config.mirror")] mirror: Option<IgnoredAny>,
        #[serde(rename = "nodetide/cordoned")] cordoned: Option<IgnoredAny>,
        #[serde(rename = "nodetide/state")] state: Option<Name>,
        #[serde(rename = "cluster-autoscaler.kubernetes.io/scale-down-disabled")] scale_down_disabled: Name,
    }
    Owner { kind: Name, name: Name, controller: bool }
    Manager { manager: Name, fields_v1: ManagedFields }
    ManagedFields { #[serde(rename = "f:spec")] spec: ManagedSpec }
    ManagedSpec { #[serde(rename = "f:unschedulable")] unschedulable: Option<IgnoredAny> }
    Condition { r#type: Name, status: Name, reason: Name, message: String }

    PodSpec {
        node_name: Name,
        priority: i64,
        active_deadline_seconds: Option<u64>,
        containers: Vec<Container>,
        init_containers: Vec<Container>,
        resources: Wishes,
        overhead: Amounts,
        host_network: bool,
        node_selector: BTreeMap<Name, Name>,
        affinity: Affinity,
        tolerations: Vec<Toleration>,
        topology_spread_constraints: Vec<Spread>,
        resource_claims: Vec<IgnoredAny>,
    }
    Container { name: Name, resources: Wishes, restart_policy: Name, ports: Vec<ContainerPort> }
    Wishes { requests: Amounts, limits: Amounts }
    ContainerPort { container_port: u16, host_port: u16, protocol: Name, #[serde(rename = "hostIP")] host_ip: Name }
    Affinity { node_affinity: NodeAffinity, pod_affinity: PodAffinity, pod_anti_affinity: PodAffinity }
    NodeAffinity { #[serde(rename = "requiredDuringSchedulingIgnoredDuringExecution")] required: Option<NodeSelector> }
    NodeSelector { node_selector_terms: Vec<NodeTerm> }
    PodAffinity { #[serde(rename = "requiredDuringSchedulingIgnoredDuringExecution")] required: Vec<PodTerm> }
    PodTerm {
        label_selector: Option<Selector>,
        namespaces: Vec<Name>,
        namespace_selector: Option<Selector>,
        topology_key: Name,
    }
    Selector { match_labels: BTreeMap<Name, Name>, match_expressions: Vec<Requirement> }
    Spread { when_unsatisfiable: Name }
    PodStatus {
        start_time: Option<Timestamp>,
        nominated_node_name: Name,
        conditions: Vec<Condition>,
        container_statuses: Vec<ContainerStatus>,
        init_container_statuses: Vec<ContainerStatus>,
    }
    ContainerStatus { name: Name, resources: Wishes, allocated_resources: Amounts }

    NodeSpec { unschedulable: bool, taints: Vec<Taint> }
    NodeStatus { allocatable: Amounts, conditions: Vec<Condition> }

    DaemonSetSpec { template: Template }
    Template { spec: PodSpec }

    JobSpec { parallelism: u32, completions: Option<u32> }
    JobStatus { succeeded: u32, failed: u32 }

    LeaseSpec { holder_identity: Name, lease_duration_seconds: u64, lease_transitions: u32, acquire_time: Option<Name> }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct NodeTerm {
    pub match_expressions: Vec<Requirement>,
    pub match_fields: Vec<Requirement>,
}

impl Metadata {
    /// `NAMESPACE/NAME`, or for a node its name.
    pub fn id(&self) -> Name {
        match &*self.namespace {
            "" => self.name.clone(),
            namespace => [namespace, "/", &self.name].into_iter().collect(),
        }
    }
}

impl Selector {
    pub fn into_requirements(self) -> Vec<Requirement> {
        self.match_labels.into_iter().map(Requirement::equals).chain(self.match_expressions).collect()
    }
}

impl Container {
    /// Of an init container: it goes on running beside the others.
    pub fn is_sidecar(&self) -> bool {
        self.restart_policy == "Always"
    }
}
