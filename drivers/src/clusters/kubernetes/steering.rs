//! The changes that we make to nodes, and to the pods on those that go.

use std::time::Duration;

use futures_util::{StreamExt, stream};
use http::Method;
use nodetide_planner::Name;
use rustc_hash::{FxHashMap, FxHashSet};
use serde::de::IgnoredAny;
use serde_json::json;
use tokio::time::{Instant, sleep_until, timeout};

use super::api::failure::{CONFLICT, FORBIDDEN, INTERNAL_ERROR, NOT_FOUND, TOO_MANY_REQUESTS, unless};
use super::api::{Failure, MANAGER};
use super::objects::node::{Cordon, Node};
use super::objects::pod::{Place, Pod, Role};
use super::objects::{ById, Kind};
use super::sources::{NODES, PODS};
use super::store::Store;

const CONCURRENT_REQUESTS: usize = 16;
/// A cordon is no lock: a scheduler that has not yet heard of it still binds pods. This is its time to hear.
const SETTLING: Duration = Duration::from_secs(1);
/// For more nodes than this, one listing of all pods is cheaper than one for each.
const MOST_SINGLE_LISTINGS: usize = 8;
/// The kubelet writes to its Node too.
const ATTEMPTS_ON_CONFLICT: u32 = 4;
/// How an eviction is refused: by a disruption budget, for having two of them, or in a namespace that is being deleted.
const EVICTION_REFUSALS: [u16; 3] = [TOO_MANY_REQUESTS, INTERNAL_ERROR, FORBIDDEN];

/// A pod's id and UID.
type PodRef = (Name, Name);

#[derive(Clone, Copy, PartialEq)]
enum Eviction {
    DryRun,
    Graceful,
    /// Its node has gone.
    Immediate,
}

/// Tries every item, whatever becomes of the others.
pub async fn each<Item, T, Outcome: Future<Output = Result<T, Failure>>>(
    items: impl IntoIterator<Item = Item>,
    call: impl FnMut(Item) -> Outcome,
) -> Result<Vec<T>, Failure> {
    stream::iter(items).map(call).buffered(CONCURRENT_REQUESTS).collect::<Vec<_>>().await.into_iter().collect()
}

pub struct Steering<'a>(pub &'a Store);

impl Steering<'_> {
    /// Changes those nodes whose cordon is `from`, and returns once listings show it.
    pub async fn turn_cordons(&self, names: impl Iterator<Item = &Name>, from: &Cordon) -> Result<(), Failure> {
        let versions = each(names, |name| self.turn_cordon(name, from)).await?;
        self.0.nodes.reaches(versions.iter().filter_map(|version| version.parse().ok()).max().unwrap_or(0)).await
    }

    /// Returns the node's version. The write is conditional, so a person's cordon is never taken over or lifted.
    async fn turn_cordon(&self, name: &Name, from: &Cordon) -> Result<Name, Failure> {
        let path = format!("{}?fieldManager={MANAGER}", NODES.path_of(name));
        let closed = (*from == Cordon::None).then_some(true);
        let mut attempts = 0;
        loop {
            let Some((node, version)) = self.read_node(name).await? else { return Ok(Name::default()) };
            if node.cordon != *from {
                return Ok(version);
            }
            let patch = json!({
                "metadata": { "resourceVersion": version, "annotations": { "nodetide/cordoned": closed.map(|_| "true") } },
                "spec": { "unschedulable": closed },
            });
            attempts += 1;
            let retried: &[u16] = if attempts < ATTEMPTS_ON_CONFLICT { &[CONFLICT, NOT_FOUND] } else { &[] };
            let reply = self.0.link.api.call::<<Node as Kind>::Wire>(Method::PATCH, &path, Some(patch)).await;
            if let Some(node) = unless(retried, reply)? {
                return Ok(node.metadata.resource_version);
            }
        }
    }

    async fn read_node(&self, name: &Name) -> Result<Option<(Node, Name)>, Failure> {
        let node: Option<<Node as Kind>::Wire> = unless(&[NOT_FOUND], self.0.link.api.get(&NODES.path_of(name)).await)?;
        Ok(node.and_then(|node| {
            let version = node.metadata.resource_version.clone();
            Some((Node::digest(node, &self.0.link.context)?, version))
        }))
    }

    /// Takes out of the cluster those that are closed and have no work, by the API server's own word and not by our
    /// copy. Only a Node that is deleted keeps off the pods that tolerate every taint.
    pub async fn release(&self, names: &[Name]) -> Result<Vec<Name>, Failure> {
        let settled = Instant::now() + SETTLING;
        let nodes = names.iter().zip(each(names, |name| self.read_node(name)).await?);
        let closed: Vec<_> = nodes.filter(|(_, node)| node.as_ref().is_none_or(|(node, _)| node.is_closed())).collect();
        sleep_until(settled).await;
        let mut released = Vec::new();
        let work = self.read_work(closed.iter().map(|(name, _)| *name)).await?;
        let take_out = async |(name, node): &(&Name, Option<_>)| match (node, work.get(*name)) {
            // An earlier call took it out, and evicted what is still terminating.
            (None, pods) => Ok(pods.into_iter().flatten().all(|(_, pod)| pod.is_terminating())),
            (Some(_), Some(pods)) if !self.vacate(name, pods).await? => Ok(false),
            (Some(_), _) => self.delete_if_closed(name).await,
        };
        for ((name, _), is_out) in closed.iter().zip(each(&closed, take_out).await?) {
            released.extend(is_out.then(|| Name::clone(name)));
        }
        let evicted: Vec<PodRef> = released.iter().filter_map(|name| work.get(name)).flatten().map(reference).collect();
        self.await_shutdown(&evicted).await;
        self.evict_stranded(&released).await?;
        Ok(released)
    }

    /// By node.
    async fn read_work(
        &self,
        nodes: impl ExactSizeIterator<Item = &Name>,
    ) -> Result<FxHashMap<Name, Vec<(Name, Pod)>>, Failure> {
        let filters: Vec<String> = match nodes.len() {
            ..=MOST_SINGLE_LISTINGS => nodes.map(|name| format!(",spec.nodeName%3D{name}")).collect(),
            _ => vec![",spec.nodeName!%3D".to_owned()],
        };
        let listings = each(&filters, |filter| self.0.link.list::<Pod>(PODS, filter)).await?;
        let mut work: FxHashMap<Name, Vec<_>> = FxHashMap::default();
        for (id, pod) in listings.into_iter().flat_map(|(pods, _)| pods).filter(|(_, pod)| pod.is_work()) {
            work.entry(pod.node().cloned().unwrap_or_default()).or_default().push((id, pod));
        }
        Ok(work)
    }

    /// Evicts a node's work if it is all services that may go, and returns whether it has.
    async fn vacate(&self, node: &Name, work: &[(Name, Pod)]) -> Result<bool, Failure> {
        let may_go = |pod: &Pod| matches!(pod.template.role, Role::Service(_)) && !pod.is_terminating();
        if !work.iter().all(|(_, pod)| may_go(pod)) || !self.0.view.borrow().services.vacatable.contains(node) {
            return Ok(false);
        }
        let pods: Vec<PodRef> = work.iter().map(reference).collect();
        // No pod is evicted for nothing because another's budget refuses.
        for eviction in [Eviction::DryRun, Eviction::Graceful] {
            if unless(&EVICTION_REFUSALS, each(&pods, |pod| self.evict_pod(pod, eviction)).await)?.is_none() {
                tracing::info!(%node, "the eviction of a service pod was refused, so its node stays for now");
                self.0.view.borrow_mut().services.note_refusal(node);
                self.0.mark_changed();
                return Ok(false);
            }
        }
        work.iter().for_each(|(_, pod)| self.0.view.borrow_mut().services.note_eviction(pod));
        Ok(true)
    }

    async fn delete_if_closed(&self, name: &Name) -> Result<bool, Failure> {
        for _ in 0..ATTEMPTS_ON_CONFLICT {
            let Some((node, version)) = self.read_node(name).await? else { return Ok(true) };
            if !node.is_closed() {
                break;
            }
            let options = json!({ "preconditions": { "resourceVersion": version } });
            let reply = self.0.link.api.call::<IgnoredAny>(Method::DELETE, &NODES.path_of(name), Some(options)).await;
            if unless(&[CONFLICT, NOT_FOUND], reply)?.is_some() {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Gives evicted pods as long as a request may take, which by default is the usual grace period.
    async fn await_shutdown(&self, pods: &[PodRef]) {
        let is_there = |(id, uid): &PodRef| self.0.pods.items().get(id).is_some_and(|pod| *pod.uid == **uid);
        let mut changes = self.0.link.changes.subscribe();
        _ = timeout(self.0.link.context.settings.timeout, changes.wait_for(|()| !pods.iter().any(is_there))).await;
    }

    pub async fn forget(&self, names: &[Name]) -> Result<(), Failure> {
        let delete = async |name: &Name| {
            unless(&[NOT_FOUND], self.0.link.api.call::<IgnoredAny>(Method::DELETE, &NODES.path_of(name), None).await)
        };
        each(names, delete).await?;
        self.evict_stranded(names).await
    }

    /// Kubernetes would collect the pods of a deleted Node itself, but a minute later. One that it refuses to evict is
    /// left to that.
    async fn evict_stranded(&self, nodes: &[Name]) -> Result<(), Failure> {
        if nodes.is_empty() {
            return Ok(());
        }
        let stranded = bound_to(&self.0.pods.items(), nodes, |pod| pod.template.role != Role::Mirror);
        each(&stranded, async |pod| unless(&EVICTION_REFUSALS, self.evict_pod(pod, Eviction::Immediate).await))
            .await
            .map(drop)
    }

    pub async fn evict(&self, names: &[Name]) -> Result<(), Failure> {
        // Services go when the node is released, since their replacements could land on it until then.
        let batch = bound_to(&self.0.pods.items(), names, |pod| pod.template.role == Role::Batch);
        each(&batch, |pod| self.evict_pod(pod, Eviction::Graceful)).await.map(drop)
    }

    /// Unlike a deletion, an eviction obeys disruption budgets, and tells a Job that the pod was not at fault.
    async fn evict_pod(&self, (id, uid): &PodRef, eviction: Eviction) -> Result<(), Failure> {
        let body = json!({
            "apiVersion": "policy/v1",
            "kind": "Eviction",
            "metadata": { "name": id.rsplit('/').next() },
            "deleteOptions": {
                "preconditions": { "uid": uid },
                "gracePeriodSeconds": (eviction == Eviction::Immediate).then_some(0),
                "dryRun": (eviction == Eviction::DryRun).then_some(["All"]),
            },
        });
        let path = format!("{}/eviction", PODS.path_of(id));
        unless(&[NOT_FOUND, CONFLICT], self.0.link.api.call::<IgnoredAny>(Method::POST, &path, Some(body)).await)
            .map(drop)
    }
}

fn reference((id, pod): &(Name, Pod)) -> PodRef {
    (id.clone(), Name::from(&*pod.uid))
}

fn bound_to(pods: &ById<Pod>, nodes: &[Name], is_wanted: impl Fn(&Pod) -> bool) -> Vec<PodRef> {
    let nodes: FxHashSet<&Name> = nodes.iter().collect();
    let is_there = |pod: &Pod| matches!(&pod.place, Place::Bound { node, .. } if nodes.contains(node));
    let pods = pods.iter().filter(|(_, pod)| is_there(pod) && is_wanted(pod));
    pods.map(|(id, pod)| (id.clone(), Name::from(&*pod.uid))).collect()
}
