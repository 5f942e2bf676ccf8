//! Turns a plan's creates into named batches, each in a zone, and counts them against the caps.

use std::collections::BTreeMap;

use nodetide_planner::{Host, Name, Node, Plan, Size};

use super::Daemon;
use crate::ledger::{Entry, Verb};
use crate::{NodeState, naming};

/// Keeps a call's input small, and within what clouds take at once.
const LARGEST_BATCH: usize = 1000;

/// What the nodes of a batch have in common.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
struct Kind {
    size: usize,
    /// The first wide job with a place on it: its row, and its number of nodes.
    together: Option<(u32, usize)>,
    zone: Option<Name>,
}

impl Daemon {
    /// They are sent once the journal has them.
    pub(super) fn reserve(&mut self, plan: &Plan) {
        let mut by_kind: BTreeMap<Kind, Vec<usize>> = BTreeMap::new();
        for (create, kind) in self.kinds(plan).into_iter().enumerate() {
            by_kind.entry(kind).or_default().push(create);
        }
        for (kind, mut creates) in by_kind {
            let Size { name: size_name, cloud, price, .. } = self.settings.rules.sizes[kind.size].clone();
            if self.supply.on_probation().any(|key| key.0 == cloud && key.1 == size_name) {
                creates.truncate(1);
                self.wake_at(self.now.just_after());
            }
            // A batch for each wide job, so that a cloud that cannot serve them all still serves some.
            for batch in creates.chunks(kind.together.map_or(LARGEST_BATCH, |(_, nodes)| nodes.clamp(1, LARGEST_BATCH)))
            {
                let batch_id = naming::new_batch_id(&mut self.random);
                for (place, &create) in batch.iter().enumerate() {
                    let (name, reason) =
                        (naming::node_name(&self.settings.owner, &batch_id, place), &plan.creates[create].reason);
                    let mut entry = Entry::new(NodeState::Requested, reason.clone(), size_name.clone(), self.now);
                    (entry.zone, entry.request.together) = (kind.zone.clone(), kind.together.is_some());
                    entry.ask(Verb::Create);
                    let added = self.enrol(Node::requested(name, Some(kind.size), cloud, price, self.now), entry);
                    self.enter(added, NodeState::Requested, reason);
                }
            }
        }
    }

    /// A wide job's new nodes join those that it has already. The others of a cloud all go to one zone.
    fn kinds(&self, plan: &Plan) -> Vec<Kind> {
        if plan.creates.is_empty() {
            return Vec::new();
        }
        let mut kinds: Vec<Kind> =
            plan.creates.iter().map(|create| Kind { size: create.size, together: None, zone: None }).collect();
        let id = |row: u32| &plan.queue.waiting[row as usize].id;
        let anchors: BTreeMap<&Name, &Name> = (plan.wide_places())
            .filter_map(|place| match place.host {
                Host::Ours(index) => Some((id(place.job), self.ledger.entries[index as usize].zone.as_ref()?)),
                _ => None,
            })
            .collect();
        let cloud_of = |kind: &Kind| self.settings.rules.sizes[kind.size].cloud;
        for place in plan.wide_places() {
            if let Host::New(index) = place.host {
                let kind = &mut kinds[index as usize];
                let anchor =
                    anchors.get(id(place.job)).filter(|zone| self.settings.clouds[cloud_of(kind)].zones.contains(zone));
                kind.zone = kind.zone.take().or(anchor.map(|&zone| zone.clone()));
                kind.together.get_or_insert((place.job, plan.queue.waiting[place.job as usize].shape.nodes as usize));
            }
        }
        let shared_zones: Vec<Option<Name>> = (0..self.clouds.len())
            .map(|cloud| {
                let unanchored = kinds
                    .iter()
                    .filter(|kind| kind.together.is_some() && kind.zone.is_none() && cloud_of(kind) == cloud);
                self.best_zone(cloud, &unanchored.map(|kind| kind.size).collect::<Vec<_>>())
            })
            .collect();
        for kind in kinds.iter_mut().filter(|kind| kind.zone.is_none()) {
            let cloud = cloud_of(kind);
            kind.zone =
                if kind.together.is_some() { shared_zones[cloud].clone() } else { self.best_zone(cloud, &[kind.size]) };
        }
        kinds
    }

    /// The first zone that has refused none of `sizes`, or else the one that did so longest ago.
    fn best_zone(&self, cloud: usize, sizes: &[usize]) -> Option<Name> {
        let full_until = |zone: &&Name| {
            let keys = sizes.iter().map(|&size| (cloud, self.settings.rules.sizes[size].name.clone()));
            keys.map(|size| self.supply.zone_full_until(&size, zone, self.now)).max()
        };
        self.settings.clouds[cloud].zones.iter().min_by_key(full_until).cloned()
    }
}
