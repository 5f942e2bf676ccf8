//! The budgets and the chargeback of Slurm's accounts.

use std::collections::BTreeMap;

use crate::lab::{ACCOUNTING, BEGIN, Lab, UNTIL_GO};
use crate::partitions::divided;
use crate::support::{succeeds, wait_for_output, wait_until};

/// Slurm records whole seconds, and a job's end is seen a poll late. Both must stay well within a hundredth.
const RUN_SECONDS: u32 = 360;

fn spend_by(lab: &Lab, grouping: &str) -> BTreeMap<String, f64> {
    let csv = succeeds(&mut lab.nodetide(&["spend", "--by", grouping, "--csv", "--from", "2020-01-01"]));
    let rows = csv.lines().skip(1).map(|line| line.rsplit_once(',').unwrap());
    rows.map(|(name, spent)| (name.to_owned(), spent.parse().unwrap())).collect()
}

/// By slurmdbd, for jobs that each had a node alone.
fn cost_of_jobs(lab: &Lab, account: &str) -> f64 {
    let jobs = lab.sh(&format!("sacct -nXP -A {account} -o Partition,ElapsedRaw"));
    let cost = |line: &str| {
        let (partition, seconds) = line.split_once('|').unwrap();
        seconds.parse::<f64>().unwrap() / 3600.0 * if partition == "gpu" { 2.0 } else { 0.1 }
    };
    jobs.lines().map(cost).sum()
}

#[test]
#[ignore = "needs root, Slurm and MariaDB"]
fn one_team_runs_out_of_money_the_other_goes_on_and_the_export_agrees_with_the_labs_ledger() {
    // It pays for ten minutes of a CPU node and a GPU node, but not for them twice.
    let (folder, account) = (divided(), r#"account = [{ name = "poor", budget = { amount = 0.45, per = "month" } }]"#);
    folder.edit_config("[limits]", &format!("{account}\n[limits]"));
    let lab = Lab::start_in(folder, ACCOUNTING);
    lab.control("halt", &["TERM"]);
    lab.sh("sacctmgr -i add account poor,rich\nsacctmgr -i add user root account=poor,rich");
    lab.control("revive", &[]);
    let daemon = lab.daemon(&[]);
    for account in ["poor", "rich"] {
        for place in ["-p cpu", "-p gpu --gres=gpu:1"] {
            lab.submit(&format!("-A {account} {place} --exclusive -t 10"), &format!("{BEGIN}; {UNTIL_GO}"));
        }
    }
    lab.wait_for_begun(4);
    lab.sh(&format!("sleep {RUN_SECONDS}; touch go"));
    lab.wait_for_empty_queue();
    lab.wait_for_empty_pool();
    daemon.wait_for_status("the pool to be empty", |status| status["total_price"] == 0.0);
    wait_until("the accounts", || lab.sh("sacct -aXn -o State").matches("COMPLETED").count() == 4);

    let unpaid = lab.submit("-A poor -p gpu --gres=gpu:1 --exclusive -t 10", "true");
    wait_for_output(&mut lab.nodetide(&["explain", &unpaid]), &["the budget of account poor would not pay for it"]);
    let [accounts, partitions] = ["account", "partition"].map(|grouping| spend_by(&lab, grouping));
    for (what, exported, recorded) in [
        ("poor", accounts["poor"], cost_of_jobs(&lab, "poor")),
        ("rich", accounts["rich"], cost_of_jobs(&lab, "rich")),
        ("cpu", partitions["cpu"], lab.bill(|size| size == "small")),
        ("gpu", partitions["gpu"], lab.bill(|size| size == "gpu")),
        ("all", accounts.values().sum(), lab.bill(|_| true)),
    ] {
        println!("measured: {what} is exported as {exported:.5}, and the lab has {recorded:.5}");
        assert!((exported / recorded - 1.0).abs() < 0.01, "{what}: {exported} against {recorded}");
    }

    lab.wait_for_job(&lab.submit("-A rich -p cpu -t 10", "true"), "COMPLETED");
    assert_eq!(lab.job(&unpaid, "State"), "PENDING");
    assert_eq!(lab.bought(), ["gpu", "gpu", "small", "small", "small"]);
}
