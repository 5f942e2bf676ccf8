//! The Azure driver against its fake, and both against the types of Azure's SDK.

mod catalog;
mod fake;

use nodetide_drivers::clouds::api::{Architecture, CatalogEntry};
use nodetide_pool::{Batch, InstanceState, RefusalKind};
use serde_json::{Value, json};

use self::fake::{Azure, GROUP, WORKLOAD_TOKEN};
use crate::conformance::Subject;
use crate::rest::cases::{a_slow_failure_keeps_its_cause, create, exercise, kinds, request_a_thousand, validate};
use crate::rest::{Dialect, Life, USER_DATA};
use crate::support::{CLUSTER, OWNER, complaints, size_named};

type Fake = crate::rest::Fake<Azure>;

rest_cases!(Fake, nodes_wanted_together_come_all_or_none: "each machine takes a request, so the daemon gives a part back");

const CAPTURED: &str = "Microsoft.Compute/galleries/ours/images/captured/versions/1.0.7";

fn every_key() -> (Value, Value) {
    let common = json!({
        "disk": "50GiB", "disk_type": "Premium_LRS", "public_ip_price": 0.005, "tags": { "Team": "Genomics" },
        "placement_group": { "2": format!("{GROUP}/Microsoft.Compute/proximityPlacementGroups/near") },
        "encrypt_disks": true, "disk_key": format!("{GROUP}/Microsoft.Compute/diskEncryptionSets/key"),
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
    assert_eq!(properties["proximityPlacementGroup"]["id"], common["placement_group"]["2"]);
    assert_eq!(properties["securityProfile"], json!({ "securityType": "Standard", "encryptionAtHost": true }));
    assert_eq!(properties["osProfile"]["customData"], "IyEvYmluL3NoCmhvc3RuYW1lICdsYWItYjEtMCcK");
    assert_eq!(fake.attachments(), 4);
}

fn hpc_keys() -> Value {
    let compute = |path| format!("{GROUP}/Microsoft.Compute/{path}");
    json!({
        "image": format!("{GROUP}/{CAPTURED}"), "smt": false, "scale_set": compute("virtualMachineScaleSets/near"),
        "reservation": [{ "id": compute("capacityReservationGroups/near"), "size": "Standard_D2s_v5", "count": 1, "zone": "2" }],
        "request": { "properties": { "storageProfile": { "dataDisks": [{ "lun": 1, "createOption": "Empty", "diskSizeGB": 9 }] } } },
    })
}

fn reserved(fake: &Fake) -> Batch {
    let mut batch = fake.batch_of("r1", "Standard_D2s_v5-reserved");
    batch.size.instance_type = Some("Standard_D2s_v5".into());
    batch
}

#[tokio::test]
async fn a_captured_image_launches_as_it_needs_in_a_scale_set_and_a_reservation() {
    let (fake, keys) = (Fake::start().await, hpc_keys());
    create(&*fake.provider(keys.clone(), json!({})), &reserved(&fake)).await;
    let properties = &fake.last_create()["properties"];
    assert_eq!(properties["securityProfile"]["uefiSettings"]["secureBootEnabled"], false, "GPU modules are unsigned");
    assert_eq!(properties["virtualMachineScaleSet"]["id"], keys["scale_set"]);
    assert_eq!(properties["capacityReservation"]["capacityReservationGroup"]["id"], keys["reservation"][0]["id"]);
    assert_eq!(properties["hardwareProfile"]["vmSizeProperties"]["vCPUsPerCore"], 1);
    assert_eq!(
        properties["networkProfile"]["networkInterfaceConfigurations"][0]["properties"]["enableAcceleratedNetworking"],
        true
    );
    let added = &properties["storageProfile"]["dataDisks"][0];
    assert_eq!([&added["name"], &added["deleteOption"]], ["lab-r1-0-disk0", "Delete"]);
}

#[tokio::test]
async fn a_marketplace_image_brings_its_plan() {
    let fake = Fake::start().await;
    create(&*fake.provider(json!({ "image": "maker:node:base:latest" }), json!({})), &fake.batch("b1", 1)).await;
    assert_eq!(fake.last_create()["plan"], json!({ "publisher": "maker", "product": "node", "name": "base" }));
}

#[tokio::test]
async fn a_disk_counts_as_the_size_that_azure_charges_for() {
    let fake = Fake::start().await;
    let settings = fake.settings(json!({ "disk": "200GiB", "disk_price": 0.073 }), json!({}), "");
    assert_eq!(settings.launch.spec(&Azure::size()).extras(), "0.0272".parse().unwrap(), "256 and 16 GiB");
}

#[tokio::test]
async fn a_slow_allocation_failure_keeps_its_cause() {
    a_slow_failure_keeps_its_cause(Fake::start().await, "ZonalAllocationFailed").await;
}

#[tokio::test]
async fn check_finds_each_size_that_would_fail() {
    let fake = Fake::start().await;
    let specialized = format!("{GROUP}/Microsoft.Compute/galleries/ours/images/specialized");
    let overrides =
        json!([{ "sizes": ["*_A10_*"], "disk_type": "Premium_LRS" }, { "sizes": ["none"], "image": specialized }]);
    let cloud = fake.provider(json!({ "image": format!("{GROUP}/{CAPTURED}"), "override": overrides }), json!({}));
    let sizes = "F2 D2ds_v6 DC2as_v5 E4-2s_v5 NV6ads_A10_v5 ND96isr_H100_v5".split(' ');
    let found =
        complaints(&cloud.check(OWNER, &Vec::from_iter(sizes.map(|it| size_named(&format!("Standard_{it}"))))).await);
    let expected = "\
        size Standard_F2: cannot boot an image of generation V2\n\
        size Standard_DC2as_v5: is only for confidential machines\n\
        size Standard_D2ds_v6: needs an image that is marked for NVMe\n\
        size Standard_NV6ads_A10_v5: takes no premium disks\n\
        warning: size Standard_E4-2s_v5: not sold in 1\n\
        warning: size Standard_ND96isr_H100_v5: InfiniBand works only with `scale_set`\n\
        warning: size Standard_ND96isr_H100_v5: even one node is more than the quota standardNDSH100v5Family, which is 0\n";
    let (first, rest) = found.split_once('\n').unwrap();
    assert!(first.contains("it is specialized"), "{first}");
    assert_eq!(rest, expected);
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
    let entries = fake.plain().catalog(true).await.unwrap();
    let row = |it: &CatalogEntry| {
        let gpu_type = it.gpu_type.as_deref().unwrap_or("-");
        format!(
            "{} {} {} {} {gpu_type} {} {}",
            it.family,
            it.cpus,
            it.memory_mib,
            it.gpus,
            it.local_disk_mib,
            it.price.unwrap()
        )
    };
    let expected = [
        "bpsv2 2 512 0 - 0 0.0096",
        "ddsv6 2 8192 0 - 112640 0.15",
        "dsv5 2 8192 0 - 0 0.115",
        "esv5 2 32768 0 - 0 0.304",
        "ncadsa100v4 24 225280 1 a100 65536 4.775",
        "ndasv4_a100 96 921600 8 a100 0 27.00",
        "ndsh100v5 96 1945600 8 h100 0 98.00",
        "nvadsa10v5 6 56320 1 a10-slice 0 0.50",
    ];
    assert_eq!(entries.iter().map(row).collect::<Vec<_>>(), expected);
    assert_eq!(entries[2].spot_price.map(f64::from), Some(0.021_251));
    assert!(entries[0].burstable && entries[0].architecture == Architecture::Arm64 && entries[1].misfit.is_some());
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
        assert_eq!(complaints(&cloud.check(OWNER, &[]).await), "");
        create(&*cloud, &fake.batch(id, 1)).await;
    }
    create(&*fake.provider(hpc_keys(), json!({})), &reserved(&fake)).await;
    fake.world().attachments.iter_mut().for_each(|found| found.holder = None);
    fake.evict("lab-i1-0");
    exercise(&fake, &*fake.provider(common, own)).await;
    let checked = validate(&fake, "azure/validate.py", "deleteOption");
    let operations = "machines_create_or_update machines_list_all machines_get machines_delete disks_delete interfaces_delete \
        addresses_delete skus_list subnets_get groups_get machine_images_list community_gallery_images_get \
        usage_list machines_retrieve_boot_diagnostics_data";
    assert!(operations.split(' ').all(|operation| checked.contains(operation)), "{checked}");
}

#[tokio::test]
#[ignore = "needs 80 s, at Azure's rate"]
async fn a_thousand_nodes_keep_to_the_documented_rate() {
    request_a_thousand::<Azure>(USER_DATA, 200, 10.0).await;
}
