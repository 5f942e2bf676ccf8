//! The spot benchmark on a third of its jobs and a few seeds.

#[path = "../benches/spot/contest.rs"]
mod contest;

use self::contest::{LONG, Load, Outcome, Policy, SHORT, contest};

fn ours_cheapest_and_never(load: Load, harsh: f64) -> [Outcome; 3] {
    let load = Load { jobs: load.jobs / 3, ..load };
    [Policy::Default, Policy::CheapestSpot, Policy::NeverSpot].map(|policy| contest(policy, load, harsh, 0..3))
}

#[test]
fn among_calm_pools_caution_costs_next_to_nothing() {
    for load in [SHORT, LONG] {
        let all @ [ours, cheapest, never] = ours_cheapest_and_never(load, 0.0);
        assert!(ours.total() < cheapest.total() * 1.02 && ours.total() < never.total() / 2.0, "{all:?}");
    }
}

#[test]
fn among_calm_and_harsh_pools_it_beats_the_cheapest_spot_size_and_never_spot() {
    for (load, share) in [(SHORT, 0.98), (LONG, 0.85)] {
        let all @ [ours, cheapest, never] = ours_cheapest_and_never(load, 2.0 / 3.0);
        assert!(ours.total() < cheapest.total() * share && ours.total() < never.total() * 0.7, "{all:?}");
        assert!(ours.lost < cheapest.lost / 2.0, "{all:?}");
    }
}

#[test]
fn where_every_pool_is_harsh_long_jobs_go_on_demand() {
    let all @ [ours, cheapest, never] = ours_cheapest_and_never(LONG, 1.0);
    assert!(ours.total() < cheapest.total() * 0.9 && ours.total() < never.total() * 1.2, "{all:?}");
}
