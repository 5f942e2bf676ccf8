//! The budgets hold: hours of jobs, restarts and reloads under tight ones, on a pool that has come through a storm.
//! The bills are the world's own.

use std::time::Duration;

use nodetide_planner::{Job, Money, Name, Partition};
use nodetide_pool::{Budget, Payer, Per, TeamBudget};

use super::Storm;
use super::partitions::{divide, undivide};
use crate::lab::*;

/// A node is open for a moment after it has joined or taken a job. By then it has been closed again.
const CLOSING_TIME: Duration = Duration::from_mins(3);

/// The most that the whole bill of a partition, or of the pool, may come to.
type Ceiling = (Option<Name>, Money);

impl Storm {
    pub(super) fn check_that_the_budgets_hold(&mut self) {
        // Jobs' start times are the scheduler's, so the two clocks must agree.
        (self.lab.clock_error, self.lab.settings.spend.calendar.per) = (0, Per::Day);
        let longest_job = if self.random.bool() { HOUR * 2 } else { Duration::ZERO };
        let ceilings = self.tighten_budgets(longest_job);
        let snapshot = self.lab.snapshot();
        let end = self.lab.now() + (snapshot.spending.until - snapshot.at).min(HOUR * 5) - MINUTE * 5;
        (0..self.random.u32(3..25)).for_each(|_| self.submit_long_job());
        while self.lab.now() < end {
            self.lab.run((end - self.lab.now()).min(MINUTE * 20));
            if !longest_job.is_zero() || self.is_steady() {
                self.submit_long_job();
            }
            match self.random.u32(0..6) {
                0 => self.lab.start(),
                1 | 2 => self.reload_partitions(),
                _ => {}
            }
        }
        for (partition, ceiling) in ceilings {
            let bill = self.bill_of(partition.as_ref());
            let breach = format!("{} has cost {bill}, above {ceiling}", partition.as_deref().unwrap_or("the pool"));
            self.lab.require(Promise::BudgetHolds, bill <= ceiling, &breach);
        }
        self.lab.reload(|settings| *settings = self.base.clone()).unwrap();
    }

    /// Allows a little more than the daemon has counted: to each partition, to the pool, or to all of them.
    fn tighten_budgets(&mut self, longest_job: Duration) -> Vec<Ceiling> {
        let partitions: Vec<Name> = self.base.rules.partitions.iter().map(|own| own.name.clone()).collect();
        let of_partition = |name: &Name| TeamBudget {
            payer: Payer::Partition(name.clone()),
            budget: Budget { amount: price(1_000_000), longest_job },
            per: Per::Day,
        };
        self.lab.settings.spend.teams = partitions.iter().map(of_partition).collect();
        self.lab.start();
        self.lab.run(MINUTE);
        let (snapshot, mut spend, mut ceilings) = (self.lab.snapshot(), self.lab.settings.spend.clone(), Vec::new());
        for ((name, team), counted) in partitions.iter().zip(&mut spend.teams).zip(snapshot.team_spending.iter()) {
            let allowed = price(self.random.u32(2..20));
            team.budget.amount = counted.spent + allowed;
            ceilings.push((Some(name.clone()), self.bill_of(Some(name)) + allowed));
        }
        if partitions.is_empty() || self.one_in(3) {
            let allowed = price(self.random.u32(2..30));
            spend.budget = Some(Budget { amount: snapshot.spending.spent + allowed, longest_job });
            ceilings.push((None, self.bill_of(None) + allowed));
        }
        self.lab.reload(|settings| settings.spend = spend).unwrap();
        ceilings
    }

    fn bill_of(&self, partition: Option<&Name>) -> Money {
        let feature = partition.map(|name| Partition::new(name.clone()).feature());
        self.lab.bill_of(|size| feature.as_ref().is_none_or(|feature| size.has_feature(feature)))
    }

    fn submit_long_job(&mut self) {
        let (job, run) = (self.draw_job(), SECOND * self.random.u32(60..7200));
        let limit = (!self.one_in(4)).then_some(run);
        self.lab.submit(Job { limit, ..job }, run);
    }

    /// No node is about to be opened, or has just been. No daemon could keep a new job off one that is.
    fn is_steady(&self) -> bool {
        let now = self.lab.now();
        self.lab.bought().iter().all(|node| node.created + BOOT + CLOSING_TIME < now)
            && self.lab.outside.world.look(|state| {
                state
                    .history()
                    .jobs
                    .iter()
                    .all(|job| job.start.as_ref().is_some_and(|start| start.at + CLOSING_TIME < now))
            })
    }

    fn reload_partitions(&mut self) {
        let mut rules = self.lab.settings.rules.clone();
        let mut partitions = undivide(&mut rules);
        self.edit_partitions(&mut partitions);
        divide(&mut rules, partitions);
        self.lab.reload(|settings| settings.rules = rules).unwrap();
    }
}
