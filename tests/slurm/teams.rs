//! The config's partitions as Slurm's, and the budgets of Slurm's accounts.

use crate::lab::{ACCOUNTING, Folder, Lab};
use crate::support::{assert_has, succeeds, wait_for_output};

/// `debug` shares its one size with `cpu`.
fn divided() -> Folder {
    let folder = Folder::new();
    let partitions = r#"partition = [
        { name = "cpu", sizes = ["small", "fleeting"] },
        { name = "gpu", sizes = ["gpu"], max_nodes = 2 },
        { name = "debug", sizes = ["small"], max_nodes = 1 },
    ]"#;
    folder.edit_config("[limits]", &format!("{partitions}\n[limits]"));
    folder
}

#[test]
fn each_partition_is_a_slurm_partition_with_its_own_widest_job() {
    let lines = succeeds(&mut divided().nodetide(&["slurm-conf", "--default"]));
    assert_has(
        &lines,
        &[
            "PartitionName=cpu Nodes=nodetide.cpu MaxNodes=8 Default=YES\n",
            "PartitionName=cpu-spot Nodes=nodetide.cpu.spot MaxNodes=8\n",
            "PartitionName=gpu Nodes=nodetide.gpu MaxNodes=2\n",
            "Feature=nodetide,instancetype=small,x86,partition=debug,nodetide.debug\n",
        ],
    );
}

#[test]
#[ignore = "needs root and Slurm"]
fn jobs_get_nodes_in_their_partitions_and_a_full_one_holds_up_no_other() {
    let lab = Lab::start_in(divided(), "");
    succeeds(&mut lab.nodetide(&["check", "--connect"]));
    let options = ["-p debug -c2", "-p debug -c2", "-p gpu --gres=gpu:1", "-p gpu,cpu -c2"];
    let jobs = options.map(|options| lab.submit(&format!("{options} --mem=100"), "sleep 600"));
    let daemon = lab.daemon(&[]);
    [0, 2].into_iter().for_each(|job| lab.wait_for_job(&jobs[job], "RUNNING"));
    lab.wait_for_job(&jobs[3], "RUNNING");
    let partitions = &daemon.status()["partitions"];
    assert_eq!([&partitions[1]["nodes"], &partitions[2]["nodes"]], [1, 1]);
    assert_has(&succeeds(&mut lab.nodetide(&["explain", &jobs[1]])), &["max_nodes = 1 of partition debug"]);
}

#[test]
#[ignore = "needs root, Slurm and MariaDB"]
fn one_account_runs_out_of_money_while_another_goes_on_and_each_pays_for_what_slurm_recorded() {
    // It pays for one minute of a small node, and a few seconds more.
    let (folder, account) =
        (divided(), r#"account = [{ name = "poor", budget = { amount = 0.0019, per = "month" } }]"#);
    folder.edit_config("[limits]", &format!("{account}\n[limits]"));
    let lab = Lab::start_in(folder, ACCOUNTING);
    lab.control("halt", &["TERM"]);
    lab.sh("sacctmgr -i add account poor,rich\nsacctmgr -i add user root account=poor,rich");
    lab.control("revive", &[]);
    let _daemon = lab.daemon(&[]);
    let jobs = [("poor", "-p cpu", 0.1), ("rich", "-p gpu --gres=gpu:1", 2.0)].map(|(account, options, price)| {
        (account, lab.submit(&format!("-A {account} {options} -t 1"), "sleep 30"), price)
    });
    lab.wait_for_empty_queue();
    lab.wait_for_empty_pool();

    let unpaid = lab.submit("-A poor -p cpu -t 1", "true");
    wait_for_output(&mut lab.nodetide(&["explain", &unpaid]), &["the budget of account poor would not pay for it"]);
    let spend = succeeds(&mut lab.nodetide(&["spend", "--csv", "--from", "2020-01-01"]));
    lab.wait_for_job(&lab.submit("-A rich -p debug -t 5", "sleep 300"), "RUNNING");
    assert_eq!(lab.bought(), ["gpu", "small", "small"]);
    for (account, job, price) in jobs {
        let elapsed: f64 = lab.sh(&format!("sacct -nX -j {job} -o ElapsedRaw")).trim().parse().unwrap();
        let spent: f64 =
            spend.lines().find_map(|line| line.strip_prefix(&format!("{account},"))?.parse().ok()).unwrap();
        // A start and an end are each seen up to one poll late.
        assert!((spent / price * 3600.0 - elapsed).abs() < 10.0, "{account} ran for {elapsed} s:\n{spend}");
    }
}
