//! The simulated cloud and scheduler as plain data, moved from event to event.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BinaryHeap};
use std::sync::Arc;
use std::time::Duration;

use nodetide_planner::{Job, Name, Queue, Running, Size, Time};
use nodetide_pool::{Batch, ClusterNode, ClusterNodeState, Instance, InstanceState};
use rustc_hash::FxHashMap;

use super::history::{History, JobRun, LostRun, NodeLife, Start, Switch};
use super::listing::{Copies, Entries};
use super::scheduler::{Scheduler, Turn};
use super::spot::SpotMarket;
use super::workload::{Blocked, Submission, Workload};

/// All that falls on one moment happens before the scheduler's pass.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Event {
    Finish { run: usize },
    Join { node: usize },
    Submit { job: usize },
    Evict { node: usize },
}

#[derive(Default)]
struct Member {
    is_listed: bool,
    is_drained: bool,
    fails_to_boot: bool,
    condition: Option<ClusterNodeState>,
    /// Places in [`State::runs`].
    runs: Vec<usize>,
}

#[derive(Default)]
pub struct State {
    now: Time,
    pub boot_time: Duration,
    pub spot: SpotMarket,
    sizes: Vec<Arc<Size>>,
    events: BinaryHeap<Reverse<(Time, Event)>>,
    history: History,
    scheduler: Scheduler,
    /// One for each of `history.nodes`.
    members: Vec<Member>,
    by_name: FxHashMap<Name, usize>,
    instances: BTreeMap<usize, Instance>,
    /// The job of every start so far, while it runs.
    runs: Vec<Option<usize>>,
    blocked: Blocked,
    finished: usize,
    /// Jobs that start after waiting longer than this are counted in `late`.
    pub(super) late_after: Option<Duration>,
    pub(super) late: usize,
    last_job_event: Time,
    waiting: Entries<Turn, Job>,
    running: Entries<usize, Arc<Running>>,
    nodes: Entries<usize, ClusterNode>,
    queue_copies: Copies<Queue>,
    node_copies: Copies<Vec<ClusterNode>>,
    /// As under the boot scripts for Slurm. The benchmark's nodes join open.
    pub joins_drained: bool,
    pub(super) cloud_changed: bool,
    pub(super) cluster_changed: bool,
}

/// What a replay or a test may look at and do.
impl State {
    pub fn history(&self) -> &History {
        &self.history
    }

    /// The nodes that exist, oldest first.
    pub fn living(&self) -> impl ExactSizeIterator<Item = &NodeLife> {
        self.instances.keys().map(|&node| &self.history.nodes[node])
    }

    pub fn finished_jobs(&self) -> usize {
        self.finished
    }

    /// When a job last came, started or ended, if none runs and none is still to come.
    pub fn quiet_since(&self) -> Option<Time> {
        let at_rest = self.finished + self.waiting.len() + self.blocked.count();
        (at_rest == self.history.jobs.len()).then_some(self.last_job_event)
    }

    /// It enters the queue at its time. It must ask for some CPU.
    pub fn submit(&mut self, submission: Submission) {
        if submission.at < Time::NEVER {
            self.expect(submission.at, Event::Submit { job: self.history.jobs.len() });
        }
        self.history.jobs.push(JobRun { submission, start: None, kills: 0 });
    }

    /// Puts a node in a state that is not the daemon's doing, or with `None` takes it out again.
    pub fn set_condition(&mut self, name: &str, condition: Option<ClusterNodeState>) {
        self.edit(name, |member| member.condition = condition);
    }

    /// The node will never join.
    pub fn fail_boot(&mut self, name: &str) {
        self.edit(name, |member| member.fails_to_boot = true);
    }

    pub fn requeue_jobs_on(&mut self, name: &str) {
        if let Some(&node) = self.by_name.get(name) {
            self.kill_jobs_on(node);
        }
    }

    /// Ends an instance. Its jobs go back to the queue, and the cluster shows it down.
    pub fn destroy(&mut self, name: &str) {
        if let Some(&node) = self.by_name.get(name) {
            self.end_instance(node);
        }
    }

    pub fn queue(&mut self) -> Arc<Queue> {
        let latest = self.queue_copies.latest;
        if self.waiting.is_behind(latest) || self.running.is_behind(latest) {
            self.queue_copies.write_next(|copy, queue| {
                self.waiting.catch_up(copy, &mut queue.waiting);
                self.running.catch_up(copy, &mut queue.running);
            });
        }
        self.queue_copies.share()
    }

    pub fn cluster_nodes(&mut self) -> Arc<Vec<ClusterNode>> {
        if self.nodes.is_behind(self.node_copies.latest) {
            self.node_copies.write_next(|copy, nodes| self.nodes.catch_up(copy, nodes));
        }
        self.node_copies.share()
    }
}

/// What the drivers do.
impl State {
    pub(super) fn new(now: Time, boot_time: Duration, sizes: &[Size]) -> Self {
        let sizes = sizes.iter().cloned().map(Arc::new).collect();
        Self { now, boot_time, sizes, last_job_event: now, ..Self::default() }
    }

    /// For a world that has no jobs yet.
    pub(super) fn load(&mut self, Workload { jobs, dependencies }: Workload) {
        dependencies.iter().for_each(|dependency| self.blocked.add(dependency));
        self.history.jobs.reserve_exact(jobs.len());
        for submission in jobs {
            let at = if self.blocked.contains(self.history.jobs.len()) { Time::NEVER } else { submission.at };
            self.submit(Submission { at, ..submission });
        }
    }

    pub(super) fn take_history(&mut self) -> History {
        std::mem::take(&mut self.history)
    }

    pub(super) fn instances(&self, cloud: usize) -> impl Iterator<Item = &Instance> {
        let is_there = move |node: usize| self.history.nodes[node].size.cloud == cloud;
        self.instances.iter().filter(move |(node, _)| is_there(**node)).map(|(_, instance)| instance)
    }

    /// A name that was used before is never refused, since it gives the same instance.
    pub(super) fn is_sold_out(&self, size: &Size, name: &Name) -> bool {
        self.spot.is_sold_out(size, self.now) && !self.by_name.contains_key(name)
    }

    pub(super) fn instance(&self, cloud: usize, id: &str) -> Option<&Instance> {
        let node = id.strip_prefix("i-")?.parse().ok()?;
        self.instances.get(&node).filter(|_| self.history.nodes[node].size.cloud == cloud)
    }

    /// The instance's id. A name that was used before makes nothing new.
    pub(super) fn create(&mut self, batch: &Batch, name: &Name) -> Name {
        let node = *self.by_name.entry(name.clone()).or_insert(self.members.len());
        let id = Name::from(format!("i-{node}"));
        if node < self.members.len() {
            return id;
        }
        let rank = self.sizes.iter().position(|size| **size == batch.size).unwrap_or_else(|| {
            self.sizes.push(Arc::new(batch.size.clone()));
            self.sizes.len() - 1
        });
        let (name, owner, size, created) = (name.clone(), batch.owner.clone(), self.sizes[rank].clone(), self.now);
        let instance = Instance {
            id: id.clone(),
            name: name.clone(),
            size: size.name.clone(),
            owner: owner.clone(),
            state: InstanceState::Running,
            created,
            tags: Some(batch.tags.clone()),
            failure: None,
        };
        self.instances.insert(node, instance);
        if let Some(lifetime) = self.spot.lifetime(&size, batch.zone.as_ref(), node, created) {
            self.expect(created + lifetime, Event::Evict { node });
        }
        self.scheduler.add_host(size.clone(), rank);
        self.members.push(Member { is_drained: self.joins_drained, ..Member::default() });
        self.history.nodes.push(NodeLife { name, owner, size, created, destroyed: None });
        self.expect(created + self.boot_time, Event::Join { node });
        self.cloud_changed = true;
        id
    }

    pub(super) fn switch(&mut self, name: &str, open: bool) {
        let Some(&node) = self.by_name.get(name) else { return };
        let member = &mut self.members[node];
        if member.is_listed && member.is_drained == open {
            member.is_drained = !open;
            self.history.switches.push(Switch { node, at: self.now, open });
            self.update(node);
        }
    }

    pub(super) fn forget(&mut self, name: &str) {
        let Some(&node) = self.by_name.get(name) else { return };
        self.kill_jobs_on(node);
        self.members[node].is_listed = false;
        self.update(node);
    }
}

/// The passing of time.
impl State {
    pub(super) fn next_event(&self) -> Time {
        self.events.peek().map_or(Time::NEVER, |Reverse((at, _))| *at)
    }

    pub(super) fn advance_to(&mut self, time: Time) {
        self.schedule();
        while self.next_event() <= time {
            self.now = self.next_event();
            while self.next_event() == self.now
                && let Some(Reverse((_, event))) = self.events.pop()
            {
                self.happen(event);
            }
            self.schedule();
        }
        self.now = time;
    }

    fn expect(&mut self, at: Time, event: Event) {
        self.events.push(Reverse((at.max(self.now), event)));
    }

    fn happen(&mut self, event: Event) {
        match event {
            Event::Submit { job } => self.enqueue(job),
            Event::Finish { run } => self.finish(run),
            Event::Evict { node } => self.evict(node),
            Event::Join { node } => {
                self.members[node].is_listed = self.instances.contains_key(&node) && !self.members[node].fails_to_boot;
                self.update(node);
            }
        }
    }

    fn enqueue(&mut self, index: usize) {
        let Submission { job, at, .. } = &self.history.jobs[index].submission;
        let turn = (Reverse(job.priority), *at, index);
        self.scheduler.enqueue(turn, &job.shape);
        self.waiting.set(turn, Some(job.clone()));
        self.note_job_event();
    }

    fn schedule(&mut self) {
        for (turn @ (.., index), nodes) in self.scheduler.pass() {
            for &node in &nodes {
                self.members[node].runs.push(self.runs.len());
                self.list(node);
            }
            let on = nodes.iter().map(|&node| self.history.nodes[node].name.clone()).collect();
            let JobRun { submission, start, .. } = &mut self.history.jobs[index];
            *start = Some(Start { at: self.now, nodes });
            let (run, end) = (self.runs.len(), self.now + submission.run);
            self.late += usize::from(self.late_after.is_some_and(|wait| self.now - submission.at > wait));
            self.waiting.set(turn, None);
            self.running.set(run, Some(Arc::new(Running { job: submission.job.clone(), started: self.now, on })));
            self.runs.push(Some(index));
            self.expect(end, Event::Finish { run });
            self.note_job_event();
        }
    }

    fn finish(&mut self, run: usize) {
        let Some(ended) = self.end_run(run) else { return };
        self.finished += 1;
        for (job, delay) in self.blocked.release(ended) {
            self.history.jobs[job].submission.at = self.now + delay;
            self.expect(self.now + delay, Event::Submit { job });
        }
    }

    /// The job, unless this run has ended already.
    fn end_run(&mut self, run: usize) -> Option<usize> {
        let job = self.runs[run].take()?;
        self.running.set(run, None);
        for node in self.history.jobs[job].hosts().to_vec() {
            self.members[node].runs.retain(|&other| other != run);
            self.scheduler.vacate(node, &self.history.jobs[job].submission.job.shape);
            self.list(node);
        }
        self.note_job_event();
        Some(job)
    }

    fn evict(&mut self, node: usize) {
        for job in self.members[node].runs.iter().filter_map(|&run| self.runs[run]) {
            let JobRun { submission, kills, start } = &mut self.history.jobs[job];
            self.history.lost_runs.extend(start.as_ref().map(|start| LostRun {
                job,
                started: start.at,
                evicted: self.now,
            }));
            submission.job.shape.spot &= *kills + 1 < SpotMarket::EVICTIONS_PER_JOB;
        }
        self.history.evictions += usize::from(self.instances.contains_key(&node));
        self.end_instance(node);
    }

    fn end_instance(&mut self, node: usize) {
        if self.instances.remove(&node).is_some() {
            self.history.nodes[node].destroyed = Some(self.now);
            self.cloud_changed = true;
            self.kill_jobs_on(node);
            self.update(node);
        }
    }

    fn kill_jobs_on(&mut self, node: usize) {
        for run in std::mem::take(&mut self.members[node].runs) {
            if let Some(job) = self.end_run(run) {
                self.history.jobs[job].start = None;
                self.history.jobs[job].kills += 1;
                self.enqueue(job);
            }
        }
    }

    fn note_job_event(&mut self) {
        self.last_job_event = self.now;
        self.cluster_changed = true;
    }

    fn edit(&mut self, name: &str, edit: impl FnOnce(&mut Member)) {
        if let Some(&node) = self.by_name.get(name) {
            edit(&mut self.members[node]);
            self.update(node);
        }
    }

    fn update(&mut self, node: usize) {
        self.scheduler.set_open(node, self.state_of(node) == Some(ClusterNodeState::Open));
        self.list(node);
    }

    fn state_of(&self, node: usize) -> Option<ClusterNodeState> {
        let member = &self.members[node];
        let own = if member.is_drained { ClusterNodeState::Drained } else { ClusterNodeState::Open };
        let is_gone = self.history.nodes[node].destroyed.is_some();
        member.is_listed.then_some(if is_gone { ClusterNodeState::Down } else { member.condition.unwrap_or(own) })
    }

    fn list(&mut self, node: usize) {
        let (host, name) = (self.scheduler.host(node), self.history.nodes[node].name.clone());
        let entry = |state| ClusterNode::new(name, state, host.jobs, host.free);
        self.nodes.set(node, self.state_of(node).map(entry));
        self.cluster_changed = true;
    }
}
