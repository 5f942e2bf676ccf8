use serde_json::{Value, json};

use crate::Folder;
use crate::support::assert_has;

const PLAN: &str = "plan --jobs jobs.csv --catalog sizes.csv";
const WITH_CONFIG: &str = "plan --jobs jobs.csv --config lab.toml";

/// Each node as its size and its jobs, in sorted order.
fn nodes(plan: &Value) -> Vec<String> {
    let show = |node: &Value| format!("{} {}", node["size"], node["jobs"]).replace('"', "");
    let mut nodes: Vec<String> = plan["create"].as_array().unwrap().iter().map(show).collect();
    nodes.sort();
    nodes
}

#[test]
fn each_node_is_listed_with_its_jobs_and_a_job_that_fits_nothing_with_its_reason() {
    let folder = Folder::with_jobs("1,0,9,2,2,3891,0,,\n2,0,9,1,8,15564,0,,\n3,0,9,1,8,15565,0,,\n");
    let plan = folder.json(PLAN);
    assert_eq!(nodes(&plan), ["big [2]", "small [1]", "small [1]"]);
    assert_eq!((&plan["total_price"], &plan["unplaced"][0]["id"]), (&json!(25.2), &json!("3")));
    assert_has(
        &folder.text(PLAN),
        &["3 nodes at 25.20 an hour", "Of 3 waiting jobs, 2 would", "big at 18.00", "job 3: "],
    );
}

#[test]
fn the_cap_flags_hold_and_override_a_config() {
    let folder = Folder::with_jobs(&(1..=30).map(|id| format!("{id},0,9,1,2,100,0,,\n")).collect::<String>());
    folder.write("sizes.csv", "name,cpus,memory_mib,gpus,price\nsmall,2,4096,0,3.6\n");
    let bought = |arguments: &str| nodes(&folder.json(arguments)).len();
    assert_eq!(bought(PLAN), 30);
    assert_eq!(bought(&format!("{PLAN} --max-nodes 4")), 4);
    assert_eq!(bought(&format!("{PLAN} --max-total-price 10.8")), 3);
    assert_eq!(bought("plan --jobs jobs.csv --config lab.toml"), 2);
    assert_eq!(bought("plan --jobs jobs.csv --config lab.toml --max-nodes 99"), 8);
    assert_has(&folder.text(PLAN), &["Per hour", "108.00"]);
}

#[test]
fn without_jobs_it_looks_at_the_cluster_and_changes_nothing() {
    let folder = Folder::with_jobs("");
    let driver = r#"
        cat >/dev/null
        case $1 in
            queue) echo '{"jobs": [{"id": "live", "cpus": 8, "memory_mib": 100}]}' ;;
            nodes) echo '{"nodes": []}' ;;
            list) echo '{"instances": []}' ;;
            *) echo "$1" >>changes ;;
        esac"#;
    folder.write("driver.sh", driver);
    folder.write("changes", "");
    assert_eq!(nodes(&folder.json("plan --config lab.toml")), ["big [live]"]);
    assert_eq!(folder.read("changes"), "");
    folder.write("driver.sh", "echo no route >&2; exit 1");
    assert_has(&folder.error("plan --config lab.toml"), &["no route"]);
}

#[test]
fn it_names_partitions_and_leaves_the_jobs_waiting_that_an_account_cannot_pay_for() {
    let folder = Folder::with_jobs("");
    let teams = r#"
        partition = [{ name = "cpu", sizes = ["small"] }, { name = "fat", sizes = ["big"] }]
        account = [{ name = "poor", budget = { amount = 0.001, per = "day" } }]"#;
    folder.write("lab.toml", &(folder.read("lab.toml") + teams));
    let rows = "1,2,100,3600,poor,\n2,2,100,3600,rich,\n3,1,100,3600,rich,partition=fat\n";
    folder.write("jobs.csv", &format!("id,cpus,memory_mib,limit,account,features\n{rows}"));
    let (plan, text) = (folder.json(WITH_CONFIG), folder.text(WITH_CONFIG));
    assert!(plan["create"].as_array().unwrap().iter().any(|node| node["partition"] == "fat"), "{plan}");
    assert_eq!([&plan["unplaced"][0]["id"], &plan["unplaced"][0]["account"]], ["1", "poor"]);
    assert_has(&text, &["big in fat at 18.00", "2 would have", "the budget of account poor would not pay"]);
    let words: Vec<&str> = text.split_whitespace().collect();
    assert_has(&words.join(" "), &["With a place", "poor 1 0 rich 2 2"]);
}

#[test]
fn no_jobs_buy_nothing_and_a_wrong_row_stops_the_plan() {
    assert_eq!(Folder::with_jobs("").json(PLAN)["create"], json!([]));
    let folder = Folder::with_jobs("1,0,9,1,2,100,0,,\n2,0,9,1,two,100,0,,\n");
    assert_has(&folder.error(PLAN), &["jobs.csv: line 3: cpus `two` is not a number"]);
    assert_has(&folder.error("plan --catalog sizes.csv"), &["--jobs"]);
}
