//! What every format's reader makes of a row, and the limits that it must keep.

use std::time::Duration;

use anyhow::{Result, ensure};
use jiff::tz::TimeZone;
use nodetide_planner::{Job, Name, Resources, Size};

use crate::table::FileLimits;

pub const FILE_LIMITS: FileLimits = FileLimits { mib: 1024, lines: 30_000_000 };
const MAX_NODES_PER_JOB: u32 = 100_000;
/// Of all jobs together.
const MAX_NODES_ASKED: u64 = 10_000_000;
pub const MAX_SPAN_YEARS: u64 = 20;
pub const MAX_SPAN: Duration = Duration::from_hours(MAX_SPAN_YEARS * 8766);

/// What to take where a trace is silent.
#[derive(Clone, Copy)]
pub struct Assumptions<'a> {
    pub memory_mib_per_cpu: u32,
    /// A job that gives only a count of cores is cut into nodes that one of these can hold.
    pub sizes: &'a [Size],
    /// Of dates that name none.
    pub time_zone: &'a TimeZone,
    /// The names of the columns, if the file has no header.
    pub columns: &'a [String],
}

impl Default for Assumptions<'_> {
    fn default() -> Self {
        static UTC: TimeZone = TimeZone::UTC;
        Self { memory_mib_per_cpu: 1024, sizes: &[], time_zone: &UTC, columns: &[] }
    }
}

impl Assumptions<'_> {
    pub const NO_MEMORY: &'static str = "gives no memory, so --memory-per-cpu is taken";
    pub(super) const NO_NODES: &'static str =
        "gives cores but no nodes, so it is cut evenly into nodes of at most 32 cores";

    /// How many nodes a job of `cores` is spread over.
    pub(super) fn nodes_for(&self, cores: u32, memory_mib_per_core: f64) -> u32 {
        const MAX_CORES_PER_NODE: u32 = 32;
        let core = Resources::new(1, memory_mib_per_core.ceil() as u32, 0);
        let widest = self.sizes.iter().map(|size| size.capacity.slots(core)).max().unwrap_or(MAX_CORES_PER_NODE);
        cores.div_ceil(widest.clamp(1, MAX_CORES_PER_NODE))
    }
}

/// What a row that could be read holds.
#[expect(clippy::large_enum_variant, reason = "nearly every row is a job")]
pub enum Row {
    Job(JobRow),
    /// A part of the job with this id, and the most memory that it used on a node, in MiB.
    Step(Name, Option<f64>),
    /// It stands for no work of its own.
    Skipped(&'static str),
    /// It stands for work that the replay will lack.
    Lost(&'static str),
}

pub struct JobRow {
    pub job: Job,
    /// On the trace's clock, or from the end of the last of `after`.
    pub submit: Duration,
    pub run: Duration,
    pub after: Vec<Name>,
    /// When it really ended, in a pipeline's trace that names no dependencies.
    pub ended: Option<Duration>,
    pub used: Usage,
    pub assumed: Vec<&'static str>,
}

impl JobRow {
    pub fn new(job: Job, submit: Duration, run: Duration) -> Self {
        Self { job, submit, run, after: Vec::new(), ended: None, used: Usage::default(), assumed: Vec::new() }
    }
}

/// What a job was measured to use on each of its nodes.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Usage {
    /// On average.
    pub cpus: Option<f32>,
    /// At its peak.
    pub memory_mib: Option<f32>,
}

impl Usage {
    /// Zero is what schedulers report for a job that they did not measure.
    pub(super) fn new(cpus: Option<f64>, memory_mib: Option<f64>) -> Self {
        let measured =
            |amount: Option<f64>| amount.map(|amount| amount as f32).filter(|own| own.is_normal() && *own > 0.0);
        Self { cpus: measured(cpus), memory_mib: measured(memory_mib) }
    }

    pub(super) fn add_step(&mut self, memory_mib: Option<f64>) {
        self.memory_mib = self.memory_mib.into_iter().chain(Self::new(None, memory_mib).memory_mib).reduce(f32::max);
    }
}

pub fn count_nodes(asked: &mut u64, job: &Job) -> Result<()> {
    *asked += u64::from(job.shape.nodes);
    ensure!(*asked <= MAX_NODES_ASKED, "its jobs ask for more than {MAX_NODES_ASKED} nodes in all, which is the limit");
    Ok(())
}

/// Zero and absurdly long ones are both ways to say that there is none.
pub fn real_limit(limit: Option<Duration>) -> Option<Duration> {
    limit.filter(|limit| !limit.is_zero() && *limit <= MAX_SPAN)
}

pub fn checked_nodes(nodes: u32) -> Result<u32> {
    ensure!((1..=MAX_NODES_PER_JOB).contains(&nodes), "a job takes from 1 to {MAX_NODES_PER_JOB} nodes, not {nodes}");
    Ok(nodes)
}
