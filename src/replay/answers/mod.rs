//! An owner's questions, each answered by changing the jobs or the settings and replaying them again.

pub mod caps;
pub mod commitment;
pub mod requests;

use std::time::Duration;

use nodetide_planner::{Money, Size};
use nodetide_pool::Settings;
use nodetide_sim::Workload;
use serde::Serialize;

use super::costs::part_of;
use super::summary::Summary;

/// What Cluster Autoscaler and AWS ParallelCluster wait by default.
const BASELINE_IDLE_TIME: Duration = Duration::from_mins(10);

/// A replay in which something was changed, beside the one in which it was not.
#[derive(Debug, Serialize)]
pub struct Alternative {
    pub bill: Money,
    /// By what share of the unchanged bill this one is lower. `None` if the two ran different jobs.
    pub saving: Option<f64>,
    pub jobs_run: usize,
    pub mean_wait_s: f64,
    pub p95_wait_s: f64,
    pub span_s: f64,
    pub evictions: usize,
    /// Of the jobs' runs, by evictions.
    pub restarts: u64,
}

impl Alternative {
    pub fn new(changed: &Summary, unchanged: &Summary) -> Self {
        let Summary { bill, jobs_run, ref waits, span_s, evictions, restarts, .. } = *changed;
        let (mean_wait_s, p95_wait_s) = (waits.mean_wait_s, waits.p95_wait_s);
        Self {
            bill,
            saving: changed.saving_over(unchanged),
            jobs_run,
            mean_wait_s,
            p95_wait_s,
            span_s,
            evictions,
            restarts,
        }
    }
}

/// The baseline: no two jobs share a node, and an idle node is kept for a fixed time.
pub fn node_per_job(settings: &mut Settings, workload: &mut Workload) {
    settings.rules.scaling.idle_timeout = Some(BASELINE_IDLE_TIME);
    settings.rules.partitions.iter_mut().for_each(|partition| partition.idle_timeout = None);
    workload.jobs.iter_mut().for_each(|own| own.job.shape.exclusive = true);
}

/// Every job accepts spot nodes. Unless some sizes are spot already, each gets a spot twin at `discount`.
pub fn on_spot(settings: &mut Settings, workload: &mut Workload, discount: f64) {
    let sizes = &mut settings.rules.sizes;
    if !sizes.iter().any(|size| size.spot) {
        let twin = |size: &Size| Size {
            name: format!("{}-spot", size.name).into(),
            price: part_of(size.price, 1.0 - discount),
            spot: true,
            ..size.clone()
        };
        sizes.extend(sizes.iter().map(twin).collect::<Vec<_>>());
    }
    workload.jobs.iter_mut().for_each(|own| own.job.shape.spot = true);
}
