//! Where a pod may go, resources aside.

use std::rc::Rc;

use nodetide_planner::Name;

use super::selectors::{NodeFacts, NodeSelector, PodSelector, is_location};
use crate::clusters::kubernetes::labels::{HOSTNAME, Requirement, Taint, Toleration, ZONE, standard_key};
use crate::clusters::kubernetes::wire::{ContainerPort, Metadata, PodSpec, PodTerm, Spread};

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Placement {
    node_labels: Vec<Requirement>,
    /// Each must be met.
    node_affinity: Vec<Rc<NodeSelector>>,
    tolerations: Vec<Toleration>,
    pub ports: Vec<HostPort>,
    /// The pods with which it shares no host.
    pub anti_affinity: Vec<PodSelector>,
    /// Its other rules about where other pods are.
    pub rules: Vec<TopologyRule>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct TopologyRule {
    pub kind: RuleKind,
    pub scope: Scope,
    pub pods: PodSelector,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum RuleKind {
    Affinity,
    AntiAffinity,
    Spread { max_skew: u32, min_domains: u32 },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Scope {
    Host,
    Zone,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct HostPort {
    number: u16,
    is_tcp: bool,
    /// `None` is every address.
    address: Option<Name>,
}

#[derive(Debug, thiserror::Error)]
pub enum Objection<'a> {
    #[error("it does not tolerate the taint {0}")]
    Taint(&'a Taint),
    #[error("it selects {0}")]
    Label(&'a Requirement),
    #[error("{0}")]
    Affinity(&'a NodeSelector),
    #[error("a DaemonSet has its host port {0}")]
    Port(u16),
}

impl Placement {
    pub fn new(spec: PodSpec, pod: &Metadata) -> Self {
        let sidecars = spec.init_containers.iter().filter(|container| container.is_sidecar());
        let ports = spec.containers.iter().chain(sidecars).flat_map(|container| &container.ports);
        let affinity = spec.affinity.pod_affinity.required.into_iter().map(|term| (RuleKind::Affinity, term));
        let anti = spec.affinity.pod_anti_affinity.required.into_iter().map(|term| (RuleKind::AntiAffinity, term));
        let spreads = spec.topology_spread_constraints.into_iter().filter(is_hard);
        let rules = affinity.chain(anti).filter_map(|(kind, term)| TopologyRule::of_term(kind, term, pod));
        let (by_host, rules): (Vec<_>, _) = rules
            .chain(spreads.filter_map(|spread| TopologyRule::of_spread(spread, pod)))
            .partition(|rule| (rule.kind, rule.scope) == (RuleKind::AntiAffinity, Scope::Host));
        let required = spec.affinity.node_affinity.required.map(|required| required.node_selector_terms);
        Self {
            ports: ports.filter_map(|port| HostPort::new(port, spec.host_network)).collect(),
            node_labels: spec.node_selector.into_iter().map(Requirement::equals).collect(),
            node_affinity: Vec::from_iter(
                required.map(|terms| Rc::new(NodeSelector { origin: "its affinity", terms })),
            ),
            tolerations: spec.tolerations,
            anti_affinity: by_host.into_iter().map(|rule| rule.pods).collect(),
            rules,
        }
    }

    /// What still keeps other pods away once the pod has a node.
    pub fn once_bound(mut self) -> Self {
        self.rules.retain(|rule| rule.kind == RuleKind::AntiAffinity);
        Self { ports: self.ports, anti_affinity: self.anti_affinity, rules: self.rules, ..Self::default() }
    }

    /// The part that a node's labels, taints and ports decide, with `further` selectors. Many Jobs have this in common,
    /// though each avoids pods of its own.
    pub fn of_nodes(&self, further: &[Rc<NodeSelector>]) -> Self {
        Self {
            node_labels: self.node_labels.clone(),
            node_affinity: [&self.node_affinity, further].concat(),
            tolerations: self.tolerations.clone(),
            ports: self.ports.clone(),
            ..Self::default()
        }
    }

    pub fn tolerates(&self, taint: &Taint) -> bool {
        self.tolerations.iter().any(|toleration| toleration.tolerates(taint))
    }

    /// Taints aside.
    pub fn mismatch<'a>(&'a self, node: &NodeFacts<'_>) -> Option<Objection<'a>> {
        let by_label = self.node_labels.iter().find(|requirement| !node.meets(requirement)).map(Objection::Label);
        let unmet = || self.node_affinity.iter().find(|selector| !selector.selects(node));
        by_label.or_else(|| unmet().map(|selector| Objection::Affinity(selector)))
    }

    pub fn objection<'a>(&'a self, node: &NodeFacts<'a>) -> Option<Objection<'a>> {
        self.mismatch(node).or_else(|| node.taints.iter().find(|taint| !self.tolerates(taint)).map(Objection::Taint))
    }

    pub fn clash(&self, taken: &[HostPort]) -> Option<Objection<'static>> {
        let clashing = self.ports.iter().find(|port| taken.iter().any(|taken| port.clashes_with(taken)));
        clashing.map(|port| Objection::Port(port.number))
    }

    /// It may tell one zone from another.
    pub fn selects_locations(&self) -> bool {
        let terms = self.node_affinity.iter().flat_map(|selector| &selector.terms);
        self.node_labels.iter().chain(terms.flat_map(|term| &term.match_expressions)).any(is_location)
    }
}

fn is_hard(spread: &Spread) -> bool {
    spread.when_unsatisfiable == "DoNotSchedule"
}

/// A constraint that decides whether a new node would help, and that we do not model.
pub fn unsupported(spec: &PodSpec) -> Option<String> {
    let terms = spec.affinity.pod_affinity.required.iter().chain(&spec.affinity.pod_anti_affinity.required);
    let spreads = spec.topology_spread_constraints.iter().filter(|spread| is_hard(spread));
    let mut keys = terms.clone().map(|term| &term.topology_key).chain(spreads.map(|spread| &spread.topology_key));
    if let Some(key) = keys.find(|key| Scope::of(key).is_none()) {
        return Some(format!("pod affinity, anti-affinity or topology spread by {key}"));
    }
    let mut by_namespace = terms.filter_map(|term| term.namespace_selector.as_ref());
    let has_labels = by_namespace.any(|selector| selector.match_labels.len() + selector.match_expressions.len() > 0);
    has_labels.then(|| "pod affinity or anti-affinity that selects namespaces by label".to_owned())
}

impl Scope {
    fn of(topology_key: &str) -> Option<Self> {
        match standard_key(topology_key) {
            HOSTNAME => Some(Self::Host),
            ZONE => Some(Self::Zone),
            _ => None,
        }
    }
}

impl TopologyRule {
    fn of_term(kind: RuleKind, term: PodTerm, pod: &Metadata) -> Option<Self> {
        let namespaces = if term.namespaces.is_empty() { vec![pod.namespace.clone()] } else { term.namespaces };
        let namespaces = term.namespace_selector.is_none().then_some(namespaces);
        let pods = PodSelector { requirements: term.label_selector?.into_requirements(), namespaces };
        Some(Self { kind, scope: Scope::of(&term.topology_key)?, pods })
    }

    fn of_spread(spread: Spread, pod: &Metadata) -> Option<Self> {
        let mut requirements = spread.label_selector?.into_requirements();
        let own = |key: &Name| Some(Requirement::equals((key.clone(), pod.labels.get(key)?.into())));
        requirements.extend(spread.match_label_keys.iter().filter_map(own));
        Some(Self {
            kind: RuleKind::Spread { max_skew: spread.max_skew, min_domains: spread.min_domains },
            scope: Scope::of(&spread.topology_key)?,
            pods: PodSelector { requirements, namespaces: Some(vec![pod.namespace.clone()]) },
        })
    }
}

impl HostPort {
    fn new(port: &ContainerPort, is_on_host_network: bool) -> Option<Self> {
        let number = if is_on_host_network { port.container_port } else { port.host_port };
        (number > 0).then(|| Self {
            number,
            is_tcp: matches!(&*port.protocol, "" | "TCP"),
            address: (!matches!(&*port.host_ip, "" | "0.0.0.0")).then(|| port.host_ip.clone()),
        })
    }

    fn clashes_with(&self, other: &Self) -> bool {
        (self.number, self.is_tcp) == (other.number, other.is_tcp)
            && self.address.as_ref().zip(other.address.as_ref()).is_none_or(|(own, other)| own == other)
    }
}
