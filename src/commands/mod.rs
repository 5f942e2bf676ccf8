//! The command line: a module per command.

mod catalog;
mod check;
mod completions;
mod demo;
mod health;
mod import;
mod job;
mod operate;
mod plan;
mod reach;
mod run;
mod simulate;
mod slurm_conf;
mod trial_launch;

use std::process::ExitCode;

/// Keeps a batch cluster's pool of cloud nodes as small as the queue allows, and never above its caps
#[derive(clap::Parser)]
#[command(name = "nodetide", version)]
pub enum Command {
    /// Run the daemon; with no config, the embedded cloud and queue on this machine
    Run(run::Args),
    /// Grow an embedded pool, run a few real jobs, shrink to nothing and print the bill
    Demo,
    /// Validate a config, and with --connect the clouds and the cluster
    Check(check::Args),
    /// Show what would be bought now, and why
    Plan(plan::Args),
    /// Replay a job history: what it would cost, how long jobs would wait, and what would cut the bill
    Simulate(simulate::Args),
    #[command(flatten)]
    Operate(operate::Command),
    /// Succeed if a daemon is running and making progress
    Health(reach::Reach),
    /// Submit and steer jobs of the embedded queue
    Job(job::Args),
    /// Write a catalog from a cloud's own lists of sizes and prices
    Catalog(catalog::Args),
    /// Write Slurm's placeholder and partition lines from the sizes
    SlurmConf(slurm_conf::Args),
    /// Write a config from another program's
    Import(import::Args),
    /// Write a shell's completion script
    Completions(completions::Args),
}

impl Command {
    pub fn run(self) -> anyhow::Result<ExitCode> {
        match self {
            Self::Run(args) => run::run(args),
            Self::Demo => demo::run(),
            Self::Check(args) => check::run(args),
            Self::Plan(args) => plan::run(args),
            Self::Simulate(args) => simulate::run(args),
            Self::Operate(command) => operate::run(command),
            Self::Health(reach) => health::run(reach),
            Self::Job(args) => job::run(args),
            Self::Catalog(args) => catalog::run(args),
            Self::SlurmConf(args) => slurm_conf::run(args),
            Self::Import(args) => import::run(args),
            Self::Completions(args) => completions::run(args),
        }
    }
}
