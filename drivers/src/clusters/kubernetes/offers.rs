//! What a node of each size would offer to pods: from the config at first, and then as its nodes have shown.

use std::collections::BTreeMap;
use std::rc::Rc;
use std::sync::Arc;

use nodetide_planner::{Name, Resources, Size};
use rustc_hash::FxHashMap;

use super::labels::{HOSTNAME, Mark};
use super::objects::{ById, DaemonSet, Node};
use super::placement::{HostPort, Objection, Placement, Profile};
use super::settings::{CLOUD_LABEL, INSTANCE_TYPE_LABEL, SIZE_LABEL};

/// The kubelet and the cloud set these. Each has a guess, which a size's first node corrects.
const LEARNT_LABELS: [(&str, &str); 3] =
    [("kubernetes.io/os", "linux"), ("kubernetes.io/arch", "amd64"), (INSTANCE_TYPE_LABEL, "")];
/// For a size without `scratch`: what a root disk of 20 GiB leaves.
const GUESSED_SCRATCH_MIB: u32 = 16 << 10;
/// No real node has this name.
const NEW_NODE: &str = "(new)";
const MOST_REMEMBERED_PLACEMENTS: usize = 1024;

pub struct Offer {
    pub size: Size,
    labels: BTreeMap<Name, Name>,
    pub profile: Profile,
    /// What its nodes allocate, less their static pods.
    learnt: Option<Resources>,
    daemon_ports: Vec<HostPort>,
}

/// The sizes that a placement allows, or why it allows none.
pub type Allowed = Result<Vec<usize>, Name>;

pub struct Offers {
    offers: Vec<Offer>,
    /// By the values of the cloud's and the size's label.
    by_labels: FxHashMap<(Name, Name), usize>,
    daemons: ById<DaemonSet>,
    /// After DaemonSets. `None` when it has to be worked out again.
    capacities: Option<Arc<[Resources]>>,
    allowed: FxHashMap<Rc<Placement>, Rc<Allowed>>,
}

impl Offer {
    fn new(size: &Size) -> Self {
        let mut labels: BTreeMap<Name, Name> = LEARNT_LABELS.map(|(key, guess)| (key.into(), guess.into())).into();
        labels.insert(HOSTNAME.into(), NEW_NODE.into());
        let mut taints = Vec::new();
        for mark in size.features.iter().filter_map(|feature| Mark::parse(feature).ok()) {
            match mark {
                Mark::Label(key, value) => drop(labels.insert(key, value)),
                Mark::Taint(taint) => taints.extend(taint.is_binding().then_some(taint)),
            }
        }
        let profile = Profile { name: NEW_NODE.into(), labels: labels.clone().into(), taints };
        Self { size: size.clone(), labels, profile, learnt: None, daemon_ports: Vec::new() }
    }

    /// How a node of this size is not, or not yet, what was bought.
    pub fn shortcoming(&self, node: &Node) -> Option<String> {
        let is_promised = |key: &Name| key != HOSTNAME && LEARNT_LABELS.iter().all(|(learnt, _)| key != learnt);
        let mut promised = self.labels.iter().filter(|(key, _)| is_promised(key));
        if !node.is_ready {
            Some("it is not Ready".to_owned())
        } else if node.allocatable.gpus < self.size.capacity.gpus {
            Some(format!("it offers {} of its {} GPUs", node.allocatable.gpus, self.size.capacity.gpus))
        } else if let Some(taint) = node.profile.taints.iter().find(|taint| !self.profile.taints.contains(taint)) {
            Some(format!("it has the taint {taint}, which its size has not"))
        } else {
            let (key, value) = promised.find(|(key, value)| node.profile.labels.get(key) != Some(value))?;
            Some(format!("it lacks the label {key}={value} of its size"))
        }
    }

    /// By default a kubelet keeps a tenth of the disk back.
    fn on_paper(&self) -> Resources {
        let scratch = self.size.capacity.scratch_mib;
        Resources {
            scratch_mib: if scratch == 0 { GUESSED_SCRATCH_MIB } else { scratch - scratch / 10 },
            ..self.size.capacity
        }
    }

    fn objection<'a>(&'a self, placement: &'a Placement) -> Option<Objection<'a>> {
        placement.objection(&self.profile).or_else(|| placement.clash(&self.daemon_ports))
    }
}

impl Offers {
    pub fn new(sizes: &[Size]) -> Self {
        let offers: Vec<Offer> = sizes.iter().map(Offer::new).collect();
        let by_labels = offers.iter().enumerate().filter_map(|(index, offer)| Some((key(&offer.profile)?, index)));
        let by_labels = by_labels.collect();
        Self { offers, by_labels, daemons: ById::new(), capacities: None, allowed: FxHashMap::default() }
    }

    pub fn get(&self, size: usize) -> &Offer {
        &self.offers[size]
    }

    pub fn len(&self) -> usize {
        self.offers.len()
    }

    pub fn size_of(&self, node: &Node) -> Option<usize> {
        self.by_labels.get(&key(&node.profile)?).copied()
    }

    pub fn learn(&mut self, size: usize, room: Resources, example: &Node) {
        let offer = &mut self.offers[size];
        let shown = |key| example.profile.labels.get(key).unwrap_or_default();
        let is_known = LEARNT_LABELS.iter().all(|(key, _)| offer.profile.labels.get(key) == Some(shown(key)));
        if offer.learnt.replace(room) != Some(room) || !is_known {
            offer.labels.extend(LEARNT_LABELS.map(|(key, _)| (key.into(), shown(key).into())));
            offer.profile.labels = offer.labels.clone().into();
            self.capacities = None;
        }
    }

    /// What each size leaves for work beside these.
    pub fn capacities(&mut self, daemons: &ById<DaemonSet>) -> Arc<[Resources]> {
        if let Some(capacities) = self.capacities.as_ref().filter(|_| self.daemons == *daemons) {
            return capacities.clone();
        }
        self.daemons = daemons.clone();
        self.allowed.clear();
        let mut capacities = self.rooms();
        for (offer, capacity) in self.offers.iter_mut().zip(&mut capacities) {
            offer.daemon_ports.clear();
            for daemon in daemons.values().filter(|daemon| daemon.placement.objection(&offer.profile).is_none()) {
                offer.daemon_ports.extend(daemon.placement.ports.iter().cloned());
                *capacity = *capacity - daemon.need;
            }
        }
        self.capacities.insert(capacities.into()).clone()
    }

    /// A size not yet seen is taken to lose as much as the luckiest of its cloud, and to have the same root disk.
    /// Otherwise a pod that fits only on paper would have one of each size in a catalog bought for it.
    fn rooms(&self) -> Vec<Resources> {
        let (mut losses, mut root_disks) = (FxHashMap::default(), FxHashMap::default());
        for (offer, learnt) in self.offers.iter().filter_map(|offer| Some((offer, offer.learnt?))) {
            let loss = Resources { scratch_mib: 0, pods: 0, ..offer.on_paper() - learnt };
            losses.entry(offer.size.cloud).and_modify(|least| *least = loss.min(*least)).or_insert(loss);
            if offer.size.capacity.scratch_mib == 0 {
                root_disks.insert(offer.size.cloud, learnt.scratch_mib);
            }
        }
        let guess = |offer: &Offer| {
            let room = offer.on_paper() - losses.get(&offer.size.cloud).copied().unwrap_or_default();
            let root_disk = root_disks.get(&offer.size.cloud).filter(|_| offer.size.capacity.scratch_mib == 0);
            Resources { scratch_mib: root_disk.copied().unwrap_or(room.scratch_mib), ..room }
        };
        self.offers.iter().map(|offer| offer.learnt.unwrap_or_else(|| guess(offer))).collect()
    }

    pub fn allowed(&mut self, placement: &Rc<Placement>) -> Rc<Allowed> {
        if self.allowed.len() > MOST_REMEMBERED_PLACEMENTS {
            self.allowed.clear();
        }
        self.allowed.entry(placement.clone()).or_insert_with(|| Rc::new(allowed(&self.offers, placement))).clone()
    }
}

fn key(profile: &Profile) -> Option<(Name, Name)> {
    Some((profile.labels.get(CLOUD_LABEL)?.into(), profile.labels.get(SIZE_LABEL)?.into()))
}

fn allowed(offers: &[Offer], placement: &Placement) -> Allowed {
    let sizes: Vec<usize> = (0..offers.len()).filter(|&size| offers[size].objection(placement).is_none()).collect();
    if !sizes.is_empty() {
        return Ok(sizes);
    }
    // A size that the pod selects comes nearest to suiting it.
    let objections = offers.iter().filter_map(|offer| Some((&offer.size.name, offer.objection(placement)?)));
    let nearest =
        objections.min_by_key(|(_, objection)| matches!(objection, Objection::Selector(_) | Objection::Affinity));
    Err(nearest
        .map(|(size, objection)| format!("no size suits it; for {size}, {objection}"))
        .unwrap_or_default()
        .into())
}
