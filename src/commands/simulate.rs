//! `nodetide simulate`: a job history through the real daemon, on a simulated cloud.

use std::fs::{self, File};
use std::io::Read;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use nodetide_planner::Money;
use nodetide_sim::{Conditions, SpotMarket};

use super::plan::{Pool, print};
use crate::catalog;
use crate::replay::{Brief, Study, Target, record, report, text};
use crate::trace::{self, Assumptions};

const MAX_CAPS: usize = 32;

#[derive(clap::Args)]
pub struct Args {
    /// The job history: sacct output, a Nextflow trace, SWF or CSV, gzipped or not
    trace: PathBuf,
    /// The names of the fields, in their order, for a history without a header
    #[arg(long, value_name = "A,B,...", value_delimiter = ',')]
    columns: Vec<String>,
    #[command(flatten)]
    pool: Pool,
    /// Cap the price per hour; several, as in 10,20,40, are compared
    #[arg(long, value_name = "PRICE", value_delimiter = ',')]
    max_total_price: Vec<Money>,
    /// Search for the lowest caps that meet a target such as "95% within 10m"
    #[arg(long, value_name = "TARGET")]
    target: Option<Target>,
    /// How long a node takes from its create until it takes jobs
    #[arg(long, value_name = "DURATION", default_value = "90s", value_parser = humantime::parse_duration)]
    #[arg(help_heading = "Assumptions")]
    boot_time: Duration,
    /// Memory for each CPU of a job whose row gives none
    #[arg(long, value_name = "MIB", default_value_t = 1024, help_heading = "Assumptions")]
    memory_per_cpu: u32,
    /// The discount on load that you commit to pay for around the clock
    #[arg(long, value_name = "PERCENT", default_value = "30%", value_parser = share, help_heading = "Assumptions")]
    commitment_discount: f64,
    /// The discount on spot nodes, unless some of the sizes are spot already
    #[arg(long, value_name = "PERCENT", default_value = "60%", value_parser = share, help_heading = "Assumptions")]
    spot_discount: f64,
    /// The chance that a spot node is evicted within an hour
    #[arg(long, value_name = "PERCENT", default_value = "2%", value_parser = share, help_heading = "Assumptions")]
    spot_evictions: f64,
    /// The share of hours in which a spot size is sold out
    #[arg(long, value_name = "PERCENT", default_value = "5%", value_parser = share, help_heading = "Assumptions")]
    spot_sold_out: f64,
    /// Decides which spot nodes are evicted, and which sizes sell out
    #[arg(long, value_name = "N", default_value_t = 1, help_heading = "Assumptions")]
    seed: u64,
    /// Write a self-contained HTML page with charts
    #[arg(long, value_name = "FILE", help_heading = "Output")]
    report: Option<PathBuf>,
    /// Print the summary as JSON
    #[arg(long, help_heading = "Output")]
    json: bool,
    /// Write nodes.csv, jobs.csv and states.csv into this folder. Without --report, this implies --no-comparisons
    #[arg(long, value_name = "DIR", help_heading = "Output")]
    record: Option<PathBuf>,
    /// Save time: do not replay again for a node per job, smaller requests and spot
    #[arg(long, help_heading = "Output")]
    no_comparisons: bool,
}

/// The sign is required, since 0.5 might mean a half or half a percent.
fn share(text: &str) -> Result<f64, &'static str> {
    let percent = text.strip_suffix('%').and_then(|number| number.trim().parse::<f64>().ok());
    let percent = percent.filter(|percent| (0.0..100.0).contains(percent));
    percent.map(|percent| percent / 100.0).ok_or("write a percentage below 100 with its sign, such as 30%")
}

pub fn run(args: Args) -> Result<ExitCode> {
    let brief = args.brief()?;
    for folder in brief.caps.iter().filter_map(|(_, folder)| folder.as_ref()) {
        record::FILES.iter().try_for_each(|(name, header)| check_replaceable(&folder.join(name), header))?;
    }
    args.report.iter().try_for_each(|path| check_replaceable(path, report::FIRST_LINE))?;
    let assumptions = Assumptions {
        memory_mib_per_cpu: args.memory_per_cpu,
        sizes: &brief.settings.rules.sizes,
        time_zone: &brief.settings.spend.calendar.time_zone,
        columns: &args.columns,
    };
    let trace = trace::read(&args.trace, assumptions)?;
    let study = Study::run(brief, trace)?;
    print(|out| if args.json { text::write_json(out, &study) } else { text::write(out, &study) })?;
    if let Some(path) = &args.report {
        fs::write(path, report::render(&study)?).with_context(|| path.display().to_string())?;
    }
    if study.has_stalled() {
        eprintln!();
        bail!("the replay was cut off before the pool had settled");
    }
    Ok(ExitCode::SUCCESS)
}

impl Args {
    fn brief(&self) -> Result<Brief> {
        let settings = self.pool.settings()?;
        let boot_timeout = settings.rules.scaling.boot_timeout;
        ensure!(
            self.boot_time < boot_timeout,
            "no node would join: --boot-time must be less than boot_timeout, which is {}",
            humantime::format_duration(boot_timeout)
        );
        let spot = SpotMarket {
            evictions: self.spot_evictions,
            sold_out: self.spot_sold_out,
            seed: self.seed,
            ..SpotMarket::default()
        };
        Ok(Brief {
            trace_name: self.trace.file_name().unwrap_or_default().to_string_lossy().into_owned(),
            sizes_name: self.pool.file_name().unwrap_or_else(|| catalog::BUILT_IN_NAME.into()),
            caps: self.caps(settings.rules.limits.max_total_price)?,
            settings,
            conditions: Conditions { boot_time: self.boot_time, spot, wait_limit: None },
            memory_mib_per_cpu: self.memory_per_cpu,
            compares: !self.no_comparisons && (self.record.is_none() || self.report.is_some()),
            draws: self.report.is_some(),
            target: self.target,
            commitment_discount: self.commitment_discount,
            spot_discount: self.spot_discount,
        })
    }

    /// Each with the folder for its record.
    fn caps(&self, configured: Money) -> Result<Vec<(Money, Option<PathBuf>)>> {
        let given = &self.max_total_price;
        ensure!(given.len() <= MAX_CAPS, "--max-total-price takes at most {MAX_CAPS} values");
        let distinct = given.iter().enumerate().filter(|(place, cap)| !given[..*place].contains(cap));
        let own_folder = |cap: Money| (cap, self.record.as_ref().map(|all| all.join(format!("cap-{cap}"))));
        Ok(match &distinct.map(|(_, cap)| *cap).collect::<Vec<_>>()[..] {
            [] => vec![(configured, self.record.clone())],
            [cap] => vec![(*cap, self.record.clone())],
            caps => caps.iter().copied().map(own_folder).collect(),
        })
    }
}

/// An output replaces only an earlier output of its kind. Unlike a comparison of paths, this also spares inputs that
/// are reached through links or named in the config.
fn check_replaceable(path: &Path, first_line: &str) -> Result<()> {
    if !path.is_file() {
        return Ok(());
    }
    let mut start = Vec::new();
    File::open(path)
        .and_then(|file| file.take(first_line.len() as u64 + 1).read_to_end(&mut start))
        .with_context(|| path.display().to_string())?;
    ensure!(
        start.is_empty() || start.trim_ascii_end() == first_line.as_bytes(),
        "{} exists and was not written by `simulate`, so it is not overwritten: choose another name",
        path.display()
    );
    Ok(())
}
