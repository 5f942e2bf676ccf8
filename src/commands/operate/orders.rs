//! `node`, `warm`, `pause`, `resume` and `down`.

use std::io::{self, IsTerminal, Write};
use std::time::{Duration, Instant};

use anyhow::{Result, bail, ensure};
use nodetide_planner::{Money, Name, Warm, counted};
use nodetide_pool::Steer;
use serde::Serialize;

use super::Console;
use crate::http::{NodeRow, Status};
use crate::table::printable;

const PROGRESS_GAP: Duration = Duration::from_millis(250);
/// A large pool is costly to list, and `down` may wait for hours.
const REST_PER_LOOK: u32 = 20;

#[derive(clap::Subcommand)]
pub enum NodeOrder {
    /// Keep it, whatever the queue, the budget or `down` say
    Hold {
        /// Its name, as `nodes` lists it
        node: Name,
    },
    /// Take back a hold or a drain
    Release {
        /// Its name, as `nodes` lists it
        node: Name,
    },
    /// Let no new job on it, and destroy it once it is empty
    Drain {
        /// Its name, as `nodes` lists it
        node: Name,
        /// Have the scheduler evict its jobs, if it can
        #[arg(long)]
        force: bool,
    },
    /// Destroy it; if it has jobs, ask first
    Destroy {
        /// Its name, as `nodes` lists it
        node: Name,
        /// Do not ask, and kill whatever runs there
        #[arg(long)]
        force: bool,
    },
}

#[derive(clap::Args)]
pub struct WarmOrder {
    /// The fewest nodes to have, busy ones included; 0 ends an earlier order
    #[arg(long, value_name = "N")]
    count: u32,
    /// For how long, such as 90m or 2h
    #[arg(long = "for", value_name = "DURATION", value_parser = humantime::parse_duration)]
    time: Option<Duration>,
    /// Only nodes of this size count [default: the cheapest is bought]
    #[arg(long)]
    size: Option<Name>,
    /// Only nodes of this partition count
    #[arg(long)]
    partition: Option<Name>,
}

/// Of a `down`.
#[derive(PartialEq, Serialize)]
struct Progress {
    nodes: u32,
    held: u32,
    jobs: u32,
    price: Money,
    /// These clouds may have instances that the daemon does not know.
    unheard: Vec<String>,
}

impl Console {
    pub async fn steer(&self, steer: Steer) -> Result<()> {
        self.show(&self.client.steer(&steer).await?, |out, outcome| writeln!(out, "{}", printable(&outcome.message)))
    }

    pub async fn warm(&self, WarmOrder { count, time, size, partition }: WarmOrder) -> Result<()> {
        ensure!(count == 0 || time.is_some(), "say how long to keep them, such as --for 2h");
        self.steer(Steer::Warm(Warm { count, size, partition }, time.unwrap_or_default())).await
    }

    pub async fn order_node(&self, order: NodeOrder) -> Result<()> {
        let steer = match order {
            NodeOrder::Hold { node } => Steer::Hold(node),
            NodeOrder::Release { node } => Steer::Release(node),
            NodeOrder::Drain { node, force } => Steer::Drain { node, force },
            NodeOrder::Destroy { node, force } => Steer::Destroy { force: force || self.may_kill(&node).await?, node },
        };
        self.steer(steer).await
    }

    /// Without a person's yes, the daemon itself refuses to kill a job.
    async fn may_kill(&self, name: &str) -> Result<bool> {
        if !io::stdin().is_terminal() {
            return Ok(false);
        }
        let nodes = self.client.nodes(u32::MAX).await?.items;
        let Some(node) = nodes.iter().find(|node| node.name == name && node.jobs > 0) else { return Ok(false) };
        eprint!("Destroy {} and kill its {}? [y/N] ", printable(name), counted(node.jobs, "job"));
        let mut answer = String::new();
        io::stdin().read_line(&mut answer)?;
        ensure!(matches!(answer.trim().to_lowercase().as_str(), "y" | "yes"), "nothing was done");
        Ok(true)
    }

    pub async fn down(&self, force: bool, waits: bool) -> Result<()> {
        self.steer(Steer::Down { force }).await?;
        if waits { self.await_empty_pool().await } else { Ok(()) }
    }

    async fn await_empty_pool(&self) -> Result<()> {
        let mut shown = None;
        loop {
            let began = Instant::now();
            let status = self.client.status().await?;
            ensure!(status.mode == "down", "someone has ended the `down`");
            let progress = Progress::of(&status, &self.client.nodes(u32::MAX).await?.items);
            let rest = PROGRESS_GAP.max(began.elapsed() * REST_PER_LOOK);
            if shown.as_ref() != Some(&progress) {
                self.show(&progress, |out, progress| progress.write(out))?;
            }
            match progress {
                Progress { nodes: 0, ref unheard, .. } if unheard.is_empty() => return Ok(()),
                Progress { nodes: 1.., held, price, .. } if held == progress.nodes => {
                    bail!("{} still held, at {price} an hour: `nodetide nodes` lists them", counted(held, "node"))
                }
                _ => shown = Some(progress),
            }
            tokio::time::sleep(rest).await;
        }
    }
}

impl Progress {
    fn of(status: &Status, nodes: &[NodeRow]) -> Self {
        let clouds = status.sources.iter().filter(|source| source.name.starts_with("cloud:"));
        let unheard = clouds.filter(|cloud| status.phase != "running" || cloud.age_s.is_none() || cloud.stale);
        Self {
            nodes: nodes.len() as u32,
            held: nodes.iter().filter(|node| node.is_held()).count() as u32,
            jobs: nodes.iter().map(|node| node.jobs).sum(),
            price: nodes.iter().map(|node| node.price).sum(),
            unheard: unheard.map(|cloud| cloud.name.clone()).collect(),
        }
    }

    fn write(&self, out: &mut impl Write) -> io::Result<()> {
        let (nodes, jobs) = (counted(self.nodes, "node"), counted(self.jobs, "job"));
        if self.nodes > 0 {
            writeln!(out, "{nodes} left at {} an hour, with {jobs} running", self.price)?;
        } else if self.unheard.is_empty() {
            writeln!(out, "the pool is empty")?;
        }
        self.unheard.iter().try_for_each(|cloud| writeln!(out, "waiting to hear from {}", printable(cloud)))
    }
}
