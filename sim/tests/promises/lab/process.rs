//! The daemon's process, and what can be done to it.

use std::cell::RefCell;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use nodetide_actors::{Clock, Handle, Parts};
use nodetide_planner::Time;
use nodetide_pool::{DaemonError, Event, Settings, Snapshot, Steer, SteerError};
use tokio::sync::{broadcast, watch};
use tokio::task::LocalSet;

use super::faulty::{FaultyCloud, FaultyCluster};
use super::{HOUR, Lab};

pub struct Process {
    handle: Handle,
    snapshots: watch::Receiver<Arc<Snapshot>>,
    pub events: RefCell<broadcast::Receiver<Event>>,
    tasks: LocalSet,
}

impl Lab {
    pub fn start(&mut self) {
        self.try_start().unwrap();
    }

    pub fn try_start(&mut self) -> Result<(), DaemonError> {
        self.crash();
        self.starts += 1;
        self.narrate(|| format!("start, with the clock {} ms wrong and {:?}", self.clock_error, self.settings));
        let outside = &self.outside;
        outside.oracle.borrow_mut().adopt(&self.settings);
        outside.oracle.borrow_mut().note_start(|name| outside.journal.knows(name));
        let parts = Parts {
            cluster: Rc::new(FaultyCluster(outside.clone())),
            clouds: (0..self.settings.clouds.len())
                .map(|index| Rc::new(FaultyCloud(outside.clone(), index)) as _)
                .collect(),
            journal: Box::new(outside.journal.clone()),
            clock: Clock::starting_at(Time::from_millis(
                self.now().as_millis().saturating_add_signed(self.clock_error),
            )),
            seed: self.starts,
        };
        let tasks = LocalSet::new();
        let settings = self.as_given(&self.settings);
        let handle = tasks.block_on(self.runtime, async { nodetide_actors::start(settings, parts) })?;
        self.process =
            Some(Process { snapshots: handle.snapshots(), events: RefCell::new(handle.events()), handle, tasks });
        Ok(())
    }

    /// As `kill -9` does.
    pub fn crash(&mut self) {
        self.narrate(|| "crash".into());
        self.process = None;
        self.outside.fuse.set(None);
    }

    pub fn lose_journal(&mut self) {
        self.crash();
        self.narrate(|| "the journal is lost".into());
        self.outside.journal.lose();
        self.outside.oracle.borrow_mut().note_journal_lost();
    }

    /// As SIGSTOP or a paused machine does: the world goes on, and then all of the daemon's timers are due at once.
    pub fn freeze(&mut self, time: Duration) {
        // What it has decided on is sent first, since no daemon could call that back.
        self.block_on(async {
            for _ in 0..100 {
                tokio::task::yield_now().await;
            }
        });
        self.narrate(|| format!("freeze for {time:?}"));
        let process = self.process.take();
        self.run(time);
        self.process = process;
    }

    fn as_given(&self, settings: &Settings) -> Settings {
        let mut settings = settings.clone();
        self.outside.sabotage.get().inspect(|sabotage| sabotage.settings(&mut settings));
        settings
    }

    pub fn reload(&mut self, edit: impl FnOnce(&mut Settings)) -> Result<(), DaemonError> {
        let mut settings = self.settings.clone();
        edit(&mut settings);
        self.narrate(|| format!("reload {settings:?}"));
        self.outside.oracle.borrow_mut().offer(&settings);
        let outcome = self.block_on(self.handle().reload(self.as_given(&settings)));
        if outcome.is_ok() {
            self.settings = settings;
        }
        self.outside.oracle.borrow_mut().adopt(&self.settings);
        outcome
    }

    pub fn steer(&self, steer: Steer) -> Result<String, SteerError> {
        let oracle = &self.outside.oracle;
        match &steer {
            Steer::Destroy { node, force: true } => oracle.borrow_mut().note_forced(node),
            Steer::Down { force: true } => oracle.borrow_mut().note_all_forced(),
            Steer::Release(node) | Steer::Drain { node, .. } | Steer::Destroy { node, .. } => {
                oracle.borrow_mut().note_hold(node, false);
            }
            _ => {}
        }
        let outcome = self.block_on(self.handle().steer(steer.clone()));
        if let (Steer::Hold(node), Ok(_)) = (steer, &outcome) {
            oracle.borrow_mut().note_hold(&node, true);
        }
        outcome
    }

    pub fn handle(&self) -> &Handle {
        &self.process.as_ref().expect("the daemon is not running").handle
    }

    pub fn snapshot(&self) -> Arc<Snapshot> {
        self.process.as_ref().expect("the daemon is not running").snapshots.borrow().clone()
    }

    pub fn block_on<T>(&self, future: impl Future<Output = T>) -> T {
        let bounded = async { tokio::time::timeout(HOUR * 24, future).await.expect("it never returned") };
        match &self.process {
            Some(process) => process.tasks.block_on(self.runtime, bounded),
            None => self.runtime.block_on(bounded),
        }
    }
}
