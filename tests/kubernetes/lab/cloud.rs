//! An exec cloud whose instances are only Node objects, named as EKS names them. It keeps watch on the promises.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use axum::extract::{Path, State};
use reqwest::Method;
use serde_json::{Value, json};

use super::api::{Api, CSI_NODES, NODES, RUNTIME, SLICES, UNFINISHED};

pub const ZONE: &str = "topology.kubernetes.io/zone";
/// What the instances boot with. Like nodeadm's, it cannot name the node.
pub const USER_DATA: &str = "{{labels}} {{taints}}";
const BOOT: Duration = Duration::from_millis(500);

#[derive(Default)]
pub struct Books {
    /// By the name of their Node.
    pub instances: BTreeMap<String, Value>,
    /// Every node ever ordered, and when.
    pub orders: Vec<(Value, Instant)>,
    /// When each instance was destroyed, by the name of its Node.
    pub ends: BTreeMap<String, Instant>,
    pub most_nodes: usize,
    pub highest_price: f64,
    /// Pods that were on a node when it was destroyed.
    pub killed: Vec<String>,
    /// Nodes on which a pod could still have landed when they were destroyed.
    pub destroyed_while_registered: Vec<String>,
    /// While this is set, instances boot without end.
    pub is_slow: bool,
    /// Nodes have the name that nodetide gave them, and no `providerID`, as on a kubeadm cluster without a cloud controller.
    pub takes_our_names: bool,
    /// Nodes have a `providerID` that says nothing of their instance.
    pub hides_instances: bool,
    /// What nodes allocate in place of what their size says.
    pub allocatable: BTreeMap<&'static str, &'static str>,
    pub attach_limit: Option<u32>,
    /// GPUs are offered by a DRA driver.
    pub uses_dra: bool,
}

#[derive(Clone)]
pub struct Cloud {
    api: Api,
    url: String,
    books: Arc<Mutex<Books>>,
}

impl Cloud {
    pub fn start(api: Api) -> Self {
        let listener = RUNTIME.block_on(tokio::net::TcpListener::bind("127.0.0.1:0")).unwrap();
        let cloud = Self { api, url: format!("http://{}", listener.local_addr().unwrap()), books: Arc::default() };
        let routes = axum::Router::new().route("/{cloud}/{verb}", axum::routing::post(answer));
        RUNTIME.spawn(axum::serve(listener, routes.with_state(cloud.clone())).into_future());
        cloud
    }

    /// The `command` of a `[[cloud]]`. Each name lists only its own instances.
    pub fn command(&self, name: &str) -> String {
        format!(r#"["sh", "-c", "exec curl -qsSf --noproxy '*' --data-binary @- {}/{name}/$0"]"#, self.url)
    }

    pub fn books(&self) -> MutexGuard<'_, Books> {
        self.books.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// The sizes of all nodes ever ordered.
    pub fn bought(&self) -> Vec<String> {
        self.ordered("size")
    }

    /// Their zones, sorted.
    pub fn zones_bought(&self) -> Vec<String> {
        let mut zones = self.ordered("zone");
        zones.sort();
        zones
    }

    fn ordered(&self, key: &str) -> Vec<String> {
        self.books().orders.iter().map(|(order, _)| order[key].as_str().unwrap().to_owned()).collect()
    }

    fn create(&self, cloud: &str, order: &Value, input: &Value) -> Value {
        let order = &mut order.clone();
        if order["zone"].is_null() {
            order["zone"] = json!("a");
        }
        let (mut books, name) = (self.books(), &order["name"].as_str().unwrap().to_owned());
        let known = books.orders.iter().position(|(known, _)| known["name"] == *name);
        let number = known.unwrap_or(books.orders.len());
        let id = format!("i-{number:08x}");
        if known.is_none() {
            let node_name =
                if books.takes_our_names { name.to_owned() } else { format!("ip-10-0-0-{number}.internal") };
            let instance = json!({
                "id": id, "name": name, "size": order["size"], "owner": input["owner"], "tags": input["tags"],
                "state": "running", "created": jiff::Timestamp::now(), "cloud": cloud,
            });
            books.instances.insert(node_name.clone(), instance);
            order["node"] = json!(node_name);
            books.orders.push((order.clone(), Instant::now()));
            let price = |instance: &Value| instance["tags"]["nodetide-price"].as_str().unwrap().parse::<f64>().unwrap();
            books.highest_price = books.highest_price.max(books.instances.values().map(price).sum());
            books.most_nodes = books.most_nodes.max(books.instances.len());
            RUNTIME.spawn(self.clone().boot(node_name.clone(), books.boot_steps(&node_name, &id, order)));
        }
        json!({ "name": name, "id": id })
    }

    async fn boot(self, name: String, steps: Vec<Step>) {
        for Step { after, method, path, object } in steps {
            tokio::time::sleep(after).await;
            while self.books().instances.contains_key(&name) {
                if !self.books().is_slow && self.api.request(method.clone(), &path, &object).await.is_ok_and(is_done) {
                    break;
                }
                tokio::time::sleep(Duration::from_millis(100)).await;
            }
        }
    }

    async fn destroy(&self, id: &Value) {
        let found =
            self.books().instances.iter().find(|(_, instance)| instance["id"] == *id).map(|(name, _)| name.clone());
        let Some(name) = found else { return };
        let path = format!("/api/v1/pods?{UNFINISHED},spec.nodeName={name}");
        let pods = self.api.try_call(Method::GET, &path, &Value::Null).await.unwrap_or_default();
        let is_registered = self.api.try_call(Method::GET, &format!("{NODES}/{name}"), &Value::Null).await.is_ok();
        let work = pods["items"].as_array().into_iter().flatten().map(|pod| &pod["metadata"]);
        let work = work.filter(|pod| pod["ownerReferences"][0]["kind"] != "DaemonSet");
        let mut books = self.books();
        if books.instances.remove(&name).is_some() {
            books.ends.insert(name.clone(), Instant::now());
            books.killed.extend(work.map(|pod| pod["name"].to_string()));
            books.destroyed_while_registered.extend(is_registered.then_some(name));
        }
    }
}

/// A call that an agent on an instance makes as it starts.
struct Step {
    after: Duration,
    method: Method,
    path: String,
    object: Value,
}

impl Step {
    fn create(after: Duration, path: &str, object: Value) -> Self {
        Self { after, method: Method::POST, path: path.to_owned(), object }
    }
}

impl Books {
    fn boot_steps(&self, name: &str, id: &str, order: &Value) -> Vec<Step> {
        let mut node = node(name, order);
        if !self.takes_our_names {
            let id = if self.hides_instances { "unknown" } else { id };
            node["spec"]["providerID"] = json!(format!("lab:///{}/{id}", order["zone"].as_str().unwrap()));
        }
        let room = &mut node["status"]["allocatable"];
        self.allocatable.iter().for_each(|(resource, amount)| room[resource] = json!(amount));
        let mut steps = Vec::new();
        if self.uses_dra {
            room["nvidia.com/gpu"] = json!("0");
            let devices: Vec<_> =
                (0..order["gpus"].as_u64().unwrap()).map(|gpu| json!({ "name": format!("gpu-{gpu}") })).collect();
            let pool = json!({ "name": name, "generation": 1, "resourceSliceCount": 1 });
            let spec = json!({ "driver": "gpu.nvidia.com", "nodeName": name, "pool": pool, "devices": devices });
            steps.push(Step::create(Duration::ZERO, SLICES, json!({ "metadata": { "name": name }, "spec": spec })));
        }
        node["status"]["capacity"] = node["status"]["allocatable"].clone();
        let Some(count) = self.attach_limit else {
            steps.push(Step::create(BOOT, NODES, node));
            return steps;
        };
        // As on a real node, the CSINode comes between the registration and the end of the not-ready taint. A Node that
        // arrived ready would not make the scheduler retry the pods that an attach limit has stopped.
        let ready = json!({ "spec": { "taints": node["spec"]["taints"] } });
        let not_ready = json!({ "key": "node.kubernetes.io/not-ready", "effect": "NoSchedule" });
        node["spec"]["taints"].as_array_mut().unwrap().push(not_ready);
        let driver = json!({ "name": "disks.lab.invalid", "nodeID": id, "allocatable": { "count": count } });
        steps.extend([
            Step::create(BOOT, NODES, node),
            Step::create(BOOT, CSI_NODES, json!({ "metadata": { "name": name }, "spec": { "drivers": [driver] } })),
            Step { after: BOOT, method: Method::PATCH, path: format!("{NODES}/{name}"), object: ready },
        ]);
        steps
    }
}

fn is_done(reply: reqwest::Response) -> bool {
    matches!(reply.status().as_u16(), 200 | 201 | 409)
}

async fn answer(State(cloud): State<Cloud>, Path((name, verb)): Path<(String, String)>, input: String) -> String {
    let input: Value = serde_json::from_str(&input).unwrap();
    let each = |key| input[key].as_array().unwrap().iter();
    match &*verb {
        "list" => json!({ "instances": cloud.books().instances.values().filter(|it| it["cloud"] == name).collect::<Vec<_>>() }),
        "create" => json!({ "results": each("nodes").map(|order| cloud.create(&name, order, &input)).collect::<Vec<_>>() }),
        _ => {
            for instance in each("instances") {
                cloud.destroy(&instance["id"]).await;
            }
            json!({})
        }
    }
    .to_string()
}

/// A node that no cloud of ours made, in the first zone.
pub fn plain_node(name: &str, cpus: u32) -> Value {
    node(name, &json!({ "cpus": cpus, "memory_mib": 4096, "gpus": 0, "zone": "a", "user_data": " " }))
}

/// As a kubelet would register, given the user data's two flags. It keeps some CPU back, as a managed cluster's does.
pub fn node(name: &str, order: &Value) -> Value {
    let (label_flag, taint_flag) = order["user_data"].as_str().unwrap().split_once(' ').unwrap();
    let mut labels = json!({
        "kubernetes.io/hostname": name, "kubernetes.io/os": "linux", "kubernetes.io/arch": "amd64",
        ZONE: order["zone"],
    });
    label_flag.split(',').filter_map(|label| label.split_once('=')).for_each(|(key, value)| labels[key] = json!(value));
    let taints = taint_flag.split(',').filter_map(|taint| taint.split_once(':')).map(|(pair, effect)| {
        let (key, value) = pair.split_once('=').unwrap_or((pair, ""));
        json!({ "key": key, "value": value, "effect": effect })
    });
    let room = json!({
        "cpu": format!("{}m", order["cpus"].as_u64().unwrap() * 1000 - 70),
        "memory": format!("{}Mi", order["memory_mib"]),
        "nvidia.com/gpu": order["gpus"].to_string(),
        "ephemeral-storage": "30Gi",
        "pods": "110",
    });
    json!({
        "metadata": { "name": name, "labels": labels },
        "spec": { "taints": taints.collect::<Vec<_>>() },
        "status": { "capacity": room, "allocatable": room, "conditions": [{ "type": "Ready", "status": "True" }] },
    })
}
