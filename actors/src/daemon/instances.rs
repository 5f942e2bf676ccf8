//! Takes in the clouds' listings: adopts instances of ours, and has the missing ones looked up.

use nodetide_planner::{Money, Name, Node, NodeReason, Time};
use rustc_hash::{FxHashMap, FxHashSet};

use super::Daemon;
use crate::backoff::FIRST_RETRY;
use crate::ledger::Entry;
use crate::{NodeState, naming};
use nodetide_pool::{
    CLUSTER_TAG, DriverResult, Instance, InstanceState, OWNER_TAG, PRICE_TAG, SIZE_TAG, VERSION_TAG, ZONE_TAG,
};

#[derive(PartialEq, Eq)]
enum Whose {
    Ours,
    /// Our owner's name on another cluster: production, as a staging copy of its config sees it.
    OtherCluster,
    Foreign,
}

impl Daemon {
    /// Whose an instance is cannot be told before the cluster has said who it is.
    pub(super) fn take_clouds(&mut self) -> bool {
        let mut has_news = false;
        for cloud in 0..self.clouds.len() {
            let is_first = self.feeds.clouds[cloud].began.is_none();
            if self.cluster_id.is_some()
                && let Some((began, listing)) = self.feeds.clouds[cloud].take()
            {
                self.reconcile(cloud, &listing, began, is_first);
                has_news = true;
            }
        }
        has_news
    }

    fn reconcile(&mut self, cloud: usize, listing: &[Instance], began: Time, is_first: bool) {
        let known = self.ledger.len();
        let mut is_listed = vec![false; known];
        let mut strangers = Vec::new();
        for instance in listing {
            match self.ledger.find(&instance.name).filter(|&index| self.is_instance_of(index, cloud, instance)) {
                Some(index) => {
                    self.see(index, instance);
                    is_listed[index] = true;
                }
                None => strangers.push(instance),
            }
        }
        self.clouds[cloud].of_other_clusters = 0;
        if !strangers.is_empty() {
            self.sort_out(cloud, &strangers, began, &mut is_listed);
        }
        for index in (0..known).filter(|&index| !is_listed[index]) {
            if self.ledger.nodes[index].cloud == cloud {
                self.miss(index, began);
            }
        }
        if self.ledger.len() > known {
            self.await_nodes();
            if is_first && self.began_blank {
                self.wait_out_lag(cloud);
            }
        }
        self.ledger.sweep();
    }

    pub(super) fn wait_out_lag(&mut self, cloud: usize) {
        self.lag_ends = self.lag_ends.max(Some(self.started + self.settings.clouds[cloud].listing_lag));
    }

    fn is_instance_of(&self, index: usize, cloud: usize, instance: &Instance) -> bool {
        self.ledger.nodes[index].cloud == cloud
            && match &self.ledger.entries[index].instance {
                Some(id) => *id == instance.id,
                None => self.whose(instance) == Whose::Ours,
            }
    }

    /// Instances that no node's name explains: renamed, twins, unknown to the journal, or not ours.
    fn sort_out(&mut self, cloud: usize, strangers: &[&Instance], began: Time, is_listed: &mut [bool]) {
        let in_cloud = self.ledger.iter().enumerate().filter(|(_, (node, _))| node.cloud == cloud);
        let mut by_id: FxHashMap<Name, usize> =
            in_cloud.filter_map(|(index, (_, entry))| Some((entry.instance.clone()?, index))).collect();
        for &instance in strangers {
            if let Some(&index) = by_id.get(&instance.id) {
                self.see(index, instance);
                if let Some(is_listed) = is_listed.get_mut(index) {
                    *is_listed = true;
                }
                continue;
            }
            match self.whose(instance) {
                Whose::Ours if self.tombs.went_after(&instance.name, began) => {}
                Whose::Ours => drop(by_id.insert(instance.id.clone(), self.adopt(cloud, instance))),
                Whose::OtherCluster => self.clouds[cloud].of_other_clusters += 1,
                Whose::Foreign => {}
            }
        }
    }

    fn whose(&self, instance: &Instance) -> Whose {
        let owner = &self.settings.owner;
        match &instance.tags {
            None if instance.owner == *owner => Whose::Ours,
            Some(tags) if tags.get(OWNER_TAG) == Some(owner) => match tags.get(CLUSTER_TAG) == self.cluster_id.as_ref()
            {
                true => Whose::Ours,
                false => Whose::OtherCluster,
            },
            _ => Whose::Foreign,
        }
    }

    fn see(&mut self, index: usize, instance: &Instance) {
        // A create under way may yet fail and be rolled back, so its answer has the last word.
        if self.ledger.entries[index].state == NodeState::Requested && !self.ledger.entries[index].is_in_flight() {
            self.accept(index, instance.id.clone(), "the cloud lists it");
        }
        self.check_bill(index, instance);
        let node = &mut self.ledger.nodes[index];
        node.outdated = self.settings.clouds[node.cloud].version.as_ref().is_some_and(|current| {
            instance.tags.as_ref().and_then(|tags| tags.get(VERSION_TAG)).is_some_and(|version| version != current)
        });
        let entry = &mut self.ledger.entries[index];
        (entry.seen_in_cloud, entry.missing) = (true, false);
        entry.halted = matches!(instance.state, InstanceState::Stopped | InstanceState::Deleting);
        self.repeat_destroy_if_due(index);
    }

    /// The cloud knows best when an instance began. Only its first word counts: a restarted one gets a new time.
    fn check_bill(&mut self, index: usize, instance: &Instance) {
        let (created, entry) = (self.ledger.nodes[index].created, &mut self.ledger.entries[index]);
        if matches!(instance.state, InstanceState::Pending | InstanceState::Running) {
            entry.billed_until = self.now;
        }
        let from = instance.created.min(self.now).max(created);
        let is_first_word = !entry.seen_in_cloud && (!entry.inherited || !entry.joined);
        if is_first_word && entry.instance.is_some() && entry.billed_from != Some(from) {
            self.bill_from(index, from);
            self.outlets.recorder.save(self.record(index));
        }
    }

    fn miss(&mut self, index: usize, began: Time) {
        let lag = self.settings.clouds[self.ledger.nodes[index].cloud].listing_lag;
        let entry = &mut self.ledger.entries[index];
        if entry.state == NodeState::Requested {
            self.miss_request(index, began);
        } else if began > entry.accepted && (entry.seen_in_cloud || began >= entry.accepted + lag) {
            entry.missing = true;
        } else {
            self.repeat_destroy_if_due(index);
        }
    }

    /// It is watched like a node that has just been created. Without a tag or a size, it counts as the dearest.
    fn adopt(&mut self, cloud: usize, instance: &Instance) -> usize {
        let tag = |key: &str| instance.tags.as_ref()?.get(key);
        let size_name = tag(SIZE_TAG).unwrap_or(&instance.size).clone();
        let size = self.find_size(cloud, &size_name);
        let sizes = &self.settings.rules.sizes;
        let price = (tag(PRICE_TAG).and_then(|price| price.parse().ok()))
            .or_else(|| Some(sizes[size?].price))
            .unwrap_or_else(|| sizes.iter().map(|size| size.price).max().unwrap_or(Money::ZERO));
        let name = match self.ledger.find(&instance.name) {
            Some(_) => naming::twin_name(&instance.name, &instance.id),
            None => instance.name.clone(),
        };
        self.tombs.remove(&name);
        let node = Node::requested(name, size, cloud, price, instance.created.min(self.now));
        let entry = Entry {
            instance: Some(instance.id.clone()),
            zone: tag(ZONE_TAG).cloned(),
            inherited: true,
            ..Entry::new(NodeState::Booting, NodeReason::Unknown, size_name, self.now)
        };
        let index = self.enrol(node, entry);
        self.see(index, instance);
        self.enter(index, NodeState::Booting, "it was found in the cloud, and is ours");
        index
    }

    pub(super) fn take_look_up(&mut self, cloud: usize, asked: &[Name], found: DriverResult<&[Instance]>) {
        let found: FxHashSet<&Name> = match found {
            Ok(found) => found.iter().map(|instance| &instance.id).collect(),
            Err(error) => {
                let backoff = &mut self.clouds[cloud].look_ups;
                backoff.fail(self.now, FIRST_RETRY, self.settings.polling.max_backoff);
                return backoff.obey(self.now, error.retry_after);
            }
        };
        self.clouds[cloud].look_ups = Default::default();
        let asked: FxHashSet<&Name> = asked.iter().collect();
        for index in 0..self.ledger.len() {
            let entry = &mut self.ledger.entries[index];
            let Some(id) = entry.instance.as_ref().filter(|id| entry.missing && asked.contains(id)) else { continue };
            if self.ledger.nodes[index].cloud == cloud {
                entry.missing = false;
                if found.contains(id) {
                    self.repeat_destroy_if_due(index);
                } else {
                    self.bury(index);
                }
            }
        }
    }
}
