//! Eight days of the real daemon, which end in a crash at a moment when its journal has every kind of row.

use std::cell::Cell;
use std::future::pending;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use nodetide_planner::{Name, Queue};
use nodetide_pool::{
    Batch, Changes, Cloud, Cluster, ClusterNode, Created, DriverResult, Instance, InstanceRef, Opening, Refusal,
    RefusalKind, Steer,
};
use tempfile::TempDir;

use crate::journal::simulated::{HOUR, MARCH, MINUTE, Simulation, submission};

#[derive(Clone, Copy, PartialEq)]
enum Mood {
    Willing,
    Refusing,
    /// Listings hang.
    Silent,
    /// Creates hang, and destroys do nothing.
    Stuck,
}

struct MoodyCloud(Rc<dyn Cloud>, Cell<Mood>);

#[async_trait(?Send)]
impl Cloud for MoodyCloud {
    async fn list(&self, owner: &str) -> DriverResult<Vec<Instance>> {
        if self.1.get() == Mood::Silent { pending().await } else { self.0.list(owner).await }
    }

    async fn look_up(&self, owner: &str, ids: &[Name]) -> DriverResult<Vec<Instance>> {
        self.0.look_up(owner, ids).await
    }

    async fn create(&self, batch: &Batch) -> DriverResult<Vec<Created>> {
        let refusal = Refusal::new(RefusalKind::Quota, "no more CPUs");
        let refused = |name: &Name| Created::new(name.clone(), Err(refusal.clone()));
        match self.1.get() {
            Mood::Refusing => Ok(batch.names.iter().map(refused).collect()),
            Mood::Stuck => pending().await,
            Mood::Willing | Mood::Silent => self.0.create(batch).await,
        }
    }

    async fn destroy(&self, instances: &[InstanceRef]) -> DriverResult<()> {
        if self.1.get() == Mood::Stuck { Ok(()) } else { self.0.destroy(instances).await }
    }

    fn timeout(&self) -> Duration {
        HOUR * 2
    }
}

struct SlowCluster(Rc<dyn Cluster>);

#[async_trait(?Send)]
impl Cluster for SlowCluster {
    async fn identity(&self) -> DriverResult<Name> {
        self.0.identity().await
    }

    async fn queue(&self) -> DriverResult<Arc<Queue>> {
        self.0.queue().await
    }

    async fn nodes(&self) -> DriverResult<Arc<Vec<ClusterNode>>> {
        self.0.nodes().await
    }

    async fn open(&self, nodes: &[Opening]) -> DriverResult<()> {
        self.0.open(nodes).await
    }

    async fn drain(&self, names: &[Name]) -> DriverResult<()> {
        self.0.drain(names).await
    }

    /// So the journal keeps the nodes that are gone.
    async fn forget(&self, _: &[Name], _: bool) -> DriverResult<()> {
        pending().await
    }

    async fn evict(&self, _: &[Name]) -> DriverResult<()> {
        Ok(())
    }

    fn timeout(&self) -> Duration {
        self.0.timeout()
    }

    fn changes(&self) -> Changes {
        self.0.changes()
    }
}

pub fn live_through() -> TempDir {
    let mut lab = Simulation::new(r#"budget = { amount = 900, per = "month" }"#, std::iter::empty());
    lab.settings.rules.clouds[0].zones = vec!["zone-a".into()];
    let cloud = Rc::new(MoodyCloud(lab.world.cloud(0), Cell::new(Mood::Willing)));
    let submit = |id, cpus| {
        lab.world.act(|state| state.submit(submission(id, cpus, lab.clock.now(), HOUR * 5, HOUR * 6)));
    };
    let wait = async |time| lab.go_on(lab.clock.now() + time).await;
    let living = || lab.world.look(|state| state.living().map(|node| node.name.clone()).collect::<Vec<_>>());
    lab.with_daemon(Rc::new(SlowCluster(lab.world.cluster())), cloud.clone(), async |daemon| {
        let steer = async |steer| drop(daemon.steer(steer).await.unwrap());
        submit(0, 4);
        wait(HOUR).await;
        steer(Steer::Hold(living().remove(0))).await;
        cloud.1.set(Mood::Silent);
        wait(HOUR * 2).await;
        cloud.1.set(Mood::Willing);
        wait(HOUR).await;
        cloud.1.set(Mood::Refusing);
        submit(1, 4);
        wait(HOUR).await;
        cloud.1.set(Mood::Willing);
        wait(HOUR * 8).await;
        steer(Steer::Release(living().remove(0))).await;
        lab.go_on(MARCH + HOUR * (8 * 24)).await;

        (2..8).for_each(|id| submit(id, 3));
        wait(MINUTE * 10).await;
        let nodes = living();
        steer(Steer::Destroy { node: nodes[4].clone(), force: true }).await;
        wait(MINUTE * 5).await;
        steer(Steer::Hold(nodes[0].clone())).await;
        steer(Steer::Drain { node: nodes[1].clone(), force: false }).await;
        cloud.1.set(Mood::Stuck);
        steer(Steer::Destroy { node: nodes[2].clone(), force: true }).await;
        steer(Steer::Drain { node: nodes[3].clone(), force: true }).await;
        wait(MINUTE).await;
        submit(8, 4);
        submit(9, 16);
        wait(MINUTE / 2).await;
        steer(Steer::Pause).await;
    });
    lab.folder
}
