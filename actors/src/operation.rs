//! Makes the calls that the pool asks for. Each runs as its own task, and its answer comes back as a message.

use std::rc::Rc;
use std::time::Duration;

use actix::{Message, Recipient};
use nodetide_pool::{Answer, Cloud, Cluster, DriverError, DriverResult, Operation, Reply};

use crate::watchdog::panic_message;

#[derive(Message)]
#[rtype("()")]
pub(crate) struct Answered(pub Answer);

#[derive(Clone)]
pub(crate) struct Drivers {
    pub cluster: Rc<dyn Cluster>,
    pub clouds: Rc<[Rc<dyn Cloud>]>,
}

/// Drops `call` a little after `timeout`, so that a driver that keeps its own time can say more about what hung.
pub async fn within<T>(timeout: Duration, call: impl Future<Output = DriverResult<T>>) -> DriverResult<T> {
    let late = |_| Err(DriverError::new(format!("no answer within {timeout:?}")));
    tokio::time::timeout(timeout.saturating_add(Duration::from_millis(250)), call).await.unwrap_or_else(late)
}

/// A driver that panics or hangs has given an unknown outcome, like any other error.
pub(crate) fn start(operation: Operation, drivers: &Drivers, daemon: Recipient<Answered>) {
    let (operation, drivers) = (Rc::new(operation), drivers.clone());
    let shared = operation.clone();
    let task = tokio::task::spawn_local(async move {
        let timeout = shared.cloud().map_or(drivers.cluster.timeout(), |cloud| drivers.clouds[cloud].timeout());
        within(timeout, call(&shared, &drivers)).await
    });
    tokio::task::spawn_local(async move {
        let ended = task.await;
        let panicked = ended.is_err();
        let reply = ended.unwrap_or_else(|error| {
            Err(DriverError::new(format!("the driver panicked: {}", panic_message(error).unwrap_or_default())))
        });
        if let Err(error) = &reply {
            tracing::warn!("{} has an unknown outcome: {error}", operation.name());
        }
        if let Some(operation) = Rc::into_inner(operation) {
            daemon.do_send(Answered(Answer { operation, reply, panicked }));
        }
    });
}

async fn call(operation: &Operation, Drivers { cluster, clouds }: &Drivers) -> DriverResult<Reply> {
    let mut reply = Reply::default();
    match operation {
        Operation::Create { cloud, batch } => reply.created = clouds[*cloud].create(batch).await?,
        Operation::Destroy { cloud, instances, .. } => clouds[*cloud].destroy(instances).await?,
        Operation::LookUp { cloud, owner, ids } => reply.found = clouds[*cloud].look_up(owner, ids).await?,
        Operation::Inspect { cloud, instance, .. } => reply.console = clouds[*cloud].console(instance).await?,
        Operation::Sweep { cloud, owner, cluster } => clouds[*cloud].sweep(owner, cluster).await?,
        Operation::EvictionNotices { cloud, owner } => reply.noticed = clouds[*cloud].eviction_notices(owner).await?,
        Operation::SpotPrices { cloud, sizes } => reply.prices = clouds[*cloud].spot_prices(sizes).await?,
        Operation::Open(nodes) => cluster.open(nodes).await?,
        Operation::Greet(nodes) => cluster.greet(nodes).await?,
        Operation::Ping(names) => cluster.ping(names).await?,
        Operation::Evict(names) => cluster.evict(names).await?,
        Operation::Drain(names) => cluster.drain(names).await?,
        Operation::Release(names) => reply.released = cluster.release(names).await?,
        Operation::Forget { names, lost } => cluster.forget(names, *lost).await?,
    }
    Ok(reply)
}
