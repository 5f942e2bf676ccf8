//! Spend equals the cloud's bill, and the budget holds without a job being killed.

use std::time::Duration;

use nodetide_actors::{Budget, Per, Settings};
use nodetide_planner::{Job, JobReason, Money, Pause};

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

fn bill(lab: &Lab) -> Money {
    let terms = &lab.settings.rules.clouds[0];
    let life = |node: &nodetide_sim::NodeLife| node.destroyed.unwrap_or(lab.now()) - node.created;
    lab.bought().iter().map(|node| node.size.price.over(terms.billed(life(node)))).sum()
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
    assert!(text.contains("Of 5.00 this day") && text.contains("a job of 6h"), "{text}");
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
        assert!(lab.pool().is_empty() && (price(10)..=price(12)).contains(&bill(&lab)), "{}", bill(&lab));
        assert_eq!(lab.snapshot().spending.spent, bill(&lab));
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
    assert!(lab.pool().is_empty() && (price(2)..=price(3)).contains(&bill(&lab)), "{}", bill(&lab));
    assert!(lab.bought().len() == 2 && lab.alerts(AlertKind::BudgetLimiting));
    lab.until("they were back", |lab| lab.pool().len() == 2);
    assert!(!lab.snapshot().spending.incomplete && !lab.alerts(AlertKind::BudgetThreshold));
}

#[test]
fn an_open_node_is_drained_while_the_longest_job_lately_would_still_be_paid_for() {
    let mut lab = Lab::with(|settings| {
        a_day(4)(settings);
        settings.rules.limits.min_nodes = 1;
    });
    lab.submit(limited(HOUR * 3), MINUTE * 5);
    lab.until("it had run", Lab::all_finished);
    lab.run(MINUTE * 5);
    lab.start();
    lab.run(HOUR);
    lab.submit(limited(HOUR * 3), HOUR * 3);
    lab.run(HOUR * 4);
    assert!(!lab.has_started(1) && bill(&lab) < price(1), "{}", bill(&lab));
}

#[test]
fn a_job_that_would_overrun_the_next_period_is_not_bought_for() {
    let lab = Lab::with(a_day(20));
    lab.submit(limited(HOUR * 48), MINUTE);
    lab.run(MINUTE * 10);
    assert!(lab.bought().is_empty() && is_held_back(&lab, 0));
}

#[test]
fn a_job_without_a_limit_overruns_the_budget_and_the_figures_say_so() {
    let lab = Lab::with(a_day(1));
    lab.busy_nodes(1, HOUR * 2);
    let budget = || lab.snapshot().spending.budget.unwrap();
    assert!(budget().overrun == Money::ZERO && (price(14)..=price(15)).contains(&budget().worst_overrun));
    lab.settle();
    assert_eq!((lab.job(0).kills, budget().overrun), (0, bill(&lab) - price(1)));
    assert!(lab.alerts(AlertKind::BudgetOverrun));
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
    assert!(bill(&lab) <= price(3));
    assert_eq!(lab.snapshot().spending.spent, bill(&lab));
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
    assert_eq!(lab.snapshot().spending.spent, bill(&lab));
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
    let spending = lab.snapshot().spending;
    assert_eq!((spending.incomplete, spending.spent), (true, bill(&lab)));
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
    assert_eq!(forecast(), (bill(&lab).as_f64() * 4.0).round());
}
