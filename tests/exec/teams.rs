//! Partitions, `warm` and chargeback, through the commands.

use nodetide_planner::Money;
use serde_json::Value;

use crate::lab::Lab;
use crate::support::{Daemon, Signal, assert_has, fails, succeeds, wait_for_output, wait_until};

fn divided_lab() -> Lab {
    let lab = Lab::new();
    let partitions =
        r#"partition = [{ name = "a", sizes = ["small"], max_nodes = 1 }, { name = "b", sizes = ["fake/s*"] }]"#;
    lab.edit_config("[limits]", &format!("{partitions}\n[limits]"));
    lab
}

#[test]
fn warm_nodes_are_bought_in_their_partition_and_shown_there() {
    let lab = divided_lab();
    let daemon = lab.start();
    let warm = |more: &str| {
        let mut command = lab.command("warm");
        command.args(more.split(' '));
        command
    };
    assert_has(&fails(&mut warm("--count 2")), &["--for 2h"]);
    assert_has(&fails(&mut warm("--count 2 --for 1y")), &["31 days"]);
    assert_has(&fails(&mut warm("--count 2 --for 1h --size large")), &["no size large"]);
    assert_has(&succeeds(&mut warm("--count 2 --for 1h --partition b")), &["2 nodes in partition b for 1h", "0.40"]);
    daemon.wait_for_status("two idle nodes", |status| status["nodes_idle"] == 2);
    wait_for_output(&mut lab.command("status"), &["Warm     2 nodes in partition b", "PARTITION", "small in b"]);
    assert_has(
        &daemon.get("/metrics").1,
        &[r#"partition_nodes{partition="b"} 2"#, r#"partition_max_nodes{partition="a"} 1"#],
    );
    let create = lab.world().inputs("create").remove(0);
    assert_eq!(create["tags"]["nodetide-partition"], "b");
    assert_eq!(create["nodes"][0]["features"][0], "partition=b");
    succeeds(&mut warm("--count 0 --partition b"));
    lab.run_dry();
}

#[test]
fn a_finished_job_is_charged_to_its_account_and_can_be_replayed() {
    let lab = divided_lab();
    lab.world().account = Some("=vision");
    lab.world().submit(1, 2);
    let daemon = lab.start();
    daemon.wait_for_status("a running job", |status| status["jobs_running"] == 1);
    lab.wait_for_polls();
    lab.run_dry();
    let trace = wait_for_output(&mut lab.command("trace"), &["job1,", "'=vision,partition=a"]);
    lab.write("trace.csv", &trace);
    succeeds(lab.command("simulate").arg(lab.path("trace.csv")));

    daemon.wait_for_status("an empty pool", |status| status["total_price"] == 0.0);
    let spend = |arguments: &str| {
        let mut command = lab.command("spend");
        command.args(["--from", "2020-01-01"]).args(arguments.split(' '));
        command
    };
    // The node is billed for its minimum of one minute.
    wait_for_output(&mut spend("--by partition --csv"), &["partition,spent\na,0.003333333\n"]);
    let accounts = succeeds(&mut spend("--csv"));
    let lines: Vec<_> = accounts.lines().skip(1).map(|line| line.split_once(',').unwrap()).collect();
    assert_eq!([lines[0].0, lines[1].0], ["'=vision", "(idle and boot)"]);
    assert_eq!(lines.iter().map(|line| line.1.parse::<Money>().unwrap()).sum::<Money>().billionths(), 3_333_333);
    assert_has(&succeeds(&mut spend("--by job")), &["JOB", "job1", "(idle and boot)"]);
    assert_eq!(succeeds(&mut spend("--until 2020-01-31 --by day --csv")), "day,spent\n");
    assert_has(&fails(&mut spend("--until 1/2/2027")), &["not a date"]);
}

#[test]
fn a_dry_run_writes_the_jobs_that_end_to_a_trace_that_can_be_replayed() {
    let lab = Lab::new();
    lab.world().account = Some("=vision");
    lab.world().submit(2, 2);
    let daemon = lab.start();
    daemon.wait_for_status("running jobs", |status| status["jobs_running"] == 2);
    let dry_run = || {
        let mut command = lab.command("run");
        command.args(["--dry-run", "--trace"]).arg(lab.path("trace.csv"));
        command
    };
    let mut watcher = Daemon::start(&mut dry_run());
    watcher.wait_for_status("the same jobs", |status| status["jobs_running"] == 2);
    lab.run_dry();
    let trace = || std::fs::read_to_string(lab.path("trace.csv")).unwrap();
    wait_until("a header and both jobs", || trace().lines().count() == 3);
    assert_eq!(watcher.end_with(Signal::TERM).code(), Some(0));
    assert_has(&fails(&mut dry_run()), &["trace.csv", "exists"]);
    assert_has(&trace(), &["job1,", "job2,", "'=vision"]);
    let replay = succeeds(lab.command("simulate").arg(lab.path("trace.csv")).arg("--json"));
    assert_eq!(serde_json::from_str::<Value>(&replay).unwrap()["jobs"], 2);
}

#[test]
fn plan_counts_what_the_daemon_has_spent() {
    let lab = Lab::new();
    // A node is billed for ten hours at least, which is 2.00, so this pays for one but not for two.
    lab.edit_config("listing_lag", "billing_minimum = \"10h\"\nlisting_lag");
    lab.edit_config("[limits]", "[limits]\nbudget = { amount = 3, per = \"month\", longest_job = \"1m\" }");
    lab.world().submit(1, 2);
    assert_has(&succeeds(&mut lab.command("plan")), &["Would buy 1 node"]);
    let mut daemon = lab.start();
    daemon.wait_for_status("a busy node", |status| status["nodes_busy"] == 1);
    lab.world().finish_running();
    succeeds(&mut lab.command("down"));
    daemon.end_with(Signal::TERM);
    lab.world().submit(1, 2);
    assert_has(&succeeds(&mut lab.command("plan")), &["Would buy nothing", "budget"]);
}

#[test]
fn the_grafana_dashboard_asks_only_for_metrics_that_exist() {
    let lab = divided_lab();
    lab.world().account = Some("vision");
    lab.world().submit(1, 64);
    let budget = r#"budget = { amount = 9, per = "day" }"#;
    lab.edit_config("[limits]", &format!("account = [{{ name = \"vision\", {budget} }}]\n[limits]\n{budget}"));
    let daemon = lab.start();
    daemon.wait_for_status("a waiting job", |status| status["jobs_waiting"] == 1);
    wait_for_output(&mut lab.command("status"), &["BUDGET OF", "account vision"]);
    let dashboard: Value = serde_json::from_str(include_str!("../../deploy/grafana/nodetide.json")).unwrap();
    let targets = dashboard["panels"].as_array().unwrap().iter().flat_map(|panel| panel["targets"].as_array().unwrap());
    let words = targets.flat_map(|target| target["expr"].as_str().unwrap().split([' ', '(', '{']));
    // These two are absent while there is nothing to count.
    let names: Vec<_> = words
        .filter(|word| word.starts_with("nodetide_") && !["nodetide_alerts", "nodetide_running_jobs"].contains(word))
        .collect();
    assert!(names.len() > 10);
    assert_has(&daemon.get("/metrics").1, &names);
}
