//! Spend equals the cloud's bill, and the budget holds without a job being killed.

use std::time::Duration;

use nodetide_planner::{Constraint, Job, JobReason, Pause, Shape};
use nodetide_pool::{Budget, Per, Settings};

use crate::explain::explain;
use crate::lab::*;

/// The lab's day has sixteen hours left when it starts.
fn a_day(amount: u32) -> impl Fn(&mut Settings) {
    move |settings| {
        settings.spend.budget = Some(Budget { amount: price(amount), longest_job: Duration::ZERO });
        settings.spend.calendar.per = Per::Day;
    }
}

fn limited(limit: Duration) -> Job {
    Job { limit: Some(limit), ..small_job() }
}

fn is_held_back(lab: &Lab, job: usize) -> bool {
    lab.reason_for(job) == Some(JobReason::Paused { pause: Pause::Budget })
}

#[test]
fn nothing_is_bought_for_a_job_whose_limit_would_overrun_until_the_budget_is_raised() {
    let mut lab = Lab::with(a_day(5));
    lab.submit(limited(HOUR * 6), MINUTE);
    lab.run(MINUTE * 10);
    assert!(lab.bought().is_empty() && is_held_back(&lab, 0) && lab.alerts(AlertKind::BudgetLimiting));
    let text = explain(&lab.snapshot(), "0", lab.now()).unwrap();
    assert!(text.contains("Of 5.00 this day") && text.contains("job 0, whose limit is 6h"), "{text}");
    lab.reload(a_day(7)).unwrap();
    lab.settle();
    assert!(!lab.alerts(AlertKind::BudgetLimiting));
}

#[test]
fn a_full_queue_uses_most_of_the_budget_and_never_more() {
    for billing_period in [SECOND, HOUR] {
        let lab = Lab::with(|settings| {
            a_day(12)(settings);
            settings.rules.clouds[0].billing_period = billing_period;
        });
        (0..40).for_each(|_| lab.submit(limited(MINUTE * 40), MINUTE * 40));
        lab.run(HOUR * 4);
        assert!(lab.pool().is_empty() && (price(10)..=price(12)).contains(&lab.bill()), "{}", lab.bill());
        assert_eq!(lab.snapshot().spending.spent, lab.bill());
        assert!(lab.alerts(AlertKind::BudgetThreshold) && !lab.alerts(AlertKind::BudgetOverrun));
    }
}

#[test]
fn min_nodes_go_before_the_money_does_and_return_with_the_next_period() {
    let lab = Lab::with(|settings| {
        a_day(3)(settings);
        settings.rules.limits.min_nodes = 2;
    });
    lab.run(HOUR * 15);
    assert!(lab.pool().is_empty() && (price(2)..=price(3)).contains(&lab.bill()), "{}", lab.bill());
    assert!(lab.bought().len() == 2 && lab.alerts(AlertKind::BudgetLimiting));
    lab.until("they were back", |lab| lab.pool().len() == 2);
    assert!(!lab.snapshot().spending.incomplete && !lab.alerts(AlertKind::BudgetThreshold));
}

#[test]
fn an_open_node_is_drained_while_the_longest_job_that_it_has_run_would_still_be_paid_for() {
    let mut lab = Lab::with(|settings| {
        a_day(4)(settings);
        settings.rules.limits.min_nodes = 1;
    });
    lab.submit(limited(HOUR * 3), MINUTE * 5);
    lab.until("it had run", Lab::all_finished);
    let node = lab.pool().remove(0);
    lab.start();
    lab.until("it went", |lab| !lab.exists(&node));
    assert!(lab.bill() < price(1), "{}", lab.bill());
}

#[test]
fn one_long_limit_reserves_money_for_that_job_alone() {
    let year = limited(HOUR * 24 * 365);
    let needs_a_feature =
        Job { shape: Shape { constraint: Constraint::all_of(["none".into()]), ..year.shape.clone() }, ..year.clone() };
    let too_wide = Job { shape: Shape { nodes: 5000, ..year.shape.clone() }, ..year.clone() };
    for (long, is_finished_first) in [(needs_a_feature, false), (too_wide, false), (year.clone(), true), (year, false)]
    {
        let lab = Lab::with(|settings| {
            a_day(45)(settings);
            settings.rules.sizes.truncate(1);
        });
        if long.shape.constraint.is_some() || long.shape.nodes > 1 {
            lab.submit_stuck("long", long);
        } else {
            lab.submit(long, if is_finished_first { SECOND * 3 } else { HOUR });
        }
        if is_finished_first {
            lab.finish_jobs();
        }
        (0..15).for_each(|_| lab.submit(limited(MINUTE * 10), MINUTE * 10));
        assert!(lab.until("all ran", |lab| lab.running() >= 15) < MINUTE * 2);
    }
}

#[test]
fn a_job_that_would_overrun_the_next_period_is_not_bought_for() {
    let lab = Lab::with(a_day(20));
    lab.submit(limited(HOUR * 48), MINUTE);
    lab.run(MINUTE * 10);
    assert!(lab.bought().is_empty() && is_held_back(&lab, 0));
}

#[test]
fn jobs_without_a_limit_count_as_running_through_the_next_period_or_for_longest_job() {
    for (longest_job, run, at_once) in [(Duration::ZERO, HOUR * 72, 4), (HOUR * 12, HOUR * 12, 8)] {
        let lab = Lab::with(|settings| {
            settings.spend.budget = Some(Budget { amount: price(100), longest_job });
            settings.spend.calendar.per = Per::Day;
            settings.rules.sizes.truncate(1);
        });
        lab.submit_small(100, run);
        lab.run(HOUR);
        let text = explain(&lab.snapshot(), "99", lab.now()).unwrap();
        assert!(lab.running() == at_once && text.contains("limits.budget.longest_job"), "{}: {text}", lab.running());
        lab.run(HOUR * 15);
        let first_day = lab.bill();
        lab.run(HOUR * 24);
        assert!(first_day <= price(100) && lab.bill() - first_day <= price(100), "{first_day}, {}", lab.bill());
    }
}

#[test]
fn the_budget_holds_on_a_cluster_that_lists_no_running_jobs() {
    let lab = Lab::with(a_day(20));
    lab.outside.curses.borrow_mut().hides_running_jobs = true;
    (0..100).for_each(|_| lab.submit(limited(HOUR), HOUR));
    lab.run(HOUR * 15);
    assert!((price(10)..=price(20)).contains(&lab.bill()), "{}", lab.bill());
}

#[test]
fn a_new_job_that_the_budget_would_not_pay_for_finds_no_open_node_and_one_that_it_would_gets_the_same_node() {
    for keeps_busy in [false, true] {
        let lab = Lab::with(a_day(3));
        lab.submit(Job { limit: Some(HOUR), ..job(1, 1) }, if keeps_busy { HOUR } else { MINUTE });
        lab.run(MINUTE * 4);
        assert!(explain(&lab.snapshot(), &lab.pool()[0], lab.now()).unwrap().contains("longest_job"));
        lab.submit(Job { limit: Some(MINUTE), ..job(1, 1) }, MINUTE);
        assert!(lab.until("the short job started", |lab| lab.has_started(1)) < SECOND * 30);
        lab.run(MINUTE * 2);
        lab.submit(job(1, 1), HOUR * 12);
        lab.run(HOUR * 12);
        assert!(is_held_back(&lab, 2) && lab.bought().len() == 1 && lab.bill() <= price(3), "{}", lab.bill());
    }
}

#[test]
fn a_job_that_outruns_longest_job_overruns_the_budget_unharmed_and_the_figures_say_so() {
    let lab = Lab::with(|settings| {
        a_day(1)(settings);
        settings.spend.budget = Some(Budget { amount: price(1), longest_job: MINUTE });
    });
    lab.submit(limited(MINUTE), MINUTE);
    lab.finish_jobs();
    lab.submit_small(1, HOUR * 2);
    lab.until("it alerted", |lab| lab.alerts(AlertKind::BudgetOverrun));
    lab.settle();
    assert_eq!(
        (lab.job(1).kills, lab.snapshot().spending.budget.as_ref().unwrap().overrun),
        (0, lab.bill() - price(1))
    );
}

#[test]
fn the_forecast_is_not_clamped_and_says_when_the_money_runs_out() {
    let lab = Lab::with(a_day(10));
    (0..2).for_each(|_| lab.submit(limited(HOUR), HOUR));
    lab.run(MINUTE * 10);
    let spending = lab.snapshot().spending.clone();
    let runs_out = spending.budget.unwrap().runs_out.unwrap() - lab.bought()[0].created;
    assert_eq!((spending.forecast.as_f64().round(), runs_out.as_secs().div_ceil(600)), (32.0, 30));
}

#[test]
fn creates_with_no_answer_hold_their_share_and_are_billed_from_their_start() {
    let lab = Lab::with(a_day(3));
    lab.inject(Call::Create(0), Fault::LoseReply, ALWAYS);
    lab.inject(Call::List(0), Fault::Lag(SECOND * 50), ALWAYS);
    (0..5).for_each(|_| lab.submit(limited(HOUR), HOUR));
    lab.run(SECOND * 40);
    assert!(lab.bought().len() == 2 && lab.snapshot().spending.committed > price(2));
    lab.run(HOUR * 3);
    assert!(lab.bill() <= price(3));
    assert_eq!(lab.snapshot().spending.spent, lab.bill());
}

#[test]
fn spend_covers_downtime_but_not_that_after_a_destroy() {
    let mut lab = Lab::new();
    lab.busy_nodes(2, MINUTE * 30);
    lab.crash();
    lab.run(HOUR);
    lab.inject(Call::Destroy(0), Fault::SlowReply(SECOND * 20), 1);
    lab.start();
    lab.until("they were destroyed", |lab| lab.pool().is_empty());
    lab.crash();
    lab.run(HOUR);
    lab.start();
    lab.settle();
    assert_eq!(lab.snapshot().spending.spent, lab.bill());
}

#[test]
fn a_lost_journal_leaves_the_figure_incomplete_but_counts_what_is_found() {
    let mut lab = Lab::with(a_day(100));
    lab.run(MINUTE);
    lab.crash();
    lab.run(HOUR * 17);
    lab.start();
    lab.busy_nodes(1, HOUR);
    assert!(!lab.snapshot().spending.incomplete);
    lab.run(MINUTE * 30);
    lab.crash();
    lab.lose_journal();
    lab.start();
    lab.settle();
    let spending = lab.snapshot().spending.clone();
    assert_eq!((spending.incomplete, spending.spent), (true, lab.bill()));
}

#[test]
fn a_pool_that_is_paid_for_and_runs_nothing_alerts() {
    let lab = Lab::with(|settings| settings.rules.scaling.idle_timeout = Some(HOUR * 2));
    lab.idle_nodes(1);
    assert!(lab.until("it alerted", |lab| lab.alerts(AlertKind::SpendWithoutWork)) >= HOUR - MINUTE);
    lab.submit_small(1, MINUTE);
    lab.until("work ended the alert", |lab| !lab.alerts(AlertKind::SpendWithoutWork));
}

#[test]
fn the_forecast_goes_by_the_price_at_first_and_then_by_the_pace_so_far() {
    let lab = Lab::with(a_day(100));
    let forecast = || lab.snapshot().spending.forecast.as_f64().round();
    lab.busy_nodes(2, HOUR);
    assert_eq!(forecast(), 32.0);
    lab.run(HOUR * 4);
    assert_eq!(forecast(), (lab.bill().as_f64() * 4.0).round());
}
