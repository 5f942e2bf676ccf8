//! Status, probes and who may see them.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use serde_json::json;

use crate::lab::Lab;
use crate::support::{Daemon, Signal, assert_has, fails, request, succeeds, wait_until};
use crate::world::Fault;

const READER: &str = "Authorization: Bearer hunter2-read";
const ADMIN: &str = "Authorization: Bearer hunter2-admin";
const WRONG: &str = "Authorization: Bearer hunter2";

fn lab_with_tokens() -> Lab {
    let lab = Lab::new();
    lab.write("token", "hunter2-read\n");
    lab.write("admin-token", "hunter2-admin\r\n");
    lab.edit_config("[cluster]", "[http]\ntoken_file = \"token\"\nadmin_token_file = \"admin-token\"\n[cluster]");
    lab
}

#[track_caller]
fn assert_codes(daemon: &Daemon, cases: &[(&str, &[&str], u16)]) {
    for (asked, headers, code) in cases {
        assert_eq!(request(daemon.address(), asked, headers).0, *code, "{asked} with {headers:?}");
    }
}

#[test]
fn every_field_of_arvados_status_is_there_from_the_start() {
    let lab = Lab::new();
    let status = lab.start().status();
    let zeros = "nodes_wish nodes_booting nodes_unpaired nodes_idle nodes_busy nodes_down nodes_fail nodes_shutdown \
        list_nodes_errors create_node_errors destroy_node_errors boot_failures actor_exceptions cloud_errors poller_restarts";
    for field in zeros.split(' ') {
        assert_eq!(status[field], 0, "{field}");
    }
    let others = ["Version", "config_max_nodes", "node_quota", "idle_times", "total_price", "max_total_price"];
    assert_eq!(json!(others.map(|field| &status[field])), json!([env!("CARGO_PKG_VERSION"), 3, 3, {}, 0.0, 1.0]));
}

#[test]
fn a_counter_stays_after_its_cause_has_gone() {
    let lab = Lab::new();
    let daemon = lab.start();
    lab.world().faults.insert("list", Fault::LoseReply);
    daemon.wait_for_status("the error", |status| status["list_nodes_errors"] == 1);
    lab.wait_for_polls();
    let status = daemon.status();
    assert_eq!((&status["list_nodes_errors"], &status["sources"][2]["error"]), (&json!(1), &json!(null)));
}

#[test]
fn idle_time_grows_across_polls_and_goes_when_the_node_has_work() {
    let lab = Lab::new();
    lab.edit_config("[limits]", "[limits]\nmin_nodes = 1");
    let daemon = lab.start();
    lab.wait_until("a node", |world| world.nodes.len() == 1);
    let name = lab.world().nodes.keys().next().unwrap().clone();
    daemon.wait_for_status("two idle seconds", |status| status["idle_times"][&name].as_u64() >= Some(2));
    lab.world().submit(1, 2);
    daemon.wait_for_status("no idle node", |status| status["idle_times"] == json!({}) && status["nodes_busy"] == 1);
}

#[test]
fn it_is_alive_but_not_ready_until_every_source_has_answered() {
    let lab = Lab::new();
    lab.world().faults.insert("list", Fault::HoldReply);
    let daemon = Daemon::spawn(&mut lab.command("run"));
    lab.wait_for_held_call();
    assert_codes(&daemon, &[("GET /healthz", &[], 200), ("GET /readyz", &[], 503), ("GET /status.json", &[], 200)]);
    lab.release_held_calls();
    wait_until("/readyz", || daemon.get("/readyz").0 == 200);
}

#[test]
fn on_loopback_without_tokens_reading_needs_only_the_right_host() {
    let lab = Lab::new();
    let cases: &[(&str, &[&str], u16)] = &[
        ("GET /status.json", &["Host: localhost:8989"], 200),
        ("GET /status.json", &["Host: 127.0.0.1"], 200),
        ("GET /status.json", &["Host: [::1]:8989"], 200),
        ("GET /status.json", &["Host: rebound.example"], 403),
        ("GET /status.json", &["Host: localhost.rebound.example"], 403),
        ("GET /status.json", &["Host: 127.0.0.1.rebound.example", READER], 403),
        ("GET /healthz", &["Host: rebound.example"], 200),
        ("GET /_health/ping", &[READER], 404),
        ("GET /elsewhere", &[], 404),
        ("GET /jobs", &[], 404),
        ("POST /status.json", &[ADMIN], 403),
    ];
    assert_codes(&lab.start(), cases);
}

#[test]
fn on_loopback_the_health_check_needs_a_token_and_a_change_the_admin_token() {
    let lab = lab_with_tokens();
    let daemon = lab.start();
    let cases: &[(&str, &[&str], u16)] = &[
        ("GET /status.json", &[], 200),
        ("GET /status.json", &["Host: proxy.example", READER], 200),
        ("GET /_health/ping", &[], 401),
        ("GET /_health/ping", &[WRONG], 403),
        ("GET /_health/ping", &["Authorization: Basic hunter2-read"], 403),
        ("GET /_health/ping", &[ADMIN], 200),
        ("POST /status.json", &[], 401),
        ("POST /status.json", &[READER], 403),
        ("POST /status.json", &[ADMIN], 405),
    ];
    assert_codes(&daemon, cases);
    assert_eq!(request(daemon.address(), "GET /_health/ping", &[READER]), (200, r#"{"health":"OK"}"#.to_owned()));

    lab.write("token", "hunter2");
    daemon.signal(Signal::HUP);
    daemon.wait_for_log("reloaded");
    assert_codes(&daemon, &[("GET /_health/ping", &[READER], 403), ("GET /_health/ping", &[WRONG], 200)]);
    assert!(!(daemon.log() + &daemon.get("/status.json").1).contains("hunter2"));
}

#[test]
fn on_other_addresses_only_the_probes_are_open() {
    let (with_tokens, without) = (lab_with_tokens(), Lab::new());
    let start = |lab: &Lab| Daemon::start(lab.command("run").env("NODETIDE__HTTP__LISTEN", "0.0.0.0:0"));
    let cases: &[(&str, &[&str], u16)] = &[
        ("GET /healthz", &[], 200),
        ("GET /status.json", &["Host: localhost"], 401),
        ("GET /elsewhere", &[], 401),
        ("GET /status.json", &[WRONG], 403),
        ("GET /status.json", &[READER], 200),
        ("GET /status.json", &[ADMIN], 200),
    ];
    assert_codes(&start(&with_tokens), cases);
    let cases: &[(&str, &[&str], u16)] = &[
        ("GET /healthz", &[], 200),
        ("GET /status.json", &[], 403),
        ("GET /status.json", &["Authorization: Bearer "], 403),
    ];
    assert_codes(&start(&without), cases);
}

#[test]
fn an_empty_token_is_refused() {
    let lab = lab_with_tokens();
    lab.write("token", "\n");
    assert_has(&fails(&mut lab.command("check")), &["nodetide.toml:18: http.token_file:", "must hold one token"]);
}

#[test]
fn with_no_port_the_owners_socket_still_answers_however_deep_the_folder() {
    let lab = Lab::new();
    let deep = "deep/".repeat(40);
    lab.edit_config(r#""state""#, &format!("{deep:?}"));
    let mut daemon = Daemon::spawn(lab.command("run").env("NODETIDE__HTTP__LISTEN", "off"));
    daemon.wait_for_log("started");
    assert_has(&succeeds(&mut lab.command("status")), &["0 of at most 3"]);
    assert!(!daemon.log().contains("listening"));

    let mode = |name: &str| fs::metadata(lab.path(&deep).join(name)).unwrap().permissions().mode() & 0o777;
    assert_eq!((mode("."), mode("nodetide.sock")), (0o700, 0o600));
    daemon.end_with(Signal::KILL);
    assert_has(&fails(&mut lab.command("status")), &["no daemon is running"]);
}
