//! Lets virtual time pass, until a condition holds or a promise is broken.

use std::time::Duration;

use super::{AlertKind, Lab, Promise, is_ours};

/// Longer than every default deadline put together.
const PATIENCE: Duration = Duration::from_hours(8);

impl Lab {
    #[track_caller]
    pub fn run(&self, time: Duration) {
        self.run_until(time, |_| false);
    }

    /// Returns how long it took.
    #[track_caller]
    pub fn until(&self, what: &str, holds: impl Fn(&Self) -> bool) -> Duration {
        let began = self.now();
        assert!(self.run_until(PATIENCE, holds), "it never came to pass that {what}\n{}", self.account());
        self.now() - began
    }

    /// For the promises that only time can break.
    #[track_caller]
    pub fn eventually(&self, promise: Promise, what: &str, holds: impl Fn(&Self) -> bool) {
        self.require(promise, self.run_until(PATIENCE, holds), &format!("it never came to pass that {what}"));
    }

    #[track_caller]
    pub fn require(&self, promise: Promise, holds: bool, breach: &str) {
        assert!(holds, "{promise:?}: {breach}\n{}", self.account());
    }

    /// Runs until every job has finished, and nothing of ours is left in the cloud, the cluster or the journal.
    #[track_caller]
    pub fn settle(&self) {
        self.finish_jobs();
        self.eventually(Promise::NothingLeaks, "the pool was empty", |lab| lab.pool().is_empty());
        self.eventually(Promise::NothingLeaks, "the cluster forgot our nodes", |lab| {
            // Without the journal or the instance, nothing shows that a record in the cluster is ours.
            !lab.cluster_nodes()
                .iter()
                .any(|node| is_ours(&node.name) && lab.outside.oracle.borrow().can_be_known(&node.name))
        });
        self.eventually(Promise::NothingLeaks, "the daemon forgot them", |lab| {
            lab.snapshot().nodes.is_empty() && lab.outside.journal.is_empty()
        });
    }

    #[track_caller]
    pub fn finish_jobs(&self) {
        let finished = |lab: &Self| lab.outside.world.look(|state| state.finished_jobs());
        while !self.all_finished() {
            let before = finished(self);
            self.eventually(Promise::NoJobStarves, "another job finished", |lab| finished(lab) > before);
        }
    }

    #[track_caller]
    fn run_until(&self, limit: Duration, holds: impl Fn(&Self) -> bool) -> bool {
        let deadline = self.now() + limit;
        loop {
            self.narrate_news();
            if let Some((promise, breach)) = self.outside.oracle.borrow().first_breach() {
                self.require(promise, false, &breach);
            }
            assert!(self.process.is_none() || !self.alerts(AlertKind::PlanRejected), "{}", self.account());
            if holds(self) || self.now() >= deadline {
                return holds(self);
            }
            self.block_on(async {
                self.outside.world.step(deadline.min(self.now() + self.stride)).await;
                self.outside.deliver_late_effects().await;
                self.outside.work_curses();
            });
        }
    }
}
