//! Names that hold markup, escapes or a formula stay text.

use std::io::Read;

use serde_json::json;

use crate::access::send;
use crate::scene::{Scene, ask, job};
use crate::support::{assert_has, succeeds, wait_for};

/// browser.js looks for the first and the last.
const NAMES: [&str; 3] = ["<img src=x onerror=alert(1)>", "\u{1b}[2J\"}\n\ndata: 1", "=HYPERLINK(\"x\")"];

/// The names are those of nodes, of jobs and of groups.
pub fn odd_scene() -> Scene {
    let jobs = NAMES.map(|name| {
        let mut job = job(&format!("job {name}"));
        job["group"] = json!(name);
        job
    });
    Scene::of(&NAMES.map(str::to_owned), jobs.into())
}

#[test]
fn the_api_returns_odd_names_unchanged_as_json_that_a_browser_will_not_render() {
    let scene = odd_scene();
    let daemon = scene.start();
    for (path, field) in [("nodes", "name"), ("jobs", "group"), ("events", "subject")] {
        let page = ask(&daemon, &format!("GET /api/v1/{path}")).1;
        for name in NAMES {
            assert!(page["items"].as_array().unwrap().iter().any(|row| row[field] == name), "{name:?} in {page}");
        }
    }
    for path in
        ["/api/v1/nodes", "/api/v1/jobs", "/api/v1/events", "/api/v1/explain?id=%1B%3Cb%3E", "/metrics", "/charts"]
    {
        let mut reply = String::new();
        send(&daemon, &format!("GET {path} HTTP/1.1\r\nConnection: close\r\n\r\n")).read_to_string(&mut reply).unwrap();
        assert_has(&reply, &["x-content-type-options: nosniff", "content-security-policy: default-src 'none'"]);
        assert!(!reply.contains('\u{1b}'), "{reply}");
        assert!(!reply.contains("text/html") || !reply.contains("<img"), "{reply}");
    }
}

#[test]
fn an_odd_name_cannot_forge_a_server_sent_event() {
    let scene = odd_scene();
    let daemon = scene.start();
    let mut stream = send(&daemon, "GET /api/v1/events/stream?after=0 HTTP/1.1\r\n\r\n");
    let mut received = Vec::new();
    let text = wait_for("the name", || {
        let mut chunk = [0; 4096];
        let length = stream.read(&mut chunk).unwrap();
        received.extend(&chunk[..length]);
        Some(String::from_utf8_lossy(&received).into_owned()).filter(|text| text.contains("data: 1"))
    });
    assert!(!text.contains("\ndata: 1"), "{text}");
}

#[test]
fn no_command_and_no_log_passes_an_escape_or_a_new_line_to_the_terminal() {
    let scene = odd_scene();
    let daemon = scene.start();
    let job = format!("job {}", NAMES[1]);
    let commands: [&[&str]; 7] = [
        &["status"],
        &["nodes"],
        &["jobs"],
        &["events"],
        &["explain", NAMES[1]],
        &["explain", &job],
        &["node", "hold", NAMES[1]],
    ];
    for text in commands.map(|words| succeeds(&mut scene.command(words))).into_iter().chain([daemon.log()]) {
        assert_has(&text, &["[2J"]);
        assert!(!text.contains('\u{1b}') && !text.contains("\ndata: 1"), "{text:?}");
    }
}
