use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::io::{self, IsTerminal, Write};
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::pin::pin;
use std::time::Duration;
use std::{env, future};

use anyhow::{Context, Result, ensure};
use bytesize::{ByteSize, MIB};
use nodetide_local::{JobAction, JobId, JobSpec};
use tokio::signal::unix::{SignalKind, signal};

use super::{is_broken_pipe, show};
use crate::jobs::{Jobs, View};

#[derive(clap::Args)]
pub struct Args {
    /// The number of CPUs to reserve on each node
    #[arg(long, value_name = "N", default_value_t = 1)]
    cpus: u32,
    /// The memory to reserve on each node, such as 512MiB or 4GiB. The job may not use more. By default it reserves
    /// none, and uses what other jobs on its node leave free
    #[arg(long, value_name = "SIZE", value_parser = mebibytes)]
    memory: Option<u32>,
    /// The number of nodes to run on at the same time
    #[arg(long, value_name = "N", default_value_t = 1)]
    nodes: u32,
    /// The number of copies of the command to run on each node. They share the job's CPUs and memory there, and each
    /// is an MPI rank
    #[arg(long, value_name = "N", default_value_t = 1)]
    tasks_per_node: u32,
    /// Jobs with a larger priority start first
    #[arg(long, value_name = "N", default_value_t = 0, allow_negative_numbers = true)]
    priority: i64,
    /// Kill the job after it has run this long, such as 90s or 2h
    #[arg(long, value_name = "DURATION", value_parser = humantime::parse_duration)]
    time_limit: Option<Duration>,
    /// Run the command N times, with NODETIDE_ARRAY_INDEX set from 0 to N-1
    #[arg(long, value_name = "N", default_value_t = 1)]
    array: u32,
    /// Set an environment variable for the job. With only a name, pass on your own value. May be repeated
    #[arg(long, value_name = "NAME[=VALUE]")]
    env: Vec<OsString>,
    /// Give the job only PATH and the variables named by --env, instead of your whole environment
    #[arg(long)]
    clean_env: bool,
    /// The job's working folder. The default is the current folder
    #[arg(long, value_name = "FOLDER")]
    chdir: Option<PathBuf>,
    /// Wait for the job: show its output, send it your standard input, and exit with its exit code. Ctrl-C cancels
    /// the job
    #[arg(long)]
    wait: bool,
    /// The program and its arguments. They are not passed through a shell; for that, use `sh -c '...'`
    #[arg(required = true, trailing_var_arg = true)]
    command: Vec<OsString>,
}

pub async fn run(jobs: &Jobs, args: Args) -> Result<u8> {
    let spec = spec(&args)?;
    if !args.wait {
        writeln!(io::stdout(), "{}", jobs.submit(&spec).await?)?;
        return Ok(0);
    }
    let (mut interrupt, mut terminate) = (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?);
    let mut signalled = async || {
        tokio::select! {
            _ = interrupt.recv() => 130,
            _ = terminate.recv() => 143,
        }
    };
    // A first signal waits for the id, without which the job could not be cancelled.
    let mut submitting = pin!(jobs.submit(&spec));
    let (id, ending) = tokio::select! {
        id = &mut submitting => {
            let id = id?;
            tokio::select! {
                code = attend(jobs, id, spec.has_input) => match code {
                    Err(error) if is_broken_pipe(&error) => (Some(id), Err(error)),
                    code => return code,
                },
                code = signalled() => (Some(id), Ok(code)),
            }
        }
        code = signalled() => (None, Ok(code)),
    };
    let cancel = async {
        let id = if let Some(id) = id { id } else { submitting.await? };
        jobs.act(id, JobAction::Cancel).await
    };
    tokio::select! {
        cancelled = cancel => cancelled.and(ending),
        code = signalled() => Ok(code),
    }
}

async fn attend(jobs: &Jobs, id: JobId, has_input: bool) -> Result<u8> {
    if io::stderr().is_terminal() {
        eprintln!("nodetide: job {id}");
    }
    let feed_input = async {
        // The daemon cancels a job whose input breaks off, and `show` tells of that and of a daemon that has gone.
        if has_input {
            let _ = jobs.send_input(id, tokio::io::stdin()).await;
        }
        future::pending().await
    };
    tokio::select! {
        code = show(jobs, id, View::LogsAndResults) => code,
        never = feed_input => never,
    }
}

fn spec(args: &Args) -> Result<JobSpec> {
    let folder = args
        .chdir
        .as_ref()
        .map_or_else(env::current_dir, std::path::absolute)
        .context("cannot find the working folder")?;
    Ok(JobSpec {
        command: args.command.iter().map(|word| word.clone().into()).collect(),
        environment: environment(args)?.into_iter().map(|(name, value)| (name.into(), value.into())).collect(),
        folder: folder.into_os_string().into(),
        cpus: args.cpus,
        memory_mib: args.memory,
        nodes: args.nodes,
        tasks_per_node: args.tasks_per_node,
        priority: args.priority,
        time_limit: args.time_limit,
        count: args.array,
        has_input: args.wait && args.array == 1 && may_read_input(),
    })
}

fn environment(args: &Args) -> Result<BTreeMap<OsString, OsString>> {
    let mut variables: BTreeMap<_, _> = env::vars_os().filter(|(name, _)| !args.clean_env || name == "PATH").collect();
    for setting in &args.env {
        let mut parts = setting.as_bytes().splitn(2, |&byte| byte == b'=').map(OsStr::from_bytes);
        let name = parts.next().unwrap_or_default();
        ensure!(!name.is_empty(), "--env needs a name: write NAME=VALUE");
        let value = parts.next().map(OsStr::to_owned).or_else(|| env::var_os(name));
        variables.insert(
            name.to_owned(),
            value.with_context(|| format!("--env {name:?}: this variable is not set in your environment"))?,
        );
    }
    Ok(variables)
}

/// Reading a terminal from the background would stop this process.
fn may_read_input() -> bool {
    rustix::termios::tcgetpgrp(io::stdin()).ok().is_none_or(|foreground| foreground == rustix::process::getpgrp())
}

/// Rounded up, since it is a need.
fn mebibytes(text: &str) -> Result<u32> {
    let size = text.trim().parse::<ByteSize>().ok().filter(|_| text.contains(char::is_alphabetic));
    let size = size.context("write a size with its unit, such as 512MiB or 4GiB")?;
    size.as_u64().div_ceil(MIB).try_into().ok().context("this is more memory than a job can ask for")
}
