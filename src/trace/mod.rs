//! Job histories: the CSV of the benchmark, the Standard Workload Format, and what `sacct` prints.

mod cells;
mod csv;
mod dependencies;
mod sacct;
mod swf;
mod tally;
#[cfg(test)]
mod tests;

use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use nodetide_planner::{Job, Name, Resources, Size, Time};
use nodetide_sim::{Dependency, Submission, Workload};
use rustc_hash::FxHashMap;

use crate::table::{self, FileLimits, Table};
pub use csv::{parse_jobs, read_jobs};
use dependencies::Link;
pub use tally::{Tallies, Tally};

/// Where a trace's second 0 lies. The policy looks back in time, so it must not start at the dawn of it.
pub const ORIGIN: Time = Time::from_millis(1_000_000_000_000);
const FILE_LIMITS: FileLimits = FileLimits { mib: 1024, lines: 30_000_000 };
const MAX_NODES_PER_JOB: u32 = 100_000;
/// Of all jobs together.
const MAX_NODES_ASKED: u64 = 10_000_000;
const MAX_SPAN_YEARS: u64 = 20;
const MAX_SPAN: Duration = Duration::from_hours(MAX_SPAN_YEARS * 8766);

/// What to take where a trace is silent.
#[derive(Clone, Copy)]
pub struct Assumptions<'a> {
    pub memory_mib_per_cpu: u32,
    /// A job that gives only a count of cores is cut into nodes that one of these can hold.
    pub sizes: &'a [Size],
}

#[derive(Debug)]
pub struct Trace {
    /// In submit order, with distinct ids.
    pub jobs: Vec<Submission>,
    pub dependencies: Vec<Dependency>,
    /// Rows that gave no job.
    pub skipped: Tallies,
    /// Rows that gave one only with an assumption.
    pub assumed: Tallies,
}

impl Trace {
    pub fn workload(&self) -> Workload {
        Workload { jobs: self.jobs.clone(), dependencies: self.dependencies.clone() }
    }
}

pub fn read(path: &Path, assumptions: Assumptions) -> Result<Trace> {
    table::read_text(path, FILE_LIMITS)
        .and_then(|text| parse(&text, assumptions))
        .with_context(|| path.display().to_string())
}

pub fn parse(text: &str, assumptions: Assumptions) -> Result<Trace> {
    let mut rows = Rows::default();
    if swf::is_swf(text) {
        swf::read(text, assumptions, &mut rows)?;
        return rows.finish();
    }
    match Table::find(text, &csv::TRACE_COLUMNS) {
        Ok(table) => {
            let columns = csv::TraceColumns::of(&table)?;
            rows.read_table(table, |row| columns.read(row))?;
        }
        Err(fault) => {
            let table = sacct::find(text).ok_or(fault).context("not SWF, sacct output or a table of jobs")?;
            let columns = sacct::Columns::of(&table)?;
            rows.read_table(table, |row| columns.read(row, assumptions))?;
        }
    }
    rows.finish()
}

/// What a row that could be read holds.
#[expect(clippy::large_enum_variant, reason = "only one exists at a time")]
enum Row {
    Job { job: Job, submit: Duration, run: Duration, after: Vec<Name>, assumed: Vec<&'static str> },
    Skipped(&'static str),
}

#[derive(Default)]
struct Rows {
    jobs: Vec<Submission>,
    links: Vec<Link>,
    skipped: Tallies,
    assumed: Tallies,
    /// The first job with each id, and how many have had it.
    ids: FxHashMap<Name, (usize, u32)>,
    nodes_asked: u64,
}

impl Rows {
    fn read_table(&mut self, mut table: Table, read: impl Fn(&Table) -> Result<Row>) -> Result<()> {
        while table.advance() {
            table.check_quotes().with_context(|| format!("line {}", table.line()))?;
            let row = if table.is_totals() {
                Ok(Row::Skipped("holds totals"))
            } else {
                table.check_width().and_then(|()| read(&table))
            };
            self.add(row, || table.line())?;
        }
        Ok(())
    }

    fn add(&mut self, row: Result<Row>, line: impl Fn() -> usize) -> Result<()> {
        match row {
            Err(fault) => self.skipped.count_unreadable(&fault, line),
            Ok(Row::Skipped(reason)) => self.skipped.count(reason, line),
            Ok(Row::Job { job, submit, run, after, assumed }) => {
                let mut submission = Submission { job, at: ORIGIN + submit, run };
                let (first, uses) = self.ids.entry(submission.job.id.clone()).or_insert((self.jobs.len(), 0));
                // sacct ends an id that it cut short with `+`; the tasks of an array then look alike.
                if self.jobs.get(*first) == Some(&submission) && !submission.job.id.ends_with('+') {
                    self.skipped.count("repeats an earlier row", line);
                    return Ok(());
                }
                *uses += 1;
                if *uses > 1 {
                    submission.job.id = self.unused_id(&submission.job.id);
                    self.assumed.count("has an earlier job's id, so `~2`, `~3`... is added to it", &line);
                }
                assumed.into_iter().for_each(|assumption| self.assumed.count(assumption, &line));
                count_nodes(&mut self.nodes_asked, &submission.job)?;
                if !after.is_empty() {
                    self.links.push(Link { job: self.jobs.len(), after, delay: submit });
                }
                self.jobs.push(submission);
            }
        }
        Ok(())
    }

    /// For the job about to be added. The trace itself may have ids with a `~`.
    fn unused_id(&mut self, id: &Name) -> Name {
        let mut numbered = id.clone();
        while let Some((_, uses)) = self.ids.get(&numbered) {
            numbered = format!("{numbered}~{}", uses.max(&2)).into();
        }
        self.ids.insert(numbered.clone(), (self.jobs.len(), 1));
        numbered
    }

    fn finish(self) -> Result<Trace> {
        let Self { jobs, links, skipped, assumed, ids, .. } = self;
        if let Some((rows, first)) = skipped.unreadable().filter(|(rows, _)| *rows >= jobs.len()) {
            bail!("{first} ({rows} of {} rows cannot be read)", jobs.len() + skipped.rows());
        }
        let links = links.into_iter().map(|link| link.resolve(&jobs, |id| ids.get(id).copied()));
        let links = links.collect::<Result<_>>()?;
        let Workload { jobs, dependencies } = dependencies::in_submit_order(jobs, links)?;
        let (Some(first), Some(last)) = (jobs.first(), jobs.last()) else {
            bail!("it holds no job to replay{}", skipped.iter().map(|tally| format!("; {tally}")).collect::<String>());
        };
        ensure!(
            last.at - first.at <= MAX_SPAN,
            "jobs {} and {} were submitted more than {MAX_SPAN_YEARS} years apart, which is the limit: are times in seconds?",
            table::excerpt(&first.job.id),
            table::excerpt(&last.job.id)
        );
        Ok(Trace { jobs, dependencies, skipped, assumed })
    }
}

fn count_nodes(asked: &mut u64, job: &Job) -> Result<()> {
    *asked += u64::from(job.shape.nodes);
    ensure!(*asked <= MAX_NODES_ASKED, "its jobs ask for more than {MAX_NODES_ASKED} nodes in all, which is the limit");
    Ok(())
}

/// Zero and absurdly long ones are both ways to say that there is none.
fn real_limit(limit: Option<Duration>) -> Option<Duration> {
    limit.filter(|limit| !limit.is_zero() && *limit <= MAX_SPAN)
}

fn checked_nodes(nodes: u32) -> Result<u32> {
    ensure!((1..=MAX_NODES_PER_JOB).contains(&nodes), "a job takes from 1 to {MAX_NODES_PER_JOB} nodes, not {nodes}");
    Ok(nodes)
}

impl Assumptions<'_> {
    const NO_MEMORY: &'static str = "gives no memory, so --memory-per-cpu is taken";
    const NO_NODES: &'static str = "gives cores but no nodes, so it is cut evenly into nodes of at most 32 cores";

    /// How many nodes a job of `cores` is spread over.
    fn nodes_for(&self, cores: u32, memory_mib_per_core: f64) -> u32 {
        const MAX_CORES_PER_NODE: u32 = 32;
        let core = Resources::new(1, memory_mib_per_core.ceil() as u32, 0);
        let widest = self.sizes.iter().map(|size| size.capacity.slots(core)).max().unwrap_or(MAX_CORES_PER_NODE);
        cores.div_ceil(widest.clamp(1, MAX_CORES_PER_NODE))
    }
}
