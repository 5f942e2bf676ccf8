//! The record of a replay: every node, every start and every drain, for others to check.

use std::borrow::Cow;
use std::path::Path;

use anyhow::{Context, Result};
use nodetide_planner::Time;
use nodetide_sim::History;

/// Each file's name and header.
pub const FILES: [(&str, &str); 3] = [
    ("nodes.csv", "id,size,created,destroyed,price"),
    ("jobs.csv", "id,start,nodes,submit,end"),
    ("states.csv", "node,time,state"),
];

/// Times are written as seconds since `origin`.
pub fn write(folder: &Path, history: &History, origin: Time) -> Result<()> {
    let second = |time: Time| format!("{}.{:03}", (time - origin).as_secs(), (time - origin).subsec_millis());
    std::fs::create_dir_all(folder).with_context(|| folder.display().to_string())?;
    let name = |node: usize| history.nodes[node].name.as_str();
    let nodes = history.nodes.iter().map(|node| {
        let (id, size, price) = (as_text(&node.name), as_text(&node.size.name), node.size.price.to_string());
        (id, size, second(node.created), node.destroyed.map(second), price)
    });
    let jobs = history.jobs.iter().map(|job| {
        let start = job.start.as_ref();
        let nodes: Vec<&str> = start.iter().flat_map(|start| &start.nodes).map(|&node| name(node)).collect();
        let id = as_text(&job.submission.job.id);
        let submit = (job.submission.at < Time::NEVER).then(|| second(job.submission.at));
        (id, start.map(|start| second(start.at)), nodes.join(" "), submit, job.end().map(second))
    });
    let states =
        history.switches.iter().map(|to| (name(to.node), second(to.at), if to.open { "open" } else { "drained" }));
    write_table(folder, FILES[0], nodes)?;
    write_table(folder, FILES[1], jobs)?;
    write_table(folder, FILES[2], states)
}

fn write_table(
    folder: &Path,
    (name, header): (&str, &str),
    mut rows: impl Iterator<Item = impl serde::Serialize>,
) -> Result<()> {
    let path = &folder.join(name);
    let mut write = || -> csv::Result<()> {
        let mut writer = csv::Writer::from_path(path)?;
        writer.write_record(header.split(','))?;
        rows.try_for_each(|row| writer.serialize(row))?;
        Ok(writer.flush()?)
    };
    write().with_context(|| path.display().to_string())
}

/// Keeps a spreadsheet from taking a name for a formula.
fn as_text(name: &str) -> Cow<'_, str> {
    if name.starts_with(['=', '+', '-', '@']) { format!("'{name}").into() } else { name.into() }
}
