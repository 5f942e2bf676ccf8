//! Selectors of nodes and of pods, and what each sees of its subject.

use std::fmt;

use nodetide_planner::Name;
use rustc_hash::{FxHashMap, FxHashSet};

use crate::clusters::kubernetes::labels::{HOSTNAME, LOCATION_KEYS, Labels, Requirement, Taint, ZONE, standard_key};
use crate::clusters::kubernetes::wire::NodeTerm;

/// The one label in which the pods of an Indexed Job differ.
pub const INDEX_LABEL: &str = "batch.kubernetes.io/job-completion-index";

/// What selectors and tolerations see of a node, or of one yet to be bought.
#[derive(Clone, Copy)]
pub struct NodeFacts<'a> {
    pub name: &'a str,
    pub hostname: Option<&'a str>,
    pub labels: &'a Labels,
    /// Of the zone that it would be bought in.
    pub location: Option<&'a Labels>,
    /// If not, a location label that it lacks is taken to have whatever value is asked for.
    pub is_located: bool,
    /// Only those that keep pods off.
    pub taints: &'a [Taint],
}

impl<'a> NodeFacts<'a> {
    pub fn label(&self, key: &str) -> Option<&'a str> {
        if key == HOSTNAME {
            return self.hostname;
        }
        let standard = standard_key(key);
        let by_standard = || self.labels.get(standard).or_else(|| self.location?.get(standard));
        self.labels.get(key).or_else(by_standard)
    }

    pub fn zone(&self) -> Option<&'a str> {
        self.label(ZONE)
    }

    pub fn meets(&self, requirement: &Requirement) -> bool {
        let value = self.label(&requirement.key);
        requirement.accepts(value) || (value.is_none() && !self.is_located && is_location(requirement))
    }
}

pub fn is_location(requirement: &Requirement) -> bool {
    LOCATION_KEYS.contains(&standard_key(&requirement.key))
}

/// A node must meet one of its terms.
#[derive(Debug, PartialEq, Eq, Hash)]
pub struct NodeSelector {
    /// What asks for it, as a person is told: "its volume".
    pub origin: &'static str,
    pub terms: Vec<NodeTerm>,
}

impl NodeSelector {
    pub fn of_label(origin: &'static str, requirement: Requirement) -> Self {
        Self { origin, terms: vec![NodeTerm { match_expressions: vec![requirement], match_fields: Vec::new() }] }
    }

    pub fn of_name(origin: &'static str, requirement: Requirement) -> Self {
        Self { origin, terms: vec![NodeTerm { match_expressions: Vec::new(), match_fields: vec![requirement] }] }
    }

    pub fn selects(&self, node: &NodeFacts<'_>) -> bool {
        self.terms.iter().any(|term| {
            *term != NodeTerm::default()
                && term.match_expressions.iter().all(|requirement| node.meets(requirement))
                && term.match_fields.iter().all(|requirement| requirement.accepts(Some(node.name)))
        })
    }
}

impl fmt::Display for NodeSelector {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let term = |term: &NodeTerm| {
            let requirements = term.match_expressions.iter().chain(&term.match_fields);
            requirements.map(Requirement::to_string).collect::<Vec<_>>().join(" and ")
        };
        write!(f, "{} needs a node with {}", self.origin, self.terms.iter().map(term).collect::<Vec<_>>().join(", or "))
    }
}

/// What selectors see of a pod.
#[derive(Clone, Copy)]
pub struct PodFacts<'a> {
    pub namespace: &'a Name,
    /// All but [`INDEX_LABEL`].
    pub labels: &'a Labels,
    pub index: Option<&'a str>,
}

impl<'a> PodFacts<'a> {
    pub fn label(&self, key: &str) -> Option<&'a str> {
        if key == INDEX_LABEL { self.index } else { self.labels.get(key) }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct PodSelector {
    pub requirements: Vec<Requirement>,
    /// `None` is every namespace.
    pub namespaces: Option<Vec<Name>>,
}

impl PodSelector {
    pub fn selects(&self, pod: PodFacts<'_>) -> bool {
        self.namespaces.as_ref().is_none_or(|namespaces| namespaces.contains(pod.namespace))
            && self.requirements.iter().all(|requirement| requirement.accepts(pod.label(&requirement.key)))
    }
}

/// Pod selectors, filed by a label that each asks for, so that a pod need not be tried against every one.
#[derive(Default)]
pub struct SelectorIndex<'a> {
    known: FxHashSet<&'a PodSelector>,
    /// By key, and then by value.
    filed: FxHashMap<&'a str, FxHashMap<&'a str, Vec<&'a PodSelector>>>,
    /// Those that ask for no one label.
    others: Vec<&'a PodSelector>,
}

impl<'a> SelectorIndex<'a> {
    pub fn is_empty(&self) -> bool {
        self.known.is_empty()
    }

    pub fn insert(&mut self, selector: &'a PodSelector) {
        if !self.known.insert(selector) {
            return;
        }
        let crowd =
            |(key, value): &(&str, &str)| self.filed.get(key).and_then(|values| values.get(value)).map(Vec::len);
        match selector.requirements.iter().filter_map(Requirement::label).min_by_key(crowd) {
            Some((key, value)) => self.filed.entry(key).or_default().entry(value).or_default().push(selector),
            None => self.others.push(selector),
        }
    }

    pub fn selecting(&self, pod: PodFacts<'_>) -> impl Iterator<Item = &'a PodSelector> {
        let filed = self.filed.iter().filter_map(move |(key, values)| values.get(pod.label(key)?));
        filed.flatten().chain(&self.others).copied().filter(move |selector| selector.selects(pod))
    }
}
