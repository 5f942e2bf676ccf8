//! Job histories: what `sacct` prints, Nextflow's trace, the Standard Workload Format, and our own CSV.

mod cells;
mod collect;
mod csv;
mod dependencies;
mod nextflow;
mod row;
mod sacct;
mod swf;
mod tally;
#[cfg(test)]
mod tests;

use std::io::BufRead;
use std::path::Path;

use anyhow::{Context, Result, bail};

use crate::table::{self, Table};
use collect::Rows;
pub use collect::{ORIGIN, Trace};
pub use csv::{parse_jobs, read_jobs};
pub use row::{Assumptions, Usage};
pub use tally::{Tallies, Tally};

pub fn read(path: &Path, assumptions: Assumptions) -> Result<Trace> {
    let read = || {
        let mut source = table::open(path)?;
        // JSON takes many kilobytes a job, so it is never held whole.
        if is_json(source.fill_buf()?) {
            return sacct::json::read(serde_json::Deserializer::from_reader(source), assumptions);
        }
        parse(&table::read_all(source, path.metadata()?.len(), row::FILE_LIMITS)?, assumptions)
    };
    read().with_context(|| path.display().to_string())
}

pub fn parse(text: &str, assumptions: Assumptions) -> Result<Trace> {
    if is_json(text.as_bytes()) {
        return sacct::json::read(serde_json::Deserializer::from_str(text), assumptions);
    }
    let mut rows = Rows::by("line");
    if assumptions.columns.is_empty() && swf::is_swf(text) {
        swf::read(text, assumptions, &mut rows)?;
        return rows.finish(assumptions.time_zone);
    }
    let table = find_table(text, assumptions.columns)?;
    if csv::TRACE_COLUMNS.iter().all(|name| table.has(name)) {
        let columns = csv::TraceColumns::of(&table)?;
        rows.read_table(table, |row| columns.read(row, assumptions))?;
        let trace = rows.finish(assumptions.time_zone)?;
        return csv::refuse_serial_dates(&trace).map(|()| trace);
    } else if sacct::IDS.iter().any(|name| table.has(name)) {
        sacct::read(table, assumptions, &mut rows)?;
    } else if nextflow::IDS.iter().any(|name| table.has(name)) {
        let columns = nextflow::Columns::of(&table)?;
        rows.read_table(table, |row| columns.read(row, assumptions))?;
    } else {
        bail!("--columns must name JobID for sacct, task_id for Nextflow, or {}", csv::TRACE_COLUMNS.join(", "));
    }
    rows.finish(assumptions.time_zone)
}

fn is_json(start: &[u8]) -> bool {
    start.trim_ascii_start().starts_with(b"{")
}

fn find_table<'a>(text: &'a str, names: &[String]) -> Result<Table<'a>> {
    if !names.is_empty() {
        return Table::with_names(text, names);
    }
    Table::find(text, &csv::TRACE_COLUMNS).or_else(|fault| {
        if let Some(table) = sacct::IDS.iter().chain(&nextflow::IDS).find_map(|id| Table::find(text, &[id]).ok()) {
            Ok(table)
        } else if text.trim_start().starts_with(|letter: char| letter.is_ascii_digit()) {
            bail!(
                "it has no header, as after `sacct --noheader`: name its fields in their order, \
                 as in --columns JobID,User,Submit,Elapsed,NCPUS"
            )
        } else {
            Err(fault.context("not sacct output, a Nextflow trace, SWF or a table of jobs"))
        }
    })
}
