//! The Standard Workload Format of the Parallel Workloads Archive: 18 numbers a job, and -1 for unknown.

use anyhow::{Context, Result, anyhow, ensure};
use nodetide_planner::{Job, Resources, Shape};

use super::cells::{LATEST_SECOND, seconds};
use super::collect::Rows;
use super::row::{Assumptions, JobRow, MAX_SPAN, Row, Usage, checked_nodes, real_limit};
use crate::table::excerpt;

const FIELDS: usize = 18;
const KIB_PER_MIB: f64 = 1024.0;

// Fields, numbered from 1 as the format's definition numbers them.
const SUBMIT: usize = 2;
const RUN: usize = 4;
const CORES_GIVEN: usize = 5;
const CPU_SECONDS_PER_CORE: usize = 6;
const KIB_USED_PER_CORE: usize = 7;
const CORES_ASKED: usize = 8;
const LIMIT: usize = 9;
const KIB_ASKED_PER_CORE: usize = 10;
const STATUS: usize = 11;
const USER: usize = 12;

/// Lines with these statuses are pieces of a job that also has a line of its own.
const PARTIAL_RUNS: [f64; 3] = [2.0, 3.0, 4.0];
const CANCELLED: f64 = 5.0;

fn job_lines(text: &str) -> impl Iterator<Item = (usize, &str)> {
    (1..).zip(text.lines().map(str::trim)).filter(|(_, line)| !line.is_empty() && !line.starts_with([';', '#']))
}

/// It has no header, so it is known by a row of nothing but numbers, or by the comment that it opens with.
pub fn is_swf(text: &str) -> bool {
    let is_numbers = |line: &str| line.split_whitespace().all(|field| field.parse::<f64>().is_ok());
    text.starts_with("; Version:")
        || job_lines(text).take(10).any(|(_, line)| line.split_whitespace().count() >= FIELDS && is_numbers(line))
}

pub(super) fn read(text: &str, assumptions: Assumptions, rows: &mut Rows) -> Result<()> {
    let comments = text.lines().take_while(|line| line.starts_with(';') || line.trim().is_empty());
    let start = comments.filter_map(|line| line.split_once("UnixStartTime:")?.1.trim().parse::<u32>().ok()).next();
    rows.clock_start = start.filter(|second| *second > 0).map(|second| seconds(second.into()));
    job_lines(text).try_for_each(|(number, line)| rows.add(read_line(line, assumptions), || number))
}

fn read_line(line: &str, assumptions: Assumptions) -> Result<Row> {
    let fields: Vec<&str> = line.split_whitespace().collect();
    ensure!(fields.len() >= FIELDS, "it has {} fields, not {FIELDS}", fields.len());
    let known = |field: usize| match fields[field - 1].parse::<f64>() {
        Ok(number) if number.is_finite() => Ok((number >= 0.0).then_some(number)),
        _ => Err(anyhow!("field {field}, {}, is not a number", excerpt(fields[field - 1]))),
    };
    let above_zero = |field| known(field).map(|number| number.filter(|number| *number > 0.0));
    let status = known(STATUS)?;
    if status.is_some_and(|status| PARTIAL_RUNS.contains(&status)) {
        return Ok(Row::Skipped("is a piece of a job that has a row of its own"));
    }
    let Some(run) = known(RUN)?.filter(|run| *run > 0.0 || status != Some(CANCELLED)).map(seconds) else {
        return Ok(Row::Skipped("has no run time"));
    };
    ensure!(run <= MAX_SPAN, "its run time is longer than a trace may be");
    let Some(cores) = above_zero(CORES_ASKED)?.or(above_zero(CORES_GIVEN)?).map(|cores| cores.ceil() as u32) else {
        return Ok(Row::Lost("has no count of processors"));
    };
    let kib_per_core = above_zero(KIB_ASKED_PER_CORE)?.or(above_zero(KIB_USED_PER_CORE)?);
    let mib_per_core = kib_per_core.map_or(assumptions.memory_mib_per_cpu.into(), |kib| kib / KIB_PER_MIB);
    let nodes = checked_nodes(assumptions.nodes_for(cores, mib_per_core))?;
    let cpus = cores.div_ceil(nodes);
    let need = Resources::new(cpus, (mib_per_core * f64::from(cpus)).ceil() as u32, 0);
    let job = Job {
        limit: real_limit(known(LIMIT)?.map(seconds)),
        group: Some(fields[USER - 1]).filter(|user| *user != "-1").map(Into::into),
        ..Job::new(fields[0], Shape::new(need, nodes))
    };
    let assumed =
        [kib_per_core.is_none().then_some(Assumptions::NO_MEMORY), (nodes > 1).then_some(Assumptions::NO_NODES)];
    let submit = known(SUBMIT)?.context("its submit time is unknown")?;
    ensure!(submit <= LATEST_SECOND, "its submit time is too late: times are in seconds");
    let on_node = |per_core: f64| per_core * f64::from(cpus);
    let used = Usage::new(
        known(CPU_SECONDS_PER_CORE)?.map(|busy| on_node(busy / run.as_secs_f64())),
        known(KIB_USED_PER_CORE)?.map(|kib| on_node(kib / KIB_PER_MIB)),
    );
    Ok(Row::Job(JobRow {
        used,
        assumed: assumed.into_iter().flatten().collect(),
        ..JobRow::new(job, seconds(submit), run)
    }))
}
