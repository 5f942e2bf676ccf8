use std::path::PathBuf;
use std::process::ExitCode;

use crate::http::Client;
use crate::service;

#[derive(clap::Args)]
pub struct Args {
    /// The daemon's config; without one, the default state folder
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    service::block_on(async { Client::for_config(args.config.as_deref())?.fetch("/healthz").await })?;
    Ok(ExitCode::SUCCESS)
}
