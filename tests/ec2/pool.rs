//! The daemon on the fake.

use std::time::Instant;

use crate::fake::IMAGE;
use crate::site::{Site, name};
use crate::support::{Daemon, Signal, assert_has, succeeds, wait_until};

const MARKET: &str = "InstanceMarketOptions.MarketType";

#[test]
fn lost_replies_and_a_kill_that_loses_the_state_buy_nothing_twice_and_leak_nothing() {
    let site = Site::new();
    site.ec2.state().troubles.loses_launch_replies = true;
    site.world().submit(3, 2);
    let mut daemon = Daemon::start(site.command("run").env("NODETIDE__LOG__LEVEL", "trace"));
    site.until("the jobs to run", |_, world| world.running() == 3);
    daemon.end_with(Signal::KILL);
    assert!(!daemon.log().contains("dummy-") && !daemon.log().contains("AKIA"));
    std::fs::remove_dir_all(site.path("state")).unwrap();
    let _daemon = site.start();
    site.run_dry();
    assert_eq!(site.ec2.state().machines.len(), 3);
}

#[test]
fn spot_falls_back_to_another_subnet_and_after_an_eviction_to_on_demand() {
    let site = Site::new();
    site.edit_config("[cluster]", "[cluster]\nspot = true");
    site.ec2.state().troubles.sold_out = vec!["subnet-a"];
    site.world().submit(1, 2);
    let _daemon = site.start();
    site.until("the job to run", |_, world| world.running() == 1);
    assert_eq!([site.living(MARKET), site.living("NetworkInterface.1.SubnetId")], [["spot"], ["subnet-b"]]);

    let evicted = site.ec2.state().machines[0].clone();
    site.ec2.state().troubles.sold_out = vec!["spot"];
    site.ec2.state().end(&evicted.id, "Server.SpotInstanceTermination");
    site.world().nodes.remove(&name(&evicted));
    site.until("the node to be forgotten", |_, world| !world.inputs("forget").is_empty());
    assert_eq!(site.world().inputs("forget")[0]["lost"], true, "which is how its job is requeued");
    site.world().submit(1, 2);
    site.until("the job to run again", |_, world| world.running() == 1);
    assert_eq!(site.living(MARKET), [""]);
}

#[test]
fn after_a_reload_new_nodes_have_the_new_image_and_the_old_one_ends_its_job() {
    let site = Site::new();
    site.world().submit(1, 1);
    let daemon = site.start();
    site.until("the job to run", |_, world| world.running() == 1);

    site.edit_config(IMAGE, "ami-0a2");
    daemon.signal(Signal::HUP);
    site.until("the old node to be drained", |_, world| world.nodes.values().all(|node| !node.is_open));
    site.world().submit(1, 1);
    site.until("both jobs to run", |_, world| world.running() == 2);
    assert_eq!(site.living("ImageId"), [IMAGE, "ami-0a2"]);

    site.edit_config("eu-west-1", "eu-west-2");
    daemon.signal(Signal::HUP);
    daemon.wait_for_log("the config was not reloaded");
    site.run_dry();
}

/// benches/clouds.sh shows what this prints.
#[test]
fn a_thousand_nodes_take_five_launches_within_the_documented_rates() {
    let site = Site::new();
    site.edit_config("max_nodes = 3\nmax_total_price = 1.0", "max_nodes = 1000\nmax_total_price = 1000");
    site.edit_config("price = 0.5", "price = 0.5, max_nodes = 0");
    site.ec2.state().enforces_rates = true;
    site.world().submit(1000, 2);
    let started = Instant::now();
    let _daemon = site.start();
    wait_until("the instances", || site.ec2.state().machines.len() == 1000);

    let ec2 = site.ec2.state();
    let launches: Vec<_> = ec2.requests.iter().filter(|(_, form)| form.get("Action") == "RunInstances").collect();
    assert_eq!((launches.len(), ec2.throttled), (5, 0));
    println!(
        "measured: ec2: 1000 nodes requested in 5 calls, {:.2?} after the daemon was started",
        launches[4].0 - started
    );
}

#[test]
fn a_sold_out_subnet_does_not_hold_up_a_batch_of_several() {
    let site = Site::new();
    site.edit_config("price = 0.5", "price = 0.5, max_nodes = 0");
    site.ec2.state().troubles.sold_out = vec!["subnet-a"];
    site.world().submit(3, 2);
    let _daemon = site.start();
    site.until("the jobs to run", |_, world| world.running() == 3);
    assert_eq!(site.living("NetworkInterface.1.SubnetId"), ["subnet-b"; 3]);
}

#[test]
fn a_reservation_is_used_first_with_its_sizes_own_keys_and_a_forbidden_size_stops_no_other() {
    let site = Site::new();
    site.edit_config(
        "image =",
        "reservation = [{ id = 'cr-1', size = 'm7i.2xlarge', count = 1, zone = 'subnet-b' }]\nimage =",
    );
    site.edit_config("price = 0.5", "price = 0.5, image = 'ami-0a2'");
    site.ec2.state().troubles.forbids = Some(("m7i.large", (403, "UnauthorizedOperation")));
    site.world().submit(5, 2);
    let _daemon = site.start();
    site.until("the jobs to run", |_, world| world.running() == 5);
    assert_eq!(
        site.living("CapacityReservationSpecification.CapacityReservationTarget.CapacityReservationId"),
        ["cr-1", ""]
    );
    assert_eq!(site.living("ImageId"), ["ami-0a2"; 2]);
}

#[test]
fn at_a_spot_notice_the_node_is_drained_and_the_next_is_bought_in_another_subnet() {
    let site = Site::new();
    site.edit_config("[cluster]", "[cluster]\nspot = true");
    site.world().submit(1, 2);
    let daemon = site.start();
    site.until("the job to run", |_, world| world.running() == 1);
    let first = site.ec2.state().machines[0].clone();
    site.ec2.state().machine(&first.id).is_marked = true;
    site.until("the drain", |_, world| !world.nodes[&name(&first)].is_open);
    daemon.wait_for_log("about to take this spot node back");

    // As a scheduler that can requeue would.
    site.world().finish_running();
    site.world().submit(1, 2);
    site.until("the job to run again", |ec2, world| world.running() == 1 && ec2.living().count() == 1);
    assert_eq!(site.living("NetworkInterface.1.SubnetId"), ["subnet-b"]);
}

#[test]
fn spot_sizes_are_chosen_by_todays_price_and_counted_at_their_maximum() {
    let site = Site::new();
    site.edit_config("[cluster]", "[cluster]\nspot = true");
    site.edit_config("price = 0.04", "price = 0.2");
    let _daemon = site.start();
    wait_until("the prices", || !site.ec2.state().sent("DescribeSpotPriceHistory").is_empty());
    succeeds(&mut site.command("status"));
    site.world().submit(1, 2);
    site.until("the job to run", |_, world| world.running() == 1);
    assert_eq!(site.living(MARKET), ["spot"], "0.04 today, against 0.10 on demand");
    assert_has(&succeeds(&mut site.command("status")), &["0.20 of at most"]);
}

#[test]
fn a_sizes_new_image_replaces_only_its_own_nodes_and_status_quotes_the_cloud() {
    let site = Site::new();
    site.ec2.state().troubles.sold_out = vec!["subnet-a"];
    site.world().submit(1, 8);
    site.world().submit(1, 2);
    let daemon = site.start();
    site.until("the jobs to run", |_, world| world.running() == 2);
    assert_has(&succeeds(&mut site.command("status")), &["aws/m7i.large in subnet-a", "InsufficientInstanceCapacity"]);

    site.edit_config("price = 0.5", "price = 0.5, image = 'ami-0a2'");
    daemon.signal(Signal::HUP);
    site.until("the large node to be drained", |_, world| {
        world.nodes.values().all(|node| node.is_open == (node.cpus == 2))
    });
}
