//! `check --launch` on the fake.

use std::process::{Child, Stdio};

use crate::site::{Site, name};
use crate::support::{Signal, assert_has, fails, wait_until};
use crate::world::Node;

fn start(site: &Site) -> Child {
    site.command("check").arg("--launch").stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap()
}

/// Whether it succeeded, and all that it said. By then nothing may be left.
fn finish(site: &Site, check: Child) -> (bool, String) {
    let output = check.wait_with_output().unwrap();
    let said = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
    let ec2 = site.ec2.state();
    assert_eq!((ec2.living().count(), ec2.attachments.len(), site.world().nodes.len()), (0, 0, 0), "{said}");
    (output.status.success(), said)
}

#[test]
fn one_cheapest_node_is_bought_seen_to_join_and_destroyed() {
    let site = Site::new();
    site.ec2.state().troubles.sold_out = vec!["subnet-a"];
    let check = start(&site);
    site.until("the instance", |ec2, _| ec2.machines.len() == 1);
    let (succeeded, said) = finish(&site, check);
    let steps = ["buying one cheap at 0.04 an hour", "InsufficientInstanceCapacity", "in subnet-b", "it has joined"];
    assert_has(&said, &steps);
    assert_has(&said, &["no instance, disk, interface, address or node is left"]);
    assert!(succeeded && site.ec2.state().machines.len() == 1);
}

#[test]
fn a_node_that_never_joins_shows_its_console_log_even_if_its_reply_was_lost() {
    let site = Site::new();
    site.edit_config("spot = true", "spot = true, boot_timeout = '1s'");
    site.ec2.state().troubles.loses_launch_replies = true;
    let (succeeded, said) = finish(&site, start(&site));
    assert_has(&said, &["the outcome is unknown", "did not join within 1s", "    | cloud-init: no munge key"]);
    assert!(!succeeded && site.ec2.state().machines.len() == 1);
}

#[test]
fn an_interrupt_cleans_up_but_waits_for_a_job_that_has_landed() {
    let site = Site::new();
    let check = start(&site);
    wait_until("the instance", || site.ec2.state().machines.len() == 1);
    let node = name(&site.ec2.state().machines[0]);
    {
        let mut world = site.world();
        world.nodes.insert(node.clone(), Node { cpus: 2, is_open: true, jobs: Default::default() });
        world.submit(1, 2);
        rustix::process::kill_process(rustix::process::Pid::from_child(&check), Signal::INT).unwrap();
    }
    wait_until("the drain", || !site.world().nodes[&node].is_open);
    let looks = site.world().inputs("nodes").len();
    wait_until("more looks", || site.world().inputs("nodes").len() >= looks + 2);
    assert_eq!((site.world().running(), site.ec2.state().living().count()), (1, 1));
    site.world().finish_running();
    assert_has(&finish(&site, check).1, &["waiting for the end of 1 job"]);
}

#[test]
fn nothing_is_bought_past_a_cap_or_the_budget_or_beside_a_daemon() {
    for (limits, expected) in [
        ("max_total_price = 0.3", "the caps leave no room"),
        ("max_total_price = 1.0\nbudget = { amount = 0.001, per = 'day' }", "the budget leaves no room"),
    ] {
        let site = Site::new();
        site.edit_config("max_total_price = 1.0", limits);
        assert_has(&fails(site.command("check").args(["--launch", "--size", "aws/m7i.2xlarge"])), &[expected]);
        assert!(site.ec2.state().machines.is_empty());
    }
    let site = Site::new();
    let _daemon = site.start();
    assert_has(&fails(site.command("check").arg("--launch")), &["stop the daemon for --launch"]);
}
