//! What must hold of the default policy on any history.

use std::time::Duration;

use fastrand::Rng;
use nodetide::replay::Peaks;
use nodetide::trace::ORIGIN;
use nodetide_planner::{CloudTerms, Job, Limits, Money, Resources, Rules, Scaling, Shape, Time};
use nodetide_pool::{CloudSettings, Polling, Settings};
use nodetide_sim::{Ending, History, Replay, Submission, replay};

use crate::SAMPLE_CATALOG;

fn settings(limits: Limits) -> Settings {
    let sizes = nodetide::catalog::read(SAMPLE_CATALOG.as_ref(), 0.95).unwrap();
    let rules = Rules {
        limits,
        scaling: Scaling::default(),
        clouds: vec![CloudTerms::new("sample")],
        sizes,
        partitions: Vec::new(),
    };
    Settings {
        owner: "test".into(),
        rules,
        clouds: vec![CloudSettings::default()],
        polling: Polling::default(),
        spend: Default::default(),
        dry_run: false,
        schedules: Vec::new(),
    }
}

fn run(settings: &Settings, jobs: Vec<Submission>) -> Replay {
    let replay = replay(settings, Duration::from_secs(90), jobs, |_| ()).unwrap();
    assert_eq!(replay.ending, Ending::Settled, "{:?}", replay.left.reasons);
    replay
}

/// A steady flow with bursts in it, from a few groups that each have a shape and a typical run time.
fn load(random: &mut Rng, mut at: Time, jobs: usize) -> Vec<Submission> {
    const GROUPS: [(u32, u32, u32, u32, u64); 6] = [
        (1, 1, 2, 0, 100),
        (1, 1, 1, 0, 2000),
        (1, 2, 12, 0, 600),
        (1, 8, 24, 0, 900),
        (3, 16, 28, 0, 1500),
        (1, 4, 14, 1, 3000),
    ];
    let mut load = Vec::new();
    while load.len() < jobs {
        let group = random.usize(..GROUPS.len()).min(random.usize(..GROUPS.len()));
        let (nodes, cpus, gib, gpus, typical_s) = GROUPS[group];
        at = at + Duration::from_secs(random.u64(1..120));
        for _ in 0..if random.u32(0..12) == 0 { random.u32(5..25) } else { 1 } {
            let id = format!("{}-{}", at.as_millis(), load.len());
            let job = Job::new(id, Shape::new(Resources::new(cpus, gib * 1024, gpus), nodes));
            let job =
                Job { group: Some(group.to_string().into()), limit: Some(Duration::from_secs(typical_s * 3)), ..job };
            load.push(Submission { job, at, run: Duration::from_secs(random.u64(0..typical_s * 2)) });
        }
    }
    load
}

fn decisions_until(history: &History, moment: Time) -> impl PartialEq + std::fmt::Debug {
    let nodes = history.nodes.iter().filter(|node| node.created <= moment);
    let lives =
        nodes.map(|node| (&node.name, &node.size.name, node.created, node.destroyed.filter(|at| *at <= moment)));
    (lives.collect::<Vec<_>>(), history.switches.iter().filter(|switch| switch.at <= moment).collect::<Vec<_>>())
}

#[test]
fn decisions_up_to_a_moment_do_not_depend_on_later_arrivals_or_unfinished_run_times() {
    let capped = Limits { max_nodes: 15, max_total_price: "6".parse().unwrap(), min_nodes: 1 };
    for (seed, limits) in [(1, Limits::UNCAPPED), (2, Limits::UNCAPPED), (3, capped)] {
        let (mut random, settings) = (Rng::with_seed(seed), settings(limits));
        let original = run(&settings, load(&mut random, ORIGIN, 400)).history;
        for job in [40, 150, 270, 390] {
            let moment = original.jobs[job].submission.at + Duration::from_secs(random.u64(0..200));
            let mut jobs = Vec::new();
            for job in original.jobs.iter().filter(|job| job.submission.at <= moment) {
                let ran = moment - job.start.as_ref().unwrap().at;
                let other_run = ran + Duration::from_secs(random.u64(1..4000));
                let run = if job.end().unwrap() > moment { other_run } else { job.submission.run };
                jobs.push(Submission { run, ..job.submission.clone() });
            }
            jobs.extend(load(&mut random, moment, 30));
            let changed = run(&settings, jobs).history;
            assert_eq!(decisions_until(&changed, moment), decisions_until(&original, moment), "seed {seed}");
            assert_ne!(decisions_until(&changed, Time::NEVER), decisions_until(&original, Time::NEVER));
        }
    }
}

#[test]
fn under_caps_every_job_that_fits_them_runs_and_the_peaks_stay_under_them() {
    let caps = [(1, "100"), (2, "0.9"), (3, "1.92"), (4, "100"), (7, "3"), (1000, "0.35"), (1000, "5"), (20, "8")];
    for (seed, (max_nodes, price)) in (0..).zip(caps) {
        let max_total_price: Money = price.parse().unwrap();
        let settings = settings(Limits { max_nodes, max_total_price, min_nodes: 0 });
        let replay = run(&settings, load(&mut Rng::with_seed(seed), ORIGIN, 250));
        for job in &replay.history.jobs {
            let shape = &job.submission.job.shape;
            let mut sizes = settings.rules.sizes.iter().filter(|size| size.capacity.holds(shape.need));
            let fits = shape.nodes <= max_nodes && sizes.any(|size| size.price * shape.nodes <= max_total_price);
            assert_eq!((job.start.is_some(), job.kills), (fits, 0), "{max_nodes} nodes, {price}: {job:?}");
        }
        let peaks = Peaks::of(&replay);
        assert!(peaks.nodes <= max_nodes.into() && peaks.price <= max_total_price, "{peaks:?}");
        assert!(replay.history.nodes.iter().all(|node| node.destroyed.is_some() && node.created >= replay.began));
    }
}
