//! What Slurm's `sacct` prints, parsable or in fixed columns, with whichever of the useful fields it was asked for.

mod needs;

use std::time::Duration;

use anyhow::{Result, ensure};
use nodetide_planner::{Job, Name};

use super::{Assumptions, MAX_SPAN, Row, cells, real_limit};
use crate::table::{Column, Table};
use needs::NeedColumns;

const IDS: [&str; 2] = ["JobID", "JobIDRaw"];
const ADVICE: &str =
    "run sacct with --format=JobID,User,Submit,Eligible,Start,Elapsed,Timelimit,State,NNodes,NCPUS,ReqMem,AllocTRES";

pub fn find(text: &str) -> Option<Table<'_>> {
    IDS.into_iter().find_map(|id| Table::find(text, &[id]).ok())
}

pub struct Columns {
    id: Column,
    user: Column,
    account: Column,
    state: Column,
    submit: Column,
    eligible: Column,
    start: Column,
    end: Column,
    elapsed: Column,
    limit: Column,
    limit_minutes: Column,
    needs: NeedColumns,
}

impl Columns {
    pub fn of(table: &Table) -> Result<Self> {
        let columns = Self {
            id: table.any_column(IDS)?,
            user: table.any_column(["User", "UID"])?,
            account: table.column("Account")?,
            state: table.column("State")?,
            submit: table.any_column(["Submit", "Eligible"])?,
            eligible: table.column("Eligible")?,
            start: table.column("Start")?,
            end: table.column("End")?,
            elapsed: table.any_column(["ElapsedRaw", "Elapsed"])?,
            limit: table.column("Timelimit")?,
            limit_minutes: table.column("TimelimitRaw")?,
            needs: NeedColumns::of(table)?,
        };
        let has_run_time = columns.elapsed.exists() || columns.start.exists() && columns.end.exists();
        ensure!(columns.submit.exists(), "this sacct output lacks Submit: {ADVICE}");
        ensure!(has_run_time, "this sacct output lacks Elapsed: {ADVICE}");
        ensure!(columns.needs.has_cpus(), "this sacct output lacks NCPUS: {ADVICE}");
        Ok(columns)
    }

    pub(super) fn read(&self, row: &Table, assumptions: Assumptions) -> Result<Row> {
        let id = row.text(self.id);
        ensure!(!id.is_empty(), "JobID is empty");
        if self.is_step(row) {
            return Ok(Row::Skipped("is a step of a job that has a row of its own"));
        }
        let (start, end) = (cells::dated_moment(row, self.start)?, cells::dated_moment(row, self.end)?);
        let run = cells::run_time(row, self.elapsed)?.or_else(|| end?.checked_sub(start?));
        let state = row.text(self.state).to_ascii_uppercase();
        let was_withdrawn =
            run == Some(Duration::ZERO) && !["CO", "CD", "F", "R"].iter().any(|ran| state.starts_with(ran));
        if id.contains('[') || self.start.exists() && start.is_none() || was_withdrawn {
            return Ok(Row::Skipped("is a job that never started"));
        }
        let is_running = state == "RUNNING" || state == "SUSPENDED" || self.end.exists() && end.is_none();
        let Some(run) = run else {
            ensure!(is_running, "it has no run time");
            return Ok(Row::Skipped("is a job still running, with no Elapsed to tell for how long"));
        };
        ensure!(run <= MAX_SPAN, "its run time is longer than a trace may be");
        let mut assumed =
            Vec::from_iter(is_running.then_some("is a job still running, so it ends where the export did"));
        let shape = self.needs.read(row, assumptions, &mut assumed)?;
        let submit = row.need(self.submit, cells::dated_moment)?;
        let eligible = cells::dated_moment(row, self.eligible)?.filter(|eligible| *eligible > submit);
        assumed.extend(eligible.map(|_| "is a job held or dependent at first, so it arrives when it became eligible"));
        let [group, account] = [self.user, self.account].map(|column| row.value(column).map(Name::from));
        let job = Job { limit: self.limit(row)?, group, account, ..Job::new(id, shape) };
        Ok(Row::Job { job, submit: eligible.unwrap_or(submit), run, after: Vec::new(), assumed })
    }

    /// A narrow column may cut a step's id before the dot, but steps also lack a user and a limit.
    fn is_step(&self, row: &Table) -> bool {
        let is_empty = |column: Column| column.exists() && row.text(column).is_empty();
        let id = row.text(self.id);
        id.contains('.') || id.ends_with('+') && [self.user, self.limit, self.limit_minutes].into_iter().any(is_empty)
    }

    fn limit(&self, row: &Table) -> Result<Option<Duration>> {
        let read = |column| if row.text(column).ends_with('+') { Ok(None) } else { cells::span(row, column) };
        let limit = read(self.limit)?.or(read(self.limit_minutes)?.map(|minutes| minutes.saturating_mul(60)));
        Ok(real_limit(limit))
    }
}
