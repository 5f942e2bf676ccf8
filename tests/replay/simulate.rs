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

const PARTITIONS: &str = r#"
account = [{ name = "poor", budget = { amount = 1, per = "day" } }]
partition = [
    { name = "few", sizes = ["small"], max_nodes = 1, idle_timeout = "1s" },
    { name = "fat", sizes = ["big"] },
    { name = "unused", sizes = ["big"] },
]
"#;

#[test]
fn jobs_stay_in_their_slurm_partitions_and_each_partition_gets_its_figures() {
    let folder = Folder::with_jobs("");
    folder.write("lab.toml", &(crate::CONFIG.replace(", min_nodes = 1", "") + PARTITIONS));
    let job = |(id, place): (usize, &str)| {
        format!("{id}|{place}|2026-03-02T09:00:00|01:00:00|01:00:00|2|cpu=2,mem=1G,node=1\n")
    };
    let rows: String = ["rich|few", "rich|few", "rich|fat", "poor|fat"].into_iter().enumerate().map(job).collect();
    folder.write("sacct.txt", &format!("JobID|Account|Partition|Submit|Elapsed|Timelimit|NCPUS|AllocTRES\n{rows}"));
    let summary = folder.json("simulate sacct.txt --config lab.toml");
    let [few, fat, unused] = [0, 1, 2].map(|place| &summary["by_partition"][place]);
    assert_eq!([&few["jobs_run"], &few["peak_nodes"], &few["max_nodes"], &fat["peak_nodes"]], [2, 1, 1, 1]);
    assert!(few["waits"]["max_wait_s"].as_f64().unwrap() > 3600.0 && unused["waits"].is_null());
    let [few, fat, all] = [few, fat, &summary].map(|part| part["bill"].as_f64().unwrap());
    assert!((7.2..7.5).contains(&few) && (few + fat - all).abs() < 1e-6, "{few} {fat} {all}");
    let baseline = summary["baseline"]["bill"].as_f64().unwrap();
    assert!(baseline > 7.2 + 18.0 + (3.6 + 18.0) * 11.0 / 60.0, "each of its nodes idles for ten minutes: {baseline}");

    let text = folder.text("simulate sacct.txt --config lab.toml --report report.html");
    for output in [text, folder.read("report.html")] {
        assert!(output.contains("By partition") && output.contains("1 of 1"), "{output}");
    }
}

#[test]
fn a_job_that_its_accounts_budget_never_pays_for_names_that_budget() {
    let folder = Folder::with_jobs("");
    folder.write("lab.toml", &(crate::CONFIG.replace(", min_nodes = 1", "") + PARTITIONS));
    folder.write("jobs.csv", "id,submit,run,limit,cpus,memory_mib,account\n1,0,3600,3600,2,100,poor\n");
    let output = folder.command("simulate jobs.csv --config lab.toml --no-comparisons").output().unwrap();
    let text = String::from_utf8(output.stdout).unwrap();
    assert!(text.contains("job 1: account poor's budget of 1.00 a day did not pay"), "{text}");
}

#[test]
fn an_exported_trace_is_replayed_without_its_partitions_too() {
    let folder = Folder::with_jobs("");
    folder.write("jobs.csv", "id,submit,run,cpus,memory_mib,features\n1,0,60,2,100,partition=gpu\n");
    let text = folder.text("simulate jobs.csv --catalog sizes.csv");
    assert!(text.contains("names a partition, but there are none") && !text.contains("never ran"), "{text}");
}

#[test]
fn a_spreadsheets_numbers_for_dates_are_not_read_as_seconds() {
    let jobs = |first: &str| Folder::with_jobs(&format!("a,{first},60,1,1,1,0,,\nb,46094.5833,60,1,1,1,0,,\n"));
    assert!(jobs("46083.375").error("simulate jobs.csv").contains("a spreadsheet's numbers for dates"));
    assert_eq!(jobs("0").json("simulate jobs.csv")["jobs_run"], 2);
}
