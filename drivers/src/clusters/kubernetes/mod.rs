//! Kubernetes, through its API server.
//!
//! A `mirror` of each kind keeps `objects` current. `view` turns them into listings, with `offers` for what sizes give,
//! `hosts` for what nodes have left, and `classes` and `gangs` for what pods ask. `steering` makes every change.

mod api;
mod aversions;
mod classes;
mod events;
#[cfg(test)]
#[path = "../../../fuzz/kubernetes.rs"]
mod fuzz;
mod gangs;
mod hosts;
mod interner;
mod labels;
mod lease;
mod mirror;
mod objects;
mod offers;
mod placement;
mod quantity;
mod rights;
mod settings;
mod sizing;
mod steering;
#[cfg(test)]
mod tests;
mod view;
mod wire;

use std::cell::{OnceCell, Ref, RefCell};
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use nodetide_actors::Snapshot;
use nodetide_planner::{Name, Queue, Resources, Size};
use nodetide_pool::{Changes, Cluster, ClusterNode, DriverResult, Opening, Signal};
use serde::de::IgnoredAny;
use tokio::sync::watch;
use tokio::task::{JoinHandle, spawn_local};

use api::{Api, Failure};
pub use lease::{Lease, Standing, Tenure};
use mirror::Mirror;
use objects::{Context, Cordon, DaemonSet, Gang, Node, Pod};
pub use settings::{KubernetesSettings, marks_as_features};
use view::{Objects, View};

/// Use it within a `LocalSet`. It connects when it is first asked something.
pub struct KubernetesCluster {
    shared: Rc<Shared>,
    tenure: OnceCell<Tenure>,
    watching: RefCell<Option<JoinHandle<()>>>,
    /// Marked changed while the view is out of date.
    unseen: RefCell<watch::Receiver<()>>,
}

struct Shared {
    api: Api,
    context: Context,
    changes: watch::Sender<()>,
    pods: Mirror<Pod>,
    nodes: Mirror<Node>,
    daemons: Mirror<DaemonSet>,
    gangs: Mirror<Gang>,
    view: RefCell<View>,
}

impl KubernetesCluster {
    /// The sizes have been through [`KubernetesSettings::mark`].
    pub fn new(settings: KubernetesSettings, owner: &str, sizes: &[Size]) -> Self {
        let (changes, unseen) = watch::channel(());
        let shared = Shared {
            api: Api::new(settings.clone()),
            context: Context::new(settings, owner),
            pods: Mirror::new(&changes),
            nodes: Mirror::new(&changes),
            daemons: Mirror::new(&changes),
            gangs: Mirror::new(&changes),
            view: RefCell::new(View::new(sizes)),
            changes,
        };
        Self {
            shared: Rc::new(shared),
            tenure: OnceCell::new(),
            watching: RefCell::new(None),
            unseen: RefCell::new(unseen),
        }
    }

    pub fn set_sizes(&self, sizes: &[Size]) {
        self.shared.view.borrow_mut().set_sizes(sizes);
        self.shared.changes.send_replace(());
    }

    /// What is wrong beyond what listings show.
    pub async fn check(&self, owner: &str) -> DriverResult<Vec<String>> {
        Ok(rights::missing(&self.shared.api, &lease::name_for(owner)).await?)
    }

    /// From now on it changes no node or pod without the Lease.
    pub fn fence(&self, tenure: Tenure) {
        self.tenure.get_or_init(|| tenure);
    }

    /// Posts the reasons in the snapshots as events, for as long as it is polled.
    pub async fn tell_reasons(&self, snapshots: watch::Receiver<Arc<Snapshot>>) {
        if self.shared.context.settings.events {
            self.shared.tell_reasons(snapshots).await;
        }
    }

    async fn act<T>(&self, action: impl Future<Output = Result<T, Failure>>) -> DriverResult<T> {
        let action = async { Ok(action.await?) };
        match self.tenure.get() {
            Some(tenure) => tenure.guard(action).await,
            None => action.await,
        }
    }

    /// Starts the watches, or starts them again after a panic.
    fn watch(&self) {
        let mut watching = self.watching.borrow_mut();
        if watching.as_ref().is_none_or(JoinHandle::is_finished) {
            let shared = self.shared.clone();
            let Shared { pods, nodes, daemons, gangs, .. } = &*self.shared;
            pods.distrust();
            nodes.distrust();
            daemons.distrust();
            gangs.distrust();
            *watching = Some(spawn_local(async move {
                let Shared { api, context, pods, nodes, daemons, gangs, .. } = &*shared;
                tokio::join!(
                    pods.follow(api, context),
                    nodes.follow(api, context),
                    daemons.follow(api, context),
                    gangs.follow(api, context)
                );
            }));
        }
    }

    async fn view(&self) -> DriverResult<Ref<'_, View>> {
        self.watch();
        let Shared { context, pods, nodes, daemons, gangs, view, .. } = &*self.shared;
        tokio::try_join!(pods.reaches(0), nodes.reaches(0), daemons.reaches(0), gangs.reaches(0))?;
        if self.unseen.borrow_mut().borrow_and_update().has_changed() {
            let objects = Objects {
                pods: &pods.items(),
                nodes: &nodes.items(),
                daemons: &daemons.items(),
                gangs: &gangs.items(),
            };
            view.borrow_mut().update(&objects, &context.prefix);
        }
        Ok(view.borrow())
    }
}

impl Drop for KubernetesCluster {
    fn drop(&mut self) {
        self.watching.take().inspect(JoinHandle::abort);
    }
}

#[async_trait(?Send)]
impl Cluster for KubernetesCluster {
    async fn identity(&self) -> DriverResult<Name> {
        let namespace: wire::Object<IgnoredAny, IgnoredAny> =
            self.shared.api.get("/api/v1/namespaces/kube-system").await?;
        Ok(namespace.metadata.uid)
    }

    async fn queue(&self) -> DriverResult<Arc<Queue>> {
        Ok(self.view().await?.queue.clone())
    }

    async fn nodes(&self) -> DriverResult<Arc<Vec<ClusterNode>>> {
        Ok(self.view().await?.nodes.clone())
    }

    async fn open(&self, nodes: &[Opening]) -> DriverResult<()> {
        self.act(self.shared.turn_cordons(nodes.iter().map(|node| &node.name), Cordon::Ours)).await
    }

    async fn drain(&self, names: &[Name]) -> DriverResult<()> {
        self.act(self.shared.turn_cordons(names.iter(), Cordon::None)).await
    }

    async fn release(&self, names: &[Name]) -> DriverResult<Vec<Name>> {
        self.act(self.shared.release(names)).await
    }

    async fn forget(&self, names: &[Name], _lost: bool) -> DriverResult<()> {
        self.act(self.shared.forget(names)).await
    }

    async fn evict(&self, names: &[Name]) -> DriverResult<()> {
        self.shared.pods.reaches(0).await?;
        self.act(self.shared.evict(names)).await
    }

    fn capacities(&self) -> Option<Arc<[Resources]>> {
        self.shared.view.borrow().capacities.clone()
    }

    /// A call is several requests.
    fn timeout(&self) -> Duration {
        self.shared.context.settings.timeout.saturating_mul(2)
    }

    fn changes(&self) -> Changes {
        Changes::Watched(Signal::new(self.shared.changes.subscribe(), async |changes| changes.changed().await.is_ok()))
    }
}
