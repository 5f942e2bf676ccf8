//! What `simulate` answers beyond the bill. No test here depends on the policy's exact choices.

use serde_json::Value;

use crate::support::assert_has;
use crate::{CONFIG, Folder};

const SIMULATE: &str = "simulate jobs.csv --catalog sizes.csv";

fn number(value: &Value) -> f64 {
    value.as_f64().unwrap_or_else(|| panic!("{value} is no number"))
}

fn names(shares: &Value) -> Vec<&str> {
    shares.as_array().unwrap().iter().map(|share| share["name"].as_str().unwrap()).collect()
}

fn sum(shares: &Value) -> f64 {
    shares.as_array().unwrap().iter().map(|share| number(&share["bill"])).sum()
}

/// `count` jobs that are submitted together and each need half a small node for an hour.
fn burst(count: u32) -> Folder {
    Folder::with_jobs(&(1..=count).map(|id| format!("{id},0,3600,1,1,100,0,,\n")).collect::<String>())
}

fn with_budget(folder: &Folder, budget: &str) {
    folder.write("lab.toml", &CONFIG.replace("min_nodes = 1", &format!("budget = {{ {budget} }}")));
}

#[test]
fn the_bill_adds_up_by_real_day_month_user_account_and_size() {
    let folder = Folder::with_jobs("");
    folder.write(
        "jobs.csv",
        "id,submit,run,cpus,memory_mib,user,account\n\
         a,2025-02-27T23:00:00,7200,2,100,ada,vision\nb,2025-03-01T12:00:00,600,8,100,bo,\n",
    );
    let summary = folder.json(&format!("{SIMULATE} --report page.html"));
    assert_eq!(names(&summary["by_day"]), ["2025-02-27", "2025-02-28", "2025-03-01"]);
    assert_eq!(names(&summary["by_month"]), ["2025-02", "2025-03"]);
    assert_eq!([names(&summary["by_group"]), names(&summary["by_account"])], [["ada", "bo"], ["vision", ""]]);
    let (bill, unused) = (number(&summary["bill"]), number(&summary["without_jobs"]));
    for (list, rest) in
        [("by_day", 0.0), ("by_month", 0.0), ("sizes", 0.0), ("by_group", unused), ("by_account", unused)]
    {
        assert!((sum(&summary[list]) + rest - bill).abs() < 1e-6, "{list}");
    }
    assert!((number(&summary["per_month"]) - bill * 730.5 / 37.0).abs() < 1e-3);
    assert_eq!(summary["history"]["from"], "2025-02-27T23:00:00Z");
    assert_has(&folder.read("page.html"), &["from 27 Feb 2025 to 1 Mar 2025", ">28 Feb<", "sizes.csv", "90 s after"]);
}

#[test]
fn the_baseline_is_a_node_for_each_job_and_ten_idle_minutes() {
    let summary = burst(4).json(SIMULATE);
    let least = 4.0 * 3.6 * (90.0 + 3600.0 + 600.0) / 3600.0;
    assert!((least..least * 1.02).contains(&number(&summary["baseline"]["bill"])), "{}", summary["baseline"]);
    assert!(number(&summary["bill"]) < least);
    assert!(burst(4).json(&format!("{SIMULATE} --no-comparisons"))["baseline"].is_null());
}

#[test]
fn without_sizes_the_built_in_ones_are_used_and_named() {
    assert_has(&burst(1).text("simulate jobs.csv"), &["built-in list of EC2 sizes", "July 2026", "for 1 node"]);
}

#[test]
fn the_caps_that_are_found_meet_the_target_and_much_lower_ones_do_not() {
    let folder = burst(8);
    let search = |target: &str| {
        let text = crate::support::succeeds(folder.command(&format!("{SIMULATE} --json --target")).arg(target));
        serde_json::from_str::<Value>(&text).unwrap()["cap_advice"].clone()
    };
    let advice = search("100% within 90m");
    let (nodes, price) = (&advice["caps"]["max_nodes"], number(&advice["caps"]["max_total_price"]));
    let longest = |caps: &str| number(&folder.json(&format!("{SIMULATE} --no-comparisons {caps}"))["max_wait_s"]);
    assert!(longest(&format!("--max-nodes {nodes} --max-total-price {price}")) <= 5400.0);
    assert!(price < 14.4 && longest(&format!("--max-total-price {}", price * 0.9)) > 5400.0, "{advice}");
    assert!(search("50% within 10s")["caps"].is_null(), "every job waits for a boot");
    assert_has(
        &folder.text(&format!("{SIMULATE} --target 100%within90m")),
        &["[limits]", &format!("max_nodes = {nodes}")],
    );
}

#[test]
fn the_cap_on_nodes_is_not_lowered_at_the_cost_of_the_bill() {
    // One big node would run the first four in time too, and the last job needs a price cap that allows it.
    let folder = Folder::with_jobs(
        "a,0,9000,1,2,9,0,,\nb,0,9000,1,2,9,0,,\nc,0,9000,1,2,9,0,,\nd,0,9000,1,2,9,0,,\ne,20000,9,1,8,9,0,,\n",
    );
    let summary = folder.json(&format!("{SIMULATE} --no-comparisons --target 100%within10m"));
    let advice = &summary["cap_advice"];
    assert!(advice["caps"].is_object() && number(&advice["bill"]) < number(&summary["bill"]) * 1.05, "{advice}");
}

#[test]
fn requests_far_above_what_was_used_are_named_and_replayed_smaller() {
    let folder = Folder::with_jobs("");
    folder.write(
        "jobs.csv",
        "id,submit,run,cpus,memory_mib,group,used_cpus,used_memory_mib\n\
         a,0,3600,2,12000,align,1.9,900\nb,9000,3600,2,12000,align,1.8,1200\nc,0,60,1,500,trim,,\nd,0,60,1,500,fit,1,450\n",
    );
    let sizing = &folder.json(SIMULATE)["right_sizing"];
    let [request] = &sizing["requests"].as_array().unwrap()[..] else { panic!("{sizing}") };
    assert!(request["group"] == "align" && request["enough_memory_mib"] == 1536 && sizing["measured"] == 0.75);
    assert!(number(&sizing["memory"]["saving"]) > 0.7, "a small node costs a fifth of a big one: {sizing}");
}

#[test]
fn spot_saves_its_discount_less_what_evictions_cost() {
    let folder = burst(16);
    let spot = |rates: &str| folder.json(&format!("{SIMULATE} --spot-discount 50% {rates}"))["spot"].clone();
    let (calm, stormy) = (spot("--spot-evictions 0% --spot-sold-out 0%"), spot("--spot-evictions 70%"));
    assert!(calm["evictions"] == 0 && (number(&calm["saving"]) - 0.5).abs() < 0.05, "{calm}");
    assert!(number(&stormy["restarts"]) > 0.0 && number(&stormy["saving"]) < number(&calm["saving"]), "{stormy}");
    assert_eq!([&stormy["jobs_run"], &spot("--spot-sold-out 99.9%")["jobs_run"]], [16, 16]);
    assert!(stormy == spot("--spot-evictions 70%") && stormy != spot("--spot-evictions 70% --seed 2"));
    assert_has(&folder.error(&format!("{SIMULATE} --spot-discount 0.5")), &["with its sign"]);
}

#[test]
fn a_steady_load_is_worth_a_commitment() {
    let folder = Folder::with_jobs("a,0,200000,1,2,100,0,,\nb,100000,600,1,8,100,0,,\n");
    let commitment = &folder.json(&format!("{SIMULATE} --commitment-discount 25%"))["commitment"];
    assert_eq!([&commitment["covers"], &commitment["price"]], [3.6, 2.7]);
}

#[test]
fn a_bill_for_part_of_the_work_says_so_and_is_no_saving() {
    let folder = Folder::with_jobs("a,0,600,1,2,,0,,\nb,0,600,1,6,100,0,,\nc,x,600,1,2,100,0,,\n");
    let text = folder.text(&format!("{SIMULATE} --max-total-price 4,1,100 --report page.html"));
    let warnings =
        ["1 job that never ran: 75% of the CPU hours", "33% of the file's jobs", "Memory is assumed for 50%"];
    assert_has(&text, &warnings);
    let row = |cap: &str| text.lines().find(|line| line.trim_start().starts_with(cap)).unwrap().split_whitespace();
    assert!(row("1.00").skip(1).take(6).eq(["0.00", "100%", "(2", "jobs)", "-", "-"]), "{text}");
    assert!(row("4.00").nth(5) == Some("-") && row("none").nth(2) == Some("none"), "{text}");
    assert!(text.find("  1.00") < text.find("  4.00"), "caps are sorted");
    let page = folder.read("page.html");
    assert_has(&page, &[warnings[0], "cap 4, 75% not run"]);
    assert!(!page.contains("cap 1,"), "a cap under which nothing ran has no wait to draw");
}

#[test]
fn a_budget_starts_again_on_the_real_calendar_and_the_replay_waits_for_it() {
    let rows: String = (1..=6).map(|id| format!("{id},2025-03-10T08:00:00,3000,1,2,100,0,3100,\n")).collect();
    let folder = Folder::with_jobs(&rows);
    for (per, list, next) in [("day", "by_day", "2025-03-11"), ("month", "by_month", "2025-04")] {
        with_budget(&folder, &format!("amount = 12, per = \"{per}\""));
        let summary = folder.json("simulate jobs.csv --config lab.toml --no-comparisons");
        assert!(summary["jobs_run"] == 6 && summary[list][1]["name"] == next, "{summary}");
        assert!(summary[list].as_array().unwrap().iter().all(|period| number(&period["bill"]) <= 12.0), "{summary}");
    }
}

#[test]
fn a_budget_that_never_pays_for_a_job_is_named_as_the_cause() {
    let folder = Folder::with_jobs("long,0,36000,1,2,100,0,40000,\n");
    with_budget(&folder, "amount = 3, per = \"day\"");
    folder.error("simulate jobs.csv --config lab.toml --report page.html");
    assert_has(&folder.read("page.html"), &["under a budget of 3.00 a day", "job long: the budget of 3.00 a day"]);
}

#[test]
fn no_output_overwrites_an_input_but_each_replaces_its_own_kind() {
    let folder = burst(1);
    let before = ["jobs.csv", "sizes.csv", "lab.toml"].map(|name| folder.read(name));
    for output in ["--report jobs.csv", "--report ./sizes.csv", "--report lab.toml", "--record ."] {
        assert_has(&folder.error(&format!("simulate jobs.csv --config lab.toml {output}")), &["not overwritten"]);
    }
    assert_eq!(before, ["jobs.csv", "sizes.csv", "lab.toml"].map(|name| folder.read(name)));
    for _ in 0..2 {
        folder.text(&format!("{SIMULATE} --report page.html --record out"));
    }
}
