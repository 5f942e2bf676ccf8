//! Moving jobs off nodes that are about to go, or that are gone.

use std::time::Duration;

use nodetide_planner::Name;
use nodetide_pool::{DriverError, DriverResult};
use rustc_hash::{FxHashMap, FxHashSet};
use tokio::time::{Instant, sleep};

use super::reader::Reader;
use super::rows::Row;

/// How long a requeued job's surviving nodes get to clean up. After that it serves Slurm's own delay.
pub const CLEAN_UP_WAIT: Duration = Duration::from_secs(45);

/// Requeues the jobs on drained nodes. One that Slurm may not run again is left running, and makes this an error.
pub async fn evict(reader: &Reader, names: &[Name]) -> DriverResult<()> {
    if names.is_empty() {
        return Ok(());
    }
    let nodes = reader.slurm_nodes().await?;
    // On an open node the job would only start again.
    let closed = nodes.iter().filter(|node| node.is_closed() && names.contains(&node.name)).map(|node| &node.name);
    let output = reader.squeue(&[]).await?;
    let mut rows = reader.format.rows(&output)?;
    // A job that has ended would run a second time.
    rows.retain(|row| !row.is_completing());
    let jobs = jobs_on(&rows, &closed.collect());
    let requeued = reader.tools.change_each("requeue", "", &Vec::from_iter(jobs.keys()), &[]).await;
    clear_requeue_delay(reader, jobs).await?;
    requeued.map_err(|error| {
        DriverError::new(format!("a job goes on running, as an interactive or --no-requeue one must: {error}"))
    })
}

/// The names of the jobs that have work there, each with whether it must be checked before it is updated. The parts of
/// a heterogeneous job share one name.
pub fn jobs_on(rows: &[Row], nodes: &FxHashSet<&Name>) -> FxHashMap<Name, bool> {
    let is_hit = |row: &&Row| row.nodes().iter().any(|node| nodes.contains(node));
    rows.iter().filter(is_hit).map(|row| (row.name(), !row.whole.is_empty() || row.may_have_tasks_per_gpu())).collect()
}

/// Slurm makes a requeued job wait two minutes from when its last node has cleaned up. This lifts that from the jobs
/// of these names.
pub async fn clear_requeue_delay(reader: &Reader, mut left: FxHashMap<Name, bool>) -> DriverResult<()> {
    let deadline = Instant::now() + CLEAN_UP_WAIT;
    while !left.is_empty() && Instant::now() < deadline {
        // Also puts a second between the old run and the new, by which its nodes tell their credentials apart.
        sleep(Duration::from_secs(1)).await;
        let output = reader.squeue(&["--states=running,suspended,completing"]).await?;
        let (mut completing, mut running) = (FxHashSet::default(), FxHashSet::default());
        for row in reader.format.rows(&output)? {
            if row.is_completing() { &mut completing } else { &mut running }.insert(row.name());
        }
        // `squeue` may not show a waiting task apart from its array, so a job that is not listed is taken to wait.
        let cleaned_up: Vec<_> = left.extract_if(|job, _| !completing.contains(job)).collect();
        let mut ready = Vec::new();
        for (job, needs_check) in cleaned_up {
            if !running.contains(&job) && (!needs_check || reader.tools.is_safe_to_update(&job).await) {
                ready.push(job);
            }
        }
        if let Err(error) = reader.tools.change_each("update", "jobid=", &ready, &["starttime=now"]).await {
            // Those that do wait have been changed all the same.
            tracing::debug!("not every job of a lost or evicted node waits again: {error}");
        }
    }
    Ok(())
}

/// Takes nodes that are gone out of the waiting jobs' `--nodelist`. Slurm would fail such a job at its next restart.
pub async fn unpin(reader: &Reader, rows: &[Row<'_>], gone: &FxHashSet<&Name>) {
    for row in rows.iter().filter(|row| row.named_nodes().iter().any(|node| gone.contains(node))) {
        if row.may_have_tasks_per_gpu() && !reader.tools.is_safe_to_update(&row.first_job()).await {
            continue;
        }
        let rest: Vec<_> = row.named_nodes().iter().filter(|node| !gone.contains(node)).map(Name::as_str).collect();
        let setting = format!("reqnodelist={}", rest.join(","));
        if let Err(error) = reader.tools.change_each("update", "jobid=", &[row.selector()], &[&setting]).await {
            tracing::warn!("job {} still names a node that is gone: {error}", row.name());
        }
    }
}
