use serde_json::json;

use crate::support::{assert_has, succeeds};
use crate::{Folder, SAMPLE_CATALOG, SAMPLE_TRACE};

const SIMULATE: &str = "simulate jobs.csv --catalog sizes.csv";

fn first_row(table: &str) -> Vec<&str> {
    table.lines().nth(1).unwrap().split(',').collect()
}

#[test]
fn the_summary_agrees_with_the_record() {
    let folder = Folder::with_jobs("j,1000,600,1,2,100,0,,\n");
    let summary = folder.json(&format!("{SIMULATE} --record out"));
    let [nodes, jobs, states] = ["nodes", "jobs", "states"].map(|name| folder.read(&format!("out/{name}.csv")));
    let (node, job, state) = (first_row(&nodes), first_row(&jobs), first_row(&states));
    let [created, destroyed, start, drained] =
        [node[2], node[3], job[1], state[1]].map(|text| text.parse::<f64>().unwrap());
    assert_eq!([node[1], job[0], job[2], state[0], state[2]], ["small", "j", node[0], node[0], "drained"]);
    assert!(created >= 1000.0 && start + 600.0 <= drained && drained <= destroyed);
    let figures = [
        (start - created, 90.0),
        (summary["bill"].as_f64().unwrap(), (destroyed - created).ceil() * 0.001),
        (summary["mean_wait_s"].as_f64().unwrap(), start - 1000.0),
        (summary["use"]["cpus"].as_f64().unwrap(), 600.0 / (destroyed - created)),
        (summary["peak_price"].as_f64().unwrap(), 3.6),
    ];
    assert!(figures.iter().all(|(figure, expected)| (figure - expected).abs() < 1e-6), "{figures:?}");
}

#[test]
fn the_sample_runs_and_gives_the_same_record_twice() {
    let folder = Folder::with_jobs("");
    for record in ["one", "two"] {
        let mut command = folder.command(&format!("simulate --record {record} --catalog"));
        assert_has(&succeeds(command.args([SAMPLE_CATALOG, SAMPLE_TRACE])), &["Bill", "Mean wait"]);
    }
    for name in ["nodes.csv", "jobs.csv", "states.csv"] {
        assert!(folder.read(&format!("one/{name}")) == folder.read(&format!("two/{name}")), "{name}");
    }
    assert!(folder.read("one/jobs.csv").lines().all(|row| !row.contains(",,")), "a job never ran");
}

#[test]
fn it_ends_with_jobs_that_fit_nothing_or_exceed_the_caps_and_explains_them() {
    let folder = Folder::with_jobs("huge,0,9,1,64,1,0,,\nfine,1,9,1,1,1,0,,\nwide,2,9,3,1,1,0,,\nbad,x,9,1,1,1,0,,\n");
    let arguments = format!("{SIMULATE} --max-nodes 2");
    let summary = folder.json(&arguments);
    assert_eq!([&summary["jobs"], &summary["jobs_run"], &summary["skipped"][0]["rows"]], [3, 1, 1]);
    assert_has(&folder.text(&arguments), &["job huge: ", "job wide: ", "line 5: submit `x` is not a number"]);
    assert_eq!(folder.json(&format!("{SIMULATE} --max-nodes 0"))["bill"], 0.0);
}

#[test]
fn a_config_gives_its_caps_and_min_nodes_but_not_its_drivers() {
    let folder = Folder::with_jobs(&(1..=9).map(|id| format!("{id},500,900,1,8,100,0,,\n")).collect::<String>());
    let summary = folder.json("simulate jobs.csv --config lab.toml --record out");
    assert_eq!([&summary["jobs_run"], &summary["max_nodes"]], [9, 2]);
    assert!(summary["peak_price"].as_f64().unwrap() <= 30.0);
    assert_eq!(folder.read("out/nodes.csv").matches(",,").count(), 1, "one node is left for min_nodes");
}

#[test]
fn several_caps_are_compared() {
    let folder = Folder::with_jobs(&(1..=4).map(|id| format!("{id},0,3600,1,2,100,0,,\n")).collect::<String>());
    let arguments = format!("{SIMULATE} --max-total-price 3.6,7.2 --max-total-price 100");
    let by_cap = folder.json(&format!("{arguments} --record out --report page.html"))["by_cap"].clone();
    let column = |name: &str| [0, 1, 2].map(|run| by_cap[run][name].as_f64().unwrap());
    assert_eq!(column("max_total_price"), [3.6, 7.2, 100.0]);
    assert!(column("mean_wait_s").is_sorted_by(|tight, loose| tight > loose));
    assert_eq!([&by_cap[0]["peak_price"], &by_cap[1]["peak_price"]], [&json!(3.6), &json!(7.2)]);
    assert_eq!(folder.read("out/cap-7.20/jobs.csv").lines().count(), 5);
    assert_has(&folder.read("page.html"), &["Choosing a cap", "Under a cap of 7.20", "line cap"]);
    assert_has(&folder.text(&arguments), &["Cap per hour", "100.00"]);
}

#[test]
fn names_stay_text_in_the_page_the_record_and_the_terminal() {
    let folder = Folder::with_jobs("=1+1,0,9,1,1,1,0,,\n<script>\u{1b}[2J,0,9,1,99,1,0,,\n");
    folder.write("sizes.csv", "name,cpus,memory_mib,gpus,price\n<img>,2,4096,0,1\n");
    let text = folder.text(&format!("{SIMULATE} --record out --report page.html"));
    let page = folder.read("page.html");
    assert!(text.contains("<script>") && !text.contains('\u{1b}'));
    assert!(!["<script", "<img", "http:", "https:", "NaN"].iter().any(|part| page.contains(part)), "{page}");
    assert_has(&page, &["script", "img", "Spend per hour", "Waits"]);
    assert_eq!(first_row(&folder.read("out/jobs.csv"))[0], "'=1+1");
}

#[test]
fn what_cannot_be_read_or_written_is_named() {
    let folder = Folder::with_jobs("1,0,9,1,1,1,0,,\n");
    assert_has(&folder.error("simulate absent.csv --catalog sizes.csv"), &["absent.csv: No such file"]);
    assert_has(
        &folder.error("simulate sizes.csv --catalog sizes.csv"),
        &["sizes.csv: ", "the header lacks id, submit, run"],
    );
    assert_has(&folder.error(&format!("{SIMULATE} --report absent/page.html")), &["absent/page.html"]);
    assert_has(&folder.error(&format!("{SIMULATE} --boot-time 1h")), &["boot_timeout"]);
}

#[test]
fn a_dependent_job_comes_when_the_jobs_before_it_have_really_ended() {
    let folder = Folder::with_jobs("");
    let rows = "a,0,60,1,1,\nb,7,60,1,1,a\nhuge,0,60,64,1,\nd,0,60,1,1,huge b\n";
    folder.write("jobs.csv", &format!("id,submit,run,cpus,memory_mib,after\n{rows}"));
    let summary = folder.json(&format!("{SIMULATE} --record out"));
    let jobs = folder.read("out/jobs.csv");
    let cell = |id: &str, column: usize| -> f64 {
        jobs.lines().find(|row| row.starts_with(id)).unwrap().split(',').nth(column).unwrap().parse().unwrap()
    };
    assert!(cell("a,", 4) >= 150.0 && (cell("b,", 3) - cell("a,", 4) - 7.0).abs() < 1e-6, "{jobs}");
    assert_eq!(summary["never_ran"][1], json!({"id": "d", "reason": "it comes after a job that never ran"}));
}
