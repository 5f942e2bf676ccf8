//! The same storms on a pool with partitions and accounts, which reloads add, remove and resize.

use std::ops::Range;

use nodetide_planner::{Job, PARTITION_FEATURE, Partition, Rules};
use nodetide_pool::{Budget, Payer, Per, TeamBudget};

use super::{Storm, chosen_seeds, is_caught};
use crate::lab::*;

const NAMES: [&str; 3] = ["a", "b", "c"];

/// Returns the partitions that it had.
pub(super) fn undivide(rules: &mut Rules) -> Vec<Partition> {
    rules.sizes.dedup_by(|one, other| one.is_copy_of(other));
    for size in &mut rules.sizes {
        size.partition = None;
        size.features.retain(|feature| !feature.starts_with(PARTITION_FEATURE));
    }
    std::mem::take(&mut rules.partitions)
}

/// `a` has every size, and the others all but the small one.
pub(super) fn divide(rules: &mut Rules, partitions: Vec<Partition>) {
    let has_others = rules.sizes.iter().any(|size| size.name != "small");
    rules
        .divide(partitions.clone(), |place, size| partitions[place].name == "a" || size.name != "small" || !has_others);
}

impl Storm {
    fn with_partitions(mut self) -> Self {
        let partitions = vec![self.draw_partition("a", 3..7, 9..16), self.draw_partition("b", 3..7, 9..16)];
        divide(&mut self.base.rules, partitions);
        self.lab.reload(|settings| *settings = self.base.clone()).unwrap();
        self
    }

    fn draw_partition(&mut self, name: &str, nodes: Range<u32>, prices: Range<u32>) -> Partition {
        let mut partition = Partition::new(name);
        partition.limits.max_nodes = self.random.u32(nodes);
        partition.limits.max_total_price = price(self.random.u32(prices));
        partition
    }

    pub(super) fn edit_partitions(&mut self, partitions: &mut Vec<Partition>) {
        if self.base.rules.partitions.is_empty() {
            return;
        }
        let name = self.pick(NAMES).unwrap();
        match self.random.u32(0..8) {
            0 => partitions.clear(),
            1 => partitions.retain(|own| own.name != name),
            2..6 => {
                partitions.retain(|own| own.name != name);
                let mut partition = self.draw_partition(name, 0..6, 0..12);
                partition.limits.min_nodes = self.random.u32(0..3);
                partitions.insert(0, partition);
            }
            _ => {}
        }
    }

    /// Accounts have the same names as partitions.
    pub(super) fn edit_team_budgets(&mut self, teams: &mut Vec<TeamBudget>) {
        if !self.base.rules.partitions.is_empty() && self.one_in(3) {
            let name = self.pick(NAMES).unwrap().into();
            let payer = if self.random.bool() { Payer::Account(name) } else { Payer::Partition(name) };
            let budget = Budget { amount: price(self.random.u32(1..60)), longest_job: MINUTE * self.random.u32(0..2) };
            teams.retain(|team| team.payer != payer);
            teams.push(TeamBudget { payer, budget, per: Per::Day });
        }
    }

    pub(super) fn maybe_in_a_partition(&mut self, job: Job) -> Job {
        if self.base.rules.partitions.is_empty() || self.one_in(4) {
            job
        } else {
            Job { account: self.pick(NAMES).map(Into::into), ..within(NAMES[self.random.usize(..2)], job) }
        }
    }
}

#[test]
fn the_oracle_catches_a_break_of_a_partitions_caps_or_budget() {
    for (sabotage, promise) in [
        (Sabotage::OneNodeTooManyInEachPartition, Promise::CapsHold),
        (Sabotage::DoubleEachPartitionsPrice, Promise::CapsHold),
        (Sabotage::DoubleEachPartitionsBudget, Promise::BudgetHolds),
    ] {
        let storm = |seed| Storm::new(seed, Some(sabotage)).with_partitions();
        assert!(is_caught(promise, storm), "{sabotage:?} went unnoticed");
    }
}

#[test]
fn the_promises_hold_through_storms_with_partitions() {
    let fails =
        |&seed: &u64| std::panic::catch_unwind(|| drop(Storm::new(seed, None).with_partitions().run())).is_err();
    assert_eq!(
        chosen_seeds().filter(fails).collect::<Vec<_>>(),
        [0; 0],
        "run one again with STORM_SEEDS and STORM_LOG"
    );
}
