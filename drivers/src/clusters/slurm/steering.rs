//! Opening, draining and removing nodes. Each step reads the nodes afresh, because a person may just have acted.

use std::cell::RefCell;
use std::collections::BTreeMap;

use futures_util::future::try_join;
use nodetide_planner::{Money, Name, counted};
use nodetide_pool::{ClusterNodeState, DriverError, DriverResult, Opening};
use rustc_hash::{FxHashMap, FxHashSet};
use tokio::time::sleep;

use super::hooks::Hooks;
use super::node::{Node, SAVE_DELAY};
use super::reader::Reader;
use super::request::Request;
use super::requeue;
use super::rows::Row;
use super::setup::Reservations;
use super::text::OUR_MARK;

pub struct Steering {
    /// Of the nodes that we opened. Newer Slurms forget a weight when they are reconfigured.
    weights: RefCell<FxHashMap<Name, u32>>,
    pub hooks: Hooks,
}

impl Steering {
    pub fn new(hooks: Hooks) -> Self {
        Self { weights: RefCell::default(), hooks }
    }

    pub async fn open(&self, reader: &Reader, openings: &[Opening]) -> DriverResult<()> {
        let nodes = self.welcome(reader, openings).await?;
        let asked = among(&nodes, openings.iter().map(|opening| &opening.name));
        let closed =
            |busy| names_of(&asked, |node| node.state() == ClusterNodeState::Drained && node.counts_as_busy() == busy);
        // `undrain` and `resume` make a node register again first, which costs its job a round of the scheduler.
        change(reader, "update", &closed(false), &["state=idle"]).await?;
        reader.expect_silence(&closed(true));
        change(reader, "update", &closed(true), &["state=undrain"]).await
    }

    /// Tells the site's hook of new nodes and sets their weights. Any change of a node wakes the scheduler, which its
    /// arrival does not. Returns every node, as it was just before.
    pub async fn welcome(&self, reader: &Reader, openings: &[Opening]) -> DriverResult<Vec<Node>> {
        let mut nodes = reader.slurm_nodes().await?;
        if self.hooks.join(&among(&nodes, openings.iter().map(|opening| &opening.name))).await {
            nodes = reader.slurm_nodes().await?;
        }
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

    /// Slurm pings a node only every third of `SlurmdTimeout`, and has no command to do it now. But `undrain`, even of
    /// an open node, marks it as not responding until it has registered again.
    pub async fn ping(&self, reader: &Reader, names: &[Name]) -> DriverResult<()> {
        let nodes = reader.slurm_nodes().await?;
        let mut asked = among(&nodes, names);
        // A person's drain and a fault's must stay, and a drained node without jobs holds up nobody.
        asked.retain(|node| match node.state() {
            ClusterNodeState::Open => true,
            ClusterNodeState::Drained => node.counts_as_busy(),
            _ => false,
        });
        let names = names_of(&asked, |_| true);
        reader.expect_silence(&names);
        let undrained = change(reader, "update", &names, &["state=undrain"]).await;
        asked.retain(|node| node.is_closed());
        drain(reader, &asked).await.and(undrained)
    }

    pub async fn drain(&self, reader: &Reader, names: &[Name]) -> DriverResult<()> {
        drain(reader, &among(&reader.slurm_nodes().await?, names)).await
    }

    /// Slurm deletes nodes that hold suspended jobs or that jobs and reservations name, with results from a stranded
    /// job to a dead controller. So all that is looked at first.
    pub async fn release(&self, reader: &Reader, names: &[Name]) -> DriverResult<Vec<Name>> {
        let mut nodes = reader.slurm_nodes().await?;
        // These were never drained, and Slurm may yet mend them and start a job there.
        let mut strays = among(&nodes, names);
        strays.retain(|node| node.damage().is_some() && !node.is_closed());
        drain(reader, &strays).await?;
        let longest = among(&nodes, names).into_iter().map(Node::until_drain_is_saved).max().unwrap_or_default();
        let unsaved = if strays.is_empty() { longest } else { SAVE_DELAY };
        if !unsaved.is_zero() {
            sleep(unsaved).await;
            nodes = reader.slurm_nodes().await?;
        }
        let (jobs, reservations) = try_join(reader.squeue(&[]), reader.tools.show(&["reservations"])).await?;
        let rows = reader.format.rows(&jobs)?;
        let mut wanted: FxHashSet<_> = Reservations::parse(&reservations).nodes.into_keys().collect();
        wanted.extend(rows.iter().flat_map(|row| row.nodes().iter().chain(row.named_nodes())).cloned());
        let (free, kept): (Vec<_>, Vec<_>) = among(&nodes, names).into_iter().partition(|node| {
            let is_closed = node.is_closed() && (node.state() != ClusterNodeState::Held || node.is_being_evicted());
            is_closed && !node.shows_work() && !wanted.contains(&node.name)
        });
        // Slurm deletes no node that it counts as busy, however wrongly. It does once the node is down.
        let miscounted = names_of(&free, |node| node.is_dynamic() && node.counts_as_busy());
        change(reader, "update", &miscounted, &["state=down", &format!("reason={OUR_MARK} retiring")]).await?;
        // The instance need not wait for a record that cannot go yet: `forget` sees to that.
        delete(reader, &free, &rows).await?;
        let kept: FxHashSet<_> = kept.iter().map(|node| &node.name).collect();
        Ok(names.iter().filter(|name| !kept.contains(name)).cloned().collect())
    }

    pub async fn forget(&self, reader: &Reader, names: &[Name]) -> DriverResult<()> {
        for name in names {
            self.weights.borrow_mut().remove(name);
        }
        let nodes = reader.slurm_nodes().await?;
        let dead: Vec<_> = among(&nodes, names).into_iter().filter(|node| node.is_dynamic()).collect();
        if !dead.is_empty() {
            remove_dead(reader, &dead).await?;
        }
        self.hooks.leave(names).await;
        Ok(())
    }

    /// Gives nodes that we drained, or that joined drained, new reasons.
    pub async fn restate(&self, reader: &Reader, reasons: &FxHashMap<Name, String>) -> DriverResult<()> {
        if reasons.is_empty() {
            return Ok(());
        }
        let nodes = reader.slurm_nodes().await?;
        let mut by_reason: BTreeMap<&String, Vec<&Name>> = BTreeMap::new();
        for node in nodes.iter().filter(|node| node.state() == ClusterNodeState::Drained) {
            if let Some(reason) = reasons.get(&node.name).filter(|&reason| *reason != node.reason) {
                by_reason.entry(reason).or_default().push(&node.name);
            }
        }
        for (reason, names) in by_reason {
            change(reader, "update", &names, &[&format!("reason={reason}")]).await?;
        }
        Ok(())
    }
}

async fn drain(reader: &Reader, nodes: &[&Node]) -> DriverResult<()> {
    // A new reason would wipe out a person's, or the fault's.
    let unmarked = names_of(nodes, |node| match node.state() {
        ClusterNodeState::Held => false,
        ClusterNodeState::Faulty => !node.is_closed(),
        _ => true,
    });
    change(reader, "update", &unmarked, &["state=drain", &format!("reason={OUR_MARK} retiring")]).await
}

/// Whatever the daemon believes, a job may be there: a killed controller can bring a deleted node back.
async fn remove_dead(reader: &Reader, dead: &[&Node]) -> DriverResult<()> {
    let names = names_of(dead, |_| true);
    let gone = names.iter().copied().collect();
    let before = reader.squeue(&[]).await?;
    let jobs = requeue::jobs_on(&reader.format.rows(&before)?, &gone);
    // Down requeues its jobs, but a late answer from the node would undo it. The drain stays.
    for state in ["state=drain", "state=down"] {
        change(reader, "update", &names, &[state, &format!("reason={OUR_MARK} its instance is gone")]).await?;
    }
    requeue::clear_requeue_delay(reader, jobs).await?;
    let after = reader.squeue(&[]).await?;
    let rows = reader.format.rows(&after)?;
    requeue::unpin(reader, &rows, &gone).await;
    match delete(reader, dead, &rows).await? {
        0 => Ok(()),
        left => Err(DriverError::new(format!(
            "Slurm must keep {} until a job of several nodes has cleaned up",
            counted(left, "node")
        ))),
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

fn among<'a, 'n>(nodes: &'a [Node], names: impl IntoIterator<Item = &'n Name>) -> Vec<&'a Node> {
    let names: FxHashSet<_> = names.into_iter().collect();
    nodes.iter().filter(|node| names.contains(&node.name)).collect()
}

fn names_of<'a>(nodes: &[&'a Node], is_wanted: impl Fn(&Node) -> bool) -> Vec<&'a Name> {
    nodes.iter().filter(|node| is_wanted(node)).map(|node| &node.name).collect()
}

async fn change(reader: &Reader, verb: &str, names: &[&Name], settings: &[&str]) -> DriverResult<()> {
    reader.tools.change_each(verb, "nodename=", names, settings).await
}
