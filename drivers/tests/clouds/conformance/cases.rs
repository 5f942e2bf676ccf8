//! The cases.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use nodetide_planner::Name;
use nodetide_pool::{
    Batch, CLUSTER_TAG, Cloud, Created, DriverResult, Instance, InstanceRef, InstanceState, OWNER_TAG, RefusalKind,
};

use super::{Subject, Trouble};
use crate::support::{self, CLUSTER, OWNER};

const PATIENCE: Duration = Duration::from_mins(1);

fn batch(subject: &impl Subject, id: &str, indexes: impl IntoIterator<Item = usize>) -> Batch {
    support::batch(id, indexes, &subject.size(), subject.zone())
}

fn accepted(created: &[Created]) -> BTreeMap<Name, Name> {
    created.iter().filter_map(|created| Some((created.name.clone(), created.outcome.clone().ok()?))).collect()
}

fn refusals(created: &[Created]) -> Vec<RefusalKind> {
    created.iter().filter_map(|created| Some(created.outcome.as_ref().err()?.kind)).collect()
}

fn references(made: &BTreeMap<Name, Name>) -> Vec<InstanceRef> {
    made.iter().map(|(name, id)| InstanceRef { id: id.clone(), name: name.clone() }).collect()
}

fn ids(made: &BTreeMap<Name, Name>) -> Vec<Name> {
    made.values().cloned().collect()
}

fn by_name(instances: &[Instance]) -> BTreeMap<Name, Name> {
    instances.iter().map(|instance| (instance.name.clone(), instance.id.clone())).collect()
}

/// The ids by name.
async fn create(cloud: &dyn Cloud, batch: &Batch) -> BTreeMap<Name, Name> {
    let created = cloud.create(batch).await.unwrap();
    let made = accepted(&created);
    assert!(made.len() == batch.names.len() && batch.names.iter().all(|name| made.contains_key(name)), "{created:?}");
    made
}

pub async fn eventually(what: &str, holds: impl AsyncFn() -> bool) {
    let waiting = async {
        while !holds().await {
            tokio::time::sleep(Duration::from_millis(20)).await;
        }
    };
    tokio::time::timeout(PATIENCE, waiting).await.unwrap_or_else(|_| panic!("it never came true that {what}"));
}

async fn all_goes(subject: &impl Subject, cloud: &dyn Cloud) {
    eventually("nothing is listed", async || cloud.list(OWNER).await.unwrap().is_empty()).await;
    eventually("nothing is left", async || subject.instances().is_empty() && subject.attachments() == 0).await;
}

fn assert_unknown(reply: &DriverResult<Vec<Created>>) {
    assert!(reply.as_ref().map_or(true, |created| refusals(created).is_empty()), "{reply:?}");
}

pub async fn instances_are_listed_as_created_and_leave_nothing_behind(subject: impl Subject) {
    let (cloud, batch) = (subject.driver(), batch(&subject, "b1", [3, 4, 5, 6, 9, 10, 12]));
    assert_eq!(cloud.list(OWNER).await, Ok(vec![]));
    let made = create(&*cloud, &batch).await;

    let restarted = subject.driver();
    let listed = restarted.list(OWNER).await.unwrap();
    assert_eq!((listed.len(), by_name(&listed)), (7, made.clone()));
    for instance in &listed {
        assert_eq!((&instance.size, &instance.owner), (&batch.size.name, &batch.owner));
        assert!(matches!(instance.state, InstanceState::Pending | InstanceState::Running));
        let tags = instance.tags.as_ref().unwrap();
        assert!(batch.tags.iter().all(|(key, value)| tags.get(key) == Some(value)), "{tags:?}");
    }
    assert!(restarted.list("la").await.unwrap().iter().all(|instance| instance.owner == OWNER));
    assert_eq!(by_name(&restarted.look_up(OWNER, &ids(&made)).await.unwrap()), made);

    restarted.destroy(&references(&made)).await.unwrap();
    all_goes(&subject, &*restarted).await;
    assert_eq!(restarted.look_up(OWNER, &ids(&made)).await, Ok(vec![]));
    restarted.destroy(&references(&made)).await.unwrap();
}

pub async fn the_same_names_give_the_same_instances(subject: impl Subject) {
    let made = create(&*subject.driver(), &batch(&subject, "b1", 0..4)).await;
    assert_eq!(create(&*subject.driver(), &batch(&subject, "b1", 0..4)).await, made);
    let some = create(&*subject.driver(), &batch(&subject, "b1", [1, 3])).await;
    assert!(some.iter().all(|(name, id)| made[name] == *id));
    assert_eq!(subject.instances().len(), 4);
}

pub async fn a_lost_reply_is_unknown_and_asking_again_makes_no_twin(subject: impl Subject) {
    subject.inject(Trouble::LostCreateReplies);
    assert_unknown(&subject.driver().create(&batch(&subject, "b1", 0..4)).await);
    subject.heal();
    let cloud = subject.driver();
    let mut made = create(&*cloud, &batch(&subject, "b1", 2..4)).await;
    made.extend(create(&*cloud, &batch(&subject, "b1", 0..2)).await);
    assert_eq!(subject.instances().len(), 4);
    assert_eq!(by_name(&cloud.list(OWNER).await.unwrap()), made);
}

pub async fn a_look_up_finds_what_a_lagging_listing_lacks(subject: impl Subject) {
    subject.inject(Trouble::LaggingListings);
    let cloud = subject.driver();
    let made = create(&*cloud, &batch(&subject, "b1", 0..2)).await;
    assert_eq!(cloud.list(OWNER).await, Ok(vec![]));
    assert_eq!(by_name(&cloud.look_up(OWNER, &ids(&made)).await.unwrap()), made);
}

pub async fn a_partial_listing_is_an_error(subject: impl Subject) {
    let cloud = subject.driver();
    create(&*cloud, &batch(&subject, "b1", 0..7)).await;
    subject.inject(Trouble::PartialListings);
    cloud.list(OWNER).await.unwrap_err();
    subject.heal();
    assert_eq!(cloud.list(OWNER).await.unwrap().len(), 7);
}

pub async fn a_late_failure_is_refused_and_leaves_nothing(subject: impl Subject) {
    subject.inject(Trouble::LateFailures);
    let cloud = subject.driver();
    let kinds = refusals(&cloud.create(&batch(&subject, "b1", 0..2)).await.unwrap());
    assert!(kinds == [RefusalKind::Capacity; 2] || kinds == [RefusalKind::Quota; 2], "{kinds:?}");
    // A refusal frees the node's share of the caps at once.
    assert_eq!(subject.instances(), [] as [Name; 0]);
    all_goes(&subject, &*cloud).await;
}

pub async fn throttling_is_typed_and_never_reads_as_empty(subject: impl Subject) {
    let cloud = subject.driver();
    let made = create(&*cloud, &batch(&subject, "b1", 0..1)).await;
    subject.inject(Trouble::Throttling);
    let second = batch(&subject, "b2", 0..2);
    assert_eq!(refusals(&cloud.create(&second).await.unwrap()), [RefusalKind::Throttled; 2]);
    cloud.list(OWNER).await.unwrap_err();
    cloud.look_up(OWNER, &ids(&made)).await.unwrap_err();
    cloud.destroy(&references(&made)).await.unwrap_err();
    subject.heal();
    create(&*cloud, &second).await;
    assert_eq!(subject.instances().len(), 3);
}

pub async fn refusals_are_typed<S: Subject>(subject: S) {
    let cloud = subject.driver();
    for (id, &kind) in ["b1", "b2", "b3", "b4"].into_iter().zip(S::REFUSALS) {
        subject.inject(Trouble::Refusals(kind));
        assert_eq!(refusals(&cloud.create(&batch(&subject, id, 0..2)).await.unwrap()), [kind; 2]);
        assert_eq!(cloud.list(OWNER).await.is_err(), kind == RefusalKind::Auth);
        subject.heal();
    }
    all_goes(&subject, &*cloud).await;
}

pub async fn a_shortage_gives_what_there_is_and_refuses_the_rest(subject: impl Subject) {
    subject.inject(Trouble::RoomFor(2));
    let created = subject.driver().create(&batch(&subject, "b1", 0..3)).await.unwrap();
    assert_eq!((accepted(&created).len(), refusals(&created)), (2, vec![RefusalKind::Capacity]));
    assert_eq!(subject.instances().len(), 2);
}

pub async fn nodes_wanted_together_come_all_or_none(subject: impl Subject) {
    subject.inject(Trouble::RoomFor(2));
    let (cloud, together) = (subject.driver(), |id, count| Batch { together: true, ..batch(&subject, id, 0..count) });
    assert_eq!(refusals(&cloud.create(&together("b1", 3)).await.unwrap()), [RefusalKind::Capacity; 3]);
    assert_eq!(subject.instances(), [] as [Name; 0]);
    create(&*cloud, &together("b2", 2)).await;
}

pub async fn an_evicted_instance_is_gone_and_can_still_be_destroyed(subject: impl Subject) {
    let cloud = subject.driver();
    let made = create(&*cloud, &batch(&subject, "b1", 0..3)).await;
    let mut others = made.clone();
    subject.evict(&others.pop_first().unwrap().1);
    eventually("it is not listed", async || by_name(&cloud.list(OWNER).await.unwrap()) == others).await;
    assert_eq!(by_name(&cloud.look_up(OWNER, &ids(&made)).await.unwrap()), others);
    cloud.destroy(&references(&made)).await.unwrap();
    all_goes(&subject, &*cloud).await;
}

pub async fn a_stopped_instance_is_listed_and_can_be_destroyed(subject: impl Subject) {
    let cloud = subject.driver();
    let made = create(&*cloud, &batch(&subject, "b1", 0..1)).await;
    subject.stop(&ids(&made)[0]);
    let states: Vec<_> = cloud.list(OWNER).await.unwrap().iter().map(|instance| instance.state).collect();
    assert_eq!(states, [InstanceState::Stopped]);
    cloud.destroy(&references(&made)).await.unwrap();
    all_goes(&subject, &*cloud).await;
}

pub async fn expired_tokens_are_renewed(subject: impl Subject) {
    let cloud = subject.driver();
    create(&*cloud, &batch(&subject, "b1", 0..1)).await;
    subject.inject(Trouble::ExpiredTokens);
    create(&*cloud, &batch(&subject, "b2", 0..1)).await;
    subject.inject(Trouble::ExpiredTokens);
    assert_eq!(cloud.list(OWNER).await.unwrap().len(), 2);
}

pub async fn garbage_is_an_error(subject: impl Subject) {
    let cloud = subject.driver();
    let made = create(&*cloud, &batch(&subject, "b1", 0..1)).await;
    subject.inject(Trouble::Garbage);
    cloud.list(OWNER).await.unwrap_err();
    cloud.look_up(OWNER, &ids(&made)).await.unwrap_err();
    let reply = cloud.create(&batch(&subject, "b2", 0..1)).await;
    assert!(reply.as_ref().map_or(true, |created| accepted(created).is_empty()), "{reply:?}");
}

pub async fn only_our_own_strays_are_swept(subject: impl Subject) {
    let (cloud, batch) = (subject.driver(), batch(&subject, "b1", 0..2));
    create(&*cloud, &batch).await;
    for (key, other) in [(OWNER_TAG, "lab2"), (CLUSTER_TAG, "staging")] {
        let mut tags = Arc::unwrap_or_clone(batch.tags.clone());
        tags.insert(key.into(), other.into());
        subject.plant_stray(&tags);
    }
    let kept = subject.attachments();
    subject.plant_stray(&support::batch("b0", 0..1, &batch.size, batch.zone.clone()).tags);
    assert!(subject.attachments() > kept);
    cloud.sweep(OWNER, CLUSTER).await.unwrap();
    eventually("only the stray has gone", async || subject.attachments() == kept).await;
    assert_eq!(subject.instances().len(), 2);
}
