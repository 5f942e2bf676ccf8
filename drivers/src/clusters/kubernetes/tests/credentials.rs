//! Against a server that takes one token, and a credential plug-in that prints the token in a file.

use std::fs;
use std::path::PathBuf;
use std::time::Duration;

use axum::Router;
use axum::http::{HeaderMap, StatusCode, header};
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::clusters::kubernetes::KubernetesSettings;
use crate::clusters::kubernetes::api::Api;

/// It counts its runs, and waits for as long as there is a file `stall`.
const PLUG_IN: &str = r#"cd "$0"; echo >>runs; while [ -e stall ]; do sleep 0.05; done; cat credential"#;

struct Scene {
    folder: TempDir,
    api: Api,
}

impl Scene {
    async fn new() -> Self {
        let folder = TempDir::new().unwrap();
        let accepted = folder.path().join("accepted");
        let answer = async move |headers: HeaderMap| {
            let is_accepted =
                headers[header::AUTHORIZATION] == format!("Bearer {}", fs::read_to_string(accepted).unwrap());
            (if is_accepted { StatusCode::OK } else { StatusCode::UNAUTHORIZED }, "{}")
        };
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let exec = json!({ "apiVersion": "client.authentication.k8s.io/v1", "command": "sh", "args": ["-c", PLUG_IN, folder.path()] });
        let kubeconfig = json!({
            "current-context": "test",
            "clusters": [{ "name": "test", "cluster": { "server": format!("http://{}", listener.local_addr().unwrap()) } }],
            "users": [{ "name": "test", "user": { "exec": exec } }],
            "contexts": [{ "name": "test", "context": { "cluster": "test", "user": "test" } }],
        });
        let file = folder.path().join("kubeconfig");
        fs::write(&file, kubeconfig.to_string()).unwrap();
        tokio::spawn(axum::serve(listener, Router::new().fallback(answer)).into_future());
        Self { api: Api::new(KubernetesSettings { kubeconfig: Some(file), ..KubernetesSettings::default() }), folder }
    }

    fn file(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    fn issue(&self, token: &str, expiry: Option<&str>) {
        let credential =
            json!({ "kind": "ExecCredential", "status": { "token": token, "expirationTimestamp": expiry } });
        fs::write(self.file("credential"), credential.to_string()).unwrap();
        fs::write(self.file("accepted"), token).unwrap();
    }

    fn runs(&self) -> usize {
        fs::read(self.file("runs")).map_or(0, |runs| runs.len())
    }
}

#[tokio::test]
async fn a_refused_token_is_renewed_once_for_all_the_requests_that_had_it() {
    let scene = Scene::new().await;
    scene.issue("first", None);
    scene.api.get::<Value>("/").await.unwrap();
    let runs = scene.runs();
    scene.issue("second", None);
    futures_util::future::try_join_all((0..8).map(|_| scene.api.get::<Value>("/"))).await.unwrap();
    assert_eq!(scene.runs(), 2 * runs);
}

#[tokio::test]
async fn a_slow_plug_in_is_not_run_again_because_its_caller_gave_up() {
    let scene = Scene::new().await;
    let soon = (jiff::Timestamp::now() + Duration::from_secs(30)).to_string();
    scene.issue("first", Some(&soon));
    scene.api.get::<Value>("/").await.unwrap();

    let runs = scene.runs();
    scene.issue("second", Some("2999-01-01T00:00:00Z"));
    fs::write(scene.file("stall"), "").unwrap();
    while scene.runs() == runs {
        assert!(tokio::time::timeout(Duration::from_millis(200), scene.api.get::<Value>("/")).await.is_err());
    }
    fs::remove_file(scene.file("stall")).unwrap();
    scene.api.get::<Value>("/").await.unwrap();
    assert_eq!(scene.runs(), runs + 1);
}
