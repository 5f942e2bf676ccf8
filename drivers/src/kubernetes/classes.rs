//! Waiting pods that the same nodes would take, put in the planner's terms.
//!
//! Selectors, taints, ports and anti-affinity are all judged here. What the planner gets is a constraint that lists the
//! sizes that would do, and on each node a feature for every class that it refuses.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::rc::Rc;
use std::sync::Arc;

use nodetide_planner::{Constraint, INSTANCE_TYPE_FEATURE, Name, Resources, Shape};
use rustc_hash::{FxHashMap, FxHashSet};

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
    refusal: Name,
    allowed: Rc<Allowed>,
    constraint: Arc<Constraint>,
    accepts_spot: bool,
}

pub struct Classes<'a> {
    aversions: Vec<&'a Aversion>,
    places: FxHashMap<(*const Placement, Vec<&'a Aversion>), usize>,
    classes: Vec<Class<'a>>,
}

impl<'a> Classes<'a> {
    pub fn new(hosts: &[Host<'a>]) -> Self {
        let mut seen = FxHashSet::default();
        let aversions = hosts.iter().flat_map(|host| &host.pods).flat_map(|pod| &pod.model.placement.aversions);
        let aversions = aversions.filter(|aversion| seen.insert(*aversion)).collect();
        Self { aversions, places: FxHashMap::default(), classes: Vec::new() }
    }

    pub fn of(&mut self, pod: &'a Pod, offers: &mut Offers) -> &Class<'a> {
        let shunned_by = self.aversions.iter().copied().filter(|aversion| aversion.covers(pod));
        let key = (Rc::as_ptr(&pod.model.placement), shunned_by.collect());
        let place = *self.places.entry(key).or_insert_with_key(|(_, shunned_by)| {
            self.classes.push(Class::new(&pod.model.placement, shunned_by.clone(), offers));
            self.classes.len() - 1
        });
        &self.classes[place]
    }

    pub fn features_of(&self, host: &Host<'_>, offers: &Offers) -> Vec<Name> {
        let refused = self.classes.iter().filter(|class| class.allowed.is_ok() && class.is_refused_by(host, offers));
        [JOINED.into()].into_iter().chain(refused.map(|class| class.refusal.clone())).collect()
    }
}

impl<'a> Class<'a> {
    fn new(placement: &'a Rc<Placement>, shunned_by: Vec<&'a Aversion>, offers: &mut Offers) -> Self {
        let hash = BuildHasherDefault::<DefaultHasher>::new().hash_one((placement, &shunned_by));
        let refusal = Name::from(format!("refuses:{:015x}", hash >> 4));
        let allowed = offers.allowed(placement);
        let mut parts = vec![Constraint::Not(Box::new(Constraint::Has(refusal.clone())))];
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
        Self { placement, shunned_by, refusal, allowed, constraint: Arc::new(Constraint::All(parts)), accepts_spot }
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

    pub fn is_refused_by(&self, host: &Host<'_>, offers: &Offers) -> bool {
        // If an empty node is what was bought and still will not do, then neither would the next. Left to sit idle,
        // it makes the planner stop buying.
        let is_as_bought = host.jobs == 0
            && host.shortcoming.is_none()
            && host.size.is_some_and(|size| self.sizes().binary_search(&size).is_ok());
        if is_as_bought && !self.placement.names_hosts() {
            return false;
        }
        let is_particular = self.placement.ports.len() + self.placement.aversions.len() + self.shunned_by.len() > 0;
        self.placement.objection(host.profile(offers)).is_some()
            || (is_particular && host.pods.iter().any(|pod| self.cannot_join(pod)))
    }

    fn cannot_join(&self, placed: &Pod) -> bool {
        self.placement.clash(&placed.model.placement.ports).is_some()
            || self.placement.aversions.iter().any(|aversion| aversion.covers(placed))
            || placed.model.placement.aversions.iter().any(|aversion| self.shunned_by.contains(&aversion))
    }
}
