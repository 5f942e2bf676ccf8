//! What holds for every driver: `[cluster] id` and `spot`, and that a dry run cannot change anything even by mistake.

use std::cell::RefCell;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use nodetide_local::Access;
use nodetide_planner::{Name, Queue, Resources, Rules};
use nodetide_pool::{
    Batch, Changes, Cloud, Cluster, ClusterNode, Created, DriverError, DriverResult, Instance, InstanceRef, Opening,
    Snapshot,
};

fn read_only() -> DriverError {
    DriverError::new("a dry run changes nothing")
}

pub struct ReadOnlyCloud(pub Rc<dyn Cloud>);

#[async_trait(?Send)]
impl Cloud for ReadOnlyCloud {
    async fn list(&self, owner: &str) -> DriverResult<Vec<Instance>> {
        self.0.list(owner).await
    }

    async fn look_up(&self, owner: &str, ids: &[Name]) -> DriverResult<Vec<Instance>> {
        self.0.look_up(owner, ids).await
    }

    async fn create(&self, _: &Batch) -> DriverResult<Vec<Created>> {
        Err(read_only())
    }

    async fn destroy(&self, _: &[InstanceRef]) -> DriverResult<()> {
        Err(read_only())
    }

    fn timeout(&self) -> Duration {
        self.0.timeout()
    }

    fn changes(&self) -> Changes {
        self.0.changes()
    }
}

pub struct ConfiguredCluster {
    pub driver: Rc<dyn Cluster>,
    pub id: Option<Name>,
    pub access: Access,
    /// If every job takes spot nodes.
    pub spot: Option<OnSpot>,
}

/// The last queue as listed and as passed on, so that an unchanged listing stays the same `Arc`.
#[derive(Default)]
pub struct OnSpot(RefCell<(Arc<Queue>, Arc<Queue>)>);

impl OnSpot {
    fn opt_in(&self, listed: Arc<Queue>) -> Arc<Queue> {
        let mut last = self.0.borrow_mut();
        if !Arc::ptr_eq(&last.0, &listed) {
            let mut queue = Queue::clone(&listed);
            queue.waiting.iter_mut().for_each(|job| job.shape.spot = true);
            *last = (listed, Arc::new(queue));
        }
        last.1.clone()
    }
}

impl ConfiguredCluster {
    fn writable(&self) -> DriverResult<&dyn Cluster> {
        match self.access {
            Access::Owner => Ok(&*self.driver),
            Access::ReadOnly => Err(read_only()),
        }
    }
}

// A default method that is not passed on would silently replace the driver's own.
#[async_trait(?Send)]
#[deny(clippy::missing_trait_methods)]
impl Cluster for ConfiguredCluster {
    async fn identity(&self) -> DriverResult<Name> {
        match &self.id {
            Some(id) => Ok(id.clone()),
            None => self.driver.identity().await,
        }
    }

    async fn queue(&self) -> DriverResult<Arc<Queue>> {
        let listed = self.driver.queue().await?;
        Ok(match &self.spot {
            Some(spot) => spot.opt_in(listed),
            None => listed,
        })
    }

    async fn nodes(&self) -> DriverResult<Arc<Vec<ClusterNode>>> {
        self.driver.nodes().await
    }

    async fn open(&self, nodes: &[Opening]) -> DriverResult<()> {
        self.writable()?.open(nodes).await
    }

    async fn greet(&self, nodes: &[Opening]) -> DriverResult<()> {
        self.writable()?.greet(nodes).await
    }

    async fn ping(&self, names: &[Name]) -> DriverResult<()> {
        self.writable()?.ping(names).await
    }

    async fn drain(&self, names: &[Name]) -> DriverResult<()> {
        self.writable()?.drain(names).await
    }

    async fn release(&self, names: &[Name]) -> DriverResult<Vec<Name>> {
        self.writable()?.release(names).await
    }

    async fn forget(&self, names: &[Name], lost: bool) -> DriverResult<()> {
        self.writable()?.forget(names, lost).await
    }

    async fn evict(&self, names: &[Name]) -> DriverResult<()> {
        self.writable()?.evict(names).await
    }

    async fn check(&self, max_nodes: u32) -> DriverResult<Vec<String>> {
        self.driver.check(max_nodes).await
    }

    fn set_rules(&self, rules: &Rules) {
        self.driver.set_rules(rules);
    }

    async fn follow(&self, latest: &dyn Fn() -> Arc<Snapshot>) {
        if let Ok(driver) = self.writable() {
            driver.follow(latest).await;
        }
    }

    fn capacities(&self) -> Option<Arc<[Resources]>> {
        self.driver.capacities()
    }

    fn learnt(&self) -> Option<String> {
        self.driver.learnt()
    }

    fn recall(&self, learnt: &str) {
        self.driver.recall(learnt);
    }

    fn timeout(&self) -> Duration {
        self.driver.timeout()
    }

    fn changes(&self) -> Changes {
        self.driver.changes()
    }
}
