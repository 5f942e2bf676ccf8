//! The waiting pods of a gang, as the parts of one job of several nodes.

use std::rc::Rc;

use nodetide_planner::{Job, Name, Resources, Shape};
use nodetide_pool::ClusterNodeState;
use rustc_hash::FxHashMap;

use super::classes::Class;
use super::hosts::Host;
use super::offers::Offers;

/// Fewer, larger nodes are worth this much more: they leave room under `max_nodes`.
const LARGER_NODES_PREMIUM: f64 = 1.1;

/// Members of a gang that are alike.
struct Group<'g, 'a> {
    example: &'g Job,
    class: &'g Class<'a>,
    count: u32,
}

pub struct Packer<'a, 'v> {
    offers: &'v Offers,
    capacities: &'v [Resources],
    /// The open nodes that are in use, each with the room that no earlier gang counts on.
    gaps: Vec<(&'v Host<'a>, Resources)>,
}

impl<'a, 'v> Packer<'a, 'v> {
    pub fn new(hosts: &'v [Host<'a>], offers: &'v Offers, capacities: &'v [Resources]) -> Self {
        let in_use = hosts.iter().filter(|host| host.jobs > 0 && host.state() == ClusterNodeState::Open);
        Self { offers, capacities, gaps: in_use.map(|host| (host, host.free)).collect() }
    }

    /// `placed` are the needs of the members that have nodes. `None` if the members are better left as they are: they
    /// fit on nodes in use, or they must go to different zones, while a job's nodes are bought in one.
    pub fn parts(&mut self, id: &Name, members: &[(Job, Rc<Class<'a>>)], placed: &[Resources]) -> Option<Vec<Job>> {
        let groups = groups(members);
        if groups.len() > 1 && !self.share_a_zone(&groups) {
            return None;
        }
        let (mut parts, mut uses_gaps) = (Vec::new(), false);
        for Group { example, class, count } in groups {
            let Shape { need, apart, .. } = example.shape;
            let alike = count
                + placed.iter().filter(|placed| need.holds(**placed) && placed.millicpus == need.millicpus).count()
                    as u32;
            let slots = |room: Resources| room.slots(need).min(if apart { 1 } else { alike });
            // The scheduler fills such gaps within moments. Counting on that keeps the parts steady while it does.
            let mut homeless = count;
            for (host, free) in &mut self.gaps {
                let taken = slots(*free).min(homeless);
                if taken > 0 && !class.is_refused_by(host, self.offers) {
                    (*free, homeless) = (*free - need * taken, homeless - taken);
                }
            }
            uses_gaps |= homeless < count;
            let per_node = self.pods_per_node(alike, class, slots).unwrap_or(1);
            let shapes = [(per_node, homeless / per_node), (homeless % per_node, 1)]
                .into_iter()
                .filter(|&(pods, nodes)| pods > 0 && nodes > 0);
            let shapes = shapes.map(|(pods, nodes)| Shape { need: need * pods, nodes, ..example.shape.clone() });
            parts.extend(shapes.map(|shape| Job { id: id.clone(), shape, ..example.clone() }));
        }
        // The gaps are spoken for, and the planner must not count on them again.
        parts.iter_mut().for_each(|part| part.shape.exclusive = uses_gaps);
        Some(parts).filter(|parts| !parts.is_empty())
    }

    fn share_a_zone(&self, groups: &[Group<'_, 'a>]) -> bool {
        let choices = groups.iter().map(|group| group.class.zones(self.offers));
        let choices: Vec<_> = choices.filter(|choice| !choice.has_unknown && !choice.known.is_empty()).collect();
        let is_shared = |zone| choices.iter().all(|choice| choice.known.contains(zone));
        choices.first().is_none_or(|first| first.known.iter().any(is_shared))
    }

    /// The parts of a job get distinct nodes, so each part is as many pods as a well-priced size holds.
    fn pods_per_node(&self, pods: u32, class: &Class<'_>, slots: impl Fn(Resources) -> u32) -> Option<u32> {
        let choices =
            class.sizes().iter().map(|&size| (slots(self.capacities[size]), self.offers.get(size).size.price));
        let costs: Vec<(u32, f64)> = choices
            .filter(|&(slots, _)| slots > 0)
            .map(|(slots, price)| (slots, price.as_f64() * f64::from(pods.div_ceil(slots))))
            .collect();
        let least = costs.iter().map(|&(_, cost)| cost).fold(f64::INFINITY, f64::min);
        costs.iter().filter(|&&(_, cost)| cost <= least * LARGER_NODES_PREMIUM).map(|&(slots, _)| slots).max()
    }
}

fn groups<'g, 'a>(members: &'g [(Job, Rc<Class<'a>>)]) -> Vec<Group<'g, 'a>> {
    let (mut groups, mut places) = (Vec::new(), FxHashMap::default());
    for (job, class) in members {
        let place = *places.entry(&job.shape).or_insert_with(|| {
            groups.push(Group { example: job, class, count: 0 });
            groups.len() - 1
        });
        groups[place].count += 1;
    }
    groups
}
