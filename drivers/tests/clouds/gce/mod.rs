//! The Compute Engine driver against its fake, and both against Google's discovery documents.

mod catalog;
mod fake;

use nodetide_drivers::clouds::api::{Architecture, Offer};
use nodetide_planner::{Resources, Size};
use nodetide_pool::{Batch, RefusalKind};
use serde_json::{Value, json};

use self::fake::{Google, WORKLOAD_TOKEN};
use crate::conformance::{Subject, Trouble};
use crate::rest::cases::{create, exercise, kinds, request_a_thousand, validate};
use crate::rest::{Dialect, USER_DATA};
use crate::support::{self, OWNER};

type Fake = crate::rest::Fake<Google>;

const NAMELESS: &str = "#cloud-config\nruncmd: [join {{size}}]\n";

rest_cases!(Fake);

fn every_key() -> (Value, Value) {
    let common = json!({ "disk": "50GiB", "disk_type": "pd-ssd", "public_ip": true, "placement_group": "near", "tags": { "team": "genomics" } });
    (common, json!({ "network_tags": ["slurm"], "service_account": "node@science.iam.gserviceaccount.com" }))
}

fn with_gpus(fake: &Fake) -> Batch {
    let capacity = Resources::new(4, 1000, 2);
    let size = Size { name: "n1-standard-4".into(), capacity, gpu_type: Some("t4".into()), ..Size::default() };
    Batch { size, ..fake.batch("g1", 1) }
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
    let offers = Fake::start().await.plain().offers(true).await.unwrap();
    let prices = |offer: &Offer| {
        format!("{} {} {:?}", offer.instance_type, offer.price.unwrap(), offer.spot_price.map(f64::from))
    };
    let expected = [
        "a2-ultragpu-1g 5.0775 None",
        "e2-micro 0.043 None",
        "n2-standard-2 0.092 Some(0.028)",
        "t2a-standard-1 0.032 None",
    ];
    assert_eq!(offers.iter().map(prices).collect::<Vec<_>>(), expected);
    assert_eq!((offers[0].gpu_type.as_deref(), offers[0].local_disk_mib), (Some("a100-80gb"), 384_000));
    assert!(offers[1].burstable && !offers[2].takes_spot_maximum && offers[3].architecture == Architecture::Arm64);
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
    exercise(&fake, &*fake.provider(common, own)).await;
    let checked = validate(&fake, "gce/validate.py", "autoDelete");
    let methods = "instances.insert instances.bulkInsert instances.aggregatedList instances.get instances.delete disks.aggregatedList \
        disks.delete zoneOperations.get images.getFromFamily subnetworks.get machineTypes.list services.skus.list";
    assert!(methods.split(' ').all(|method| checked.contains(method)), "{checked}");
}

#[tokio::test]
async fn a_thousand_nodes_fit_in_one_minutes_quota() {
    for user_data in [NAMELESS, USER_DATA] {
        request_a_thousand::<Google>(user_data, 1500, 25.0).await;
    }
}
