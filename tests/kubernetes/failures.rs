//! An API server that restarts, and a Lease that changes hands.

use std::net::SocketAddr;

use serde_json::json;

use crate::lab::api::pods;
use crate::lab::{LEASES, Lab};
use crate::support::{Daemon, Signal, request, wait_until};

const SHORT_LEASE: &str = "CLUSTER__LEASE_DURATION=4s";

fn stand_by(lab: &Lab, overrides: &[&str]) -> Daemon {
    let daemon = Daemon::spawn(&mut lab.command("run", overrides));
    daemon.wait_for_log("standing by");
    daemon
}

#[test]
#[ignore = "needs a Kubernetes control plane"]
fn an_api_server_restart_loses_and_duplicates_nothing() {
    let mut lab = Lab::new();
    let mut daemon = lab.start(&[SHORT_LEASE, "POLLING__MAX_BACKOFF=1s"]);
    lab.api.submit(pods("running", 2, "15"));
    lab.wait_for_bound(2);
    lab.cloud.books().is_slow = true;
    lab.api.submit(pods("waiting", 2, "15"));
    wait_until("two more creates", || lab.cloud.bought().len() == 4);

    lab.tell_api_server("stop");
    lab.cloud.books().is_slow = false;
    daemon.wait_for_log("cannot renew the Lease");
    lab.tell_api_server("start");
    lab.api.submit(pods("later", 1, "15"));
    lab.api.finish(&lab.wait_for_bound(5));
    lab.wait_for_empty_pool();
    assert_eq!((lab.cloud.bought().len(), daemon.is_running()), (5, true));
}

#[test]
#[ignore = "needs a Kubernetes control plane"]
fn a_rolling_update_hands_over_and_buys_nothing_twice() {
    let lab = Lab::new();
    lab.cloud.books().is_slow = true;
    // The Lease would outlast the test, so the hand-over cannot be its running out.
    let mut old = lab.start(&["CLUSTER__LEASE_DURATION=1h"]);
    // Nobody else listens on the control plane's own loopback address.
    let mut address: SocketAddr = lab.api.url["https://".len()..].parse().unwrap();
    address.set_port(address.port() + 1);
    let _new = stand_by(&lab, &[SHORT_LEASE, &format!("HTTP__LISTEN={address}")]);
    let probe = |path| request(address, &format!("GET {path}"), &["Host: localhost"]).0;
    assert_eq!([probe("/healthz"), probe("/readyz")], [200, 503]);
    assert!(stand_by(&lab, &[]).end_with(Signal::TERM).success());

    lab.api.submit(pods("before", 3, "15"));
    wait_until("three creates", || lab.cloud.bought().len() == 3);
    assert!(old.end_with(Signal::TERM).success());
    lab.api.submit(pods("after", 1, "15"));
    wait_until("the successor's create", || lab.cloud.bought().len() >= 4);
    lab.cloud.books().is_slow = false;
    lab.api.finish(&lab.wait_for_bound(4));
    lab.wait_for_empty_pool();
    assert_eq!(lab.cloud.bought().len(), 4);
}

#[test]
#[ignore = "needs a Kubernetes control plane"]
fn a_holder_that_froze_does_nothing_more_once_another_has_taken_over() {
    let lab = Lab::new();
    let mut old = lab.start(&[SHORT_LEASE]);
    let new = stand_by(&lab, &[SHORT_LEASE, "STATE_DIR=elsewhere"]);
    lab.api.submit(pods("before", 1, "15"));
    lab.wait_for_bound(1);

    old.signal(Signal::STOP);
    lab.cloud.books().is_slow = true;
    lab.api.submit(pods("meanwhile", 2, "15"));
    wait_until("the successor's creates", || lab.cloud.bought().len() == 3);
    assert!(new.log().contains("another state folder"));
    assert_eq!(old.end_with(Signal::CONT).code(), Some(1));
    assert!(old.log().contains("lost the Lease"));

    lab.cloud.books().is_slow = false;
    lab.api.finish(&lab.wait_for_bound(3));
    lab.wait_for_empty_pool();
    let transitions = lab.api.get(&format!("{LEASES}/nodetide-lab"))["spec"]["leaseTransitions"].take();
    assert_eq!((lab.cloud.bought().len(), transitions), (3, json!(1)));
}
