//! What the API and the metrics say.

use std::io::{BufRead, BufReader};

use serde_json::{Value, json};

use crate::access::send;
use crate::scene::{Scene, ask, numbered};
use crate::support::{Daemon, Signal, assert_has, succeeds, wait_for, wait_until};

#[track_caller]
fn get(daemon: &Daemon, path: &str) -> Value {
    let (code, body) = ask(daemon, &format!("GET /api/v1/{path}"));
    assert_eq!(code, 200, "{path}: {body}");
    body
}

fn column(page: &Value, field: &str) -> Vec<Value> {
    page["items"].as_array().unwrap().iter().map(|row| row[field].clone()).collect()
}

/// Follows `next_CURSOR` to the end.
fn all_pages(daemon: &Daemon, path: &str, cursor: &str, field: &str) -> Vec<Value> {
    let pages = std::iter::successors(Some(get(daemon, path)), |page| {
        page[format!("next_{cursor}")].as_u64().map(|next| get(daemon, &format!("{path}&{cursor}={next}")))
    });
    pages.flat_map(|page| column(&page, field)).collect()
}

fn follow(daemon: &Daemon, query_and_headers: &str) -> impl Iterator<Item = Value> + use<> {
    let mut lines = BufReader::new(send(
        daemon,
        &format!("GET /api/v1/events/stream{query_and_headers}\r\nConnection: close\r\n\r\n"),
    ))
    .lines();
    assert_eq!(lines.next().unwrap().unwrap(), "HTTP/1.1 200 OK");
    lines.filter_map(|line| serde_json::from_str(line.unwrap().strip_prefix("data: ")?).ok())
}

#[test]
fn pages_hold_every_row_once_and_in_order() {
    let scene = Scene::new(12, 25);
    let daemon = scene.start();
    assert_eq!(all_pages(&daemon, "nodes?limit=4", "offset", "name"), numbered("lab-a-", 12));
    assert_eq!(all_pages(&daemon, "jobs?state=waiting&limit=7", "offset", "id"), numbered("job", 25));
    assert_eq!(all_pages(&daemon, "jobs?state=waiting&q=JOB1&limit=4", "offset", "id")[1..], numbered("job1", 10));
    assert_eq!([&get(&daemon, "jobs")["total"], &get(&daemon, "jobs?state=running")["total"]], [37, 12]);
    assert_eq!(
        get(&daemon, "nodes?offset=99"),
        json!({ "items": [], "known": true, "total": 12, "next_offset": null })
    );

    let ids = all_pages(&daemon, "events?limit=5", "before", "id");
    assert!(ids.len() >= 12);
    assert_eq!(ids, (1..=ids.len()).rev().collect::<Vec<_>>());
}

#[test]
fn the_socket_gives_a_list_longer_than_any_page() {
    let scene = Scene::new(2, 3000);
    let _daemon = scene.start();
    let jobs: Value = serde_json::from_str(&succeeds(&mut scene.command(&["jobs", "--json"]))).unwrap();
    assert_eq!(column(&json!({ "items": jobs }), "id")[..3000], numbered("job", 3000));
    assert_eq!(succeeds(&mut scene.command(&["jobs"])).lines().count(), 1 + 3002);
}

#[test]
fn a_filter_matches_names_and_reasons_in_any_case() {
    let scene = Scene::new(12, 3);
    let daemon = scene.start();
    assert_eq!(column(&get(&daemon, "nodes?q=LAB-A-1"), "name"), ["lab-a-1", "lab-a-10", "lab-a-11"]);
    wait_until("a job that the cap blocks", || get(&daemon, "jobs?q=Max_Nodes")["total"] != 0);
    assert_eq!(get(&daemon, "jobs?q=Max_Nodes&state=running")["total"], 0);
    assert_eq!(get(&daemon, "jobs?q=%25")["total"], 0);
}

#[test]
fn a_wrong_parameter_gets_a_sentence() {
    let scene = Scene::new(1, 1);
    let daemon = scene.start();
    let cases = [
        ("nodes?limit=0", 400, "from 1 to 1000"),
        ("jobs?limit=1001", 400, "from 1 to 1000"),
        ("jobs?offset=-1", 400, "offset"),
        ("jobs?state=done", 400, "`waiting` or `running`"),
        ("history?span_s=1", 400, "span_s must be"),
        ("elsewhere", 404, "no such path"),
        ("explain?id=nobody", 404, "`nobody`"),
    ];
    for (path, code, words) in cases {
        let reply = daemon.get(&format!("/api/v1/{path}"));
        assert_eq!(reply.0, code, "{path}");
        assert_has(&reply.1, &[words]);
    }
}

#[test]
fn orders_take_effect_and_none_ends_a_job_unforced() {
    let scene = Scene::new(2, 0);
    let daemon = scene.start();
    let post = |path: &str| ask(&daemon, &format!("POST /api/v1/{path}")).0;
    assert_eq!(["nodes/lab-a-0/hold", "nodes/lab-a-1/destroy", "nodes/nobody/hold"].map(post), [200, 409, 404]);
    assert_eq!(column(&get(&daemon, "nodes"), "order"), [json!("hold"), json!(null)]);
    assert_eq!(
        ["nodes/lab-a-0/release", "nodes/lab-a-0/drain", "nodes/lab-a-1/destroy?force=true"].map(post),
        [200; 3]
    );
    assert_eq!(column(&get(&daemon, "nodes"), "order"), ["drain", "destroy"]);
    for (order, mode) in [("pause", "paused"), ("down", "down"), ("resume", "auto")] {
        assert_eq!((post(order), &daemon.status()["mode"]), (200, &json!(mode)));
    }
}

#[test]
fn a_stream_brings_new_events_resumes_after_an_id_and_ends_on_a_reload() {
    let scene = Scene::new(2, 0);
    let daemon = scene.start();
    let mut fresh = follow(&daemon, " HTTP/1.1");
    ask(&daemon, "POST /api/v1/nodes/lab-a-1/hold");
    let held = fresh.find(|event| event["kind"] == "steered").unwrap();
    assert_eq!(held["subject"], "lab-a-1");

    assert_eq!(follow(&daemon, "?after=0 HTTP/1.1").next().unwrap()["id"], 1);
    let before = held["id"].as_u64().unwrap() - 1;
    assert_eq!(follow(&daemon, &format!("?after=0 HTTP/1.1\r\nLast-Event-ID: {before}")).next().unwrap(), held);

    daemon.signal(Signal::HUP);
    fresh.for_each(drop);
}

#[test]
fn history_and_spend_show_the_pool() {
    let scene = Scene::new(4, 3);
    let daemon = scene.start();
    let is_full = |sample: &&Value| sample["nodes_busy"] == 4 && sample["jobs_waiting"] == 3;
    let sample = wait_for("a sample", || get(&daemon, "history")["samples"].as_array()?.iter().find(is_full).cloned());
    assert_eq!(sample["total_price"], 1.0);
    assert_has(&daemon.get("/charts").1, &["Price per hour", "Spend over the month", "budget"]);
    drop(daemon);

    let daemon = scene.start();
    let spend = wait_for("some spend", || Some(get(&daemon, "spend")).filter(|it| it["total"].as_f64() > Some(0.0)));
    assert_eq!(spend["by_size"], json!([{ "name": "small", "spent": spend["total"] }]));
}

#[test]
fn a_dry_run_has_no_past_and_takes_no_orders() {
    let scene = Scene::new(1, 1);
    let daemon = Daemon::start(&mut scene.command(&["run", "--dry-run"]));
    assert_eq!([&get(&daemon, "events")["items"], &get(&daemon, "history")["samples"]], [&json!([]); 2]);
    assert_eq!(
        [daemon.get("/charts").0, daemon.get("/api/v1/spend").0, ask(&daemon, "POST /api/v1/down").0],
        [200, 200, 409]
    );
}

#[test]
fn metrics_count_the_pool_and_name_no_node_or_job() {
    let scene = Scene::new(30, 50);
    let metrics = scene.start().get("/metrics").1;
    let expected = [
        "nodetide_nodes{state=\"busy\"} 30.0\n",
        "nodetide_size_nodes{cloud=\"still\",size=\"small\"} 30.0\n",
        "nodetide_waiting_jobs 50.0\n",
        "nodetide_price_per_hour 7.5\n",
        "nodetide_budget 50000000.0\n",
        "nodetide_source_stale{source=\"cloud:still\"} 0.0\n",
    ];
    assert_has(&metrics, &expected);
    let by_reason = metrics.lines().filter(|line| line.starts_with("nodetide_reason_jobs{"));
    assert_eq!(by_reason.map(|line| line.rsplit(' ').next().unwrap().parse::<f64>().unwrap()).sum::<f64>(), 50.0);
    assert!(!metrics.contains("lab-a-") && !metrics.contains("job1"));
}

#[test]
fn what_the_scheduler_does_not_list_is_unknown_in_every_answer() {
    let scene = Scene::new(2, 3);
    scene.start().end_with(Signal::TERM);
    scene.write("answer.sh", "exit 1");
    let daemon = Daemon::start(&mut scene.command(&["run"]));
    let nothing = json!({ "waiting": false, "running": false, "nodes": false, "instances": false });
    assert_eq!(get(&daemon, "status")["known"], nothing);
    assert_eq!(column(&get(&daemon, "nodes"), "activity"), ["unknown"; 2]);
    assert_eq!(get(&daemon, "jobs")["known"], false);
    let metrics = daemon.get("/metrics").1;
    assert!(metrics.contains("state=\"unknown\"} 2") && !metrics.contains("nodetide_waiting_jobs"), "{metrics}");
    let last = || get(&daemon, "history")["samples"].as_array()?.last().cloned();
    let sample =
        wait_for("a sample", || last().filter(|sample| sample["jobs_waiting"].is_null() && sample["nodes"] == 2));
    assert!(sample["nodes_idle"].is_null(), "{sample}");
    assert_eq!(
        column(&get(&daemon, "events"), "kind").iter().filter(|kind| *kind == "started" || *kind == "stopped").count(),
        2
    );
}

#[test]
fn running_jobs_share_their_nodes_price_and_the_demand_is_packed() {
    let small = |id: &String| json!({ "id": id, "cpus": 1, "memory_mib": 3500, "limit_s": 600 });
    let scene = Scene::of(&numbered("lab-a-", 1), numbered("job", 8).iter().map(small).collect());
    let daemon = scene.start();
    let running = get(&daemon, "jobs?state=running&q=LAB-A-0");
    assert_eq!(column(&running, "price"), [0.25]);
    assert_eq!(get(&daemon, "demand"), json!({ "nodes": 8, "price": 2.0, "is_complete": true, "unrunnable": null }));
    let tiny = |id: &String| json!({ "id": id, "cpus": 1, "memory_mib": 100, "limit_s": 600 });
    scene.set_nodes(&numbered("lab-a-", 1), 2);
    scene.write("queue.json", json!({ "jobs": numbered("job", 80).iter().map(tiny).collect::<Value>() }));
    wait_for("two jobs to a node", || (get(&daemon, "demand")["nodes"] == 40).then_some(()));
}

#[test]
fn a_failing_create_shows_its_message_and_unlisted_jobs_are_not_idle_time() {
    let scene = Scene::new(1, 1);
    let mut daemon = scene.start();
    scene.write("queue.json", json!({ "jobs": [crate::scene::job("big")] }));
    let script = std::fs::read_to_string(scene.path("answer.sh")).unwrap();
    scene.write("answer.sh", format!(r#"[ "$1" != create ] || {{ echo no such image >&2; exit 1; }}; {script}"#));
    daemon.end_with(Signal::TERM);
    let mut daemon = Daemon::start(scene.command(&["run"]).env("NODETIDE__LIMITS__MAX_NODES", "2"));
    let error = wait_for("the message", || column(&get(&daemon, "nodes"), "error").into_iter().find(Value::is_string));
    assert_has(error.as_str().unwrap(), &["no such image"]);
    wait_until("running jobs to be unknown", || get(&daemon, "status")["known"]["running"] == false);
    daemon.end_with(Signal::TERM);
    let daemon = Daemon::start(&mut scene.command(&["run"]));
    let groups = get(&daemon, "spend")["by_group"].to_string();
    assert_has(&groups, &["(not known)"]);
}

#[test]
fn a_budget_that_will_not_last_says_when_it_runs_out() {
    let scene = Scene::new(4, 0);
    scene
        .write("nodetide.toml", std::fs::read_to_string(scene.path("nodetide.toml")).unwrap().replace("50000000", "2"));
    let daemon = scene.start();
    let spending = get(&daemon, "status")["spending"].clone();
    let hours_until = |field: &str| {
        let time: jiff::Timestamp = spending[field].as_str()?.parse().ok()?;
        Some(time.duration_since(jiff::Timestamp::now()).as_secs_f64() / 3600.0)
    };
    if hours_until("until") > Some(3.0) {
        assert!(hours_until("runs_out").is_some_and(|hours| (1.9..=2.0).contains(&hours)), "{spending}");
        assert_has(&daemon.get("/charts").1, &["at this pace, up to 2"]);
    }
}
