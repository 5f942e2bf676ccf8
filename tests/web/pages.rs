//! The dashboard and the report in Chromium. tests/install/web.sh installs what drives it.

use std::net::{SocketAddr, TcpListener, TcpStream};
use std::process::{Child, Command};

use crate::browser::browse;
use crate::scene::{Scene, job, numbered};
use crate::support::{Daemon, Signal, nodetide, succeeds, wait_until};
use crate::text::odd_scene;

#[track_caller]
fn visit(name: &str, scene: &Scene, daemon: &Daemon) {
    browse(name, &format!("http://{}/", daemon.address()), &scene.path(""), |action| panic!("cannot {action}"));
}

/// nginx, which serves the daemon under `/tide/` and a name that is not loopback's.
struct Proxy(Child, SocketAddr);

impl Proxy {
    fn start(scene: &Scene, daemon: SocketAddr) -> Self {
        let address = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
        let folders =
            ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"].map(|kind| format!("{kind}_temp_path .;")).concat();
        let location =
            format!("location /tide/ {{ proxy_pass http://{daemon}/; proxy_set_header Host pool.example; }}");
        scene.write(
            "nginx.conf",
            format!(
                "daemon off; master_process off; pid nginx.pid; events {{}}
                 http {{ access_log off; {folders} server {{ listen {address}; {location} }} }}"
            ),
        );
        let nginx =
            Command::new("nginx").args(["-e", "nginx.log", "-c", "nginx.conf", "-p"]).arg(scene.path("")).spawn();
        let proxy = Self(nginx.unwrap(), address);
        wait_until("nginx to listen", || TcpStream::connect(address).is_ok());
        proxy
    }
}

impl Drop for Proxy {
    fn drop(&mut self) {
        self.0.kill().ok();
        self.0.wait().ok();
    }
}

#[test]
#[ignore = "needs Chromium"]
fn the_dashboard_is_live_accessible_and_shows_odd_names_as_text() {
    let scene = odd_scene();
    visit("odd", &scene, &scene.start());
}

#[test]
#[ignore = "needs Chromium"]
fn the_dashboard_stays_small_with_ten_thousand_nodes() {
    let scene = Scene::new(10_000, 20_000);
    visit("large", &scene, &scene.start());
}

#[test]
#[ignore = "needs Chromium"]
fn the_dashboard_shows_partitions_and_accounts() {
    let mut waiting = job("costly");
    waiting["account"] = "<b>poor".into();
    let scene = Scene::of(&numbered("lab-a-", 2), vec![waiting]);
    let account =
        |name: &str, amount| format!("[[account]]\nname = {name:?}\nbudget = {{ amount = {amount}, per = \"day\" }}\n");
    let rich: String = numbered("rich", 9).iter().map(|name| account(name, 50.0)).collect();
    let partition = "[[partition]]\nname = \"cpu\"\nsizes = [\"*\"]\nmax_nodes = 7\n";
    let config = std::fs::read_to_string(scene.path("nodetide.toml")).unwrap();
    scene.write("nodetide.toml", config + partition + &rich + &account("<b>poor", 0.000001));
    visit("teams", &scene, &scene.start());
}

#[test]
#[ignore = "needs Chromium"]
fn the_holder_of_the_admin_token_gives_orders_after_a_confirmation() {
    let scene = Scene::new(2, 2);
    visit("orders", &scene, &scene.start());
}

#[test]
#[ignore = "needs Chromium and nginx"]
fn behind_a_proxy_the_dashboard_asks_for_a_token_and_tells_the_truth_through_a_restart() {
    let scene = Scene::new(4, 31);
    let mut daemon = scene.start();
    let address = daemon.address();
    let proxy = Proxy::start(&scene, address);
    let run = || Daemon::start(scene.command(&["run"]).env("NODETIDE__HTTP__LISTEN", address.to_string()));
    browse("restart", &format!("http://{}/tide/", proxy.1), &scene.path(""), |action| match action {
        "freeze" => daemon.signal(Signal::STOP),
        "thaw" => daemon.signal(Signal::CONT),
        "stop" => assert!(daemon.end_with(Signal::TERM).success()),
        "start" => daemon = run(),
        _ => panic!("cannot {action}"),
    });
}

#[test]
#[ignore = "needs Chromium"]
fn the_report_fits_a_phone_and_a_printed_page() {
    let folder = tempfile::tempdir().unwrap();
    let samples = ["trace", "catalog"].map(|name| format!("{}/samples/{name}.csv", env!("CARGO_MANIFEST_DIR")));
    let mut simulate = nodetide(folder.path());
    simulate.args(["simulate", &samples[0], "--catalog", &samples[1], "--report", "report.html"]);
    succeeds(simulate.args(["--max-total-price", "20,0.05,3,10"]));
    browse("report", &format!("file://{}/report.html", folder.path().display()), folder.path(), |_| ());
}
