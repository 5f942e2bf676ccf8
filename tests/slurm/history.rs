//! `simulate` reads what a real slurmdbd exports.

use serde_json::{Value, json};

use crate::lab::{ACCOUNTING, Lab, STATIC_NODE, source};
use crate::support::{nodetide, succeeds, wait_until};

const MEASURING: &str = "JobAcctGatherType=jobacct_gather/linux\nJobAcctGatherFrequency=1\n";

#[test]
#[ignore = "needs root and Slurm"]
fn the_documented_export_and_its_other_forms_give_the_same_jobs() {
    let lab = Lab::start(&[ACCOUNTING, MEASURING, STATIC_NODE].concat());
    lab.control("static", &["own"]);
    lab.submit("-p campus -c 4 --mem 2G -t 10 -J 'zcat a | wc' -C 'old|old'", "sleep 3");
    lab.submit("-p campus --array 1-2 -n 2 --mem-per-cpu 300", "srun sleep 2");
    lab.submit("-p campus --hold", "true");
    wait_until("the accounts", || lab.sh("sacct -aXn -o State").matches("COMPLETED").count() == 3);

    let manual = std::fs::read_to_string(source("docs/simulate.md")).unwrap();
    let documented = &manual[manual.find("sacct --allusers").unwrap()..manual.find("> history.txt").unwrap()];
    let fields = documented.split_once("--format=").unwrap().1.trim();
    let with_bars = documented.replace("JobID,", "JobID,JobName,Constraints,");
    let replay = |export: &str, options: &[&str]| {
        lab.sh(&format!("{export} > history.txt"));
        let summary = succeeds(nodetide(&lab).args(["simulate", "work/history.txt", "--json"]).args(options));
        let summary: Value = serde_json::from_str(&summary).unwrap();
        let request =
            summary["right_sizing"]["requests"].as_array().unwrap().iter().find(|own| own["cpus"] == 4.0).unwrap();
        let [user, account] = ["by_group", "by_account"].map(|list| &summary[list][0]["name"]);
        let found =
            json!([summary["jobs_run"], summary["coverage"]["rows_lost"], user, account, request["memory_mib"]]);
        assert_eq!(found, json!([3, 0.0, "root", "root", 2048]), "{export}");
        summary["bill"].clone()
    };
    let bill = replay(documented, &[]);
    assert_eq!(replay(&with_bars, &[]), bill);
    assert_eq!(replay(&format!("{with_bars} --delimiter='^'"), &[]), bill);
    assert_eq!(replay(&format!("{documented} --noheader"), &["--columns", fields]), bill);
    replay(&documented.replace("--parsable2", ""), &[]);
    replay("sacct --allusers --starttime now-1days --json", &[]);
}
