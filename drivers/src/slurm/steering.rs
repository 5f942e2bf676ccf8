//! Opening, draining and removing nodes. Each step reads the nodes afresh, because a person may just have acted.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::time::Duration;

use futures_util::future::try_join;
use nodetide_actors::{ClusterNodeState, DriverResult, Opening};
use nodetide_planner::{Money, Name};
use rustc_hash::{FxHashMap, FxHashSet};
use tokio::time::{Instant, sleep};

use super::epoch_seconds;
use super::node::{Node, OUR_MARK};
use super::reader::Reader;
use super::rows::Row;
use super::site::Reservations;

/// The controller saves its state at most this long after a change.
const SAVE_DELAY: Duration = Duration::from_secs(7);
/// How long a requeued job's surviving nodes get to clean up. After that it serves Slurm's own delay.
pub const CLEAN_UP_WAIT: Duration = Duration::from_secs(45);
/// Keeps one argument well below the kernel's limit.
const NAMES_PER_COMMAND: usize = 1500;

#[derive(Default)]
pub struct Steering {
    /// Of the nodes that we opened. Newer Slurms forget a weight when they are reconfigured.
    weights: RefCell<FxHashMap<Name, u32>>,
}

impl Steering {
    pub async fn open(&self, reader: &Reader, openings: &[Opening]) -> DriverResult<()> {
        let nodes = self.weigh(reader, openings).await?;
        let asked = among(&nodes, openings.iter().map(|opening| &opening.name));
        let closed = |with_work| {
            names_of(&asked, |node| node.state() == ClusterNodeState::Drained && node.shows_work() == with_work)
        };
        // `undrain` and `resume` make a node register again first, which costs its job a round of the scheduler.
        change(reader, "update", &closed(false), &["state=idle"]).await?;
        reader.expect_silence(&closed(true));
        change(reader, "update", &closed(true), &["state=undrain"]).await
    }

    /// Returns every node, as it was just before. Any change of a node wakes the scheduler, which its arrival does not.
    pub async fn weigh(&self, reader: &Reader, openings: &[Opening]) -> DriverResult<Vec<Node>> {
        let nodes = reader.slurm_nodes().await?;
        self.weights.borrow_mut().extend(openings.iter().map(|opening| (opening.name.clone(), weight(opening.price))));
        let mut by_weight: BTreeMap<u32, Vec<&Name>> = BTreeMap::new();
        for node in &nodes {
            if let Some(&weight) = self.weights.borrow().get(&node.name).filter(|&&weight| weight != node.weight) {
                by_weight.entry(weight).or_default().push(&node.name);
            }
        }
        for (weight, names) in by_weight {
            change(reader, "update", &names, &[&format!("weight={weight}")]).await?;
        }
        Ok(nodes)
    }

    pub async fn drain(&self, reader: &Reader, names: &[Name]) -> DriverResult<()> {
        let nodes = reader.slurm_nodes().await?;
        // A new reason would wipe out a person's, or the fault's.
        let unmarked = names_of(&among(&nodes, names), |node| {
            !matches!(node.state(), ClusterNodeState::Held | ClusterNodeState::Faulty)
        });
        change(reader, "update", &unmarked, &["state=drain", &format!("reason={OUR_MARK} retiring")]).await
    }

    /// Slurm deletes nodes that hold suspended jobs or that jobs and reservations name, with results from a stranded
    /// job to a dead controller. So all that is looked at first.
    pub async fn release(&self, reader: &Reader, names: &[Name]) -> DriverResult<Vec<Name>> {
        let mut nodes = reader.slurm_nodes().await?;
        let unsaved = until_drains_are_saved(&among(&nodes, names));
        if !unsaved.is_zero() {
            sleep(unsaved).await;
            nodes = reader.slurm_nodes().await?;
        }
        let (jobs, reservations) =
            try_join(reader.tools.squeue(&reader.format.columns), reader.tools.show(&["reservations"])).await?;
        let mut wanted = Reservations::parse(&reservations).nodes;
        wanted
            .extend(reader.format.rows(&jobs)?.iter().flat_map(|row| row.nodes().into_iter().chain(row.named_nodes())));
        let may_go = |node: &Node| {
            node.is_closed()
                && node.state() != ClusterNodeState::Held
                && !node.shows_work()
                && !wanted.contains(&node.name)
        };
        let asked = among(&nodes, names);
        let mut kept: FxHashSet<_> = names_of(&asked, |node| !may_go(node)).into_iter().collect();
        change(reader, "delete", &names_of(&asked, |node| may_go(node) && node.is_dynamic()), &[]).await?;
        Ok(names.iter().filter(|name| !kept.remove(name)).cloned().collect())
    }

    /// Whatever the daemon believes, a job may be there: a killed controller can bring a deleted node back.
    pub async fn forget(&self, reader: &Reader, names: &[Name]) -> DriverResult<()> {
        self.weights.borrow_mut().retain(|name, _| !names.contains(name));
        let nodes = reader.slurm_nodes().await?;
        let asked = among(&nodes, names);
        let dead = names_of(&asked, Node::is_dynamic);
        if dead.is_empty() {
            return Ok(());
        }
        let output = reader.tools.squeue(&reader.format.columns).await?;
        let is_hit = |row: &Row| row.nodes().iter().any(|node| dead.contains(&node));
        let hit: Vec<Name> = reader.format.rows(&output)?.into_iter().filter(is_hit).map(|row| row.id.into()).collect();
        change(reader, "update", &dead, &["state=down", &format!("reason={OUR_MARK} its instance is gone")]).await?;
        let hurried = hurry(reader, &hit).await;
        change(reader, "delete", &dead, &[]).await.and(hurried)
    }
}

/// Slurm fills light nodes first. The cluster's own weigh 1 by default, and so come before any that cost money.
fn weight(price: Money) -> u32 {
    2 + (price.billionths() / 100_000).min(1_000_000_000) as u32
}

/// A controller that is killed before it has saved a drain brings the node back open, and may start a job on an
/// instance that is being destroyed.
fn until_drains_are_saved(nodes: &[&Node]) -> Duration {
    let newest = nodes.iter().filter(|node| node.has_our_drain()).filter_map(|node| node.reason_since).max();
    newest.map_or(Duration::ZERO, |since| {
        SAVE_DELAY.saturating_sub(Duration::from_secs(epoch_seconds().saturating_sub(since)))
    })
}

/// Slurm makes a requeued job wait two minutes from when its last node has cleaned up. This lifts that.
async fn hurry(reader: &Reader, ids: &[Name]) -> DriverResult<()> {
    let deadline = Instant::now() + CLEAN_UP_WAIT;
    let mut left: FxHashSet<&str> = ids.iter().map(Name::as_str).collect();
    while !left.is_empty() && Instant::now() < deadline {
        // Also puts a second between the old run and the new, by which its nodes tell their credentials apart.
        sleep(Duration::from_secs(1)).await;
        let output = reader.tools.squeue(&reader.format.columns).await?;
        let rows = reader.format.rows(&output)?;
        let rows: Vec<_> = rows.iter().filter(|row| left.contains(row.id)).collect();
        // By name, since an array task's own id can stand for the whole array.
        let ready: Vec<_> = rows.iter().filter(|row| row.is_waiting()).map(|row| row.name()).collect();
        if !ready.is_empty() {
            reader.tools.change(&["update", &format!("jobid={}", ready.join(",")), "starttime=now"]).await?;
        }
        left.retain(|id| rows.iter().any(|row| row.id == *id && row.is_completing()));
    }
    Ok(())
}

fn among<'a, 'n>(nodes: &'a [Node], names: impl IntoIterator<Item = &'n Name>) -> Vec<&'a Node> {
    let names: FxHashSet<_> = names.into_iter().collect();
    nodes.iter().filter(|node| names.contains(&node.name)).collect()
}

fn names_of<'a>(nodes: &[&'a Node], is_wanted: impl Fn(&Node) -> bool) -> Vec<&'a Name> {
    nodes.iter().filter(|node| is_wanted(node)).map(|node| &node.name).collect()
}

async fn change(reader: &Reader, verb: &str, names: &[&Name], settings: &[&str]) -> DriverResult<()> {
    for names in names.chunks(NAMES_PER_COMMAND) {
        let list = format!("nodename={}", names.iter().map(|name| name.as_str()).collect::<Vec<_>>().join(","));
        reader.tools.change(&[&[verb, &list], settings].concat()).await?;
    }
    Ok(())
}
