//! A cloud and a scheduler that answer the exec verbs, and keep note of every broken promise.

use std::collections::{BTreeMap, HashMap};

use serde_json::{Value, json};

const MEMORY_MIB: u64 = 100;

#[derive(Clone)]
pub enum Fault {
    /// The call is not carried out, and gets this exit code and output, for as long as the fault is set.
    Answer(u8, &'static str),
    /// The next call is carried out, and then fails.
    LoseReply,
    /// The next call is carried out, and not answered until it is released.
    HoldReply,
}

pub struct Node {
    pub cpus: u64,
    pub is_open: bool,
    /// By id, with their CPUs.
    pub jobs: BTreeMap<String, u64>,
}

#[derive(Default)]
pub struct World {
    /// By name, as `list` shows them.
    pub instances: BTreeMap<String, Value>,
    pub nodes: BTreeMap<String, Node>,
    pub waiting: Vec<(String, u64)>,
    /// If set, running jobs are listed, as this account's.
    pub account: Option<&'static str>,
    pub finished: usize,
    pub created: usize,
    pub peak_nodes: usize,
    pub peak_cpus: u64,
    /// Each verb with its input.
    pub calls: Vec<(String, Value)>,
    pub faults: HashMap<&'static str, Fault>,
    /// The process ids of the calls that wait for their reply, with it.
    pub held: Vec<(i32, String)>,
    pub broken_promises: Vec<String>,
    submitted: usize,
}

impl World {
    pub fn submit(&mut self, count: usize, cpus: u64) {
        for _ in 0..count {
            self.submitted += 1;
            self.waiting.push((format!("job{}", self.submitted), cpus));
        }
        self.schedule();
    }

    pub fn running(&self) -> usize {
        self.nodes.values().map(|node| node.jobs.len()).sum()
    }

    pub fn finish_running(&mut self) {
        self.finished += self.running();
        self.nodes.values_mut().for_each(|node| node.jobs.clear());
        self.schedule();
    }

    pub fn inputs(&self, verb: &str) -> Vec<Value> {
        self.calls.iter().filter(|call| call.0 == verb).map(|call| call.1.clone()).collect()
    }

    /// The calls that would change something.
    pub fn changes(&self) -> Vec<(String, Value)> {
        self.calls.iter().filter(|call| !["list", "queue", "nodes"].contains(&&*call.0)).cloned().collect()
    }

    /// An exit code and a line of output, unless the reply is held.
    pub fn answer(&mut self, caller: i32, verb: &str, input: &Value) -> Option<String> {
        self.calls.push((verb.to_owned(), input.clone()));
        if let Some(Fault::Answer(code, output)) = self.faults.get(verb) {
            return Some(format!("{code} {output}"));
        }
        let reply = format!("0 {}", self.carry_out(verb, input));
        self.schedule();
        match self.faults.remove(verb) {
            Some(Fault::LoseReply) => Some("1 connection reset".to_owned()),
            Some(_) => {
                self.held.push((caller, reply));
                None
            }
            None => Some(reply),
        }
    }

    fn carry_out(&mut self, verb: &str, input: &Value) -> Value {
        let each = |list: &str| input[list].as_array().unwrap().iter();
        match verb {
            "list" => return json!({ "instances": self.instances.values().collect::<Vec<_>>() }),
            "queue" => {
                let job = |(id, cpus): &(String, u64)| json!({ "id": id, "cpus": cpus, "memory_mib": MEMORY_MIB });
                let running = self.nodes.iter().flat_map(|(name, node)| node.jobs.iter().map(move |job| (name, job)));
                let running = running.map(|(name, (id, cpus))| {
                    let started = &self.instances[name]["created"];
                    json!({
                        "id": id, "cpus": cpus, "memory_mib": MEMORY_MIB, "account": self.account,
                        "on": [name], "started": started,
                    })
                });
                let running = self.account.map(|_| running.collect::<Vec<_>>());
                return json!({ "jobs": self.waiting.iter().map(job).collect::<Vec<_>>(), "running": running });
            }
            "nodes" => return json!({ "nodes": self.nodes.iter().map(listed).collect::<Vec<_>>() }),
            "create" => {
                return json!({ "results": each("nodes").map(|node| self.create(input, node)).collect::<Vec<_>>() });
            }
            "destroy" => each("instances").for_each(|instance| self.destroy(text(&instance["name"]), &instance["id"])),
            "open" | "drain" => each("names").for_each(|name| {
                self.nodes.entry(text(name).to_owned()).and_modify(|node| node.is_open = verb == "open");
            }),
            "forget" => each("names").for_each(|name| self.forget(text(name))),
            _ => self.broken_promises.push(format!("unknown verb {verb}")),
        }
        json!({})
    }

    /// The instance boots and joins at once.
    pub fn create(&mut self, batch: &Value, order: &Value) -> Value {
        let name = text(&order["name"]);
        if !self.instances.contains_key(name) {
            self.created += 1;
            let instance = json!({
                "id": format!("i-{}", self.created), "name": name, "size": order["size"], "owner": batch["owner"],
                "state": "running", "created": jiff::Timestamp::now(), "tags": batch["tags"], "cpus": order["cpus"],
            });
            self.instances.insert(name.to_owned(), instance);
            let node = Node { cpus: order["cpus"].as_u64().unwrap(), is_open: false, jobs: BTreeMap::new() };
            self.nodes.insert(name.to_owned(), node);
            self.peak_nodes = self.peak_nodes.max(self.instances.len());
            self.peak_cpus = self.peak_cpus.max(self.instances.values().filter_map(|it| it["cpus"].as_u64()).sum());
        }
        json!({ "name": name, "id": self.instances[name]["id"] })
    }

    fn destroy(&mut self, name: &str, id: &Value) {
        if self.nodes.get(name).is_some_and(|node| node.is_open || !node.jobs.is_empty()) {
            self.broken_promises.push(format!("{name} was destroyed while open or busy"));
        }
        self.instances.retain(|_, instance| instance["id"] != *id);
    }

    fn forget(&mut self, name: &str) {
        if self.instances.contains_key(name) {
            self.broken_promises.push(format!("{name} was forgotten while its instance lived"));
        }
        self.nodes.remove(name);
    }

    fn schedule(&mut self) {
        self.waiting.retain(|(id, cpus)| {
            let room = self.nodes.values_mut().find(|node| node.is_open && node.free_cpus() >= *cpus);
            room.map(|node| node.jobs.insert(id.clone(), *cpus)).is_none()
        });
    }
}

impl Node {
    fn free_cpus(&self) -> u64 {
        self.cpus - self.jobs.values().sum::<u64>()
    }
}

fn listed((name, node): (&String, &Node)) -> Value {
    let free = json!({ "cpus": node.free_cpus(), "memory_mib": node.free_cpus() * MEMORY_MIB, "gpus": 0 });
    json!({ "name": name, "state": if node.is_open { "open" } else { "drained" }, "jobs": node.jobs.len(), "free": free })
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap()
}
