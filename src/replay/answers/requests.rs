//! Requests that exceed what jobs used, and the smaller ones that would have done.

use nodetide_planner::{Name, Resources};
use nodetide_sim::{Submission, Workload};
use rustc_hash::FxHashMap;
use serde::Serialize;

use super::Alternative;
use crate::trace::{Trace, Usage};

/// On top of the most that was measured.
pub const HEADROOM: f64 = 0.2;
const MEMORY_STEP_MIB: u32 = 256;

#[derive(Debug, Serialize)]
pub struct RightSizing {
    /// The share of the jobs whose memory was measured.
    pub measured: f64,
    /// Those that ask for at least twice the memory or CPUs that would do, the most wasteful first.
    pub requests: Vec<Request>,
    pub memory: Option<Alternative>,
    pub memory_and_cpus: Option<Alternative>,
}

/// The measured jobs of one user or step that asked for the same. A request must suit the hungriest of them.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Request {
    pub group: Name,
    pub jobs: usize,
    pub node_hours: f64,
    pub memory_mib: u32,
    pub peak_memory_mib: Option<f32>,
    pub enough_memory_mib: u32,
    pub cpus: f64,
    /// The highest mean of any of the jobs.
    pub used_cpus: Option<f32>,
    pub enough_cpus: f64,
}

pub struct Requests<'a> {
    trace: &'a Trace,
    all: FxHashMap<(&'a str, Resources), Request>,
}

fn key(submission: &Submission) -> (&str, Resources) {
    (submission.job.group.as_deref().unwrap_or_default(), submission.job.shape.need)
}

impl<'a> Requests<'a> {
    pub fn of(trace: &'a Trace) -> Self {
        let mut all: FxHashMap<_, Request> = FxHashMap::default();
        for (job, used) in trace.jobs.iter().zip(&trace.usage).filter(|(_, used)| **used != Usage::default()) {
            let most = |one: Option<f32>, other: Option<f32>| one.into_iter().chain(other).reduce(f32::max);
            let request = all.entry(key(job)).or_default();
            request.jobs += 1;
            request.node_hours += job.run.as_secs_f64() / 3600.0 * f64::from(job.job.shape.nodes);
            request.peak_memory_mib = most(request.peak_memory_mib, used.memory_mib);
            request.used_cpus = most(request.used_cpus, used.cpus);
        }
        for ((group, need), request) in &mut all {
            let enough = |used: Option<f32>| used.map_or(f64::MAX, |used| (f64::from(used) * (1.0 + HEADROOM)).ceil());
            let memory_mib = (enough(request.peak_memory_mib) as u32).checked_next_multiple_of(MEMORY_STEP_MIB);
            (request.group, request.memory_mib) = ((*group).into(), need.memory_mib);
            request.enough_memory_mib = memory_mib.unwrap_or(u32::MAX).min(need.memory_mib);
            request.cpus = f64::from(need.millicpus) / 1000.0;
            request.enough_cpus = enough(request.used_cpus).min(request.cpus);
        }
        Self { trace, all }
    }

    pub fn is_empty(&self) -> bool {
        self.all.is_empty()
    }

    pub fn has_spare_memory(&self) -> bool {
        self.all.values().any(|request| request.enough_memory_mib < request.memory_mib)
    }

    pub fn has_spare_cpus(&self) -> bool {
        self.all.values().any(|request| request.enough_cpus < request.cpus)
    }

    /// What was not measured stays as it was asked for.
    pub fn shrink(&self, workload: &mut Workload, also_cpus: bool) {
        for ((job, original), used) in workload.jobs.iter_mut().zip(&self.trace.jobs).zip(&self.trace.usage) {
            let (Some(request), need) = (self.all.get(&key(original)), &mut job.job.shape.need) else { continue };
            if used.memory_mib.is_some() {
                need.memory_mib = request.enough_memory_mib;
            }
            if also_cpus && used.cpus.is_some() {
                need.millicpus = (request.enough_cpus * 1000.0).round() as u32;
            }
        }
    }

    pub fn answer(self, memory: Option<Alternative>, memory_and_cpus: Option<Alternative>) -> RightSizing {
        /// Clouds charge about as much for a CPU as for this much memory.
        const MIB_PER_CPU: f64 = 8192.0;
        let waste = |own: &Request| {
            own.node_hours
                * (own.cpus - own.enough_cpus + f64::from(own.memory_mib - own.enough_memory_mib) / MIB_PER_CPU)
        };
        let is_far_over =
            |own: &Request| own.memory_mib / 2 >= own.enough_memory_mib || own.cpus / 2.0 >= own.enough_cpus;
        let mut requests: Vec<Request> = self.all.into_values().filter(is_far_over).collect();
        requests.sort_by(|one, other| waste(other).total_cmp(&waste(one)).then(one.group.cmp(&other.group)));
        let measured = self.trace.usage.iter().filter(|used| used.memory_mib.is_some()).count();
        RightSizing { measured: measured as f64 / self.trace.jobs.len() as f64, requests, memory, memory_and_cpus }
    }
}
