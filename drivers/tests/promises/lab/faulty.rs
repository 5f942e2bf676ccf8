//! The simulated drivers, behind the script's faults and under the oracle's eye. They announce no changes, so the
//! pollers keep their real pace.

use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use nodetide_actors::{
    Batch, Cloud, Cluster, ClusterNode, Created, DriverError, DriverResult, Instance, InstanceRef, Opening, Refusal,
    RefusalKind,
};
use nodetide_planner::{Name, Queue};

use super::{Call, Fault, Outside};

pub struct FaultyCloud(pub Rc<Outside>, pub usize);
pub struct FaultyCluster(pub Rc<Outside>);

impl Outside {
    async fn create(&self, batch: &Batch) -> DriverResult<Vec<Created>> {
        let before = self.world.look(|state| state.history().nodes.len());
        let reply = self.world.cloud(batch.size.cloud).create(batch).await;
        if self.world.look(|state| state.history().nodes.len()) > before {
            self.oracle.check_caps(&self.world);
        }
        reply
    }

    pub(super) async fn deliver_late_creates(&self) {
        let due: Vec<_> =
            self.script.late_creates.borrow_mut().extract_if(.., |(at, _)| *at <= self.clock.now()).collect();
        for (_, batch) in due {
            self.create(&batch).await.unwrap();
        }
    }

    /// Creates the first `allowed` new names of the batch, and refuses the other new ones.
    async fn create_some(&self, batch: &Batch, allowed: usize, refusal: Refusal) -> DriverResult<Vec<Created>> {
        let is_new =
            |name: &&Name| self.world.look(|state| state.history().nodes.iter().all(|node| node.name != **name));
        let refused: Vec<Name> = batch.names.iter().filter(is_new).skip(allowed).cloned().collect();
        let names = batch.names.iter().filter(|name| !refused.contains(name)).cloned().collect();
        let mut reply = self.create(&Batch { names, ..batch.clone() }).await?;
        reply.extend(refused.into_iter().map(|name| Created { name, outcome: Err(refusal.clone()) }));
        Ok(reply)
    }
}

#[async_trait(?Send)]
impl Cloud for FaultyCloud {
    async fn list(&self, owner: &str) -> DriverResult<Vec<Instance>> {
        let Self(outside, cloud) = self;
        let list = async |fault: Option<&Fault>| {
            let mut instances = outside.world.cloud(*cloud).list(owner).await?;
            match fault {
                Some(Fault::Hide(names)) => instances.retain(|instance| !names.contains(&instance.name)),
                Some(Fault::Show(edit)) => instances.iter_mut().for_each(edit),
                Some(Fault::Lag(lag)) => instances.retain(|instance| instance.created + *lag <= outside.clock.now()),
                _ => {}
            }
            Ok(instances)
        };
        outside.call(Call::List(*cloud), &[], list).await
    }

    async fn look_up(&self, owner: &str, ids: &[Name]) -> DriverResult<Vec<Instance>> {
        let Self(outside, cloud) = self;
        outside.call(Call::LookUp(*cloud), &[], async |_| outside.world.cloud(*cloud).look_up(owner, ids).await).await
    }

    async fn create(&self, batch: &Batch) -> DriverResult<Vec<Created>> {
        let Self(outside, cloud) = self;
        outside.oracle.check_journalled(&outside.journal, &batch.names);
        let refusal = |kind, retry_after| Refusal { kind, message: "no".into(), retry_after };
        let create = async |fault: Option<&Fault>| match fault {
            Some(&Fault::Refuse { kind, size, retry_after }) if size.is_none_or(|size| batch.size.name == size) => {
                outside.create_some(batch, 0, refusal(kind, retry_after)).await
            }
            Some(Fault::Quota(quota)) => {
                let allowed = quota.saturating_sub(outside.world.look(|state| state.living().len()));
                outside.create_some(batch, allowed, refusal(RefusalKind::Quota, None)).await
            }
            Some(&Fault::RoomInZone(zone, room)) if batch.zone.as_deref() == Some(zone) => {
                let allowed = room.saturating_sub(outside.world.look(|state| state.living().len()));
                outside.create_some(batch, allowed, refusal(RefusalKind::Capacity, None)).await
            }
            Some(Fault::Late(delay)) => {
                outside.script.late_creates.borrow_mut().push((outside.clock.now() + *delay, batch.clone()));
                Err(DriverError::new("it timed out"))
            }
            Some(Fault::FailBoot(size)) if batch.size.name == *size => {
                let reply = outside.create(batch).await;
                outside.world.act(|state| batch.names.iter().for_each(|name| state.fail_boot(name)));
                outside.oracle.excuse(&batch.names);
                reply
            }
            _ => outside.create(batch).await,
        };
        outside.call(Call::Create(*cloud), &batch.names, create).await
    }

    async fn destroy(&self, instances: &[InstanceRef]) -> DriverResult<()> {
        let Self(outside, cloud) = self;
        let names: Vec<Name> = instances.iter().map(|instance| instance.name.clone()).collect();
        outside.oracle.check_destroying(&outside.world, &names);
        outside
            .call(Call::Destroy(*cloud), &names, async |_| outside.world.cloud(*cloud).destroy(instances).await)
            .await
    }

    async fn sweep(&self, _: &str, _: &str) -> DriverResult<()> {
        self.0.call(Call::Sweep(self.1), &[], async |_| Ok(())).await
    }

    fn timeout(&self) -> Duration {
        self.0.timeout.get()
    }
}

#[async_trait(?Send)]
impl Cluster for FaultyCluster {
    async fn identity(&self) -> DriverResult<Name> {
        Ok(self.0.identity.borrow().clone())
    }

    async fn queue(&self) -> DriverResult<Arc<Queue>> {
        self.0.call(Call::Queue, &[], async |_| self.0.world.cluster().queue().await).await
    }

    async fn nodes(&self) -> DriverResult<Arc<Vec<ClusterNode>>> {
        let list = async |fault: Option<&Fault>| {
            let mut nodes = self.0.world.cluster().nodes().await?;
            if let Some(Fault::Hide(names)) = fault {
                Arc::make_mut(&mut nodes).retain(|node| !names.contains(&node.name));
            }
            self.0.oracle.note_listing(&nodes);
            Ok(nodes)
        };
        self.0.call(Call::Nodes, &[], list).await
    }

    async fn open(&self, nodes: &[Opening]) -> DriverResult<()> {
        let names: Vec<Name> = nodes.iter().map(|node| node.name.clone()).collect();
        self.0.oracle.check_ours("opened", &names);
        let open = async |_: Option<&Fault>| {
            self.0.oracle.note_opened(&names);
            self.0.world.cluster().open(nodes).await
        };
        self.0.call(Call::Open, &names, open).await
    }

    async fn drain(&self, names: &[Name]) -> DriverResult<()> {
        self.0.oracle.check_ours("drained", names);
        self.0.call(Call::Drain, names, async |_| self.0.world.cluster().drain(names).await).await
    }

    async fn release(&self, names: &[Name]) -> DriverResult<Vec<Name>> {
        self.0.oracle.check_ours("released", names);
        self.0.call(Call::Release, names, async |_| self.0.world.cluster().release(names).await).await
    }

    async fn evict(&self, names: &[Name]) -> DriverResult<()> {
        self.0.call(Call::Evict, names, async |_| Ok(())).await
    }

    async fn forget(&self, names: &[Name], lost: bool) -> DriverResult<()> {
        self.0.oracle.check_forgetting(&self.0.world, names);
        if lost {
            self.0.note(Call::ForgetLost, names);
        }
        self.0.call(Call::Forget, names, async |_| self.0.world.cluster().forget(names, lost).await).await
    }

    fn timeout(&self) -> Duration {
        self.0.timeout.get()
    }
}
