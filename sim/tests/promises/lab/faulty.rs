//! The simulated drivers, behind the script's faults and under the oracle's eye. They foresee no changes, so the
//! pollers keep their real pace.

use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use nodetide_planner::{Name, Queue, Resources};
use nodetide_pool::{
    Batch, Changes, Cloud, Cluster, ClusterNode, Created, DriverError, DriverResult, Instance, InstanceRef,
    InstanceState, Opening, Refusal, RefusalKind,
};

use super::faults::LateEffect;
use super::oracle::Ticket;
use super::{Call, Fault, Outside, Promise};

pub struct FaultyCloud(pub Rc<Outside>, pub usize);
pub struct FaultyCluster(pub Rc<Outside>);

impl Outside {
    async fn create(&self, ticket: Ticket, batch: &Batch) -> DriverResult<Vec<Created>> {
        let before = self.world.look(|state| state.history().nodes.len());
        let reply = self.world.cloud(batch.size.cloud).create(batch).await;
        if self.world.look(|state| state.history().nodes.len()) > before {
            self.oracle.borrow_mut().check_caps(ticket, &batch.size);
        }
        reply
    }

    fn destroy(&self, names: &[Name]) {
        for name in names {
            self.oracle.borrow_mut().check_end(name);
            self.world.act(|state| state.destroy(name));
        }
    }

    fn is_going(&self, name: &Name) -> bool {
        let late = self.script.late.borrow();
        late.iter().any(|(_, effect)| matches!(effect, LateEffect::Destroy(names) if names.contains(name)))
    }

    fn put_off(&self, delay: Duration, effect: LateEffect) {
        self.script.late.borrow_mut().push((self.clock.now() + delay, effect));
    }

    pub(super) async fn deliver_late_effects(&self) {
        let due: Vec<_> = self.script.late.borrow_mut().extract_if(.., |(at, _)| *at <= self.clock.now()).collect();
        for (_, effect) in due {
            match effect {
                LateEffect::Create(ticket, batch) => drop(self.create(ticket, &batch).await),
                LateEffect::Destroy(names) => self.destroy(&names),
            }
        }
    }

    /// Creates the first `allowed` new names of the batch, and refuses the other new ones.
    async fn create_some(
        &self,
        ticket: Ticket,
        batch: &Batch,
        allowed: usize,
        refusal: Refusal,
    ) -> DriverResult<Vec<Created>> {
        let is_new =
            |name: &&Name| self.world.look(|state| state.history().nodes.iter().all(|node| node.name != **name));
        let refused: Vec<Name> = batch.names.iter().filter(is_new).skip(allowed).cloned().collect();
        let names = batch.names.iter().filter(|name| !refused.contains(name)).cloned().collect();
        let mut reply = self.create(ticket, &Batch { names, ..batch.clone() }).await?;
        reply.extend(refused.into_iter().map(|name| Created::new(name, Err(refusal.clone()))));
        Ok(reply)
    }
}

#[async_trait(?Send)]
impl Cloud for FaultyCloud {
    async fn list(&self, owner: &str) -> DriverResult<Vec<Instance>> {
        let Self(outside, cloud) = self;
        let list = async |fault: Option<&Fault>| {
            let mut instances = outside.world.cloud(*cloud).list(owner).await?;
            for instance in instances.iter_mut().filter(|instance| outside.is_going(&instance.name)) {
                instance.state = InstanceState::Deleting;
            }
            outside.curses.borrow().edit_instances(&mut instances);
            match fault {
                Some(Fault::Hide(names)) => instances.retain(|instance| !names.contains(&instance.name)),
                Some(Fault::Show(edit)) => instances.iter_mut().for_each(edit),
                Some(Fault::Lag(lag)) => instances.retain(|instance| instance.created + *lag <= outside.clock.now()),
                _ => {}
            }
            // One that never started may go without a drain.
            for failed in instances.iter().filter(|instance| instance.failure.is_some()) {
                outside.oracle.borrow_mut().note_forced(&failed.name);
            }
            Ok(instances)
        };
        let began = outside.clock.now();
        let listing = outside.call(Call::List(*cloud), &[], list).await;
        if let Ok(listing) = &listing {
            outside.oracle.borrow_mut().note_instances(*cloud, began, listing);
        }
        outside.sabotage.get().into_iter().fold(listing, |listing, sabotage| sabotage.instances(listing))
    }

    async fn look_up(&self, owner: &str, ids: &[Name]) -> DriverResult<Vec<Instance>> {
        let Self(outside, cloud) = self;
        outside.call(Call::LookUp(*cloud), &[], async |_| outside.world.cloud(*cloud).look_up(owner, ids).await).await
    }

    async fn create(&self, batch: &Batch) -> DriverResult<Vec<Created>> {
        let Self(outside, cloud) = self;
        outside.fuse.halt_if_blown().await;
        let (ticket, is_journalled) = (outside.oracle.borrow().ticket(), |name: &Name| outside.journal.knows(name));
        let breach = || format!("batch {} was sent before it was journalled", batch.id);
        outside.oracle.borrow().require(Promise::CapsHold, batch.names.iter().all(is_journalled), breach);
        let refusal = |kind, retry_after| Refusal { retry_after, ..Refusal::new(kind, "no") };
        let create = async |fault: Option<&Fault>| match fault {
            Some(&Fault::Refuse { kind, size, retry_after }) if size.is_none_or(|size| batch.size.name == size) => {
                outside.create_some(ticket, batch, 0, refusal(kind, retry_after)).await
            }
            Some(Fault::Quota(quota)) => {
                let allowed = quota.saturating_sub(outside.world.look(|state| state.living().len()));
                outside.create_some(ticket, batch, allowed, refusal(RefusalKind::Quota, None)).await
            }
            Some(&Fault::RoomInZone(zone, room)) if batch.zone.as_deref() == Some(zone) => {
                let allowed = room.saturating_sub(outside.world.look(|state| state.living().len()));
                outside.create_some(ticket, batch, allowed, refusal(RefusalKind::Capacity, None)).await
            }
            Some(Fault::Late(delay)) => {
                outside.put_off(*delay, LateEffect::Create(ticket, Box::new(batch.clone())));
                Err(DriverError::new("it timed out"))
            }
            Some(Fault::FailBoot(size)) if batch.size.name == *size => {
                let reply = outside.create(ticket, batch).await;
                outside.world.act(|state| batch.names.iter().for_each(|name| state.fail_boot(name)));

                reply
            }
            _ => outside.create(ticket, batch).await,
        };
        outside.call(Call::Create(*cloud), &batch.names, create).await
    }

    async fn destroy(&self, instances: &[InstanceRef]) -> DriverResult<()> {
        let Self(outside, cloud) = self;
        let names: Vec<Name> = instances.iter().map(|instance| instance.name.clone()).collect();
        let destroy = async |fault: Option<&Fault>| {
            match fault {
                Some(Fault::Late(delay)) => outside.put_off(*delay, LateEffect::Destroy(names.clone())),
                _ => outside.destroy(&names),
            }
            Ok(())
        };
        outside.call(Call::Destroy(*cloud), &names, destroy).await
    }

    async fn eviction_notices(&self, _: &str) -> DriverResult<Vec<Name>> {
        let noticed =
            async |fault: Option<&Fault>| Ok(if let Some(Fault::Notice(id)) = fault { Some(id.clone()) } else { None });
        Ok(Vec::from_iter(self.0.call(Call::EvictionNotices(self.1), &[], noticed).await?))
    }

    async fn console(&self, _: &InstanceRef) -> DriverResult<Option<String>> {
        self.0.call(Call::Console(self.1), &[], async |_| Ok(Some("booting\n\nno munge key\n".into()))).await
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
        let began = self.0.clock.now();
        let mut queue = self.0.call(Call::Queue, &[], async |_| Ok(self.0.world.look(|state| state.queue()))).await?;
        self.0.oracle.borrow_mut().note_listing(Call::Queue, began);
        self.0.curses.borrow().edit_queue(&mut queue);
        Ok(queue)
    }

    async fn nodes(&self) -> DriverResult<Arc<Vec<ClusterNode>>> {
        let list = async |fault: Option<&Fault>| {
            let mut nodes = self.0.world.cluster().nodes().await?;
            if let Some(Fault::Hide(names)) = fault {
                Arc::make_mut(&mut nodes).retain(|node| !names.contains(&node.name));
            }
            self.0.oracle.borrow_mut().note_empty(&nodes);
            Ok(nodes)
        };
        let began = self.0.clock.now();
        let mut nodes = self.0.call(Call::Nodes, &[], list).await?;
        self.0.oracle.borrow_mut().note_nodes(began, &nodes);
        self.0.curses.borrow().edit_nodes(&mut nodes);
        self.0.sabotage.get().inspect(|sabotage| sabotage.nodes(&mut nodes));
        Ok(nodes)
    }

    async fn open(&self, nodes: &[Opening]) -> DriverResult<()> {
        let names: Vec<Name> = nodes.iter().map(|node| node.name.clone()).collect();
        let open = async |_: Option<&Fault>| {
            self.0.oracle.borrow_mut().note_opened(&names);
            self.0.world.cluster().open(nodes).await
        };
        self.0.call(Call::Open, &names, open).await
    }

    async fn drain(&self, names: &[Name]) -> DriverResult<()> {
        self.0.call(Call::Drain, names, async |_| self.0.world.cluster().drain(names).await).await
    }

    async fn release(&self, names: &[Name]) -> DriverResult<Vec<Name>> {
        self.0.call(Call::Release, names, async |_| self.0.world.cluster().release(names).await).await
    }

    async fn evict(&self, names: &[Name]) -> DriverResult<()> {
        self.0.call(Call::Evict, names, async |_| Ok(())).await
    }

    async fn forget(&self, names: &[Name], lost: bool) -> DriverResult<()> {
        if lost {
            self.0.note(Call::ForgetLost, names, None);
        }
        self.0.call(Call::Forget, names, async |_| self.0.world.cluster().forget(names, lost).await).await
    }

    fn capacities(&self) -> Option<Arc<[Resources]>> {
        self.0.note_round();
        None
    }

    fn timeout(&self) -> Duration {
        self.0.timeout.get()
    }

    fn changes(&self) -> Changes {
        match self.0.world.cluster().changes() {
            Changes::Foreseen(changes) if self.0.is_watched.get() => Changes::Watched(changes),
            _ => Changes::Unannounced,
        }
    }
}
