//! The Compute Engine driver against its fake, and both against Google's discovery documents.

mod catalog;
mod fake;

use nodetide_drivers::clouds::api::{Architecture, CatalogEntry};
use nodetide_planner::{Resources, Size};
use nodetide_pool::{Batch, RefusalKind};
use serde_json::{Value, json};

use self::fake::{Google, WORKLOAD_TOKEN};
use crate::conformance::{Subject, Trouble};
use crate::rest::cases::{create, exercise, kinds, request_a_thousand, validate};
use crate::rest::{Dialect, USER_DATA};
use crate::support::{self, OWNER, boot, complaints, size_named};

type Fake = crate::rest::Fake<Google>;

const NAMELESS: &str = "#cloud-config\nruncmd: [join {{size}}]\n";

rest_cases!(Fake);

fn every_key() -> (Value, Value) {
    let common = json!({ "disk": "50GiB", "disk_type": "pd-ssd", "public_ip": true, "placement_group": "near", "tags": { "team": "genomics" },
        "smt": false, "gvnic": true, "disk_key": "projects/p/cryptoKeys/k", "disk_iops": 4000, "disk_throughput": 200,
        "reservation": [{ "id": "ours", "size": "n4-standard-2", "count": 2, "zone": "europe-west4-a" }],
    });
    (common, json!({ "network_tags": ["slurm"], "service_account": "node@science.iam.gserviceaccount.com" }))
}

fn with_gpus(fake: &Fake) -> Batch {
    let capacity = Resources::new(4, 1000, 2);
    let size = Size { name: "n1-standard-4".into(), capacity, gpu_type: Some("t4".into()), ..Size::default() };
    Batch { size, together: true, ..fake.batch("g1", 1) }
}

fn reserved(fake: &Fake) -> Batch {
    let size = Size { instance_type: Some("n4-standard-2".into()), ..size_named("n4-standard-2-reserved") };
    Batch { size, ..fake.batch("r1", 1) }
}

fn creates(fake: &Fake) -> usize {
    fake.world().log.iter().filter(|(request, _)| Google::is_create(request)).count()
}

#[tokio::test]
async fn an_instance_is_asked_for_as_the_config_says() {
    let (fake, (common, own)) = (Fake::start().await, every_key());
    let cloud = fake.provider(common, own);
    create(&*cloud, &Batch { together: true, ..fake.batch("b1", 1) }).await;
    let body = fake.last_create();
    assert_eq!(
        body["metadata"]["items"],
        json!([{ "key": "startup-script", "value": "#!/bin/sh\nhostname 'lab-b1-0'\n" }])
    );
    assert_eq!((&body["labels"]["team"], &body["labels"]["nodetide-price"]), (&json!("genomics"), &json!("0_2e097")));
    assert_eq!([0, 1].map(|disk| &body["disks"][disk]["initializeParams"]["diskSizeGb"]), ["50", "10"]);
    assert_eq!(
        [&body["scheduling"]["provisioningModel"], &body["scheduling"]["instanceTerminationAction"]],
        ["SPOT", "DELETE"]
    );
    assert_eq!(body["resourcePolicies"], json!(["regions/europe-west4/resourcePolicies/near"]));

    create(&*cloud, &with_gpus(&fake)).await;
    let body = fake.last_create();
    let kind = "zones/europe-west4-a/acceleratorTypes/nvidia-tesla-t4";
    assert_eq!(body["guestAccelerators"], json!([{ "acceleratorType": kind, "acceleratorCount": 2 }]));
    assert_eq!(body["scheduling"], json!({ "onHostMaintenance": "TERMINATE", "automaticRestart": false }));
    assert_eq!(body.get("resourcePolicies"), None);

    create(&*cloud, &reserved(&fake)).await;
    let body = fake.last_create();
    let disk = &body["disks"][0]["initializeParams"];
    assert_eq!(
        [&disk["diskType"], &disk["provisionedIops"]],
        ["zones/europe-west4-a/diskTypes/hyperdisk-balanced", "4000"]
    );
    assert_eq!(
        [&body["reservationAffinity"]["values"][0], &body["networkInterfaces"][0]["nicType"]],
        ["ours", "GVNIC"]
    );
    assert_eq!(body["advancedMachineFeatures"]["threadsPerCore"], 1);
}

#[tokio::test]
async fn nodes_with_the_same_user_data_take_one_request_even_if_its_reply_is_lost() {
    let fake = Fake::start().await;
    let cloud = fake.settings(json!({}), json!({}), NAMELESS).connect().unwrap();
    fake.inject(Trouble::LostCreateReplies);
    cloud.create(&fake.batch("b1", 20)).await.unwrap_err();
    fake.heal();
    create(&*cloud, &fake.batch("b1", 20)).await;
    assert_eq!(creates(&fake), 2);
    assert_eq!(fake.last_create()["instanceProperties"]["metadata"]["items"][0]["key"], "user-data");
    create(&*cloud, &fake.batch("b1", 5)).await;
    assert_eq!(fake.instances().len(), 20);
}

#[tokio::test]
async fn a_bulk_insert_without_room_falls_back_unless_the_nodes_are_wanted_together() {
    let fake = Fake::start().await;
    let cloud = fake.settings(json!({}), json!({}), NAMELESS).connect().unwrap();
    fake.inject(Trouble::RoomFor(2));
    let created = cloud.create(&Batch { together: true, ..fake.batch("b1", 3) }).await.unwrap();
    assert_eq!((kinds(&created), creates(&fake)), (vec![Some(RefusalKind::Capacity); 3], 1));
    let created = cloud.create(&fake.batch("b2", 3)).await.unwrap();
    assert_eq!((kinds(&created), fake.instances().len()), (vec![None, None, Some(RefusalKind::Capacity)], 2));
}

#[tokio::test]
async fn nodes_wanted_together_share_a_script_that_finds_each_its_name() {
    let fake = Fake::start().await;
    let cloud = fake.settings(json!({}), json!({}), "#!/bin/sh\necho '{{name}}'\n").connect().unwrap();
    create(&*cloud, &Batch { together: true, ..fake.batch("b1", 3) }).await;
    let script = &fake.last_create()["instanceProperties"]["metadata"]["items"][0]["value"];
    assert_eq!((creates(&fake), boot(script.as_str().unwrap(), "lab-b1-2")), (1, "lab-b1-2\n".to_owned()));
}

#[tokio::test]
async fn a_gpu_that_one_zone_lacks_is_a_lack_of_capacity_there() {
    let fake = Fake::start().await;
    let created =
        fake.plain().create(&Batch { zone: Some("europe-west4-b".into()), ..with_gpus(&fake) }).await.unwrap();
    assert_eq!(kinds(&created), [Some(RefusalKind::Capacity)]);
}

#[tokio::test]
async fn a_delete_that_is_under_way_is_not_sent_again_and_one_that_failed_says_why() {
    let fake = Fake::start().await;
    let cloud = fake.plain();
    let made = create(&*cloud, &fake.batch("b1", 1)).await;
    fake.world().is_frozen = true;
    for _ in 0..3 {
        cloud.destroy(&made).await.unwrap();
    }
    assert_eq!(fake.world().log.iter().filter(|(request, _)| request.method == "DELETE").count(), 1);
    fake.world().operations.values_mut().for_each(|it| (it.is_done, it.fails) = (true, true));
    assert!(cloud.destroy(&made).await.unwrap_err().message.contains("cannot delete europe-west4-a/lab-b1-0"));
}

#[tokio::test]
async fn a_disk_that_request_adds_goes_with_its_node_unless_it_existed_before() {
    let fake = Fake::start().await;
    let disks =
        json!([{ "initializeParams": { "diskSizeGb": "99" } }, { "source": "disks/genomes", "mode": "READ_ONLY" }]);
    create(&*fake.provider(json!({ "request": { "disks": disks } }), json!({})), &fake.batch_of("b1", "n2-standard-2"))
        .await;
    let sent = &fake.last_create()["disks"];
    assert_eq!(
        (&sent[1]["autoDelete"], &sent[1]["initializeParams"]["labels"]["nodetide-owner"]),
        (&json!(true), &json!("lab"))
    );
    assert_eq!(sent[2], disks[1]);
}

#[tokio::test]
async fn check_finds_each_size_that_would_fail() {
    let fake = Fake::start().await;
    let common = json!({ "image": "family/imported", "override": [{ "sizes": ["n2-*"], "disk": "10GiB" }] });
    let sizes = [size_named("n4-standard-2"), size_named("t2a-standard-1"), Google::size(), with_gpus(&fake).size];
    let expected = "\
        size n2-standard-2: `disk` is 10 GiB, but the image needs 20\n\
        size t2a-standard-1: cannot run an image for x86_64\n\
        size n4-standard-2: needs an image with the guest OS feature GVNIC\n\
        warning: size n1-standard-4: not sold in europe-west4-b\n\
        warning: size n1-standard-4: even one node is more than the quota NVIDIA_T4_GPUS, which is 1\n";
    assert_eq!(complaints(&fake.provider(common, json!({})).check(OWNER, &sizes).await), expected);
}

#[tokio::test]
async fn a_listing_covers_the_whole_region_and_no_other() {
    let fake = Fake::start().await;
    for (id, zone) in [("b1", "europe-west4-c"), ("b2", "europe-west1-b")] {
        create(&*fake.plain(), &support::batch(id, 0..1, &Google::size(), Some(zone.into()))).await;
    }
    let ids: Vec<_> = fake.plain().list(OWNER).await.unwrap().into_iter().map(|instance| instance.id).collect();
    assert_eq!(ids, ["europe-west4-c/lab-b1-0"]);
}

#[tokio::test]
async fn an_instance_identity_gives_a_token() {
    assert_eq!(std::env::var_os("GCE_METADATA_HOST"), None, "it would be asked in place of the fake");
    let fake = Fake::start().await;
    let cloud = fake.provider(json!({}), json!({ "credentials_file": null, "metadata_endpoint": fake.url }));
    assert_eq!(cloud.list(OWNER).await, Ok(vec![]));
    assert_eq!(fake.world().log[0].0.path()[0], "computeMetadata");
}

#[tokio::test]
async fn a_workload_identity_recovers_once_its_file_is_right() {
    let fake = Fake::start().await;
    let (file, proof) = (fake.folder.path().join("workload.json"), fake.folder.path().join("proof"));
    let cloud = fake.provider(json!({}), json!({ "credentials_file": file }));
    std::fs::write(&file, r#"{ "type": "service_account", "client_email": ["hunter2"] }"#).unwrap();
    let message = cloud.list(OWNER).await.unwrap_err().message;
    assert!(message.contains("workload.json") && !message.contains("hunter2"), "{message}");

    let config = json!({
        "type": "external_account", "audience": "//iam.test/pool", "subject_token_type": "urn:ietf:params:oauth:token-type:jwt",
        "token_url": format!("{}/token", fake.url), "credential_source": { "file": proof },
    });
    std::fs::write(&file, config.to_string()).unwrap();
    std::fs::write(&proof, "stale").unwrap();
    assert_eq!(kinds(&cloud.create(&fake.batch("b1", 1)).await.unwrap()), [Some(RefusalKind::Auth)]);
    std::fs::write(&proof, WORKLOAD_TOKEN).unwrap();
    assert_eq!(cloud.list(OWNER).await, Ok(vec![]));
}

#[tokio::test]
async fn a_price_is_the_sum_of_its_parts_and_a_type_with_an_unpriced_part_is_left_out() {
    let entries = Fake::start().await.plain().catalog(true).await.unwrap();
    let prices = |entry: &CatalogEntry| {
        format!("{} {} {:?}", entry.instance_type, entry.price.unwrap(), entry.spot_price.map(f64::from))
    };
    let expected = [
        "a2-ultragpu-1g 5.0775 None",
        "e2-micro 0.008 None",
        "n2-standard-2 0.092 Some(0.028)",
        "t2a-standard-1 0.032 None",
    ];
    assert_eq!(entries.iter().map(prices).collect::<Vec<_>>(), expected);
    assert_eq!((entries[0].gpu_type.as_deref(), entries[0].local_disk_mib), (Some("a100-80gb"), 384_000));
    assert!(entries[1].burstable && !entries[2].takes_spot_maximum && entries[3].architecture == Architecture::Arm64);
}

#[tokio::test]
async fn keys_that_google_would_refuse_are_refused_first() {
    let fake = Fake::start().await;
    let bad_key = |common, user_data: &str| {
        fake.settings(common, json!({}), user_data).validate(OWNER, &[Google::size()]).unwrap_err().key
    };
    assert_eq!(bad_key(json!({ "zones": [] }), USER_DATA), "zones");
    assert_eq!(bad_key(json!({ "zones": ["europe-west4"] }), USER_DATA), "zones");
    assert_eq!(bad_key(json!({ "zones": ["europe-west4-a", "us-east1-b"] }), USER_DATA), "zones");
    assert_eq!(bad_key(json!({ "tags": { "Team": "x" } }), USER_DATA), "tags");
    assert_eq!(bad_key(json!({}), &"x".repeat(300_000)), "user_data");
}

#[tokio::test]
#[ignore = "needs root, google-api-python-client"]
async fn the_discovery_documents_allow_every_request_and_reply() {
    if !crate::isolation::enter("gce::the_discovery_documents_allow_every_request_and_reply") {
        return;
    }
    let (fake, (common, own)) = (Fake::start().await, every_key());
    let bulk = fake.settings(common.clone(), own.clone(), NAMELESS).connect().unwrap();
    create(&*bulk, &Batch { together: true, ..fake.batch("k1", 2) }).await;
    create(&*bulk, &with_gpus(&fake)).await;
    create(&*bulk, &reserved(&fake)).await;
    bulk.check(OWNER, &[with_gpus(&fake).size]).await;
    exercise(&fake, &*fake.provider(common, own)).await;
    let checked = validate(&fake, "gce/validate.py", "autoDelete");
    let methods = "instances.insert instances.bulkInsert instances.aggregatedList instances.get instances.delete disks.aggregatedList \
        disks.delete zoneOperations.get images.getFromFamily subnetworks.get machineTypes.list services.skus.list \
        regions.get acceleratorTypes.list instances.getSerialPortOutput";
    assert!(methods.split(' ').all(|method| checked.contains(method)), "{checked}");
}

#[tokio::test]
async fn a_thousand_nodes_fit_in_one_minutes_quota() {
    for user_data in [NAMELESS, USER_DATA] {
        request_a_thousand::<Google>(user_data, 1500, 25.0).await;
    }
}

#[tokio::test]
async fn spot_prices_include_the_disks_and_are_fetched_once_a_day() {
    let fake = Fake::start().await;
    let cloud = fake.provider(json!({ "disk": "20GiB", "disk_price": 0.073 }), json!({}));
    let expected = Ok(vec![("n2-standard-2".into(), "0.031".parse().unwrap())]);
    assert_eq!(cloud.spot_prices(&[Google::size()]).await, expected);
    fake.world().log.clear();
    assert_eq!((cloud.spot_prices(&[Google::size()]).await, fake.world().log.len()), (expected, 0));
}
