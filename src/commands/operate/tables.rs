//! Nodes and jobs as tables.

use std::io::{self, Write};

use nodetide_planner::Order;

use crate::columns::plain_table;
use crate::http::{JobRow, JobState, NodeRow};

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
        let state = if node.order == Some(Order::Hold) { format!("{state}, held") } else { state.to_string() };
        [name as &dyn ToString, size, &state, jobs, price, &age(*age_s), reason].map(ToString::to_string)
    };
    write_table(out, &["NODE", "SIZE", "STATE", "JOBS", "PRICE", "AGE", "REASON"], nodes.iter().map(row), usize::MAX)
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
