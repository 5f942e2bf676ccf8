//! Gathers a file's rows into a trace.

use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use jiff::tz::TimeZone;
use nodetide_planner::{Name, Time};
use nodetide_sim::{Dependency, Submission, Workload};
use rustc_hash::FxHashMap;

use super::dependencies::{self, Link};
use super::row::{JobRow, MAX_SPAN, MAX_SPAN_YEARS, Row, Usage, count_nodes};
use super::tally::Tallies;
use crate::table::{Table, excerpt};

/// Second 0 of a trace without dates, in UTC: Monday, 1 October 2001, on which a day, a week and a month begin.
pub const ORIGIN: Time = Time::from_millis(1_001_894_400_000);
/// 1980. A trace that starts later than this counts its seconds from 1970.
const EARLIEST_DATE: Time = Time::from_millis(315_532_800_000);

#[derive(Debug)]
pub struct Trace {
    /// At least one, in submit order and with distinct ids.
    pub jobs: Vec<Submission>,
    pub dependencies: Vec<Dependency>,
    /// One for each job.
    pub usage: Vec<Usage>,
    /// When the trace's own clock reads zero.
    pub origin: Time,
    /// The jobs' times are real dates.
    pub is_dated: bool,
    /// The dependencies were not given, but concluded from the jobs' times.
    pub is_inferred: bool,
    /// Rows that gave no job.
    pub skipped: Tallies,
    /// How many of those stand for work that is now missing.
    pub lost_rows: usize,
    /// Rows that gave a job only with an assumption.
    pub assumed: Tallies,
}

impl Trace {
    /// When the last job would end if none waited.
    pub fn end(&self) -> Time {
        self.jobs.iter().map(|job| job.at + job.run).max().unwrap_or_default()
    }

    pub fn length(&self) -> Duration {
        self.end() - self.jobs[0].at
    }

    pub fn workload(&self) -> Workload {
        Workload { jobs: self.jobs.clone(), dependencies: self.dependencies.clone() }
    }
}

pub struct Rows {
    /// When the trace's clock reads zero, since 1970, if the file says so.
    pub clock_start: Option<Duration>,
    jobs: Vec<Submission>,
    usage: Vec<Usage>,
    links: Vec<Link>,
    /// Empty, or one for each job.
    ends: Vec<Time>,
    skipped: Tallies,
    lost_rows: usize,
    assumed: Tallies,
    /// The first job with each id, and how many have had it.
    ids: FxHashMap<Name, (usize, u32)>,
    /// The id that the last row gave, if that row was a job. Its steps come next.
    last_id: Option<Name>,
    nodes_asked: u64,
}

impl Rows {
    /// `unit` is what messages count a row's place in.
    pub fn by(unit: &'static str) -> Self {
        Self {
            clock_start: None,
            jobs: Vec::new(),
            usage: Vec::new(),
            links: Vec::new(),
            ends: Vec::new(),
            skipped: Tallies::by(unit),
            lost_rows: 0,
            assumed: Tallies::by(unit),
            ids: FxHashMap::default(),
            last_id: None,
            nodes_asked: 0,
        }
    }

    pub fn read_table(&mut self, mut table: Table, read: impl Fn(&Table) -> Result<Row>) -> Result<()> {
        while table.advance() {
            table.check_quotes().with_context(|| format!("line {}", table.line()))?;
            self.add_from(&table, &read)?;
        }
        Ok(())
    }

    pub fn add_from(&mut self, table: &Table, read: impl Fn(&Table) -> Result<Row>) -> Result<()> {
        let row = if table.is_totals() {
            Ok(Row::Skipped("holds totals"))
        } else {
            table.check_width().and_then(|()| read(table))
        };
        self.add(row, || table.line())
    }

    pub fn add(&mut self, row: Result<Row>, line: impl Fn() -> usize) -> Result<()> {
        self.lost_rows += usize::from(matches!(row, Err(_) | Ok(Row::Lost(_))));
        let last_id = self.last_id.take();
        match row {
            Err(fault) => self.skipped.count_unreadable(&fault, line),
            Ok(Row::Skipped(reason) | Row::Lost(reason)) => self.skipped.count(reason, line),
            Ok(Row::Job(row)) => self.add_job(row, line)?,
            Ok(Row::Step(job, memory_mib)) => {
                let last = last_id.as_ref().filter(|id| **id == job).map(|_| self.jobs.len() - 1);
                if let Some(place) = last.or_else(|| self.ids.get(&job).filter(|own| own.1 == 1).map(|own| own.0)) {
                    self.usage[place].add_step(memory_mib);
                }
                self.skipped.count("is a step of a job that has a row of its own", line);
                self.last_id = last_id;
            }
        }
        Ok(())
    }

    fn add_job(&mut self, row: JobRow, line: impl Fn() -> usize) -> Result<()> {
        let JobRow { job, submit, run, after, ended, used, assumed } = row;
        let (id, place) = (job.id.clone(), self.jobs.len());
        let mut submission = Submission { job, at: Time::default() + submit, run };
        let (first, uses) = self.ids.entry(id.clone()).or_insert((place, 0));
        // sacct ends an id that it cut short with `+`; the tasks of an array then look alike.
        if self.jobs.get(*first) == Some(&submission) && !id.ends_with('+') {
            self.skipped.count("repeats an earlier row", line);
            return Ok(());
        }
        *uses += 1;
        if *uses > 1 {
            submission.job.id = self.unused_id(&id);
            self.assumed.count("has an earlier job's id, so `~2`, `~3`... is added to it", &line);
        }
        assumed.into_iter().for_each(|assumption| self.assumed.count(assumption, &line));
        count_nodes(&mut self.nodes_asked, &submission.job)?;
        self.links.extend((!after.is_empty()).then_some(Link { job: place, after, delay: submit }));
        self.ends.extend(ended.map(|ended| Time::default() + ended.max(submit)));
        self.jobs.push(submission);
        self.usage.push(used);
        self.last_id = Some(id);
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

    pub fn finish(self, zone: &TimeZone) -> Result<Trace> {
        let Self { clock_start, jobs, mut usage, links, ends, skipped, lost_rows, assumed, ids, .. } = self;
        if let Some((rows, first)) = skipped.unreadable().filter(|(rows, _)| *rows >= jobs.len()) {
            bail!("{first} ({rows} of {} rows cannot be read)", jobs.len() + skipped.rows());
        }
        let dependencies = if ends.is_empty() {
            links.into_iter().map(|link| link.resolve(&jobs, |id| ids.get(id).copied())).collect::<Result<_>>()?
        } else {
            dependencies::infer(&jobs, &ends)
        };
        drop(ids);
        let mut workload = Workload { jobs, dependencies };
        dependencies::put_in_submit_order(&mut workload, &mut usage)?;
        let Workload { mut jobs, dependencies } = workload;
        let (Some(first), Some(last)) = (jobs.first(), jobs.last()) else {
            bail!("it holds no job to replay{}", skipped.iter().map(|tally| format!("; {tally}")).collect::<String>());
        };
        ensure!(
            last.at - first.at <= MAX_SPAN,
            "jobs {} and {} were submitted more than {MAX_SPAN_YEARS} years apart, which is the limit: are times in seconds?",
            excerpt(&first.job.id),
            excerpt(&last.job.id)
        );
        let dated = if first.at >= EARLIEST_DATE { Some(Duration::ZERO) } else { clock_start };
        let origin = dated.map_or_else(|| first_midnight(zone), |start| Time::default() + start);
        jobs.iter_mut().for_each(|job| job.at = origin + (job.at - Time::default()));
        jobs.shrink_to_fit();
        let (is_dated, is_inferred) = (dated.is_some(), !ends.is_empty());
        Ok(Trace { jobs, dependencies, usage, origin, is_dated, is_inferred, skipped, lost_rows, assumed })
    }
}

/// [`ORIGIN`] as the clocks of `zone` show it.
fn first_midnight(zone: &TimeZone) -> Time {
    let midnight = zone.to_timestamp(jiff::civil::date(2001, 10, 1).into());
    midnight.map_or(ORIGIN, |midnight| Time::from_millis(midnight.as_millisecond().unsigned_abs()))
}
