//! Against a server that answers each request about nodes as the test says.

use std::convert::Infallible;
use std::time::Duration;

use axum::Router;
use axum::body::{Body, Bytes};
use axum::extract::State;
use axum::http::{StatusCode, Uri};
use axum::routing::get;
use futures_util::{StreamExt, stream};
use nodetide_pool::Cluster;
use serde_json::{Value, json};
use tempfile::NamedTempFile;
use tokio::sync::{mpsc, oneshot};

use crate::clusters::kubernetes::api::Api;
use crate::clusters::kubernetes::sources::{NODES, PODS};
use crate::clusters::kubernetes::{KubernetesCluster, KubernetesSettings};

type Asked = (String, oneshot::Sender<(StatusCode, String)>);

async fn relay(State(test): State<mpsc::UnboundedSender<Asked>>, uri: Uri) -> (StatusCode, String) {
    if uri.path() != "/api/v1/nodes" {
        let body = if uri.to_string().contains("watch=") { String::new() } else { page(&[], "").to_string() };
        return (StatusCode::OK, body);
    }
    let (answer, answered) = oneshot::channel();
    test.send((uri.to_string(), answer)).unwrap();
    answered.await.unwrap()
}

fn node(name: &str, version: &str) -> Value {
    json!({ "metadata": { "name": name, "resourceVersion": version } })
}

fn page(names: &[&str], next: &str) -> Value {
    let items: Vec<Value> = names.iter().map(|name| node(name, "1")).collect();
    json!({ "metadata": { "resourceVersion": "5", "continue": next }, "items": items })
}

async fn names(cluster: &KubernetesCluster) -> String {
    match cluster.nodes().await {
        Ok(nodes) => nodes.iter().map(|node| &*node.name).collect(),
        Err(error) => error.message,
    }
}

async fn reply(requests: &mut mpsc::UnboundedReceiver<Asked>, expected: &str, code: u16, body: Value) {
    let (uri, answer) = requests.recv().await.unwrap();
    assert!(uri.contains(expected), "{uri}");
    answer.send((StatusCode::from_u16(code).unwrap(), format!("{body}\n"))).unwrap();
}

async fn until_listed(cluster: &KubernetesCluster, expected: &str) {
    let mut changes = cluster.store.link.changes.subscribe();
    while names(cluster).await != expected {
        changes.changed().await.unwrap();
    }
}

/// The settings name the file, which must be kept.
async fn serve(routes: Router) -> (KubernetesSettings, NamedTempFile) {
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let file = NamedTempFile::new().unwrap();
    let kubeconfig = json!({
        "current-context": "test",
        "clusters": [{ "name": "test", "cluster": { "server": format!("http://{}", listener.local_addr().unwrap()) } }],
        "contexts": [{ "name": "test", "context": { "cluster": "test" } }],
    });
    std::fs::write(&file, kubeconfig.to_string()).unwrap();
    tokio::spawn(axum::serve(listener, routes).into_future());
    let (kubeconfig, timeout) = (Some(file.path().into()), Duration::from_secs(90));
    (KubernetesSettings { kubeconfig, timeout, ..KubernetesSettings::default() }, file)
}

#[tokio::test]
async fn endless_replies_and_listings_are_refused_and_a_proxys_404_says_nothing() {
    let mebibyte = Bytes::from(vec![b' '; 1 << 20]);
    let endless = async move || Body::from_stream(stream::repeat(mebibyte).map(Ok::<_, Infallible>));
    let routes = Router::new().route("/api/v1/nodes", get(endless));
    let (settings, _file) = serve(routes.route("/api/v1/pods", get(async || page(&[], "more").to_string()))).await;
    let api = Api::new(settings);

    assert!(api.list::<Value>(NODES, "", drop).await.unwrap_err().to_string().ends_with("larger than 256 MiB"));
    assert!(api.list::<Value>(PODS, "", drop).await.unwrap_err().to_string().contains("more than 10000 pages"));
    let failure = api.get::<Value>("/elsewhere").await.unwrap_err();
    assert_eq!((failure.code, failure.to_string()), (None, "Kubernetes: GET /elsewhere: HTTP 404 Not Found".into()));
}

#[tokio::test]
async fn a_watch_resumes_an_expired_one_lists_anew_and_half_a_listing_is_an_error() {
    let (asked, mut requests) = mpsc::unbounded_channel();
    let (settings, _file) = serve(Router::new().fallback(relay).with_state(asked)).await;

    let story = async {
        let (cluster, requests) = (KubernetesCluster::new(settings, "ours", &[], &[]), &mut requests);
        let pages = async {
            reply(requests, "continue=&", 200, page(&["a"], "more")).await;
            reply(requests, "continue=more", 200, page(&["b"], "")).await;
        };
        assert_eq!(tokio::join!(names(&cluster), pages).0, "ab");

        reply(requests, "resourceVersion=5", 200, json!({ "type": "DELETED", "object": node("a", "6") })).await;
        until_listed(&cluster, "b").await;
        reply(requests, "resourceVersion=6", 429, json!({ "code": 429, "message": "too busy" })).await;
        let expired = json!({ "type": "ERROR", "object": { "code": 410, "message": "too old" } });
        reply(requests, "resourceVersion=6", 200, expired).await;
        reply(requests, "continue=&", 200, page(&["c"], "more")).await;
        let refusal = reply(requests, "continue=more", 500, json!({ "code": 500, "message": "etcd is away" }));
        assert_eq!(tokio::join!(names(&cluster), refusal).0, "Kubernetes: GET /api/v1/nodes: etcd is away");

        reply(requests, "continue=&", 200, page(&["d"], "")).await;
        until_listed(&cluster, "d").await;
    };
    tokio::time::timeout(Duration::from_secs(90), tokio::task::LocalSet::new().run_until(story)).await.unwrap();
}

#[tokio::test]
async fn a_broken_kubeconfig_is_named_and_not_quoted() {
    let file = NamedTempFile::new().unwrap();
    std::fs::write(&file, "users: [{name: a, user: {token: hunter2}\nclusters: 3\n").unwrap();
    let settings = KubernetesSettings { kubeconfig: Some(file.path().into()), ..KubernetesSettings::default() };
    let message = KubernetesCluster::new(settings, "ours", &[], &[]).identity().await.unwrap_err().message;
    assert!(message.contains(file.path().to_str().unwrap()) && !message.contains("hunter2"), "{message}");
}
