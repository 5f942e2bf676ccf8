//! Which of our nodes are kept only by service pods that could run elsewhere.

use std::rc::Rc;
use std::time::Duration;

use nodetide_planner::{Name, Resources};
use nodetide_pool::ClusterNodeState;
use rustc_hash::{FxHashMap, FxHashSet};
use tokio::time::Instant;

use super::claims::Claims;
use super::hosts::Host;
use super::offers::Offers;
use crate::clusters::kubernetes::objects::placement::Placement;
use crate::clusters::kubernetes::objects::pod::{Pod, Role};

/// After a disruption budget has refused an eviction, the node counts as busy for this long.
const RETRY_AFTER: Duration = Duration::from_mins(5);
/// If an evicted service ends up on a new node of ours, our judgement was wrong, and is not repeated for this long.
const SETTLE_FOR: Duration = Duration::from_hours(6);
/// Services are moved to a node of their own only if it costs at most this share of the one they keep.
const CHEAPER_SHARE: f64 = 0.5;

#[derive(Default)]
pub struct Services {
    /// The nodes that the daemon wants gone, whatever that takes.
    pub retiring: FxHashSet<Name>,
    pub vacatable: FxHashSet<Name>,
    refused_nodes: FxHashMap<Name, Instant>,
    evicted_owners: FxHashMap<Name, Instant>,
}

/// Where services could go.
pub struct Elsewhere<'v> {
    pub claims: &'v Claims<'v>,
    pub offers: &'v mut Offers,
    pub capacities: &'v [Resources],
}

fn owner(pod: &Pod) -> Option<&Name> {
    match &pod.template.role {
        Role::Service(owner) => Some(owner),
        _ => None,
    }
}

impl Services {
    pub fn note_refusal(&mut self, node: &Name) {
        self.refused_nodes.insert(node.clone(), Instant::now());
    }

    pub fn note_eviction(&mut self, pod: &Pod) {
        self.evicted_owners.extend(owner(pod).map(|owner| (owner.clone(), Instant::now())));
    }

    /// Something here will change with time alone.
    pub fn has_deadline(&self) -> bool {
        !self.refused_nodes.is_empty() || !self.evicted_owners.is_empty()
    }

    pub fn review(&mut self, hosts: &mut [Host<'_>], mut elsewhere: Elsewhere<'_>) {
        self.refused_nodes.retain(|_, when| when.elapsed() < RETRY_AFTER);
        self.evicted_owners.retain(|_, when| when.elapsed() < SETTLE_FOR);
        let has_batch = |host: &Host<'_>| host.pods.iter().any(|pod| pod.template.role == Role::Batch);
        let stays =
            |host: &&Host<'_>| host.state() == ClusterNodeState::Open && (!host.node.is_ours || has_batch(host));
        let mut rooms: Option<Vec<_>> = None;
        let mut vacatable = FxHashSet::default();
        for host in hosts.iter().filter(|host| host.node.is_ours && host.jobs > 0 && !has_batch(host)) {
            let (name, services) = (&host.node.name, host.pods.iter().copied().filter(|pod| pod.is_work()));
            let is_leaving =
                self.retiring.contains(name) || self.vacatable.contains(name) || host.node.fault().is_some();
            let was_evicted = |pod| owner(pod).is_some_and(|owner| self.evicted_owners.contains_key(owner));
            let may_go = if self.refused_nodes.contains_key(name) {
                false
            } else if host.node.is_closed() && is_leaving {
                true
            } else if services.clone().any(|pod| pod.is_terminating() || (!host.has_run_batch && was_evicted(pod))) {
                false
            } else {
                let rooms =
                    rooms.get_or_insert_with(|| hosts.iter().filter(stays).map(|host| (host, host.free)).collect());
                elsewhere.takes(services, host, rooms)
            };
            vacatable.extend(may_go.then(|| name.clone()));
        }
        hosts.iter_mut().for_each(|host| host.is_vacatable = vacatable.contains(&host.node.name));
        self.vacatable = vacatable;
    }
}

impl Elsewhere<'_> {
    /// Whether each fits into one of `rooms`, or else on one much cheaper node than `home` with the others that do not.
    fn takes<'p>(
        &mut self,
        services: impl Iterator<Item = &'p Pod>,
        home: &Host<'_>,
        rooms: &mut [(&Host<'_>, Resources)],
    ) -> bool {
        let (mut left_over, mut allowed) = (Resources::NONE, Vec::new());
        for pod in services {
            let Ok(selectors) = self.claims.selectors_of(pod) else { return false };
            let (placement, need) = (Rc::new(pod.template.placement.of_nodes(&selectors)), self.claims.need_of(pod));
            match rooms.iter_mut().find(|(host, free)| free.holds(need) && admits(host, pod, &placement)) {
                Some((_, free)) => *free = *free - need,
                None => {
                    left_over = left_over + need;
                    allowed.push(self.offers.allowed(&placement));
                }
            }
        }
        let price = |size| self.offers.get(size).size.price.as_f64();
        let will_do = |size: usize| {
            self.capacities[size].holds(left_over)
                && home.size.is_some_and(|own| price(own) > 0.0 && price(size) <= CHEAPER_SHARE * price(own))
                && allowed.iter().all(|allowed| (**allowed).as_ref().is_ok_and(|allowed| allowed.sizes.contains(&size)))
        };
        allowed.is_empty() || (0..self.capacities.len()).any(will_do)
    }
}

fn admits(host: &Host<'_>, pod: &Pod, placement: &Placement) -> bool {
    let avoids = |one: &Pod, other: &Pod| {
        one.template.placement.anti_affinity.iter().any(|selector| selector.selects(other.facts()))
    };
    let is_in_the_way = |there: &&Pod| {
        avoids(pod, there) || avoids(there, pod) || placement.clash(&there.template.placement.ports).is_some()
    };
    placement.objection(&host.node.facts()).is_none() && !host.pods.iter().any(is_in_the_way)
}
