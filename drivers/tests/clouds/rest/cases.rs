//! What holds beyond the conformance suite for the clouds that make one instance a request.

use std::io::Write;
use std::time::Instant;

use nodetide_drivers::clouds::api::Provider;
use nodetide_planner::{Resources, Size};
use nodetide_pool::{Batch, CLUSTER_TAG, Created, InstanceRef, RefusalKind, Scope};
use serde_json::json;

use super::at_rest::{self, Call};
use super::{Dialect, Fake};
use crate::conformance::cases::eventually;
use crate::conformance::{Subject, Trouble};
use crate::support::{CLUSTER, OWNER, complaints};

/// `None` for each that was accepted, in order.
pub fn kinds(created: &[Created]) -> Vec<Option<RefusalKind>> {
    let mut kinds: Vec<_> = created.iter().map(|created| Some(created.outcome.as_ref().err()?.kind)).collect();
    kinds.sort_by_key(Option::is_some);
    kinds
}

pub async fn create(cloud: &dyn Provider, batch: &Batch) -> Vec<InstanceRef> {
    let created = cloud.create(batch).await.unwrap();
    assert_eq!(created.len(), batch.names.len());
    created.into_iter().map(|Created { name, outcome, .. }| InstanceRef { id: outcome.unwrap(), name }).collect()
}

pub async fn nodes_that_run_are_not_removed_for_a_peer_that_failed<D: Dialect>(fake: Fake<D>) {
    fake.inject(Trouble::RoomFor(2));
    let cloud = fake.settings(json!({}), json!({}), "#cloud-config\nhostname: {{name}}").connect().unwrap();
    let created = cloud.create(&Batch { together: true, ..fake.batch("b1", 3) }).await.unwrap();
    assert_eq!((kinds(&created), fake.instances().len()), (vec![None, None, Some(RefusalKind::Capacity)], 2));
}

pub async fn a_large_batch_keeps_what_there_is_room_for<D: Dialect>(fake: Fake<D>) {
    fake.inject(Trouble::RoomFor(10));
    let created = fake.plain().create(&fake.batch("b1", 20)).await.unwrap();
    assert_eq!(kinds(&created), [[None; 10], [Some(RefusalKind::Capacity); 10]].concat());
    assert_eq!(fake.instances().len(), 10);
}

pub async fn a_failure_after_the_call_is_refused_when_asked_again<D: Dialect>(fake: Fake<D>) {
    fake.inject(Trouble::LateFailures);
    fake.world().is_frozen = true;
    let (cloud, batch) = (fake.plain(), fake.batch("b1", 1));
    tokio::select! {
        reply = cloud.create(&batch) => panic!("it is still starting: {reply:?}"),
        () = eventually("it exists", async || !fake.instances().is_empty()) => {}
    }
    let reply = fake.provider(json!({ "timeout": "1s" }), json!({})).create(&batch).await;
    assert!(reply.is_err() || !kinds(&reply.unwrap()).contains(&Some(RefusalKind::Capacity)), "it exists");
    fake.world().is_frozen = false;
    let created = fake.plain().create(&fake.batch("b1", 1)).await.unwrap();
    assert_eq!((kinds(&created), fake.instances()), (vec![Some(RefusalKind::Capacity)], vec![]));
}

pub async fn a_refusal_stops_the_sending<D: Dialect>(fake: Fake<D>) {
    fake.inject(Trouble::Refusals(RefusalKind::Quota));
    let created = fake.plain().create(&fake.batch("b1", 500)).await.unwrap();
    assert_eq!(kinds(&created), [Some(RefusalKind::Quota); 500]);
    assert!(fake.world().log.iter().filter(|(request, _)| D::is_create(request)).count() < 100);
}

pub async fn a_forbidden_create_bars_no_more_than_its_size_and_zone<D: Dialect>(fake: Fake<D>) {
    fake.world().forbids_creates = true;
    let refusal = fake.plain().create(&fake.batch("b1", 1)).await.unwrap().remove(0).outcome.unwrap_err();
    assert_eq!((refusal.kind, refusal.scope), (RefusalKind::Invalid, Scope::Zone));
}

/// For the clouds in which a machine that found no host stays until it is deleted.
pub async fn a_slow_failure_keeps_its_cause<D: Dialect>(fake: Fake<D>, words: &str) {
    let cloud = fake.provider(json!({ "timeout": "4s" }), json!({}));
    fake.inject(Trouble::LateFailures);
    fake.world().deletes_hang = true;
    let created = cloud.create(&fake.batch("b1", 1)).await.unwrap().remove(0);
    assert!(
        created.outcome.is_ok() && created.failure.unwrap().message.contains(words),
        "it exists until it is deleted"
    );

    fake.world().is_frozen = true;
    let made = create(&*cloud, &fake.batch("b2", 1)).await;
    assert!(cloud.list(OWNER).await.unwrap().iter().all(|instance| instance.failure.is_none()));
    fake.world().is_frozen = false;
    let failure = cloud.list(OWNER).await.unwrap().into_iter().find(|it| it.id == made[0].id).unwrap().failure.unwrap();
    assert!(failure.kind == RefusalKind::Capacity && failure.message.contains(words), "{failure:?}");
}

pub async fn the_console_log_is_read<D: Dialect>(fake: Fake<D>) {
    let made = create(&*fake.plain(), &fake.batch("b1", 1)).await;
    assert!(fake.plain().console(&made[0]).await.unwrap().unwrap().contains("no munge key"));
}

pub async fn any_text_can_name_the_cluster<D: Dialect>(fake: Fake<D>) {
    let mut batch = fake.batch("b1", 1);
    let cluster = "Größe/\"Cluster\" _2e, ".repeat(4);
    std::sync::Arc::make_mut(&mut batch.tags).insert(CLUSTER_TAG.into(), cluster.into());
    create(&*fake.plain(), &batch).await;
    assert_eq!(fake.plain().list(OWNER).await.unwrap()[0].tags.as_ref(), Some(&batch.tags));
}

/// The real daemon, with its default settings, says which calls it makes in an hour. Here the driver makes them.
pub async fn a_pool_at_rest_takes_at_most_thirty_calls_an_hour<D: Dialect>(fake: Fake<D>) {
    let (settings, size) = (fake.settings(json!({}), json!({}), ""), Size { spot: false, ..D::size() });
    let cloud_settings = settings.defaults(std::slice::from_ref(&size));
    let calls = std::thread::spawn(|| at_rest::calls_in_an_hour(cloud_settings, size)).join().unwrap();
    let cloud = settings.connect().unwrap();
    let ids = [create(&*cloud, &fake.batch("b1", 1)).await.remove(0).id];
    fake.world().log.clear();
    for call in &calls {
        match call {
            Call::List => drop(cloud.list(OWNER).await.unwrap()),
            Call::LookUp => drop(cloud.look_up(OWNER, &ids).await.unwrap()),
            Call::Sweep => cloud.sweep(OWNER, CLUSTER).await.unwrap(),
        }
    }
    // Azure's power states are read every 20 minutes, and this hour passes in a moment.
    let requests = fake.world().log.len() + if D::NAME == "azure" { 2 } else { 0 };
    assert!(calls.contains(&Call::List) && requests <= 30, "{requests} requests for {calls:?}");
    println!("measured: {}: a pool at rest takes {requests} requests an hour", D::NAME);
}

/// No request may come before a bucket of `burst`, refilled `per_second`, has a token for it.
pub async fn request_a_thousand<D: Dialect>(user_data: &str, burst: usize, per_second: f64) {
    let fake = Fake::<D>::start().await;
    fake.world().has_full_pages = true;
    let cloud = fake.settings(json!({ "public_ip": false }), json!({}), user_data).connect().unwrap();
    let (mut wanted, began) = (fake.batch("b1", 1000), Instant::now());
    while !wanted.names.is_empty() {
        let created = cloud.create(&wanted).await.unwrap();
        assert!(kinds(&created).iter().flatten().all(|&kind| kind == RefusalKind::Throttled));
        wanted.names.retain(|name| !created.iter().any(|done| done.name == *name && done.outcome.is_ok()));
    }
    assert_eq!(fake.instances().len(), 1000);
    let world = fake.world();
    let creates = world.log.iter().filter(|(request, _)| D::is_create(request));
    let times: Vec<_> = creates.map(|(request, _)| request.arrived - began).collect();
    assert!(
        times.iter().skip(burst).zip(1..).all(|(time, beyond)| time.as_secs_f64() * per_second >= f64::from(beyond))
    );
    let (calls, last, others) = (times.len(), times[times.len() - 1], world.log.len() - times.len());
    println!("measured: {}: 1000 nodes requested in {calls} calls and {last:.2?}, with {others} other calls", D::NAME);
}

pub async fn check_names_what_is_wrong_and_changes_nothing<D: Dialect>(fake: Fake<D>) {
    assert_eq!(complaints(&fake.plain().check(OWNER, &[D::size()]).await), "");

    let complaint = async |common, size| complaints(&fake.provider(common, json!({})).check(OWNER, &[size]).await);
    let image = D::keys(&fake.url, fake.folder.path()).0["image"].as_str().unwrap().replace("node", "nude");
    assert!(complaint(json!({ "image": image }), D::size()).await.contains("nude"));
    assert!(complaint(json!({}), Size { name: "vast".into(), ..D::size() }).await.contains("does not offer vast"));
    assert!(
        complaint(json!({}), Size { capacity: Resources::new(64, 1, 0), ..D::size() })
            .await
            .contains("has only 2 CPUs")
    );
    let with_gpu = Size { capacity: Resources::new(1, 1, 1), ..D::size() };
    assert_eq!(complaint(json!({}), with_gpu).await.contains("and 0 GPUs"), D::NAME != "openstack");
    assert!(
        fake.world().log.iter().all(|(request, _)| request.method == "GET" || request.url.path().contains("token"))
    );
}

/// Leaves exchanges of every kind in the fake's log.
pub async fn exercise<D: Dialect>(fake: &Fake<D>, cloud: &dyn Provider) {
    let mut made = create(cloud, &Batch { together: true, ..fake.batch("b1", 10) }).await;
    made.extend(create(cloud, &fake.batch("b2", 1)).await);
    create(cloud, &fake.batch("b2", 1)).await;
    cloud.console(&made[0]).await.unwrap().unwrap();
    fake.stop(&made[0].id);
    fake.plant_stray(&fake.batch("b0", 1).tags);
    cloud.sweep(OWNER, CLUSTER).await.unwrap();
    let refusals =
        [RefusalKind::Quota, RefusalKind::Capacity, RefusalKind::Invalid, RefusalKind::Auth].map(Trouble::Refusals);
    let others = [Trouble::LateFailures, Trouble::PartialListings, Trouble::Throttling];
    for (place, trouble) in refusals.into_iter().chain(others).enumerate() {
        fake.inject(trouble);
        cloud.create(&fake.batch(&format!("c{place}"), 2)).await.unwrap();
        drop(cloud.list(OWNER).await);
        fake.heal();
    }
    cloud.destroy(&made).await.unwrap();
    cloud.look_up(OWNER, &[made[0].id.clone()]).await.unwrap();
    assert!(!complaints(&cloud.check(OWNER, &[D::size()]).await).contains("HTTP"));
    cloud.catalog(true).await.unwrap();
}

/// Has `script` judge all that the fake has logged, and then the same with one field misspelt. Returns what it checked.
pub fn validate<D: Dialect>(fake: &Fake<D>, script: &str, field: &str) -> String {
    let log: String =
        fake.world().log.iter().map(|(request, reply)| format!("{}\n", request.exchange(reply))).collect();
    let judge = |log: &str| {
        let mut input = tempfile::NamedTempFile::new().unwrap();
        input.write_all(log.as_bytes()).unwrap();
        crate::isolation::python(script).stdin(input.reopen().unwrap()).output().unwrap()
    };
    let verdict = judge(&log);
    assert!(verdict.status.success(), "{}", String::from_utf8_lossy(&verdict.stderr));
    let spoilt = judge(&log.replace(field, "misspelt"));
    assert!(String::from_utf8_lossy(&spoilt.stderr).contains("misspelt: no such field"));
    String::from_utf8(verdict.stdout).unwrap()
}

macro_rules! rest_cases {
    (@cases $subject:ty: $($case:ident),+) => {
        $(
            #[tokio::test]
            async fn $case() {
                crate::rest::cases::$case(<$subject as crate::conformance::Subject>::start().await).await
            }
        )+
    };
    ($subject:ty $(, $skipped:ident: $why:literal)* $(,)?) => {
        conformance!($subject $(, $skipped: $why)*);
        rest_cases!(@cases $subject:
            nodes_that_run_are_not_removed_for_a_peer_that_failed,
            a_large_batch_keeps_what_there_is_room_for,
            a_failure_after_the_call_is_refused_when_asked_again,
            a_refusal_stops_the_sending,
            a_forbidden_create_bars_no_more_than_its_size_and_zone,
            the_console_log_is_read,
            any_text_can_name_the_cluster,
            a_pool_at_rest_takes_at_most_thirty_calls_an_hour,
            check_names_what_is_wrong_and_changes_nothing
        );
    };
}
