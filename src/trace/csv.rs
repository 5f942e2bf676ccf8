//! Tables of jobs: `id,submit,run,nodes,cpus,memory_mib,gpus,limit,group`.

use std::ops::Range;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use nodetide_planner::{Constraint, Job, Name, PARTITION_FEATURE, Shape};

use super::cells;
use super::collect::Trace;
use super::row::{Assumptions, FILE_LIMITS, JobRow, Row, Usage, checked_nodes, count_nodes, real_limit};
use crate::catalog::ResourceColumns;
use crate::table::{self, Column, Table};

const JOB_COLUMNS: [&str; 3] = ["id", "cpus", "memory_mib"];
pub const TRACE_COLUMNS: [&str; 5] = ["id", "submit", "run", "cpus", "memory_mib"];
/// The years 2000 to 2049, as spreadsheets count days.
const SERIAL_DAYS: Range<u64> = 36_526..54_789;
const NO_PARTITIONS: &str = "names a partition, but there are none, so it may run on any size";

/// A table's jobs as one burst. Any row that is wrong is an error, since a plan without it would mislead.
pub fn read_jobs(path: &Path) -> Result<Vec<Job>> {
    table::read_text(path, FILE_LIMITS).and_then(|text| parse_jobs(&text)).with_context(|| path.display().to_string())
}

pub fn parse_jobs(text: &str) -> Result<Vec<Job>> {
    let table = Table::find(text, &JOB_COLUMNS)?;
    let columns = JobColumns::of(&table)?;
    let mut nodes_asked = 0;
    let jobs = table.collect(|row| {
        let job = columns.read(row, row.need(columns.need.memory(), Table::whole)?, |_| true)?;
        count_nodes(&mut nodes_asked, &job)?;
        Ok(job)
    })?;
    // Ids that count up are in this order already, which makes the sort one pass.
    let mut ids: Vec<&str> = jobs.iter().map(|job| job.id.as_str()).collect();
    ids.sort_unstable_by_key(|id| (id.len(), *id));
    if let Some(pair) = ids.windows(2).find(|pair| pair[0] == pair[1]) {
        bail!("two jobs have the id {}", table::excerpt(pair[0]));
    }
    Ok(jobs)
}

/// A spreadsheet may save dates as days since 1900. Read as seconds, a year's jobs would all come within minutes.
pub fn refuse_serial_dates(trace: &Trace) -> Result<()> {
    let mut submits = trace.jobs.iter().map(|job| job.at - trace.origin);
    ensure!(
        !(submits.clone().all(|at| SERIAL_DAYS.contains(&at.as_secs())) && submits.any(|at| at.subsec_nanos() > 0)),
        "submit seems to hold a spreadsheet's numbers for dates, such as 46083.375: format the column as \
         2026-03-02 09:00:00, or count seconds from the first job"
    );
    Ok(())
}

struct JobColumns {
    id: Column,
    nodes: Column,
    need: ResourceColumns,
    limit: Column,
    group: Column,
    account: Column,
    features: Column,
    spot: Column,
}

impl JobColumns {
    fn of(table: &Table) -> Result<Self> {
        Ok(Self {
            id: table.column("id")?,
            nodes: table.any_column(["nodes", "nnodes"])?,
            need: ResourceColumns::of(table)?,
            limit: table.any_column(["limit", "limit_s"])?,
            group: table.any_column(["group", "user"])?,
            account: table.column("account")?,
            features: table.column("features")?,
            spot: table.column("spot")?,
        })
    }

    fn read(&self, row: &Table, memory_mib: u32, is_needed: impl Fn(&&str) -> bool) -> Result<Job> {
        let id = row.text(self.id);
        ensure!(!id.is_empty(), "id is empty");
        let shape = Shape {
            constraint: Constraint::all_of(row.list(self.features).filter(is_needed).map(Name::from)),
            spot: row.flag(self.spot)?,
            ..Shape::new(self.need.read_with(row, memory_mib)?, checked_nodes(row.whole(self.nodes)?.unwrap_or(1))?)
        };
        let limit = real_limit(cells::span(row, self.limit)?);
        let [group, account] = [self.group, self.account].map(|column| row.value(column).map(Name::from));
        Ok(Job { limit, group, account, ..Job::new(id, shape) })
    }
}

pub struct TraceColumns {
    job: JobColumns,
    submit: Column,
    run: Column,
    after: Column,
    used_cpus: Column,
    used_memory: Column,
}

impl TraceColumns {
    pub fn of(table: &Table) -> Result<Self> {
        Ok(Self {
            job: JobColumns::of(table)?,
            submit: table.column("submit")?,
            run: table.column("run")?,
            after: table.column("after")?,
            used_cpus: table.column("used_cpus")?,
            used_memory: table.column("used_memory_mib")?,
        })
    }

    pub fn read(&self, row: &Table, assumptions: Assumptions) -> Result<Row> {
        let submit = row.need(self.submit, |row, column| cells::moment(row, column, assumptions.time_zone))?;
        let (run, memory_mib) = (row.need(self.run, cells::run_time)?, row.whole(self.job.need.memory())?);
        let is_undivided = assumptions.sizes.first().is_some_and(|size| size.partition.is_none());
        let is_moot = |feature: &str| {
            is_undivided
                && feature.starts_with(PARTITION_FEATURE)
                && !assumptions.sizes.iter().any(|size| size.has_feature(feature))
        };
        let mut job = self.job.read(row, memory_mib.unwrap_or(0), |feature| !is_moot(feature))?;
        let assumed = [
            memory_mib.is_none().then_some(Assumptions::NO_MEMORY),
            row.list(self.job.features).any(is_moot).then_some(NO_PARTITIONS),
        ];
        if memory_mib.is_none() {
            let cpus = f64::from(job.shape.need.millicpus) / 1000.0;
            job.shape.need.memory_mib = (cpus * f64::from(assumptions.memory_mib_per_cpu)).ceil() as u32;
        }
        Ok(Row::Job(JobRow {
            after: row.list(self.after).map(Name::from).collect(),
            used: Usage::new(row.number(self.used_cpus)?, row.number(self.used_memory)?),
            assumed: assumed.into_iter().flatten().collect(),
            ..JobRow::new(job, submit, run)
        }))
    }
}
