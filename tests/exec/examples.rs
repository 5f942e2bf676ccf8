//! The files in config/, and the config in the manual.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use crate::support::{Daemon, assert_has, nodetide, succeeds};

fn examples() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("config")
}

#[test]
fn every_example_config_loads() {
    let files = fs::read_dir(examples()).unwrap().map(|entry| entry.unwrap().path());
    let configs: Vec<PathBuf> = files.filter(|path| path.extension() == Some("toml".as_ref())).collect();
    assert!(!configs.is_empty());
    for config in configs {
        assert_has(&succeeds(nodetide(&examples()).args(["check", "--config"]).arg(config)), &["config: ok"]);
    }
}

#[test]
fn the_config_that_the_manual_starts_with_loads() {
    let manual = include_str!("../../docs/config.md");
    let example = manual.split("```toml").nth(1).unwrap().split("```").next().unwrap();
    nodetide::settings::Config::parse("config.md", example).unwrap();
}

#[test]
fn the_example_script_runs_jobs_on_a_pool_that_grows_and_shrinks() {
    let folder = tempfile::tempdir().unwrap();
    let folder = folder.path();
    let toy = folder.join("toy");
    let quick = [("SCALING__IDLE_TIMEOUT", "100ms"), ("POLLING__QUEUE", "200ms"), ("POLLING__NODES", "200ms")];
    let mut run = nodetide(folder);
    run.args(["run", "--config"]).arg(examples().join("exec.toml")).env("TOY_DIR", &toy);
    run.env("NODETIDE__STATE_DIR", folder).envs(quick.map(|(key, value)| (format!("NODETIDE__{key}"), value)));
    for cpus in ["1", "2", "8"] {
        succeeds(Command::new(examples().join("exec.sh")).args(["submit", cpus, "1"]).env("TOY_DIR", &toy));
    }
    let daemon = Daemon::start(&mut run);
    let is_empty = |name: &str| fs::read_dir(toy.join(name)).unwrap().next().is_none();
    let status = daemon.wait_for_status("the end", |status| {
        let has_paid = status["spent"].as_f64() > Some(0.0);
        has_paid
            && status["total_price"] == 0.0
            && ["waiting", "running", "instances", "nodes"].into_iter().all(is_empty)
    });
    assert_eq!(status["cloud_errors"], 0, "{status}");
}
