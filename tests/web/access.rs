//! Who may use each route.

use std::io::{Read, Write};
use std::net::TcpStream;

use crate::scene::{ADMIN_TOKEN, READ_TOKEN, Scene, ask, bearer};
use crate::support::{Daemon, PATIENCE, assert_has};

/// With every path of the OpenAPI document, as a method and a path.
fn guarded_routes(daemon: &Daemon) -> Vec<String> {
    let document = ask(daemon, "GET /api/v1/openapi.json").1;
    let documented = document["paths"].as_object().unwrap().iter().flat_map(|(path, methods)| {
        let path = path.replace("{name}", "lab-a-0").replace("explain", "explain?id=job0");
        let path = path.replace("warm", "warm?count=0&for_s=60");
        methods.as_object().unwrap().keys().map(move |method| format!("{} {path}", method.to_uppercase()))
    });
    let others = ["/", "/charts", "/status.json", "/metrics", "/api/v1/openapi.json"].map(|path| format!("GET {path}"));
    let routes: Vec<String> = others.into_iter().chain(documented).collect();
    assert_eq!(routes.len(), 25);
    routes
}

fn code(daemon: &Daemon, route: &str, host: &str, token: Option<&str>) -> u16 {
    let authorization = token.map(|token| bearer(token) + "\r\n").unwrap_or_default();
    let mut stream = send(daemon, &format!("{route} HTTP/1.1\r\nHost: {host}\r\n{authorization}\r\n"));
    status_line(&mut stream)["HTTP/1.1 ".len()..].parse().unwrap()
}

/// It reads no further than the code, because a stream has no end.
pub fn status_line(stream: &mut impl Read) -> String {
    std::io::read_to_string(stream.take("HTTP/1.1 200".len() as u64)).unwrap()
}

pub fn send(daemon: &Daemon, text: &str) -> TcpStream {
    let mut stream = TcpStream::connect(daemon.address()).unwrap();
    stream.set_read_timeout(Some(PATIENCE)).unwrap();
    stream.write_all(text.as_bytes()).unwrap();
    stream
}

/// The codes are for no token, a wrong one, the reader's and the admin's. 0 stands for any answer of the route itself.
#[track_caller]
fn assert_access(daemon: &Daemon, routes: &[String], host: &str, reading: [u16; 4], changing: [u16; 4]) {
    for route in routes {
        let tokens = [None, Some("hunter2"), Some(READ_TOKEN), Some(ADMIN_TOKEN)];
        let codes = tokens
            .map(|token| code(daemon, route, host, token))
            .map(|code| if matches!(code, 200 | 409) { 0 } else { code });
        assert_eq!(codes, if route.starts_with("GET") { reading } else { changing }, "{route} for {host}");
    }
    assert_eq!(["GET /healthz", "GET /readyz"].map(|probe| code(daemon, probe, host, None)), [200; 2]);
}

#[test]
fn every_route_keeps_the_access_rules() {
    let (scene, for_admin) = (Scene::new(2, 2), [401, 403, 403, 0]);
    let daemon = scene.start();
    let routes = guarded_routes(&daemon);
    assert_access(&daemon, &routes, "localhost", [0; 4], for_admin);
    assert_access(&daemon, &routes, "rebound.example", [401, 403, 0, 0], for_admin);
    assert_eq!(ask(&daemon, "POST /jobs").0, 404);

    let scene = Scene::new(2, 2);
    assert_access(&scene.start_on("0.0.0.0:0"), &routes, "localhost", [401, 403, 0, 0], for_admin);

    let scene = Scene::new(2, 2);
    let config = std::fs::read_to_string(scene.path("nodetide.toml")).unwrap();
    scene.write("nodetide.toml", config.replace("token_file = \"token\"\nadmin_token_file = \"admin-token\"", ""));
    assert_access(&scene.start(), &routes, "localhost", [0; 4], [403; 4]);
    let daemon = Daemon::start(scene.command(&["run"]).env("NODETIDE__HTTP__LISTEN", "0.0.0.0:0"));
    assert_access(&daemon, &routes, "localhost", [403; 4], [403; 4]);
}

#[test]
fn the_page_that_asks_for_a_token_tells_nothing_of_the_pool() {
    let scene = Scene::new(1, 1);
    let daemon = scene.start_on("0.0.0.0:0");
    let (code, page) = daemon.get("/");
    assert_eq!(code, 401);
    assert_has(&page, &["A token is needed"]);
    assert!(!page.contains("lab-a-0") && !page.contains(env!("CARGO_PKG_VERSION")));
}
