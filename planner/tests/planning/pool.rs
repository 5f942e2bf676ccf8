//! A pool to plan for, and short ways to write sizes, jobs and nodes.

use std::sync::Arc;
use std::time::Duration;

pub use nodetide_planner::*;

pub const MINUTE: Duration = Duration::from_mins(1);
pub const HOUR: Duration = Duration::from_hours(1);
pub const START: Time = Time::from_millis(1_000_000_000_000);

pub fn money(amount: f64) -> Money {
    amount.try_into().unwrap()
}

/// With 1000 MiB for each CPU.
pub fn size(name: &str, cpus: u32, price: f64) -> Size {
    Size { name: name.into(), capacity: Resources::new(cpus, cpus * 1000, 0), price: money(price), ..Size::default() }
}

/// `small` has 2 CPUs for 1, and `big` 8 for 5, so sharing a big one never pays.
pub fn small_and_big() -> Vec<Size> {
    vec![size("small", 2, 1.0), size("big", 8, 5.0)]
}

pub fn job(id: &str, cpus: u32, nodes: u32) -> Job {
    Job::new(id, Shape::new(Resources::new(cpus, 100, 0), nodes))
}

pub fn jobs(count: u32, cpus: u32) -> Vec<Job> {
    (0..count).map(|index| job(&format!("{cpus}-{index}"), cpus, 1)).collect()
}

pub fn rules(sizes: Vec<Size>) -> Rules {
    let scaling = Scaling { idle_timeout: Some(MINUTE * 5), ..Scaling::default() };
    Rules { limits: Limits::UNCAPPED, scaling, clouds: vec![CloudTerms::new("cloud")], sizes, partitions: Vec::new() }
}

pub struct Pool {
    pub planner: Planner,
    pub now: Time,
    pub nodes: Vec<Node>,
    pub foreign: Vec<ForeignNode>,
    pub bars: Vec<Bar>,
    pub full_zones: Vec<FullZone>,
    pub running: Vec<Arc<Running>>,
}

impl Pool {
    pub fn new(sizes: Vec<Size>) -> Self {
        Self::with(sizes, |_| {})
    }

    pub fn with(sizes: Vec<Size>, change: impl FnOnce(&mut Rules)) -> Self {
        let mut rules = rules(sizes);
        change(&mut rules);
        Self {
            planner: Planner::new(rules),
            now: START,
            nodes: vec![],
            foreign: vec![],
            bars: vec![],
            full_zones: vec![],
            running: vec![],
        }
    }

    /// A node on which `busy_cpus` jobs of one CPU run.
    pub fn add(&mut self, size: usize, stage: Stage, busy_cpus: u32) -> &mut Node {
        let Size { capacity, price, cloud, partition, .. } = self.planner.rules().sizes[size];
        self.nodes.push(Node {
            stage,
            partition,
            jobs: busy_cpus,
            free: capacity - Resources::new(busy_cpus, 0, 0),
            idle_listings: if busy_cpus == 0 { 2 } else { 0 },
            ..Node::requested(format!("n{}", self.nodes.len()).into(), Some(size), cloud, price, self.now)
        });
        self.nodes.last_mut().unwrap()
    }

    pub fn world(&self) -> World<'_> {
        let Self { now, nodes, foreign, bars, .. } = self;
        World { now: *now, nodes, foreign, bars, nodes_listed: Some(*now), ..World::default() }
    }

    pub fn plan(&mut self, waiting: &[Job]) -> Plan {
        self.plan_in(waiting, |_| {})
    }

    pub fn plan_in(&mut self, waiting: &[Job], change: impl FnOnce(&mut World<'_>)) -> Plan {
        self.planner
            .observe_queue(Arc::new(Queue { waiting: waiting.to_vec(), running: self.running.clone() }), self.now);
        let Self { now, nodes, foreign, bars, full_zones, planner, .. } = self;
        let mut world =
            World { now: *now, nodes, foreign, bars, full_zones, nodes_listed: Some(*now), ..World::default() };
        change(&mut world);
        let plan = planner.plan(&world);
        assert_eq!(check(planner.rules(), &world, &plan), Ok(()));
        plan
    }

    /// The names of the sizes bought, sorted.
    pub fn buys(&mut self, waiting: &[Job]) -> Vec<String> {
        let plan = self.plan(waiting);
        let mut names: Vec<_> = plan.purchases(self.planner.rules()).iter().map(|node| node.size.to_string()).collect();
        names.sort();
        names
    }

    pub fn reasons(&mut self, waiting: &[Job]) -> Vec<JobReason> {
        self.plan(waiting).reasons.iter().cloned().collect()
    }

    pub fn actions(&mut self, waiting: &[Job]) -> Vec<Option<Action>> {
        actions(&self.plan(waiting))
    }

    pub fn wait(&mut self, time: Duration) {
        self.now = self.now + time;
    }
}

pub fn actions(plan: &Plan) -> Vec<Option<Action>> {
    plan.verdicts.iter().map(|verdict| verdict.action).collect()
}
