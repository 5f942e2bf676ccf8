//! moto, which we did not write, as EC2. It checks signatures, and lives in a network namespace with no way out.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Child, Command};

use serde_json::{Value, json};

use crate::site::{SIZES, use_ec2};
use crate::support::{Daemon, Signal, assert_has, fails, succeeds, wait_until};
use crate::{lab, slurm};

const KEYS: &str = r#"region = "us-east-1"
endpoint = "http://127.0.0.1:5000"
pricing_endpoint = "http://127.0.0.1:5001"
credentials_file = "credentials"
image = "ami-12c6146b"
"#;

struct Moto {
    process: Child,
    folder: PathBuf,
    /// A process in its namespace.
    neighbour: String,
}

impl Moto {
    /// `launcher` enters the namespace, and then runs its further arguments.
    fn start(launcher: &mut Command, folder: &Path, lab_sh: Option<PathBuf>) -> Self {
        let venv = std::env::var("NODETIDE_MOTO").unwrap_or("/var/tmp/nodetide-moto".into());
        launcher.arg(format!("{venv}/bin/python")).arg(slurm::source("tests/ec2/moto_lab.py")).arg(folder);
        let process = launcher.arg(slurm::source("deploy/ec2/policy.json")).args(lab_sh).spawn().unwrap();
        let mut moto = Self { neighbour: process.id().to_string(), process, folder: folder.to_owned() };
        wait_until("moto", || {
            assert_eq!(moto.process.try_wait().unwrap(), None, "moto ended: has tests/install/ec2.sh been run?");
            folder.join("moto.json").exists()
        });
        moto
    }

    fn alone(lab: &lab::Lab) -> Self {
        let mut launcher = Command::new("unshare");
        Self::start(
            launcher.args(["--net", "sh", "-c", r#"ip link set lo up && exec "$@""#, "sh"]),
            &lab.path(""),
            None,
        )
    }

    fn nodetide(&self, arguments: &str) -> Command {
        let mut command = Command::new("nsenter");
        command.args(["--net", "--target", &self.neighbour, env!("CARGO_BIN_EXE_nodetide")]);
        command.args(arguments.split(' ')).args(["--config", "nodetide.toml"]).current_dir(&self.folder);
        command.env("AWS_EC2_METADATA_DISABLED", "true");
        command
    }

    fn read(&self, file: &str) -> String {
        fs::read_to_string(self.folder.join(file)).unwrap()
    }

    fn state(&self) -> Value {
        let state: Value = serde_json::from_str(&self.read("moto.json")).unwrap();
        assert_eq!(state["unknown_parameters"], json!([]));
        state
    }

    #[track_caller]
    fn wait_until_nothing_is_left(&self) {
        wait_until("instances and volumes to go", || {
            self.state()["living"] == 0 && self.state()["volumes"] == json!([])
        });
    }
}

impl Drop for Moto {
    fn drop(&mut self) {
        self.process.kill().ok();
        self.process.wait().ok();
    }
}

#[test]
#[ignore = "needs root and moto"]
fn moto_accepts_every_request_and_only_with_the_right_secret() {
    let lab = lab::Lab::new();
    let moto = Moto::alone(&lab);
    let more = "metadata_hop_limit = 2\ndisk_iops = 4000\ndisk_throughput = 200\nencrypt_disks = true\n\
        disk = '30GiB'\ndisk_type = 'gp3'\npublic_ip = true\ntags = { team = 'a&b=c <é> +%' }";
    let sizes = SIZES.replace("spot = true", "spot = true, scratch = '7GiB'");
    use_ec2(&lab, &format!("{KEYS}subnets = ['{}']\n{more}\n{sizes}", moto.read("subnet")));
    assert_has(&succeeds(&mut moto.nodetide("check --connect")), &["a dry run of a launch is allowed"]);
    assert_eq!(moto.state()["made"], json!([]));

    let catalog = succeeds(&mut moto.nodetide("catalog --spot --scratch 100GiB"));
    assert_has(
        &catalog,
        &["\ng5.12xlarge,48,196608,4,1.00,a10g,3623962,local-disk,false,\n", "\nm5.large,2,8192,0,1.00,"],
    );
    assert!(!catalog.contains("t3.") && !catalog.contains("m6g."), "{catalog}");

    lab.edit_config("[cluster]", "[cluster]\nspot = true");
    lab.world().submit(3, 2);
    let daemon = Daemon::spawn(&mut moto.nodetide("run"));
    wait_until("three instances", || moto.state()["living"] == 3);
    lab.world().waiting.clear();
    let state = moto.state();
    let made = &state["made"][2];
    assert_eq!(
        [&made["type"], &made["subnet"], &made["tags"]["team"]],
        ["m7i.large", &moto.read("subnet"), "a&b=c <é> +%"]
    );
    assert_eq!(state["volumes"], json!([7, 7, 7, 30, 30, 30]));
    lab.edit_config("[scaling]", "[scaling]\nboot_timeout = '1s'");
    daemon.signal(Signal::HUP);
    moto.wait_until_nothing_is_left();

    lab.write("credentials", &moto.read("credentials").replace("secret_access_key = ", "secret_access_key = x"));
    assert_has(&fails(&mut moto.nodetide("check --connect")), &["HTTP 401 AuthFailure"]);
}

#[test]
#[ignore = "needs root, Slurm and moto"]
fn slurm_runs_jobs_on_nodes_bought_from_moto() {
    let lab = slurm::Lab::start("");
    let mut launcher = Command::new(lab.join("lab.sh"));
    let mut moto = Moto::start(launcher.arg("run").arg(&**lab), &lab, Some(lab.join("lab.sh")));
    moto.neighbour = moto.read("lab.pid").split(' ').next().unwrap().to_owned();
    let keys = format!("driver = \"ec2\"\n{KEYS}node_metadata_endpoint = \"http://10.77.0.1:5001\"");
    lab.edit_config("driver = \"exec\"\ncommand = [\"./cloud.sh\"]", &keys);
    for (size, kind) in [("small", "m5.large"), ("gpu", "g5.12xlarge"), ("fleeting", "m5.large")] {
        lab.edit_config(&format!("name = \"{size}\""), &format!("name = \"{size}\"\ninstance_type = \"{kind}\""));
    }
    for options in ["-N3", "-c2", "-c2", "-p cloud-spot", "-c4 -G1"] {
        lab.submit(options, "srun hostname >>hosts");
    }
    let _daemon = Daemon::spawn(&mut moto.nodetide("run"));
    lab.wait_for_empty_queue();
    assert_eq!(lab.sh("squeue -h -t all -O State:/,RestartCnt: | uniq -c | xargs"), "5 COMPLETED/0");
    moto.wait_until_nothing_is_left();
    wait_until("the nodes to go", || !lab.sh("scontrol -o show nodes").contains("NodeName=lab-"));

    let made = moto.state()["made"].as_array().unwrap().clone();
    assert!(made.iter().any(|instance| instance["launch_index"] == 1), "a node had to work out its name");
    assert_eq!(moto.read("work/hosts").lines().filter(|host| host.starts_with("lab-")).count(), 7);
}
