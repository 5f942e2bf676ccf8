//! Nodes that the cluster knows by another name than ours, as where the cloud names them.
//!
//! They are recognised by their instance. Listings are renamed on the way in and calls on the way out, so the rest of
//! the pool knows each node by one name.

use std::sync::Arc;
use std::time::Duration;

use nodetide_planner::{Name, Queue, Running, Time};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::ledger::Ledger;
use crate::tombstones::Tombstones;
use crate::{Answer, ClusterNode, ClusterNodeState, Operation, naming};

/// A node can join before its create is answered or its instance is listed, so it is no fault for this long.
pub(crate) const UNPAIRED_GRACE: Duration = Duration::from_secs(10);

#[derive(Default)]
pub(crate) struct Pairing {
    /// Our name for each node, by the cluster's.
    ours: FxHashMap<Name, Name>,
    /// The same for the names in calls that are yet to be answered, with how many calls have each.
    sent: FxHashMap<Name, (Name, usize)>,
    /// As the cluster listed it.
    queue: Arc<Queue>,
    /// By address, each running job of `queue` that was renamed. One that has not changed keeps its `Arc`.
    renamed: FxHashMap<usize, (Arc<Running>, Arc<Running>)>,
    /// By the cluster's name.
    pub unpaired: FxHashMap<Name, Unpaired>,
}

/// A node that is marked as this pool's, but matches none of our instances.
#[derive(Clone, Copy)]
pub(crate) struct Unpaired {
    pub since: Time,
    pub is_busy: bool,
}

fn last_segment(id: &str) -> &str {
    id.rsplit('/').next().unwrap_or(id)
}

impl Pairing {
    /// Returns the listing under our names, and whether the queue has to be renamed again.
    pub fn rename_nodes(
        &mut self,
        listing: &Arc<Vec<ClusterNode>>,
        ledger: &Ledger,
        tombstones: &Tombstones,
        now: Time,
    ) -> (Arc<Vec<ClusterNode>>, bool) {
        let is_known = |name: &Name| ledger.find(name).is_some() || tombstones.contains(name);
        let may_be_ours =
            |node: &&ClusterNode| (node.instance.is_some() || node.is_marked_ours) && !is_known(&node.name);
        if self.ours.is_empty() && !listing.iter().any(|node| may_be_ours(&node)) {
            self.unpaired.clear();
            return (listing.clone(), false);
        }
        let listed: FxHashSet<&Name> = listing.iter().map(|node| &node.name).collect();
        let by_instance = index(ledger, tombstones);
        // An instance that registered twice is the node that works.
        let rank = |node: &ClusterNode| (node.jobs > 0, node.state != ClusterNodeState::Down);
        let mut matches: FxHashMap<&Name, &ClusterNode> = FxHashMap::default();
        for node in listing.iter().filter(may_be_ours) {
            let found = node
                .instance
                .as_ref()
                .and_then(|id| *by_instance.get(&**id).or_else(|| by_instance.get(last_segment(id)))?);
            if let Some(ours) = found.filter(|ours| !listed.contains(ours)) {
                let best = matches.entry(ours).or_insert(node);
                *best = std::cmp::max_by_key(node, *best, |node| rank(node));
            }
        }
        // A node that one listing lacks keeps its name, since the queue may still show jobs on it.
        let mut ours = self.ours.clone();
        ours.retain(|theirs, ours| {
            !listed.contains(theirs) && !matches.contains_key(ours) && ledger.find(ours).is_some()
        });
        ours.extend(matches.into_iter().map(|(ours, node)| (node.name.clone(), ours.clone())));
        let has_changed = std::mem::replace(&mut self.ours, ours) != self.ours;

        let is_alive = |node: &&ClusterNode| node.jobs > 0 || node.state != ClusterNodeState::Down;
        let strays = listing.iter().filter(may_be_ours).filter(is_alive);
        let strays = strays.filter(|node| node.is_marked_ours && !self.ours.contains_key(&node.name)).map(|node| {
            let since = self.unpaired.get(&node.name).map_or(now, |unpaired| unpaired.since);
            (node.name.clone(), Unpaired { since, is_busy: node.jobs > 0 })
        });
        self.unpaired = strays.collect();
        let rename = |node: &ClusterNode| ClusterNode { name: self.our_name(&node.name), ..node.clone() };
        (Arc::new(listing.iter().map(rename).collect()), has_changed)
    }

    fn our_name(&self, theirs: &Name) -> Name {
        self.ours.get(theirs).unwrap_or(theirs).clone()
    }

    pub fn rename_queue(&mut self, queue: Arc<Queue>) -> Arc<Queue> {
        self.queue = queue;
        if self.ours.is_empty() {
            self.renamed.clear();
            return self.queue.clone();
        }
        let mut before = std::mem::take(&mut self.renamed);
        let rename = |job: &Arc<Running>| {
            let address = Arc::as_ptr(job).addr();
            let renamed = before.remove(&address).map(|(_, renamed)| renamed).unwrap_or_else(|| {
                let on = job.on.iter().map(|node| self.ours.get(node).unwrap_or(node).clone());
                Arc::new(Running { job: job.job.clone(), started: job.started, on: on.collect() })
            });
            self.renamed.insert(address, (job.clone(), renamed.clone()));
            renamed
        };
        let running = self.queue.running.iter().map(rename).collect();
        Arc::new(Queue { waiting: self.queue.waiting.clone(), running })
    }

    /// The last queue, after the names have changed.
    pub fn rename_queue_again(&mut self) -> Arc<Queue> {
        // Only the jobs on nodes whose names changed get a new `Arc`.
        let is_current = |listed: &Running, renamed: &Running| {
            listed.on.iter().map(|node| self.ours.get(node).unwrap_or(node)).eq(&renamed.on)
        };
        self.renamed.retain(|_, (listed, renamed)| is_current(listed, renamed));
        self.rename_queue(self.queue.clone())
    }

    pub fn rename_calls(&mut self, operations: &mut [Operation]) {
        if self.ours.is_empty() || operations.is_empty() {
            return;
        }
        let theirs: FxHashMap<&Name, &Name> = self.ours.iter().map(|(theirs, ours)| (ours, theirs)).collect();
        for name in operations.iter_mut().flat_map(names_in_cluster) {
            if let Some(&alias) = theirs.get(name) {
                self.sent.entry(alias.clone()).or_insert((name.clone(), 0)).1 += 1;
                name.clone_from(alias);
            }
        }
    }

    pub fn rename_answer(&mut self, answer: &mut Answer) {
        for name in answer.reply.iter_mut().flat_map(|reply| &mut reply.released) {
            self.sent.get(name).inspect(|(ours, _)| name.clone_from(ours));
        }
        for name in names_in_cluster(&mut answer.operation) {
            let Some((ours, calls)) = self.sent.remove(name) else { continue };
            let theirs = std::mem::replace(name, ours.clone());
            self.sent.extend((calls > 1).then_some((theirs, (ours, calls - 1))));
        }
    }
}

/// Our name for each instance, by its name, its id and the last segment of that. `None` where two share an id.
fn index<'a>(ledger: &'a Ledger, tombstones: &'a Tombstones) -> FxHashMap<&'a str, Option<&'a Name>> {
    let living = ledger.nodes().map(|node| (node.name(), node.record.instance.as_ref()));
    let living = living.filter(|(name, _)| naming::twin_of(name).is_none());
    let mut index = FxHashMap::default();
    // A cloud may give a new instance the id of one that has gone, so the living come last.
    for nodes in [tombstones.instances().collect::<Vec<_>>(), living.collect()] {
        let mut own: FxHashMap<&str, Option<&Name>> = FxHashMap::default();
        for (name, id) in nodes {
            for key in id.into_iter().flat_map(|id| [&**id, last_segment(id)]).chain([&**name]) {
                own.entry(key).and_modify(|known| *known = known.filter(|known| *known == name)).or_insert(Some(name));
            }
        }
        index.extend(own);
    }
    index
}

fn names_in_cluster(operation: &mut Operation) -> Vec<&mut Name> {
    match operation {
        Operation::Open(nodes) | Operation::Greet(nodes) => nodes.iter_mut().map(|node| &mut node.name).collect(),
        Operation::Drain(names)
        | Operation::Ping(names)
        | Operation::Release(names)
        | Operation::Evict(names)
        | Operation::Forget { names, .. } => names.iter_mut().collect(),
        _ => Vec::new(),
    }
}

#[cfg(test)]
mod tests {
    use nodetide_planner::Resources;

    use super::*;
    use crate::Reply;
    use crate::fixtures::*;
    use crate::state::State;

    fn listed(name: &str, instance: &str) -> ClusterNode {
        let node = ClusterNode::new(name.into(), ClusterNodeState::Open, 0, Resources::NONE);
        ClusterNode { instance: Some(instance.into()), ..node }
    }

    fn names(state: &mut State, listing: &[ClusterNode]) -> Vec<Name> {
        let (renamed, _) =
            state.pairing.rename_nodes(&Arc::new(listing.to_vec()), &state.ledger, &state.tombstones, state.now);
        renamed.iter().map(|node| node.name.clone()).collect()
    }

    #[test]
    fn a_node_is_paired_by_its_instances_id_or_name_and_so_are_its_jobs_and_calls() {
        let mut state = state();
        ["a", "b"].into_iter().for_each(|name| _ = ready(&mut state, name));
        let queue = Queue { waiting: Vec::new(), running: vec![running("job", "ip-1", None)] };
        state.pairing.rename_queue(Arc::new(queue));
        assert_eq!(
            names(&mut state, &[listed("ip-1", "i-a"), listed("ip-2", "b"), listed("ip-3", "i-x")]),
            ["a", "b", "ip-3"]
        );
        assert_eq!(state.pairing.rename_queue_again().running[0].on, ["a"]);

        let mut calls = [Operation::Release(vec!["a".into()])];
        state.pairing.rename_calls(&mut calls);
        assert!(matches!(&calls[0], Operation::Release(names) if *names == ["ip-1"]));
        // The answer is still understood once the cluster has given the name to another.
        assert_eq!(names(&mut state, &[listed("ip-1", "i-x")]), ["ip-1"]);
        let [operation] = calls;
        let reply = Ok(Reply { released: vec!["ip-1".into()], ..Reply::default() });
        let mut answer = Answer { operation, reply, panicked: false };
        state.pairing.rename_answer(&mut answer);
        assert!(matches!(&answer.operation, Operation::Release(names) if *names == ["a"]));
        assert_eq!(answer.reply.unwrap().released, ["a"]);
    }

    #[test]
    fn the_record_of_a_node_that_has_gone_is_forgotten_but_not_a_strangers_of_the_same_name() {
        let mut state = state();
        state.tombstones.add("a".into(), Some("i-a".into()), true, true, START);
        for (instance, forgotten) in [("i-a", "ip-1"), ("i-x", "a")] {
            names(&mut state, &[listed("ip-1", instance)]);
            let mut calls = [Operation::Forget { names: vec!["a".into()], lost: true }];
            state.pairing.rename_calls(&mut calls);
            assert!(matches!(&calls[0], Operation::Forget { names, .. } if *names == [forgotten]));
        }
    }

    #[test]
    fn of_two_nodes_of_one_instance_the_one_that_works_is_ours_and_the_other_is_unpaired() {
        let mut state = state();
        ready(&mut state, "a");
        let marked = |name, jobs| ClusterNode { jobs, is_marked_ours: true, ..listed(name, "i-a") };
        assert_eq!(names(&mut state, &[marked("old", 0), marked("new", 1)]), ["old", "a"]);
        assert_eq!(state.pairing.unpaired.keys().collect::<Vec<_>>(), ["old"]);
    }
}
