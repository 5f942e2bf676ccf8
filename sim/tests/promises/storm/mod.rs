//! Seeded storms: hours of jobs, faults, crashes and meddling on a site drawn from the seed, and then a calm in which
//! everything must come right.
//!
//! `STORM_SEEDS=0..10000` runs other seeds than the quick set. `STORM_LOG=1` prints all that happens.

mod budgets;
mod calm;
mod faults;
mod mishaps;
mod money;
mod partitions;
mod site;

use std::collections::BTreeMap;
use std::ops::Range;
use std::panic::{RefUnwindSafe, catch_unwind};
use std::time::Duration;

use fastrand::Rng;
use nodetide_planner::Name;
use nodetide_pool::Settings;

use crate::lab::*;

const QUICK_SEEDS: Range<u64> = 0..24;
const STEPS: usize = 120;

struct Storm {
    lab: Lab,
    random: Rng,
    /// Under these, every job of the storm can run.
    base: Settings,
    /// Nodes in a state that is not the daemon's doing, with the step at which they leave it.
    afflicted: BTreeMap<Name, (ClusterNodeState, usize)>,
    foreigners: Vec<Name>,
    has_asked_to_keep_a_node: bool,
    step: usize,
}

impl Storm {
    fn new(seed: u64, sabotage: Option<Sabotage>) -> Self {
        let mut random = Rng::with_seed(seed);
        let mut lab = site::draw(&mut random);
        lab.outside.sabotage.set(sabotage);
        lab.is_narrated = std::env::var_os("STORM_LOG").is_some();
        lab.start();
        Self {
            base: lab.settings.clone(),
            lab,
            random,
            afflicted: BTreeMap::new(),
            foreigners: Vec::new(),
            has_asked_to_keep_a_node: false,
            step: 0,
        }
    }

    fn run(mut self) -> Lab {
        for step in 0..STEPS {
            self.step = step;
            self.recover();
            self.meddle();
            let pause = self.span();
            self.lab.run(pause);
        }
        self.calm();
        self.lab
    }

    /// Mostly short enough to fall within an operation or a boot, and now and then past every deadline.
    fn span(&mut self) -> Duration {
        let longest = match self.random.u32(0..100) {
            0..25 => 2,
            25..80 => 120,
            80..97 => 900,
            _ => 5400,
        };
        Duration::from_millis(self.random.u64(1..longest * 1000))
    }

    fn pick<T>(&mut self, choices: impl IntoIterator<Item = T>) -> Option<T> {
        self.random.choice(choices.into_iter().collect::<Vec<_>>())
    }

    fn one_in(&mut self, chances: u32) -> bool {
        self.random.u32(0..chances) == 0
    }
}

fn chosen_seeds() -> Range<u64> {
    std::env::var("STORM_SEEDS").map_or(QUICK_SEEDS, |seeds| {
        let (first, end) = seeds.split_once("..").expect("STORM_SEEDS is such as 0..10000");
        first.parse().unwrap()..end.parse().unwrap()
    })
}

#[test]
fn the_promises_hold_through_storms() {
    let (mut failed, mut simulated) = (Vec::new(), Duration::ZERO);
    for seed in chosen_seeds() {
        match catch_unwind(|| Storm::new(seed, None).run().age()) {
            Ok(age) => simulated += age,
            Err(_) => {
                eprintln!("seed {seed} failed\n");
                failed.push(seed);
            }
        }
    }
    println!("seeds {:?}: {:.2} simulated years", chosen_seeds(), simulated.div_duration_f64(HOUR * 8766));
    assert_eq!(failed, [0; 0], "run one again with STORM_SEEDS and STORM_LOG");
}

#[test]
fn a_seed_replays_exactly() {
    let calls = |seed| Storm::new(seed, None).run().all_calls();
    for seed in chosen_seeds().step_by(4) {
        assert!(calls(seed) == calls(seed), "seed {seed}");
    }
}

#[test]
fn the_oracle_catches_a_deliberate_break_of_each_promise() {
    for (sabotage, promise) in [
        (Sabotage::OneNodeTooMany, Promise::CapsHold),
        (Sabotage::OverlookJobs, Promise::NoJobIsKilled),
        (Sabotage::OverlookFailedBoots, Promise::NothingLeaks),
        (Sabotage::ClaimEveryInstance, Promise::NothingForeignIsTouched),
        (Sabotage::ReadFailureAsEmpty, Promise::NotKnowingIsNotEmptiness),
        (Sabotage::NeverDrainForAJob, Promise::NoJobStarves),
        (Sabotage::OverlookDeadNodes, Promise::NothingLeaks),
        (Sabotage::ForgetFailures, Promise::MoneyBuysWork),
        (Sabotage::DoubleTheBudget, Promise::BudgetHolds),
    ] {
        assert!(is_caught(promise, |seed| Storm::new(seed, Some(sabotage))), "{sabotage:?} went unnoticed");
    }
}

/// Whether the storm of some quick seed finds that promise broken.
fn is_caught(promise: Promise, storm: impl Fn(u64) -> Storm + RefUnwindSafe) -> bool {
    let failures = QUICK_SEEDS.filter_map(|seed| catch_unwind(|| drop(storm(seed).run())).err());
    failures.filter_map(|panic| panic.downcast::<String>().ok()).any(|why| why.starts_with(&format!("{promise:?}")))
}
