//! What `sacct --json` prints. Since Slurm 23.02 some numbers are objects, and since 23.11 a state is a list.

use std::fmt;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use nodetide_planner::{Job, Name, Resources, Shape};
use serde::Deserialize;
use serde::de::{self, DeserializeSeed, IgnoredAny, MapAccess, SeqAccess, Visitor};

use super::partitions::Partitions;
use super::{ELIGIBLE_LATER, NEVER_STARTED, STILL_RUNNING, was_withdrawn};
use crate::trace::cells::{LATEST_SECOND, seconds};
use crate::trace::collect::{Rows, Trace};
use crate::trace::row::{Assumptions, JobRow, MAX_SPAN, Row, Usage, checked_nodes, real_limit};

const BYTES_PER_MIB: f64 = 1_048_576.0;

pub fn read<'de>(
    mut source: serde_json::Deserializer<impl serde_json::de::Read<'de>>,
    assumptions: Assumptions,
) -> Result<Trace> {
    let mut rows = Rows::by("job");
    // Exports of several months may have been put one after another.
    while source.end().is_err() {
        let export = Reader { rows: &mut rows, assumptions };
        export.deserialize(&mut source).context("this is not the whole output of `sacct --json`")?;
    }
    rows.finish(assumptions.time_zone)
}

/// Visits the export and then its list of jobs, and keeps only what a replay needs of each.
struct Reader<'a> {
    rows: &'a mut Rows,
    assumptions: Assumptions<'a>,
}

impl<'de> DeserializeSeed<'de> for Reader<'_> {
    type Value = ();

    fn deserialize<D: de::Deserializer<'de>>(self, source: D) -> Result<(), D::Error> {
        source.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for Reader<'_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object with a list of jobs")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut export: A) -> Result<(), A::Error> {
        while let Some(key) = export.next_key::<String>()? {
            match key.as_str() {
                "jobs" => export.next_value_seed(Reader { rows: self.rows, assumptions: self.assumptions })?,
                _ => drop(export.next_value::<IgnoredAny>()?),
            }
        }
        Ok(())
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut jobs: A) -> Result<(), A::Error> {
        let (mut place, partitions) = (0, Partitions::of(self.assumptions.sizes));
        while let Some(job) = jobs.next_element::<Entry>()? {
            place += 1;
            self.rows.add(job.row(self.assumptions, &partitions), || place).map_err(de::Error::custom)?;
        }
        Ok(())
    }
}

#[derive(Clone, Copy, Default, Deserialize)]
#[serde(untagged)]
enum Number {
    Plain(f64),
    Wrapped {
        set: bool,
        number: f64,
    },
    #[default]
    Unset,
}

impl Number {
    fn get(self) -> Option<f64> {
        match self {
            Self::Plain(number) | Self::Wrapped { set: true, number } => Some(number).filter(|number| *number >= 0.0),
            _ => None,
        }
    }

    /// Slurm writes zero for what has not happened.
    fn above_zero(self) -> Option<f64> {
        self.get().filter(|number| *number > 0.0)
    }
}

#[derive(Deserialize)]
struct Entry {
    job_id: u64,
    #[serde(default)]
    array: Array,
    user: Option<Name>,
    account: Option<Name>,
    partition: Option<Name>,
    state: State,
    time: Times,
    tres: JobTres,
    #[serde(default)]
    steps: Vec<Step>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Array {
    job_id: Number,
    task_id: Number,
}

#[derive(Deserialize)]
struct State {
    current: Words,
}

#[derive(Deserialize)]
#[serde(untagged)]
enum Words {
    One(String),
    Several(Vec<String>),
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Times {
    submission: Number,
    eligible: Number,
    start: Number,
    end: Number,
    elapsed: Number,
    /// In minutes.
    limit: Number,
    total: CpuTime,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct CpuTime {
    seconds: Number,
    microseconds: Number,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct JobTres {
    allocated: Vec<Tres>,
}

#[derive(Deserialize)]
struct Tres {
    #[serde(rename = "type")]
    kind: Name,
    name: Option<Name>,
    #[serde(default)]
    count: Number,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Step {
    nodes: StepNodes,
    time: Times,
    tres: StepTres,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct StepNodes {
    count: Number,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct StepTres {
    /// Despite its name, this is what the step was measured to use.
    requested: StepUsage,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct StepUsage {
    total: Vec<Tres>,
}

fn count(list: &[Tres], kind: &str) -> Option<f64> {
    list.iter().find(|tres| tres.kind == kind)?.count.above_zero()
}

impl Entry {
    fn row(self, assumptions: Assumptions, partitions: &Partitions) -> Result<Row> {
        let Times { submission, eligible, start, end, elapsed, limit, .. } = self.time;
        let state = match &self.state.current {
            Words::One(state) => state.as_str(),
            Words::Several(states) => states.first().map_or("", String::as_str),
        };
        let run = seconds(elapsed.get().context("it has no elapsed time")?);
        if start.above_zero().is_none() || was_withdrawn(state, run) {
            return Ok(Row::Skipped(NEVER_STARTED));
        }
        ensure!(run <= MAX_SPAN, "its run time is longer than a trace may be");
        let submit =
            submission.above_zero().filter(|second| *second <= LATEST_SECOND).context("it has no submit time")?;
        let eligible = eligible.get().filter(|second| *second > submit && Some(*second) <= start.get());
        let mut assumed = Vec::from_iter(end.above_zero().is_none().then_some(STILL_RUNNING));
        assumed.extend(eligible.map(|_| ELIGIBLE_LATER));
        let shape = self.shape(assumptions, &mut assumed)?;
        let shape = partitions.confine(shape, self.partition.as_deref(), &mut assumed);
        let used = self.usage(run, shape.nodes);
        let id = match (self.array.job_id.above_zero(), self.array.task_id.get()) {
            (Some(array), Some(task)) => format!("{array}_{task}"),
            _ => self.job_id.to_string(),
        };
        let [group, account] = [self.user, self.account].map(|name| name.filter(|name| !name.is_empty()));
        let limit = real_limit(limit.get().map(|minutes| seconds(minutes * 60.0)));
        let job = Job { limit, group, account, ..Job::new(id, shape) };
        Ok(Row::Job(JobRow { used, assumed, ..JobRow::new(job, seconds(eligible.unwrap_or(submit)), run) }))
    }

    fn shape(&self, assumptions: Assumptions, assumed: &mut Vec<&'static str>) -> Result<Shape> {
        let tres = &self.tres.allocated;
        let nodes = checked_nodes(count(tres, "node").unwrap_or(1.0) as u32)?;
        let on_node = |total: f64| (total / f64::from(nodes)).ceil() as u32;
        let cpus = on_node(count(tres, "cpu").context("it has no count of CPUs")?);
        let memory_mib = count(tres, "mem").map(on_node).unwrap_or_else(|| {
            assumed.push(Assumptions::NO_MEMORY);
            cpus.saturating_mul(assumptions.memory_mib_per_cpu)
        });
        // `gpu:a100` may stand beside `gpu`, or alone.
        let gpus = |is_named: fn(&str) -> bool| -> f64 {
            let named = tres.iter().filter(|tres| tres.kind == "gres" && tres.name.as_deref().is_some_and(is_named));
            named.filter_map(|tres| tres.count.get()).sum()
        };
        let gpus = gpus(|name| name == "gpu").max(gpus(|name| name.starts_with("gpu:")));
        Ok(Shape::new(Resources::new(cpus, memory_mib, on_node(gpus)), nodes))
    }

    fn usage(&self, run: Duration, nodes: u32) -> Usage {
        let busy = |CpuTime { seconds, microseconds }: &CpuTime| {
            seconds.get().unwrap_or(0.0) + microseconds.get().unwrap_or(0.0) / 1e6
        };
        let cpu_seconds: f64 = self.steps.iter().map(|step| busy(&step.time.total)).sum();
        let mut used = Usage::new(Some(cpu_seconds / run.as_secs_f64() / f64::from(nodes)), None);
        for Step { nodes, tres, .. } in &self.steps {
            let bytes = count(&tres.requested.total, "mem");
            used.add_step(bytes.map(|bytes| bytes / BYTES_PER_MIB / nodes.count.above_zero().unwrap_or(1.0)));
        }
        used
    }
}
