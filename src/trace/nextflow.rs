//! The trace file of a Nextflow run, as written for people or with `trace.raw`.

use std::time::Duration;

use anyhow::{Result, ensure};
use nodetide_planner::{Job, Name, Resources, Shape};

use super::cells;
use super::row::{Assumptions, JobRow, MAX_SPAN, Row, Usage, real_limit};
use crate::table::{Column, Table};

pub const IDS: [&str; 2] = ["task_id", "hash"];
const FIELDS: &str = "task_id,process,status,cpus,memory,time,submit,complete,realtime,%cpu,peak_rss";
const UNITS: [(&str, f64); 5] = [("ms", 0.001), ("s", 1.0), ("m", 60.0), ("h", 3600.0), ("d", 86_400.0)];
/// 1973, in milliseconds since 1970. A smaller number is no time that Nextflow wrote.
const EARLIEST_MILLIS: f64 = 1e11;

pub struct Columns {
    id: Column,
    process: Column,
    status: Column,
    cpus: Column,
    memory: Column,
    limit: Column,
    submit: Column,
    complete: Column,
    /// From submit to complete.
    duration: Column,
    run: Column,
    cpu_percent: Column,
    peak_memory: Column,
}

impl Columns {
    pub fn of(table: &Table) -> Result<Self> {
        let mut missing: Vec<_> =
            ["cpus", "memory", "submit", "realtime"].into_iter().filter(|name| !table.has(name)).collect();
        missing.extend((!table.has("complete") && !table.has("duration")).then_some("complete"));
        ensure!(
            missing.is_empty(),
            "this Nextflow trace lacks {}: set trace.fields = '{FIELDS}' in nextflow.config and run again",
            missing.join(", ")
        );
        Ok(Self {
            id: table.any_column(IDS)?,
            process: table.any_column(["process", "name"])?,
            status: table.column("status")?,
            cpus: table.column("cpus")?,
            memory: table.column("memory")?,
            limit: table.column("time")?,
            submit: table.column("submit")?,
            complete: table.column("complete")?,
            duration: table.column("duration")?,
            run: table.column("realtime")?,
            cpu_percent: table.column("%cpu")?,
            peak_memory: table.column("peak_rss")?,
        })
    }

    pub fn read(&self, row: &Table, assumptions: Assumptions) -> Result<Row> {
        if row.is_unterminated() && row.is_short() {
            return Ok(Row::Lost("is cut off"));
        }
        if row.text(self.status).eq_ignore_ascii_case("cached") {
            return Ok(Row::Skipped("is a task whose result came from the cache"));
        }
        let Some(run) = span(row, self.run)? else { return Ok(Row::Skipped("is a task that has no run time")) };
        ensure!(run <= MAX_SPAN, "its run time is longer than a trace may be");
        let (id, cpus) = (row.text(self.id), row.need(self.cpus, Table::whole)?);
        ensure!(!id.is_empty(), "{} is empty", self.id.name);
        ensure!(cpus > 0, row.fault(self.cpus, "must be above 0"));
        let memory = mib(row, self.memory)?;
        let memory_mib = memory.map_or(cpus.saturating_mul(assumptions.memory_mib_per_cpu), |mib| mib.ceil() as u32);
        let job = Job {
            limit: real_limit(span(row, self.limit)?),
            // A task's name is its process and then its tag, as in `ALIGN (sample 1)`.
            group: row.value(self.process).and_then(|name| name.split(" (").next()).map(Name::from),
            ..Job::new(id, Shape::new(Resources::new(cpus, memory_mib, 0), 1))
        };
        let moment = |row: &Table, column| moment(row, column, assumptions);
        let submit = row.need(self.submit, moment)?;
        let lasted = span(row, self.duration)?.unwrap_or(run).min(MAX_SPAN);
        let percent =
            row.value(self.cpu_percent).map(|text| text.trim_end_matches('%').replace(',', ".").parse::<f64>());
        let percent = percent.transpose().map_err(|_| row.fault(self.cpu_percent, "is not a percentage"))?;
        Ok(Row::Job(JobRow {
            ended: Some(moment(row, self.complete)?.unwrap_or(submit + lasted)),
            used: Usage::new(percent.map(|percent| percent / 100.0), mib(row, self.peak_memory)?),
            assumed: Vec::from_iter(memory.is_none().then_some(Assumptions::NO_MEMORY)),
            ..JobRow::new(job, submit, run)
        }))
    }
}

fn has_unit(text: &str) -> bool {
    text.ends_with(char::is_alphabetic)
}

/// A date, or milliseconds since 1970.
fn moment(row: &Table, column: Column, assumptions: Assumptions) -> Result<Option<Duration>> {
    if cells::is_date(row.text(column)) {
        return cells::moment(row, column, assumptions.time_zone);
    }
    match row.number(column)? {
        Some(millis) if !(EARLIEST_MILLIS..cells::LATEST_SECOND * 1000.0).contains(&millis) => {
            Err(row.fault(column, "is neither a date nor milliseconds since 1970"))
        }
        millis => Ok(millis.map(|millis| cells::seconds(millis / 1000.0))),
    }
}

/// Milliseconds, or parts such as `1h 2m 10.5s`.
fn span(row: &Table, column: Column) -> Result<Option<Duration>> {
    let Some(text) = row.value(column).filter(|text| has_unit(text)) else {
        return Ok(row.number(column)?.map(|millis| cells::seconds(millis / 1000.0)));
    };
    let part = |part: &str| {
        let (count, unit_s) = UNITS.iter().find_map(|(name, unit_s)| Some((part.strip_suffix(name)?, unit_s)))?;
        count.replace(',', ".").parse::<f64>().ok().filter(|count| *count >= 0.0).map(|count| count * unit_s)
    };
    let seconds: Option<f64> = text.split_whitespace().map(part).sum();
    seconds
        .map(|seconds| Some(cells::seconds(seconds)))
        .ok_or_else(|| row.fault(column, "is not a time such as 1h 2m 10s"))
}

/// Bytes, or an amount such as `1.1 GB`, which Nextflow counts in powers of 1,024.
fn mib(row: &Table, column: Column) -> Result<Option<f64>> {
    let Some(text) = row.value(column).filter(|text| has_unit(text)) else {
        return Ok(row.number(column)?.map(|bytes| bytes / 1024f64.powi(cells::MIB)));
    };
    let mib = cells::bytes_as_mib(&text.replace(',', "."));
    mib.map(Some).ok_or_else(|| row.fault(column, "is not an amount such as 4 GB"))
}
