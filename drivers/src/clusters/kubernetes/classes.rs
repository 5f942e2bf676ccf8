//! Waiting pods that the same nodes would take, put in the planner's terms.
//!
//! Selectors, taints, ports and anti-affinity are all judged here. What the planner gets is a constraint that lists the
//! sizes that would do, and on each node a feature for every reach that it refuses and every aversion that bars it.

use std::collections::BTreeMap;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher, Hash};
use std::rc::Rc;
use std::sync::Arc;

use nodetide_planner::{Constraint, INSTANCE_TYPE_FEATURE, Name, Resources, Shape};
use rustc_hash::FxHashMap;

use super::aversions::Aversions;
use super::hosts::Host;
use super::objects::Pod;
use super::offers::{Allowed, Offers};
use super::placement::{Aversion, Placement};
use super::settings::spot_taint;

/// Every node that exists has this feature, and is judged as it is rather than by its size.
const JOINED: &str = "joined";

pub struct Class<'a> {
    placement: &'a Placement,
    /// Those of placed pods that cover its pods.
    shunned_by: Vec<&'a Aversion>,
    allowed: Rc<Allowed>,
    constraint: Arc<Constraint>,
    accepts_spot: bool,
}

#[derive(Default)]
pub struct Classes<'a> {
    of_placed: Aversions<'a>,
    of_waiting: Aversions<'a>,
    places: FxHashMap<(*const Placement, Vec<&'a Aversion>), usize>,
    classes: Vec<Class<'a>>,
    /// For each reach that allows some size, the feature that refuses it and a class that has it.
    reaches: BTreeMap<Name, usize>,
}

impl<'a> Classes<'a> {
    pub fn new(hosts: &[Host<'a>]) -> Self {
        let mut classes = Self::default();
        let aversions = hosts.iter().flat_map(|host| &host.pods).flat_map(|pod| &pod.model.placement.aversions);
        aversions.for_each(|aversion| classes.of_placed.insert(aversion));
        classes
    }

    pub fn of(&mut self, pod: &'a Pod, offers: &mut Offers) -> &Class<'a> {
        let placement = &pod.model.placement;
        let key = (Rc::as_ptr(placement), self.of_placed.covering(pod).collect());
        let place = *self.places.entry(key).or_insert_with_key(|(_, shunned_by)| {
            let (class, place) = (Class::new(placement, shunned_by.clone(), offers), self.classes.len());
            if class.allowed.is_ok() {
                self.reaches.insert(refuses(placement), place);
                placement.aversions.iter().for_each(|aversion| self.of_waiting.insert(aversion));
            }
            self.classes.push(class);
            place
        });
        &self.classes[place]
    }

    pub fn features_of(&self, host: &Host<'_>, offers: &Offers) -> Vec<Name> {
        let refused = self.reaches.iter().filter(|&(_, &class)| !self.classes[class].reaches(host, offers));
        let mut features: Vec<Name> = refused.map(|(feature, _)| feature.clone()).chain([JOINED.into()]).collect();
        if !self.classes.is_empty() && !host.is_as_bought() {
            for pod in &host.pods {
                features.extend(pod.model.placement.aversions.iter().map(shuns));
                features.extend(self.of_waiting.covering(pod).map(holds));
            }
        }
        features.sort();
        features.dedup();
        features
    }
}

fn refuses(placement: &Placement) -> Name {
    feature("refuses", placement.reach())
}

/// A pod on the node has this aversion.
fn shuns(aversion: &Aversion) -> Name {
    feature("shuns", aversion)
}

/// This aversion covers a pod on the node.
fn holds(aversion: &Aversion) -> Name {
    feature("holds", aversion)
}

/// Short enough for a `Name` to hold without allocating.
fn feature(verb: &str, object: impl Hash) -> Name {
    format!("{verb}:{:015x}", BuildHasherDefault::<DefaultHasher>::new().hash_one(object) >> 4).into()
}

impl<'a> Class<'a> {
    fn new(placement: &'a Rc<Placement>, shunned_by: Vec<&'a Aversion>, offers: &mut Offers) -> Self {
        let allowed = offers.allowed(placement);
        let aversions = placement.aversions.iter().map(holds).chain(shunned_by.iter().copied().map(shuns));
        let barring = [refuses(placement)].into_iter().chain(aversions);
        let mut parts: Vec<_> = barring.map(|feature| Constraint::Not(Box::new(Constraint::Has(feature)))).collect();
        let accepts_spot = placement.tolerates(&spot_taint());
        if let Ok(sizes) = &*allowed {
            let barred: Vec<usize> = (0..offers.len()).filter(|size| sizes.binary_search(size).is_err()).collect();
            let any_of = |sizes: &[usize]| {
                let feature = |&size| [INSTANCE_TYPE_FEATURE, &offers.get(size).size.name].into_iter().collect();
                Constraint::Any(sizes.iter().map(feature).map(Constraint::Has).collect())
            };
            let by_size =
                if sizes.len() <= barred.len() { any_of(sizes) } else { Constraint::Not(Box::new(any_of(&barred))) };
            parts.extend((!barred.is_empty()).then(|| Constraint::Any(vec![Constraint::Has(JOINED.into()), by_size])));
        }
        Self { placement, shunned_by, allowed, constraint: Arc::new(Constraint::All(parts)), accepts_spot }
    }

    pub fn shape(&self, pod: &Pod) -> Shape {
        let shuns_its_like = self.placement.aversions.iter().any(|aversion| aversion.covers(pod));
        Shape {
            constraint: Some(self.constraint.clone()),
            spot: self.accepts_spot,
            apart: shuns_its_like || !self.placement.ports.is_empty(),
            ..Shape::new(pod.model.need, 1)
        }
    }

    pub fn sizes(&self) -> &[usize] {
        self.allowed.as_deref().unwrap_or_default()
    }

    /// Why no size would do, unless it is only that none is large enough: the planner says that itself.
    pub fn obstacle(&self, need: Resources, capacities: &[Resources]) -> Option<Name> {
        let is_boxed_in = || {
            !self.sizes().iter().any(|&size| capacities[size].holds(need))
                && capacities.iter().any(|capacity| capacity.holds(need))
        };
        match &*self.allowed {
            Err(why) => Some(why.clone()),
            Ok(_) => {
                is_boxed_in().then(|| format!("no size that its selectors and tolerations allow offers {need}").into())
            }
        }
    }

    /// What its constraint comes to on `host`.
    pub fn is_refused_by(&self, host: &Host<'_>, offers: &Offers) -> bool {
        let cannot_join = |placed: &&Pod| {
            self.placement.aversions.iter().any(|aversion| aversion.covers(placed))
                || placed.model.placement.aversions.iter().any(|aversion| self.shunned_by.contains(&aversion))
        };
        !self.reaches(host, offers) || (!host.is_as_bought() && host.pods.iter().any(cannot_join))
    }

    fn reaches(&self, host: &Host<'_>, offers: &Offers) -> bool {
        let is_of_its_sizes = || host.size.is_some_and(|size| self.sizes().binary_search(&size).is_ok());
        if host.is_as_bought() && is_of_its_sizes() && !self.placement.names_hosts() {
            return true;
        }
        let has_port = |pod: &&Pod| self.placement.clash(&pod.model.placement.ports).is_some();
        self.placement.objection(host.profile(offers)).is_none()
            && (self.placement.ports.is_empty() || !host.pods.iter().any(has_port))
    }
}
