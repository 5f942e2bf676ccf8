//! `status`: the totals, what needs attention, and the first nodes and waiting jobs.

use std::io::{self, Write};

use anyhow::Result;
use nodetide_planner::{Money, Warm};
use serde::Serialize;

use super::Console;
use super::tables::{age, write_budgets, write_jobs, write_nodes, write_partitions};
use crate::http::{JobRow, JobState, NodeRow, SourceRow, Spending, Status, WarmRow};
use crate::replay::text::write_list;

const ROWS_SHOWN: usize = 20;

#[derive(Serialize)]
struct Overview {
    #[serde(flatten)]
    status: Status,
    nodes: Vec<NodeRow>,
    jobs: Vec<JobRow>,
}

impl Console {
    pub async fn status(&self, all: bool) -> Result<()> {
        let (client, limit) = (&self.client, if all || self.json { u32::MAX } else { ROWS_SHOWN as u32 });
        let (status, nodes, jobs) =
            tokio::try_join!(client.status(), client.nodes(limit), client.jobs(Some(JobState::Waiting), limit))?;
        self.show(&Overview { status, nodes: nodes.items, jobs: jobs.items }, |out, overview| {
            write_summary(out, &overview.status)?;
            write_list(out, "Needs attention", &troubles(&overview.status))?;
            write_list(out, "No capacity for now", &shortages(&overview.status))?;
            write_partitions(out, &overview.status.partitions)?;
            let budgets = &overview.status.budgets;
            write_first(out, &budgets[..budgets.len().min(limit as usize)], budgets.len(), write_budgets)?;
            write_first(out, &overview.nodes, nodes.total, write_nodes)?;
            write_first(out, &overview.jobs, jobs.total, write_jobs)
        })
    }
}

fn write_first<Out: Write, Row>(
    out: &mut Out,
    rows: &[Row],
    total: usize,
    write: fn(&mut Out, &[Row]) -> io::Result<()>,
) -> io::Result<()> {
    if !rows.is_empty() {
        writeln!(out)?;
        write(out, rows)?;
    }
    if total > rows.len() {
        writeln!(out, "and {} more: --all lists them", total - rows.len())?;
    }
    Ok(())
}

fn write_summary(out: &mut impl Write, status: &Status) -> io::Result<()> {
    let Status { name, version, total_price, max_total_price, config_max_nodes, .. } = status;
    let (busy, idle) = if status.known.nodes { (status.nodes_busy, status.nodes_idle) } else { (0, 0) };
    let counts = [
        (busy, "busy"),
        (idle, "idle"),
        (status.nodes_busy + status.nodes_idle - busy - idle, "in an unknown state"),
        (status.nodes_booting, "booting"),
        (status.nodes_unpaired, "not joined"),
        (status.nodes_down, "down"),
        (status.nodes_fail, "faulty"),
        (status.nodes_shutdown, "shutting down"),
    ];
    let total: u32 = counts.iter().map(|(count, _)| count).sum();
    let by_state: String =
        counts.iter().filter(|(count, _)| *count > 0).map(|(count, state)| format!(", {count} {state}")).collect();
    let sources: Vec<String> = status.sources.iter().map(freshness).collect();
    let mode = match status.mode.as_str() {
        "paused" => ", paused until `nodetide resume`",
        "down" => ", down until `nodetide resume`",
        _ => "",
    };
    writeln!(out, "{name} is {}{mode} (nodetide {version})", status.phase)?;
    writeln!(out, "Nodes    {total} of at most {config_max_nodes}{by_state}")?;
    writeln!(out, "Price    {total_price} of at most {max_total_price} per hour")?;
    write_spending(out, &status.spending)?;
    match status.jobs_running {
        _ if !status.known.waiting => writeln!(out, "Jobs     unknown")?,
        _ if !status.known.running => writeln!(out, "Jobs     {} waiting", status.jobs_waiting)?,
        running => writeln!(out, "Jobs     {} waiting, {running} running", status.jobs_waiting)?,
    }
    for WarmRow { count, size, partition, until } in &status.warm {
        let nodes = Warm { count: *count, size: size.clone(), partition: partition.clone() };
        writeln!(out, "Warm     {nodes} until {until:.0}")?;
    }
    writeln!(out, "Listed   {}", sources.join(", "))?;
    status.isolation.iter().try_for_each(|(cloud, how)| writeln!(out, "Cloud    {cloud}: {how}"))
}

fn freshness(source: &SourceRow) -> String {
    let when = source.age_s.map_or("never".to_owned(), |seconds| format!("{} ago", age(seconds)));
    format!("{} {when}{}", source.name, if source.stale { " (stale)" } else { "" })
}

fn troubles(status: &Status) -> Vec<String> {
    let reload = status.reload_error.iter().map(|error| format!("the config was not reloaded: {error}"));
    let sources = (status.sources.iter())
        .filter(|source| status.alerts.iter().all(|alert| alert.subject != source.name))
        .filter_map(|source| Some(format!("{}: {}", source.name, source.error.as_ref()?)));
    let alerts = status.alerts.iter().map(|alert| format!("{}: {}", alert.subject, alert.message));
    let mut lines: Vec<String> = reload.chain(sources).chain(alerts).collect();
    if lines.len() > ROWS_SHOWN {
        let omitted = lines.drain(ROWS_SHOWN..).count();
        lines.push(format!("and {omitted} more: --json lists them"));
    }
    lines
}

fn shortages(status: &Status) -> Vec<String> {
    let lines = status.shortages.iter().take(ROWS_SHOWN).map(|it| {
        let place = it.zone.as_ref().map(|zone| format!(" in {zone}")).unwrap_or_default();
        format!("{}/{}{place}: {}", it.cloud, it.size, it.message)
    });
    lines.collect()
}

fn write_spending(out: &mut impl Write, spending: &Spending) -> io::Result<()> {
    let Spending { per, spent, committed, forecast, until, counted_since, .. } = spending;
    writeln!(out, "Spend    {spent:.2} spent this {per}, {committed:.2} committed, {forecast:.2} forecast")?;
    if spending.incomplete {
        writeln!(out, "         incomplete: the journal is new or was lost, and begins at {counted_since:.0}")?;
    }
    let Some(budget) = &spending.budget else { return Ok(()) };
    let holding = if budget.is_limiting { "; it holds the pool back" } else { "" };
    let (amount, reserved) = (budget.amount, budget.reserved);
    writeln!(out, "Budget   {amount} until {until:.0}, {reserved:.2} set aside for jobs that may start{holding}")?;
    if budget.overrun > Money::ZERO {
        writeln!(out, "         overrun by {:.2}, with what is committed", budget.overrun)?;
    }
    if budget.worst_overrun > budget.overrun {
        writeln!(out, "         nodes that are held or down can overrun it by {:.2}", budget.worst_overrun)?;
    }
    Ok(())
}
