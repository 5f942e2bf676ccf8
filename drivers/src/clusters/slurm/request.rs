//! What a job asked for, and what that comes to on each of its nodes.

use std::num::NonZeroU32;
use std::time::Duration;

use nodetide_planner::{GPU_TYPE_FEATURE, Name, Resources};

use super::features::GRES_FEATURE;
use super::text::{self, Gres, Record, SEPARATOR, items, value};

/// The account is last because it can be any text.
pub const REQUEST_COLUMNS: [&str; 26] = [
    "UserName",
    "UserID",
    "Partition",
    "Reservation",
    "Licenses",
    "TimeLimit",
    "MinTime",
    "tres-alloc",
    "MaxNodes",
    "NumTasks",
    "NTPerNode",
    "cpus-per-task",
    "MinCpus",
    "MinMemory",
    "MinTmpDisk",
    "OverSubscribe",
    "Sockets",
    "tres-per-node",
    "tres-per-socket",
    "tres-per-job",
    "tres-per-task",
    "cpus-per-tres",
    "mem-per-tres",
    "Feature",
    "QOS",
    "Account",
];

#[derive(Clone, Debug, Default)]
pub struct Request {
    pub user: Name,
    pub uid: u32,
    pub partitions: Vec<Name>,
    pub reservation: Name,
    pub licenses: Vec<(Name, u64)>,
    pub limit: Option<Duration>,
    pub min_limit: Option<Duration>,
    /// Slurm's own sums, by the names that limits use.
    pub totals: Vec<(Name, u64)>,
    /// Without `--nodes` this is only Slurm's estimate.
    pub max_nodes: u32,
    tasks: u32,
    tasks_per_node: u32,
    cpus_per_task: u32,
    min_cpus: u32,
    /// Per node or per CPU: `squeue` does not say which.
    memory_mib: u32,
    scratch_mib: u32,
    pub exclusive: bool,
    gpus: Gpus,
    pub constraint: String,
    pub qos: Name,
    pub account: Name,
}

#[derive(Clone, Debug, Default)]
struct Gpus {
    per_node: u32,
    per_job: u32,
    per_task: u32,
    cpus_each: u32,
    memory_mib_each: u32,
    /// For the GPUs' type, and for any other generic resource.
    features: Vec<Name>,
}

/// What only `scontrol show job` tells.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Details {
    pub memory_is_per_cpu: bool,
    pub has_node_count: bool,
    pub tasks_per_gpu: Option<NonZeroU32>,
}

impl Details {
    pub fn parse(output: &str) -> Option<Self> {
        // The job's name comes before the keys that matter and can imitate them, which misleads about that job alone.
        let record = Record(output);
        let nodes = record.get("NumNodes");
        let memory_is_per_cpu = !record.get("MinMemoryCPU").is_empty();
        (!nodes.is_empty()).then(|| Self {
            memory_is_per_cpu,
            has_node_count: nodes.contains('-'),
            tasks_per_gpu: record.number("NtasksPerTRES"),
        })
    }
}

impl Request {
    pub fn parse(columns: &str) -> Option<Self> {
        let mut fields = columns.splitn(REQUEST_COLUMNS.len(), SEPARATOR).map(value);
        let mut next = || fields.next();
        let count = |text: &str| text.parse().unwrap_or(0);
        Some(Self {
            user: next()?.into(),
            uid: next()?.parse().ok()?,
            partitions: items(next()?).map(Name::from).collect(),
            reservation: next()?.into(),
            licenses: licenses(next()?),
            limit: text::duration(next()?),
            min_limit: text::duration(next()?),
            totals: text::trackables(next()?),
            max_nodes: count(next()?),
            tasks: count(next()?),
            tasks_per_node: count(next()?),
            cpus_per_task: count(next()?),
            min_cpus: count(next()?),
            memory_mib: text::mebibytes(next()?)?,
            scratch_mib: text::mebibytes(next()?)?,
            exclusive: next()? == "NO",
            gpus: Gpus::parse(count(next()?), [next()?, next()?, next()?, next()?], [next()?, next()?]),
            constraint: next()?.to_owned(),
            qos: next()?.into(),
            account: next()?.into(),
        })
    }

    /// The time limit that it would settle for.
    pub fn least_limit(&self) -> Option<Duration> {
        self.min_limit.or(self.limit)
    }

    pub fn total(&self, trackable: &str) -> u64 {
        self.totals.iter().find(|(name, _)| name == trackable).map_or(0, |&(_, amount)| amount)
    }

    pub fn min_nodes(&self) -> u32 {
        let for_tasks = if self.tasks_per_node > 0 { self.tasks.div_ceil(self.tasks_per_node) } else { 1 };
        u32::try_from(self.total("node")).unwrap_or(u32::MAX).max(for_tasks).max(1)
    }

    /// The most nodes that it could use, if it gave no count.
    pub fn widest(&self) -> u32 {
        self.tasks.max(self.gpus.per_job)
    }

    /// `--mem=0`, or no default: where Slurm counts memory, such a job gets all of a node's.
    pub fn names_no_memory(&self) -> bool {
        self.memory_mib == 0 && self.gpus.memory_mib_each == 0
    }

    pub fn has_several_tasks(&self) -> bool {
        self.tasks > 1
    }

    /// `--ntasks` with `--ntasks-per-gpu` asks for GPUs without `squeue` showing any.
    pub fn may_hide_gpus(&self) -> bool {
        self.tasks > 1 && self.need(1, false).gpus == 0
    }

    pub fn add_hidden_gpus(&mut self, details: Details) {
        if let Some(tasks_per_gpu) = details.tasks_per_gpu.filter(|_| self.may_hide_gpus()) {
            self.gpus.per_job = self.tasks / tasks_per_gpu;
        }
    }

    pub fn gres_features(&self) -> &[Name] {
        &self.gpus.features
    }

    /// Slurm's sum shows it, unless the job has as many CPUs as nodes by Slurm's count.
    pub fn memory_is_per_cpu(&self) -> Option<bool> {
        if self.gpus.memory_mib_each > 0 {
            return Some(false);
        }
        let explains = |trackable| self.total("mem") == self.total(trackable).saturating_mul(self.memory_mib.into());
        (explains("cpu") != explains("node")).then(|| explains("cpu"))
    }

    /// False if it is exclusive, and its memory, taken for each CPU of such a node, is more than the node has.
    pub fn fits_alone_if_per_cpu(&self, node: Resources) -> bool {
        !self.exclusive || self.memory_mib.saturating_mul(node.cpus()) <= node.memory_mib
    }

    /// On each node, when it is spread evenly over `nodes`.
    pub fn need(&self, nodes: u32, memory_is_per_cpu: bool) -> Resources {
        let tasks =
            if self.tasks_per_node > 0 { self.tasks_per_node.min(self.tasks) } else { self.tasks.div_ceil(nodes) };
        let asked = &self.gpus;
        let gpus = asked.per_node.max(asked.per_job.div_ceil(nodes)).max(asked.per_task.saturating_mul(tasks.max(1)));
        let for_tasks = tasks.saturating_mul(self.cpus_per_task.max(1));
        let cpus = for_tasks.max(self.min_cpus).max(gpus.saturating_mul(asked.cpus_each)).max(1);
        let memory_mib = match gpus.saturating_mul(asked.memory_mib_each) {
            0 if memory_is_per_cpu => self.memory_mib.saturating_mul(cpus),
            0 => self.memory_mib,
            // A partition's default for each GPU shows even where the job gave its own memory.
            for_gpus => for_gpus.max(self.total("mem").div_ceil(nodes.into()).try_into().unwrap_or(u32::MAX)),
        };
        Resources { scratch_mib: self.scratch_mib, ..Resources::new(cpus, memory_mib, gpus) }
    }
}

impl Gpus {
    fn parse(sockets: u32, requests: [&str; 4], for_each_gpu: [&str; 2]) -> Self {
        let count = |list| Gres::of_job(list).filter(Gres::is_gpu).map(|gres| gres.count).fold(0, u32::saturating_add);
        let [per_node, per_socket, per_job, per_task] = requests.map(count);
        let [cpus_each, memory_mib_each] = for_each_gpu.map(count);
        let wanted = requests.into_iter().flat_map(Gres::of_job).filter(|gres| gres.count > 0);
        let features = wanted.filter_map(|gres| gres_feature(&gres)).collect();
        let per_node = per_node.max(per_socket.saturating_mul(sockets.max(1)));
        Self { per_node, per_job, per_task, cpus_each, memory_mib_each, features }
    }
}

/// The feature that stands for having `gres`. Untyped GPUs need none: they are counted.
pub fn gres_feature(gres: &Gres) -> Option<Name> {
    let parts = if gres.is_gpu() { [GPU_TYPE_FEATURE, gres.kind?] } else { [GRES_FEATURE, gres.name] };
    Some(parts.into_iter().collect())
}

/// `a:2,b`. A choice between licences, `a|b`, reads as one that nobody has a count of.
fn licenses(list: &str) -> Vec<(Name, u64)> {
    let license = |item: &str| {
        let (name, count) = item.rsplit_once([':', '*']).unwrap_or((item, "1"));
        (name.into(), count.parse().unwrap_or(1))
    };
    items(list).map(license).collect()
}
