//! Spend and finished jobs as CSV.

use std::hash::BuildHasher;
use std::io;

use nodetide_planner::{Money, PARTITION_FEATURE};
use nodetide_pool::printable;
use rustc_hash::{FxBuildHasher, FxHashMap};

use super::backend::timestamp;
use crate::journal::{FinishedJob, Line};

const TRACE_COLUMNS: [&str; 15] = [
    "id",
    "submit",
    "run",
    "nodes",
    "cpus",
    "memory_mib",
    "gpus",
    "scratch_mib",
    "limit",
    "group",
    "account",
    "features",
    "spot",
    "started",
    "cost",
];

/// With an apostrophe before whatever a spreadsheet would take for a formula.
fn as_text(name: &str) -> String {
    let guard = if name.trim_start().starts_with(['=', '+', '-', '@']) { "'" } else { "" };
    format!("{guard}{}", printable(name))
}

fn finish(writer: csv::Writer<Vec<u8>>) -> io::Result<Vec<u8>> {
    writer.into_inner().map_err(|error| error.into_error())
}

pub fn statement(heading: &str, lines: &[Line]) -> io::Result<Vec<u8>> {
    let mut writer = csv::Writer::from_writer(Vec::new());
    writer.write_record([heading, "spent"])?;
    for (name, billionths) in lines {
        let sign = if *billionths < 0 { "-" } else { "" };
        writer.write_record([as_text(name), format!("{sign}{}", Money::from_billionths(billionths.unsigned_abs()))])?;
    }
    finish(writer)
}

pub fn trace(jobs: &[FinishedJob]) -> io::Result<Vec<u8>> {
    Ok([TraceRows::header().into_bytes(), TraceRows::default().of(jobs)?].concat())
}

/// Writes a trace a few jobs at a time.
#[derive(Default)]
pub struct TraceRows {
    /// How often each id has run, by its hash. A job may be requeued, and a pod's name used again.
    runs: FxHashMap<u64, u32>,
}

impl TraceRows {
    pub fn header() -> String {
        TRACE_COLUMNS.join(",") + "\n"
    }

    pub fn of(&mut self, jobs: &[FinishedJob]) -> io::Result<Vec<u8>> {
        let mut writer = csv::Writer::from_writer(Vec::new());
        for FinishedJob { id, record, started, ended, cost } in jobs {
            let run = *self.runs.entry(FxBuildHasher.hash_one(id)).and_modify(|run| *run += 1).or_insert(1);
            writer.write_record([
                if run == 1 { as_text(id) } else { format!("{}#{run}", as_text(id)) },
                timestamp(record.submitted).to_string(),
                (*ended - *started).as_secs_f64().max(0.001).to_string(),
                record.nodes.to_string(),
                (f64::from(record.need.millicpus.max(1)) / 1000.0).to_string(),
                record.need.memory_mib.to_string(),
                record.need.gpus.to_string(),
                record.need.scratch_mib.to_string(),
                record.limit_s.map(|limit| limit.to_string()).unwrap_or_default(),
                as_text(record.group.as_deref().unwrap_or_default()),
                as_text(record.account.as_deref().unwrap_or_default()),
                record.partition.as_ref().map(|name| format!("{PARTITION_FEATURE}{name}")).unwrap_or_default(),
                record.spot.to_string(),
                timestamp(*started).to_string(),
                cost.to_string(),
            ])?;
        }
        finish(writer)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_stay_text_and_amounts_keep_every_digit() {
        let lines = [("=1+1".to_owned(), 1_000_000_001), (" @a,\"b\"".to_owned(), -500_000_000)];
        let text = String::from_utf8(statement("account", &lines).unwrap()).unwrap();
        assert_eq!(text, "account,spent\n'=1+1,1.000000001\n\"' @a,\"\"b\"\"\",-0.50\n");
    }
}
