//! Waiting pods that the same nodes would take, put in the planner's terms.
//!
//! The planner knows only features. So a pod's constraint lists the sizes and zones that could be bought for it, and
//! each node that exists is judged here and gets a feature for each kind of pod that it would not take.

use std::cell::OnceCell;
use std::collections::BTreeMap;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher, Hash};
use std::rc::Rc;
use std::sync::Arc;

use nodetide_planner::{Constraint, Name, Resources, Shape};
use rustc_hash::FxHashMap;

use super::hosts::Host;
use super::offers::{Allowed, Offers, ZoneChoice};
use crate::clusters::kubernetes::objects::placement::Placement;
use crate::clusters::kubernetes::objects::pod::Pod;
use crate::clusters::kubernetes::objects::selectors::{NodeSelector, PodSelector, SelectorIndex};
use crate::clusters::kubernetes::settings::spot_taint;

/// Every node that exists has this feature, and is judged as it is rather than by its size.
const JOINED: &str = "joined";

pub struct Class<'a> {
    /// With what the pod's claims and topology rules add.
    pub of_nodes: Rc<Placement>,
    anti_affinity: &'a [PodSelector],
    /// The anti-affinities of bound pods that select its pods.
    avoided_by: Vec<&'a PodSelector>,
    pub allowed: Rc<Result<Allowed, Name>>,
    zones: OnceCell<ZoneChoice>,
    constraint: Arc<Constraint>,
    accepts_spot: bool,
}

/// Pods share their placements and selectors, so addresses tell them apart.
type Key<'a> = (*const Placement, Vec<*const NodeSelector>, Vec<&'a PodSelector>);

#[derive(Default)]
pub struct Classes<'a> {
    /// Anti-affinities.
    of_bound: SelectorIndex<'a>,
    of_waiting: SelectorIndex<'a>,
    by_key: FxHashMap<Key<'a>, Rc<Class<'a>>>,
    /// By the feature of the nodes that refuse them.
    in_queue: BTreeMap<Name, Rc<Class<'a>>>,
}

impl<'a> Classes<'a> {
    pub fn new(hosts: &[Host<'a>]) -> Self {
        let mut classes = Self::default();
        let selectors = hosts.iter().flat_map(|host| &host.pods).flat_map(|pod| &pod.template.placement.anti_affinity);
        selectors.for_each(|selector| classes.of_bound.insert(selector));
        classes
    }

    pub fn of(&mut self, pod: &'a Pod, further: &[Rc<NodeSelector>], offers: &mut Offers) -> Rc<Class<'a>> {
        let placement = &pod.template.placement;
        let key = (
            Rc::as_ptr(placement),
            further.iter().map(Rc::as_ptr).collect(),
            self.of_bound.selecting(pod.facts()).collect(),
        );
        let class = self.by_key.entry(key).or_insert_with_key(|(.., avoided_by)| {
            let class = Rc::new(Class::new(placement, further, avoided_by.clone(), offers));
            if class.allowed.is_ok() {
                self.in_queue.insert(refuses(&class.of_nodes), class.clone());
                placement.anti_affinity.iter().for_each(|selector| self.of_waiting.insert(selector));
            }
            class
        });
        class.clone()
    }

    pub fn features_of(&self, host: &Host<'_>, offers: &Offers) -> Vec<Name> {
        let refused = self.in_queue.iter().filter(|(_, class)| !class.reaches(host, offers));
        let mut features: Vec<Name> = refused.map(|(feature, _)| feature.clone()).chain([JOINED.into()]).collect();
        if !self.in_queue.is_empty() && !host.is_as_bought() {
            for pod in &host.pods {
                features.extend(pod.template.placement.anti_affinity.iter().map(avoids));
                features.extend(self.of_waiting.selecting(pod.facts()).map(holds));
            }
        }
        features.sort();
        features.dedup();
        features
    }
}

/// The node's labels, taints or ports do not suit this placement.
fn refuses(placement: &Placement) -> Name {
    feature("refuses", placement)
}

/// A pod on the node has this anti-affinity.
fn avoids(selector: &PodSelector) -> Name {
    feature("avoids", selector)
}

/// This anti-affinity selects a pod on the node.
fn holds(selector: &PodSelector) -> Name {
    feature("holds", selector)
}

/// Short enough for a `Name` to hold without allocating.
fn feature(verb: &str, object: impl Hash) -> Name {
    format!("{verb}:{:015x}", BuildHasherDefault::<DefaultHasher>::new().hash_one(object) >> 4).into()
}

impl<'a> Class<'a> {
    fn new(
        placement: &'a Placement,
        further: &[Rc<NodeSelector>],
        avoided_by: Vec<&'a PodSelector>,
        offers: &mut Offers,
    ) -> Self {
        let (of_nodes, anti_affinity) = (Rc::new(placement.of_nodes(further)), &placement.anti_affinity[..]);
        let allowed = offers.allowed(&of_nodes);
        let by_pods = anti_affinity.iter().map(holds).chain(avoided_by.iter().copied().map(avoids));
        let barring = [refuses(&of_nodes)].into_iter().chain(by_pods);
        let mut parts: Vec<_> = barring.map(|feature| Constraint::Not(Box::new(Constraint::Has(feature)))).collect();
        if let Ok(Allowed { constraint: Some(if_bought), .. }) = &*allowed {
            parts.push(Constraint::Any(vec![Constraint::Has(JOINED.into()), if_bought.clone()]));
        }
        let (constraint, accepts_spot) = (Arc::new(Constraint::All(parts)), placement.tolerates(&spot_taint()));
        Self { of_nodes, anti_affinity, avoided_by, allowed, zones: OnceCell::new(), constraint, accepts_spot }
    }

    pub fn shape(&self, pod: &Pod, need: Resources) -> Shape {
        let avoids_its_like = self.anti_affinity.iter().any(|selector| selector.selects(pod.facts()));
        Shape {
            constraint: Some(self.constraint.clone()),
            spot: self.accepts_spot,
            apart: avoids_its_like || !self.of_nodes.ports.is_empty(),
            ..Shape::new(need, 1)
        }
    }

    pub fn sizes(&self) -> &[usize] {
        (*self.allowed).as_ref().map_or(&[], |allowed| &allowed.sizes)
    }

    pub fn zones(&self, offers: &Offers) -> &ZoneChoice {
        self.zones.get_or_init(|| offers.zones_for(&self.of_nodes, self.sizes()))
    }

    pub fn has_size_for(&self, need: Resources, capacities: &[Resources]) -> bool {
        self.sizes().iter().any(|&size| capacities[size].holds(need))
    }

    /// What its constraint comes to on `host`.
    pub fn is_refused_by(&self, host: &Host<'_>, offers: &Offers) -> bool {
        let cannot_join = |bound: &&Pod| {
            self.anti_affinity.iter().any(|selector| selector.selects(bound.facts()))
                || bound.template.placement.anti_affinity.iter().any(|selector| self.avoided_by.contains(&selector))
        };
        !self.reaches(host, offers) || (!host.is_as_bought() && host.pods.iter().any(cannot_join))
    }

    fn reaches(&self, host: &Host<'_>, offers: &Offers) -> bool {
        let promised = host.is_as_bought().then(|| host.promised_facts(offers)).flatten();
        if promised.is_some_and(|promised| self.of_nodes.objection(&promised).is_none())
            && host.size.is_some_and(|size| self.sizes().binary_search(&size).is_ok())
        {
            return true;
        }
        let has_port = |pod: &&Pod| self.of_nodes.clash(&pod.template.placement.ports).is_some();
        self.of_nodes.objection(&host.facts(offers)).is_none()
            && (self.of_nodes.ports.is_empty() || !host.pods.iter().any(has_port))
    }
}
