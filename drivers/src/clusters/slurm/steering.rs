//! Opening, draining and removing nodes. Each step reads the nodes afresh, because a person may just have acted.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::time::Duration;

use futures_util::future::try_join;
use nodetide_planner::{Money, Name, counted};
use nodetide_pool::{ClusterNodeState, DriverError, DriverResult, Opening};
use rustc_hash::{FxHashMap, FxHashSet};
use tokio::time::{Instant, sleep};

use super::epoch_seconds;
use super::node::{Node, OUR_MARK};
use super::reader::Reader;
use super::request::Request;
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
        let rows = reader.format.rows(&jobs)?;
        let mut wanted = Reservations::parse(&reservations).nodes;
        wanted.extend(rows.iter().flat_map(|row| row.nodes().iter().chain(row.named_nodes())).cloned());
        let (free, kept): (Vec<_>, Vec<_>) = among(&nodes, names).into_iter().partition(|node| {
            let is_closed = node.is_closed() && node.state() != ClusterNodeState::Held;
            is_closed && !node.shows_work() && !wanted.contains(&node.name)
        });
        // The instance need not wait for a record that cannot go yet: `forget` sees to that.
        delete(reader, &free, &rows).await?;
        let kept: FxHashSet<_> = kept.iter().map(|node| &node.name).collect();
        Ok(names.iter().filter(|name| !kept.contains(name)).cloned().collect())
    }

    /// Whatever the daemon believes, a job may be there: a killed controller can bring a deleted node back.
    pub async fn forget(&self, reader: &Reader, names: &[Name]) -> DriverResult<()> {
        for name in names {
            self.weights.borrow_mut().remove(name);
        }
        let nodes = reader.slurm_nodes().await?;
        let dead: Vec<_> = among(&nodes, names).into_iter().filter(|node| node.is_dynamic()).collect();
        if dead.is_empty() {
            return Ok(());
        }
        let dead_names = names_of(&dead, |_| true);
        let before = reader.tools.squeue(&reader.format.columns).await?;
        let lost: FxHashSet<&Name> = dead_names.iter().copied().collect();
        let is_hit = |row: &&Row| row.nodes().iter().any(|node| lost.contains(node));
        let hit = reader.format.rows(&before)?.iter().filter(is_hit).map(|row| row.id).collect();
        // Down requeues its jobs, but a late answer from the node would undo it. The drain stays.
        for state in ["state=drain", "state=down"] {
            change(reader, "update", &dead_names, &[state, &format!("reason={OUR_MARK} its instance is gone")]).await?;
        }
        hurry(reader, hit).await?;
        let after = reader.tools.squeue(&reader.format.columns).await?;
        match delete(reader, &dead, &reader.format.rows(&after)?).await? {
            0 => Ok(()),
            left => Err(DriverError::new(format!(
                "Slurm must keep {} until a job of several nodes has cleaned up",
                counted(left, "node")
            ))),
        }
    }
}

/// Deletes what can safely be, and says how many dynamic nodes could not.
///
/// The controller of Slurm 22.05 crashes if a job finishes cleaning up after its first node was deleted. Such a job
/// lists only the nodes that it has yet to leave, so any that was up when it started may be one of the others.
async fn delete(reader: &Reader, nodes: &[&Node], rows: &[Row<'_>]) -> DriverResult<usize> {
    let is_half_gone = |row: &&Row| {
        row.is_completing()
            && Request::parse(row.request).is_none_or(|request| request.total("node") > row.nodes().len() as u64)
    };
    let latest = rows.iter().filter(is_half_gone).map(|row| row.started.unwrap_or(u64::MAX)).max();
    let may_be_needed = |node: &Node| latest.is_some_and(|started| node.up_since <= started);
    change(reader, "delete", &names_of(nodes, |node| node.is_dynamic() && !may_be_needed(node)), &[]).await?;
    Ok(names_of(nodes, |node| node.is_dynamic() && may_be_needed(node)).len())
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
async fn hurry(reader: &Reader, mut left: FxHashSet<&str>) -> DriverResult<()> {
    let deadline = Instant::now() + CLEAN_UP_WAIT;
    while !left.is_empty() && Instant::now() < deadline {
        // Also puts a second between the old run and the new, by which its nodes tell their credentials apart.
        sleep(Duration::from_secs(1)).await;
        let output = reader.tools.squeue(&reader.format.columns).await?;
        let rows = reader.format.rows(&output)?;
        let rows: Vec<_> = rows.iter().filter(|row| left.contains(row.id)).collect();
        // By name, since an array task's own id can stand for the whole array.
        let ready: Vec<_> = rows.iter().filter(|row| row.is_waiting()).map(|row| row.name()).collect();
        for ready in ready.chunks(NAMES_PER_COMMAND) {
            reader.tools.change(&["update", &format!("jobid={}", ready.join(",")), "starttime=now"]).await?;
        }
        let completing: FxHashSet<&str> = rows.iter().filter(|row| row.is_completing()).map(|row| row.id).collect();
        left.retain(|id| completing.contains(id));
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
