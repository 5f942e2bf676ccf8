//! A replay's bill in parts, and several caps side by side.

use nodetide_planner::{Money, counted, with_thousands};

use super::{Grid, Row, Section};
use crate::replay::costs::Share;
use crate::replay::format::{money, number, percent, time};
use crate::replay::study::Study;
use crate::replay::summary::{PartitionSummary, Summary};

/// Tables of where the bill went, each with at most `shown` rows of its own and one for the rest.
pub fn costs(study: &Study, summary: &Summary, shown: usize) -> Vec<Section> {
    let costs = &summary.costs;
    let by_name = |title, column, shares: &[Share]| {
        let name = |share: &Share| if share.name.is_empty() { "(none)".into() } else { share.name.to_string() };
        let parts = shares.iter().map(|share| (name(share), share.bill));
        let mut grid = shares_of(summary.bill, column, parts.collect(), shown);
        let unused =
            (costs.without_jobs > Money::ZERO).then(|| part("Nodes without jobs", costs.without_jobs, summary.bill));
        grid.rows.splice(grid.rows.len() - 1..grid.rows.len() - 1, unused);
        shares.iter().any(|share| !share.name.is_empty()).then(|| Section::showing(title, grid))
    };
    let has_clouds = study.brief.settings.rules.clouds.len() > 1;
    let sizes = costs.sizes.iter().map(|size| {
        let cloud = if has_clouds { format!("{}/", size.cloud) } else { String::new() };
        (format!("{cloud}{} ({})", size.size, counted(size.nodes, "node")), size.bill)
    });
    let sections = [
        (costs.by_month.len() > 1).then(|| Section::showing("By month", by_time(summary, "Month", &costs.by_month))),
        by_name("By user or step", "Name", &costs.by_group),
        by_name("By account", "Account", &costs.by_account),
        (!costs.sizes.is_empty())
            .then(|| Section::showing("By size", shares_of(summary.bill, "Size", sizes.collect(), shown))),
    ];
    sections.into_iter().flatten().collect()
}

/// Each partition's bill and waits, and how near it came to its caps.
pub fn by_partition(summary: &Summary) -> Option<Section> {
    let row = |own: &PartitionSummary| {
        let of_cap = |peak: String, cap: Option<String>| cap.map_or(peak.clone(), |cap| format!("{peak} of {cap}"));
        let waits = own.waits.as_ref().map(|waits| [waits.mean_wait_s, waits.p95_wait_s].map(time));
        let [mean, p95] = waits.unwrap_or(["-".into(), "-".into()]);
        let nodes = of_cap(with_thousands(own.peak_nodes), own.max_nodes.map(with_thousands));
        let price = of_cap(money(own.peak_price), own.max_total_price.map(money));
        Row::plain([own.name.to_string(), money(own.bill), with_thousands(own.jobs_run), mean, p95, nodes, price])
    };
    let header = vec!["Partition", "Bill", "Jobs run", "Mean wait", "95% within", "Peak nodes", "Peak per hour"];
    let rows: Vec<Row> = summary.by_partition.iter().map(row).collect();
    (!rows.is_empty()).then(|| Section::showing("By partition", Grid { header, rows }))
}

pub fn by_day(summary: &Summary) -> Section {
    Section::showing("By day", by_time(summary, "Day", &summary.costs.by_day))
}

fn by_time(summary: &Summary, column: &'static str, shares: &[Share]) -> Grid {
    shares_of(
        summary.bill,
        column,
        shares.iter().map(|share| (share.name.to_string(), share.bill)).collect(),
        usize::MAX,
    )
}

fn shares_of(total: Money, column: &'static str, mut parts: Vec<(String, Money)>, shown: usize) -> Grid {
    if parts.len() > shown.saturating_add(1) {
        let rest = parts.split_off(shown);
        parts.push((format!("{} others", with_thousands(rest.len())), rest.iter().map(|(_, bill)| *bill).sum()));
    }
    let mut rows: Vec<Row> = parts.iter().map(|(name, bill)| part(name, *bill, total)).collect();
    rows.push(Row::plain(["Total".into(), money(total), String::new()]));
    Grid { header: vec![column, "Bill", "Share"], rows }
}

fn part(name: &str, bill: Money, total: Money) -> Row {
    let share = bill.as_f64() / total.as_f64().max(f64::MIN_POSITIVE);
    Row { cells: vec![name.into(), money(bill), percent(share)], share: Some(share) }
}

pub fn waits(bands: &[(&str, usize)]) -> Section {
    let total = bands.iter().map(|(_, jobs)| jobs).sum::<usize>().max(1) as f64;
    let row = |&(band, jobs): &(&str, usize)| {
        let share = jobs as f64 / total;
        Row { cells: vec![band.into(), with_thousands(jobs), percent(share)], share: Some(share) }
    };
    let grid = Grid { header: vec!["Wait", "Jobs", "Share"], rows: bands.iter().map(row).collect() };
    Section::showing("Waits, from submit to start", grid)
}

/// From the tightest cap to none.
pub fn compared(study: &Study) -> Vec<&Summary> {
    let mut summaries: Vec<&Summary> = study.by_cap.iter().map(|own| &own.summary).chain(&study.uncapped).collect();
    summaries.sort_by_key(|summary| summary.max_total_price.unwrap_or(Money::UNLIMITED));
    summaries
}

pub fn caps(study: &Study) -> Option<Section> {
    let summaries = compared(study);
    let [.., _, loosest] = summaries[..] else { return None };
    let row = |summary: &&Summary| {
        let minutes = |seconds: f64| if summary.jobs_run > 0 { number(seconds / 60.0, 1) } else { "-".into() };
        let saving = match summary.saving_over(loosest) {
            Some(saving) if saving < 0.0 => format!("{} more", percent(-saving)),
            Some(saving) => percent(saving),
            None => "-".into(),
        };
        let Summary { waits, coverage, .. } = summary;
        let not_run = match summary.jobs - summary.jobs_run {
            0 => "none".into(),
            jobs => format!("{} ({})", percent(coverage.cpu_hours_not_run), counted(jobs, "job")),
        };
        let cap = summary.max_total_price.map_or("none".into(), |cap| cap.to_string());
        let [p95, mean, max] = [waits.p95_wait_s, waits.mean_wait_s, waits.max_wait_s].map(minutes);
        Row::plain([cap, money(summary.bill), not_run, saving, p95, mean, max, money(summary.peak_price)])
    };
    let header =
        vec!["Cap per hour", "Bill", "Work not run", "Saving", "95% within", "Mean wait", "Longest", "Peak per hour"];
    let note =
        "Waits are in minutes, and work is in CPU hours. Savings are against the last row, where the same jobs ran.";
    let grid = Some(Grid { header, rows: summaries.iter().map(row).collect() });
    Some(Section { grid, ..Section::saying("Choosing a cap", vec![note.into()]) })
}
