//! Clients that ask too much, or too slowly.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::process::Command;

use crate::access::{send, status_line};
use crate::scene::{ADMIN_TOKEN, Scene, bearer};
use crate::support::{Daemon, PATIENCE, assert_has, fails, nodetide, request, succeeds, wait_until};

#[test]
fn oversized_requests_are_refused_unread_and_change_nothing() {
    let scene = Scene::new(1, 0);
    let daemon = scene.start();
    let pause = |framing| request(daemon.address(), "POST /api/v1/pause", &[&bearer(ADMIN_TOKEN), framing]).0;
    assert_eq!(["Content-Length: 1000000000", "Transfer-Encoding: chunked"].map(pause), [413; 2]);
    let long = "a".repeat(40_000);
    assert_eq!(status_line(&mut send(&daemon, &format!("GET /?{long} HTTP/1.1\r\n\r\n"))), "HTTP/1.1 431");
    assert_has(&fails(&mut scene.command(&["explain", &long])), &["431", "Too Large"]);
    let mut reply = String::new();
    let pause = "POST /api/v1/pause HTTP/1.1\r\nContent-Length: 1025\r\nConnection: close\r\n\r\n";
    send_to_socket(&scene.path("state"), pause).read_to_string(&mut reply).unwrap();
    assert_has(&reply, &["413", "at most 1.0 KiB"]);
    assert_eq!(daemon.status()["mode"], "auto");
}

#[test]
fn more_idle_clients_than_are_served_at_once_do_not_keep_a_probe_out() {
    let scene = Scene::new(1, 0);
    let daemon = scene.start();
    // Streams never time out, so only making room can let the probe in.
    let follow = |_| {
        let mut stream = send(&daemon, "GET /api/v1/events/stream HTTP/1.1\r\n\r\n");
        stream.read_exact(&mut [0]).unwrap();
        stream
    };
    let mut followers: Vec<TcpStream> = (0..300).map(follow).collect();
    assert_eq!(daemon.get("/healthz").0, 200);
    let mut cut_off = String::new();
    followers[0].read_to_string(&mut cut_off).unwrap();
    assert_has(&cut_off, &["text/event-stream"]);
}

#[test]
fn a_client_that_never_reads_is_cut_off_and_delays_nobody() {
    let scene = Scene::new(1, 1000);
    let daemon = scene.start();
    let mut deaf = send(&daemon, &"GET /api/v1/jobs?limit=1000 HTTP/1.1\r\n\r\n".repeat(200));
    wait_until("the connection to be cut", || {
        assert_eq!([daemon.get("/healthz").0, daemon.get("/api/v1/nodes").0], [200; 2]);
        deaf.write_all(b"\r\n").is_err()
    });
}

#[test]
fn a_client_that_never_finishes_its_request_is_dropped_and_delays_nobody() {
    let scene = Scene::new(1, 0);
    let daemon = scene.start();
    let half = "GET /status.json HTTP/1.1\r\nHost: loc";
    let (mut over_tcp, mut over_socket) = (send(&daemon, half), send_to_socket(&scene.path("state"), half));
    assert_eq!(daemon.get("/healthz").0, 200);
    over_tcp.read_to_end(&mut Vec::new()).unwrap();
    over_socket.read_to_end(&mut Vec::new()).unwrap();
}

#[test]
fn the_socket_refuses_a_huge_job_and_when_crowded_new_jobs_before_other_commands() {
    let home = tempfile::tempdir().unwrap();
    let (state, command) = (home.path().join("nodetide"), || nodetide(home.path()));
    // That leaves the socket 64 connections.
    let mut run = Command::new("sh");
    run.args(["-c", r#"ulimit -n 128 && exec "$0" run"#]).arg(command().get_program());
    let _daemon = Daemon::start(run.env_clear().env("XDG_STATE_HOME", home.path()));

    let mut reply = String::new();
    let huge = "POST /jobs HTTP/1.1\r\nContent-Length: 40000000\r\nConnection: close\r\n\r\n";
    send_to_socket(&state, huge).read_to_string(&mut reply).unwrap();
    assert_has(&reply, &["413", "at most 32.0 MiB"]);

    let follow = || {
        let mut stream = send_to_socket(&state, "GET /api/v1/events/stream HTTP/1.1\r\n\r\n");
        (status_line(&mut stream) == "HTTP/1.1 200").then_some(stream)
    };
    let mut followers: Vec<UnixStream> = (0..32).map(|_| follow().unwrap()).collect();
    assert_has(&fails(command().args(["job", "submit", "true"])), &["other commands: try again"]);
    succeeds(command().arg("status"));
    followers.extend(std::iter::from_fn(follow));
    assert!(followers.len() <= 64);
    drop(followers);
    wait_until("room again", || command().args(["job", "submit", "true"]).output().unwrap().status.success());
}

fn send_to_socket(state_dir: &Path, text: &str) -> UnixStream {
    let mut stream = UnixStream::connect(state_dir.join("nodetide.sock")).unwrap();
    stream.set_read_timeout(Some(PATIENCE)).unwrap();
    stream.write_all(text.as_bytes()).unwrap();
    stream
}
