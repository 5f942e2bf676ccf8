//! The objects that say that some pods are of use only together: Jobs, PodGroups, JobSets and Kubeflow's jobs.

use nodetide_planner::Name;

use super::context::{Context, Kind};
use crate::clusters::kubernetes::sources::{
    COSCHEDULING_GROUPS, JOB_SETS, JOBS, KUBEFLOW_JOBS, Source, VOLCANO_GROUPS,
};
use crate::clusters::kubernetes::wire::{GangSpec, GangStatus, Metadata, Object, Replicas};

const ALL_OR_NOTHING_LABEL: &str = "nodetide/all-or-nothing";

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct GangId {
    pub source: &'static Source,
    pub id: Name,
}

impl GangId {
    /// The object that may make a pod one of a gang. A scheduler's own group comes before the pod's owner.
    pub fn of_pod(pod: &Metadata) -> Option<Self> {
        let by_owner = || {
            let owner = pod.controller()?;
            let is_its_kind = |source: &&Source| source.kind == owner.kind && source.api_version == owner.api_version;
            let source = if owner.kind == JOBS.kind { JOBS } else { KUBEFLOW_JOBS.into_iter().find(is_its_kind)? };
            Some((source, &*owner.name))
        };
        let (source, name) = (pod.annotations.volcano_group.as_deref().map(|name| (VOLCANO_GROUPS, name)))
            .or_else(|| Some((COSCHEDULING_GROUPS, pod.labels.get("scheduling.x-k8s.io/pod-group")?)))
            .or_else(|| Some((JOB_SETS, pod.labels.get("jobset.sigs.k8s.io/jobset-name")?)))
            .or_else(by_owner)?;
        Some(Self { source, id: pod.sibling(name) })
    }

    /// Its scheduler binds all of its pods at once, and so calls only some of them unschedulable.
    pub fn is_pod_group(&self) -> bool {
        self.source.kind == VOLCANO_GROUPS.kind
    }

    /// `NAMESPACE/KIND/NAME`, with the kind in lower case.
    pub fn in_queue(&self) -> Name {
        self.id.replacen('/', &format!("/{}/", self.source.kind.to_ascii_lowercase()), 1).into()
    }
}

#[derive(Debug, PartialEq)]
pub struct Gang {
    pub uid: Name,
    /// How many pods it needs at once. Further ones are bought for one by one.
    pub pods: u32,
    /// That many may never wait together: some have ended, or they are created in stages.
    pub is_staggered: bool,
    pub is_being_deleted: bool,
}

impl Kind for Gang {
    type Wire = Object<GangSpec, GangStatus>;

    fn digest(Object { metadata, spec, status }: Self::Wire, _: &Context) -> Option<Self> {
        let mut outcomes = status.replicated_jobs_status.iter().chain(status.replica_statuses.values());
        let has_run = status.succeeded > 0 || status.failed > 0 || outcomes.any(|of| of.succeeded > 0 || of.failed > 0);
        let has_opted_out = metadata.labels.get(ALL_OR_NOTHING_LABEL) == Some("false");
        Some(Self {
            pods: if has_opted_out { 1 } else { pods_needed(&spec) },
            is_staggered: has_run || starts_in_stages(&metadata, &spec),
            is_being_deleted: metadata.deletion_timestamp.is_some(),
            uid: metadata.uid,
        })
    }
}

fn pods_needed(spec: &GangSpec) -> u32 {
    let of_job = |parallelism: Option<u32>, completions: Option<u32>| {
        parallelism.unwrap_or(1).min(completions.unwrap_or(u32::MAX))
    };
    let of_job_set = spec.replicated_jobs.iter().map(|job| {
        job.replicas.unwrap_or(1).saturating_mul(of_job(job.template.spec.parallelism, job.template.spec.completions))
    });
    // An MPIJob's launcher comes after its workers.
    let roles = spec.pytorch_replica_specs.values().chain(spec.mpi_replica_specs.get("Worker"));
    let of_parts =
        of_job_set.chain(roles.map(|role: &Replicas| role.replicas.unwrap_or(1))).reduce(u32::saturating_add);
    let stated =
        spec.min_member.or(spec.run_policy.scheduling_policy.min_available).or(spec.elastic_policy.min_replicas);
    stated.or(of_parts).unwrap_or_else(|| of_job(spec.parallelism, spec.completions))
}

/// With exclusive placement, a JobSet's other pods are created only once each Job's first has a node.
fn starts_in_stages(metadata: &Metadata, spec: &GangSpec) -> bool {
    let is_exclusive = |metadata: &Metadata| metadata.annotations.exclusive_topology.is_some();
    is_exclusive(metadata)
        || spec.startup_policy.startup_policy_order == "InOrder"
        || spec.replicated_jobs.iter().any(|job| !job.depends_on.is_empty() || is_exclusive(&job.template.metadata))
}
