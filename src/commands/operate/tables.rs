//! Nodes and jobs as tables.

use std::io::{self, Write};

use nodetide_planner::Order;

use crate::columns::plain_table;
use crate::http::{BudgetRow, JobRow, JobState, NodeRow, PartitionRow};

const LONGEST_CELL_BYTES: usize = 300;

/// The columns from `first_figure` on are set to the right.
pub fn write_table<const N: usize>(
    out: &mut impl Write,
    header: &[&str; N],
    rows: impl Iterator<Item = [String; N]>,
    first_figure: usize,
) -> io::Result<()> {
    let cut = |mut cell: String| {
        cell.truncate(cell.floor_char_boundary(LONGEST_CELL_BYTES));
        cell
    };
    writeln!(out, "{}", plain_table(header, rows.map(|row| row.map(cut)), first_figure))
}

pub fn write_nodes(out: &mut impl Write, nodes: &[NodeRow]) -> io::Result<()> {
    let row = |node: &NodeRow| {
        let NodeRow { name, size, state, jobs, price, age_s, reason, .. } = node;
        let size = &node.partition.as_ref().map_or_else(|| size.clone(), |partition| format!("{size} in {partition}"));
        let state = if node.order == Some(Order::Hold) { format!("{state}, held") } else { state.to_string() };
        [name as &dyn ToString, size, &state, jobs, price, &age(*age_s), reason].map(ToString::to_string)
    };
    write_table(out, &["NODE", "SIZE", "STATE", "JOBS", "PRICE", "AGE", "REASON"], nodes.iter().map(row), usize::MAX)
}

/// After an empty line, if there are any.
pub fn write_partitions(out: &mut impl Write, partitions: &[PartitionRow]) -> io::Result<()> {
    if partitions.is_empty() {
        return Ok(());
    }
    let row = |PartitionRow { name, nodes, min_nodes, max_nodes, total_price, max_total_price }: &PartitionRow| {
        let max_nodes = max_nodes.map_or("-".to_owned(), |max| max.to_string());
        let max_price = max_total_price.map_or("-".to_owned(), |max| max.to_string());
        [name as &dyn ToString, nodes, min_nodes, &max_nodes, total_price, &max_price].map(ToString::to_string)
    };
    writeln!(out)?;
    write_table(out, &["PARTITION", "NODES", "MIN", "MAX", "PRICE", "MAX PRICE"], partitions.iter().map(row), 1)
}

pub fn write_budgets(out: &mut impl Write, budgets: &[BudgetRow]) -> io::Result<()> {
    let row = |BudgetRow { kind, name, amount, per, spent, committed, .. }: &BudgetRow| {
        [format!("{kind} {name}"), per.clone(), amount.to_string(), format!("{spent:.2}"), format!("{committed:.2}")]
    };
    write_table(out, &["BUDGET OF", "PER", "AMOUNT", "SPENT", "COMMITTED"], budgets.iter().map(row), 2)
}

pub fn write_jobs(out: &mut impl Write, jobs: &[JobRow]) -> io::Result<()> {
    let row = |job: &JobRow| {
        let needs = if job.nodes > 1 { format!("{} nodes of {}", job.nodes, job.needs) } else { job.needs.clone() };
        let (state, detail) = match job.state {
            JobState::Waiting => ("waiting", job.reason.clone().unwrap_or_default()),
            JobState::Running => ("running", format!("on {}", job.on.join(", "))),
        };
        let (group, limit) = (job.group.as_deref().unwrap_or("-"), job.limit_s.map_or("-".to_owned(), age));
        [&job.id as &dyn ToString, &state, &group, &job.count, &needs, &limit, &detail].map(ToString::to_string)
    };
    write_table(out, &["JOB", "STATE", "GROUP", "COUNT", "NEEDS", "LIMIT", "REASON"], jobs.iter().map(row), usize::MAX)
}

pub fn age(seconds: u64) -> String {
    match seconds {
        0..120 => format!("{seconds}s"),
        120..7200 => format!("{}m", seconds / 60),
        _ => format!("{}h", seconds / 3600),
    }
}
