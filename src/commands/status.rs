use std::io::{self, BufWriter, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;

use crate::http::{Client, JobRow, JobState, NodeRow, Page, SourceRow, Status};
use crate::replay::text::{plain_table, write_list};
use crate::service;
use crate::table::printable;

const ROWS_SHOWN: usize = 20;
const LONGEST_CELL: usize = 300;

#[derive(clap::Args)]
pub struct Args {
    /// The daemon's config; without one, the embedded daemon
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    /// List every node and waiting job, not only the first 20
    #[arg(long)]
    all: bool,
    /// Print /status.json, with every node and waiting job
    #[arg(long)]
    json: bool,
}

#[derive(serde::Serialize)]
struct Detail {
    #[serde(flatten)]
    status: Status,
    nodes: Vec<NodeRow>,
    jobs: Vec<JobRow>,
}

pub fn run(args: Args) -> Result<ExitCode> {
    let rows = if args.all || args.json { u32::MAX } else { ROWS_SHOWN as u32 };
    let client = Client::for_config(args.config.as_deref())?;
    let (status, nodes, jobs) = service::block_on(async {
        Ok((client.status().await?, client.nodes(rows).await?, client.jobs(Some(JobState::Waiting), rows).await?))
    })?;
    let mut out = BufWriter::new(io::stdout().lock());
    if args.json {
        serde_json::to_writer(&mut out, &Detail { status, nodes: nodes.items, jobs: jobs.items })?;
        writeln!(out)?;
    } else {
        write_detail(&mut out, &status, &nodes, &jobs)?;
    }
    out.flush()?;
    Ok(ExitCode::SUCCESS)
}

fn write_detail(out: &mut impl Write, status: &Status, nodes: &Page<NodeRow>, jobs: &Page<JobRow>) -> io::Result<()> {
    write_summary(out, status)?;
    write_list(out, "Needs attention", &troubles(status))?;
    let header = ["NODE", "SIZE", "STATE", "JOBS", "PRICE", "AGE", "REASON"];
    write_table(out, &header, nodes.items.iter().map(node_row), nodes.total - nodes.items.len())?;
    let header = ["WAITING JOB", "COUNT", "NEEDS", "REASON"];
    write_table(out, &header, jobs.items.iter().map(job_row), jobs.total - jobs.items.len())
}

fn write_summary(out: &mut impl Write, status: &Status) -> io::Result<()> {
    let Status { name, version, total_price, max_total_price, spent, config_max_nodes, .. } = status;
    let counts = [
        (status.nodes_busy, "busy"),
        (status.nodes_idle, "idle"),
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
    writeln!(out, "{name} is {} (nodetide {version})", status.phase)?;
    writeln!(out, "Nodes    {total} of at most {config_max_nodes}{by_state}")?;
    writeln!(out, "Price    {total_price} of at most {max_total_price} per hour; {spent:.2} spent since the start")?;
    writeln!(out, "Jobs     {} waiting", status.jobs_waiting)?;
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

fn write_table<const N: usize>(
    out: &mut impl Write,
    header: &[&str; N],
    rows: impl ExactSizeIterator<Item = [String; N]>,
    omitted: usize,
) -> io::Result<()> {
    if rows.len() > 0 {
        let cut = |cell: String| printable(&cell).chars().take(LONGEST_CELL).collect();
        writeln!(out, "\n{}", plain_table(header, rows.map(|row| row.map(cut)), N))?;
    }
    if omitted > 0 {
        writeln!(out, "and {omitted} more: --all lists them")?;
    }
    Ok(())
}

fn node_row(node: &NodeRow) -> [String; 7] {
    let NodeRow { name, size, state, jobs, price, age_s, reason, .. } = node;
    [name as &dyn ToString, size, state, jobs, price, &age(*age_s), reason].map(ToString::to_string)
}

fn job_row(job: &JobRow) -> [String; 4] {
    let needs = if job.nodes > 1 { format!("{} nodes of {}", job.nodes, job.needs) } else { job.needs.clone() };
    [job.id.to_string(), job.count.to_string(), needs, job.reason.clone().unwrap_or_default()]
}

fn age(seconds: u64) -> String {
    match seconds {
        0..120 => format!("{seconds}s"),
        120..7200 => format!("{}m", seconds / 60),
        _ => format!("{}h", seconds / 3600),
    }
}
