//! What the daemon asks of a cloud while its pool is at rest. Sockets cannot run on virtual time, so the daemon runs
//! against the simulated cloud, and its calls are noted.

use std::cell::RefCell;
use std::rc::Rc;
use std::time::Duration;

use async_trait::async_trait;
use nodetide_actors::{Clock, Parts};
use nodetide_planner::{CloudTerms, Limits, Name, Rules, Size, Time};
use nodetide_pool::{Batch, Cloud, CloudSettings, Created, DriverResult, Instance, InstanceRef, NoJournal, Settings};
use nodetide_sim::World;

#[derive(Debug, PartialEq, Eq)]
pub enum Call {
    List,
    LookUp,
    Sweep,
}

struct Noted(Rc<dyn Cloud>, RefCell<Vec<Call>>);

#[async_trait(?Send)]
impl Cloud for Noted {
    async fn list(&self, owner: &str) -> DriverResult<Vec<Instance>> {
        self.1.borrow_mut().push(Call::List);
        self.0.list(owner).await
    }

    async fn look_up(&self, owner: &str, ids: &[Name]) -> DriverResult<Vec<Instance>> {
        self.1.borrow_mut().push(Call::LookUp);
        self.0.look_up(owner, ids).await
    }

    async fn sweep(&self, _: &str, _: &str) -> DriverResult<()> {
        self.1.borrow_mut().push(Call::Sweep);
        Ok(())
    }

    async fn create(&self, batch: &Batch) -> DriverResult<Vec<Created>> {
        self.0.create(batch).await
    }

    async fn destroy(&self, instances: &[InstanceRef]) -> DriverResult<()> {
        self.0.destroy(instances).await
    }

    fn timeout(&self) -> Duration {
        self.0.timeout()
    }
}

/// Of a pool that keeps one node, once that has joined.
pub fn calls_in_an_hour(cloud: CloudSettings, size: Size) -> Vec<Call> {
    let limits = Limits { min_nodes: 1, ..Limits::UNCAPPED };
    let rules = Rules {
        limits,
        scaling: Default::default(),
        clouds: vec![CloudTerms::new("sky")],
        sizes: vec![size],
        partitions: Vec::new(),
    };
    let (polling, spend) = Default::default();
    let settings = Settings {
        owner: "lab".into(),
        rules,
        clouds: vec![cloud],
        polling,
        spend,
        dry_run: false,
        schedules: Vec::new(),
    };
    let runtime = tokio::runtime::Builder::new_current_thread().enable_time().start_paused(true).build().unwrap();
    tokio::task::LocalSet::new().block_on(&runtime, async {
        let clock = Clock::starting_at(Time::from_millis(1_800_000_000_000));
        let world = World::new(clock, Duration::from_secs(90), &settings.rules.sizes);
        let noted = Rc::new(Noted(world.cloud(0), RefCell::default()));
        let parts = Parts {
            cluster: world.cluster(),
            clouds: vec![noted.clone()],
            journal: Box::new(NoJournal),
            clock,
            seed: 0,
        };
        let _daemon = nodetide_actors::start(settings, parts).unwrap();
        for span in [Duration::from_mins(30), Duration::from_hours(1)] {
            noted.1.take();
            let end = clock.now() + span;
            while clock.now() < end {
                world.step(end).await;
            }
        }
        assert_eq!(world.look(|state| state.cluster_nodes().len()), 1);
        noted.1.take()
    })
}
