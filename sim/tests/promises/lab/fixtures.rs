//! The pool and the jobs that tests start from.

use std::time::Duration;

use nodetide_planner::{CloudTerms, Constraint, Job, Limits, Money, Partition, Resources, Rules, Scaling, Shape, Size};
use nodetide_pool::{CloudSettings, Polling, Settings};

pub const SECOND: Duration = Duration::from_secs(1);
pub const MINUTE: Duration = Duration::from_mins(1);
pub const HOUR: Duration = Duration::from_hours(1);
pub const BOOT: Duration = Duration::from_secs(90);
pub const IDLE_TIMEOUT: Duration = Duration::from_mins(5);
pub const OWNER: &str = "lab";

pub fn is_ours(name: &str) -> bool {
    name.starts_with("lab-")
}

pub fn price(units: u32) -> Money {
    units.to_string().parse().unwrap()
}

pub fn size(name: &str, cpus: u32, per_hour: u32) -> Size {
    Size {
        name: name.into(),
        capacity: Resources::new(cpus, cpus * 1024, 0),
        price: price(per_hour),
        ..Size::default()
    }
}

/// Two small nodes cost less than a big one, and the idle time is fixed, so what is bought does not depend on tuning.
pub fn settings() -> Settings {
    let rules = Rules {
        limits: Limits { max_nodes: 20, max_total_price: price(100), min_nodes: 0 },
        scaling: Scaling { idle_timeout: Some(IDLE_TIMEOUT), ..Scaling::default() },
        clouds: vec![CloudTerms::new("east")],
        sizes: vec![size("small", 2, 1), size("big", 4, 3)],
        partitions: Vec::new(),
    };
    let clouds = vec![CloudSettings::default()];
    Settings {
        owner: OWNER.into(),
        rules,
        clouds,
        polling: Polling::default(),
        spend: Default::default(),
        dry_run: false,
        schedules: Vec::new(),
    }
}

/// Replaces the big size by a small one in a second cloud, dearer than the first's.
pub fn add_west(settings: &mut Settings) {
    settings.rules.clouds.push(CloudTerms::new("west"));
    settings.clouds.push(CloudSettings::default());
    settings.rules.sizes[1] = Size { cloud: 1, ..size("western", 2, 2) };
}

pub fn job(cpus: u32, nodes: u32) -> Job {
    Job::new("", Shape::new(Resources::new(cpus, 512, 0), nodes))
}

pub fn small_job() -> Job {
    job(2, 1)
}

pub fn big_job() -> Job {
    job(4, 1)
}

pub fn within(partition: &str, job: Job) -> Job {
    let constraint = Constraint::all_of([Partition::new(partition).feature()]);
    Job { shape: Shape { constraint, ..job.shape.clone() }, ..job }
}

pub fn urgent(job: Job) -> Job {
    Job { priority: 10, ..job }
}
