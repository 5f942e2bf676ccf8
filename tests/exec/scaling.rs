//! Growing and shrinking, and starting again after a crash.

use std::fs;

use serde_json::json;

use crate::lab::Lab;
use crate::support::{Signal, assert_has, fails};
use crate::world::Fault;

#[test]
fn the_pool_grows_to_the_node_cap_and_shrinks_to_nothing() {
    let lab = Lab::new();
    lab.edit_config("cpus = 8", "max_nodes = 0, cpus = 8");
    lab.world().submit(14, 1);
    let daemon = lab.start();
    lab.wait_until("jobs to share three nodes", |world| world.running() == 6);
    let status = daemon.wait_for_status("three busy nodes", |status| status["nodes_busy"] == 3);
    assert_eq!((&status["total_price"], &status["max_total_price"]), (&json!(0.6), &json!(1.0)));

    lab.run_dry();
    daemon.wait_for_status("nothing to pay for", |status| status["total_price"] == 0.0);
    let world = lab.world();
    assert_eq!((world.finished, world.peak_nodes), (14, 3));
    assert!(world.inputs("forget").iter().all(|input| input["lost"] == false));
}

#[test]
fn jobs_of_two_sizes_take_turns_under_the_price_cap() {
    let lab = Lab::new();
    lab.world().submit(3, 2);
    lab.world().submit(2, 8);
    let _daemon = lab.start();
    lab.run_dry();
    let world = lab.world();
    assert_eq!(world.finished, 5);
    assert!((8..=10).contains(&world.peak_cpus) && world.peak_nodes <= 3, "{} CPUs", world.peak_cpus);
}

#[test]
fn a_create_carries_the_tags_the_size_and_the_user_data() {
    let lab = Lab::new();
    lab.write("boot.sh", "join {{name}} '{{ size }}' {{cpus}} {{memory_mib}} {{features}} {{.Id}}\n");
    lab.edit_config("listing_lag", "user_data = \"boot.sh\"\nlisting_lag");
    lab.edit_config("cpus = 2", r#"features = ["ib", "ssd"], scratch = "2GiB", cpus = 2"#);
    lab.edit_config("[cluster]", "[cluster]\nid = \"production\"");
    lab.world().submit(1, 1);
    let _daemon = lab.start();
    lab.wait_until("the job to run", |world| world.running() == 1);

    let input = lab.world().inputs("create").remove(0);
    let batch = input["tags"]["nodetide-batch"].as_str().unwrap();
    let name = format!("lab-{batch}-0");
    let tags = json!({
        "nodetide-owner": "lab", "nodetide-cluster": "production", "nodetide-batch": batch, "nodetide-size": "small",
        "nodetide-price": "0.20", "nodetide-version": input["tags"]["nodetide-version"].as_str().unwrap(),
    });
    let node = json!({
        "name": name, "size": "small", "cpus": 2, "memory_mib": 972, "gpus": 0, "scratch_mib": 2048, "spot": false,
        "features": ["ib", "ssd"], "user_data": format!("join {name} 'small' 2 972 ib,ssd {{{{.Id}}}}\n"),
    });
    assert_eq!(input, json!({ "version": 1, "owner": "lab", "tags": tags, "nodes": [node] }));
}

#[test]
fn instances_of_another_owner_or_cluster_are_left_alone() {
    let lab = Lab::new();
    for (owner, cluster) in [("other", "exec"), ("lab", "staging")] {
        let batch = json!({ "owner": owner, "tags": { "nodetide-owner": owner, "nodetide-cluster": cluster } });
        lab.world().create(&batch, &json!({ "name": format!("{owner}-abc-0"), "size": "small", "cpus": 2 }));
    }
    let daemon = lab.start();
    let status =
        daemon.wait_for_status("an alert", |status| status["alerts"][0]["alert"] == "other_clusters_instances");
    lab.wait_for_polls();
    assert_eq!((lab.world().changes(), &status["total_price"]), (vec![], &json!(0.0)));
}

fn killed_in_the_middle_of_a_create(lab: &Lab) {
    lab.world().submit(1, 2);
    let mut daemon = lab.start();
    lab.wait_until("the first job to run", |world| world.running() == 1);
    lab.world().faults.insert("create", Fault::HoldReply);
    lab.world().submit(1, 8);
    lab.wait_for_held_call();
    daemon.end_with(Signal::KILL);
}

/// The two nodes use up the price cap, so a daemon that overlooked either would break it.
fn carries_on_with_the_same_nodes(lab: &Lab) {
    lab.world().submit(1, 2);
    let daemon = lab.start();
    daemon.wait_for_status("both nodes", |status| status["nodes_busy"] == 2 && status["total_price"] == 1.0);
    lab.wait_for_polls();
    assert_eq!(lab.world().created, 2);
    lab.run_dry();
    let world = lab.world();
    assert_eq!((world.finished, world.peak_cpus), (3, 10));
}

#[test]
fn after_a_kill_it_carries_on_although_its_old_script_still_runs() {
    let lab = Lab::new();
    killed_in_the_middle_of_a_create(&lab);
    carries_on_with_the_same_nodes(&lab);
}

#[test]
fn after_a_kill_it_carries_on_without_the_state_folder() {
    let lab = Lab::new();
    killed_in_the_middle_of_a_create(&lab);
    fs::remove_dir_all(lab.path("state")).unwrap();
    carries_on_with_the_same_nodes(&lab);
}

#[test]
fn after_a_kill_the_journal_holds_a_place_for_an_instance_not_yet_listed() {
    let lab = Lab::new();
    lab.edit_config(r#"listing_lag = "1s""#, r#"listing_lag = "1h""#);
    killed_in_the_middle_of_a_create(&lab);
    lab.world().faults.insert("list", Fault::Answer(0, r#"{"instances": []}"#));
    lab.world().submit(2, 2);
    let daemon = lab.start();
    lab.wait_for_polls();
    assert_eq!((lab.world().created, &daemon.status()["total_price"]), (2, &json!(1.0)));
}

#[test]
fn a_start_that_would_lose_sight_of_living_instances_is_refused() {
    let lab = Lab::new();
    killed_in_the_middle_of_a_create(&lab);
    for (old, new) in [(r#""lab""#, r#""renamed""#), (r#""fake""#, r#""moved""#)] {
        lab.edit_config(old, new);
        assert_has(&fails(lab.command("run").env("NODETIDE__HTTP__LISTEN", "off")), &[old.trim_matches('"')]);
        lab.edit_config(new, old);
    }
    // An `open` of the killed daemon's may arrive at any time.
    let world = lab.world();
    assert_eq!((world.inputs("create").len(), world.instances.len()), (2, 2));
}
