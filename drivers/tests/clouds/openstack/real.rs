//! The driver against the real Keystone and Nova, which here has a quota of four servers and two items a page.

use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::Stdio;
use std::rc::Rc;
use std::time::Duration;

use nodetide_drivers::clouds::api::Provider;
use nodetide_drivers::clouds::openstack::OpenStackSettings;
use nodetide_planner::{Resources, Size};
use nodetide_pool::{Batch, InstanceRef, InstanceState, RefusalKind};
use serde_json::{Value, json};

use crate::isolation;
use crate::rest::USER_DATA;
use crate::rest::cases::{create, kinds};
use crate::support::{self, OWNER, complaints};

const PASSWORD: &str = "username: admin, password: secret, user_domain_name: Default";
const IMAGE: &str = "155d900f-4e14-4e4c-a73d-069cbf4541e6";

struct Site<'a> {
    auth_url: &'a str,
    folder: &'a Path,
}

impl Site<'_> {
    fn driver(&self, auth: &str, common: Value) -> Rc<dyn Provider> {
        let file = tempfile::NamedTempFile::new_in(self.folder).unwrap().keep().unwrap().1;
        std::fs::write(&file, format!("clouds: {{ site: {{ auth: {{ auth_url: '{}', {auth} }} }} }}", self.auth_url))
            .unwrap();
        let own = json!({
            "project": "admin", "region": "RegionOne", "cloud": "site", "clouds_file": file,
            "network": "3cb9bc59-5699-4588-a4b1-b87f96708bc6", "config_drive": true,
        });
        support::settings::<OpenStackSettings>(common, own, USER_DATA).connect().unwrap()
    }

    /// With the access rules that the manual advises.
    async fn application_credential(&self) -> String {
        let client = reqwest::Client::new();
        let admin = json!({ "name": "admin", "domain": { "id": "default" } });
        let user = json!({ "name": "admin", "domain": { "id": "default" }, "password": "secret" });
        let login = json!({ "auth": { "identity": { "methods": ["password"], "password": { "user": user } }, "scope": { "project": admin } } });
        let reply = client.post(format!("{}/auth/tokens", self.auth_url)).json(&login).send().await.unwrap();
        let (token, issued) = (reply.headers()["x-subject-token"].clone(), reply.json::<Value>().await.unwrap());
        let url = format!(
            "{}/users/{}/application_credentials",
            self.auth_url,
            issued["token"]["user"]["id"].as_str().unwrap()
        );
        let rules: Value =
            serde_json::from_str(include_str!("../../../../deploy/openstack/access-rules.json")).unwrap();
        let wish = json!({ "application_credential": { "name": "nodetide", "roles": [{ "name": "member" }, { "name": "reader" }], "access_rules": rules } });
        let made: Value =
            client.post(url).header("x-auth-token", token).json(&wish).send().await.unwrap().json().await.unwrap();
        let made = &made["application_credential"];
        format!("application_credential_id: {}, application_credential_secret: {}", made["id"], made["secret"])
    }
}

fn flavor(name: &str) -> Size {
    Size { name: name.into(), capacity: Resources::new(1, 400, 0), price: "0.01".parse().unwrap(), ..Size::default() }
}

fn batch(id: &str, count: usize, size: &Size) -> Batch {
    support::batch(id, 0..count, size, Some("nova".into()))
}

/// As the daemon does, until they have gone.
async fn destroy_all(cloud: &dyn Provider, made: &[InstanceRef]) {
    let ids: Vec<_> = made.iter().map(|instance| instance.id.clone()).collect();
    while !cloud.look_up(OWNER, &ids).await.unwrap().is_empty() {
        cloud.destroy(made).await.unwrap();
        tokio::time::sleep(Duration::from_millis(500)).await;
    }
    assert_eq!(cloud.list(OWNER).await, Ok(vec![]));
    cloud.destroy(made).await.unwrap();
}

async fn an_unreachable_cell_never_reads_as_gone(cloud: &dyn Provider, server: &InstanceRef, folder: &Path) {
    std::fs::write(folder.join("cells-are-down"), "").unwrap();
    let message = cloud.list(OWNER).await.unwrap_err().message;
    assert!(message.contains("cannot reach the cell"), "{message}");
    cloud.look_up(OWNER, std::slice::from_ref(&server.id)).await.unwrap_err();
    cloud.destroy(std::slice::from_ref(server)).await.unwrap_err();
    std::fs::remove_file(folder.join("cells-are-down")).unwrap();
    assert_eq!(cloud.list(OWNER).await.unwrap().len(), 1);
}

/// The site keeps deleted servers for an hour, unless they are deleted by force.
async fn servers_come_once_and_go(cloud: &dyn Provider) {
    let wanted = batch("b1", 3, &flavor("m1.tiny"));
    let mut made = create(cloud, &wanted).await;
    made.extend(create(cloud, &wanted).await);
    let listed = cloud.list(OWNER).await.unwrap();
    assert_eq!(listed.len(), 3);
    assert!(
        listed
            .iter()
            .all(|server| server.state == InstanceState::Running && server.tags.as_ref() == Some(&wanted.tags))
    );
    assert_eq!(cloud.list("la").await, Ok(vec![]));
    made.truncate(3);

    made.extend(create(cloud, &batch("b2", 1, &flavor("m1.tiny"))).await);
    assert_eq!(kinds(&cloud.create(&batch("b7", 1, &flavor("m1.tiny"))).await.unwrap()), [Some(RefusalKind::Quota)]);
    destroy_all(cloud, &made).await;
}

async fn refusals_are_typed_and_leave_nothing(cloud: &dyn Provider) {
    let no_host = cloud.create(&batch("b3", 1, &flavor("m1.xlarge"))).await.unwrap().remove(0).outcome.unwrap_err();
    assert!(no_host.kind == RefusalKind::Capacity && no_host.message.contains("No valid host"), "{no_host:?}");
    let no_zone = Batch { zone: Some("nowhere".into()), ..batch("b4", 1, &flavor("m1.tiny")) };
    assert_eq!(kinds(&cloud.create(&no_zone).await.unwrap()), [Some(RefusalKind::Capacity)]);
    let mut too_long = batch("b5", 1, &flavor("m1.tiny"));
    std::sync::Arc::make_mut(&mut too_long.tags).insert("long".into(), "x".repeat(256).into());
    assert_eq!(kinds(&cloud.create(&too_long).await.unwrap()), [Some(RefusalKind::Invalid)]);
    assert_eq!(cloud.list(OWNER).await, Ok(vec![]));
}

async fn scenario(site: Site<'_>) {
    let plain = json!({ "image": IMAGE });
    let wrong = site.driver("username: admin, password: wrong", plain.clone());
    assert_eq!(kinds(&wrong.create(&batch("b0", 1, &flavor("m1.tiny"))).await.unwrap()), [Some(RefusalKind::Auth)]);

    let cloud = site.driver(&site.application_credential().await, plain);
    let findings = cloud.check(OWNER, &[flavor("m1.tiny")]).await;
    assert!(
        complaints(&findings).is_empty() && format!("{findings:?}").contains("quota instances is 4"),
        "{findings:?}"
    );
    assert!(
        cloud.catalog(false).await.unwrap().iter().any(|entry| (&*entry.instance_type, entry.cpus) == ("m1.xlarge", 8))
    );
    servers_come_once_and_go(&*cloud).await;
    refusals_are_typed_and_leave_nothing(&*cloud).await;

    let on_volumes = site.driver(PASSWORD, json!({ "image": IMAGE, "disk": "1GiB" }));
    let size = Size { capacity: Resources { scratch_mib: 1024, ..Resources::new(1, 400, 0) }, ..flavor("m1.tiny") };
    let on_local_disk = create(&*cloud, &batch("b8", 1, &size)).await;
    assert!(cloud.console(&on_local_disk[0]).await.unwrap().unwrap().contains("FAKE CONSOLE"));
    destroy_all(&*cloud, &on_local_disk).await;
    let made = create(&*on_volumes, &batch("b6", 1, &size)).await;
    an_unreachable_cell_never_reads_as_gone(&*on_volumes, &made[0], site.folder).await;
    destroy_all(&*on_volumes, &made).await;
}

#[tokio::test]
#[ignore = "needs root, Nova and Keystone"]
async fn nova_and_keystone_serve_the_driver() {
    if !isolation::enter("openstack::real::nova_and_keystone_serve_the_driver") {
        return;
    }
    let folder = tempfile::TempDir::new().unwrap();
    let mut servers = isolation::python("openstack/serve.py");
    let mut servers = servers.arg(folder.path()).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    let auth_url =
        BufReader::new(servers.stdout.take().unwrap()).lines().next().expect("the servers did not start").unwrap();
    let site = Site { auth_url: &auth_url, folder: folder.path() };
    tokio::time::timeout(Duration::from_mins(10), scenario(site)).await.unwrap();
    servers.kill().unwrap();
    servers.wait().unwrap();
}
