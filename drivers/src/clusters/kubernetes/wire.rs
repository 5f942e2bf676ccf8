//! The fields that we read of the API's objects. The rest is skipped while parsing, and never held.

use std::collections::BTreeMap;

use jiff::Timestamp;
use nodetide_planner::Name;
use serde::Deserialize;
use serde::de::{DeserializeOwned, IgnoredAny};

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
    /// A PodTemplate has a `template` in its place.
    #[serde(default, alias = "template")]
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
        deletion_timestamp: Option<Timestamp>,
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
        #[serde(rename = "cluster-autoscaler.kubernetes.io/safe-to-evict")] safe_to_evict: Name,
        #[serde(rename = "karpenter.sh/do-not-disrupt")] do_not_disrupt: Name,
        #[serde(rename = "scheduling.k8s.io/group-name")] volcano_group: Option<Name>,
        #[serde(rename = "autoscaling.x-k8s.io/consume-provisioning-request")] request: Option<Name>,
        #[serde(rename = "cluster-autoscaler.kubernetes.io/consume-provisioning-request")] old_request: Option<Name>,
        #[serde(rename = "alpha.jobset.sigs.k8s.io/exclusive-topology")] exclusive_topology: Option<IgnoredAny>,
        #[serde(rename = "pv.kubernetes.io/bind-completed")] bind_completed: Option<IgnoredAny>,
        #[serde(rename = "volume.beta.kubernetes.io/storage-class")] old_storage_class: Option<Name>,
    }
    Owner { api_version: Name, kind: Name, name: Name, controller: bool }
    Manager { manager: Name, fields_v1: ManagedFields }
    ManagedFields { #[serde(rename = "f:spec")] spec: ManagedSpec }
    ManagedSpec { #[serde(rename = "f:unschedulable")] unschedulable: Option<IgnoredAny> }
    Condition { r#type: Name, status: Name, reason: Name, message: String, last_transition_time: Option<Timestamp> }

    PodSpec {
        node_name: Name,
        priority: i64,
        active_deadline_seconds: Option<u64>,
        containers: Vec<Container>,
        init_containers: Vec<Container>,
        resources: ResourceRequirements,
        overhead: Amounts,
        host_network: bool,
        node_selector: BTreeMap<Name, Name>,
        affinity: Affinity,
        tolerations: Vec<Toleration>,
        topology_spread_constraints: Vec<Spread>,
        resource_claims: Vec<PodDeviceClaim>,
        volumes: Vec<PodVolume>,
        scheduling_gates: Vec<Named>,
        termination_grace_period_seconds: u64,
    }
    Named { name: Name }
    PodDeviceClaim { name: Name, resource_claim_name: Option<Name> }
    PodVolume { name: Name, persistent_volume_claim: Option<ClaimName>, ephemeral: Option<IgnoredAny> }
    ClaimName { claim_name: Name }
    Container { name: Name, resources: ResourceRequirements, restart_policy: Name, ports: Vec<ContainerPort> }
    ResourceRequirements { requests: Amounts, limits: Amounts }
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
    Spread {
        when_unsatisfiable: Name,
        topology_key: Name,
        label_selector: Option<Selector>,
        match_label_keys: Vec<Name>,
        max_skew: u32,
        min_domains: u32,
    }
    PodStatus {
        start_time: Option<Timestamp>,
        nominated_node_name: Name,
        conditions: Vec<Condition>,
        container_statuses: Vec<ContainerStatus>,
        init_container_statuses: Vec<ContainerStatus>,
        resource_claim_statuses: Vec<PodDeviceClaim>,
    }
    ContainerStatus { name: Name, resources: ResourceRequirements, allocated_resources: Amounts }

    NodeSpec { unschedulable: bool, taints: Vec<Taint>, #[serde(rename = "providerID")] provider_id: Name }
    NodeStatus { allocatable: Amounts, conditions: Vec<Condition> }

    DaemonSetSpec { template: Template }
    Template { metadata: Metadata, spec: PodSpec }

    VolumeClaimSpec { volume_name: Name, storage_class_name: Name, access_modes: Vec<Name> }
    VolumeSpec { node_affinity: VolumeAffinity }
    VolumeAffinity { required: Option<NodeSelector> }
    StorageClass { metadata: Metadata, volume_binding_mode: Name, allowed_topologies: Vec<TopologyTerm> }
    TopologyTerm { match_label_expressions: Vec<Requirement> }
    CsiNodeSpec { drivers: Option<Vec<CsiDriver>> }
    CsiDriver { allocatable: CsiLimits }
    CsiLimits { count: Option<u32> }

    DeviceClaimSpec { devices: DeviceRequests }
    DeviceRequests { requests: Vec<DeviceRequest> }
    DeviceRequest { exactly: ExactRequest }
    ExactRequest { device_class_name: Name, allocation_mode: Name, count: u32, selectors: Vec<IgnoredAny> }
    DeviceClaimStatus { allocation: Allocation }
    Allocation { node_selector: Option<NodeSelector> }
    DeviceSliceSpec { driver: Name, node_name: Name, devices: Vec<IgnoredAny> }

    // The kinds of gang share one shape, of which each uses a part.
    GangSpec {
        parallelism: Option<u32>,
        completions: Option<u32>,
        min_member: Option<u32>,
        replicated_jobs: Vec<ReplicatedJob>,
        startup_policy: StartupPolicy,
        #[serde(alias = "tfReplicaSpecs", alias = "xgbReplicaSpecs", alias = "paddleReplicaSpecs", alias = "jaxReplicaSpecs")]
        pytorch_replica_specs: BTreeMap<Name, Replicas>,
        mpi_replica_specs: BTreeMap<Name, Replicas>,
        elastic_policy: ElasticPolicy,
        run_policy: RunPolicy,
    }
    ReplicatedJob { replicas: Option<u32>, template: JobTemplate, depends_on: Vec<IgnoredAny> }
    JobTemplate { metadata: Metadata, spec: JobSpec }
    JobSpec { parallelism: Option<u32>, completions: Option<u32> }
    StartupPolicy { startup_policy_order: Name }
    Replicas { replicas: Option<u32> }
    ElasticPolicy { min_replicas: Option<u32> }
    RunPolicy { scheduling_policy: SchedulingPolicy }
    SchedulingPolicy { min_available: Option<u32> }
    GangStatus {
        succeeded: u32,
        failed: u32,
        replicated_jobs_status: Vec<Outcomes>,
        replica_statuses: BTreeMap<Name, Outcomes>,
    }
    Outcomes { succeeded: u32, failed: u32 }

    RequestSpec { provisioning_class_name: Name, pod_sets: Vec<PodSet> }
    PodSet { count: u32, pod_template_ref: Named }
    RequestStatus { conditions: Vec<Condition> }

    LeaseSpec { holder_identity: Name, lease_duration_seconds: u64, lease_transitions: u32, acquire_time: Option<Name> }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct NodeTerm {
    pub match_expressions: Vec<Requirement>,
    pub match_fields: Vec<Requirement>,
}

/// Anything that a listing holds.
pub trait Listed: DeserializeOwned {
    fn metadata(&self) -> &Metadata;
}

impl<Spec: DeserializeOwned + Default, Status: DeserializeOwned + Default> Listed for Object<Spec, Status> {
    fn metadata(&self) -> &Metadata {
        &self.metadata
    }
}

impl Listed for StorageClass {
    fn metadata(&self) -> &Metadata {
        &self.metadata
    }
}

impl Metadata {
    /// The id of another object of its namespace.
    pub fn sibling(&self, name: &str) -> Name {
        [&self.namespace, "/", name].into_iter().collect()
    }

    pub fn controller(&self) -> Option<&Owner> {
        self.owner_references.iter().find(|owner| owner.controller)
    }

    /// `NAMESPACE/NAME`, or for a node its name.
    pub fn id(&self) -> Name {
        match &*self.namespace {
            "" => self.name.clone(),
            _ => self.sibling(&self.name),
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
