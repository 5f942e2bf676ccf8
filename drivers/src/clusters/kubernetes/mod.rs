//! Kubernetes, through its API server.
//!
//! A `mirror` of each source keeps `objects` current, and `view` turns them into the queue and the nodes. The `store`
//! holds both. `steering` changes nodes, `admission` lets waiting work go, and `events` tells people why.

mod admission;
mod api;
mod events;
#[cfg(test)]
#[path = "../../../fuzz/kubernetes.rs"]
mod fuzz;
mod labels;
mod mirror;
mod objects;
mod quantity;
mod settings;
mod sources;
mod steering;
mod store;
#[cfg(test)]
mod tests;
mod view;
mod wire;

use std::cell::OnceCell;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use nodetide_planner::{Name, NodeReason, Order, Queue, Resources, Rules, Size};
use nodetide_pool::{
    Changes, Cluster, ClusterNode, ClusterNodeState, DriverResult, NodeState, Opening, Signal, Snapshot,
};
use serde::de::IgnoredAny;
use tokio::time::{MissedTickBehavior, interval};

pub use api::lease::{Lease, Standing, Tenure};
use api::{Failure, lease, rights};
use events::{Events, NodeFinder};
use objects::node::Cordon;
pub use settings::{KubernetesSettings, marks_as_features};
use steering::Steering;
use store::Store;

/// How often the daemon's decisions are passed on to the cluster.
const ROUND: Duration = Duration::from_secs(1);

/// Use it within a `LocalSet`. It connects when it is first asked something.
pub struct KubernetesCluster {
    store: Store,
    tenure: OnceCell<Tenure>,
}

impl KubernetesCluster {
    /// The sizes have been through [`KubernetesSettings::add_labels_and_taints`]. `zones` are those of each cloud.
    pub fn new(settings: KubernetesSettings, owner: &str, sizes: &[Size], zones: &[Vec<Name>]) -> Self {
        let cluster = Self { store: Store::new(settings, owner), tenure: OnceCell::new() };
        cluster.set_sizes(sizes, zones);
        cluster
    }

    fn set_sizes(&self, sizes: &[Size], zones: &[Vec<Name>]) {
        self.store.view.borrow_mut().set_sizes(sizes, zones, &self.store.link.context);
        self.store.mark_changed();
    }

    /// From now on it changes no node or pod without the Lease.
    pub fn fence(&self, tenure: Tenure) {
        self.tenure.get_or_init(|| tenure);
    }

    /// A guarded node is cordoned too, but is meant to stay.
    fn note_retiring(&self, snapshot: &Snapshot) {
        let listed = self.store.nodes.items();
        let finder = NodeFinder::new(&listed);
        let draining = snapshot.nodes.iter().filter(|node| node.state == NodeState::Draining);
        let retiring =
            draining.filter(|node| !matches!(node.reason, NodeReason::Guarded { .. } | NodeReason::GuardedForBudget));
        let retiring = retiring.filter_map(|node| Some(finder.find(node)?.name.clone())).collect();
        let services = &mut self.store.view.borrow_mut().services;
        if services.retiring != retiring {
            services.retiring = retiring;
            self.store.mark_changed();
        }
    }

    /// The Nodes whose instances are destroyed without a release, on which a pod could land until they have gone: those
    /// that are down and empty, and those that an operator has ordered destroyed.
    fn destroyed_unreleased(&self, snapshot: &Snapshot) -> Vec<Name> {
        let (nodes, view) = (self.store.nodes.items(), self.store.view.borrow());
        let finder = NodeFinder::new(&nodes);
        let is_down_and_empty = |name: &Name| {
            let listed = view.nodes.binary_search_by(|node| node.name.cmp(name)).map(|place| &view.nodes[place]);
            listed.is_ok_and(|node| node.state == ClusterNodeState::Down && node.jobs == 0)
        };
        let destroying = snapshot.nodes.iter().filter(|node| node.state == NodeState::Destroying);
        let found = destroying.filter_map(|node| Some((node.order, &finder.find(node)?.name)));
        found
            .filter(|(order, name)| *order == Some(Order::Destroy) || is_down_and_empty(name))
            .map(|(_, name)| name.clone())
            .collect()
    }

    async fn act<T>(&self, action: impl Future<Output = Result<T, Failure>>) -> DriverResult<T> {
        let action = async { Ok(action.await?) };
        match self.tenure.get() {
            Some(tenure) => tenure.guard(action).await,
            None => action.await,
        }
    }
}

/// Of a run of failures, only the first is logged.
async fn every_round(latest: &dyn Fn() -> Arc<Snapshot>, mut step: impl AsyncFnMut(&Snapshot) -> DriverResult<()>) {
    let (mut rounds, mut is_failing) = (interval(ROUND), false);
    rounds.set_missed_tick_behavior(MissedTickBehavior::Delay);
    loop {
        rounds.tick().await;
        let snapshot = latest();
        let error = step(&snapshot).await.err();
        if let Some(error) = error.as_ref().filter(|_| !is_failing) {
            tracing::warn!("{error}");
        }
        is_failing = error.is_some();
    }
}

#[async_trait(?Send)]
impl Cluster for KubernetesCluster {
    async fn identity(&self) -> DriverResult<Name> {
        let namespace: wire::Object<IgnoredAny, IgnoredAny> =
            self.store.link.api.get("/api/v1/namespaces/kube-system").await?;
        Ok(namespace.metadata.uid)
    }

    async fn check(&self, _max_nodes: u32) -> DriverResult<Vec<String>> {
        let (api, context) = (&self.store.link.api, &self.store.link.context);
        Ok(rights::missing(api, &lease::name_for(&context.owner), context.settings.scheduling_gate.is_some()).await?)
    }

    /// Acts on what the daemon has decided, for as long as it is polled: admits work that has room, deletes the
    /// Nodes of instances that are being destroyed, and posts events.
    async fn follow(&self, latest: &dyn Fn() -> Arc<Snapshot>) {
        let admit = async |snapshot: &Snapshot| {
            self.note_retiring(snapshot);
            let withdrawn = self.act(Steering(&self.store).forget(&self.destroyed_unreleased(snapshot))).await;
            self.act(admission::admit(&self.store, &snapshot.quote)).await.and(withdrawn)
        };
        let mut events = Events::new(&self.store);
        let post = async |snapshot: &Snapshot| match self.store.link.context.settings.events {
            true => Ok(events.post_news(snapshot).await?),
            false => Ok(()),
        };
        tokio::join!(every_round(latest, admit), every_round(latest, post));
    }

    fn set_rules(&self, rules: &Rules) {
        self.set_sizes(&rules.sizes, &rules.zones());
    }

    async fn queue(&self) -> DriverResult<Arc<Queue>> {
        Ok(self.store.current_view().await?.queue.clone())
    }

    async fn nodes(&self) -> DriverResult<Arc<Vec<ClusterNode>>> {
        Ok(self.store.current_view().await?.nodes.clone())
    }

    async fn open(&self, nodes: &[Opening]) -> DriverResult<()> {
        self.act(Steering(&self.store).turn_cordons(nodes.iter().map(|node| &node.name), &Cordon::Ours)).await
    }

    async fn drain(&self, names: &[Name]) -> DriverResult<()> {
        self.act(Steering(&self.store).turn_cordons(names.iter(), &Cordon::None)).await
    }

    async fn release(&self, names: &[Name]) -> DriverResult<Vec<Name>> {
        self.act(Steering(&self.store).release(names)).await
    }

    async fn forget(&self, names: &[Name], _lost: bool) -> DriverResult<()> {
        self.act(Steering(&self.store).forget(names)).await
    }

    async fn evict(&self, names: &[Name]) -> DriverResult<()> {
        self.store.pods.reaches(0).await?;
        self.act(Steering(&self.store).evict(names)).await
    }

    fn capacities(&self) -> Option<Arc<[Resources]>> {
        self.store.view.borrow().capacities.clone()
    }

    fn learnt(&self) -> Option<String> {
        serde_json::to_string(&self.store.view.borrow().offers.learnt()).ok()
    }

    fn recall(&self, learnt: &str) {
        self.store.view.borrow_mut().offers.recall(serde_json::from_str(learnt).unwrap_or_default());
        self.store.mark_changed();
    }

    /// A call is several requests.
    fn timeout(&self) -> Duration {
        self.store.link.context.settings.timeout.saturating_mul(2)
    }

    fn changes(&self) -> Changes {
        Changes::Watched(Signal::new(self.store.link.changes.subscribe(), async |changes| {
            changes.changed().await.is_ok()
        }))
    }
}
