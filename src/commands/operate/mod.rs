//! Commands that look at a running daemon, and steer it.

mod orders;
mod status;
mod tables;
mod views;

use std::io::{self, BufWriter, Write};
use std::process::ExitCode;

use anyhow::Result;
use nodetide_planner::Name;
use nodetide_pool::Steer;
use serde::Serialize;

use super::reach::ReachAsAnyUser;
use crate::http::{Client, Days};
use crate::journal::Grouping;
use crate::service;
use crate::terminal::EscapedJson;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Show the state of a running daemon
    Status {
        /// List every node and waiting job, not only the first 20
        #[arg(long)]
        all: bool,
        #[command(flatten)]
        options: Options,
    },
    /// List the nodes, each with the reason why it lives
    Nodes(Options),
    /// List the waiting jobs with their reasons, and the running ones
    Jobs(Options),
    /// Show where the money went, in this period or between two dates
    Spend {
        /// List only these lines, which add up to the bill
        #[arg(long, value_name = "WHAT", ignore_case = true)]
        by: Option<Grouping>,
        #[command(flatten)]
        days: Days,
        /// Print CSV with every digit; without --by, it is by account
        #[arg(long, conflicts_with = "json")]
        csv: bool,
        #[command(flatten)]
        options: Options,
    },
    /// Print the finished jobs as a trace for `simulate`
    Trace {
        #[command(flatten)]
        days: Days,
        #[command(flatten)]
        reach: ReachAsAnyUser,
    },
    /// Show what has happened, oldest first
    Events {
        /// How many of the latest
        #[arg(long, short = 'n', value_name = "N", default_value_t = 50)]
        limit: u32,
        /// Go on with new events until the daemon stops
        #[arg(long, short)]
        follow: bool,
        #[command(flatten)]
        options: Options,
    },
    /// Say why a job waits or a node lives, and what would change that
    Explain {
        /// A job's id, a node's name or an instance's id
        id: String,
        #[command(flatten)]
        options: Options,
    },
    /// Hold, release, drain or destroy one node
    Node {
        #[command(subcommand)]
        order: orders::NodeOrder,
        #[command(flatten)]
        options: Options,
    },
    /// Keep nodes ready for a while, such as for a class or a deadline
    Warm {
        #[command(flatten)]
        order: orders::WarmOrder,
        #[command(flatten)]
        options: Options,
    },
    /// Buy nothing until `resume`; idle nodes still retire
    Pause(Options),
    /// End a pause or a `down`
    Resume(Options),
    /// Take off the brakes that failing nodes have put on buying, once their cause is mended
    Retry {
        /// Only this brake: a job's id, a size, a cloud, or the subject of its `breaker_open` alert
        subject: Option<Name>,
        /// Hold the next node that fails, so that you can log in to it; `node release` lets it go
        #[arg(long)]
        keep_failed: bool,
        #[command(flatten)]
        options: Options,
    },
    /// Drain and destroy every node that is not held, and buy nothing until `resume`
    Down {
        /// Destroy them now, killing their jobs
        #[arg(long)]
        force: bool,
        /// Return at once, without waiting for the pool to empty
        #[arg(long)]
        no_wait: bool,
        #[command(flatten)]
        options: Options,
    },
}

#[derive(clap::Args)]
pub struct Options {
    #[command(flatten)]
    reach: ReachAsAnyUser,
    /// Print JSON
    #[arg(long, global = true)]
    json: bool,
}

pub fn run(command: Command) -> Result<ExitCode> {
    service::block_on(async {
        match command {
            Command::Status { all, options } => options.open()?.status(all).await,
            Command::Nodes(options) => options.open()?.nodes().await,
            Command::Jobs(options) => options.open()?.jobs().await,
            Command::Spend { by, days, csv: true, options } => options.open()?.csv("spend", &days, by).await,
            Command::Spend { by, days, options, .. } => options.open()?.spend(&days, by).await,
            Command::Trace { days, reach } => Options { reach, json: false }.open()?.csv("trace", &days, None).await,
            Command::Events { limit, follow, options } => options.open()?.events(limit, follow).await,
            Command::Explain { id, options } => options.open()?.explain(&id).await,
            Command::Node { order, options } => options.open()?.order_node(order).await,
            Command::Warm { order, options } => options.open()?.warm(order).await,
            Command::Pause(options) => options.open()?.steer(Steer::Pause).await,
            Command::Resume(options) => options.open()?.steer(Steer::Resume).await,
            Command::Retry { subject, keep_failed, options } => {
                options.open()?.steer(Steer::Retry { subject, keep_failed }).await
            }
            Command::Down { force, no_wait, options } => options.open()?.down(force, !no_wait).await,
        }
    })?;
    Ok(ExitCode::SUCCESS)
}

impl Options {
    fn open(self) -> Result<Console> {
        Ok(Console { client: self.reach.client()?, json: self.json })
    }
}

struct Console {
    client: Client,
    json: bool,
}

type Out = BufWriter<io::StdoutLock<'static>>;

impl Console {
    /// As one line of JSON, or as `write` has it.
    fn show<T: Serialize>(&self, data: &T, write: impl Fn(&mut Out, &T) -> io::Result<()>) -> Result<()> {
        self.show_each([data], write)
    }

    fn show_each<'a, T: Serialize + 'a>(
        &self,
        items: impl IntoIterator<Item = &'a T>,
        write: impl Fn(&mut Out, &T) -> io::Result<()>,
    ) -> Result<()> {
        let mut out = BufWriter::with_capacity(64 << 10, io::stdout().lock());
        for item in items {
            if self.json { write_json(&mut out, item)? } else { write(&mut out, item)? }
        }
        Ok(out.flush()?)
    }
}

fn write_json(out: &mut Out, data: &impl Serialize) -> io::Result<()> {
    serde_json::to_writer(EscapedJson(&mut *out), data)?;
    writeln!(out)
}
