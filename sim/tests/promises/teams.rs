//! Partitions, schedules, warm nodes, and the budgets of accounts and partitions.

use std::time::Duration;

use jiff::civil::time;
use jiff::tz::TimeZone;
use nodetide_planner::{Job, JobReason, Money, Partition, Warm};
use nodetide_pool::{Budget, Payer, Per, Schedule, Settings, Steer, SteerError, TeamBudget};

use crate::explain::explain;
use crate::lab::*;

/// Both partitions have only the small size, and `a` may have two nodes.
fn divide(settings: &mut Settings) {
    let mut partitions = ["a", "b"].map(Partition::new);
    partitions[0].limits.max_nodes = 2;
    settings.rules.divide(partitions.into(), |_, size| size.name == "small");
}

fn nodes_in(lab: &Lab, partition: &str) -> usize {
    lab.snapshot().nodes.iter().filter(|node| node.partition.as_deref() == Some(partition)).count()
}

/// A lab begins at 08:00 in UTC, so this window opens an hour later.
fn from_nine_to_eleven() -> Schedule {
    Schedule {
        partition: None,
        days: [true; 7],
        from: time(9, 0, 0, 0),
        until: time(11, 0, 0, 0),
        time_zone: TimeZone::UTC,
        min_nodes: None,
        max_nodes: None,
        max_total_price: None,
    }
}

#[test]
fn a_partitions_cap_outlasts_a_lost_journal_and_is_explained() {
    let mut lab = Lab::with(divide);
    (0..3).for_each(|_| lab.submit(within("b", small_job()), HOUR));
    (0..3).for_each(|_| lab.submit(within("a", small_job()), HOUR));
    lab.until("five jobs ran", |lab| lab.running() == 5);
    lab.crash();
    lab.lose_journal();
    lab.start();
    lab.run(MINUTE * 5);
    assert_eq!([nodes_in(&lab, "a"), nodes_in(&lab, "b"), lab.bought().len()], [2, 3, 5]);
    let answer = explain(&lab.snapshot(), "5", lab.now()).unwrap();
    assert!(answer.contains("max_nodes = 2 of partition a. That partition has 2 nodes at 2.00 an hour"), "{answer}");
    lab.settle();
}

#[test]
fn nodes_from_before_the_partitions_finish_their_jobs_and_are_replaced() {
    let mut lab = Lab::new();
    let old = lab.busy_nodes(2, HOUR);
    lab.reload(divide).unwrap();
    lab.submit(within("a", small_job()), HOUR);
    lab.run(MINUTE * 5);
    assert_eq!((lab.pool(), lab.state_of(&old[0])), (old, Some(ClusterNodeState::Drained)));
    lab.settle();
    assert_eq!([0, 1].map(|job| lab.job(job).kills), [0, 0]);
}

#[test]
fn scheduled_nodes_are_ready_when_their_window_opens_and_go_after_it_day_after_day() {
    let lab = Lab::with(|settings| {
        divide(settings);
        settings.schedules = vec![Schedule { partition: Some(1), min_nodes: Some(3), ..from_nine_to_eleven() }];
    });
    // The first time, it does not know how long a boot takes.
    for (day, lead) in [(1, MINUTE * 11), (2, MINUTE * 4)] {
        lab.run(HOUR - lead);
        assert_eq!(lab.pool().len(), 0);
        lab.run(lead);
        assert_eq!((nodes_in(&lab, "b"), lab.snapshot().counts.idle), (3, 3));
        lab.run(HOUR * 2 - MINUTE);
        assert!(lab.pool().len() == 3 && !lab.alerts(AlertKind::SpendWithoutWork));
        lab.run(MINUTE * 3);
        assert_eq!((lab.pool().len(), lab.bought().len()), (0, 3 * day));
        lab.run(HOUR * 21 - MINUTE * 2);
    }
}

#[test]
fn a_lower_cap_by_schedule_kills_nothing_and_ends_with_its_window() {
    let lab = Lab::with(|settings| settings.schedules = vec![Schedule { max_nodes: Some(0), ..from_nine_to_eleven() }]);
    let began = lab.now();
    lab.busy_nodes(2, HOUR * 2);
    lab.run(HOUR);
    lab.submit_small(1, MINUTE);
    lab.until("the last job started", |lab| lab.has_started(2));
    assert!((HOUR * 3..HOUR * 3 + MINUTE * 3).contains(&(lab.now() - began)));
    assert_eq!([0, 1].map(|job| lab.job(job).kills), [0, 0]);
}

#[test]
fn warm_nodes_stay_within_the_caps_outlast_a_restart_and_go_when_their_time_is_up() {
    let mut lab = Lab::with(divide);
    lab.run(MINUTE);
    let warm =
        |count, partition: &str| Steer::Warm(Warm { count, size: None, partition: Some(partition.into()) }, HOUR);
    assert_eq!(lab.steer(warm(1, "c")), Err(SteerError::NotConfigured("partition c".into())));
    lab.steer(warm(5, "a")).unwrap();
    lab.steer(warm(1, "b")).unwrap();
    lab.run(MINUTE * 10);
    lab.crash();
    lab.start();
    lab.run(MINUTE * 20);
    assert_eq!([nodes_in(&lab, "a"), nodes_in(&lab, "b")], [2, 1]);
    lab.steer(warm(0, "b")).unwrap();
    lab.run(MINUTE * 25);
    assert_eq!([nodes_in(&lab, "a"), nodes_in(&lab, "b")], [2, 0]);
    lab.run(MINUTE * 8);
    assert_eq!((lab.pool().len(), lab.bought().len()), (0, 3));
}

fn daily(payer: Payer, amount: u32) -> TeamBudget {
    TeamBudget { payer, budget: Budget { amount: price(amount), longest_job: Duration::ZERO }, per: Per::Day }
}

/// It fills a small node for at most an hour.
fn of_account(account: &str) -> Job {
    Job { account: Some(account.into()), limit: Some(HOUR), ..small_job() }
}

fn started(lab: &Lab, jobs: std::ops::Range<usize>) -> usize {
    jobs.filter(|&job| lab.has_started(job)).count()
}

#[test]
fn an_account_runs_out_of_money_while_another_goes_on_and_the_next_day_it_has_more() {
    let mut lab = Lab::with(|settings| {
        settings.rules.limits.max_nodes = 2;
        settings.spend.teams = vec![daily(Payer::Account("poor".into()), 5), daily(Payer::Account("rich".into()), 99)];
    });
    lab.stride = MINUTE;
    (0..9).for_each(|_| lab.submit(of_account("poor"), MINUTE * 58));
    lab.run(HOUR * 2);
    lab.crash();
    lab.start();
    lab.run(HOUR * 3);
    // With so few slots, the big size is bought while the money pays for it.
    let (paid_for, spent) = (started(&lab, 0..9), lab.snapshot().team_spending[0].spent);
    assert!(lab.pool().is_empty() && (price(4)..=price(5)).contains(&spent), "{spent} for {paid_for} jobs");
    assert!(lab.bought_sizes().contains(&"big".into()), "{:?}", lab.bought_sizes());
    assert_eq!(lab.reason_for(8), Some(JobReason::OutOfMoney { payer: "account poor".into() }));
    assert!(explain(&lab.snapshot(), "8", lab.now()).unwrap().contains("Of 5.00 this day, account poor has spent 4."));
    assert!(lab.alerts(AlertKind::BudgetLimiting) && lab.alerts(AlertKind::BudgetThreshold));

    lab.submit(urgent(of_account("rich")), MINUTE * 58);
    lab.run(MINUTE * 10);
    assert_eq!((started(&lab, 0..9), lab.has_started(9)), (paid_for, true));
    lab.run(HOUR * 16);
    lab.settle();
}

/// What an account with these jobs was charged, on a pool of its own.
fn charged(amount: u32, jobs: usize, edit: impl FnOnce(&mut Settings)) -> (Lab, Money) {
    let mut lab = Lab::with(|settings| {
        settings.spend.teams = vec![daily(Payer::Account("poor".into()), amount)];
        edit(settings);
    });
    lab.stride = MINUTE;
    (0..jobs).for_each(|_| lab.submit(of_account("poor"), HOUR));
    lab.run(HOUR * 12);
    let spent = lab.snapshot().team_spending[0].spent;
    (lab, spent)
}

#[test]
fn an_account_uses_its_budget_and_no_more_whichever_sizes_scarce_slots_call_for() {
    for (amount, max_nodes) in [(2, 1), (4, 1), (8, 1), (7, 2), (11, 3), (9, 20)] {
        let (lab, spent) = charged(amount, 30, |settings| settings.rules.limits.max_nodes = max_nodes);
        let is_used = spent + price(1) + price(1).over(MINUTE * 10) >= price(amount);
        assert!(is_used && spent <= price(amount) + price(1).over(MINUTE), "{spent} of {amount}, {max_nodes} nodes");
        assert!(lab.bought().len() <= started(&lab, 0..30), "a node was bought in vain");
    }
}

#[test]
fn nothing_is_bought_for_an_account_that_could_pay_only_for_a_size_that_cannot_be_had() {
    let (lab, _) = charged(2, 1, |settings| settings.rules.sizes[0].max_nodes = Some(0));
    assert!(lab.bought().is_empty());
    lab.submit(of_account("rich"), HOUR);
    lab.until("another account got its node", |lab| lab.bought().len() == 1);
}

#[test]
fn a_partition_stays_within_its_budget_and_holds_up_no_other() {
    let mut lab = Lab::with(|settings| {
        divide(settings);
        settings.spend.teams = vec![daily(Payer::Partition("b".into()), 6)];
    });
    lab.stride = MINUTE;
    (0..12).for_each(|_| lab.submit(urgent(within("b", of_account("any"))), MINUTE * 58));
    (0..6).for_each(|_| lab.submit(within("a", of_account("any")), MINUTE * 58));
    lab.run(HOUR * 2);
    lab.crash();
    lab.start();
    lab.run(HOUR * 6);
    let bill = lab.bill_of(|size| size.has_feature("partition=b"));
    assert!(bill <= price(6) && started(&lab, 0..12) >= 4, "{bill}");
    assert_eq!(started(&lab, 12..18), 6);
    let spent = lab.snapshot().team_spending[0].spent;
    assert!((spent.as_f64() / bill.as_f64() - 1.0).abs() < 0.01, "{spent} {bill}");
    assert!(explain(&lab.snapshot(), "11", lab.now()).unwrap().contains("partition b has spent"));
    assert!(lab.alerts(AlertKind::BudgetLimiting));
}
