//! The queue, the nodes and the sizes' capacities, worked out together from the objects.

mod claims;
mod classes;
mod demand;
mod gangs;
mod hosts;
mod offer;
mod offers;
mod parts;
mod services;
mod topology;

use std::sync::Arc;

use jiff::Timestamp;
use nodetide_planner::{Name, Queue, Resources, Running, Size};
use nodetide_pool::ClusterNode;
use rustc_hash::FxHashSet;

use super::objects::node::{DaemonSet, Node};
use super::objects::pod::{Place, Pod};
use super::objects::{ById, Context};
use crate::time;
pub use claims::Claims;
use classes::Classes;
use demand::DemandReader;
pub use demand::{Admission, Admitted};
pub use gangs::GangObjects;
use gangs::{GangHistory, Gangs};
use hosts::{AdmittedNeeds, Host, NodeHistory};
use offers::Offers;
use services::{Elsewhere, Services};

pub struct Objects<'a> {
    pub pods: &'a ById<Pod>,
    pub nodes: &'a ById<Node>,
    pub daemons: &'a ById<DaemonSet>,
    pub claims: Claims<'a>,
    pub gangs: GangObjects<'a>,
}

/// Each `Arc` is replaced only when what it holds differs.
#[derive(Default)]
pub struct View {
    pub queue: Arc<Queue>,
    pub nodes: Arc<Vec<ClusterNode>>,
    pub capacities: Option<Arc<[Resources]>>,
    /// What each node that is starting still lacks.
    pub starting: ById<String>,
    pub admissions: Vec<Admission>,
    pub services: Services,
    pub gang_history: GangHistory,
    pub offers: Offers,
    has_terminating_pods: bool,
    node_history: NodeHistory,
    admitted_needs: AdmittedNeeds,
}

impl View {
    pub fn set_sizes(&mut self, sizes: &[Size], zones: &[Vec<Name>], context: &Context) {
        self.offers.set_sizes(sizes, zones, context);
        self.capacities = None;
    }

    /// It can go out of date though no object changes.
    pub fn has_deadline(&self) -> bool {
        self.has_terminating_pods || self.gang_history.has_deadline() || self.services.has_deadline()
    }

    pub fn update(&mut self, objects: &Objects<'_>, context: &Context) {
        let (Objects { pods, claims, .. }, sizing) = (objects, &context.sizing);
        let mut hosts = hosts::gather(objects.nodes, pods, claims, &self.offers, sizing);
        self.node_history.review(&mut hosts);
        hosts::learn(&hosts, &mut self.offers);
        let daemons = self.admitted_needs.apply(objects.daemons, &hosts);
        hosts.iter_mut().for_each(|host| host.count_free(&daemons, claims, &self.offers));

        let (demand, classes, capacities) = loop {
            let (capacities, mut classes) = (self.offers.capacities(&daemons), Classes::new(&hosts));
            let gangs = Gangs::new(&objects.gangs, &mut self.gang_history, pods);
            let offers = &mut self.offers;
            let reader = DemandReader {
                hosts: &hosts,
                claims,
                classes: &mut classes,
                gangs,
                offers,
                capacities: &capacities,
                sizing,
            };
            let demand = reader.read(pods);
            if !demand.is_outdated {
                break (demand, classes, capacities);
            }
        };
        self.services.review(&mut hosts, Elsewhere { claims, offers: &mut self.offers, capacities: &capacities });

        replace_if_changed(&mut self.queue, Queue { waiting: demand.waiting, running: running(&hosts, objects) });
        self.has_terminating_pods = pods.values().any(Pod::is_terminating);
        let now = time(Timestamp::now());
        let nodes = hosts.iter().map(|host| host.listed(classes.features_of(host, &self.offers), now));
        replace_if_changed(&mut self.nodes, nodes.collect());
        let starting = hosts.into_iter().filter(|host| host.is_starting);
        self.starting = starting.filter_map(|host| Some((host.node.name.clone(), host.shortcoming?))).collect();
        (self.capacities, self.admissions) = (Some(capacities), demand.admissions);
    }
}

/// The work that keeps our nodes.
fn running(hosts: &[Host<'_>], objects: &Objects<'_>) -> Vec<Arc<Running>> {
    let ours: FxHashSet<&Name> =
        hosts.iter().filter(|host| host.node.is_ours && !host.is_vacatable).map(|host| &host.node.name).collect();
    let running = objects.pods.values().filter_map(|pod| match &pod.place {
        Place::Bound { node, running: Some(running), .. } if ours.contains(node) => {
            let (mut running, need) = (running.clone(), objects.claims.need_of(pod));
            if need != running.job.shape.need {
                Arc::make_mut(&mut running).job.shape.need = need;
            }
            Some(running)
        }
        _ => None,
    });
    running.collect()
}

fn replace_if_changed<T: PartialEq>(shared: &mut Arc<T>, fresh: T) {
    if **shared != fresh {
        *shared = Arc::new(fresh);
    }
}
