//! Money buys work. That takes hours to show: one lasting waste, on a pool that has come through a storm. The nodes
//! that are counted are the world's own.

use std::collections::BTreeSet;
use std::time::Duration;

use super::Storm;
use super::site::WIDEST_JOB;
use crate::lab::*;

/// By then every brake has reached its longest interval, of two hours.
const SETTLING: Duration = Duration::from_hours(5);
const WATCH: Duration = Duration::from_hours(4);

impl Storm {
    /// One job is enough to waste nodes for ever.
    pub(super) fn curse(&mut self) {
        use BadImage::{BrokenProlog, JoinsAndDies, NeverJoins, Unhealthy};
        let job = self.draw_job();
        match self.random.u32(0..8) {
            0 => self.lab.submit_stuck(&format!("stuck{}", self.step), job),
            1 => self.lab.submit_stuck(&format!("misfit{}", self.step), misfit(job)),
            2 => {
                self.lab.outside.curses.borrow_mut().is_poison_active = true;
                self.lab.submit(poison(job), MINUTE * 5);
            }
            3 => {
                self.lab.narrate(|| "there is nearly enough quota".into());
                (0..self.base.clouds.len())
                    .for_each(|cloud| self.lab.inject_for(Call::Create(cloud), Fault::Quota(2), SETTLING + WATCH));
                self.lab.submit(crate::lab::job(4, WIDEST_JOB), MINUTE * 5);
            }
            image => {
                self.lab.spoil_image([NeverJoins, JoinsAndDies, Unhealthy, BrokenProlog][image as usize - 4], None);
                self.lab.submit(job, MINUTE * 5);
            }
        }
    }

    pub(super) fn check_that_money_buys_work(&mut self) {
        self.curse();
        self.run_unattended(SETTLING);
        let before = self.lab.bought().len();
        self.run_unattended(WATCH);
        let attempts: BTreeSet<_> = self.lab.bought()[before..].iter().map(|node| node.created).collect();
        let most = 2 * self.base.rules.sizes.len();
        let breach = format!("{} purchases in {WATCH:?} did no work", attempts.len());
        self.lab.require(Promise::MoneyBuysWork, attempts.len() <= most, &breach);
        let is_told = attempts.is_empty() || self.lab.alerts(AlertKind::BreakerOpen);
        self.lab.require(Promise::MoneyBuysWork, is_told, "nodes are wasted, and no alert says so");
        self.lab.heal();
        self.lab.lift_curses();
        self.lab.settle();
    }

    fn run_unattended(&mut self, time: Duration) {
        for _ in 0..time.as_secs() / 600 {
            self.lab.run(MINUTE * 10);
            if self.lab.outside.sabotage.get() == Some(Sabotage::ForgetFailures) {
                self.lab.steer(nodetide_pool::Steer::Retry { subject: None, keep_failed: false }).unwrap();
            }
        }
    }
}
