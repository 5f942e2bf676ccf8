//! The simulated world behind the traits that real clouds and clusters implement.

use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use nodetide_planner::{Name, Queue};
use nodetide_pool::{
    Batch, Changes, Cloud, Cluster, ClusterNode, Created, DriverResult, Instance, InstanceRef, Opening, Refusal,
    RefusalKind, Signal,
};

use super::state::State;
use super::world::World;

const TIMEOUT: Duration = Duration::from_secs(30);

pub struct SimCloud {
    pub world: Rc<World>,
    pub index: usize,
}

#[async_trait(?Send)]
impl Cloud for SimCloud {
    async fn list(&self, _owner: &str) -> DriverResult<Vec<Instance>> {
        Ok(self.world.look(|state| {
            let mut listing = Vec::with_capacity(state.living().len());
            listing.extend(state.instances(self.index).cloned());
            listing
        }))
    }

    async fn look_up(&self, _owner: &str, ids: &[Name]) -> DriverResult<Vec<Instance>> {
        Ok(self.world.look(|state| ids.iter().filter_map(|id| state.instance(self.index, id)).cloned().collect()))
    }

    async fn create(&self, batch: &Batch) -> DriverResult<Vec<Created>> {
        Ok(self.world.act(|state| {
            let created = |name: &Name| Created::new(name.clone(), create(state, batch, name));
            batch.names.iter().map(created).collect()
        }))
    }

    async fn destroy(&self, instances: &[InstanceRef]) -> DriverResult<()> {
        self.world.act(|state| instances.iter().for_each(|instance| state.destroy(&instance.name)));
        Ok(())
    }

    fn timeout(&self) -> Duration {
        TIMEOUT
    }

    fn changes(&self) -> Changes {
        Changes::Foreseen(Signal::new(self.world.cloud_changes.subscribe(), async |changes| {
            changes.changed().await.is_ok()
        }))
    }
}

fn create(state: &mut State, batch: &Batch, name: &Name) -> Result<Name, Refusal> {
    if state.is_sold_out(&batch.size, name) {
        return Err(Refusal::new(RefusalKind::Capacity, "the size is sold out"));
    }
    Ok(state.create(batch, name))
}

pub struct SimCluster {
    pub world: Rc<World>,
}

#[async_trait(?Send)]
impl Cluster for SimCluster {
    async fn identity(&self) -> DriverResult<Name> {
        Ok("simulated".into())
    }

    async fn queue(&self) -> DriverResult<Arc<Queue>> {
        Ok(self.world.look(|state| state.queue()))
    }

    async fn nodes(&self) -> DriverResult<Arc<Vec<ClusterNode>>> {
        Ok(self.world.look(|state| state.cluster_nodes()))
    }

    async fn open(&self, nodes: &[Opening]) -> DriverResult<()> {
        self.world.act(|state| nodes.iter().for_each(|node| state.switch(&node.name, true)));
        Ok(())
    }

    async fn drain(&self, names: &[Name]) -> DriverResult<()> {
        self.world.act(|state| names.iter().for_each(|name| state.switch(name, false)));
        Ok(())
    }

    async fn forget(&self, names: &[Name], _lost: bool) -> DriverResult<()> {
        self.world.act(|state| names.iter().for_each(|name| state.forget(name)));
        Ok(())
    }

    fn timeout(&self) -> Duration {
        TIMEOUT
    }

    fn changes(&self) -> Changes {
        Changes::Foreseen(Signal::new(self.world.cluster_changes.subscribe(), async |changes| {
            changes.changed().await.is_ok()
        }))
    }
}
