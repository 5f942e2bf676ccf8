//! Each node with the pods on it.

use nodetide_planner::{Name, Resources, Time};
use nodetide_pool::{ClusterNode, ClusterNodeState};
use rustc_hash::{FxHashMap, FxHashSet};

use super::claims::Claims;
use super::offers::Offers;
use crate::clusters::kubernetes::objects::ById;
use crate::clusters::kubernetes::objects::node::{Cordon, DaemonSet, Node};
use crate::clusters::kubernetes::objects::pod::{Place, Pod, Role};
use crate::clusters::kubernetes::objects::selectors::NodeFacts;
use crate::clusters::kubernetes::objects::sizing::Sizing;
use crate::clusters::kubernetes::settings::SIZE_LABEL;
use crate::wording::fit_to_show;

pub struct Host<'a> {
    pub node: &'a Node,
    pub pods: Vec<&'a Pod>,
    /// How many of them are work: all but daemons and static pods.
    pub jobs: u32,
    /// If it is ours.
    pub size: Option<usize>,
    zone: Option<usize>,
    /// With its attach limit, and the GPUs of its ResourceSlices.
    allocatable: Resources,
    /// How it differs from its size.
    pub shortcoming: Option<String>,
    /// It has never been without a shortcoming. Until then it counts as what was bought, or pods would get a second.
    pub is_starting: bool,
    was_used: bool,
    /// It runs, or has run, work other than services.
    pub has_run_batch: bool,
    /// Its only work is services that may be evicted, so it counts as idle.
    pub is_vacatable: bool,
    /// What it would have left without its work.
    room: Resources,
    pub free: Resources,
}

pub fn gather<'a>(
    nodes: &'a ById<Node>,
    pods: &'a ById<Pod>,
    claims: &Claims<'_>,
    offers: &Offers,
    sizing: &Sizing,
) -> Vec<Host<'a>> {
    let mut by_node: FxHashMap<&Name, Vec<&Pod>> = FxHashMap::default();
    for (node, pod) in pods.values().filter_map(|pod| Some((pod.node()?, pod))) {
        by_node.entry(node).or_default().push(pod);
    }
    let sliced_gpus = claims.gpus_by_node();
    let host = |(name, node): (&Name, &'a Node)| {
        let pods = by_node.remove(name).unwrap_or_default();
        let size = node.is_ours.then(|| offers.size_of(node)).flatten();
        // Slices also list the parts that a GPU can be split into.
        let most_gpus = size.map_or(u32::MAX, |size| offers.get(size).on_paper.gpus);
        let gpus = node.allocatable.gpus.max(sliced_gpus.get(name).map_or(0, |gpus| most_gpus.min(*gpus)));
        let allocatable = Resources { gpus, volumes: claims.attach_limit_of(name), ..node.allocatable };
        let shortcoming = size.and_then(|size| offers.get(size).shortcoming(node, allocatable, sizing));
        let jobs = pods.iter().filter(|pod| pod.is_work()).count() as u32;
        Host {
            node,
            jobs,
            size,
            zone: size.and_then(|size| offers.zone_of(size, node)),
            allocatable,
            is_starting: shortcoming.is_some(),
            shortcoming,
            was_used: jobs > 0,
            has_run_batch: pods.iter().any(|pod| pod.template.role == Role::Batch),
            is_vacatable: false,
            pods,
            room: Resources::NONE,
            free: Resources::NONE,
        }
    };
    nodes.iter().map(host).collect()
}

/// Teaches each size the least that its sound nodes offer, and each zone its labels.
pub fn learn(hosts: &[Host<'_>], offers: &mut Offers) {
    let mut least: FxHashMap<usize, (Resources, &Node)> = FxHashMap::default();
    let mut by_zone: FxHashMap<(usize, usize), &Node> = FxHashMap::default();
    let sound = hosts.iter().filter(|host| host.shortcoming.is_none());
    for (size, host) in sound.filter_map(|host| Some((host.size?, host))) {
        let mirrors = host.pods.iter().filter(|pod| pod.template.role == Role::Mirror);
        let room = mirrors.fold(host.allocatable, |room, pod| room - pod.template.need);
        least.entry(size).and_modify(|(least, _)| *least = room.min(*least)).or_insert((room, host.node));
        by_zone.extend(host.zone.map(|zone| ((offers.get(size).size.cloud, zone), host.node)));
    }
    least.into_iter().for_each(|(size, (room, example))| offers.learn_size(size, room, example));
    by_zone.into_iter().for_each(|((cloud, zone), example)| offers.learn_zone(cloud, zone, example));
}

/// Templates miss what admission adds, such as a LimitRange's defaults, so the pods that they became count too.
#[derive(Default)]
pub struct AdmittedNeeds {
    /// By DaemonSet: the need of its template, and of its pods when some were last seen.
    seen: FxHashMap<Name, (Resources, Resources)>,
}

impl AdmittedNeeds {
    pub fn apply(&mut self, templates: &ById<DaemonSet>, hosts: &[Host<'_>]) -> ById<DaemonSet> {
        let mut living: FxHashMap<&Name, Resources> = FxHashMap::default();
        for pod in hosts.iter().flat_map(|host| &host.pods) {
            if let Role::Daemon(id) = &pod.template.role {
                living.entry(id).and_modify(|most| *most = most.max(pod.template.need)).or_insert(pod.template.need);
            }
        }
        let (mut daemons, before) = (templates.clone(), std::mem::take(&mut self.seen));
        for (id, daemon) in &mut daemons {
            let remembered = before.get(id).filter(|(template, _)| *template == daemon.need).map(|(_, need)| need);
            if let Some(&admitted) = living.get(id).or(remembered) {
                self.seen.insert(id.clone(), (daemon.need, admitted));
                daemon.need = daemon.need.max(admitted);
            }
        }
        daemons
    }
}

/// What our nodes have been, by UID. A shortcoming that comes later is not a boot, and nor is the end of a first job.
#[derive(Default)]
pub struct NodeHistory {
    sound: FxHashSet<Name>,
    used: FxHashSet<Name>,
    ran_batch: FxHashSet<Name>,
}

impl NodeHistory {
    pub fn review(&mut self, hosts: &mut [Host<'_>]) {
        let before = std::mem::take(self);
        for host in hosts.iter_mut().filter(|host| host.node.is_ours) {
            let uid = &host.node.uid;
            host.is_starting &= !before.sound.contains(uid);
            host.was_used |= before.used.contains(uid);
            host.has_run_batch |= before.ran_batch.contains(uid);
            self.sound.extend((!host.is_starting).then(|| uid.clone()));
            self.used.extend(host.was_used.then(|| uid.clone()));
            self.ran_batch.extend(host.has_run_batch.then(|| uid.clone()));
        }
    }
}

impl Host<'_> {
    pub fn facts<'a>(&'a self, offers: &'a Offers) -> NodeFacts<'a> {
        self.promised_facts(offers).filter(|_| self.is_starting).unwrap_or_else(|| self.node.facts())
    }

    /// What it was bought as, under its own name.
    pub fn promised_facts<'a>(&'a self, offers: &'a Offers) -> Option<NodeFacts<'a>> {
        let NodeFacts { name, hostname, .. } = self.node.facts();
        Some(NodeFacts { name, hostname, ..offers.facts(self.size?, self.zone) })
    }

    /// If such a node will not do for a pod, then neither would the next. Left to sit idle, it makes the planner stop
    /// buying.
    pub fn is_as_bought(&self) -> bool {
        self.jobs == 0 && self.shortcoming.is_none() && self.size.is_some()
    }

    /// On our nodes, daemons and devices that have yet to arrive count as there.
    pub fn count_free(&mut self, daemons: &ById<DaemonSet>, claims: &Claims<'_>, offers: &Offers) {
        let mut room = self.allocatable;
        if let Some(offer) = self.size.map(|size| offers.get(size)) {
            let Resources { gpus, extended, volumes, .. } = offer.learnt.unwrap_or(offer.on_paper);
            if self.is_starting {
                room = room.max(Resources { gpus, extended, ..Resources::NONE });
            }
            room.volumes = if room.volumes == u16::MAX { volumes } else { room.volumes };
            let has_arrived =
                |id| self.pods.iter().any(|pod| matches!(&pod.template.role, Role::Daemon(own) if own == id));
            let facts = self.facts(offers);
            let due =
                daemons.iter().filter(|(id, daemon)| !has_arrived(*id) && daemon.placement.objection(&facts).is_none());
            room = due.fold(room, |room, (_, daemon)| room - daemon.need);
        }
        self.free = room - claims.need_of_all(&self.pods);
        self.room = self.pods.iter().filter(|pod| !pod.is_work()).fold(room, |room, pod| room - pod.template.need);
    }

    /// To the daemon, a new node that is down and empty is still booting.
    pub fn state(&self) -> ClusterNodeState {
        match self.node.cordon {
            Cordon::Anothers(_) => ClusterNodeState::Held,
            _ if self.node.not_ready.is_some() => ClusterNodeState::Down,
            Cordon::Ours => ClusterNodeState::Drained,
            Cordon::None if self.is_starting && !self.was_used => ClusterNodeState::Down,
            Cordon::None if self.node.fault().is_some() => ClusterNodeState::Faulty,
            Cordon::None => ClusterNodeState::Open,
        }
    }

    fn reason(&self) -> Option<String> {
        match (self.state(), &self.node.cordon, self.node.not_ready.as_deref()) {
            (ClusterNodeState::Held, Cordon::Anothers(tool), _) => Some(format!("it was cordoned by {tool}")),
            (ClusterNodeState::Down, _, Some("")) => Some("it is not Ready".to_owned()),
            (ClusterNodeState::Down, _, Some(why)) => Some(format!("it is not Ready: {why}")),
            (ClusterNodeState::Down, ..) => self.shortcoming.clone(),
            (ClusterNodeState::Faulty, ..) => self.node.fault().map(|taint| format!("it has the taint {taint}")),
            _ => None,
        }
    }

    /// All of its work is being deleted, and is past its grace period or has no kubelet to end it.
    fn have_jobs_ended(&self, now: Time) -> bool {
        let has_ended = |pod: &&Pod| match pod.place {
            Place::Bound { grace_ends: Some(end), .. } => end <= now || self.node.not_ready.is_some(),
            _ => false,
        };
        self.pods.iter().filter(|pod| pod.is_work()).all(has_ended)
    }

    pub fn listed(&self, features: Vec<Name>, now: Time) -> ClusterNode {
        let jobs = if self.is_vacatable { 0 } else { self.jobs };
        ClusterNode {
            features: Some(features.into()),
            named: self.node.is_kept,
            is_protected: self.node.is_kept,
            jobs_have_ended: jobs > 0 && self.have_jobs_ended(now),
            allocatable: Some(self.room),
            instance: self.node.instance.clone(),
            is_marked_ours: self.node.is_ours && self.node.labels.get(SIZE_LABEL).is_some(),
            reason: self.reason().map(|reason| fit_to_show(&reason, &[]).into()),
            ..ClusterNode::new(self.node.name.clone(), self.state(), jobs, self.free)
        }
    }
}
