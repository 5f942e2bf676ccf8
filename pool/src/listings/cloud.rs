//! Takes in the clouds' listings: adopts instances of ours, and has the missing ones looked up.

use nodetide_planner::{Money, Name, Time};
use rustc_hash::FxHashMap;
use slotmap::SecondaryMap;

use super::Listing;
use crate::node::{Node, NodeId};
use crate::state::State;
use crate::{
    CLUSTER_TAG, Instance, NodeRecord, NodeState, OWNER_TAG, PARTITION_TAG, PRICE_TAG, SIZE_TAG, ZONE_TAG, naming,
};

pub(crate) struct CloudListings {
    /// Of each cloud, the latest listing that is yet to be taken in.
    pub pending: Vec<Option<Listing<Vec<Instance>>>>,
    /// Of each cloud, how many instances have our owner's tag and another cluster's.
    pub of_other_clusters: Vec<usize>,
    /// The journal knew no node at the start, so it may have been lost.
    began_blank: bool,
}

#[derive(PartialEq, Eq)]
enum Whose {
    Ours,
    /// Our owner's name on another cluster: production, as a staging copy of its config sees it.
    OtherCluster,
    Foreign,
}

impl CloudListings {
    pub fn new(state: &State) -> Self {
        let clouds = &state.settings.clouds;
        Self {
            pending: clouds.iter().map(|_| None).collect(),
            of_other_clusters: vec![0; clouds.len()],
            began_blank: state.ledger.len() == 0,
        }
    }

    /// Returns whether there were any. Whose an instance is cannot be told before the cluster has said who it is.
    pub fn take_in(&mut self, state: &mut State) -> bool {
        let mut has_news = false;
        for cloud in 0..self.pending.len() {
            if let Some(listing) = self.pending[cloud].take_if(|_| state.cluster_id.is_some()) {
                self.reconcile(state, cloud, &listing.value, listing.began);
                has_news = true;
            }
        }
        has_news
    }

    fn reconcile(&mut self, state: &mut State, cloud: usize, listing: &[Instance], began: Time) {
        let is_first = state.sources.clouds[cloud].take_in(began);
        let known = state.ledger.select(|node| node.cloud == cloud);
        let (mut listed, mut unmatched) = (SecondaryMap::new(), Vec::new());
        for instance in listing {
            match state.ledger.find(&instance.name).filter(|&id| is_instance_of(state, id, cloud, instance)) {
                Some(id) => {
                    state.change(id, |node| node.on_listed(instance));
                    listed.insert(id, ());
                }
                None => unmatched.push(instance),
            }
        }
        self.of_other_clusters[cloud] = 0;
        if !unmatched.is_empty() && self.classify_unmatched(state, cloud, &unmatched, began, &mut listed) {
            state.sources.await_nodes(state.now);
            if is_first && self.began_blank {
                state.sources.wait_out_lag(state.started + state.settings.clouds[cloud].listing_lag);
            }
        }
        let knows_nodes = state.knows_nodes();
        for id in known.into_iter().filter(|&id| !listed.contains_key(id)) {
            state.change(id, |node| node.on_unlisted(began, knows_nodes));
        }
    }

    /// Instances that no node's name explains: renamed, twins, unknown to the journal, or not ours. Returns whether
    /// any was adopted.
    fn classify_unmatched(
        &mut self,
        state: &mut State,
        cloud: usize,
        unmatched: &[&Instance],
        began: Time,
        listed: &mut SecondaryMap<NodeId, ()>,
    ) -> bool {
        let known = state.ledger.len();
        let in_cloud = state.ledger.iter().filter(|(_, node)| node.cloud == cloud);
        let mut by_instance: FxHashMap<Name, NodeId> =
            in_cloud.filter_map(|(id, node)| Some((node.record.instance.clone()?, id))).collect();
        for &instance in unmatched {
            if let Some(&id) = by_instance.get(&instance.id) {
                state.change(id, |node| node.on_listed(instance));
                listed.insert(id, ());
                continue;
            }
            match whose(state, instance) {
                Whose::Ours if state.tombstones.gone_since(&instance.name, began) => {}
                Whose::Ours => drop(by_instance.insert(instance.id.clone(), adopt(state, cloud, instance))),
                Whose::OtherCluster => self.of_other_clusters[cloud] += 1,
                Whose::Foreign => {}
            }
        }
        state.ledger.len() > known
    }
}

fn is_instance_of(state: &State, id: NodeId, cloud: usize, instance: &Instance) -> bool {
    let node = &state.ledger[id];
    node.cloud == cloud
        && node.record.instance.as_ref().map_or_else(|| whose(state, instance) == Whose::Ours, |id| *id == instance.id)
}

fn whose(state: &State, instance: &Instance) -> Whose {
    let owner = &state.settings.owner;
    match &instance.tags {
        None if instance.owner == *owner => Whose::Ours,
        Some(tags) if tags.get(OWNER_TAG) != Some(owner) => Whose::Foreign,
        Some(tags) if tags.get(CLUSTER_TAG) == state.cluster_id.as_ref() => Whose::Ours,
        Some(_) => Whose::OtherCluster,
        None => Whose::Foreign,
    }
}

/// It is watched like a node that has just been created. Without a tag or a size, it counts as the dearest.
fn adopt(state: &mut State, cloud: usize, instance: &Instance) -> NodeId {
    let tag = |key: &str| instance.tags.as_ref()?.get(key);
    let (size, sizes) = (tag(SIZE_TAG).unwrap_or(&instance.size).clone(), &state.settings.rules.sizes);
    let price = (tag(PRICE_TAG).and_then(|price| price.parse().ok()))
        .or_else(|| Some(sizes[state.settings.find_size(cloud, &size)?].price))
        .unwrap_or_else(|| sizes.iter().map(|size| size.price).max().unwrap_or(Money::ZERO));
    let name = match state.ledger.find(&instance.name) {
        Some(_) => naming::twin_name(&instance.name, &instance.id),
        None => instance.name.clone(),
    };
    state.tombstones.remove(&name);
    // Where the cloud lists no tags, the size's first partition is the best guess.
    let guess = state.settings.find_size(cloud, &size).filter(|_| instance.tags.is_none());
    let guess = state.settings.rules.partition_name(guess.and_then(|size| sizes[size].partition));
    let record = NodeRecord {
        partition: tag(PARTITION_TAG).or(guess).cloned(),
        state: NodeState::Booting,
        is_on_trial: false,
        instance: Some(instance.id.clone()),
        zone: tag(ZONE_TAG).cloned(),
        created: instance.created.min(state.now),
        ..state.new_record(name, cloud, size, price)
    };
    let id = state.ledger.add(Node::inherited(record, cloud, &state.settings, state.now));
    state.change(id, |node| {
        node.on_listed(instance);
        node.introduce("it was found in the cloud, and is ours");
    });
    id
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fixtures::*;

    #[test]
    fn only_instances_with_our_owner_are_adopted_and_a_second_under_one_name_counts_too() {
        let mut state = state();
        let twin = Instance { id: "i-2".into(), ..instance("a") };
        let foreign = Instance { owner: "other".into(), ..instance("b") };
        CloudListings::new(&state).reconcile(&mut state, 0, &[instance("a"), twin, foreign], START);
        assert_eq!(state.ledger.nodes().map(Node::name).collect::<Vec<_>>(), ["a", "a~i-2"]);
    }
}
