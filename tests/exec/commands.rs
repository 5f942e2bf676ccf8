//! `check`, `status` and `import`.

use serde_json::Value;

use crate::lab::Lab;
use crate::support::{Daemon, assert_has, fails, nodetide, succeeds, wait_for_output};
use crate::world::Fault;

#[test]
fn an_unknown_flag_fails_and_the_version_is_printed() {
    let lab = Lab::new();
    assert_has(&fails(lab.command("run").arg("--bogus")), &["--bogus"]);
    let version = succeeds(nodetide(&lab.path(".")).arg("--version"));
    assert_eq!(version, format!("nodetide {}\n", env!("CARGO_PKG_VERSION")));
}

#[test]
fn check_calls_scripts_only_with_connect_and_only_to_list() {
    let lab = Lab::new();
    lab.world().submit(2, 1);
    let summary = succeeds(&mut lab.command("check"));
    assert_eq!(summary, "config: ok, 2 sizes in 1 cloud, at most 3 nodes and 1.00 per hour\n");
    assert_eq!(lab.world().calls, []);

    let report = succeeds(lab.command("check").arg("--connect"));
    assert_has(&report, &["its identity is exec", "queue: ok, 2 waiting jobs", "cloud:fake: ok, 0 instances of lab"]);
    assert_eq!((lab.world().changes(), lab.path("state").exists()), (vec![], false));
}

#[test]
fn check_reports_every_source_that_fails() {
    let lab = Lab::new();
    lab.world().faults.insert("queue", Fault::Answer(0, r#"{"jobs": [{"id": "a", "cpus": "two"}]}"#));
    lab.world().faults.insert("list", Fault::Answer(1, "credentials expired"));
    let report = fails(lab.command("check").arg("--connect"));
    assert_has(
        &report,
        &["`sh queue` gave a bad reply: jobs[0].cpus: invalid type", "credentials expired", "2 problems"],
    );
}

#[test]
fn check_refuses_a_value_that_would_not_stay_text_in_user_data() {
    let lab = Lab::new();
    lab.write("boot.sh", "echo {{size}}");
    lab.edit_config("listing_lag", "user_data = \"boot.sh\"\nlisting_lag");
    lab.edit_config(r#""large""#, r#""$(large)""#);
    assert_has(&fails(&mut lab.command("check")), &[r#"nodetide.toml:27: cloud[0].user_data: "$(large)" cannot fill"#]);
}

#[test]
fn status_gives_a_reason_for_each_node_and_job_and_stays_short() {
    let lab = Lab::new();
    lab.world().waiting.push(("huge\u{1b}[2J".to_owned(), 64));
    lab.world().submit(50, 8);
    let _daemon = lab.start();
    let settled = ["max_total_price", "it runs 1 job", "50 waiting", "and 30 more"];
    let text = wait_for_output(&mut lab.command("status"), &settled);

    let detail: Value = serde_json::from_str(&succeeds(lab.command("status").arg("--json"))).unwrap();
    let (nodes, jobs) = (detail["nodes"].as_array().unwrap(), detail["jobs"].as_array().unwrap());
    assert_eq!((nodes.len(), jobs.len(), &detail["config_max_nodes"]), (1, 50, &3.into()));
    assert_ne!(jobs[0]["cause"]["kind"], jobs[1]["cause"]["kind"]);

    assert_has(&text, &[&nodes[0], &jobs[0]].map(|row| row["reason"].as_str().unwrap()));
    assert_has(&text, &["1 of at most 3, 1 busy", "0.80 of at most 1.00", nodes[0]["name"].as_str().unwrap()]);
    assert!(text.lines().count() < 40 && !text.contains("0 running") && !text.contains('\u{1b}'), "{text}");
    assert_has(&succeeds(lab.command("status").arg("--all")), &["job50"]);
}

#[test]
fn job_says_so_when_the_daemon_serves_another_cluster() {
    let lab = Lab::new();
    let _daemon = lab.start();
    for words in [["submit", "true"], ["logs", "1"]] {
        assert_has(&fails(lab.command("job").args(words)), &["no queue of its own"]);
    }
}

#[test]
fn with_no_config_state_lives_under_xdg_state_home_and_a_taken_port_does_no_harm() {
    let home = tempfile::tempdir().unwrap();
    let command = || nodetide(home.path());
    assert_has(&fails(command().arg("status")), &["no daemon is running"]);
    let taken = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let daemon =
        Daemon::spawn(command().arg("run").env("NODETIDE__HTTP__LISTEN", taken.local_addr().unwrap().to_string()));
    daemon.wait_for_log("started");
    assert_has(&succeeds(command().arg("status")), &["local is ", "Cloud    local: "]);
    assert!(home.path().join("nodetide/journal.sqlite").exists());
}

#[test]
fn an_imported_config_passes_check_and_no_secret_is_printed() {
    let lab = Lab::new();
    lab.write("old.ini", include_str!("../../src/arvados/node-manager.ini"));
    let output = nodetide(&lab.path(".")).args(["import", "arvados", "old.ini"]).output().unwrap();
    let [config, notes] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
    assert!(output.status.success() && !config.contains("hunter2") && !notes.contains("hunter2"), "{config}{notes}");
    assert_has(&notes, &["[Cloud Credentials] secret", "as docs/ec2.md describes"]);
    lab.write("nodetide.toml", &config);
    assert_has(&succeeds(&mut lab.command("check")), &["3 sizes in 1 cloud, at most 12 nodes and 4.50 per hour"]);
}
