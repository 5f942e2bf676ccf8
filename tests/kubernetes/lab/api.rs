//! The cluster's administrator, who also plays the kubelets.

use std::fs;
use std::path::Path;
use std::sync::LazyLock;

use futures_util::{StreamExt, stream};
use reqwest::{Certificate, Method, header};
use serde_json::{Value, json};
use tokio::runtime;

use crate::support::wait_for;

pub const PODS: &str = "/api/v1/namespaces/default/pods";
pub const OTHER_TEAMS_PODS: &str = "/api/v1/namespaces/vision/pods";
pub const NODES: &str = "/api/v1/nodes";
pub const POD_TEMPLATES: &str = "/api/v1/namespaces/default/podtemplates";
pub const CLAIMS: &str = "/api/v1/namespaces/default/persistentvolumeclaims";
pub const VOLUMES: &str = "/api/v1/persistentvolumes";
pub const STORAGE_CLASSES: &str = "/apis/storage.k8s.io/v1/storageclasses";
pub const CSI_NODES: &str = "/apis/storage.k8s.io/v1/csinodes";
pub const DEVICE_CLAIMS: &str = "/apis/resource.k8s.io/v1/namespaces/default/resourceclaims";
pub const DEVICE_CLASSES: &str = "/apis/resource.k8s.io/v1/deviceclasses";
pub const SLICES: &str = "/apis/resource.k8s.io/v1/resourceslices";
pub const UNFINISHED: &str = "fieldSelector=status.phase!=Succeeded";

pub static RUNTIME: LazyLock<runtime::Handle> = LazyLock::new(|| {
    let runtime = runtime::Builder::new_current_thread().enable_all().build().unwrap();
    let handle = runtime.handle().clone();
    std::thread::spawn(move || runtime.block_on(std::future::pending::<()>()));
    handle
});

#[derive(Clone)]
pub struct Api {
    http: reqwest::Client,
    pub url: String,
    token: String,
}

impl Api {
    pub fn new(url: String, folder: &Path) -> Self {
        let authority = Certificate::from_pem(&fs::read(folder.join("ca.crt")).unwrap()).unwrap();
        let http = reqwest::Client::builder().no_proxy().tls_certs_only([authority]).build().unwrap();
        Self { http, url, token: fs::read_to_string(folder.join("admin.token")).unwrap().trim().to_owned() }
    }

    pub fn with_token(&self, token: String) -> Self {
        Self { token, ..self.clone() }
    }

    pub async fn request(&self, method: Method, path: &str, body: &Value) -> reqwest::Result<reqwest::Response> {
        let kind = if method == Method::PATCH { "application/merge-patch+json" } else { "application/json" };
        let request = self.http.request(method, format!("{}{path}", self.url)).bearer_auth(&self.token);
        let body = if body.is_null() { String::new() } else { body.to_string() };
        request.header(header::CONTENT_TYPE, kind).body(body).send().await
    }

    pub async fn try_call(&self, method: Method, path: &str, body: &Value) -> Result<Value, String> {
        let reply = self.request(method, path, body).await.map_err(|error| format!("{path}: {error:?}"))?;
        let (status, text) = (reply.status(), reply.text().await.map_err(|error| format!("{path}: {error:?}"))?);
        if status.is_success() { Ok(serde_json::from_str(&text).unwrap()) } else { Err(format!("{path}: {text}")) }
    }

    #[track_caller]
    pub fn call(&self, method: Method, path: &str, body: &Value) -> Value {
        RUNTIME.block_on(self.try_call(method, path, body)).unwrap()
    }

    pub fn call_all(&self, method: &Method, calls: impl IntoIterator<Item = (String, Value)>) {
        let calls = stream::iter(calls).map(async |(path, body)| self.try_call(method.clone(), &path, &body).await);
        RUNTIME.block_on(calls.buffer_unordered(8).for_each(async |outcome| drop(outcome.unwrap())));
    }

    #[track_caller]
    pub fn get(&self, path: &str) -> Value {
        self.call(Method::GET, path, &Value::Null)
    }

    #[track_caller]
    pub fn list(&self, path: &str) -> Vec<Value> {
        serde_json::from_value(self.get(path)["items"].take()).unwrap()
    }

    #[track_caller]
    pub fn create(&self, path: &str, object: &Value) -> Value {
        self.call(Method::POST, path, object)
    }

    #[track_caller]
    pub fn patch(&self, path: &str, changes: &Value) {
        self.call(Method::PATCH, path, changes);
    }

    pub fn submit(&self, pods: impl IntoIterator<Item = Value>) {
        self.call_all(&Method::POST, pods.into_iter().map(|pod| (PODS.to_owned(), pod)));
    }

    /// Those that have a node and have not finished.
    pub fn bound(&self) -> Vec<Value> {
        self.list(&format!("{PODS}?{UNFINISHED},spec.nodeName!="))
    }

    pub fn finish(&self, pods: &[Value]) {
        let done = |pod| (format!("{PODS}/{}/status", name(pod)), json!({ "status": { "phase": "Succeeded" } }));
        self.call_all(&Method::PATCH, pods.iter().map(done));
    }

    pub fn delete_pod(&self, name: &str) {
        self.call(Method::DELETE, &format!("{PODS}/{name}"), &json!({ "gracePeriodSeconds": 0 }));
    }

    /// Why the scheduler refuses a pod that fits nowhere, which shows what it has heard of the nodes.
    pub fn ask_scheduler(&self) -> String {
        self.submit([pod("probe", json!({ "cpu": "1000" }))]);
        let verdict = wait_for("the scheduler's verdict", || {
            self.get(&format!("{PODS}/probe"))["status"]["conditions"][0]["message"].as_str().map(str::to_owned)
        });
        self.delete_pod("probe");
        verdict
    }

    /// Starts the pods that have been bound, and ends those that are terminating. Some may have gone meanwhile.
    pub fn play_kubelets(&self) {
        let ready = json!([{ "type": "Ready", "status": "True" }]);
        let started =
            json!({ "status": { "phase": "Running", "startTime": jiff::Timestamp::now(), "conditions": ready } });
        for pod in self.bound() {
            let path = format!("{PODS}/{}", name(&pod));
            if pod["metadata"]["deletionTimestamp"].is_string() {
                _ = RUNTIME.block_on(self.try_call(Method::DELETE, &path, &json!({ "gracePeriodSeconds": 0 })));
            } else if pod["status"]["phase"] == "Pending" {
                _ = RUNTIME.block_on(self.try_call(Method::PATCH, &format!("{path}/status"), &started));
            }
        }
    }

    pub fn cordon_as_a_person(&self, node: &str, is_cordoned: bool) {
        self.patch(
            &format!("{NODES}/{node}?fieldManager=kubectl"),
            &json!({ "spec": { "unschedulable": is_cordoned } }),
        );
    }

    /// The messages of our events about an object.
    pub fn events(&self, subject: &str) -> String {
        let events = self.list(&format!("/api/v1/events?fieldSelector=source=nodetide,involvedObject.name={subject}"));
        events.iter().map(|event| format!("{}\n", event["message"].as_str().unwrap())).collect()
    }
}

pub fn name(object: &Value) -> &str {
    object["metadata"]["name"].as_str().unwrap()
}

/// It tolerates the default taint. Extended resources need limits, from which requests follow.
pub fn pod(name: &str, limits: Value) -> Value {
    json!({
        "metadata": { "name": name },
        "spec": {
            "restartPolicy": "Never",
            "tolerations": [{ "key": "nodetide", "value": "batch" }],
            "containers": [{ "name": "main", "image": "lab.invalid/job", "resources": { "limits": limits } }],
        },
    })
}

/// `PREFIX-0` and so on.
pub fn pods(prefix: &str, count: usize, cpu: &str) -> impl Iterator<Item = Value> {
    (0..count).map(move |index| pod(&format!("{prefix}-{index}"), json!({ "cpu": cpu })))
}

/// With one more key in its spec.
pub fn with(mut pod: Value, key: &str, value: Value) -> Value {
    pod["spec"][key] = value;
    pod
}

pub fn labelled(mut pod: Value, app: &str) -> Value {
    pod["metadata"]["labels"] = json!({ "app": app });
    pod
}

pub fn tolerating(mut pod: Value, key: &str) -> Value {
    pod["spec"]["tolerations"].as_array_mut().unwrap().push(json!({ "key": key, "operator": "Exists" }));
    pod
}

pub fn gpu_pod(name: &str, gpus: &str) -> Value {
    tolerating(pod(name, json!({ "cpu": "500m", "nvidia.com/gpu": gpus })), "gpu")
}

/// A node selector of one term.
pub fn nodes_where(key: &str, operator: &str, values: &[&str]) -> Value {
    json!({ "nodeSelectorTerms": [{ "matchExpressions": [{ "key": key, "operator": operator, "values": values }] }] })
}

pub fn requiring(pod: Value, nodes: Value) -> Value {
    with(pod, "affinity", json!({ "nodeAffinity": { "requiredDuringSchedulingIgnoredDuringExecution": nodes } }))
}

pub fn node_of(pod: &Value) -> &str {
    pod["spec"]["nodeName"].as_str().unwrap()
}
