//! Tables of jobs: `id,submit,run,nodes,cpus,memory_mib,gpus,limit,group`.

use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use nodetide_planner::{Constraint, Job, Name, Shape};

use super::{FILE_LIMITS, Row, cells, checked_nodes, count_nodes, real_limit};
use crate::catalog::ResourceColumns;
use crate::table::{self, Column, Table};

const JOB_COLUMNS: [&str; 3] = ["id", "cpus", "memory_mib"];
pub const TRACE_COLUMNS: [&str; 5] = ["id", "submit", "run", "cpus", "memory_mib"];

/// A table's jobs as one burst. Any row that is wrong is an error, since a plan without it would mislead.
pub fn read_jobs(path: &Path) -> Result<Vec<Job>> {
    table::read_text(path, FILE_LIMITS).and_then(|text| parse_jobs(&text)).with_context(|| path.display().to_string())
}

pub fn parse_jobs(text: &str) -> Result<Vec<Job>> {
    let table = Table::find(text, &JOB_COLUMNS)?;
    let columns = JobColumns::of(&table)?;
    let mut nodes_asked = 0;
    let jobs = table.collect(|row| {
        let job = columns.read(row)?;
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

    fn read(&self, row: &Table) -> Result<Job> {
        let id = row.text(self.id);
        ensure!(!id.is_empty(), "id is empty");
        let shape = Shape {
            constraint: Constraint::all_of(row.list(self.features).map(Name::from)),
            spot: row.flag(self.spot)?,
            ..Shape::new(self.need.read(row)?, checked_nodes(row.whole(self.nodes)?.unwrap_or(1))?)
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
}

impl TraceColumns {
    pub fn of(table: &Table) -> Result<Self> {
        Ok(Self {
            job: JobColumns::of(table)?,
            submit: table.column("submit")?,
            run: table.column("run")?,
            after: table.column("after")?,
        })
    }

    pub(super) fn read(&self, row: &Table) -> Result<Row> {
        let (submit, run) = (row.need(self.submit, cells::moment)?, row.need(self.run, cells::run_time)?);
        let after = row.list(self.after).map(Name::from).collect();
        Ok(Row::Job { job: self.job.read(row)?, submit, run, after, assumed: Vec::new() })
    }
}
