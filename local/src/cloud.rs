//! The cloud whose instances are enclosures on this machine.

use std::collections::{BTreeMap, BTreeSet};
use std::num::NonZeroU32;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::Duration;
use std::{fs, io};

use async_trait::async_trait;
use futures_util::future::join_all;
use nodetide_planner::{Name, Size};
use nodetide_pool::user_data::Template;
use nodetide_pool::{
    Batch, Changes, Cloud, Created, DriverError, DriverResult, Instance, InstanceRef, Refusal, RefusalKind, Signal,
};
use tokio::sync::watch;

use crate::enclosure::{Enclosure, Quota};
use crate::files::{file_name, with_path};
use crate::node::Node;
use crate::settings::{Access, LocalCloudSettings};
use crate::threads::{blocking, lock};

/// Longer than a teardown takes to give up.
const CALL_TIMEOUT: Duration = Duration::from_secs(90);

#[derive(Clone)]
pub struct LocalCloud(Arc<Shared>);

struct Shared {
    folder: PathBuf,
    command: Vec<Template>,
    max_processes: Option<NonZeroU32>,
    most_memory_mib: u32,
    /// The enclosure around all nodes. It is on disk only while there is a node, and is `None` in a dry run.
    outermost: Option<Enclosure>,
    /// Whether the daemon is stopping. The lock is also held while a node's enclosure is made or `outermost` is removed.
    is_closed: Mutex<bool>,
    nodes: Mutex<BTreeMap<Name, Arc<Node>>>,
    changed: watch::Sender<()>,
}

impl LocalCloud {
    /// Blocks while it ends the jobs that a crash left running. Nodes that run a command are kept as they are.
    pub fn new(name: &str, settings: LocalCloudSettings, state_dir: &Path, access: Access) -> DriverResult<Self> {
        let shared = Shared::new(&state_dir.join("local").join(file_name(name)), settings, access);
        shared.map(|shared| Self(Arc::new(shared))).map_err(|error| DriverError::new(error.to_string()))
    }

    /// What a node is on this machine, for people to read.
    pub fn isolation(&self) -> String {
        self.0.outermost.as_ref().map_or("not chosen in a dry run".to_owned(), Enclosure::to_string)
    }

    /// Removes the enclosures of the embedded queue's nodes, which the next start makes again. It blocks.
    pub fn close(&self) {
        let mut is_closed = lock(&self.0.is_closed);
        *is_closed = true;
        let is_idle = |node: &Arc<Node>| !node.has_command && node.enclosure.is_empty().unwrap_or(false);
        for node in self.0.nodes().into_iter().filter(|node| self.0.outermost.is_some() && is_idle(node)) {
            if let Err(error) = clear(&node) {
                tracing::warn!(node = %node.name, %error, "left for the next start to remove");
            }
        }
    }

    pub(super) fn runs_a_command(&self) -> bool {
        !self.0.command.is_empty()
    }

    /// The nodes that can run the embedded queue's jobs.
    pub(super) fn queue_nodes(&self) -> impl Iterator<Item = Arc<Node>> {
        self.0.nodes().into_iter().filter(|node| !node.has_command && !node.is_deleting())
    }

    pub(super) fn subscribe(&self) -> watch::Receiver<()> {
        self.0.changed.subscribe()
    }

    async fn instances(&self, is_wanted: impl Fn(&Node) -> bool) -> DriverResult<Vec<Instance>> {
        let nodes: Vec<_> = self.0.nodes().into_iter().filter(|node| is_wanted(node)).collect();
        blocking(move || nodes.iter().map(|node| node.instance().map_err(failure_of(&node.name))).collect()).await
    }
}

#[async_trait(?Send)]
impl Cloud for LocalCloud {
    async fn list(&self, _owner: &str) -> DriverResult<Vec<Instance>> {
        self.instances(|_| true).await
    }

    async fn look_up(&self, _owner: &str, ids: &[Name]) -> DriverResult<Vec<Instance>> {
        let ids: BTreeSet<&Name> = ids.iter().collect();
        self.instances(|node| ids.contains(&node.name)).await
    }

    async fn create(&self, batch: &Batch) -> DriverResult<Vec<Created>> {
        let (shared, batch) = (self.0.clone(), batch.clone());
        blocking(move || {
            let created =
                batch.names.iter().map(|name| shared.create(name, &batch).map_err(failure_of(name))).collect();
            shared.changed.send_replace(());
            created
        })
        .await
    }

    async fn destroy(&self, instances: &[InstanceRef]) -> DriverResult<()> {
        let destroy = |instance: &InstanceRef| {
            let (shared, id) = (self.0.clone(), instance.id.clone());
            blocking(move || shared.destroy(&id).map_err(failure_of(&id)))
        };
        join_all(instances.iter().map(destroy)).await.into_iter().collect()
    }

    fn timeout(&self) -> Duration {
        CALL_TIMEOUT
    }

    fn changes(&self) -> Changes {
        Changes::Watched(Signal::new(self.subscribe(), async |changes| changes.changed().await.is_ok()))
    }
}

impl Shared {
    fn new(folder: &Path, settings: LocalCloudSettings, access: Access) -> io::Result<Self> {
        let parse =
            |word: &String| Template::parse(word).map_err(|error| io::Error::other(format!("command: {error}")));
        let mut shared = Self {
            folder: folder.to_owned(),
            command: settings.command.iter().map(parse).collect::<io::Result<_>>()?,
            max_processes: settings.max_processes,
            most_memory_mib: settings.most_memory_mib,
            outermost: None,
            is_closed: Mutex::new(false),
            nodes: Mutex::default(),
            changed: watch::Sender::new(()),
        };
        let mut nodes = Node::read_all(folder)?;
        if access == Access::Owner {
            shared.folder =
                fs::create_dir_all(folder).and_then(|()| folder.canonicalize()).map_err(with_path(folder))?;
            let outermost = Enclosure::outermost(settings.isolation, &shared.folder)
                .map_err(|error| io::Error::other(format!("the `isolation` asked for cannot be had here: {error}")))?;
            shared.outermost = Some(outermost);
            nodes = shared.recover(nodes)?;
        }
        shared.nodes = Mutex::new(nodes.into_iter().map(|node| (node.name.clone(), Arc::new(node))).collect());
        Ok(shared)
    }

    fn recover(&self, recorded: Vec<Node>) -> io::Result<Vec<Node>> {
        let outermost = self.outermost()?;
        let mut nodes = Vec::new();
        for found in outermost.inner_names()?.iter().filter_map(|name| Node::found(name, outermost)) {
            let is_recorded = recorded.iter().any(|node| node.name == found.name);
            // Another cluster's jobs may run on a node with a command, so it is for the daemon to retire.
            if !is_recorded && (!self.command.is_empty() || !is_cleared(&found)) {
                nodes.push(found);
            }
        }
        for mut node in recorded {
            if !node.enclosure.belongs_to(&self.folder) {
                node = node.moved_into(outermost);
            }
            if !node.has_command && is_cleared(&node) {
                node = node.moved_into(outermost);
                self.build(&node)?;
            }
            nodes.push(node);
        }
        Ok(nodes)
    }

    fn outermost(&self) -> io::Result<&Enclosure> {
        self.outermost.as_ref().ok_or_else(|| io::Error::other("a dry run changes nothing"))
    }

    fn nodes(&self) -> Vec<Arc<Node>> {
        lock(&self.nodes).values().cloned().collect()
    }

    fn create(&self, name: &Name, batch: &Batch) -> io::Result<Created> {
        let is_closed = lock(&self.is_closed);
        let answer = |outcome| Ok(Created::new(name.clone(), outcome));
        if lock(&self.nodes).contains_key(name) {
            return answer(Ok(name.clone()));
        }
        if *is_closed {
            return Err(io::Error::other("the daemon is stopping"));
        }
        let node = Node::new(name.clone(), batch, !self.command.is_empty(), self.outermost()?);
        if let Err(error) = self.build(&node).and_then(|()| self.start(&node, &batch.size)) {
            clear(&node).and_then(|()| node.remove_files(&self.folder))?;
            let kind = match error.kind() {
                io::ErrorKind::OutOfMemory | io::ErrorKind::WouldBlock | io::ErrorKind::StorageFull => {
                    RefusalKind::Capacity
                }
                _ => RefusalKind::Invalid,
            };
            return answer(Err(Refusal::new(kind, failure_of(name)(error).message)));
        }
        lock(&self.nodes).insert(name.clone(), Arc::new(node));
        answer(Ok(name.clone()))
    }

    /// The record comes first, so that nothing is made that the next start would not find.
    fn build(&self, node: &Node) -> io::Result<()> {
        node.save(&self.folder)?;
        self.outermost()?.make_outer(Quota::default())?;
        node.enclosure.make_outer(node.quota(self.max_processes, self.most_memory_mib))
    }

    fn start(&self, node: &Node, size: &Size) -> io::Result<()> {
        let words: Result<Vec<String>, _> =
            self.command.iter().map(|word| word.render(&node.name, size, None)).collect();
        if self.command.is_empty() { Ok(()) } else { node.start(&words.map_err(io::Error::other)?, &self.folder) }
    }

    fn destroy(&self, id: &Name) -> io::Result<()> {
        self.outermost()?;
        let Some(node) = lock(&self.nodes).get(id).cloned() else { return Ok(()) };
        node.mark_deleting();
        self.changed.send_replace(());
        node.enclosure.tear_down()?;
        let _guard = lock(&self.is_closed);
        node.enclosure.remove_outer_if_unused();
        node.remove_files(&self.folder)?;
        lock(&self.nodes).remove(id);
        self.changed.send_replace(());
        Ok(())
    }
}

fn clear(node: &Node) -> io::Result<()> {
    node.enclosure.tear_down().inspect(|()| node.enclosure.remove_outer_if_unused())
}

/// A node that cannot be cleared is listed as being deleted, so it stays counted and is tried again.
fn is_cleared(node: &Node) -> bool {
    let report = |error: &io::Error| {
        tracing::error!(node = %node.name, %error, "could not clear what the last run left");
        node.mark_deleting();
    };
    clear(node).inspect_err(report).is_ok()
}

fn failure_of(node: &Name) -> impl Fn(io::Error) -> DriverError {
    move |error| DriverError::new(format!("local node {node}: {error}"))
}
