//! Lasting faults of jobs and images, which waste every node that they touch.

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::sync::Arc;

use nodetide_planner::{Constraint, Job, Name, Queue, Shape, Time};
use nodetide_pool::{ClusterNode, ClusterNodeState, Instance, InstanceState};

use super::{Lab, Outside, SECOND, is_ours};

/// Jobs of this group crash the nodes that they land on, and are requeued.
pub const POISON: &str = "poison";
/// Every node turns out to have this feature, which no size declares.
const SURPRISE: &str = "surprise";

/// What is wrong with new nodes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum BadImage {
    NeverJoins,
    JoinsAndDies,
    /// A health check closes it as it joins.
    Unhealthy,
    /// Its first job is requeued, and the scheduler takes it out.
    BrokenProlog,
}

#[derive(Default)]
pub struct Curses {
    pub is_poison_active: bool,
    /// Since when, and for which size if not for all.
    pub image: Option<(Time, BadImage, Option<&'static str>)>,
    /// They are listed as waiting, and the scheduler never starts them.
    pub stuck_jobs: Vec<Job>,
    pub hides_running_jobs: bool,
    pub stopped: BTreeSet<Name>,
    /// Applied to every node that the cluster lists.
    pub listing_edit: Option<fn(&mut ClusterNode)>,
    /// The nodes that have been struck.
    pub victims: BTreeSet<Name>,
}

pub type SharedCurses = RefCell<Curses>;

pub fn poison(job: Job) -> Job {
    Job { group: Some(POISON.into()), ..job }
}

/// It fits a size on paper, and no node of it in fact.
pub fn misfit(job: Job) -> Job {
    let constraint = Some(Arc::new(Constraint::Not(Box::new(Constraint::Has(SURPRISE.into())))));
    Job { shape: Shape { constraint, ..job.shape }, ..job }
}

impl Lab {
    pub fn spoil_image(&self, image: BadImage, size: Option<&'static str>) {
        self.narrate(|| format!("the image of {size:?} {image:?}"));
        self.outside.curses.borrow_mut().image = Some((self.now(), image, size));
    }

    pub fn submit_stuck(&self, id: &str, job: Job) {
        self.outside.curses.borrow_mut().stuck_jobs.push(Job { id: id.into(), ..job });
    }

    /// The node goes down, and the scheduler requeues its jobs.
    pub fn kill(&self, names: &[Name]) {
        self.set_condition(names, Some(ClusterNodeState::Down));
        self.outside.world.act(|state| names.iter().for_each(|name| state.requeue_jobs_on(name)));
    }

    /// The scheduler still believes in its jobs.
    pub fn stop_instance(&self, name: &Name) {
        self.set_condition(std::slice::from_ref(name), Some(ClusterNodeState::Down));
        self.outside.curses.borrow_mut().stopped.insert(name.clone());
    }

    /// Dead nodes stay dead, but a person resumes those that a health check has closed.
    pub fn lift_curses(&self) {
        let curses = &mut *self.outside.curses.borrow_mut();
        (curses.is_poison_active, curses.image, curses.stuck_jobs, curses.listing_edit) = Default::default();
        let held = curses
            .victims
            .iter()
            .filter(|name| self.state_of(name).is_none_or(|state| state == ClusterNodeState::Held));
        held.for_each(|name| self.outside.world.act(|state| state.set_condition(name, None)));
    }
}

impl Outside {
    pub(super) fn work_curses(&self) {
        let (curses, now) = (&mut *self.curses.borrow_mut(), self.clock.now());
        if !curses.is_poison_active && curses.image.is_none() {
            return;
        }
        let (queue, nodes) = self.world.look(|state| (state.queue(), state.living().cloned().collect::<Vec<_>>()));
        let listing = self.world.look(|state| state.cluster_nodes());
        for node in nodes.iter().filter(|node| is_ours(&node.name)) {
            let jobs =
                || queue.running.iter().filter(|job| job.on.contains(&node.name) && now >= job.started + SECOND * 6);
            let image = curses
                .image
                .filter(|(since, _, size)| node.created >= *since && size.is_none_or(|size| node.size.name == size));
            let has_joined = listing.iter().any(|own| own.name == node.name);
            let is_due = has_joined && now >= node.created + self.world.look(|state| state.boot_time) + SECOND * 6;
            let condition = match image.map(|(_, image, _)| image) {
                _ if curses.victims.contains(&node.name) => continue,
                Some(BadImage::NeverJoins) if !has_joined => None,
                Some(BadImage::JoinsAndDies) if is_due => Some(ClusterNodeState::Down),
                Some(BadImage::Unhealthy) if !has_joined => Some(ClusterNodeState::Held),
                Some(BadImage::BrokenProlog) if jobs().next().is_some() => Some(ClusterNodeState::Faulty),
                _ if curses.is_poison_active && jobs().any(|job| job.job.group.as_deref() == Some(POISON)) => {
                    Some(ClusterNodeState::Down)
                }
                _ => continue,
            };
            curses.victims.insert(node.name.clone());
            self.world.act(|state| {
                if condition.is_some() {
                    state.set_condition(&node.name, condition)
                } else {
                    state.fail_boot(&node.name)
                }
                state.requeue_jobs_on(&node.name);
            });
        }
    }
}

impl Curses {
    pub(super) fn edit_queue(&self, queue: &mut Arc<Queue>) {
        if self.hides_running_jobs {
            Arc::make_mut(queue).running.clear();
        }
        if !self.stuck_jobs.is_empty() {
            Arc::make_mut(queue).waiting.splice(0..0, self.stuck_jobs.iter().cloned());
        }
    }

    pub(super) fn edit_nodes(&self, nodes: &mut Arc<Vec<ClusterNode>>) {
        if self.stuck_jobs.iter().any(|job| job.shape.constraint.is_some()) {
            Arc::make_mut(nodes).iter_mut().for_each(|node| node.features = Some([SURPRISE.into()].into()));
        }
        self.listing_edit.into_iter().for_each(|edit| Arc::make_mut(nodes).iter_mut().for_each(edit));
    }

    pub(super) fn edit_instances(&self, instances: &mut [Instance]) {
        let stopped = instances.iter_mut().filter(|instance| self.stopped.contains(&instance.name));
        stopped.for_each(|instance| instance.state = InstanceState::Stopped);
    }
}
