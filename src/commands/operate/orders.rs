//! `node`, `pause`, `resume` and `down`.

use std::io::{self, IsTerminal, Write};
use std::time::Duration;

use anyhow::{Result, bail, ensure};
use nodetide_actors::Steer;
use nodetide_planner::{Money, Name, Order, counted};
use serde::Serialize;

use super::Console;
use crate::http::NodeRow;
use crate::table::printable;

const PROGRESS_GAP: Duration = Duration::from_millis(250);

#[derive(clap::Subcommand)]
pub enum NodeOrder {
    /// Keep it, whatever the queue, the budget or `down` say
    Hold { node: Name },
    /// Take back a hold or a drain
    Release { node: Name },
    /// Let no new job on it, and destroy it once it is empty
    Drain {
        node: Name,
        /// Have the scheduler evict its jobs, if it can
        #[arg(long)]
        force: bool,
    },
    /// Destroy it; if it has jobs, ask first
    Destroy {
        node: Name,
        /// Do not ask, and kill whatever runs there
        #[arg(long)]
        force: bool,
    },
}

/// Of a `down`.
#[derive(PartialEq, Serialize)]
struct Progress {
    nodes: u32,
    held: u32,
    jobs: u32,
    price: Money,
}

impl Console {
    pub async fn steer(&self, steer: Steer) -> Result<()> {
        self.show(&self.client.steer(&steer).await?, |out, outcome| writeln!(out, "{}", printable(&outcome.message)))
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
            let status = self.client.status().await?;
            ensure!(status.mode == "down", "someone has ended the `down`");
            let progress = Progress::of(&self.client.nodes(u32::MAX).await?.items);
            // A cloud that is not heard may have instances that the daemon does not know.
            let mut clouds = status.sources.iter().filter(|source| source.name.starts_with("cloud:"));
            let is_known = status.phase == "running" && clouds.all(|cloud| cloud.age_s.is_some() && !cloud.stale);
            if shown.as_ref() != Some(&progress) && (progress.nodes > 0 || is_known) {
                self.show(&progress, |out, progress| progress.write(out))?;
            }
            match progress {
                Progress { nodes: 0, .. } if is_known => return Ok(()),
                Progress { nodes: 1.., held, price, .. } if held == progress.nodes => {
                    bail!("{} still held, at {price} an hour: `nodetide nodes` lists them", counted(held, "node"))
                }
                _ => shown = (progress.nodes > 0).then_some(progress),
            }
            tokio::time::sleep(PROGRESS_GAP).await;
        }
    }
}

impl Progress {
    fn of(nodes: &[NodeRow]) -> Self {
        let is_held = |node: &&NodeRow| node.order == Some(Order::Hold) || node.cause["kind"] == "held";
        Self {
            nodes: nodes.len() as u32,
            held: nodes.iter().filter(is_held).count() as u32,
            jobs: nodes.iter().map(|node| node.jobs).sum(),
            price: nodes.iter().map(|node| node.price).sum(),
        }
    }

    fn write(&self, out: &mut impl Write) -> io::Result<()> {
        if self.nodes == 0 {
            return writeln!(out, "the pool is empty");
        }
        let (nodes, jobs) = (counted(self.nodes, "node"), counted(self.jobs, "job"));
        writeln!(out, "{nodes} left at {} an hour, with {jobs} running", self.price)
    }
}
