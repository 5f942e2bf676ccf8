//! The waiting pods of an all-or-nothing Job, as one job of several nodes.

use nodetide_planner::{Job, Name, Resources, Shape};
use nodetide_pool::ClusterNodeState;

use super::classes::Class;
use super::hosts::Host;
use super::objects::Gang;
use super::offers::Offers;

/// Fewer, larger nodes are worth this much more: they leave room under `max_nodes`.
const LARGER_NODES_PREMIUM: f64 = 1.1;

/// What a gang is judged against.
pub struct Pool<'a> {
    pub hosts: &'a [Host<'a>],
    pub offers: &'a Offers,
    pub capacities: &'a [Resources],
}

/// The id in the queue of the Job `NAMESPACE/NAME`.
pub fn queue_id(id: &str) -> Name {
    id.replacen('/', "/job/", 1).into()
}

/// `waiting` are alike, being of one template, and `placed` more have nodes already.
pub fn rows(id: &str, gang: &Gang, waiting: Vec<Job>, placed: u32, class: &Class<'_>, pool: &Pool<'_>) -> Vec<Job> {
    let (count, first) = (waiting.len() as u32, Job { id: queue_id(id), ..waiting[0].clone() });
    let need = waiting.iter().fold(Resources::NONE, |most, job| most.max(job.shape.need));
    if count + placed < gang.pods && !gang.has_run {
        let why = format!(
            "it is all-or-nothing, and only {} of its {} pods are ready to be placed",
            count + placed,
            gang.pods
        );
        return vec![Job { held: Some(why.into()), ..first }];
    }
    let slots = |room: Resources| room.slots(need).min(if first.shape.apart { 1 } else { count + placed });
    // The scheduler fills such gaps within moments. Counting on that keeps the rows steady while it does.
    let in_use = pool.hosts.iter().filter(|host| host.jobs > 0 && host.state() == ClusterNodeState::Open);
    let gaps = in_use.filter(|host| !class.is_refused_by(host, pool.offers)).map(|host| slots(host.free));
    let homeless = gaps.fold(count, u32::saturating_sub);
    let Some(per_node) = pods_per_node(count + placed, class, pool, slots).filter(|_| homeless > 0) else {
        return waiting;
    };
    let parts = [(per_node, homeless / per_node), (homeless % per_node, 1)];
    // The gaps are spoken for, and the planner must not count on them again.
    let shape = Shape { exclusive: homeless < count, ..first.shape.clone() };
    let row = |(pods, nodes)| Job { shape: Shape { need: need * pods, nodes, ..shape.clone() }, ..first.clone() };
    parts.into_iter().filter(|&(pods, nodes)| pods > 0 && nodes > 0).map(row).collect()
}

/// The parts of a job get distinct nodes, so each part is as many pods as a well-priced size holds.
fn pods_per_node(pods: u32, class: &Class<'_>, pool: &Pool<'_>, slots: impl Fn(Resources) -> u32) -> Option<u32> {
    let choices = class.sizes().iter().map(|&size| (slots(pool.capacities[size]), pool.offers.get(size).size.price));
    let costs: Vec<(u32, f64)> = choices
        .filter(|&(slots, _)| slots > 0)
        .map(|(slots, price)| (slots, price.as_f64() * f64::from(pods.div_ceil(slots))))
        .collect();
    let least = costs.iter().map(|&(_, cost)| cost).fold(f64::INFINITY, f64::min);
    costs.iter().filter(|&&(_, cost)| cost <= least * LARGER_NODES_PREMIUM).map(|&(slots, _)| slots).max()
}
