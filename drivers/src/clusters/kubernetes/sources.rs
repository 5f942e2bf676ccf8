//! The collections of the API that are listed and watched.

#[derive(Debug, PartialEq, Eq, Hash)]
pub struct Source {
    pub api_version: &'static str,
    pub resource: &'static str,
    pub kind: &'static str,
    /// A query that leaves out the objects that never matter.
    pub filter: &'static str,
}

const fn source(api_version: &'static str, resource: &'static str, kind: &'static str) -> Source {
    Source { api_version, resource, kind, filter: "" }
}

pub const PODS: &Source =
    &Source { filter: "fieldSelector=status.phase!%3DSucceeded,status.phase!%3DFailed", ..source("v1", "pods", "Pod") };
pub const NODES: &Source = &source("v1", "nodes", "Node");
pub const DAEMON_SETS: &Source = &source("apps/v1", "daemonsets", "DaemonSet");
pub const JOBS: &Source =
    &Source { filter: "labelSelector=nodetide/all-or-nothing%3Dtrue", ..source("batch/v1", "jobs", "Job") };

pub const VOLUME_CLAIMS: &Source = &source("v1", "persistentvolumeclaims", "PersistentVolumeClaim");
pub const VOLUMES: &Source = &source("v1", "persistentvolumes", "PersistentVolume");
pub const STORAGE_CLASSES: &Source = &source("storage.k8s.io/v1", "storageclasses", "StorageClass");
pub const CSI_NODES: &Source = &source("storage.k8s.io/v1", "csinodes", "CSINode");
pub const DEVICE_CLAIMS: &Source = &source("resource.k8s.io/v1", "resourceclaims", "ResourceClaim");
pub const DEVICE_SLICES: &Source = &source("resource.k8s.io/v1", "resourceslices", "ResourceSlice");
pub const REQUESTS: &Source = &source("autoscaling.x-k8s.io/v1", "provisioningrequests", "ProvisioningRequest");
pub const POD_TEMPLATES: &Source = &source("v1", "podtemplates", "PodTemplate");

pub const VOLCANO_GROUPS: &Source = &source("scheduling.volcano.sh/v1beta1", "podgroups", "PodGroup");
pub const COSCHEDULING_GROUPS: &Source = &source("scheduling.x-k8s.io/v1alpha1", "podgroups", "PodGroup");
pub const JOB_SETS: &Source = &source("jobset.x-k8s.io/v1alpha2", "jobsets", "JobSet");
pub const KUBEFLOW_JOBS: [&Source; 7] = [
    &source("kubeflow.org/v1", "pytorchjobs", "PyTorchJob"),
    &source("kubeflow.org/v1", "tfjobs", "TFJob"),
    &source("kubeflow.org/v1", "xgboostjobs", "XGBoostJob"),
    &source("kubeflow.org/v1", "paddlejobs", "PaddleJob"),
    &source("kubeflow.org/v1", "jaxjobs", "JAXJob"),
    &source("kubeflow.org/v1", "mpijobs", "MPIJob"),
    &source("kubeflow.org/v2beta1", "mpijobs", "MPIJob"),
];

/// Those whose objects say that some pods are of use only together.
pub fn gangs() -> impl Iterator<Item = &'static Source> {
    [JOBS, VOLCANO_GROUPS, COSCHEDULING_GROUPS, JOB_SETS].into_iter().chain(KUBEFLOW_JOBS)
}

pub fn all() -> impl Iterator<Item = &'static Source> {
    let storage = [VOLUME_CLAIMS, VOLUMES, STORAGE_CLASSES, CSI_NODES];
    let others = [DEVICE_CLAIMS, DEVICE_SLICES, REQUESTS, POD_TEMPLATES];
    [PODS, NODES, DAEMON_SETS].into_iter().chain(storage).chain(others).chain(gangs())
}

impl Source {
    /// Empty for the core API.
    pub fn group(&self) -> &'static str {
        self.api_version.split_once('/').map_or("", |(group, _)| group)
    }

    pub fn path(&self) -> String {
        format!("{}/{}", self.root(), self.resource)
    }

    /// `id` is `NAMESPACE/NAME`, or the name of an object that has no namespace.
    pub fn path_of(&self, id: &str) -> String {
        match id.split_once('/') {
            Some((namespace, name)) => format!("{}/namespaces/{namespace}/{}/{name}", self.root(), self.resource),
            None => format!("{}/{id}", self.path()),
        }
    }

    fn root(&self) -> String {
        format!("/{}/{}", if self.group().is_empty() { "api" } else { "apis" }, self.api_version)
    }
}
