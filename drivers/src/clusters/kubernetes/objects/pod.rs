//! Pods: what each needs, whose it is, and whether it waits or has a node.

use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use nodetide_planner::{Job, Name, Resources, Running, Shape, Time};

use super::context::{Context, Kind};
use super::gang::GangId;
use super::placement::{self, Placement};
use super::selectors::{INDEX_LABEL, PodFacts};
use crate::clusters::kubernetes::labels::Labels;
use crate::clusters::kubernetes::sources;
use crate::clusters::kubernetes::wire::{Metadata, Object, PodSpec, PodStatus};
use crate::time;

/// A pod that asks for longer than this to shut down has work to finish.
const LONGEST_SERVICE_GRACE_SECONDS: u64 = 300;

#[derive(Debug, PartialEq)]
pub struct Pod {
    pub uid: Box<str>,
    pub template: Rc<Template>,
    /// Its place in an Indexed Job.
    index: Option<Name>,
    pub claims: Box<[Claim]>,
    pub place: Place,
}

/// What the pods of one template have in common, and so share.
#[derive(Debug, PartialEq, Eq, Hash)]
pub struct Template {
    namespace: Name,
    labels: Labels,
    pub role: Role,
    pub gang: Option<GangId>,
    /// The id of the ProvisioningRequest whose nodes it is meant for.
    pub request: Option<Name>,
    /// Its claims aside.
    pub need: Resources,
    pub placement: Rc<Placement>,
    priority: i64,
    limit: Option<Duration>,
    group: Option<Name>,
    held: Option<Name>,
}

#[derive(Debug, PartialEq, Eq, Hash)]
pub enum Role {
    /// Work that would be lost if it were evicted.
    Batch,
    /// Its controller, of which this is the id, would replace it with no harm done.
    Service(Name),
    /// With the id of its DaemonSet.
    Daemon(Name),
    Mirror,
}

/// Each holds the id of the claim.
#[derive(Debug, PartialEq, Eq, Hash)]
pub enum Claim {
    Volume(Name),
    Device(Name),
}

#[derive(Debug, PartialEq)]
pub enum Place {
    /// `nominated` is the node on which the scheduler is making room for it.
    Waiting { created: Time, verdict: Verdict, nominated: Option<Name> },
    /// `running` is for work that has started, and `grace_ends` for a pod that is being deleted.
    Bound { node: Name, running: Option<Arc<Running>>, grace_ends: Option<Time> },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict {
    Unschedulable,
    /// No scheduler has refused it, but its gang's room is at stake: it is of a PodGroup, or has just lost our gate.
    Undecided,
    /// It waits behind our own scheduling gate.
    Gated,
    /// It waits behind another's.
    Withheld,
}

impl Pod {
    /// The node whose room it takes.
    pub fn node(&self) -> Option<&Name> {
        match &self.place {
            Place::Waiting { nominated, .. } => nominated.as_ref(),
            Place::Bound { node, .. } => Some(node),
        }
    }

    pub fn is_work(&self) -> bool {
        matches!(self.template.role, Role::Batch | Role::Service(_))
    }

    pub fn is_terminating(&self) -> bool {
        matches!(self.place, Place::Bound { grace_ends: Some(_), .. })
    }

    pub fn facts(&self) -> PodFacts<'_> {
        PodFacts { namespace: &self.template.namespace, labels: &self.template.labels, index: self.index.as_deref() }
    }

    /// A pod that waits, or would if it existed, unless it has a node. `held` is why no new node would help.
    pub(super) fn new(pod: <Self as Kind>::Wire, verdict: Verdict, held: Option<String>, context: &Context) -> Self {
        let Object { metadata, spec, status } = pod;
        let (node, role, gang) = (spec.node_name.clone(), role(&metadata, &spec), GangId::of_pod(&metadata));
        let claims = claims(&metadata, &spec, &status, context);
        gang.iter().for_each(|gang| context.want(gang.source));
        // A service may be moved, so where it may go still matters.
        let stays = !node.is_empty() && !matches!(role, Role::Service(_));
        let request = metadata.annotations.request.as_ref().or(metadata.annotations.old_request.as_ref());
        let template = context.shared.share(Template {
            namespace: metadata.namespace.clone(),
            labels: metadata.labels.without(INDEX_LABEL),
            role,
            gang,
            request: request.map(|name| metadata.sibling(name)),
            need: context.sizing.need(&spec, &status),
            priority: spec.priority,
            limit: spec.active_deadline_seconds.map(Duration::from_secs),
            // Pods and their owners have names that never recur; a container's does.
            group: spec.containers.first().map(|first| metadata.sibling(&first.name)),
            held: held.map(Name::from),
            placement: context.shared.share(match Placement::new(spec, &metadata) {
                placement if stays => placement.once_bound(),
                placement => placement,
            }),
        });
        let place = if node.is_empty() {
            let nominated = Some(status.nominated_node_name).filter(|node| !node.is_empty());
            Place::Waiting { created: time(metadata.creation_timestamp.unwrap_or_default()), verdict, nominated }
        } else {
            let started = status.start_time.filter(|_| matches!(template.role, Role::Batch | Role::Service(_)));
            let running = started.map(|at| Running {
                job: template.job(metadata.id()),
                started: time(at),
                on: vec![node.clone()],
            });
            Place::Bound { node, running: running.map(Arc::new), grace_ends: metadata.deletion_timestamp.map(time) }
        };
        let index = metadata.labels.get(INDEX_LABEL).map(Name::from);
        Self { uid: metadata.uid.as_str().into(), template, index, claims, place }
    }
}

impl Template {
    /// The same whether it waits or runs, since the planner learns by its need, group and limit.
    pub fn job(&self, id: Name) -> Job {
        Job {
            priority: self.priority,
            limit: self.limit,
            group: self.group.clone(),
            account: Some(self.namespace.clone()),
            held: self.held.clone(),
            ..Job::new(id, Shape::new(self.need, 1))
        }
    }
}

impl Kind for Pod {
    type Wire = Object<PodSpec, PodStatus>;

    fn digest(pod: Self::Wire, context: &Context) -> Option<Self> {
        let (verdict, held) = match role(&pod.metadata, &pod.spec) {
            _ if !pod.spec.node_name.is_empty() => (Verdict::Undecided, None),
            Role::Batch | Role::Service(_) if pod.metadata.deletion_timestamp.is_none() => verdict(&pod, context)?,
            _ => return None,
        };
        Some(Self::new(pod, verdict, held, context))
    }
}

fn role(pod: &Metadata, spec: &PodSpec) -> Role {
    let annotations = &pod.annotations;
    let is_replaceable = |kind: &str| match &*annotations.safe_to_evict {
        _ if kind.contains("Job") || annotations.do_not_disrupt == "true" => false,
        "" => {
            matches!(kind, "ReplicaSet" | "ReplicationController")
                && spec.termination_grace_period_seconds <= LONGEST_SERVICE_GRACE_SECONDS
        }
        safe => safe == "true",
    };
    match pod.controller() {
        Some(owner) if owner.kind == "DaemonSet" => Role::Daemon(pod.sibling(&owner.name)),
        _ if annotations.mirror.is_some() => Role::Mirror,
        Some(owner) if is_replaceable(&owner.kind) => Role::Service(pod.sibling(&owner.name)),
        _ => Role::Batch,
    }
}

fn claims(pod: &Metadata, spec: &PodSpec, status: &PodStatus, context: &Context) -> Box<[Claim]> {
    let volumes = spec.volumes.iter().filter_map(|volume| match &volume.persistent_volume_claim {
        Some(claim) => Some(pod.sibling(&claim.claim_name)),
        // The pod of a ProvisioningRequest has no name yet, and so no claim of its own.
        None if volume.ephemeral.is_none() || pod.name.is_empty() => None,
        None => Some(pod.sibling(&format!("{}-{}", pod.name, volume.name))),
    });
    let devices = spec.resource_claims.iter().map(|claim| {
        let generated = status.resource_claim_statuses.iter().find(|generated| generated.name == claim.name);
        pod.sibling(generated.unwrap_or(claim).resource_claim_name.as_deref().unwrap_or_default())
    });
    let claims: Box<[Claim]> = volumes.map(Claim::Volume).chain(devices.map(Claim::Device)).collect();
    for claim in &claims {
        let needed: &[_] = match claim {
            Claim::Volume(_) => {
                &[sources::VOLUME_CLAIMS, sources::VOLUMES, sources::STORAGE_CLASSES, sources::CSI_NODES]
            }
            Claim::Device(_) => &[sources::DEVICE_CLAIMS, sources::DEVICE_SLICES],
        };
        needed.iter().for_each(|source| context.want(source));
    }
    claims
}

/// `None` until a scheduler has turned the pod down. The text is why no new node would help, if none would.
fn verdict(pod: &<Pod as Kind>::Wire, context: &Context) -> Option<(Verdict, Option<String>)> {
    let condition = pod.status.conditions.iter().find(|condition| condition.r#type == "PodScheduled");
    let refusal = condition.filter(|condition| condition.status == "False");
    let (reason, message) = refusal.map_or(("", ""), |refusal| (&refusal.reason, &refusal.message));
    let has_only_our_gate = match &pod.spec.scheduling_gates[..] {
        [gate] => context.settings.scheduling_gate.as_ref() == Some(&gate.name),
        _ => false,
    };
    let is_counted_early = |gang: GangId| gang.is_pod_group() || context.settings.scheduling_gate.is_some();
    let verdict = match reason {
        "Unschedulable" => Verdict::Unschedulable,
        _ if has_only_our_gate => Verdict::Gated,
        _ if !pod.spec.scheduling_gates.is_empty() => {
            return Some((Verdict::Withheld, Some("it has a scheduling gate".to_owned())));
        }
        _ if GangId::of_pod(&pod.metadata).is_some_and(is_counted_early) => Verdict::Undecided,
        _ => return None,
    };
    let held = match &*pod.status.nominated_node_name {
        "" if message.to_ascii_lowercase().contains("persistentvolumeclaim") => {
            Some("one of its volume claims is missing or unbound, which a new node would not change".to_owned())
        }
        "" => unsupported(&pod.spec, context),
        node => Some(format!("room is being made for it on node {node}")),
    };
    Some((verdict, held))
}

pub(super) fn unsupported(spec: &PodSpec, context: &Context) -> Option<String> {
    let constraint = placement::unsupported(spec).map(|what| format!("nodetide buys no node for {what}"));
    constraint.or_else(|| Some(format!("no size declares the resource {}", context.sizing.undeclared(spec)?)))
}
