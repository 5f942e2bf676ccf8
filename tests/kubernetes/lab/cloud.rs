//! An exec cloud whose instances are only Node objects. It keeps watch on the promises.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use axum::extract::{Path, State};
use reqwest::Method;
use serde_json::{Value, json};

use super::api::{Api, NODES, RUNTIME, UNFINISHED};

#[derive(Default)]
pub struct Books {
    pub instances: BTreeMap<String, Value>,
    /// Every node ever ordered, and when.
    pub orders: Vec<(Value, Instant)>,
    pub most_nodes: usize,
    pub highest_price: f64,
    /// Pods that were on a node when it was destroyed.
    pub killed: Vec<String>,
    /// While this is set, instances boot without end.
    pub is_slow: bool,
    /// What nodes allocate in place of what their size says.
    pub allocatable: BTreeMap<&'static str, &'static str>,
}

#[derive(Clone)]
pub struct Cloud {
    api: Api,
    books: Arc<Mutex<Books>>,
}

impl Cloud {
    /// Returns it with the `command` that reaches it.
    pub fn start(api: Api) -> (Self, String) {
        let cloud = Self { api, books: Arc::default() };
        let listener = RUNTIME.block_on(tokio::net::TcpListener::bind("127.0.0.1:0")).unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let routes = axum::Router::new().route("/{verb}", axum::routing::post(answer)).with_state(cloud.clone());
        RUNTIME.spawn(axum::serve(listener, routes).into_future());
        (cloud, format!(r#"["sh", "-c", "exec curl -qsSf --noproxy '*' --data-binary @- {url}/$0"]"#))
    }

    pub fn books(&self) -> MutexGuard<'_, Books> {
        self.books.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// The sizes of all nodes ever ordered.
    pub fn bought(&self) -> Vec<String> {
        self.books().orders.iter().map(|(order, _)| order["size"].as_str().unwrap().to_owned()).collect()
    }

    fn create(&self, order: &Value, input: &Value) -> Value {
        let (mut books, name) = (self.books(), order["name"].as_str().unwrap());
        if !books.instances.contains_key(name) {
            let instance = json!({
                "id": name, "name": name, "size": order["size"], "owner": input["owner"], "tags": input["tags"],
                "state": "running", "created": jiff::Timestamp::now(),
            });
            books.instances.insert(name.to_owned(), instance);
            books.orders.push((order.clone(), Instant::now()));
            let price = |instance: &Value| instance["tags"]["nodetide-price"].as_str().unwrap().parse::<f64>().unwrap();
            books.highest_price = books.highest_price.max(books.instances.values().map(price).sum());
            books.most_nodes = books.most_nodes.max(books.instances.len());
            RUNTIME.spawn(self.clone().boot(name.to_owned(), node(order, &books.allocatable)));
        }
        json!({ "name": name, "id": name })
    }

    async fn boot(self, name: String, node: Value) {
        while self.books().instances.contains_key(&name) {
            if !self.books().is_slow && self.api.request(Method::POST, NODES, &node).await.is_ok_and(is_registered) {
                return;
            }
            tokio::time::sleep(Duration::from_millis(100)).await;
        }
    }

    async fn destroy(&self, name: &str) {
        let path = format!("/api/v1/pods?{UNFINISHED},spec.nodeName={name}");
        let pods = self.api.try_call(Method::GET, &path, &Value::Null).await.unwrap_or_default();
        let work = pods["items"].as_array().into_iter().flatten().map(|pod| &pod["metadata"]);
        let work = work.filter(|pod| pod["ownerReferences"][0]["kind"] != "DaemonSet");
        let mut books = self.books();
        if books.instances.remove(name).is_some() {
            books.killed.extend(work.map(|pod| pod["name"].to_string()));
        }
    }
}

fn is_registered(reply: reqwest::Response) -> bool {
    matches!(reply.status().as_u16(), 201 | 409)
}

async fn answer(State(cloud): State<Cloud>, Path(verb): Path<String>, input: String) -> String {
    let input: Value = serde_json::from_str(&input).unwrap();
    let each = |key| input[key].as_array().unwrap().iter();
    match &*verb {
        "list" => json!({ "instances": cloud.books().instances.values().collect::<Vec<_>>() }),
        "create" => json!({ "results": each("nodes").map(|order| cloud.create(order, &input)).collect::<Vec<_>>() }),
        _ => {
            for instance in each("instances") {
                cloud.destroy(instance["name"].as_str().unwrap()).await;
            }
            json!({})
        }
    }
    .to_string()
}

/// As a kubelet started by the boot script would register.
pub fn node(order: &Value, allocatable: &BTreeMap<&str, &str>) -> Value {
    let mut labels = json!({ "kubernetes.io/hostname": order["name"], "kubernetes.io/os": "linux" });
    let mut taints = Vec::new();
    for feature in order["features"].as_array().unwrap() {
        match feature.as_str().unwrap().split(['=', ':']).collect::<Vec<_>>()[..] {
            [key, value, effect] => taints.push(json!({ "key": key, "value": value, "effect": effect })),
            [key, value] => labels[key] = json!(value),
            _ => panic!("the lab does not know the feature {feature}"),
        }
    }
    let mut room = json!({
        "cpu": order["cpus"].to_string(),
        "memory": format!("{}Mi", order["memory_mib"]),
        "nvidia.com/gpu": order["gpus"].to_string(),
        "ephemeral-storage": "30Gi",
        "pods": "110",
    });
    allocatable.iter().for_each(|(resource, amount)| room[resource] = json!(amount));
    json!({
        "metadata": { "name": order["name"], "labels": labels },
        "spec": { "taints": taints },
        "status": { "capacity": room, "allocatable": room, "conditions": [{ "type": "Ready", "status": "True" }] },
    })
}
