//! The queue, the nodes and the sizes' capacities, worked out together from the objects.

use std::collections::BTreeMap;
use std::sync::Arc;

use nodetide_planner::{Job, Name, Queue, Resources, Size};
use nodetide_pool::ClusterNode;

use super::classes::Classes;
use super::gangs::{self, Pool};
use super::hosts::{self, Host, Past};
use super::objects::{ById, DaemonSet, Gang, Node, Place, Pod, Role};
use super::offers::Offers;

pub struct Objects<'a> {
    pub pods: &'a ById<Pod>,
    pub nodes: &'a ById<Node>,
    pub daemons: &'a ById<DaemonSet>,
    pub gangs: &'a ById<Gang>,
}

/// Each `Arc` is replaced only when what it holds differs.
pub struct View {
    pub queue: Arc<Queue>,
    pub nodes: Arc<Vec<ClusterNode>>,
    pub capacities: Option<Arc<[Resources]>>,
    /// What each node that is starting still lacks.
    pub starting: ById<String>,
    offers: Offers,
    past: Past,
}

#[derive(Default)]
struct Members<'a> {
    waiting: Vec<Job>,
    example: Option<&'a Pod>,
    placed: u32,
}

impl View {
    pub fn new(sizes: &[Size]) -> Self {
        Self {
            queue: Arc::default(),
            nodes: Arc::default(),
            capacities: None,
            starting: ById::new(),
            offers: Offers::new(sizes),
            past: Past::default(),
        }
    }

    /// Forgets what was learnt of the old ones.
    pub fn set_sizes(&mut self, sizes: &[Size]) {
        (self.offers, self.capacities) = (Offers::new(sizes), None);
    }

    pub fn update(&mut self, objects: &Objects<'_>, prefix: &str) {
        let mut hosts = hosts::gather(objects.nodes, objects.pods, &self.offers, prefix);
        self.past.review(&mut hosts);
        hosts::learn(&hosts, &mut self.offers);
        let daemons = hosts::daemons_as_they_run(objects.daemons, &hosts);
        let capacities = self.offers.capacities(&daemons);
        hosts.iter_mut().for_each(|host| host.count_free(&daemons, &self.offers));

        let mut classes = Classes::new(&hosts);
        let waiting = self.waiting(objects, &hosts, &mut classes, &capacities);
        let running = objects.pods.values().filter_map(|pod| match &pod.place {
            Place::Bound { running, .. } => running.clone(),
            Place::Waiting { .. } => None,
        });
        replace_if_changed(&mut self.queue, Queue { waiting, running: running.collect() });
        let nodes = hosts.iter().map(|host| host.listed(classes.features_of(host, &self.offers)));
        replace_if_changed(&mut self.nodes, nodes.collect());
        let starting = hosts.into_iter().filter(|host| host.is_starting);
        self.starting = starting.filter_map(|host| Some((host.node.profile.name.clone(), host.shortcoming?))).collect();
        self.capacities = Some(capacities);
    }

    /// Oldest first, with gangs ahead of other pods of their priority.
    fn waiting<'a>(
        &mut self,
        objects: &Objects<'a>,
        hosts: &[Host<'a>],
        classes: &mut Classes<'a>,
        capacities: &[Resources],
    ) -> Vec<Job> {
        let mut members: BTreeMap<&Name, Members<'a>> = BTreeMap::new();
        let mut pods = Vec::new();
        for (id, pod) in objects.pods {
            if let Some(gang) = pod.node().and_then(|_| gang_of(pod, objects.gangs)) {
                members.entry(gang).or_default().placed += 1;
            }
            if let Place::Waiting { created, .. } = pod.place {
                pods.push((created, id, pod));
            }
        }
        pods.sort_by_key(|(created, ..)| *created);

        let mut jobs = Vec::with_capacity(pods.len());
        for (_, id, pod) in pods {
            let mut job = pod.model.job(id.clone());
            if job.held.is_none() {
                let class = classes.of(pod, &mut self.offers);
                (job.shape, job.held) = (class.shape(pod), class.obstacle(pod.model.need, capacities));
            }
            match gang_of(pod, objects.gangs).filter(|_| job.held.is_none()) {
                Some(gang) => {
                    let members = members.entry(gang).or_default();
                    members.waiting.push(job);
                    members.example = Some(pod);
                }
                None => jobs.push(job),
            }
        }

        let rows = members.into_iter().filter_map(|(id, Members { waiting, example, placed })| {
            let class = classes.of(example?, &mut self.offers);
            let pool = Pool { hosts, offers: &self.offers, capacities };
            Some(gangs::rows(id, &objects.gangs[id], waiting, placed, class, &pool))
        });
        jobs.splice(..0, rows.flatten().collect::<Vec<_>>());
        jobs
    }
}

fn gang_of<'a>(pod: &Pod, gangs: &'a ById<Gang>) -> Option<&'a Name> {
    match &pod.model.role {
        Role::Work(Some(job)) if !gangs.is_empty() => {
            gangs.get_key_value(format!("{}/{job}", pod.model.namespace).as_str()).map(|(id, _)| id)
        }
        _ => None,
    }
}

fn replace_if_changed<T: PartialEq>(shared: &mut Arc<T>, fresh: T) {
    if **shared != fresh {
        *shared = Arc::new(fresh);
    }
}
