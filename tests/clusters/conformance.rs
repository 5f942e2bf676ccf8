//! What the pool relies on in every cluster driver.
//!
//! A test binary takes this in with `#[path = "../clusters/conformance.rs"] mod conformance;`, beside `support`, and
//! runs it with `cluster_conformance!`.

// Not every scheduler can run every case.
#![allow(dead_code)]

use std::rc::Rc;
use std::time::Duration;

use nodetide_planner::{Job, Money, Name, Queue, Resources};
use nodetide_pool::ClusterNodeState::{Drained, Held, Open};
use nodetide_pool::{Cluster, ClusterNode, DriverResult, Opening};
use tokio::runtime::{Builder, Runtime};
use tokio::task::LocalSet;

use crate::support::wait_for;

/// Every node has this many.
pub const NODE_CPUS: u32 = 2;

/// An empty cluster. Only `driver` is called within a runtime.
pub trait Subject {
    fn start() -> Self;

    fn driver(&self) -> Rc<dyn Cluster>;

    /// Starts an instance of [`NODE_CPUS`], which joins as the boot script makes it.
    fn boot(&self, name: &str);

    /// Ends the instance at once, with its jobs. The scheduler is not told.
    fn unplug(&self, name: &str);

    /// Adds a job that runs until `finish`, and that the scheduler may run again. It names memory and a time limit.
    fn submit(&self, cpus: u32);

    /// Ends the jobs that run. No case submits another afterwards.
    fn finish(&self);

    /// Drains the node as an admin would.
    fn hold(&self, _name: &str, _reason: &str) {
        panic!("an admin cannot drain this scheduler's nodes, so leave that case out");
    }

    /// Called while a case waits, for a lab that has to play the nodes' agents.
    fn tick(&self) {}
}

/// Defines a test, with the given attributes, for each case that all drivers must pass and for each that is listed
/// after the subject: `an_admins_drain_is_left_alone` and `evicted_jobs_wait_again`.
macro_rules! cluster_conformance {
    ($(#[$attribute:meta])? $subject:ty $(, $more:ident)*) => {
        $crate::conformance::cluster_conformance!(@tests [$(#[$attribute])?] $subject:
            a_job_keeps_its_class_from_waiting_to_running
            capacity_is_told_apart_from_free_room
            a_drained_node_keeps_its_job_and_takes_no_more_until_it_is_opened
            a_drained_and_empty_node_is_released_and_forgotten
            the_job_of_a_lost_node_runs_again
            $($more)*
        );
    };
    (@tests $attributes:tt $subject:ty: $($case:ident)+) => {
        $($crate::conformance::cluster_conformance!(@test $attributes $subject: $case);)+
    };
    (@test [$(#[$attribute:meta])?] $subject:ty: $case:ident) => {
        #[test]
        $(#[$attribute])?
        fn $case() {
            $crate::conformance::$case(&$crate::conformance::Rig::<$subject>::start());
        }
    };
}
pub(crate) use cluster_conformance;

pub fn a_job_keeps_its_class_from_waiting_to_running(rig: &Rig<impl Subject>) {
    // The policy learns run times by these, so a job that changed class would teach it nothing.
    let class = |job: &Job| (job.shape.need, job.shape.nodes, job.group.clone(), job.account.clone(), job.limit);
    rig.subject.submit(1);
    let waiting = rig.wait_for_jobs(1, 0).waiting[0].clone();
    assert_eq!((waiting.shape.need.cpus(), waiting.shape.nodes, waiting.count, &waiting.held), (1, 1, 1, &None));
    assert!(waiting.shape.need.memory_mib > 0, "{waiting:?}");

    rig.boot_open("first");
    let running = rig.wait_for_jobs(0, 1).running[0].clone();
    assert_eq!(class(&running.job), class(&waiting));
    assert_eq!(running.on, ["first"]);
}

pub fn capacity_is_told_apart_from_free_room(rig: &Rig<impl Subject>) {
    let counted = |resources: Resources| (resources.millicpus, resources.memory_mib, resources.gpus);
    let empty = rig.boot_open("first");
    let capacity = empty.allocatable.expect("the node's capacity");
    assert_eq!((empty.jobs, counted(empty.free)), (0, counted(capacity)));

    rig.subject.submit(1);
    let need = rig.wait_for_jobs(0, 1).running[0].job.shape.need;
    let busy = rig.wait_for_node("first", "to show its job", |node| node.jobs == 1);
    assert_eq!((busy.allocatable, counted(busy.free)), (Some(capacity), counted(capacity - need)));

    rig.subject.finish();
    let emptied = rig.wait_for_node("first", "to be empty", |node| node.jobs == 0);
    assert_eq!((emptied.allocatable, counted(emptied.free)), (Some(capacity), counted(capacity)));
}

pub fn a_drained_node_keeps_its_job_and_takes_no_more_until_it_is_opened(rig: &Rig<impl Subject>) {
    rig.boot_open("first");
    rig.subject.submit(1);
    let first_job = rig.wait_for_jobs(0, 1).running[0].clone();
    // The pool repeats a call whose answer was lost.
    rig.drain("first");
    assert_eq!(rig.drain("first").jobs, 1);

    // The scheduler has had its chance to use the drained node once the job has started elsewhere.
    rig.subject.submit(1);
    rig.wait_for_jobs(1, 1);
    rig.boot_open("second");
    let queue = rig.wait_for_jobs(0, 2);
    assert!(queue.running.contains(&first_job) && queue.running.iter().any(|job| job.on == ["second"]), "{queue:?}");

    rig.drain("second");
    rig.subject.submit(1);
    rig.wait_for_jobs(1, 2);
    rig.open("first");
    rig.wait_for_jobs(0, 3);
    rig.wait_for_node("first", "to run both jobs", |node| node.jobs == 2 && node.state == Open);
}

pub fn a_drained_and_empty_node_is_released_and_forgotten(rig: &Rig<impl Subject>) {
    let names = [Name::from("first")];
    rig.boot_open("first");
    rig.subject.submit(1);
    rig.wait_for_jobs(0, 1);
    rig.drain("first");
    rig.subject.finish();
    rig.wait_for_node("first", "to be empty", |node| node.jobs == 0 && node.state == Drained);

    assert_eq!(rig.call(rig.driver.release(&names)), names);
    rig.subject.unplug("first");
    rig.forget("first", false);
    assert_eq!(rig.call(rig.driver.release(&names)), names, "a node that is out already");
    rig.forget("first", false);
    rig.wait_for_jobs(0, 0);
}

pub fn the_job_of_a_lost_node_runs_again(rig: &Rig<impl Subject>) {
    rig.boot_open("first");
    rig.subject.submit(1);
    rig.wait_for_jobs(0, 1);
    rig.subject.unplug("first");
    rig.forget("first", true);
    rig.assert_the_job_moves_to("second");
}

pub fn evicted_jobs_wait_again(rig: &Rig<impl Subject>) {
    rig.call(rig.driver.evict(&[]));
    rig.boot_open("first");
    rig.subject.submit(1);
    rig.wait_for_jobs(0, 1);
    rig.drain("first");
    rig.call(rig.driver.evict(&["first".into()]));
    rig.wait_for_node("first", "to be empty", |node| node.jobs == 0 && node.state == Drained);
    rig.assert_the_job_moves_to("second");
}

pub fn an_admins_drain_is_left_alone(rig: &Rig<impl Subject>) {
    rig.boot_open("first");
    rig.subject.hold("first", "New fan");
    let held = rig.wait_for_node("first", "to be held", |node| node.state == Held);
    assert!(held.reason.is_some(), "{held:?}");

    // Either call may have been on its way when the admin acted.
    rig.call(rig.driver.drain(&["first".into()]));
    rig.call(rig.driver.open(&[opening("first")]));
    rig.subject.submit(1);
    rig.boot_open("second");
    assert_eq!(rig.wait_for_jobs(0, 1).running[0].on, ["second"]);
    assert_eq!(rig.wait_for_node("first", "to be listed", |_| true), held);
}

/// A subject, its driver and the runtime that the driver's own tasks need. They are dropped in this order.
pub struct Rig<S> {
    driver: Rc<dyn Cluster>,
    tasks: LocalSet,
    runtime: Runtime,
    subject: S,
}

impl<S: Subject> Rig<S> {
    pub fn start() -> Self {
        let (subject, tasks) = (S::start(), LocalSet::new());
        let runtime = Builder::new_current_thread().enable_all().build().unwrap();
        Self { driver: tasks.block_on(&runtime, async { subject.driver() }), tasks, runtime, subject }
    }

    #[track_caller]
    fn call<T>(&self, call: impl Future<Output = DriverResult<T>>) -> T {
        self.tasks.block_on(&self.runtime, call).unwrap()
    }

    /// Lists the queue and then the nodes, as the pool does, until `look` finds something.
    #[track_caller]
    fn wait_for<T>(&self, what: &str, look: impl Fn(&Queue, &[ClusterNode]) -> Option<T>) -> T {
        wait_for(what, || {
            self.subject.tick();
            let (queue, nodes) = self.call(async {
                // A driver that watches the cluster hears of changes only while its runtime runs.
                tokio::time::sleep(Duration::from_millis(20)).await;
                Ok((self.driver.queue().await?, self.driver.nodes().await?))
            });
            look(&queue, &nodes)
        })
    }

    #[track_caller]
    fn wait_for_jobs(&self, waiting: usize, running: usize) -> Queue {
        self.wait_for(&format!("{waiting} waiting and {running} running"), |queue, _| {
            (queue.waiting.len() == waiting && queue.running.len() == running).then(|| queue.clone())
        })
    }

    #[track_caller]
    fn wait_for_node(&self, name: &str, what: &str, holds: impl Fn(&ClusterNode) -> bool) -> ClusterNode {
        self.wait_for(&format!("node {name} {what}"), |_, nodes| {
            nodes.iter().find(|node| node.name == name && holds(node)).cloned()
        })
    }

    #[track_caller]
    fn boot_open(&self, name: &str) -> ClusterNode {
        self.subject.boot(name);
        self.wait_for_node(name, "to join", |node| matches!(node.state, Open | Drained));
        self.open(name)
    }

    #[track_caller]
    fn open(&self, name: &str) -> ClusterNode {
        self.call(self.driver.open(&[opening(name)]));
        self.wait_for_node(name, "to be open", |node| node.state == Open)
    }

    #[track_caller]
    fn drain(&self, name: &str) -> ClusterNode {
        self.call(self.driver.drain(&[name.into()]));
        self.wait_for_node(name, "to be drained", |node| node.state == Drained)
    }

    #[track_caller]
    fn forget(&self, name: &str, lost: bool) {
        self.call(self.driver.forget(&[name.into()], lost));
        self.wait_for("the node's record to go", |_, nodes| nodes.iter().all(|node| node.name != name).then_some(()));
    }

    #[track_caller]
    fn assert_the_job_moves_to(&self, name: &str) {
        let waiting = self.wait_for_jobs(1, 0).waiting.remove(0);
        assert_eq!(waiting.held, None, "no node would be bought for it");
        self.boot_open(name);
        assert_eq!(self.wait_for_jobs(0, 1).running[0].on, [name]);
    }
}

fn opening(name: &str) -> Opening {
    Opening { name: name.into(), instance: name.into(), price: Money::ZERO }
}
