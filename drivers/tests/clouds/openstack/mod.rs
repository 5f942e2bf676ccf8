//! The OpenStack driver against its fake.

mod fake;
mod real;

use nodetide_planner::Size;
use nodetide_pool::{Batch, InstanceState, RefusalKind};
use serde_json::json;

use self::fake::{Nova, PASSWORD};
use crate::conformance::Subject;
use crate::rest::cases::{create, kinds, request_a_thousand};
use crate::rest::{Dialect, USER_DATA};
use crate::support::OWNER;

type Fake = crate::rest::Fake<Nova>;

rest_cases!(Fake);

fn write(fake: &Fake, file: &str, auth: &str) {
    std::fs::write(fake.folder.path().join(file), format!("clouds:\n  site:\n    auth: {{ {auth} }}\n")).unwrap();
}

#[tokio::test]
async fn a_server_is_asked_for_as_the_config_says() {
    let fake = Fake::start().await;
    let group = "11111111-2222-4333-8444-555555555555";
    let cloud =
        fake.provider(json!({ "placement_group": group, "disk_type": "ssd" }), json!({ "security_groups": ["slurm"] }));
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
    let offer = Fake::start().await.plain().offers(true).await.unwrap().pop().unwrap();
    assert_eq!((&*offer.family, offer.gpus, offer.gpu_type.as_deref()), ("g1", 2, Some("a100")));
    assert_eq!((offer.local_disk_mib, offer.price), (102_400, None));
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
