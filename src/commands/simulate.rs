//! `nodetide simulate`: a job history through the real actors, once for each cap.

use std::io::{self, Write};
use std::num::NonZero;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::thread;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use indicatif::{ProgressBar, ProgressStyle};
use nodetide_actors::Settings;
use nodetide_planner::Money;
use nodetide_sim as sim;
use serde::Serialize;

use super::plan::{Pool, print};
use crate::replay::{Summary, Timeline, record, report, text};
use crate::terminal::EscapedJson;
use crate::trace::{self, Assumptions, Tallies, Trace};

const MAX_CAPS: usize = 32;

#[derive(clap::Args)]
pub struct Args {
    /// The job history: CSV, SWF or sacct output, gzipped or not
    trace: PathBuf,
    #[command(flatten)]
    pool: Pool,
    /// Cap the price per hour; several, as in 10,20,40, are compared
    #[arg(long, value_name = "PRICE", value_delimiter = ',')]
    max_total_price: Vec<Money>,
    /// How long a node takes from its create until it takes jobs
    #[arg(long, value_name = "DURATION", default_value = "90s", value_parser = humantime::parse_duration)]
    boot_time: Duration,
    /// Memory for each CPU of a job whose row gives none
    #[arg(long, value_name = "MIB", default_value_t = 1024)]
    memory_per_cpu: u32,
    /// Write nodes.csv, jobs.csv and states.csv into this folder
    #[arg(long, value_name = "DIR")]
    record: Option<PathBuf>,
    /// Write a self-contained HTML page with charts
    #[arg(long, value_name = "FILE")]
    report: Option<PathBuf>,
    /// Print the summary as JSON
    #[arg(long)]
    json: bool,
}

struct Outcome {
    summary: Summary,
    timeline: Option<Timeline>,
}

#[derive(Serialize)]
struct Json<'a> {
    /// Of the first cap given.
    #[serde(flatten)]
    summary: &'a Summary,
    skipped: &'a Tallies,
    assumed: &'a Tallies,
    #[serde(skip_serializing_if = "Option::is_none")]
    by_cap: Option<&'a [&'a Summary]>,
}

pub fn run(args: Args) -> Result<ExitCode> {
    let settings = args.pool.settings()?;
    let boot_timeout = settings.rules.scaling.boot_timeout;
    ensure!(
        args.boot_time < boot_timeout,
        "no node would join: --boot-time must be less than boot_timeout, which is {}",
        humantime::format_duration(boot_timeout)
    );
    let caps = args.caps(&settings)?;
    let assumptions = Assumptions { memory_mib_per_cpu: args.memory_per_cpu, sizes: &settings.rules.sizes };
    let trace = trace::read(&args.trace, assumptions)?;
    let outcomes = args.replay_all(&settings, &caps, &trace)?;
    let summaries: Vec<&Summary> = outcomes.iter().map(|outcome| &outcome.summary).collect();
    print(|out| if args.json { write_json(out, &summaries, &trace) } else { text::write(out, &summaries, &trace) })?;
    if let Some(path) = &args.report {
        write_report(path, &args.trace, &outcomes, &trace).with_context(|| path.display().to_string())?;
    }
    if summaries.iter().any(|summary| summary.stalled) {
        eprintln!();
        bail!("the replay was cut off before the pool had settled");
    }
    Ok(ExitCode::SUCCESS)
}

impl Args {
    fn caps(&self, settings: &Settings) -> Result<Vec<Money>> {
        let given = &self.max_total_price;
        ensure!(given.len() <= MAX_CAPS, "--max-total-price takes at most {MAX_CAPS} values");
        let distinct = given.iter().enumerate().filter(|(place, cap)| !given[..*place].contains(cap));
        Ok(if given.is_empty() {
            vec![settings.rules.limits.max_total_price]
        } else {
            distinct.map(|(_, cap)| *cap).collect()
        })
    }

    fn replay_all(&self, settings: &Settings, caps: &[Money], trace: &Trace) -> Result<Vec<Outcome>> {
        let style = ProgressStyle::with_template("{wide_bar} {human_pos}/{human_len} jobs, {eta} left")?;
        let bar = ProgressBar::new((trace.jobs.len() * caps.len()) as u64).with_style(style);
        let replay_under = |cap: Money| {
            let mut settings = settings.clone();
            settings.rules.limits.max_total_price = cap;
            let own_folder = |all: &PathBuf| if caps.len() > 1 { all.join(format!("cap-{cap}")) } else { all.clone() };
            self.replay(&settings, trace, self.record.as_ref().map(own_folder), &bar)
        };
        let mut outcomes = Vec::new();
        for caps in caps.chunks(thread::available_parallelism().map_or(1, NonZero::get)) {
            thread::scope(|scope| {
                let threads: Vec<_> = caps.iter().map(|cap| scope.spawn(|| replay_under(*cap))).collect();
                outcomes.extend(threads.into_iter().map(|thread| thread.join().ok().context("the replay crashed")?));
            });
        }
        bar.finish_and_clear();
        outcomes.into_iter().collect()
    }

    fn replay(
        &self,
        settings: &Settings,
        trace: &Trace,
        record: Option<PathBuf>,
        bar: &ProgressBar,
    ) -> Result<Outcome> {
        let mut shown = 0;
        let replay = sim::replay(settings, self.boot_time, trace.workload(), |finished| {
            if finished > shown {
                bar.inc((finished - shown) as u64);
                shown = finished;
            }
        })?;
        if let Some(folder) = record {
            record::write(&folder, &replay.history)?;
        }
        let timeline = self.report.is_some().then(|| Timeline::of(&replay));
        Ok(Outcome { summary: Summary::of(&replay, &settings.rules), timeline })
    }
}

fn write_json(out: &mut impl Write, summaries: &[&Summary], trace: &Trace) -> io::Result<()> {
    let by_cap = (summaries.len() > 1).then_some(summaries);
    let json = Json { summary: summaries[0], skipped: &trace.skipped, assumed: &trace.assumed, by_cap };
    serde_json::to_writer_pretty(EscapedJson(&mut *out), &json)?;
    writeln!(out)
}

fn write_report(path: &Path, trace_path: &Path, outcomes: &[Outcome], trace: &Trace) -> Result<()> {
    let name = trace_path.file_name().unwrap_or_default().to_string_lossy();
    let replays: Vec<_> = outcomes.iter().filter_map(|own| Some((&own.summary, own.timeline.as_ref()?))).collect();
    Ok(std::fs::write(path, report::render(&name, &replays, trace)?)?)
}
