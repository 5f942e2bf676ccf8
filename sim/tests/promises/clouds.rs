//! Several clouds, zones, new images and spot.

use nodetide_planner::{Job, Name, Shape, Size};
use nodetide_pool::{Settings, VERSION_TAG, ZONE_TAG};

use crate::lab::*;

fn with_zones(settings: &mut Settings) {
    settings.rules.clouds[0].zones = vec!["a".into(), "b".into()];
}

/// Of each living instance of the first cloud, sorted.
fn tags(lab: &Lab, key: &str) -> Vec<Name> {
    let instances = lab.block_on(lab.outside.world.cloud(0).list(OWNER)).unwrap();
    let mut values: Vec<_> = instances.iter().map(|instance| instance.tags.as_ref().unwrap()[key].clone()).collect();
    values.sort();
    values
}

fn sizes_under(lab: &Lab, job: usize) -> Vec<Name> {
    let bought = lab.bought();
    lab.job(job).start.unwrap().nodes.iter().map(|&node| bought[node].size.name.clone()).collect()
}

#[test]
fn the_cheaper_cloud_fills_first_and_the_rest_bursts_under_the_shared_cap() {
    let lab = Lab::with(|settings| {
        add_west(settings);
        settings.rules.clouds[0].max_nodes = Some(3);
        settings.rules.limits.max_nodes = 5;
    });
    lab.busy_nodes(2, HOUR);
    assert_eq!(lab.bought_sizes(), ["small"; 2]);
    lab.submit_small(6, HOUR);
    lab.run(MINUTE * 20);
    assert_eq!(lab.bought_sizes(), ["small", "small", "small", "western", "western"]);
    lab.settle();
}

#[test]
fn a_job_of_several_nodes_is_not_split_between_clouds() {
    let lab = Lab::with(|settings| {
        add_west(settings);
        settings.rules.clouds[0].max_nodes = Some(2);
    });
    lab.submit(job(2, 3), MINUTE);
    lab.settle();
    assert_eq!(lab.bought_sizes(), ["western"; 3]);
}

#[test]
fn when_only_some_of_a_jobs_nodes_arrive_they_are_given_back_and_all_come_from_elsewhere() {
    let lab = Lab::with(|settings| {
        add_west(settings);
        settings.rules.scaling.idle_timeout = Some(HOUR);
    });
    lab.outside.world.act(|state| state.joins_drained = true);
    lab.inject(Call::Create(0), Fault::Quota(2), ALWAYS);
    lab.submit(job(2, 3), HOUR);
    lab.until("the job started", |lab| lab.has_started(0));
    assert_eq!(sizes_under(&lab, 0), ["western"; 3]);
    lab.run(MINUTE * 5);
    assert_eq!(lab.pool().len(), 3, "nodes that never served wait out no idle time");
}

#[test]
fn a_full_zone_gives_way_to_the_next_before_a_dearer_size_does() {
    let lab = Lab::with(with_zones);
    lab.inject(Call::Create(0), Fault::RoomInZone("a", 0), ALWAYS);
    lab.busy_nodes(2, HOUR);
    assert_eq!((lab.bought_sizes(), tags(&lab, ZONE_TAG)), (vec!["small".into(); 2], vec!["b".into(); 2]));
}

#[test]
fn a_job_of_several_nodes_moves_as_a_whole_to_the_zone_that_has_room() {
    let lab = Lab::with(with_zones);
    lab.outside.world.act(|state| state.joins_drained = true);
    lab.inject(Call::Create(0), Fault::RoomInZone("a", 2), ALWAYS);
    lab.submit(job(2, 3), HOUR);
    lab.until("the job started", |lab| lab.has_started(0));
    lab.run(MINUTE * 15);
    assert_eq!(tags(&lab, ZONE_TAG), ["b"; 3]);
}

#[test]
fn an_unknown_create_stays_in_its_zone() {
    let lab = Lab::with(with_zones);
    lab.inject(Call::Create(0), Fault::Fail, 3);
    lab.busy_nodes(1, HOUR);
    assert_eq!(tags(&lab, ZONE_TAG), ["a"]);
}

#[test]
fn a_new_version_replaces_idle_nodes_at_once_and_busy_ones_as_their_jobs_end() {
    for restarts in [false, true] {
        let mut lab = Lab::with(|settings| {
            settings.clouds[0].version = Some("old".into());
            settings.rules.limits.min_nodes = 2;
        });
        lab.submit(job(1, 1), HOUR);
        lab.run(MINUTE * 5);
        if restarts {
            lab.settings.clouds[0].version = Some("new".into());
            lab.start();
        } else {
            lab.reload(|settings| settings.clouds[0].version = Some("new".into())).unwrap();
        }
        lab.run(MINUTE * 5);
        lab.submit(job(1, 1), MINUTE * 2);
        lab.until("the second job started", |lab| lab.has_started(1));
        assert_eq!(tags(&lab, VERSION_TAG).iter().filter(|version| *version == "old").count(), 1);
        assert_ne!(lab.job(0).start.unwrap().nodes, lab.job(1).start.unwrap().nodes, "an old node takes no new job");
        lab.run(HOUR + MINUTE * 10);
        assert_eq!((tags(&lab, VERSION_TAG), lab.job(0).kills), (vec!["new".into(); 2], 0));
    }
}

#[test]
fn an_evicted_job_runs_again_and_on_demand_once_spot_is_sold_out() {
    let lab = Lab::with(|settings| {
        settings.rules.sizes[0].price = price(2);
        settings.rules.sizes[1] = Size { spot: true, ..size("spot", 2, 1) };
    });
    lab.submit(Job { shape: Shape { spot: true, ..small_job().shape }, ..small_job() }, HOUR);
    lab.until("the job started", |lab| lab.has_started(0));
    assert_eq!(sizes_under(&lab, 0), ["spot"]);
    let sold_out = Fault::Refuse { kind: RefusalKind::Capacity, size: Some("spot"), retry_after: None };
    lab.inject(Call::Create(0), sold_out, ALWAYS);
    let evicted = lab.pool();
    lab.outside.world.act(|state| state.destroy(&evicted[0]));
    lab.settle();
    assert_eq!((lab.job(0).kills, sizes_under(&lab, 0)), (1, vec!["small".into()]));
}

/// benches/clouds.sh shows what this prints.
#[test]
fn a_pool_at_rest_lists_each_cloud_at_most_thirty_times_an_hour_and_sweeps_it_once() {
    for (pool, min_nodes, jobs) in [("empty", 0, 0), ("idle", 3, 0), ("busy", 0, 3)] {
        let lab = Lab::with(|settings| {
            add_west(settings);
            settings.rules.limits.min_nodes = min_nodes;
        });
        lab.submit_small(jobs, HOUR * 3);
        lab.run(MINUTE * 30);
        let counts = || {
            let reads = |cloud| lab.calls(Call::List(cloud)).len() + lab.calls(Call::LookUp(cloud)).len();
            [reads(0), reads(1), lab.calls(Call::Sweep(0)).len()]
        };
        let before = counts();
        lab.run(HOUR);
        let [east, west, sweeps] = [0, 1, 2].map(|place| counts()[place] - before[place]);
        println!("measured: {pool} pool: {east} listings and {sweeps} sweep in an hour");
        // A sweep lists disks and interfaces.
        assert!(east.max(west) + 3 * sweeps <= 30 && sweeps == 1, "{east} {west} {sweeps}");
    }
}

#[test]
fn at_a_spot_notice_jobs_are_evicted_at_once_and_only_from_that_node() {
    let lab = Lab::with(|settings| {
        settings.rules.sizes[0].spot = true;
        settings.clouds[0].gives_eviction_notices = true;
    });
    (0..2).for_each(|_| lab.submit(Job { shape: Shape { spot: true, ..small_job().shape }, ..small_job() }, HOUR));
    lab.until("the jobs ran", |lab| lab.running() == 2);
    for node in lab.pool() {
        lab.heal();
        let id = lab.snapshot().nodes.iter().find(|it| it.name == node).unwrap().instance.clone().unwrap();
        lab.inject(Call::EvictionNotices(0), Fault::Notice(id), ALWAYS);
        assert_eq!(lab.state_of(&node), Some(ClusterNodeState::Open));
        let evicted = |lab: &Lab| lab.calls(Call::Evict).iter().any(|call| call.names.contains(&node));
        assert!(lab.until("its job was evicted", evicted) <= SECOND * 20);
        assert_eq!(lab.state_of(&node), Some(ClusterNodeState::Drained));
        // The simulated scheduler ignores it, so the repeats grow rare.
        lab.run(MINUTE * 10);
    }
}

#[test]
fn a_failure_that_shows_only_in_a_later_listing_sends_the_job_to_the_next_zone() {
    let lab = Lab::with(|settings| settings.rules.clouds[0].zones = vec!["a".into(), "b".into()]);
    lab.inject(Call::Create(0), Fault::FailBoot("small"), 1);
    let fail_in_a = |instance: &mut nodetide_pool::Instance| {
        if instance.tags.as_ref().is_some_and(|tags| tags[ZONE_TAG] == "a") {
            instance.failure = Some(nodetide_pool::Refusal::new(RefusalKind::Capacity, "ZonalAllocationFailed").into());
        }
    };
    lab.inject(Call::List(0), Fault::Show(fail_in_a), ALWAYS);
    lab.submit_small(1, HOUR);
    assert!(lab.until("the job started", |lab| lab.has_started(0)) < MINUTE * 3, "long before boot_timeout");
    assert_eq!((tags(&lab, ZONE_TAG), lab.bought().len()), (vec!["b".into()], 2));
    assert_eq!(
        (&*lab.snapshot().shortages[0].message, lab.snapshot().counters.boot_failures),
        ("ZonalAllocationFailed", 0)
    );
}
