//! After the storm: with the faults over and no restart to help it, the daemon must put everything right.

use nodetide_planner::{Job, NodeReason};
use nodetide_pool::Steer;

use super::Storm;
use crate::lab::*;

impl Storm {
    pub(super) fn calm(&mut self) {
        self.heal();
        self.lab.eventually(Promise::NoJobStarves, "every job and node had a reason", has_reasons);
        self.clear_afflictions();
        self.lab.settle();
        match self.random.u32(0..4) {
            0 => self.check_that_money_buys_work(),
            1 => self.check_that_the_budgets_hold(),
            _ => self.serve_the_urgent_under_load(),
        }
        self.lab.settle();
    }

    fn heal(&mut self) {
        self.lab.narrate(|| "the storm is over".into());
        if self.lab.outside.fuse.is_blown() {
            self.restart();
        }
        self.lab.outside.fuse.set(None);
        self.lab.outside.journal.is_full.set(false);
        self.lab.outside.world.act(|state| state.boot_time = BOOT);
        self.lab.heal();
        self.lab.lift_curses();
        while !self.foreigners.is_empty() {
            self.dismiss_foreigner();
        }
        self.lab.reload(|settings| *settings = self.base.clone()).unwrap();
        self.lab.run(MINUTE);
        self.lab.steer(Steer::Resume).unwrap();
        if std::mem::take(&mut self.has_asked_to_keep_a_node) {
            self.lab.steer(Steer::Retry { subject: None, keep_failed: false }).unwrap();
        }
        for node in &self.lab.snapshot().nodes {
            drop(self.lab.steer(Steer::Release(node.name.clone())));
        }
    }

    /// A node that is dead or never joins must go by itself, once the scheduler has given up on its jobs.
    fn clear_afflictions(&mut self) {
        let is_dead = |lab: &Lab, name: &str| lab.state_of(name).is_none_or(|state| state == ClusterNodeState::Down);
        let dead: Vec<_> = self.lab.pool().into_iter().filter(|name| is_dead(&self.lab, name)).collect();
        self.lab.outside.world.act(|state| dead.iter().for_each(|name| state.requeue_jobs_on(name)));
        self.lab.eventually(Promise::NothingLeaks, "the dead nodes went", |lab| {
            !dead.iter().any(|name| lab.exists(name) && is_dead(lab, name))
        });
        self.step = usize::MAX - 1;
        self.recover();
    }

    /// A stream of small jobs keeps the pool full and every node busy, and urgent ones must start all the same.
    fn serve_the_urgent_under_load(&mut self) {
        self.lab.narrate(|| "a stream of small jobs begins".into());
        for _ in 0..2 {
            (0..8).for_each(|_| self.stream_for_a_minute());
            let urgent = self.lab.outside.world.look(|state| state.history().jobs.len());
            let (job, submitted) = (Job { priority: 100, ..self.draw_job() }, self.lab.now());
            self.lab.narrate(|| format!("{job:?} is urgent"));
            self.lab.submit(job, MINUTE);
            while !self.lab.has_started(urgent) {
                self.stream_for_a_minute();
                let is_in_time = self.lab.now() < submitted + HOUR * 3;
                self.lab.require(Promise::NoJobStarves, is_in_time, "the urgent job never started");
            }
        }
    }

    fn stream_for_a_minute(&mut self) {
        for _ in self.lab.outside.world.look(|state| state.queue().waiting.len())..30 {
            self.lab.submit(job(1, 1), SECOND * self.random.u32(200..500));
        }
        self.lab.run(MINUTE);
    }
}

fn has_reasons(lab: &Lab) -> bool {
    let (snapshot, queue) = (lab.snapshot(), lab.outside.world.look(|state| state.queue()));
    let is_explained = |name| snapshot.nodes.iter().any(|node| node.name == name && node.reason != NodeReason::Unknown);
    lab.pool().into_iter().all(is_explained)
        && queue.waiting.iter().all(|job| lab.reason_for(job.id.parse().unwrap()).is_some())
}
