//! A folder with the tests' config, and a real Slurm in it.

use std::ops::Deref;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use nodetide::settings::Config;
use nodetide_drivers::clusters::slurm::{SlurmCluster, SlurmSettings};
use nodetide_planner::{Name, Size};
use nodetide_pool::user_data::Template;
use nodetide_pool::{Cluster, ClusterNode, Opening};
use tempfile::TempDir;

use crate::support::{Daemon, nodetide, succeeds, wait_for, wait_until};

/// What docs/slurm.md gives for a new cluster's slurm.conf, beside the output of `slurm-conf`.
pub const SETTINGS: &str = "
SelectType=select/cons_tres
SelectTypeParameters=CR_Core_Memory
DefMemPerCPU=100
GresTypes=gpu
TreeWidth=65533
ReturnToService=2
";

pub const ACCOUNTING: &str = "
AccountingStorageType=accounting_storage/slurmdbd
AccountingStorageEnforce=limits,qos
AccountingStorageTRES=gres/gpu
";

/// A node of the cluster's own, in a partition of its own and in one shared with our nodes.
pub const STATIC_NODE: &str = "
NodeName=own NodeAddr=10.77.0.3 CPUs=32 RealMemory=8000 Feature=old
PartitionName=campus Nodes=own
PartitionName=both Nodes=own,nodetide
";

pub const BEGIN: &str = "touch begun-$SLURM_JOB_ID";

/// Runs until the test creates the file `go`.
pub const UNTIL_GO: &str = "until [ -e go ]; do sleep 0.2; done";

/// Runs until it is requeued, and then ends at once.
pub const UNTIL_REQUEUED: &str = r#"[ -n "$SLURM_RESTART_COUNT" ] || sleep 900"#;

pub fn source(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

pub fn block_on<T>(future: impl Future<Output = T>) -> T {
    tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap().block_on(future)
}

pub struct Folder(TempDir);

impl Folder {
    pub fn new() -> Self {
        let folder = Self(TempDir::new().unwrap());
        fs::create_dir(folder.join("bin")).unwrap();
        for tool in ["bin/squeue", "bin/scontrol"] {
            std::os::unix::fs::symlink(source("tests/slurm/tool.sh"), folder.join(tool)).unwrap();
        }
        // Copied by another process: a script that this one has open for writing cannot be run.
        let files = ["tests/slurm/nodetide.toml", "tests/slurm/cloud.sh", "deploy/slurm/boot.sh"].map(source);
        succeeds(Command::new("cp").args(files).arg(&*folder));
        folder
    }

    pub fn nodetide(&self, arguments: &[&str]) -> Command {
        let mut command = nodetide(self);
        command.args(arguments).args(["--config", "nodetide.toml"]);
        command
    }

    pub fn edit_config(&self, old: &str, new: &str) {
        let text = fs::read_to_string(self.join("nodetide.toml")).unwrap();
        assert!(text.contains(old), "{old}");
        fs::write(self.join("nodetide.toml"), text.replacen(old, new, 1)).unwrap();
    }

    /// Leaves `[scaling]` and `[polling]` as a user has them, and makes a boot take some seconds.
    pub fn use_defaults(&self) {
        let text = fs::read_to_string(self.join("nodetide.toml")).unwrap();
        self.edit_config(&text[text.find("[scaling]").unwrap()..text.find("[cluster]").unwrap()], "");
        self.edit_config("listing_lag = \"1s\"\n", "");
        fs::write(self.join("hardware"), "boot_seconds=4").unwrap();
    }

    pub fn sizes(&self) -> Vec<Size> {
        Config::load(Some(&self.join("nodetide.toml"))).unwrap().settings.rules.sizes
    }

    pub fn driver(&self) -> SlurmCluster {
        SlurmCluster::new(SlurmSettings { bin_dir: Some(self.join("bin")), ..SlurmSettings::default() }, &self.sizes())
    }
}

impl Deref for Folder {
    type Target = Path;

    fn deref(&self) -> &Path {
        self.0.path()
    }
}

pub struct Lab(Folder);

impl Lab {
    /// With the usual settings, what `slurm-conf --default` writes, and then `more`.
    pub fn start(more: &str) -> Self {
        Self::start_in(Folder::new(), more)
    }

    /// With the default policy and polling.
    pub fn start_as_users_do(more: &str) -> Self {
        let folder = Folder::new();
        folder.use_defaults();
        Self::start_in(folder, more)
    }

    pub fn start_in(folder: Folder, more: &str) -> Self {
        let ours = succeeds(&mut folder.nodetide(&["slurm-conf", "--default"]));
        Self::start_with(folder, &[SETTINGS, &ours, more].concat())
    }

    pub fn start_with(folder: Folder, conf: &str) -> Self {
        fs::create_dir(folder.join("recorded")).unwrap();
        fs::write(folder.join("site.conf"), conf).unwrap();
        let lab = Self(folder);
        lab.control("start", &[lab.join("site.conf").to_str().unwrap()]);
        lab
    }

    #[track_caller]
    pub fn control(&self, verb: &str, arguments: &[&str]) -> String {
        succeeds(Command::new(source("tests/slurm/lab.sh")).arg(verb).arg(&*self.0).args(arguments))
    }

    /// Runs a script on the controller's machine.
    #[track_caller]
    pub fn sh(&self, script: &str) -> String {
        self.control("run", &["bash", "-ec", script]).trim().to_owned()
    }

    /// Writes a shell script into the lab's folder, such as `image/nodetide-health-check`, and returns its path.
    pub fn install(&self, name: &str, script: &str) -> String {
        // By another process: a script that this one has open for writing cannot be run.
        let install = r#"printf '#!/bin/sh\n%s\n' "$1" | install /dev/stdin "$0""#;
        succeeds(Command::new("sh").args(["-c", install]).arg(self.join(name)).arg(script));
        self.join(name).display().to_string()
    }

    /// Adds a line to slurm.conf. Nodes that have already booted do not get it.
    pub fn configure(&self, line: &str) {
        self.sh(&format!("echo '{line}' >>$SLURM_CONF; scontrol reconfigure"));
    }

    /// For the machines that boot from now on: see lab.sh.
    pub fn set_hardware(&self, script: &str) {
        fs::write(self.join("hardware"), script).unwrap();
    }

    /// Machines have less memory than any size, and the boot script does not notice.
    pub fn overstate_memory(&self) {
        self.set_hardware("memory_mib=2000");
        self.sh("sed -i '/memory_mib=$(least/d' ../boot.sh");
    }

    pub fn words_for_low_memory(&self) -> &'static str {
        if self.is_22_05() { "less hardware than it declared" } else { "Low RealMemory" }
    }

    pub fn is_22_05(&self) -> bool {
        self.sh("scontrol --version").contains(" 22.05")
    }

    pub fn read(&self, name: &str) -> String {
        fs::read_to_string(self.join(name)).unwrap_or_default()
    }

    /// The cloud takes an instance away.
    pub fn reclaim(&self, name: &str) {
        let destroy = format!(r#"echo '{{"instances": [{{"name": "{name}"}}]}}' | ./cloud.sh destroy"#);
        succeeds(Command::new("sh").args(["-c", &destroy]).current_dir(&*self.0));
    }

    /// The instance is switched off, and the cloud lists it as stopped.
    pub fn stop_instance(&self, name: &str) {
        self.control("unplug", &[name]);
        self.sh(&format!("flock ../cloud sed -i s/running/stopped/ ../cloud/{name}.json"));
    }

    /// Returns the job's id.
    #[track_caller]
    pub fn submit(&self, options: &str, script: &str) -> String {
        self.sh(&format!("sbatch --parsable {options} --wrap '{script}'"))
    }

    pub fn job(&self, id: &str, column: &str) -> String {
        self.sh(&format!("squeue -h -t all -j {id} -O {column}:"))
    }

    #[track_caller]
    pub fn wait_for_job(&self, id: &str, state: &str) {
        wait_until(&format!("job {id} to be {state}"), || self.job(id, "State").lines().all(|own| own == state));
    }

    /// Until so many have run [`BEGIN`]. Slurm calls a job running while it is still on its way to its node.
    #[track_caller]
    pub fn wait_for_begun(&self, jobs: usize) {
        let begun = || {
            fs::read_dir(self.join("work"))
                .unwrap()
                .flatten()
                .filter(|file| file.file_name().as_encoded_bytes().starts_with(b"begun-"))
                .count()
        };
        wait_until("the jobs to begin", || begun() >= jobs);
    }

    /// Starts a node as the cloud would, with the real boot script, and waits until it has joined.
    pub fn boot(&self, name: &str, size: &str) -> Opening {
        let size = self.sizes().into_iter().find(|own| own.name == size).unwrap();
        let template = Template::parse(&fs::read_to_string(self.join("boot.sh")).unwrap()).unwrap();
        let script = self.join(format!("{name}.sh"));
        fs::write(&script, template.render(name, &size, None).unwrap()).unwrap();
        self.control("boot", &[name, script.to_str().unwrap()]);
        wait_until("the node to join", || self.node(name).is_some());
        Opening { name: name.into(), instance: Name::default(), price: size.price }
    }

    pub fn boot_open(&self, name: &str, size: &str) {
        block_on(self.driver().open(&[self.boot(name, size)])).unwrap();
    }

    /// Must be the lab's first machine, for its address.
    pub fn boot_static(&self) {
        self.control("static", &["own"]);
        wait_until("the static node", || self.sh("sinfo -h -n own -p campus -o %T") == "idle");
    }

    /// As a driver that has just listed the queue sees it.
    pub fn node(&self, name: &str) -> Option<ClusterNode> {
        let driver = self.driver();
        block_on(driver.queue()).unwrap();
        block_on(driver.nodes()).unwrap().iter().find(|node| node.name == name).cloned()
    }

    /// `overrides` are such as `LIMITS__MAX_NODES=2`.
    pub fn daemon(&self, overrides: &[&str]) -> Daemon {
        let overrides = overrides.iter().map(|pair| pair.split_once('=').unwrap());
        Daemon::start(self.nodetide(&["run"]).envs(overrides.map(|(key, value)| (format!("NODETIDE__{key}"), value))))
    }

    /// What the cloud did, in order.
    pub fn cloud_log(&self) -> Vec<Change> {
        let text = fs::read_to_string(self.join("cloud.log")).unwrap_or_default();
        let change = |line: &str| {
            let [time, verb, name, size] = line.split(' ').collect::<Vec<_>>()[..] else { return None };
            Some(Change { time: time.parse().ok()?, is_create: verb == "create", name: name.into(), size: size.into() })
        };
        text.lines().filter_map(change).collect()
    }

    /// The size of each instance ever created, sorted.
    pub fn bought(&self) -> Vec<String> {
        let mut sizes: Vec<_> = self.cloud_log().into_iter().filter(|it| it.is_create).map(|it| it.size).collect();
        sizes.sort();
        sizes
    }

    /// What the instances of the sizes that `is_counted` picks have cost, by the cloud's own log. All must have gone.
    pub fn bill(&self, is_counted: impl Fn(&str) -> bool) -> f64 {
        let (sizes, log) = (self.sizes(), self.cloud_log());
        let price = |name: &str| sizes.iter().find(|size| size.name == name).unwrap().price.as_f64() / 3600.0;
        let counted = log.iter().filter(|change| is_counted(&change.size));
        counted.map(|it| (it.time - log[0].time) * price(&it.size) * if it.is_create { -1.0 } else { 1.0 }).sum()
    }

    pub fn is_destroyed(&self, name: &str) -> bool {
        self.cloud_log().iter().any(|change| !change.is_create && change.name == name)
    }

    #[track_caller]
    pub fn wait_for_first_instance(&self) -> String {
        wait_for("an instance", || self.cloud_log().into_iter().next()).name
    }

    /// Patient for as long as jobs keep ending.
    #[track_caller]
    pub fn wait_for_empty_queue(&self) {
        let count = || self.sh("squeue -h -r").lines().count();
        while let left @ 1.. = count() {
            wait_until("a job to end", || count() < left);
        }
    }

    /// Until the cloud has no instance, and Slurm no record of one.
    #[track_caller]
    pub fn wait_for_empty_pool(&self) {
        wait_until("the instances to go", || self.cloud_log().len() == 2 * self.bought().len());
        wait_until("the nodes to go", || !self.sh("scontrol -o show nodes").contains("NodeName=lab-"));
    }
}

pub struct Change {
    pub time: f64,
    pub is_create: bool,
    pub name: String,
    pub size: String,
}

impl Deref for Lab {
    type Target = Folder;

    fn deref(&self) -> &Folder {
        &self.0
    }
}

impl Drop for Lab {
    fn drop(&mut self) {
        if std::thread::panicking() {
            let log = fs::read_to_string(self.join("log/slurmctld.log")).unwrap_or_default();
            let lines: Vec<_> = log.lines().collect();
            eprintln!("--- the end of slurmctld's log\n{}", lines[lines.len().saturating_sub(40)..].join("\n"));
        }
        Command::new(source("tests/slurm/lab.sh")).arg("stop").arg(&*self.0).status().ok();
    }
}

/// With `NODETIDE_RECORD` set, replaces a recording by what this lab's tools last printed.
pub fn record(lab: &Lab, scene: &str) {
    if env::var_os("NODETIDE_RECORD").is_some() {
        let version = lab.sh("scontrol --version");
        let folder = source("tests/slurm/recorded").join(version.rsplit(' ').next().unwrap()).join(scene);
        fs::remove_dir_all(&folder).ok();
        fs::create_dir_all(&folder).unwrap();
        succeeds(Command::new("cp").arg("-r").arg(lab.join("recorded/.")).arg(folder));
    }
}
