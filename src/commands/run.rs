use std::path::PathBuf;
use std::process::ExitCode;

use crate::service;
use crate::settings::Config;

#[derive(clap::Args)]
pub struct Args {
    /// The config; without one, the embedded cloud and queue
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    /// Log what would be done, and change nothing
    #[arg(long)]
    dry_run: bool,
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let mut config = Config::load(args.config.as_deref())?;
    config.settings.dry_run = args.dry_run;
    service::block_on(service::run(config))?;
    Ok(ExitCode::SUCCESS)
}
