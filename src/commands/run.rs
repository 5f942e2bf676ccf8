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
    /// In a dry run, write each job that ends to this new file, as a history for `nodetide simulate`
    #[arg(long, value_name = "FILE", requires = "dry_run")]
    trace: Option<PathBuf>,
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    return_large_blocks();
    let mut config = Config::load(args.config.as_deref())?;
    config.settings.dry_run = args.dry_run;
    service::block_on(service::run(config, args.trace.as_deref()))?;
    Ok(ExitCode::SUCCESS)
}

/// Once glibc has freed a large block it serves such blocks from its heap, where each listing of a long queue leaves
/// a hole. That took half as much memory again.
fn return_large_blocks() {
    #[cfg(target_env = "gnu")]
    // SAFETY: it only sets a parameter of the allocator, and no other thread exists yet.
    unsafe {
        libc::mallopt(libc::M_MMAP_THRESHOLD, 1 << 20);
    }
}
