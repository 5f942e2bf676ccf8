//! `nodetide plan`: what would be bought now, and why.

mod output;
mod pool;

use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::Arc;

use anyhow::Result;
use nodetide_planner::{Money, Queue, quote};

pub(super) use output::print;
pub(super) use pool::Pool;

use crate::trace;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    pool: Pool,
    /// Cap the price per hour
    #[arg(long, value_name = "PRICE")]
    max_total_price: Option<Money>,
    /// Plan for this table of jobs on an empty pool, instead of looking at the cluster
    #[arg(long, value_name = "FILE", required_unless_present = "config")]
    jobs: Option<PathBuf>,
    /// Print every node with its jobs, as JSON
    #[arg(long)]
    json: bool,
}

pub fn run(args: Args) -> Result<ExitCode> {
    let mut rules = args.pool.settings()?.rules;
    rules.limits.max_total_price = args.max_total_price.unwrap_or(rules.limits.max_total_price);
    let quote = match &args.jobs {
        Some(path) => quote(rules, Arc::new(Queue { waiting: trace::read_jobs(path)?, running: Vec::new() })),
        None => anyhow::bail!("give --jobs"),
    };
    print(|out| if args.json { output::write_json(out, &quote) } else { output::write_text(out, &quote) })?;
    Ok(ExitCode::SUCCESS)
}
