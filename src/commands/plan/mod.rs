//! `nodetide plan`: what would be bought now, and why.

mod output;
mod pool;

use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::Arc;

use anyhow::Result;
use nodetide_planner::{Limits, Money, Queue, Quote};
use nodetide_pool::quote_within_budgets;

pub(super) use output::print;
pub(super) use pool::Pool;

use crate::{catalog, service, trace};
use nodetide_actors::Clock;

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
    let cap = |limits: &mut Limits| limits.max_total_price = args.max_total_price.unwrap_or(limits.max_total_price);
    let show = |quote: &Quote| {
        print(|out| if args.json { output::write_json(out, quote) } else { output::write_text(out, quote) })
    };
    if let Some(path) = &args.jobs {
        if args.pool.file_name().is_none() {
            eprintln!("Sizes and prices are from {}.", catalog::BUILT_IN_NAME);
        }
        let (mut settings, now) = (args.pool.settings()?, Clock::system().now());
        settings.rules = settings.rules_at(now);
        cap(&mut settings.rules.limits);
        let queue = Arc::new(Queue { waiting: trace::read_jobs(path)?, running: Vec::new() });
        show(&quote_within_budgets(settings, queue, now))?;
    } else {
        let mut config = args.pool.config()?;
        cap(&mut config.settings.rules.limits);
        show(&service::block_on(service::look(config))?.quote)?;
    }
    Ok(ExitCode::SUCCESS)
}
