//! Pod affinity, anti-affinity by zone and topology spread, turned into selectors of nodes.
//!
//! These rules depend on where other pods are. Waiting pods are taken in order, and one that is given a zone counts as
//! being there for those after it, so that one round of nodes serves them all.

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use nodetide_planner::Name;
use rustc_hash::FxHashMap;

use super::hosts::Host;
use super::offers::ZoneChoice;
use crate::clusters::kubernetes::labels::{Requirement, ZONE};
use crate::clusters::kubernetes::objects::interner::Interner;
use crate::clusters::kubernetes::objects::placement::{Placement, RuleKind, Scope, TopologyRule};
use crate::clusters::kubernetes::objects::pod::Pod;
use crate::clusters::kubernetes::objects::selectors::{NodeSelector, PodSelector, SelectorIndex};

const NODE_NAME: &str = "metadata.name";

/// What a pod's rules come to.
#[derive(Default)]
pub struct Narrowing {
    pub selectors: Vec<Rc<NodeSelector>>,
    /// It shares no node with its like.
    pub is_apart: bool,
}

/// Why no node is bought for a pod.
pub enum Obstacle {
    /// It must share a host with the waiting pod at this position.
    Beside(usize),
    Other(&'static str),
}

/// Where the pods that one selector selects are.
#[derive(Default)]
struct Census<'a> {
    by_host: FxHashMap<&'a Name, u32>,
    by_zone: BTreeMap<Name, u32>,
    /// The position of the first that waits.
    first_waiting: Option<usize>,
}

pub struct Topology<'a, 'h> {
    hosts: &'h [Host<'a>],
    /// Those of the waiting pods' rules.
    selectors: SelectorIndex<'a>,
    censuses: FxHashMap<&'a PodSelector, Census<'a>>,
    /// The anti-affinities by zone of pods that have a zone, and those zones.
    repelling: SelectorIndex<'a>,
    repelled_from: FxHashMap<&'a PodSelector, BTreeSet<Name>>,
    /// Waiting pods with a rule by zone that have yet to be narrowed.
    zonal_pods_left: usize,
    shared: Interner<NodeSelector>,
    host_rules: FxHashMap<*const TopologyRule, Rc<NodeSelector>>,
    /// The zones of the nodes that a placement selects.
    domains: FxHashMap<*const Placement, BTreeSet<Name>>,
}

fn is_zonal(pod: &Pod) -> bool {
    pod.template.placement.rules.iter().any(|rule| rule.scope == Scope::Zone)
}

impl<'a, 'h> Topology<'a, 'h> {
    /// `waiting` have their positions in the queue.
    pub fn new(hosts: &'h [Host<'a>], waiting: impl Iterator<Item = (usize, &'a Pod)> + Clone) -> Self {
        let mut topology = Self {
            hosts,
            selectors: SelectorIndex::default(),
            censuses: FxHashMap::default(),
            repelling: SelectorIndex::default(),
            repelled_from: FxHashMap::default(),
            zonal_pods_left: waiting.clone().filter(|(_, pod)| is_zonal(pod)).count(),
            shared: Interner::default(),
            host_rules: FxHashMap::default(),
            domains: FxHashMap::default(),
        };
        for rule in waiting.clone().flat_map(|(_, pod)| &pod.template.placement.rules) {
            topology.selectors.insert(&rule.pods);
            topology.censuses.entry(&rule.pods).or_default();
        }
        for (position, pod) in waiting.filter(|_| !topology.selectors.is_empty()) {
            for selector in topology.selectors.selecting(pod.facts()) {
                topology.censuses.entry(selector).or_default().first_waiting.get_or_insert(position);
            }
        }
        for host in hosts {
            let zone = host.node.facts().zone();
            for pod in host.pods.iter().filter(|pod| !pod.is_terminating()) {
                topology.count(pod, Some(&host.node.name), zone);
            }
        }
        topology
    }

    fn count(&mut self, pod: &'a Pod, host: Option<&'a Name>, zone: Option<&str>) {
        for selector in self.selectors.selecting(pod.facts()) {
            let census = self.censuses.entry(selector).or_default();
            host.into_iter().for_each(|host| *census.by_host.entry(host).or_default() += 1);
            zone.into_iter().for_each(|zone| *census.by_zone.entry(zone.into()).or_default() += 1);
        }
        for rule in pod.template.placement.rules.iter().filter(|rule| rule.kind == RuleKind::AntiAffinity) {
            self.repelling.insert(&rule.pods);
            self.repelled_from.entry(&rule.pods).or_default().extend(zone.map(Name::from));
        }
    }

    /// Whether [`narrow`](Self::narrow) could have anything to say.
    pub fn concerns(&self, pod: &Pod) -> bool {
        !pod.template.placement.rules.is_empty() || self.repelling.selecting(pod.facts()).next().is_some()
    }

    /// `choice` is where a node could be bought for it but for its rules.
    pub fn narrow(
        &mut self,
        position: usize,
        pod: &'a Pod,
        is_in_gang: bool,
        choice: &ZoneChoice,
    ) -> Result<Narrowing, Obstacle> {
        self.zonal_pods_left = self.zonal_pods_left.saturating_sub(is_zonal(pod).into());
        let mut narrowing = Narrowing::default();
        for rule in pod.template.placement.rules.iter().filter(|rule| rule.scope == Scope::Host) {
            narrowing.selectors.extend(self.by_host(position, pod, rule)?);
            narrowing.is_apart |=
                matches!(rule.kind, RuleKind::Spread { max_skew: 1, .. }) && rule.pods.selects(pod.facts());
        }
        narrowing.selectors.extend(self.by_zone(position, pod, is_in_gang, choice)?);
        Ok(narrowing)
    }

    fn by_host(
        &mut self,
        position: usize,
        pod: &Pod,
        rule: &'a TopologyRule,
    ) -> Result<Option<Rc<NodeSelector>>, Obstacle> {
        let census = &self.censuses[&rule.pods];
        if rule.kind == RuleKind::Affinity && census.by_host.is_empty() {
            return match census.first_waiting {
                Some(first) if first == position => Ok(None),
                Some(first) => Err(Obstacle::Beside(first)),
                None => Err(Obstacle::Other("no pod that its pod affinity asks for exists")),
            };
        }
        let selector = self.host_rules.entry(rule).or_insert_with(|| {
            Rc::new(match rule.kind {
                RuleKind::Spread { max_skew, min_domains } => {
                    let eligible =
                        self.hosts.iter().filter(|host| pod.template.placement.mismatch(&host.node.facts()).is_none());
                    let counts: Vec<u32> =
                        eligible.map(|host| census.by_host.get(&host.node.name).map_or(0, |count| *count)).collect();
                    let most = most_in_a_domain(&counts, max_skew, min_domains);
                    let own = u32::from(rule.pods.selects(pod.facts()));
                    let full = census
                        .by_host
                        .iter()
                        .filter(|(_, count)| *count + own > most)
                        .map(|(host, _)| Name::clone(host));
                    NodeSelector::of_name("its topology spread", Requirement::outside(NODE_NAME, full))
                }
                _ => {
                    let hosts = census.by_host.keys().copied().cloned();
                    NodeSelector::of_name("its pod affinity", Requirement::among(NODE_NAME, hosts))
                }
            })
        });
        Ok(Some(selector.clone()))
    }

    fn by_zone(
        &mut self,
        position: usize,
        pod: &'a Pod,
        is_in_gang: bool,
        choice: &ZoneChoice,
    ) -> Result<Vec<Rc<NodeSelector>>, Obstacle> {
        let placement = &pod.template.placement;
        let repelled = self.repelling.selecting(pod.facts()).flat_map(|selector| &self.repelled_from[selector]);
        let (mut barred, mut required): (BTreeSet<Name>, Vec<Requirement>) = (repelled.cloned().collect(), Vec::new());
        // The rule by whose counts it takes the emptiest zone.
        let mut balanced_by = None;
        for rule in placement.rules.iter().filter(|rule| rule.scope == Scope::Zone) {
            let census = &self.censuses[&rule.pods];
            match rule.kind {
                RuleKind::Affinity if !census.by_zone.is_empty() => {
                    required.push(Requirement::among(ZONE, census.by_zone.keys().cloned()));
                }
                // The first of its kind chooses the zone. A gang's nodes are bought in one zone anyway.
                RuleKind::Affinity if census.first_waiting == Some(position) => {}
                RuleKind::Affinity if is_in_gang && census.first_waiting.is_some() => {}
                RuleKind::Affinity => {
                    return Err(Obstacle::Other("no pod that its pod affinity asks for has a zone yet"));
                }
                RuleKind::AntiAffinity => {
                    barred.extend(census.by_zone.keys().cloned());
                    balanced_by.get_or_insert(census);
                }
                RuleKind::Spread { max_skew, min_domains } => {
                    let domains = self.domains.entry(Rc::as_ptr(placement)).or_insert_with(|| {
                        let eligible = self
                            .hosts
                            .iter()
                            .map(|host| host.node.facts())
                            .filter(|node| placement.mismatch(node).is_none());
                        eligible.filter_map(|node| node.zone().map(Name::from)).collect()
                    });
                    let domains: BTreeSet<&Name> = domains.iter().chain(&choice.known).collect();
                    let counts: Vec<u32> =
                        domains.iter().map(|zone| census.by_zone.get(*zone).map_or(0, |count| *count)).collect();
                    let (most, own) =
                        (most_in_a_domain(&counts, max_skew, min_domains), rule.pods.selects(pod.facts()));
                    let full = census.by_zone.iter().filter(|(_, count)| *count + u32::from(own) > most);
                    barred.extend(full.map(|(zone, _)| zone.clone()));
                    balanced_by = Some(census);
                }
            }
        }
        required.extend((!barred.is_empty()).then(|| Requirement::outside(ZONE, barred)));
        let is_open = |zone: &&Name| required.iter().all(|requirement| requirement.accepts(Some(zone)));
        let emptiest = choice
            .known
            .iter()
            .filter(is_open)
            .min_by_key(|zone| balanced_by.and_then(|census| census.by_zone.get(*zone)));
        match emptiest {
            None if is_zonal(pod) && !choice.has_unknown => {
                return Err(Obstacle::Other(
                    "no zone in which a node can be bought meets its pod affinity or topology spread",
                ));
            }
            // The last is left every zone that will do, so that one which is out of capacity need not stop it.
            Some(zone) if balanced_by.is_some() && self.zonal_pods_left > 0 => {
                required = vec![Requirement::among(ZONE, [zone.clone()])];
                self.count(pod, None, Some(zone));
            }
            _ => {}
        }
        let selector = |requirement| NodeSelector::of_label("its place among other pods", requirement);
        Ok(required.into_iter().map(|requirement| self.shared.share(selector(requirement))).collect())
    }
}

/// With too few domains, the emptiest is taken to have no pod.
fn most_in_a_domain(counts: &[u32], max_skew: u32, min_domains: u32) -> u32 {
    let fewest = counts.iter().min().filter(|_| counts.len() >= min_domains as usize);
    fewest.map_or(0, |fewest| *fewest).saturating_add(max_skew)
}
