//! Every change that we make to nodes and pods.

use std::time::Duration;

use futures_util::{StreamExt, stream};
use http::Method;
use nodetide_planner::Name;
use rustc_hash::FxHashSet;
use serde::de::IgnoredAny;
use serde_json::json;
use tokio::time::{Instant, sleep_until};

use super::Shared;
use super::api::{CONFLICT, Failure, MANAGER, NOT_FOUND, TOO_MANY_REQUESTS, unless};
use super::objects::{ById, Cordon, Kind, Node, Place, Pod, Role, Wire};

const CONCURRENT_REQUESTS: usize = 16;
/// A cordon is no lock: a scheduler that has not yet heard of it still binds pods. This is its time to hear.
const SETTLING: Duration = Duration::from_secs(1);
/// For more nodes than this, one listing of all pods is cheaper than one for each.
const MOST_SINGLE_LISTINGS: usize = 8;
/// The kubelet writes to its Node too.
const ATTEMPTS_ON_CONFLICT: u32 = 4;

/// Tries every item, whatever becomes of the others.
async fn each<Item, T, Outcome: Future<Output = Result<T, Failure>>>(
    items: impl IntoIterator<Item = Item>,
    call: impl FnMut(Item) -> Outcome,
) -> Result<Vec<T>, Failure> {
    stream::iter(items).map(call).buffered(CONCURRENT_REQUESTS).collect::<Vec<_>>().await.into_iter().collect()
}

fn node_path(name: &str) -> String {
    format!("{}/{name}", Node::PATH)
}

impl Shared {
    /// Changes those nodes whose cordon is `from`, and returns once listings show it.
    pub(super) async fn turn_cordons(&self, names: impl Iterator<Item = &Name>, from: Cordon) -> Result<(), Failure> {
        let versions = each(names, |name| self.turn_cordon(name, from)).await?;
        self.nodes.reaches(versions.iter().filter_map(|version| version.parse().ok()).max().unwrap_or(0)).await
    }

    /// Returns the node's version. The write is conditional, so a person's cordon is never taken over or lifted.
    async fn turn_cordon(&self, name: &Name, from: Cordon) -> Result<Name, Failure> {
        let path = format!("{}?fieldManager={MANAGER}", node_path(name));
        let closed = (from == Cordon::None).then_some(true);
        let mut attempts = 0;
        loop {
            let Some((node, version)) = self.read_node(name).await? else { return Ok(Name::default()) };
            if node.cordon != from {
                return Ok(version);
            }
            let patch = json!({
                "metadata": { "resourceVersion": version, "annotations": { "nodetide/cordoned": closed.map(|_| "true") } },
                "spec": { "unschedulable": closed },
            });
            attempts += 1;
            let retried: &[u16] = if attempts < ATTEMPTS_ON_CONFLICT { &[CONFLICT, NOT_FOUND] } else { &[] };
            if let Some(node) = unless(retried, self.api.call::<Wire<Node>>(Method::PATCH, &path, Some(patch)).await)? {
                return Ok(node.metadata.resource_version);
            }
        }
    }

    async fn read_node(&self, name: &Name) -> Result<Option<(Node, Name)>, Failure> {
        let node: Option<Wire<Node>> = unless(&[NOT_FOUND], self.api.get(&node_path(name)).await)?;
        Ok(node.and_then(|node| {
            let version = node.metadata.resource_version.clone();
            Some((Node::digest(node, &self.context)?, version))
        }))
    }

    /// Those that are closed and empty by the API server's own word, not by our copy.
    pub(super) async fn release(&self, names: &[Name]) -> Result<Vec<Name>, Failure> {
        let settled = Instant::now() + SETTLING;
        let closed = self.closed_among(names).await?;
        sleep_until(settled).await;
        let filters: Vec<String> = match closed.len() {
            ..=MOST_SINGLE_LISTINGS => closed.iter().map(|name| format!(",spec.nodeName%3D{name}")).collect(),
            _ => vec![",spec.nodeName!%3D".to_owned()],
        };
        let listings = each(&filters, |filter| self.api.list::<Pod>(filter, &self.context)).await?;
        let pods = listings.iter().flat_map(|(pods, _)| pods.values());
        let busy: FxHashSet<&Name> = pods.filter(|pod| pod.is_work()).filter_map(Pod::node).collect();
        let empty: Vec<Name> = closed.into_iter().filter(|name| !busy.contains(name)).collect();
        self.closed_among(&empty).await
    }

    /// A fault's taint closes a node as a cordon does.
    async fn closed_among(&self, names: &[Name]) -> Result<Vec<Name>, Failure> {
        let is_closed = |node: &Node| node.cordon == Cordon::Ours || (node.cordon == Cordon::None && node.is_faulty());
        let nodes = names.iter().zip(each(names, |name| self.read_node(name)).await?);
        let closed = nodes.filter(|(_, node)| node.as_ref().is_none_or(|(node, _)| is_closed(node)));
        Ok(closed.map(|(name, _)| name.clone()).collect())
    }

    /// Kubernetes would collect the stranded pods itself, but a minute later. One that a budget protects is left to it.
    pub(super) async fn forget(&self, names: &[Name]) -> Result<(), Failure> {
        let delete = async |name: &Name| {
            unless(&[NOT_FOUND], self.api.call::<IgnoredAny>(Method::DELETE, &node_path(name), None).await)
        };
        each(names, delete).await?;
        let stranded = bound_to(&self.pods.items(), names, |pod| pod.model.role != Role::Mirror);
        each(&stranded, async |pod| unless(&[TOO_MANY_REQUESTS], self.evict_pod(pod, Some(0)).await)).await.map(drop)
    }

    pub(super) async fn evict(&self, names: &[Name]) -> Result<(), Failure> {
        let work = bound_to(&self.pods.items(), names, Pod::is_work);
        each(&work, |pod| self.evict_pod(pod, None)).await.map(drop)
    }

    /// Unlike a deletion, an eviction obeys disruption budgets, and tells a Job that the pod was not at fault.
    async fn evict_pod(&self, (id, uid): &(Name, Name), grace_seconds: Option<u32>) -> Result<(), Failure> {
        let (namespace, name) = id.split_once('/').unwrap_or_default();
        let eviction = json!({
            "apiVersion": "policy/v1",
            "kind": "Eviction",
            "metadata": { "name": name },
            "deleteOptions": { "preconditions": { "uid": uid }, "gracePeriodSeconds": grace_seconds },
        });
        let path = format!("/api/v1/namespaces/{namespace}/pods/{name}/eviction");
        unless(&[NOT_FOUND, CONFLICT], self.api.call::<IgnoredAny>(Method::POST, &path, Some(eviction)).await).map(drop)
    }
}

/// Ids and UIDs.
fn bound_to(pods: &ById<Pod>, nodes: &[Name], is_wanted: impl Fn(&Pod) -> bool) -> Vec<(Name, Name)> {
    let nodes: FxHashSet<&Name> = nodes.iter().collect();
    let is_there = |pod: &Pod| matches!(&pod.place, Place::Bound { node, .. } if nodes.contains(node));
    let pods = pods.iter().filter(|(_, pod)| is_there(pod) && is_wanted(pod));
    pods.map(|(id, pod)| (id.clone(), Name::from(&*pod.uid))).collect()
}
