//! The checker must catch a planner gone wrong.

use crate::pool::*;

fn verdict_on(stage: Stage, jobs: u32, action: Action) -> Result<(), Violation> {
    let mut pool = Pool::new(small_and_big());
    pool.add(0, stage, jobs);
    let mut plan = pool.plan(&[]);
    plan.verdicts[0].action = Some(action);
    check(pool.planner.rules(), &pool.world(), &plan)
}

#[test]
fn it_refuses_every_destroy_that_could_kill_a_job() {
    let down = Stage::Down { since: START, had_work: true, alone: true };
    for (stage, jobs) in [
        (Stage::Open, 0),
        (Stage::Closing, 0),
        (Stage::Closed, 1),
        (Stage::Held, 0),
        (Stage::Booting { since: START }, 0),
        (down, 0),
    ] {
        assert!(matches!(verdict_on(stage, jobs, Action::Destroy), Err(Violation::Unsafe { .. })), "{stage:?}");
    }
    assert_eq!(verdict_on(Stage::Closed, 0, Action::Destroy), Ok(()));
}

#[test]
fn it_refuses_to_undo_a_persons_drain() {
    assert!(verdict_on(Stage::Held, 0, Action::Open).is_err());
}

#[test]
fn it_counts_nodes_that_are_being_destroyed_against_the_caps() {
    let mut pool = Pool::new(small_and_big());
    pool.add(0, Stage::Leaving { stuck: false }, 0);
    let plan = pool.plan(&jobs(1, 1));
    let under = |limits| check(&Rules { limits, ..rules(small_and_big()) }, &pool.world(), &plan);
    assert_eq!(under(Limits { max_nodes: 1, ..Limits::UNCAPPED }), Err(Violation::BreaksCap("max_nodes")));
    assert_eq!(
        under(Limits { max_total_price: money(1.99), ..Limits::UNCAPPED }),
        Err(Violation::BreaksCap("max_total_price"))
    );
}

#[test]
fn it_holds_each_partition_to_its_own_caps_and_budget() {
    let divide = |rules: &mut Rules| rules.divide(["a", "b"].map(Partition::new).into(), |_, _| true);
    let mut pool = Pool::with(vec![size("small", 2, 1.0)], divide);
    let plan = pool.plan(&jobs(3, 2));
    let verdict = |limits, partition_budget_prices| {
        let mut rules = pool.planner.rules().clone();
        rules.partitions[0].limits = limits;
        check(&rules, &World { partition_budget_prices, ..pool.world() }, &plan)
    };
    let (free, broken) = (Limits::UNCAPPED, |cap| Err(Violation::BreaksCap(cap)));
    let (enough, too_little) = ([money(3.0), Money::ZERO], [money(2.9), Money::UNLIMITED]);
    assert_eq!(verdict(free, &enough), Ok(()));
    assert_eq!(verdict(free, &too_little), broken("a partition's budget"));
    assert_eq!(verdict(Limits { max_nodes: 2, ..free }, &[]), broken("a partition's max_nodes"));
    assert_eq!(verdict(Limits { max_total_price: money(2.9), ..free }, &[]), broken("a partition's max_total_price"));
}

#[test]
fn it_refuses_purchases_that_are_blind_too_small_or_partial() {
    let mut pool = Pool::new(small_and_big());
    let (plan, rules) = (pool.plan(&[job("wide", 8, 2)]), rules(small_and_big()));
    assert!(matches!(
        check(&rules, &World { queue_is_stale: true, ..pool.world() }, &plan),
        Err(Violation::BuysBlind { .. })
    ));
    let (mut too_small, mut partial) = (plan.clone(), plan);
    too_small.creates[0].size = 0;
    partial.places.pop();
    for plan in [too_small, partial] {
        assert!(matches!(check(&rules, &pool.world(), &plan), Err(Violation::Misplaces { .. })));
    }
}
