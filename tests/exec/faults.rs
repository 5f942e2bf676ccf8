//! Scripts that fail, hang or talk nonsense.

use crate::lab::{Lab, is_alive};
use crate::support::{Daemon, Signal, assert_has, fails, wait_for_output, wait_until};
use crate::world::Fault;

#[test]
fn a_create_whose_reply_is_lost_gives_one_instance() {
    let lab = Lab::new();
    lab.world().faults.insert("create", Fault::LoseReply);
    lab.world().submit(1, 2);
    let daemon = lab.start();
    daemon.wait_for_status("the error to be counted", |status| status["cloud_errors"] == 1);
    lab.run_dry();
    let world = lab.world();
    assert_eq!((world.finished, world.created), (1, 1));
}

#[test]
fn a_create_that_failed_unheard_is_sent_again_under_the_same_name() {
    let lab = Lab::new();
    lab.edit_config(r#"listing_lag = "1s""#, "listing_lag = \"1h\"\nmax_create_attempts = 1000");
    lab.world().faults.insert("create", Fault::Answer(1, "no route to host"));
    lab.world().submit(1, 2);
    let _daemon = lab.start();
    lab.wait_until("a second attempt", |world| world.inputs("create").len() >= 2);
    lab.world().faults.clear();
    lab.run_dry();
    let attempts = lab.world().inputs("create");
    assert!(attempts.iter().all(|attempt| *attempt == attempts[0]), "{attempts:?}");
}

#[test]
fn a_destroy_that_fails_is_repeated() {
    let lab = Lab::new();
    lab.edit_config(r#"max_total_price = 1.0"#, "max_total_price = 0.2");
    lab.world().faults.insert("destroy", Fault::Answer(1, "try later"));
    lab.world().submit(1, 2);
    let daemon = lab.start();
    lab.wait_until("the job to run", |world| world.running() == 1);
    lab.world().finish_running();
    let status = daemon.wait_for_status("two errors", |status| status["destroy_node_errors"].as_u64() >= Some(2));
    assert_eq!(status["total_price"], 0.2);
    lab.world().faults.clear();
    lab.run_dry();
}

#[test]
fn a_poll_that_hangs_is_killed_and_its_poller_replaced_while_status_answers() {
    let lab = Lab::new();
    lab.edit_config("[polling]", "[polling]\nwatchdog = \"2s\"");
    let daemon = lab.start();
    lab.world().faults.insert("queue", Fault::HoldReply);
    let script = lab.wait_for_held_call();
    let status = daemon.wait_for_status("a restart", |status| status["sources"][0]["restarts"].as_u64() >= Some(1));
    assert!(status["poller_restarts"].as_u64() >= Some(1) && status["sources"][0]["name"] == "queue", "{status}");
    wait_until("the script to be killed", || !is_alive(script));
    lab.world().submit(1, 2);
    lab.run_dry();
}

#[test]
fn a_script_past_its_timeout_is_killed() {
    let lab = Lab::new();
    lab.edit_config(r#"timeout = "60m""#, r#"timeout = "2s""#);
    lab.world().faults.insert("list", Fault::HoldReply);
    // Unlike `check`, a daemon asks again if the timeout comes before the script has got as far as the test.
    let daemon = Daemon::spawn(&mut lab.command("run"));
    let script = lab.wait_for_held_call();
    daemon.wait_for_log("`sh list` ran past its timeout of 2s");
    wait_until("the script to be killed", || !is_alive(script));
}

#[test]
fn a_bad_reply_is_named_in_status_and_nothing_is_bought_or_retired_on_it() {
    let replies = [
        ("nodes", r#"{"nodes": [{"name": "n", "state": "up"}]}"#, "nodes[0].state: unknown variant `up`"),
        ("list", r#"{"instance": []}"#, "missing field `instances`"),
    ];
    for (verb, reply, complaint) in replies {
        let lab = Lab::new();
        lab.edit_config("[polling]", "[polling]\nstale_after = \"1s\"");
        lab.world().submit(1, 2);
        let daemon = lab.start();
        lab.wait_until("the job to run", |world| world.running() == 1);
        lab.world().faults.insert(verb, Fault::Answer(0, reply));
        // On a slow machine other sources go stale too.
        daemon.wait_for_status("an alert", |status| {
            let mut alerts = status["alerts"].as_array().unwrap().iter();
            alerts.any(|it| it["alert"] == "stale_source" && it["message"].as_str().unwrap().contains(complaint))
        });
        let changes = lab.world().changes();
        lab.world().finish_running();
        lab.world().submit(1, 8);
        lab.wait_for_polls();

        wait_for_output(&mut lab.command("status"), &[&format!("`sh {verb}` gave a bad reply"), complaint, "(stale)"]);
        assert_has(&daemon.log(), &[complaint]);
        let paid_for =
            |changes: &[(String, _)]| changes.iter().filter(|call| call.0 == "create" || call.0 == "destroy").count();
        assert_eq!(paid_for(&lab.world().changes()), paid_for(&changes));
        lab.world().faults.clear();
        lab.run_dry();
    }
}

#[test]
fn a_secret_that_a_script_repeats_is_hidden() {
    let lab = Lab::new();
    lab.world().faults.insert("list", Fault::Answer(3, "denied for hunter2-hunter2 \u{1b}[2J"));
    let error = fails(lab.command("check").arg("--connect").env("CLOUD_API_TOKEN", "hunter2-hunter2"));
    assert_has(&error, &["`sh list` failed (exit status: 3): denied for [hidden] \u{fffd}[2J"]);
}

#[test]
fn a_second_instance_under_one_name_counts_and_goes_when_that_name_has_left_the_cluster() {
    let lab = Lab::new();
    lab.world().submit(1, 2);
    let daemon = lab.start();
    daemon.wait_for_status("a busy node", |status| status["nodes_busy"] == 1);
    // Only now, so that the first instance need not beat it.
    lab.edit_config("[scaling]", "[scaling]\nboot_timeout = \"300ms\"");
    daemon.signal(Signal::HUP);
    daemon.wait_for_log("reloaded");
    let mut twin = lab.world().instances.values().next().unwrap().clone();
    twin["id"] = "i-twin".into();
    lab.world().instances.insert("twin".into(), twin);
    daemon.wait_for_status("both to count", |status| status["total_price"] == 0.4);
    (0..2).for_each(|_| lab.wait_for_polls());
    assert!(lab.world().inputs("destroy").is_empty());
    lab.run_dry();
}
