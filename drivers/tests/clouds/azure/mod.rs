//! The Azure driver against its fake, and both against the types of Azure's SDK.

mod catalog;
mod fake;

use nodetide_drivers::clouds::api::{Architecture, Offer};
use nodetide_pool::{Batch, InstanceState, RefusalKind};
use serde_json::{Value, json};

use self::fake::{Azure, GROUP, WORKLOAD_TOKEN};
use crate::conformance::Subject;
use crate::rest::cases::{create, exercise, kinds, request_a_thousand, validate};
use crate::rest::{Life, USER_DATA};
use crate::support::{CLUSTER, OWNER};

type Fake = crate::rest::Fake<Azure>;

rest_cases!(Fake);

fn every_key() -> (Value, Value) {
    let common = json!({
        "disk": "50GiB", "disk_type": "Premium_LRS", "public_ip_price": 0.005, "tags": { "Team": "Genomics" },
        "placement_group": format!("{GROUP}/Microsoft.Compute/proximityPlacementGroups/near"),
    });
    let own = json!({
        "security_group": format!("{GROUP}/Microsoft.Network/networkSecurityGroups/nodes"), "accelerated_networking": true,
        "identity": format!("{GROUP}/Microsoft.ManagedIdentity/userAssignedIdentities/node"),
    });
    (common, own)
}

#[tokio::test]
async fn a_machine_is_asked_for_as_the_config_says() {
    let (fake, (common, own)) = (Fake::start().await, every_key());
    create(&*fake.provider(common.clone(), own), &Batch { together: true, ..fake.batch("b1", 1) }).await;
    let body = fake.last_create();
    let properties = &body["properties"];
    assert_eq!([&body["location"], &body["zones"][0], &body["tags"]["Team"]], ["westeurope", "2", "Genomics"]);
    assert_eq!([&properties["priority"], &properties["evictionPolicy"]], ["Spot", "Delete"]);
    assert_eq!(properties["billingProfile"]["maxPrice"], 0.11055, "less the address, and rounded down");
    assert_eq!(properties["proximityPlacementGroup"]["id"], common["placement_group"]);
    assert_eq!(properties["osProfile"]["customData"], "IyEvYmluL3NoCmhvc3RuYW1lICdsYWItYjEtMCcK");
    assert_eq!(fake.attachments(), 4);
}

#[tokio::test]
async fn a_working_machine_whose_last_update_failed_is_not_taken_for_dead() {
    let fake = Fake::start().await;
    create(&*fake.plain(), &fake.batch("b1", 2)).await;
    fake.world().machines.get_mut("lab-b1-0").unwrap().body["provisioningState"] = json!("Failed");
    fake.world().machines.get_mut("lab-b1-1").unwrap().set(Life::Failed);
    let states: Vec<_> = fake.plain().list(OWNER).await.unwrap().iter().map(|instance| instance.state).collect();
    assert_eq!(states, [InstanceState::Running, InstanceState::Stopped]);
    create(&*fake.plain(), &fake.batch("b1", 1)).await;
}

#[tokio::test]
async fn loose_interfaces_and_addresses_are_swept_unless_their_machine_exists() {
    let fake = Fake::start().await;
    create(&*fake.plain(), &fake.batch("b1", 11)).await;
    fake.world().attachments.iter_mut().for_each(|found| found.holder = None);
    fake.evict("lab-b1-10");
    fake.plain().sweep(OWNER, CLUSTER).await.unwrap();
    assert_eq!(fake.attachments(), 40);
    assert!(fake.world().attachments.iter().all(|found| !found.name.starts_with("lab-b1-10-")));
}

#[tokio::test]
async fn an_unknown_subscription_does_not_read_as_gone() {
    let fake = Fake::start().await;
    let cloud = fake.provider(json!({}), json!({ "subscription": "other" }));
    assert!(cloud.look_up(OWNER, &["lab-b1-0".into()]).await.unwrap_err().message.contains("SubscriptionNotFound"));
}

#[tokio::test]
async fn a_managed_identity_gives_a_token() {
    let fake = Fake::start().await;
    let endpoint = format!("{}/metadata/identity/oauth2/token", fake.url);
    let own = json!({ "credentials": "managed-identity", "credentials_file": null, "login_endpoint": endpoint });
    assert_eq!(fake.provider(json!({}), own).list(OWNER).await, Ok(vec![]));
    assert_eq!(fake.world().log[0].0.parameter("client_id").unwrap(), "daemon");
}

#[tokio::test]
async fn a_workload_identity_is_read_anew_and_never_quoted() {
    let fake = Fake::start().await;
    let file = fake.folder.path().join("proof");
    let cloud = fake.provider(json!({}), json!({ "credentials": "workload-identity", "credentials_file": file }));
    std::fs::write(&file, "a.stale.proof").unwrap();
    assert_eq!(kinds(&cloud.create(&fake.batch("b1", 1)).await.unwrap()), [Some(RefusalKind::Auth)]);
    let message = cloud.list(OWNER).await.unwrap_err().message;
    assert!(message.contains("AADSTS7000215") && !message.contains("stale"), "{message}");
    std::fs::write(&file, WORKLOAD_TOKEN).unwrap();
    assert_eq!(cloud.list(OWNER).await, Ok(vec![]));
}

#[tokio::test]
async fn offers_have_the_linux_price_and_only_sizes_for_sale() {
    let fake = Fake::start().await;
    let offers = fake.plain().offers(true).await.unwrap();
    let row = |offer: &Offer| format!("{} {} {} {}", offer.family, offer.cpus, offer.memory_mib, offer.price.unwrap());
    let expected = ["dsv5 2 8192 0.115", "bpsv2 2 512 0.0096", "ncadsa100v4 24 225280 4.775", "esv5 2 32768 0.304"];
    assert_eq!(offers.iter().map(row).collect::<Vec<_>>(), expected);
    assert_eq!(offers[0].spot_price.map(f64::from), Some(0.021_251));
    assert!(offers[1].burstable && offers[1].architecture == Architecture::Arm64);
    assert_eq!((offers[2].gpus, offers[2].gpu_type.as_deref(), offers[2].local_disk_mib), (1, Some("a100"), 65_536));
    assert!(fake.world().log.iter().all(|(request, _)| request.path()[0] != "api" || request.token().is_empty()));
}

#[tokio::test]
async fn keys_that_azure_would_refuse_are_refused_first() {
    let fake = Fake::start().await;
    let bad_key = |common, own| fake.settings(common, own, USER_DATA).validate(OWNER, &[]).unwrap_err().key;
    assert_eq!(bad_key(json!({ "image": "ubuntu" }), json!({})), "image");
    assert_eq!(bad_key(json!({ "zones": ["westeurope-1"] }), json!({})), "zones");
    assert_eq!(bad_key(json!({ "tags": { "a/b": "c" } }), json!({})), "tags");
    assert_eq!(bad_key(json!({}), json!({ "subnet": "nodes" })), "subnet");
    assert_eq!(bad_key(json!({}), json!({ "resource_group": "a/b" })), "resource_group");
    assert_eq!(bad_key(json!({}), json!({ "ssh_key": "~/.ssh/id.pub" })), "ssh_key");
}

#[tokio::test]
#[ignore = "needs root, azure-mgmt-compute and azure-mgmt-network"]
async fn the_sdk_allows_every_request_and_reply() {
    if !crate::isolation::enter("azure::the_sdk_allows_every_request_and_reply") {
        return;
    }
    let (fake, (common, own)) = (Fake::start().await, every_key());
    let managed = format!("{GROUP}/Microsoft.Compute/images/node");
    for (id, image) in
        [("i1", "maker:node:base:latest"), ("i2", "/CommunityGalleries/all/Images/node"), ("i3", &managed)]
    {
        let cloud = fake.provider(json!({ "image": image }), json!({}));
        cloud.check(OWNER, &[]).await.unwrap();
        create(&*cloud, &fake.batch(id, 1)).await;
    }
    fake.world().attachments.iter_mut().for_each(|found| found.holder = None);
    fake.evict("lab-i1-0");
    exercise(&fake, &*fake.provider(common, own)).await;
    let checked = validate(&fake, "azure/validate.py", "deleteOption");
    let operations = "machines_create_or_update machines_list_all machines_get machines_delete disks_delete interfaces_delete \
        addresses_delete skus_list subnets_get groups_get machine_images_list community_gallery_images_get";
    assert!(operations.split(' ').all(|operation| checked.contains(operation)), "{checked}");
}

#[tokio::test]
#[ignore = "needs 80 s, at Azure's rate"]
async fn a_thousand_nodes_keep_to_the_documented_rate() {
    request_a_thousand::<Azure>(USER_DATA, 200, 10.0).await;
}
