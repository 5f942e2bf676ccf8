use crate::pool::*;

fn capped(max_nodes: u32, max_total_price: f64) -> Pool {
    Pool::with(small_and_big(), |rules| {
        rules.limits = Limits { max_nodes, max_total_price: money(max_total_price), min_nodes: 0 }
    })
}

fn urgent(job: Job) -> Job {
    Job { priority: 1, ..job }
}

#[test]
fn a_job_that_needs_exactly_a_cap_is_served_and_one_that_needs_more_is_told_why_not() {
    assert_eq!(capped(3, 3.0).buys(&[job("wide", 1, 3)]), ["small"; 3]);
    let reason = |mut pool: Pool| pool.plan(&[job("wide", 1, 3), job("other", 1, 1)]).reasons;
    assert_eq!(
        reason(capped(2, 9.0))[0],
        JobReason::BeyondCap { nodes: 3, price: money(3.0), cap: Cap::Nodes { max: 2 } }
    );
    let reasons = reason(capped(9, 2.95));
    assert!(reasons[0].to_string().contains("3.00 an hour in all, which max_total_price = 2.95"), "{}", reasons[0]);
    assert_eq!(reasons[1], JobReason::Buying);
}

#[test]
fn nodes_on_their_way_count_once() {
    let mut pool = Pool::with(vec![size("small", 2, 1.0)], |rules| rules.limits.max_nodes = 100);
    for _ in 0..50 {
        pool.add(0, Stage::Booting { since: START }, 0);
    }
    assert_eq!(pool.buys(&jobs(120, 2)).len(), 50);
}

#[test]
fn a_wide_job_gets_all_of_its_nodes_or_none() {
    let mut pool = capped(3, 9.0);
    pool.add(0, Stage::Open, 2);
    let plan = pool.plan(&[job("wide", 2, 3)]);
    assert_eq!((plan.creates.len(), &plan.reasons[0]), (0, &JobReason::Blocked { cap: Cap::Nodes { max: 3 } }));
}

#[test]
fn the_most_urgent_job_is_served_first_wherever_it_stands() {
    assert_eq!(capped(9, 5.0).buys(&[jobs(3, 2), vec![urgent(job("large", 8, 1))]].concat()), ["big"]);
}

#[test]
fn what_a_blocked_job_needs_is_kept_from_less_urgent_jobs_but_not_yet_from_its_equals() {
    let mut pool = capped(9, 5.0);
    pool.add(0, Stage::Open, 2);
    assert_eq!(pool.buys(&[job("large", 8, 1), job("equal", 2, 1)]), ["small"]);
    let plan = pool.plan(&[urgent(job("large", 8, 1)), job("lesser", 2, 1)]);
    assert_eq!((plan.creates.len(), &plan.reasons[1]), (0, &JobReason::Behind { job: "large".into() }));
}

#[test]
fn where_nodes_are_scarce_they_are_bought_large() {
    assert_eq!(capped(2, 99.0).buys(&jobs(20, 2)), ["big", "big"]);
}

#[test]
fn a_slot_costs_nothing_where_the_money_runs_out_first() {
    assert_eq!(capped(20, 20.0).buys(&jobs(20, 2)), ["small"; 20]);
}

#[test]
fn idle_nodes_of_the_wrong_size_make_room_at_once_and_no_more_than_needed() {
    let mut pool = capped(9, 7.0);
    for _ in 0..4 {
        pool.add(0, Stage::Closed, 0);
    }
    let plan = pool.plan(&jobs(1, 8));
    assert_eq!(actions(&plan).iter().filter(|action| **action == Some(Action::Destroy)).count(), 2);
    assert!(matches!(plan.reasons[0], JobReason::AwaitsTeardown { .. }));
}

#[test]
fn a_job_waits_for_a_teardown_under_way_and_retires_nothing_more() {
    let mut pool = capped(2, 99.0);
    pool.add(0, Stage::Leaving { stuck: false }, 0);
    pool.add(0, Stage::Open, 0);
    assert_eq!(pool.actions(&jobs(1, 8)), [None, None]);
    pool.nodes[0].stage = Stage::Leaving { stuck: true };
    assert_eq!(pool.actions(&jobs(1, 8)), [None, Some(Action::Drain)]);
}

#[test]
fn an_idle_node_too_dear_to_be_one_of_a_wide_jobs_makes_room() {
    let mut pool = capped(9, 5.0);
    pool.add(1, Stage::Closed, 0);
    assert_eq!(pool.actions(&[job("wide", 1, 2)]), [Some(Action::Destroy)]);
}

#[test]
fn busy_nodes_are_drained_for_a_job_blocked_long_and_stay_so() {
    let (mut pool, waiting) = (capped(2, 99.0), [job("large", 8, 1), job("small", 1, 1)]);
    pool.add(0, Stage::Open, 2);
    pool.add(0, Stage::Open, 1);
    assert_eq!(pool.plan(&waiting[..1]).revisit, START + MINUTE * 10);
    pool.wait(MINUTE * 10);
    assert_eq!(pool.actions(&waiting), [None, Some(Action::Drain)]);
    pool.nodes[1].stage = Stage::Closed;
    assert_eq!(pool.actions(&waiting), [None, None]);
    assert_eq!(actions(&pool.plan_in(&waiting, |world| world.pause = Some(Pause::Listing))), [None, None]);
}

#[test]
fn a_new_blocked_timeout_applies_to_a_job_that_is_blocked_already() {
    for (timeout, waited, action) in [(2, 3, Some(Action::Drain)), (60, 11, None)] {
        let (mut pool, waiting) = (capped(1, 99.0), [job("large", 8, 1)]);
        pool.add(0, Stage::Open, 2);
        pool.plan(&waiting);
        let mut rules = pool.planner.rules().clone();
        rules.scaling.blocked_timeout = MINUTE * timeout;
        pool.planner.set_rules(rules);
        pool.wait(MINUTE * waited);
        assert_eq!(pool.actions(&waiting), [action], "{timeout}");
    }
}

#[test]
fn while_room_is_made_for_a_job_its_equals_get_only_what_it_will_not_need() {
    let waiting = [job("large", 8, 1), Job { count: 5, ..job("small", 2, 1) }];
    let mut pool = capped(9, 7.0);
    for _ in 0..3 {
        pool.add(0, Stage::Open, 2);
    }
    pool.plan(&waiting[..1]);
    pool.wait(MINUTE * 10);
    let plan = pool.plan(&waiting);
    assert_eq!((plan.creates.len(), &plan.reasons[1]), (0, &JobReason::Behind { job: "large".into() }));

    let mut pool = capped(9, 7.0);
    pool.add(1, Stage::Open, 8);
    pool.plan(&waiting[..1]);
    pool.wait(MINUTE * 10);
    let plan = pool.plan(&waiting);
    assert_eq!(
        (plan.creates.len(), actions(&plan)),
        (2, vec![Some(Action::Drain)]),
        "it needs only the node it drains"
    );
}

#[test]
fn the_budget_is_a_limit_with_its_own_reason() {
    let plan = capped(9, 9.0).plan_in(&jobs(3, 2), |world| world.budget_price = Some(money(2.0)));
    assert_eq!((plan.creates.len(), plan.is_budget_limiting), (2, true));
    assert_eq!(plan.reasons[2], JobReason::Paused { pause: Pause::Budget });
}

#[test]
fn a_sizes_own_limit_stops_only_its_jobs() {
    let mut pool = Pool::with(small_and_big(), |rules| rules.sizes[1].max_nodes = Some(1));
    assert_eq!(pool.buys(&[jobs(3, 8).into_iter().map(urgent).collect(), jobs(1, 2)].concat()), ["big", "small"]);
}

#[test]
fn a_cheap_cloud_fills_before_a_dear_one() {
    let mut pool = Pool::with(vec![size("own", 2, 0.0), Size { cloud: 1, ..size("rented", 2, 1.0) }], |rules| {
        rules.clouds = vec![CloudTerms { max_nodes: Some(2), ..CloudTerms::new("own") }, CloudTerms::new("rented")];
    });
    assert_eq!(pool.buys(&jobs(3, 2)), ["own", "own", "rented"]);
    assert_eq!(pool.buys(&[job("wide", 2, 3)]), ["rented"; 3]);
}

#[test]
fn under_a_lowered_cap_nothing_is_bought_and_the_excess_goes_idle_nodes_first() {
    let mut pool = capped(1, 99.0);
    pool.add(0, Stage::Open, 2);
    pool.add(0, Stage::Open, 1);
    pool.add(0, Stage::Closed, 0);
    let plan = pool.plan(&jobs(9, 1));
    assert_eq!((actions(&plan), plan.creates.len()), (vec![None, Some(Action::Drain), Some(Action::Destroy)], 0));
}

#[test]
fn min_nodes_counts_busy_and_new_nodes_is_topped_up_with_the_cheapest_and_yields_to_the_caps() {
    let floor = |min_nodes, max_total_price| {
        Pool::with(small_and_big(), |rules| {
            rules.limits = Limits { max_nodes: 9, max_total_price: money(max_total_price), min_nodes }
        })
    };
    assert_eq!(floor(2, 99.0).buys(&jobs(1, 8)), ["big", "small"]);
    assert_eq!(floor(5, 2.0).buys(&[]), ["small"; 2]);
    let mut pool = floor(2, 99.0);
    pool.add(0, Stage::Open, 1);
    pool.add(1, Stage::Open, 0);
    pool.add(0, Stage::Open, 0);
    pool.wait(HOUR);
    assert_eq!(pool.actions(&[]), [None, Some(Action::Drain), None]);
}

#[test]
fn no_create_is_sent_while_the_pool_is_above_a_cap() {
    let mut pool = capped(1, 99.0);
    pool.add(0, Stage::Leaving { stuck: false }, 0);
    pool.add(0, Stage::Requested, 0);
    assert_eq!(pool.actions(&jobs(1, 1)), [None, Some(Action::Withdraw)]);
}

#[test]
fn idle_nodes_too_dear_to_complete_a_wide_job_make_room_for_it_in_another_cloud() {
    let sizes = vec![size("cheap", 4, 3.0), Size { cloud: 1, ..size("dear", 4, 5.0) }];
    let mut pool = Pool::with(sizes, |rules| {
        rules.clouds.push(CloudTerms::new("other"));
        rules.limits.max_total_price = money(11.0);
    });
    pool.add(1, Stage::Closed, 0);
    pool.add(1, Stage::Closed, 0);
    assert_eq!(pool.actions(&[job("wide", 4, 3)]), [Some(Action::Destroy); 2]);
}

#[test]
fn a_blocked_wide_job_keeps_the_node_that_it_has_though_another_cloud_is_cheaper() {
    let sizes = vec![size("cheap", 2, 1.0), Size { cloud: 1, ..size("dear", 2, 2.0) }];
    let mut pool = Pool::with(sizes, |rules| {
        rules.clouds.push(CloudTerms::new("other"));
        rules.limits.max_nodes = 3;
    });
    pool.add(1, Stage::Closed, 0);
    pool.add(1, Stage::Open, 2);
    pool.add(1, Stage::Open, 2);
    pool.plan(&[job("wide", 2, 3)]);
    pool.wait(MINUTE * 11);
    assert_eq!(pool.actions(&[job("wide", 2, 3)]), [None, Some(Action::Drain), Some(Action::Drain)]);
}

#[test]
fn the_next_pass_behind_a_cap_is_not_due_at_once_even_if_boots_take_no_time() {
    let mut pool =
        Pool::with(small_and_big(), |rules| (rules.limits.max_nodes, rules.scaling.idle_timeout) = (1, None));
    pool.planner.observe_boot(std::time::Duration::ZERO);
    pool.add(0, Stage::Open, 1);
    pool.plan(&jobs(3, 2));
    assert_eq!(pool.plan(&jobs(3, 2)).revisit, START + MINUTE / 6);
}
