//! The chart, the boot script, the unit, and the binary's duties under systemd and as PID 1.

use std::fs;
use std::os::unix::net::UnixDatagram;
use std::path::Path;
use std::process::Command;
use std::time::Duration;

use nodetide::settings::Config;
use nodetide_pool::user_data::Template;
use reqwest::Method;
use rustix::process::{Pid, kill_process};
use serde_json::{Value, json};
use tempfile::{NamedTempFile, TempDir};

use crate::lab::{Lab, installed, project, tool};
use crate::support::{Daemon, Signal, assert_has, fails, nodetide, succeeds, wait_for, wait_until};

/// By another process: a script that this one has open for writing, or a child that it is starting, cannot be run.
fn write_script(path: &Path, body: &str) {
    let write = r#"printf '#!/bin/sh\n%s\n' "$1" >"$0" && chmod +x "$0""#;
    succeeds(Command::new("sh").args(["-c", write]).arg(path).arg(body));
}

/// For the example's GPU size.
fn boot_script() -> String {
    let config = Config::load(Some(&project("config/kubernetes.toml"))).unwrap();
    let template = Template::parse(include_str!("../../deploy/kubernetes/boot.sh")).unwrap();
    let mut size = config.settings.rules.sizes[2].clone();
    size.features.push("ssd".into());
    template.render("batch-x-0", &size, Some("az2")).unwrap()
}

/// Runs the boot script, and returns what `kubeadm` printed.
fn boot_with(kubeadm: &str) -> String {
    let folder = TempDir::new().unwrap();
    write_script(&folder.path().join("nodetide-join-config"), "true");
    write_script(&folder.path().join("nodetide-provider-id"), "echo openstack:///5e1f");
    write_script(&folder.path().join("kubeadm"), kubeadm);
    let path = format!("{}:/usr/bin:/bin", folder.path().display());
    succeeds(Command::new("sh").arg("-c").arg(boot_script()).env("PATH", path))
}

fn children(parent: u32) -> Vec<u32> {
    let children = fs::read_to_string(format!("/proc/{parent}/task/{parent}/children")).unwrap();
    children.split_whitespace().map(|child| child.parse().unwrap()).collect()
}

#[test]
fn the_boot_script_registers_the_sizes_labels_and_taints() {
    assert_has(
        &boot_with(r#"cat "$3""#),
        &[
            "name: 'batch-x-0'",
            "taints: [{key: 'nodetide', value: 'batch', effect: NoSchedule}, {key: 'nvidia.com/gpu', value: '', effect:",
            "nodetide/cloud=main,nodetide/pool=batch,nodetide/size=g1.large,pool=batch,ssd=true,nodetide/zone=az2'",
            "{name: cloud-provider, value: external}, {name: provider-id, value: 'openstack:///5e1f'}",
        ],
    );
}

#[test]
fn a_label_or_taint_that_kubernetes_would_refuse_is_refused_with_its_place() {
    let example = include_str!("../../config/kubernetes.toml");
    for (from, to, message) in [
        ("pool = \"batch\"", "pool = \"a b\"", "cluster.labels"),
        ("nvidia.com/gpu:NoSchedule", "nvidia.com/gpu", "size[2].taints: expected KEY=VALUE:EFFECT"),
        ("labels = { disk = \"nvme\" }", "features = [\"a+b\"]", "size `d1.4xlarge`"),
        (
            "[[cloud]]",
            "[[cluster.override]]\nsizes = ['p4*']\n[[cloud]]",
            "cluster.override[0].sizes: no size matches \"p4*\"",
        ),
        ("[[cloud]]", "[[cluster.override]]\nresources = { efa = 1 }\n[[cloud]]", "`efa` is no extended resource"),
        ("[[cloud]]", "[[cluster.override]]\nreserved = { cpu = 'a lot' }\n[[cloud]]", "\"a lot\" is not a quantity"),
        ("[[cloud]]", "zone_labels = { az4 = 'd' }\n[[cloud]]", "cluster.zone_labels: no cloud has the zone"),
    ] {
        let label = project("config/kubernetes.toml").display().to_string();
        assert_has(&format!("{:#}", Config::parse(&label, &example.replace(from, to)).err().unwrap()), &[message]);
    }
}

#[test]
fn systemd_hears_of_readiness_life_and_the_stop_and_health_follows() {
    let folder = TempDir::new().unwrap();
    let systemd = UnixDatagram::bind(folder.path().join("notify")).unwrap();
    systemd.set_read_timeout(Some(Duration::from_secs(90))).unwrap();
    let hear = |part: &str| {
        wait_until(part, || {
            let mut message = [0; 256];
            let length = systemd.recv(&mut message).unwrap();
            String::from_utf8_lossy(&message[..length]).contains(part)
        });
    };
    // As systemd does, the shell names the very process that is watched.
    let mut run = Command::new("sh");
    run.args(["-c", r#"WATCHDOG_PID=$$ exec "$0" run"#, env!("CARGO_BIN_EXE_nodetide")]);
    run.env("XDG_STATE_HOME", folder.path()).env("NOTIFY_SOCKET", folder.path().join("notify"));
    let mut daemon = Daemon::spawn(run.env("WATCHDOG_USEC", "2000000"));
    hear("READY=1");
    hear("WATCHDOG=1");
    succeeds(nodetide(folder.path()).arg("health"));
    daemon.signal(Signal::TERM);
    hear("STOPPING=1");
    assert!(daemon.wait().success());
    assert_has(&fails(nodetide(folder.path()).arg("health")), &["no daemon is running"]);
}

#[test]
#[ignore = "needs root"]
fn as_pid_1_it_reaps_orphans_and_passes_signals_and_the_exit_code_on() {
    let folder = TempDir::new().unwrap();
    let as_pid_1 = |arguments: &[&str]| {
        let mut unshare = Command::new("unshare");
        unshare.args(["--pid", "--kill-child", "--mount-proc", env!("CARGO_BIN_EXE_nodetide")]).args(arguments);
        unshare.env("NODETIDE__STATE_DIR", folder.path()).env("TOY_DIR", folder.path().join("toy"));
        unshare
    };
    assert_eq!(as_pid_1(&["no-such-command"]).output().unwrap().status.code(), Some(2));
    let mut daemon = Daemon::start(as_pid_1(&["run", "--config"]).arg(project("config/exec.toml")));
    let init = children(daemon.id())[0];
    let (worker, signal) =
        (children(init), |pid: u32, signal| kill_process(Pid::from_raw(pid as i32).unwrap(), signal));

    succeeds(Command::new("nsenter").args(["-p", "-t", &init.to_string(), "sh", "-c", "sleep 600 >&- 2>&- &"]));
    let orphan = wait_for("the orphan", || children(init).into_iter().find(|child| !worker.contains(child)));
    signal(orphan, Signal::KILL).unwrap();
    wait_until("the orphan to be reaped", || children(init) == worker);
    signal(init, Signal::HUP).unwrap();
    daemon.wait_for_log("reloaded the config");
    signal(init, Signal::TERM).unwrap();
    assert!(daemon.wait().success());
}

#[test]
#[ignore = "needs root and buildah"]
fn the_image_runs_the_demo_as_its_own_user_and_knows_its_health() {
    let mut script = Command::new(project("tests/kubernetes/image.sh"));
    let output = succeeds(script.arg(installed("base-image")).arg(env!("CARGO_BIN_EXE_nodetide")));
    assert_has(
        &output,
        &["uid=10001(nodetide)", "\"Test\":[\"CMD\",\"nodetide\",\"health\"]", "demo ended", "healthy"],
    );
}

#[test]
#[ignore = "needs root, kubeadm, a kubelet and containerd"]
fn a_real_kubelet_joins_through_the_boot_script() {
    let script = NamedTempFile::new().unwrap();
    fs::write(&script, boot_script()).unwrap();
    let nodes = succeeds(Command::new(project("tests/kubernetes/kubelet.sh")).arg(installed("bin")).arg(script.path()));
    let node = serde_json::from_str::<Value>(&nodes).unwrap()["items"][0].take();
    let (labels, spec) = (&node["metadata"]["labels"], &node["spec"]);
    assert_eq!(
        [&node["metadata"]["name"], &labels["nodetide/size"], &labels["nodetide/zone"], &spec["providerID"]],
        ["batch-x-0", "g1.large", "az2", "lab:///i-0123"]
    );
    let taints: Vec<_> = spec["taints"].as_array().unwrap().iter().map(|taint| &taint["key"]).collect();
    assert_eq!(taints, ["nodetide", "nvidia.com/gpu", "node.cloudprovider.kubernetes.io/uninitialized"]);
}

#[test]
#[ignore = "needs systemd-analyze"]
fn systemd_accepts_the_unit() {
    let folder = TempDir::new().unwrap();
    let unit = include_str!("../../deploy/systemd/nodetide.service");
    let file = folder.path().join("nodetide.service");
    fs::write(&file, unit.replace("/usr/local/bin/nodetide", env!("CARGO_BIN_EXE_nodetide"))).unwrap();
    // Otherwise a key that it does not know is only a warning.
    succeeds(Command::new("systemd-analyze").args(["verify", "--recursive-errors=no"]).arg(file));
}

#[test]
#[ignore = "needs a Kubernetes control plane"]
fn the_chart_is_clean_and_its_pod_meets_the_restricted_standard() {
    let lab = Lab::new();
    let helm = |verb: &str, values: &str| {
        let mut helm = Command::new(tool("helm"));
        helm.current_dir(project("")).args([verb, "deploy/helm/nodetide", "--set-file=config=config/kubernetes.toml"]);
        helm.args(["--set", values]);
        helm
    };
    succeeds(helm("lint", "serviceMonitor.enabled=true,tokenSecret=reader").arg("--strict"));
    let for_eks = "--set-file=config=deploy/kubernetes/eks/nodetide.toml,files.user-data\\.txt=deploy/kubernetes/eks/user-data.txt";
    let rendered =
        succeeds(helm("template", "replicas=1").args([for_eks, "--values=deploy/kubernetes/eks/values.yaml"]));
    assert_has(&rendered, &["storageClassName", "--node-labels={{labels}}", "nodetide-batch"]);
    assert!(!rendered.contains("resources: [pods], verbs: [patch]"), "only a scheduling gate needs that");
    let for_newer = |values| {
        succeeds(helm("template", values).arg("--api-versions=admissionregistration.k8s.io/v1/MutatingAdmissionPolicy"))
    };
    assert_has(&for_newer("replicas=1"), &["admissionregistration.k8s.io/v1\nkind: MutatingAdmissionPolicy\n"]);
    assert!(!for_newer("gateGangs=false").contains("nodetide/gang"));
    assert_has(&fails(&mut helm("template", "replicas=2")), &["ReadWriteMany"]);

    let template = lab.api.get("/apis/apps/v1/namespaces/ops/deployments/nodetide")["spec"]["template"].take();
    let pod = json!({ "metadata": { "name": "nodetide" }, "spec": template["spec"] });
    lab.api.call(Method::POST, "/api/v1/namespaces/ops/pods?dryRun=All&fieldValidation=Strict", &pod);
}

#[test]
#[ignore = "needs root and a Kubernetes control plane"]
fn in_a_pod_it_uses_the_service_account() {
    let lab = Lab::new();
    let mount = r#"mount -t tmpfs none /var/run && account=/var/run/secrets/kubernetes.io/serviceaccount &&
        mkdir -p $account && cp "$0/token" "$0/ca.crt" $account && printf ops >$account/namespace && exec "$@""#;
    let (check, (host, port)) = (lab.command("check", &[]), lab.api.url["https://".len()..].split_once(':').unwrap());
    let mut pod = Command::new("unshare");
    pod.args(["--mount", "sh", "-c", mount]).arg(lab.kubeconfig().parent().unwrap());
    pod.arg(check.get_program()).args(check.get_args()).arg("--connect").current_dir(check.get_current_dir().unwrap());
    pod.env_remove("KUBECONFIG").env("KUBERNETES_SERVICE_HOST", host).env("KUBERNETES_SERVICE_PORT", port);
    let identity = lab.api.get("/api/v1/namespaces/kube-system")["metadata"]["uid"].take();
    assert_has(&succeeds(&mut pod), &[identity.as_str().unwrap()]);
}
