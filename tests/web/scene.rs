//! A full pool and a queue that stand still: the exec drivers' script only prints the files written here.

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use serde_json::{Value, json};
use tempfile::TempDir;

use crate::support::{Daemon, nodetide};

pub const READ_TOKEN: &str = "hunter2-read";
pub const ADMIN_TOKEN: &str = "hunter2-admin";

const CONFIG: &str = r#"name = "lab"
state_dir = "state"

[limits]
max_total_price = 100000
budget = { amount = 50000000, per = "month" }

[scaling]
idle_timeout = "1h"

[polling]
queue = "1s"

[http]
token_file = "token"
admin_token_file = "admin-token"

[cluster]
driver = "exec"
command = ["sh", "answer.sh"]

[[cloud]]
name = "still"
driver = "exec"
command = ["sh", "answer.sh"]
listing_lag = "1s"
size = [{ name = "small", cpus = 2, memory = "4GiB", price = 0.25 }]
"#;

pub struct Scene {
    folder: TempDir,
    nodes: usize,
    jobs: usize,
}

pub fn numbered(stem: &str, count: usize) -> Vec<String> {
    (0..count).map(|number| format!("{stem}{number}")).collect()
}

/// Too large for a node that is half used.
pub fn job(id: &str) -> Value {
    json!({ "id": id, "cpus": 2, "memory_mib": 100, "limit_s": 600 })
}

impl Scene {
    /// The nodes are `lab-a-0` and on, and the waiting jobs `job0` and on.
    pub fn new(nodes: usize, jobs: usize) -> Self {
        Self::of(&numbered("lab-a-", nodes), numbered("job", jobs).iter().map(|id| job(id)).collect())
    }

    /// Each node runs one job.
    pub fn of(names: &[String], waiting: Vec<Value>) -> Self {
        let scene = Self { folder: TempDir::new().unwrap(), nodes: names.len(), jobs: waiting.len() };
        scene.write("nodetide.toml", CONFIG.replace("[limits]", &format!("[limits]\nmax_nodes = {}", names.len())));
        scene.write("answer.sh", r#"cat >/dev/null; if [ -e "$1.json" ]; then cat "$1.json"; else echo {}; fi"#);
        scene.write("token", READ_TOKEN);
        scene.write("admin-token", ADMIN_TOKEN);
        let now = jiff::Timestamp::now();
        let instance = |name| json!({ "id": format!("i-{name}"), "name": name, "size": "small", "owner": "lab", "state": "running", "created": now });
        scene.write("list.json", json!({ "instances": names.iter().map(instance).collect::<Value>() }));
        scene.set_nodes(names, 1);
        let running = |name: &String| json!({ "id": format!("on-{name}"), "cpus": 1, "memory_mib": 100, "limit_s": 3600, "started": now, "on": [name] });
        scene.write("queue.json", json!({ "jobs": waiting, "running": names.iter().map(running).collect::<Value>() }));
        scene
    }

    pub fn set_nodes(&self, names: &[String], jobs_on_each: u32) {
        let free = json!({ "cpus": 2 - jobs_on_each, "memory_mib": 3000, "gpus": 0 });
        let node = |name| json!({ "name": name, "state": "open", "jobs": jobs_on_each, "free": free });
        self.write("nodes.json", json!({ "nodes": names.iter().map(node).collect::<Value>() }));
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    /// A poll sees the old text or the new.
    pub fn write(&self, name: &str, text: impl ToString) {
        fs::write(self.path("part"), text.to_string()).unwrap();
        fs::rename(self.path("part"), self.path(name)).unwrap();
    }

    pub fn command(&self, words: &[&str]) -> Command {
        let mut command = nodetide(self.folder.path());
        command.args(words).args(["--config", "nodetide.toml"]);
        command
    }

    pub fn start(&self) -> Daemon {
        self.start_on("127.0.0.1:0")
    }

    /// Returns once the daemon shows all of the scene.
    pub fn start_on(&self, address: &str) -> Daemon {
        let daemon = Daemon::start(self.command(&["run"]).env("NODETIDE__HTTP__LISTEN", address));
        crate::support::wait_until("the whole scene", || {
            let (_, status) = ask(&daemon, "GET /api/v1/status");
            let (_, listed) = ask(&daemon, "GET /api/v1/jobs?state=waiting&limit=1");
            status["jobs_waiting"] == self.jobs
                && listed["total"] == self.jobs
                && count_ready(&status) == self.nodes as u64
        });
        daemon
    }
}

fn count_ready(status: &Value) -> u64 {
    ["nodes_busy", "nodes_idle"].iter().filter_map(|field| status[field].as_u64()).sum()
}

pub fn bearer(token: &str) -> String {
    format!("Authorization: Bearer {token}")
}

/// As the admin. A reply that is not JSON comes as a string.
pub fn ask(daemon: &Daemon, method_and_path: &str) -> (u16, Value) {
    let (code, body) = crate::support::request(daemon.address(), method_and_path, &[&bearer(ADMIN_TOKEN)]);
    (code, serde_json::from_str(&body).unwrap_or(Value::String(body)))
}
