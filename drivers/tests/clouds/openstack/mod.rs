//! The OpenStack driver against its fake.

mod fake;
mod real;

use nodetide_planner::Size;
use nodetide_pool::{Batch, InstanceState, RefusalKind};
use serde_json::json;

use self::fake::{HIDDEN_IMAGE, Nova, PASSWORD};
use crate::conformance::Subject;
use crate::rest::cases::{a_slow_failure_keeps_its_cause, create, kinds, request_a_thousand};
use crate::rest::{Attachment, Dialect, Life, USER_DATA};
use crate::support::{CLUSTER, OWNER, complaints, size_named};

type Fake = crate::rest::Fake<Nova>;

rest_cases!(
    Fake,
    nodes_wanted_together_come_all_or_none: "each server takes a request, so the daemon gives a part back",
);

fn write(fake: &Fake, file: &str, auth: &str) {
    std::fs::write(fake.folder.path().join(file), format!("clouds:\n  site:\n    auth: {{ {auth} }}\n")).unwrap();
}

#[tokio::test]
async fn a_server_is_asked_for_as_the_config_says() {
    let fake = Fake::start().await;
    let group = "11111111-2222-4333-8444-555555555555";
    let cloud = fake.provider(
        json!({ "placement_group": group, "disk_type": "ssd", "extra_networks": ["storage"] }),
        json!({ "security_groups": ["slurm"] }),
    );
    create(&*cloud, &Batch { together: true, ..fake.batch("b1", 1) }).await;
    let body = fake.last_create();
    let (server, volumes) = (&body["server"], &body["server"]["block_device_mapping_v2"]);
    assert_eq!(
        [&server["flavorRef"], &server["networks"][0]["uuid"], &volumes[0]["uuid"]],
        ["3", "id-of-inner", "id-of-node"]
    );
    assert_eq!([&volumes[0]["volume_size"], &volumes[1]["volume_size"]], [20, 10]);
    assert_eq!([&server["availability_zone"], &server["security_groups"][0]["name"]], ["hall-1", "slurm"]);
    assert_eq!(body["os:scheduler_hints"]["group"], group);
    assert_eq!(server["networks"][1]["uuid"], "id-of-storage");
}

#[tokio::test]
async fn scratch_needs_no_boot_volume_and_any_image_that_can_be_booted_is_found() {
    let fake = Fake::start().await;
    for (id, image) in [("b1", "community"), ("b2", "hidden"), ("b3", HIDDEN_IMAGE)] {
        create(&*fake.provider(json!({ "disk": null, "image": image }), json!({})), &fake.batch(id, 1)).await;
        assert!(fake.last_create()["server"]["imageRef"].as_str().unwrap().ends_with(image));
    }
}

#[tokio::test]
async fn a_slow_lack_of_hosts_keeps_its_cause() {
    a_slow_failure_keeps_its_cause(Fake::start().await, "No valid host").await;
}

#[tokio::test]
async fn a_volume_that_is_too_slow_is_named_and_not_soon_tried_again() {
    let fake = Fake::start().await;
    create(&*fake.plain(), &fake.batch("b1", 1)).await;
    for machine in fake.world().machines.values_mut() {
        machine.body["fault"] =
            json!("Build of instance aborted: Volume v-7 did not finish being created even after we waited");
        machine.set(Life::Failed);
    }
    let failure = fake.plain().list(OWNER).await.unwrap().remove(0).failure.unwrap();
    assert_eq!((failure.kind, failure.retry_after.unwrap().as_secs()), (RefusalKind::Invalid, 3600));
    assert!(failure.message.contains("v-7") && failure.message.contains("disk_type"));
}

#[tokio::test]
async fn the_volumes_that_nova_leaves_behind_are_swept_but_not_one_that_a_person_attached() {
    const SLOW: &str = "88888888-2222-4333-8444-555555555555";
    let fake = Fake::start().await;
    let (cloud, volume) = (fake.plain(), |name: &str| Attachment {
        kind: "volume",
        name: name.into(),
        tags: json!({}),
        ..Attachment::default()
    });
    let made = create(&*cloud, &fake.batch("b1", 2)).await;
    {
        let mut world = fake.world();
        world.attachments.extend([volume(SLOW), Attachment { holder: Some(made[0].id.to_string()), ..volume("data") }]);
        let failed = world.machines.get_mut(made[1].id.as_str()).unwrap();
        failed.body["fault"] =
            json!(format!("Build of instance 1 aborted: Volume {SLOW} did not finish being created"));
        failed.set(Life::Failed);
        world.deletes_hang = true;
    }
    cloud.destroy(&made).await.unwrap();
    cloud.sweep(OWNER, CLUSTER).await.unwrap();
    assert_eq!(fake.world().attachments_of("volume").len(), 5, "only the slow one is loose so far");

    fake.world().attachments.iter_mut().for_each(|attachment| attachment.goes_with_holder = false);
    made.iter().for_each(|server| fake.world().remove(&server.id));
    cloud.sweep(OWNER, CLUSTER).await.unwrap();
    assert_eq!(Vec::from_iter(fake.world().attachments_of("volume").into_keys()), ["data"]);
}

#[tokio::test]
async fn check_finds_each_size_that_would_fail() {
    let fake = Fake::start().await;
    let cloud =
        fake.provider(json!({ "disk": null, "image": HIDDEN_IMAGE, "placement_group": HIDDEN_IMAGE }), json!({}));
    let expected = "\
        size m1.medium: its disk has 20 GiB, but the image needs 30\n\
        size g1.large: the flavor has no disk, so it needs `disk`, to boot from a volume\n\
        warning: all multi-node jobs share the server group, which holds at most 10 servers\n\
        warning: size g1.large: even one node is more than the quota cores, which is 4\n";
    assert_eq!(complaints(&cloud.check(OWNER, &[Nova::size(), size_named("g1.large")]).await), expected);
}

#[tokio::test]
async fn a_way_to_log_in_that_is_not_supported_is_named() {
    let fake = Fake::start().await;
    let entry =
        format!("clouds:\n  site:\n    auth_type: v3oidcaccesstoken\n    auth: {{ auth_url: '{}' }}\n", fake.url);
    std::fs::write(fake.folder.path().join("clouds.yaml"), entry).unwrap();
    assert!(fake.plain().list(OWNER).await.unwrap_err().message.contains("v3oidcaccesstoken is not supported"));
}

#[tokio::test]
async fn an_image_name_that_is_not_unique_is_refused() {
    let fake = Fake::start().await;
    let created = fake.provider(json!({ "image": "twice" }), json!({})).create(&fake.batch("b1", 1)).await.unwrap();
    assert_eq!(kinds(&created), [Some(RefusalKind::Invalid)]);
}

#[tokio::test]
async fn a_server_in_error_that_still_runs_is_not_taken_for_dead() {
    let fake = Fake::start().await;
    let made = create(&*fake.plain(), &fake.batch("b1", 1)).await;
    fake.world().machines.get_mut(made[0].id.as_str()).unwrap().body["status"] = json!("ERROR");
    assert_eq!(fake.plain().list(OWNER).await.unwrap()[0].state, InstanceState::Running);
    assert_eq!(create(&*fake.plain(), &fake.batch("b1", 1)).await, made, "nor when its create is sent again");
}

#[tokio::test]
async fn credentials_for_another_project_never_read_as_empty() {
    let fake = Fake::start().await;
    let cloud = fake.provider(json!({}), json!({ "project": "arts" }));
    assert!(cloud.list(OWNER).await.unwrap_err().message.contains("for project science, not arts"));
}

#[tokio::test]
async fn a_wrong_secret_is_tried_once_and_never_quoted_and_can_be_replaced() {
    let fake = Fake::start().await;
    write(&fake, "clouds.yaml", &format!("auth_url: '{}/identity/v3/', application_credential_id: a", fake.url));
    write(&fake, "secure.yaml", "application_credential_secret: hunter2");
    let cloud = fake.plain();
    let message = cloud.list(OWNER).await.unwrap_err().message;
    assert!(message.contains("refuses the credentials") && !message.contains("hunter2"), "{message}");
    assert_eq!(fake.world().log.len(), 1);

    write(&fake, "secure.yaml", "application_credential_secret: [hunter2");
    let message = cloud.list(OWNER).await.unwrap_err().message;
    assert!(message.contains("secure.yaml, line 3") && !message.contains("hunter2"), "{message}");

    write(&fake, "secure.yaml", &format!("application_credential_secret: '{PASSWORD}'"));
    assert_eq!(cloud.list(OWNER).await, Ok(vec![]));
}

#[tokio::test]
async fn clouds_yaml_is_read_as_people_save_it() {
    let fake = Fake::start().await;
    let (cloud, path) = (fake.plain(), fake.folder.path().join("clouds.yaml"));
    let clean = std::fs::read_to_string(&path).unwrap();
    let odd_neighbour = "  other:\n    verify: false\n    auth: { scopes: [a, b] }\ncache: {}\n";
    let merged = clean
        .replace("clouds:", "base: &base\n  username: daemon\nclouds:")
        .replace("      username: daemon", "      <<: *base");
    for text in
        [format!("\u{feff}{}", clean.replace('\n', "\r\n")), format!("# ours\n---\n\n{clean}{odd_neighbour}"), merged]
    {
        std::fs::write(&path, &text).unwrap();
        fake.world().expire_tokens();
        assert_eq!(cloud.list(OWNER).await, Ok(vec![]), "{text}");
    }
}

#[tokio::test]
async fn flavors_are_offered_with_their_gpus_and_no_price() {
    let entry = Fake::start().await.plain().catalog(true).await.unwrap().pop().unwrap();
    assert_eq!((&*entry.family, entry.gpus, entry.gpu_type.as_deref()), ("g1", 2, Some("a100")));
    assert_eq!((entry.local_disk_mib, entry.price), (102_400, None));
}

#[tokio::test]
async fn what_openstack_cannot_do_is_refused_first() {
    let fake = Fake::start().await;
    let complaint =
        |common, size| fake.settings(common, json!({}), USER_DATA).validate(OWNER, &[size]).unwrap_err().message;
    assert!(complaint(json!({ "public_ip": true }), Nova::size()).contains("floating"));
    assert!(complaint(json!({ "placement_group": "near" }), Nova::size()).contains("server group"));
    assert!(complaint(json!({}), Size { spot: true, ..Nova::size() }).contains("spot"));
}

#[tokio::test]
#[ignore = "needs 45 s, at the default rate"]
async fn a_thousand_nodes_keep_to_the_default_rate() {
    request_a_thousand::<Nova>(USER_DATA, 100, 20.0).await;
}
