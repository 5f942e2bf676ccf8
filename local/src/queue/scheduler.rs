//! Decides which job runs on which node. It does no I/O.
//!
//! A run is one execution of a job: an array has one for each index, and any other job has one.

use std::collections::BTreeMap;
use std::sync::Arc;

use nodetide_planner::{Name, Queue, Resources, Running, Time};
use nodetide_pool::{ClusterNode, ClusterNodeState};

use super::job::{DesiredState, Job};
use super::outcome::{Fault, Outcome};
use super::pending::PendingRuns;
use super::spec::JobId;
use super::waiting::WaitingJobs;
use crate::node::Node;

#[derive(Default)]
pub struct Scheduler {
    /// Cheapest first.
    nodes: Vec<NodeUsage>,
    jobs: BTreeMap<JobId, Entry>,
    waiting: WaitingJobs,
    running: BTreeMap<(JobId, u32), Run>,
    pub phase: Phase,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Phase {
    #[default]
    Serving,
    /// No more runs start.
    Stopping,
    Stopped,
}

struct NodeUsage {
    node: Arc<Node>,
    is_open: bool,
    free: Resources,
    runs: u32,
}

struct Entry {
    job: Arc<Job>,
    pending: PendingRuns,
}

struct Run {
    listed: Arc<Running>,
    is_frozen: bool,
}

/// One run of a job, and the nodes that are reserved for it.
pub struct Placement {
    pub job: Arc<Job>,
    pub run: u32,
    pub nodes: Vec<Arc<Node>>,
}

impl Scheduler {
    /// New nodes join drained, so that the daemon can open those of a multi-node job together.
    pub fn set_nodes(&mut self, nodes: impl Iterator<Item = Arc<Node>>) {
        self.nodes.retain(|usage| !usage.node.is_deleting());
        for node in nodes {
            let rank = (node.price, &node.name);
            if let Err(place) = self.nodes.binary_search_by(|usage| (usage.node.price, &usage.node.name).cmp(&rank)) {
                self.nodes.insert(place, NodeUsage { free: node.capacity, node, is_open: false, runs: 0 });
            }
        }
    }

    pub fn set_open(&mut self, names: &[Name], is_open: bool) {
        self.nodes_named(names).for_each(|usage| usage.is_open = is_open);
    }

    /// Returns whether runs could still start until now.
    pub fn stop_starting(&mut self) -> bool {
        let was = self.phase;
        self.phase = was.max(Phase::Stopping);
        was == Phase::Serving
    }

    pub fn add(&mut self, job: Arc<Job>, pending: PendingRuns) {
        self.waiting.insert(&job);
        self.jobs.insert(job.id, Entry { job, pending });
    }

    pub fn job(&self, id: JobId) -> Option<Arc<Job>> {
        self.jobs.get(&id).map(|entry| entry.job.clone())
    }

    pub fn jobs(&self) -> impl Iterator<Item = &Job> {
        self.jobs.values().map(|entry| &*entry.job)
    }

    pub fn drop_pending(&mut self, id: JobId) {
        if let Some(entry) = self.jobs.get_mut(&id) {
            entry.pending = PendingRuns::default();
            self.waiting.remove(&entry.job);
        }
        self.forget_if_done(id);
    }

    /// By priority, then in the order of submission. A job that does not fit holds no other back.
    pub fn place(&mut self, now: Time) -> Vec<Placement> {
        let mut placed = Vec::new();
        while let Some(id) = self.next_to_start()
            && let Some(Entry { job, pending }) = self.jobs.get_mut(&id)
            && let Some(run) = pending.take_first()
        {
            let nodes = reserve(&mut self.nodes, job.spec.need(), job.spec.nodes as usize);
            let mut listed = Running { job: job.listed(1), started: now, on: names(&nodes) };
            if job.spec.count > 1 {
                listed.job.id = format!("{id}.{run}").into();
            }
            self.running.insert((id, run), Run { listed: Arc::new(listed), is_frozen: false });
            if pending.is_empty() {
                self.waiting.remove(job);
            }
            placed.push(Placement { job: job.clone(), run, nodes });
        }
        placed
    }

    fn next_to_start(&self) -> Option<JobId> {
        let fits =
            |need, nodes: u32| self.nodes.iter().filter(|usage| usage.takes(need)).nth(nodes as usize - 1).is_some();
        let may_start = self.phase == Phase::Serving && fits(Resources::new(1, 0, 0), 1);
        may_start.then(|| self.waiting.first(fits, |id| self.jobs[&id].job.desired_state() == DesiredState::Running))?
    }

    pub fn release(&mut self, Placement { job, run, nodes }: &Placement, runs_again: bool) {
        for usage in self.nodes_named(&names(nodes)) {
            usage.free = usage.free + job.spec.need();
            usage.runs -= 1;
        }
        self.running.remove(&(job.id, *run));
        if let Some(entry) = self.jobs.get_mut(&job.id).filter(|_| runs_again) {
            entry.pending.put_back(*run);
            self.waiting.insert(job);
        }
        self.forget_if_done(job.id);
    }

    pub fn set_frozen(&mut self, id: JobId, run: u32, is_frozen: bool) {
        self.running.entry((id, run)).and_modify(|run| run.is_frozen = is_frozen);
    }

    /// Whether every run of `job` is in the job's desired state.
    pub fn is_in_desired_state(&self, job: &Job) -> bool {
        let desired = job.desired_state();
        self.runs_of(job.id)
            .all(|run| desired == if run.is_frozen { DesiredState::Suspended } else { DesiredState::Running })
    }

    pub fn is_pending(&self, id: JobId, run: u32) -> bool {
        self.jobs.get(&id).is_some_and(|entry| entry.pending.contains(run))
    }

    pub fn is_unfinished(&self, id: JobId, run: u32) -> bool {
        self.running.contains_key(&(id, run)) || self.is_pending(id, run)
    }

    /// Whether the job is unfinished and none of its runs has a node.
    pub fn is_waiting(&self, id: JobId) -> bool {
        self.jobs.contains_key(&id) && self.runs_of(id).next().is_none()
    }

    /// How many runs have nodes, and how many of those are suspended.
    pub fn run_counts(&self) -> (usize, usize) {
        (self.running.len(), self.running.values().filter(|run| run.is_frozen).count())
    }

    pub fn queue(&self) -> Queue {
        let waiting = self.waiting.in_order().map(|id| &self.jobs[&id]);
        Queue {
            waiting: waiting.map(|entry| entry.job.listed(entry.pending.len())).collect(),
            running: self.running.values().map(|run| run.listed.clone()).collect(),
        }
    }

    pub fn nodes(&self) -> Vec<ClusterNode> {
        let listed = |usage: &NodeUsage| ClusterNode {
            name: usage.node.name.clone(),
            state: if usage.is_open { ClusterNodeState::Open } else { ClusterNodeState::Drained },
            is_silent: false,
            release_delay: Default::default(),
            jobs: usage.runs,
            jobs_have_ended: false,
            is_marked_ours: false,
            free: usage.free,
            features: None,
            named: false,
            is_protected: false,
            allocatable: Some(usage.node.capacity),
            instance: None,
            reason: None,
        };
        self.nodes.iter().map(listed).collect()
    }

    fn nodes_named(&mut self, names: &[Name]) -> impl Iterator<Item = &mut NodeUsage> {
        self.nodes.iter_mut().filter(|usage| names.contains(&usage.node.name))
    }

    fn runs_of(&self, id: JobId) -> impl Iterator<Item = &Run> {
        self.running.range((id, 0)..=(id, u32::MAX)).map(|(_, run)| run)
    }

    fn forget_if_done(&mut self, id: JobId) {
        if self.is_waiting(id) && self.jobs[&id].pending.is_empty() {
            self.jobs.remove(&id);
        }
    }
}

impl Placement {
    pub fn node_of(&self, rank: u32) -> &Node {
        &self.nodes[(rank / self.job.spec.tasks_per_node) as usize]
    }

    pub fn failed(&self, rank: u32, fault: Fault) -> Outcome {
        let node = self.node_of(rank).name.clone();
        Outcome::Failed { node, rank: (self.job.spec.tasks() > 1).then_some(rank), fault }
    }
}

impl NodeUsage {
    fn takes(&self, need: Resources) -> bool {
        self.is_open && self.free.holds(need) && !self.node.is_deleting()
    }
}

fn reserve(nodes: &mut [NodeUsage], need: Resources, count: usize) -> Vec<Arc<Node>> {
    let take = |usage: &mut NodeUsage| {
        usage.free = usage.free - need;
        usage.runs += 1;
        usage.node.clone()
    };
    nodes.iter_mut().filter(|usage| usage.takes(need)).take(count).map(take).collect()
}

fn names(nodes: &[Arc<Node>]) -> Vec<Name> {
    nodes.iter().map(|node| node.name.clone()).collect()
}

#[cfg(test)]
mod tests {
    use std::path::Path;

    use nodetide_planner::Money;

    use super::*;
    use crate::enclosure::Enclosure;
    use crate::queue::job::JobFiles;
    use crate::{Isolation, JobSpec};

    /// Open nodes `t-b-0`, `t-b-1`..., priced by their CPUs.
    fn scheduler_with(cpus: &[u32]) -> Scheduler {
        let outer = Enclosure::outermost(Isolation::ProcessGroups, Path::new("never-made")).unwrap();
        let node = |(index, &cpus): (usize, &u32)| {
            let mut node = Node::found(&format!("t-b-{index}@size"), &outer).unwrap();
            (node.capacity, node.price) = (Resources::new(cpus, 100, 0), Money::from_billionths(cpus.into()));
            Arc::new(node)
        };
        let nodes: Vec<_> = cpus.iter().enumerate().map(node).collect();
        let mut scheduler = Scheduler::default();
        scheduler.set_nodes(nodes.iter().cloned());
        scheduler.set_open(&names(&nodes), true);
        scheduler
    }

    fn submit(scheduler: &mut Scheduler, id: JobId, spec: JobSpec) {
        let pending = PendingRuns::all(spec.count);
        scheduler.add(Arc::new(Job::new(id, spec, JobFiles("never-made".into()), DesiredState::Running)), pending);
    }

    fn shown(placed: &[Placement]) -> Vec<String> {
        placed.iter().map(|one| format!("{}.{} {}", one.job.id, one.run, names(&one.nodes).join(" "))).collect()
    }

    #[test]
    fn jobs_go_by_priority_then_age_to_the_cheapest_node_with_room() {
        let mut scheduler = scheduler_with(&[2, 1]);
        for (id, priority) in [(1, 0), (2, 0), (3, 5), (4, 0)] {
            submit(&mut scheduler, id, JobSpec { priority, ..JobSpec::default() });
        }
        let placed = scheduler.place(Time::default());
        assert_eq!(shown(&placed), ["3.0 t-b-1", "1.0 t-b-0", "2.0 t-b-0"]);
        assert_eq!((scheduler.queue().waiting.len(), scheduler.queue().running.len()), (1, 3));
        scheduler.release(&placed[1], false);
        assert_eq!(shown(&scheduler.place(Time::default())), ["4.0 t-b-0"]);
    }

    #[test]
    fn a_job_takes_all_its_nodes_or_none_and_never_a_drained_one() {
        let mut scheduler = scheduler_with(&[2, 2]);
        scheduler.set_open(&["t-b-1".into()], false);
        submit(&mut scheduler, 1, JobSpec { nodes: 2, ..JobSpec::default() });
        submit(&mut scheduler, 2, JobSpec { memory_mib: Some(60), count: 2, ..JobSpec::default() });
        assert_eq!(shown(&scheduler.place(Time::default())), ["2.0 t-b-0"]);
        scheduler.set_open(&["t-b-1".into()], true);
        assert_eq!(shown(&scheduler.place(Time::default())), ["1.0 t-b-0 t-b-1", "2.1 t-b-1"]);
    }
}
