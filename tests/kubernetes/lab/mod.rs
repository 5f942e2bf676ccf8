//! One real control plane for all tests, which take turns. The daemon has only the rights that the chart gives it.

pub mod api;
pub mod cloud;

use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::{LazyLock, Mutex, MutexGuard, PoisonError};

use reqwest::Method;
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::support::{Daemon, nodetide, succeeds, wait_for, wait_until};
use api::*;
use cloud::Cloud;

pub const JOBS: &str = "/apis/batch/v1/namespaces/default/jobs";
pub const DAEMON_SETS: &str = "/apis/apps/v1/namespaces/default/daemonsets";
pub const BUDGETS: &str = "/apis/policy/v1/namespaces/default/poddisruptionbudgets";
pub const LEASES: &str = "/apis/coordination.k8s.io/v1/namespaces/ops/leases";
pub const REPLICA_SETS: &str = "/apis/apps/v1/namespaces/default/replicasets";
pub const REQUESTS: &str = "/apis/autoscaling.x-k8s.io/v1/namespaces/default/provisioningrequests";
pub const VOLCANO_GROUPS: &str = "/apis/scheduling.volcano.sh/v1beta1/namespaces/default/podgroups";
pub const JOB_SETS: &str = "/apis/jobset.x-k8s.io/v1alpha2/namespaces/default/jobsets";
pub const COSCHEDULING_GROUPS: &str = "/apis/scheduling.x-k8s.io/v1alpha1/namespaces/default/podgroups";
pub const PYTORCH_JOBS: &str = "/apis/kubeflow.org/v1/namespaces/default/pytorchjobs";
/// The path, the kind, and the field that holds the roles.
pub const KUBEFLOW_JOBS: [(&str, &str, &str); 6] = [
    (PYTORCH_JOBS, "PyTorchJob", "pytorchReplicaSpecs"),
    ("/apis/kubeflow.org/v1/namespaces/default/tfjobs", "TFJob", "tfReplicaSpecs"),
    ("/apis/kubeflow.org/v1/namespaces/default/xgboostjobs", "XGBoostJob", "xgbReplicaSpecs"),
    ("/apis/kubeflow.org/v1/namespaces/default/paddlejobs", "PaddleJob", "paddleReplicaSpecs"),
    ("/apis/kubeflow.org/v1/namespaces/default/jaxjobs", "JAXJob", "jaxReplicaSpecs"),
    ("/apis/kubeflow.org/v1/namespaces/default/mpijobs", "MPIJob", "mpiReplicaSpecs"),
];

fn custom_kinds() -> impl Iterator<Item = (&'static str, &'static str)> {
    let others = [
        (REQUESTS, "ProvisioningRequest"),
        (VOLCANO_GROUPS, "PodGroup"),
        (COSCHEDULING_GROUPS, "PodGroup"),
        (JOB_SETS, "JobSet"),
    ];
    others.into_iter().chain(KUBEFLOW_JOBS.map(|(path, kind, _)| (path, kind)))
}

/// The sizing policy is the default one.
const CONFIG: &str = r#"name = "lab"
[limits]
max_nodes = 10
max_total_price = 100.0
[cluster]
driver = "kubernetes"
[[cloud]]
name = "fake"
driver = "exec"
command = COMMAND
zones = ["a", "b", "c"]
user_data = "user-data"
listing_lag = "2s"
billing_minimum = "0s"
size = [
    { name = "small", cpus = 2, memory = "8GiB", price = 0.2 },
    { name = "large", cpus = 16, memory = "64GiB", price = 1.6, labels = { disk = "ssd" } },
    { name = "gpu", cpus = 4, memory = "16GiB", gpus = 4, price = 2.0, taints = ["gpu=yes:NoSchedule"] },
]
"#;

/// They end when this process closes their input, however it ends.
static SERVERS: LazyLock<Mutex<Servers>> = LazyLock::new(|| Mutex::new(Servers::start()));

struct Servers {
    script: Child,
    folder: PathBuf,
    api: Api,
    /// What the chart's pod is told about the cluster through its environment.
    chart_env: Vec<(String, String)>,
}

pub fn project(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

pub fn tool(name: &str) -> PathBuf {
    installed("bin").join(name)
}

pub fn installed(name: &str) -> PathBuf {
    let cache =
        std::env::var_os("XDG_CACHE_HOME").map_or_else(|| std::env::home_dir().unwrap().join(".cache"), PathBuf::from);
    let prefix = std::env::var_os("KUBERNETES_LAB").map_or_else(|| cache.join("nodetide/kubernetes"), PathBuf::from);
    let path = prefix.join(name);
    assert!(path.exists(), "{} is missing: run tests/install/kubernetes.sh", path.display());
    path
}

fn read_line(script: &mut Child) -> String {
    let line = BufReader::new(script.stdout.as_mut().unwrap()).lines().next();
    line.expect("the control plane did not start").unwrap()
}

impl Servers {
    fn start() -> Self {
        let folder = TempDir::new().unwrap().keep();
        let mut script = Command::new(project("tests/kubernetes/lab/servers.sh"));
        script.arg(installed("bin")).arg(&folder).env_clear().env("PATH", std::env::var_os("PATH").unwrap());
        let mut script = script.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let mut servers =
            Self { api: Api::new(read_line(&mut script), &folder), script, folder, chart_env: Vec::new() };
        let schemas: Value = serde_json::from_slice(&fs::read(installed("gang-schemas.json")).unwrap()).unwrap();
        custom_kinds().for_each(|(path, kind)| servers.define(path, kind, schemas.get(kind)));
        servers.api.create("/api/v1/namespaces", &json!({ "metadata": { "name": "vision" } }));
        servers.install_chart();
        servers
    }

    /// Under its real name. Without a schema, any field is kept.
    fn define(&self, path: &str, kind: &str, schema: Option<&Value>) {
        let [_, _, group, version, .., plural] = path.split('/').collect::<Vec<_>>()[..] else { panic!("{path}") };
        let open = json!({ "type": "object", "x-kubernetes-preserve-unknown-fields": true });
        let schema = json!({ "openAPIV3Schema": schema.unwrap_or(&open) });
        let version = json!({ "name": version, "served": true, "storage": true, "schema": schema, "subresources": { "status": {} } });
        let spec = json!({ "group": group, "scope": "Namespaced", "names": { "plural": plural, "kind": kind }, "versions": [version] });
        let definition = json!({ "metadata": { "name": format!("{plural}.{group}") }, "spec": spec });
        self.api.create("/apis/apiextensions.k8s.io/v1/customresourcedefinitions", &definition);
        wait_until(path, || RUNTIME.block_on(self.api.try_call(Method::GET, path, &Value::Null)).is_ok());
    }

    fn helm(&self, arguments: &[&str]) -> Command {
        let mut helm = Command::new(tool("helm"));
        helm.env_clear().env("HOME", &self.folder).env("KUBECONFIG", self.folder.join("admin.kubeconfig"));
        helm.current_dir(&self.folder).args(arguments).arg(project("deploy/helm/nodetide"));
        helm
    }

    /// Its pod never runs, but its service account serves the daemons that the tests start.
    fn install_chart(&mut self) {
        let labels = json!({ "pod-security.kubernetes.io/enforce": "restricted" });
        self.api.create("/api/v1/namespaces", &json!({ "metadata": { "name": "ops", "labels": labels } }));
        fs::write(self.folder.join("chart.toml"), CONFIG.replace("COMMAND", "['none']")).unwrap();
        // Without a class of its own, its claim would take the first volume that a test makes.
        let values =
            "--set=tokenSecret=reader,adminTokenSecret=admin,secretFiles={cloud},persistence.storageClass=state";
        succeeds(&mut self.helm(&["install", "--set-file=config=chart.toml", values, "nodetide"]));
        let request = json!({ "spec": { "expirationSeconds": 7200 } });
        let granted = self.api.create("/api/v1/namespaces/ops/serviceaccounts/nodetide/token", &request);
        let read = |name| fs::read_to_string(self.folder.join(name)).unwrap();
        let kubeconfig =
            read("admin.kubeconfig").replace(read("admin.token").trim(), granted["status"]["token"].as_str().unwrap());
        fs::write(self.folder.join("daemon.kubeconfig"), kubeconfig).unwrap();
        fs::write(self.folder.join("token"), granted["status"]["token"].as_str().unwrap()).unwrap();

        let deployment = self.api.get("/apis/apps/v1/namespaces/ops/deployments/nodetide");
        let env = deployment["spec"]["template"]["spec"]["containers"][0]["env"].as_array().unwrap().iter();
        let env = env.map(|pair| ["name", "value"].map(|key| pair[key].as_str().unwrap().to_owned()).into());
        self.chart_env = env.filter(|(name, _): &(String, String)| name.starts_with("NODETIDE__CLUSTER__")).collect();
        self.await_policies();
    }

    /// The API server takes a moment to load them.
    fn await_policies(&self) {
        let mut member = pod("member", json!({}));
        let labels = json!({ "nodetide/all-or-nothing": "true" });
        let job = json!({ "metadata": { "name": "gang", "labels": labels }, "spec": { "template": { "spec": member["spec"] } } });
        wait_until("the chart's admission policies", || {
            let admitted = |path, object| {
                RUNTIME
                    .block_on(self.api.try_call(Method::POST, &format!("{path}?dryRun=All"), &object))
                    .unwrap_or_default()
            };
            member["metadata"]["labels"] = admitted(JOBS, job.clone())["spec"]["template"]["metadata"]["labels"].take();
            admitted(PODS, member.clone())["spec"]["schedulingGates"].is_array()
        });
    }

    fn empty(&self) {
        let at_once = json!({ "gracePeriodSeconds": 0, "propagationPolicy": "Background" });
        let workloads = [JOBS, DAEMON_SETS, REPLICA_SETS, POD_TEMPLATES, BUDGETS]
            .into_iter()
            .chain(custom_kinds().map(|(path, _)| path));
        let claimed = [CLAIMS, VOLUMES, STORAGE_CLASSES, CSI_NODES, DEVICE_CLAIMS, DEVICE_CLASSES, SLICES];
        for path in workloads.chain(claimed).chain([LEASES, "/api/v1/namespaces/default/events"]) {
            self.api.call(Method::DELETE, path, &at_once);
        }
        wait_until("the last test's pods and nodes to go", || {
            self.api.call(Method::DELETE, PODS, &at_once);
            self.api.call(Method::DELETE, OTHER_TEAMS_PODS, &at_once);
            self.api.call(Method::DELETE, NODES, &at_once);
            // Until the scheduler has heard that the nodes are gone, it would bind the next test's pods to them.
            self.api.ask_scheduler().contains("no nodes available") && self.api.list(PODS).is_empty()
        });
    }
}

/// An empty cluster, a cloud and a config.
pub struct Lab {
    pub api: Api,
    pub cloud: Cloud,
    folder: TempDir,
    servers: MutexGuard<'static, Servers>,
}

impl Lab {
    pub fn new() -> Self {
        let servers = SERVERS.lock().unwrap_or_else(PoisonError::into_inner);
        servers.empty();
        let (folder, cloud) = (TempDir::new().unwrap(), Cloud::start(servers.api.clone()));
        fs::write(folder.path().join("nodetide.toml"), CONFIG.replace("COMMAND", &cloud.command("fake"))).unwrap();
        fs::write(folder.path().join("user-data"), cloud::USER_DATA).unwrap();
        Self { api: servers.api.clone(), cloud, folder, servers }
    }

    pub fn kubeconfig(&self) -> PathBuf {
        self.servers.folder.join("daemon.kubeconfig")
    }

    pub fn api_as_the_daemon(&self) -> Api {
        self.api.with_token(fs::read_to_string(self.servers.folder.join("token")).unwrap())
    }

    /// `overrides` are such as `LIMITS__MAX_NODES=3`.
    pub fn command(&self, name: &str, overrides: &[&str]) -> Command {
        let mut command = nodetide(self.folder.path());
        command.args([name, "--config=nodetide.toml"]).env("KUBECONFIG", self.kubeconfig());
        command.envs(self.servers.chart_env.iter().cloned());
        let overrides = overrides.iter().filter_map(|pair| pair.split_once('='));
        command.envs(overrides.map(|(key, value)| (format!("NODETIDE__{key}"), value)));
        command
    }

    pub fn start(&self, overrides: &[&str]) -> Daemon {
        Daemon::start(&mut self.command("run", overrides))
    }

    /// A file beside the config, or the config itself.
    pub fn write(&self, name: &str, text: &str) {
        fs::write(self.folder.path().join(name), text).unwrap();
    }

    pub fn add_config(&self, tables: &str) {
        let file = self.folder.path().join("nodetide.toml");
        fs::write(&file, fs::read_to_string(&file).unwrap() + tables).unwrap();
    }

    pub fn edit_config(&self, from: &str, to: &str) {
        let file = self.folder.path().join("nodetide.toml");
        let config = fs::read_to_string(&file).unwrap();
        assert!(config.contains(from), "{from}");
        fs::write(&file, config.replace(from, to)).unwrap();
    }

    /// Starts the daemon once the scheduler has refused all of `pods`, so that what it buys does not depend on timing.
    pub fn start_with_waiting(&self, pods: impl IntoIterator<Item = Value>) -> Daemon {
        self.api.submit(pods);
        wait_until("the scheduler's verdicts", || {
            self.api.list(PODS).iter().all(|pod| pod["status"]["conditions"].is_array())
        });
        self.start(&[])
    }

    /// Sees `count` pods bound, ends them, and sees the pool return to zero. Returns the sizes bought, sorted.
    #[track_caller]
    pub fn run_to_the_end(&self, count: usize) -> Vec<String> {
        self.api.finish(&self.wait_for_bound(count));
        self.wait_for_empty_pool();
        let mut sizes = self.cloud.bought();
        sizes.sort();
        sizes
    }

    /// `stop` or `start`.
    pub fn tell_api_server(&mut self, order: &str) {
        writeln!(self.servers.script.stdin.as_mut().unwrap(), "{order}").unwrap();
        read_line(&mut self.servers.script);
    }

    #[track_caller]
    pub fn wait_for_bound(&self, count: usize) -> Vec<Value> {
        wait_for(&format!("{count} bound pods"), || Some(self.api.bound()).filter(|pods| pods.len() == count))
    }

    #[track_caller]
    pub fn wait_for_event(&self, subject: &str, part: &str) {
        wait_until(&format!("an event on {subject} with {part:?}"), || self.api.events(subject).contains(part));
    }

    pub fn node_names(&self) -> Vec<String> {
        self.api.list(NODES).iter().map(|node| name(node).to_owned()).collect()
    }

    #[track_caller]
    pub fn wait_for_empty_pool(&self) {
        wait_until("the pool to be empty", || self.cloud.books().instances.is_empty() && self.node_names().is_empty());
        let books = self.cloud.books();
        assert_eq!([&books.killed[..], &books.destroyed_while_registered].concat(), [""; 0]);
    }
}

impl Drop for Lab {
    /// An instance that is still booting would join the next test's cluster.
    fn drop(&mut self) {
        self.cloud.books().instances.clear();
    }
}
