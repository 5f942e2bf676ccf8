//! The commands that look at a daemon and steer it, and the webhook.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::process::{Command, Stdio};

use rustix::process::Signal;
use serde_json::Value;

use crate::lab::Lab;
use crate::support::{Daemon, assert_has, fails, nodetide, succeeds, wait_for_output};
use crate::world::Fault;

fn json(command: &mut Command) -> Value {
    serde_json::from_str(&succeeds(command.arg("--json"))).unwrap()
}

/// With the name of its one node.
fn busy_daemon(lab: &Lab) -> (Daemon, String) {
    lab.world().submit(1, 2);
    let daemon = lab.start();
    daemon.wait_for_status("a busy node", |status| status["nodes_busy"] == 1);
    (daemon, json(&mut lab.command("nodes"))[0]["name"].as_str().unwrap().to_owned())
}

#[test]
fn a_hold_and_a_pause_outlast_a_kill_and_down_leaves_the_held_node() {
    let lab = Lab::new();
    let (mut daemon, node) = busy_daemon(&lab);
    assert_has(&fails(lab.command("node").args(["destroy", &node])), &["runs 1 job", "--force"]);
    assert_has(&fails(lab.command("node").args(["drain", &node, "--force"])), &["cannot evict"]);
    assert_has(&fails(lab.command("node").args(["hold", "nobody"])), &["no node nobody"]);
    assert_has(&succeeds(lab.command("node").args(["hold", &node])), &["is held"]);
    succeeds(&mut lab.command("pause"));
    daemon.end_with(Signal::KILL);
    lab.world().finish_running();
    lab.world().submit(1, 8);

    let _daemon = lab.start();
    lab.wait_for_polls();
    wait_for_output(&mut lab.command("status"), &["paused until", "ready, held", "an operator has paused it"]);
    assert_has(&succeeds(lab.command("explain").arg(&node)), &["small in fake, 0.20 an hour", "node release"]);
    assert_has(&fails(&mut lab.command("down")), &["1 node still held"]);
    succeeds(lab.command("node").args(["release", &node]));
    assert_has(&succeeds(&mut lab.command("down")), &["the pool is empty"]);
    assert!(lab.world().instances.is_empty());
    assert_eq!(lab.world().created, 1);
    wait_for_output(&mut lab.command("spend"), &["fake", "small"]);
    succeeds(&mut lab.command("resume"));
    lab.run_dry();
}

#[test]
fn down_waits_for_jobs_and_events_follow_it() {
    let lab = Lab::new();
    let (mut daemon, node) = busy_daemon(&lab);
    let mut follower = lab.command("events").args(["--follow", "--json"]).stdout(Stdio::piped()).spawn().unwrap();
    let mut down = lab.command("down").stdout(Stdio::piped()).spawn().unwrap();
    let mut progress = BufReader::new(down.stdout.take().unwrap()).lines().map(Result::unwrap);
    assert_eq!(progress.nth(1).unwrap(), "1 node left at 0.20 an hour, with 1 job running");
    lab.world().finish_running();
    assert_eq!(progress.last().unwrap(), "the pool is empty");
    assert!(down.wait().unwrap().success());

    let lines = BufReader::new(follower.stdout.take().unwrap()).lines();
    let mut events = lines.map(|line| serde_json::from_str::<Value>(&line.unwrap()).unwrap());
    let ids: Vec<Value> =
        events.by_ref().take_while(|event| event["state"] != "gone").map(|event| event["id"].clone()).collect();
    assert!(ids.len() >= 6 && ids.iter().zip(1..).all(|(id, place)| *id == place), "{ids:?}");
    assert_has(&succeeds(&mut lab.command("events")), &["going down", &format!("{node}: it was destroyed")]);
    daemon.end_with(Signal::TERM);
    assert!(follower.wait().unwrap().success());
}

#[test]
fn down_does_not_call_the_pool_empty_while_a_cloud_is_unheard() {
    let lab = Lab::new();
    lab.world().faults.insert("list", Fault::Answer(1, "credentials expired"));
    let _daemon = lab.start();
    let mut down = lab.command("down").stdout(Stdio::piped()).spawn().unwrap();
    let mut progress = BufReader::new(down.stdout.take().unwrap()).lines().map(Result::unwrap);
    assert_eq!(progress.nth(1).unwrap(), "waiting to hear from cloud:fake");
    lab.world().faults.clear();
    assert_eq!(progress.last().unwrap(), "the pool is empty");
    assert!(down.wait().unwrap().success());
}

#[test]
fn a_spent_budget_reaches_the_webhook_whose_url_stays_secret_and_whose_silence_delays_nothing() {
    let (lab, receiver) = (Lab::new(), TcpListener::bind("127.0.0.1:0").unwrap());
    lab.edit_config(
        "[scaling]",
        "budget = { amount = 0, per = \"day\" }\n[alerts]\nwebhook_file = \"hook\"\n[scaling]",
    );
    lab.write("hook", "hunter2");
    let refusal = fails(&mut lab.command("check"));
    assert!(refusal.contains("alerts.webhook_file") && !refusal.contains("hunter2"), "{refusal}");
    lab.write("hook", &format!("http://{}/hunter2\n", receiver.local_addr().unwrap()));
    lab.world().submit(1, 2);
    let daemon = Daemon::start(lab.command("run").env("NO_PROXY", "127.0.0.1"));
    daemon.wait_for_status("the budget", |status| status["spending"]["budget"]["is_limiting"] == true);
    wait_for_output(&mut lab.command("status"), &["Budget   0.00", "the budget would not last", "incomplete"]);

    let take_post = || {
        let mut request = BufReader::new(receiver.accept().unwrap().0);
        let head: Vec<String> =
            request.by_ref().lines().map(Result::unwrap).take_while(|line| !line.is_empty()).collect();
        assert_eq!(head[0], "POST /hunter2 HTTP/1.1");
        let body = serde_json::Deserializer::from_reader(&mut request).into_iter::<Value>().next().unwrap().unwrap();
        (body, request.into_inner())
    };
    let (first, mut connection) = take_post();
    assert_eq!([&first["name"], &first["state"], &first["alert"]], ["lab", "raised", "budget_threshold"]);
    connection.write_all(b"HTTP/1.1 500 No\r\nconnection: close\r\ncontent-length: 0\r\n\r\n").unwrap();
    let (again, unanswered) = take_post();
    assert_eq!(again, first);

    lab.edit_config("amount = 0", "amount = 100");
    daemon.signal(Signal::HUP);
    lab.run_dry();
    assert!(daemon.log().contains("the webhook failed") && !daemon.log().contains("hunter2"));

    let accept = |mut connection: TcpStream| connection.write_all(b"HTTP/1.1 204 OK\r\nconnection: close\r\n\r\n").ok();
    accept(unanswered);
    let mut posts = std::iter::repeat_with(take_post).map(|(body, connection)| (body, accept(connection)).0);
    assert_eq!(posts.find(|post| post["state"] == "cleared").unwrap()["subject"], first["subject"]);
}

#[test]
fn completions_know_the_commands() {
    let script = succeeds(nodetide(&std::env::temp_dir()).args(["completions", "bash"]));
    assert_has(&script, &["explain", "--follow"]);
}
