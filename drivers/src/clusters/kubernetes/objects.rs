//! What we keep of pods, nodes, DaemonSets and Jobs. A change to anything else in them wakes nobody.

use std::collections::BTreeMap;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use nodetide_planner::{Job, Name, Resources, Running, Shape, Time};
use serde::de::{DeserializeOwned, IgnoredAny};

use super::api::MANAGER;
use super::interner::Interner;
use super::labels::Labels;
use super::placement::{self, Placement, Profile};
use super::wire::{self, Object, PodSpec, PodStatus};
use super::{KubernetesSettings, sizing};
use crate::time;

const INDEX_LABEL: &str = "batch.kubernetes.io/job-completion-index";
/// The scheduler sets or implies these, and they show in a node's state instead.
const STATE_TAINTS: [&str; 3] =
    ["node.kubernetes.io/unschedulable", "node.kubernetes.io/not-ready", "node.kubernetes.io/unreachable"];
const FAULT_TAINTS: [&str; 4] = [
    "node.kubernetes.io/memory-pressure",
    "node.kubernetes.io/disk-pressure",
    "node.kubernetes.io/pid-pressure",
    "node.kubernetes.io/network-unavailable",
];

/// By [`wire::Metadata::id`].
pub type ById<T> = BTreeMap<Name, T>;

pub struct Context {
    pub settings: KubernetesSettings,
    /// How the names of our nodes start.
    pub prefix: String,
    placements: Interner<Placement>,
    models: Interner<Model>,
}

impl Context {
    pub fn new(settings: KubernetesSettings, owner: &str) -> Self {
        Self { settings, prefix: format!("{owner}-"), placements: Interner::default(), models: Interner::default() }
    }
}

pub trait Kind: PartialEq + Sized + 'static {
    type Spec: DeserializeOwned + Default + Clone;
    type Status: DeserializeOwned + Default + Clone;
    const PATH: &str;
    /// A query that leaves out the objects that never matter.
    const FILTER: &str = "";

    /// `None` if it does not matter as it is now.
    fn digest(object: Wire<Self>, context: &Context) -> Option<Self>;
}

pub type Wire<K> = Object<<K as Kind>::Spec, <K as Kind>::Status>;

#[derive(Debug, PartialEq)]
pub struct Pod {
    pub uid: Box<str>,
    pub model: Rc<Model>,
    /// Its place in an Indexed Job: the one label in which it differs from its siblings.
    index: Option<Name>,
    pub place: Place,
}

/// What the pods of one template have in common, and so share.
#[derive(Debug, PartialEq, Eq, Hash)]
pub struct Model {
    pub namespace: Name,
    labels: Labels,
    pub role: Role,
    pub need: Resources,
    pub placement: Rc<Placement>,
    priority: i64,
    limit: Option<Duration>,
    group: Option<Name>,
    held: Option<Name>,
}

#[derive(Debug, PartialEq, Eq, Hash)]
pub enum Role {
    /// With the name of its Job, if it has one.
    Work(Option<Name>),
    /// With the id of its DaemonSet.
    Daemon(Name),
    Mirror,
}

#[derive(Debug, PartialEq)]
pub enum Place {
    /// `nominated` is the node on which the scheduler is making room for it.
    Waiting { created: Time, nominated: Option<Name> },
    /// `running` is for work on our nodes.
    Bound { node: Name, running: Option<Arc<Running>> },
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
        matches!(self.model.role, Role::Work(_))
    }

    pub fn label(&self, key: &str) -> Option<&str> {
        if key == INDEX_LABEL { self.index.as_deref() } else { self.model.labels.get(key) }
    }
}

impl Model {
    /// Its shape has the need alone.
    pub fn job(&self, id: Name) -> Job {
        let Self { need, priority, limit, .. } = *self;
        Job { priority, limit, group: self.group.clone(), held: self.held.clone(), ..Job::new(id, Shape::new(need, 1)) }
    }
}

impl Kind for Pod {
    type Spec = PodSpec;
    type Status = PodStatus;
    const PATH: &str = "/api/v1/pods";
    const FILTER: &str = "fieldSelector=status.phase!%3DSucceeded,status.phase!%3DFailed";

    fn digest(pod: Wire<Self>, context: &Context) -> Option<Self> {
        let (role, node) = (role(&pod.metadata), pod.spec.node_name.clone());
        let (is_work, is_bound) = (matches!(role, Role::Work(_)), !node.is_empty());
        let held = match (is_bound, is_work) {
            (true, _) => None,
            (false, true) => verdict(&pod, &context.settings)?,
            (false, false) => return None,
        };
        let Object { metadata, spec, status } = pod;
        let model = context.models.share(Model {
            namespace: metadata.namespace.clone(),
            labels: metadata.labels.without(INDEX_LABEL),
            role,
            need: sizing::need(&spec, &status, &context.settings),
            priority: spec.priority,
            limit: spec.active_deadline_seconds.map(Duration::from_secs),
            // Pods and their owners have names that never recur; a container's does.
            group: spec.containers.first().map(|first| format!("{}/{}", metadata.namespace, first.name).into()),
            held: held.map(Name::from),
            placement: context.placements.share(match Placement::new(spec, &metadata.namespace) {
                placement if is_bound => placement.settled(),
                placement => placement,
            }),
        });
        let place = if is_bound {
            let started = status.start_time.filter(|_| is_work && node.starts_with(&context.prefix)).map(time);
            let running =
                started.map(|started| Running { job: model.job(metadata.id()), started, on: vec![node.clone()] });
            Place::Bound { node, running: running.map(Arc::new) }
        } else {
            let nominated = Some(status.nominated_node_name).filter(|node| !node.is_empty());
            Place::Waiting { created: time(metadata.creation_timestamp.unwrap_or_default()), nominated }
        };
        let index = metadata.labels.get(INDEX_LABEL).map(Name::from);
        Some(Self { uid: metadata.uid.as_str().into(), model, index, place })
    }
}

fn role(metadata: &wire::Metadata) -> Role {
    let controller = |kind| metadata.owner_references.iter().find(|owner| owner.controller && owner.kind == kind);
    match controller("DaemonSet") {
        Some(owner) => Role::Daemon(format!("{}/{}", metadata.namespace, owner.name).into()),
        None if metadata.annotations.mirror.is_some() => Role::Mirror,
        None => Role::Work(controller("Job").map(|owner| owner.name.clone())),
    }
}

/// `None` until a scheduler has turned the pod down. Then why no new node would help, if none would.
fn verdict(pod: &Wire<Pod>, settings: &KubernetesSettings) -> Option<Option<String>> {
    let verdict = pod.status.conditions.iter().find(|condition| condition.r#type == "PodScheduled");
    let verdict = verdict.filter(|verdict| verdict.status == "False" && pod.metadata.deletion_timestamp.is_none())?;
    Some(match (&*verdict.reason, &*pod.status.nominated_node_name) {
        ("SchedulingGated", _) => Some("it has a scheduling gate".to_owned()),
        ("Unschedulable", "") => beyond_help(&pod.spec, &verdict.message, settings),
        ("Unschedulable", node) => Some(format!("room is being made for it on node {node}")),
        _ => return None,
    })
}

fn beyond_help(spec: &PodSpec, verdict: &str, settings: &KubernetesSettings) -> Option<String> {
    if verdict.to_ascii_lowercase().contains("persistentvolumeclaim") {
        return Some("a volume claim of its is missing or unbound, which no new node would mend".to_owned());
    }
    let resource = || sizing::uncounted(spec, settings).map(|resource| format!("the resource {resource}"));
    let unmodelled = placement::unmodelled(spec).map(str::to_owned).or_else(resource)?;
    Some(format!("nodetide does not model {unmodelled}, and buys no node for it"))
}

#[derive(Debug, PartialEq)]
pub struct Node {
    pub uid: Name,
    pub profile: Profile,
    pub allocatable: Resources,
    pub cordon: Cordon,
    pub is_ready: bool,
    /// A person has asked that it not be scaled down.
    pub is_kept: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cordon {
    None,
    Ours,
    Anothers,
}

impl Node {
    pub fn is_faulty(&self) -> bool {
        self.profile.taints.iter().any(|taint| FAULT_TAINTS.contains(&&*taint.key))
    }
}

impl Kind for Node {
    type Spec = wire::NodeSpec;
    type Status = wire::NodeStatus;
    const PATH: &str = "/api/v1/nodes";

    fn digest(Object { metadata, spec, status }: Wire<Self>, context: &Context) -> Option<Self> {
        // Our mark outlives a person's uncordon, so it alone would claim their next cordon as ours.
        let mut setters = metadata.managed_fields.iter().filter(|entry| entry.fields_v1.spec.unschedulable.is_some());
        let cordon = match spec.unschedulable {
            false => Cordon::None,
            true if metadata.annotations.cordoned.is_some() && setters.all(|entry| entry.manager == MANAGER) => {
                Cordon::Ours
            }
            true => Cordon::Anothers,
        };
        let mut taints = spec.taints;
        taints.retain(|taint| taint.is_binding() && !STATE_TAINTS.contains(&&*taint.key));
        Some(Self {
            uid: metadata.uid,
            allocatable: sizing::allocatable(&status.allocatable, &context.settings),
            cordon,
            is_ready: status
                .conditions
                .iter()
                .any(|condition| condition.r#type == "Ready" && condition.status == "True"),
            is_kept: metadata.annotations.scale_down_disabled == "true",
            profile: Profile { name: metadata.name, labels: metadata.labels, taints },
        })
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct DaemonSet {
    pub need: Resources,
    pub placement: Rc<Placement>,
}

impl Kind for DaemonSet {
    type Spec = wire::DaemonSetSpec;
    type Status = IgnoredAny;
    const PATH: &str = "/apis/apps/v1/daemonsets";

    fn digest(Object { metadata, spec, .. }: Wire<Self>, context: &Context) -> Option<Self> {
        let need = sizing::need(&spec.template.spec, &PodStatus::default(), &context.settings);
        Some(Self { need, placement: Rc::new(Placement::new(spec.template.spec, &metadata.namespace)) })
    }
}

/// A Job whose pods are of use only together.
#[derive(Debug, PartialEq)]
pub struct Gang {
    pub uid: Name,
    /// How many pods it runs at once.
    pub pods: u32,
    /// Some pod of it has ended, so the full number may never be reached again.
    pub has_run: bool,
}

impl Kind for Gang {
    type Spec = wire::JobSpec;
    type Status = wire::JobStatus;
    const PATH: &str = "/apis/batch/v1/jobs";
    const FILTER: &str = "labelSelector=nodetide/all-or-nothing%3Dtrue";

    fn digest(Object { metadata, spec, status }: Wire<Self>, _: &Context) -> Option<Self> {
        let pods = spec.parallelism.min(spec.completions.unwrap_or(u32::MAX));
        Some(Self { uid: metadata.uid, pods, has_run: status.succeeded > 0 || status.failed > 0 })
    }
}
