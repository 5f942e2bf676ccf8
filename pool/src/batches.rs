//! Turns a plan's creates into named batches, and counts them against the caps.

use std::collections::BTreeMap;
use std::sync::Arc;

use nodetide_planner::{Create, Host, Name, Plan, Size};

use crate::admission::Admitted;
use crate::node::{Node, NodeId};
use crate::state::State;
use crate::{Batch, NodeRecord, PARTITION_TAG, naming};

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

/// They are sent once the journal has them.
pub(crate) fn request(state: &mut State, plan: &Plan, admitted: Vec<Admitted>, random: &mut fastrand::Rng) {
    let (kinds, mut by_kind) = (kinds(state, plan), BTreeMap::<Kind, Vec<Admitted>>::new());
    for create in admitted {
        by_kind.entry(kinds[create.0].clone()).or_default().push(create);
    }
    for (kind, creates) in by_kind {
        let Size { name: size, cloud, partition, price, .. } = state.settings.rules.sizes[kind.size].clone();
        // A batch for each wide job, so that a cloud that cannot serve them all still serves some.
        let of_one_job = kind.together.map(|(_, nodes)| nodes.clamp(1, LARGEST_BATCH));
        for batch in creates.chunks(of_one_job.unwrap_or(LARGEST_BATCH)) {
            let batch_id = naming::new_batch_id(random);
            for (place, (create, job)) in batch.iter().enumerate() {
                let (name, reason) =
                    (naming::node_name(&state.settings.owner, &batch_id, place), &plan.creates[*create].reason);
                let record = NodeRecord {
                    partition: state.settings.rules.partition_name(partition).cloned(),
                    zone: kind.zone.clone(),
                    together: kind.together.is_some(),
                    bought_for: job.clone(),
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
    let zone = first.record.zone.clone();
    let mut tags =
        state.settings.clouds[first.cloud].tags(&owner, state.cluster_id.as_ref()?, &id, &size, zone.as_ref());
    tags.extend(first.record.partition.clone().map(|partition| (PARTITION_TAG.into(), partition)));
    let names = members.iter().map(|&id| state.ledger[id].name().clone()).collect();
    Some(Batch { owner, id, size, tags: Arc::new(tags), names, zone, together: first.record.together })
}

/// One for each create.
fn kinds(state: &State, plan: &Plan) -> Vec<Kind> {
    let kind = |create: &Create| {
        let zones = &state.settings.rules.clouds[state.settings.rules.sizes[create.size].cloud].zones;
        Kind { size: create.size, together: None, zone: create.zone.map(|zone| zones[usize::from(zone)].clone()) }
    };
    let mut kinds: Vec<Kind> = plan.creates.iter().map(kind).collect();
    for place in plan.wide_places().take_while(|_| !plan.creates.is_empty()) {
        if let Host::New(index) = place.host {
            let nodes = plan.queue.waiting[place.job as usize].shape.nodes as usize;
            kinds[index as usize].together.get_or_insert((place.job, nodes));
        }
    }
    kinds
}
