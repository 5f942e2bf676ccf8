//! What a node of each size would offer to pods, in each zone: from the config at first, then as its nodes have shown.

use std::collections::BTreeMap;
use std::rc::Rc;
use std::sync::Arc;

use nodetide_planner::{Constraint, INSTANCE_TYPE_FEATURE, Name, PARTITION_FEATURE, Resources, Size, ZONE_FEATURE};
use nodetide_pool::user_data::{ZONE_LABEL, as_label_value};
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use super::offer::Offer;
use crate::clusters::kubernetes::labels::{LOCATION_KEYS, Labels, ZONE};
use crate::clusters::kubernetes::objects::node::{DaemonSet, Node};
use crate::clusters::kubernetes::objects::placement::{Objection, Placement};
use crate::clusters::kubernetes::objects::selectors::NodeFacts;
use crate::clusters::kubernetes::objects::{ById, Context};
use crate::clusters::kubernetes::settings::{CLOUD_LABEL, SIZE_LABEL};

const MOST_REMEMBERED_PLACEMENTS: usize = 1024;
const PARTITION_LABEL: &str = "partition";

type Key = (Name, Name, Option<Name>);

/// A place where a cloud makes nodes. A cloud without `zones` has one, with no name.
#[derive(Clone)]
struct Zone {
    name: Option<Name>,
    /// Those of [`LOCATION_KEYS`] that its nodes have.
    labels: Labels,
    /// A node has shown them.
    is_seen: bool,
}

/// The nodes that could be bought for a placement.
pub struct Allowed {
    /// In at least one zone, ascending.
    pub sizes: Vec<usize>,
    /// On the features that the planner gives to a node that it buys. `None` if every node will do.
    pub constraint: Option<Constraint>,
}

/// Values of the zone label, the preferred first.
#[derive(Default)]
pub struct ZoneChoice {
    pub known: Vec<Name>,
    /// A node could also be bought in a zone whose label is not known yet.
    pub has_unknown: bool,
}

/// What the nodes of a size allocated, as it is stored.
#[derive(Serialize, Deserialize)]
pub struct LearntSize {
    key: Key,
    on_paper: Resources,
    learnt: Resources,
}

#[derive(Default)]
pub struct Offers {
    offers: Vec<Offer>,
    /// For each cloud.
    zones: Vec<Vec<Zone>>,
    /// By the values of the cloud's, the size's and the partition's label.
    by_labels: FxHashMap<Key, usize>,
    daemons: ById<DaemonSet>,
    /// After DaemonSets. `None` when it has to be worked out again.
    capacities: Option<Arc<[Resources]>>,
    allowed: FxHashMap<Rc<Placement>, Rc<Result<Allowed, Name>>>,
}

impl Zone {
    fn new(name: Option<&Name>, context: &Context) -> Self {
        // EC2's subnets and Azure's numbers are not what nodes are labelled with.
        let is_label = |name: &&Name| !name.starts_with("subnet-") && name.parse::<u32>().is_err();
        let label = name.and_then(|name| context.settings.zone_labels.get(name)).or(name.filter(is_label));
        let labels = BTreeMap::from_iter(label.map(|label| (ZONE.into(), as_label_value(label))));
        Self { name: name.cloned(), labels: labels.into(), is_seen: false }
    }
}

impl Offers {
    /// `zones` are those of each cloud. What was learnt of sizes and zones that have not changed is kept.
    pub fn set_sizes(&mut self, sizes: &[Size], zones: &[Vec<Name>], context: &Context) {
        let old = std::mem::take(self);
        for (index, size) in sizes.iter().enumerate() {
            let mut offer = Offer::new(size, context);
            if let Some(key) = key(&offer.labels, size.partition.is_some()) {
                old.by_labels.get(&key).inspect(|&&before| offer.inherit(&old.offers[before]));
                self.by_labels.insert(key, index);
            }
            self.offers.push(offer);
        }
        for cloud in 0..sizes.iter().map(|size| size.cloud + 1).max().unwrap_or(0) {
            let mut names: Vec<Option<&Name>> = zones.get(cloud).into_iter().flatten().map(Some).collect();
            names.resize(names.len().max(1), None);
            let before = |name: Option<&Name>| old.zones.get(cloud)?.iter().find(|zone| zone.name.as_ref() == name);
            let zone = |name| before(name).cloned().unwrap_or_else(|| Zone::new(name, context));
            self.zones.push(names.into_iter().map(zone).collect());
        }
    }

    pub fn get(&self, size: usize) -> &Offer {
        &self.offers[size]
    }

    pub fn size_of(&self, node: &Node) -> Option<usize> {
        self.by_labels.get(&key(&node.labels, self.offers.first()?.size.partition.is_some())?).copied()
    }

    /// The place in its cloud's list of the zone that a node was bought in.
    pub fn zone_of(&self, size: usize, node: &Node) -> Option<usize> {
        let zones = &self.zones[self.offers[size].size.cloud];
        let by_name = || {
            let bought_in = node.labels.get(ZONE_LABEL)?;
            zones.iter().position(|zone| zone.name.as_ref().is_some_and(|name| as_label_value(name) == bought_in))
        };
        let by_label = || {
            let label = node.labels.get(ZONE)?;
            zones.iter().position(|zone| zone.labels.get(ZONE) == Some(label))
        };
        (zones.len() == 1).then_some(0).or_else(by_name).or_else(by_label)
    }

    /// A new node of a size, in a zone or in any.
    pub fn facts(&self, size: usize, zone: Option<usize>) -> NodeFacts<'_> {
        let offer = &self.offers[size];
        let zone = zone.map(|zone| &self.zones[offer.size.cloud][zone]);
        NodeFacts {
            location: zone.map(|zone| &zone.labels),
            is_located: zone.is_some_and(|zone| zone.is_seen),
            ..offer.facts()
        }
    }

    pub fn learn_size(&mut self, size: usize, room: Resources, example: &Node) {
        if self.offers[size].learn(room, example) {
            self.capacities = None;
        }
    }

    pub fn learnt(&self) -> Vec<LearntSize> {
        let of_size = |(key, &size): (&Key, &usize)| {
            let Offer { on_paper, learnt, .. } = self.offers[size];
            Some(LearntSize { key: key.clone(), on_paper, learnt: learnt? })
        };
        self.by_labels.iter().filter_map(of_size).collect()
    }

    /// A size that the config has changed starts afresh.
    pub fn recall(&mut self, sizes: Vec<LearntSize>) {
        for LearntSize { key, on_paper, learnt } in sizes {
            let offer = self.by_labels.get(&key).map(|&size| &mut self.offers[size]);
            if let Some(offer) = offer.filter(|offer| offer.on_paper == on_paper && offer.learnt.is_none()) {
                (offer.learnt, offer.is_recalled, self.capacities) = (Some(learnt), true, None);
            }
        }
    }

    pub fn learn_zone(&mut self, cloud: usize, zone: usize, example: &Node) {
        let shown = LOCATION_KEYS.iter().filter_map(|&key| Some((key.into(), example.labels.get(key)?.into())));
        let (labels, zone) = (Labels::from(shown.collect::<BTreeMap<_, _>>()), &mut self.zones[cloud][zone]);
        if !zone.is_seen || zone.labels != labels {
            (zone.labels, zone.is_seen) = (labels, true);
            self.allowed.clear();
        }
    }

    /// For a `need` that none of `sizes` holds. If only what we recall or guess is in the way, they are given the benefit
    /// of the doubt, and the capacities must be worked out again.
    pub fn drop_guess_for(&mut self, sizes: &[usize], need: Resources, capacities: &[Resources]) -> bool {
        if sizes.iter().any(|&size| self.offers[size].on_paper.holds(need)) {
            for offer in self.offers.iter_mut().filter(|offer| offer.is_recalled) {
                (offer.learnt, offer.is_recalled, self.capacities) = (None, false, None);
            }
        }
        if self.capacities.is_none() {
            return true;
        }
        let would_fit = |&size: &usize| {
            let offer = &self.offers[size];
            offer.guessed_reserve != Resources::NONE
                && (capacities[size] + offer.guessed_reserve).holds(need)
                && !self.offers.iter().any(|other| other.size.cloud == offer.size.cloud && other.learnt.is_some())
        };
        let cheapest = sizes.iter().copied().filter(would_fit).min_by_key(|&size| self.offers[size].size.price);
        if let Some(size) = cheapest {
            (self.offers[size].guessed_reserve, self.capacities) = (Resources::NONE, None);
        }
        self.capacities.is_none()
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
            let due: Vec<_> =
                daemons.values().filter(|daemon| daemon.placement.objection(&offer.facts()).is_none()).collect();
            offer.daemon_ports = due.iter().flat_map(|daemon| &daemon.placement.ports).cloned().collect();
            *capacity = due.iter().fold(*capacity, |room, daemon| room - daemon.need);
        }
        self.capacities.insert(capacities.into()).clone()
    }

    /// A size not yet seen is taken to lose as much as the luckiest of its cloud, and to have the same root disk and
    /// attach limit. Otherwise a pod that fits only on paper would have one of each size in a catalog bought for it.
    fn rooms(&self) -> Vec<Resources> {
        let (mut losses, mut root_disks, mut attach_limits) =
            <(FxHashMap<_, _>, FxHashMap<_, _>, FxHashMap<_, _>)>::default();
        for (offer, learnt) in self.offers.iter().filter_map(|offer| Some((offer, offer.learnt?))) {
            let Resources { millicpus, memory_mib, .. } = offer.on_paper - learnt;
            let loss = Resources { millicpus, memory_mib, ..Resources::NONE };
            losses.entry(offer.size.cloud).and_modify(|least| *least = loss.min(*least)).or_insert(loss);
            if offer.size.capacity.scratch_mib == 0 {
                root_disks.insert(offer.size.cloud, learnt.scratch_mib);
            }
            if learnt.volumes < u16::MAX {
                attach_limits.insert(offer.size.cloud, learnt.volumes);
            }
        }
        let guess = |offer: &Offer| {
            let cloud = &offer.size.cloud;
            let room = offer.on_paper - losses.get(cloud).copied().unwrap_or(offer.guessed_reserve);
            let root_disk = root_disks.get(cloud).filter(|_| offer.size.capacity.scratch_mib == 0);
            let attach_limit = attach_limits.get(cloud).filter(|_| room.volumes == u16::MAX);
            Resources {
                scratch_mib: root_disk.copied().unwrap_or(room.scratch_mib),
                volumes: attach_limit.copied().unwrap_or(room.volumes),
                ..room
            }
        };
        self.offers.iter().map(|offer| offer.learnt.unwrap_or_else(|| guess(offer))).collect()
    }

    /// Or why nothing could be bought.
    pub fn allowed(&mut self, placement: &Rc<Placement>) -> Rc<Result<Allowed, Name>> {
        if let Some(allowed) = self.allowed.get(placement) {
            return allowed.clone();
        }
        if self.allowed.len() > MOST_REMEMBERED_PLACEMENTS {
            self.allowed.clear();
        }
        let allowed = Rc::new(self.work_out_allowed(placement));
        self.allowed.insert(placement.clone(), allowed.clone());
        allowed
    }

    /// The zones in which one of `sizes` would suit a placement.
    pub fn zones_for(&self, placement: &Placement, sizes: &[usize]) -> ZoneChoice {
        let mut choice = ZoneChoice::default();
        for &size in sizes {
            let in_each = (0..self.zones[self.offers[size].size.cloud].len()).map(|zone| self.facts(size, Some(zone)));
            for facts in in_each.filter(|facts| placement.mismatch(facts).is_none()) {
                match facts.zone() {
                    Some(zone) if !choice.known.iter().any(|known| known == zone) => choice.known.push(zone.into()),
                    zone => choice.has_unknown |= zone.is_none() && !facts.is_located,
                }
            }
        }
        choice
    }

    fn objection<'a>(&'a self, placement: &'a Placement, size: usize, zone: Option<usize>) -> Option<Objection<'a>> {
        placement.objection(&self.facts(size, zone)).or_else(|| placement.clash(&self.offers[size].daemon_ports))
    }

    fn work_out_allowed(&self, placement: &Placement) -> Result<Allowed, Name> {
        let (mut sizes, mut choices, mut allows_all) = (Vec::new(), Vec::new(), true);
        let is_zonal = placement.selects_locations();
        for (cloud, zones) in self.zones.iter().enumerate() {
            let of_cloud: Vec<usize> =
                (0..self.offers.len()).filter(|&size| self.offers[size].size.cloud == cloud).collect();
            // Zones in which the same sizes will do share one choice.
            let mut zones_by_sizes: BTreeMap<Vec<usize>, Vec<&Zone>> = BTreeMap::new();
            for zone in 0..if is_zonal { zones.len() } else { 1 } {
                let suiting = of_cloud.iter().filter(|&&size| self.objection(placement, size, Some(zone)).is_none());
                let covered = if is_zonal { &zones[zone..=zone] } else { zones };
                zones_by_sizes.entry(suiting.copied().collect()).or_default().extend(covered);
            }
            for (suiting, covered) in zones_by_sizes {
                allows_all &= suiting.len() == of_cloud.len();
                if !suiting.is_empty() {
                    let in_zones = (covered.len() < zones.len()).then_some(&covered[..]);
                    choices.push(self.choice(&suiting, &of_cloud, in_zones));
                    sizes.extend(suiting);
                }
            }
        }
        sizes.sort_unstable();
        sizes.dedup();
        if sizes.is_empty() {
            return Err(self.why_none(placement));
        }
        Ok(Allowed { sizes, constraint: (!allows_all).then_some(Constraint::Any(choices)) })
    }

    /// Names of sizes and of zones are unique only within a cloud, so the cloud is named too.
    fn choice(&self, sizes: &[usize], of_cloud: &[usize], zones: Option<&[&Zone]>) -> Constraint {
        let has = |prefix: &str, name: &str| Constraint::Has([prefix, name].into_iter().collect());
        let one_size = |&size: &usize| {
            let Offer { size, labels, .. } = &self.offers[size];
            let by_name = has(INSTANCE_TYPE_FEATURE, &size.name);
            match size.partition.and(labels.get(PARTITION_LABEL)) {
                Some(partition) => Constraint::All(vec![has(PARTITION_FEATURE, partition), by_name]),
                None => by_name,
            }
        };
        let any_size = |sizes: &[usize]| Constraint::Any(sizes.iter().map(one_size).collect());
        let others: Vec<usize> = of_cloud.iter().copied().filter(|size| sizes.binary_search(size).is_err()).collect();
        let by_size = match others.len() {
            0 => None,
            fewer if fewer < sizes.len() => Some(Constraint::Not(Box::new(any_size(&others)))),
            _ => Some(any_size(sizes)),
        };
        let cloud = self.offers[sizes[0]].labels.get(CLOUD_LABEL).filter(|_| self.zones.len() > 1);
        let by_cloud = cloud.map(|cloud| has(&format!("{CLOUD_LABEL}="), cloud));
        let names = zones.map(|zones| zones.iter().filter_map(|zone| zone.name.as_ref()));
        let by_zone = names.map(|names| Constraint::Any(names.map(|name| has(ZONE_FEATURE, name)).collect()));
        Constraint::All([by_cloud, by_size, by_zone].into_iter().flatten().collect())
    }

    /// A size that the pod selects comes nearest to suiting it.
    fn why_none(&self, placement: &Placement) -> Name {
        let everywhere = self.offers.iter().enumerate().flat_map(|(size, offer)| {
            (0..self.zones[offer.size.cloud].len()).map(move |zone| (&offer.size.name, size, zone))
        });
        let objections =
            everywhere.filter_map(|(name, size, zone)| Some((name, self.objection(placement, size, Some(zone))?)));
        let nearest = objections.min_by_key(|(_, why)| matches!(why, Objection::Label(_) | Objection::Affinity(_)));
        nearest.map(|(size, why)| format!("no size suits it; for {size}, {why}")).unwrap_or_default().into()
    }
}

/// Without partitions, a label of that name is just one of the site's own.
fn key(labels: &Labels, has_partitions: bool) -> Option<Key> {
    let partition = labels.get(PARTITION_LABEL).filter(|_| has_partitions).map(Name::from);
    Some((labels.get(CLOUD_LABEL)?.into(), labels.get(SIZE_LABEL)?.into(), partition))
}
