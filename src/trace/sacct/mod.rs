//! What Slurm's `sacct` prints, parsable or in fixed columns, with whichever of the useful fields it was asked for.

pub mod json;
mod needs;
mod partitions;
mod realign;

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use nodetide_planner::{Job, Name};

use super::cells;
use super::collect::Rows;
use super::row::{Assumptions, JobRow, MAX_SPAN, Row, Usage, real_limit};
use crate::table::{Column, Table};
use needs::NeedColumns;
use partitions::Partitions;
use realign::{Certainty, Realigner};

pub const IDS: [&str; 2] = ["JobID", "JobIDRaw"];
const ADVICE: &str = "run sacct with --format=JobID,User,Account,Partition,Submit,Eligible,Start,Elapsed,Timelimit,State,\
                      NNodes,NCPUS,ReqMem,AllocTRES,TotalCPU,NTasks,MaxRSS";
const NEVER_STARTED: &str = "is a job that never started";
const STILL_RUNNING: &str = "is a job still running, so it ends where the export did";
const ELIGIBLE_LATER: &str = "is a job held or dependent at first, so it arrives when it became eligible";
const AMBIGUOUS: &str =
    "a value holds the separator, and the row can be read in several ways: export with --delimiter='^'";
const LACKS_NAME: &str = "has the separator in a value, which leaves its user or account unknown";

pub fn read(mut table: Table, assumptions: Assumptions, rows: &mut Rows) -> Result<()> {
    let (columns, realigner) = (Columns::of(&table, assumptions)?, Realigner::of(&table));
    while table.advance() {
        if table.separator().is_some_and(|separator| ",;\t".contains(&separator)) {
            table.check_quotes().with_context(|| format!("line {}", table.line()))?;
        }
        let certainty = realigner.repair(&mut table);
        rows.add_from(&table, |row| {
            ensure!(certainty != Certainty::Ambiguous, AMBIGUOUS);
            columns.read(row, assumptions, Vec::from_iter((certainty == Certainty::LacksName).then_some(LACKS_NAME)))
        })?;
    }
    Ok(())
}

/// Slurm gives a job that was cancelled while it waited a start, and no time.
fn was_withdrawn(state: &str, run: Duration) -> bool {
    run.is_zero() && !["CO", "CD", "F", "R"].iter().any(|ran| state.starts_with(ran))
}

struct Columns {
    id: Column,
    user: Column,
    account: Column,
    partition: Column,
    state: Column,
    submit: Column,
    eligible: Column,
    start: Column,
    end: Column,
    elapsed: Column,
    limit: Column,
    limit_minutes: Column,
    cpu_time: Column,
    tasks: Column,
    nodes: Column,
    peak_memory: Column,
    needs: NeedColumns,
    partitions: Partitions,
}

impl Columns {
    fn of(table: &Table, assumptions: Assumptions) -> Result<Self> {
        let columns = Self {
            id: table.any_column(IDS)?,
            user: table.any_column(["User", "UID"])?,
            account: table.column("Account")?,
            partition: table.column("Partition")?,
            state: table.column("State")?,
            submit: table.any_column(["Submit", "Eligible"])?,
            eligible: table.column("Eligible")?,
            start: table.column("Start")?,
            end: table.column("End")?,
            elapsed: table.any_column(["ElapsedRaw", "Elapsed"])?,
            limit: table.column("Timelimit")?,
            limit_minutes: table.column("TimelimitRaw")?,
            cpu_time: table.column("TotalCPU")?,
            tasks: table.column("NTasks")?,
            nodes: table.any_column(["NNodes", "AllocNodes"])?,
            peak_memory: table.column("MaxRSS")?,
            needs: NeedColumns::of(table)?,
            partitions: Partitions::of(assumptions.sizes),
        };
        let has_run_time = columns.elapsed.exists() || columns.start.exists() && columns.end.exists();
        ensure!(columns.submit.exists(), "this sacct output lacks Submit: {ADVICE}");
        ensure!(has_run_time, "this sacct output lacks Elapsed: {ADVICE}");
        ensure!(columns.needs.has_cpus(), "this sacct output lacks NCPUS: {ADVICE}");
        Ok(columns)
    }

    fn read(&self, row: &Table, assumptions: Assumptions, mut assumed: Vec<&'static str>) -> Result<Row> {
        let id = row.text(self.id);
        if self.is_step(row) {
            return Ok(Row::Step(id.split('.').next().unwrap_or(id).into(), self.peak_mib(row)));
        }
        if row.is_unterminated()
            && (row.is_short() || row.keys().last().is_some_and(|key| self.needs.is_cut_off(row, key)))
        {
            return Ok(Row::Lost("is cut off"));
        }
        ensure!(!id.is_empty(), "JobID is empty");
        let moment = |row: &Table, column| cells::dated_moment(row, column, assumptions.time_zone);
        let (start, end) = (moment(row, self.start)?, moment(row, self.end)?);
        let run = cells::run_time(row, self.elapsed)?.or_else(|| end?.checked_sub(start?));
        let state = row.text(self.state).to_ascii_uppercase();
        if id.contains('[')
            || self.start.exists() && start.is_none()
            || run.is_some_and(|run| was_withdrawn(&state, run))
        {
            return Ok(Row::Skipped(NEVER_STARTED));
        }
        let is_running = state == "RUNNING" || state == "SUSPENDED" || self.end.exists() && end.is_none();
        let Some(run) = run else {
            ensure!(is_running, "it has no run time");
            return Ok(Row::Lost("is a job still running, with no Elapsed to tell for how long"));
        };
        ensure!(run <= MAX_SPAN, "its run time is longer than a trace may be");
        assumed.extend(is_running.then_some(STILL_RUNNING));
        let shape = self.needs.read(row, assumptions, &mut assumed)?;
        let shape = self.partitions.confine(shape, row.value(self.partition), &mut assumed);
        let submit = row.need(self.submit, moment)?;
        let eligible = moment(row, self.eligible)?.filter(|eligible| *eligible > submit);
        assumed.extend(eligible.map(|_| ELIGIBLE_LATER));
        let cpu_seconds = cells::cpu_seconds(row.text(self.cpu_time)).filter(|_| !is_running);
        let cpus = cpu_seconds.map(|busy| busy / run.as_secs_f64() / f64::from(shape.nodes));
        let used = Usage::new(cpus, self.peak_mib(row));
        let [group, account] = [self.user, self.account].map(|column| row.value(column).map(Name::from));
        let job = Job { limit: self.limit(row)?, group, account, ..Job::new(id, shape) };
        Ok(Row::Job(JobRow { used, assumed, ..JobRow::new(job, eligible.unwrap_or(submit), run) }))
    }

    /// `MaxRSS` is of the largest task, and a node may run several. A last line that is cut off measures nothing.
    fn peak_mib(&self, row: &Table) -> Option<f64> {
        let text =
            row.value(self.peak_memory).filter(|text| !row.is_unterminated() || text.ends_with(char::is_alphabetic))?;
        let count = |column| row.number(column).ok().flatten().filter(|count| *count > 0.0).unwrap_or(1.0);
        Some(cells::bytes_as_mib(text)? * (count(self.tasks) / count(self.nodes)).ceil())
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
