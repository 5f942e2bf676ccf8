//! Each node with the pods on it.

use nodetide_planner::{Name, Resources};
use nodetide_pool::{ClusterNode, ClusterNodeState};
use rustc_hash::{FxHashMap, FxHashSet};

use super::objects::{ById, Cordon, DaemonSet, Node, Pod, Role};
use super::offers::Offers;
use super::placement::Profile;

pub struct Host<'a> {
    pub node: &'a Node,
    pub pods: Vec<&'a Pod>,
    /// The pods that make it busy.
    pub jobs: u32,
    /// If it is named and labelled as ours.
    pub size: Option<usize>,
    /// How it differs from its size.
    pub shortcoming: Option<String>,
    /// It has never been without a shortcoming. Until then it counts as what was bought, or pods would get a second.
    pub is_starting: bool,
    was_used: bool,
    pub free: Resources,
}

pub fn gather<'a>(nodes: &'a ById<Node>, pods: &'a ById<Pod>, offers: &Offers, prefix: &str) -> Vec<Host<'a>> {
    let mut by_node: FxHashMap<&Name, Vec<&Pod>> = FxHashMap::default();
    for (node, pod) in pods.values().filter_map(|pod| Some((pod.node()?, pod))) {
        by_node.entry(node).or_default().push(pod);
    }
    let host = |(name, node): (&Name, &'a Node)| {
        let pods = by_node.remove(name).unwrap_or_default();
        let size = name.starts_with(prefix).then(|| offers.size_of(node)).flatten();
        let shortcoming = size.and_then(|size| offers.get(size).shortcoming(node));
        let jobs = pods.iter().filter(|pod| pod.is_work()).count() as u32;
        Host {
            node,
            pods,
            jobs,
            size,
            is_starting: shortcoming.is_some(),
            shortcoming,
            was_used: jobs > 0,
            free: Resources::NONE,
        }
    };
    nodes.iter().map(host).collect()
}

/// Templates miss what admission adds, such as a LimitRange's defaults, so the pods that they became count too.
pub fn daemons_as_they_run(templates: &ById<DaemonSet>, hosts: &[Host<'_>]) -> ById<DaemonSet> {
    let mut daemons = templates.clone();
    for pod in hosts.iter().flat_map(|host| &host.pods) {
        if let Role::Daemon(id) = &pod.model.role
            && let Some(daemon) = daemons.get_mut(id)
        {
            daemon.need = daemon.need.max(pod.model.need);
        }
    }
    daemons
}

/// Teaches each size the least that its sound nodes offer.
pub fn learn(hosts: &[Host<'_>], offers: &mut Offers) {
    let mut least: FxHashMap<usize, (Resources, &Node)> = FxHashMap::default();
    for (size, host) in
        hosts.iter().filter(|host| host.shortcoming.is_none()).filter_map(|host| Some((host.size?, host)))
    {
        let mirrors = host.pods.iter().filter(|pod| pod.model.role == Role::Mirror);
        let room = mirrors.fold(host.node.allocatable, |room, pod| room - pod.model.need);
        least.entry(size).and_modify(|(least, _)| *least = room.min(*least)).or_insert((room, host.node));
    }
    least.into_iter().for_each(|(size, (room, example))| offers.learn(size, room, example));
}

/// What our nodes have been. A shortcoming that comes later is not a boot, and nor is the end of a node's first work.
#[derive(Default)]
pub struct Past {
    sound: FxHashSet<Name>,
    used: FxHashSet<Name>,
}

impl Past {
    pub fn review(&mut self, hosts: &mut [Host<'_>]) {
        let before = std::mem::take(self);
        for host in hosts.iter_mut().filter(|host| host.size.is_some()) {
            let name = &host.node.profile.name;
            host.is_starting &= !before.sound.contains(name);
            host.was_used |= before.used.contains(name);
            self.sound.extend((!host.is_starting).then(|| name.clone()));
            self.used.extend(host.was_used.then(|| name.clone()));
        }
    }
}

impl Host<'_> {
    pub fn profile<'a>(&'a self, offers: &'a Offers) -> &'a Profile {
        self.size.filter(|_| self.is_starting).map_or(&self.node.profile, |size| &offers.get(size).profile)
    }

    /// If such a node will not do for a pod, then neither would the next. Left to sit idle, it makes the planner stop
    /// buying.
    pub fn is_as_bought(&self) -> bool {
        self.jobs == 0 && self.shortcoming.is_none() && self.size.is_some()
    }

    /// On our nodes, daemons that have yet to arrive keep their room.
    pub fn count_free(&mut self, daemons: &ById<DaemonSet>, offers: &Offers) {
        let mut room = self.node.allocatable;
        if let Some(size) = self.size {
            if self.is_starting {
                room.gpus = room.gpus.max(offers.get(size).size.capacity.gpus);
            }
            let has_arrived =
                |id| self.pods.iter().any(|pod| matches!(&pod.model.role, Role::Daemon(own) if own == id));
            let due = daemons
                .iter()
                .filter(|(id, daemon)| !has_arrived(*id) && daemon.placement.objection(self.profile(offers)).is_none());
            room = due.fold(room, |room, (_, daemon)| room - daemon.need);
        }
        self.free = self.pods.iter().fold(room, |room, pod| room - pod.model.need);
    }

    /// To the daemon, a new node that is down and empty is still booting.
    pub fn state(&self) -> ClusterNodeState {
        match self.node.cordon {
            Cordon::Anothers => ClusterNodeState::Held,
            _ if !self.node.is_ready => ClusterNodeState::Down,
            Cordon::Ours => ClusterNodeState::Drained,
            Cordon::None if self.is_starting && !self.was_used => ClusterNodeState::Down,
            Cordon::None if self.node.is_faulty() => ClusterNodeState::Faulty,
            Cordon::None => ClusterNodeState::Open,
        }
    }

    pub fn listed(&self, features: Vec<Name>) -> ClusterNode {
        ClusterNode {
            name: self.node.profile.name.clone(),
            state: self.state(),
            jobs: self.jobs,
            jobs_have_ended: false,
            free: self.free,
            features: Some(features.into()),
            named: self.node.is_kept,
            allocatable: None,
            instance: None,
            reason: None,
        }
    }
}
