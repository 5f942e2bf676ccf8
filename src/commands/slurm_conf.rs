//! `nodetide slurm-conf`

use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use nodetide_drivers::clusters::slurm::{ConfOptions, slurm_conf};

use crate::settings::Config;

#[derive(clap::Args)]
pub struct Args {
    /// The config whose sizes and caps to declare
    #[arg(long, value_name = "FILE")]
    config: PathBuf,
    /// The partition of nodetide's nodes, if the config has no [[partition]]; spot nodes get NAME-spot
    #[arg(long, value_name = "NAME", default_value = "cloud")]
    partition: String,
    /// Make it, or the config's first, the partition of jobs that name none
    #[arg(long)]
    default: bool,
    /// The most nodes that one job may ask for, where the caps allow more
    #[arg(long, value_name = "NODES", default_value_t = 64, value_parser = clap::value_parser!(u32).range(1..))]
    widest_job: u32,
    /// Room to leave in MaxNodeCount for the cluster's own nodes
    #[arg(long, value_name = "NODES", default_value_t = 1024)]
    other_nodes: u32,
    /// Another of Slurm's settings for these partitions, such as DefMemPerCPU=1900; may be repeated
    #[arg(long, value_name = "KEY=VALUE")]
    set: Vec<String>,
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let Args { config, partition, default, widest_job, other_nodes, set } = args;
    let rules = Config::load(Some(&config))?.settings.rules_at_most();
    let options = ConfOptions { partition, is_default: default, widest_job, other_nodes, partition_settings: set };
    let lines = slurm_conf(&rules, &options)?;
    io::stdout().write_all(lines.as_bytes())?;
    Ok(ExitCode::SUCCESS)
}
