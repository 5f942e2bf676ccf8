//! The promises about money, which take hours to show: one lasting waste, or one tight budget, on a pool that has
//! come through a storm. The nodes and the bill are the world's own.

use std::collections::BTreeSet;
use std::time::Duration;

use nodetide_actors::{Budget, Per};
use nodetide_planner::{Job, Money};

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
                self.lab.steer(nodetide_actors::Steer::Retry { subject: None, keep_failed: false }).unwrap();
            }
        }
    }

    /// The jobs all wait before there is a node, or none is longer than `longest_job`: no other can be foreseen.
    pub(super) fn check_that_the_budget_holds(&mut self) {
        // Jobs' start times are the scheduler's, so the two clocks must agree.
        (self.lab.clock_error, self.lab.settings.spend.calendar.per) = (0, Per::Day);
        self.lab.start();
        self.lab.run(MINUTE);
        let (snapshot, allowed) = (self.lab.snapshot(), price(self.random.u32(2..30)));
        let longest_job = if self.random.bool() { HOUR * 2 } else { Duration::ZERO };
        let budget = Budget { amount: snapshot.spending.spent + allowed, longest_job };
        self.lab.reload(|settings| settings.spend.budget = Some(budget)).unwrap();
        let (before, end) =
            (self.lab.bill(), self.lab.now() + (snapshot.spending.until - snapshot.at).min(HOUR * 5) - MINUTE * 5);
        let submit = |storm: &mut Self| {
            let (job, run) = (storm.draw_job(), SECOND * storm.random.u32(60..7200));
            let limit = (!storm.one_in(4)).then_some(run);
            storm.lab.submit(Job { limit, ..job }, run);
        };
        (0..self.random.u32(3..25)).for_each(|_| submit(self));
        while self.lab.now() < end {
            self.lab.run((end - self.lab.now()).min(MINUTE * 20));
            if !longest_job.is_zero() {
                submit(self);
            }
            if self.one_in(6) {
                self.lab.start();
            }
        }
        let spent: Money = self.lab.bill() - before;
        self.lab.require(Promise::BudgetHolds, spent <= allowed, &format!("{spent} was spent of {allowed}"));
        self.lab.reload(|settings| settings.spend.budget = None).unwrap();
        self.lab.settle();
    }
}
