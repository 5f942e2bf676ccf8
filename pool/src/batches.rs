//! Turns a plan's creates into named batches, each in a zone, and counts them against the caps.

use std::collections::BTreeMap;
use std::sync::Arc;

use nodetide_planner::{Host, Name, Plan, Size};

use crate::node::{Node, NodeId};
use crate::state::State;
use crate::{
    BATCH_TAG, Batch, CLUSTER_TAG, NodeRecord, OWNER_TAG, PRICE_TAG, SIZE_TAG, Tags, VERSION_TAG, ZONE_TAG, naming,
};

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

/// They are sent once the journal has them. `planned` are the nodes that the plan was made for.
pub(crate) fn request(state: &mut State, plan: &Plan, planned: &[nodetide_planner::Node], random: &mut fastrand::Rng) {
    let mut by_kind: BTreeMap<Kind, Vec<usize>> = BTreeMap::new();
    for (create, kind) in kinds(state, plan, planned).into_iter().enumerate() {
        by_kind.entry(kind).or_default().push(create);
    }
    for (kind, mut creates) in by_kind {
        let Size { name: size, cloud, price, .. } = state.settings.rules.sizes[kind.size].clone();
        // A batch for each wide job, so that a cloud that cannot serve them all still serves some.
        let of_one_job = kind.together.map(|(_, nodes)| nodes.clamp(1, LARGEST_BATCH));
        if state.availability.on_probation().any(|key| key.0 == cloud && key.1 == size) {
            creates.truncate(of_one_job.unwrap_or(1));
            state.wake_at(state.now.just_after());
        }
        for batch in creates.chunks(of_one_job.unwrap_or(LARGEST_BATCH)) {
            let batch_id = naming::new_batch_id(random);
            for (place, &create) in batch.iter().enumerate() {
                let (name, reason) =
                    (naming::node_name(&state.settings.owner, &batch_id, place), &plan.creates[create].reason);
                let record = NodeRecord {
                    zone: kind.zone.clone(),
                    together: kind.together.is_some(),
                    ..state.new_record(name, cloud, size.clone(), price)
                };
                let node = Node::requested(record, cloud, reason.clone(), &state.settings);
                let id = state.ledger.add(node);
                state.change(id, |node| node.introduce(reason));
            }
        }
    }
}

/// What the cloud is sent for `members`, which are of one batch. `None` if the config no longer has their size.
pub(crate) fn describe(state: &State, members: &[NodeId]) -> Option<Batch> {
    let first = &state.ledger[members[0]];
    let size = Size { price: first.price(), ..state.settings.rules.sizes[first.size?].clone() };
    let (owner, id) = (state.settings.owner.clone(), Name::from(naming::batch_id(first.name())));
    let mut tags = Tags::from([
        (OWNER_TAG.into(), owner.clone()),
        (CLUSTER_TAG.into(), state.cluster_id.clone()?),
        (BATCH_TAG.into(), id.clone()),
        (SIZE_TAG.into(), size.name.clone()),
        (PRICE_TAG.into(), size.price.to_string().into()),
    ]);
    let (zone, version) = (first.record.zone.clone(), state.settings.clouds[first.cloud].version.clone());
    tags.extend(zone.clone().map(|zone| (ZONE_TAG.into(), zone)));
    tags.extend(version.map(|version| (VERSION_TAG.into(), version)));
    let names = members.iter().map(|&id| state.ledger[id].name().clone()).collect();
    Some(Batch { owner, id, size, tags: Arc::new(tags), names, zone, together: first.record.together })
}

/// A wide job's new nodes join those that it has already. The others of a cloud all go to one zone.
fn kinds(state: &State, plan: &Plan, planned: &[nodetide_planner::Node]) -> Vec<Kind> {
    if plan.creates.is_empty() {
        return Vec::new();
    }
    let clouds = &state.settings.clouds;
    let mut kinds: Vec<Kind> =
        plan.creates.iter().map(|create| Kind { size: create.size, together: None, zone: None }).collect();
    let id = |row: u32| &plan.queue.waiting[row as usize].id;
    let zone_of = |node: &nodetide_planner::Node| Some(&clouds[node.cloud].zones[usize::from(node.zone?)]);
    let anchors: BTreeMap<&Name, &Name> = (plan.wide_places())
        .filter_map(|place| match place.host {
            Host::Ours(index) => Some((id(place.job), zone_of(&planned[index as usize])?)),
            _ => None,
        })
        .collect();
    let cloud_of = |kind: &Kind| state.settings.rules.sizes[kind.size].cloud;
    for place in plan.wide_places() {
        if let Host::New(index) = place.host {
            let kind = &mut kinds[index as usize];
            let anchor = anchors.get(id(place.job)).filter(|zone| clouds[cloud_of(kind)].zones.contains(zone));
            kind.zone = kind.zone.take().or(anchor.map(|&zone| zone.clone()));
            kind.together.get_or_insert((place.job, plan.queue.waiting[place.job as usize].shape.nodes as usize));
        }
    }
    let shared_zones: Vec<Option<Name>> = (0..clouds.len())
        .map(|cloud| {
            let unanchored =
                kinds.iter().filter(|kind| kind.together.is_some() && kind.zone.is_none() && cloud_of(kind) == cloud);
            best_zone(state, cloud, &unanchored.map(|kind| kind.size).collect::<Vec<_>>())
        })
        .collect();
    for kind in kinds.iter_mut().filter(|kind| kind.zone.is_none()) {
        let cloud = cloud_of(kind);
        kind.zone =
            if kind.together.is_some() { shared_zones[cloud].clone() } else { best_zone(state, cloud, &[kind.size]) };
    }
    kinds
}

/// The first zone that has refused none of `sizes`, or else the one that did so longest ago.
fn best_zone(state: &State, cloud: usize, sizes: &[usize]) -> Option<Name> {
    let full_until = |zone: &&Name| {
        let keys = sizes.iter().map(|&size| (cloud, state.settings.rules.sizes[size].name.clone()));
        keys.map(|size| state.availability.zone_full_until(&size, zone, state.now)).max()
    };
    state.settings.clouds[cloud].zones.iter().min_by_key(full_until).cloned()
}
