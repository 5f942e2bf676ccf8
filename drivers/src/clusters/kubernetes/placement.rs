//! Where a pod may go, resources aside.

use std::hash::Hash;

use nodetide_planner::Name;

use super::labels::{HOSTNAME, Labels, Requirement, Taint, Toleration};
use super::objects::Pod;
use super::wire::{ContainerPort, NodeTerm, PodSpec, PodTerm};

/// What selectors and tolerations see of a node, or of one yet to be bought.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Profile {
    pub name: Name,
    pub labels: Labels,
    /// Only those that keep pods off.
    pub taints: Vec<Taint>,
}

#[derive(Debug, Default, PartialEq, Eq, Hash)]
pub struct Placement {
    selector: Vec<Requirement>,
    /// One of these must be met.
    affinity: Option<Vec<NodeTerm>>,
    tolerations: Vec<Toleration>,
    pub ports: Vec<HostPort>,
    pub aversions: Vec<Aversion>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct HostPort {
    pub number: u16,
    is_tcp: bool,
    /// `None` is every address.
    address: Option<Name>,
}

/// The pods with which a pod shares no host.
#[derive(Debug, PartialEq, Eq, Hash)]
pub struct Aversion {
    selector: Vec<Requirement>,
    /// `None` is every namespace.
    namespaces: Option<Vec<Name>>,
}

#[derive(Debug, thiserror::Error)]
pub enum Objection<'a> {
    #[error("it does not tolerate the taint {0}")]
    Taint(&'a Taint),
    #[error("it selects {0}")]
    Selector(&'a Requirement),
    #[error("its node affinity is not met")]
    Affinity,
    #[error("a DaemonSet has its host port {0}")]
    Port(u16),
}

impl Placement {
    pub fn new(spec: PodSpec, namespace: &Name) -> Self {
        let sidecars = spec.init_containers.iter().filter(|container| container.is_sidecar());
        let ports = spec.containers.iter().chain(sidecars).flat_map(|container| &container.ports);
        let aversions = spec.affinity.pod_anti_affinity.required.into_iter();
        Self {
            ports: ports.filter_map(|port| HostPort::new(port, spec.host_network)).collect(),
            selector: spec.node_selector.into_iter().map(Requirement::equals).collect(),
            affinity: spec.affinity.node_affinity.required.map(|required| required.node_selector_terms),
            tolerations: spec.tolerations,
            aversions: aversions.filter_map(|term| Aversion::new(term, namespace)).collect(),
        }
    }

    /// What still matters once the pod has a node.
    pub fn settled(self) -> Self {
        Self { ports: self.ports, aversions: self.aversions, ..Self::default() }
    }

    /// All but its aversions. Many Jobs have this in common, though each shuns pods of its own.
    pub fn reach(&self) -> impl Hash {
        (&self.selector, &self.affinity, &self.tolerations, &self.ports)
    }

    pub fn tolerates(&self, taint: &Taint) -> bool {
        self.tolerations.iter().any(|toleration| toleration.tolerates(taint))
    }

    pub fn objection<'a>(&'a self, node: &'a Profile) -> Option<Objection<'a>> {
        let is_met = |term: &NodeTerm| {
            *term != NodeTerm::default()
                && term.match_expressions.iter().all(|requirement| requirement.is_met_by(&node.labels))
                && term.match_fields.iter().all(|requirement| requirement.accepts(Some(&node.name)))
        };
        let unmet = self.selector.iter().find(|requirement| !requirement.is_met_by(&node.labels));
        (unmet.map(Objection::Selector))
            .or_else(|| (!self.affinity.as_ref()?.iter().any(is_met)).then_some(Objection::Affinity))
            .or_else(|| node.taints.iter().find(|taint| !self.tolerates(taint)).map(Objection::Taint))
    }

    pub fn clash(&self, taken: &[HostPort]) -> Option<Objection<'static>> {
        let clashing = self.ports.iter().find(|port| taken.iter().any(|taken| port.clashes_with(taken)));
        clashing.map(|port| Objection::Port(port.number))
    }

    /// It tells one node of a size from another.
    pub fn names_hosts(&self) -> bool {
        self.affinity.iter().flatten().any(|term| {
            !term.match_fields.is_empty()
                || term.match_expressions.iter().any(|requirement| requirement.key == HOSTNAME)
        })
    }
}

/// A constraint that decides whether a new node would help, and that we do not model.
pub fn unmodelled(spec: &PodSpec) -> Option<&'static str> {
    let aversions = &spec.affinity.pod_anti_affinity.required;
    let mut namespace_selectors = aversions.iter().filter_map(|term| term.namespace_selector.as_ref());
    let mut spreads = spec.topology_spread_constraints.iter();
    let constraints = [
        ("required pod affinity", !spec.affinity.pod_affinity.required.is_empty()),
        ("pod anti-affinity wider than one host", aversions.iter().any(|term| term.topology_key != HOSTNAME)),
        (
            "pod anti-affinity that selects namespaces by label",
            namespace_selectors.any(|selector| selector.match_labels.len() + selector.match_expressions.len() > 0),
        ),
        ("topology spread with DoNotSchedule", spreads.any(|spread| spread.when_unsatisfiable == "DoNotSchedule")),
        ("resource claims", !spec.resource_claims.is_empty()),
    ];
    constraints.into_iter().find_map(|(what, is_present)| is_present.then_some(what))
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

impl Aversion {
    fn new(term: PodTerm, namespace: &Name) -> Option<Self> {
        let selector = term.label_selector.filter(|_| term.topology_key == HOSTNAME)?.into_requirements();
        let namespaces = if term.namespaces.is_empty() { vec![namespace.clone()] } else { term.namespaces };
        Some(Self { selector, namespaces: term.namespace_selector.is_none().then_some(namespaces) })
    }

    /// Every pod that it covers has all of these.
    pub fn labels(&self) -> impl Iterator<Item = (&str, &str)> {
        self.selector.iter().filter_map(Requirement::label)
    }

    pub fn covers(&self, pod: &Pod) -> bool {
        self.namespaces.as_ref().is_none_or(|namespaces| namespaces.contains(&pod.model.namespace))
            && self.selector.iter().all(|requirement| requirement.accepts(pod.label(&requirement.key)))
    }
}
