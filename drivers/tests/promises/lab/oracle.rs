//! The promises, checked against the world's own truth and never against what the daemon believes.
//!
//! It collects breaches instead of panicking, since the daemon survives a panic in a driver.

use std::cell::RefCell;
use std::collections::HashSet;
use std::sync::Arc;

use nodetide_actors::{AlertKind, ClusterNode, ClusterNodeState, Snapshot};
use nodetide_drivers::sim::{NodeLife, World};
use nodetide_planner::{Money, Name, Rules};

use super::is_ours;
use super::journal::MemoryJournal;

pub struct Oracle {
    rules: RefCell<Rules>,
    /// A listing showed them closed and empty, and they have not been opened since.
    seen_empty: RefCell<HashSet<Name>>,
    excused: RefCell<HashSet<Name>>,
    breaches: RefCell<Vec<String>>,
}

impl Oracle {
    pub fn new(rules: &Rules) -> Self {
        let (seen_empty, excused, breaches) = Default::default();
        Self { rules: RefCell::new(rules.clone()), seen_empty, excused, breaches }
    }

    pub fn set_rules(&self, rules: &Rules) {
        self.rules.replace(rules.clone());
    }

    pub fn excuse(&self, names: &[Name]) {
        self.excused.borrow_mut().extend(names.iter().cloned());
    }

    pub fn breaches(&self, snapshot: Option<Arc<Snapshot>>) -> Vec<String> {
        for alert in snapshot.iter().flat_map(|snapshot| &snapshot.alerts) {
            self.require(alert.alert != AlertKind::PlanRejected, || alert.message.clone());
        }
        self.breaches.borrow().clone()
    }

    /// The pool grows only by creates, so a check after each covers every instant.
    pub fn check_caps(&self, world: &World) {
        let rules = self.rules.borrow();
        let pool: Vec<NodeLife> =
            world.look(|state| state.living().filter(|node| is_ours(&node.name)).cloned().collect());
        let price: Money = pool.iter().map(|node| node.size.price).sum();
        self.require(price <= rules.limits.max_total_price, || format!("the pool costs {price} an hour"));
        let at_most = |cap: Option<u32>, place: &str, is_there: &dyn Fn(&&NodeLife) -> bool| {
            let nodes = pool.iter().filter(is_there).count();
            self.require(cap.is_none_or(|cap| nodes <= cap as usize), || format!("{place} has {nodes} nodes"));
        };
        at_most(Some(rules.limits.max_nodes), "the pool", &|_| true);
        for (index, cloud) in rules.clouds.iter().enumerate() {
            at_most(cloud.max_nodes, &cloud.name, &|node| node.size.cloud == index);
        }
        for size in &rules.sizes {
            at_most(size.max_nodes, &size.name, &|node| node.size.name == size.name);
        }
    }

    pub fn check_journalled(&self, journal: &MemoryJournal, names: &[Name]) {
        names
            .iter()
            .for_each(|name| self.require(journal.knows(name), || format!("{name} was sent before it was journalled")));
    }

    pub fn check_ours(&self, verb: &str, names: &[Name]) {
        names.iter().for_each(|name| self.require(is_ours(name), || format!("{name} is foreign, and was {verb}")));
    }

    pub fn note_listing(&self, nodes: &[ClusterNode]) {
        let is_closed =
            |node: &&ClusterNode| matches!(node.state, ClusterNodeState::Drained | ClusterNodeState::Faulty);
        let empty = nodes.iter().filter(is_closed).filter(|node| node.jobs == 0);
        self.seen_empty.borrow_mut().extend(empty.map(|node| node.name.clone()));
    }

    pub fn note_opened(&self, names: &[Name]) {
        self.seen_empty.borrow_mut().retain(|name| !names.contains(name));
    }

    pub fn check_destroying(&self, world: &World, names: &[Name]) {
        self.check_ours("destroyed", names);
        let members = world.look(|state| state.cluster_nodes());
        for name in names.iter().filter(|name| exists(world, name) && !self.excused.borrow().contains(*name)) {
            let jobs = members.iter().find(|node| node.name == *name).map_or(0, |node| node.jobs);
            self.require(jobs == 0, || format!("{name} was destroyed under {jobs} jobs"));
            self.require(self.seen_empty.borrow().contains(name), || {
                format!("{name} was destroyed without being seen drained and empty")
            });
        }
    }

    pub fn check_forgetting(&self, world: &World, names: &[Name]) {
        self.check_ours("forgotten", names);
        names
            .iter()
            .for_each(|name| self.require(!exists(world, name), || format!("{name} was forgotten while it exists")));
    }

    fn require(&self, holds: bool, breach: impl FnOnce() -> String) {
        self.breaches.borrow_mut().extend((!holds).then(breach));
    }
}

fn exists(world: &World, name: &str) -> bool {
    world.look(|state| state.living().any(|node| node.name == name))
}
